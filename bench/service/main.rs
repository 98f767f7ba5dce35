//! Measures the daemon from outside, on loopback, with the built-in model and simulated events.
//!
//! `cargo bench --workspace --bench service -- [NAME]...` runs the named measurements, or all of them.
//! Each prints its figures, and panics if the daemon did something wrong rather than slowly.

#[allow(dead_code, unused_imports)]
#[path = "../../tests/common/mod.rs"]
mod common;
mod endurance;
mod latency;
mod load;

use goldeye_model::Model;
use goldeye_optics::{Bench, Settings, Targets};

const MEASUREMENTS: [(&str, fn()); 7] = [
    ("latency", latency::latency),
    ("clients", latency::clients),
    ("rate", load::rate),
    ("overload", load::overload),
    ("memory", endurance::memory),
    ("kills", endurance::kills),
    ("soak", endurance::soak),
];

fn main() {
    let names: Vec<_> = std::env::args().skip(1).filter(|name| name != "--bench").collect();
    let known = MEASUREMENTS.map(|(name, _)| name);
    assert!(names.iter().all(|name| known.contains(&name.as_str())), "choose among {known:?}");
    for (name, measure) in MEASUREMENTS {
        if names.is_empty() || names.iter().any(|chosen| chosen == name) {
            println!("{name}:");
            measure();
        }
    }
}

fn builtin() -> &'static [u8] {
    Model::builtin("transmission").unwrap()
}

/// The built-in weights under another id, so that the daemon has to check and store them afresh.
fn relabelled(number: usize) -> Vec<u8> {
    let Model { mut card, weights, .. } = Model::from_bytes(builtin()).unwrap();
    card.origin.command = format!("copy {number}");
    Model::new(card, weights).unwrap().halved().unwrap().to_bytes()
}

/// The virtual bench's header, and then each segment's bytes.
fn simulated(segments: usize) -> impl Iterator<Item = Vec<u8>> {
    let mut bench = Bench::new(&Settings::default(), 1, 1).unwrap();
    let targets = Targets::demo();
    std::iter::once(bench.header()).chain((0..segments).map(move |index| {
        let mut bytes = Vec::new();
        bench.record(&targets[index % targets.len()], &mut bytes);
        bytes
    }))
}

/// A field of a process's memory in megabytes: `VmRSS` is the present size, and `VmHWM` the peak.
fn memory_mb(process: u32, field: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() * 1024e-6
}

fn quantile(values: &[f64], share: f64) -> f64 {
    goldeye_numerics::quantile(values.iter().copied(), share).unwrap()
}

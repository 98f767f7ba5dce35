//! How many events a second the daemon holds, and what it does beyond that.

use std::fs::File;
use std::io::Write;
use std::time::Instant;

use goldeye_events::{
    AntiFlicker, Contrast, Downsampling, Encoding, Event, Evt2Writer, Filters, Header, Trigger,
};
use goldeye_model::{Card, Model};
use goldeye_proto::{Damage, Message, Segment, Status};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::common::Daemon;
use crate::common::fixtures::Folder;
use crate::{builtin, memory_mb, quantile};

const LIT_US: u64 = 180_000;
const PERIOD_US: u64 = 200_000;
/// A saturated Gen3.1.
const EVENTS_PER_US: u64 = 50;

struct Run {
    status: Status,
    segments: Vec<Segment>,
    /// When each step came, in seconds of the wall's clock and of the sensor's.
    steps: Vec<(f64, f64)>,
    peak_mb: f64,
}

fn card() -> Card {
    Model::from_bytes(builtin()).unwrap().card().clone()
}

/// The built-in network's shape, behind every filter and the insect eye.
fn filtered_model(folder: &Folder) -> String {
    let mut card = card();
    let region = card.recipe.region;
    card.recipe.filters = Filters {
        hot_pixels: (0..40).map(|index| [region.x + 3 * index, region.y + index]).collect(),
        activity_us: Some(10_000),
        contrast: Some(Contrast { threshold_us: 10_000, cut_trail: false }),
        anti_flicker: Some(AntiFlicker { min_hz: 90, max_hz: 130, periods: 7 }),
    };
    card.recipe.downsampling = Downsampling::InsectEye { threshold: 2 };
    folder.write("filtered.safetensors", Model::untrained(card, 1).unwrap().to_bytes())
}

/// Writes a segment for each rate, of events at random pixels of the model's region.
fn write_recording(folder: &Folder, events_per_us: &[u64]) -> String {
    let recipe = card().recipe;
    let mut rng = SmallRng::seed_from_u64(1);
    let mut writer = Evt2Writer::new();
    let mut file = File::create(folder.path("load.raw")).unwrap();
    let region = recipe.region;
    let mut bytes = Header::new(Encoding::Evt2, recipe.sensor).to_bytes();
    for (segment, &rate) in (0..).zip(events_per_us) {
        for t_us in segment * PERIOD_US..(segment + 1) * PERIOD_US {
            if let since_us @ (0 | LIT_US) = t_us % PERIOD_US {
                writer.trigger(&mut bytes, Trigger { t_us, channel: 0, rising: since_us == 0 });
            }
            for _ in 0..rate {
                let [x, y, polarity, _] = bytemuck::cast::<u64, [u16; 4]>(rng.random());
                let x = region.x + x % region.width;
                let y = region.y + y % region.height;
                writer.event(&mut bytes, Event { t_us, x, y, on: polarity & 1 == 1 });
            }
        }
        file.write_all(&bytes).unwrap();
        bytes.clear();
    }
    // Otherwise the kernel would be writing it out during the measurement.
    file.sync_all().unwrap();
    folder.path("load.raw")
}

fn serve(file: &str, model: &str, args: &[&str]) -> Run {
    let daemon = Daemon::start(&[&["--source", file, "--model", model], args].concat());
    let mut socket = daemon.socket("");
    let start = Instant::now();
    let mut segments = Vec::new();
    let mut steps = Vec::new();
    loop {
        match socket.message() {
            Message::Step(step) => steps.push((start.elapsed().as_secs_f64(), step.t_us as f64 / 1e6)),
            Message::Segment(segment) => segments.push(segment),
            Message::End => break,
            other => panic!("{other:?}"),
        }
    }
    Run { status: daemon.status(), segments, steps, peak_mb: memory_mb(daemon.id(), "VmHWM") }
}

/// Millions of events a second from a source that waits.
fn capacity(file: &str, model: &str, saturated_segments: usize) -> f64 {
    let steps = serve(file, model, &["--speed", "inf"]).steps;
    let first = steps[18];
    let last = steps[saturated_segments * 18 - 1];
    EVENTS_PER_US as f64 * (last.1 - first.1) / (last.0 - first.0)
}

/// Eight seconds at 50 million events a second, paced by the sensor's clock and never waiting.
pub fn rate() {
    let folder = Folder::default();
    let file = write_recording(&folder, &[EVENTS_PER_US; 40]);
    for (name, model) in [("no filter", "transmission".into()), ("all filters", filtered_model(&folder))] {
        let Run { status, steps, peak_mb, .. } = serve(&file, &model, &["--live"]);
        let lags_ms: Vec<_> = steps.iter().map(|(wall, sensor)| (wall - sensor) * 1e3).collect();
        let least = quantile(&lags_ms, 0.0);
        let [first, last] =
            [&lags_ms[..90], &lags_ms[lags_ms.len() - 90..]].map(|second| quantile(second, 0.5) - least);
        println!(
            "  {name}: {} events, {} shed, {} steps skipped, load {:.2}, peak {peak_mb:.0} MB; \
             lag over the least {first:.1} ms in the first second and {last:.1} ms in the last; unpaced {:.0} M events/s",
            status.totals.events,
            status.losses.shed_events,
            status.losses.skipped_steps,
            status.rates.load,
            capacity(&file, &model, 40),
        );
    }
}

/// Twice the rate that the daemon holds, and then a fiftieth of that.
pub fn overload() {
    const HEAVY: usize = 40;
    let folder = Folder::default();
    let rates = [[EVENTS_PER_US; HEAVY], [1; HEAVY]].concat();
    // The filters lower the rate that it holds, so that two cores can also offer twice as much.
    let file = write_recording(&folder, &rates);
    let model = filtered_model(&folder);
    let holds = capacity(&file, &model, HEAVY);
    let speed = 2.0 * holds / EVENTS_PER_US as f64;
    let Run { status, segments, peak_mb, steps } =
        serve(&file, &model, &["--live", "--speed", &speed.to_string()]);
    let Status { totals, losses, .. } = status;

    assert_eq!(totals.edges, 2 * rates.len() as u64, "an edge was lost");
    assert_eq!(
        totals.events + losses.shed_events,
        rates.iter().sum::<u64>() * PERIOD_US,
        "a loss went uncounted"
    );
    assert!(
        segments
            .iter()
            .map(|segment| (segment.start_us, segment.end_us))
            .eq((0..rates.len() as u64).map(|index| (index * PERIOD_US, index * PERIOD_US + LIT_US)))
    );
    // The filters keep about half of the events, so a segment that lost a tenth stands out.
    let usual = segments[0].events as f64;
    let thin = segments[..HEAVY].iter().filter(|segment| (segment.events as f64) < 0.9 * usual);
    assert!(
        thin.clone().all(|segment| segment.damage.contains(&Damage::Shed)),
        "a damaged segment is not marked"
    );
    let last_damaged = segments.iter().rposition(|segment| segment.damaged).expect("nothing was shed");
    let first = steps[0];
    let last = steps[steps.len() - 1];
    println!(
        "  holds {holds:.0} M events/s, offered {:.0} M: all {} edges kept, {} of {} events shed, {} steps skipped, \
         {} of {HEAVY} segments marked, the last of them number {last_damaged}; peak {peak_mb:.0} MB; \
         the last step came {:.0} ms behind the first's schedule",
        2.0 * holds,
        totals.edges,
        losses.shed_events,
        totals.events + losses.shed_events,
        losses.skipped_steps,
        losses.damaged_segments,
        ((last.0 - first.0) - (last.1 - first.1) / speed) * 1e3,
    );
}

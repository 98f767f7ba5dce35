//! Times the virtual bench on one core: `cargo run --release -p goldeye-optics --example simulation_speed`.

use std::time::Instant;

use goldeye_events::Size;
use goldeye_optics::{Bench, Geometry, Rig, Settings, SettingsError, Targets};

fn main() -> Result<(), SettingsError> {
    let targets = &Targets::demo()[..100];
    let ms_each = |start: Instant| start.elapsed().as_secs_f64() * 1e3 / targets.len() as f64;
    for &geometry in Geometry::ALL {
        for &rig in Rig::ALL {
            let mut bench = Bench::new(&rig.apply(Settings::new(geometry)), 0, 0)?;
            let mut bytes = Vec::new();
            let mut words = 0;
            let start = Instant::now();
            for target in targets {
                bytes.clear();
                bench.record(target, &mut bytes);
                words += bytes.len() / 4;
            }
            println!(
                "{geometry}, {rig}: {:.2} ms to record {} words a target",
                ms_each(start),
                words / targets.len()
            );
        }

        let start = Instant::now();
        for (seed, target) in (0..).zip(targets) {
            let mut bench = Bench::new(&Settings::new(geometry).randomised(seed), seed, seed)?;
            bench.warm_up(target);
            bench.count(target, Size { width: 32, height: 32 });
        }
        println!(
            "{geometry}: {:.2} ms to build a random bench, warm it up and count a target",
            ms_each(start)
        );
    }
    Ok(())
}

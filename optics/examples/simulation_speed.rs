//! Times the virtual bench on one core: `cargo run --release -p goldeye-optics --example simulation_speed`.

use std::time::Instant;

use goldeye_optics::{Bench, Geometry, Settings, SettingsError, Targets};

fn main() -> Result<(), SettingsError> {
    let targets = Targets::demo();
    for geometry in [Geometry::Transmission, Geometry::Reflection] {
        let start = Instant::now();
        let mut bench = Bench::new(&Settings::new(geometry), 0, 0)?;
        let new_ms = start.elapsed().as_secs_f64() * 1e3;
        let (start, mut bytes, mut words) = (Instant::now(), Vec::new(), 0);
        for target in targets.iter() {
            bytes.clear();
            bench.record(target, &mut bytes);
            words += bytes.len() / 4;
        }
        let target_ms = start.elapsed().as_secs_f64() * 1e3 / targets.len() as f64;
        let words = words / targets.len();
        println!(
            "{geometry}: {target_ms:.2} ms and {words} words a target; a new bench takes {new_ms:.2} ms"
        );
    }
    Ok(())
}

//! `goldeye hot-pixels`: learns a mask from a dark recording.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use goldeye_events::{Batch, Consumer, HotPixelRule, MAX_HOT_PIXELS, Survey};
use goldeye_io::output;
use goldeye_lab::hot_pixel_mask::HotPixelMask;

use crate::recording_args::{self, RecordingArgs};
use crate::stdout;

/// More hot pixels than one in this many means that the sensor saw light.
const PIXELS_PER_HOT_ONE: usize = 20;

/// Learns which pixels fire in the dark
///
/// Record some seconds with the lens capped, at the biases that you will use. Give the mask to
/// `goldeye train --hot-pixels`; the model then carries it.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    recording: RecordingArgs,
    /// The mask to write, as JSON
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// A hot pixel has at least this many events a second
    #[arg(long, value_name = "HZ", default_value_t = HotPixelRule::default().min_rate_hz, value_parser = positive)]
    min_rate_hz: f64,
    /// A hot pixel has at least this many times the events of the median pixel
    #[arg(long, default_value_t = HotPixelRule::default().factor, value_parser = positive)]
    factor: f64,
    /// Replace the mask if it exists
    #[arg(long)]
    force: bool,
}

fn positive(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|&value: &f64| value > 0.0 && value.is_finite())
        .ok_or("expected a number above 0")
}

/// Counts each pixel's events, and the time that passed apart from jumps of the clock.
struct Exposure {
    survey: Box<Survey>,
    clock_us: u64,
    duration_us: u64,
}

impl Consumer for Exposure {
    fn events(&mut self, batch: Batch<'_>) {
        self.survey.add(batch, None);
    }

    fn time(&mut self, t_us: u64) {
        self.duration_us += t_us.saturating_sub(self.clock_us);
        self.clock_us = self.clock_us.max(t_us);
    }

    fn jump(&mut self, _from_us: Option<u64>, to_us: u64) {
        self.clock_us = to_us;
    }
}

pub fn run(args: Args) -> Result<()> {
    output::check_apart(&args.out, [&args.recording.path])?;
    output::check_free(&args.out, args.force)?;
    let mut recording = args.recording.open()?;
    let name = recording.name().to_owned();
    let sensor = (recording.stated_sensor().or(args.recording.sensor))
        .with_context(|| format!("{name} states no sensor size; give it with --sensor"))?;
    let mut exposure = Exposure { survey: Survey::new(sensor, 1, 0), clock_us: 0, duration_us: 0 };
    recording_args::decode(&mut recording, &mut exposure, |_| Ok(()))?;

    let seconds = exposure.duration_us as f64 / 1e6;
    ensure!(seconds > 0.0, "no time passes in {name}; record some seconds with the lens capped");
    let rule = HotPixelRule { min_rate_hz: args.min_rate_hz, factor: args.factor };
    let pixels = rule.find(sensor, exposure.survey.counts(), exposure.duration_us);
    ensure!(
        pixels.len() <= MAX_HOT_PIXELS.min(sensor.area().div_ceil(PIXELS_PER_HOT_ONE)),
        "{} of the {} pixels in {name} would be hot, so it is not dark; record with the lens capped, \
         or raise --min-rate-hz",
        pixels.len(),
        sensor.area()
    );
    let events: f64 = exposure.survey.counts().iter().copied().map(f64::from).sum();
    let share = pixels.iter().fold(0.0, |sum, pixel| sum + pixel.rate_hz) * seconds / events.max(1.0);
    let result =
        format!("{} hot pixels gave {:.1}% of the events in {seconds:.2} s\n", pixels.len(), 100.0 * share);
    let mask = serde_json::to_string_pretty(&HotPixelMask::new(sensor, pixels))? + "\n";
    output::write(&args.out, mask.as_bytes(), args.force)?;
    stdout::print(&result)
}

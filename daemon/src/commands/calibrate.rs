//! `goldeye calibrate`: a bench's geometry and timing, from a recording of the dot grid.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use goldeye_events::{Affine, Calibration};
use goldeye_io::output;
use goldeye_lab::activity;
use goldeye_lab::calibration::{CalibrationFile, VERSION};
use goldeye_lab::dataset::{Labelled, Terms, describe, usual_region};
use goldeye_lab::stimulus::Stimulus;
use goldeye_lab::timing::Clock;
use goldeye_options::TriggerArgs;
use serde_json::json;

use crate::progress::{self, Stderr, say};
use crate::stdout;

/// The share of the dot's motion that the map must explain.
const MIN_EXPLAINED: f64 = 0.9;
const MAX_SCALE_ERROR: f64 = 0.05;

/// Fits how the display is mirrored, turned and scaled, its delay and its frame period, from a recording of the grid.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// A recording of `goldeye stimulus --pattern grid`, or - for standard input
    #[arg(value_name = "RECORDING")]
    recording: PathBuf,
    /// The folder that was shown
    #[arg(long, value_name = "DIR")]
    stimulus: PathBuf,
    /// The JSON file to write, for the --calibration of `dataset`, `train` and `eval`
    #[arg(long, short, value_name = "FILE")]
    out: PathBuf,
    /// Replace OUT
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    trigger: TriggerArgs,
}

pub fn run(args: Args) -> Result<()> {
    output::check_apart(&args.out, [&args.recording])?;
    output::check_extension(&args.out, "json")?;
    output::check_free(&args.out, args.force)?;
    let stimulus = Stimulus::open(&args.stimulus)?;
    let labels = stimulus.labels(stimulus.batch_of(&args.recording)?);
    let labelled = Labelled::open(&args.recording, None, Some(&labels), None, None, &Stderr)?;
    progress::catch_signals()?;
    let bins = Clock { delay_us: 0, period_us: stimulus.manifest.frame_us };
    let terms =
        Terms { trigger: args.trigger.apply(Default::default()), bins, limit: usize::MAX, trusting: false };
    let findings = labelled.examine(&stimulus.targets()?, terms, &Stderr)?;

    let name = &labelled.input.name;
    let sensor = labelled.input.stream.sensor;
    let fit = findings.agreement.fit.with_context(|| {
        format!("{name} shows no blob; give it more light, or make the dots larger with --tile-mm")
    })?;
    ensure!(
        fit.moves,
        "nothing moves in {}; record `goldeye stimulus --pattern grid`",
        args.stimulus.display()
    );
    ensure!(
        fit.scale_error <= MAX_SCALE_ERROR,
        "{name} does not fix the scale to {}%; record more passes of the grid, with --count",
        100.0 * MAX_SCALE_ERROR
    );
    let map = fit.map;
    let field_mm = stimulus.manifest.screen.field_mm;
    let explained = fit.explained();
    let region =
        activity::prefer(usual_region(sensor), activity::square(sensor, map.apply([0.5; 2]), map.scale()));
    let calibration = Calibration::new(&map, field_mm, region).filter(|_| explained >= MIN_EXPLAINED);
    let calibration = calibration.with_context(|| {
        format!(
            "the dots' places explain only {:.0}% of the blob's motion in {name}; check that the camera sees them \
             all, or widen the grid with --range-mm",
            100.0 * explained
        )
    })?;
    let Clock { delay_us, period_us: frame_us } = findings.rows;
    let simulated = labelled.input.header.simulated();
    if findings.frames.is_none() {
        say!(
            "{name}: the frames make no sharp bursts, so the delay is taken as 0 and the period from the edges"
        );
    }
    let file =
        CalibrationFile { version: VERSION, simulated, sensor, region, delay_us, frame_us, calibration };
    output::write(&args.out, format!("{:#}\n", json!(file)).as_bytes(), args.force)?;

    let mm_per_pixel = file.mm_per_pixel();
    let residual_mm = fit.residual() * mm_per_pixel;
    let shape = Affine::pose(map.is_mirrored(), map.turn_deg(), 1.0);
    say!(
        "wrote {}: the camera sees the display {}, at {mm_per_pixel:.4} mm a pixel, in the region {region}; frames of \
         {frame_us} us start {delay_us} us after the edge; the dots fit within {residual_mm:.2} mm",
        args.out.display(),
        describe::pose(&shape)
    );
    let report = json!({
        "simulated": simulated,
        "mirrored": map.is_mirrored(),
        "turn_deg": map.turn_deg(),
        "mm_per_pixel": mm_per_pixel,
        "centre_pixels": map.apply([0.5; 2]),
        "region": region,
        "delay_us": delay_us,
        "frame_us": frame_us,
        "residual_mm": residual_mm,
        "dots": fit.count(),
        "scale_error": fit.scale_error,
    });
    stdout::print(&format!("{report:#}\n"))
}

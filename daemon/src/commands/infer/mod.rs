//! `goldeye infer`: a recording through the live pipeline's decoder and network, at full speed.

mod files;
mod images;

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::Result;
use goldeye_io::output;
use goldeye_lab::inferring::Run;
use goldeye_lab::recording::{Recording, short_name};
use goldeye_lab::weights::{DEFAULT_MODEL, Weights};
use goldeye_model::{Engine, Runner};
use goldeye_options::{ModelArgs, TriggerArgs};

use self::files::{Files, Summary};
use crate::progress::{self, Stderr, say};
use crate::{stdout, threads};

/// Tracks and reconstructs every segment of a recording, at full speed.
///
/// Writes tracks.csv (a row for each step), images.npy (an image for each segment), segments.csv,
/// summary.json, and overview.png to look at.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The recording, or - for standard input
    file: PathBuf,
    /// Trigger edges or times as text, NumPy or DAT, unless FILE is RAW [default: NAME_triggers.* beside it]
    #[arg(long, value_name = "FILE")]
    triggers: Option<PathBuf>,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    trigger: TriggerArgs,
}

#[derive(Debug, clap::Args)]
#[command(about = None, long_about = None)]
struct OutputArgs {
    /// The folder for the results; it is made if need be
    #[arg(long, short, value_name = "DIR")]
    out: PathBuf,
    /// Replace the results of an earlier run
    #[arg(long)]
    force: bool,
    /// Also write step_images.npy: the image at every step, one for each row of tracks.csv (3 kB each)
    #[arg(long)]
    step_images: bool,
    /// Also write animation.gif: each step's events, beside the image at its tracked position
    #[arg(long)]
    animation: bool,
    /// The segment at which the animation starts
    #[arg(long, value_name = "SEGMENT", default_value_t = 0, requires = "animation")]
    animation_from: u64,
    /// The most steps that the animation shows
    #[arg(long, value_name = "N", default_value_t = 500, requires = "animation", value_parser = clap::value_parser!(u32).range(1..))]
    animation_steps: u32,
    /// The steps that the animation shows in a second
    #[arg(long, value_name = "N", default_value_t = 10, requires = "animation", value_parser = clap::value_parser!(u16).range(1..=50))]
    animation_fps: u16,
}

pub fn run(args: Args) -> Result<()> {
    let start = Instant::now();
    let summary = infer(&args)?;
    let Summary { segments, damaged_segments, steps, .. } = summary;
    let sensor_s = summary.duration_us as f64 / 1e6;
    let wall_s = start.elapsed().as_secs_f64();
    if damaged_segments > 0 {
        say!("warning: {damaged_segments} of the segments are damaged; segments.csv says why");
    }
    for warning in summary.warnings() {
        say!("warning: {warning}");
    }
    if summary.empty_segments > 0 {
        say!("{} of the segments show no target, and their images are blank", summary.empty_segments);
    }
    if (1..steps).contains(&summary.animation_frames) {
        say!(
            "the animation shows {} of the {steps} steps; --animation-from and --animation-steps choose them",
            summary.animation_frames
        );
    }
    stdout::print(&format!(
        "{segments} segments, {steps} steps, {sensor_s:.1} s of {} in {wall_s:.2} s ({:.1} times real time); see {}\n",
        if summary.simulated { "simulated events" } else { "events" },
        sensor_s / wall_s,
        args.output.out.join(files::OVERVIEW).display()
    ))
}

fn infer(args: &Args) -> Result<Summary> {
    let OutputArgs { out, force, .. } = &args.output;
    let ModelArgs { model, engine, threads } = &args.model;
    let weights = Weights::load(model.as_deref().unwrap_or(Path::new(DEFAULT_MODEL)))?;
    let card = weights.model.card();
    output::check_folder(out, files::names(&args.output, card), *force)?;
    let recording = Recording::open(&args.file, args.triggers.as_deref(), Some(card.recipe.sensor))?;
    let run = Run::new(&weights.model, recording, &args.file, args.trigger.changes(), &Stderr)?;
    // candle takes every thread of rayon's pool.
    let threads = threads::start(threads.or(Some(1)))?;
    let runner = Runner::measuring(&weights.model, engine.unwrap_or(Engine::Spike), threads)?;

    // Until now a signal could simply end the process, and it may have had to, while a pipe was silent.
    progress::catch_signals()?;
    let _folder = output::Folder::make(out)?;
    let engine = runner.engine().name();
    let mut files =
        Files::create(&args.output, card, run.provenance.clone(), short_name(&args.file), engine)?;
    files.summary.biases_unlike_model.clone_from(&run.biases_unlike_model);
    run.infer(runner, files, &Stderr, Files::check)?.commit()
}

//! `goldeye infer`: a recording through the live pipeline's decoder and network, at full speed.

mod files;
mod images;
mod relay;

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, bail};
use goldeye_camera::bias_file;
use goldeye_events::{Counters, Pipeline, Rhythm, TriggerRule, unlike_biases};
use goldeye_io::output;
use goldeye_lab::provenance::Provenance;
use goldeye_lab::recording::{Recording, short_name};
use goldeye_lab::wall_clock::ClockLog;
use goldeye_lab::weights::{DEFAULT_MODEL, Weights};
use goldeye_model::inference::{Inference, TOO_SHORT};
use goldeye_model::{Card, Engine, Runner};

use self::files::{Files, Summary};
use crate::model_args::ModelArgs;
use crate::progress::{self, say};
use crate::recipe_args::TriggerArgs;
use crate::{stdout, threads};

/// Tracks and reconstructs every segment of a recording, at full speed.
///
/// Writes tracks.csv (a row for each step), images.npy (an image for each segment), segments.csv,
/// summary.json, and overview.png to look at.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The recording, or - for standard input
    file: PathBuf,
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
    if summary.unvalidated {
        say!("warning: {}", Provenance::UNVALIDATED);
    }
    if !summary.biases_unlike_model.is_empty() {
        let names = summary.biases_unlike_model.join(", ");
        say!(
            "warning: the model was trained with other values of {names}; record with those, or train again"
        );
    }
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
    output::check_folder(out, files::names(&args.output, weights.model.card()), *force)?;
    let recipe = weights.recipe(args.trigger.changes())?;
    let recording = Recording::open(&args.file, Some(recipe.sensor))?;
    let name = recording.name().to_owned();
    let pipeline =
        Pipeline::new(recording.stream(), &recipe).with_context(|| format!("cannot use {name}"))?;
    let unlike = biases_unlike(weights.model.card(), &args.file)?;
    let check_line = |rhythm| check_line(&name, rhythm, recipe.trigger, weights.model.card(), &args.trigger);
    let is_file = recording.is_file();
    if is_file {
        check_line(recording.stream().rhythm)?;
    }
    // candle takes every thread of rayon's pool.
    let threads = threads::start(threads.or(Some(1)))?;
    let runner = Runner::new(&weights.model, engine.unwrap_or(Engine::Spike), threads)?;

    // Until now a signal could simply end the process, and it may have had to, while a pipe was silent.
    progress::catch_signals()?;
    let _folder = output::Folder::make(out)?;
    let clock = ClockLog::beside(&args.file)?;
    let provenance =
        Provenance { clock, ..Provenance::new(Some(&weights.model), recording.header().simulated()) };
    let card = weights.model.card();
    let engine = runner.engine().name();
    let mut files = Files::create(&args.output, card, provenance, short_name(&args.file), engine)?;
    files.summary.biases_unlike_model = unlike;
    let mut inference = Inference::new(Some(runner), files);
    let (counters, rhythm) = relay::run(recording, pipeline, &mut inference, |inference| {
        inference.check().context("the network failed")?;
        inference.observer.check()
    })?;
    if !is_file {
        check_line(rhythm)?;
    }
    if inference.observer.summary.steps == 0 {
        bail!("{name} {}", why_no_step(&counters));
    }
    warn_of_defects(&name, &counters);
    inference.observer.commit()
}

/// The biases in the file beside the recording that differ from the model's.
fn biases_unlike(card: &Card, recording: &Path) -> Result<Vec<String>> {
    let beside = recording.with_extension("bias");
    if card.origin.biases.is_empty() || !beside.exists() {
        return Ok(Vec::new());
    }
    Ok(unlike_biases(&card.origin.biases, &bias_file::read(&beside)?))
}

/// Refuses a line that calls for another rule. What the user has asked for is done all the same.
fn check_line(
    name: &str,
    rhythm: Option<Rhythm>,
    rule: TriggerRule,
    card: &Card,
    given: &TriggerArgs,
) -> Result<()> {
    let Some(wanted) = rhythm.and_then(|rhythm| rhythm.calls_for(rule, card.recipe.showing(card.steps)))
    else {
        return Ok(());
    };
    let is_asked_for =
        if wanted.segments == rule.segments { given.edge.is_some() } else { given.segments.is_some() };
    if !is_asked_for {
        bail!("in {name} {}", wanted.explain(rule));
    }
    say!("warning: in {name} {}", wanted.explain(rule));
    Ok(())
}

fn why_no_step(counters: &Counters) -> String {
    let Counters { events, edges, other_channel_edges, segments, .. } = *counters;
    if segments > 0 {
        format!("has {segments} segments, but each is {TOO_SHORT}")
    } else if edges == 0 && events == 0 {
        "has no segment: it holds no event and no trigger edge".into()
    } else if edges == 0 {
        format!(
            "has no segment: it holds {events} events but no trigger edge; \
             record with the trigger input wired, pass --segments marker if markers were shown, or run free with \
             --segments free"
        )
    } else if edges == other_channel_edges {
        format!(
            "has no segment: its {edges} trigger edges are on another channel; choose it with --trigger-channel"
        )
    } else {
        format!(
            "has no segment: none of its {edges} trigger edges opens one; check --trigger-edge and --min-pulse-us"
        )
    }
}

fn warn_of_defects(name: &str, counters: &Counters) {
    if counters.in_region == 0 {
        say!("warning: no event of {name} falls in the model's region, so the results mean nothing");
    }
    if counters.defects.truncated_bytes > 0 {
        say!("warning: {name} is cut short inside a word; all before that was used");
    }
    if counters.lost_segments > 0 {
        say!(
            "warning: {name} has lost events in {} segments; `goldeye info` says how",
            counters.lost_segments
        );
    }
    if counters.trigger_faults.total() > 0 {
        say!("warning: {name} has {} trigger faults; see `goldeye info`", counters.trigger_faults.total());
    }
}

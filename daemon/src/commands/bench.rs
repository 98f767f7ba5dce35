//! `goldeye bench`: times the real engine and the real trainer on this machine.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use goldeye_events::{Recipe, Region, Size};
use goldeye_io::output;
use goldeye_lab::dataset::Simulated;
use goldeye_lab::weights::{DEFAULT_MODEL, Weights};
use goldeye_model::{Architecture, Card, Engine, MAX_STEPS, Model, Origin, Runner};
use goldeye_numerics::simd_name;
use goldeye_optics::Targets;
use goldeye_options::{NetworkArgs, thread_count};
use goldeye_train::data::{Recorded, Sample, Samples, Storage};
use goldeye_train::{Settings, benchmark, tune_spike_rate};
use rand::prelude::*;
use serde_json::json;

use crate::progress::Meter;
use crate::{stdout, threads};

const USUAL_SPIKE_RATE: f64 = 0.16;
/// Different samples, so that no branch predictor can learn the input.
const SAMPLES: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Input {
    /// Independent Poisson counts with a mean of 1, new in every cell and step
    Noise,
    /// Digits behind the virtual bench's slab
    Bench,
}

/// Times one step of a network, and with --train its training.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Time this model, a file or a built-in name [default: the built-in one, unless a network is described]
    #[arg(long, value_name = "MODEL", conflicts_with_all = ["NetworkArgs", "spike_rate", "grid"])]
    model: Option<PathBuf>,
    /// Set the thresholds of the paper's network so that this share of inputs spikes [default: 0.16]
    #[arg(long, value_name = "SHARE")]
    spike_rate: Option<f64>,
    /// The cells of a bin [default: 64x64; for pursuit 32x32]
    #[arg(long, value_name = "WIDTHxHEIGHT")]
    grid: Option<Size>,
    /// Steps from one reset to the next
    #[arg(long, value_name = "N", default_value_t = 18, value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_STEPS)))]
    steps: u32,
    /// What the bins hold [default: noise; for a trained model that fits the virtual bench, or with --save, bench]
    #[arg(long)]
    input: Option<Input>,
    /// spike or candle
    #[arg(long, default_value_t)]
    engine: Engine,
    /// Threads to work on [default: 1; with --train, all cores]
    #[arg(long, value_name = "N", value_parser = thread_count())]
    threads: Option<u16>,
    /// Also time forward, loss, backward and update
    #[arg(long)]
    train: bool,
    /// How long to time each for
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = clap::value_parser!(u64).range(0..=3600))]
    seconds: u64,
    /// Write the timed model, which is untrained, to load-test `serve` with
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Replace the file of --save
    #[arg(long)]
    force: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    network: NetworkArgs,
}

fn storage() -> Storage {
    Storage { memory_bytes: usize::MAX, folder: PathBuf::new() }
}

fn samples(input: Input, recipe: &Recipe, steps: u32) -> Result<Box<dyn Samples>> {
    let targets = Targets::demo()[..SAMPLES].to_vec();
    if input == Input::Bench {
        let settings =
            goldeye_optics::Settings { frames: steps, frame_us: recipe.bin_us, ..Default::default() };
        return Ok(Box::new(Simulated::new(settings, targets, recipe, None, Default::default())?));
    }
    let mut recorded = Recorded::new(recipe.bin_len(), &storage());
    let mut rng = StdRng::seed_from_u64(0);
    for target in targets {
        // Knuth's method: the number of uniform factors whose product stays above 1/e.
        let mut poisson = || {
            std::iter::successors(Some(rng.random::<f32>()), |product| Some(product * rng.random::<f32>()))
                .take_while(|product| *product > (-1.0_f32).exp())
                .count() as u16
        };
        let counts: Vec<u16> = (0..steps as usize * recipe.bin_len()).map(|_| poisson()).collect();
        recorded.push(&counts, &target.to_f32(), &vec![[0.5; 2]; steps as usize])?;
    }
    Ok(Box::new(recorded))
}

impl Args {
    fn model_and_input(&self) -> Result<(Model, Input, Box<dyn Samples>)> {
        let bench = goldeye_optics::Settings::default();
        let mut options = self.network.options();
        options.preset = options.preset.or(self.spike_rate.map(|_| "paper".into()));
        let network = options.network()?;
        if network == goldeye_model::Network::preset("pursuit")?
            && self.grid.is_none()
            && self.spike_rate.is_none()
        {
            let model = Weights::load(self.model.as_deref().unwrap_or(DEFAULT_MODEL.as_ref()))?.model;
            let recipe = &model.card().recipe;
            let input =
                self.input.unwrap_or(if (recipe.sensor, recipe.region) == (bench.sensor, bench.region) {
                    Input::Bench
                } else {
                    Input::Noise
                });
            let samples = samples(input, recipe, self.steps)?;
            return Ok((model, input, samples));
        }
        let grid = self.grid.unwrap_or(Size { width: network.usual_grid(), height: network.usual_grid() });
        let fits = grid.width <= bench.region.width && grid.height <= bench.region.height;
        let region = if fits {
            bench.region
        } else {
            Region { x: 0, y: 0, width: bench.sensor.width, height: bench.sensor.height }
        };
        let origin = Origin { command: "goldeye bench (untrained)".into(), ..Simulated::origin(&bench) };
        let tunable = matches!(network.architecture, Architecture::Paper(_)) && network.spiking;
        let card = Card::new(
            network,
            Recipe::new(bench.sensor, region, grid, bench.frame_us),
            self.steps,
            bench.tile_span(),
            origin,
        );
        card.check()?;
        let input = self.input.unwrap_or(if self.save.is_some() { Input::Bench } else { Input::Noise });
        let samples = samples(input, &card.recipe, self.steps)?;
        let model = match self.spike_rate.or(tunable.then_some(USUAL_SPIKE_RATE)) {
            Some(rate) => tune_spike_rate(card, &*samples, rate, 0)?,
            None => Model::untrained(card, 0)?,
        };
        Ok((model, input, samples))
    }
}

/// In seconds. There is at least one time.
fn quantile(times: &[Duration], share: f64) -> f64 {
    goldeye_numerics::quantile(times, share).map_or(0.0, Duration::as_secs_f64)
}

/// Says whether timing is to go on, and shows how far it is.
fn timer(task: &str, duration: Duration) -> impl FnMut() -> bool {
    let meter = Meter::new(task, Some(duration.as_secs()), "s");
    let start = Instant::now();
    let mut counted = 0;
    move || {
        let elapsed = start.elapsed();
        let more = elapsed.as_secs() - std::mem::replace(&mut counted, elapsed.as_secs());
        meter.advance(more).is_ok() && elapsed < duration
    }
}

/// The time of each step, and the mean spike rate of those steps.
fn time_steps(
    runner: &mut Runner,
    samples: &[Sample],
    bin_len: usize,
    duration: Duration,
) -> Result<(Vec<Duration>, f64)> {
    let counts: Vec<Vec<u32>> =
        samples.iter().map(|sample| sample.counts.iter().map(|&count| count as u32).collect()).collect();
    let mut times = vec![];
    let mut rates = 0.0;
    let mut go_on = timer("timing steps", duration);
    while times.is_empty() || go_on() {
        for sample in &counts {
            runner.reset();
            for bin in sample.chunks_exact(bin_len) {
                let before = Instant::now();
                runner.step(bin)?;
                times.push(before.elapsed());
                rates += runner.activity().spike_rate;
            }
        }
    }
    let rate = rates / times.len() as f64;
    Ok((times, rate))
}

/// The median over batches. The first, which faults the memory in, does not count.
fn time_training(model: &Model, sample: &Sample, threads: usize, duration: Duration) -> Result<f64> {
    let mut settings = Settings::new(&model.card().network, threads, storage());
    settings.batch = settings.batch.next_multiple_of(threads * settings.group);
    let mut marks = vec![];
    let mut go_on = timer("timing training", duration);
    benchmark(model, sample, &settings, &mut || {
        marks.push(Instant::now());
        go_on() || marks.len() <= 3
    })?;
    let times: Vec<Duration> = marks.windows(2).map(|pair| pair[1] - pair[0]).collect();
    Ok(quantile(&times, 0.5) / settings.batch as f64)
}

pub fn run(args: Args) -> Result<()> {
    args.save.iter().try_for_each(|path| output::check_free(path, args.force))?;
    let threads = threads::start(args.threads.or((!args.train).then_some(1)))?;
    let (model, input, samples) = args.model_and_input()?;
    let samples =
        (0..samples.count()).map(|index| samples.sample(index, 0)).collect::<Result<Vec<_>, _>>()?;
    let card = model.card();
    let duration = Duration::from_secs(args.seconds);
    ensure!(
        !args.train || samples[0].centres.len() >= card.steps as usize,
        "--train needs at least the model's {} steps",
        card.steps
    );

    let mut runner = Runner::new(&model, args.engine, threads)?;
    let (times, spike_rate) = time_steps(&mut runner, &samples, card.bin_len(), duration)?;
    let engine = runner.engine();
    let step_ms = 1e3 * quantile(&times, 0.5);
    let slow_ms = 1e3 * quantile(&times, 0.99);
    drop(runner);
    let s_per_sample =
        args.train.then(|| time_training(&model, &samples[0], threads, duration)).transpose()?;
    args.save.iter().try_for_each(|path| output::write(path, &model.to_bytes(), args.force))?;

    let name = card.network.name();
    let grid = card.recipe.grid;
    let parameters = model.parameters();
    let simd = simd_name();
    if args.json {
        let mut report = json!({
            "network": name, "grid": grid.to_string(), "parameters": parameters, "engine": engine.name(), "simd": simd,
            "threads": threads, "input": format!("{input:?}").to_lowercase(), "timed_steps": times.len(),
            "step_ms": step_ms, "step_p99_ms": slow_ms, "spike_rate": spike_rate,
        });
        if let Some(seconds) = s_per_sample {
            report["s_per_sample"] = seconds.into();
        }
        return stdout::print(&format!("{report}\n"));
    }
    let training =
        s_per_sample.map(|seconds| format!("training: {seconds:.4} s a sample\n")).unwrap_or_default();
    stdout::print(&format!(
        "{name}, grid {grid}, {parameters} parameters; {engine} engine, {simd}, threads: {threads}\n\
         step: {step_ms:.4} ms (median of {}; 99th percentile {slow_ms:.4}) at a spike rate of {:.1}%\n{training}",
        times.len(),
        100.0 * spike_rate
    ))
}

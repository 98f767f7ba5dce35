//! `goldeye train`: from labelled recordings, or straight from the virtual bench, to a weights file.

pub mod options;
mod ranks;
mod terminal;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::{Context, Result, bail, ensure};
use goldeye_model::data::{Jittered, Samples};
use goldeye_model::train::{Device, Job, Ranks, Settings, Validation};
use goldeye_model::{Card, Model, ModelError, Origin, TILE};
use serde_json::json;
use signal_hook::consts::{SIGINT, SIGTERM};

use self::options::{NetworkArgs, SettingsArgs};
use self::terminal::Terminal;
use crate::dataset::{self, DataArgs, Dataset};
use crate::output;
use crate::recipe_args::RecipeArgs;
use crate::weights::Weights;

/// Trains a model on labelled recordings, or straight from the virtual bench.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The .safetensors file to write. Until it is done, OUT.checkpoint holds the run
    #[arg(long, short, value_name = "FILE")]
    out: PathBuf,
    /// Fine-tune this model: a .safetensors file or a built-in name
    #[arg(long, visible_alias = "from", value_name = "MODEL", conflicts_with = "NetworkArgs")]
    model: Option<PathBuf>,
    /// Go on from OUT.checkpoint, if there is one; the result is that of an unbroken run
    #[arg(long)]
    resume: bool,
    /// Replace OUT, and without --resume its checkpoint
    #[arg(long)]
    force: bool,
    /// Train from N initialisations (the paper uses 5), report their mean and spread, and keep the best
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..=100))]
    runs: u64,
    /// How strongly samples without positions are shifted, turned and stretched; 0 is not at all
    #[arg(long, value_name = "STRENGTH", default_value_t = 1.0)]
    jitter: f32,
    /// The width of the target's tile on the sensor [default: 28 of every 64 pixels of the region, at least 28]
    #[arg(long, value_name = "PIXELS")]
    tile_pixels: Option<f32>,
    /// A note on the scattering medium, kept in the weights file
    #[arg(long, value_name = "TEXT")]
    medium: Option<String>,
    #[command(flatten)]
    data: DataArgs,
    #[command(flatten)]
    network: NetworkArgs,
    #[command(flatten)]
    settings: SettingsArgs,
    #[command(flatten)]
    recipe: RecipeArgs,
}

/// The command line without folders, which are nobody else's business, and without what cannot change the result.
fn command_line() -> String {
    let (mut given, mut words) = (std::env::args_os().skip(1), vec!["goldeye".to_owned()]);
    while let Some(word) = given.next() {
        let word = word.to_string_lossy();
        let (option, value) = word
            .split_once('=')
            .filter(|_| word.starts_with("--"))
            .map_or((&*word, None), |(option, value)| (option, Some(value)));
        match option {
            "--resume" | "--force" => {}
            "--out" | "-o" | "--threads" | "--memory-mib" | "--medium" => {
                drop(value.is_none().then(|| given.next()))
            }
            _ => words.extend([Some(option), value].into_iter().flatten().map(|text| {
                Path::new(text)
                    .file_name()
                    .map_or(text.to_owned(), |name| name.to_string_lossy().into_owned())
            })),
        }
    }
    words.join(" ")
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

impl Args {
    fn checkpoint(&self, run: u64) -> PathBuf {
        with_suffix(
            &self.out,
            &if run == 0 { ".checkpoint".into() } else { format!(".checkpoint{}", run + 1) },
        )
    }

    /// Fails now, rather than after hours, if the result could not be written.
    fn check_files(&self) -> Result<()> {
        drop(output::Output::create(&self.out, self.force)?);
        if let Some(path) = (0..self.runs)
            .map(|run| self.checkpoint(run))
            .find(|path| path.exists() && !self.resume && !self.force)
        {
            bail!(
                "{} holds an unfinished run; pass --resume to go on, or --force to start over",
                path.display()
            );
        }
        ensure!((0.0..=4.0).contains(&self.jitter), "--jitter must be from 0 to 4, not {}", self.jitter);
        Ok(())
    }

    /// Reads the data, and settles the card and the settings.
    fn prepare(&self, parent: Option<&Model>) -> Result<(Card, Box<dyn Samples>, Settings)> {
        let inherited = parent.map(Model::card);
        let mut network =
            inherited.map_or_else(|| self.network.network("pursuit"), |card| Ok(card.network.clone()))?;
        let storage = self.data.storage(output::folder_of(&self.out).into());
        let settings = self.settings.apply(Settings::new(
            &network,
            dataset::start_threads(self.data.threads)?,
            storage,
        ))?;
        let source = self.data.open(inherited.map(|card| (&card.origin, &card.recipe)), true)?;
        let usual = || source.usual_recipe(self.recipe.region, network.usual_grid());
        let recipe = self.recipe.apply(inherited.map_or_else(usual, |card| card.recipe.clone()))?;

        let width = f32::from(recipe.region.width);
        let tile_pixels = self
            .tile_pixels
            .or(source.tile_pixels())
            .or(inherited.map(|card| card.tile_span * f32::from(card.recipe.region.width)));
        let tile_span = tile_pixels.unwrap_or(TILE as f32 * (width / 64.0).max(1.0)) / width;
        Card::new(network.clone(), recipe.clone(), 1, tile_span, Origin::default()).check()?;

        let Dataset { samples, steps, has_positions, origin } =
            self.data.load(source, &recipe, settings.seed, &settings.storage)?;
        ensure!(
            parent.is_none() || has_positions || !network.tracks,
            "this model has a tracker, so the labels need positions"
        );
        network.tracks &= has_positions;
        let origin = Origin {
            simulated: origin.simulated && inherited.is_none_or(|card| card.origin.simulated),
            medium: self.medium.clone().or(origin.medium),
            command: command_line(),
            parent: parent.map(|model| model.id().to_owned()),
            ..origin
        };
        Ok((Card::new(network, recipe, steps, tile_span, origin), samples, settings))
    }
}

pub fn run(args: Args) -> Result<()> {
    ranks::run(|ranks| train(&args, ranks))
}

/// Refuses a run that the kernel would only kill.
fn check_memory(job: &Job) -> Result<()> {
    let summary = std::fs::read_to_string("/proc/meminfo").unwrap_or_default();
    let kib = summary
        .strip_prefix("MemTotal:")
        .and_then(|rest| rest.split_whitespace().next()?.parse::<u64>().ok());
    let (needed, installed) = (job.memory_bytes()? as u64, kib.map_or(u64::MAX, |kib| kib << 10));
    ensure!(
        job.settings.device != Device::Cpu || needed < installed,
        "training would take about {} GiB, and this machine has {}; lower --group, --threads, --steps or --grid",
        needed >> 30,
        installed >> 30
    );
    Ok(())
}

fn train(args: &Args, ranks: &dyn Ranks) -> Result<()> {
    args.check_files()?;
    let parent = args.model.as_deref().map(Weights::load).transpose()?.map(|weights| weights.model);
    let (card, plain, settings) = args.prepare(parent.as_ref())?;
    let jittered = Jittered::new(&*plain, &card, args.jitter, settings.seed);
    let samples: &dyn Samples =
        if card.network.tracks || args.jitter == 0.0 || plain.varies() { &*plain } else { &jittered };
    let (leads, region_pixels) = (ranks.rank() == 0, f64::from(card.recipe.region.width));
    if leads {
        let (recipe, kind) = (&card.recipe, if card.origin.simulated { "simulated" } else { "recorded" });
        eprintln!(
            "training {} on {} {kind} samples of {} steps of {} us; region {}, grid {}",
            card.network.name(),
            samples.count(),
            card.steps,
            recipe.bin_us,
            recipe.region,
            recipe.grid
        );
    }
    // A first signal saves a checkpoint, and a second ends the process at once.
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_default(signal, stop.clone())?;
        signal_hook::flag::register(signal, stop.clone())?;
    }

    let mut results: Vec<(Model, Validation)> = vec![];
    for run in 0..args.runs {
        let (path, settings) =
            (args.checkpoint(run), Settings { seed: settings.seed.wrapping_add(run), ..settings.clone() });
        let saved = (args.resume && path.exists()).then(|| std::fs::read(&path)).transpose();
        let saved = saved.with_context(|| format!("cannot read {}", path.display()))?;
        let mut job = Job {
            card: card.clone(),
            parent: parent.as_ref(),
            resume: None,
            samples,
            settings: &settings,
            ranks,
        };
        job.resume = saved.as_deref();
        check_memory(&job)?;
        let result = job.train(&mut Terminal::new(path.clone(), stop.clone(), leads, region_pixels));
        results.push(result.map_err(|error| match error {
            ModelError::Interrupted if path.exists() => {
                anyhow::anyhow!("interrupted; the same command with --resume goes on from {}", path.display())
            }
            ModelError::NotFinite { .. } if path.exists() => {
                anyhow::anyhow!("{error}; the last good checkpoint is {}", path.display())
            }
            error => error.into(),
        })?);
    }
    if leads { finish(args, &results, region_pixels) } else { Ok(()) }
}

/// Writes the best run's model, and prints the held-out scores of all.
fn finish(args: &Args, results: &[(Model, Validation)], region_pixels: f64) -> Result<()> {
    let (model, best) =
        results.iter().max_by(|a, b| a.1.merit().total_cmp(&b.1.merit())).expect("there is a run");
    output::write(&args.out, &model.to_bytes(), args.force)?;
    for path in (0..args.runs).map(|run| args.checkpoint(run)) {
        std::fs::remove_file(&path)
            .with_context(|| format!("the model is written, but {} cannot be removed", path.display()))?;
    }
    eprintln!("wrote {}; held out: {}", args.out.display(), terminal::describe(*best, region_pixels));
    let summary = |field: &dyn Fn(&Validation) -> Option<f64>| {
        let values: Vec<f64> =
            results.iter().map(|(_, validation)| field(validation)).collect::<Option<_>>()?;
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        let spread = (values.len() > 1).then(|| (squares / (values.len() - 1) as f64).sqrt());
        Some(json!({ "mean": mean, "standard_deviation": spread, "runs": values }))
    };
    let report = json!({
        "model": model.id(),
        "parameters": model.parameters(),
        "simulated": model.card().origin.simulated,
        "validation": { "iou": summary(&|each| each.iou), "track_pixels": summary(&|each| Some(each.track? * region_pixels)) },
    });
    output::print(&format!("{report:#}\n"))
}

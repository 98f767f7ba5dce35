//! `goldeye train`: from labelled recordings, or straight from the virtual bench, to a weights file.

pub mod options;
pub mod ranks;
pub mod run_files;
pub mod terminal;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use goldeye_io::output;
use goldeye_lab::dataset::{Dataset, Purpose};
use goldeye_lab::weights::Weights;
use goldeye_model::{Card, Model, Origin, TILE};
use goldeye_train::data::{Jittered, Samples};
use goldeye_train::{Job, Ranks, Settings, Validation};
use serde_json::json;

use self::options::{NetworkArgs, SettingsArgs};
use self::run_files::{RunFiles, check_memory, command_line};
use self::terminal::Terminal;
use crate::data_args::DataArgs;
use crate::progress::{self, Stderr, say};
use crate::recipe_args::RecipeArgs;
use crate::{stdout, threads};

/// Trains a model on a data set or labelled recordings, or straight from the virtual bench.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    files: RunFiles,
    /// Fine-tune this model: a .safetensors file or a built-in name
    #[arg(long, visible_alias = "from", value_name = "MODEL", conflicts_with = "NetworkArgs")]
    model: Option<PathBuf>,
    /// Train from N initialisations (the paper uses 5), report their mean and spread, and keep the best
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..=100))]
    runs: u64,
    /// How strongly simulated targets, and recorded samples without positions, are turned and stretched to make
    /// more of them; 0 is not at all
    #[arg(long, value_name = "STRENGTH", default_value_t = 1.0)]
    jitter: f32,
    /// The width of the target's tile on the sensor [default: as the data or the model says; otherwise 28 of every 64 pixels of the region, at least 28]
    #[arg(long, value_name = "PIXELS")]
    tile_pixels: Option<f32>,
    /// Store the synapses as 16-bit floats, which halves the file
    #[arg(long)]
    half: bool,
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

impl Args {
    /// Reads the data, and settles the card and the settings.
    fn prepare(&self, parent: Option<&Model>) -> Result<(Card, Box<dyn Samples>, Settings)> {
        let inherited = parent.map(Model::card);
        let mut network =
            inherited.map_or_else(|| self.network.network("pursuit"), |card| Ok(card.network.clone()))?;
        let storage = self.data.storage(output::folder_of(&self.files.out).into());
        let usual = Settings::new(&network, threads::start(self.data.threads)?, storage);
        let usual = if parent.is_some() { usual.fine_tuning() } else { usual };
        let settings = self.settings.apply(usual.clone())?;
        let mut options = self.data.options(inherited)?;
        options.variety.distortion = self.jitter;
        let mut source = options.open(inherited, Purpose::Training, &Stderr)?;
        let recipe = source.recipe(&self.recipe.changes(), inherited, network.usual_grid(), &Stderr)?;
        let usual_span = TILE as f32 / f32::from(recipe.region.width.min(64));
        let tile_span = source.tile_span(self.tile_pixels, inherited, &recipe).unwrap_or(usual_span);
        Card::new(network.clone(), recipe.clone(), 1, tile_span, Origin::default()).check()?;

        let Dataset { samples, steps, has_positions, origin, .. } =
            options.load(source, &recipe, settings.seed, &settings.storage, &Stderr)?;
        ensure!(
            parent.is_none() || has_positions || !network.tracks,
            "this model has a tracker, so the labels need positions"
        );
        if parent.is_none() && !(has_positions && leaves_the_middle(&*samples)?) {
            network = network.for_still_targets();
        }
        let is_fixed = !samples.varies() && (network.tracks || self.jitter == 0.0);
        let settings =
            if is_fixed { self.settings.apply(usual.for_only(samples.count()))? } else { settings };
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

/// Whether the labels give a tracker anything to learn.
fn leaves_the_middle(samples: &dyn Samples) -> Result<bool> {
    for index in (0..samples.count()).step_by(samples.count().div_ceil(50).max(1)) {
        if samples.sample(index, 0)?.centres.as_flattened().iter().any(|share| (share - 0.5).abs() > 0.02) {
            return Ok(true);
        }
    }
    Ok(false)
}

pub fn run(args: Args) -> Result<()> {
    ranks::run(|ranks| train(&args, ranks))
}

fn train(args: &Args, ranks: &dyn Ranks) -> Result<()> {
    output::check_apart(&args.files.out, args.data.inputs())?;
    args.files.check(args.runs)?;
    ensure!((0.0..=4.0).contains(&args.jitter), "--jitter must be from 0 to 4, not {}", args.jitter);
    let parent = args.model.as_deref().map(Weights::load).transpose()?.map(|weights| weights.model);
    let (card, plain, settings) = args.prepare(parent.as_ref())?;
    let jittered = Jittered::new(&*plain, &card, args.jitter, settings.seed);
    let samples: &dyn Samples =
        if card.network.tracks || args.jitter == 0.0 || plain.varies() { &*plain } else { &jittered };
    let (leads, region_pixels) = (ranks.rank() == 0, f64::from(card.recipe.region.width));
    if leads {
        let (recipe, kind) = (&card.recipe, if card.origin.simulated { "simulated" } else { "recorded" });
        say!(
            "training {} on {} {kind} samples of {} steps of {} us; region {}, grid {}",
            card.network.name(),
            samples.count(),
            card.steps,
            recipe.bin_us,
            recipe.region,
            recipe.grid
        );
    }
    progress::catch_signals()?;

    let mut results: Vec<(Model, Validation)> = vec![];
    for run in 0..args.runs {
        let settings = &Settings { seed: settings.seed.wrapping_add(run), ..settings.clone() };
        let job = Job { card: card.clone(), parent: parent.as_ref(), resume: None, samples, settings, ranks };
        check_memory(job.memory_bytes()?, settings.device, "--group, --threads, --steps or --grid")?;
        let (model, validation) = args.files.attempt(run, |path, resume| {
            Job { resume, ..job }.train(&mut Terminal::new(path, leads, region_pixels))
        })?;
        results.push((if args.half { model.halved()? } else { model }, validation));
    }
    if leads { finish(args, &results, region_pixels) } else { Ok(()) }
}

/// Writes the best run's model, and prints the held-out scores of all.
fn finish(args: &Args, results: &[(Model, Validation)], region_pixels: f64) -> Result<()> {
    let (model, best) =
        results.iter().max_by(|a, b| a.1.merit().total_cmp(&b.1.merit())).expect("there is a run");
    args.files.finish(&model.to_bytes(), args.runs)?;
    say!("wrote {}; held out: {}", args.files.out.display(), terminal::describe(*best, region_pixels));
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
    stdout::print(&format!("{report:#}\n"))
}

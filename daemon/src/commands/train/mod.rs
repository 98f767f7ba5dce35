//! `goldeye train`: from labelled recordings, or straight from the virtual bench, to a weights file.

pub mod options;
pub mod ranks;
pub mod run_files;
pub mod terminal;

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use goldeye_io::output;
use goldeye_lab::LabError;
use goldeye_lab::fitting::{FitOptions, Plan};
use goldeye_lab::weights::Weights;
use goldeye_model::Model;
use goldeye_train::Ranks;

use self::options::{NetworkArgs, SettingsArgs};
use self::run_files::{RunFiles, check_memory, command_line};
use self::terminal::Terminal;
use crate::data_args::DataArgs;
use crate::progress::{Stderr, say};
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
    /// Write the model even if it does not beat the mean image on the held-out targets
    #[arg(long)]
    allow_poor: bool,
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
    fn options<'a>(&self, parent: Option<&'a Model>) -> Result<FitOptions<'a>> {
        Ok(FitOptions {
            data: self.data.options(parent.map(Model::card))?,
            recipe: self.recipe.changes(),
            parent,
            network: self.network.options(),
            settings: self.settings.changes(),
            runs: self.runs,
            jitter: self.jitter,
            tile_pixels: self.tile_pixels,
            half: self.half,
            allow_poor: self.allow_poor,
            medium: self.medium.clone(),
            command: command_line(),
            storage: self.data.storage(output::folder_of(&self.files.out).into()),
        })
    }
}

pub fn run(args: Args) -> Result<()> {
    ranks::run(|ranks| train(&args, ranks))
}

fn train(args: &Args, ranks: &dyn Ranks) -> Result<()> {
    threads::start(args.data.threads)?;
    let parent = args.model.as_deref().map(Weights::load).transpose()?.map(|weights| weights.model);
    let options = args.options(parent.as_ref())?;
    output::check_apart(&args.files.out, options.data.inputs())?;
    let _claim = args.files.claim(args.runs, ranks)?;
    let plan = Plan::new(&options, &Stderr)?;
    check_memory(plan.memory_bytes(ranks)?, plan.settings.device, "--group, --threads, --steps or --grid")?;
    let leads = ranks.rank() == 0;
    if leads {
        say!("training {}", plan.describe());
    }

    let region_pixels = f64::from(plan.card.recipe.region.width);
    let runs = (0..args.runs).map(|run| {
        args.files.attempt(run, |checkpoint, resume| {
            plan.train(run, resume, ranks, &mut Terminal::new(checkpoint, leads, region_pixels))
        })
    });
    let runs = runs.collect::<Result<_>>()?;
    if !leads {
        return Ok(());
    }
    let fitted = plan.choose(runs).map_err(|error| match error {
        LabError::Poor(_) => {
            anyhow!("{error}, and with --resume from {}", args.files.checkpoint(0).display())
        }
        error => error.into(),
    })?;
    args.files.finish(&fitted.model.to_bytes(), args.runs)?;
    say!("wrote {}; held out: {}", args.files.out.display(), fitted.text());
    stdout::print(&format!("{:#}\n", fitted.json()))
}

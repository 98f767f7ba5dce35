//! `goldeye train`: from labelled recordings, or straight from the virtual bench, to a weights file.

pub mod ranks;
pub mod run_files;
pub mod terminal;

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use goldeye_io::output;
use goldeye_lab::LabError;
use goldeye_lab::fitting::Plan;
use goldeye_lab::weights::Weights;
use goldeye_options::FitArgs;
use goldeye_train::Ranks;

use self::run_files::{RunFiles, command_line};
use self::terminal::Terminal;
use crate::progress::{Stderr, say};
use crate::{stdout, threads};

/// Trains a model on a data set or labelled recordings, or straight from the virtual bench.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    files: RunFiles,
    /// Fine-tune this model: a .safetensors file or a built-in name
    #[arg(long, visible_alias = "from", value_name = "MODEL", conflicts_with = "NetworkArgs")]
    model: Option<PathBuf>,
    #[command(flatten)]
    fit: FitArgs,
}

pub fn run(args: Args) -> Result<()> {
    ranks::run(|ranks| train(&args, ranks))
}

fn train(args: &Args, ranks: &dyn Ranks) -> Result<()> {
    threads::start(args.fit.data.threads)?;
    let parent = args.model.as_deref().map(Weights::load).transpose()?.map(|weights| weights.model);
    let options =
        args.fit.options(parent.as_ref(), command_line(), output::folder_of(&args.files.out).into())?;
    output::check_apart(&args.files.out, options.data.inputs())?;
    let _claim = args.files.claim(options.runs, ranks)?;
    let plan = Plan::new(&options, &Stderr)?;
    plan.check_memory(ranks)?;
    let leads = ranks.rank() == 0;
    if leads {
        say!("training {}", plan.describe());
    }

    let region_pixels = f64::from(plan.card.recipe.region.width);
    let runs = (0..options.runs).map(|run| {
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
    args.files.finish(&fitted.model.to_bytes(), options.runs)?;
    say!("wrote {}; held out: {}", args.files.out.display(), fitted.text());
    stdout::print(&format!("{:#}\n", fitted.json()))
}

//! `goldeye dataset`: recordings and their labels become one file to train on.

use std::path::PathBuf;

use anyhow::Result;
use goldeye_lab::dataset::set::{self, About};
use goldeye_lab::weights::Weights;
use goldeye_options::SetArgs;
use serde_json::json;

use crate::progress::{Stderr, say};
use crate::{stdout, threads};

/// Makes a training set of labelled recordings: finds their region, timing and orientation, and checks their edges.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Bin for this model, with its region, grid and filters: a .safetensors file or a built-in name
    #[arg(long, value_name = "MODEL")]
    model: Option<PathBuf>,
    #[command(flatten)]
    set: SetArgs,
}

pub fn run(args: Args) -> Result<()> {
    threads::start(args.set.data.threads)?;
    let weights = args.model.as_deref().map(Weights::load).transpose()?;
    let model = weights.as_ref().map(|weights| weights.model.card());
    let options = args.set.options(model)?;
    let (about, samples) = set::make(&options, &Stderr)?;
    let About { recipe, steps, origin, .. } = &about;
    say!(
        "wrote {}: {samples} {} samples of {steps} steps of {} us; region {}, grid {}",
        options.out.display(),
        if origin.simulated { "simulated" } else { "recorded" },
        recipe.bin_us,
        recipe.region,
        recipe.grid
    );
    let mut report = json!(about);
    report["samples"] = samples.into();
    stdout::print(&format!("{report:#}\n"))
}

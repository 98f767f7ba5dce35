//! `goldeye dataset`: recordings and their labels become one file to train on.

use std::path::PathBuf;

use anyhow::Result;
use goldeye_lab::dataset::set::{self, About, SetOptions};
use goldeye_lab::weights::Weights;
use serde_json::json;

use crate::data_args::DataArgs;
use crate::progress::{Stderr, say};
use crate::recipe_args::RecipeArgs;
use crate::{stdout, threads};

/// Makes a training set of labelled recordings: finds their region, timing and orientation, and checks their edges.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The data set to write, such as mine.gset
    #[arg(long, short, value_name = "FILE")]
    out: PathBuf,
    /// Bin for this model, with its region, grid and filters: a .safetensors file or a built-in name
    #[arg(long, value_name = "MODEL")]
    model: Option<PathBuf>,
    /// The width of the target's tile on the sensor [default: by --stimulus or --model, if either is given]
    #[arg(long, value_name = "PIXELS")]
    tile_pixels: Option<f32>,
    /// A note on the scattering medium, which passes on to the models trained on the set
    #[arg(long, value_name = "TEXT")]
    medium: Option<String>,
    /// Replace OUT
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    data: DataArgs,
    #[command(flatten)]
    recipe: RecipeArgs,
}

pub fn run(args: Args) -> Result<()> {
    threads::start(args.data.threads)?;
    let weights = args.model.as_deref().map(Weights::load).transpose()?;
    let model = weights.as_ref().map(|weights| weights.model.card());
    let options = SetOptions {
        data: args.data.options(model)?,
        recipe: args.recipe.changes(),
        model,
        tile_pixels: args.tile_pixels,
        medium: args.medium,
        out: args.out.clone(),
        overwrite: args.force,
    };
    let (about, samples) = set::make(&options, &Stderr)?;
    let About { recipe, steps, origin, .. } = &about;
    say!(
        "wrote {}: {samples} {} samples of {steps} steps of {} us; region {}, grid {}",
        args.out.display(),
        if origin.simulated { "simulated" } else { "recorded" },
        recipe.bin_us,
        recipe.region,
        recipe.grid
    );
    let mut report = json!(about);
    report["samples"] = samples.into();
    stdout::print(&format!("{report:#}\n"))
}

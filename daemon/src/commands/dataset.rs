//! `goldeye dataset`: recordings and their labels become one file to train on.

use std::path::PathBuf;

use anyhow::{Context, Result};
use goldeye_io::output::{self, Output};
use goldeye_lab::dataset::Purpose;
use goldeye_lab::dataset::set::{self, About};
use goldeye_lab::weights::Weights;
use goldeye_model::Origin;
use serde_json::json;

use crate::data_args::DataArgs;
use crate::progress::{Stderr, say};
use crate::recipe_args::RecipeArgs;
use crate::{stdout, threads};

/// That of the paper's network. Coarser grids are pooled from it as the set is read.
const FINEST_USUAL_GRID: u16 = 64;
/// The samples only pass through.
const MEMORY_BYTES: usize = 256 << 20;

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
    anyhow::ensure!(
        args.tile_pixels.is_none_or(|pixels| (1.0..=4096.0).contains(&pixels)),
        "--tile-pixels must be from 1 to 4096"
    );
    let mut out = Output::create(&args.out, args.force)?;
    output::check_apart(&args.out, args.data.inputs())?;
    threads::start(args.data.threads)?;
    let model = args.model.as_deref().map(Weights::load).transpose()?;
    let card = model.as_ref().map(|weights| weights.model.card());
    let options = args.data.options(card)?;
    let mut source = options.open(card, Purpose::Training, &Stderr)?;
    let recipe = source.recipe(&args.recipe.changes(), card, FINEST_USUAL_GRID, &Stderr)?;
    let tile_span = source.tile_span(args.tile_pixels, card, &recipe);
    let mut storage = args.data.storage(output::folder_of(&args.out).into());
    storage.memory_bytes = storage.memory_bytes.min(MEMORY_BYTES);
    let data = options.load(source, &recipe, 0, &storage, &Stderr)?;

    let origin = Origin { medium: args.medium.or(data.origin.medium.clone()), ..data.origin.clone() };
    let about = About { recipe, steps: data.steps, has_positions: data.has_positions, tile_span, origin };
    set::write(&mut out, about.clone(), &data, &Stderr)
        .with_context(|| format!("cannot write {}", args.out.display()))?;
    out.commit()?;
    let (samples, About { recipe, steps, origin, .. }) = (data.identities.len(), &about);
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

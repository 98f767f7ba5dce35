//! The options of `goldeye dataset`.

use std::path::PathBuf;

use goldeye_lab::Result;
use goldeye_lab::dataset::set::SetOptions;
use goldeye_model::Card;

use crate::data::DataArgs;
use crate::recipe::RecipeArgs;

#[derive(Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub struct SetArgs {
    /// The data set to write, such as mine.gset
    #[arg(long, short, value_name = "FILE")]
    out: PathBuf,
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
    pub data: DataArgs,
    #[command(flatten)]
    recipe: RecipeArgs,
}

impl SetArgs {
    pub fn options<'a>(&self, model: Option<&'a Card>) -> Result<SetOptions<'a>> {
        Ok(SetOptions {
            data: self.data.options(model)?,
            recipe: self.recipe.changes(),
            model,
            tile_pixels: self.tile_pixels,
            medium: self.medium.clone(),
            out: self.out.clone(),
            overwrite: self.force,
        })
    }
}

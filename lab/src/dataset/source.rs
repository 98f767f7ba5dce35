//! The three kinds of labelled data, and the recipe that suits each.

use goldeye_events::{Affine, Calibration, Recipe, Region, Size};
use goldeye_io::progress::Progress;
use goldeye_model::Card;
use goldeye_optics::{Settings, Target, TileFormat};

use super::biases::BiasesByFile;
use super::recordings::Recordings;
use super::set::Sets;
use crate::changes::RecipeChanges;
use crate::error::{Result, require};
use crate::{activity, packing};

/// The data before it is binned, which needs a recipe that in turn depends on the sensor.
pub enum Source {
    Bench {
        settings: Box<Settings>,
        /// Whether the caller described it. If not, it is the usual one, and a model keeps its own recipe.
        is_described: bool,
        tile: TileFormat,
        /// With the index of each target.
        shown: Vec<(usize, Target)>,
    },
    Recordings(Box<Recordings>),
    Sets(Sets),
}

/// That of the virtual bench and the built-in models on a sensor of their size; otherwise the whole sensor.
pub fn usual_region(sensor: Size) -> Region {
    let bench = Settings::default();
    if sensor == bench.sensor { bench.region } else { Region::whole(sensor) }
}

/// A region that is close to the network's usual grid is taken pixel by pixel. Cells stay square.
pub fn usual_recipe(sensor: Size, region: Region, usual_grid: u16) -> Recipe {
    let longer = u32::from(region.width.max(region.height)).max(1);
    let cells = if longer < 2 * u32::from(usual_grid) && longer <= 64 { longer } else { usual_grid.into() };
    let side = |pixels: u16| ((u32::from(pixels) * cells + longer / 2) / longer) as u16;
    let grid = Size { width: side(region.width), height: side(region.height) };
    Recipe::new(sensor, region, grid, Settings::default().frame_us)
}

/// A model's recipe with the timing of `bench`, and with its sensor and region if they are not the usual ones.
fn on_bench(mut recipe: Recipe, bench: &Settings) -> Recipe {
    if recipe.sensor != bench.sensor {
        recipe.filters.hot_pixels.clear();
    }
    if recipe.sensor != bench.sensor || bench.region != Settings::default().region {
        recipe.set_region(bench.region);
    }
    Recipe { sensor: bench.sensor, bin_us: bench.frame_us, delay_us: bench.lead_us, ..recipe }
}

impl Source {
    /// The recipe of a new model or data set. What is `given` comes first, and then what the `model` to start from
    /// needs. The rest is found from the source.
    pub fn recipe(
        &mut self,
        given: &RecipeChanges,
        model: Option<&Card>,
        usual_grid: u16,
        progress: &dyn Progress,
    ) -> Result<Recipe> {
        match self {
            Self::Recordings(recordings) => recordings.recipe(given, model, usual_grid, progress),
            Self::Sets(sets) => {
                let own = &sets.about().recipe;
                let usual = usual_recipe(own.sensor, own.region, usual_grid).grid;
                let pooled = packing::pools(own.grid, usual) && own.downsampling == Default::default();
                let grid = model.map_or(if pooled { usual } else { own.grid }, |card| card.recipe.grid);
                require!(
                    Options,
                    given.delay_us.is_none_or(|delay_us| delay_us == own.delay_us),
                    "the data set was binned with a delay of {} us; give --delay-us to `goldeye dataset`",
                    own.delay_us
                );
                given.apply(Recipe { grid, ..own.clone() })
            }
            Self::Bench { settings: bench, is_described, .. } => {
                let region = given.region.unwrap_or(bench.region);
                let base = match model {
                    Some(card) if *is_described => on_bench(card.recipe.clone(), bench),
                    Some(card) => card.recipe.clone(),
                    None => {
                        Recipe { bin_us: bench.frame_us, ..usual_recipe(bench.sensor, region, usual_grid) }
                    }
                };
                let recipe = given.apply(base)?;
                let width = f64::from(bench.region.width);
                let field =
                    Affine::centred(width).then(&Affine::scaling([1.0; 2], activity::centre(bench.region)));
                Ok(Recipe {
                    calibration: Calibration::new(&field, bench.region_mm()[0], recipe.region),
                    ..recipe
                })
            }
        }
    }

    /// The tile's width as a share of the recipe's region: as `given` in pixels, or as the source or the `model`
    /// knows it.
    pub fn tile_span(&self, given: Option<f32>, model: Option<&Card>, recipe: &Recipe) -> Option<f32> {
        let pixels = |span: f32, region: Region| span * f32::from(region.width);
        let known = match self {
            Self::Bench { settings, .. } => Some(pixels(settings.tile_span(), settings.region)),
            Self::Recordings(recordings) => recordings.tile_pixels(),
            Self::Sets(sets) => sets.about().tile_span.map(|span| pixels(span, sets.about().recipe.region)),
        };
        let inherited = model.map(|card| pixels(card.tile_span, card.recipe.region));
        given.or(known).or(inherited).map(|pixels| pixels / f32::from(recipe.region.width))
    }

    /// What its targets are made of.
    pub fn tile(&self) -> TileFormat {
        match self {
            Self::Bench { tile, .. } => *tile,
            Self::Recordings(recordings) => recordings.tile(),
            Self::Sets(sets) => sets.about().tile,
        }
    }

    pub(crate) fn biases(&self) -> BiasesByFile {
        match self {
            Self::Bench { .. } => BiasesByFile(vec![]),
            Self::Recordings(recordings) => recordings.biases(),
            Self::Sets(sets) => sets.biases(),
        }
    }

    /// The scale of the image on the sensor, where the source knows it.
    pub fn mm_per_pixel(&self) -> Option<f64> {
        match self {
            Self::Bench { settings, .. } => Some(settings.pixel_mm),
            Self::Recordings(recordings) => recordings.mm_per_pixel(),
            Self::Sets(sets) => {
                let recipe = &sets.about().recipe;
                recipe.calibration.map(|calibration| calibration.mm_per_pixel(recipe.region))
            }
        }
    }
}

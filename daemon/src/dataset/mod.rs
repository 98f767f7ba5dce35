//! Labelled data for `train` and `eval`: recordings with their labels, or the virtual bench.

mod labels;
mod recordings;
mod simulated;

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use goldeye_events::{Recipe, Region, Size};
use goldeye_model::data::{Samples, Storage};
use goldeye_model::{MAX_THREADS, Origin};
use goldeye_optics::{Settings, Target, Targets};

use self::recordings::Recordings;
pub use self::simulated::Simulated;
use crate::bench_args::{self, BenchArgs};
use crate::weights::THREADS;

/// Where the samples come from.
#[derive(Debug, clap::Args)]
#[command(about = None, long_about = None)]
#[group(id = "data")]
pub struct DataArgs {
    /// Labelled recordings [default: none, which means the virtual bench]
    #[arg(value_name = "RECORDING")]
    pub recordings: Vec<PathBuf>,
    /// The labels of each recording, in the same order [default: beside it, as .csv]
    #[arg(long, value_name = "CSV")]
    pub labels: Vec<PathBuf>,
    /// The target images: an IDX file, an .npy file, a folder of pictures, or `demo` for the demo digits
    #[arg(long, value_name = "PATH")]
    pub targets: Option<PathBuf>,
    /// Use only the first N segments, or on the bench the first N targets
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub count: Option<u32>,
    /// Steps in a sample; shorter segments are left out [default: as many as nine segments in ten have]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(goldeye_model::MAX_STEPS)))]
    pub steps: Option<u32>,
    /// Simulate this one camera [default: another camera for every sample]
    #[arg(long, value_name = "N", conflicts_with = "recordings")]
    pub camera_seed: Option<u64>,
    /// Samples beyond this many MiB go to a temporary file, and stream from there
    #[arg(long, value_name = "MIB", default_value_t = 2048)]
    pub memory_mib: u32,
    /// [default: all cores]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(THREADS))]
    pub threads: Option<u16>,
    #[command(flatten)]
    pub bench: BenchArgs,
}

/// Starts rayon's pool, and returns its size.
pub fn start_threads(threads: Option<u16>) -> Result<usize> {
    rayon::ThreadPoolBuilder::new().num_threads(threads.map_or(0, usize::from)).build_global()?;
    Ok(rayon::current_num_threads().min(MAX_THREADS))
}

/// The data before it is binned, which needs a recipe that in turn depends on the sensor.
pub enum Source {
    Bench(Settings, Vec<Target>),
    Recordings(Recordings, Targets),
}

pub struct Dataset {
    pub samples: Box<dyn Samples>,
    pub steps: u32,
    pub has_positions: bool,
    pub origin: Origin,
}

impl DataArgs {
    /// `model` is the origin and recipe of the model at hand, if any. With `for_training`, the bench withholds
    /// the demo digits.
    pub fn open(&self, model: Option<(&Origin, &Recipe)>, for_training: bool) -> Result<Source> {
        if self.targets.is_none() && for_training {
            bail!(
                "training needs the target images: pass --targets with an IDX file, an .npy file or a folder"
            );
        }
        let targets = bench_args::targets(self.targets.as_deref())?;
        if !self.recordings.is_empty() {
            ensure!(self.bench.is_default(), "the virtual bench's options do not apply to recordings");
            let recordings =
                Recordings::open(&self.recordings, &self.labels, model.map(|(_, recipe)| recipe.sensor))?;
            ensure!(
                self.targets.is_some(),
                "pass --targets with the images that the labels refer to, or `demo` for the demo digits"
            );
            return Ok(Source::Recordings(recordings, targets));
        }
        ensure!(self.labels.is_empty(), "--labels needs a recording");
        let geometry = model.and_then(|(origin, _)| origin.bench.as_ref()?.parse().ok()).unwrap_or_default();
        let withheld: HashSet<Target> =
            if for_training { Targets::demo().iter().copied().collect() } else { HashSet::new() };
        let shown = targets.iter().filter(|target| !withheld.contains(target)).take(self.limit());
        Ok(Source::Bench(self.bench.settings_over(Settings::new(geometry))?, shown.copied().collect()))
    }

    fn limit(&self) -> usize {
        self.count.map_or(usize::MAX, |count| count as usize)
    }

    pub fn storage(&self, folder: PathBuf) -> Storage {
        Storage { memory_bytes: (self.memory_mib as usize) << 20, folder }
    }

    /// Bins the source. `seed` fixes the bench's cameras, paths and noise.
    pub fn load(&self, source: Source, recipe: &Recipe, seed: u64, storage: &Storage) -> Result<Dataset> {
        match source {
            Source::Recordings(recordings, targets) => {
                recordings.bin(recipe, &targets, self.steps, self.limit(), storage)
            }
            Source::Bench(settings, targets) => {
                let origin = Simulated::origin(&settings);
                let samples =
                    Simulated::new(settings, targets, recipe, self.steps, (seed, self.camera_seed))?;
                Ok(Dataset {
                    steps: samples.steps(),
                    samples: Box::new(samples),
                    has_positions: true,
                    origin,
                })
            }
        }
    }
}

impl Source {
    /// The bench's own region, also on recordings from a sensor of its size; otherwise the whole sensor. A
    /// region that is close to the network's usual grid is taken pixel by pixel.
    pub fn usual_recipe(&self, region: Option<Region>, usual_grid: u16) -> Recipe {
        let (bench, sensor) = match self {
            Self::Bench(settings, _) => (settings.clone(), settings.sensor),
            Self::Recordings(recordings, _) => (Settings::default(), recordings.sensor()),
        };
        let whole = Region { x: 0, y: 0, width: sensor.width, height: sensor.height };
        let region = region.unwrap_or(if sensor == bench.sensor { bench.region } else { whole });
        // Cells stay square.
        let longer = u32::from(region.width.max(region.height)).max(1);
        let cells =
            if longer < 2 * u32::from(usual_grid) && longer <= 64 { longer } else { usual_grid.into() };
        let side = |pixels: u16| ((u32::from(pixels) * cells + longer / 2) / longer) as u16;
        Recipe::new(
            sensor,
            region,
            Size { width: side(region.width), height: side(region.height) },
            bench.frame_us,
        )
    }

    /// The tile's width in sensor pixels, where the source knows it.
    pub fn tile_pixels(&self) -> Option<f32> {
        match self {
            Self::Bench(settings, _) => Some(settings.tile_span() * f32::from(settings.region.width)),
            Self::Recordings(..) => None,
        }
    }

    /// The scale of the image on the sensor, where the source knows it.
    pub fn mm_per_pixel(&self) -> Option<f64> {
        match self {
            Self::Bench(settings, _) => Some(settings.pixel_mm),
            Self::Recordings(..) => None,
        }
    }
}

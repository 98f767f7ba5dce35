//! Labelled data for `dataset`, `train` and `eval`: recordings with their labels, data sets, or the virtual bench.

pub mod describe;
mod examine;
mod input;
mod keeper;
mod labels;
mod recordings;
pub mod set;
mod simulated;
mod source;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use goldeye_events::Recipe;
use goldeye_model::Origin;
use goldeye_optics::{Settings, Target, Targets};
use goldeye_train::data::{Samples, Storage};

pub use self::examine::Terms;
pub use self::recordings::Labelled;
use self::recordings::Recordings;
use self::set::Sets;
pub use self::simulated::{Simulated, Variety};
pub use self::source::{Source, usual_region};
use crate::bench_args::{self, BenchArgs};
use crate::threads;

/// Where the samples come from.
#[derive(Debug, clap::Args)]
#[command(about = None, long_about = None)]
#[group(id = "data")]
pub struct DataArgs {
    /// Labelled recordings, or sets from `goldeye dataset` [default: none, which means the virtual bench]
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
    /// Give every third simulated camera an imbalance of up to 0.15 either way, and up to 100 us of refractory time
    #[arg(long, conflicts_with = "recordings")]
    pub rough_cameras: bool,
    /// How strongly the bench turns and stretches a target when it shows it again.
    #[arg(skip)]
    pub distortion: f32,
    /// Samples beyond this many MiB go to a temporary file, and stream from there
    #[arg(long, value_name = "MIB", default_value_t = 2048)]
    pub memory_mib: u32,
    /// Threads to work on [default: all cores]
    #[arg(long, value_name = "N", value_parser = threads::count())]
    pub threads: Option<u16>,
    #[command(flatten)]
    pub lab: LabArgs,
    #[command(flatten)]
    pub bench: BenchArgs,
}

/// What is known of the bench that made the recordings.
#[derive(Debug, Default, PartialEq, clap::Args)]
#[command(about = None, long_about = None)]
pub struct LabArgs {
    /// The folder from `goldeye stimulus` that was shown. It has the targets, and the labels of each recording
    /// that is named after a batch
    #[arg(long, value_name = "DIR")]
    pub stimulus: Option<PathBuf>,
    /// A file from `goldeye calibrate` [default: the timing and the map are found from the recordings]
    #[arg(long, value_name = "FILE")]
    pub calibration: Option<PathBuf>,
    /// What the labels' 0 to 1 span on the display, for tracks in millimetres [default: by --stimulus]
    #[arg(long, value_name = "MM", conflicts_with = "calibration")]
    pub field_mm: Option<f64>,
    /// Take edges and labels as they are, with a row for each bin: find, check and repair nothing
    #[arg(long)]
    pub trust_labels: bool,
}

/// Where a sample came from.
#[derive(Clone, Debug)]
pub struct Identity {
    /// The file's name.
    pub recording: Arc<str>,
    pub segment: u64,
    /// The index into the target images.
    pub target: usize,
}

pub struct Dataset {
    pub samples: Box<dyn Samples>,
    /// One for each sample.
    pub identities: Vec<Identity>,
    pub steps: u32,
    pub has_positions: bool,
    pub origin: Origin,
}

impl DataArgs {
    /// `model` is the origin and recipe of the model at hand, if any. With `for_training`, the bench withholds
    /// the demo digits.
    pub fn open(&self, model: Option<(&Origin, &Recipe)>, for_training: bool) -> Result<Source> {
        for path in self.recordings.iter().filter(|path| path.as_os_str() != "-") {
            path.metadata().with_context(|| format!("cannot read {}", path.display()))?;
        }
        let are_sets = self.recordings.iter().any(|path| set::is_set(path));
        ensure!(
            self.recordings.is_empty() || self.bench.is_default(),
            "the virtual bench's options do not apply to recordings"
        );
        if !self.recordings.is_empty() && !are_sets {
            let recordings = Recordings::open(self, model.map(|(_, recipe)| recipe.sensor))?;
            return Ok(Source::Recordings(Box::new(recordings)));
        }
        ensure!(
            self.labels.is_empty() && self.lab == LabArgs::default(),
            "--labels, --stimulus, --calibration, --field-mm and --trust-labels each needs a recording"
        );
        if are_sets {
            return Ok(Source::Sets(Sets::open(&self.recordings)?));
        }
        ensure!(
            self.targets.is_some() || !for_training,
            "name a recording or a data set, or for the virtual bench pass --targets with an IDX file, an .npy file \
             or a folder"
        );
        let targets = bench_args::targets(self.targets.as_deref())?;
        let geometry = model.and_then(|(origin, _)| origin.bench.as_ref()?.parse().ok()).unwrap_or_default();
        let withheld: HashSet<Target> =
            if for_training { Targets::demo().iter().copied().collect() } else { HashSet::new() };
        let shown = targets.iter().copied().enumerate().filter(|(_, target)| !withheld.contains(target));
        Ok(Source::Bench(
            Box::new(self.bench.settings_over(Settings::new(geometry))?),
            shown.take(self.limit()).collect(),
        ))
    }

    /// The files that the options name.
    pub fn inputs(&self) -> impl Iterator<Item = &PathBuf> {
        self.recordings.iter().chain(&self.labels).chain(&self.targets).chain(&self.lab.calibration)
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
            Source::Recordings(recordings) => recordings.bin(recipe, self.steps, storage),
            Source::Sets(sets) => sets.load(recipe, self.steps, self.limit()),
            Source::Bench(settings, shown) => {
                let (origin, recording) = (Simulated::origin(&settings), Arc::<str>::from("virtual bench"));
                let identity =
                    |(segment, &(target, _))| Identity { recording: recording.clone(), segment, target };
                let identities = (0..).zip(&shown).map(identity).collect();
                let targets = shown.into_iter().map(|(_, target)| target).collect();
                let Self { camera_seed, rough_cameras: rough, distortion, .. } = *self;
                let variety = Variety { seed, camera_seed, rough, distortion };
                let samples = Simulated::new(*settings, targets, recipe, self.steps, variety)?;
                let steps = samples.steps();
                Ok(Dataset { samples: Box::new(samples), identities, steps, has_positions: true, origin })
            }
        }
    }
}

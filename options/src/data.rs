//! The options that name labelled data, shared by `dataset`, `train` and `eval`.

use std::path::PathBuf;

use goldeye_lab::Result;
use goldeye_lab::dataset::{DataOptions, LabOptions, Variety, usual_bench};
use goldeye_model::Card;
use goldeye_train::data::Storage;

use crate::bench::BenchArgs;
use crate::thread_count;
use crate::tile::TileArgs;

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
    /// Likewise their trigger edges or times, as text, NumPy or DAT, unless they are RAW [default: NAME_triggers.*]
    #[arg(long, value_name = "FILE")]
    pub triggers: Vec<PathBuf>,
    /// The target images: an IDX file, an .npy file, a folder of pictures, `demo` for the demo digits, or `shapes` or
    /// `shapes:SEED` for generated ones
    #[arg(long, value_name = "PATH")]
    pub targets: Option<PathBuf>,
    /// On the virtual bench, another set of targets, which takes turns with those. May be repeated
    #[arg(long, value_name = "PATH", requires = "targets", conflicts_with = "recordings")]
    pub more_targets: Vec<PathBuf>,
    #[command(flatten)]
    pub tile: TileArgs,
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
    /// Take recordings or sets together although their biases differ
    #[arg(long)]
    pub mix_biases: bool,
    /// Show every simulated draw but a target's first on a bench with random flaws, up to worse than `--rig harsh`
    #[arg(long, conflicts_with_all = ["recordings", "camera_seed"])]
    pub random_benches: bool,
    /// Samples beyond this many MiB go to a temporary file, and stream from there
    #[arg(long, value_name = "MIB", default_value_t = 2048)]
    pub memory_mib: u32,
    /// Threads to work on [default: all cores]
    #[arg(long, value_name = "N", value_parser = thread_count())]
    pub threads: Option<u16>,
    #[command(flatten)]
    pub lab: LabArgs,
    #[command(flatten)]
    pub bench: BenchArgs,
}

/// What is known of the bench that made the recordings.
#[derive(Debug, clap::Args)]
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

impl DataArgs {
    /// The virtual bench's options change the bench that `model` was trained on.
    pub fn options(&self, model: Option<&Card>) -> Result<DataOptions> {
        let bench = (!self.bench.is_default()).then(|| self.bench.settings_over(usual_bench(model)));
        Ok(DataOptions {
            recordings: self.recordings.clone(),
            labels: self.labels.clone(),
            triggers: self.triggers.clone(),
            targets: self.targets.clone(),
            more_targets: self.more_targets.clone(),
            tile: self.tile.changes(),
            count: self.count,
            steps: self.steps,
            mix_biases: self.mix_biases,
            lab: LabOptions {
                stimulus: self.lab.stimulus.clone(),
                calibration: self.lab.calibration.clone(),
                field_mm: self.lab.field_mm,
                trust_labels: self.lab.trust_labels,
            },
            bench: bench.transpose()?,
            variety: Variety {
                camera_seed: self.camera_seed,
                rough: self.rough_cameras,
                random_benches: self.random_benches,
                ..Variety::default()
            },
        })
    }

    pub fn storage(&self, folder: PathBuf) -> Storage {
        Storage { memory_bytes: (self.memory_mib as usize) << 20, folder }
    }
}

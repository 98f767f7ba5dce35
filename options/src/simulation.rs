//! The options of `goldeye simulate`.

use std::path::{Path, PathBuf};

use goldeye_events::Affine;
use goldeye_io::progress::Progress;
use goldeye_lab::simulation::{Programme, Simulation};
use goldeye_lab::stimulus::Stimulus;
use goldeye_lab::{LabError, Result};
use goldeye_optics::{EdgeFault, START_US};

use crate::bench::{BenchArgs, WiringArgs};
use crate::tile::TileArgs;

#[derive(Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub struct SimulationArgs {
    /// The .raw file to write, or - for standard output
    #[arg(long, short, value_name = "FILE")]
    pub out: PathBuf,
    /// Where the labels go [default: beside the recording, as .csv; none with `--out -` or --stimulus]
    #[arg(long, value_name = "FILE")]
    labels: Option<PathBuf>,
    /// An IDX file, an .npy file, a folder of pictures, or `shapes` or `shapes:SEED` for generated ones
    /// [default: the 500 demo digits]
    #[arg(long, value_name = "PATH")]
    targets: Option<PathBuf>,
    #[command(flatten)]
    tile: TileArgs,
    /// Index of the first target
    #[arg(long, value_name = "N", default_value_t = 0)]
    first: usize,
    /// How many targets to show, starting over at the end of the set [default: 100, or all that are left]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    count: Option<u32>,
    /// Fixes the paths and the noise
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Fixes the camera: its thresholds and hot pixels
    #[arg(long, value_name = "N", default_value_t = 0)]
    camera_seed: u64,
    /// The first edge on the sensor's clock, which wraps at 2^34 us in EVT2 and at 2^24 us in EVT3
    #[arg(long, value_name = "US", default_value_t = START_US, value_parser = clap::value_parser!(u64).range(..1 << 34))]
    start_us: u64,
    /// Spoil a segment's edges: lose-opening, lose-closing, lose-pulse, add-opening, add-closing or add-pulse. May be repeated
    #[arg(long, value_name = "KIND:SEGMENT", value_parser = fault)]
    fault: Vec<(EdgeFault, usize)>,
    /// Replace files that exist
    #[arg(long)]
    pub force: bool,
    #[command(flatten)]
    display: DisplayArgs,
    #[command(flatten)]
    wiring: WiringArgs,
    #[command(flatten)]
    bench: BenchArgs,
}

#[derive(Debug, clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Playing a stimulus")]
struct DisplayArgs {
    /// Show the pictures in this folder from `goldeye stimulus`
    #[arg(long, value_name = "DIR", conflicts_with_all = [
        "targets", "first", "count", "labels", "frames", "tile-mm", "range-mm", "min-jump-mm", "max-jump-mm",
        "smoothness", "tile_size", "grey_levels"
    ])]
    stimulus: Option<PathBuf>,
    /// Which batch, from 0 [default: the one that OUT is named after, or the only one]
    #[arg(long, value_name = "N", requires = "stimulus")]
    batch: Option<usize>,
    /// The camera sees the display mirrored left to right
    #[arg(long, requires = "stimulus")]
    mirror: bool,
    /// ... and then turned clockwise
    #[arg(
        long,
        value_name = "DEGREES",
        default_value_t = 0.0,
        allow_negative_numbers = true,
        requires = "stimulus"
    )]
    turn_deg: f64,
    /// ... and enlarged
    #[arg(long, value_name = "FACTOR", default_value_t = 1.0, requires = "stimulus")]
    scale: f64,
}

fn fault(text: &str) -> Result<(EdgeFault, usize), String> {
    const FORM: &str = "expected KIND:SEGMENT, such as lose-closing:7";
    let (kind, segment) = text.split_once(':').ok_or(FORM)?;
    Ok((kind.parse().map_err(|error| format!("{error}"))?, segment.parse().map_err(|_| FORM)?))
}

impl SimulationArgs {
    pub fn simulation(&self, progress: &dyn Progress) -> Result<Simulation> {
        let programme = self.programme(progress)?;
        Ok(Simulation {
            settings: programme.settings(|base| self.bench.settings_over(base))?,
            programme,
            seed: self.seed,
            camera_seed: self.camera_seed,
            start_us: self.start_us,
            wiring: self.wiring.wiring(),
            faults: self.fault.clone(),
        })
    }

    pub fn is_to_file(&self) -> bool {
        self.out != Path::new("-")
    }

    /// Where the labels go, if anywhere.
    pub fn labels(&self) -> Option<PathBuf> {
        let beside = self.is_to_file() && self.display.stimulus.is_none();
        self.labels.clone().or_else(|| beside.then(|| self.out.with_extension("csv")))
    }

    fn programme(&self, progress: &dyn Progress) -> Result<Programme> {
        let DisplayArgs { stimulus: Some(folder), batch, mirror, turn_deg, scale } = &self.display else {
            let count = self.count.map(|count| count as usize);
            let targets = goldeye_lab::targets::load_first(
                self.targets.as_deref(),
                self.tile.changes().format(None)?,
                self.first.saturating_add(count.unwrap_or(Programme::USUAL_COUNT)),
                progress,
            )?;
            return Programme::targets(targets, self.first, count);
        };
        if !turn_deg.is_finite() || !(0.01..=100.0).contains(scale) {
            return Err(LabError::Options("--turn-deg must be finite, and --scale from 0.01 to 100".into()));
        }
        let pose = Affine::pose(*mirror, *turn_deg, *scale);
        Programme::pictures(Stimulus::open(folder)?, *batch, &self.out, pose)
    }
}

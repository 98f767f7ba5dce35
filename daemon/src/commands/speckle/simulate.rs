//! `goldeye speckle simulate`: frames from the diffuser bench, with the objects that made them.

use std::path::PathBuf;

use anyhow::Result;
use goldeye_speckle::shifts;
use goldeye_speckle::simulation::{Options, simulate};
use goldeye_speckle::waves::Setup;

use super::setup_args::SetupArgs;
use crate::progress::{self, Stderr};
use crate::stdout;

/// Simulates what a camera sees of targets behind a diffuser, by wave optics.
///
/// The folder gets speckles.npy, objects.npy, frames.csv and simulation.json, which `speckle train`,
/// `reconstruct` and `correlate` read.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The folder to write
    #[arg(long, short, value_name = "DIR")]
    out: PathBuf,
    /// An IDX file, an .npy file or a folder of pictures [default: the 500 demo digits]
    #[arg(long, value_name = "PATH")]
    targets: Option<PathBuf>,
    /// Index of the first target
    #[arg(long, value_name = "N", default_value_t = 0)]
    first: usize,
    /// Index of the last target that may be used, to keep the rest for a test [default: the set's last]
    #[arg(long, value_name = "N")]
    last: Option<usize>,
    /// Frames at each shift. Past the last target come distorted copies [default: 500, or all that are left]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    count: Option<u32>,
    /// Show a point source instead of targets, one frame at each shift, as `correlate` needs
    #[arg(long, conflicts_with_all = ["targets", "first", "last", "count", "regions"])]
    point: bool,
    /// The share of the light that the diffuser does not scatter, from 0 to 1
    #[arg(long, value_name = "FRACTION", default_value_t = 0.0, allow_negative_numbers = true)]
    ballistic: f64,
    /// Shifts of the diffuser, such as 10 or 0:100:5,5000 [default: 0; with --point, a sweep of 49]
    #[arg(long, aliases = ["shift", "shifts", "shifts-um"], value_name = "LIST", allow_hyphen_values = true)]
    shift_um: Option<String>,
    /// Share the targets out among this many regions of the diffuser that do not overlap
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=50))]
    regions: u32,
    /// The side of a frame, to which the window is binned [default: 256, or the window if that is smaller]
    #[arg(long, value_name = "PIXELS")]
    size: Option<usize>,
    /// Also write screens.npy: the diffuser's phase in radians behind the iris, at each shift and region
    #[arg(long)]
    screens: bool,
    /// Replace files that exist
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    setup: SetupArgs,
}

pub fn run(args: Args) -> Result<()> {
    let mut setup = args.setup.over(Setup { ballistic: args.ballistic, point_mirrors: 1, ..Setup::PAPER });
    setup.size = args.size.unwrap_or(setup.size.min(setup.window));
    let options = Options {
        folder: args.out.clone(),
        setup,
        first: args.first,
        last: args.last,
        count: args.count.map(|count| count as usize),
        point: args.point,
        shifts_um: args.shift_um.as_deref().map(shifts::parse_list).transpose()?,
        regions: args.regions as usize,
        screens: args.screens,
        overwrite: args.force,
    };
    let targets = goldeye_lab::targets::load(args.targets.as_deref(), Default::default(), &Stderr)?;
    progress::catch_signals()?;
    let frames = simulate(&options, &targets, &Stderr)?;
    stdout::print(&format!("simulated {frames} frames of {0}x{0} in {1}\n", setup.size, args.out.display()))
}

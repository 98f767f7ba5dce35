//! `goldeye speckle correlate`: a diffuser's grain and ballistic fraction, from frames of its speckle.

use std::path::PathBuf;

use anyhow::Result;
use goldeye_speckle::measurement::{Options, measure};
use goldeye_speckle::shifts;

use crate::progress::{self, Stderr};
use crate::stdout;

/// Measures a diffuser: the correlation against shift, its grain, the ballistic fraction and the speckle size.
///
/// Give frames of one source, best a point, with the diffuser's shift in each. Without shifts, each frame is
/// taken to come through another diffuser.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// An .npy stack, a folder of PNG, TIFF or BMP, a TIFF of many pages, or a folder from `speckle simulate`
    frames: PathBuf,
    /// Each frame's shift in um: a list such as 0:100:5,5000, or a file with one a line or a column shift_um
    #[arg(long, aliases = ["shift", "shifts", "shifts-um"], value_name = "LIST|FILE", allow_hyphen_values = true)]
    shift_um: Option<String>,
    /// The pitch of the frames' pixels, to give the speckle size in um too
    #[arg(long, value_name = "UM")]
    pixel_um: Option<f64>,
    /// A folder for the curve (correlation.csv), the plot (correlation.svg), the figures as JSON and a report
    #[arg(long, short, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Replace files that exist
    #[arg(long)]
    force: bool,
}

pub fn run(args: Args) -> Result<()> {
    let shifts_um = args.shift_um.as_deref().map(shifts::list_or_file).transpose()?;
    let options = Options { shifts_um, pixel_um: args.pixel_um, folder: args.out, overwrite: args.force };
    progress::catch_signals()?;
    let measurement = measure(&args.frames, &options, &Stderr)?;
    stdout::print(&if args.json { measurement.json()? } else { measurement.text() })
}

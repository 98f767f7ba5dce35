//! `goldeye speckle reconstruct`: from frames to images, and with the truth to scores.

use std::path::PathBuf;

use anyhow::Result;
use goldeye_options::thread_count;
use goldeye_speckle::reconstruction::{Options, reconstruct};
use goldeye_train::Device;

use super::pair_args::{self, PairArgs};
use crate::progress::{self, Stderr};
use crate::{stdout, threads};

/// Turns frames of speckle into images, and scores them if their objects are given.
///
/// The folder gets images.npy, report.html, doubts.csv and, with the objects, scores.csv. Each score stands beside those
/// of the linear inverse and of the objects' mean image. A frame that is unlike the training frames is marked doubtful.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    pairs: PairArgs,
    /// A file from `speckle train`
    #[arg(long, value_name = "FILE")]
    model: PathBuf,
    /// The folder to write [default: none; only print the scores]
    #[arg(long, short, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Also write each image as images/NUMBER.png
    #[arg(long, requires = "out")]
    png: bool,
    /// Print JSON in place of a table
    #[arg(long)]
    json: bool,
    /// Replace files that exist
    #[arg(long)]
    force: bool,
    /// cpu (goldeye's kernels), candle (candle's operations on the CPU), or cuda[:N] in a build with that feature
    #[arg(long, default_value = "cpu")]
    device: Device,
    /// Threads to work on [default: all cores]
    #[arg(long, value_name = "N", value_parser = thread_count())]
    threads: Option<u16>,
}

pub fn run(args: Args) -> Result<()> {
    // Says in plain words why a GPU cannot be used.
    args.device.free_gpu_bytes()?;
    let model = pair_args::model(&args.model)?;
    let images = args.pairs.open()?;
    let options = Options { folder: args.out, png: args.png, overwrite: args.force, device: args.device };
    threads::start(args.threads)?;
    progress::catch_signals()?;
    let summary = reconstruct(&model, &images, &options, &Stderr)?;
    stdout::print(&if args.json { format!("{:#}\n", summary.json()) } else { summary.text() })
}

//! `goldeye speckle study`: how far the diffuser may move before a trained network fails.

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use clap::builder::PossibleValuesParser;
use goldeye_lab::fitting::check_memory;
use goldeye_options::thread_count;
use goldeye_speckle::shifts;
use goldeye_speckle::study::PRESETS;
use goldeye_speckle::study::{Options, Run, usual_bench};
use goldeye_train::Device;

use super::setup_args::SetupArgs;
use crate::commands::train::terminal::Terminal;
use crate::progress::{self, Stderr};
use crate::{stdout, threads};

/// Trains and tests a network on each simulated diffuser, to find how far the diffuser may move.
///
/// Test I learns at one region of the diffuser, and Test II at five. Both run at each ballistic fraction and at
/// each distance to the camera. The folder gets study.csv and report.html. If it is stopped, the same command
/// goes on from there.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The folder for the results
    #[arg(long, short, value_name = "DIR")]
    out: PathBuf,
    /// `small` takes minutes on two cores. `paper` is the paper's size: frames of 256x256, and up to 50 epochs
    #[arg(long, default_value = PRESETS[0], value_parser = PossibleValuesParser::new(PRESETS))]
    preset: String,
    /// An IDX file, an .npy file or a folder of pictures [default: the 500 demo digits]
    #[arg(long, value_name = "PATH")]
    targets: Option<PathBuf>,
    /// How many targets, from the end of the set, are kept for the test
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u32).range(2..))]
    tested: u32,
    /// Pairs for each network; past the last target come distorted copies
    #[arg(long, value_name = "N", default_value_t = 20_000, value_parser = clap::value_parser!(u32).range(50..=10_000_000))]
    pairs: u32,
    /// Passes over the pairs [default: 3, or up to 50 for paper]
    #[arg(long, value_name = "N")]
    epochs: Option<u64>,
    /// The ballistic fractions
    #[arg(long, value_name = "F,F,..", value_delimiter = ',', default_value = "0,0.1,0.3,0.5,0.7,0.9,1")]
    ballistic: Vec<f64>,
    /// The shifts at which each network is tested
    #[arg(long, aliases = ["shifts", "shifts-um"], value_name = "LIST", allow_hyphen_values = true)]
    #[arg(default_value = "0,10,35,40,100,1000,2500,3500,5000")]
    shift_um: String,
    /// The camera's distances, over which the window grows in proportion; give no value to skip this sweep
    #[arg(long, value_name = "CM,CM,..", value_delimiter = ',', num_args = 0..=1, default_value = "5,10,20")]
    sweep_cm: Vec<f64>,
    /// The ballistic fraction in that sweep; the default is that of the paper's ground glass
    #[arg(long, value_name = "FRACTION", default_value_t = 0.61)]
    sweep_ballistic: f64,
    /// Threads to work on [default: all cores]
    #[arg(long, value_name = "N", value_parser = thread_count())]
    threads: Option<u16>,
    /// Start over, and replace what the folder holds of another study
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    setup: SetupArgs,
}

pub fn run(args: Args) -> Result<()> {
    let options = Options {
        folder: args.out.clone(),
        bench: args.setup.over(usual_bench(&args.preset)),
        preset: args.preset,
        tested: args.tested as usize,
        pairs: args.pairs as usize,
        epochs: args.epochs,
        ballistic_fractions: args.ballistic,
        shifts_um: shifts::parse_list(&args.shift_um)?,
        sweep_cm: args.sweep_cm,
        sweep_ballistic: args.sweep_ballistic,
        overwrite: args.force,
    };
    threads::start(args.threads)?;
    let run = Run::new(
        options,
        &goldeye_lab::targets::load(args.targets.as_deref(), Default::default(), &Stderr)?,
    )?;
    check_memory(run.memory_bytes()?, Device::Cpu, "--threads")?;
    progress::catch_signals()?;
    let study = run.complete(&mut Terminal::new(run.checkpoint(), true, 1.0), &Stderr).map_err(|error| {
        if error.is_interruption() {
            anyhow!("interrupted; the same command, without --force, goes on from here")
        } else {
            error.into()
        }
    })?;
    stdout::print(&format!("{}\nThe report is {}\n", study.text(), args.out.join("report.html").display()))
}

//! `goldeye speckle`: imaging through a diffuser with an ordinary camera.

mod correlate;
pub(super) mod pair_args;
mod reconstruct;
pub(super) mod setup_args;
mod simulate;
mod study;
mod train;

use anyhow::Result;

/// Images through a diffuser with an ordinary camera, and asks whether a model survives if the diffuser moves.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    Simulate(simulate::Args),
    Correlate(correlate::Args),
    Train(train::Args),
    Reconstruct(reconstruct::Args),
    Study(study::Args),
}

pub fn run(args: Args) -> Result<()> {
    match args.command {
        Command::Simulate(args) => simulate::run(args),
        Command::Correlate(args) => correlate::run(args),
        Command::Train(args) => train::run(args),
        Command::Reconstruct(args) => reconstruct::run(args),
        Command::Study(args) => study::run(args),
    }
}

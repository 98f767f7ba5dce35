//! The command line: one module for each command.

mod completions;
mod manual;

use clap::{Parser, Subcommand};

/// Tracks and images a moving target through a scattering medium, from an event camera.
#[derive(Debug, Parser)]
#[command(name = "goldeye", version)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    Completions(completions::Args),
    Manual(manual::Args),
}

impl Cli {
    /// Runs the chosen command.
    pub fn run(self) -> anyhow::Result<()> {
        match self.command {
            Command::Completions(args) => completions::run(args),
            Command::Manual(args) => manual::run(args),
        }
    }
}

use std::process::ExitCode;

use clap::Parser;
use goldeye::commands::Cli;

fn main() -> ExitCode {
    match Cli::parse().run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("goldeye: {error:#}");
            ExitCode::FAILURE
        }
    }
}

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;
use goldeye::commands::Cli;

fn main() -> ExitCode {
    match Cli::parse().run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // Standard error may be closed, and the status must still tell.
            let _ = writeln!(io::stderr(), "goldeye: {error:#}");
            ExitCode::FAILURE
        }
    }
}

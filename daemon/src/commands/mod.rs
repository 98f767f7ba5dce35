//! The command line: one module for each command.

mod bench;
mod calibrate;
mod camera;
mod check_config;
mod completions;
mod convert;
mod dataset;
mod eval;
mod hot_pixels;
mod infer;
mod info;
mod manual;
mod record;
#[cfg(test)]
mod reference;
mod serve;
mod simulate;
mod speckle;
mod stimulus;
mod train;

use clap::{Parser, Subcommand};

const FIRST_STEP: &str = "With no camera, start with `goldeye serve` and open http://127.0.0.1:8640.";

/// Tracks and images a moving target through a scattering medium, from an event camera.
#[derive(Debug, Parser)]
#[command(name = "goldeye", version, after_help = FIRST_STEP)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    Bench(bench::Args),
    Calibrate(calibrate::Args),
    Camera(camera::Args),
    CheckConfig(check_config::Args),
    Completions(completions::Args),
    Convert(convert::Args),
    Dataset(Box<dataset::Args>),
    Eval(eval::Args),
    HotPixels(hot_pixels::Args),
    Infer(infer::Args),
    Info(info::Args),
    Manual(manual::Args),
    Record(record::Args),
    Serve(serve::Args),
    Simulate(simulate::Args),
    Speckle(Box<speckle::Args>),
    Stimulus(stimulus::Args),
    Train(Box<train::Args>),
}

impl Cli {
    /// Runs the chosen command.
    pub fn run(self) -> anyhow::Result<()> {
        match self.command {
            Command::Bench(args) => bench::run(args),
            Command::Calibrate(args) => calibrate::run(args),
            Command::Camera(args) => camera::run(args),
            Command::CheckConfig(args) => check_config::run(args),
            Command::Completions(args) => completions::run(args),
            Command::Convert(args) => convert::run(args),
            Command::Dataset(args) => dataset::run(*args),
            Command::Eval(args) => eval::run(args),
            Command::HotPixels(args) => hot_pixels::run(args),
            Command::Infer(args) => infer::run(args),
            Command::Info(args) => info::run(args),
            Command::Manual(args) => manual::run(args),
            Command::Record(args) => record::run(args),
            Command::Serve(args) => serve::run(args),
            Command::Simulate(args) => simulate::run(args),
            Command::Speckle(args) => speckle::run(*args),
            Command::Stimulus(args) => stimulus::run(args),
            Command::Train(args) => train::run(*args),
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    /// Commands share groups of options, and a release build would let one name hide another.
    #[test]
    fn no_two_options_of_a_command_have_one_name() {
        super::Cli::command().debug_assert();
    }
}

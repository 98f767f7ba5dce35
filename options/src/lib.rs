//! The options that the commands and the Python package share: their names, limits, defaults and help.
//!
//! Each group turns itself into a library's plain options. Python's keywords are these same options.

mod bench;
mod data;
mod model;
mod recipe;
mod scoring;
mod set;
mod simulation;
mod tile;
mod training;

use clap::builder::RangedI64ValueParser;
use goldeye_model::MAX_THREADS;

pub use bench::{BenchArgs, WiringArgs};
pub use data::DataArgs;
pub use model::ModelArgs;
pub use recipe::{RecipeArgs, TriggerArgs};
pub use scoring::ScoringArgs;
pub use set::SetArgs;
pub use simulation::SimulationArgs;
pub use tile::TileArgs;
pub use training::{FitArgs, NetworkArgs, OptimiserArgs, command_line};

/// Checks the value of a `--threads` option.
pub fn thread_count() -> RangedI64ValueParser<u16> {
    clap::value_parser!(u16).range(1..=MAX_THREADS as i64)
}

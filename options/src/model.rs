//! The options that choose a model and an engine.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use goldeye_model::Engine;

use crate::thread_count;

/// The options that choose a model and how it runs.
#[derive(Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub struct ModelArgs {
    /// A .safetensors file, or a built-in model: transmission, general or reflection [default: transmission]
    #[arg(long, value_name = "M")]
    pub model: Option<PathBuf>,
    /// What steps the network: the event-driven spike engine, or candle, which trains it [default: spike]
    #[arg(long, value_parser = PossibleValuesParser::new(["spike", "candle"]).try_map(|name| name.parse::<Engine>()))]
    pub engine: Option<Engine>,
    /// Threads that share each step; only the convolutional networks gain from more [default: 1]
    #[arg(long, value_name = "N", value_parser = thread_count())]
    pub threads: Option<u16>,
}

//! Spiking networks: their description, training, spike engine, scores and weights file.
//!
//! A `Model` is weights, and a `Runner` is one stream's state. `net` describes each network once; the spike
//! engine (`engine`) and both ways of differentiating (`backend`) are built from that description.

mod activity;
mod backend;
mod card;
pub mod data;
mod drift;
mod engine;
mod error;
pub mod evaluate;
mod eye;
mod math;
mod net;
mod runner;
pub mod score;
pub mod speckle;
#[cfg(test)]
mod testing;
pub mod train;
mod weights;

pub use activity::{ACCUMULATE_J, Activity, LayerActivity, MULTIPLY_ACCUMULATE_J};
pub use card::{Card, MAX_STEPS, Origin, ResetRule};
pub use drift::Drift;
pub use error::ModelError;
pub use evaluate::{Evaluation, evaluate};
pub use math::simd_name;
pub use net::{Architecture, Network, PRESETS, Paper, Pursuit};
pub use runner::{Engine, Estimate, MAX_THREADS, Runner};
pub use score::TILE;
pub use weights::{BUILTIN_MODELS, FORMAT_VERSION, MAX_FILE_BYTES, Model, ModelOf};

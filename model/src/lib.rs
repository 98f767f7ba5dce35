//! What runs: networks, their weights file, the front end and the spike engine.
//!
//! A [`Model`] is weights, and a [`Runner`] is one stream's state. [`net`] describes each network once; the spike
//! engine, the layers in [`candle`] and the trainer's backends are all built from that description.

mod activity;
pub mod candle;
mod card;
pub mod drift;
mod engine;
mod error;
mod fingerprint;
pub mod front_end;
pub mod inference;
pub mod net;
mod position;
mod runner;
mod stepper;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
pub mod trust;
pub mod weights;

pub use activity::{ACCUMULATE_J, Activity, LayerActivity, MULTIPLY_ACCUMULATE_J};
pub use card::{Card, MAX_STEPS, Origin, ResetRule};
pub use drift::Drift;
pub use error::{ModelError, Result};
pub use fingerprint::Fingerprint;
pub use goldeye_numerics::{TILE, TileFormat};
pub use net::{Architecture, Network, PRESETS, Paper, Pursuit};
pub use position::Position;
pub use runner::{Engine, Estimate, MAX_THREADS, Runner};
pub use stepper::Stepper;
pub use trust::Trust;
pub use weights::{BUILTIN_MODELS, FORMAT_VERSION, MAX_FILE_BYTES, Model, ModelOf};

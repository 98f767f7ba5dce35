//! What learns: samples, backends, losses, the optimiser and checkpoints.
//!
//! A run is seeded and resumable, and gives the same bytes on any number of threads or ranks.

mod adoption;
pub mod backend;
pub mod bench;
mod benchmark;
mod checkpoint;
pub mod data;
mod error;
pub mod evaluate;
mod fine_tuning;
mod front_end;
mod hold_out;
mod input_scale;
mod job;
mod loss;
mod memory;
mod monitor;
mod objective;
mod optimiser;
mod parallel;
mod schedule;
mod settings;
mod spike_rate;
mod split;
mod stage;
mod stage_data;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
#[cfg(test)]
mod tests;
mod training_loop;
pub mod trust;
mod verdict;

pub use benchmark::benchmark;
pub use checkpoint::{State, digest, terms};
pub use error::{Result, TrainError};
pub use hold_out::HoldOut;
pub use job::Job;
pub use monitor::{Monitor, Progress, Validation};
pub use objective::probabilities;
pub use optimiser::Update;
pub use parallel::{Alone, DataParallel, GradientRequest, Objective, Ranks, Sums, workers};
pub use schedule::Schedule;
pub use settings::{Device, Settings, SettingsChanges};
pub use spike_rate::tune_spike_rate;
pub use stage::Stage;
pub use training_loop::TrainingLoop;
pub use verdict::{Comparison, HeldOutScores, Kept, Score, Trained};

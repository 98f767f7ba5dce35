//! Labelled samples, for training and for scoring.

mod jitter;
mod recorded;
mod spool;

pub use self::jitter::{Jittered, distorted};
pub use self::recorded::Recorded;
pub use self::spool::Spool;
pub use self::spool::Storage;
use crate::error::Result;

/// One segment, and its truth.
#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    /// `[step][y][x][OFF, ON]`.
    pub counts: Vec<f32>,
    /// The target, 28 x 28 in 0..1.
    pub tile: Vec<f32>,
    /// The target's centre at each step, in 0..1 of the region. Empty if it is not known.
    pub centres: Vec<[f32; 2]>,
}

/// A data set. The same arguments must always give the same sample, from any thread.
pub trait Samples: Sync {
    fn count(&self) -> usize;

    /// Whether other draws give other samples of the same target.
    fn varies(&self) -> bool;

    fn sample(&self, index: usize, draw: u64) -> Result<Sample>;
}

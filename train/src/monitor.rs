//! What a run tells its caller while it works.

use serde::{Deserialize, Serialize};

use crate::error::Result;

/// In choosing the best weights, an error of one region's width counts as this much IoU.
const TRACK_WEIGHT: f64 = 4.0;

pub struct Progress<'a> {
    pub task: &'a str,
    pub done: u64,
    pub total: u64,
    pub loss: Option<f64>,
}

/// Means over the held-out samples, of what the stage trains.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Validation {
    pub iou: Option<f64>,
    /// The distance from the true centre, as a share of the region.
    pub track: Option<f64>,
    /// Of a speckle model's images: the mean squared error, and Pearson's correlation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mse: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pcc: Option<f64>,
}

impl Validation {
    /// What the best weights have most of.
    pub fn merit(&self) -> f64 {
        self.iou.unwrap_or(0.0) - TRACK_WEIGHT * self.track.unwrap_or(0.0) - self.mse.unwrap_or(0.0)
    }
}

/// A run's link to the clock, the terminal and the disk. Nothing that it answers changes the result.
pub trait Monitor {
    fn progress(&mut self, progress: &Progress);
    fn validated(&mut self, progress: &Progress, validation: Validation, is_best: bool);
    /// If so, the run saves a checkpoint and ends with `TrainError::Interrupted`.
    fn wants_stop(&mut self) -> bool;
    /// Whether one is due, besides those after each validation.
    fn wants_checkpoint(&mut self) -> bool;
    /// Called on rank 0 only.
    fn save(&mut self, checkpoint: &[u8]) -> Result<()>;
}

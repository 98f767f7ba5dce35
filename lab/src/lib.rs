//! From a bench to a model: what to show, what the recordings say, data sets, fitting and scoring.
//!
//! A labelled recording is examined in this order: [`gates`] numbers its segments, [`timing`] finds its frames,
//! [`activity`] where the light is, [`blob`] where it is in each frame, and [`agreement`] whether the labels tell the
//! same story. [`placement`] then maps their positions to the camera's. None of those opens a file; [`dataset`] does.

pub mod activity;
pub mod agreement;
pub mod arrays;
pub mod bench_report;
pub mod blob;
pub mod calibration;
mod changes;
pub mod dataset;
mod error;
pub mod fitting;
pub mod gates;
pub mod hot_pixel_mask;
pub mod inferring;
pub mod npy;
pub mod packing;
pub mod placement;
mod progress_monitor;
pub mod provenance;
pub mod recording;
pub mod scoring;
pub mod simulation;
pub mod stimulus;
pub mod targets;
pub mod timing;
pub mod wall_clock;
pub mod weights;

pub use changes::{RecipeChanges, TriggerChanges};
pub use error::{During, LabError, Result};

/// What one segment shows.
#[derive(Clone, Debug, PartialEq)]
pub struct Label {
    pub target: usize,
    /// By step. Empty if the positions are not known.
    pub centres: Vec<[f32; 2]>,
}

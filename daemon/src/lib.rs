//! The `goldeye` binary: commands, the live pipeline, HTTP and the dashboard.
//!
//! Only what `main` and the tests call is public, so that the compiler finds dead code.

mod bench_args;
mod calibration;
mod camera_args;
pub mod commands;
mod config;
mod dataset;
mod hot_pixel_mask;
mod http;
mod inference;
mod live;
pub mod npy;
mod output;
mod progress;
mod provenance;
pub mod recipe_args;
mod recorder;
pub mod recording;
mod service;
mod stimulus;
mod sync;
mod threads;
mod weights;

use goldeye_io::{sheet, text, versioned};
use goldeye_report::{self as report, picture};

//! The `goldeye` binary: commands, the live pipeline, HTTP and the dashboard.

pub mod bench_args;
pub mod calibration;
pub mod camera_args;
pub mod commands;
pub mod config;
pub mod dataset;
pub mod hot_pixel_mask;
pub mod http;
pub mod inference;
pub mod live;
pub mod npy;
pub mod output;
pub mod picture;
pub mod progress;
pub mod recipe_args;
pub mod recorder;
pub mod recording;
pub mod report;
pub mod service;
pub mod sheet;
pub mod stimulus;
pub mod sync;
pub mod text;
pub mod threads;
pub mod versioned;
pub mod weights;

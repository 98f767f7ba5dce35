//! The `goldeye` binary: commands, the live pipeline, HTTP and the dashboard.
//!
//! Only what `main` and the tests call is public, so that the compiler finds dead code.

mod bench_args;
mod camera_args;
pub mod commands;
mod config;
mod data_args;
mod display;
mod http;
mod live;
mod model_args;
mod progress;
pub mod recipe_args;
mod recorder;
mod recording_args;
mod service;
mod stdout;
mod sync;
mod threads;
mod tile_args;

//! The `goldeye` binary: commands, the live pipeline, HTTP and the dashboard.
//!
//! Only what `main` and the tests call is public, so that the compiler finds dead code.

mod camera_args;
pub mod commands;
mod config;
mod display;
mod http;
mod live;
mod progress;
mod recorder;
mod recording_args;
mod service;
mod stdout;
mod sync;
mod teach;
mod threads;

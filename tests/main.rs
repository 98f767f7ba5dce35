//! Tests of the built binary.

mod camera;
pub mod common;
mod config;
mod dataset;
mod eval;
mod guard;
mod infer;
mod interruptions;
mod lab;
mod lifecycle;
mod markers;
mod recordings;
mod released_weights;
mod serve;
mod simulate;
mod speckle_optics;
mod speckle_training;
mod stream;
mod swap;
mod teach;
mod tiles;
mod train;
mod trust;
mod tutorial;
mod wall_clock;

//! Tests of the built binary.

mod camera;
pub mod common;
mod config;
mod guard;
mod infer;
mod lifecycle;
mod recordings;
mod serve;
mod simulate;
mod speckle_training;
mod swap;
mod train;
mod trust;

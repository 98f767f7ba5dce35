//! Tests of the built binary.

mod camera;
pub mod common;
mod simulate;

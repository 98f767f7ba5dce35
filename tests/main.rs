//! Tests of the built binary.

pub mod common;
mod simulate;

//! Tests of the crate through its public interface.

mod allocation;
mod decoding;
mod filters;
mod formats;
mod fuzz;
mod known_faults;
mod live;
mod losses;
mod patterns;
mod segments;
mod support;
mod tables;

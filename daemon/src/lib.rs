//! The `goldeye` binary: commands, the live pipeline, HTTP and the dashboard.

pub mod commands;
pub mod output;

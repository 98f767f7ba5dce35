//! The `goldeye` binary: commands, the live pipeline, HTTP and the dashboard.

pub mod commands;
pub mod hot_pixel_mask;
pub mod output;
pub mod recipe_args;
pub mod recording;

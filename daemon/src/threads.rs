//! How many threads a command works on.

use anyhow::Result;
use clap::builder::RangedI64ValueParser;
use goldeye_model::MAX_THREADS;

/// Checks the value of a `--threads` option.
pub fn count() -> RangedI64ValueParser<u16> {
    clap::value_parser!(u16).range(1..=MAX_THREADS as i64)
}

/// Starts rayon's pool, on all cores unless told otherwise, and returns its size.
pub fn start(threads: Option<u16>) -> Result<usize> {
    rayon::ThreadPoolBuilder::new().num_threads(threads.map_or(0, usize::from)).build_global()?;
    Ok(rayon::current_num_threads().min(MAX_THREADS))
}

//! How many threads a command works on.

use anyhow::Result;
use goldeye_model::MAX_THREADS;

/// Starts rayon's pool, on all cores unless told otherwise, and returns its size.
pub fn start(threads: Option<u16>) -> Result<usize> {
    rayon::ThreadPoolBuilder::new().num_threads(threads.map_or(0, usize::from)).build_global()?;
    Ok(rayon::current_num_threads().min(MAX_THREADS))
}

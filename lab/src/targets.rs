//! The images that a bench shows.

use std::path::Path;

use goldeye_optics::Targets;

use crate::error::Result;

/// The targets at `path`, or else the demo digits, which the word `demo` also names.
pub fn load(path: Option<&Path>) -> Result<Targets> {
    let path = path.filter(|path| *path != "demo" || path.exists());
    Ok(path.map_or_else(|| Ok(Targets::demo()), Targets::load)?)
}

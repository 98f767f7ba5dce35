//! JSON files of ours that state the version of their format.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;

/// Several times the size of a hot-pixel mask with the most pixels that a recipe takes.
const MAX_MIB: u64 = 32;

/// Reads the version first, so that a newer file is refused as such and not for its new fields.
pub fn read<T: DeserializeOwned>(path: &Path, known: u32, command: &str) -> Result<T> {
    #[derive(Deserialize)]
    struct Stated {
        version: u32,
    }
    let (text, foreign) =
        (crate::text::read(path, MAX_MIB)?, || format!("it is not a file from `goldeye {command}`"));
    let Stated { version } = serde_json::from_str(&text).with_context(foreign)?;
    ensure!(version <= known, "it has version {version}, which needs a newer goldeye");
    serde_json::from_str(&text).with_context(foreign)
}

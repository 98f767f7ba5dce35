//! JSON files of ours that state the version of their format.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;

/// Several times the size of a hot-pixel mask with the most pixels that a recipe takes.
const MAX_BYTES: u64 = 32 << 20;

/// Reads the version first, so that a newer file is refused as such and not for its new fields.
pub fn read<T: DeserializeOwned>(path: &Path, known: u32, command: &str) -> Result<T> {
    #[derive(Deserialize)]
    struct Stated {
        version: u32,
    }
    let (mut text, foreign) = (String::new(), || format!("it is not a file from `goldeye {command}`"));
    File::open(path)?.take(MAX_BYTES + 1).read_to_string(&mut text)?;
    ensure!(text.len() as u64 <= MAX_BYTES, "it is larger than the limit of {MAX_BYTES} bytes");
    let text = text.trim_start_matches('\u{feff}');
    let Stated { version } = serde_json::from_str(text).with_context(foreign)?;
    ensure!(version <= known, "it has version {version}, which needs a newer goldeye");
    serde_json::from_str(text).with_context(foreign)
}

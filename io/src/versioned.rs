//! JSON files of ours that state the version of their format.

use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::ReadError;

/// Several times the size of a hot-pixel mask with the most pixels that a recipe takes.
const MAX_MIB: u64 = 32;

/// Reads the version first, so that a newer file is refused as such and not for its new fields.
pub fn read<T: DeserializeOwned>(path: &Path, known: u32, command: &str) -> Result<T, ReadError> {
    #[derive(Deserialize)]
    struct Stated {
        version: u32,
    }
    let text = crate::text::read(path, MAX_MIB)?;
    let foreign = |cause| ReadError::Foreign { command: command.into(), cause };
    let Stated { version } = serde_json::from_str(&text).map_err(foreign)?;
    if version > known {
        return Err(ReadError::Newer(version));
    }
    serde_json::from_str(&text).map_err(foreign)
}

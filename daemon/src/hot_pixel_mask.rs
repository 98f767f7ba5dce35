//! The file that `goldeye hot-pixels` writes and a recipe takes its mask from.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use goldeye_events::{HotPixel, Size};
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;
/// Several times the size of a mask with the most pixels that a recipe takes.
const MAX_BYTES: u64 = 32 << 20;

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HotPixelMask {
    version: u32,
    pub sensor: Size,
    pub pixels: Vec<HotPixel>,
}

impl HotPixelMask {
    pub fn new(sensor: Size, pixels: Vec<HotPixel>) -> Self {
        Self { version: VERSION, sensor, pixels }
    }

    pub fn read(path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let read = || -> Result<Self> {
            let mut text = String::new();
            BufReader::new(File::open(path)?).take(MAX_BYTES + 1).read_to_string(&mut text)?;
            ensure!(text.len() as u64 <= MAX_BYTES, "it is larger than the limit of {MAX_BYTES} bytes");
            let text = text.trim_start_matches('\u{feff}');
            let Versioned { version } =
                serde_json::from_str(text).context("it is not a file from `goldeye hot-pixels`")?;
            ensure!(version <= VERSION, "it has version {version}, which needs a newer goldeye");
            Ok(serde_json::from_str(text)?)
        };
        read().with_context(|| format!("cannot read the hot-pixel mask {}", path.display()))
    }
}

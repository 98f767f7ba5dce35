//! The file that `goldeye hot-pixels` writes and a recipe takes its mask from.

use std::path::Path;

use goldeye_events::{HotPixel, Size};
use serde::{Deserialize, Serialize};

use crate::error::{During, Result};

const VERSION: u32 = 1;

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
        goldeye_io::versioned::read(path, VERSION, "hot-pixels")
            .during(|| format!("cannot read the hot-pixel mask {}", path.display()))
    }
}

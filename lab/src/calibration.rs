//! The file that `goldeye calibrate` writes.

use std::path::Path;

use goldeye_events::{Affine, Calibration, Recipe, Region, Size};
use goldeye_io::versioned;
use serde::{Deserialize, Serialize};

use crate::error::{During, Result, require};
use crate::timing::Clock;

pub const VERSION: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CalibrationFile {
    pub version: u32,
    pub simulated: bool,
    pub sensor: Size,
    /// The pixels that see the display's field.
    pub region: Region,
    /// From the opening edge to the first frame.
    pub delay_us: u32,
    pub frame_us: u32,
    /// Of `region`.
    pub calibration: Calibration,
}

impl CalibrationFile {
    pub fn read(path: &Path) -> Result<Self> {
        let read = || {
            let file: Self = versioned::read(path, VERSION, "calibrate")?;
            let region = file.region;
            let delay_us = file.delay_us;
            let bin_us = file.frame_us;
            let calibration = Some(file.calibration);
            Recipe { region, delay_us, bin_us, calibration, ..Recipe::whole(file.sensor) }.validate()?;
            require!(
                Invalid,
                file.calibration.labels_to_pixels(region).is_some(),
                "its map cannot be undone"
            );
            Ok(file)
        };
        read().during(|| format!("cannot read the calibration {}", path.display()))
    }

    pub fn clock(&self) -> Clock {
        Clock { delay_us: self.delay_us, period_us: self.frame_us }
    }

    pub fn labels_to_pixels(&self) -> Affine {
        self.calibration.labels_to_pixels(self.region).expect("reading has checked it")
    }

    pub fn mm_per_pixel(&self) -> f64 {
        self.calibration.mm_per_pixel(self.region)
    }
}

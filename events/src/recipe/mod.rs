//! How a stream of events becomes a network's input. A model carries its recipe.

mod geometry;
mod trigger;

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

pub use self::geometry::{Region, Size};
pub use self::trigger::{Edge, FREE_STEPS, Segments, Showing, TriggerRule, USUAL_FRAMES};
use crate::calibration::Calibration;

/// Prophesee's encodings have 11 bits for a coordinate.
pub const MAX_SENSOR_SIDE: u16 = 2048;
/// Unless every pixel is a cell.
const MAX_GRID_SIDE: u16 = 1024;
pub const MAX_HOT_PIXELS: usize = 65_536;
const MINUTE_US: u32 = 60_000_000;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RecipeError {
    #[error("{name} is {value}; it must be from {} to {}", .range.start(), .range.end())]
    OutOfRange { name: &'static str, value: u64, range: RangeInclusive<u32> },
    #[error("the region {region} reaches outside the {sensor} sensor; move or shrink it")]
    RegionOutside { region: Region, sensor: Size },
    #[error("the grid {grid} is finer than the {}x{} pixels of the region; use fewer cells", .region.width, .region.height)]
    GridTooFine { grid: Size, region: Region },
    #[error("the hot pixel ({x}, {y}) is outside the {sensor} sensor; learn the mask on this camera")]
    HotPixelOutside { x: u16, y: u16, sensor: Size },
    #[error("a segment of {duration_us} us has no step; make it longer than the delay and half a bin")]
    NoStep { duration_us: u32 },
    #[error(
        "the source is {source_size} but the model takes a {sensor} sensor; train a model for this camera"
    )]
    WrongSensor { source_size: Size, sensor: Size },
    #[error("the calibration is not a map that can be undone; run `goldeye calibrate` again")]
    BadCalibration,
    #[error("expected {0}")]
    Syntax(&'static str),
}

/// Noise filters, applied in this order to the events in the region.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Filters {
    /// Sensor pixels, as `[x, y]`, whose events are dropped.
    pub hot_pixels: Vec<[u16; 2]>,
    /// Keeps an event if one of the eight pixels around it had one at most this long before.
    pub activity_us: Option<u32>,
    pub contrast: Option<Contrast>,
    pub anti_flicker: Option<AntiFlicker>,
}

impl Filters {
    /// For how long an event bears on the verdicts on later ones.
    pub(crate) fn memory_us(&self) -> u64 {
        let activity_us = self.activity_us.unwrap_or(0);
        let contrast_us = self.contrast.map_or(0, |rule| 2 * rule.threshold_us);
        let flicker_us = self.anti_flicker.map_or(0, |rule| (rule.periods + 2) * (1_000_000 / rule.min_hz));
        [activity_us, contrast_us, flicker_us].map(u64::from).iter().sum()
    }
}

/// The spatio-temporal contrast filter: drops the first event of each burst at a pixel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Contrast {
    /// Events of one polarity at most this far apart form a burst.
    pub threshold_us: u32,
    /// Also drops the third and later events of a burst.
    pub cut_trail: bool,
}

/// Drops the events of a pixel while it goes from OFF to ON at a frequency within a band.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AntiFlicker {
    pub min_hz: u32,
    pub max_hz: u32,
    /// How many periods in a row must lie in the band.
    pub periods: u32,
}

/// How the events of a cell's pixels become its counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Downsampling {
    /// Every event counts.
    #[default]
    Pool,
    /// The cell sums ON as +1 and OFF as -1. At plus or minus `threshold` it fires and starts again.
    InsectEye { threshold: u32 },
}

/// Everything between the camera's bytes and the network's input.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Recipe {
    /// A source of another size is refused.
    pub sensor: Size,
    /// Events outside it are ignored.
    pub region: Region,
    /// The cells that the region is divided into.
    pub grid: Size,
    /// From the opening edge to the start of step 0.
    pub delay_us: u32,
    /// The length of one step.
    pub bin_us: u32,
    #[serde(default)]
    pub filters: Filters,
    #[serde(default)]
    pub downsampling: Downsampling,
    #[serde(default)]
    pub trigger: TriggerRule,
    /// Gives positions in millimetres.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub calibration: Option<Calibration>,
}

impl Recipe {
    /// Plain pooling with no filter, no delay, and segments gated by the main trigger input.
    pub fn new(sensor: Size, region: Region, grid: Size, bin_us: u32) -> Self {
        let (filters, downsampling, trigger) = Default::default();
        Self { sensor, region, grid, delay_us: 0, bin_us, filters, downsampling, trigger, calibration: None }
    }

    /// Changes the region, and keeps the calibration true.
    pub fn set_region(&mut self, region: Region) {
        self.calibration = self.calibration.map(|calibration| calibration.moved(self.region, region));
        self.region = region;
    }

    /// The whole sensor as one cell, in bins of 10 ms: enough to count segments and their events.
    pub fn whole(sensor: Size) -> Self {
        Self::new(sensor, Region::whole(sensor), Size { width: 1, height: 1 }, 10_000)
    }

    /// The number of counts in a bin: one for each cell and polarity.
    pub fn bin_len(&self) -> usize {
        2 * self.grid.area()
    }

    /// What a model of this recipe, trained on so many steps, expects of a target.
    pub fn showing(&self, steps: u32) -> Showing {
        Showing { frames: steps, frame_us: self.bin_us, delay_us: self.delay_us }
    }

    /// Refuses a source of another size.
    pub fn check_sensor(&self, source_size: Size) -> Result<(), RecipeError> {
        if source_size == self.sensor {
            Ok(())
        } else {
            Err(RecipeError::WrongSensor { source_size, sensor: self.sensor })
        }
    }

    /// Checks every field against its limits.
    pub fn validate(&self) -> Result<(), RecipeError> {
        let Self { sensor, region, grid, .. } = *self;
        let max_grid_side = if grid == region.size() { MAX_SENSOR_SIDE } else { MAX_GRID_SIDE };
        for (name, side, max) in [
            ("the sensor's width", sensor.width, MAX_SENSOR_SIDE),
            ("the sensor's height", sensor.height, MAX_SENSOR_SIDE),
            ("the region's width", region.width, MAX_SENSOR_SIDE),
            ("the region's height", region.height, MAX_SENSOR_SIDE),
            ("the grid's width", grid.width, max_grid_side),
            ("the grid's height", grid.height, max_grid_side),
        ] {
            within(name, side, 1..=max.into())?;
        }
        if !region.fits(sensor) {
            return Err(RecipeError::RegionOutside { region, sensor });
        }
        if grid.width > region.width || grid.height > region.height {
            return Err(RecipeError::GridTooFine { grid, region });
        }
        within("the bin length in us", self.bin_us, 10..=MINUTE_US)?;
        within("the delay in us", self.delay_us, 0..=MINUTE_US)?;
        if let Downsampling::InsectEye { threshold } = self.downsampling {
            within("the insect eye's threshold", threshold, 1..=65_535)?;
        }
        if self.calibration.is_some_and(|calibration| !calibration.is_sound()) {
            return Err(RecipeError::BadCalibration);
        }
        self.validate_filters()?;
        self.validate_trigger()
    }

    fn validate_filters(&self) -> Result<(), RecipeError> {
        let filters = &self.filters;
        let sensor = self.sensor;
        within("the number of hot pixels", filters.hot_pixels.len() as u64, 0..=MAX_HOT_PIXELS as u32)?;
        if let Some(&[x, y]) =
            filters.hot_pixels.iter().find(|&&[x, y]| !Region::whole(sensor).contains(x, y))
        {
            return Err(RecipeError::HotPixelOutside { x, y, sensor });
        }
        if let Some(threshold_us) = filters.activity_us {
            within("the activity threshold in us", threshold_us, 1..=MINUTE_US)?;
        }
        if let Some(contrast) = filters.contrast {
            within("the contrast threshold in us", contrast.threshold_us, 1..=MINUTE_US)?;
        }
        if let Some(flicker) = filters.anti_flicker {
            within("the lowest flicker frequency in Hz", flicker.min_hz, 1..=100_000)?;
            within("the highest flicker frequency in Hz", flicker.max_hz, flicker.min_hz..=100_000)?;
            within("the number of flicker periods", flicker.periods, 1..=100)?;
        }
        Ok(())
    }

    fn validate_trigger(&self) -> Result<(), RecipeError> {
        within("the trigger channel", self.trigger.channel.unwrap_or(0), 0..=31)?;
        within("the minimum pulse in us", self.trigger.min_pulse_us, 0..=100_000)?;
        match self.trigger.segments {
            Segments::Gate | Segments::Free => Ok(()),
            Segments::Marker { frames } => within("the number of frames after a marker", frames, 1..=1000),
            Segments::Pulses { count, blanks } => {
                within("the number of pulses per target", count, 1..=1_000_000)?;
                within("the number of blanks per target", blanks, 0..=1_000_000)
            }
            Segments::Pulse { duration_us } | Segments::Timer { duration_us } => {
                if duration_us < self.delay_us + self.bin_us.div_ceil(2) {
                    return Err(RecipeError::NoStep { duration_us });
                }
                Ok(())
            }
        }
    }
}

fn within(name: &'static str, value: impl Into<u64>, range: RangeInclusive<u32>) -> Result<(), RecipeError> {
    let value = value.into();
    match u32::try_from(value) {
        Ok(value) if range.contains(&value) => Ok(()),
        _ => Err(RecipeError::OutOfRange { name, value, range }),
    }
}

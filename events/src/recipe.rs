//! How a stream of events becomes a network's input. A model carries its recipe.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::calibration::Calibration;

/// Prophesee's encodings have 11 bits for a coordinate.
pub const MAX_SENSOR_SIDE: u16 = 2048;
const MAX_GRID_SIDE: u16 = 1024;
pub const MAX_HOT_PIXELS: usize = 65_536;
/// The steps in a segment of a free run.
pub const FREE_STEPS: u32 = 20;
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

/// A size in pixels or cells, written `640x480`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Size {
    pub width: u16,
    pub height: u16,
}

impl Size {
    pub fn area(self) -> usize {
        usize::from(self.width) * usize::from(self.height)
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}", self.width, self.height)
    }
}

impl FromStr for Size {
    type Err = RecipeError;

    fn from_str(text: &str) -> Result<Self, RecipeError> {
        let [width, height] = numbers(text).ok_or(RecipeError::Syntax("WIDTHxHEIGHT, such as 64x64"))?;
        within("the width", width, 1..=MAX_SENSOR_SIDE.into())?;
        within("the height", height, 1..=MAX_SENSOR_SIDE.into())?;
        Ok(Self { width, height })
    }
}

/// A rectangle of sensor pixels, written `X,Y,WIDTH,HEIGHT`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Region {
    pub x: u16,
    pub y: u16,
    pub width: u16,
    pub height: u16,
}

impl Region {
    pub fn whole(sensor: Size) -> Self {
        Self { x: 0, y: 0, width: sensor.width, height: sensor.height }
    }

    pub fn size(self) -> Size {
        Size { width: self.width, height: self.height }
    }

    /// Whether it holds a pixel, and lies within the sensor.
    pub fn fits(self, sensor: Size) -> bool {
        let fits =
            |start: u16, length, side| length > 0 && start.checked_add(length).is_some_and(|end| end <= side);
        fits(self.x, self.width, sensor.width) && fits(self.y, self.height, sensor.height)
    }

    pub fn contains(self, x: u16, y: u16) -> bool {
        x.wrapping_sub(self.x) < self.width && y.wrapping_sub(self.y) < self.height
    }
}

impl fmt::Display for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{},{},{},{}", self.x, self.y, self.width, self.height)
    }
}

impl FromStr for Region {
    type Err = RecipeError;

    fn from_str(text: &str) -> Result<Self, RecipeError> {
        let [x, y, width, height] =
            numbers(text).ok_or(RecipeError::Syntax("X,Y,WIDTH,HEIGHT, such as 256,176,128,128"))?;
        Ok(Self { x, y, width, height })
    }
}

fn numbers<const N: usize>(text: &str) -> Option<[u16; N]> {
    let parts = text.split([',', 'x', 'X']).map(|part| part.trim().parse().ok());
    parts.collect::<Option<Vec<u16>>>()?.try_into().ok()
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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Edge {
    #[default]
    Rising,
    Falling,
}

/// Where segments start and end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Segments {
    /// From an opening edge to the opposite edge.
    #[default]
    Gate,
    /// From an opening edge, for a fixed time.
    Pulse { duration_us: u32 },
    /// From an opening edge, for `count` pulses: one for each frame of a target.
    Pulses { count: u32 },
    /// Back to back from the stream's first time word. Needs no trigger.
    Timer { duration_us: u32 },
    /// One unbroken stream of bins from the first time word, reported [`FREE_STEPS`] at a time. The delay does not
    /// apply, and the network runs on from one segment into the next.
    Free,
}

impl Segments {
    pub fn needs_edges(self) -> bool {
        !matches!(self, Self::Timer { .. } | Self::Free)
    }
}

impl fmt::Display for Segments {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gate => write!(f, "gate"),
            Self::Free => write!(f, "free"),
            Self::Pulse { duration_us } => write!(f, "pulse:{duration_us}"),
            Self::Pulses { count } => write!(f, "pulses:{count}"),
            Self::Timer { duration_us } => write!(f, "timer:{duration_us}"),
        }
    }
}

impl FromStr for Segments {
    type Err = RecipeError;

    fn from_str(text: &str) -> Result<Self, RecipeError> {
        match text.split_once(':').map(|(name, number)| (name, number.parse())) {
            None if text == "gate" => Ok(Self::Gate),
            None if text == "free" => Ok(Self::Free),
            Some(("pulse", Ok(duration_us))) => Ok(Self::Pulse { duration_us }),
            Some(("pulses", Ok(count))) => Ok(Self::Pulses { count }),
            Some(("timer", Ok(duration_us))) => Ok(Self::Timer { duration_us }),
            _ => {
                Err(RecipeError::Syntax("gate, free, pulse:MICROSECONDS, pulses:COUNT or timer:MICROSECONDS"))
            }
        }
    }
}

/// How trigger edges cut the stream into segments.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TriggerRule {
    /// The id in the stream. Without one: 0 if it has edges, else the first channel that has.
    pub channel: Option<u8>,
    /// The edge that opens a segment.
    pub edge: Edge,
    /// An edge counts only if the line is at its level this long after it.
    pub min_pulse_us: u32,
    pub segments: Segments,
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
        for (name, side, max) in [
            ("the sensor's width", sensor.width, MAX_SENSOR_SIDE),
            ("the sensor's height", sensor.height, MAX_SENSOR_SIDE),
            ("the region's width", region.width, MAX_SENSOR_SIDE),
            ("the region's height", region.height, MAX_SENSOR_SIDE),
            ("the grid's width", grid.width, MAX_GRID_SIDE),
            ("the grid's height", grid.height, MAX_GRID_SIDE),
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
        let (filters, sensor) = (&self.filters, self.sensor);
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
            Segments::Pulses { count } => within("the number of pulses per target", count, 1..=1_000_000),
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

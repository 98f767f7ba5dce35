//! How a stream of events becomes a network's input. A model carries its recipe.

use serde::{Deserialize, Serialize};

/// A size in pixels or cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Size {
    pub width: u16,
    pub height: u16,
}

/// A rectangle of sensor pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Region {
    pub x: u16,
    pub y: u16,
    pub width: u16,
    pub height: u16,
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
}

impl Recipe {
    /// Plain pooling with no filter, no delay, and segments gated by the main trigger input.
    pub fn new(sensor: Size, region: Region, grid: Size, bin_us: u32) -> Self {
        Self { sensor, region, grid, delay_us: 0, bin_us }
    }
}

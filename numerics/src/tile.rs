//! The square image of a target: its size, and its grey levels.

use std::fmt;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

/// The usual side of a target's tile, in pixels.
pub const TILE: usize = 28;

/// What the targets of a stimulus, a data set or a model are made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TileFormat {
    /// Pixels a side.
    pub size: usize,
    /// Evenly spaced from black to white, with both.
    pub grey_levels: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a tile has 16 to 64 pixels a side and 2 to 256 grey levels, not {0}")]
pub struct TileFormatError(TileFormat);

impl TileFormat {
    pub const SIZES: RangeInclusive<usize> = 16..=64;
    pub const MOST_PIXELS: usize = Self::SIZES.end().pow(2);
    pub const GREY_LEVELS: RangeInclusive<usize> = 2..=256;

    pub fn check(self) -> Result<Self, TileFormatError> {
        let is_valid = Self::SIZES.contains(&self.size) && Self::GREY_LEVELS.contains(&self.grey_levels);
        if is_valid { Ok(self) } else { Err(TileFormatError(self)) }
    }

    pub fn is_usual(&self) -> bool {
        *self == Self::default()
    }

    pub fn is_grey(self) -> bool {
        self.grey_levels > 2
    }

    pub fn pixels(self) -> usize {
        self.size * self.size
    }

    /// The nearest of its levels to one in 0..1.
    pub fn nearest_level(self, level: f32) -> f32 {
        let steps = (self.grey_levels - 1) as f32;
        (level.clamp(0.0, 1.0) * steps).round() / steps
    }
}

impl Default for TileFormat {
    fn default() -> Self {
        Self { size: TILE, grey_levels: 2 }
    }
}

impl fmt::Display for TileFormat {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self { size, grey_levels: 2 } => write!(formatter, "{size}x{size} in black and white"),
            Self { size, grey_levels } => write!(formatter, "{size}x{size} in {grey_levels} greys"),
        }
    }
}

/// The pixels in a row of a tile.
pub fn side_of<T>(tile: &[T]) -> usize {
    tile.len().isqrt()
}

/// Whether a tile in 0..1 has a pixel that is neither black nor white.
pub fn has_greys(tile: &[f32]) -> bool {
    tile.iter().fold(false, |any, &level| any | (level != 0.0 && level != 1.0))
}

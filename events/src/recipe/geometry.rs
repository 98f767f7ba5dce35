//! Sizes and rectangles of pixels.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{MAX_SENSOR_SIDE, RecipeError, within};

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

//! Displacements on the grid.

use std::ops::{Add, Neg, Sub};

/// In cells: x to the right, y down.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Offset {
    pub x: f32,
    pub y: f32,
}

impl Offset {
    pub fn length(self) -> f32 {
        self.x.hypot(self.y)
    }

    /// No more than `cells` along either axis.
    pub fn limited(self, cells: f32) -> Self {
        Self { x: self.x.clamp(-cells, cells), y: self.y.clamp(-cells, cells) }
    }
}

impl Add for Offset {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { x: self.x + other.x, y: self.y + other.y }
    }
}

impl Neg for Offset {
    type Output = Self;

    fn neg(self) -> Self {
        Self { x: -self.x, y: -self.y }
    }
}

impl Sub for Offset {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

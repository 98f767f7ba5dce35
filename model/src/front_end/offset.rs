//! Displacements on the grid, and linear maps of them.

use std::ops::{Add, Mul, Neg, Sub};

use serde::{Deserialize, Serialize};

use crate::net::Shape;

/// In cells: x to the right, y down.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Offset {
    pub x: f32,
    pub y: f32,
}

impl Offset {
    /// From one corner of a grid to the opposite one.
    pub fn sides_of(grid: Shape) -> Self {
        Self { x: grid.width as f32, y: grid.height as f32 }
    }

    /// From the middle of a grid to the cell with this index.
    pub fn of_cell(cell: usize, grid: Shape) -> Self {
        let from_middle = |index: usize, side: usize| index as f32 - (side - 1) as f32 / 2.0;
        Self { x: from_middle(cell % grid.width, grid.width), y: from_middle(cell / grid.width, grid.height) }
    }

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

impl Mul<f32> for Offset {
    type Output = Self;

    fn mul(self, factor: f32) -> Self {
        Self { x: self.x * factor, y: self.y * factor }
    }
}

/// A linear map of the plane, by where it takes a step of 1 along each axis.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Linear {
    pub of_x: Offset,
    pub of_y: Offset,
}

impl Linear {
    pub const IDENTITY: Self = Self { of_x: Offset { x: 1.0, y: 0.0 }, of_y: Offset { x: 0.0, y: 1.0 } };

    /// Mirrors x if asked to, and then turns.
    pub fn turning(turn_rad: f32, mirrors: bool) -> Self {
        let (sin, cos) = turn_rad.sin_cos();
        Self {
            of_x: Offset { x: cos, y: sin } * if mirrors { -1.0 } else { 1.0 },
            of_y: Offset { x: -sin, y: cos },
        }
    }

    pub fn determinant(self) -> f32 {
        self.of_x.x * self.of_y.y - self.of_x.y * self.of_y.x
    }

    /// The factor on lengths, as a mean over directions.
    pub fn scale(self) -> f32 {
        self.determinant().abs().sqrt()
    }

    pub fn inverse(self) -> Self {
        let Self { of_x, of_y } = self;
        let adjugate =
            Self { of_x: Offset { x: of_y.y, y: -of_x.y }, of_y: Offset { x: -of_y.x, y: of_x.x } };
        adjugate * self.determinant().recip()
    }
}

impl Mul<Offset> for Linear {
    type Output = Offset;

    fn mul(self, offset: Offset) -> Offset {
        self.of_x * offset.x + self.of_y * offset.y
    }
}

impl Mul for Linear {
    type Output = Self;

    fn mul(self, first: Self) -> Self {
        Self { of_x: self * first.of_x, of_y: self * first.of_y }
    }
}

impl Mul<f32> for Linear {
    type Output = Self;

    fn mul(self, factor: f32) -> Self {
        Self { of_x: self.of_x * factor, of_y: self.of_y * factor }
    }
}

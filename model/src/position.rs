//! Where the target is.

use crate::front_end::Offset;
use crate::net::{POSITION_UNIT, Shape};

/// From 0 to 1 across the region: x to the right, y down.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Position {
    pub x: f32,
    pub y: f32,
}

impl Position {
    pub const MIDDLE: Self = Self { x: 0.5, y: 0.5 };

    /// As the tracker's two output membranes give it.
    pub fn of_membranes(membranes: &[f32]) -> Self {
        Self { x: 0.5 + POSITION_UNIT * membranes[0], y: 0.5 + POSITION_UNIT * membranes[1] }.within_region()
    }

    /// From the middle of a `grid`, of whose cells the region spans so many.
    pub fn offset_in(self, grid: Shape, region_cells: Offset) -> Offset {
        Offset { x: self.x * region_cells.x, y: self.y * region_cells.y } - Offset::sides_of(grid) * 0.5
    }

    pub fn within_region(self) -> Self {
        Self { x: self.x.clamp(0.0, 1.0), y: self.y.clamp(0.0, 1.0) }
    }
}

impl From<[f32; 2]> for Position {
    fn from([x, y]: [f32; 2]) -> Self {
        Self { x, y }
    }
}

impl From<Position> for [f32; 2] {
    fn from(Position { x, y }: Position) -> Self {
        [x, y]
    }
}

//! Squares of pixels or of filter taps, carried to and from the 36 points at which they multiply.

use std::ops::Range;

use fearless_simd::{dispatch, prelude::*};

use super::transforms::{from_filter, from_patch, from_tile, square, to_filter, to_tile};
use crate::backend::cpu::values::{Input, Sum};
use crate::math::{Aligned, Strided, level, strided_product};
use crate::net::{Activation, Shape};

/// The side of a tile of outputs, and of the patch of inputs that it needs.
pub const TILE: usize = 4;
const PATCH: usize = TILE + 2;
/// The values in a cache line.
const LINE: usize = 16;

/// Consecutive tiles of frames of one shape, counted row by row.
#[derive(Clone)]
pub struct Block {
    pub shape: Shape,
    pub tiles: Range<usize>,
}

impl Block {
    pub fn of(&self, channels: usize) -> Self {
        Self { shape: Shape { channels, ..self.shape }, tiles: self.tiles.clone() }
    }

    /// The top left pixel of each tile.
    #[inline(always)]
    fn corners(&self) -> impl Iterator<Item = Corner> + use<> {
        let (shape, first) = (self.shape, self.tiles.start);
        let (across, down) = (shape.width.div_ceil(TILE), shape.height.div_ceil(TILE));
        let mut next = Corner {
            frame: first / (across * down) * shape.len(),
            y: first / across % down * TILE,
            x: first % across * TILE,
        };
        self.tiles.clone().map(
            #[inline(always)]
            move |_| {
                let corner = next;
                next.x += TILE;
                if next.x >= shape.width {
                    (next.x, next.y) = (0, next.y + TILE);
                }
                if next.y >= shape.height {
                    (next.y, next.frame) = (0, next.frame + shape.len());
                }
                corner
            },
        )
    }
}

#[derive(Clone, Copy)]
struct Corner {
    /// Where the frame starts.
    frame: usize,
    y: usize,
    x: usize,
}

impl Corner {
    /// Where a pixel of the square that starts `margin` up and left of the corner lies, if it is in the frame.
    #[inline(always)]
    fn place(self, shape: Shape, margin: usize, y: usize, x: usize) -> Option<usize> {
        let (y, x) = ((self.y + y).wrapping_sub(margin), (self.x + x).wrapping_sub(margin));
        (y < shape.height && x < shape.width).then(|| self.frame + (y * shape.width + x) * shape.channels)
    }
}

/// A matrix for each point, as `[point][row][column]`.
#[derive(Default)]
pub struct Planes {
    data: Aligned<f32>,
    rows: usize,
    columns: usize,
    /// From one row to the next, and from one point. Both avoid large powers of two, which share a cache set.
    stride: usize,
    plane: usize,
}

impl Planes {
    /// The contents are then unspecified.
    pub fn reshape(&mut self, rows: usize, columns: usize) {
        let stride = if columns.is_multiple_of(8 * LINE) { columns + LINE } else { columns };
        (self.rows, self.columns, self.stride, self.plane) = (rows, columns, stride, (rows * stride) | LINE);
        self.data.reuse(PATCH * PATCH * self.plane);
    }

    /// At each point, `self = left * right`, with `left` transposed if so asked. It adds if `accumulate`.
    pub fn multiply(&mut self, (left, transposed): (&Self, bool), right: &Self, accumulate: bool) {
        let Self { rows, columns, stride, .. } = *left;
        self.reshape(if transposed { columns } else { rows }, right.columns);
        let sides = left.data.chunks_exact(left.plane).zip(right.data.chunks_exact(right.plane));
        for ((data, plane), out) in sides.zip(self.data.chunks_exact_mut(self.plane)) {
            let left = Strided { data, rows, columns, row_step: stride, column_step: 1 };
            let left = if transposed { left.transposed() } else { left };
            strided_product(left, plane, out, (right.columns, right.stride), accumulate);
        }
    }

    /// One row for each tile, from its patch; the channels start at `column`.
    pub fn load_patches(&mut self, block: &Block, input: Input, column: usize) {
        dispatch!(level(), simd => self.load_pixels(simd, block, input, column, from_patch_of(simd)));
    }

    /// The same from the tiles themselves.
    pub fn load_tiles(&mut self, block: &Block, input: Input, column: usize) {
        dispatch!(level(), simd => self.load_pixels(simd, block, input, column, from_tile_of(simd)));
    }

    /// Adds the tile of each row to `sum`.
    pub fn store_tiles(&self, block: &Block, column: usize, sum: &mut Sum) {
        dispatch!(level(), simd => self.store_pixels(simd, block, column, sum));
    }

    /// Sets the rows and columns from `corner` on.
    pub fn load_filters(&mut self, values: &[f32], filters: Filters, corner: [usize; 2]) {
        dispatch!(level(), simd => self.load_taps(simd, values, filters, corner));
    }

    /// The adjoint of `load_filters`.
    pub fn store_filters(&self, values: &mut [f32], filters: Filters, corner: [usize; 2]) {
        dispatch!(level(), simd => self.store_taps(simd, values, filters, corner));
    }

    #[inline(always)]
    fn load_pixels<S: Simd, const SIDE: usize>(
        &mut self,
        simd: S,
        block: &Block,
        input: Input,
        column: usize,
        line: impl Fn([S::f32s; SIDE]) -> [S::f32s; PATCH] + Copy,
    ) {
        let (lanes, shape, plane, data) = (S::f32s::LEN, block.shape, self.plane, &mut *self.data);
        let floor = S::f32s::splat(simd, if input.activation == Activation::Relu { 0.0 } else { f32::MIN });
        for (row, corner) in block.corners().enumerate() {
            for channel in (0..shape.channels).step_by(lanes) {
                let [scale, offset] = input.factors(channel, lanes);
                let (scale, offset) = (S::f32s::from_slice(simd, scale), S::f32s::from_slice(simd, offset));
                let at = row * self.stride + column + channel;
                square(
                    simd,
                    #[inline(always)]
                    |y, x| match corner.place(shape, (SIDE - TILE) / 2, y, x) {
                        Some(place) => {
                            get(simd, input.values, place + channel).mul_add(scale, offset).max(floor)
                        }
                        None => S::f32s::splat(simd, 0.0),
                    },
                    line,
                    #[inline(always)]
                    |y, x, value| set::<S>(data, (y * PATCH + x) * plane + at, value),
                );
            }
        }
    }

    #[inline(always)]
    fn store_pixels<S: Simd>(&self, simd: S, block: &Block, column: usize, sum: &mut Sum) {
        let (shape, plane, data, fresh, sums) =
            (block.shape, self.plane, &*self.data, sum.fresh, &mut *sum.values);
        for (row, corner) in block.corners().enumerate() {
            for channel in (0..shape.channels).step_by(S::f32s::LEN) {
                let at = row * self.stride + column + channel;
                square(
                    simd,
                    #[inline(always)]
                    |y, x| get(simd, data, (y * PATCH + x) * plane + at),
                    #[inline(always)]
                    |line| to_tile::<S>(line),
                    #[inline(always)]
                    |y, x, value| {
                        let Some(place) = corner.place(shape, 0, y, x) else { return };
                        let value = if fresh { value } else { value + get(simd, sums, place + channel) };
                        set::<S>(sums, place + channel, value);
                    },
                );
            }
        }
    }

    #[inline(always)]
    fn load_taps<S: Simd>(&mut self, simd: S, values: &[f32], filters: Filters, [top, left]: [usize; 2]) {
        let (plane, data) = (self.plane, &mut *self.data);
        for row in 0..filters.rows {
            for column in (0..filters.columns).step_by(S::f32s::LEN) {
                let at = (top + row) * self.stride + left + column;
                square(
                    simd,
                    #[inline(always)]
                    |y, x| get(simd, values, filters.place(row, y, x) + column),
                    #[inline(always)]
                    |line| from_filter::<S>(line),
                    #[inline(always)]
                    |y, x, value| set::<S>(data, (y * PATCH + x) * plane + at, value),
                );
            }
        }
    }

    #[inline(always)]
    fn store_taps<S: Simd>(&self, simd: S, values: &mut [f32], filters: Filters, [top, left]: [usize; 2]) {
        let (plane, data) = (self.plane, &*self.data);
        for row in 0..filters.rows {
            for column in (0..filters.columns).step_by(S::f32s::LEN) {
                let at = (top + row) * self.stride + left + column;
                square(
                    simd,
                    #[inline(always)]
                    |y, x| get(simd, data, (y * PATCH + x) * plane + at),
                    #[inline(always)]
                    |line| to_filter::<S>(line),
                    #[inline(always)]
                    |y, x, value| set::<S>(values, filters.place(row, y, x) + column, value),
                );
            }
        }
    }
}

#[inline(always)]
fn from_patch_of<S: Simd>(_: S) -> impl Fn([S::f32s; PATCH]) -> [S::f32s; PATCH] + Copy {
    #[inline(always)]
    |line| from_patch::<S>(line)
}

#[inline(always)]
fn from_tile_of<S: Simd>(_: S) -> impl Fn([S::f32s; TILE]) -> [S::f32s; PATCH] + Copy {
    #[inline(always)]
    |line| from_tile::<S>(line)
}

/// Where a matrix of 3 x 3 filters lies among values. Its columns are adjacent.
#[derive(Clone, Copy)]
pub struct Filters {
    pub rows: usize,
    pub columns: usize,
    pub row_step: usize,
    pub tap_step: usize,
    /// Whether each filter is turned by half a turn.
    pub turned: bool,
}

impl Filters {
    #[inline(always)]
    fn place(self, row: usize, y: usize, x: usize) -> usize {
        row * self.row_step + if self.turned { 8 - 3 * y - x } else { 3 * y + x } * self.tap_step
    }
}

#[inline(always)]
fn get<S: Simd>(simd: S, values: &[f32], at: usize) -> S::f32s {
    S::f32s::from_slice(simd, &values[at..at + S::f32s::LEN])
}

#[inline(always)]
fn set<S: Simd>(values: &mut [f32], at: usize, vector: S::f32s) {
    vector.store_slice(&mut values[at..at + S::f32s::LEN]);
}

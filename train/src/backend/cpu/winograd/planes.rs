//! Squares of pixels or of filter taps, carried to and from the 36 points at which they multiply.

use std::ops::Range;

use fearless_simd::{dispatch, prelude::*};
use goldeye_model::net::{Activation, Shape};
use goldeye_numerics::{Aligned, Strided, level, prefetch_all, strided_product};

use super::transforms::{from_filter, from_patch, from_tile, square, to_filter, to_tile};
use crate::backend::cpu::values::{Input, Sum, Values};

/// The side of a tile of outputs, and of the patch of inputs that it needs.
pub const TILE: usize = 4;
const PATCH: usize = TILE + 2;
/// The values in a cache line.
const LINE: usize = 16;
/// Room for a few rows of the widest layer with two sources. Only what a block fills is ever touched.
const PLANE: usize = 2085 * LINE;
/// From the first point to the last.
const SPAN: usize = (PATCH * PATCH - 1) * PLANE;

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

    /// One point's part of a block's worth of values, a row of tiles after this block's.
    fn following(&self, point: usize) -> Range<usize> {
        let Shape { height, width, .. } = self.shape;
        let across = width.div_ceil(TILE);
        let tile_len = self.shape.len() / (across * height.div_ceil(TILE));
        let part = (self.tiles.len() * tile_len).div_ceil(PATCH * PATCH);
        let start = (self.tiles.end + across) * tile_len + point * part;
        start..start + part
    }

    /// Each vector of `lanes` channels of each tile. It is one loop, since the compiler would work out all the
    /// addresses of a square ahead of an inner loop, which mostly runs once.
    #[inline(always)]
    fn squares(&self, lanes: usize) -> impl Iterator<Item = Square> + use<> {
        let shape = self.shape;
        let first = self.tiles.start;
        let across = shape.width.div_ceil(TILE);
        let down = shape.height.div_ceil(TILE);
        let y = first / across % down * TILE;
        let x = first % across * TILE;
        let mut next = Square { tile: 0, frame: first / (across * down), y, x, channel: 0 };
        (0..self.tiles.len() * shape.channels / lanes).map(
            #[inline(always)]
            move |_| {
                let square = next;
                next.channel += lanes;
                if next.channel == shape.channels {
                    (next.channel, next.tile, next.x) = (0, next.tile + 1, next.x + TILE);
                    if next.x >= shape.width {
                        (next.x, next.y) = (0, next.y + TILE);
                    }
                    if next.y >= shape.height {
                        (next.y, next.frame) = (0, next.frame + 1);
                    }
                }
                square
            },
        )
    }
}

/// One vector of channels of a tile, by its top left pixel.
#[derive(Clone, Copy)]
struct Square {
    /// Within the block.
    tile: usize,
    frame: usize,
    y: usize,
    x: usize,
    channel: usize,
}

/// Places count cache lines, from `margin` up and left of the square. The bounds check is then the zero padding.
impl Square {
    /// Empty outside the frame.
    #[inline(always)]
    fn row(self, shape: Shape, margin: usize, y: usize) -> Range<usize> {
        let y = (self.y + y).wrapping_sub(margin);
        let len = shape.row_len() / LINE;
        let start = (self.frame * shape.height).wrapping_add(y).wrapping_mul(len);
        if y < shape.height { start..start + len } else { 0..0 }
    }

    /// Within a row, or past its end if outside the frame.
    #[inline(always)]
    fn column(self, shape: Shape, margin: usize, x: usize) -> usize {
        (self.x + x).wrapping_sub(margin).wrapping_mul(shape.channels / LINE) + self.channel / LINE
    }

    /// Within a line.
    #[inline(always)]
    fn lane(self, lanes: usize) -> usize {
        self.channel % LINE / lanes * lanes
    }
}

/// A matrix for each point, as `[point][row][column]`. With `FIXED`, the planes lie `PLANE` apart, which makes the
/// addresses of the points constants.
#[derive(Default)]
pub struct Planes<const FIXED: bool> {
    data: Aligned<f32>,
    rows: usize,
    columns: usize,
}

/// From one row to the next. Like the distance between planes it avoids large powers of two, which share a cache set.
#[inline(always)]
fn stride(columns: usize) -> usize {
    if columns.is_multiple_of(8 * LINE) { columns + LINE } else { columns }
}

/// How many rows fit fixed planes.
pub fn most_rows(columns: usize) -> usize {
    PLANE / stride(columns)
}

impl<const FIXED: bool> Planes<FIXED> {
    /// The contents are then unspecified.
    pub fn reshape(&mut self, rows: usize, columns: usize) {
        (self.rows, self.columns) = (rows, columns);
        self.data.reuse(PATCH * PATCH * self.plane());
    }

    #[inline(always)]
    fn plane(&self) -> usize {
        if FIXED { PLANE } else { (self.rows * stride(self.columns)) | LINE }
    }

    /// At each point, `self = left * right`, with `left` transposed if so asked. It adds if `accumulate`.
    /// The products leave the memory idle, so they fetch the values of `ahead` that follow its block.
    pub fn multiply<const RIGHT: bool>(
        &mut self,
        (left, transposed): (&Planes<true>, bool),
        right: &Planes<RIGHT>,
        accumulate: bool,
        ahead: Option<(&Block, &[f32])>,
    ) {
        let Planes { rows, columns, .. } = *left;
        self.reshape(if transposed { columns } else { rows }, right.columns);
        let sides = left.data.chunks_exact(PLANE).zip(right.data.chunks_exact(right.plane()));
        let plane = self.plane();
        for (point, ((data, plane), out)) in sides.zip(self.data.chunks_exact_mut(plane)).enumerate() {
            if let Some((block, values)) = ahead {
                prefetch_all(values, block.following(point));
            }
            let left = Strided { data, rows, columns, row_step: stride(columns), column_step: 1 };
            let left = if transposed { left.transposed() } else { left };
            strided_product(left, plane, out, (right.columns, stride(right.columns)), accumulate);
        }
    }
}

/// Of pixels.
impl Planes<true> {
    /// One row for each tile, from its patch; the channels start at `column`.
    pub fn load_patches(&mut self, block: &Block, input: Input, column: usize) {
        dispatch!(level(), simd => self.load_outputs(simd, block, input, column, from_patch_of(simd)));
    }

    /// The same from the tiles themselves.
    pub fn load_tiles(&mut self, block: &Block, input: Input, column: usize) {
        dispatch!(level(), simd => self.load_outputs(simd, block, input, column, from_tile_of(simd)));
    }

    /// Adds the tile of each row to `sum`.
    pub fn store_tiles(&self, block: &Block, column: usize, sum: &mut Sum) {
        dispatch!(level(), simd => self.store_pixels(simd, block, column, sum));
    }

    #[inline(always)]
    fn load_outputs<S: Simd, const SIDE: usize>(
        &mut self,
        simd: S,
        block: &Block,
        input: Input,
        column: usize,
        line: impl Fn([S::f32s; SIDE]) -> [S::f32s; PATCH] + Copy,
    ) {
        let lanes = S::f32s::LEN;
        match input.values {
            Values::Spikes(spikes) => self.load_pixels(
                simd,
                (block, spikes),
                column,
                #[inline(always)]
                |spikes: &[u8; LINE], at: Square| {
                    let numbers: [f32; LINE] =
                        std::array::from_fn(|lane| spikes[(at.lane(lanes) + lane) % LINE].into());
                    get(simd, &numbers, 0)
                },
                line,
            ),
            Values::Numbers(numbers) if input.affine.is_none() && input.activation == Activation::Linear => {
                self.load_pixels(
                    simd,
                    (block, numbers),
                    column,
                    #[inline(always)]
                    |numbers: &[f32; LINE], at: Square| get(simd, numbers, at.lane(lanes)),
                    line,
                )
            }
            Values::Numbers(numbers) => {
                let floor =
                    S::f32s::splat(simd, if input.activation == Activation::Relu { 0.0 } else { f32::MIN });
                self.load_pixels(
                    simd,
                    (block, numbers),
                    column,
                    #[inline(always)]
                    |numbers: &[f32; LINE], at: Square| {
                        let [scale, offset] = input.factors(at.channel, lanes);
                        get(simd, numbers, at.lane(lanes))
                            .mul_add(get(simd, scale, 0), get(simd, offset, 0))
                            .max(floor)
                    },
                    line,
                )
            }
        }
    }

    /// `output` makes a square's vector of a line of the values.
    #[inline(always)]
    fn load_pixels<S: Simd, T, const SIDE: usize>(
        &mut self,
        simd: S,
        (block, values): (&Block, &[T]),
        column: usize,
        output: impl Fn(&[T; LINE], Square) -> S::f32s,
        line: impl Fn([S::f32s; SIDE]) -> [S::f32s; PATCH] + Copy,
    ) {
        let lanes = S::f32s::LEN;
        let shape = block.shape;
        let margin = (SIDE - TILE) / 2;
        let stride = stride(self.columns);
        let data = &mut *self.data;
        let lines = values.as_chunks::<LINE>().0;
        for at in block.squares(lanes) {
            let points = &mut data[at.tile * stride + column + at.channel..][..SPAN + lanes];
            square(
                simd,
                #[inline(always)]
                |y, x| match lines[at.row(shape, margin, y)].get(at.column(shape, margin, x)) {
                    Some(line) => output(line, at),
                    None => S::f32s::splat(simd, 0.0),
                },
                line,
                #[inline(always)]
                |y, x, value| set::<S>(points, (y * PATCH + x) * PLANE, value),
            );
        }
    }

    #[inline(always)]
    fn store_pixels<S: Simd>(&self, simd: S, block: &Block, column: usize, sum: &mut Sum) {
        let lanes = S::f32s::LEN;
        let shape = block.shape;
        let fresh = sum.fresh;
        let stride = stride(self.columns);
        let data = &*self.data;
        let lines = sum.values.as_chunks_mut::<LINE>().0;
        for at in block.squares(lanes) {
            let points = &data[at.tile * stride + column + at.channel..][..SPAN + lanes];
            square(
                simd,
                #[inline(always)]
                |y, x| get(simd, points, (y * PATCH + x) * PLANE),
                #[inline(always)]
                |line| to_tile::<S>(line),
                #[inline(always)]
                |y, x, value| {
                    let Some(line) = lines[at.row(shape, 0, y)].get_mut(at.column(shape, 0, x)) else {
                        return;
                    };
                    let value = if fresh { value } else { value + get(simd, line, at.lane(lanes)) };
                    set::<S>(line, at.lane(lanes), value);
                },
            );
        }
    }
}

/// Of filters.
impl Planes<false> {
    /// Sets the rows and columns from `corner` on.
    pub fn load_filters(&mut self, values: &[f32], filters: Filters, corner: [usize; 2]) {
        dispatch!(level(), simd => self.load_taps(simd, values, filters, corner));
    }

    /// The adjoint of `load_filters`.
    pub fn store_filters(&self, values: &mut [f32], filters: Filters, corner: [usize; 2]) {
        dispatch!(level(), simd => self.store_taps(simd, values, filters, corner));
    }

    #[inline(always)]
    fn load_taps<S: Simd>(&mut self, simd: S, values: &[f32], filters: Filters, corner: [usize; 2]) {
        let plane = self.plane();
        let places = filters.places(S::f32s::LEN, self.columns, corner);
        let data = &mut *self.data;
        for (from, at) in places {
            square(
                simd,
                #[inline(always)]
                |y, x| get(simd, values, from + filters.tap(y, x)),
                #[inline(always)]
                |line| from_filter::<S>(line),
                #[inline(always)]
                |y, x, value| set::<S>(data, (y * PATCH + x) * plane + at, value),
            );
        }
    }

    #[inline(always)]
    fn store_taps<S: Simd>(&self, simd: S, values: &mut [f32], filters: Filters, corner: [usize; 2]) {
        let plane = self.plane();
        let data = &*self.data;
        for (to, at) in filters.places(S::f32s::LEN, self.columns, corner) {
            square(
                simd,
                #[inline(always)]
                |y, x| get(simd, data, (y * PATCH + x) * plane + at),
                #[inline(always)]
                |line| to_filter::<S>(line),
                #[inline(always)]
                |y, x, value| set::<S>(values, to + filters.tap(y, x), value),
            );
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
    /// Where each vector of filters starts among the values, and in a plane of `columns` from `[top, left]` on.
    #[inline(always)]
    fn places(
        self,
        lanes: usize,
        columns: usize,
        [top, left]: [usize; 2],
    ) -> impl Iterator<Item = (usize, usize)> {
        (0..self.rows).flat_map(move |row| {
            (0..self.columns / lanes).map(move |vector| {
                (row * self.row_step + vector * lanes, (top + row) * stride(columns) + left + vector * lanes)
            })
        })
    }

    #[inline(always)]
    fn tap(self, y: usize, x: usize) -> usize {
        self.tap_step * if self.turned { 8 - 3 * y - x } else { 3 * y + x }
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

//! What the cells show of a target, under a given light.

use std::f32::consts::TAU;

use goldeye_numerics::{Matrix, dense_product, vectorised};

use super::light::{Light, level_of};
use crate::front_end::cubic_taps;
use crate::front_end::offset::{Linear, Offset};
use crate::net::Shape;

/// The entry field is tabulated out to this many of its half widths, or pixels, from the axis, and repeats beyond.
const ENTRY_REACH: f32 = 1.6;
const MAX_ENTRY_PIXELS: usize = 256;

/// How a cell is interpolated from the 4 x 4 nodes around the point that it sees.
struct Taps {
    top: usize,
    left: usize,
    down: [f32; 4],
    /// Times the gain and the exit field.
    across: [f32; 4],
}

/// The tables of one light.
pub struct Renderer {
    grid: Shape,
    linear: Linear,
    saturation: f32,
    entry: Option<Matrix>,
    fundamental_rad_per_pixel: f32,
    /// Columns `2 m` and `2 m + 1` are the cosine and the sine of harmonic `m`, at each of the tile's pixels.
    tile_waves: Matrix,
    /// For each pair of such columns.
    transfer: Matrix,
    /// The same waves at the rows of nodes, and transposed at their columns. Nodes are a cell apart.
    row_waves: Matrix,
    column_waves: Matrix,
    taps: Vec<Taps>,
}

/// A renderer's working memory.
pub struct Canvas {
    lit: Matrix,
    shifted_waves: Matrix,
    across: Matrix,
    spectrum: Matrix,
    down: Matrix,
    nodes: Matrix,
}

impl Canvas {
    fn sizes(&self) -> [usize; 4] {
        [self.lit.rows, self.spectrum.rows, self.nodes.rows, self.nodes.columns]
    }
}

impl Renderer {
    /// The middle of the grid is the middle of the region.
    pub fn new(light: &Light, grid: Shape, tile_size: usize) -> Self {
        let fundamental = TAU / light.series.period_pixels;
        let waves = 2 * light.series.harmonics;
        let wave = |index: usize, pixels: f32| {
            let angle = (index / 2) as f32 * fundamental * pixels;
            if index.is_multiple_of(2) { angle.cos() } else { angle.sin() }
        };
        let transfer = |down: usize, across: usize| {
            let [m, n] = [down / 2, across / 2].map(|harmonic| harmonic as f32);
            let both_signs = (1.0 + m.min(1.0)) * (1.0 + n.min(1.0));
            let passed = light.blur.transfer(fundamental * m.hypot(n));
            // Far smaller numbers would have subnormal products, which are slow.
            if passed > 1e-9 { passed * both_signs / light.series.period_pixels.powi(2) } else { 0.0 }
        };

        let spacing = light.lens.linear.scale();
        let reach = (grid.width + grid.height) as f32;
        let seen_node = |cell: usize| {
            let place = Offset::of_cell(cell, grid);
            let seen = light.lens.linear * (place + light.lens.bend_at(place, light.exit.half_width));
            (seen * spacing.recip()).limited(reach)
        };
        let seen: Vec<Offset> = (0..grid.pixels()).map(seen_node).collect();
        let least = |axis: fn(&Offset) -> f32| seen.iter().map(axis).fold(reach, f32::min);
        let first = Offset { x: least(|node| node.x) - 2.0, y: least(|node| node.y) - 2.0 };
        let taps = seen.iter().zip(light.exit.on_grid(grid.height, grid.width)).map(|(&node, exit)| {
            let (left, across) = cubic_taps(node.x - first.x);
            let (top, down) = cubic_taps(node.y - first.y);
            let across = across.map(|tap| tap * exit * light.gain);
            Taps { top: top.max(0) as usize, left: left.max(0) as usize, down, across }
        });
        let taps: Vec<Taps> = taps.collect();
        let nodes = |start: fn(&Taps) -> usize| taps.iter().map(start).max().unwrap_or(0) + 4;

        let entry = (!light.entry.is_even()).then(|| {
            let side =
                2 * ((ENTRY_REACH * light.entry.half_width) as usize).clamp(tile_size, MAX_ENTRY_PIXELS);
            let mut table = Matrix::zeros(side, side);
            table.load(&light.entry.on_grid(side, side));
            table
        });
        Self {
            grid,
            linear: light.lens.linear,
            saturation: light.saturation,
            entry,
            fundamental_rad_per_pixel: fundamental,
            tile_waves: Matrix::from_fn(tile_size, waves, |pixel, index| {
                wave(index, pixel as f32 - (tile_size - 1) as f32 / 2.0)
            }),
            transfer: Matrix::from_fn(waves, waves, transfer),
            row_waves: Matrix::from_fn(nodes(|taps| taps.top), waves, |row, index| {
                wave(index, (first.y + row as f32) * spacing)
            }),
            column_waves: Matrix::from_fn(waves, nodes(|taps| taps.left), |index, column| {
                wave(index, (first.x + column as f32) * spacing)
            }),
            taps,
        }
    }

    pub fn canvas(&self) -> Canvas {
        let [tile_size, waves, rows, columns] = self.sizes();
        Canvas {
            lit: Matrix::zeros(tile_size, tile_size),
            shifted_waves: Matrix::zeros(tile_size, waves),
            across: Matrix::zeros(tile_size, waves),
            spectrum: Matrix::zeros(waves, waves),
            down: Matrix::zeros(waves, columns),
            nodes: Matrix::zeros(rows, columns),
        }
    }

    fn sizes(&self) -> [usize; 4] {
        [self.tile_waves.rows, self.transfer.rows, self.row_waves.rows, self.column_waves.columns]
    }

    pub fn multiply_accumulates(&self) -> usize {
        let [tile_size, waves, rows, columns] = self.sizes();
        tile_size * waves * (tile_size + waves + 4) + waves * columns * (waves + rows) + 20 * self.taps.len()
    }

    /// The level in each cell, by rows, of a tile whose centre is at `offset` from the middle. It allocates only if
    /// the canvas is another renderer's.
    pub fn level(&self, canvas: &mut Canvas, tile: &[f32], offset: Offset, out: &mut [f32]) {
        self.light(canvas, tile, offset, out);
        let saturation = self.saturation;
        vectorised!(out.iter_mut().for_each(|cell| *cell = level_of(*cell, saturation)));
    }

    /// The same, in new memory.
    pub fn image(&self, tile: &[f32], offset: Offset) -> Matrix {
        let mut levels = vec![0.0; self.grid.pixels()];
        self.level(&mut self.canvas(), tile, offset, &mut levels);
        let mut image = Matrix::zeros(self.grid.height, self.grid.width);
        image.load(&levels);
        image
    }

    /// The light, before the pixels take its logarithm. It is linear in the tile.
    pub fn light(&self, canvas: &mut Canvas, tile: &[f32], offset: Offset, out: &mut [f32]) {
        if canvas.sizes() != self.sizes() {
            *canvas = self.canvas();
        }
        let Canvas { lit, shifted_waves, across, spectrum, down, nodes } = canvas;
        let centre = self.linear * offset;
        lit.load(tile);
        if let Some(entry) = &self.entry {
            vectorised!(illuminate(lit, entry, centre));
        }
        vectorised!(self.shift_waves(centre.x, shifted_waves));
        dense_product(lit.view(), shifted_waves, across, false);
        vectorised!(self.shift_waves(centre.y, shifted_waves));
        dense_product(shifted_waves.view().transposed(), across, spectrum, false);
        vectorised!(
            spectrum
                .data
                .iter_mut()
                .zip(self.transfer.data.iter())
                .for_each(|(term, passed)| *term *= passed)
        );
        dense_product(spectrum.view(), &self.column_waves, down, false);
        dense_product(self.row_waves.view(), down, nodes, false);

        let stride = nodes.stride();
        let nodes = &*nodes.data;
        vectorised!(for (cell, taps) in out[..self.grid.pixels()].iter_mut().zip(&self.taps) {
            let corner = &nodes[taps.top * stride + taps.left..][..3 * stride + 4];
            let mut columns = [0.0; 4];
            for (row, weight) in taps.down.iter().enumerate() {
                let row = &corner[row * stride..][..4];
                (0..4).for_each(|column| columns[column] += weight * row[column]);
            }
            let [a, b, c, d] = std::array::from_fn(|column| columns[column] * taps.across[column]);
            *cell = (a + c) + (b + d);
        });
    }

    /// The waves at the pixels of a tile whose centre is at `pixels`, by the addition theorems.
    #[inline(always)]
    fn shift_waves(&self, pixels: f32, out: &mut Matrix) {
        let (step_sin, step_cos) = f64::from(self.fundamental_rad_per_pixel * pixels).sin_cos();
        let mut turns = [[1.0, 0.0]; super::light::MAX_HARMONICS];
        let mut turn = [1.0, 0.0];
        for slot in &mut turns[..out.columns / 2] {
            *slot = turn.map(|part| part as f32);
            turn = [turn[0] * step_cos - turn[1] * step_sin, turn[1] * step_cos + turn[0] * step_sin];
        }
        for pixel in 0..out.rows {
            let waves = self.tile_waves.row(pixel).as_chunks::<2>().0;
            for ((out, [cos, sin]), [by_cos, by_sin]) in
                out.row_mut(pixel).as_chunks_mut().0.iter_mut().zip(waves).zip(&turns)
            {
                *out = [cos * by_cos - sin * by_sin, sin * by_cos + cos * by_sin];
            }
        }
    }
}

/// Multiplies a tile by the entry field where it lies.
#[inline(always)]
fn illuminate(tile: &mut Matrix, entry: &Matrix, centre: Offset) {
    let size = tile.rows;
    let middle = (entry.rows - size) as f32 / 2.0;
    let Offset { x, y } = centre.limited(middle - 1.0) + Offset { x: middle, y: middle };
    let [left, top] = [x as usize, y as usize];
    let [right_share, lower_share] = [x.fract(), y.fract()];
    for row in 0..size {
        let upper = &entry.row(top + row)[left..][..=size];
        let lower = &entry.row(top + row + 1)[left..][..=size];
        let between = |column: usize| upper[column] + lower_share * (lower[column] - upper[column]);
        for (column, pixel) in tile.row_mut(row)[..size].iter_mut().enumerate() {
            *pixel *= between(column) + right_share * (between(column + 1) - between(column));
        }
    }
}

#[cfg(test)]
mod tests {
    use goldeye_numerics::TILE;
    use rand::prelude::*;

    use super::super::light::{Blur, Field, Lens, Series, light_of};
    use super::*;

    /// A Gaussian blur can be summed directly, pixel by pixel.
    #[test]
    fn matches_a_direct_sum_over_the_tile() {
        let mut rng = StdRng::seed_from_u64(5);
        for _ in 0..6 {
            let grid =
                Shape { height: rng.random_range(20..33), width: rng.random_range(20..33), channels: 1 };
            let mut up_to = |most: f32| rng.random_range(-most..most);
            let mut field = |half_width| Field {
                half_width,
                quadratic: [0.1, -0.2, -0.5, 0.1, -0.4].map(|term| term + up_to(0.1)),
                knots: vec![],
            };
            let [entry, exit] = [field(25.0), field(16.0)];
            let light = Light {
                blur: Blur { width_pixels: 6.0, tails: 300.0, shape: [0.0; 3] },
                entry,
                exit,
                lens: Lens {
                    linear: Linear::turning(up_to(3.0), up_to(1.0) < 0.0) * 2.0,
                    bend: [(); 7].map(|()| Offset { x: up_to(0.02), y: up_to(0.02) }),
                },
                gain: 8.0,
                saturation: 2.0,
                series: Series { period_pixels: 100.0, harmonics: 16 },
            };
            let offset = Offset { x: up_to(4.0), y: up_to(4.0) };
            let tile: Vec<f32> = (0..TILE * TILE).map(|_| f32::from(rng.random_bool(0.2))).collect();
            let renderer = Renderer::new(&light, grid, TILE);
            let mut levels = vec![0.0; grid.pixels()];
            renderer.level(&mut renderer.canvas(), &tile, offset, &mut levels);

            let factor = |field: &Field, at: Offset| {
                let Offset { x, y } = at * field.half_width.recip();
                field.quadratic.iter().zip([x, y, x * x, x * y, y * y]).map(|(a, b)| a * b).sum::<f32>().exp()
            };
            for (cell, level) in levels.into_iter().enumerate() {
                let place = Offset::of_cell(cell, grid);
                let seen = light.lens.linear * (place + light.lens.bend_at(place, 16.0));
                let from_pixel = |(pixel, lit): (usize, &f32)| {
                    let at = light.lens.linear * offset
                        + Offset::of_cell(pixel, Shape { height: TILE, width: TILE, channels: 1 });
                    lit * factor(&light.entry, at) * (-(seen - at).length().powi(2) / 72.0).exp()
                        / (TAU * 36.0)
                };
                let plain =
                    8.0 * factor(&light.exit, place) * tile.iter().enumerate().map(from_pixel).sum::<f32>();
                assert!((level - (2.0 * plain).ln_1p() / 2.0).abs() < 2e-3, "{level} for a light of {plain}");
                assert!((light_of(level, 2.0) - plain).abs() < 5e-3);
            }
        }
    }
}

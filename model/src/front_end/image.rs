//! Vector arithmetic on whole images. Nothing is fused, so every processor gives the same bits.

use fearless_simd::f32x16;
use fearless_simd::prelude::*;
use goldeye_numerics::Matrix;

use super::offset::Offset;

pub(super) const LANES: usize = 16;

/// The vector that starts at `index`, a multiple of `LANES`.
#[inline(always)]
pub(super) fn at<S: Simd>(simd: S, values: &[f32], index: usize) -> f32x16<S> {
    f32x16::load_array_ref(simd, &values.as_chunks().0[index / LANES])
}

#[inline(always)]
pub(super) fn put<S: Simd>(values: &mut [f32], index: usize, vector: f32x16<S>) {
    vector.store_array(&mut values.as_chunks_mut().0[index / LANES]);
}

#[inline(always)]
pub(super) fn add<S: Simd>(simd: S, values: &mut [f32], index: usize, vector: f32x16<S>) {
    put(values, index, at(simd, values, index) + vector);
}

/// Where each vector of an image starts.
#[inline(always)]
pub(super) fn vectors(values: &[f32]) -> impl Iterator<Item = usize> + use<> {
    (0..values.len() / LANES).map(|vector| vector * LANES)
}

#[inline(always)]
fn total<S: Simd>(vector: f32x16<S>) -> f32 {
    let mut lanes = [0.0; LANES];
    vector.store_slice(&mut lanes);
    let quarters: [f32; 4] =
        std::array::from_fn(|i| (lanes[i] + lanes[i + 8]) + (lanes[i + 4] + lanes[i + 12]));
    (quarters[0] + quarters[2]) + (quarters[1] + quarters[3])
}

/// For an image that was moved by `offset`: 1 where it came from inside, falling to 0 at the edge and in the padding.
#[inline(always)]
pub(super) fn cover<S: Simd>(simd: S, Offset { x: dx, y: dy }: Offset, out: &mut Matrix) {
    let width = out.columns as f32;
    let height = out.rows as f32;
    let stride = out.stride();
    let lanes: [f32; LANES] = std::array::from_fn(|lane| lane as f32);
    for first in (0..stride).step_by(LANES) {
        let x = at(simd, &lanes, 0) + first as f32;
        let across = (x + dx).min(-(x + dx) + (width - 1.0)).min(-x + width).max(0.0).min(1.0);
        for (y, row) in out.data.chunks_exact_mut(stride).enumerate() {
            let y = y as f32 + dy;
            put(row, first, across * y.min(height - 1.0 - y).clamp(0.0, 1.0));
        }
    }
}

/// The slopes of an image along x and y, by central differences. They are 0 on the rim.
pub(super) struct Slopes {
    interior: Matrix,
    along_x: Matrix,
    along_y: Matrix,
}

impl Slopes {
    pub fn new(height: usize, width: usize) -> Self {
        let inside = |at, side| (1..side - 1).contains(&at);
        Self {
            interior: Matrix::from_fn(height, width, |y, x| f32::from(inside(y, height) && inside(x, width))),
            along_x: Matrix::zeros(height, width),
            along_y: Matrix::zeros(height, width),
        }
    }

    /// Both are multiplied by `weight`.
    #[inline(always)]
    pub fn of<S: Simd>(&mut self, simd: S, image: &Matrix, weight: &[f32]) -> [&[f32]; 2] {
        let stride = image.stride();
        let [image, interior] = [&*image.data, &*self.interior.data];
        let [along_x, along_y] = [&mut *self.along_x.data, &mut *self.along_y.data];
        for i in vectors(&image[2 * stride..]).map(|i| i + stride) {
            let weight = at(simd, weight, i) * at(simd, interior, i) * 0.5;
            put(along_x, i, (at(simd, &image[1..], i) - at(simd, &image[LANES - 1..], i - LANES)) * weight);
            put(along_y, i, (at(simd, image, i + stride) - at(simd, image, i - stride)) * weight);
        }
        [along_x, along_y]
    }
}

/// The normal equations of a least-squares fit of the last image by the others, as a symmetric matrix.
///
/// The images, whose rows are `stride` apart, are first summed over bands of `band` rows. That keeps what is smooth,
/// and thins the noise, whose square would bias the fit.
#[inline(always)]
pub(super) fn products<S: Simd, const N: usize>(
    simd: S,
    images: [&[f32]; N],
    stride: usize,
    band: usize,
) -> [[f32; N]; N] {
    let zero = f32x16::splat(simd, 0.0);
    let len = images[0].len();
    let mut sums = [[zero; N]; N];
    for top in (0..len).step_by(band * stride) {
        for first in (top..top + stride).step_by(LANES) {
            let mut values = [zero; N];
            for i in (first..len.min(top + band * stride)).step_by(stride) {
                for (value, image) in values.iter_mut().zip(images) {
                    *value += at(simd, image, i);
                }
            }
            for row in 0..N {
                for column in row..N {
                    sums[row][column] += values[row] * values[column];
                }
            }
        }
    }
    let mut matrix = [[0.0; N]; N];
    for row in 0..N {
        for column in row..N {
            matrix[row][column] = total(sums[row][column]) / band as f32;
            matrix[column][row] = matrix[row][column];
        }
    }
    matrix
}

/// Solves `[[a, b], [b, d]] x = right`. It gives 0 unless the matrix is positive definite.
pub(super) fn solve([a, b, d]: [f32; 3], [u, v]: [f32; 2]) -> [f32; 2] {
    let determinant = a * d - b * b;
    let x = [(d * u - b * v) / determinant, (a * v - b * u) / determinant];
    if a > 0.0 && determinant > 0.0 && (x[0] + x[1]).is_finite() { x } else { [0.0; 2] }
}

/// Of the normal equations of two unknowns that come after two others, those that hold whatever the others are.
pub(super) fn eliminate(sums: &[[f32; 5]; 5], damping: f32) -> [[f32; 3]; 2] {
    [2, 3].map(|row| {
        let [x, y] =
            solve([sums[0][0] + damping, sums[0][1], sums[1][1] + damping], [sums[row][0], sums[row][1]]);
        [2, 3, 4].map(|column| sums[row][column] - x * sums[0][column] - y * sums[1][column])
    })
}

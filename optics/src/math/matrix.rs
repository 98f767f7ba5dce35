//! Padded matrices and their product.
//!
//! The model crate has a product too. This one is apart so that the bench depends on no network, and so that tuning
//! the trainer's order of summation can never change what a seed simulates.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use super::LANES;

/// A row-major matrix whose width is a multiple of [`LANES`].
pub struct Matrix {
    pub values: Vec<f32>,
    pub width: usize,
}

impl Matrix {
    /// Zeros, with at least `width` columns.
    pub fn zeros(height: usize, width: usize) -> Self {
        let width = width.next_multiple_of(LANES);
        Self { values: vec![0.0; height * width], width }
    }

    /// The padding columns stay zero.
    pub fn from_fn(height: usize, width: usize, value: impl Fn(usize, usize) -> f64) -> Self {
        let mut matrix = Self::zeros(height, width);
        for (row, cells) in matrix.values.chunks_exact_mut(matrix.width).enumerate() {
            cells[..width]
                .iter_mut()
                .enumerate()
                .for_each(|(column, cell)| *cell = value(row, column) as f32);
        }
        matrix
    }

    /// Becomes `transpose(a) b`, summed over the rows that both have.
    pub fn set_product(&mut self, a: &Self, b: &Self) {
        self.width = b.width;
        self.values.resize(a.width * b.width, 0.0);
        dispatch!(Level::new(), simd => product(simd, a, b, &mut self.values));
    }
}

/// Each tile keeps its sums in registers, of which AVX-512 has 32 and the others 16.
#[inline(always)]
fn product<S: Simd>(simd: S, a: &Matrix, b: &Matrix, out: &mut [f32]) {
    let mut column = 0;
    while column < b.width {
        column += match (S::f32s::LEN, (b.width - column) / S::f32s::LEN) {
            (LANES, 3 | 5..) => panel::<S, 8, 3>(simd, a, b, column, out),
            (LANES, 2 | 4) => panel::<S, 8, 2>(simd, a, b, column, out),
            (_, 2..) => panel::<S, 4, 2>(simd, a, b, column, out),
            _ => panel::<S, 8, 1>(simd, a, b, column, out),
        };
    }
}

/// Works out `VECTORS` vectors of every row from `column` on, and returns how many columns that is.
#[inline(always)]
fn panel<S: Simd, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    a: &Matrix,
    b: &Matrix,
    column: usize,
    out: &mut [f32],
) -> usize {
    let lanes = S::f32s::LEN;
    for (band, rows) in out.chunks_exact_mut(ROWS * b.width).enumerate() {
        let mut sums = [[S::f32s::splat(simd, 0.0); VECTORS]; ROWS];
        for (a, b) in a.values.chunks_exact(a.width).zip(b.values.chunks_exact(b.width)) {
            let vectors = &b[column..][..VECTORS * lanes];
            for (sums, &factor) in sums.iter_mut().zip(&a[band * ROWS..][..ROWS]) {
                for (sum, vector) in sums.iter_mut().zip(vectors.chunks_exact(lanes)) {
                    *sum = S::f32s::from_slice(simd, vector).mul_add(S::f32s::splat(simd, factor), *sum);
                }
            }
        }
        for (row, sums) in sums.into_iter().enumerate() {
            let slots = rows[row * b.width + column..][..VECTORS * lanes].chunks_exact_mut(lanes);
            for (sum, slots) in sums.into_iter().zip(slots) {
                sum.store_slice(slots);
            }
        }
    }
    VECTORS * lanes
}

//! Vector arithmetic: a logarithm, normal noise and a matrix product.
//!
//! Noise is drawn 16 lanes at a time on every processor, so that a seed means the same everywhere.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_PI_2, LN_2};

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16, i32x16, u32x16};
use rand::Rng;

/// The lanes of a vector. Images and matrices are padded to a multiple of it.
pub const LANES: usize = 16;

/// The natural logarithm of a positive normal number, to about 1e-5.
#[inline(always)]
pub fn ln<S: Simd>(x: f32x16<S>) -> f32x16<S> {
    // x = 2^exponent (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
    let bits: i32x16<S> = x.bitcast();
    let exponent = (bits - FRAC_1_SQRT_2.to_bits() as i32) >> 23;
    let f = (bits - (exponent << 23)).bitcast::<f32x16<S>>() - 1.0;
    // A Chebyshev fit of ln(1 + f) / f.
    let ratio = polynomial(f, [-0.14021623, 0.21965708, -0.25433356, 0.33265907, -0.4998948, 1.0000037]);
    exponent.to_float::<f32x16<S>>().mul_add(LN_2, f * ratio)
}

/// The cosine of an angle in whole turns, to about 1e-5.
#[inline(always)]
pub fn cos_turns<S: Simd>(turns: f32x16<S>) -> f32x16<S> {
    // cos a = sin(pi / 2 - |a|), for a within half a turn of zero.
    let angle = (turns - (turns + 0.5).floor()).abs().mul_add(-4.0 * FRAC_PI_2, FRAC_PI_2);
    angle * polynomial(angle * angle, [1.0 / 362_880.0, -1.0 / 5040.0, 1.0 / 120.0, -1.0 / 6.0, 1.0])
}

/// Horner's rule, with the highest power first.
#[inline(always)]
fn polynomial<S: Simd, const N: usize>(x: f32x16<S>, coefficients: [f32; N]) -> f32x16<S> {
    let mut sum = f32x16::splat(x.simd, coefficients[0]);
    for &coefficient in &coefficients[1..] {
        sum = sum.mul_add(x, coefficient);
    }
    sum
}

/// Standard normal noise from one xoshiro128+ generator in each lane.
pub struct Noise {
    state: [[u32; LANES]; 4],
}

impl Noise {
    pub fn new(rng: &mut impl Rng) -> Self {
        Self { state: rng.random() }
    }

    /// Fills `values`, whose length is a multiple of `2 * LANES`.
    pub fn fill(&mut self, values: &mut [f32]) {
        dispatch!(Level::new(), simd => self.fill_with(simd, values));
    }

    /// The Box-Muller transform. The angle covers half a turn, and a spare bit mirrors it.
    #[inline(always)]
    fn fill_with<S: Simd>(&mut self, simd: S, values: &mut [f32]) {
        let [a, b, c, d] = &self.state;
        let load = u32x16::load_array_ref;
        let mut state = [load(simd, a), load(simd, b), load(simd, c), load(simd, d)];
        for pair in values.chunks_exact_mut(2 * LANES) {
            let (first, second) = (next(&mut state), next(&mut state));
            let radius = (ln(unit(first)) * -2.0).max(0.0).sqrt();
            let angle = unit(second << 1).mul_add(2.0 * FRAC_PI_2, -FRAC_PI_2);
            let square = angle * angle;
            let sine = angle * polynomial(square, [-1.0 / 5040.0, 1.0 / 120.0, -1.0 / 6.0, 1.0]);
            let cosine = polynomial(square, [1.0 / 40320.0, -1.0 / 720.0, 1.0 / 24.0, -0.5, 1.0]);
            let mirrored = f32x16::from_bits(cosine.to_bits() ^ (second & 0x8000_0000));
            (radius * sine).store_slice(&mut pair[..LANES]);
            (radius * mirrored).store_slice(&mut pair[LANES..]);
        }
        for (saved, lanes) in self.state.iter_mut().zip(state) {
            lanes.store_array(saved);
        }
    }
}

#[inline(always)]
fn next<S: Simd>([a, b, c, d]: &mut [u32x16<S>; 4]) -> u32x16<S> {
    let (result, shifted) = (*a + *d, *b << 9);
    *c ^= *a;
    *d ^= *b;
    *b ^= *c;
    *a ^= *d;
    *c ^= shifted;
    *d = (*d << 11) | (*d >> 21);
    result
}

/// The top 23 bits as a number above 0 and up to 1.
#[inline(always)]
fn unit<S: Simd>(bits: u32x16<S>) -> f32x16<S> {
    -f32x16::from_bits((bits >> 9) | 1f32.to_bits()) + 2.0
}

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

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::SmallRng;

    use super::*;

    #[test]
    fn the_logarithm_matches_the_library() {
        for x in (-3000..3000).map(|step| 1.007f32.powi(step)) {
            let ours = dispatch!(Level::new(), simd => ln(f32x16::splat(simd, x))[0]);
            assert!((ours - x.ln()).abs() < 1e-5, "ln {x} = {ours}");
        }
    }

    #[test]
    fn noise_is_normal_and_white() {
        let mut values = vec![0.0; 1 << 20];
        Noise::new(&mut SmallRng::seed_from_u64(1)).fill(&mut values);
        let count = values.len() as f64;
        for (power, expected, error) in [(1, 0.0, 0.004), (2, 1.0, 0.006), (3, 0.0, 0.015), (4, 3.0, 0.04)] {
            let moment = values.iter().map(|&value| f64::from(value).powi(power)).sum::<f64>() / count;
            assert!((moment - expected).abs() < error, "moment {power} is {moment}");
        }
        for lag in [1, LANES, 2 * LANES, 128] {
            let sum: f64 = values.iter().zip(&values[lag..]).map(|(a, b)| f64::from(a * b)).sum();
            assert!((sum / count).abs() < 0.004, "lag {lag}");
        }
    }
}

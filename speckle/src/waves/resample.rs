//! Filters a square of samples onto another grid.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f32x16};
use goldeye_numerics::{Matrix, level};
use goldeye_optics::math::LANES;

/// For each output along an axis, its first input and the weights from there on.
pub struct Filter(Vec<(usize, Vec<f32>)>);

impl Filter {
    /// Output `i` lies at `place(i)` among the inputs, and weighs each within `reach` by `kernel(distance)`.
    pub fn new(
        inputs: usize,
        outputs: Range<usize>,
        place: impl Fn(f64) -> f64,
        reach: f64,
        kernel: impl Fn(f64) -> f64,
    ) -> Self {
        let taps = |output| {
            let centre = place(output as f64);
            let near = (centre - reach).ceil() as usize..((centre + reach + 1.0) as usize).min(inputs);
            (near.start, near.map(|input| kernel(input as f64 - centre) as f32).collect())
        };
        Self(outputs.map(taps).collect())
    }

    /// Filters down the columns and transposes, so that a second call does the other axis.
    pub fn apply(&self, input: &Matrix) -> Matrix {
        let mut output = Matrix::zeros(input.stride(), self.0.len());
        dispatch!(level(), simd => self.apply_with(simd, input, &mut output));
        output
    }

    #[inline(always)]
    fn apply_with<S: Simd>(&self, simd: S, input: &Matrix, output: &mut Matrix) {
        let stride = output.stride();
        for (band, rows) in output.data.chunks_exact_mut(LANES * stride).enumerate() {
            for (index, (first, weights)) in self.0.iter().enumerate() {
                let mut sum = f32x16::splat(simd, 0.0);
                for (row, &weight) in (*first..).zip(weights) {
                    let values = &input.data[row * input.stride() + band * LANES..][..LANES];
                    sum = f32x16::from_slice(simd, values).mul_add(weight, sum);
                }
                for lane in 0..LANES {
                    rows[lane * stride + index] = sum[lane];
                }
            }
        }
    }
}

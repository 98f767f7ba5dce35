//! Moves an image by a fraction of a cell, with cubic interpolation and repeated edges.

use fearless_simd::prelude::*;

use crate::math::{Aligned, Matrix, padded};

pub(super) struct Shifter {
    /// The image moved vertically, with `margin` columns on either side.
    rows: Aligned<f32>,
    margin: usize,
}

/// The whole part of `offset`, less one, and the Catmull-Rom weights of the four samples from there.
#[inline(always)]
pub(crate) fn cubic_taps(offset: f32) -> (isize, [f32; 4]) {
    let (whole, t) = (offset.floor(), offset - offset.floor());
    let weights = [
        ((-0.5 * t + 1.0) * t - 0.5) * t,
        (1.5 * t - 2.5) * t * t + 1.0,
        ((-1.5 * t + 2.0) * t + 0.5) * t,
        (0.5 * t - 0.5) * t * t,
    ];
    (whole as isize - 1, weights)
}

/// Not fused, so that every processor gives the same bits.
#[inline(always)]
fn blend<S: Simd>(simd: S, [a, b, c, d]: [&[f32]; 4], weights: [f32; 4]) -> S::f32s {
    let lanes = S::f32s::LEN;
    (S::f32s::from_slice(simd, &a[..lanes]) * weights[0]
        + S::f32s::from_slice(simd, &b[..lanes]) * weights[1])
        + (S::f32s::from_slice(simd, &c[..lanes]) * weights[2]
            + S::f32s::from_slice(simd, &d[..lanes]) * weights[3])
}

impl Shifter {
    pub fn new(height: usize, width: usize) -> Self {
        let margin = padded(width / 2 + 4);
        Self { rows: Aligned::zeros(height * (padded(width) + 2 * margin)), margin }
    }

    /// `out(x, y) = image(x + dx, y + dy)`, for a `dx` of up to half the width.
    #[inline(always)]
    pub fn shift<S: Simd>(&mut self, simd: S, image: &Matrix, [dx, dy]: [f32; 2], out: &mut Matrix) {
        let (lanes, stride, width, margin) = (S::f32s::LEN, image.stride(), image.columns, self.margin);
        let ((left, across), (top, down)) = (cubic_taps(dx), cubic_taps(dy));
        let (pixels, reach) = (&*image.data, left.unsigned_abs() + 3);
        for (y, row) in self.rows.chunks_exact_mut(stride + 2 * margin).enumerate() {
            let start =
                |tap: isize| (y as isize + top + tap).clamp(0, image.rows as isize - 1) as usize * stride;
            let (a, b, c, d) = (start(0), start(1), start(2), start(3));
            for x in (0..width).step_by(lanes) {
                let sources = [&pixels[a + x..], &pixels[b + x..], &pixels[c + x..], &pixels[d + x..]];
                blend(simd, sources, down).store_slice(&mut row[margin + x..][..lanes]);
            }
            let (first, last) =
                (S::f32s::splat(simd, row[margin]), S::f32s::splat(simd, row[margin + width - 1]));
            for x in (0..reach.min(margin)).step_by(lanes) {
                first.store_slice(&mut row[margin - lanes - x..][..lanes]);
                last.store_slice(&mut row[margin + width + x..][..lanes]);
            }
        }
        for (row, out) in self.rows.chunks_exact(stride + 2 * margin).zip(out.data.chunks_exact_mut(stride)) {
            for x in (0..width).step_by(lanes) {
                let row = &row[(margin + x).wrapping_add_signed(left)..][..lanes + 3];
                blend(simd, [row, &row[1..], &row[2..], &row[3..]], across)
                    .store_slice(&mut out[x..][..lanes]);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use fearless_simd::dispatch;
    use rand::prelude::*;

    use super::*;

    #[test]
    fn matches_a_plain_interpolation_at_every_size_and_offset() {
        let mut rng = StdRng::seed_from_u64(3);
        for (_, level) in crate::math::levels() {
            for _ in 0..100 {
                let (height, width) = (rng.random_range(4..40), rng.random_range(4..=64));
                let image = Matrix::from_fn(height, width, |_, _| rng.random());
                let offset = [width, height]
                    .map(|side| rng.random_range(-0.7..0.7_f32).clamp(-0.5, 0.5) * side as f32);
                let mut out = Matrix::zeros(height, width);
                dispatch!(level, simd => Shifter::new(height, width).shift(simd, &image, offset, &mut out));

                let ((left, across), (top, down)) = (cubic_taps(offset[0]), cubic_taps(offset[1]));
                let clamped = |at: usize, by: isize, side: usize| at.saturating_add_signed(by).min(side - 1);
                for (y, x) in (0..height * width).map(|index| (index / width, index % width)) {
                    let tap = |i: usize, j: usize| {
                        down[i]
                            * across[j]
                            * image.row(clamped(y, top + i as isize, height))
                                [clamped(x, left + j as isize, width)]
                    };
                    assert!((out.row(y)[x] - (0..16).map(|n| tap(n / 4, n % 4)).sum::<f32>()).abs() < 1e-5);
                }
            }
        }
    }
}

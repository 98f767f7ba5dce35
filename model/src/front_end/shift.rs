//! Moves an image by a fraction of a cell, with cubic interpolation and repeated edges.

use fearless_simd::f32x16;
use fearless_simd::prelude::*;
use goldeye_numerics::{Aligned, Matrix, padded};

use super::image::LANES;
use super::offset::Offset;

pub(super) struct Shifter {
    /// The image moved vertically, with `margin` columns on either side.
    rows: Aligned<f32>,
    margin: usize,
}

/// The whole part of `offset`, less one, and the Catmull-Rom weights of the four samples from there.
#[inline(always)]
pub fn cubic_taps(offset: f32) -> (isize, [f32; 4]) {
    let whole = offset.floor();
    let t = offset - whole;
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
fn blend<S: Simd>(simd: S, [a, b, c, d]: [&[f32]; 4], weights: [f32; 4], out: &mut [f32]) {
    let sources =
        (a.as_chunks().0.iter().zip(b.as_chunks().0)).zip(c.as_chunks().0.iter().zip(d.as_chunks().0));
    for (out, ((a, b), (c, d))) in out.as_chunks_mut().0.iter_mut().zip(sources) {
        let near =
            f32x16::load_array_ref(simd, a) * weights[0] + f32x16::load_array_ref(simd, b) * weights[1];
        let far = f32x16::load_array_ref(simd, c) * weights[2] + f32x16::load_array_ref(simd, d) * weights[3];
        (near + far).store_array(out);
    }
}

impl Shifter {
    pub fn new(height: usize, width: usize) -> Self {
        let margin = padded(width / 2 + 4);
        Self { rows: Aligned::zeros(height * (padded(width) + 2 * margin)), margin }
    }

    /// `out(point) = image(point + offset)`, for an offset of up to half the width.
    #[inline(always)]
    pub fn shift<S: Simd>(&mut self, simd: S, image: &Matrix, offset: Offset, out: &mut Matrix) {
        // With a constant stride, the loops along a row unroll.
        match image.stride() {
            32 => self.shift_rows(simd, 32, image, offset, out),
            stride => self.shift_rows(simd, stride, image, offset, out),
        }
    }

    #[inline(always)]
    fn shift_rows<S: Simd>(
        &mut self,
        simd: S,
        stride: usize,
        image: &Matrix,
        offset: Offset,
        out: &mut Matrix,
    ) {
        let width = image.columns;
        let margin = self.margin;
        let pixels = &*image.data;
        let (left, across) = cubic_taps(offset.x);
        let (top, down) = cubic_taps(offset.y);
        let source = |y: isize| &pixels[y.max(0).min(image.rows as isize - 1) as usize * stride..][..stride];
        let mut sources = [source(top), source(top), source(top + 1), source(top + 2)];
        let reach = left.unsigned_abs() + 3;
        for (y, row) in (top + 3..).zip(self.rows.chunks_exact_mut(stride + 2 * margin)) {
            sources = [sources[1], sources[2], sources[3], source(y)];
            blend(simd, sources, down, &mut row[margin..][..stride]);
            let first = row[margin];
            let last = row[margin + width - 1];
            for x in (0..reach.min(margin)).step_by(LANES) {
                f32x16::splat(simd, first).store_slice(&mut row[margin - LANES - x..][..LANES]);
                f32x16::splat(simd, last).store_slice(&mut row[margin + width + x..][..LANES]);
            }
        }
        for (row, out) in self.rows.chunks_exact(stride + 2 * margin).zip(out.data.chunks_exact_mut(stride)) {
            let row = &row[margin.wrapping_add_signed(left)..][..stride + 3];
            blend(simd, [row, &row[1..], &row[2..], &row[3..]], across, out);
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
        for (_, level) in goldeye_numerics::levels() {
            for _ in 0..100 {
                let height = rng.random_range(4..40);
                let width = rng.random_range(4..=64);
                let image = Matrix::from_fn(height, width, |_, _| rng.random());
                let [x, y] = [width, height]
                    .map(|side| rng.random_range(-0.7..0.7_f32).clamp(-0.5, 0.5) * side as f32);
                let offset = Offset { x, y };
                let mut out = Matrix::zeros(height, width);
                dispatch!(level, simd => Shifter::new(height, width).shift(simd, &image, offset, &mut out));

                let (left, across) = cubic_taps(offset.x);
                let (top, down) = cubic_taps(offset.y);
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

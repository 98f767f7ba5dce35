//! From the pupil to the camera: a Fourier transform as matrix products, for just the samples of the window.
//!
//! Both grids are symmetric about the axis. The parts of a field that are even and odd along an axis then need
//! only a real cosine or sine matrix of half the side, which is a quarter of the work.

use std::array;
use std::f64::consts::TAU;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16};

use super::Setup;
use crate::math::{LANES, Matrix};

/// A complex field as `[below or above the axis][right or left of it][real or imaginary]`, each matrix running
/// from the axis outwards. Once folded, the first two indices mean even or odd instead.
pub type Quadrants = [[[Matrix; 2]; 2]; 2];

/// A field without samples, to be the result of products.
pub fn empty() -> Quadrants {
    array::from_fn(|_| array::from_fn(|_| array::from_fn(|_| Matrix::zeros(0, 1))))
}

pub struct FarField {
    /// The cosines and the sines, with a row for each sample of the pupil.
    waves: [Matrix; 2],
    size: usize,
    samples_per_pixel: usize,
}

impl FarField {
    pub fn new(setup: &Setup, half: usize) -> Self {
        let (size, samples_per_pixel) = (setup.size, setup.samples_per_pixel());
        let pitches = setup.pupil_pitch_um() * setup.frame_pixel_um() / samples_per_pixel as f64;
        let turn = TAU * pitches / setup.fresnel_areas()[1];
        let waves = [f64::cos, f64::sin].map(|wave| {
            let value = |x: usize, u: usize| wave(turn * (x as f64 + 0.5) * (u as f64 + 0.5));
            Matrix::from_fn(half, size * samples_per_pixel / 2, value)
        });
        Self { waves, size, samples_per_pixel }
    }

    /// The mean of `|transform of (field x pupil)|^2` over each pixel. It uses up `field`.
    pub fn frame(&self, field: &mut Quadrants, pupil: &Quadrants) -> Vec<f32> {
        dispatch!(Level::new(), simd => fold(simd, field, pupil));
        let mut halfway = Matrix::zeros(0, 1);
        for (along_y, field) in self.waves.iter().zip(field.iter_mut()) {
            for (along_x, parts) in self.waves.iter().zip(field) {
                for part in parts {
                    halfway.set_product(part, along_y);
                    part.set_product(&halfway, along_x);
                }
            }
        }
        let (size, samples) = (self.size, self.samples_per_pixel);
        let (half, width) = (size * samples / 2, self.waves[0].width);
        let mut sums = vec![0.0; size * 2 * width];
        dispatch!(Level::new(), simd => self.unfold(simd, field, &mut sums));
        let (mut frame, mut line) = (Vec::with_capacity(size * size), Vec::new());
        for sums in sums.chunks_exact(2 * width) {
            line.clear();
            line.extend(sums[width..][..half].iter().rev().chain(&sums[..half]));
            let mean = |pixel: &[f32]| pixel.iter().sum::<f32>() / (samples * samples) as f32;
            frame.extend(line.chunks_exact(samples).map(mean));
        }
        frame
    }

    /// Adds each sample's intensity to its row of pixels in `sums`: the right half, and then the left.
    #[inline(always)]
    fn unfold<S: Simd>(&self, simd: S, folded: &Quadrants, sums: &mut [f32]) {
        let (half, width) = (self.size * self.samples_per_pixel / 2, self.waves[0].width);
        for v in 0..half {
            let rows = [half + v, half - 1 - v].map(|sample| sample / self.samples_per_pixel);
            for u in (0..width).step_by(LANES) {
                let [[cc, cs], [sc, ss]] = load(simd, folded, v * width + u);
                // exp(-i a) = cos a - i sin a, and the sine changes its sign across the axis.
                for (row, y) in [(rows[0], 1.0), (rows[1], -1.0)] {
                    let even = [cc[0] + sc[1] * y, cc[1] - sc[0] * y];
                    let odd = [cs[0] + ss[1] * y, cs[1] - ss[0] * y];
                    for (side, x) in [(0, 1.0), (1, -1.0)] {
                        let (re, im) = (even[0] + odd[1] * x, even[1] - odd[0] * x);
                        let sums = &mut sums[(2 * row + side) * width + u..][..LANES];
                        re.mul_add(re, im.mul_add(im, f32x16::from_slice(simd, sums))).store_slice(sums);
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn load<S: Simd>(simd: S, field: &Quadrants, at: usize) -> [[[f32x16<S>; 2]; 2]; 2] {
    let mut vectors = [[[f32x16::splat(simd, 0.0); 2]; 2]; 2];
    for index in 0..8 {
        let (y, x, part) = (index / 4, index / 2 % 2, index % 2);
        vectors[y][x][part] = f32x16::from_slice(simd, &field[y][x][part].values[at..][..LANES]);
    }
    vectors
}

/// Multiplies `field` by `pupil`, and takes the parts that are even and odd along each axis.
#[inline(always)]
fn fold<S: Simd>(simd: S, field: &mut Quadrants, pupil: &Quadrants) {
    for at in (0..pupil[0][0][0].values.len()).step_by(LANES) {
        let (mut lit, passed) = (load(simd, field, at), load(simd, pupil, at));
        for (a, b) in lit.as_flattened_mut().iter_mut().zip(passed.as_flattened()) {
            *a = [a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]];
        }
        for part in 0..2 {
            for (x, sign) in [(0, 1.0), (1, -1.0)] {
                let below = lit[0][0][part] + lit[0][1][part] * sign;
                let above = lit[1][0][part] + lit[1][1][part] * sign;
                (below + above).store_slice(&mut field[0][x][part].values[at..][..LANES]);
                (below - above).store_slice(&mut field[1][x][part].values[at..][..LANES]);
            }
        }
    }
}

//! From the pupil to the camera: a Fourier transform as matrix products, for just the samples of the window.
//!
//! Both grids are symmetric about the axis. The parts of a field that are even and odd along an axis then need
//! only a real cosine or sine matrix of half the side, which is a quarter of the work.

use std::array;
use std::f64::consts::TAU;

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f32x16};
use goldeye_numerics::{Matrix, level};
use goldeye_optics::math::LANES;

use super::Setup;

/// A complex field as `[below or above the axis][right or left of it][real or imaginary]`, each matrix running
/// from the axis outwards. Once folded, the first two indices mean even or odd instead.
pub type Quadrants = [[[Matrix; 2]; 2]; 2];

/// A field without samples, to be the result of products.
pub fn empty() -> Quadrants {
    array::from_fn(|_| array::from_fn(|_| array::from_fn(|_| Matrix::default())))
}

pub struct FarField {
    /// The cosines and the sines, with a row for each sample of the pupil.
    waves: [Matrix; 2],
    size: usize,
    samples_per_pixel: usize,
}

impl FarField {
    pub fn new(setup: &Setup, half: usize) -> Self {
        let size = setup.size;
        let samples_per_pixel = setup.samples_per_pixel();
        let pitches = setup.pupil_pitch_um() * setup.frame_pixel_um() / samples_per_pixel as f64;
        let turn = TAU * pitches / setup.fresnel_areas()[1];
        let waves = [f64::cos, f64::sin].map(|wave| {
            let value = |x: usize, u: usize| wave(turn * (x as f64 + 0.5) * (u as f64 + 0.5)) as f32;
            Matrix::from_fn(half, size * samples_per_pixel / 2, value)
        });
        Self { waves, size, samples_per_pixel }
    }

    /// The mean of `|transform of (field x pupil)|^2` over each pixel. It uses up `field`.
    pub fn frame(&self, field: &mut Quadrants, pupil: &Quadrants) -> Vec<f32> {
        dispatch!(level(), simd => fold(simd, field, pupil));
        let mut halfway = Matrix::default();
        for (along_y, field) in self.waves.iter().zip(field.iter_mut()) {
            for (along_x, parts) in self.waves.iter().zip(field) {
                for part in parts {
                    halfway.set_transposed_product(part, along_y);
                    part.set_transposed_product(&halfway, along_x);
                }
            }
        }
        let size = self.size;
        let samples = self.samples_per_pixel;
        let half = size * samples / 2;
        let width = self.waves[0].stride();
        let mut sums = vec![0.0; size * 2 * width];
        dispatch!(level(), simd => self.unfold(simd, field, &mut sums));
        let mut frame = Vec::with_capacity(size * size);
        let mut line = Vec::new();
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
        let half = self.size * self.samples_per_pixel / 2;
        let width = self.waves[0].stride();
        for v in 0..half {
            let rows = [half + v, half - 1 - v].map(|sample| sample / self.samples_per_pixel);
            for u in (0..width).step_by(LANES) {
                let [[cc, cs], [sc, ss]] = load(simd, folded, v * width + u);
                // exp(-i a) = cos a - i sin a, and the sine changes its sign across the axis.
                for (row, y) in [(rows[0], 1.0), (rows[1], -1.0)] {
                    let even = [cc[0] + sc[1] * y, cc[1] - sc[0] * y];
                    let odd = [cs[0] + ss[1] * y, cs[1] - ss[0] * y];
                    for (side, x) in [(0, 1.0), (1, -1.0)] {
                        let re = even[0] + odd[1] * x;
                        let im = even[1] - odd[0] * x;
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
        let y = index / 4;
        let x = index / 2 % 2;
        let part = index % 2;
        vectors[y][x][part] = f32x16::from_slice(simd, &field[y][x][part].data[at..][..LANES]);
    }
    vectors
}

/// Multiplies `field` by `pupil`, and takes the parts that are even and odd along each axis.
#[inline(always)]
fn fold<S: Simd>(simd: S, field: &mut Quadrants, pupil: &Quadrants) {
    for at in (0..pupil[0][0][0].data.len()).step_by(LANES) {
        let mut lit = load(simd, field, at);
        let passed = load(simd, pupil, at);
        for (a, b) in lit.as_flattened_mut().iter_mut().zip(passed.as_flattened()) {
            *a = [a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]];
        }
        for part in 0..2 {
            for (x, sign) in [(0, 1.0), (1, -1.0)] {
                let below = lit[0][0][part] + lit[0][1][part] * sign;
                let above = lit[1][0][part] + lit[1][1][part] * sign;
                (below + above).store_slice(&mut field[0][x][part].data[at..][..LANES]);
                (below - above).store_slice(&mut field[1][x][part].data[at..][..LANES]);
            }
        }
    }
}

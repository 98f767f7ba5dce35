//! The errors of single cells, which are the largest noise: each pixel has thresholds of its own.
//!
//! A cell reads `level = expected * (1 + gain) + drift * traffic + offset`. The blob moves and the cells do not,
//! so a ridge regression over the remembered steps finds the three terms of each.

use fearless_simd::f32x16;
use fearless_simd::prelude::*;
use goldeye_numerics::Matrix;

use super::history::Frame;
use super::image::{add, at, put, vectors};

/// The weights of the priors of gain, drift and offset: the noise in one step over the term's spread, squared, with
/// levels that peak near 1. They are those of pixels that differ by 15%, and by 5% between polarities.
pub(super) const PRIORS: [f32; 3] = [0.057, 1.0, 10.0];
/// A prior that holds its term.
pub(super) const HELD: f32 = 1e4;
const MAX_GAIN: f32 = 0.5;

pub(super) struct Cells {
    /// Gain, drift and offset.
    pub terms: [Matrix; 3],
    /// The means of the priors of gain and drift: 0, unless training saw a single camera.
    pub known: [Matrix; 2],
    /// The upper triangle of the normal equations by rows, each row followed by its right side.
    sums: [Matrix; 9],
}

impl Cells {
    pub fn new(height: usize, width: usize) -> Self {
        let image = |_| Matrix::zeros(height, width);
        Self {
            terms: std::array::from_fn(image),
            known: std::array::from_fn(image),
            sums: std::array::from_fn(image),
        }
    }

    pub fn reset(&mut self) {
        self.terms
            .iter_mut()
            .zip(&self.known)
            .for_each(|(term, known)| term.data.copy_from_slice(&known.data));
        self.terms[2].data.fill(0.0);
    }

    /// A frame's level without the cells' errors.
    #[inline(always)]
    pub fn correct<S: Simd>(&self, simd: S, frame: &Frame, out: &mut [f32]) {
        let [gain, drift, offset] = [&*self.terms[0].data, &*self.terms[1].data, &*self.terms[2].data];
        let (level, traffic) = (&*frame.level.data, &*frame.traffic.data);
        for i in vectors(out) {
            let error = at(simd, drift, i) * at(simd, traffic, i) + at(simd, offset, i);
            put(out, i, (at(simd, level, i) - error) / (at(simd, gain, i) + 1.0));
        }
    }

    pub fn start_fit(&mut self) {
        self.sums.iter_mut().for_each(|sum| sum.data.fill(0.0));
    }

    /// Adds one frame to the fit.
    #[inline(always)]
    pub fn observe<S: Simd>(&mut self, simd: S, frame: &Frame, expected: &[f32], weight: &[f32]) {
        let [ee, et, e1, ey, tt, t1, ty, w1, y1] = self.sums.each_mut().map(|sum| &mut *sum.data);
        let (level, traffic) = (&*frame.level.data, &*frame.traffic.data);
        for i in vectors(expected) {
            let (e, t, w) = (at(simd, expected, i), at(simd, traffic, i), at(simd, weight, i));
            let (we, wt, y) = (w * e, w * t, at(simd, level, i) - e);
            add(simd, ee, i, we * e);
            add(simd, et, i, we * t);
            add(simd, e1, i, we);
            add(simd, ey, i, we * y);
            add(simd, tt, i, wt * t);
            add(simd, t1, i, wt);
            add(simd, ty, i, wt * y);
            add(simd, w1, i, w);
            add(simd, y1, i, w * y);
        }
    }

    /// Solves each cell's equations by elimination.
    #[inline(always)]
    pub fn finish_fit<S: Simd>(&mut self, simd: S, priors: [f32; 3]) {
        for i in vectors(&self.sums[0].data) {
            let mut sums = [f32x16::splat(simd, 0.0); 9];
            for (sum, image) in sums.iter_mut().zip(&self.sums) {
                *sum = at(simd, &image.data, i);
            }
            let [ee, et, e1, ey, tt, t1, ty, w1, y1] = sums;
            let (ey, ty) = (
                ey + at(simd, &self.known[0].data, i) * priors[0],
                ty + at(simd, &self.known[1].data, i) * priors[1],
            );
            let w1 = w1 + priors[2];
            let (mean_e, mean_t) = (e1 / w1, t1 / w1);
            let (ee, et, ey) = ((ee - mean_e * e1).max(0.0) + priors[0], et - mean_e * t1, ey - mean_e * y1);
            let (tt, ty) = ((tt - mean_t * t1).max(0.0) + priors[1], ty - mean_t * y1);
            let slope = et / tt;
            let gain = ((ey - slope * ty) / (ee - slope * et).max(priors[0])).max(-MAX_GAIN).min(MAX_GAIN);
            let drift = ((ty - et * gain) / tt).max(-1.0).min(1.0);
            put(&mut self.terms[0].data, i, gain);
            put(&mut self.terms[1].data, i, drift);
            put(&mut self.terms[2].data, i, y1 / w1 - mean_e * gain - mean_t * drift);
        }
    }
}

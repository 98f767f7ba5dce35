//! Fixed-pattern noise, which is the largest: each pixel has thresholds of its own.
//!
//! A cell reads `level = expected * (1 + gain) + mismatch * traffic + offset`, where `mismatch` is that of its ON and
//! OFF thresholds. The blob moves and the cells do not, so a ridge regression over the remembered steps finds the
//! three terms of each.

use fearless_simd::prelude::*;
use goldeye_numerics::Matrix;
use serde::{Deserialize, Serialize};

use super::history::Sums;
use super::image::{add, at, put, vectors};
use crate::net::Shape;

const MAX_GAIN: f32 = 0.5;

/// The weight of each term's prior: the noise in one step over the term's spread, squared, with levels that peak
/// near 1.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Priors {
    pub gain: f32,
    pub mismatch: f32,
    pub offset: f32,
}

impl Priors {
    /// Pixels that differ by 15%, and by 5% between polarities.
    pub const UNKNOWN_CAMERA: Self = Self { gain: 0.057, mismatch: 1.0, offset: 10.0 };
    /// A camera whose pattern training has measured.
    pub const KNOWN_CAMERA: Self = Self { gain: 22.8, mismatch: 400.0, offset: 10.0 };
    /// Holds every term where it is.
    pub(super) const HELD: Self = Self { gain: 1e4, mismatch: 1e4, offset: 1e4 };
}

/// Each cell's normal equations, as sums of weighted products: `e` is the expected level, `t` the traffic, and `y`
/// the level less the expected one.
struct Equations {
    ee: Matrix,
    et: Matrix,
    e: Matrix,
    ey: Matrix,
    tt: Matrix,
    t: Matrix,
    ty: Matrix,
    weight: Matrix,
    y: Matrix,
}

impl Equations {
    #[inline(always)]
    fn all(&mut self) -> [&mut [f32]; 9] {
        let Self { ee, et, e, ey, tt, t, ty, weight, y } = self;
        [ee, et, e, ey, tt, t, ty, weight, y].map(|sum| &mut *sum.data)
    }
}

pub struct FixedPattern {
    pub gain: Matrix,
    pub mismatch: Matrix,
    pub(super) offset: Matrix,
    /// The means of the priors: 0, unless training saw a single camera.
    known_gain: Matrix,
    known_mismatch: Matrix,
    equations: Equations,
}

impl FixedPattern {
    /// `known` holds each cell's gain, and then each cell's mismatch.
    pub(super) fn new(grid: Shape, known: &[f32]) -> Self {
        let image = || Matrix::zeros(grid.height, grid.width);
        let loaded =
            |values: &[f32]| Matrix::from_fn(grid.height, grid.width, |y, x| values[y * grid.width + x]);
        Self {
            gain: image(),
            mismatch: image(),
            offset: image(),
            known_gain: loaded(known),
            known_mismatch: loaded(&known[grid.len()..]),
            equations: Equations {
                ee: image(),
                et: image(),
                e: image(),
                ey: image(),
                tt: image(),
                t: image(),
                ty: image(),
                weight: image(),
                y: image(),
            },
        }
    }

    pub(super) fn reset(&mut self) {
        self.gain.data.copy_from_slice(&self.known_gain.data);
        self.mismatch.data.copy_from_slice(&self.known_mismatch.data);
        self.offset.data.fill(0.0);
    }

    /// A frame's level without the pattern.
    #[inline(always)]
    pub(super) fn correct<S: Simd>(&self, simd: S, frame: &Sums, out: &mut [f32]) {
        let [gain, mismatch, offset] = [&*self.gain.data, &*self.mismatch.data, &*self.offset.data];
        let [level, traffic] = [&*frame.level.data, &*frame.traffic.data];
        for i in vectors(out) {
            let error = at(simd, mismatch, i) * at(simd, traffic, i) + at(simd, offset, i);
            put(out, i, (at(simd, level, i) - error) / (at(simd, gain, i) + 1.0));
        }
    }

    pub(super) fn start_fit(&mut self) {
        self.equations.all().into_iter().for_each(|sum| sum.fill(0.0));
    }

    /// Adds one frame to the fit.
    #[inline(always)]
    pub(super) fn observe<S: Simd>(&mut self, simd: S, frame: &Sums, expected: &[f32], weight: &[f32]) {
        let [ee, et, e1, ey, tt, t1, ty, w1, y1] = self.equations.all();
        let [level, traffic] = [&*frame.level.data, &*frame.traffic.data];
        for i in vectors(expected) {
            let e = at(simd, expected, i);
            let t = at(simd, traffic, i);
            let w = at(simd, weight, i);
            let y = at(simd, level, i) - e;
            add(simd, ee, i, w * e * e);
            add(simd, et, i, w * e * t);
            add(simd, e1, i, w * e);
            add(simd, ey, i, w * e * y);
            add(simd, tt, i, w * t * t);
            add(simd, t1, i, w * t);
            add(simd, ty, i, w * t * y);
            add(simd, w1, i, w);
            add(simd, y1, i, w * y);
        }
    }

    /// Solves each cell's equations, by eliminating the offset and then the mismatch.
    #[inline(always)]
    pub(super) fn finish_fit<S: Simd>(&mut self, simd: S, priors: Priors) {
        let sums = &self.equations;
        for i in vectors(&sums.ee.data) {
            let e = at(simd, &sums.e.data, i);
            let t = at(simd, &sums.t.data, i);
            let y = at(simd, &sums.y.data, i);
            let weight = at(simd, &sums.weight.data, i) + priors.offset;
            let mean_e = e / weight;
            let mean_t = t / weight;

            let ee = (at(simd, &sums.ee.data, i) - mean_e * e).max(0.0) + priors.gain;
            let et = at(simd, &sums.et.data, i) - mean_e * t;
            let tt = (at(simd, &sums.tt.data, i) - mean_t * t).max(0.0) + priors.mismatch;
            let ey =
                at(simd, &sums.ey.data, i) + at(simd, &self.known_gain.data, i) * priors.gain - mean_e * y;
            let ty = at(simd, &sums.ty.data, i) + at(simd, &self.known_mismatch.data, i) * priors.mismatch
                - mean_t * y;

            let slope = et / tt;
            let gain = ((ey - slope * ty) / (ee - slope * et).max(priors.gain)).max(-MAX_GAIN).min(MAX_GAIN);
            let mismatch = ((ty - et * gain) / tt).max(-1.0).min(1.0);
            put(&mut self.gain.data, i, gain);
            put(&mut self.mismatch.data, i, mismatch);
            put(&mut self.offset.data, i, y / weight - mean_e * gain - mean_t * mismatch);
        }
    }
}

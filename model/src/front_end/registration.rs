//! Registering the remembered frames, so that the blob stands still and the noise averages out.
//!
//! Every frame is taken to show the same blob at its own offset. A step makes one round of alternating least squares
//! over them all: the camera's response, the offsets, the fixed pattern, and the blob.

use fearless_simd::prelude::*;
use goldeye_numerics::{Matrix, add_scaled};
use serde::{Deserialize, Serialize};

use super::fixed_pattern::{FixedPattern, Priors};
use super::history::History;
use super::image::{Slopes, add, at, cover, products, put, solve, vectors};
use super::offset::Offset;
use super::shift::Shifter;

/// Keeps the offset of a blob without slopes where it is.
pub(super) const MOVE_DAMPING: f32 = 1e-4;
/// Gives the rim of the blob, which no step may have covered, the plain mean.
pub(super) const LEAST_COVER: f32 = 1e-3;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RegistrationTuning {
    /// The most that one round moves an offset.
    pub max_move_cells: f32,
    /// The weight of the prior of an ideal response.
    pub response_prior: f32,
    /// The most that one step moves the blob's centre.
    pub max_recentring_cells: f32,
}

impl Default for RegistrationTuning {
    fn default() -> Self {
        Self { max_move_cells: 1.5, response_prior: 0.1, max_recentring_cells: 2.0 }
    }
}

/// Images that a pass over the frames works in.
struct Scratch {
    corrected: Matrix,
    moved: Matrix,
    weight: Matrix,
    total_weight: Matrix,
    early_weight: Matrix,
    slopes: Slopes,
}

pub(super) struct Registration {
    pub history: History,
    pub pattern: FixedPattern,
    /// The stabilised image.
    pub blob: Matrix,
    /// The same of the earlier half of the frames alone, less that of all. Of a rigid target it is only noise.
    pub unrest: Matrix,
    /// Of the last step.
    pub multiply_accumulates: usize,
    pub shifter: Shifter,
    pub tuning: RegistrationTuning,
    scratch: Scratch,
}

impl Registration {
    pub fn new(history: History, pattern: FixedPattern, tuning: RegistrationTuning) -> Self {
        let Matrix { rows, columns, .. } = history.base;
        let image = || Matrix::zeros(rows, columns);
        Self {
            history,
            pattern,
            blob: image(),
            unrest: image(),
            multiply_accumulates: 0,
            shifter: Shifter::new(rows, columns),
            tuning,
            scratch: Scratch {
                corrected: image(),
                moved: image(),
                weight: image(),
                total_weight: image(),
                early_weight: image(),
                slopes: Slopes::new(rows, columns),
            },
        }
    }

    /// Counts a pass of so many for each remembered cell. A shift takes 8.
    pub fn count(&mut self, per_cell: usize) {
        self.multiply_accumulates +=
            per_cell * self.history.frames.len() * self.blob.rows * self.blob.columns;
    }

    /// Makes the blob the mean of the corrected frames, each moved back by its offset.
    #[inline(always)]
    pub fn stabilise<S: Simd>(&mut self, simd: S) {
        let Scratch { corrected, moved, weight, total_weight, early_weight, .. } = &mut self.scratch;
        let blob = &mut *self.blob.data;
        let total_weight = &mut *total_weight.data;
        blob.fill(0.0);
        total_weight.fill(0.0);
        let unrest = &mut *self.unrest.data;
        let last_early = (self.history.frames.len() - 1) / 2;
        for (index, frame) in self.history.frames.iter().enumerate() {
            self.pattern.correct(simd, &frame.sums, &mut corrected.data);
            if let Some(departure) = &frame.departure {
                add_scaled(&mut corrected.data, &departure.data, -1.0);
            }
            self.shifter.shift(simd, corrected, frame.offset, moved);
            cover(simd, frame.offset, weight);
            let [moved, weight] = [&*moved.data, &*weight.data];
            for i in vectors(blob) {
                let weight = at(simd, weight, i) + LEAST_COVER;
                add(simd, blob, i, at(simd, moved, i) * weight);
                add(simd, total_weight, i, weight);
            }
            if index == last_early {
                unrest.copy_from_slice(blob);
                early_weight.data.copy_from_slice(total_weight);
            }
        }
        for i in vectors(blob) {
            put(blob, i, at(simd, blob, i) / at(simd, total_weight, i));
            put(unrest, i, at(simd, unrest, i) / at(simd, &early_weight.data, i) - at(simd, blob, i));
        }
        self.count(12);
    }

    /// Fits the fixed pattern to the blob, and before that, if it `registers`, each frame's offset.
    #[inline(always)]
    pub fn refine<S: Simd>(&mut self, simd: S, priors: Priors, registers: bool) {
        self.pattern.start_fit();
        for index in 0..self.history.frames.len() {
            self.expect(simd, index, registers);
            let Scratch { moved: expected, weight, .. } = &self.scratch;
            self.pattern.observe(simd, &self.history.frames[index].sums, &expected.data, &weight.data);
        }
        self.pattern.finish_fit(simd, priors);
        self.count(if registers { 35 } else { 17 });
    }

    /// Works out what a frame should show. If it `registers`, it also makes one step of Gauss-Newton on
    /// `level(x) = blob(x - offset) + departure(x)`.
    #[inline(always)]
    pub fn expect<S: Simd>(&mut self, simd: S, index: usize, registers: bool) {
        let Scratch { corrected: residual, moved: expected, weight, slopes, .. } = &mut self.scratch;
        let frame = &mut self.history.frames[index];
        self.shifter.shift(simd, &self.blob, -frame.offset, expected);
        cover(simd, -frame.offset, weight);
        if let Some(departure) = &frame.departure {
            add_scaled(&mut expected.data, &departure.data, 1.0);
        }
        if !registers {
            return;
        }
        let weight = &*weight.data;
        let residual = &mut *residual.data;
        let [along_x, along_y] = slopes.of(simd, expected, weight);
        self.pattern.correct(simd, &frame.sums, residual);
        let expected = &mut *expected.data;
        for i in vectors(residual) {
            put(residual, i, (at(simd, expected, i) - at(simd, residual, i)) * at(simd, weight, i));
        }
        let [[xx, xy, x], [_, yy, y], _] =
            products(simd, [along_x, along_y, residual], self.blob.stride(), 2);
        let [x, y] = solve([xx + MOVE_DAMPING, xy, yy + MOVE_DAMPING], [x, y]);
        let step = Offset { x, y }.limited(self.tuning.max_move_cells);
        frame.move_by(step);
        for i in vectors(expected) {
            add(simd, expected, i, -(at(simd, along_x, i) * step.x + at(simd, along_y, i) * step.y));
        }
    }

    /// Moves the middle of the blob to what was at `offset` from it, and raises the blob and every level by `rise`.
    #[inline(always)]
    pub fn recentre<S: Simd>(&mut self, simd: S, offset: Offset, rise: f32) {
        self.shifter.shift(simd, &self.blob, offset, &mut self.scratch.moved);
        std::mem::swap(&mut self.blob, &mut self.scratch.moved);
        self.move_all(offset);
        if rise != 0.0 {
            self.blob.data.iter_mut().for_each(|level| *level += rise);
            for y in 0..self.blob.rows {
                self.history.base.row_mut(y).iter_mut().for_each(|level| *level += rise);
            }
        }
    }

    /// Moves the cells' offsets into the base, where no prior pulls them back. The levels are then out of date.
    pub fn rebase(&mut self) {
        let offsets = &mut self.pattern.offset.data;
        self.history.base.data.iter_mut().zip(offsets.iter()).for_each(|(base, offset)| *base -= offset);
        offsets.fill(0.0);
    }

    pub fn move_all(&mut self, step: Offset) {
        self.history.frames.iter_mut().for_each(|frame| frame.move_by(step));
    }
}

//! Finds an unmeasured camera's response from the frames of one segment: it is the one under which they agree best.

use fearless_simd::prelude::*;
use goldeye_numerics::{Matrix, add_scaled};

use super::image::{Slopes, add, at, cover, eliminate, products, put, solve, vectors};
use super::registration::{LEAST_COVER, MOVE_DAMPING, Registration};
use crate::net::Shape;

const MAX_IMBALANCE: f32 = 0.5;
const MAX_REFRACTORY: f32 = 0.3;
/// The response is fitted to sums over this many rows, in which the fixed pattern is weak.
const BAND_ROWS: usize = 8;
/// Frames must lie this far apart to tell the camera from the blob.
const LEAST_MOTION_CELLS: f32 = 0.4;
/// The response settles within a few steps, and costs the most. After those, it is fitted in one step of so many.
const FIRST_STEPS: usize = 4;
const LATER_ONE_IN: usize = 6;

/// The level's derivatives by the imbalance and by the refractory time, and the level.
type Triple = [Matrix; 3];

pub(super) struct SelfCalibration {
    /// Divides the cells' gains out.
    compensation: Matrix,
    of_frame: Triple,
    moved: Triple,
    stabilised: Triple,
    weight: Matrix,
    total_weight: Matrix,
    slopes: Slopes,
}

impl SelfCalibration {
    pub fn new(grid: Shape) -> Self {
        let image = || Matrix::zeros(grid.height, grid.width);
        let triple = || [image(), image(), image()];
        Self {
            compensation: image(),
            of_frame: triple(),
            moved: triple(),
            stabilised: triple(),
            weight: image(),
            total_weight: image(),
            slopes: Slopes::new(grid.height, grid.width),
        }
    }

    /// One step of Gauss-Newton on the response, if one is due. A free blob and free offsets are projected out: they
    /// would otherwise take up most of its effect, and give it back only over many rounds.
    #[inline(always)]
    pub fn step<S: Simd>(&mut self, simd: S, registration: &mut Registration, steps: usize) {
        let history = &registration.history;
        let has_moved =
            || history.frames.iter().any(|frame| frame.cells_from(history.newest()) > LEAST_MOTION_CELLS);
        if !((steps <= FIRST_STEPS || steps.is_multiple_of(LATER_ONE_IN)) && has_moved()) {
            return;
        }
        // The cells' gains are in both the levels and their derivatives, which would make the refractory time about
        // 0.004 too short, and the blob 4% too faint. They are divided out only once there is a refractory time at
        // all, since the same bias holds an ideal camera's at 0, where noise would lift it.
        let compensates = f32::from(history.response.refractory > 0.0);
        for (factor, gain) in self.compensation.data.iter_mut().zip(registration.pattern.gain.data.iter()) {
            *factor = (gain * compensates + 1.0).recip();
        }
        self.stabilise(simd, registration);
        let [[ii, ir, i], [_, rr, r]] = self.equations(simd, registration);

        let prior = registration.tuning.response_prior;
        let response = &mut registration.history.response;
        let right = [i + prior * response.imbalance, r + prior * response.refractory];
        let [imbalance, refractory] = solve([ii + prior, ir, rr + prior], right);
        response.imbalance = (response.imbalance - imbalance).clamp(-MAX_IMBALANCE, MAX_IMBALANCE);
        response.refractory = (response.refractory - refractory).clamp(0.0, MAX_REFRACTORY);
        registration.count(130);
        registration.history.add_up(simd, 0);
        registration.stabilise(simd);
    }

    /// Brings `of_frame` to the frame with this index. The frames must come in order.
    #[inline(always)]
    fn advance<S: Simd>(&mut self, simd: S, registration: &Registration, index: usize) {
        let history = &registration.history;
        let frame = &history.frames[index];
        let [by_imbalance, by_refractory, level] = self.of_frame.each_mut().map(|image| &mut *image.data);
        if index == 0 {
            by_imbalance.fill(0.0);
            by_refractory.fill(0.0);
        }
        for i in vectors(level) {
            let change = history.response.change(
                history.unit,
                at(simd, &frame.on.data, i),
                at(simd, &frame.off.data, i),
            );
            let factor = at(simd, &self.compensation.data, i);
            add(simd, by_imbalance, i, change.by_imbalance * factor);
            add(simd, by_refractory, i, change.by_refractory * factor * factor);
            put(level, i, at(simd, &frame.sums.level.data, i) * factor);
        }
    }

    /// Averages each of the three images over the frames, moved back by their offsets.
    #[inline(always)]
    fn stabilise<S: Simd>(&mut self, simd: S, registration: &mut Registration) {
        self.stabilised.iter_mut().for_each(|image| image.data.fill(0.0));
        self.total_weight.data.fill(0.0);
        for index in 0..registration.history.frames.len() {
            self.advance(simd, registration, index);
            let offset = registration.history.frames[index].offset;
            cover(simd, offset, &mut self.weight);
            self.weight.data.iter_mut().for_each(|weight| *weight += LEAST_COVER);
            let weight = &*self.weight.data;
            for ((image, moved), sums) in self.of_frame.iter().zip(&mut self.moved).zip(&mut self.stabilised)
            {
                registration.shifter.shift(simd, image, offset, moved);
                let sums = &mut *sums.data;
                for i in vectors(sums) {
                    add(simd, sums, i, at(simd, &moved.data, i) * at(simd, weight, i));
                }
            }
            add_scaled(&mut self.total_weight.data, weight, 1.0);
        }
        for image in &mut self.stabilised {
            image.data.iter_mut().zip(self.total_weight.data.iter()).for_each(|(sum, weight)| *sum /= weight);
        }
    }

    /// The normal equations of the imbalance and the refractory time, each row followed by its right side.
    #[inline(always)]
    fn equations<S: Simd>(&mut self, simd: S, registration: &mut Registration) -> [[f32; 3]; 2] {
        let mut equations = [[0.0; 3]; 2];
        for index in 0..registration.history.frames.len() {
            self.advance(simd, registration, index);
            let back = -registration.history.frames[index].offset;
            cover(simd, back, &mut self.weight);
            let weight = &*self.weight.data;
            for (stabilised, moved) in self.stabilised.iter().zip(&mut self.moved) {
                registration.shifter.shift(simd, stabilised, back, moved);
            }
            let [along_x, along_y] = self.slopes.of(simd, &self.moved[2], weight);
            for (image, moved) in self.of_frame.iter().zip(&mut self.moved) {
                let moved = &mut *moved.data;
                for i in vectors(moved) {
                    put(moved, i, (at(simd, &image.data, i) - at(simd, moved, i)) * at(simd, weight, i));
                }
            }
            let [by_imbalance, by_refractory, level] = self.moved.each_ref().map(|image| &*image.data);
            let all = [along_x, along_y, by_imbalance, by_refractory, level];
            let sums = products(simd, all, self.weight.stride(), BAND_ROWS);
            add_scaled(equations.as_flattened_mut(), eliminate(&sums, MOVE_DAMPING).as_flattened(), 1.0);
        }
        equations
    }
}

//! The follower that `pursuit`'s weights of format 1 were trained behind, and so still need.
//!
//! It takes the tracker's positions as they are, and fits only a gain: `level(x) = gain(x) * blob(x - position)`.

use fearless_simd::{dispatch, prelude::*};
use goldeye_numerics::{Matrix, add_scaled, level};

use super::Integrator;
use super::history::MEMORY_STEPS;
use super::shift::Shifter;
use crate::net::Shape;

/// Pulls the gain to 1 in cells that saw little light. Levels are scaled to peak near 1.
const GAIN_PRIOR: f32 = 0.04;
const GAIN_RANGE: (f32, f32) = (0.7, 1.4);

pub(super) struct PlainFollower {
    pub integrator: Integrator,
    moves: bool,
    /// A ring of each step's level, and the target's offset from the middle, in cells.
    history: Vec<(Matrix, [f32; 2])>,
    steps: usize,
    blob: Matrix,
    shifter: Shifter,
    work: [Matrix; 4],
}

impl PlainFollower {
    /// Unless the target `moves`, this only averages.
    pub fn new(grid: Shape, moves: bool) -> Self {
        let image = || Matrix::zeros(grid.height, grid.width);
        Self {
            integrator: Integrator::new(grid.len()),
            moves,
            history: (0..MEMORY_STEPS).map(|_| (image(), [0.0; 2])).collect(),
            steps: 0,
            blob: image(),
            shifter: Shifter::new(grid.height, grid.width),
            work: std::array::from_fn(|_| image()),
        }
    }

    pub fn reset(&mut self) {
        self.integrator.reset();
        self.steps = 0;
    }

    /// Takes the position, in 0..1, that goes with the integrator's level. Returns the steadied image.
    pub fn step(&mut self, [x, y]: [f32; 2]) -> &Matrix {
        let (slot, offset) = &mut self.history[self.steps % MEMORY_STEPS];
        slot.load(self.integrator.level());
        *offset = [(x - 0.5) * self.blob.columns as f32, (y - 0.5) * self.blob.rows as f32];
        self.steps += 1;
        dispatch!(level(), simd => self.estimate(simd));
        &self.blob
    }

    #[inline(always)]
    fn estimate<S: Simd>(&mut self, simd: S) {
        let history = &self.history[..self.steps.min(MEMORY_STEPS)];
        let ([moved, corrected, agreement, power], share) = (&mut self.work, 1.0 / history.len() as f32);
        // gain = (sum of level * expected + prior) / (sum of expected^2 + prior), from the last step's blob.
        agreement.data.fill(GAIN_PRIOR);
        power.data.fill(GAIN_PRIOR);
        if self.moves && history.len() > 1 {
            for (image, [dx, dy]) in history {
                self.shifter.shift(simd, &self.blob, [-dx, -dy], moved);
                let sums = agreement.data.iter_mut().zip(power.data.iter_mut());
                for ((agreement, power), (level, expected)) in
                    sums.zip(image.data.iter().zip(moved.data.iter()))
                {
                    *agreement += level * expected;
                    *power += expected * expected;
                }
            }
        }
        let inverse_gain = power;
        for (power, agreement) in inverse_gain.data.iter_mut().zip(agreement.data.iter()) {
            *power = (agreement / *power).clamp(GAIN_RANGE.0, GAIN_RANGE.1).recip();
        }
        self.blob.data.fill(0.0);
        for (image, offset) in history {
            if self.moves {
                for ((out, level), inverse) in
                    corrected.data.iter_mut().zip(image.data.iter()).zip(inverse_gain.data.iter())
                {
                    *out = level * inverse;
                }
                self.shifter.shift(simd, corrected, *offset, moved);
            }
            add_scaled(&mut self.blob.data, if self.moves { &moved.data } else { &image.data }, share);
        }
    }

    /// Of the last step: for each remembered cell, two shifts of eight and four more.
    pub fn multiply_accumulates(&self) -> usize {
        self.steps.min(MEMORY_STEPS) * self.blob.rows * self.blob.columns * if self.moves { 20 } else { 1 }
    }
}

//! Following the target, as an eye does, so that the blob stands still and the noise averages out.
//!
//! The largest noise is the camera's own: each pixel has its own threshold, so cell x reads
//! `level_t(x) = gain(x) * blob(x - position_t)`. The blob moves and the gains do not, which tells them apart.
//! Each step makes one round of alternating least squares over the segment so far. Nothing is kept from one
//! segment to the next, so the same weights suit any camera.

use fearless_simd::{dispatch, prelude::*};

use super::shift::Shifter;
use crate::math::{Matrix, add_scaled, level, vectorised};
use crate::net::{Shape, Whitening};

/// The steps that are remembered. It bounds the cost of a step in a long segment.
const MEMORY_STEPS: usize = 32;
/// Pulls the gain to 1 in cells that saw little light. Levels are scaled to peak near 1.
const GAIN_PRIOR: f32 = 0.04;
const GAIN_RANGE: (f32, f32) = (0.7, 1.4);

pub(crate) struct Follower {
    window: Shape,
    moves: bool,
    /// A ring of each step's level, and the target's offset from the middle, in cells.
    history: Vec<(Matrix, [f32; 2])>,
    steps: usize,
    blob: Matrix,
    shifter: Shifter,
    work: [Matrix; 4],
    cropped: Vec<f32>,
}

impl Follower {
    /// Unless the target `moves`, this only averages.
    pub fn new(input: Shape, window: Shape, moves: bool) -> Self {
        let image = || Matrix::zeros(input.height, input.width);
        Self {
            window,
            moves,
            history: (0..MEMORY_STEPS).map(|_| (image(), [0.0; 2])).collect(),
            steps: 0,
            blob: image(),
            shifter: Shifter::new(input.height, input.width),
            work: std::array::from_fn(|_| image()),
            cropped: vec![0.0; window.len()],
        }
    }

    pub fn reset(&mut self) {
        self.steps = 0;
    }

    /// Takes the integrated image and the position, in 0..1. Returns the middle of the steadied image.
    pub fn step(&mut self, image: &[f32], [x, y]: [f32; 2]) -> &[f32] {
        let (height, width) = (self.blob.rows, self.blob.columns);
        let (slot, offset) = &mut self.history[self.steps % MEMORY_STEPS];
        slot.load(image);
        *offset = [(x - 0.5) * width as f32, (y - 0.5) * height as f32];
        self.steps += 1;
        dispatch!(level(), simd => self.estimate(simd));
        let (top, left) = ((height - self.window.height) / 2, (width - self.window.width) / 2);
        for (y, row) in self.cropped.chunks_exact_mut(self.window.width).enumerate() {
            row.copy_from_slice(&self.blob.row(top + y)[left..][..self.window.width]);
        }
        &self.cropped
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

/// Projects the steadied image on its scaled principal components. The target's shape is in the weak ones.
pub(crate) struct Whitener {
    mean: Vec<f32>,
    basis: Matrix,
    features: Matrix,
}

impl Whitener {
    pub fn new(whitening: &Whitening, weights: &[f32]) -> Self {
        let mut basis = Matrix::zeros(whitening.window.len(), whitening.components);
        basis.load(&weights[whitening.basis.clone()]);
        Self {
            mean: weights[whitening.mean.clone()].to_vec(),
            basis,
            features: Matrix::zeros(1, whitening.components),
        }
    }

    pub fn features(&mut self, window: &[f32]) -> &[f32] {
        let stride = self.basis.stride();
        // Not `dense_product`, whose rounding depends on whether the processor fuses a multiply and an add.
        vectorised!(for (block, out) in self.features.data.as_chunks_mut::<16>().0.iter_mut().enumerate() {
            let mut sums = [0.0; 16];
            for ((value, mean), row) in
                window.iter().zip(&self.mean).zip(self.basis.data.chunks_exact(stride))
            {
                add_scaled(&mut sums, &row.as_chunks::<16>().0[block], value - mean);
            }
            *out = sums;
        });
        self.features.row(0)
    }

    pub fn multiply_accumulates(&self) -> usize {
        self.basis.rows * self.basis.columns
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn uneven_gains_leave_less_error_than_averaging_alone_would() {
        let mut rng = StdRng::seed_from_u64(4);
        let shape = Shape { height: 32, width: 32, channels: 1 };
        let blob = |cell: usize, [x, y]: [f32; 2]| {
            (-((cell % 32) as f32 + 0.5 - 32.0 * x).hypot((cell / 32) as f32 + 0.5 - 32.0 * y).powi(2) / 50.0)
                .exp()
        };
        let gains: Vec<f32> = (0..1024).map(|_| rng.random_range(0.85..1.15)).collect();
        let (mut follower, mut steadied, mut averaged) =
            (Follower::new(shape, shape, true), vec![], vec![0.0; 1024]);
        for _ in 0..18 {
            let [dx, dy]: [isize; 2] = [(); 2].map(|()| rng.random_range(-4..=4_i8).into());
            let position = [dx, dy].map(|cells| 0.5 + cells as f32 / 32.0);
            let image: Vec<f32> = (0..1024).map(|cell| gains[cell] * blob(cell, position)).collect();
            steadied = follower.step(&image, position).to_vec();
            (256..768).for_each(|cell: usize| {
                averaged[cell] += image[cell.wrapping_add_signed(32 * dy + dx)] / 18.0
            });
        }
        let middle = || (256..768).filter(|cell| (8..24).contains(&(cell % 32)));
        let error =
            |image: &[f32]| middle().map(|cell| (image[cell] - blob(cell, [0.5; 2])).powi(2)).sum::<f32>();
        assert!(error(&steadied) < 0.25 * error(&averaged), "{} {}", error(&steadied), error(&averaged));
    }
}

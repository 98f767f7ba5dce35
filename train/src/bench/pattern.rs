//! The fixed pattern of a measured camera, and how much of the noise is left over for each segment to find.

use goldeye_model::front_end::Priors;
use goldeye_model::front_end::bench::Reading;
use goldeye_numerics::{Cholesky, vectorised};

const MAX_GAIN: f64 = 0.9;
const LEAST_OFFSET_PRIOR: f32 = 0.1;

/// A cell reads `(expected + offset) * (1 + gain) + mismatch * traffic`.
#[derive(Clone, Debug)]
pub struct Pattern {
    pub gain: Vec<f32>,
    pub mismatch: Vec<f32>,
    pub offset: Vec<f32>,
}

/// A shot's reading, and the levels that were predicted for it.
pub(super) struct Compared {
    pub reading: Reading,
    pub predicted: Vec<f32>,
}

impl Pattern {
    pub(super) fn none(cells: usize) -> Self {
        Self { gain: vec![0.0; cells], mismatch: vec![0.0; cells], offset: vec![0.0; cells] }
    }

    pub(super) fn corrected(&self, reading: &Reading) -> Vec<f32> {
        let cells = self.gain.len();
        let mut levels = reading.levels.clone();
        vectorised!(for (levels, traffic) in
            levels.chunks_exact_mut(cells).zip(reading.traffic.chunks_exact(cells))
        {
            let terms = self.gain.iter().zip(&self.mismatch).zip(&self.offset);
            for ((level, traffic), ((gain, mismatch), offset)) in levels.iter_mut().zip(traffic).zip(terms) {
                *level = (*level - mismatch * traffic) / (1.0 + gain) - offset;
            }
        });
        levels
    }

    /// A ridge regression for each cell. The images of one shot share much of their noise, so a prior counts as if
    /// it were as many images.
    pub(super) fn fit(cells: usize, shots: &[Compared]) -> Self {
        let mut sums = vec![[[0.0_f64; 4]; 3]; cells];
        for Compared { reading, predicted } in shots {
            let values = reading.levels.iter().zip(&reading.traffic).zip(predicted);
            for (index, ((&level, &traffic), &expected)) in values.enumerate() {
                let row = [expected, traffic, 1.0, level - expected].map(f64::from);
                for (sums, factor) in sums[index % cells].iter_mut().zip(row) {
                    sums.iter_mut().zip(row).for_each(|(sum, other)| *sum += factor * other);
                }
            }
        }
        let images = shots.first().map_or(1, |shot| shot.predicted.len() / cells) as f64;
        let Priors { gain, mismatch, offset } = Priors::UNKNOWN_CAMERA;
        let ridges = [gain, mismatch, 0.1 * offset].map(|prior| f64::from(prior) * images.sqrt());
        let mut pattern = Self::none(cells);
        for (cell, sums) in sums.iter().enumerate() {
            let mut terms = sums.map(|row| row[3]);
            let entry =
                |row: usize, column: usize| sums[row][column] + if row == column { ridges[row] } else { 0.0 };
            Cholesky::new(3, entry, 0.0).solve(&mut terms);
            let gain = terms[0].clamp(-MAX_GAIN, MAX_GAIN);
            pattern.gain[cell] = gain as f32;
            pattern.mismatch[cell] = terms[1] as f32;
            pattern.offset[cell] = (terms[2] / (1.0 + gain)) as f32;
        }
        pattern
    }

    /// The priors with which the front end should fit what is left in each segment, by the method of moments.
    pub(super) fn priors(&self, shots: &[Compared]) -> Priors {
        let cells = self.gain.len();
        let mut white = Moment::default();
        let mut offset = Moment::default();
        let mut slope = Moment::default();
        for Compared { reading, predicted } in shots.iter().filter(|shot| shot.predicted.len() >= 3 * cells) {
            let errors = super::residual::residual(reading, self, predicted);
            let steps = (errors.len() / cells) as f64;
            for cell in 0..cells {
                let pairs = errors[cell..].iter().zip(&reading.traffic[cell..]).step_by(cells);
                let [mut e, mut t, mut ee, mut et, mut tt] = [0.0; 5];
                for (&error, &traffic) in pairs {
                    let [error, traffic] = [error, traffic].map(f64::from);
                    e += error;
                    t += traffic;
                    ee += error * error;
                    et += error * traffic;
                    tt += traffic * traffic;
                }
                let [ee, et, tt] = [ee - e * e / steps, et - e * t / steps, tt - t * t / steps + 1e-9];
                let noise = (ee - et * et / tt) / (steps - 2.0);
                white.add(noise, 1.0);
                slope.add(et * et / tt - noise, tt);
                offset.add((e / steps).powi(2) - noise / steps, 1.0);
            }
        }
        let prior = |term: Moment| (white.mean() / term.mean().max(1e-12)) as f32;
        let known = Priors::KNOWN_CAMERA;
        Priors {
            gain: known.gain,
            // A looser one would take up the target's slow motion.
            mismatch: prior(slope).clamp(Priors::UNKNOWN_CAMERA.mismatch, known.mismatch),
            offset: prior(offset).clamp(LEAST_OFFSET_PRIOR, known.offset),
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Moment {
    sum: f64,
    weight: f64,
}

impl Moment {
    fn add(&mut self, sum: f64, weight: f64) {
        self.sum += sum;
        self.weight += weight;
    }

    fn mean(self) -> f64 {
        self.sum / self.weight.max(f64::MIN_POSITIVE)
    }
}

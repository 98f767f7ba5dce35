//! What training has seen of the steadied image: its principal components, and how far it usually strays.

use goldeye_numerics::{Matrix, add_scaled, sum_by, vectorised};

use crate::drift::{Strangeness, length};
use crate::net::{AGES, CHANGES, Shape, Slot, Watch};

/// What different targets share raises the alarm at this share of the level for one. Following leaves a small bias
/// on a rough camera, so a moving target is allowed more.
const SHARED_ALARM_MOVING: f32 = 0.7;
const SHARED_ALARM_STILL: f32 = 0.4;

/// `features = (window - mean) * basis`.
pub struct Projection {
    mean: Vec<f32>,
    basis: Matrix,
    features: Matrix,
}

impl Projection {
    pub fn new(mean: &[f32], basis: &[f32]) -> Self {
        let columns = basis.len() / mean.len();
        let mut matrix = Matrix::zeros(mean.len(), columns);
        matrix.load(basis);
        Self { mean: mean.to_vec(), basis: matrix, features: Matrix::zeros(1, columns) }
    }

    pub fn of(&mut self, window: &[f32]) -> &[f32] {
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
        self.last()
    }

    /// The features of a window of zeros.
    pub fn of_darkness(&self) -> Vec<f32> {
        let mut features = vec![0.0; self.basis.columns];
        self.mean
            .iter()
            .enumerate()
            .for_each(|(cell, mean)| add_scaled(&mut features, self.basis.row(cell), -mean));
        features
    }

    pub fn last(&self) -> &[f32] {
        self.features.row(0)
    }

    pub fn multiply_accumulates(&self) -> usize {
        self.basis.rows * self.basis.columns
    }
}

/// Copies the middle of an image.
pub fn crop(image: &Matrix, window: Shape, out: &mut [f32]) {
    let (top, left) = ((image.rows - window.height) / 2, (image.columns - window.width) / 2);
    for (y, row) in out.chunks_exact_mut(window.width).enumerate() {
        row.copy_from_slice(&image.row(top + y)[left..][..window.width]);
    }
}

/// The class of a mean of so many steps, whose noise differs: 1, 2 to 3, 4 to 7, and so on.
pub fn age(steps: usize) -> usize {
    (steps.max(1).ilog2() as usize).min(AGES - 1)
}

/// `metric * (features - centre)`.
pub fn deviation(features: &[f32], centre: &[f32], metric: &[f32]) -> impl Iterator<Item = f32> {
    let whitened =
        move |row: &[f32]| row.iter().zip(features).zip(centre).map(|((m, f), c)| m * (f - c)).sum();
    metric.chunks_exact(centre.len()).map(whitened)
}

pub(super) struct Familiar {
    /// The mean blob.
    pub template: Matrix,
    /// 1 if targets are brighter than their background, and otherwise -1.
    pub sign: f32,
    /// From a window to where its tile's centre is, in cells, and how much too high its level is.
    pub centring: Projection,
    /// The template's window, with a mean of 0 and a length of 1.
    pattern: Vec<f32>,
    pub least_likeness: f32,
    centres: Vec<f32>,
    metrics: Vec<f32>,
}

impl Familiar {
    /// None until training has fitted it.
    pub fn new(watch: &Watch, grid: Shape, window: Shape, weights: &[f32]) -> Option<Self> {
        let tensor = |slot: &Slot| &weights[slot.clone()];
        let (mut template, mut pattern) = (Matrix::zeros(grid.height, grid.width), vec![0.0; window.len()]);
        template.load(tensor(&watch.template));
        crop(&template, window, &mut pattern);
        let centring = Projection::new(&pattern, tensor(&watch.centring));
        let mean = pattern.iter().sum::<f32>() / pattern.len() as f32;
        let length = pattern.iter().map(|level| (level - mean).powi(2)).sum::<f32>().sqrt();
        pattern.iter_mut().for_each(|level| *level = (*level - mean) / length);
        (length > 0.0).then(|| Self {
            template,
            sign: mean.signum(),
            centring,
            pattern,
            least_likeness: tensor(&watch.least_likeness)[0],
            centres: tensor(&watch.centres).to_vec(),
            metrics: tensor(&watch.metrics).to_vec(),
        })
    }

    /// Pearson's correlation with the template.
    pub fn likeness(&self, window: &[f32]) -> f32 {
        vectorised!({
            let mean = sum_by(window, |level| level) / window.len() as f32;
            let length = sum_by(window, |level| (level - mean).powi(2)).sqrt();
            let ((chunks, rest), mut lanes) = (window.as_chunks::<16>(), [0.0; 16]);
            let (pattern, pattern_rest) = self.pattern.as_chunks::<16>();
            for (levels, pattern) in chunks.iter().zip(pattern) {
                (0..16).for_each(|lane| lanes[lane] += levels[lane] * pattern[lane]);
            }
            let overlap =
                lanes.iter().sum::<f32>() + rest.iter().zip(pattern_rest).map(|(a, b)| a * b).sum::<f32>();
            overlap / length.max(f32::MIN_POSITIVE)
        })
    }

    /// How far the features of a mean of so many steps are from those of training.
    pub fn strangeness(&self, features: &[f32], steps: usize, moves: bool) -> Strangeness {
        let len = self.centres.len() / AGES;
        let (centre, size) = (&self.centres[age(steps) * len..][..len], (CHANGES + len) * len);
        let (changes, any) = self.metrics[age(steps) * size..][..size].split_at(CHANGES * len);
        let mut found = Strangeness::default();
        found
            .changes
            .iter_mut()
            .zip(deviation(features, centre, changes))
            .for_each(|(slot, value)| *slot = value);
        let mut deviations = deviation(features, centre, any);
        found.shape.iter_mut().zip(&mut deviations).for_each(|(slot, value)| *slot = value);
        found.length = length(found.changes).max(length(found.shape.into_iter().chain(deviations)));
        found.changes =
            found.changes.map(|value| value / if moves { SHARED_ALARM_MOVING } else { SHARED_ALARM_STILL });
        found
    }
}

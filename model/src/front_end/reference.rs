//! What training has seen of the stabilised image: its principal components, and how far it usually strays.

use goldeye_numerics::{Matrix, add_scaled, dot, sum_by, vectorised};

use super::offset::Offset;
use crate::drift::{Anomaly, length};
use crate::net::{AGES, CHANGES, FrontEndLayout, Shape, Slot};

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
    let top = (image.rows - window.height) / 2;
    let left = (image.columns - window.width) / 2;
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

pub(super) struct Reference {
    /// The mean blob.
    pub template: Matrix,
    /// 1 if targets are brighter than their background, and otherwise -1.
    pub sign: f32,
    centring: Projection,
    /// The template's window, with a mean of 0 and a length of 1.
    pattern: Vec<f32>,
    pub least_correlation: f32,
    /// False if training had too few samples to know how they vary.
    pub judges_drift: bool,
    centres: Vec<f32>,
    metrics: Vec<f32>,
}

impl Reference {
    /// None until training has fitted it. On a measured bench, the stored template is the decoder's, and
    /// `own_template` the camera's.
    pub fn new(layout: &FrontEndLayout, weights: &[f32], own_template: Option<&Matrix>) -> Option<Self> {
        let tensor = |slot: &Slot| &weights[slot.clone()];
        let FrontEndLayout { grid, window, reference: ref slots, .. } = *layout;
        let mut template = Matrix::zeros(grid.height, grid.width);
        let mut pattern = vec![0.0; window.len()];
        template.load(tensor(&slots.template));
        crop(&template, window, &mut pattern);
        let centring = Projection::new(&pattern, tensor(&slots.centring));
        if let Some(own) = own_template {
            template.data.copy_from_slice(&own.data);
            crop(&template, window, &mut pattern);
        }
        let mean = pattern.iter().sum::<f32>() / pattern.len() as f32;
        let length = pattern.iter().map(|level| (level - mean).powi(2)).sum::<f32>().sqrt();
        pattern.iter_mut().for_each(|level| *level = (*level - mean) / length);
        (length > 0.0).then(|| Self {
            template,
            sign: mean.signum(),
            centring,
            pattern,
            least_correlation: tensor(&slots.least_correlation)[0],
            judges_drift: tensor(&slots.metrics).iter().any(|&entry| entry != 0.0),
            centres: tensor(&slots.centres).to_vec(),
            metrics: tensor(&slots.metrics).to_vec(),
        })
    }

    /// Where a window's tile has its centre, and how much too high its level is.
    pub fn errors(&mut self, window: &[f32]) -> (Offset, f32) {
        let errors = self.centring.of(window);
        (Offset { x: errors[0], y: errors[1] }, errors[2])
    }

    pub fn multiply_accumulates(&self) -> usize {
        self.centring.multiply_accumulates()
    }

    /// Pearson's correlation with the template.
    pub fn correlation(&self, window: &[f32]) -> f32 {
        vectorised!({
            let mean = sum_by(window, |level| level) / window.len() as f32;
            let length = sum_by(window, |level| (level - mean).powi(2)).sqrt();
            dot(window, &self.pattern) / length.max(f32::MIN_POSITIVE)
        })
    }

    /// How far the features of a mean of so many steps are from those of training.
    pub fn anomaly(&self, features: &[f32], steps: usize, shared_alarm: f32) -> Anomaly {
        let len = self.centres.len() / AGES;
        let centre = &self.centres[age(steps) * len..][..len];
        let size = (CHANGES + len) * len;
        let (changes, any) = self.metrics[age(steps) * size..][..size].split_at(CHANGES * len);
        let mut found = Anomaly::default();
        found
            .changes
            .iter_mut()
            .zip(deviation(features, centre, changes))
            .for_each(|(slot, value)| *slot = value);
        let mut deviations = deviation(features, centre, any);
        found.shape.iter_mut().zip(&mut deviations).for_each(|(slot, value)| *slot = value);
        found.length = length(found.changes).max(length(found.shape.into_iter().chain(deviations)));
        found.changes = found.changes.map(|value| value / shared_alarm);
        found
    }
}

//! The image of a target that stands still.
//!
//! If it fades in or out, that is the regression of each cell on the frames' mean level: unlike a mean, it leaves out
//! where within its threshold each pixel started. Otherwise it is the mean.

use goldeye_numerics::{Matrix, add_scaled, padded, sum_by};
use serde::{Deserialize, Serialize};

use super::bench::MeasuredResponse;
use super::history::{History, MEMORY_STEPS};
use crate::net::Shape;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StillTuning {
    /// A target fades if this share of its contrast is in the mean level.
    pub fading: f32,
    /// The mean level holds mostly what the regression leaves of where the pixels started, so this much of it is
    /// taken away.
    pub mean_taken: f64,
    /// The mean of a fade in and out, as a share of its peak.
    pub usual_duty: f64,
    /// A target has gone once the contrast has stayed under this share of its peak for all remembered steps.
    pub faint: f32,
}

impl Default for StillTuning {
    fn default() -> Self {
        Self { fading: 0.8, mean_taken: 0.5, usual_duty: 0.5, faint: 0.25 }
    }
}

/// Sums over frames.
#[derive(Default)]
struct Totals {
    frames: f64,
    means: f64,
    squared_means: f64,
    /// The greatest contrast, and the mean level in its frame.
    peak_contrast: f32,
    peak_mean: f32,
    faint_steps: usize,
}

pub(super) struct StaticEstimator {
    tuning: StillTuning,
    totals: Totals,
    /// For each cell, the sums of its level and of that times the frame's mean.
    levels: Vec<f64>,
    products: Vec<f64>,
    /// On a measured bench, the image is a weighted sum of the levels instead, which can leave out a flash of the display.
    pub measured: Option<MeasuredResponse>,
    trained_steps: usize,
    weighted: Vec<f32>,
}

impl StaticEstimator {
    pub fn new(grid: Shape, tuning: StillTuning, trained_steps: usize) -> Self {
        let sums = vec![0.0; grid.height * padded(grid.width)];
        let weighted = vec![0.0; sums.len()];
        Self {
            tuning,
            totals: Totals::default(),
            levels: sums.clone(),
            products: sums,
            measured: None,
            trained_steps,
            weighted,
        }
    }

    pub fn reset(&mut self) {
        self.totals = Totals::default();
        self.levels.fill(0.0);
        self.products.fill(0.0);
        self.weighted.fill(0.0);
    }

    pub fn has_gone(&self) -> bool {
        self.totals.faint_steps > MEMORY_STEPS
    }

    #[inline(always)]
    fn add(&mut self, level: &Matrix) {
        let len = (level.rows * level.columns) as f32;
        let contrast = sum_by(&level.data, f32::abs) / len;
        let mean = sum_by(&level.data, |level| level) / len;
        let is_faint = contrast < self.tuning.faint * self.totals.peak_contrast;
        if self.has_gone() {
            if is_faint {
                return;
            }
            self.reset();
        }
        if let Some(measured) = &self.measured {
            add_scaled(
                &mut self.weighted,
                &level.data,
                measured.weight_at(self.totals.frames as usize, self.trained_steps),
            );
        }
        let Self { totals, levels, products, .. } = self;
        totals.faint_steps = if is_faint { totals.faint_steps + 1 } else { 0 };
        if contrast > totals.peak_contrast {
            totals.peak_contrast = contrast;
            totals.peak_mean = mean;
        }
        let mean = f64::from(mean);
        totals.frames += 1.0;
        totals.means += mean;
        totals.squared_means += mean * mean;
        for ((sum, product), &level) in levels.iter_mut().zip(products).zip(level.data.iter()) {
            *sum += f64::from(level);
            *product += mean * f64::from(level);
        }
    }

    /// Takes the newest frame, and writes the image. Returns the multiply-accumulates.
    #[inline(always)]
    pub fn step(&mut self, history: &History, blob: &mut Matrix) -> usize {
        self.add(&history.newest().sums.level);
        if self.measured.is_some() {
            blob.data.copy_from_slice(&self.weighted);
            return 4 * blob.rows * blob.columns;
        }
        let StillTuning { fading, mean_taken, usual_duty, .. } = self.tuning;
        let Totals { frames, means, squared_means, peak_contrast, peak_mean, .. } = self.totals;
        // The opening edge is one more frame, of level 0.
        let middle = means / (frames + 1.0);
        let variation = squared_means - middle * means;
        let (by_product, by_level) = if peak_mean.abs() > fading * peak_contrast && variation > 0.0 {
            // What is taken with the mean is made up to that of the usual duty, so that a pause changes nothing.
            let peak = f64::from(peak_mean);
            let made_up = mean_taken * (means / frames - usual_duty * peak);
            let by_product = (peak + made_up) / variation;
            (by_product, -by_product * middle - mean_taken / frames)
        } else {
            (0.0, frames.recip())
        };
        for (cell, (level, product)) in blob.data.iter_mut().zip(self.levels.iter().zip(&self.products)) {
            *cell = (by_product * product + by_level * level) as f32;
        }
        5 * blob.rows * blob.columns
    }
}

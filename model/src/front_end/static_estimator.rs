//! The image of a target that stands still.
//!
//! If it fades in or out, that is the regression of each cell on the frames' mean level: unlike a mean, it leaves out
//! where within its threshold each pixel started. Otherwise it is the mean.

use goldeye_numerics::{Matrix, sum_by};

use super::history::{History, MEMORY_STEPS};

/// A target fades if this share of its contrast is in the mean level.
const FADING: f32 = 0.8;
/// The mean level holds mostly what the regression leaves of where the pixels started, so this much of it is taken away.
const MEAN_TAKEN: f64 = 0.5;
/// The mean of a fade in and out, as a share of its peak.
const USUAL_DUTY: f64 = 0.5;
/// A target has gone once the contrast has stayed under this share of its peak for as long as the eye remembers.
const FAINT: f32 = 0.25;

/// Sums over frames.
#[derive(Default)]
struct Totals {
    frames: f64,
    means: f64,
    squared_means: f64,
    /// The greatest contrast, and the mean level in its frame.
    strongest: [f32; 2],
    faint_steps: usize,
}

pub(super) struct Dwell {
    /// Whether it takes in the whole segment. Weights of format 2 were trained on the remembered frames alone, and
    /// on an image that depends on the duty.
    is_whole: bool,
    totals: Totals,
    /// For each cell, the sums of its level and of that times the frame's mean.
    cells: [Vec<f64>; 2],
}

impl Dwell {
    pub fn new(like: &Matrix, is_whole: bool) -> Self {
        Self { is_whole, totals: Totals::default(), cells: [(); 2].map(|()| vec![0.0; like.data.len()]) }
    }

    pub fn reset(&mut self) {
        self.totals = Totals::default();
        self.cells.iter_mut().for_each(|sums| sums.fill(0.0));
    }

    pub fn has_gone(&self) -> bool {
        self.totals.faint_steps > MEMORY_STEPS
    }

    #[inline(always)]
    fn add(&mut self, level: &Matrix) {
        let len = (level.rows * level.columns) as f32;
        let (contrast, mean) =
            (sum_by(&level.data, f32::abs) / len, sum_by(&level.data, |level| level) / len);
        let is_faint = contrast < FAINT * self.totals.strongest[0];
        if self.has_gone() {
            if is_faint {
                return;
            }
            self.reset();
        }
        let (totals, [levels, products]) = (&mut self.totals, &mut self.cells);
        totals.faint_steps = if is_faint { totals.faint_steps + 1 } else { 0 };
        if contrast > totals.strongest[0] {
            totals.strongest = [contrast, mean];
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
        let taken = if self.is_whole { 1 } else { history.frames.len() };
        if !self.is_whole {
            self.reset();
        }
        for frame in history.frames.range(history.frames.len() - taken..) {
            self.add(&frame.level);
        }
        let Totals { frames, means, squared_means, strongest: [contrast, peak], .. } = self.totals;
        // The opening edge is one more frame, of level 0.
        let middle = means / (frames + 1.0);
        let variation = squared_means - middle * means;
        let (by_product, by_level) = if peak.abs() > FADING * contrast && variation > 0.0 {
            // What is taken with the mean is made up to that of the usual duty, so that a pause changes nothing.
            let peak = f64::from(peak);
            let made_up = if self.is_whole { MEAN_TAKEN * (means / frames - USUAL_DUTY * peak) } else { 0.0 };
            let by_product = (peak + made_up) / variation;
            (by_product, -by_product * middle - MEAN_TAKEN / frames)
        } else {
            (0.0, frames.recip())
        };
        for (cell, (level, product)) in blob.data.iter_mut().zip(self.cells[0].iter().zip(&self.cells[1])) {
            *cell = (by_product * product + by_level * level) as f32;
        }
        (3 * taken + 2) * blob.rows * blob.columns
    }
}

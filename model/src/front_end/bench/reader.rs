//! The levels of a segment under a trial response, for training to fit that response by.

use fearless_simd::dispatch;
use goldeye_numerics::{Matrix, level};

use super::MeasuredResponse;
use crate::card::Card;
use crate::front_end::history::{History, MEMORY_STEPS};
use crate::front_end::static_estimator::StaticEstimator;
use crate::front_end::tuning::Tuning;
use crate::net::Shape;

/// Images end to end, each by rows: the first steps' for a moving target, and one for a still one.
#[derive(Clone, Default)]
pub struct Reading {
    pub levels: Vec<f32>,
    /// ON plus OFF, since the opening edge. It is 0 for a still target.
    pub traffic: Vec<f32>,
}

/// The parts of the front end that come before any fit.
pub struct Reader {
    grid: Shape,
    history: History,
    still: Option<(StaticEstimator, Matrix)>,
}

impl Reader {
    /// The most images in a reading.
    pub const MOST_IMAGES: usize = MEMORY_STEPS;

    pub fn new(card: &Card, tuning: &Tuning, grid: Shape) -> Self {
        let tracks = card.network.tracks;
        let estimator = || StaticEstimator::new(grid, tuning.still, card.steps as usize);
        Self {
            grid,
            history: History::new(grid, card.unit(), tracks.then_some(tuning.pixels)),
            still: (!tracks).then(|| (estimator(), Matrix::zeros(grid.height, grid.width))),
        }
    }

    /// `counts` are scaled, as `[step][y][x][OFF, ON]`.
    pub fn read(&mut self, response: &MeasuredResponse, counts: &[f32]) -> Reading {
        let cells = self.grid.pixels();
        let bins = counts.chunks_exact(2 * cells);
        let images = if self.still.is_some() { 1 } else { bins.len().min(MEMORY_STEPS) };
        let mut reading = Reading { levels: vec![0.0; images * cells], traffic: vec![0.0; images * cells] };
        let history = &mut self.history;
        history.clear();
        if let Some((estimator, image)) = &mut self.still {
            estimator.reset();
            estimator.measured = Some(response.clone());
            dispatch!(level(), simd => for bin in bins {
                history.keep(simd, 0);
                history.push(simd, bin, false);
                history.add_up(simd, 0);
                estimator.step(history, image);
            });
            image.store(&mut reading.levels);
        } else {
            history.measured = Some(response.clone());
            dispatch!(level(), simd => for (step, bin) in bins.take(images).enumerate() {
                history.push(simd, bin, false);
                history.add_up(simd, step);
                history.newest().sums.level.store(&mut reading.levels[step * cells..][..cells]);
                history.newest().sums.traffic.store(&mut reading.traffic[step * cells..][..cells]);
            });
        }
        reading
    }
}

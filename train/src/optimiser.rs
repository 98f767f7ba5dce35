//! AdamW or Muon, with clipping. The whole state is in the open, so that a run can resume exactly.

use std::str::FromStr;

use goldeye_model::net::{Layout, Role, Slot};
use goldeye_model::{ModelError, Result};
use goldeye_numerics::{levelled, vectorised};
use rayon::prelude::*;
use serde::Serialize;

use crate::settings::Settings;

const BETA_1: f32 = 0.9;
const BETA_2: f32 = 0.99;
const EPSILON: f32 = 1e-8;
/// The largest norm of one module's gradient.
const CLIP: f64 = 1.0;
/// What a running statistic keeps for each batch, once enough have been seen.
const MOMENTUM: f32 = 0.95;
const CHUNK: usize = 1 << 14;
/// The usual root mean square of AdamW's step, over the rate. Muon's is made the same, so that one rate suits both.
const ADAM_STEP: f32 = 0.2;
/// Muon leaves narrower matrices, such as a readout's, to AdamW.
const LEAST_SIDE: usize = 8;

/// How a gradient becomes a step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Update {
    #[default]
    AdamW,
    /// A layer's momentum, with all its singular values made equal (Jordan and others, 2024). Behind a slab the inputs
    /// of a layer are nearly alike, so a few directions swamp the gradient, and the shape lies in the others.
    Muon,
}

impl Update {
    pub(crate) fn is_adam_w(&self) -> bool {
        *self == Self::AdamW
    }
}

impl FromStr for Update {
    type Err = ModelError;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "adamw" => Ok(Self::AdamW),
            "muon" => Ok(Self::Muon),
            _ => Err(ModelError::Settings("choose adamw or muon".into())),
        }
    }
}

/// The weights, and the moving means of their gradient and its square.
#[derive(Clone)]
pub struct Optimiser {
    pub weights: Vec<f32>,
    pub first: Vec<f32>,
    pub second: Vec<f32>,
}

impl Optimiser {
    pub fn new(weights: Vec<f32>) -> Self {
        Self { first: vec![0.0; weights.len()], second: vec![0.0; weights.len()], weights }
    }

    /// Makes update `done + 1` to one module. `sums` is the model's gradient summed over the groups.
    /// Returns false, having changed nothing, if it is not finite.
    pub fn update(
        &mut self,
        layout: &Layout,
        module: &Slot,
        sums: &[f64],
        settings: &Settings,
        (done, rate): (u64, f32),
    ) -> bool {
        let tensors = || layout.tensors.iter().filter(|tensor| module.contains(&tensor.slot.start));
        let is_statistic = |role| matches!(role, Role::Mean | Role::Variance);
        let squares = |statistics: bool| -> f64 {
            let chunks = tensors()
                .filter(|tensor| is_statistic(tensor.role) == statistics)
                .flat_map(|tensor| sums[tensor.slot.clone()].chunks(CHUNK));
            chunks.map(|chunk| f64::from(vectorised!(square_sum(chunk)))).sum()
        };
        let norm = squares(false).sqrt();
        if !(norm + squares(true)).is_finite() {
            return false;
        }

        let count = (done + 1) as f32;
        let step = rate / (1.0 - BETA_1.powf(count));
        let unbias = (1.0 - BETA_2.powf(count)).recip();
        let clip = (CLIP / norm).min(1.0) as f32;
        let groups = (settings.batch / settings.group) as f32;
        for tensor in tensors() {
            let slot = || tensor.slot.clone();
            let weights = &mut self.weights[slot()];
            let sums = &sums[slot()];
            if is_statistic(tensor.role) {
                let share = count.recip().max(1.0 - MOMENTUM);
                weights.iter_mut().zip(sums).for_each(|(running, &sum)| {
                    *running = (1.0 - share) * *running + share * sum as f32 / groups
                });
                continue;
            }
            let kept = if matches!(tensor.role, Role::Weight { .. }) {
                1.0 - rate * settings.weight_decay
            } else {
                1.0
            };
            let columns = tensor.dimensions[tensor.dimensions.len() - 1];
            let is_matrix = matches!(tensor.role, Role::Weight { .. })
                && columns.min(weights.len() / columns) >= LEAST_SIDE;
            if settings.update == Update::Muon && is_matrix {
                // Nesterov's momentum.
                let ahead = self.first[slot()].iter_mut().zip(sums).map(|(first, &sum)| {
                    let gradient = (1.0 - BETA_1) * (sum as f32 * clip);
                    *first = BETA_1 * *first + gradient;
                    BETA_1 * *first + gradient
                });
                let direction = levelled(&ahead.collect::<Vec<_>>(), columns);
                for (weight, direction) in weights.iter_mut().zip(direction) {
                    *weight = kept * *weight - rate * ADAM_STEP * direction;
                }
                continue;
            }
            let moments =
                self.first[slot()].par_chunks_mut(CHUNK).zip(self.second[slot()].par_chunks_mut(CHUNK));
            weights.par_chunks_mut(CHUNK).zip(sums.par_chunks(CHUNK)).zip(moments).for_each(
                |((weights, sums), (first, second))| {
                    vectorised!(for ((weight, &sum), (first, second)) in
                        weights.iter_mut().zip(sums).zip(first.iter_mut().zip(second))
                    {
                        let gradient = sum as f32 * clip;
                        *first = BETA_1 * *first + (1.0 - BETA_1) * gradient;
                        *second = BETA_2 * *second + (1.0 - BETA_2) * gradient * gradient;
                        *weight = kept * *weight - step * *first / ((*second * unbias).sqrt() + EPSILON);
                    });
                },
            );
        }
        true
    }
}

/// Rounds each sum to `f32` first, so that the order in which the groups were added cannot show.
#[inline(always)]
fn square_sum(sums: &[f64]) -> f32 {
    let mut lanes = [0.0; 16];
    for chunk in sums.chunks(16) {
        lanes.iter_mut().zip(chunk).for_each(|(lane, &sum)| *lane += sum as f32 * sum as f32);
    }
    lanes.iter().sum()
}

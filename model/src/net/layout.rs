//! Where each tensor lies in a model's one flat vector of weights.

use std::ops::Range;

use rand::prelude::*;
use rand_distr::StandardNormal;

pub type Slot = Range<usize>;

/// How a tensor starts, and how training changes it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// Normal with a standard deviation of `spread / sqrt(fan_in)`; learnt, with weight decay.
    Weight {
        fan_in: usize,
        spread: f32,
    },
    /// A bias or gain that starts at this value; learnt, without decay.
    Affine(f32),
    /// Running statistics of a norm.
    Mean,
    Variance,
    /// Computed from the training set in closed form.
    Fitted,
}

#[derive(Clone, Debug)]
pub struct Tensor {
    pub name: String,
    pub dimensions: Vec<usize>,
    pub slot: Slot,
    pub role: Role,
}

#[derive(Clone, Debug, Default)]
pub struct Layout {
    pub tensors: Vec<Tensor>,
}

#[expect(clippy::len_without_is_empty, reason = "it is a size, and no collection")]
impl Layout {
    pub fn len(&self) -> usize {
        self.tensors.last().map_or(0, |tensor| tensor.slot.end)
    }

    pub fn add(&mut self, name: String, dimensions: Vec<usize>, role: Role) -> Slot {
        let slot = self.len()..self.len() + dimensions.iter().product::<usize>();
        self.tensors.push(Tensor { name, dimensions, slot: slot.clone(), role });
        slot
    }

    /// Copies in every tensor that another layout has under the same name, and at the same size.
    pub fn copy_by_name(&self, weights: &mut [f32], other: &Self, other_weights: &[f32]) {
        for tensor in &self.tensors {
            let is_same =
                |found: &&Tensor| found.name == tensor.name && found.dimensions == tensor.dimensions;
            if let Some(found) = other.tensors.iter().find(is_same) {
                weights[tensor.slot.clone()].copy_from_slice(&other_weights[found.slot.clone()]);
            }
        }
    }

    pub fn initial(&self, seed: u64) -> Vec<f32> {
        let mut rng = StdRng::seed_from_u64(seed);
        let mut weights = Vec::with_capacity(self.len());
        for tensor in &self.tensors {
            weights.extend(tensor.slot.clone().map(|_| match tensor.role {
                Role::Weight { fan_in, spread } => {
                    rng.sample::<f32, _>(StandardNormal) * spread / (fan_in as f32).sqrt()
                }
                Role::Affine(value) => value,
                Role::Variance => 1.0,
                Role::Mean | Role::Fitted => 0.0,
            }));
        }
        weights
    }
}

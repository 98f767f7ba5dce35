//! Models whose layers are trained in another framework.

use std::collections::BTreeMap;

use goldeye_io::progress::Progress;
use goldeye_model::{Card, Model, Origin};
use goldeye_train::Alone;

use super::Plan;
use crate::error::{Result, refuse, require};
use crate::progress_monitor::ProgressMonitor;

/// `parent` with other values in the named tensors. Nothing is known of the data that they were learnt from, so the
/// model has no record of its targets or of its trust, judges presence by the amount of light, and drift not at all.
pub fn with_tensors(parent: &Model, tensors: &BTreeMap<String, Vec<f32>>) -> Result<Model> {
    let mut weights = parent.weights.clone();
    for (name, values) in tensors {
        let Some(tensor) = parent.graph.layout.tensors.iter().find(|tensor| tensor.name == *name) else {
            refuse!(Mismatch, "the network has no tensor {name}");
        };
        require!(
            Mismatch,
            values.len() == tensor.slot.len(),
            "{name} takes {} values, not {}",
            tensor.slot.len(),
            values.len()
        );
        require!(
            Invalid,
            values.iter().all(|value| value.is_finite()),
            "{name} is not finite; the training has diverged"
        );
        weights[tensor.slot.clone()].copy_from_slice(values);
    }
    if weights == parent.weights {
        return Ok(parent.clone());
    }
    let origin =
        Origin { parent: Some(parent.id().into()), command: String::new(), ..parent.card.origin.clone() };
    let card = Card { front_end: None, trust: None, origin, ..parent.card.clone() };
    let layout = card.graph()?.layout;
    let mut kept = layout.initial(0);
    layout.copy_by_name(&mut kept, &parent.graph.layout, &weights);
    Ok(Model::new(card, kept)?)
}

impl Plan<'_> {
    /// The model that training would start from.
    pub fn untrained(&self) -> Result<Model> {
        Ok(self.job(&*self.samples, &self.settings, &Alone).untrained()?)
    }

    /// Completes a model from [`with_tensors`] of the plan's parent. It has learnt from the samples at `indices`.
    pub fn adopt(&self, learnt: &Model, indices: &[usize], progress: &dyn Progress) -> Result<Model> {
        let job = self.job(&*self.samples, &self.settings, &Alone);
        Ok(job.adopt(learnt, indices, &mut ProgressMonitor::new(progress))?)
    }
}

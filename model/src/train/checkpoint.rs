//! The state of a run. Stored, it is a weights file of the best weights so far, with the rest beside them.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Validation;
use super::optimiser::Optimiser;
use crate::card::Card;
use crate::error::{ModelError, Result};
use crate::weights::{Extras, Model};

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Place {
    /// Everything that decides the result, by name.
    pub terms: Map<String, Value>,
    pub stage: usize,
    /// Batches done in the stage.
    pub batches: u64,
    /// Of the best weights in each stage that has been validated.
    pub best: Vec<Validation>,
}

pub(super) struct State {
    pub card: Card,
    pub place: Place,
    pub optimiser: Optimiser,
    pub best_weights: Vec<f32>,
}

impl State {
    pub fn new(card: Card, weights: Vec<f32>, terms: Map<String, Value>) -> Self {
        let place = Place { terms, stage: 0, batches: 0, best: vec![] };
        Self { card, place, optimiser: Optimiser::new(weights.clone()), best_weights: weights }
    }

    /// Takes the validation of the present weights. Returns whether they are the stage's best so far.
    pub fn keep_if_best(&mut self, validation: Validation) -> bool {
        let Place { best, stage, .. } = &mut self.place;
        let is_best = best.get(*stage).is_none_or(|best| validation.merit() >= best.merit());
        if is_best {
            best.truncate(*stage);
            best.push(validation);
            self.best_weights.clone_from(&self.optimiser.weights);
        }
        is_best
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let Optimiser { weights, first, second } = self.optimiser.clone();
        let vectors = vec![("weights".into(), weights), ("first".into(), first), ("second".into(), second)];
        let checkpoint = Some(serde_json::to_value(&self.place).expect("it has only string keys"));
        Ok(Model::new(self.card.clone(), self.best_weights.clone())?.write(&Extras { vectors, checkpoint }))
    }

    /// Fails unless the run that wrote it had these `terms`.
    pub fn from_bytes(bytes: &[u8], card: &Card, terms: &Map<String, Value>) -> Result<Self> {
        let (model, Extras { mut vectors, checkpoint }) = Model::read(bytes)?;
        let incomplete = || ModelError::Damaged("it is not a whole checkpoint".into());
        let place: Place =
            checkpoint.and_then(|json| serde_json::from_value(json).ok()).ok_or_else(incomplete)?;
        if let Some((name, now)) = terms.iter().find(|(name, now)| place.terms.get(*name) != Some(now)) {
            let then = place.terms.get(name).unwrap_or(&Value::Null);
            return Err(ModelError::Settings(format!(
                "the checkpoint is of another run: its {name} was {then}, and is now {now}"
            )));
        }
        if (&model.card.network, &model.card.recipe, model.card.steps)
            != (&card.network, &card.recipe, card.steps)
        {
            return Err(incomplete());
        }
        let mut take = |wanted: &str| {
            vectors
                .iter()
                .position(|(name, _)| name == wanted)
                .map(|at| vectors.swap_remove(at).1)
                .ok_or_else(incomplete)
        };
        let optimiser =
            Optimiser { weights: take("weights")?, first: take("first")?, second: take("second")? };
        Ok(Self { card: model.card, place, optimiser, best_weights: model.weights })
    }
}

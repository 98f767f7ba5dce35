//! The state of a run. Stored, it is a weights file of the best weights so far, with the rest beside them.

use goldeye_model::weights::{Description, Extras, ModelOf};
use goldeye_model::{ModelError, require};
use goldeye_numerics::mix_seeds;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::error::{Result, TrainError};
use crate::monitor::Validation;
use crate::optimiser::Optimiser;
use crate::schedule::Flat;
use crate::settings::Settings;

/// The settings and `more`, by name.
pub fn terms(
    settings: &Settings,
    more: impl IntoIterator<Item = (&'static str, Value)>,
) -> Map<String, Value> {
    let Value::Object(mut terms) = json!(settings) else { unreachable!("settings are a struct") };
    terms.extend(more.into_iter().map(|(name, value)| (name.to_owned(), value)));
    terms
}

/// Adds values to a digest of the data.
pub fn digest<'a>(digest: u64, values: impl IntoIterator<Item = &'a f32>) -> u64 {
    values.into_iter().fold(digest, |digest, value| mix_seeds(&[digest, value.to_bits().into()]))
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Place {
    /// Everything that decides the result, by name.
    pub terms: Map<String, Value>,
    pub stage: usize,
    /// Batches done in the stage.
    pub batches: u64,
    /// Of the best weights in each stage that has been validated.
    pub best: Vec<Validation>,
    #[serde(default, skip_serializing_if = "Flat::is_fresh")]
    pub flat: Flat,
    /// A run that was begun without this goes on holding out its last samples.
    #[serde(default)]
    pub holds_out_by_target: bool,
}

pub struct State<C> {
    pub card: C,
    pub place: Place,
    pub optimiser: Optimiser,
    pub best_weights: Vec<f32>,
}

impl<C: Description> State<C> {
    pub fn new(card: C, weights: Vec<f32>, terms: Map<String, Value>) -> Self {
        let place = Place {
            terms,
            stage: 0,
            batches: 0,
            best: vec![],
            flat: Flat::default(),
            holds_out_by_target: true,
        };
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

    /// The next stage starts from the best weights of this one.
    pub fn end_stage(&mut self) {
        let Place { stage, batches, flat, .. } = &mut self.place;
        (*stage, *batches, *flat) = (*stage + 1, 0, Flat::default());
        self.optimiser.weights.clone_from(&self.best_weights);
    }

    /// The best weights, and how they did.
    pub fn finish(self) -> Result<(ModelOf<C>, Validation)> {
        let best = |field: fn(&Validation) -> Option<f64>| self.place.best.iter().rev().find_map(field);
        let validation = Validation {
            iou: best(|best| best.iou),
            track: best(|best| best.track),
            mse: best(|best| best.mse),
            pcc: best(|best| best.pcc),
        };
        Ok((ModelOf::new(self.card, self.best_weights)?, validation))
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let Optimiser { weights, first, second } = self.optimiser.clone();
        let vectors = vec![("weights".into(), weights), ("first".into(), first), ("second".into(), second)];
        let checkpoint = Some(serde_json::to_value(&self.place).expect("it has only string keys"));
        Ok(ModelOf::new(self.card.clone(), self.best_weights.clone())?.write(&Extras { vectors, checkpoint }))
    }

    /// Fails unless the run that wrote it had these `terms`.
    pub fn from_bytes(bytes: &[u8], card: &C, terms: &Map<String, Value>) -> Result<Self> {
        Self::read(bytes, card, terms).map_err(TrainError::Checkpoint)
    }

    fn read(bytes: &[u8], card: &C, terms: &Map<String, Value>) -> Result<Self, ModelError> {
        let (model, Extras { mut vectors, checkpoint }) = ModelOf::<C>::read(bytes)?;
        let incomplete = || ModelError::Damaged("it is not a whole checkpoint".into());
        let place: Place =
            checkpoint.and_then(|json| serde_json::from_value(json).ok()).ok_or_else(incomplete)?;
        for name in terms.keys().chain(place.terms.keys()) {
            let [then, now] = [&place.terms, terms].map(|terms| terms.get(name).unwrap_or(&Value::Null));
            require!(
                then == now,
                "the checkpoint is of another run: its {name} was {then}, and is now {now}"
            );
        }
        require!(
            model.card().takes_the_samples_of(card),
            "the checkpoint is of a run with another recipe or input size"
        );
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

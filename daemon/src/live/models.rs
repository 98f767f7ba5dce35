//! Which model runs: at the start of a stream, and after a swap or a rollback.
//!
//! Everything slow happens here, on the caller's thread: checking, warming, saving and freeing.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::body::Bytes;
use goldeye_events::{Binner, Pipeline, Recipe, Size, Stream};
use goldeye_lab::provenance::Provenance;
use goldeye_lab::weights::Weights;
use goldeye_model::{Engine, Runner};
use goldeye_proto::{SourceKind, SourceState, Swap};

use super::link::{Action, Label};
use super::store::{History, Slot, Store};
use super::{Live, Refusal, lock};
use crate::recipe_args::TriggerArgs;

/// How long a swap waits for the open segment to close.
const SWAP_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Models {
    pub history: History,
    pub store: Option<Store>,
    pub engine: Engine,
    pub threads: u16,
    /// The bench's wiring, which outranks the trigger rule of any model.
    pub trigger: TriggerArgs,
}

impl Models {
    /// Without weights, the recipe is just enough to find segments.
    fn prepare(
        &self,
        weights: Option<&Weights>,
        sensor: Size,
        simulated: bool,
    ) -> Result<(Option<Runner>, Label)> {
        let recipe = match weights {
            Some(weights) => weights.recipe(self.trigger.changes())?,
            None => Recipe { trigger: self.trigger.apply(Default::default()), ..Recipe::whole(sensor) },
        };
        recipe.check_sensor(sensor)?;
        let mut runner = weights
            .map(|weights| Runner::new(&weights.model, self.engine, self.threads.into()))
            .transpose()?;
        let engine = runner.as_ref().map_or(self.engine, Runner::engine);
        let layers = runner.iter_mut().flat_map(|runner| &runner.activity().layers);
        let layers = layers.map(|layer| layer.name.clone()).collect();
        Ok((
            runner,
            Label {
                provenance: Provenance::new(weights.map(|weights| &weights.model), simulated),
                recipe,
                engine,
                layers,
            },
        ))
    }
}

impl Live {
    /// Makes the inference thread ready for a stream. No segment may be open.
    pub(super) fn start_stream(&self, name: &str, stream: Stream, simulated: bool) -> Result<()> {
        let models = lock(&self.models);
        let mut weights = models.history.current.as_ref().map(|slot| &*slot.weights);
        let misfit =
            weights.and_then(|weights| weights.model.card().recipe.check_sensor(stream.sensor).err());
        match &misfit {
            // The set-up view still works, and weights that fit can be swapped in.
            Some(_) if self.kind == SourceKind::Camera => weights = None,
            Some(misfit) => return Err(misfit.clone().into()),
            None => {}
        }
        let is_known = {
            let board = lock(&self.board);
            board.sensor == Some(stream.sensor) && board.simulated == simulated
        };
        if is_known {
            self.link.call(Action::Restart(stream), None);
        } else {
            let (runner, label) = models.prepare(weights, stream.sensor, simulated)?;
            let pipeline = Box::new(Pipeline::new(stream, &label.recipe)?);
            self.link.call(Action::Install(pipeline, runner), Some(label));
        }
        let mut board = lock(&self.board);
        (board.name, board.sensor, board.simulated) = (name.into(), Some(stream.sensor), simulated);
        board.state = if misfit.is_some() { SourceState::Failed } else { SourceState::Running };
        board.error = misfit.map(|misfit| misfit.to_string());
        Ok(())
    }

    /// Returns once the new model is running. If it fails, nothing has changed.
    pub fn swap(&self, bytes: Bytes) -> Result<Swap, Refusal> {
        let weights = Weights::from_bytes(bytes).map_err(|error| Refusal::Invalid(error.to_string()))?;
        self.change_to(&mut lock(&self.models), Slot { weights: Arc::new(weights), configured: false })
    }

    /// Exchanges the running model and the one before it.
    pub fn rollback(&self) -> Result<Swap, Refusal> {
        let mut models = lock(&self.models);
        let nothing =
            || Refusal::NotNow("there is nothing to roll back to; no other weights have run".into());
        let previous = models.history.previous.clone().ok_or_else(nothing)?;
        self.change_to(&mut models, previous)
    }

    fn change_to(&self, models: &mut Models, slot: Slot) -> Result<Swap, Refusal> {
        let id_of = |slot: &Slot| slot.weights.model.id().to_owned();
        let (id, replaced) = (id_of(&slot), models.history.current.as_ref().map(id_of));
        let (sensor, simulated) = {
            let board = lock(&self.board);
            (board.sensor, board.simulated)
        };
        let invalid = |error: anyhow::Error| Refusal::Invalid(format!("{error:#}"));
        let own_sensor = slot.weights.model.card().recipe.sensor;
        let (runner, label) =
            models.prepare(Some(&slot.weights), sensor.unwrap_or(own_sensor), simulated).map_err(invalid)?;
        let binner = Binner::new(&label.recipe).map_err(|error| invalid(error.into()))?;

        // An upload that is sent twice must not push out the model to roll back to.
        let History { current, previous } = models.history.clone();
        let history = History {
            current: Some(slot),
            previous: if replaced == Some(id.clone()) { previous } else { current },
        };
        let staged = models.store.as_ref().map(|store| store.stage(&history)).transpose();
        let staged =
            staged.map_err(|error| Refusal::Failed(format!("the weights are unchanged: {error:#}")))?;

        // Before the first stream there is no pipeline yet, and it will be made from the history.
        let first_segment = match runner.filter(|_| sensor.is_some()) {
            Some(runner) => self.swap_between_segments(binner, runner, label)?,
            None => 0,
        };
        self.link.counters.swaps.add(1);
        let mut board = lock(&self.board);
        board.history = history.clone();
        if board.state == SourceState::Failed {
            (board.state, board.error) = (SourceState::Running, None);
        }
        drop(board);
        models.history = history;

        let saved = staged.map(|state| state.commit().inspect_err(|error| tracing::error!("{error:#}")));
        models.store.iter().for_each(Store::sweep);
        tracing::info!("model {id} runs from segment {first_segment}");
        Ok(Swap { id, previous: replaced, first_segment, persisted: matches!(saved, Some(Ok(()))) })
    }

    fn swap_between_segments(
        &self,
        binner: Box<Binner>,
        runner: Runner,
        label: Label,
    ) -> Result<u64, Refusal> {
        let answer = self.link.order(Action::Swap(binner, runner), Some(label));
        let outcome = answer.recv_timeout(SWAP_TIMEOUT).or_else(|_| {
            self.link.call(Action::CancelSwap, None);
            answer.recv()
        });
        outcome.ok().and_then(|outcome| outcome.segment).ok_or_else(|| {
            Refusal::NotNow(format!(
                "the weights are unchanged, because the open segment did not close within {} s; \
                 check that the trigger falls between targets",
                SWAP_TIMEOUT.as_secs()
            ))
        })
    }
}

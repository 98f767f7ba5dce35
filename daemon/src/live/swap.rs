//! Which model runs: at the start of a stream, and after a swap or a rollback.
//!
//! Everything slow happens here, on the caller's thread: checking, warming, saving and freeing.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::body::Bytes;
use goldeye_events::{Binner, Pipeline, Stream};
use goldeye_lab::weights::Weights;
use goldeye_model::Runner;
use goldeye_proto::{SourceKind, SourceState, Swap};

use super::handle::Live;
use super::link::{Action, Label};
use super::models::Models;
use super::refusal::Refusal;
use super::store::{History, Slot, Store};
use crate::sync::lock;

/// How long a swap waits for the open segment to close.
const SWAP_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq)]
enum Change {
    Swap,
    /// Goes ahead even if it cannot be saved.
    Rollback,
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
            let mut pipeline = Box::new(Pipeline::new(stream, &label.recipe)?);
            pipeline.map_all_pages();
            self.link.call(Action::Install(pipeline, runner), Some(label));
        }
        let mut board = lock(&self.board);
        board.name = name.into();
        board.sensor = Some(stream.sensor);
        board.simulated = simulated;
        board.state = if misfit.is_some() { SourceState::Failed } else { SourceState::Running };
        board.error = misfit.map(|misfit| misfit.to_string());
        Ok(())
    }

    /// Returns once the new model is running. If it fails, nothing has changed.
    pub fn swap(&self, bytes: Bytes) -> Result<Swap, Refusal> {
        let weights = Weights::from_bytes(bytes).map_err(|error| Refusal::Invalid(error.to_string()))?;
        let slot = Slot { weights: Arc::new(weights), configured: false };
        self.change_to(&mut lock(&self.models), slot, Change::Swap)
    }

    /// Exchanges the running model and the one before it.
    pub fn rollback(&self) -> Result<Swap, Refusal> {
        let mut models = lock(&self.models);
        let nothing =
            || Refusal::NotNow("there is nothing to roll back to; no other weights have run".into());
        let previous = models.history.previous.clone().ok_or_else(nothing)?;
        self.change_to(&mut models, previous, Change::Rollback)
    }

    fn change_to(&self, models: &mut Models, slot: Slot, change: Change) -> Result<Swap, Refusal> {
        let outcome = self.run_and_save(models, slot, change);
        models.store.iter().for_each(Store::sweep);
        outcome
    }

    fn run_and_save(&self, models: &mut Models, slot: Slot, change: Change) -> Result<Swap, Refusal> {
        let id = slot.id().to_owned();
        let replaced = models.history.current.as_ref().map(|slot| slot.id().to_owned());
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
        let History { current, previous, .. } = models.history.clone();
        let history = History {
            current: Some(slot),
            previous: if replaced == Some(id.clone()) { previous } else { current },
            warning: None,
        };
        let staged = match models.store.as_ref().map(|store| store.stage(&models.history, &history)) {
            Some(Err(error)) if change == Change::Swap => {
                return Err(Refusal::Failed(format!("the weights are unchanged: {error:#}")));
            }
            staged => staged.and_then(Result::ok),
        };

        // Before the first stream there is no pipeline yet, and it will be made from the history.
        let first_segment = match runner.filter(|_| sensor.is_some()) {
            Some(runner) => self.swap_between_segments(binner, runner, label)?,
            None => 0,
        };
        self.link.counters.swaps.add(1);
        let mut board = lock(&self.board);
        board.history = history.clone();
        if board.state == SourceState::Failed {
            board.state = SourceState::Running;
            board.error = None;
        }
        drop(board);
        models.history = history;

        let warning = models.store.as_ref().and_then(|store| models.save(store, staged));
        let persisted = models.store.is_some() && warning.is_none();
        lock(&self.board).history.warning = warning;
        tracing::info!("model {id} runs from segment {first_segment}");
        Ok(Swap { id, previous: replaced, first_segment, persisted })
    }

    fn swap_between_segments(
        &self,
        binner: Box<Binner>,
        runner: Runner,
        label: Label,
    ) -> Result<u64, Refusal> {
        let answer = self.link.send(Action::Swap(binner, runner), Some(label));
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

//! The loop of one stage of training, for any kind of model: batches, updates, validation and checkpoints.

use goldeye_model::weights::{Description, in_range};
use goldeye_numerics::mix_seeds;
use rand::prelude::*;

use crate::checkpoint::State;
use crate::error::{Result, TrainError};
use crate::monitor::{Monitor, Progress};
use crate::parallel::{DataParallel, Objective};
use crate::settings::Settings;
use crate::stage::Stage;

pub struct TrainingLoop<'a> {
    pub stage: Stage,
    /// What progress calls it.
    pub task: &'a str,
    pub settings: &'a Settings,
    /// Examples are numbered with this many held-out ones first.
    pub held_out: usize,
    /// The number of training examples in one epoch.
    pub pool: usize,
}

impl TrainingLoop<'_> {
    fn per_epoch(&self) -> u64 {
        self.pool.div_ceil(self.settings.batch) as u64
    }

    /// The number of batches, unless the schedule ends the stage early.
    pub fn total(&self) -> u64 {
        self.per_epoch() * self.stage.epochs(self.settings)
    }

    /// Goes on from `state` to the end of the stage. `example` takes an example's number and the epoch.
    pub fn run<L: Objective>(
        &self,
        parallel: &mut DataParallel<L>,
        state: &mut State<impl Description>,
        example: &(dyn Fn(usize, u64) -> Result<L::Example> + Sync),
        monitor: &mut dyn Monitor,
    ) -> Result<()> {
        let Self { stage, task, settings, held_out, pool } = *self;
        let Settings { batch, schedule, .. } = *settings;
        let per_epoch = self.per_epoch();
        let total = self.total();
        let mut order: Vec<usize> = vec![];
        for done in state.place.batches..total {
            let Some(rate) = schedule.rate(settings.learning_rate, (done, total), state.place.flat) else {
                break;
            };
            let epoch = done / per_epoch;
            let first = (done % per_epoch) as usize * batch;
            if first == 0 || order.is_empty() {
                order = (held_out..held_out + pool).collect();
                order.shuffle(&mut StdRng::seed_from_u64(mix_seeds(&[settings.seed, stage as u64, epoch])));
            }
            let supply = |place: usize| example(order[(first + place) % pool], epoch);
            let loss = parallel.learn(&mut state.optimiser, stage, &supply, (done, rate))?;
            if !loss.is_finite() || !in_range(&state.optimiser.weights) {
                return Err(TrainError::NotFinite { batch: done + 1 });
            }
            state.place.batches = done + 1;
            let progress = Progress { task, done: done + 1, total, loss: Some(loss) };
            monitor.progress(&progress);

            let validates = (total - done - 1).is_multiple_of(schedule.validation_interval(per_epoch, total));
            if validates {
                let validation = parallel
                    .validate(&state.optimiser.weights, stage, held_out, &|number| example(number, 0))?;
                let is_best = state.keep_if_best(validation);
                state.place.flat = schedule.note(state.place.flat, is_best);
                monitor.validated(&progress, validation, is_best);
            }
            let mut stops = [f64::from(monitor.wants_stop())];
            parallel.ranks.sum(&mut stops);
            if parallel.ranks.rank() == 0 && (validates || stops[0] > 0.0 || monitor.wants_checkpoint()) {
                monitor.save(&state.to_bytes()?)?;
            }
            if stops[0] > 0.0 {
                return Err(TrainError::Interrupted);
            }
        }
        Ok(())
    }
}

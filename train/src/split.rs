//! A data set as one run of training sees it.

use std::ops::Range;

use goldeye_model::front_end::FrontEnd;
use goldeye_model::net::Graph;
use goldeye_model::{Card, Engine, Stepper};
use rayon::prelude::*;

use crate::data::{Sample, Samples};
use crate::error::{Result, TrainError};
use crate::monitor::{Monitor, Progress};
use crate::settings::Settings;
use crate::stage::Stage;

const USUAL_POOL: usize = 60_000;
/// The tracker gains little from more.
const TRACKER_POOL: usize = 10_000;
/// Samples made by one thread between reports of progress.
const CHUNK: usize = 128;

/// A data set, split for one run.
#[derive(Clone, Copy)]
pub(crate) struct Split<'a> {
    pub card: &'a Card,
    pub graph: &'a Graph,
    pub samples: &'a dyn Samples,
    pub settings: &'a Settings,
    /// The samples before this one are for training, and the rest for validation.
    pub split: usize,
}

impl Split<'_> {
    pub fn held_out(&self) -> usize {
        self.samples.count() - self.split
    }

    /// The number of training examples in one epoch of a stage.
    pub fn pool(&self, stage: Stage) -> usize {
        if !self.graph.front_end_feeds() {
            return self.split;
        }
        let draws = if self.samples.varies() {
            self.settings.draws.map_or(USUAL_POOL.div_ceil(self.split), |draws| draws as usize)
        } else {
            1
        };
        if stage == Stage::Track { (self.split * draws).min(TRACKER_POOL) } else { self.split * draws }
    }

    /// How many of those go through the front end. A measured bench gives more from its model, and a resampled draw
    /// would not be of that bench.
    pub fn shown(&self, stage: Stage) -> usize {
        if self.card.used_bench().is_some() { self.split } else { self.pool(stage) }
    }

    /// Examples are numbered with the held-out ones first, then the first draw of the others, and so on.
    pub fn sample(&self, number: usize, epoch: u64) -> Result<Sample> {
        let mut sample = match number.checked_sub(self.held_out()) {
            // The best weights are to suit the other benches too, if there are any.
            None if self.samples.has_other_benches() => {
                self.samples.sample(self.split + number, number as u64 % 2)?
            }
            None => self.samples.sample(self.split + number, 0)?,
            Some(number) => self.samples.sample(number % self.split, epoch + (number / self.split) as u64)?,
        };
        let steps = self.card.steps as usize;
        if sample.counts.len() != steps * self.card.bin_len()
            || (self.graph.tracks && sample.centres.len() != steps)
        {
            return Err(TrainError::Data(format!(
                "a sample does not have {steps} steps, each with its position if the model tracks"
            )));
        }
        if sample.tile.len() != self.card.tile.pixels() {
            return Err(TrainError::Data(format!("a sample's target is not {}", self.card.tile)));
        }
        sample.counts.iter_mut().for_each(|count| *count *= self.card.input_scale);
        Ok(sample)
    }

    /// The front end as `weights` describe it. The network must have one.
    pub fn front_end(&self, weights: &[f32]) -> FrontEnd {
        FrontEnd::new(self.card, self.graph, weights).expect("the caller has checked that there is one")
    }

    /// One module as inference would step it, under the number 0.
    pub fn stepper(&self, module: usize, weights: &[f32]) -> Result<Box<dyn Stepper>> {
        let engine = if self.card.network.spiking { Engine::Spike } else { Engine::Candle };
        Ok(engine.stepper(&self.graph.modules[module..=module], weights, 1)?)
    }

    /// Makes `numbers` on all threads, and hands them to `keep` in order.
    pub fn gather<S: Send, T: Send>(
        &self,
        (task, numbers): (&str, Range<usize>),
        monitor: &mut dyn Monitor,
        start: impl Fn() -> Result<S>,
        make: impl Fn(&mut S, usize, Sample) -> Result<T> + Sync,
        mut keep: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let mut states = (0..self.settings.threads).map(|_| start()).collect::<Result<Vec<S>>>()?;
        for first in numbers.clone().step_by(CHUNK * states.len()) {
            monitor.progress(&Progress {
                task,
                done: (first - numbers.start) as u64,
                total: numbers.len() as u64,
                loss: None,
            });
            if monitor.wants_stop() {
                return Err(TrainError::Interrupted);
            }
            let made = states.par_iter_mut().enumerate().map(|(thread, state)| {
                (first + thread * CHUNK..numbers.end)
                    .take(CHUNK)
                    .map(|number| make(state, number, self.sample(number, 0)?))
                    .collect()
            });
            made.collect::<Result<Vec<Vec<_>>>>()?.into_iter().flatten().try_for_each(&mut keep)?;
        }
        Ok(())
    }
}

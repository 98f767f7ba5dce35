//! The examples of one stage of training.
//!
//! `paper` learns from samples as they come. `pursuit` learns to decode what its own tracker follows; its inputs
//! are small and slow to make, so they are made once and kept.

use std::ops::Range;

use rayon::prelude::*;

use super::learner::Example;
use super::settings::Settings;
use super::{Monitor, Progress, Stage, fit};
use crate::backend::CandleStepper;
use crate::card::Card;
use crate::data::{Sample, Samples, Spool};
use crate::engine::SpikeEngine;
use crate::error::{ModelError, Result};
use crate::eye::{Follower, Integrator, Whitener};
use crate::math::level;
use crate::net::{Blueprint, Whitening};
use crate::runner::{Stepper, position};
use crate::score::TILE;

const USUAL_POOL: usize = 60_000;
/// The tracker gains little from more.
const TRACKER_POOL: usize = 30_000;
const WHITENING_POOL: usize = 5_000;
/// Samples made by one thread between reports of progress.
const CHUNK: usize = 128;

/// A data set, split for one run.
#[derive(Clone, Copy)]
pub(super) struct Course<'a> {
    pub card: &'a Card,
    pub blueprint: &'a Blueprint,
    pub samples: &'a dyn Samples,
    pub settings: &'a Settings,
    /// The samples before this one are for training, and the rest for validation.
    pub split: usize,
}

impl Course<'_> {
    pub fn held_out(&self) -> usize {
        self.samples.count() - self.split
    }

    /// The number of training examples in one epoch of a stage.
    pub fn pool(&self, stage: Stage) -> usize {
        if self.blueprint.whitening.is_none() {
            return self.split;
        }
        let draws = if self.samples.varies() {
            self.settings.draws.map_or(USUAL_POOL.div_ceil(self.split), |draws| draws as usize)
        } else {
            1
        };
        if stage == Stage::Track { (self.split * draws).min(TRACKER_POOL) } else { self.split * draws }
    }

    /// Examples are numbered with the held-out ones first, then the first draw of the others, and so on.
    fn sample(&self, number: usize, epoch: u64) -> Result<Sample> {
        let mut sample = match number.checked_sub(self.held_out()) {
            None => self.samples.sample(self.split + number, 0)?,
            Some(number) => self.samples.sample(number % self.split, epoch + (number / self.split) as u64)?,
        };
        let steps = self.card.steps as usize;
        if sample.counts.len() != steps * self.card.bin_len()
            || (self.blueprint.tracks && sample.centres.len() != steps)
        {
            return Err(ModelError::Data(format!(
                "a sample does not have {steps} steps, each with its position if the model tracks"
            )));
        }
        sample.counts.iter_mut().for_each(|count| *count *= self.card.input_scale);
        Ok(sample)
    }

    /// Makes `numbers` on all threads, and hands them to `keep` in order.
    fn gather<S>(
        &self,
        (task, numbers): (&str, Range<usize>),
        monitor: &mut dyn Monitor,
        start: impl Fn() -> Result<S>,
        make: impl Fn(&mut S, Sample) -> Result<Vec<f32>> + Sync,
        mut keep: impl FnMut(Vec<f32>) -> Result<()>,
    ) -> Result<()>
    where
        S: Send,
    {
        let mut states = (0..self.settings.threads).map(|_| start()).collect::<Result<Vec<S>>>()?;
        for first in numbers.clone().step_by(CHUNK * states.len()) {
            monitor.progress(&Progress {
                task,
                done: (first - numbers.start) as u64,
                total: numbers.len() as u64,
                loss: None,
            });
            if monitor.wants_stop() {
                return Err(ModelError::Interrupted);
            }
            let made = states.par_iter_mut().enumerate().map(|(thread, state)| {
                (first + thread * CHUNK..numbers.end)
                    .take(CHUNK)
                    .map(|number| make(state, self.sample(number, 0)?))
                    .collect()
            });
            made.collect::<Result<Vec<Vec<_>>>>()?.into_iter().flatten().try_for_each(&mut keep)?;
        }
        Ok(())
    }

    /// Fits the whitening to what the tracker in `weights` follows.
    pub fn whiten(
        &self,
        whitening: &Whitening,

        weights: &mut [f32],
        monitor: &mut dyn Monitor,
    ) -> Result<()> {
        let (numbers, mut windows) =
            (self.held_out()..self.held_out() + self.pool(Stage::Image).min(WHITENING_POOL), vec![]);
        let last_window = |watcher: &mut Watcher, sample: Sample| {
            let mut last = vec![];
            watcher.watch(&sample, |window| window.clone_into(&mut last)).map(|()| last)
        };
        let keep = |window| {
            windows.extend(window);
            Ok(())
        };
        self.gather(
            ("whitening", numbers),
            monitor,
            || Watcher::new(self, whitening, weights),
            last_window,
            keep,
        )?;
        fit::whitening(whitening, windows, weights);
        Ok(())
    }
}

/// `pursuit` as far as the steadied image, exactly as inference runs it.
struct Watcher {
    integrator: Integrator,
    tracker: Option<Box<dyn Stepper>>,
    follower: Follower,
}

impl Watcher {
    fn new(course: &Course, whitening: &Whitening, weights: &[f32]) -> Result<Self> {
        let Blueprint { input, modules, tracks, .. } = course.blueprint;
        let tracker: Option<Box<dyn Stepper>> = match (tracks, course.card.network.spiking) {
            (false, _) => None,
            (true, true) => Some(Box::new(SpikeEngine::new(&modules[..1], weights, 1, level())?)),
            (true, false) => Some(Box::new(CandleStepper::new(&modules[..1], weights)?)),
        };
        Ok(Self {
            integrator: Integrator::new(*input),
            tracker,
            follower: Follower::new(*input, whitening.window, *tracks),
        })
    }

    fn watch(&mut self, sample: &Sample, mut each: impl FnMut(&[f32])) -> Result<()> {
        self.integrator.reset();
        self.follower.reset();
        self.tracker.iter_mut().for_each(|tracker| tracker.reset());
        for bin in sample.counts.chunks_exact(2 * self.integrator.level().len()) {
            let mut centre = [0.0; 2];
            self.integrator.step(bin);
            if let Some(tracker) = &mut self.tracker {
                tracker.step(0, self.integrator.pooled(), &mut centre)?;
            }
            each(self.follower.step(self.integrator.level(), position(&centre)));
        }
        Ok(())
    }
}

pub(super) struct Lesson<'a> {
    course: Course<'a>,
    /// `pursuit`'s records: the input, then the centres for the tracker or the tile for the decoder.
    kept: Option<(Spool<f32>, bool)>,
}

impl<'a> Lesson<'a> {
    pub fn new(course: Course<'a>, stage: Stage, weights: &[f32], monitor: &mut dyn Monitor) -> Result<Self> {
        let Course { blueprint, settings, .. } = course;
        let Some(whitening) = &blueprint.whitening else { return Ok(Self { course, kept: None }) };
        let (mut spool, tracking) = (Spool::new(&settings.storage), stage == Stage::Track);
        let (task, keep) = (("preparing", 0..course.held_out() + course.pool(stage)), |record: Vec<f32>| {
            spool.push(&record)
        });
        if tracking {
            let pooled = |integrator: &mut Integrator, sample: Sample| {
                let mut record = vec![];
                integrator.reset();
                for bin in sample.counts.chunks_exact(blueprint.input.len()) {
                    integrator.step(bin);
                    record.extend(integrator.pooled());
                }
                Ok([&record, sample.centres.as_flattened()].concat())
            };
            course.gather(task, monitor, || Ok(Integrator::new(blueprint.input)), pooled, keep)?;
        } else {
            let features = |(watcher, whitener): &mut (Watcher, Whitener), sample: Sample| {
                let mut record = vec![];
                watcher.watch(&sample, |window| record.extend(whitener.features(window)))?;
                Ok([record, sample.tile].concat())
            };
            let start =
                || Ok((Watcher::new(&course, whitening, weights)?, Whitener::new(whitening, weights)));
            course.gather(task, monitor, start, features, keep)?;
        }
        Ok(Self { course, kept: Some((spool, tracking)) })
    }

    pub fn example(&self, number: usize, epoch: u64) -> Result<Example> {
        let steps = self.course.card.steps as usize;
        let early_step = (number + 7 * epoch as usize) % steps;
        let Some((spool, tracking)) = &self.kept else {
            let Sample { counts, tile, centres } = self.course.sample(number, epoch)?;
            return Ok(Example { input: counts, tile, centres, early_step });
        };
        let mut input = spool.get(number)?;
        let truth = input.split_off(input.len() - if *tracking { 2 * steps } else { TILE * TILE });
        let (centres, tile) =
            if *tracking { (truth.as_chunks().0.to_vec(), vec![]) } else { (vec![], truth) };
        Ok(Example { input, tile, centres, early_step })
    }
}

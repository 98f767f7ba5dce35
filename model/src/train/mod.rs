//! Training: seeded, resumable, and with the same result on any number of threads or ranks.

mod checkpoint;
mod crew;
mod fit;
mod learner;
mod lesson;
mod loss;
mod optimiser;
mod rehearsal;
mod settings;
mod spike_rate;
#[cfg(test)]
mod tests;

use std::ops::Range;

use rand::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use self::checkpoint::State;
use self::crew::Crew;
pub use self::crew::{Alone, Ranks};
use self::lesson::{Course, Lesson};
pub use self::rehearsal::rehearse;
pub use self::settings::{Device, Settings};
pub use self::spike_rate::tune_spike_rate;
use crate::backend::CpuBackend;
use crate::card::Card;
use crate::data::{Samples, mix_seeds};
use crate::error::{ModelError, Result, require};
use crate::net::Blueprint;
use crate::weights::Model;

const VALIDATIONS_PER_STAGE: u64 = 10;
/// In choosing the best weights, an error of one region's width counts as this much IoU.
const TRACK_WEIGHT: f64 = 4.0;

/// The tracker shares no weight with the rest, and learns first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    Track,
    Image,
}

impl Stage {
    fn all(blueprint: &Blueprint) -> &'static [Self] {
        if blueprint.tracks { &[Self::Track, Self::Image] } else { &[Self::Image] }
    }

    fn modules(self, blueprint: &Blueprint) -> Range<usize> {
        if self == Self::Track { 0..1 } else { blueprint.imagers() }
    }
}

pub struct Progress<'a> {
    pub task: &'a str,
    pub done: u64,
    pub total: u64,
    pub loss: Option<f64>,
}

/// Means over the held-out samples, of what the stage trains.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Validation {
    pub iou: Option<f64>,
    /// The distance from the true centre, as a share of the region.
    pub track: Option<f64>,
}

impl Validation {
    /// What the best weights have most of.
    pub fn merit(&self) -> f64 {
        self.iou.unwrap_or(0.0) - TRACK_WEIGHT * self.track.unwrap_or(0.0)
    }
}

/// A run's link to the clock, the terminal and the disk. Nothing that it answers changes the result.
pub trait Monitor {
    fn progress(&mut self, progress: &Progress);
    fn validated(&mut self, progress: &Progress, validation: Validation, is_best: bool);
    /// If so, the run saves a checkpoint and ends with `ModelError::Interrupted`.
    fn wants_stop(&mut self) -> bool;
    /// Whether one is due, besides those after each validation.
    fn wants_checkpoint(&mut self) -> bool;
    /// Called on rank 0 only.
    fn save(&mut self, checkpoint: &[u8]) -> Result<()>;
}

/// One run of training.
pub struct Job<'a> {
    pub card: Card,
    /// A model of the same network to start from. Its input scale and whitening are kept.
    pub parent: Option<&'a Model>,
    /// A checkpoint of this same job to go on from.
    pub resume: Option<&'a [u8]>,
    pub samples: &'a dyn Samples,
    pub settings: &'a Settings,
    pub ranks: &'a dyn Ranks,
}

impl Job<'_> {
    /// Roughly the working memory that the gradients take on the CPU.
    pub fn memory_bytes(&self) -> Result<usize> {
        let frames = Crew::size(self.settings, self.ranks) * self.settings.group * self.card.steps as usize;
        Ok(frames * self.card.blueprint()?.modules.iter().map(CpuBackend::bytes_per_frame).sum::<usize>())
    }

    /// Returns the weights that did best on the held-out samples, and how well. Work runs on rayon's pool.
    pub fn train(&self, monitor: &mut dyn Monitor) -> Result<(Model, Validation)> {
        let (samples, settings, blueprint) = (self.samples, self.settings, self.card.blueprint()?);
        settings.check()?;
        let count = samples.count();
        let held_out = settings.validation.unwrap_or((count / 10).clamp(1, 500));
        if count <= held_out {
            return Err(ModelError::Data(format!(
                "{count} samples are too few: validation takes {held_out}, and training needs the rest"
            )));
        }
        let (split, terms) = (count - held_out, self.terms()?);
        let mut state = match self.resume {
            Some(bytes) => State::from_bytes(bytes, &self.card, &terms)?,
            None => self.start(&blueprint, split, terms)?,
        };

        let card = state.card.clone();
        let course = Course { card: &card, blueprint: &blueprint, samples, settings, split };
        let mut crew = Crew::new(&blueprint, card.steps as usize, settings, self.ranks)?;
        for &stage in Stage::all(&blueprint).iter().skip(state.place.stage) {
            self.stage(course, stage, &mut crew, &mut state, monitor)?;
            (state.place.stage, state.place.batches) = (state.place.stage + 1, 0);
            state.optimiser.weights.clone_from(&state.best_weights);
        }
        let best = state.place.best.iter();
        let validation = Validation {
            iou: best.clone().find_map(|best| best.iou),
            track: best.clone().find_map(|best| best.track),
        };
        Ok((Model::new(card.clone(), state.best_weights)?, validation))
    }

    fn start(&self, blueprint: &Blueprint, split: usize, terms: Map<String, Value>) -> Result<State> {
        let mut card = self.card.clone();
        fit::input_scale(&mut card, blueprint.input, self.samples, split)?;
        let Some(parent) = self.parent else {
            return Ok(State::new(card, blueprint.layout.initial(self.settings.seed), terms));
        };
        let same_shape = (&parent.card.network, parent.card.recipe.grid) == (&card.network, card.recipe.grid);
        require!(same_shape, "fine-tuning keeps the model's network and grid");
        // The weights need the parent's scale, but what counts as present depends on the new light.
        card.presence_contrast *= parent.card.input_scale / card.input_scale;
        card.input_scale = parent.card.input_scale;
        Ok(State::new(card, parent.weights.clone(), terms))
    }

    fn terms(&self) -> Result<Map<String, Value>> {
        let Value::Object(mut terms) = json!(self.settings) else { unreachable!("settings are a struct") };
        let mut digest = 0;
        for index in [0, self.samples.count() - 1] {
            let sample = self.samples.sample(index, 1)?;
            let values = sample.counts.iter().chain(&sample.tile).chain(sample.centres.as_flattened());
            digest = values.fold(digest, |digest, value| mix_seeds(&[digest, value.to_bits().into()]));
        }
        let more = [
            ("network", json!(self.card.network)),
            ("recipe", json!(self.card.recipe)),
            ("steps", json!(self.card.steps)),
            ("parent", json!(self.parent.map(Model::id))),
            ("sample count", json!(self.samples.count())),
            ("sample digest", json!(format!("{digest:016x}"))),
        ];
        terms.extend(more.map(|(name, value)| (name.to_owned(), value)));
        Ok(terms)
    }

    fn stage(
        &self,
        course: Course,
        stage: Stage,
        crew: &mut Crew,
        state: &mut State,
        monitor: &mut dyn Monitor,
    ) -> Result<()> {
        let Course { blueprint, settings, .. } = course;
        let (pool, held_out, batch) = (course.pool(stage), course.held_out(), settings.batch);
        let per_epoch = pool.div_ceil(batch) as u64;
        let (tracks, images) = (stage == Stage::Track, stage == Stage::Image);
        let total = per_epoch * settings.tracker_epochs.filter(|_| tracks).unwrap_or(settings.epochs);
        if state.place.batches >= total {
            return Ok(());
        }
        if let Some(whitening) = blueprint
            .whitening
            .as_ref()
            .filter(|_| images && state.place.batches == 0 && self.parent.is_none())
        {
            course.whiten(whitening, &mut state.optimiser.weights, monitor)?;
            state.best_weights.clone_from(&state.optimiser.weights);
        }
        let lesson = Lesson::new(course, stage, &state.optimiser.weights, monitor)?;
        let task = if tracks { "tracker" } else { "image" };

        let mut order: Vec<usize> = vec![];
        for done in state.place.batches..total {
            let (epoch, first) = (done / per_epoch, (done % per_epoch) as usize * batch);
            if first == 0 || order.is_empty() {
                order = (held_out..held_out + pool).collect();
                order.shuffle(&mut StdRng::seed_from_u64(mix_seeds(&[settings.seed, stage as u64, epoch])));
            }
            let supply = |place: usize| lesson.example(order[(first + place) % pool], epoch);
            let loss = crew.run(&state.optimiser.weights, stage, batch, &supply, true)?.loss;
            let mut updates = blueprint.modules[stage.modules(blueprint)].iter();
            let finite = loss.is_finite()
                && updates.all(|module| {
                    state.optimiser.update(
                        &blueprint.layout,
                        &module.slot,
                        crew.gradient(),
                        settings,
                        (done, total),
                    )
                });
            if !finite || !Model::in_range(&state.optimiser.weights) {
                return Err(ModelError::NotFinite { batch: done + 1 });
            }
            state.place.batches = done + 1;
            let progress = Progress { task, done: done + 1, total, loss: Some(loss) };
            monitor.progress(&progress);

            let validates = (total - done - 1).is_multiple_of(total.div_ceil(VALIDATIONS_PER_STAGE));
            if validates {
                let tally = crew.run(
                    &state.optimiser.weights,
                    stage,
                    held_out,
                    &|number| lesson.example(number, 0),
                    false,
                )?;
                let validation =
                    Validation { iou: images.then_some(tally.iou), track: tracks.then_some(tally.track) };
                monitor.validated(&progress, validation, state.keep_if_best(validation));
            }
            let mut stops = [f64::from(monitor.wants_stop())];
            self.ranks.sum(&mut stops);
            if self.ranks.rank() == 0 && (validates || stops[0] > 0.0 || monitor.wants_checkpoint()) {
                monitor.save(&state.to_bytes()?)?;
            }
            if stops[0] > 0.0 {
                return Err(ModelError::Interrupted);
            }
        }
        Ok(())
    }
}

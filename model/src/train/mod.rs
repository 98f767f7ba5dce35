//! Training: seeded, resumable, and with the same result on any number of threads or ranks.

mod checkpoint;
mod course;
mod crew;
mod drill;
mod eyesight;
mod fit;
mod gauging;
mod learner;
mod lesson;
mod loss;
mod optimiser;
mod pose;
mod rehearsal;
mod schedule;
mod settings;
mod spike_rate;
mod spread;
#[cfg(test)]
mod tests;

use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

pub use self::checkpoint::digest;
pub(crate) use self::checkpoint::{State, terms};
use self::course::{Course, HeldOut};
pub use self::crew::{Alone, Ranks};
pub(crate) use self::crew::{Crew, Learn, Tally, Wanted, hands};
pub(crate) use self::drill::Drill;
use self::learner::Learner;
pub(crate) use self::learner::probabilities;
use self::lesson::Lesson;
pub use self::rehearsal::rehearse;
pub use self::schedule::Schedule;
pub use self::settings::{Device, Settings};
pub use self::spike_rate::tune_spike_rate;
use crate::backend::CpuBackend;
use crate::card::Card;
use crate::data::Samples;
use crate::error::{Result, require};
use crate::evaluate::evaluate;
use crate::net::{Activation, Blueprint};
use crate::runner::Engine;
use crate::weights::{FORMAT_VERSION, Model};

/// In choosing the best weights, an error of one region's width counts as this much IoU.
const TRACK_WEIGHT: f64 = 4.0;

/// A few fixed samples make a good decoder worse more often than better, and the best of ten validations may be only lucky. So
/// a fine-tuned one must gain this much IoU over the root of the number held out, about twice the standard error.
const LEAST_GAIN: f64 = 0.07;

/// The eye holds what a segment has shown so far, and LIF neurons forget within a few steps. So a decoder of those
/// learns from short runs, and any other from one step.
const LIF_DECODER_STEPS: usize = 2;

/// The tracker shares no weight with the rest, and learns first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    Track,
    Image,
}

impl Stage {
    fn all(blueprint: &Blueprint) -> &'static [Self] {
        if blueprint.tracks { &[Self::Track, Self::Image] } else { &[Self::Image] }
    }

    /// The steps that the gradient passes through.
    fn unrolled_steps(self, blueprint: &Blueprint, card: &Card) -> usize {
        match blueprint.modules[blueprint.imagers().start].layers[0].activation {
            _ if self == Self::Track || !blueprint.eye_feeds() => card.steps as usize,
            Activation::Lif => LIF_DECODER_STEPS,
            _ => 1,
        }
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
    /// Of a speckle model's images: the mean squared error, and Pearson's correlation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mse: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pcc: Option<f64>,
}

impl Validation {
    /// What the best weights have most of.
    pub fn merit(&self) -> f64 {
        self.iou.unwrap_or(0.0) - TRACK_WEIGHT * self.track.unwrap_or(0.0) - self.mse.unwrap_or(0.0)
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
    /// A model of the same network to start from. Its input scale and principal components are kept.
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
        let frames = hands(self.settings, self.ranks) * self.settings.group * self.card.steps as usize;
        Ok(frames * self.card.blueprint()?.modules.iter().map(CpuBackend::bytes_per_frame).sum::<usize>())
    }

    /// Returns the weights that did best on the held-out samples, and how well. Work runs on rayon's pool.
    pub fn train(&self, monitor: &mut dyn Monitor) -> Result<(Model, Validation)> {
        let Self { samples, settings, .. } = *self;
        settings.check()?;
        let (split, terms) = (samples.count() - settings.held_out(samples.count())?, self.terms()?);
        let mut state = match self.resume {
            Some(bytes) => State::from_bytes(bytes, &self.card, &terms, |version, term, then| {
                self.may_differ(version, term, then)
            })?,
            None => self.start(&self.card.blueprint()?, split, terms)?,
        };

        let (card, blueprint) = (state.card.clone(), state.card.blueprint()?);
        let course = Course { card: &card, blueprint: &blueprint, samples, settings, split };
        for &stage in Stage::all(&blueprint).iter().skip(state.place.stage) {
            let learner = || Learner::new(&blueprint, stage.unrolled_steps(&blueprint, &card), settings);
            let mut crew = Crew::new(&blueprint, settings, self.ranks, learner)?;
            self.stage(course, stage, &mut crew, &mut state, monitor)?;
            state.end_stage();
        }
        let (model, mut validation) = state.finish()?;
        if blueprint.eye_feeds() {
            // The stages saw only the tracker's first guess, and the decoder's rates.
            let whole = evaluate(&model, Engine::Spike, &HeldOut { samples, first: split })?;
            validation.iou = Some(whole.image.iou);
            validation.track = whole.track.filter(|_| blueprint.tracks).map(|scores| scores.track);
        }
        Ok((model, validation))
    }

    fn start(&self, blueprint: &Blueprint, split: usize, terms: Map<String, Value>) -> Result<State<Card>> {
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
        let mut sum = 0;
        for index in [0, self.samples.count() - 1] {
            let sample = self.samples.sample(index, 1)?;
            let values = sample.counts.iter().chain(&sample.tile).chain(sample.centres.as_flattened());
            sum = digest(sum, values);
        }
        let more = [
            ("network", json!(self.card.network)),
            ("recipe", json!(self.card.recipe)),
            ("steps", json!(self.card.steps)),
            ("parent", json!(self.parent.map(Model::id))),
            ("sample count", json!(self.samples.count())),
            ("sample digest", json!(format!("{sum:016x}"))),
        ];
        Ok(terms(self.settings, more))
    }

    /// Whether the same command could have given a term another value in the release that wrote this `version`.
    fn may_differ(&self, version: u32, term: &str, then: &Value) -> bool {
        match term {
            _ if version == FORMAT_VERSION => false,
            // The run goes on with its own network and weights.
            "network" => true,
            "parent" => !then.is_null() && self.parent.is_some_and(Model::is_builtin),
            "seed" | "steps" | "sample count" => false,
            // The virtual bench drew other samples.
            "sample digest" if version == 2 => self.samples.varies(),
            // Format 1 had other defaults, and took labels as they came.
            _ => version == 1,
        }
    }

    fn stage(
        &self,
        course: Course,
        stage: Stage,
        crew: &mut Crew<Learner>,
        state: &mut State<Card>,
        monitor: &mut dyn Monitor,
    ) -> Result<()> {
        let settings = course.settings;
        let images = stage == Stage::Image;
        let task = if images { "image" } else { "tracker" };
        let drill = Drill { stage, task, settings, held_out: course.held_out(), pool: course.pool(stage) };
        if state.place.batches >= drill.total() {
            return Ok(());
        }
        if images && state.place.batches == 0 {
            eyesight::fit(course, &mut state.optimiser.weights, self.parent.is_some(), monitor)?;
            state.best_weights.clone_from(&state.optimiser.weights);
        }
        let lesson = Lesson::new(course, stage, &state.optimiser.weights, monitor)?;
        let example = |number, epoch| lesson.example(number, epoch);
        if self.parent.is_some() && state.place.batches == 0 && settings.rate_penalty == 0.0 {
            // Fine-tuning ends no worse than it starts, unless it is to trade quality for fewer spikes.
            let supply = |number| example(number, 0);
            let mut start = crew.validate(&state.optimiser.weights, stage, drill.held_out, &supply)?;
            if course.blueprint.eye_feeds() && !self.samples.varies() {
                start.iou = start.iou.map(|iou| iou + LEAST_GAIN / (drill.held_out as f64).sqrt());
            }
            state.keep_if_best(start);
        }
        drill.run(crew, state, &example, monitor)
    }
}

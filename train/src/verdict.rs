//! How a finished model does on the held-out samples, as a whole and as inference runs it.

use goldeye_model::front_end::Sighting;
use goldeye_model::{Engine, Fingerprint, Model, Runner};
use goldeye_numerics::score::{image_scores, track_scores};
use goldeye_numerics::statistics::{Interval, Moments, mean_over_targets};
use serde::Serialize;

use crate::data::Samples;
use crate::error::{Result, TrainError};
use crate::evaluate::evaluate_each;
use crate::monitor::Validation;

/// More held-out images tell no more of how far to trust one.
const MOST_SEEN: usize = 2000;

/// What a run gives.
#[derive(Clone, Debug)]
pub struct Trained {
    pub model: Model,
    pub scores: HeldOutScores,
}

/// Means over the distinct held-out targets.
#[derive(Clone, Debug)]
pub struct HeldOutScores {
    pub samples: usize,
    /// False if the model or its parent has also learnt from one of the targets.
    pub is_test: bool,
    /// Of the tile, beside those of the training targets' mean image.
    pub iou: Score,
    pub mse: Score,
    /// The distance from the true centre as a share of the region, beside that of the region's middle.
    pub track: Option<Score>,
    /// In both IoU and MSE, since a blind guess that is bolder than the mean has the better IoU. The whole interval of
    /// each gain must show it; for too few targets, the mean.
    pub beats_mean_image: bool,
    pub tuning: Option<Comparison>,
}

#[derive(Clone, Copy, Debug)]
pub struct Score {
    pub model: Interval,
    pub baseline: f64,
}

/// A fine-tuned model beside its parent.
#[derive(Clone, Copy, Debug)]
pub struct Comparison {
    pub kept: Kept,
    pub parent_iou: f64,
    /// In IoU, target by target.
    pub gain: Interval,
}

/// How much of a fine-tuning the held-out targets bore out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kept {
    Everything,
    /// With the new tracker and front end.
    ParentsDecoder,
    Parent,
}

impl HeldOutScores {
    /// What the best of several runs has most of.
    pub fn merit(&self) -> f64 {
        merit(self.iou.model.mean, self.track.map(|track| track.model.mean))
    }
}

pub(crate) fn merit(iou: f64, track: Option<f64>) -> f64 {
    Validation { iou: Some(iou), track, ..Validation::default() }.merit()
}

/// A model, and what it made of each held-out sample.
pub(crate) struct Judged {
    pub model: Model,
    rows: Vec<Row>,
    /// The first in which it saw a target.
    pub seen: Vec<Seen>,
}

/// An image, the light that it was made of, and how right it is.
pub(crate) struct Seen {
    pub image: Vec<f32>,
    pub sighting: Option<Sighting>,
    pub iou: f32,
}

/// One sample's scores, and those of the baselines.
pub(crate) struct Row {
    target: Fingerprint,
    pub iou: f64,
    mse: f64,
    track: Option<f64>,
    mean_image_iou: f64,
    mean_image_mse: f64,
    middle_track: f64,
    has_drift_score: bool,
}

impl Row {
    pub fn merit(&self) -> f64 {
        merit(self.iou, self.track)
    }
}

impl Judged {
    pub fn new(model: Model, held_out: &dyn Samples, mean_image: &[f32]) -> Result<Self> {
        let mut rows = vec![];
        let mut seen = vec![];
        evaluate_each::<TrainError>(
            &model,
            || Runner::new(&model, Engine::Spike, 1),
            held_out,
            |trial| {
                let guess = image_scores(mean_image, &trial.sample.tile);
                let centres = &trial.sample.centres;
                rows.push(Row {
                    target: Fingerprint::of(&trial.sample.tile),
                    iou: trial.scores.iou,
                    mse: trial.scores.tile_mse,
                    track: model.graph.tracks.then(|| track_scores(&trial.track(), centres).track),
                    mean_image_iou: guess.iou,
                    mean_image_mse: guess.tile_mse,
                    middle_track: track_scores(&vec![[0.5; 2]; centres.len()], centres).track,
                    has_drift_score: trial.drift.is_some(),
                });
                if trial.index < MOST_SEEN && trial.present() {
                    seen.push(Seen {
                        image: trial.image,
                        sighting: trial.sighting,
                        iou: trial.scores.iou as f32,
                    });
                }
                Ok(())
            },
        )?;
        Ok(Self { model, rows, seen })
    }

    pub fn mean(&self, score: impl Fn(&Row) -> f64) -> Moments {
        mean_over_targets(self.rows.iter().map(|row| (row.target, score(row))))
    }

    /// The paired difference, which leaves out how targets differ.
    pub fn gain_over(&self, other: &Self, score: impl Fn(&Row) -> f64) -> Moments {
        mean_over_targets(
            self.rows.iter().zip(&other.rows).map(|(own, other)| (own.target, score(own) - score(other))),
        )
    }

    pub fn has_drift_alarm(&self) -> bool {
        self.rows.iter().any(|row| row.has_drift_score)
    }

    /// The model records the targets that it has `learnt` in this run, and those `inherited` from its parent.
    pub fn finish(
        self,
        learnt: Vec<Fingerprint>,
        inherited: impl Iterator<Item = Fingerprint>,
        tuning: Option<Comparison>,
    ) -> Result<Trained> {
        let score = |model: fn(&Row) -> f64, baseline: fn(&Row) -> f64| Score {
            model: self.mean(model).interval(),
            baseline: self.mean(baseline).mean(),
        };
        let gains = |gain: fn(&Row) -> f64| {
            let gain = self.mean(gain).interval();
            gain.is_positive().unwrap_or(gain.mean > 0.0)
        };
        // The mean of a single target is that target, which nothing beats.
        let has_one_target = self
            .rows
            .iter()
            .map(|row| row.target)
            .chain(learnt.iter().copied())
            .all(|target| target == self.rows[0].target);
        let beats_mean_image = has_one_target
            || (gains(|row| row.iou - row.mean_image_iou) && gains(|row| row.mean_image_mse - row.mse));
        let iou = score(|row| row.iou, |row| row.mean_image_iou);
        let mse = score(|row| row.mse, |row| row.mean_image_mse);
        let track =
            self.model.graph.tracks.then(|| score(|row| row.track.unwrap_or(0.0), |row| row.middle_track));

        let model = self.model.with_training_targets(inherited.chain(learnt))?;
        let is_test = self.rows.iter().all(|row| !model.training_targets().contains(&row.target));
        let scores =
            HeldOutScores { samples: self.rows.len(), is_test, iou, mse, track, beats_mean_image, tuning };
        Ok(Trained { model, scores })
    }
}

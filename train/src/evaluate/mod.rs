//! A model's scores and costs on a data set.

mod centroid;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use goldeye_model::drift::{Anomaly, Drift, DriftPool};
use goldeye_model::front_end::Sighting;
use goldeye_model::{Activity, Engine, Estimate, Model, ModelError, Runner, Trust};
use goldeye_numerics::score::{ImageScores, TrackScores, image_scores, track_scores};
use rayon::prelude::*;

use crate::data::{Sample, Samples};
use crate::error::{Result, TrainError};

/// A thread hands its trials over once they hold this many values.
const VALUES_HELD: usize = 1 << 21;

/// All that a model made of one sample.
pub struct Trial {
    pub index: usize,
    pub sample: Sample,
    /// At least one.
    pub steps: Vec<TrialStep>,
    /// The segment's image, and its scores.
    pub image: Vec<f32>,
    pub scores: ImageScores,
    pub trust: Option<Trust>,
    /// Only from a runner that is [measuring](Runner::measuring).
    pub measured_image: Option<Vec<f32>>,
    pub(crate) sighting: Option<Sighting>,
    /// Summed over the steps.
    pub activity: Activity,
    /// As if one runner had taken all the samples in order.
    pub drift: Option<Drift>,
    anomaly: Option<Anomaly>,
}

pub struct TrialStep {
    pub estimate: Estimate,
    pub image: Vec<f32>,
    pub scores: ImageScores,
    /// Where a tracker with no network puts the target.
    pub centroid: [f32; 2],
}

impl Trial {
    fn run(model: &Model, runner: &mut Runner, samples: &dyn Samples, index: usize) -> Result<Self> {
        let sample = samples.sample(index, 0)?;
        let mut steps = vec![];
        let mut activity = Activity::default();
        let centroids = centroid::track(&sample.counts, model.card().recipe.grid);
        runner.reset();
        for (bin, centroid) in sample.counts.chunks(model.card().bin_len()).zip(centroids) {
            let estimate = runner.step(&bin.iter().map(|&count| count as u32).collect::<Vec<_>>())?;
            activity.add(runner.activity());
            let image = runner.image().to_vec();
            let scores = image_scores(runner.image(), &sample.tile);
            steps.push(TrialStep { estimate, image, scores, centroid });
        }
        if steps.is_empty() {
            return Err(TrainError::Data(format!("sample {index} has no step")));
        }
        let image = runner.segment_image().to_vec();
        let anomaly = runner.anomaly();
        let scores = image_scores(&image, &sample.tile);
        let trust = runner.judge_image();
        let measured_image = runner.measured_image().map(Vec::from);
        let sighting = runner.sighting().cloned();
        Ok(Self {
            index,
            sample,
            steps,
            image,
            scores,
            trust,
            measured_image,
            sighting,
            activity,
            drift: None,
            anomaly,
        })
    }

    /// Whether any step showed a target.
    pub fn present(&self) -> bool {
        self.steps.iter().any(|step| step.estimate.present)
    }

    pub fn track(&self) -> Vec<[f32; 2]> {
        self.steps.iter().map(|step| [step.estimate.x, step.estimate.y]).collect()
    }
}

/// Means over the samples.
#[derive(Clone, Debug)]
pub struct Evaluation {
    pub samples: usize,
    pub engine: Engine,
    /// Of each sample's image.
    pub image: ImageScores,
    /// None if the samples have no positions.
    pub track: Option<TrackScores>,
    /// Operations are those of a whole sample; rates are means over its steps.
    pub activity: Activity,
}

/// Runs draw 0 of every sample, on rayon's pool.
pub fn evaluate(model: &Model, engine: Engine, samples: &dyn Samples) -> Result<Evaluation> {
    evaluate_each(model, || Runner::new(model, engine, 1), samples, |_| Ok(()))
}

/// Also gives `each` every trial, in order. Only a few are in memory at a time. `start` makes a thread's runner.
pub fn evaluate_each<E: From<TrainError>>(
    model: &Model,
    start: impl Fn() -> Result<Runner, ModelError>,
    samples: &dyn Samples,
    mut each: impl FnMut(Trial) -> Result<(), E>,
) -> Result<Evaluation, E> {
    let count = samples.count();
    if count == 0 {
        return Err(TrainError::Data("there are no samples to score".into()).into());
    }
    let threads = rayon::current_num_threads().min(count);
    let mut runners =
        (0..threads).map(|_| start()).collect::<Result<Vec<_>, _>>().map_err(TrainError::from)?;
    let mut images = vec![];
    let mut tracks = vec![];
    let mut activity = Activity::default();
    let mut steps = 0;
    let mut pool = DriftPool::default();
    while images.len() < count {
        for mut trial in next_trials(model, &mut runners, samples, images.len())? {
            trial.drift = pool.add(trial.anomaly);
            images.push(trial.scores);
            if !trial.sample.centres.is_empty() {
                tracks.push(track_scores(&trial.track(), &trial.sample.centres));
            }
            activity.add(&trial.activity);
            steps += trial.steps.len();
            each(trial)?;
        }
    }
    activity.divide(count, steps);
    let mean = |score: fn(&TrackScores) -> f64| tracks.iter().map(score).sum::<f64>() / count as f64;
    let track = TrackScores { track: mean(|scores| scores.track), motion: mean(|scores| scores.motion) };
    let engine = runners[0].engine();
    let track = (tracks.len() == count).then_some(track);
    Ok(Evaluation { samples: count, engine, image: ImageScores::mean(&images), track, activity })
}

/// As many trials from `first` on as the threads can hold.
fn next_trials(
    model: &Model,
    runners: &mut [Runner],
    samples: &dyn Samples,
    first: usize,
) -> Result<Vec<Trial>> {
    let next = AtomicUsize::new(first);
    let shares = runners.par_iter_mut().map(|runner| {
        let mut trials = vec![];
        let mut held = 0;
        while held < VALUES_HELD
            && let Some(index) = Some(next.fetch_add(1, Relaxed)).filter(|&index| index < samples.count())
        {
            let trial = Trial::run(model, runner, samples, index)?;
            held += trial.sample.counts.len() + trial.steps.len() * trial.image.len();
            trials.push(trial);
        }
        Ok(trials)
    });
    let mut trials: Vec<Trial> = shares.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
    trials.sort_unstable_by_key(|trial| trial.index);
    Ok(trials)
}

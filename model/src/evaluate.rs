//! A model's scores and costs on a data set.

use rayon::prelude::*;

use crate::activity::Activity;
use crate::data::Samples;
use crate::error::{ModelError, Result};
use crate::runner::{Engine, Runner};
use crate::score::{ImageScores, TILE, TrackScores, image_scores, track_scores};
use crate::weights::Model;

/// Means over the samples.
#[derive(Clone, Debug)]
pub struct Evaluation {
    pub samples: usize,
    pub engine: Engine,
    /// At each sample's last step.
    pub image: ImageScores,
    /// What a black image, and the mean of these same targets, would score.
    pub blank: ImageScores,
    pub mean_image: ImageScores,
    /// None if the samples have no positions.
    pub track: Option<TrackScores>,
    /// Operations are those of a whole sample; rates are means over its steps.
    pub activity: Activity,
}

struct Outcome {
    tile: Vec<f32>,
    image: ImageScores,
    track: Option<TrackScores>,
    steps: usize,
    activity: Activity,
}

fn run(runner: &mut Runner, samples: &dyn Samples, index: usize, bin_len: usize) -> Result<Outcome> {
    let (sample, mut track, mut activity) = (samples.sample(index, 0)?, vec![], Activity::default());
    runner.reset();
    for bin in sample.counts.chunks(bin_len) {
        let estimate = runner.step(&bin.iter().map(|&count| count as u32).collect::<Vec<_>>())?;
        track.push([estimate.x, estimate.y]);
        activity.add(runner.activity());
    }
    let (image, steps) = (image_scores(runner.image(), &sample.tile), track.len());
    let track = (!sample.centres.is_empty()).then(|| track_scores(&track, &sample.centres));
    Ok(Outcome { tile: sample.tile, image, track, steps, activity })
}

/// Runs draw 0 of every sample, on rayon's pool.
pub fn evaluate(model: &Model, engine: Engine, samples: &dyn Samples) -> Result<Evaluation> {
    let (count, threads) = (samples.count(), rayon::current_num_threads());
    if count == 0 {
        return Err(ModelError::Data("there are no samples to score".into()));
    }
    let mut runners =
        (0..threads.min(count)).map(|_| Runner::new(model, engine, 1)).collect::<Result<Vec<_>>>()?;
    let share = count.div_ceil(runners.len());
    let shares = runners.par_iter_mut().enumerate().map(|(thread, runner)| {
        (thread * share..count)
            .take(share)
            .map(|index| run(runner, samples, index, model.card.bin_len()))
            .collect()
    });
    let outcomes: Vec<Outcome> = shares.collect::<Result<Vec<Vec<_>>>>()?.into_iter().flatten().collect();

    let mean_tile: Vec<f32> = (0..TILE * TILE)
        .map(|pixel| outcomes.iter().map(|outcome| outcome.tile[pixel]).sum::<f32>() / count as f32)
        .collect();
    let guessing = |image: &[f32]| {
        ImageScores::mean(
            &outcomes.par_iter().map(|outcome| image_scores(image, &outcome.tile)).collect::<Vec<_>>(),
        )
    };
    let tracks: Option<Vec<TrackScores>> = outcomes.iter().map(|outcome| outcome.track).collect();
    let mut activity = Activity::default();
    outcomes.iter().for_each(|outcome| activity.add(&outcome.activity));
    activity.divide(count, outcomes.iter().map(|outcome| outcome.steps).sum());
    Ok(Evaluation {
        samples: count,
        engine: runners[0].engine(),
        image: ImageScores::mean(&outcomes.iter().map(|outcome| outcome.image).collect::<Vec<_>>()),
        blank: guessing(&[0.0; TILE * TILE]),
        mean_image: guessing(&mean_tile),
        track: tracks.map(|tracks| TrackScores {
            track: tracks.iter().map(|scores| scores.track).sum::<f64>() / count as f64,
            motion: tracks.iter().map(|scores| scores.motion).sum::<f64>() / count as f64,
        }),
        activity,
    })
}

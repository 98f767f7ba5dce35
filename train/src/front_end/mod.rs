//! Fits the front end. Each pass over the samples uses what the passes before it have found.

mod align;
mod appearance;
mod candidate;
pub(crate) mod components;
mod drift_statistics;
mod judgement;
mod measured;
mod metric;
mod synthesis;

use goldeye_model::front_end::Tuning;
use goldeye_model::{Card, Engine, Model};

use self::candidate::Candidate;
pub(crate) use self::synthesis::{StandIn, Synthetic, synthesise};
use crate::bench::{Detail, measure};
use crate::data::Selection;
use crate::error::Result;
use crate::evaluate::{Evaluation, evaluate};
use crate::monitor::Monitor;
use crate::split::Split;
use crate::verdict::merit;

/// Two front ends are compared on this many of the training samples.
const COMPARED_SAMPLES: usize = 400;
/// With no trained decoder to judge by, correcting by the bench must leave less than this share of the motion's error.
const CLEARLY_LESS: f64 = 0.8;

/// Returns the card and the weights with the front end fitted. If the decoder `is_trained`, it keeps its input.
pub(crate) fn fit(
    data: Split,
    weights: &[f32],
    is_trained: bool,
    monitor: &mut dyn Monitor,
) -> Result<(Card, Vec<f32>)> {
    let Some(layout) = &data.graph.front_end else { return Ok((data.card.clone(), weights.to_vec())) };
    let keeps_basis = is_trained && layout.feeds;
    let card = Card { front_end: Some(Tuning::new(data.graph.tracks)), bench: None, ..data.card.clone() };
    let mut inherited = Candidate::new(data, card, weights)?;
    let inherited_metrics = inherited.forget_judgement();
    let mut blank = inherited.clone();
    blank.weights[layout.basis.end..layout.slot.end].fill(0.0);

    let mut best = blank.clone();
    best.fit_template(monitor)?;
    best.fit_projections(keeps_basis, monitor)?;
    if layout.feeds && data.samples.has_one_camera() {
        let measurement = measure(data.card, data.samples, data.split, Detail::Fine, monitor)?;
        let measured = Candidate::measured(data, &inherited.weights, &measurement, keeps_basis, monitor)?;
        best.card.bench = Some(measurement.bench);
        blank.card.bench.clone_from(&best.card.bench);
        if is_better(&measured, &best, is_trained)? {
            best = measured;
        }
    }
    if layout.feeds && best.card.used_bench().is_none() {
        best.fit_decoder_light(monitor)?;
    }
    if !best.fit_judgement(&inherited_metrics, monitor)? {
        // With no reference statistics, it judges by the amount of light alone.
        best = blank;
        best.card.decoder_light = None;
        best.fit_components(keeps_basis, monitor)?;
    }
    Ok((best.card, best.weights))
}

/// Compares the two on training samples: the decoder has not learnt from them yet.
fn is_better(measured: &Candidate, plain: &Candidate, is_trained: bool) -> Result<bool> {
    let data = measured.data();
    let indices: Vec<usize> = (0..data.split.min(COMPARED_SAMPLES)).collect();
    let samples = Selection { samples: data.samples, indices: &indices };
    let score = |candidate: &Candidate| {
        evaluate(&Model::new(candidate.card.clone(), candidate.weights.clone())?, Engine::Spike, &samples)
    };
    let [measured, plain] = [score(measured)?, score(plain)?];
    if is_trained {
        let merit =
            |Evaluation { image, track, .. }: &Evaluation| merit(image.iou, track.map(|scores| scores.track));
        return Ok(merit(&measured) > merit(&plain));
    }
    let motions = measured.track.zip(plain.track).filter(|_| data.graph.tracks);
    Ok(motions.is_some_and(|(measured, plain)| measured.motion < CLEARLY_LESS * plain.motion))
}

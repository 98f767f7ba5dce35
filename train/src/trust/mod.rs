//! Learns how far to trust a finished model's images.
//!
//! The samples show only familiar targets. What the model makes of others is learnt from a stand-in for the bench, and
//! the held-out samples then set the level.

mod examples;

use goldeye_model::trust::{Comparison, MODES, Optics, TERMS, TrustRecord};
use goldeye_model::{Card, Model};
use goldeye_numerics::{Cholesky, quantile};

use self::examples::{Example, Kind};
use crate::error::Result;
use crate::front_end::StandIn;
use crate::front_end::components::scatter;
use crate::monitor::Monitor;
use crate::split::Split;
use crate::verdict::Judged;

/// Of the images of familiar targets with a higher IoU than this, this share is marked doubtful.
const FALSE_ALARMS: f64 = 0.02;
pub const GOOD_IOU: f32 = 0.65;
/// An image that is expected to be worse than this is doubtful on any bench.
pub const BAD_IOU: f32 = 0.45;
/// With fewer good images, the alarm stays at its usual level.
const LEAST_GOOD: usize = 50;
/// This share of the familiar targets has a usual misfit and unrest.
const USUAL_SHARE: f64 = 0.9;
/// The whitening's ridge, in units of the noise's variance.
const RIDGE: f64 = 0.5;
/// The usual weights count as much as a few images, and the made images' level as much as this many held-out ones.
const WEIGHT_PRIOR: f64 = 1.0;
const LEVEL_PRIOR_IMAGES: f32 = 10.0;
const ROUNDS: usize = 8;
const LEAST_SPREAD: f32 = 1e-5;

/// Gives the model a record of trust on these samples' bench. Its front end `is_fitted` to them, or else a parent's.
pub(crate) fn fit(
    mut judged: Judged,
    data: Split,
    is_fitted: bool,
    monitor: &mut dyn Monitor,
) -> Result<Judged> {
    let model = &judged.model;
    let data = Split { card: model.card(), graph: &model.graph, ..data };
    let light = model.card.decoder_light.as_ref().filter(|_| is_fitted);
    let stand_in = StandIn::fit(data, &model.weights, light, monitor)?;
    let mut examples = examples::held_out(&judged, stand_in.as_ref());
    let mut record = TrustRecord::default();
    if let Some(stand_in) = &stand_in {
        examples.extend(examples::made(model, data, stand_in)?);
        record.comparison = comparison(model, stand_in, &examples);
    }
    regress(&mut record, &examples);
    set_level(&mut record, &examples);
    set_alarm(&mut record, &examples);
    judged.model = Model::new(Card { trust: Some(record), ..judged.model.card }, judged.model.weights)?;
    Ok(judged)
}

/// None without an image of a familiar target.
fn comparison(model: &Model, stand_in: &StandIn, examples: &[Example]) -> Option<Comparison> {
    let familiar = || examples.iter().filter(|example| example.is_familiar()).map(|example| &example.clues);
    let usual =
        |values: &mut dyn Iterator<Item = f32>| Some(quantile(values, USUAL_SHARE)?.max(LEAST_SPREAD));
    let usual_unrest = usual(&mut familiar().map(|clues| clues.unrest))?;

    let mut comparer = stand_in.comparer(model);
    let errors: Vec<[f32; MODES]> =
        stand_in.errors.iter().map(|error| comparer.modes(&error.window)).collect();
    let spread = |mode: usize| {
        (errors.iter().map(|error| error[mode].powi(2)).sum::<f32>() / errors.len() as f32).sqrt()
    };
    let noise = quantile((0..MODES).map(spread), 0.5)?.max(LEAST_SPREAD);

    let count = familiar().count() as f64;
    let (mean_residual, sums) = scatter(familiar().flat_map(|clues| clues.residual).collect(), MODES);
    // Few images give too narrow a covariance, so its diagonal then counts for more.
    let covariance = |row: usize, column: usize| {
        f64::from(sums.row(row)[column]) / count
            * if row == column { 1.0 + (MODES as f64 / count).powi(2) } else { 1.0 }
    };
    let inverse = Cholesky::new(MODES, covariance, RIDGE * f64::from(noise).powi(2)).inverse();
    let rows = inverse.chunks_exact(MODES).enumerate();
    let mut comparison = Comparison {
        optics: Optics { light: stand_in.light.clone(), place: stand_in.place, noise },
        mean_residual,
        whitening: rows
            .map(|(index, row)| row[..=index].iter().map(|&entry| entry as f32).collect())
            .collect(),
        usual_unrest,
    };
    let usual_misfit = usual(&mut familiar().map(|clues| comparison.misfit(clues)))?.max(1.0);
    comparison.whitening.iter_mut().flatten().for_each(|entry| *entry /= usual_misfit);
    Some(comparison)
}

/// Logistic regression by Newton's method, drawn towards the weights that the record has. Neither a misfit nor unrest
/// may raise the expected IoU.
fn regress(record: &mut TrustRecord, examples: &[Example]) {
    let prior = record.weights;
    for _ in 0..ROUNDS {
        let mut curvature = [[0.0; TERMS]; TERMS];
        let mut step: [f64; TERMS] =
            std::array::from_fn(|term| WEIGHT_PRIOR * f64::from(prior[term] - record.weights[term]));
        for Example { clues, iou, .. } in examples {
            let terms = record.terms(clues).map(f64::from);
            let expected = f64::from(record.judge(clues).expected_iou);
            for (row, term) in terms.iter().enumerate() {
                step[row] += term * (f64::from(*iou) - expected);
                // The floor keeps a step short where the sigmoid is flat.
                let slope = (expected * (1.0 - expected)).max(0.1);
                curvature[row]
                    .iter_mut()
                    .zip(terms)
                    .for_each(|(entry, other)| *entry += slope * term * other);
            }
        }
        Cholesky::new(TERMS, |row, column| curvature[row][column], WEIGHT_PRIOR).solve(&mut step);
        record.weights.iter_mut().zip(step).for_each(|(weight, step)| *weight += step as f32);
    }
    record.weights[2..].iter_mut().for_each(|weight| *weight = weight.max(0.0));
}

/// Makes the mean of the expected IoU that of the held-out samples, as far as their number bears out.
fn set_level(record: &mut TrustRecord, examples: &[Example]) {
    let mut error = 0.0;
    let mut slope = LEVEL_PRIOR_IMAGES / 4.0;
    for Example { clues, iou, .. } in examples.iter().filter(|example| example.kind == Kind::HeldOut) {
        let expected = record.judge(clues).expected_iou;
        error += iou - expected;
        slope += expected * (1.0 - expected);
    }
    record.weights[0] += error / slope;
}

fn set_alarm(record: &mut TrustRecord, examples: &[Example]) {
    let good = examples.iter().filter(|example| example.is_familiar() && example.iou > GOOD_IOU);
    let expected: Vec<f32> = good.map(|example| record.judge(&example.clues).expected_iou).collect();
    if expected.len() >= LEAST_GOOD {
        record.doubtful_below = quantile(expected, FALSE_ALARMS).unwrap_or(0.0).clamp(BAD_IOU, GOOD_IOU);
    }
}

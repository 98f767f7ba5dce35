//! How far the features of training stray from their mean, as the Mahalanobis distances that drift is judged by.

use goldeye_model::drift::length;
use goldeye_model::front_end::deviation;
use goldeye_model::net::CHANGES;
use goldeye_numerics::Cholesky;
use goldeye_numerics::quantile;

use super::components::{mean_diagonal, scatter};

/// The alarm is at so many times the distance that this share of the samples stay within: along the changes, and in any
/// direction. Distances in few dimensions vary more. A camera's first samples lie far out along the changes, and
/// must not set that alarm.
const CHANGE_ALARM: (f32, f64) = (1.85, 0.8);
/// A moving target's scale is seen sharply enough to leave room for a run of targets that are alike,
/// and for a change too small to matter.
const MOVING_CHANGE_ALARM: (f32, f64) = (2.2, 0.8);
const ANY_ALARM: (f32, f64) = (1.3, 0.9);

/// With few samples the covariance is too narrow, and new ones lie further out than those that were fitted.
fn doubt(rows: &[f32], len: usize) -> f64 {
    2.0 * (len * len) as f64 / rows.len() as f64
}

/// The mean of `rows`, each `len` long, and the factor of their scatter.
pub(super) fn whitening(rows: &[f32], len: usize) -> (Vec<f32>, Cholesky) {
    let (centre, sums) = scatter(rows.to_vec(), len);
    let doubt = doubt(rows, len);
    let entry = |row: usize, column: usize| {
        f64::from(sums.row(row)[column]) * if row == column { 1.0 + doubt * doubt } else { 1.0 }
    };
    (centre, Cholesky::new(len, entry, 1e-6 * mean_diagonal(&sums, len) + 1e-9))
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// One step of Gram-Schmidt.
fn orthonormalise(vector: &mut [f64], earlier: &[Vec<f64>]) {
    for other in earlier {
        let overlap = dot(other, vector);
        vector.iter_mut().zip(other).for_each(|(value, other)| *value -= overlap * other);
    }
    let length = dot(vector, vector).sqrt().max(f64::MIN_POSITIVE);
    vector.iter_mut().for_each(|value| *value /= length);
}

/// The mean of `rows`, and the matrices of `ReferenceSlots::metrics`.
pub(super) fn metric(rows: &[f32], changes: &[Vec<f32>; CHANGES], moves: bool) -> (Vec<f32>, Vec<f32>) {
    let len = changes[0].len();
    let (centre, factor) = whitening(rows, len);
    let any = factor.inverse();

    let mut axes = vec![];
    let mut along = vec![];
    for change in changes {
        let mut axis: Vec<f64> = change.iter().map(|&value| value.into()).collect();
        factor.whiten(&mut axis);
        orthonormalise(&mut axis, &axes);
        let column = |column: usize| any[column..].iter().step_by(len).copied().collect::<Vec<_>>();
        along.extend((0..len).map(|index| dot(&axis, &column(index))));
        axes.push(axis);
    }

    let scaled = |(matrix, (alarm, share)): (Vec<f64>, (f32, f64))| {
        let matrix: Vec<f32> = matrix.into_iter().map(|entry| entry as f32).collect();
        let usual =
            quantile(rows.chunks_exact(len).map(|row| length(deviation(row, &centre, &matrix))), share)
                .unwrap_or(0.0);
        let scale =
            if usual > 1e-4 { (alarm * (1.0 + doubt(rows, len) as f32) * usual).recip() } else { 0.0 };
        matrix.into_iter().map(move |entry| entry * scale)
    };
    let change_alarm = if moves { MOVING_CHANGE_ALARM } else { CHANGE_ALARM };
    let metric = [(along, change_alarm), (any, ANY_ALARM)].into_iter().flat_map(scaled).collect();
    (centre, metric)
}

//! How far the features of training stray from their mean, as the Mahalanobis distances that drift is judged by.

use super::fit::{mean_diagonal, orthonormalise, quantile, scatter};
use crate::drift::length;
use crate::eye::deviation;
use crate::math::{Cholesky, dot};
use crate::net::CHANGES;

/// The alarm is at this many times the distance that nine samples in ten stay within: along the changes, and in any
/// direction. Distances in few dimensions vary more.
const CHANGE_ALARM: f32 = 1.5;
const ANY_ALARM: f32 = 1.3;

/// The mean of `rows`, and the matrices of `Watch::metrics`.
pub(super) fn metric(rows: &[f32], changes: &[Vec<f32>; CHANGES]) -> (Vec<f32>, Vec<f32>) {
    let len = changes[0].len();
    // With few samples the covariance is too narrow, and new ones lie further out than those that were fitted.
    let ((centre, sums), doubt) = (scatter(rows.to_vec(), len), 2.0 * (len * len) as f64 / rows.len() as f64);
    let entry = |row: usize, column: usize| {
        f64::from(sums.row(row)[column]) * if row == column { 1.0 + doubt * doubt } else { 1.0 }
    };
    let factor = Cholesky::new(len, entry, 1e-6 * mean_diagonal(&sums, len) + 1e-9);
    let whitened = |mut vector: Vec<f64>| {
        factor.whiten(&mut vector);
        vector
    };
    let unit = |axis: usize| (0..len).map(|index| f64::from(index == axis)).collect::<Vec<_>>();
    let columns: Vec<Vec<f64>> = (0..len).map(|axis| whitened(unit(axis))).collect();

    let mut along: Vec<Vec<f64>> = vec![];
    for change in changes {
        let mut vector = whitened(change.iter().map(|&value| value.into()).collect());
        orthonormalise(&mut vector, &along);
        along.push(vector);
    }

    let scaled = |(axes, alarm): (Vec<Vec<f64>>, f32)| {
        let entries = axes.iter().flat_map(|axis| columns.iter().map(|column| dot(axis, column) as f32));
        let matrix: Vec<f32> = entries.collect();
        let usual = quantile(
            rows.chunks_exact(len).map(|row| length(deviation(row, &centre, &matrix))).collect(),
            0.9,
        );
        let scale = if usual > 1e-4 { (alarm * (1.0 + doubt as f32) * usual).recip() } else { 0.0 };
        matrix.into_iter().map(move |entry| entry * scale)
    };
    let metric = [(along, CHANGE_ALARM), ((0..len).map(unit).collect(), ANY_ALARM)]
        .into_iter()
        .flat_map(scaled)
        .collect();
    (centre, metric)
}

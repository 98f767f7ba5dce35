//! 2 x 2 max pooling of membranes, which is also that of their spikes.

use super::neurons::{output, specialised};
use super::synapses::Sum;
use crate::math::vectorised;
use crate::net::{Activation, Shape};

/// For each row of `len` values of this shape: where it starts, where its pooled row starts, and whether it is
/// the upper of the two.
fn rows(shape: Shape, len: usize) -> impl Iterator<Item = (usize, usize, bool)> {
    let pooled = shape.pooled();
    (0..len / shape.row_len()).map(move |row| {
        let (frame, y) = (row / shape.height, row % shape.height);
        (row * shape.row_len(), frame * pooled.len() + y / 2 * pooled.row_len(), y % 2 == 0)
    })
}

pub(super) fn forward(shape: Shape, charged: &[f32], pooled: &mut [f32]) {
    let (channels, pooled_len) = (shape.channels, shape.pooled().row_len());
    let mut larger = vec![0.0; shape.row_len()];
    vectorised!(for (start, pooled_start, upper) in rows(shape, charged.len()) {
        // Each value against its right neighbour and the row above, along the whole row; every other is kept.
        let row = &charged[start..][..shape.row_len()];
        if upper {
            larger.copy_from_slice(row);
        }
        larger.iter_mut().zip(row).for_each(|(larger, value)| *larger = larger.max(*value));
        larger.iter_mut().zip(&row[channels..]).for_each(|(larger, value)| *larger = larger.max(*value));
        if !upper || (start + shape.row_len()).is_multiple_of(shape.len()) {
            for (out, pair) in pooled[pooled_start..][..pooled_len]
                .chunks_exact_mut(channels)
                .zip(larger.chunks(2 * channels))
            {
                out.copy_from_slice(&pair[..channels]);
            }
        }
    });
}

/// Gives each pooled gradient to the first cell whose output equals the largest, as PyTorch does.
pub(super) fn backward(
    shape: Shape,
    activation: Activation,
    (charged, pooled): (&[f32], &[f32]),
    gradient: &[f32],
    sum: &mut Sum,
) {
    let (channels, len) = (shape.channels, shape.row_len());
    let (mut unclaimed, mut largest, mut claimed) = (vec![0.0; len], vec![0.0; len], vec![0.0; len]);
    specialised!(activation => for (start, pooled_start, upper) in rows(shape, charged.len()) {
        // The window's gradient and maximum sit at its left cell, so the right cell is the row moved by one.
        if upper {
            for (x, at) in (0..len).step_by(2 * channels).enumerate() {
                let from = pooled_start + x * channels..pooled_start + (x + 1) * channels;
                unclaimed[at..][..channels].copy_from_slice(&gradient[from.clone()]);
                largest[at..][..channels].copy_from_slice(&pooled[from]);
            }
        }
        claimed.fill(0.0);
        for skip in [0, channels] {
            let (windows, cells) = (unclaimed.iter_mut().zip(&largest), charged[start + skip..].iter().zip(&mut claimed[skip..]));
            for ((unclaimed, &largest), (&cell, claimed)) in windows.zip(cells) {
                let share = if output(activation, cell) == output(activation, largest) { *unclaimed } else { 0.0 };
                *claimed += share;
                *unclaimed -= share;
            }
        }
        sum.add(start, &claimed);
    });
}

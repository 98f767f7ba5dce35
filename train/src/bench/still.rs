//! What is particular to measuring a bench by still targets.
//!
//! Much of their image may be the same for every target, such as what a refresh flash leaves in the pixels. The level
//! is linear in a dark target, so the fit is made on the differences between segments, which have none of that.

use goldeye_numerics::{add_scaled, sum_by};

use super::pattern::{Compared, Pattern};
use super::residual::{Shot, residual};

/// The most weights on the levels of a segment.
const MOST_WEIGHTS: usize = 32;

/// Each shot less the next.
pub(super) fn differences(shots: &[Shot]) -> Vec<Shot> {
    let difference = |(shot, next): (&Shot, &Shot)| {
        let mut shot = shot.clone();
        add_scaled(&mut shot.tile, &next.tile, -1.0);
        add_scaled(&mut shot.values, &next.values, -1.0);
        shot
    };
    shots.iter().zip(shots.iter().cycle().skip(1)).map(difference).collect()
}

/// Weights in proportion to how the level at each time goes with a target's area. They give the level at its peak.
pub(super) fn first_weights(differences: &[Shot], bin_len: usize) -> Vec<f32> {
    let steps = differences[0].values.len() / bin_len;
    let mut weights = vec![0.0; steps.min(MOST_WEIGHTS)];
    let knots = weights.len();
    for shot in differences {
        let area = sum_by(&shot.tile, |lit| lit);
        let mut level = 0.0;
        for (step, bin) in shot.values.chunks_exact(bin_len).enumerate() {
            level += bin.as_chunks().0.iter().map(|[off, on]| on - off).sum::<f32>();
            weights[step * knots / steps] += area * level;
        }
    }
    let peak = weights.iter().copied().max_by(|a, b| a.abs().total_cmp(&b.abs())).unwrap_or(0.0);
    if peak == 0.0 {
        return vec![1.0 / knots as f32; knots];
    }
    let power = sum_by(&weights, |weight| (weight / peak).powi(2));
    weights.iter().map(|weight| weight / peak / power).collect()
}

/// Adds to the pattern's offsets what the shots themselves have in common.
pub(super) fn add_common_image(pattern: &mut Pattern, shots: &[Compared]) {
    let errors: Vec<Vec<f32>> =
        shots.iter().map(|shot| residual(&shot.reading, pattern, &shot.predicted)).collect();
    errors.iter().for_each(|errors| add_scaled(&mut pattern.offset, errors, 1.0 / shots.len() as f32));
}

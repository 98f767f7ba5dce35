//! The tracker to beat: the centroid of the events since the opening edge.

use goldeye_events::Size;
use goldeye_model::front_end::Integrator;
use goldeye_numerics::{add_scaled, sum_by, vectorised};

/// The centroid after each bin of `counts`, in 0..1 of the region.
pub(super) fn track(counts: &[f32], grid: Size) -> Vec<[f32; 2]> {
    let width = usize::from(grid.width);
    let height = usize::from(grid.height);
    let mut integrator = Integrator::new(height * width);
    let step = |bin| {
        integrator.step(bin);
        vectorised!(centroid(integrator.level(), width))
    };
    counts.chunks(2 * width * height).map(step).collect()
}

/// Each cell weighs as much as it exceeds the mean level. The blob's skirts reach past the region, and would
/// otherwise pull the centroid to the middle. A target that darkens the scene counts as one that lights it.
#[inline(always)]
fn centroid(level: &[f32], width: usize) -> [f32; 2] {
    let mean = sum_by(level, |value| value) / level.len() as f32;
    let mut columns = vec![0.0; width];
    let mut rows = vec![];
    let mut weights = vec![0.0; width];
    for row in level.chunks(width) {
        for (weight, value) in weights.iter_mut().zip(row) {
            *weight = ((value - mean) * mean.signum()).max(0.0);
        }
        add_scaled(&mut columns, &weights, 1.0);
        rows.push(sum_by(&weights, |weight| weight));
    }
    [columns, rows].map(|sums| {
        let moment: f32 = sums.iter().enumerate().map(|(index, sum)| (index as f32 + 0.5) * sum).sum();
        let total: f32 = sums.iter().sum();
        if total > 0.0 { moment / total / sums.len() as f32 } else { 0.5 }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_follows_a_bright_or_a_dark_spot_and_rests_in_the_middle_of_nothing() {
        let grid = Size { width: 4, height: 2 };
        for (appears, leaves) in [(1, 0), (0, 1)] {
            let mut counts = [[[[0.0; 2]; 4]; 2]; 3];
            counts[1][0][3][appears] = 5.0;
            (counts[2][0][3][leaves], counts[2][1][0][appears]) = (5.0, 5.0);
            let track = track(counts.as_flattened().as_flattened().as_flattened(), grid);
            assert_eq!(track, [[0.5, 0.5], [0.875, 0.25], [0.125, 0.75]]);
        }
    }
}

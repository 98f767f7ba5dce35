//! The plain log image, and the tracker's view of one.

use goldeye_numerics::{sum_by, vectorised};

/// Keeps an empty scene from being amplified. Levels are scaled to peak near 1.
const DARK_POWER: f32 = 1e-4;

/// Non-leaking neurons that sum ON minus OFF in each cell: the log image since the opening edge.
#[derive(Clone, Debug)]
pub struct Integrator {
    level: Vec<f32>,
}

impl Integrator {
    pub fn new(cells: usize) -> Self {
        Self { level: vec![0.0; cells] }
    }

    pub fn reset(&mut self) {
        self.level.fill(0.0);
    }

    /// Takes one bin of scaled counts, `[y][x][OFF, ON]`.
    pub fn step(&mut self, bin: &[f32]) {
        vectorised!(for (level, [off, on]) in self.level.iter_mut().zip(bin.as_chunks().0) {
            *level += on - off;
        });
    }

    pub fn level(&self) -> &[f32] {
        &self.level
    }

    /// The mean absolute level, which tells a target from an empty scene.
    pub fn contrast(&self) -> f32 {
        vectorised!(sum_by(&self.level, f32::abs)) / self.level.len() as f32
    }
}

/// The mean of each 2 x 2 cells, scaled to a root mean square of 1, so that brightness does not matter.
pub fn pool(level: &[f32], width: usize, pooled: &mut [f32]) {
    pooled.fill(0.0);
    for (y, row) in level.chunks_exact(width).enumerate() {
        for (sum, pair) in pooled[y / 2 * width.div_ceil(2)..].iter_mut().zip(row.chunks(2)) {
            *sum += 0.25 * (pair[0] + pair[pair.len() - 1]);
        }
    }
    vectorised!({
        let power = sum_by(pooled, |level| level * level) / pooled.len() as f32;
        let scale = (power + DARK_POWER).sqrt().recip();
        pooled.iter_mut().for_each(|level| *level *= scale);
    });
}

//! A toy problem and a scripted monitor, for the tests.

use goldeye_numerics::{TILE, mix_seeds};
use rand::prelude::*;

use crate::data::{Sample, Samples, Storage};
use crate::error::Result;
use crate::monitor::{Monitor, Progress, Validation};

pub fn storage() -> Storage {
    Storage { memory_bytes: usize::MAX, folder: std::env::temp_dir() }
}

/// Stops after `patience` batches, and keeps the last checkpoint.
#[derive(Default)]
pub struct Script {
    pub patience: Option<u64>,
    pub batches: u64,
    pub checkpoint: Option<Vec<u8>>,
}

impl Monitor for Script {
    fn progress(&mut self, progress: &Progress) {
        self.batches += u64::from(progress.loss.is_some());
    }

    fn validated(&mut self, _: &Progress, _: Validation, _: bool) {}

    fn wants_stop(&mut self) -> bool {
        self.patience == Some(self.batches)
    }

    fn wants_checkpoint(&mut self) -> bool {
        false
    }

    fn save(&mut self, checkpoint: &[u8]) -> Result<()> {
        self.checkpoint = Some(checkpoint.to_vec());
        Ok(())
    }
}

/// An upright or a level bar that jumps about a 12 x 12 grid for four steps.
pub struct Bars(pub usize);

impl Samples for Bars {
    fn count(&self) -> usize {
        self.0
    }

    fn varies(&self) -> bool {
        true
    }

    fn has_one_camera(&self) -> bool {
        false
    }

    fn sample(&self, index: usize, draw: u64) -> Result<Sample> {
        let mut rng = StdRng::seed_from_u64(mix_seeds(&[index as u64, draw]));
        let lit = |x: f32, y: f32| {
            if index.is_multiple_of(2) {
                x.abs() < 0.1 && y.abs() < 0.25
            } else {
                x.abs() < 0.25 && y.abs() < 0.1
            }
        };
        let image = |side: usize, zoom: f32, [x, y]: [f32; 2]| -> Vec<f32> {
            let at = |cell: usize, centre: f32| ((cell as f32 + 0.5) / side as f32 - centre) * zoom;
            (0..side * side).map(|cell| f32::from(lit(at(cell % side, x), at(cell / side, y)))).collect()
        };
        let centres: Vec<[f32; 2]> = (0..4).map(|_| [(); 2].map(|()| rng.random_range(0.3..0.7))).collect();
        let mut before = vec![0.0; 144];
        let mut counts = vec![];
        for &centre in &centres {
            let now = image(12, 1.0, centre);
            counts.extend(before.iter().zip(&now).flat_map(|(before, now)| {
                [before - now, now - before].map(|change| 5.0 * f32::max(change, 0.0))
            }));
            before = now;
        }
        Ok(Sample { counts, tile: image(TILE, 0.6, [0.5; 2]), centres })
    }
}

//! Small networks and data for the tests.

use goldeye_events::{Recipe, Region, Size};
use rand::prelude::*;

use crate::data::{Sample, Samples, Storage, mix_seeds};
use crate::error::Result;
use crate::net::{Architecture, Blueprint, Network, Paper, Pursuit, Role};
use crate::score::TILE;
use crate::train::{Monitor, Progress, Validation};
use crate::{Card, Origin};

pub fn card(architecture: Architecture, [width, height]: [u16; 2], steps: u32) -> Card {
    let (network, size) = (
        Network { architecture, spiking: true, tracks: true, watches: true, dwells: false, evens: true },
        Size { width, height },
    );
    Card::new(
        network,
        Recipe::new(size, Region { x: 0, y: 0, width, height }, size, 1000),
        steps,
        0.5,
        Origin::default(),
    )
}

pub fn tiny_paper() -> Architecture {
    Architecture::Paper(Paper { tracker: [3, 4, 4, 5, 12, 6], coarse: [3, 4, 5, 6], refine: [2, 3, 3, 4] })
}

pub fn tiny_pursuit() -> Architecture {
    Architecture::Pursuit(Pursuit { tracker: vec![48], components: 12, decoder: vec![40, 30], counts: true })
}

/// Either network, with widths on both sides of every vector and word boundary, on an odd or even grid.
pub fn random_card(rng: &mut StdRng, widest: usize) -> Card {
    let mut width = || match rng.random_range(0..4) {
        0 => rng.random_range(1..=widest),
        1 => [8, 16, 32, 64][rng.random_range(0..4)].min(widest),
        _ => rng.random_range(1..=widest.min(20)),
    };
    let paper = Paper {
        tracker: [(); 6].map(|()| width()),
        coarse: [(); 4].map(|()| width()),
        refine: [(); 4].map(|()| width()),
    };
    let pursuit = Pursuit {
        tracker: vec![width(), width()],
        components: width(),
        decoder: vec![width()],
        counts: false,
    };
    let architecture =
        if rng.random_bool(0.8) { Architecture::Paper(paper) } else { Architecture::Pursuit(pursuit) };
    card(architecture, [(); 2].map(|()| rng.random_range(4..=13)), 4)
}

/// Initial weights with every bias, gain and statistic moved off its default.
pub fn lively_weights(blueprint: &Blueprint, rng: &mut StdRng) -> Vec<f32> {
    let mut weights = blueprint.layout.initial(rng.random());
    for tensor in &blueprint.layout.tensors {
        for weight in &mut weights[tensor.slot.clone()] {
            match tensor.role {
                Role::Weight { .. } => {}
                Role::Variance => *weight = rng.random_range(0.1..0.5),
                _ => *weight += rng.random_range(-0.3..0.4),
            }
        }
    }
    weights
}

pub fn noise(len: usize, rng: &mut StdRng) -> Vec<f32> {
    (0..len).map(|_| rng.random_range(-1.0..2.0)).collect()
}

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
        let (mut before, mut counts) = (vec![0.0; 144], vec![]);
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

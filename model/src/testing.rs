//! Small networks and data for the tests.

use goldeye_events::{Recipe, Region, Size};
use rand::prelude::*;

use crate::net::{Architecture, Graph, Network, Paper, Pursuit, Role};
use crate::{Card, Origin};

pub fn card(architecture: Architecture, [width, height]: [u16; 2], steps: u32) -> Card {
    let network = Network { architecture, spiking: true, tracks: true };
    let size = Size { width, height };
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
    Architecture::Pursuit(Pursuit {
        tracker: vec![48],
        components: 12,
        decoder: vec![40, 30],
        ..Pursuit::default()
    })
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
        ..Pursuit::default()
    };
    let architecture =
        if rng.random_bool(0.8) { Architecture::Paper(paper) } else { Architecture::Pursuit(pursuit) };
    card(architecture, [(); 2].map(|()| rng.random_range(4..=13)), 4)
}

/// Initial weights with every bias, gain and statistic moved off its default.
pub fn lively_weights(graph: &Graph, rng: &mut StdRng) -> Vec<f32> {
    let mut weights = graph.layout.initial(rng.random());
    for tensor in &graph.layout.tensors {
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

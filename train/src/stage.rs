//! The two stages of training.

use std::ops::Range;

use goldeye_model::Card;
use goldeye_model::net::{Activation, Graph};

/// The eye holds what a segment has shown so far, and LIF neurons forget within a few steps. So a decoder of those
/// learns from short runs, and any other from one step.
const LIF_DECODER_STEPS: usize = 2;

/// The tracker shares no weight with the rest, and learns first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Track,
    Image,
}

impl Stage {
    pub(crate) fn all(graph: &Graph) -> &'static [Self] {
        if graph.tracks { &[Self::Track, Self::Image] } else { &[Self::Image] }
    }

    /// The steps that the gradient passes through.
    pub(crate) fn unrolled_steps(self, graph: &Graph, card: &Card) -> usize {
        match graph.modules[graph.reconstructors().start].layers[0].activation {
            _ if self == Self::Track || !graph.eye_feeds() => card.steps as usize,
            Activation::Lif => LIF_DECODER_STEPS,
            _ => 1,
        }
    }

    pub(crate) fn modules(self, graph: &Graph) -> Range<usize> {
        if self == Self::Track { 0..1 } else { graph.reconstructors() }
    }
}

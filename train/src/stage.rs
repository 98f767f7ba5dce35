//! The two stages of training.

use std::ops::Range;

use goldeye_model::Card;
use goldeye_model::net::Graph;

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

    /// The steps that the gradient passes through. The front end holds what a segment has shown so far, so a decoder
    /// behind it learns from one.
    pub(crate) fn unrolled_steps(self, graph: &Graph, card: &Card) -> usize {
        if self == Self::Image && graph.front_end_feeds() { 1 } else { card.steps as usize }
    }

    pub(crate) fn modules(self, graph: &Graph) -> Range<usize> {
        if self == Self::Track { 0..1 } else { graph.reconstructors() }
    }
}

//! The stages of training.

use std::ops::Range;

use goldeye_model::Card;
use goldeye_model::net::Graph;

use crate::settings::Settings;

/// The bins of each sample that the coarse stage takes.
const COARSE_STEPS: usize = 6;

/// The tracker shares no weight with the rest, and learns first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Track,
    /// `paper`'s reconstruction module alone, on the first bins of each sample. The neurons forget within a few steps, so
    /// what they learn holds for whole samples, and it sees several times as many targets for the same work.
    Coarse,
    Image,
}

impl Stage {
    /// In their order.
    pub(crate) fn all(graph: &Graph, settings: &Settings) -> Vec<Self> {
        let track = graph.tracks.then_some(Self::Track);
        let coarse = settings.coarse_epochs.map(|_| Self::Coarse);
        [track, coarse, Some(Self::Image)].into_iter().flatten().collect()
    }

    /// The steps that the gradient passes through. The front end holds what a segment has shown so far, so a decoder
    /// behind it learns from one.
    pub(crate) fn unrolled_steps(self, graph: &Graph, card: &Card) -> usize {
        match self {
            Self::Image if graph.front_end_feeds() => 1,
            Self::Coarse => COARSE_STEPS.min(card.steps as usize),
            _ => card.steps as usize,
        }
    }

    pub(crate) fn modules(self, graph: &Graph) -> Range<usize> {
        let reconstructors = graph.reconstructors();
        match self {
            Self::Track => 0..1,
            Self::Coarse => reconstructors.start..reconstructors.start + 1,
            Self::Image => reconstructors,
        }
    }

    pub(crate) fn epochs(self, settings: &Settings) -> u64 {
        let own = match self {
            Self::Track => settings.tracker_epochs,
            Self::Coarse => settings.coarse_epochs,
            Self::Image => None,
        };
        own.unwrap_or(settings.epochs)
    }

    /// What progress calls it.
    pub(crate) fn task(self) -> &'static str {
        match self {
            Self::Track => "tracker",
            Self::Coarse => "coarse image",
            Self::Image => "image",
        }
    }
}

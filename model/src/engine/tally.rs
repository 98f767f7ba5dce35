//! Counts of the last step's spikes, which each thread makes of its own shares.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use super::signals::Signals;
use super::spikes::Share;
use crate::net::{LayerInput, Module, Window};

/// The spikes of one share of a layer, before or after pooling, within a window.
pub(super) struct Tally {
    module: usize,
    feed: LayerInput,
    window: Window,
    share: Share,
    spikes: AtomicUsize,
}

/// Doubling comes after the count.
fn undoubled(feed: LayerInput) -> LayerInput {
    if let LayerInput::Doubled(layer) = feed { LayerInput::Same(layer) } else { feed }
}

impl Tally {
    /// One for each window in which a share of a layer is needed.
    pub fn all((number, module): (usize, &Module), layer: usize, share: &Share) -> Vec<Self> {
        let asked = module.running().iter().enumerate().flat_map(|(index, reader)| {
            let whole =
                reader.residual.into_iter().chain([index]).map(|own| (LayerInput::Same(own), &reader.needed));
            reader.sources.iter().map(|source| (undoubled(source.input), &source.needed)).chain(whole)
        });
        let mut tallies: Vec<Self> = vec![];
        for (feed, window) in asked.filter(|(feed, _)| feed.layer() == Some(layer)) {
            if !tallies.iter().any(|tally| tally.spikes(number, feed, window).is_some()) {
                let spikes = AtomicUsize::new(0);
                tallies.push(Self {
                    module: number,
                    feed,
                    window: window.clone(),
                    share: share.clone(),
                    spikes,
                });
            }
        }
        tallies
    }

    pub fn count(&self, signals: &[Signals], scratch: &[AtomicU64]) {
        self.spikes
            .store(signals[self.module].counted(self.feed, &self.window, &self.share, scratch), Relaxed);
    }

    /// The last count, if it is of that feed and window.
    pub fn spikes(&self, module: usize, feed: LayerInput, window: &Window) -> Option<usize> {
        ((self.module, self.feed, &self.window) == (module, undoubled(feed), window))
            .then(|| self.spikes.load(Relaxed))
    }
}

//! How a module's layers are shared among threads.

use super::quantise::IntegerLayer;
use super::spikes::Share;
use crate::net::{Layer, LayerInput, Module};

/// Cuts a layer into shares: by words of channels where it can, which repeats no work, and then by rows.
fn shares(layer: &Layer, threads: usize) -> Vec<Share> {
    if !layer.convolves {
        // Only a large layer on spikes is worth sharing.
        let words = layer.shape.channels.div_ceil(64);
        let source = &layer.sources[0];
        let count = if layer.fires() && source.input != LayerInput::Module { threads.min(words) } else { 1 };
        return (0..count)
            .map(|part| Share { words: part * words / count..(part + 1) * words / count, band: 0..1 })
            .collect();
    }
    let height = layer.shape.height;
    let words = layer.shape.channels.div_ceil(64);
    let count = (1..threads).find(|count| (count * words).is_multiple_of(threads)).unwrap_or(threads);
    let bands = (0..count).map(|band| band * height / count..(band + 1) * height / count);
    let bands = bands.filter(|band| !band.is_empty());
    (0..words).flat_map(|word| bands.clone().map(move |band| Share { words: word..word + 1, band })).collect()
}

/// A module's running layers, each in integers and cut into shares. Threads take the shares in turn.
pub(super) struct Plan<'a> {
    pub module: &'a Module,
    pub integers: Vec<IntegerLayer>,
    pub shares: Vec<Vec<Share>>,
}

impl<'a> Plan<'a> {
    pub fn new(module: &'a Module, weights: &[f32], threads: usize) -> Self {
        let layers = module.running().iter();
        let integers = layers.clone().map(|layer| IntegerLayer::new(layer, weights)).collect();
        Self { module, integers, shares: layers.map(|layer| shares(layer, threads)).collect() }
    }
}

//! How a module's layers are shared among threads.

use super::quantise::IntegerLayer;
use super::spikes::Share;
use crate::net::{Layer, LayerInput, Module, Window};

/// Cuts a layer into shares: by words of channels where it can, which repeats no work, and then by rows.
fn shares(layer: &Layer, threads: usize) -> Vec<Share> {
    if !layer.convolves {
        // Only a large layer on spikes is worth sharing.
        let words = layer.shape.channels.div_ceil(64);
        let source = &layer.sources[0];
        let count = if layer.fires() && source.input != LayerInput::Module { threads.min(words) } else { 1 };
        return (0..count)
            .map(|part| part * words / count..(part + 1) * words / count)
            .map(|words| Share { words, band: 0..1, columns: 0..1 })
            .collect();
    }
    let Window { rows, columns } = &layer.needed;
    let words = layer.shape.channels.div_ceil(64);
    let count = (1..threads).find(|count| (count * words).is_multiple_of(threads)).unwrap_or(threads);
    let edge = |band: usize| rows.start + band * rows.len() / count;
    let bands = (0..count).map(|band| edge(band)..edge(band + 1)).filter(|band| !band.is_empty());
    // The columns whose spikes reach the needed ones, in whole pixels of every source.
    let pixel = if matches!(layer.sources[0].input, LayerInput::Doubled(_)) { 2 } else { 1 };
    let columns = columns.start.saturating_sub(1) / pixel * pixel
        ..(columns.end + 1).next_multiple_of(pixel).min(layer.shape.width);
    let share = |word, band| Share { words: word..word + 1, band, columns: columns.clone() };
    (0..words).flat_map(|word| bands.clone().map(move |band| share(word, band))).collect()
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

//! 3 x 3 convolutions of numbers by minimal filtering, F(4 x 4, 3 x 3) of Lavin and Gray (arXiv:1509.09308).
//!
//! A 4 x 4 tile of outputs is `A^T [(G g G^T) . (B^T d B)] A`, for a filter `g` and a 6 x 6 patch `d`: 36
//! products in place of 144, which over all channels are 36 matrix products. Both gradients use the patches `e` of
//! the outputs' gradient: the input's is their convolution with the turned filters, and the turned filters' own is
//! `G^T [(A x A^T) . (B^T e B)] G` over the tiles `x` of the input.

mod planes;
#[cfg(test)]
mod tests;
mod transforms;

use goldeye_model::net::{Activation, Kernel, Layer, LayerInput, Module, Shape, Source};
use goldeye_numerics::{Aligned, transpose};

use self::planes::{Block, Filters, Planes, TILE, most_rows};
use super::values::{Input, Sum};

/// Working memory that all layers share, so that it stays in cache.
#[derive(Default)]
pub(super) struct Winograd {
    filters: Planes<false>,
    by_filters: Planes<false>,
    patches: Planes<true>,
    tiles: Planes<true>,
    transposed: Aligned<f32>,
}

/// Each source, with the place of its first channel among those of all.
fn sources(layer: &Layer) -> impl Iterator<Item = (&Source, usize)> {
    layer.sources.iter().scan(0, |first, source| {
        *first += source.shape.channels;
        Some((source, *first - source.shape.channels))
    })
}

fn input_channels(layer: &Layer) -> usize {
    layer.sources.iter().map(|source| source.shape.channels).sum()
}

/// The tiles of `len` values of the layer, in blocks. Narrow layers take few at once, to stay in cache; wide ones
/// take more, since each block reads all the filters.
fn blocks(layer: &Layer, len: usize) -> impl Iterator<Item = Block> + use<> {
    let shape = layer.shape;
    let count = len / shape.len() * shape.height.div_ceil(TILE) * shape.width.div_ceil(TILE);
    let most = if input_channels(layer) * shape.channels <= 64 * 64 { 16 } else { 64 };
    let most = most.min(most_rows(input_channels(layer))).min(most_rows(shape.channels));
    (0..count).step_by(most).map(move |first| Block { shape, tiles: first..count.min(first + most) })
}

/// A source's weights as they are stored.
fn stored(layer: &Layer, source: &Source, turned: bool) -> Filters {
    let rows = source.shape.channels;
    let columns = layer.shape.channels;
    Filters { rows, columns, row_step: 9 * columns, tap_step: columns, turned }
}

impl Winograd {
    /// It needs whole vectors of channels and a tile's worth of pixels. A doubled source is cheaper at its own size.
    pub fn suits(module: &Module, layer: &Layer, source: &Source) -> bool {
        let (LayerInput::Same(above) | LayerInput::Pooled(above)) = source.input else { return false };
        let fits = |shape: Shape| shape.channels.is_multiple_of(16) && shape.height.min(shape.width) >= TILE;
        (layer.convolves && layer.kernel == Kernel::Square)
            && matches!(
                module.layers[above].activation,
                Activation::Lif | Activation::Relu | Activation::Linear
            )
            && (fits(source.shape) && fits(layer.shape))
    }

    /// Sets `z` to the weighted sum of the inputs, one for each source.
    pub fn forward(&mut self, layer: &Layer, weights: &[f32], inputs: &[Input], z: &mut [f32]) {
        self.filters.reshape(input_channels(layer), layer.shape.channels);
        for (source, first) in sources(layer) {
            self.filters.load_filters(
                &weights[source.weights.clone()],
                stored(layer, source, false),
                [first, 0],
            );
        }
        for block in blocks(layer, z.len()) {
            self.patches.reshape(block.tiles.len(), input_channels(layer));
            for ((source, first), &input) in sources(layer).zip(inputs) {
                self.patches.load_patches(&block.of(source.shape.channels), input, first);
            }
            self.tiles.multiply((&self.patches, false), &self.filters, false, Some((&block, z)));
            self.tiles.store_tiles(&block, 0, &mut Sum { values: z, fresh: true });
        }
    }

    /// From the gradient by `z`, writes the weights' part of `gradient` and adds to the sum of each source.
    pub fn backward(
        &mut self,
        layer: &Layer,
        (weights, inputs): (&[f32], &[Input]),
        by_z: &[f32],
        gradient: &mut [f32],
        sums: &mut [Sum],
    ) {
        let channels = layer.shape.channels;
        self.filters.reshape(channels, input_channels(layer));
        for (source, first) in sources(layer) {
            let columns = source.shape.channels;
            self.transposed.reuse(source.weights.len());
            transpose(&weights[source.weights.clone()], 9 * channels, &mut self.transposed, columns);
            let filters = Filters {
                rows: channels,
                columns,
                row_step: columns,
                tap_step: channels * columns,
                turned: true,
            };
            self.filters.load_filters(&self.transposed, filters, [0, first]);
        }
        for block in blocks(layer, by_z.len()) {
            self.patches.reshape(block.tiles.len(), channels);
            self.patches.load_patches(&block, Input::plain(by_z), 0);
            self.tiles.multiply((&self.patches, false), &self.filters, false, Some((&block, by_z)));
            for ((source, first), (sum, &input)) in sources(layer).zip(sums.iter_mut().zip(inputs)) {
                let block = block.of(source.shape.channels);
                self.tiles.store_tiles(&block, first, sum);
                self.tiles.load_tiles(&block, input, first);
            }
            let ahead = Some((&block.of(layer.sources[0].shape.channels), &*sums[0].values));
            self.by_filters.multiply((&self.tiles, true), &self.patches, block.tiles.start > 0, ahead);
        }
        for (source, first) in sources(layer) {
            let slot = source.weights.clone();
            self.by_filters.store_filters(&mut gradient[slot], stored(layer, source, true), [first, 0]);
        }
    }
}

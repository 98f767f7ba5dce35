//! The weights from one source, forward and backward, a tile of pixels at a time so that all stays in cache.
//!
//! With spikes for input, the forward pass and the weight gradient only add rows. Only the input gradient is a
//! dense product, and for a doubled source it is a quarter of the size.

use std::ops::Range;

use fearless_simd::{dispatch, prelude::*};
use goldeye_model::net::{Activation, Kernel, Layer, LayerInput, Shape, Source};
use goldeye_numerics::{Matrix, dense_product, level, sparse_product, transpose_bits, vectorised};

use super::taps::Geometry;
use super::values::{Input, Sum, Values};

pub(super) struct Synapses {
    /// None in a dense or 1 x 1 layer. An item is a pixel, or in a dense layer a whole frame.
    geometry: Option<Geometry>,
    /// A whole number of the source's rows.
    tile_items: usize,
    weights: Matrix,
    transposed: Matrix,
    weight_gradient: Matrix,
    /// One tile of inputs or their gradient, and of taps or theirs.
    inputs: Matrix,
    taps: Matrix,
    packed: Vec<f32>,
    /// The tile's spikes: end to end, and as `[word of 64 inputs][item]`.
    stream: Vec<u64>,
    bits: Vec<u64>,
}

impl Synapses {
    pub fn new(layer: &Layer, source: &Source) -> Self {
        let Shape { width, channels, .. } = source.shape;
        let (inputs, tile_items) =
            if layer.convolves { (channels, (64 / width).max(1) * width) } else { (source.shape.len(), 64) };
        let weights = Matrix::zeros(inputs, layer.row_len());
        let doubling = usize::from(matches!(source.input, LayerInput::Doubled(_)));
        Self {
            geometry: (layer.convolves && layer.kernel != Kernel::Point).then(|| Geometry {
                kernel: layer.kernel,
                source: source.shape,
                layer: layer.shape,
                doubling,
                stride: weights.stride(),
            }),
            tile_items,
            transposed: Matrix::zeros(weights.columns, inputs),
            weight_gradient: Matrix::zeros(inputs, weights.columns),
            inputs: Matrix::zeros(tile_items, inputs),
            taps: Matrix::zeros(tile_items, weights.columns),
            packed: vec![0.0; tile_items * inputs.max(weights.columns)],
            stream: vec![0; tile_items * inputs / 64 + 2],
            bits: vec![0; inputs.div_ceil(64) * tile_items],
            weights,
        }
    }

    pub fn load(&mut self, weights: &[f32]) {
        self.weights.load(weights);
    }

    fn tiles(&self, input: Input) -> impl Iterator<Item = Range<usize>> + use<> {
        let items = input.len() / self.weights.rows;
        let size = self.tile_items;
        (0..items).step_by(size).map(move |first| first..items.min(first + size))
    }

    /// Reads a tile into `bits` if it is spikes, and otherwise into `inputs`.
    fn read(&mut self, input: Input, tile: &Range<usize>) {
        let len = self.weights.rows;
        let values = tile.start * len..tile.end * len;
        let Values::Spikes(spikes) = input.values else {
            let is_padded = self.inputs.stride() > len;
            let packed = if is_padded { &mut self.packed[..] } else { &mut self.inputs.data[..] };
            vectorised!(input.outputs(values.start, &mut packed[..values.len()]));
            if is_padded {
                self.inputs.load(&self.packed[..values.len()]);
            }
            return;
        };
        dispatch!(level(), simd => to_bits(simd, &spikes[values], &mut self.stream));
        for (word, bits) in self.bits.chunks_exact_mut(self.tile_items).enumerate() {
            let mask = u64::MAX >> (64 * (word + 1)).saturating_sub(len);
            for (item, bits) in bits[..tile.len()].iter_mut().enumerate() {
                let at = item * len + 64 * word;
                *bits = ((u128::from(self.stream[at / 64 + 1]) << 64 | u128::from(self.stream[at / 64]))
                    >> (at % 64)) as u64
                    & mask;
            }
        }
    }

    /// Adds the weighted input to `currents`, which it first clears if they are fresh.
    pub fn forward(&mut self, input: Input, currents: &mut Sum) {
        let stride = self.weights.stride();
        let mut cleared = 0;
        for tile in self.tiles(input) {
            self.read(input, &tile);
            if input.activation == Activation::Lif {
                for (word, (bits, weights)) in
                    self.bits.chunks(self.tile_items).zip(self.weights.data.chunks(64 * stride)).enumerate()
                {
                    sparse_product(&bits[..tile.len()], weights, &mut self.taps.data, stride, word > 0);
                }
            } else {
                dense_product(self.inputs.top(tile.len()), &self.weights, &mut self.taps, false);
            }
            let Some(geometry @ Geometry { source, layer, .. }) = self.geometry else {
                let terms = self.taps.unpadded(tile.len(), &mut self.packed);
                vectorised!(currents.add(tile.start * self.taps.columns, terms));
                continue;
            };
            for (row, taps) in (tile.start / source.width..tile.end / source.width)
                .zip(self.taps.data.chunks(source.width * stride))
            {
                let start = row / source.height * layer.len();
                let y = row % source.height;
                if currents.fresh && geometry.kernel == Kernel::Square {
                    let reached =
                        start + layer.height.min(((y + 1) << geometry.doubling) + 1) * layer.row_len();
                    currents.values[cleared..reached].fill(0.0);
                    cleared = reached;
                }
                geometry.fold(taps, y, &mut currents.values[start..][..layer.len()]);
            }
        }
    }

    /// From the gradient of the currents, writes that of the weights and adds to that of the input.
    pub fn backward(
        &mut self,
        (weights, input): (&[f32], Input),
        currents: &[f32],
        by_weights: &mut [f32],
        mut inputs: Option<&mut Sum>,
    ) {
        let stride = self.weights.stride();
        if inputs.is_some() {
            self.transposed.load_transposed(weights);
        }
        self.weight_gradient.data.fill(0.0);
        for tile in self.tiles(input) {
            if let Some(geometry @ Geometry { source, layer, .. }) = self.geometry {
                for (row, taps) in (tile.start / source.width..tile.end / source.width)
                    .zip(self.taps.data.chunks_mut(source.width * stride))
                {
                    geometry.unfold(
                        &currents[row / source.height * layer.len()..][..layer.len()],
                        row % source.height,
                        taps,
                    );
                }
            } else {
                self.taps.load(&currents[tile.start * self.taps.columns..tile.end * self.taps.columns]);
            }
            self.read(input, &tile);
            if input.activation == Activation::Lif {
                for (bits, gradient) in
                    self.bits.chunks(self.tile_items).zip(self.weight_gradient.data.chunks_mut(64 * stride))
                {
                    for (bits, taps) in bits[..tile.len()].chunks(64).zip(self.taps.data.chunks(64 * stride))
                    {
                        let mut by_input = [0; 64];
                        by_input[..bits.len()].copy_from_slice(bits);
                        vectorised!(transpose_bits(&mut by_input));
                        sparse_product(&by_input[..gradient.len() / stride], taps, gradient, stride, true);
                    }
                }
            } else {
                dense_product(
                    self.inputs.top(tile.len()).transposed(),
                    &self.taps,
                    &mut self.weight_gradient,
                    true,
                );
            }
            if let Some(sum) = &mut inputs {
                dense_product(self.taps.top(tile.len()), &self.transposed, &mut self.inputs, false);
                let terms = self.inputs.unpadded(tile.len(), &mut self.packed);
                vectorised!(sum.add(tile.start * self.inputs.columns, terms));
            }
        }
        self.weight_gradient.store(by_weights);
    }
}

#[inline(always)]
fn to_bits<S: Simd>(simd: S, spikes: &[u8], stream: &mut [u64]) {
    let (words, rest) = spikes.as_chunks::<64>();
    for (word, bits) in words.iter().zip(&mut *stream) {
        *bits = 0;
        for (index, vector) in word.chunks_exact(S::u8s::LEN).enumerate() {
            *bits |= S::u8s::from_slice(simd, vector).simd_eq(1).to_bitmask() << (index * S::u8s::LEN);
        }
    }
    stream[words.len()] = rest.iter().rfold(0, |bits, &spike| bits << 1 | u64::from(spike));
}

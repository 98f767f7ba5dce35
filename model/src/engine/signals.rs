//! What passes between the layers of one module: its input, each layer's spikes, and its output.
//!
//! Threads write disjoint parts and meet at a barrier after each layer, so relaxed atomics, which compile to
//! plain loads and stores, are enough.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use super::quantise::{INPUT_BITS, to_i16};
use crate::math::vectorised;
use crate::net::{Feed, Module, Shape};

/// One bit per neuron, as `[word of 64 channels][y][x]`.
pub(super) struct Spikes {
    shape: Shape,
    words: Box<[AtomicU64]>,
}

impl Spikes {
    #[inline(always)]
    pub fn row(&self, word: usize, y: usize) -> &[AtomicU64] {
        &self.words[(word * self.shape.height + y) * self.shape.width..][..self.shape.width]
    }
}

pub(super) struct Signals {
    /// Element `i` holds input values `i` and `i + 1`, ready for a pairwise multiply. A convolution's input has
    /// a border of zeros.
    pub input: Box<[AtomicU32]>,
    pub spikes: Vec<Spikes>,
    /// The bits of the readout's `f32` currents.
    pub output: Box<[AtomicU32]>,
    input_shape: Shape,
    border: usize,
}

fn zeros<T: Default>(len: usize) -> Box<[T]> {
    std::iter::repeat_with(T::default).take(len).collect()
}

impl Signals {
    pub fn new(module: &Module) -> Self {
        let (Shape { height, width, channels }, border) =
            (module.input, usize::from(module.layers[0].convolves));
        let spikes =
            |shape: Shape| Spikes { shape, words: zeros(shape.channels.div_ceil(64) * shape.pixels()) };
        Self {
            input: zeros((height + 2 * border) * (width + 2 * border) * channels),
            spikes: module.layers[..module.output].iter().map(|layer| spikes(layer.shape)).collect(),
            output: zeros(module.layers[module.output].shape.len()),
            input_shape: module.input,
            border,
        }
    }

    /// `fixed` is working memory, one longer than `self.input`, which starts as zeros.
    pub fn set_input(&self, values: &[f32], fixed: &mut [i16]) {
        let (row_len, margin) = (self.input_shape.row_len(), self.border * self.input_shape.channels);
        vectorised!({
            let rows = fixed.chunks_mut(row_len + 2 * margin).skip(self.border);
            for (row, values) in rows.zip(values.chunks_exact(row_len)) {
                for (slot, value) in row[margin..].iter_mut().zip(values) {
                    *slot = to_i16(value * (1 << INPUT_BITS) as f32);
                }
            }
        });
        for (slot, pair) in self.input.iter().zip(fixed.windows(2)) {
            slot.store(bytemuck::cast([pair[0], pair[1]]), Relaxed);
        }
    }

    /// Reads one row of a feed, pooling it if need be. Returns its number of spikes.
    #[inline(always)]
    pub fn read_row(&self, feed: Feed, word: usize, y: usize, out: &mut [u64]) -> usize {
        let mut count = 0;
        match feed {
            Feed::Input => unreachable!("a module's input is not spikes"),
            Feed::Same(layer) | Feed::Doubled(layer) => {
                for (out, bits) in out.iter_mut().zip(self.spikes[layer].row(word, y)) {
                    *out = bits.load(Relaxed);
                    count += out.count_ones() as usize;
                }
            }
            Feed::Pooled(layer) => {
                let spikes = &self.spikes[layer];
                let (upper, lower) =
                    (spikes.row(word, 2 * y), spikes.row(word, (2 * y + 1).min(spikes.shape.height - 1)));
                for (x, out) in out.iter_mut().enumerate() {
                    let column = |x: usize| upper[x].load(Relaxed) | lower[x].load(Relaxed);
                    *out = column(2 * x) | column((2 * x + 1).min(upper.len() - 1));
                    count += out.count_ones() as usize;
                }
            }
        }
        count
    }

    /// The number of spikes in a feed of this shape.
    pub fn count(&self, feed: Feed, shape: Shape, scratch: &mut [u64]) -> usize {
        let (row, mut count) = (&mut scratch[..shape.width], 0);
        vectorised!(for word in 0..shape.channels.div_ceil(64) {
            for y in 0..shape.height {
                count += self.read_row(feed, word, y, row);
            }
        });
        count
    }
}

//! What passes between the layers of one module: its input, each layer's spikes, and its output.
//!
//! Threads write disjoint parts and meet at a barrier after each layer, so relaxed atomics, which compile to
//! plain loads and stores, are enough.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use goldeye_numerics::{prefetch, vectorised};

use super::processor::prefetch_to_write;
use super::quantise::{INPUT_BITS, to_i16};
use super::spikes::{LINE_WORDS, Share, Spikes, count, zeros};
use crate::net::{LayerInput, Module, Shape, Window};

/// Rows of 16-bit numbers, four to a word.
pub(super) struct Numbers {
    /// From one row to the next, in numbers. Each row has at least one spare.
    pub stride: usize,
    words: Box<[AtomicU64]>,
}

impl Numbers {
    fn new(rows: usize, row_len: usize) -> Self {
        let stride = (row_len + 1).next_multiple_of(4);
        Self { stride, words: zeros(rows * stride / 4) }
    }

    pub fn rows(&self) -> usize {
        self.len() / self.stride
    }

    pub fn len(&self) -> usize {
        4 * self.words.len()
    }

    /// Takes rows back from the cores that last read them, so that `write` does not wait for each line.
    pub fn claim(&self, rows: Range<usize>) {
        let words = self.span(rows);
        (0..words.len()).step_by(LINE_WORDS).for_each(|at| prefetch_to_write(words, at));
    }

    pub fn write(&self, rows: Range<usize>, values: &[i16]) {
        for (word, &four) in self.span(rows).iter().zip(values.as_chunks::<4>().0) {
            word.store(bytemuck::cast(four), Relaxed);
        }
    }

    pub fn read(&self, rows: Range<usize>, values: &mut [i16]) {
        let words = self.span(rows);
        (0..words.len()).step_by(LINE_WORDS).for_each(|at| prefetch(words, at));
        for (word, four) in words.iter().zip(values.as_chunks_mut::<4>().0) {
            *four = bytemuck::cast(word.load(Relaxed));
        }
    }

    fn span(&self, rows: Range<usize>) -> &[AtomicU64] {
        &self.words[rows.start * self.stride / 4..rows.end * self.stride / 4]
    }
}

pub(super) struct Signals {
    /// Fixed point. A convolution's input has a border of zeros, and a dense layer's is one row.
    pub input: Numbers,
    pub spikes: Vec<Spikes>,
    /// The readout's sums.
    pub output: Numbers,
    pub input_shape: Shape,
    border: usize,
}

impl Signals {
    pub fn new(module: &Module, shares: &[Vec<Share>], threads: usize) -> Self {
        let border = usize::from(module.layers[0].convolves);
        let output = module.layers[module.output].shape;
        let input = if border == 1 { module.input } else { Shape::flat(module.input.len()) };
        let firing = module.layers[..module.output].iter().zip(shares);
        Self {
            input: Numbers::new(input.height + 2 * border, (input.width + 2 * border) * input.channels),
            spikes: firing.map(|(layer, shares)| Spikes::new(layer.shape, shares, threads)).collect(),
            output: Numbers::new(output.height, output.row_len()),
            input_shape: input,
            border,
        }
    }

    /// `fixed` is working memory, as long as `self.input`, which starts as zeros.
    pub fn set_input(&self, values: &[f32], fixed: &mut [i16]) {
        let row_len = self.input_shape.row_len();
        let margin = self.border * self.input_shape.channels;
        self.input.claim(0..self.input.rows());
        vectorised!({
            let rows = fixed.chunks_mut(self.input.stride).skip(self.border);
            for (row, values) in rows.zip(values.chunks_exact(row_len)) {
                for (slot, value) in row[margin..].iter_mut().zip(values) {
                    *slot = to_i16(value * (1 << INPUT_BITS) as f32);
                }
            }
        });
        self.input.write(0..self.input.rows(), fixed);
    }

    /// How many values in a window of what `set_input` made are not zero.
    pub fn count_input(&self, window: &Window, fixed: &[i16]) -> usize {
        let channels = self.input_shape.channels;
        let [start, end] = [window.columns.start, window.columns.end].map(|x| (x + self.border) * channels);
        let rows =
            fixed.chunks(self.input.stride).skip(self.border + window.rows.start).take(window.rows.len());
        vectorised!(rows.map(|row| row[start..end].iter().filter(|&&value| value != 0).count()).sum())
    }

    /// One row of a feed, and two spare words. It is pooled into `scratch` if need be.
    #[inline(always)]
    pub fn row<'a>(
        &'a self,
        feed: LayerInput,
        word: usize,
        y: usize,
        scratch: &'a [AtomicU64],
    ) -> &'a [AtomicU64] {
        match feed {
            LayerInput::Module => unreachable!("a module's input is not spikes"),
            LayerInput::Same(layer) | LayerInput::Doubled(layer) => self.spikes[layer].padded_row(word, y),
            LayerInput::Pooled(layer) => self.spikes[layer].pooled_row(word, y, scratch),
        }
    }

    /// Asks for what other threads made of the rows that reach a band of a layer.
    pub fn fetch(&self, feed: LayerInput, word: usize, band: &Range<usize>) {
        let start = band.start.saturating_sub(1);
        let end = band.end + 1;
        match feed {
            LayerInput::Module => {}
            LayerInput::Same(layer) => self.spikes[layer].fetch::<false>(word, start..end),
            LayerInput::Doubled(layer) => self.spikes[layer].fetch::<false>(word, start / 2..end.div_ceil(2)),
            LayerInput::Pooled(layer) => self.spikes[layer].fetch::<false>(word, 2 * start..2 * end),
        }
    }

    /// How many spikes of a feed lie in a window, and come from one share of its layer.
    pub fn counted(&self, feed: LayerInput, window: &Window, share: &Share, scratch: &[AtomicU64]) -> usize {
        let pooled = if matches!(feed, LayerInput::Pooled(_)) { 2 } else { 1 };
        let Range { start, end } = share.band;
        let mut spikes = 0;
        vectorised!(for word in share.words.clone() {
            for y in start.div_ceil(pooled).max(window.rows.start)..end.div_ceil(pooled).min(window.rows.end)
            {
                spikes += count(&self.row(feed, word, y, scratch)[window.columns.clone()]);
            }
        });
        spikes
    }
}

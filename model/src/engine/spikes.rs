//! A layer's spikes, which several threads write and read.
//!
//! A cache line can take 200 ns to move between cores, as long as a row of a small layer takes to compute. So each
//! thread's rows lie apart from the others', and those that do have to move are asked for early.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use goldeye_numerics::prefetch;

use super::processor::prefetch_to_write;
use crate::net::Shape;

pub(super) const LINE_WORDS: usize = 8;
/// More than a processor reads ahead by itself.
const GAP_WORDS: usize = 512;
/// A kernel may read this far past the end of a row.
pub(super) const SPARE_WORDS: usize = 2;

/// One thread's part of a layer: words of 64 channels over a band of rows.
#[derive(Clone)]
pub(super) struct Share {
    pub words: Range<usize>,
    pub band: Range<usize>,
    /// They are stepped as if there were no others, so the outermost are right only at the edge of the layer.
    pub columns: Range<usize>,
}

pub(super) fn zeros(len: usize) -> Box<[AtomicU64]> {
    std::iter::repeat_with(AtomicU64::default).take(len).collect()
}

#[inline(always)]
pub(super) fn count(words: &[AtomicU64]) -> usize {
    let mut spikes = 0;
    for word in words {
        spikes += word.load(Relaxed).count_ones() as usize;
    }
    spikes
}

#[inline(always)]
pub(super) fn silent(words: &[AtomicU64]) -> bool {
    words.iter().all(|word| word.load(Relaxed) == 0)
}

/// One bit per neuron, in rows of one word for each pixel.
pub(super) struct Spikes {
    pub shape: Shape,
    /// Where each row starts, as `[word of 64 channels][y]`. Rows that nobody steps lie in the first gap, and are silent.
    starts: Vec<usize>,
    words: Box<[AtomicU64]>,
    shared: bool,
}

impl Spikes {
    pub fn new(shape: Shape, shares: &[Share], threads: usize) -> Self {
        let mut starts = vec![0; shape.channels.div_ceil(64) * shape.height];
        let mut end = 0;
        for Share { words, band, .. } in shares {
            end += GAP_WORDS;
            for (word, y) in words.clone().flat_map(|word| band.clone().map(move |y| (word, y))) {
                starts[word * shape.height + y] = end;
                end += shape.width;
            }
        }
        Self { shape, starts, words: zeros(end + GAP_WORDS), shared: threads > 1 }
    }

    #[inline(always)]
    pub fn row(&self, word: usize, y: usize) -> &[AtomicU64] {
        &self.words[self.starts[word * self.shape.height + y]..][..self.shape.width]
    }

    /// A row and its spare words.
    #[inline(always)]
    pub fn padded_row(&self, word: usize, y: usize) -> &[AtomicU64] {
        &self.words[self.starts[word * self.shape.height + y]..][..self.shape.width + SPARE_WORDS]
    }

    /// Row `y` after pooling, and spare words, in `scratch`.
    #[inline(always)]
    pub fn pooled_row<'a>(&self, word: usize, y: usize, scratch: &'a [AtomicU64]) -> &'a [AtomicU64] {
        let Shape { height, width, .. } = self.shape;
        let upper = self.row(word, 2 * y);
        let lower = self.row(word, (2 * y + 1).min(height - 1));
        let column = |x: usize| upper[x].load(Relaxed) | lower[x].load(Relaxed);
        let pooled = &scratch[..width.div_ceil(2) + SPARE_WORDS];
        for (x, word) in pooled[..width / 2].iter().enumerate() {
            word.store(column(2 * x) | column(2 * x + 1), Relaxed);
        }
        if width % 2 == 1 {
            pooled[width / 2].store(column(width - 1), Relaxed);
        }
        pooled
    }

    /// Asks for the rows of a band that pass between threads, to read them or to write them: those at its ends,
    /// or all of a small layer, which may be shared by channels.
    pub fn fetch<const WRITE: bool>(&self, word: usize, band: Range<usize>) {
        if !self.shared {
            return;
        }
        let ends = if self.shape.width > 32 { 3 } else { 16 };
        let end = band.end.min(self.shape.height);
        let middle = end.min(band.start + ends);
        for y in (band.start..middle).chain(end.saturating_sub(ends).max(middle)..end) {
            let start = self.starts[word * self.shape.height + y];
            for line in 0..=self.shape.width.div_ceil(LINE_WORDS) {
                match WRITE {
                    true => prefetch_to_write(&self.words, start + line * LINE_WORDS),
                    false => prefetch(&self.words, start + line * LINE_WORDS),
                }
            }
        }
    }
}

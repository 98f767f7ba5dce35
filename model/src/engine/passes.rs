//! The order in which a block of channels takes its spikes: by strips of rows, then by 64 input channels.

use std::ops::Range;
use std::sync::atomic::AtomicU64;

use fearless_simd::prelude::*;
use goldeye_numerics::prefetch;

use super::firing::Neurons;
use super::neuron::apart;
use super::quantise::IntegerLayer;
use super::scatter::{Complete, LastPass, Row, SPARE_PIXELS, SpikeRow, pack};
use super::scratch::Scratch;
use super::signals::Signals;
use super::spikes::{SPARE_WORDS, count, silent};
use crate::net::{Layer, LayerInput};

/// One pass's weights fill most of the first cache, so passes take turns by strips of about this many pixels.
const STRIP_PIXELS: usize = 256;
const MAX_STRIP_ROWS: usize = 20;
/// A strip's currents reach from the row above it to the second below it.
pub(super) const MAX_ROWS: usize = MAX_STRIP_ROWS + 3;
/// The next pass's weights are fetched in at most this many parts, one with each row.
const FETCH_PARTS: usize = 8;
/// The spikes are counted in one row of this many.
const SAMPLE_ROWS: usize = 8;

/// How many twos of spikes most pixels of a pass have had lately. It affects only the speed.
#[derive(Default)]
struct Forecast {
    spikes_per_pixel: f32,
    twos: u32,
    rows_until_sample: usize,
}

impl Forecast {
    #[inline(always)]
    fn twos(&mut self, row: &[AtomicU64]) -> u32 {
        if self.rows_until_sample == 0 {
            self.spikes_per_pixel += 0.25 * (count(row) as f32 / row.len() as f32 - self.spikes_per_pixel);
            // A little above the mean was quickest at every rate measured.
            self.twos = (0.55 * (self.spikes_per_pixel + 1.0)) as u32;
            self.rows_until_sample = SAMPLE_ROWS;
        }
        self.rows_until_sample -= 1;
        self.twos
    }
}

/// 64 input channels of one source, on cache lines of their own.
#[repr(align(128))]
struct Pass {
    input: LayerInput,
    height: usize,
    columns: Range<usize>,
    word: usize,
    /// Its place in `Scratch::packed`.
    packed: Range<usize>,
    forecast: Forecast,
}

impl Pass {
    fn doubled(&self) -> bool {
        matches!(self.input, LayerInput::Doubled(_))
    }

    /// The spikes at the layer's row `y`, unless there are none that reach the band.
    #[inline(always)]
    fn row<'a>(
        &mut self,
        y: usize,
        band: &Range<usize>,
        signals: &'a Signals,
        pooled: &'a [AtomicU64],
        packed: &'a [i16],
    ) -> Option<SpikeRow<'a>> {
        let row = y >> u32::from(self.doubled());
        if row >= self.height || (!self.doubled() && y + 1 < band.start) {
            return None;
        }
        let bits = &signals.row(self.input, self.word, row, pooled)
            [self.columns.start..self.columns.end + SPARE_WORDS];
        let pixels = &bits[..self.columns.len()];
        if silent(pixels) {
            return None;
        }
        Some(SpikeRow { bits, packed: &packed[self.packed.clone()], sure: self.forecast.twos(pixels) })
    }
}

pub(super) struct Passes {
    passes: Vec<Pass>,
    width: usize,
    strip_rows: usize,
}

impl Passes {
    /// Appends the weights to `packed`.
    pub fn new(
        layer: &Layer,
        integers: &IntegerLayer,
        block: Range<usize>,
        columns: &Range<usize>,
        lanes: usize,
        packed: &mut Vec<i16>,
    ) -> Self {
        let width = columns.len();
        let mut passes = vec![];
        for (source, weights) in layer.sources.iter().zip(&integers.weights) {
            for word in 0..source.shape.channels.div_ceil(64) {
                let copies = if matches!(source.input, LayerInput::Doubled(_)) { 2 } else { 1 };
                let start = packed.len();
                packed.extend(pack(weights, layer.shape.channels, word, block.clone(), lanes));
                passes.push(Pass {
                    input: source.input,
                    height: source.shape.height,
                    columns: columns.start / copies..columns.end.div_ceil(copies),
                    word,
                    packed: start..packed.len(),
                    forecast: Forecast::default(),
                });
            }
        }
        assert!(!passes[passes.len() - 1].doubled(), "a layer has the extent of its last source");
        let strip_rows = if passes.len() == 1 { 1 } else { (STRIP_PIXELS / width).clamp(1, MAX_STRIP_ROWS) };
        Self { passes, width, strip_rows }
    }

    pub fn fetch_spikes(&self, signals: &Signals, band: &Range<usize>) {
        self.passes.iter().for_each(|pass| signals.fetch(pass.input, pass.word, band));
    }

    /// Input row y completes output row y - 1. A doubled row reaches two rows below its own first.
    #[inline(always)]
    pub fn run<S: Simd, const N: usize>(
        &mut self,
        simd: S,
        neurons: &mut Neurons,
        band: &Range<usize>,
        signals: &Signals,
        Scratch { packed, currents, pooled, .. }: &mut Scratch,
    ) {
        let packed = &**packed;
        let top = band.start.saturating_sub(2);
        let count = self.passes.len();
        let parts = band.len().min(FETCH_PARTS);
        let part_lines = self.passes[0].packed.len().div_ceil(32 * parts);
        let mut rows: [Row; MAX_ROWS] = Default::default();
        for (row, memory) in rows.iter_mut().zip(currents.chunks_exact_mut((self.width + SPARE_PIXELS) * N)) {
            *row = memory;
        }
        rows[1].fill(0);
        for start in (top..=band.end).step_by(self.strip_rows) {
            for (number, pass) in self.passes.iter_mut().enumerate() {
                for y in start..(start + self.strip_rows).min(band.end + 1) {
                    // Spikes would fetch the next pass's weights at random, and wait for each.
                    if y - top < parts {
                        for line in (y - top) * part_lines..(y - top + 1) * part_lines {
                            prefetch(packed, pass.packed.end + 32 * line);
                        }
                    }
                    if pass.doubled() && y % 2 == 1 {
                        continue;
                    }
                    let first = number == 0;
                    let rows = &mut rows[y - start..];
                    let spikes = pass.row(y, band, signals, pooled, packed);
                    if number + 1 < count || y <= band.start {
                        add_row::<S, N>(simd, spikes, pass.doubled(), first, rows);
                        continue;
                    }
                    match spikes {
                        Some(spikes) if first => {
                            neurons.step_row::<S, N>(simd, signals, y - 1, LastPass::<true>(spikes, rows));
                            rows.swap(0, 2);
                        }
                        Some(spikes) => {
                            neurons.step_row::<S, N>(simd, signals, y - 1, LastPass::<false>(spikes, rows))
                        }
                        None => {
                            neurons.step_row::<S, N>(simd, signals, y - 1, Complete(rows[0]));
                            add_row::<S, N>(simd, None, false, first, rows);
                        }
                    }
                }
            }
            // The three rows that are under way move to the front.
            (0..3).for_each(|row| rows.swap(row, row + self.strip_rows));
        }
    }
}

/// Adds a row of spikes that completes no row of neurons. The `first` pass starts the rows below, spikes or none.
#[inline(always)]
fn add_row<S: Simd, const N: usize>(
    simd: S,
    spikes: Option<SpikeRow>,
    doubled: bool,
    first: bool,
    rows: &mut [Row],
) {
    match (spikes, doubled, first) {
        (Some(spikes), false, false) => apart!(simd, spikes.add::<S, N, false>(simd, rows)),
        (Some(spikes), false, true) => apart!(simd, spikes.add::<S, N, true>(simd, rows)),
        (Some(spikes), true, false) => apart!(simd, spikes.add_doubled::<S, N, false>(simd, rows)),
        (Some(spikes), true, true) => apart!(simd, spikes.add_doubled::<S, N, true>(simd, rows)),
        (None, _, true) => rows[2..3 + usize::from(doubled)].iter_mut().for_each(|row| row.fill(0)),
        (None, _, false) => {}
    }
}

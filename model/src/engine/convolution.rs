//! One thread's share of a spiking convolution: up to 64 channels over a band of rows.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use fearless_simd::prelude::*;

use super::analog::Analog;
use super::neuron::{Constants, charge, fire, load, part};
use super::quantise::IntegerLayer;
use super::scatter::{Ahead, Rows, pack, scatter};
use super::signals::Signals;
use crate::math::Aligned;
use crate::net::{Feed, Layer, Shape};

/// 64 input channels of one source.
struct Pass {
    feed: Feed,
    shape: Shape,
    word: usize,
    packed: Aligned<i16>,
}

/// The channels whose nine taps fit in registers at once.
struct Block {
    analog: Option<Analog>,
    passes: Vec<Pass>,
    constants: Constants,
    /// `[y][x][membranes, then filters if any][channel]`.
    state: Aligned<i16>,
}

/// Where the share lies.
struct Place {
    layer: usize,
    word: usize,
    band: Range<usize>,
    width: usize,
    input_channels: usize,
    filtered: bool,
    residual: Option<usize>,
}

pub(super) struct Convolution {
    place: Place,
    vectors: usize,
    blocks: Vec<Block>,
}

/// Working memory that all of a thread's layers share, so that it stays in cache.
pub(super) struct Scratch {
    rows: Rows,
    pub bits: Vec<u64>,
    /// Three rows of a module's input. Unlike an atomic, a plain copy can be broadcast straight from memory.
    pairs: Vec<u32>,
}

impl Scratch {
    pub fn new(width: usize) -> Self {
        Self {
            rows: std::array::from_fn(|_| Aligned::zeros((width + 4) * 64)),
            bits: vec![0; width + 2],
            pairs: vec![0; 6 * (width + 2)],
        }
    }
}

impl Convolution {
    pub fn new(
        index: usize,
        layer: &Layer,
        integers: &IntegerLayer,
        word: usize,
        band: Range<usize>,
        lanes: usize,
    ) -> Self {
        let Shape { width, channels, .. } = layer.shape;
        let share = 64 * word..channels.min(64 * word + 64);
        // Two vectors need 18 accumulators, which only AVX-512 has room for.
        let vectors = if lanes == 32 && share.len() > 32 { 2 } else { 1 };
        let block = |first: usize| {
            let block = first..first + vectors * lanes;
            let mut passes = Vec::new();
            for (source, weights) in layer.sources.iter().zip(&integers.weights) {
                let words = if source.feed == Feed::Input { 0 } else { source.shape.channels.div_ceil(64) };
                passes.extend((0..words).map(|word| {
                    let packed = pack(weights, channels, word, block.clone(), lanes);
                    Pass { feed: source.feed, shape: source.shape, word, packed }
                }));
            }
            Block {
                analog: passes.is_empty().then(|| Analog::new(layer, integers, block.clone())),
                passes,
                state: Aligned::zeros(band.len() * width * block.len() * (1 + usize::from(layer.filtered))),
                constants: Constants::new(integers, block),
            }
        };
        let blocks = share.step_by(vectors * lanes).map(block).collect();
        let (input_channels, filtered, residual) =
            (layer.sources[0].shape.channels, layer.filtered, layer.residual);
        Self {
            place: Place { layer: index, word, band, width, input_channels, filtered, residual },
            vectors,
            blocks,
        }
    }

    pub fn reset(&mut self) {
        self.blocks.iter_mut().for_each(|block| block.state.fill(0));
    }

    #[inline(always)]
    pub fn run<S: Simd>(&mut self, simd: S, signals: &Signals, scratch: &mut Scratch) {
        for (index, block) in self.blocks.iter_mut().enumerate() {
            let first_bit = index * self.vectors * S::i16s::LEN;
            if S::i16s::LEN == 32 && self.vectors == 2 {
                block.run::<S, 2, 6>(simd, &self.place, first_bit, signals, scratch);
            } else {
                block.run::<S, 1, 3>(simd, &self.place, first_bit, signals, scratch);
            }
        }
    }
}

impl Block {
    #[inline(always)]
    fn run<S: Simd, const VECTORS: usize, const UNITS: usize>(
        &mut self,
        simd: S,
        place: &Place,
        first_bit: usize,
        signals: &Signals,
        Scratch { rows, bits, pairs }: &mut Scratch,
    ) {
        let (pixel, band) = (VECTORS * S::i16s::LEN, &place.band);
        let used = (place.width + 4) * pixel;
        rows[1][..used].fill(0);
        // Spikes would fetch the weights from the shared cache at random. Reading them in order first is quicker.
        for pass in &self.passes {
            std::hint::black_box(pass.packed.iter().step_by(32).fold(0, |any, weight| any | weight));
        }
        // Input row y completes output row y - 1. A doubled row reaches two rows below its own first.
        for y in band.start.saturating_sub(2)..=band.end {
            let firing = y.saturating_sub(band.start + 1) * place.width * pixel;
            let ahead =
                Ahead { state: &self.state[firing << u32::from(place.filtered)..], filtered: place.filtered };
            for (number, pass) in self.passes.iter().enumerate() {
                let doubled = matches!(pass.feed, Feed::Doubled(_));
                if doubled && y % 2 == 1 {
                    continue;
                }
                let (row, bits) = (y >> u32::from(doubled), &mut bits[..pass.shape.width + 2]);
                let wanted = row < pass.shape.height && (doubled || y + 1 >= band.start);
                let (pixels, flush) = bits.split_at_mut(pass.shape.width);
                flush.fill(0);
                match (number, if wanted { signals.read_row(pass.feed, pass.word, row, pixels) } else { 0 }) {
                    (0, 0) => {
                        rows[2..3 + usize::from(doubled)].iter_mut().for_each(|row| row[..used].fill(0))
                    }
                    (_, 0) => {}
                    (0, spikes) => {
                        scatter::<S, UNITS, true>(simd, (bits, spikes), doubled, &pass.packed, rows, ahead)
                    }
                    (_, spikes) => {
                        scatter::<S, UNITS, false>(simd, (bits, spikes), doubled, &pass.packed, rows, ahead)
                    }
                }
            }
            if y > band.start {
                let currents = &mut rows[0][pixel..][..place.width * pixel];
                if let Some(analog) = &self.analog {
                    let row_len = (place.width + 2) * place.input_channels;
                    // Two of the three rows were copied for the row above.
                    let (input, kept) =
                        (&mut pairs[..3 * row_len], if y > band.start + 1 { 2 * row_len } else { 0 });
                    input.copy_within(row_len..row_len + kept, 0);
                    for (copy, pair) in
                        input[kept..].iter_mut().zip(&signals.input[(y - 1) * row_len + kept..])
                    {
                        *copy = pair.load(Relaxed);
                    }
                    match place.input_channels {
                        1 => analog.convolve::<S, VECTORS, 1>(simd, input, currents, ahead),
                        _ => analog.convolve::<S, VECTORS, 2>(simd, input, currents, ahead),
                    }
                }
                if place.filtered {
                    self.fire_row::<S, VECTORS, true>(simd, place, first_bit, y - 1, signals, currents);
                } else {
                    self.fire_row::<S, VECTORS, false>(simd, place, first_bit, y - 1, signals, currents);
                }
            }
            rows.rotate_left(1);
        }
    }

    /// Steps one row of neurons.
    #[inline(always)]
    fn fire_row<S: Simd, const VECTORS: usize, const FILTERED: bool>(
        &mut self,
        simd: S,
        place: &Place,
        first_bit: usize,
        y: usize,
        signals: &Signals,
        currents: &[i16],
    ) {
        let (lanes, zero) = (S::i16s::LEN, S::i16s::splat(simd, 0));
        let state_len = VECTORS * lanes * (1 + usize::from(FILTERED));
        let states =
            self.state[(y - place.band.start) * place.width * state_len..].chunks_exact_mut(state_len);
        let (mut bias, mut threshold) = ([zero; VECTORS], [zero; VECTORS]);
        for vector in 0..VECTORS {
            bias[vector] = load(simd, &self.constants.bias, vector);
            threshold[vector] = load(simd, &self.constants.threshold, vector);
        }
        let out = signals.spikes[place.layer].row(place.word, y);
        let residual = signals.spikes[place.residual.unwrap_or(place.layer)].row(place.word, y);
        let has_residual = place.residual.is_some();
        let pixels = currents.chunks_exact(VECTORS * lanes).zip(states);
        for ((currents, state), (out, residual)) in pixels.zip(out.iter().zip(residual)) {
            let mut fired = 0;
            for vector in 0..VECTORS {
                let mut current = load(simd, currents, vector).saturating_add(bias[vector]);
                if FILTERED {
                    let filter = part::<S>(state, VECTORS + vector);
                    current = charge(simd, filter, current);
                    current.store_slice(filter);
                }
                if has_residual {
                    let spiked = S::mask16s::from_bitmask(
                        simd,
                        residual.load(Relaxed) >> (first_bit + vector * lanes),
                    );
                    current = spiked.select(current.saturating_add(threshold[vector]), current);
                }
                fired |= fire(simd, part::<S>(state, vector), current, threshold[vector]) << (vector * lanes);
            }
            out.store(if first_bit == 0 { fired } else { out.load(Relaxed) | fired << first_bit }, Relaxed);
        }
    }
}

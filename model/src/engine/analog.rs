//! The first layer of a module, whose input is numbers: the engine's only multiplications.

use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use fearless_simd::prelude::*;

use super::neuron::{load, part};
use super::quantise::IntegerLayer;
use super::scatter::Ahead;
use crate::math::Aligned;
use crate::net::Layer;

/// The weights of one block of channels, for inputs taken two at a time.
pub(super) struct Analog {
    /// `[pair][channel][2]`.
    weights: Aligned<i16>,
    shift: u32,
}

impl Analog {
    pub fn new(layer: &Layer, integers: &IntegerLayer, channels: Range<usize>) -> Self {
        let input = layer.sources[0].shape;
        // A window is `runs` stretches of `run_len` neighbouring values.
        let (runs, run_len) = if layer.convolves { (3, 3 * input.channels) } else { (1, input.len()) };
        let pairs: Vec<(usize, usize)> =
            (0..runs).flat_map(|ky| (0..run_len).step_by(2).map(move |at| (ky, at))).collect();
        let weights = Aligned::from_fn(pairs.len() * channels.len() * 2, |index| {
            let (ky, at) = pairs[index / 2 / channels.len()];
            let (at, channel) = (at + index % 2, channels.start + index / 2 % channels.len());
            if at >= run_len || channel >= layer.shape.channels {
                return 0;
            }
            let row =
                if layer.convolves { at % input.channels * 9 + ky * 3 + at / input.channels } else { at };
            integers.weights[0][row * layer.shape.channels + channel]
        });
        Self { weights, shift: integers.shift }
    }

    /// The currents of a dense layer.
    #[inline(always)]
    pub fn weigh<S: Simd, const VECTORS: usize>(&self, simd: S, input: &[AtomicU32], currents: &mut [i16]) {
        let mut sums = self.start::<S, VECTORS>(simd);
        for (pair, weights) in
            input.iter().step_by(2).zip(self.weights.chunks_exact(2 * VECTORS * S::i16s::LEN))
        {
            add(simd, &mut sums, pair.load(Relaxed), &load_pair(simd, weights));
        }
        self.finish::<S, VECTORS>(sums, currents);
    }

    /// One row of a convolution's currents, from three rows of an input with one or two channels.
    #[inline(always)]
    pub fn convolve<S: Simd, const VECTORS: usize, const CHANNELS: usize>(
        &self,
        simd: S,
        input: &[u32],
        currents: &mut [i16],
        ahead: Ahead,
    ) {
        let (pixel, pairs) = (VECTORS * S::i16s::LEN, (3 * CHANNELS).div_ceil(2));
        // Copied, so that they can stay in registers.
        let mut weights = [[[S::i16s::splat(simd, 0); 2]; VECTORS]; 9];
        for (copy, pair) in weights[..3 * pairs].iter_mut().zip(self.weights.chunks_exact(2 * pixel)) {
            *copy = load_pair(simd, pair);
        }
        let windows = |ky: usize| input[ky * input.len() / 3..].windows(3 * CHANNELS).step_by(CHANNELS);
        let windows = windows(0).zip(windows(1)).zip(windows(2));
        for (x, (currents, ((upper, middle), lower))) in
            currents.chunks_exact_mut(pixel).zip(windows).enumerate()
        {
            ahead.fetch(x, pixel);
            let mut sums = self.start::<S, VECTORS>(simd);
            for (ky, window) in [upper, middle, lower].into_iter().enumerate() {
                for pair in 0..pairs {
                    add(simd, &mut sums, window[2 * pair], &weights[ky * pairs + pair]);
                }
            }
            self.finish::<S, VECTORS>(sums, currents);
        }
    }

    /// Half of the last place, so that the shift rounds.
    #[inline(always)]
    fn start<S: Simd, const VECTORS: usize>(&self, simd: S) -> Sums<S, VECTORS> {
        [[S::i32s::splat(simd, 1 << (self.shift - 1)); 2]; VECTORS]
    }

    #[inline(always)]
    fn finish<S: Simd, const VECTORS: usize>(&self, sums: Sums<S, VECTORS>, currents: &mut [i16]) {
        for (vector, [low, high]) in sums.into_iter().enumerate() {
            (low >> self.shift)
                .saturating_narrow(high >> self.shift)
                .store_slice(part::<S>(currents, vector));
        }
    }
}

/// Two vectors of 32-bit sums for each one of 16-bit currents.
type Sums<S, const VECTORS: usize> = [[<S as Simd>::i32s; 2]; VECTORS];

/// The weights of one pair of inputs.
type Weights<S, const VECTORS: usize> = [[<S as Simd>::i16s; 2]; VECTORS];

#[inline(always)]
fn load_pair<S: Simd, const VECTORS: usize>(simd: S, weights: &[i16]) -> Weights<S, VECTORS> {
    let mut vectors = [[S::i16s::splat(simd, 0); 2]; VECTORS];
    for (index, vector) in vectors.as_flattened_mut().iter_mut().enumerate() {
        *vector = load(simd, weights, index);
    }
    vectors
}

#[inline(always)]
fn add<S: Simd, const VECTORS: usize>(
    simd: S,
    sums: &mut Sums<S, VECTORS>,
    pair: u32,
    weights: &Weights<S, VECTORS>,
) {
    let pair: S::i16s = S::u32s::splat(simd, pair).bitcast();
    for (sum, &weights) in sums.as_flattened_mut().iter_mut().zip(weights.as_flattened()) {
        *sum += pair.pairwise_dot_product(weights);
    }
}

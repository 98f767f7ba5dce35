//! The first layer of a module, whose input is numbers: the engine's only multiplications.

use std::ops::Range;

use fearless_simd::prelude::*;
use goldeye_numerics::Aligned;

use super::firing::{Currents, Pixel, vectors};
use super::neuron::{load, part};
use super::quantise::IntegerLayer;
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
            let at = at + index % 2;
            let channel = channels.start + index / 2 % channels.len();
            if at >= run_len || channel >= layer.shape.channels {
                return 0;
            }
            let row =
                if layer.convolves { at % input.channels * 9 + ky * 3 + at / input.channels } else { at };
            integers.weights[0][row * layer.shape.channels + channel]
        });
        Self { weights, shift: integers.shift }
    }

    /// The currents of a dense layer, whose blocks are two vectors.
    #[inline(always)]
    pub fn weigh<S: Simd>(&self, simd: S, input: &[i16], currents: &mut [i16]) {
        let mut sums = self.start(simd);
        for (&pair, weights) in input.as_chunks().0.iter().zip(self.weights.chunks_exact(4 * S::i16s::LEN)) {
            add(simd, &mut sums, pair, load_pair(simd, &weights[..4 * S::i16s::LEN], 2));
        }
        let [low, high] = finish::<S>(sums, self.shift);
        low.store_slice(part::<S>(currents, 0));
        high.store_slice(part::<S>(currents, 1));
    }

    /// Half of the last place, so that the shift rounds.
    #[inline(always)]
    fn start<S: Simd>(&self, simd: S) -> Sums<S> {
        [S::i32s::splat(simd, 1 << (self.shift - 1)); 4]
    }
}

#[inline(always)]
fn finish<S: Simd>([a, b, c, d]: Sums<S>, shift: u32) -> Pixel<S> {
    [(a >> shift).saturating_narrow(b >> shift), (c >> shift).saturating_narrow(d >> shift)]
}

/// Three rows of an input with one or two channels, and their stride. They make one row of a convolution's
/// currents.
pub(super) struct InputRows<'a, const CHANNELS: usize>(pub &'a Analog, pub &'a [i16], pub usize);

impl<const CHANNELS: usize> Currents for InputRows<'_, CHANNELS> {
    #[inline(always)]
    fn feed<S: Simd, const N: usize>(self, simd: S, width: usize, mut fire: impl FnMut(usize, Pixel<S>)) {
        let Self(analog, input, stride) = self;
        let pairs = (3 * CHANNELS).div_ceil(2);
        // Copied, so that they can stay in registers.
        let mut weights = [[S::i16s::splat(simd, 0); 4]; 9];
        for (index, copy) in weights[..3 * pairs].iter_mut().enumerate() {
            *copy = load_pair(simd, &analog.weights[2 * N * index..], vectors::<S, N>());
        }
        let start = analog.start(simd);
        let shift = analog.shift;
        let row =
            |ky: usize| &input[ky * stride..].as_chunks::<CHANNELS>().0[..width + 2 * pairs / CHANNELS - 1];
        let rows = [row(0), row(1), row(2)];
        for x in 0..width {
            let mut sums = start;
            for (ky, row) in rows.iter().enumerate() {
                let window = row[x..][..2 * pairs / CHANNELS].as_flattened().as_chunks().0;
                for pair in 0..pairs {
                    add(simd, &mut sums, window[pair], weights[ky * pairs + pair]);
                }
            }
            fire(x, finish::<S>(sums, shift));
        }
    }
}

/// Two vectors of 32-bit sums for each one of 16-bit currents.
type Sums<S> = [<S as Simd>::i32s; 4];

/// The weights from one pair of inputs to a block of this many vectors.
#[inline(always)]
fn load_pair<S: Simd>(simd: S, weights: &[i16], vectors: usize) -> [S::i16s; 4] {
    let last = 2 * vectors - 1;
    [load(simd, weights, 0), load(simd, weights, 1), load(simd, weights, last - 1), load(simd, weights, last)]
}

#[inline(always)]
fn add<S: Simd>(simd: S, sums: &mut Sums<S>, pair: [i16; 2], weights: [S::i16s; 4]) {
    let pair: S::i16s = S::u32s::splat(simd, bytemuck::cast(pair)).bitcast();
    for index in 0..4 {
        sums[index] += pair.pairwise_dot_product(weights[index]);
    }
}

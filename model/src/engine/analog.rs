//! The first layer of a module, whose input is numbers: the engine's only multiplications.

use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use fearless_simd::prelude::*;

use super::neuron::load;
use super::quantise::IntegerLayer;
use crate::math::Aligned;
use crate::net::Layer;

/// The weights of one block of channels, for inputs taken two at a time.
pub(super) struct Analog {
    /// Where each pair lies in `Signals::input`, from the corner of the window.
    offsets: Vec<usize>,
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
        let offsets = pairs.iter().map(|(ky, at)| ky * (input.width + 2) * input.channels + at).collect();
        Self { offsets, weights, shift: integers.shift }
    }

    /// The currents of the window whose corner is at the start of `input`.
    #[inline(always)]
    pub fn currents<S: Simd, const VECTORS: usize>(
        &self,
        simd: S,
        input: &[AtomicU32],
    ) -> [S::i16s; VECTORS] {
        let mut sums = [[S::i32s::splat(simd, 1 << (self.shift - 1)); 2]; VECTORS];
        for (&offset, weights) in
            self.offsets.iter().zip(self.weights.chunks_exact(2 * VECTORS * S::i16s::LEN))
        {
            let pair: S::i16s = S::u32s::splat(simd, input[offset].load(Relaxed)).bitcast();
            for (index, sum) in sums.as_flattened_mut().iter_mut().enumerate() {
                *sum += pair.pairwise_dot_product(load(simd, weights, index));
            }
        }
        let mut currents = [S::i16s::splat(simd, 0); VECTORS];
        for (current, [low, high]) in currents.iter_mut().zip(sums) {
            *current = (low >> self.shift).saturating_narrow(high >> self.shift);
        }
        currents
    }
}

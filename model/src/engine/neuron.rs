//! The integer neuron, one vector of channels at a time.

use std::ops::Range;

use fearless_simd::prelude::*;
use goldeye_numerics::Aligned;

use super::quantise::IntegerLayer;

/// The biases and thresholds of some channels. Channels past the layer's last never fire.
pub(super) struct Constants {
    pub bias: Aligned<i16>,
    pub threshold: Aligned<i16>,
}

impl Constants {
    pub fn new(layer: &IntegerLayer, channels: Range<usize>) -> Self {
        let take = |values: &[i16], padding| {
            Aligned::from_fn(channels.len(), |index| {
                values.get(channels.start + index).copied().unwrap_or(padding)
            })
        };
        Self { bias: take(&layer.bias, 0), threshold: take(&layer.threshold, i16::MAX) }
    }
}

/// Runs a kernel as a function of its own. Inlined among the others, its loop would not keep its registers.
macro_rules! apart {
    ($simd:expr, $kernel:expr) => {
        $crate::engine::neuron::call(
            $simd,
            #[inline(always)]
            || $kernel,
        )
    };
}
pub(super) use apart;

#[inline(never)]
pub(super) fn call<S: Simd>(simd: S, kernel: impl FnOnce()) {
    simd.vectorize(kernel)
}

/// The `index`th vector of a slice.
#[inline(always)]
pub(super) fn load<S: Simd>(simd: S, values: &[i16], index: usize) -> S::i16s {
    S::i16s::from_slice(simd, &values[index * S::i16s::LEN..][..S::i16s::LEN])
}

#[inline(always)]
pub(super) fn part<S: Simd>(values: &mut [i16], index: usize) -> &mut [i16] {
    &mut values[index * S::i16s::LEN..][..S::i16s::LEN]
}

/// `BETA * state + current`, saturating.
#[inline(always)]
pub(super) fn charge<S: Simd>(simd: S, state: &[i16], current: S::i16s) -> S::i16s {
    (S::i16s::from_slice(simd, state) >> 1).saturating_add(current)
}

/// Charges, fires and resets. Returns one bit per lane.
#[inline(always)]
pub(super) fn fire<S: Simd>(simd: S, membrane: &mut [i16], current: S::i16s, threshold: S::i16s) -> u64 {
    let charged = charge(simd, membrane, current);
    let fired = charged.simd_ge(threshold);
    fired.select(S::i16s::splat(simd, 0), charged).store_slice(membrane);
    fired.to_bitmask()
}

/// `fire` for `Activation::IntegrateAndFire`.
#[inline(always)]
pub(super) fn count<S: Simd>(simd: S, membrane: &mut [i16], current: S::i16s, threshold: S::i16s) -> u64 {
    let zero = S::i16s::splat(simd, 0);
    let half = threshold - (threshold >> 1);
    let most = threshold.saturating_add(half);
    let charged = S::i16s::from_slice(simd, membrane).saturating_add(current).min(most).max(zero - half);
    let fired = charged.simd_ge(half);
    (charged - fired.select(threshold, zero)).store_slice(membrane);
    fired.to_bitmask()
}

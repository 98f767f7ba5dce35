//! The neurons of a convolution, stepped a row at a time as their currents arrive.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use fearless_simd::prelude::*;
use goldeye_numerics::{Aligned, prefetch};

use super::neuron::{Constants, apart, charge, fire, load, part};
use super::quantise::IntegerLayer;
use super::signals::Signals;
use super::spikes::Share;
use crate::net::Layer;

/// All the state together outgrows a core's own cache, so it is fetched this many values before its turn.
const STATE_AHEAD: usize = 1024;

/// A block's `N` channels at one pixel. They fill one vector or two; a spare one is optimised away.
pub(super) type Pixel<S> = [<S as Simd>::i16s; 2];

#[inline(always)]
pub(super) const fn vectors<S: Simd, const N: usize>() -> usize {
    if N > S::i16s::LEN { 2 } else { 1 }
}

#[inline(always)]
pub(super) fn read<S: Simd, const N: usize>(simd: S, values: &[i16; N]) -> Pixel<S> {
    [load(simd, values, 0), load(simd, values, vectors::<S, N>() - 1)]
}

/// What makes a row of currents. They go from its registers to the neurons, and are never stored.
pub(super) trait Currents {
    /// Calls `fire` with each x and its currents.
    fn feed<S: Simd, const N: usize>(self, simd: S, width: usize, fire: impl FnMut(usize, Pixel<S>));
}

/// One block of channels over a band of rows.
pub(super) struct Neurons {
    layer: usize,
    first_channel: usize,
    first_row: usize,
    columns: Range<usize>,
    filtered: bool,
    residual: Option<usize>,
    constants: Constants,
    /// `[y][x][membranes, then filters if any][channel]`.
    state: Aligned<i16>,
}

impl Neurons {
    pub fn new(
        index: usize,
        layer: &Layer,
        integers: &IntegerLayer,
        channels: Range<usize>,
        Share { band, columns, .. }: &Share,
    ) -> Self {
        let neurons = band.len() * columns.len() * channels.len();
        Self {
            layer: index,
            first_channel: channels.start,
            first_row: band.start,
            columns: columns.clone(),
            filtered: layer.filtered,
            residual: layer.residual,
            constants: Constants::new(integers, channels),
            state: Aligned::zeros(neurons * (1 + usize::from(layer.filtered))),
        }
    }

    pub fn reset(&mut self) {
        self.state.fill(0);
    }

    #[inline(always)]
    pub fn step_row<S: Simd, const N: usize>(
        &mut self,
        simd: S,
        signals: &Signals,
        y: usize,
        currents: impl Currents,
    ) {
        match (self.filtered, self.residual.is_some()) {
            (false, false) => apart!(simd, self.step::<S, N, 1, false>(simd, signals, y, currents)),
            (true, false) => apart!(simd, self.step::<S, N, 2, false>(simd, signals, y, currents)),
            (false, true) => apart!(simd, self.step::<S, N, 1, true>(simd, signals, y, currents)),
            (true, true) => unreachable!("a block filters its first layer, and adds that to its second"),
        }
    }

    #[inline(always)]
    fn step<S: Simd, const N: usize, const STATES: usize, const RESIDUAL: bool>(
        &mut self,
        simd: S,
        signals: &Signals,
        y: usize,
        currents: impl Currents,
    ) {
        let lanes = S::i16s::LEN;
        let word = self.first_channel / 64;
        // A block of AVX-512 vectors has its word to itself.
        let first_bit = if lanes == 32 { 0 } else { self.first_channel % 64 };
        let out = &signals.spikes[self.layer].row(word, y)[self.columns.clone()];
        let width = out.len();
        let residual =
            &signals.spikes[self.residual.unwrap_or(self.layer)].row(word, y)[self.columns.start..][..width];
        let bias = read::<S, N>(simd, &self.constants.bias.as_chunks().0[0]);
        let threshold = read::<S, N>(simd, &self.constants.threshold.as_chunks().0[0]);
        let states = self.state.as_chunks_mut::<N>().0.as_chunks_mut::<STATES>().0;
        let states = &mut states[(y - self.first_row) * width..][..width];
        currents.feed::<S, N>(
            simd,
            width,
            #[inline(always)]
            |x, currents| {
                let state = &mut states[x];
                let out = &out[x];
                for line in 0..(STATES * N).div_ceil(32) {
                    prefetch(&state[0], STATE_AHEAD + 32 * line);
                }
                let mut fired = 0;
                let added = if RESIDUAL { residual[x].load(Relaxed) >> first_bit } else { 0 };
                for vector in 0..vectors::<S, N>() {
                    let mut current = currents[vector].saturating_add(bias[vector]);
                    if let Some(filters) = state.get_mut(1) {
                        let filter = part::<S>(filters, vector);
                        current = charge(simd, filter, current);
                        current.store_slice(filter);
                    }
                    if RESIDUAL {
                        let spiked = S::mask16s::from_bitmask(simd, added >> (vector * lanes));
                        current = spiked.select(current.saturating_add(threshold[vector]), current);
                    }
                    fired |= fire(simd, part::<S>(&mut state[0], vector), current, threshold[vector])
                        << (vector * lanes);
                }
                out.store(
                    if first_bit == 0 { fired } else { out.load(Relaxed) | fired << first_bit },
                    Relaxed,
                );
            },
        );
    }
}

//! The engine's inner loop: a row of spikes, added into the rows of currents that a 3 x 3 kernel reaches.
//!
//! Each spike is visited once and adds all nine taps into registers. Weights are 8 bits, two to a 16-bit lane,
//! which halves the loads: with `w = 256 * high + low + 128`, one accumulator sums `w >> 8`, which is the sum
//! of `high`, and another sums `w` with wrap-around, from which the sum of `low` follows.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::neuron::{load, part};
use crate::math::{Aligned, ones};

/// Currents of the rows `y - 1 ..= y + 2`, each with one spare pixel on the left and three on the right.
pub(super) type Rows = [Aligned<i16>; 4];

/// For each column of the kernel, from the right, `UNITS` vectors: `[ky][vector of the block]`.
type Taps<S, const UNITS: usize> = [[<S as Simd>::i16s; UNITS]; 3];

/// Packs the weights from input channels `64 * word ..` to `block`, as `[input][column][pair of units][lane]`.
pub(super) fn pack(
    weights: &[i16],
    channels: usize,
    word: usize,
    block: Range<usize>,
    lanes: usize,
) -> Aligned<i16> {
    let vectors = block.len() / lanes;
    let (units, pairs) = (3 * vectors, (3 * vectors).div_ceil(2));
    let mut packed = Aligned::zeros(64 * 3 * pairs * lanes);
    for (index, vector) in packed.chunks_exact_mut(lanes).enumerate() {
        let (input, kx, pair) = (64 * word + index / (3 * pairs), 2 - index / pairs % 3, index % pairs);
        let unit = |unit: usize| {
            let tap = weights.get((input * 9 + unit / vectors * 3 + kx) * channels..).unwrap_or_default();
            let tap = tap.get(block.start + unit % vectors * lanes..channels).unwrap_or_default();
            tap.iter().copied().chain(std::iter::repeat(0))
        };
        let paired = 2 * pair + 1 < units;
        for ((slot, low), high) in vector.iter_mut().zip(unit(2 * pair)).zip(unit((2 * pair + 1) % units)) {
            *slot = if paired { 256 * high + low + 128 } else { low };
        }
    }
    packed
}

#[inline(always)]
fn add_spikes<S: Simd, const UNITS: usize>(simd: S, bits: u64, packed: &[i16], taps: &mut Taps<S, UNITS>) {
    let pairs = UNITS.div_ceil(2);
    let stride = 3 * pairs * S::i16s::LEN;
    let packed = &packed[..64 * stride];
    for input in ones(bits) {
        let weights = &packed[input * stride..][..stride];
        for (column, sums) in taps.iter_mut().enumerate() {
            for pair in 0..pairs {
                let weights = load(simd, weights, column * pairs + pair);
                sums[2 * pair] += weights;
                if 2 * pair + 1 < UNITS {
                    sums[2 * pair + 1] += weights >> 8;
                }
            }
        }
    }
}

/// Separates the sums of a column that has taken `spikes` spikes.
#[inline(always)]
fn unpack<S: Simd, const UNITS: usize>(simd: S, mut sums: [S::i16s; UNITS], spikes: u32) -> [S::i16s; UNITS] {
    let offset = S::i16s::splat(simd, (spikes << 7) as i16);
    for pair in 0..UNITS / 2 {
        sums[2 * pair] -= (sums[2 * pair + 1] << 8) + offset;
    }
    sums
}

#[inline(always)]
fn add<S: Simd>(simd: S, currents: &mut [i16], vector: usize, value: S::i16s) {
    (load(simd, currents, vector) + value).store_slice(part::<S>(currents, vector));
}

/// Adds row `y` of a source of the layer's own extent. `bits` ends with two zeros, which flush the sums.
#[inline(always)]
pub(super) fn add_row<S: Simd, const UNITS: usize>(simd: S, bits: &[u64], packed: &[i16], rows: &mut Rows) {
    let (vectors, zero) = (UNITS / 3, [S::i16s::splat(simd, 0); UNITS]);
    let pixel = vectors * S::i16s::LEN;
    let [above, level, below, _] = rows;
    let columns =
        below.chunks_exact_mut(pixel).zip(level.chunks_exact_mut(pixel)).zip(above.chunks_exact_mut(pixel));
    let (mut taps, mut spikes) = ([zero; 3], [0; 2]);
    for (&bits, ((below, level), above)) in bits[..bits.len() - 1].iter().zip(columns) {
        add_spikes(simd, bits, packed, &mut taps);
        // The column to the left is now complete, and the other two slide along in registers.
        let sums = unpack(simd, taps[0], spikes[0] + spikes[1] + bits.count_ones());
        (taps, spikes) = ([taps[1], taps[2], zero], [spikes[1], bits.count_ones()]);
        for vector in 0..vectors {
            add(simd, below, vector, sums[vector]);
            add(simd, level, vector, sums[vectors + vector]);
            add(simd, above, vector, sums[2 * vectors + vector]);
        }
    }
}

/// Adds row `y / 2` of a doubled source. Four pixels share its spikes, so they are summed once for all four.
#[inline(always)]
pub(super) fn add_doubled_row<S: Simd, const UNITS: usize>(
    simd: S,
    bits: &[u64],
    packed: &[i16],
    rows: &mut Rows,
) {
    let (vectors, zero) = (UNITS / 3, [S::i16s::splat(simd, 0); UNITS]);
    let two_pixels = 2 * vectors * S::i16s::LEN;
    let [first, second, third, fourth] = rows;
    let upper = first.chunks_exact_mut(two_pixels).zip(second.chunks_exact_mut(two_pixels));
    let lower = third.chunks_exact_mut(two_pixels).zip(fourth.chunks_exact_mut(two_pixels));
    // With P the taps of source pixel j and Q those of j - 1, named by the side that they reach:
    // out(2j - 1) = Q.centre + Q.right + P.left, and out(2j) = Q.right + P.centre + P.left.
    let (mut odd, mut even, mut earlier) = (zero, zero, 0);
    for (&bits, ((first, second), (third, fourth))) in bits[..bits.len() - 1].iter().zip(upper.zip(lower)) {
        let mut taps = [zero; 3];
        add_spikes(simd, bits, packed, &mut taps);
        let ([left, centre, right], spikes) = (taps, bits.count_ones());
        for unit in 0..UNITS {
            odd[unit] += left[unit];
            even[unit] += left[unit] + centre[unit];
        }
        let pixels = [unpack(simd, odd, 2 * earlier + spikes), unpack(simd, even, earlier + 2 * spikes)];
        for (pixel, sums) in pixels.into_iter().enumerate() {
            for vector in 0..vectors {
                let (down, level, up) = (sums[vector], sums[vectors + vector], sums[2 * vectors + vector]);
                let at = pixel * vectors + vector;
                add(simd, first, at, up);
                add(simd, second, at, up + level);
                add(simd, third, at, level + down);
                add(simd, fourth, at, down);
            }
        }
        for unit in 0..UNITS {
            odd[unit] = centre[unit] + right[unit];
        }
        (even, earlier) = (right, spikes);
    }
}

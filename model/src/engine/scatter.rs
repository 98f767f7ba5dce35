//! The engine's inner loop: a row of spikes, added into the rows of currents that a 3 x 3 kernel reaches.
//!
//! Each spike is visited once and adds all nine taps into registers. Weights are 7 bits, two to a 16-bit lane as
//! `256 * high + low + 64`, which halves the loads; and two spikes' lanes add without a carry between the bytes,
//! which halves the cost of separating them. With `w` that sum, one accumulator adds `w >> 8`, the two highs, and
//! another adds `w` with wrap-around, from which the sum of the lows follows.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::neuron::{load, part};
use crate::math::{Aligned, prefetch};

/// The largest weight.
pub(super) const WEIGHT_LIMIT: i16 = 63;
/// One for each bit of a word, and a row of zeros to go with an odd spike.
const WEIGHT_ROWS: usize = 65;

/// Currents of the rows `y - 1 ..= y + 2`, each with one spare pixel on the left and three on the right.
pub(super) type Rows = [Aligned<i16>; 4];

/// The state of the row that is about to fire. All the state together outgrows a core's own cache, so each pixel's
/// is fetched while the arithmetic before it runs.
#[derive(Clone, Copy)]
pub(super) struct Ahead<'a> {
    pub state: &'a [i16],
    pub filtered: bool,
}

impl Ahead<'_> {
    #[inline(always)]
    pub fn fetch(self, x: usize, channels: usize) {
        let start = (x * channels) << u32::from(self.filtered);
        for line in 0..(2 * channels).div_ceil(32) {
            prefetch(self.state, start + 32 * line);
        }
    }
}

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
    let weights = &weights[..weights.len().min(64 * (word + 1) * 9 * channels)];
    let vectors = block.len() / lanes;
    let (units, pairs) = (3 * vectors, (3 * vectors).div_ceil(2));
    let mut packed = Aligned::zeros(WEIGHT_ROWS * 3 * pairs * lanes);
    for (index, vector) in packed.chunks_exact_mut(lanes).enumerate() {
        let (input, kx, pair) = (64 * word + index / (3 * pairs), 2 - index / pairs % 3, index % pairs);
        let unit = |unit: usize| {
            let tap = weights.get((input * 9 + unit / vectors * 3 + kx) * channels..).unwrap_or_default();
            let tap = tap.get(block.start + unit % vectors * lanes..channels).unwrap_or_default();
            tap.iter().copied().chain(std::iter::repeat(0))
        };
        let paired = 2 * pair + 1 < units;
        for ((slot, low), high) in vector.iter_mut().zip(unit(2 * pair)).zip(unit((2 * pair + 1) % units)) {
            *slot = if paired { 256 * high + low + 64 } else { low };
        }
    }
    packed
}

/// Adds the two lowest spikes, and returns the others.
#[inline(always)]
fn add_two<S: Simd, const UNITS: usize>(
    simd: S,
    bits: u64,
    packed: &[i16],
    taps: &mut Taps<S, UNITS>,
) -> u64 {
    let (pairs, rest) = (UNITS.div_ceil(2), bits & bits.wrapping_sub(1));
    let stride = 3 * pairs * S::i16s::LEN;
    let packed = &packed[..WEIGHT_ROWS * stride];
    let first = &packed[bits.trailing_zeros() as usize * stride..][..stride];
    let second = &packed[rest.trailing_zeros() as usize * stride..][..stride];
    for (column, sums) in taps.iter_mut().enumerate() {
        for pair in 0..pairs {
            let both = load(simd, first, column * pairs + pair) + load(simd, second, column * pairs + pair);
            sums[2 * pair] += both;
            if 2 * pair + 1 < UNITS {
                sums[2 * pair + 1] += both >> 8;
            }
        }
    }
    rest & rest.wrapping_sub(1)
}

/// Returns the number of twos that it added. The first `SURE` are added whether they are there or not: rows of
/// zeros cost less than a mispredicted branch, and the sums move to their next registers for free.
#[inline(always)]
fn add_spikes<S: Simd, const UNITS: usize, const SURE: u32>(
    simd: S,
    mut bits: u64,
    packed: &[i16],
    taps: &mut Taps<S, UNITS>,
) -> u32 {
    let mut twos = SURE;
    for _ in 0..SURE {
        bits = add_two(simd, bits, packed, taps);
    }
    while bits != 0 {
        bits = add_two(simd, bits, packed, taps);
        twos += 1;
    }
    twos
}

/// Separates the sums of a column that has taken `twos` twos of spikes.
#[inline(always)]
fn unpack<S: Simd, const UNITS: usize>(simd: S, mut sums: [S::i16s; UNITS], twos: u32) -> [S::i16s; UNITS] {
    let offset = S::i16s::splat(simd, (twos << 7) as i16);
    for pair in 0..UNITS / 2 {
        sums[2 * pair] -= (sums[2 * pair + 1] << 8) + offset;
    }
    sums
}

/// The first to reach a row overwrites it, so that nobody has to clear it.
#[inline(always)]
fn add<S: Simd>(simd: S, currents: &mut [i16], vector: usize, value: S::i16s, first: bool) {
    let sum = if first { value } else { load(simd, currents, vector) + value };
    sum.store_slice(part::<S>(currents, vector));
}

/// Adds row `y` of a source of the layer's own extent. `bits` ends with two zeros, which flush the sums.
/// The `FIRST` pass starts the row below.
#[inline(always)]
fn add_row<S: Simd, const UNITS: usize, const SURE: u32, const FIRST: bool>(
    simd: S,
    bits: &[u64],
    packed: &[i16],
    rows: &mut Rows,
    ahead: Ahead,
) {
    let (vectors, zero) = (UNITS / 3, [S::i16s::splat(simd, 0); UNITS]);
    let pixel = vectors * S::i16s::LEN;
    let [above, level, below, _] = rows;
    let columns =
        below.chunks_exact_mut(pixel).zip(level.chunks_exact_mut(pixel)).zip(above.chunks_exact_mut(pixel));
    let (mut taps, mut earlier) = ([zero; 3], [0; 2]);
    for (x, (&bits, ((below, level), above))) in bits[..bits.len() - 1].iter().zip(columns).enumerate() {
        ahead.fetch(x, pixel);
        let twos = add_spikes::<S, UNITS, SURE>(simd, bits, packed, &mut taps);
        // The column to the left is now complete, and the other two slide along in registers.
        let sums = unpack(simd, taps[0], earlier[0] + earlier[1] + twos);
        (taps, earlier) = ([taps[1], taps[2], zero], [earlier[1], twos]);
        for vector in 0..vectors {
            add(simd, below, vector, sums[vector], FIRST);
            add(simd, level, vector, sums[vectors + vector], false);
            add(simd, above, vector, sums[2 * vectors + vector], false);
        }
    }
}

/// Adds row `y / 2` of a doubled source. Four pixels share its spikes, so they are summed once for all four.
/// The `FIRST` pass starts the two rows below.
#[inline(always)]
fn add_doubled_row<S: Simd, const UNITS: usize, const FIRST: bool>(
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
        let twos = add_spikes::<S, UNITS, 1>(simd, bits, packed, &mut taps);
        let [left, centre, right] = taps;
        for unit in 0..UNITS {
            odd[unit] += left[unit];
            even[unit] += left[unit] + centre[unit];
        }
        let pixels = [unpack(simd, odd, 2 * earlier + twos), unpack(simd, even, earlier + 2 * twos)];
        for (pixel, sums) in pixels.into_iter().enumerate() {
            for vector in 0..vectors {
                let (down, level, up) = (sums[vector], sums[vectors + vector], sums[2 * vectors + vector]);
                let at = pixel * vectors + vector;
                add(simd, first, at, up, false);
                add(simd, second, at, up + level, false);
                add(simd, third, at, level + down, FIRST);
                add(simd, fourth, at, down, FIRST);
            }
        }
        for unit in 0..UNITS {
            odd[unit] = centre[unit] + right[unit];
        }
        (even, earlier) = (right, twos);
    }
}

/// Adds one row of a source, which has this many spikes, by the variant that suits it.
#[inline(always)]
pub(super) fn scatter<S: Simd, const UNITS: usize, const FIRST: bool>(
    simd: S,
    (bits, spikes): (&[u64], usize),
    doubled: bool,
    packed: &[i16],
    rows: &mut Rows,
    ahead: Ahead,
) {
    if doubled {
        add_doubled_row::<S, UNITS, FIRST>(simd, bits, packed, rows);
    } else if spikes < 4 * (bits.len() - 2) {
        add_row::<S, UNITS, 1, FIRST>(simd, bits, packed, rows, ahead);
    } else {
        add_row::<S, UNITS, 2, FIRST>(simd, bits, packed, rows, ahead);
    }
}

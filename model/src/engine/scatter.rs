//! The engine's inner loop: a row of spikes, added into the rows of currents that a 3 x 3 kernel reaches.
//!
//! Each spike is visited once and adds all nine taps into registers. Weights are 7 bits, two to a 16-bit lane as
//! `256 * high + low + 64`, which halves the loads; and two spikes' lanes add without a carry between the bytes,
//! which halves the cost of separating them. With `w` that sum, one accumulator adds `w >> 8`, the two highs, and
//! another adds `w` with wrap-around, from which the sum of the lows follows.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use fearless_simd::prelude::*;

use super::firing::{Currents, Pixel, read, vectors};
use super::neuron::{load, part};
use super::processor::take_lowest;
use super::spikes::SPARE_WORDS;

/// The largest weight.
pub(super) const WEIGHT_LIMIT: i16 = 63;
/// One for each bit of a word, and a row of zeros to go with an odd spike.
const WEIGHT_ROWS: usize = 65;

/// A row of currents, with one spare pixel on the left and three on the right for doubled sources.
pub(super) type Row<'a> = &'a mut [i16];
pub(super) const SPARE_PIXELS: usize = 4;

/// What one column of the kernel gives, as `[row below, level, above][vector]`.
type Column<S> = [<S as Simd>::i16s; 6];

/// Packs the weights from input channels `64 * word ..` to `block`, as `[input][column][pair of units][lane]`.
pub(super) fn pack(
    weights: &[i16],
    channels: usize,
    word: usize,
    block: Range<usize>,
    lanes: usize,
) -> Vec<i16> {
    let weights = &weights[..weights.len().min(64 * (word + 1) * 9 * channels)];
    let vectors = block.len() / lanes;
    let units = 3 * vectors;
    let pairs = (3 * vectors).div_ceil(2);
    let mut packed = vec![0; WEIGHT_ROWS * 3 * pairs * lanes];
    for (index, vector) in packed.chunks_exact_mut(lanes).enumerate() {
        let input = 64 * word + index / (3 * pairs);
        let kx = 2 - index / pairs % 3;
        let pair = index % pairs;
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

/// One row of 64 input channels, with their weights.
#[derive(Clone, Copy)]
pub(super) struct SpikeRow<'a> {
    /// A word for each pixel, then the spare ones.
    pub bits: &'a [AtomicU64],
    pub packed: &'a [i16],
    /// Each pixel adds this many twos of spikes whether they are there or not: rows of zeros cost less than a
    /// mispredicted branch.
    pub sure: u32,
}

impl SpikeRow<'_> {
    #[inline(always)]
    fn twos(self, bits: u64) -> u32 {
        bits.count_ones().div_ceil(2).max(self.sure)
    }

    /// `taps` are the columns of the kernel, from the right.
    #[inline(always)]
    fn add_pixel<S: Simd, const N: usize>(self, simd: S, bits: u64, twos: u32, taps: &mut [Column<S>; 3]) {
        // Two vectors of channels need 18 accumulators. Only AVX-512 has room for them all at once.
        if vectors::<S, N>() == 2 && S::i16s::LEN < 32 {
            self.add_weights::<S, N, 0, 5>(simd, bits, twos, taps);
            self.add_weights::<S, N, 5, 9>(simd, bits, twos, taps);
        } else {
            self.add_weights::<S, N, 0, 9>(simd, bits, twos, taps);
        }
    }

    /// Of each spike's packed vectors, adds those from `START` to before `END`.
    #[inline(always)]
    fn add_weights<S: Simd, const N: usize, const START: usize, const END: usize>(
        self,
        simd: S,
        mut bits: u64,
        twos: u32,
        taps: &mut [Column<S>; 3],
    ) {
        let units = 3 * vectors::<S, N>();
        let pairs = units.div_ceil(2);
        let stride = 3 * pairs * S::i16s::LEN;
        let packed = &self.packed[..WEIGHT_ROWS * stride];
        for _ in 0..twos {
            let first = &packed[take_lowest(simd, &mut bits) * stride..][..stride];
            let second = &packed[take_lowest(simd, &mut bits) * stride..][..stride];
            for at in START..END.min(3 * pairs) {
                let (sums, pair) = (&mut taps[at / pairs], at % pairs);
                let both = load(simd, first, at) + load(simd, second, at);
                sums[2 * pair] += both;
                if 2 * pair + 1 < units {
                    sums[2 * pair + 1] += both >> 8;
                }
            }
        }
    }

    /// Calls `take` with each x, and what the row gives there to the rows below, level and above.
    #[inline(always)]
    fn sweep<S: Simd, const N: usize>(
        self,
        simd: S,
        width: usize,
        mut take: impl FnMut(usize, [Pixel<S>; 3]),
    ) {
        let zero = [S::i16s::splat(simd, 0); 6];
        // A word is loaded a pixel early. It would otherwise queue behind the weights, and hold up the next ones.
        let bits = self.bits[0].load(Relaxed);
        let mut next = self.bits[1].load(Relaxed);
        let later = &self.bits[2..][..width];
        let mut taps = [zero; 3];
        let twos = self.twos(bits);
        self.add_pixel::<S, N>(simd, bits, twos, &mut taps);
        let mut offsets = [offset(simd, twos); 2];
        for x in 0..width {
            let bits = std::mem::replace(&mut next, later[x].load(Relaxed));
            let twos = if x + 1 < width { self.twos(bits) } else { 0 };
            let own = offset(simd, twos);
            // The columns slide along in registers, and the pixel to the right of x completes it.
            taps = [taps[1], taps[2], zero];
            self.add_pixel::<S, N>(simd, bits, twos, &mut taps);
            take(x, unpack::<S, N>(taps[0], offsets[0] + own));
            offsets = [offsets[1] + own, own];
        }
    }

    /// Adds to the rows of currents above, level and below. The `FIRST` pass starts the row below.
    #[inline(always)]
    pub fn add<S: Simd, const N: usize, const FIRST: bool>(self, simd: S, rows: &mut [Row]) {
        let width = self.bits.len() - SPARE_WORDS;
        let [above, level, below] = three::<N>(rows, width);
        self.sweep::<S, N>(
            simd,
            width,
            #[inline(always)]
            |x, [down, across, up]| {
                add(simd, &mut above[x], up, false);
                add(simd, &mut level[x], across, false);
                add(simd, &mut below[x], down, FIRST);
            },
        );
    }

    /// Adds row `y / 2` of a doubled source to the rows `y - 1 ..= y + 2`. Four pixels share its spikes, so they
    /// are summed once for all four. The `FIRST` pass starts the last two rows.
    #[inline(always)]
    pub fn add_doubled<S: Simd, const N: usize, const FIRST: bool>(self, simd: S, rows: &mut [Row]) {
        let [first, second, third, fourth, ..] = rows else { unreachable!("a doubled row reaches four") };
        let later = &self.bits[1..];
        let zero = [S::i16s::splat(simd, 0); 6];
        let first = &mut first.as_chunks_mut::<N>().0.as_chunks_mut::<2>().0[..later.len()];
        let second = &mut second.as_chunks_mut::<N>().0.as_chunks_mut::<2>().0[..later.len()];
        let third = &mut third.as_chunks_mut::<N>().0.as_chunks_mut::<2>().0[..later.len()];
        let fourth = &mut fourth.as_chunks_mut::<N>().0.as_chunks_mut::<2>().0[..later.len()];
        // With P the taps of source pixel j and Q those of j - 1, named by the side that they reach:
        // out(2j - 1) = Q.centre + Q.right + P.left, and out(2j) = out(2j - 1) - Q.centre + P.centre.
        let mut carried = zero;
        let mut old_centre = zero;
        let mut earlier = 0;
        let mut next = self.bits[0].load(Relaxed);
        for j in 0..later.len() {
            let bits = std::mem::replace(&mut next, later[j].load(Relaxed));
            let mut taps = [carried, zero, zero];
            let twos = if j + 1 < later.len() { self.twos(bits) } else { 0 };
            self.add_pixel::<S, N>(simd, bits, twos, &mut taps);
            let [odd, centre, right] = taps;
            let mut even = zero;
            for unit in 0..3 * vectors::<S, N>() {
                even[unit] = odd[unit] - old_centre[unit] + centre[unit];
                carried[unit] = centre[unit] + right[unit];
            }
            for side in 0..2 {
                let (sums, twos) =
                    if side == 0 { (odd, 2 * earlier + twos) } else { (even, earlier + 2 * twos) };
                let [down, across, up] = unpack::<S, N>(sums, offset(simd, twos));
                add(simd, &mut first[j][side], up, false);
                add(simd, &mut second[j][side], sum::<S>(up, across), false);
                add(simd, &mut third[j][side], sum::<S>(across, down), FIRST);
                add(simd, &mut fourth[j][side], down, FIRST);
            }
            (old_centre, earlier) = (centre, twos);
        }
    }
}

/// The last pass over a row, which completes the row above and so hands it straight to the neurons. If it is the
/// `ONLY` one, the row below takes the place of the row above, and two rows are enough.
pub(super) struct LastPass<'a, 'b, const ONLY: bool>(pub SpikeRow<'a>, pub &'a mut [Row<'b>]);

impl<const ONLY: bool> Currents for LastPass<'_, '_, ONLY> {
    #[inline(always)]
    fn feed<S: Simd, const N: usize>(self, simd: S, width: usize, mut fire: impl FnMut(usize, Pixel<S>)) {
        let [above, level, below] = three::<N>(self.1, width);
        self.0.sweep::<S, N>(
            simd,
            width,
            #[inline(always)]
            |x, [down, across, up]| {
                let currents = sum::<S>(read(simd, &above[x]), up);
                add(simd, &mut level[x], across, false);
                add(simd, if ONLY { &mut above[x] } else { &mut below[x] }, down, ONLY);
                fire(x, currents);
            },
        );
    }
}

/// A row of currents that no more spikes reach.
pub(super) struct Complete<'a>(pub &'a mut [i16]);

impl Currents for Complete<'_> {
    #[inline(always)]
    fn feed<S: Simd, const N: usize>(self, simd: S, width: usize, mut fire: impl FnMut(usize, Pixel<S>)) {
        let currents = pixels::<N>(self.0, width);
        for x in 0..width {
            fire(x, read(simd, &currents[x]));
        }
    }
}

#[inline(always)]
fn pixels<const N: usize>(row: &mut [i16], width: usize) -> &mut [[i16; N]] {
    &mut row.as_chunks_mut().0[1..][..width]
}

#[inline(always)]
fn three<'a, const N: usize>(rows: &'a mut [Row], width: usize) -> [&'a mut [[i16; N]]; 3] {
    let [above, level, below, ..] = rows else { unreachable!("a kernel reaches three rows") };
    [pixels(above, width), pixels(level, width), pixels(below, width)]
}

/// What this many twos of spikes have added to the lows.
#[inline(always)]
fn offset<S: Simd>(simd: S, twos: u32) -> S::i16s {
    S::i16s::splat(simd, (twos << 7) as i16)
}

/// Separates the sums of the lows from those of the highs.
#[inline(always)]
fn unpack<S: Simd, const N: usize>(mut sums: Column<S>, offset: S::i16s) -> [Pixel<S>; 3] {
    let vectors = vectors::<S, N>();
    for pair in 0..3 * vectors / 2 {
        sums[2 * pair] -= (sums[2 * pair + 1] << 8) + offset;
    }
    [[sums[0], sums[1]], [sums[vectors], sums[vectors + 1]], [sums[2 * vectors], sums[2 * vectors + 1]]]
}

#[inline(always)]
fn sum<S: Simd>(a: Pixel<S>, b: Pixel<S>) -> Pixel<S> {
    [a[0] + b[0], a[1] + b[1]]
}

/// The first to reach a row overwrites it, so that nobody has to clear it.
#[inline(always)]
fn add<S: Simd, const N: usize>(simd: S, currents: &mut [i16; N], values: Pixel<S>, first: bool) {
    let sums = if first { values } else { sum::<S>(read(simd, currents), values) };
    for vector in 0..vectors::<S, N>() {
        sums[vector].store_slice(part::<S>(currents, vector));
    }
}

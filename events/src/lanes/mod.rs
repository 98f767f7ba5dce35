//! The lane movements that decoding and binning need, as table look-ups on eight lanes.
//!
//! A set of lanes is a byte, with lane 0 in its lowest bit.

pub mod words;

use fearless_simd::{mask32x8, prelude::*, u8x32, u32x8};

pub const LANES: usize = 8;

/// For each set of lanes, the byte indices of a shuffle.
#[repr(align(64))]
struct Shuffles([[u8; 4 * LANES]; 256]);

impl Shuffles {
    const fn set(&mut self, set: usize, to: usize, from: u8) {
        let mut byte = 0;
        while byte < 4 {
            self.0[set][4 * to + byte] = from | byte as u8;
            byte += 1;
        }
    }
}

/// Marks, by its sign, a lane with no source.
const NOTHING: u8 = 0x80;

static COMPRESS: Shuffles = {
    let mut table = Shuffles([[0; 4 * LANES]; 256]);
    let mut entry = 0;
    while entry < 256 * LANES {
        let set = entry / LANES;
        let lane = entry % LANES;
        if set >> lane & 1 == 1 {
            table.set(set, (set & ((1 << lane) - 1)).count_ones() as usize, 4 * lane as u8);
        }
        entry += 1;
    }
    table
};

static FILL: Shuffles = {
    let mut table = Shuffles([[0; 4 * LANES]; 256]);
    let mut entry = 0;
    while entry < 256 * LANES {
        let set = entry / LANES;
        let lane = entry % LANES;
        let earlier = set & ((1 << lane) - 1);
        table.set(set, lane, if earlier == 0 { NOTHING } else { 4 * earlier.ilog2() as u8 });
        entry += 1;
    }
    table
};

#[repr(align(64))]
struct Counts([[u32; LANES]; 256]);

static RANKS: Counts = {
    let mut table = Counts([[0; LANES]; 256]);
    let mut entry = 0;
    while entry < 256 * LANES {
        let set = entry / LANES;
        let lane = entry % LANES;
        table.0[set][lane] = (set & ((2 << lane) - 1)).count_ones();
        entry += 1;
    }
    table
};

/// For each lane, how many lanes of `set` there are up to it, itself included.
#[inline(always)]
pub fn ranks<S: Simd>(simd: S, set: u8) -> u32x8<S> {
    u32x8::load_array_ref(simd, &RANKS.0[usize::from(set)])
}

#[inline(always)]
pub fn set_of<S: Simd>(mask: mask32x8<S>) -> u8 {
    mask.to_bitmask() as u8
}

/// The set of the lanes whose flag, 0 or 1, is 1. The product gathers bit 0 of each byte in the top byte.
#[inline(always)]
pub fn set_of_flags(flags: [u8; LANES]) -> u8 {
    (u64::from_le_bytes(flags).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8
}

/// The numbers of the lanes in `set`, at the front and in order.
#[inline(always)]
pub fn members<S: Simd>(simd: S, set: u8) -> u32x8<S> {
    (u32x8::from_bytes(u8x32::load_array_ref(simd, &COMPRESS.0[usize::from(set)])) >> 2) & 7
}

/// Moves the lanes in `set` to the front, in order.
#[inline(always)]
pub fn compress<S: Simd>(values: u32x8<S>, set: u8) -> u32x8<S> {
    values.swizzle_dyn(u8x32::load_array_ref(values.simd, &COMPRESS.0[usize::from(set)]))
}

/// Gives each lane the value of the nearest earlier lane in `set`, or `carried` if there is none.
#[inline(always)]
pub fn fill<S: Simd>(values: u32x8<S>, set: u8, carried: u32) -> u32x8<S> {
    let indices = u8x32::load_array_ref(values.simd, &FILL.0[usize::from(set)]);
    let none_earlier = u32x8::from_bytes(indices).cast_signed().simd_lt(0);
    none_earlier.select(u32x8::splat(values.simd, carried), values.swizzle_dyn(indices))
}

/// `value(lane)` for the last lane in `set`, or `carried` if it is empty.
#[inline(always)]
pub fn last(set: u8, carried: u32, value: impl FnOnce(usize) -> u32) -> u32 {
    std::hint::select_unpredictable(set == 0, carried, value((set | 1).ilog2() as usize))
}

/// The set of the first `count` lanes, for `count` below eight.
#[inline(always)]
pub fn first(count: usize) -> u8 {
    (1 << count) - 1
}

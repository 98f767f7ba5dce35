//! Running totals over sixteen lanes of 16 bits, which are EVT3's words.

use fearless_simd::{mask16x16, prelude::*, u8x16, u8x32, u16x16, u32x8};

use super::LANES;

pub const WORDS: usize = 2 * LANES;

/// The lanes of `mask`, and zeros in the others.
#[inline(always)]
pub fn only<S: Simd>(values: u16x16<S>, mask: mask16x16<S>) -> u16x16<S> {
    mask.select(values, u16x16::splat(values.simd, 0))
}

#[inline(always)]
pub fn set_of<S: Simd>(mask: mask16x16<S>) -> u16 {
    mask.to_bitmask() as u16
}

/// Folds each half in three doublings, and then the first half's total into the second. Zero must change nothing.
macro_rules! running {
    ($values:expr, $fold:path) => {{
        let simd = $values.simd;
        let zero = u16x16::splat(simd, 0);
        let totals = $fold($values, zero.slide_within_blocks::<7>($values));
        let totals = $fold(totals, zero.slide_within_blocks::<6>(totals));
        let totals = $fold(totals, zero.slide_within_blocks::<4>(totals));
        let ends = totals.swizzle_dyn_within_blocks(u16x16::splat(simd, 0x0F0E).to_bytes());
        $fold(totals, zero.slide::<LANES>(ends))
    }};
}

/// For each lane, the sum of the lanes up to it, itself included.
#[inline(always)]
pub fn running_sum<S: Simd>(values: u16x16<S>) -> u16x16<S> {
    running!(values, std::ops::Add::add)
}

/// For each lane, the greatest of the lanes up to it, itself included.
#[inline(always)]
pub fn running_max<S: Simd>(values: u16x16<S>) -> u16x16<S> {
    running!(values, u16x16::max)
}

/// Gives each lane the low 12 bits of the last lane of `mask` up to it, or `carried` if there is none. Those of lane 0
/// must not all be set.
#[inline(always)]
pub fn fill<S: Simd>(values: u16x16<S>, mask: mask16x16<S>, carried: u16) -> u16x16<S> {
    // The lane's number makes the latest the greatest, and the added one tells lane 0 from none.
    let numbers = u16x16::from_fn(values.simd, |lane| (lane as u16) << 12);
    let latest = running_max(only(((values + 1) & 0xFFF) | numbers, mask));
    latest.simd_eq(0).select(u16x16::splat(values.simd, carried), (latest - 1) & 0xFFF)
}

#[repr(align(64))]
struct Orders([[u8; 2 * LANES]; 256]);

static FRONT: Orders = {
    let mut table = Orders([[0; 2 * LANES]; 256]);
    let mut entry = 0;
    while entry < 256 * LANES {
        let set = entry / LANES;
        let lane = entry % LANES;
        if set >> lane & 1 == 1 {
            let to = 2 * (set & ((1 << lane) - 1)).count_ones() as usize;
            table.0[set][to] = 2 * lane as u8;
            table.0[set][to + 1] = 2 * lane as u8 + 1;
        }
        entry += 1;
    }
    table
};

/// The order that moves the lanes in `set` to the front of their half.
#[inline(always)]
pub fn front_order<S: Simd>(simd: S, set: u16) -> u8x32<S> {
    let first = u8x16::load_array_ref(simd, &FRONT.0[usize::from(set & 0xFF)]);
    first.combine(u8x16::load_array_ref(simd, &FRONT.0[usize::from(set >> 8)]))
}

/// The two halves in that order, widened.
#[inline(always)]
pub fn reorder<S: Simd>(values: u16x16<S>, order: u8x32<S>) -> [u32x8<S>; 2] {
    values.swizzle_dyn_within_blocks(order).widen().into()
}

//! The instructions that only the engine needs and safe Rust cannot name.

#![allow(unsafe_code)]

use fearless_simd::prelude::*;

/// Like `prefetch`, for a value that is about to be written: other cores give up their copies.
#[inline(always)]
pub(super) fn prefetch_to_write<T>(values: &[T], index: usize) {
    let _address = values.as_ptr().wrapping_add(index);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: it neither writes nor faults, and the processors that lack it skip it.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) _address, options(nostack, readonly, preserves_flags));
    }
}

/// Clears the lowest set bit and returns its position, or 64 if there is none.
#[inline(always)]
pub(super) fn take_lowest<S: Simd>(_simd: S, bits: &mut u64) -> usize {
    // On Zen 5 both instructions wait for the old value of their destination. If the compiler picks the register
    // that took the last pixel's spikes, pixels no longer overlap, and a layer takes a third longer.
    #[cfg(target_arch = "x86_64")]
    if _simd.level().as_avx2().is_some() {
        let mut position = *bits as usize;
        // SAFETY: the AVX2 level includes BMI1, and `tzcnt` gives at most the width of its operand.
        unsafe {
            std::arch::asm!("tzcnt {0}, {0}", inout(reg) position, options(pure, nomem, nostack));
            std::arch::asm!("blsr {0}, {0}", inout(reg) * bits, options(pure, nomem, nostack));
            std::hint::assert_unchecked(position <= 64);
        }
        return position;
    }
    let position = bits.trailing_zeros() as usize;
    *bits &= bits.wrapping_sub(1);
    position
}

//! Hints to the cache, which safe Rust cannot name.

#![allow(unsafe_code)]

use std::ops::Range;

use crate::aligned::LINE_BYTES;

/// Asks for `values[index]` to be brought into the core's cache. Any index is harmless.
#[inline(always)]
pub fn prefetch<T>(values: &[T], index: usize) {
    let _address = values.as_ptr().wrapping_add(index);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has SSE, and a prefetch neither reads nor faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch(_address.cast(), std::arch::x86_64::_MM_HINT_T0);
    }
}

#[inline(always)]
pub fn prefetch_all<T>(values: &[T], indices: Range<usize>) {
    indices.step_by(LINE_BYTES / size_of::<T>()).for_each(|index| prefetch(values, index));
}

//! Buffers that start on a cache line: a vector load that straddles two lines costs double.

use std::ops::{Deref, DerefMut};

pub(crate) const LINE_BYTES: usize = 64;

#[derive(Debug, Default)]
pub struct Aligned<T> {
    storage: Vec<T>,
    start: usize,
    len: usize,
}

impl<T: Copy + Default> Aligned<T> {
    pub fn zeros(len: usize) -> Self {
        let storage = vec![T::default(); len + LINE_BYTES / size_of::<T>()];
        let start = storage.as_ptr().addr().wrapping_neg() % LINE_BYTES / size_of::<T>();
        Self { storage, start, len }
    }

    pub fn from_fn(len: usize, mut value: impl FnMut(usize) -> T) -> Self {
        let mut buffer = Self::zeros(len);
        buffer.iter_mut().enumerate().for_each(|(index, slot)| *slot = value(index));
        buffer
    }

    /// The longest that `reuse` can make it without new memory.
    pub fn capacity(&self) -> usize {
        self.storage.len().saturating_sub(LINE_BYTES / size_of::<T>())
    }

    /// Sets the length, keeping the memory if it is enough. The contents are then unspecified.
    pub fn reuse(&mut self, len: usize) {
        if self.start + len > self.storage.len() {
            *self = Self::zeros(len);
        }
        self.len = len;
    }
}

impl<T> Deref for Aligned<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        &self.storage[self.start..][..self.len]
    }
}

impl<T> DerefMut for Aligned<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.storage[self.start..][..self.len]
    }
}

//! A matrix whose rows are padded to whole vectors.

use super::{Aligned, Strided};

/// The length of a row that holds `columns` values and ends on a cache line.
pub(crate) fn padded(columns: usize) -> usize {
    columns.next_multiple_of(16)
}

/// Row-major. Products read and write the padding too, so it must stay finite.
#[derive(Debug, Default)]
pub(crate) struct Matrix {
    pub data: Aligned<f32>,
    pub rows: usize,
    pub columns: usize,
}

impl Matrix {
    pub fn zeros(rows: usize, columns: usize) -> Self {
        Self { data: Aligned::zeros(rows * padded(columns)), rows, columns }
    }

    pub fn from_fn(rows: usize, columns: usize, mut value: impl FnMut(usize, usize) -> f32) -> Self {
        let mut matrix = Self::zeros(rows, columns);
        for row in 0..rows {
            matrix.row_mut(row).iter_mut().enumerate().for_each(|(column, slot)| *slot = value(row, column));
        }
        matrix
    }

    /// Copies unpadded rows in.
    pub fn load(&mut self, values: &[f32]) {
        let (columns, stride) = (self.columns, self.stride());
        for (row, values) in self.data.chunks_exact_mut(stride).zip(values.chunks_exact(columns)) {
            row[..columns].copy_from_slice(values);
        }
    }

    /// Copies the transpose of unpadded rows in, sixteen at a time so that both sides stay in cache.
    pub fn load_transposed(&mut self, values: &[f32]) {
        let (rows, stride) = (self.rows, self.stride());
        for (block, values) in values.chunks(16 * rows).enumerate() {
            for (row, slots) in self.data.chunks_exact_mut(stride).enumerate() {
                for (slot, source) in slots[16 * block..].iter_mut().zip(values.chunks_exact(rows)) {
                    *slot = source[row];
                }
            }
        }
    }

    /// Copies the rows out, without their padding.
    pub fn store(&self, values: &mut [f32]) {
        for (row, values) in values.chunks_exact_mut(self.columns).enumerate() {
            values.copy_from_slice(self.row(row));
        }
    }

    #[inline(always)]
    pub fn stride(&self) -> usize {
        padded(self.columns)
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> &[f32] {
        &self.data[row * self.stride()..][..self.columns]
    }

    #[inline(always)]
    pub fn row_mut(&mut self, row: usize) -> &mut [f32] {
        let start = row * self.stride();
        &mut self.data[start..][..self.columns]
    }

    /// The first `rows` rows, as the left side of a product.
    pub fn top(&self, rows: usize) -> Strided<'_> {
        Strided { data: &self.data, rows, columns: self.columns, row_step: self.stride(), column_step: 1 }
    }

    pub fn view(&self) -> Strided<'_> {
        self.top(self.rows)
    }
}

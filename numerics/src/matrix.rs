//! A matrix whose rows are padded to whole vectors.

use fearless_simd::{dispatch, prelude::*};

use crate::{Aligned, Strided, dense_product, level};

/// The length of a row that holds `columns` values and ends on a cache line.
#[inline]
pub fn padded(columns: usize) -> usize {
    columns.next_multiple_of(16)
}

/// Writes the transpose of unpadded rows of `columns` values to rows that start every `stride`.
pub fn transpose(values: &[f32], columns: usize, out: &mut [f32], stride: usize) {
    dispatch!(level(), simd => transpose_squares(simd, values, columns, out, stride));
}

#[inline(always)]
fn transpose_squares<S: Simd>(simd: S, values: &[f32], columns: usize, out: &mut [f32], stride: usize) {
    let lanes = S::f32s::LEN;
    let rows = values.len() / columns;
    let whole_rows = rows - rows % lanes;
    let whole_columns = columns - columns % lanes;
    for column in (0..whole_columns).step_by(lanes) {
        for row in (0..whole_rows).step_by(lanes) {
            let mut square = [S::f32s::splat(simd, 0.0); 16];
            for (line, vector) in square[..lanes].iter_mut().enumerate() {
                *vector = S::f32s::from_slice(simd, &values[(row + line) * columns + column..][..lanes]);
            }
            // Zipping the upper half with the lower rotates the bits of (row, lane) by one place.
            for _ in 0..lanes.ilog2() {
                let before = square;
                for line in 0..lanes / 2 {
                    let upper = before[line];
                    let lower = before[line + lanes / 2];
                    (square[2 * line], square[2 * line + 1]) = (upper.zip_low(lower), upper.zip_high(lower));
                }
            }
            for (line, vector) in square[..lanes].iter().enumerate() {
                vector.store_slice(&mut out[(column + line) * stride + row..][..lanes]);
            }
        }
    }
    for (row, values) in values.chunks_exact(columns).enumerate() {
        for column in if row < whole_rows { whole_columns } else { 0 }..columns {
            out[column * stride + row] = values[column];
        }
    }
}

/// Row-major. Products read and write the padding too, so it must stay finite.
#[derive(Debug, Default)]
pub struct Matrix {
    pub data: Aligned<f32>,
    pub rows: usize,
    pub columns: usize,
}

impl Matrix {
    #[inline]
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

    /// Becomes `transpose(a) b`, in its own memory if that is enough.
    pub fn set_transposed_product(&mut self, a: &Self, b: &Self) {
        self.rows = a.columns;
        self.columns = b.columns;
        self.data.reuse(self.rows * self.stride());
        if a.rows == 0 {
            self.data.fill(0.0);
        } else {
            dense_product(a.view().transposed(), b, self, false);
        }
    }

    /// Copies unpadded rows in.
    #[inline]
    pub fn load(&mut self, values: &[f32]) {
        let columns = self.columns;
        let stride = self.stride();
        let rows = self.data.chunks_exact_mut(stride);
        match columns {
            _ if columns == stride => self.data[..values.len()].copy_from_slice(values),
            1 => rows.zip(values).for_each(|(row, &value)| row[0] = value),
            _ => rows
                .zip(values.chunks_exact(columns))
                .for_each(|(row, values)| row[..columns].copy_from_slice(values)),
        }
    }

    /// Copies the transpose of unpadded rows in.
    #[inline]
    pub fn load_transposed(&mut self, values: &[f32]) {
        let stride = self.stride();
        transpose(values, self.rows, &mut self.data, stride);
    }

    /// Copies the rows out, without their padding.
    #[inline]
    pub fn store(&self, values: &mut [f32]) {
        let rows = self.data.chunks_exact(self.stride());
        match self.columns {
            1 => values.iter_mut().zip(rows).for_each(|(value, row)| *value = row[0]),
            columns => (values.chunks_exact_mut(columns).zip(rows))
                .for_each(|(values, row)| values.copy_from_slice(&row[..columns])),
        }
    }

    /// The first `rows` rows end to end. They are copied to `room` only if they have padding.
    #[inline]
    pub fn unpadded<'a>(&'a self, rows: usize, room: &'a mut [f32]) -> &'a [f32] {
        let len = rows * self.columns;
        if self.stride() == self.columns {
            return &self.data[..len];
        }
        self.store(&mut room[..len]);
        &room[..len]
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
    #[inline]
    pub fn top(&self, rows: usize) -> Strided<'_> {
        Strided { data: &self.data, rows, columns: self.columns, row_step: self.stride(), column_step: 1 }
    }

    #[inline]
    pub fn view(&self) -> Strided<'_> {
        self.top(self.rows)
    }
}

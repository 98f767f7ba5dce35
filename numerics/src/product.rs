//! Matrix products, for a left side of numbers or of spikes.

use fearless_simd::{dispatch, prelude::*};

use crate::{Matrix, level, ones};

/// The left side of a dense product: any layout, so that a transpose is free.
#[derive(Clone, Copy)]
pub struct Strided<'a> {
    pub data: &'a [f32],
    pub rows: usize,
    pub columns: usize,
    pub row_step: usize,
    pub column_step: usize,
}

impl<'a> Strided<'a> {
    /// Unpadded rows of `columns` values.
    pub fn new(data: &'a [f32], columns: usize) -> Self {
        Self { data, rows: data.len() / columns, columns, row_step: columns, column_step: 1 }
    }

    pub fn transposed(self) -> Self {
        let Self { data, rows, columns, row_step, column_step } = self;
        Self { data, rows: columns, columns: rows, row_step: column_step, column_step: row_step }
    }
}

/// Rows of the right side taken at once, so that a panel of it stays in the nearest cache.
const PANEL_ROWS: usize = 128;

/// `out = left * right` over the first `left.rows` rows of `out`, added to them if `accumulate`.
///
/// The products here are small and mostly a few vectors wide, so packing the operands as a BLAS does would
/// cost more than it saves; and the engine's thread may not allocate.
pub fn dense_product(left: Strided, right: &Matrix, out: &mut Matrix, accumulate: bool) {
    assert!(left.columns <= right.rows && left.rows <= out.rows && right.columns == out.columns);
    let stride = right.stride();
    let columns = right.columns;
    strided_product(left, &right.data, &mut out.data, (columns, stride), accumulate);
}

/// `dense_product` on slices whose rows have `columns` values, padded to whole vectors, every `stride`.
pub fn strided_product(
    left: Strided,
    right: &[f32],
    out: &mut [f32],
    (columns, stride): (usize, usize),
    accumulate: bool,
) {
    assert!(left.rows > 0 && left.columns > 0);
    assert!((left.rows - 1) * left.row_step + (left.columns - 1) * left.column_step < left.data.len());
    dispatch!(level(), simd => dense_panels(simd, left, right, out, (columns, stride), accumulate));
}

#[inline(always)]
fn dense_panels<S: Simd>(
    simd: S,
    left: Strided,
    right: &[f32],
    out: &mut [f32],
    (columns, stride): (usize, usize),
    accumulate: bool,
) {
    let lanes = S::f32s::LEN;
    for first in (0..left.columns).step_by(PANEL_ROWS) {
        let left = Strided {
            data: &left.data[first * left.column_step..],
            columns: PANEL_ROWS.min(left.columns - first),
            ..left
        };
        let accumulate = accumulate || first > 0;
        let mut column = 0;
        while column < columns {
            let panel = &right[first * stride + column..];
            let out = &mut out[column..];
            // AVX-512 has 32 registers for accumulators; the others are given 16.
            let vectors = match (columns - column).div_ceil(lanes) {
                4.. if lanes == 16 => dense_panel::<S, 6, 4>(simd, left, panel, out, stride, accumulate),
                2.. if lanes == 16 => dense_panel::<S, 8, 2>(simd, left, panel, out, stride, accumulate),
                2.. => dense_panel::<S, 6, 2>(simd, left, panel, out, stride, accumulate),
                _ => dense_panel::<S, 8, 1>(simd, left, panel, out, stride, accumulate),
            };
            column += vectors * lanes;
        }
    }
}

#[inline(always)]
fn dense_panel<S: Simd, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    left: Strided,
    panel: &[f32],
    out: &mut [f32],
    stride: usize,
    accumulate: bool,
) -> usize {
    let mut row = 0;
    while row < left.rows {
        let out = &mut out[row * stride..];
        row += match left.rows - row {
            rest if rest >= ROWS => {
                dense_tile::<S, ROWS, VECTORS>(simd, left, row, panel, out, stride, accumulate)
            }
            4.. => dense_tile::<S, 4, VECTORS>(simd, left, row, panel, out, stride, accumulate),
            2.. => dense_tile::<S, 2, VECTORS>(simd, left, row, panel, out, stride, accumulate),
            _ => dense_tile::<S, 1, VECTORS>(simd, left, row, panel, out, stride, accumulate),
        };
    }
    VECTORS
}

#[inline(always)]
fn dense_tile<S: Simd, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    left: Strided,
    first_row: usize,
    panel: &[f32],
    out: &mut [f32],
    stride: usize,
    accumulate: bool,
) -> usize {
    let lanes = S::f32s::LEN;
    let mut sums = [[S::f32s::splat(simd, 0.0); VECTORS]; ROWS];
    let starts: [usize; ROWS] = std::array::from_fn(|row| (first_row + row) * left.row_step);
    for k in 0..left.columns {
        let right = &panel[k * stride..][..VECTORS * lanes];
        let right: [S::f32s; VECTORS] = std::array::from_fn(
            #[inline(always)]
            |vector| S::f32s::from_slice(simd, &right[vector * lanes..][..lanes]),
        );
        let column = k * left.column_step;
        // Plain loops of constant length, with nothing that can panic, so that the sums stay in registers.
        for row in 0..ROWS {
            // A bounds check for each broadcast would take as many issue slots as a narrow tile's arithmetic.
            // SAFETY: the row and `k` lie within `left`, whose last element `strided_product` checked.
            #[allow(unsafe_code)]
            let factor = S::f32s::splat(simd, unsafe {
                *left.data.as_ptr().wrapping_add(starts[row].wrapping_add(column))
            });
            for vector in 0..VECTORS {
                sums[row][vector] = factor.mul_add(right[vector], sums[row][vector]);
            }
        }
    }
    for (row, sums) in sums.into_iter().enumerate() {
        store(simd, sums, &mut out[row * stride..], accumulate);
    }
    ROWS
}

#[inline(always)]
fn store<S: Simd, const VECTORS: usize>(
    simd: S,
    sums: [S::f32s; VECTORS],
    out: &mut [f32],
    accumulate: bool,
) {
    let lanes = S::f32s::LEN;
    for (sum, out) in sums.into_iter().zip(out[..VECTORS * lanes].chunks_exact_mut(lanes)) {
        let sum = if accumulate { sum + S::f32s::from_slice(simd, out) } else { sum };
        sum.store_slice(out);
    }
}

/// Row `i` of `out` becomes, or gains, the sum of the rows of `right` whose bit is set in `bits[i]`.
/// Both sides have rows of `stride` values, a whole number of vectors.
pub fn sparse_product(bits: &[u64], right: &[f32], out: &mut [f32], stride: usize, accumulate: bool) {
    dispatch!(level(), simd => sparse_panels(simd, bits, right, out, stride, accumulate));
}

#[inline(always)]
fn sparse_panels<S: Simd>(
    simd: S,
    bits: &[u64],
    right: &[f32],
    out: &mut [f32],
    stride: usize,
    accumulate: bool,
) {
    let mut column = 0;
    while column < stride {
        let panel = &right[column..];
        let out = &mut out[column..];
        let vectors = match (stride - column) / S::f32s::LEN {
            9.. => sparse_panel::<S, 9>(simd, bits, panel, out, stride, accumulate),
            5.. => sparse_panel::<S, 5>(simd, bits, panel, out, stride, accumulate),
            2.. => sparse_panel::<S, 2>(simd, bits, panel, out, stride, accumulate),
            _ => sparse_panel::<S, 1>(simd, bits, panel, out, stride, accumulate),
        };
        column += vectors * S::f32s::LEN;
    }
}

#[inline(always)]
fn sparse_panel<S: Simd, const VECTORS: usize>(
    simd: S,
    bits: &[u64],
    panel: &[f32],
    out: &mut [f32],
    stride: usize,
    accumulate: bool,
) -> usize {
    let lanes = S::f32s::LEN;
    for (row, &bits) in bits.iter().enumerate() {
        let mut sums = [S::f32s::splat(simd, 0.0); VECTORS];
        for k in ones(bits) {
            for (sum, right) in
                sums.iter_mut().zip(panel[k * stride..][..VECTORS * lanes].chunks_exact(lanes))
            {
                *sum += S::f32s::from_slice(simd, right);
            }
        }
        store(simd, sums, &mut out[row * stride..], accumulate);
    }
    VECTORS
}

/// Transposes 64 x 64 bits in place, by exchanging ever smaller off-diagonal blocks.
#[inline(always)]
pub fn transpose_bits(rows: &mut [u64; 64]) {
    let mut low = u64::from(u32::MAX);
    for half in [32, 16, 8, 4, 2, 1] {
        for block in rows.chunks_exact_mut(2 * half) {
            let (upper, lower) = block.split_at_mut(half);
            for (upper, lower) in upper.iter_mut().zip(lower) {
                let exchanged = (*upper >> half ^ *lower) & low;
                *upper ^= exchanged << half;
                *lower ^= exchanged;
            }
        }
        low ^= low << (half / 2);
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn products_match_three_loops() {
        let mut rng = StdRng::seed_from_u64(1);
        for _ in 0..60 {
            let m = rng.random_range(1..20);
            let k = rng.random_range(1..200);
            let n = rng.random_range(1..170);
            let left = Matrix::from_fn(m, k, |_, _| f32::from(rng.random_bool(0.3)));
            let right = Matrix::from_fn(k, n, |_, _| f32::from(rng.random::<i8>()));
            let plain = Matrix::from_fn(m, n, |i, j| (0..k).map(|l| left.row(i)[l] * right.row(l)[j]).sum());

            let mut dense = Matrix::zeros(m, n);
            let mut sparse = Matrix::zeros(m, n);
            dense_product(left.view(), &right, &mut dense, false);
            for first in (0..k).step_by(64) {
                let word =
                    |row: &[f32]| row.iter().take(64).rfold(0, |bits, &spike| bits << 1 | spike as u64);
                let bits: Vec<u64> = (0..m).map(|i| word(&left.row(i)[first..])).collect();
                sparse_product(
                    &bits,
                    &right.data[first * right.stride()..],
                    &mut sparse.data,
                    right.stride(),
                    true,
                );
            }
            assert_eq!((&*dense.data, &*sparse.data), (&*plain.data, &*plain.data));
        }
    }

    #[test]
    fn bits_transpose() {
        let rows: [u64; 64] = StdRng::seed_from_u64(2).random();
        let mut columns = rows;
        transpose_bits(&mut columns);
        assert!((0..4096).all(|i| rows[i / 64] >> (i % 64) & 1 == columns[i % 64] >> (i / 64) & 1));
    }
}

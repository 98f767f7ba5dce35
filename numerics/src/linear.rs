//! Symmetric systems and eigenvectors, by `faer`.

use faer::linalg::triangular_solve::{solve_lower_triangular_in_place, solve_upper_triangular_in_place};
use faer::{Mat, MatMut, Par, Side};

use crate::{Matrix, dense_product, transpose};

/// A symmetric matrix, taken apart into orthogonal directions.
pub struct Eigen {
    /// The largest first.
    pub values: Vec<f64>,
    pub vectors: Vec<Vec<f64>>,
}

impl Eigen {
    /// The `count` largest. All are 0 if the matrix is not finite.
    pub fn new(side: usize, matrix: impl Fn(usize, usize) -> f64, count: usize) -> Self {
        let Ok(eigen) = Mat::from_fn(side, side, matrix).self_adjoint_eigen(Side::Lower) else {
            return Self { values: vec![0.0; count], vectors: vec![vec![0.0; side]; count] };
        };
        let largest = (0..side).rev().take(count);
        Self {
            values: largest.clone().map(|index| eigen.S()[index]).collect(),
            vectors: largest.map(|index| eigen.U().col(index).iter().copied().collect()).collect(),
        }
    }
}

/// A matrix of unpadded rows with its singular values made equal, but for those that are next to nothing:
/// `X (X' X)^(-1/2)`, scaled to a root mean square of 1.
pub fn levelled(values: &[f32], columns: usize) -> Vec<f32> {
    let rows = values.len() / columns;
    let mut result = vec![0.0; values.len()];
    if columns > rows {
        transpose(values, columns, &mut result, rows);
        transpose(&levelled(&result, rows), rows, &mut result, columns);
        return result;
    }
    let mut matrix = Matrix::zeros(rows, columns);
    matrix.load(values);
    let mut square = Matrix::zeros(columns, columns);
    square.set_transposed_product(&matrix, &matrix);
    let Eigen { values, vectors } =
        Eigen::new(columns, |row, column| square.row(row)[column].into(), columns);
    let floor = 1e-6 * values[0] + 1e-60;
    let gains: Vec<f64> =
        values.iter().map(|value| (rows as f64 / (value.max(0.0) + floor)).powf(0.25)).collect();
    let root = Matrix::from_fn(columns, columns, |mode, column| (gains[mode] * vectors[mode][column]) as f32);
    square.set_transposed_product(&root, &root);
    let mut product = Matrix::zeros(rows, columns);
    dense_product(matrix.view(), &square, &mut product, false);
    product.store(&mut result);
    result
}

/// The lower triangle `L` of `L * L' = matrix + ridge * I`.
pub struct Cholesky {
    lower: Mat<f64>,
}

impl Cholesky {
    /// If rounding has made the matrix indefinite, the ridge is raised until it is not. A matrix that is not finite
    /// gives solutions of 0.
    pub fn new(side: usize, matrix: impl Fn(usize, usize) -> f64, ridge: f64) -> Self {
        let mut matrix = Mat::from_fn(side, side, matrix);
        let mut added = ridge.max(f64::MIN_POSITIVE.sqrt());
        let size = (0..side).map(|index| matrix[(index, index)].abs()).fold(0.0, f64::max);
        while added.is_finite() && matrix.is_all_finite() {
            (0..side).for_each(|index| matrix[(index, index)] += added);
            if let Ok(factor) = matrix.llt(Side::Lower) {
                return Self { lower: factor.L().to_owned() };
            }
            added = (10.0 * added).max(1e-12 * size);
        }
        Self { lower: Mat::from_fn(side, side, |row, column| if row == column { f64::MAX } else { 0.0 }) }
    }

    /// Multiplies one vector, or several end to end, by the inverse of `L`.
    pub fn whiten(&self, vectors: &mut [f64]) {
        solve_lower_triangular_in_place(self.lower.as_ref(), self.columns(vectors), Par::Seq);
    }

    /// Multiplies one vector, or several end to end, by the inverse of the whole matrix.
    pub fn solve(&self, vectors: &mut [f64]) {
        self.whiten(vectors);
        solve_upper_triangular_in_place(self.lower.transpose(), self.columns(vectors), Par::Seq);
    }

    fn columns<'a>(&self, vectors: &'a mut [f64]) -> MatMut<'a, f64> {
        let side = self.lower.nrows();
        MatMut::from_column_major_slice_mut(vectors, side, vectors.len() / side)
    }

    /// Multiplies by `L`.
    pub fn colour(&self, vector: &[f32]) -> Vec<f64> {
        let product = |row: faer::RowRef<f64>| {
            row.iter().zip(vector).map(|(entry, &value)| entry * f64::from(value)).sum()
        };
        self.lower.row_iter().map(product).collect()
    }

    /// The inverse of `L`, by rows.
    pub fn inverse(&self) -> Vec<f64> {
        let side = self.lower.nrows();
        let mut inverse: Vec<f64> =
            (0..side * side).map(|index| f64::from(index % (side + 1) == 0)).collect();
        solve_upper_triangular_in_place(self.lower.transpose(), self.columns(&mut inverse), Par::Seq);
        inverse
    }
}

/// `(A' A + I)^-1 A'`, by columns, for the `A` whose columns of this `len` lie end to end.
pub fn ridge_inverse(columns: &[f32], len: usize) -> Vec<f64> {
    let count = columns.len() / len;
    let matrix = Mat::from_fn(len, count, |row, column| f64::from(columns[column * len + row]));
    let normal = matrix.transpose() * &matrix;
    let mut inverse: Vec<f64> = (0..columns.len()).map(|at| matrix[(at / count, at % count)]).collect();
    Cholesky::new(count, |row, column| normal[(row, column)], 1.0).solve(&mut inverse);
    inverse
}

/// The best linear estimate of `x` from `y = forward * x + noise`, both of mean 0, as `synthesis * analysis * y`.
pub struct Wiener {
    /// For each mode, its weights on `y`, and its image in `x`. The best measured come first.
    pub analysis: Vec<Vec<f64>>,
    pub synthesis: Vec<Vec<f64>>,
}

impl Wiener {
    /// `forward[i]` is the `y` that element `i` of `x` gives alone. `prior` is the covariance of `x`, and `noise` the
    /// factor of the noise's. Only so many `modes` are kept.
    pub fn new(
        forward: &[Vec<f32>],
        prior: impl Fn(usize, usize) -> f64,
        noise: &Cholesky,
        modes: usize,
    ) -> Self {
        let measured = noise.lower.nrows();
        let mut whitened =
            Mat::from_fn(measured, forward.len(), |row, column| f64::from(forward[column][row]));
        solve_lower_triangular_in_place(noise.lower.as_ref(), whitened.as_mut(), Par::Seq);
        let cross = Mat::from_fn(forward.len(), forward.len(), prior) * whitened.transpose();
        let signal = &whitened * &cross;
        // Each eigenvalue is a mode's signal over its noise.
        let Eigen { values, mut vectors } = Eigen::new(measured, |row, column| signal[(row, column)], modes);
        let mut synthesis = vec![];
        for (value, vector) in values.iter().zip(&mut vectors) {
            let spread = (1.0 + value.max(0.0)).sqrt();
            vector.iter_mut().for_each(|weight| *weight /= spread);
            synthesis.push((&cross * faer::ColRef::from_slice(vector)).iter().copied().collect());
            solve_upper_triangular_in_place(noise.lower.transpose(), noise.columns(vector), Par::Seq);
        }
        Self { analysis: vectors, synthesis }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn levelling_keeps_the_directions_of_a_tall_or_wide_matrix_and_evens_their_lengths() {
        let close = |found: Vec<f32>, expected: [f32; 6]| {
            assert!(
                found.iter().zip(expected).all(|(a, b)| (a - b * 3_f32.sqrt()).abs() < 1e-3),
                "{found:?}"
            );
        };
        close(levelled(&[3.0, 0.0, 4.0, 0.0, 0.0, -0.5], 2), [0.6, 0.0, 0.8, 0.0, 0.0, -1.0]);
        close(levelled(&[3.0, 4.0, 0.0, 0.0, 0.0, -0.5], 3), [0.6, 0.8, 0.0, 0.0, 0.0, -1.0]);
        close(levelled(&[0.0; 6], 2), [0.0; 6]);
    }

    fn hilbert(row: usize, column: usize) -> f64 {
        1.0 / (1 + row + column) as f64
    }

    fn times(vector: &[f64]) -> Vec<f64> {
        let row = |row| vector.iter().enumerate().map(|(column, value)| hilbert(row, column) * value).sum();
        (0..vector.len()).map(row).collect()
    }

    #[test]
    fn solves_a_ridge_system_and_inverts_its_factor() {
        let wanted: Vec<f64> = (0..40).map(|index| f64::from(index).sin()).collect();
        let mut right: Vec<f64> =
            times(&wanted).iter().zip(&wanted).map(|(sum, own)| sum + 0.1 * own).collect();
        let factor = Cholesky::new(40, hilbert, 0.1);
        let mut whitened = right.clone();
        factor.whiten(&mut whitened);
        for (row, whitened) in factor.inverse().chunks(40).zip(whitened) {
            assert!((row.iter().zip(&right).map(|(a, b)| a * b).sum::<f64>() - whitened).abs() < 1e-9);
        }
        factor.solve(&mut right);
        assert!(right.iter().zip(&wanted).all(|(found, wanted)| (found - wanted).abs() < 1e-9));
    }

    #[test]
    fn a_singular_or_broken_matrix_gives_a_finite_solution() {
        for entry in [0.0, 1.0, -1.0, f64::NAN] {
            let mut vector = [1.0, 2.0, 3.0];
            Cholesky::new(3, |_, _| entry, 0.0).solve(&mut vector);
            assert!(vector.iter().all(|value| value.is_finite()), "{entry}: {vector:?}");
        }
    }

    #[test]
    fn a_wiener_filter_passes_each_signal_by_its_share_of_the_power() {
        let forward = [vec![0.0, 2.0], vec![1.0, 0.0]];
        let identity = |row, column| f64::from(row == column);
        let Wiener { analysis, synthesis } =
            Wiener::new(&forward, identity, &Cholesky::new(2, identity, 0.0), 2);
        let gain =
            |x: usize, y: usize| (0..2).map(|mode| synthesis[mode][x] * analysis[mode][y]).sum::<f64>();
        let errors = [gain(0, 1) - 2.0 / 5.0, gain(1, 0) - 0.5, gain(0, 0), gain(1, 1)];
        assert!(errors.iter().all(|error| error.abs() < 1e-12), "{errors:?}");
    }

    #[test]
    fn eigenvectors_are_only_scaled_by_their_matrix() {
        let Eigen { values, vectors } = Eigen::new(12, hilbert, 3);
        assert!(values.is_sorted_by(|a, b| a > b) && values[0] > 1.7);
        for (value, vector) in values.iter().zip(&vectors) {
            assert!(
                times(vector).iter().zip(vector).all(|(found, entry)| (found - value * entry).abs() < 1e-12)
            );
        }
    }
}

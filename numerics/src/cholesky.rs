//! Symmetric positive definite systems.

/// The lower triangle `L` of `L * L' = matrix + ridge * I`, by rows.
pub struct Cholesky {
    lower: Vec<f64>,
    side: usize,
}

impl Cholesky {
    pub fn new(side: usize, matrix: impl Fn(usize, usize) -> f64, ridge: f64) -> Self {
        let mut lower = vec![0.0; side * side];
        for row in 0..side {
            let (above, own) = lower.split_at_mut(row * side);
            for (column, other) in above.chunks_exact(side).enumerate() {
                own[column] = (matrix(row, column) - dot(&own[..column], &other[..column])) / other[column];
            }
            own[row] = (matrix(row, row) + ridge - dot(&own[..row], &own[..row])).max(ridge).sqrt();
        }
        Self { lower, side }
    }

    /// Multiplies by the inverse of `L`.
    pub fn whiten(&self, vector: &mut [f64]) {
        for (index, row) in self.lower.chunks_exact(self.side).enumerate() {
            vector[index] = (vector[index] - dot(&row[..index], &vector[..index])) / row[index];
        }
    }

    /// Multiplies by `L`.
    pub fn colour(&self, vector: &[f32]) -> Vec<f64> {
        self.lower.chunks_exact(self.side).map(|row| dot(vector, row)).collect()
    }

    /// The inverse of `L`, by rows.
    pub fn inverse(&self) -> Vec<f64> {
        let mut inverse = vec![0.0; self.side * self.side];
        for column in 0..self.side {
            let mut unit: Vec<f64> = (0..self.side).map(|index| f64::from(index == column)).collect();
            self.whiten(&mut unit);
            inverse[column..]
                .iter_mut()
                .step_by(self.side)
                .zip(unit)
                .for_each(|(entry, value)| *entry = value);
        }
        inverse
    }

    /// Multiplies by the inverse of the whole matrix.
    pub fn solve(&self, vector: &mut [f64]) {
        self.whiten(vector);
        for (index, row) in self.lower.chunks_exact(self.side).enumerate().rev() {
            let value = vector[index] / row[index];
            vector[..index].iter_mut().zip(row).for_each(|(earlier, factor)| *earlier -= value * factor);
            vector[index] = value;
        }
    }
}

#[inline(always)]
pub fn dot<T: Copy + Into<f64>>(a: &[T], b: &[f64]) -> f64 {
    let ((a, a_rest), (b, b_rest), mut lanes) = (a.as_chunks::<16>(), b.as_chunks::<16>(), [0.0; 16]);
    for (a, b) in a.iter().zip(b) {
        (0..16).for_each(|lane| lanes[lane] += a[lane].into() * b[lane]);
    }
    lanes.iter().sum::<f64>() + a_rest.iter().zip(b_rest).map(|(&a, b)| a.into() * b).sum::<f64>()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn solves_a_ridge_system() {
        let entry = |row: usize, column: usize| 1.0 / (1 + row + column) as f64;
        let wanted: Vec<f64> = (0..40).map(|index| f64::from(index).sin()).collect();
        let mut right: Vec<f64> = (0..40)
            .map(|row| {
                0.1 * wanted[row] + (0..40).map(|column| entry(row, column) * wanted[column]).sum::<f64>()
            })
            .collect();
        Cholesky::new(40, entry, 0.1).solve(&mut right);
        assert!(right.iter().zip(&wanted).all(|(found, wanted)| (found - wanted).abs() < 1e-9));
    }
}

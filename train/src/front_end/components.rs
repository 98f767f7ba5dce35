//! Covariances and principal components.

use goldeye_numerics::{Eigen, Matrix, Strided, dense_product};

/// A component is scaled by its variance to the power of minus this. A half would whiten fully, and raise the
/// noise in the weakest as high as the shape in the others.
const WHITENING_POWER: f64 = 0.4;

/// The mean of `rows`, each `len` long, and the sums of the products of their deviations from it.
pub(crate) fn scatter(mut rows: Vec<f32>, len: usize) -> (Vec<f32>, Matrix) {
    let count = rows.len() / len;
    let mean: Vec<f32> = (0..len)
        .map(|cell| {
            (rows[cell..].iter().step_by(len).map(|&value| f64::from(value)).sum::<f64>() / count as f64)
                as f32
        })
        .collect();
    rows.iter_mut().zip(mean.iter().cycle()).for_each(|(value, mean)| *value -= mean);
    let mut centred = Matrix::zeros(count, len);
    let mut scatter = Matrix::zeros(len, len);
    centred.load(&rows);
    dense_product(Strided::new(&rows, len).transposed(), &centred, &mut scatter, false);
    (mean, scatter)
}

/// The mean variance of the first `len` values, times the number of rows.
pub(super) fn mean_diagonal(scatter: &Matrix, len: usize) -> f64 {
    (0..len).map(|cell| f64::from(scatter.row(cell)[cell])).sum::<f64>() / len as f64
}

/// Writes the scaled principal components of `count` rows as the columns of `out`.
pub(super) fn principal_components(scatter: &Matrix, count: usize, out: &mut [f32]) {
    let len = scatter.rows;
    let components = out.len() / len;
    let Eigen { values, vectors } =
        Eigen::new(len, |row, column| scatter.row(row)[column].into(), components);
    // The ridge keeps the scales finite when there are fewer samples than components.
    let ridge = 1e-7 * len as f64 * mean_diagonal(scatter, len) + 1e-9;
    let variances: Vec<f64> = values.iter().map(|value| (value.max(0.0) + ridge) / count as f64).collect();
    let mean_power = variances.iter().map(|variance| variance.powf(1.0 - 2.0 * WHITENING_POWER)).sum::<f64>()
        / components as f64;
    for (component, (vector, variance)) in vectors.iter().zip(variances).enumerate() {
        let scale = (variance.powf(WHITENING_POWER) * mean_power.sqrt()).recip();
        let column = out[component..].iter_mut().step_by(components);
        column.zip(vector).for_each(|(weight, value)| *weight = (value * scale) as f32);
    }
}

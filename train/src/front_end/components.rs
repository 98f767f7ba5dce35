//! Covariances and principal components.

use goldeye_numerics::{Matrix, Strided, dense_product, dot, vectorised};
use rand::prelude::*;
use rayon::prelude::*;

/// A component is scaled by its variance to the power of minus this. A half would whiten fully, and raise the
/// noise in the weakest as high as the shape in the others.
const WHITENING_POWER: f64 = 0.4;
const ITERATIONS: usize = 25;

pub(crate) fn quantile(mut values: Vec<f32>, share: f32) -> f32 {
    values.sort_by(f32::total_cmp);
    values[(share * (values.len() - 1) as f32) as usize]
}

/// The mean of `rows`, each `len` long, and the sums of the products of their deviations from it.
pub(super) fn scatter(mut rows: Vec<f32>, len: usize) -> (Vec<f32>, Matrix) {
    let count = rows.len() / len;
    let mean: Vec<f32> = (0..len)
        .map(|cell| {
            (rows[cell..].iter().step_by(len).map(|&value| f64::from(value)).sum::<f64>() / count as f64)
                as f32
        })
        .collect();
    rows.iter_mut().zip(mean.iter().cycle()).for_each(|(value, mean)| *value -= mean);
    let (mut centred, mut scatter) = (Matrix::zeros(count, len), Matrix::zeros(len, len));
    centred.load(&rows);
    dense_product(Strided::new(&rows, len).transposed(), &centred, &mut scatter, false);
    (mean, scatter)
}

/// The mean variance of the first `len` values, times the number of rows.
pub(super) fn mean_diagonal(scatter: &Matrix, len: usize) -> f64 {
    (0..len).map(|cell| f64::from(scatter.row(cell)[cell])).sum::<f64>() / len as f64
}

/// One step of Gram-Schmidt. Returns the length of what `earlier` left of the vector.
pub(super) fn orthonormalise(vector: &mut [f64], earlier: &[Vec<f64>]) -> f64 {
    for other in earlier {
        let overlap = dot(other, vector);
        vector.iter_mut().zip(other).for_each(|(value, other)| *value -= overlap * other);
    }
    let length = dot(vector, vector).sqrt().max(f64::MIN_POSITIVE);
    vector.iter_mut().for_each(|value| *value /= length);
    length
}

/// Writes the scaled principal components of `count` rows, found by orthogonal iteration, as the columns of `out`.
pub(super) fn principal_components(scatter: &Matrix, count: usize, out: &mut [f32]) {
    let len = scatter.rows;
    let mut rng = StdRng::seed_from_u64(0);
    let mut basis: Vec<Vec<f64>> =
        (0..out.len() / len).map(|_| (0..len).map(|_| rng.random_range(-1.0..1.0)).collect()).collect();
    let mut variances = vec![0.0; basis.len()];
    // The ridge keeps the vectors independent, and the scales finite, when there are fewer samples than components.
    let ridge = 1e-7 * len as f64 * mean_diagonal(scatter, len) + 1e-9;
    for _ in 0..ITERATIONS {
        basis.par_iter_mut().for_each(|vector| {
            let mut product = vec![0.0; len];
            vectorised!(for (cell, product) in product.iter_mut().enumerate() {
                *product = dot(scatter.row(cell), vector) + ridge * vector[cell];
            });
            *vector = product;
        });
        for (index, variance) in variances.iter_mut().enumerate() {
            let (earlier, later) = basis.split_at_mut(index);
            *variance = orthonormalise(&mut later[0], earlier) / count as f64;
        }
    }
    let mean_power = variances.iter().map(|variance| variance.powf(1.0 - 2.0 * WHITENING_POWER)).sum::<f64>()
        / variances.len() as f64;
    for (index, weight) in out.iter_mut().enumerate() {
        let (cell, component) = (index / basis.len(), index % basis.len());
        *weight =
            (basis[component][cell] / variances[component].powf(WHITENING_POWER) / mean_power.sqrt()) as f32;
    }
}

//! What is computed from the data in closed form: the input scale, the presence contrast and the whitening.

use rand::prelude::*;
use rayon::prelude::*;

use crate::card::Card;
use crate::data::Samples;
use crate::error::{ModelError, Result};
use crate::eye::Integrator;
use crate::math::{Matrix, Strided, dense_product, vectorised};
use crate::net::{Shape, Whitening};

const SURVEYED_SAMPLES: usize = 200;
/// A target counts as present down to this share of a faint training step's contrast.
const PRESENCE_SHARE: f32 = 0.4;
/// A component is scaled by its variance to the power of minus this. A half would whiten fully, and raise the
/// noise in the weakest as high as the shape in the others.
const WHITENING_POWER: f64 = 0.4;
const ITERATIONS: usize = 25;

fn quantile(mut values: Vec<f32>, share: f32) -> f32 {
    values.sort_by(f32::total_cmp);
    values[(share * (values.len() - 1) as f32) as usize]
}

/// Sets the card's input scale and presence contrast from the first `count` samples.
pub(super) fn input_scale(card: &mut Card, input: Shape, samples: &dyn Samples, count: usize) -> Result<()> {
    let survey = (0..count).into_par_iter().step_by(count.div_ceil(SURVEYED_SAMPLES)).map(|index| {
        let (mut integrator, mut peak, mut contrasts) = (Integrator::new(input), 0.0_f32, vec![]);
        for bin in samples.sample(index, 0)?.counts.chunks_exact(input.len()) {
            integrator.step(bin);
            peak = peak.max(quantile(integrator.level().iter().map(|level| level.abs()).collect(), 0.99));
            contrasts.push(integrator.contrast());
        }
        Ok((peak, contrasts))
    });
    let (peaks, contrasts): (Vec<f32>, Vec<Vec<f32>>) = survey.collect::<Result<_>>()?;
    let contrasts = contrasts.concat();
    if quantile(contrasts.clone(), 0.9) == 0.0 {
        return Err(ModelError::Data(format!(
            "the segments have next to no events in the region {}; check --region",
            card.recipe.region
        )));
    }
    card.input_scale = quantile(peaks, 0.5).max(1.0).recip();
    card.presence_contrast = PRESENCE_SHARE * card.input_scale * quantile(contrasts, 0.2);
    Ok(())
}

#[inline(always)]
fn dot<T: Copy + Into<f64>>(a: &[T], b: &[f64]) -> f64 {
    let ((a, a_rest), (b, b_rest), mut lanes) = (a.as_chunks::<16>(), b.as_chunks::<16>(), [0.0; 16]);
    for (a, b) in a.iter().zip(b) {
        (0..16).for_each(|lane| lanes[lane] += a[lane].into() * b[lane]);
    }
    lanes.iter().sum::<f64>() + a_rest.iter().zip(b_rest).map(|(&a, b)| a.into() * b).sum::<f64>()
}

/// Writes the mean and the scaled principal components of `windows`, found by orthogonal iteration.
pub(super) fn whitening(whitening: &Whitening, mut windows: Vec<f32>, weights: &mut [f32]) {
    let (len, count) = (whitening.window.len(), windows.len() / whitening.window.len());
    let mean = &mut weights[whitening.mean.clone()];
    for (cell, mean) in mean.iter_mut().enumerate() {
        *mean = windows[cell..].iter().step_by(len).sum::<f32>() / count as f32;
    }
    windows.iter_mut().zip(mean.iter().cycle()).for_each(|(value, mean)| *value -= mean);
    let (mut centred, mut scatter) = (Matrix::zeros(count, len), Matrix::zeros(len, len));
    centred.load(&windows);
    dense_product(Strided::new(&windows, len).transposed(), &centred, &mut scatter, false);

    let mut rng = StdRng::seed_from_u64(0);
    let mut basis: Vec<Vec<f64>> =
        (0..whitening.components).map(|_| (0..len).map(|_| rng.random_range(-1.0..1.0)).collect()).collect();
    let mut variances = vec![0.0; basis.len()];
    // The ridge keeps the vectors independent, and the scales finite, when there are fewer samples than components.
    let ridge = 1e-6 * (0..len).map(|cell| f64::from(scatter.row(cell)[cell])).sum::<f64>() + 1e-9;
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
            let vector = &mut later[0];
            for other in earlier {
                let overlap = dot(other, vector);
                vector.iter_mut().zip(other).for_each(|(value, other)| *value -= overlap * *other);
            }
            let length = dot(vector, vector).sqrt();
            vector.iter_mut().for_each(|value| *value /= length);
            *variance = length / count as f64;
        }
    }
    let mean_power = variances.iter().map(|variance| variance.powf(1.0 - 2.0 * WHITENING_POWER)).sum::<f64>()
        / variances.len() as f64;
    for (index, weight) in weights[whitening.basis.clone()].iter_mut().enumerate() {
        let (cell, component) = (index / basis.len(), index % basis.len());
        *weight =
            (basis[component][cell] / variances[component].powf(WHITENING_POWER) / mean_power.sqrt()) as f32;
    }
}

//! Fits what the stabilised image looks like: the template, the centring and the principal components.

use goldeye_model::front_end::{Findings, Priors, crop};
use goldeye_model::net::FrontEndLayout;
use goldeye_numerics::{Cholesky, Matrix, add_scaled};
use rand::prelude::*;
use rand_distr::StandardNormal;

use super::align;
use super::candidate::{Candidate, Showing, Sight, first};
use super::components::{mean_diagonal, principal_components, scatter};
use crate::error::Result;
use crate::monitor::Monitor;

/// The samples in each pass.
const TEMPLATE_SAMPLES: usize = 400;
const CENTRING_SAMPLES: usize = 2000;
const COMPONENT_SAMPLES: usize = 4000;
const MEAN_SAMPLES: usize = 2000;
const ALIGNING_SAMPLES: usize = 200;
/// The camera counts as one if the mean of the cells' gains holds this share of their power, over enough samples.
const ONE_CAMERA: f32 = 0.5;
const CAMERA_ROUNDS: usize = 5;
const LEAST_CAMERA_SAMPLES: usize = 50;
/// The spreads of the errors that the centring learns to undo: of a position in cells, and of the level.
const MISPLACED: f32 = 0.5;
const MISLEVELLED: f32 = 0.1;
/// The centring's ridge, as a share of the windows' whole variance.
const CENTRING_RIDGE: f64 = 3e-5;

impl Candidate<'_> {
    /// The mean blob, and the fixed pattern if all samples share it.
    pub fn fit_template(&mut self, monitor: &mut dyn Monitor) -> Result<()> {
        let len = self.layout.grid.len();
        let images = |Sight { front_end, .. }: Sight| {
            let Findings { blob, pattern, .. } = front_end.findings();
            let mut images = vec![0.0; 3 * len];
            let sources = [blob, &pattern.gain, &pattern.mismatch];
            sources.into_iter().zip(images.chunks_mut(len)).for_each(|(source, out)| source.store(out));
            images
        };
        // A prior holds back part of each segment's estimate, so a camera is measured again around the last mean.
        for round in 0..CAMERA_ROUNDS {
            let samples = self.last_steps(TEMPLATE_SAMPLES, monitor, images)?;
            let share = (samples.len() as f32).recip();
            let mut mean = vec![0.0; 3 * len];
            samples.iter().for_each(|images| add_scaled(&mut mean, images, share));
            let gain_power =
                |images: &[f32]| images[len..2 * len].iter().map(|gain| gain * gain).sum::<f32>();
            let whole: f32 = samples.iter().map(|images| share * gain_power(images)).sum();
            self.weights[self.layout.reference.template.clone()].copy_from_slice(&mean[..len]);
            if round == 0 && (samples.len() < LEAST_CAMERA_SAMPLES || gain_power(&mean) <= ONE_CAMERA * whole)
            {
                return Ok(());
            }
            self.weights[self.layout.fixed_pattern.clone()].copy_from_slice(&mean[len..]);
        }
        self.card.front_end.iter_mut().for_each(|tuning| tuning.fixed_pattern = Priors::KNOWN_CAMERA);
        Ok(())
    }

    /// Fits all that follows from the template. With `keeps_basis`, the principal components stay those that the decoder
    /// has learnt, turned to face the samples.
    pub fn fit_projections(&mut self, keeps_basis: bool, monitor: &mut dyn Monitor) -> Result<()> {
        if self.graph.tracks {
            self.fit_centring(monitor)?;
        }
        let inherited_mean = self.weights[self.layout.mean.clone()].to_vec();
        self.fit_components(keeps_basis, monitor)?;
        if keeps_basis { self.align(&inherited_mean, monitor) } else { Ok(()) }
    }

    /// A ridge regression from a window to the errors of its position and its level.
    fn fit_centring(&mut self, monitor: &mut dyn Monitor) -> Result<()> {
        let FrontEndLayout { grid, window, .. } = self.layout;
        self.weights[self.layout.reference.centring.clone()].fill(0.0);
        let row = |Sight { front_end, error, rng, .. }: Sight| {
            let rise = MISLEVELLED * rng.sample::<f32, _>(StandardNormal);
            let error = front_end.in_decoder_cells(error);
            let raised = front_end.findings().window.iter().map(|level| level + rise);
            raised.chain([error.x, error.y, rise]).collect::<Vec<_>>()
        };
        let samples = self.pass(Showing { misplaced: MISPLACED, ..first(CENTRING_SAMPLES) }, monitor, row)?;
        let mut rows: Vec<f32> =
            samples.into_iter().flat_map(|taken| [taken.last, taken.random]).flatten().collect();
        if rows.is_empty() {
            return Ok(());
        }
        // The fit has no intercept but the template: with each row's mirror image, the mean is that.
        let len = window.len();
        let mut template = Matrix::zeros(grid.height, grid.width);
        let mut middle = vec![0.0; len + 3];
        template.load(&self.weights[self.layout.reference.template.clone()]);
        crop(&template, window, &mut middle[..len]);
        let mirrored: Vec<f32> =
            rows.iter().zip(middle.iter().cycle()).map(|(value, middle)| 2.0 * middle - value).collect();
        rows.extend(mirrored);

        let sums = scatter(rows, len + 3).1;
        let ridge = CENTRING_RIDGE * len as f64 * mean_diagonal(&sums, len);
        let mut solutions: Vec<f64> =
            (len..len + 3).flat_map(|output| &sums.row(output)[..len]).map(|&sum| sum.into()).collect();
        Cholesky::new(len, |row, column| sums.row(row)[column].into(), ridge).solve(&mut solutions);
        for (index, weight) in self.weights[self.layout.reference.centring.clone()].iter_mut().enumerate() {
            *weight = solutions[index % 3 * len + index / 3] as f32;
        }
        Ok(())
    }

    /// The mean window, and unless it `keeps_basis` the principal components.
    pub fn fit_components(&mut self, keeps_basis: bool, monitor: &mut dyn Monitor) -> Result<()> {
        let count = if keeps_basis || !self.layout.feeds { MEAN_SAMPLES } else { COMPONENT_SAMPLES };
        let windows = self.last_steps(count, monitor, |sight| sight.front_end.findings().window.to_vec())?;
        if !windows.is_empty() {
            let (mean, sums) = scatter(windows.concat(), self.layout.window.len());
            self.weights[self.layout.mean.clone()].copy_from_slice(&mean);
            if !keeps_basis {
                principal_components(&sums, windows.len(), &mut self.weights[self.layout.basis.clone()]);
            }
        }
        Ok(())
    }

    fn align(&mut self, inherited_mean: &[f32], monitor: &mut dyn Monitor) -> Result<()> {
        let example =
            |Sight { front_end, tile, .. }: Sight| (front_end.findings().window.to_vec(), tile.to_vec());
        let examples = self.last_steps(ALIGNING_SAMPLES, monitor, example)?;
        let mut decoder = self.data().stepper(self.graph.reconstructors().start, &self.weights)?;
        let FrontEndLayout { window, mean, basis, .. } = &self.layout;
        let (mean, basis) = self.weights[mean.start..basis.end].split_at_mut(mean.len());
        align::face(&mut *decoder, &examples, (*window, inherited_mean), mean, basis)
    }
}

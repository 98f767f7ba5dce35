//! Fits the front end's tensors. Each pass over the samples uses what the passes before it have found.

mod align;
pub(crate) mod components;
mod drift_statistics;
mod metric;

use goldeye_model::front_end::{Findings, FrontEnd, Offset, Priors, Projection, Tuning, age, crop};
use goldeye_model::net::{AGES, CHANGES, FrontEndLayout};
use goldeye_model::{Card, Position};
use goldeye_numerics::{Cholesky, Matrix, add_scaled, mix_seeds};
use rand::prelude::*;
use rand_distr::StandardNormal;

use self::components::{mean_diagonal, principal_components, quantile, scatter};
use self::drift_statistics::Reading;
use crate::data::Sample;
use crate::error::{Result, TrainError};
use crate::monitor::Monitor;
use crate::split::Split;
use crate::stage::Stage;

/// The samples in each pass.
const TEMPLATE_SAMPLES: usize = 400;
const CENTRING_SAMPLES: usize = 2000;
const COMPONENT_SAMPLES: usize = 4000;
const ALIGNING_SAMPLES: usize = 200;
const RANGE_SAMPLES: usize = 2000;
const STILL_DRIFT_SAMPLES: usize = 6000;
/// The camera counts as one if the mean of the cells' gains holds this share of their power, over enough samples.
const ONE_CAMERA: f32 = 0.5;
const CAMERA_ROUNDS: usize = 5;
const LEAST_CAMERA_SAMPLES: usize = 50;
/// The spreads of the errors that the centring learns to undo: of a position in cells, and of the level.
const MISPLACED: f32 = 0.5;
const MISLEVELLED: f32 = 0.1;
/// The spread of a tracker's error, in cells.
const TRACKER_ERROR: f32 = 0.25;
/// The centring's ridge, as a share of the windows' whole variance.
const CENTRING_RIDGE: f64 = 3e-5;
/// A target may be this much less like the template than all but one in fifty of training's.
const LIKENESS_MARGIN: f32 = 0.1;
/// A front end that finds a target in a smaller share of its own training samples is no judge of them.
const LEAST_FOUND: f32 = 0.9;

struct Passes<'a> {
    data: Split<'a>,
    layout: &'a FrontEndLayout,
    tuning: Tuning,
    weights: &'a mut [f32],
    monitor: &'a mut dyn Monitor,
}

/// How the samples are shown.
#[derive(Clone, Copy, Default)]
struct Showing {
    count: usize,
    /// The spread of an error in the labels that is the same in every step, in cells.
    misplaced: f32,
}

fn plainly(count: usize) -> Showing {
    Showing { count, ..Showing::default() }
}

fn random_offset(spread_cells: f32, rng: &mut StdRng) -> Offset {
    let mut normal = || spread_cells * rng.sample::<f32, _>(StandardNormal);
    Offset { x: normal(), y: normal() }
}

/// A step at which a target was present, for a pass to take what it needs.
struct Sight<'a> {
    /// Of the sample, from 0.
    index: usize,
    front_end: &'a FrontEnd,
    tile: &'a [f32],
    /// From where the front end has the target to where it is.
    error: Offset,
    rng: &'a mut StdRng,
}

/// What the front end would judge a step by.
#[derive(Clone)]
struct View {
    index: usize,
    correlation: f32,
    age: usize,
    features: Vec<f32>,
    reading: Option<Reading>,
}

/// Fits the tensors in `weights`, and returns the tuning that goes with them. With `keeps_basis`, the principal
/// components stay those that the decoder has learnt, turned to face the samples.
pub(crate) fn fit(
    data: Split,
    weights: &mut [f32],
    keeps_basis: bool,
    monitor: &mut dyn Monitor,
) -> Result<Option<Tuning>> {
    let (Some(layout), Some(tuning)) = (&data.graph.front_end, data.card.front_end) else { return Ok(None) };
    let keeps_basis = keeps_basis && layout.feeds;
    let tuning = Tuning { fixed_pattern: Priors::UNKNOWN_CAMERA, ..tuning };
    let mut passes = Passes { data, layout, tuning, weights, monitor };
    let inherited_mean = passes.weights[layout.mean.clone()].to_vec();
    let learnt = layout.basis.end..layout.slot.end;
    passes.weights[learnt.clone()].fill(0.0);
    passes.template()?;
    if data.graph.tracks {
        passes.centring()?;
    }
    passes.components(keeps_basis)?;
    if keeps_basis {
        passes.align(&inherited_mean)?;
    }
    if !passes.judgement()? {
        passes.weights[learnt].fill(0.0);
        passes.tuning = tuning;
        passes.components(keeps_basis)?;
    }
    Ok(Some(passes.tuning))
}

impl Passes<'_> {
    /// Shows the front end up to `count` samples, guided by their labels. Returns, for each sample in which it saw a
    /// target, what `take` made of the last such step and of a random one.
    fn run<T: Clone + Send>(
        &mut self,
        Showing { count, misplaced }: Showing,
        take: impl Fn(Sight) -> T + Sync,
    ) -> Result<Vec<[T; 2]>> {
        let data = self.data;
        let show = |front_end: &mut FrontEnd, number: usize, sample: Sample| {
            let rng = &mut StdRng::seed_from_u64(mix_seeds(&[data.settings.seed, number as u64]));
            let shared = random_offset(misplaced, rng);
            let index = number - data.held_out();
            let mut taken = vec![];
            front_end.reset();
            for (step, bin) in sample.counts.chunks_exact(data.card.bin_len()).enumerate() {
                let mut truth = Offset::default();
                let mut guess = Position::MIDDLE;
                if data.graph.tracks {
                    truth = front_end.offset_of(sample.centres[step].into());
                    guess = front_end.position_of(truth + shared + random_offset(TRACKER_ERROR, rng));
                }
                let found = front_end.step(bin, |_| Ok::<_, TrainError>(guess))?;
                if front_end.present() {
                    let error = truth - front_end.offset_of(found);
                    taken.push(take(Sight { index, front_end, tile: &sample.tile, error, rng }));
                }
            }
            Ok(taken.last().cloned().zip(taken.choose(rng).cloned()).map(<[T; 2]>::from))
        };
        let numbers = data.held_out()..data.held_out() + count.min(data.pool(Stage::Image));
        let mut all = vec![];
        let keep = |taken: Option<[T; 2]>| {
            all.extend(taken);
            Ok(())
        };
        let card = Card { front_end: Some(self.tuning), ..data.card.clone() };
        let weights = &*self.weights;
        let start = || Ok(Split { card: &card, ..data }.front_end(weights));
        data.gather(("fitting the front end", numbers), self.monitor, start, show, keep)?;
        Ok(all)
    }

    /// The mean blob, and the fixed pattern if all samples share it.
    fn template(&mut self) -> Result<()> {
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
            let samples = self.run(plainly(TEMPLATE_SAMPLES), images)?;
            let share = (samples.len() as f32).recip();
            let mut mean = vec![0.0; 3 * len];
            samples.iter().for_each(|[last, _]| add_scaled(&mut mean, last, share));
            let gain_power =
                |images: &[f32]| images[len..2 * len].iter().map(|gain| gain * gain).sum::<f32>();
            let whole: f32 = samples.iter().map(|[last, _]| share * gain_power(last)).sum();
            self.weights[self.layout.reference.template.clone()].copy_from_slice(&mean[..len]);
            if round == 0 && (samples.len() < LEAST_CAMERA_SAMPLES || gain_power(&mean) <= ONE_CAMERA * whole)
            {
                return Ok(());
            }
            self.weights[self.layout.fixed_pattern.clone()].copy_from_slice(&mean[len..]);
        }
        self.tuning.fixed_pattern = Priors::KNOWN_CAMERA;
        Ok(())
    }

    /// A ridge regression from a window to the errors of its position and its level.
    fn centring(&mut self) -> Result<()> {
        let FrontEndLayout { grid, window, .. } = *self.layout;
        let row = |Sight { front_end, error, rng, .. }: Sight| {
            let rise = MISLEVELLED * rng.sample::<f32, _>(StandardNormal);
            front_end
                .findings()
                .window
                .iter()
                .map(|level| level + rise)
                .chain([error.x, error.y, rise])
                .collect::<Vec<_>>()
        };
        let mut rows =
            self.run(Showing { misplaced: MISPLACED, ..plainly(CENTRING_SAMPLES) }, row)?.concat().concat();
        // The fit has no intercept but the template: with each row's mirror image, the mean is that.
        let (len, mut template) = (window.len(), Matrix::zeros(grid.height, grid.width));
        let mut middle = vec![0.0; len + 3];
        template.load(&self.weights[self.layout.reference.template.clone()]);
        crop(&template, window, &mut middle[..len]);
        let mirrored: Vec<f32> =
            rows.iter().zip(middle.iter().cycle()).map(|(value, middle)| 2.0 * middle - value).collect();
        rows.extend(mirrored);
        if rows.is_empty() {
            return Ok(());
        }
        let sums = scatter(rows, len + 3).1;
        let ridge = CENTRING_RIDGE * len as f64 * mean_diagonal(&sums, len);
        let system = Cholesky::new(len, |row, column| sums.row(row)[column].into(), ridge);
        for output in 0..3 {
            let mut solution: Vec<f64> =
                sums.row(len + output)[..len].iter().map(|&sum| sum.into()).collect();
            system.solve(&mut solution);
            let column =
                self.weights[self.layout.reference.centring.clone()].iter_mut().skip(output).step_by(3);
            column.zip(solution).for_each(|(weight, value)| *weight = value as f32);
        }
        Ok(())
    }

    /// The mean window, and unless it `keeps_basis` the principal components.
    fn components(&mut self, keeps_basis: bool) -> Result<()> {
        let count = if keeps_basis || !self.layout.feeds { RANGE_SAMPLES } else { COMPONENT_SAMPLES };
        let samples = self.run(plainly(count), |sight| sight.front_end.findings().window.to_vec())?;
        let (count, windows) = (samples.len(), samples.into_iter().flat_map(|[last, _]| last).collect());
        if count > 0 {
            let (mean, sums) = scatter(windows, self.layout.window.len());
            self.weights[self.layout.mean.clone()].copy_from_slice(&mean);
            if !keeps_basis {
                principal_components(&sums, count, &mut self.weights[self.layout.basis.clone()]);
            }
        }
        Ok(())
    }

    fn align(&mut self, inherited_mean: &[f32]) -> Result<()> {
        let example =
            |Sight { front_end, tile, .. }: Sight| (front_end.findings().window.to_vec(), tile.to_vec());
        let examples: Vec<_> =
            self.run(plainly(ALIGNING_SAMPLES), example)?.into_iter().map(|[last, _]| last).collect();
        let mut decoder = self.data.stepper(self.data.graph.reconstructors().start, self.weights)?;
        let FrontEndLayout { window, mean, basis, .. } = self.layout;
        let (mean, basis) = self.weights[mean.start..basis.end].split_at_mut(mean.len());
        align::face(&mut *decoder, &examples, (*window, inherited_mean), mean, basis)
    }

    /// What presence and drift are judged by. Returns whether the front end finds the samples' targets.
    fn judgement(&mut self) -> Result<bool> {
        let (len, ranged) =
            (self.layout.reference.centres.len() / AGES, RANGE_SAMPLES.min(self.data.pool(Stage::Image)));
        // Later draws of a sample are resampled, which blurs them.
        let read = self.layout.drift.as_ref().map_or(0, |_| STILL_DRIFT_SAMPLES.min(self.data.split));
        let view = |Sight { index, front_end, .. }: Sight| {
            let Findings { correlation, steps, window, level, .. } = front_end.findings();
            let reading =
                || Reading { window: window.to_vec(), level: level.to_vec(), course: front_end.course() };
            let features = front_end.features()[..len].to_vec();
            View { index, correlation, age: age(steps), features, reading: (index < read).then(reading) }
        };
        let views = self.run(plainly(ranged.max(read)), view)?;
        let found = views.partition_point(|[last, _]| last.index < ranged);
        if (found as f32) < LEAST_FOUND * ranged as f32 {
            return Ok(false);
        }
        self.range(&views[..found]);
        if let Some(slots) = &self.layout.drift {
            let readings: Vec<_> = views.into_iter().filter_map(|[last, _]| last.reading).collect();
            let FrontEndLayout { window, mean, basis, .. } = self.layout;
            let projection = Projection::new(&self.weights[mean.clone()], &self.weights[basis.clone()]);
            drift_statistics::fit(&readings, *window, projection, slots, self.weights);
        }
        Ok(true)
    }

    /// How far the samples stray from the template and from their mean.
    fn range(&mut self, samples: &[[View; 2]]) {
        let len = self.layout.reference.centres.len() / AGES;
        let correlation = quantile(samples.iter().map(|[last, _]| last.correlation).collect(), 0.02);
        self.weights[self.layout.reference.least_correlation.start] = correlation - LIKENESS_MARGIN;

        let FrontEndLayout { mean, basis, components, .. } = self.layout;
        let (mean, basis) = (&self.weights[mean.clone()], &self.weights[basis.clone()]);
        let mut changes = [(); CHANGES].map(|()| vec![0.0; len]);
        for (&level, row) in mean.iter().zip(basis.chunks_exact(*components)) {
            add_scaled(&mut changes[0], row, 1.0);
            add_scaled(&mut changes[1], row, level);
        }
        let (sights, size) = (samples.as_flattened(), (CHANGES + len) * len);
        let oldest = sights.iter().map(|sight| sight.age).max().unwrap_or(0);
        for class in 0..AGES {
            let of_class = sights.iter().filter(|sight| sight.age == class.min(oldest));
            let rows: Vec<f32> = of_class.flat_map(|sight| &sight.features).copied().collect();
            if rows.len() > len {
                let (centre, metric) = metric::metric(&rows, &changes, self.data.graph.tracks);
                self.weights[self.layout.reference.centres.clone()][class * len..][..len]
                    .copy_from_slice(&centre);
                self.weights[self.layout.reference.metrics.clone()][class * size..][..size]
                    .copy_from_slice(&metric);
            }
        }
    }
}

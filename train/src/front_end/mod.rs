//! Fits the eye's tensors. Each pass over the samples uses what the passes before it have found.

mod align;
pub(crate) mod components;
mod drift_statistics;
mod metric;

use goldeye_model::front_end::{Eye, Insides, Projection, age, crop};
use goldeye_model::net::{AGES, CHANGES, Optics, Watch};
use goldeye_numerics::{Cholesky, Matrix, add_scaled, mix_seeds};
use rand::prelude::*;
use rand_distr::StandardNormal;

use self::components::{mean_diagonal, principal_components, quantile, scatter};
use self::drift_statistics::Reading;
use crate::data::Sample;
use crate::error::Result;
use crate::monitor::Monitor;
use crate::split::Split;
use crate::stage::Stage;

/// The samples in each pass.
const TEMPLATE_SAMPLES: usize = 400;
const CENTRING_SAMPLES: usize = 2000;
const COMPONENT_SAMPLES: usize = 4000;
const POSE_SAMPLES: usize = 200;
const RANGE_SAMPLES: usize = 2000;
const GAUGE_SAMPLES: usize = 6000;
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
/// An eye that finds a target in a smaller share of its own training samples is no judge of them.
const LEAST_FOUND: f32 = 0.9;

struct Passes<'a> {
    course: Split<'a>,
    optics: &'a Optics,
    weights: &'a mut [f32],
    monitor: &'a mut dyn Monitor,
}

/// How the samples are shown.
#[derive(Clone, Copy, Default)]
struct Showing {
    count: usize,
    /// The spread of an error in the labels that is the same in every step, in cells.
    misplaced: f32,
    /// Whether the eye takes the camera in the weights as no more than a first guess.
    doubts_camera: bool,
}

fn plainly(count: usize) -> Showing {
    Showing { count, ..Showing::default() }
}

/// A step at which a target was present, for a pass to take what it needs.
struct Sight<'a> {
    /// Of the sample, from 0.
    index: usize,
    eye: &'a Eye,
    tile: &'a [f32],
    /// From where the eye has the target to where it is, in cells.
    error: [f32; 2],
    rng: &'a mut StdRng,
}

/// What the eye would judge a step by.
#[derive(Clone)]
struct View {
    index: usize,
    likeness: f32,
    age: usize,
    features: Vec<f32>,
    reading: Option<Reading>,
}

/// With `keeps_basis`, the principal components stay those that the decoder has learnt, turned to face the samples.
pub(crate) fn fit(
    course: Split,
    weights: &mut [f32],
    keeps_basis: bool,
    monitor: &mut dyn Monitor,
) -> Result<()> {
    let Some(optics) = &course.graph.optics else { return Ok(()) };
    let (mut passes, keeps_basis) =
        (Passes { course, optics, weights, monitor }, keeps_basis && optics.feeds);
    let Some(watch) = &optics.watch else {
        return if keeps_basis { Ok(()) } else { passes.components(false) };
    };
    let inherited_mean = passes.weights[optics.mean.clone()].to_vec();
    let watched = watch.template.start..optics.slot.end;
    passes.weights[watched.clone()].fill(0.0);
    passes.template(watch)?;
    if course.graph.tracks {
        passes.centring(watch)?;
    }
    passes.components(keeps_basis)?;
    if keeps_basis {
        passes.pose(&inherited_mean)?;
    }
    if !passes.judgement(watch)? {
        passes.weights[watched].fill(0.0);
        passes.components(keeps_basis)?;
    }
    Ok(())
}

impl Passes<'_> {
    /// Shows the eye up to `count` samples, guided by their labels. Returns, for each sample in which it saw a target,
    /// what `take` made of the last such step and of a random one.
    fn run<T: Clone + Send>(
        &mut self,
        Showing { count, misplaced, doubts_camera }: Showing,
        take: impl Fn(Sight) -> T + Sync,
    ) -> Result<Vec<[T; 2]>> {
        let (course, cells) = (self.course, self.optics.cells_per_region);
        let watch = |eye: &mut Eye, number: usize, sample: Sample| {
            let rng = &mut StdRng::seed_from_u64(mix_seeds(&[course.settings.seed, number as u64]));
            let shared = [(); 2].map(|()| misplaced * rng.sample::<f32, _>(StandardNormal));
            let (index, mut taken) = (number - course.held_out(), vec![]);
            eye.reset();
            for (step, bin) in sample.counts.chunks_exact(course.card.bin_len()).enumerate() {
                let (mut centre, mut guess) = ([0.5; 2], [0.5; 2]);
                if course.graph.tracks {
                    centre = sample.centres[step];
                    let mut error =
                        |axis: usize| shared[axis] + TRACKER_ERROR * rng.sample::<f32, _>(StandardNormal);
                    guess = [0, 1].map(|axis| (centre[axis] + error(axis) / cells[axis]).clamp(0.0, 1.0));
                }
                eye.look(bin);
                let found = eye.follow(guess);
                if eye.present() {
                    let error = [0, 1].map(|axis| (centre[axis] - found[axis]) * cells[axis]);
                    taken.push(take(Sight { index, eye, tile: &sample.tile, error, rng }));
                }
            }
            Ok(taken.last().cloned().zip(taken.choose(rng).cloned()).map(<[T; 2]>::from))
        };
        let (first, count, mut all) = (course.held_out(), count.min(course.pool(Stage::Image)), vec![]);
        let keep = |taken: Option<[T; 2]>| {
            all.extend(taken);
            Ok(())
        };
        let weights = &*self.weights;
        let eye = || {
            Ok(if doubts_camera { course.eye(weights).doubting_its_camera() } else { course.eye(weights) })
        };
        course.gather(("fitting the eye", first..first + count), self.monitor, eye, watch, keep)?;
        Ok(all)
    }

    /// The mean blob, and the camera's own errors if all samples share them.
    fn template(&mut self, watch: &Watch) -> Result<()> {
        let len = self.optics.grid.len();
        let images = |Sight { eye, .. }: Sight| {
            let (insides, mut images) = (eye.insides(), vec![0.0; 3 * len]);
            let sources = [insides.blob, insides.cells[0], insides.cells[1]];
            sources.into_iter().zip(images.chunks_mut(len)).for_each(|(source, out)| source.store(out));
            images
        };
        // A prior holds back part of each segment's estimate, so a camera is measured again around the last mean.
        for round in 0..CAMERA_ROUNDS {
            let showing = Showing { doubts_camera: true, ..plainly(TEMPLATE_SAMPLES) };
            let (samples, mut mean) = (self.run(showing, images)?, vec![0.0; 3 * len]);
            let share = (samples.len() as f32).recip();
            samples.iter().for_each(|[last, _]| add_scaled(&mut mean, last, share));
            let gain_power =
                |images: &[f32]| images[len..2 * len].iter().map(|gain| gain * gain).sum::<f32>();
            let whole: f32 = samples.iter().map(|[last, _]| share * gain_power(last)).sum();
            self.weights[watch.template.clone()].copy_from_slice(&mean[..len]);
            if round == 0 && (samples.len() < LEAST_CAMERA_SAMPLES || gain_power(&mean) <= ONE_CAMERA * whole)
            {
                break;
            }
            self.weights[watch.camera.clone()].copy_from_slice(&mean[len..]);
        }
        Ok(())
    }

    /// A ridge regression from a window to the errors of its position and its level.
    fn centring(&mut self, watch: &Watch) -> Result<()> {
        let Optics { grid, window, .. } = *self.optics;
        let row = |Sight { eye, error, rng, .. }: Sight| {
            let rise = MISLEVELLED * rng.sample::<f32, _>(StandardNormal);
            eye.insides()
                .window
                .iter()
                .map(|level| level + rise)
                .chain(error)
                .chain([rise])
                .collect::<Vec<_>>()
        };
        let mut rows =
            self.run(Showing { misplaced: MISPLACED, ..plainly(CENTRING_SAMPLES) }, row)?.concat().concat();
        // The fit has no intercept but the template: with each row's mirror image, the mean is that.
        let (len, mut template) = (window.len(), Matrix::zeros(grid.height, grid.width));
        let mut middle = vec![0.0; len + 3];
        template.load(&self.weights[watch.template.clone()]);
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
            let column = self.weights[watch.centring.clone()].iter_mut().skip(output).step_by(3);
            column.zip(solution).for_each(|(weight, value)| *weight = value as f32);
        }
        Ok(())
    }

    /// The mean window, and unless it `keeps_basis` the principal components.
    fn components(&mut self, keeps_basis: bool) -> Result<()> {
        let count = if keeps_basis || !self.optics.feeds { RANGE_SAMPLES } else { COMPONENT_SAMPLES };
        let samples = self.run(plainly(count), |sight| sight.eye.insides().window.to_vec())?;
        let (count, windows) = (samples.len(), samples.into_iter().flat_map(|[last, _]| last).collect());
        if count > 0 {
            let (mean, sums) = scatter(windows, self.optics.window.len());
            self.weights[self.optics.mean.clone()].copy_from_slice(&mean);
            if !keeps_basis {
                principal_components(&sums, count, &mut self.weights[self.optics.basis.clone()]);
            }
        }
        Ok(())
    }

    fn pose(&mut self, inherited_mean: &[f32]) -> Result<()> {
        let example = |Sight { eye, tile, .. }: Sight| (eye.insides().window.to_vec(), tile.to_vec());
        let examples: Vec<_> =
            self.run(plainly(POSE_SAMPLES), example)?.into_iter().map(|[last, _]| last).collect();
        let mut decoder = self.course.stepper(self.course.graph.reconstructors().start, self.weights)?;
        let Optics { window, mean, basis, .. } = self.optics;
        let (mean, basis) = self.weights[mean.start..basis.end].split_at_mut(mean.len());
        align::face(&mut *decoder, &examples, (*window, inherited_mean), mean, basis)
    }

    /// What presence and drift are judged by. Returns whether the eye finds the samples' targets.
    fn judgement(&mut self, watch: &Watch) -> Result<bool> {
        let (len, ranged) = (watch.centres.len() / AGES, RANGE_SAMPLES.min(self.course.pool(Stage::Image)));
        // Later draws of a sample are resampled, which blurs them.
        let gauged = watch.gauges.as_ref().map_or(0, |_| GAUGE_SAMPLES.min(self.course.split));
        let view = |Sight { index, eye, .. }: Sight| {
            let Insides { likeness, steps, window, level, .. } = eye.insides();
            let reading = || Reading { window: window.to_vec(), level: level.to_vec(), course: eye.course() };
            let features = eye.features()[..len].to_vec();
            View { index, likeness, age: age(steps), features, reading: (index < gauged).then(reading) }
        };
        let views = self.run(plainly(ranged.max(gauged)), view)?;
        let found = views.partition_point(|[last, _]| last.index < ranged);
        if (found as f32) < LEAST_FOUND * ranged as f32 {
            return Ok(false);
        }
        self.range(watch, &views[..found]);
        if let Some(slots) = &watch.gauges {
            let readings: Vec<_> = views.into_iter().filter_map(|[last, _]| last.reading).collect();
            let Optics { window, mean, basis, .. } = self.optics;
            let whitener = Projection::new(&self.weights[mean.clone()], &self.weights[basis.clone()]);
            drift_statistics::fit(&readings, *window, whitener, slots, self.weights);
        }
        Ok(true)
    }

    /// How far the samples stray from the template and from their mean.
    fn range(&mut self, watch: &Watch, samples: &[[View; 2]]) {
        let len = watch.centres.len() / AGES;
        let likeness = quantile(samples.iter().map(|[last, _]| last.likeness).collect(), 0.02);
        self.weights[watch.least_likeness.start] = likeness - LIKENESS_MARGIN;

        let Optics { mean, basis, components, .. } = self.optics;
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
                let (centre, metric) = metric::metric(&rows, &changes, self.course.card.network.evens);
                self.weights[watch.centres.clone()][class * len..][..len].copy_from_slice(&centre);
                self.weights[watch.metrics.clone()][class * size..][..size].copy_from_slice(&metric);
            }
        }
    }
}

//! The linear inverse: ridge regression from a frame's pixels to the object's.
//!
//! A diffuser mixes the whole field, which a convolution cannot undo from few pairs, and a matrix can. The frames'
//! principal axes give the regression for any ridge at once, and tell a frame that is unlike them all.

use std::collections::BTreeMap;

use goldeye_model::net::{Layout, Role};
use goldeye_numerics::statistics::Moments;
use goldeye_numerics::{Cholesky, Eigen, Matrix, add_scaled, dense_product, dot, sum_by};
use goldeye_train::{Monitor, Progress, Result, TrainError};
use serde::{Deserialize, Serialize};

use crate::pairs::Pairs;
use crate::resize::Resizer;

/// The time goes with the cube of the pairs or of the pixels, whichever are fewer. So many pairs see a coarser frame.
const FEW_PAIRS: usize = 2304;
const FINE_SIDE: usize = 64;
const COARSE_SIDE: usize = 48;
const MAX_AXES: usize = 384;
/// The ridges that are tried, as shares of the mean variance along an axis.
const RIDGES: [f32; 9] = [0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0];
/// Frames that are multiplied at once, and the most of one object that are left out together.
const BLOCK: usize = 64;
/// The limit of doubt lies at most this many standard deviations above the usual, in logarithms.
const DEVIATIONS: f64 = 3.0;
/// And at least at this share of a frame's variance.
const LEAST_LIMIT: f32 = 0.05;

/// The sizes of a linear inverse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Linear {
    /// To which frames are scaled.
    pub seen: [usize; 2],
    /// Of its square estimates.
    pub side: usize,
    /// The principal axes that are kept, to judge frames by.
    pub axes: usize,
}

impl Linear {
    /// For so many `pairs`, with frames of this size after any crop.
    pub(crate) fn new(frame: [usize; 2], side: usize, pairs: usize) -> Self {
        let seen = frame.map(|own| own.min(if pairs <= FEW_PAIRS { FINE_SIDE } else { COARSE_SIDE }));
        Self { seen, side, axes: (pairs.min(seen[0] * seen[1]) / 4).clamp(1, MAX_AXES) }
    }

    pub(crate) fn is_valid(self) -> bool {
        let sides = [self.seen[0], self.seen[1], self.side];
        sides.iter().all(|side| (1..=FINE_SIDE).contains(side)) && (1..=MAX_AXES).contains(&self.axes)
    }

    pub(crate) fn pixels(self) -> usize {
        self.seen[0] * self.seen[1]
    }

    fn tensors(self) -> [(&'static str, Vec<usize>); 5] {
        [
            ("mean_frame", vec![self.pixels()]),
            ("mean_object", vec![self.side.pow(2)]),
            ("matrix", vec![self.pixels(), self.side.pow(2)]),
            ("axes", vec![self.pixels(), self.axes]),
            ("limit", vec![1]),
        ]
    }

    /// Its tensors follow the network's.
    pub(crate) fn add_to(self, layout: &mut Layout) {
        for (name, dimensions) in self.tensors() {
            layout.add(format!("linear.{name}"), dimensions, Role::Fitted);
        }
    }
}

/// What the linear inverse makes of a frame.
pub struct Estimate {
    /// Not held to 0..1.
    pub object: Vec<f32>,
    /// How unlike the training frames it is; above 1 it is doubtful.
    pub doubt: f32,
}

/// `object = mean_object + (frame - mean_frame) * matrix`.
pub struct Inverse {
    mean_frame: Vec<f32>,
    mean_object: Vec<f32>,
    matrix: Matrix,
    axes: Matrix,
    /// The share of a frame's variance that the axes may leave.
    limit: f32,
}

fn product(left: &Matrix, right: &Matrix) -> Matrix {
    let mut out = Matrix::zeros(left.rows, right.columns);
    dense_product(left.view(), right, &mut out, false);
    out
}

/// The rows, each less `mean`.
fn centred(rows: &[Vec<f32>], mean: &[f32]) -> Matrix {
    Matrix::from_fn(rows.len(), mean.len(), |row, column| rows[row][column] - mean[column])
}

impl Inverse {
    /// From the end of a model's weights.
    pub fn of(linear: Linear, mut weights: &[f32]) -> Self {
        let mut take =
            |len: usize| weights.split_off(weights.len() - len..).expect("the card has laid them out");
        let limit = take(1)[0];
        let [axes, matrix] = [linear.axes, linear.side.pow(2)].map(|columns| {
            let mut matrix = Matrix::zeros(linear.pixels(), columns);
            matrix.load(take(linear.pixels() * columns));
            matrix
        });
        let mean_object = take(linear.side.pow(2)).into();
        Self { mean_frame: take(linear.pixels()).into(), mean_object, matrix, axes, limit }
    }

    pub fn append_to(&self, weights: &mut Vec<f32>) {
        weights.extend(self.mean_frame.iter().chain(&self.mean_object));
        for matrix in [&self.matrix, &self.axes] {
            weights.extend((0..matrix.rows).flat_map(|row| matrix.row(row)));
        }
        weights.push(self.limit);
    }

    /// Of standardised frames. A flat one is as unlike the others as noise is.
    pub fn estimates(&self, frames: &[Vec<f32>]) -> Vec<Estimate> {
        let centred = centred(frames, &self.mean_frame);
        let objects = product(&centred, &self.matrix);
        let along = product(&centred, &self.axes);
        let estimate = |(row, frame): (usize, &Vec<f32>)| {
            let mut object = self.mean_object.clone();
            add_scaled(&mut object, objects.row(row), 1.0);
            let [all, explained] =
                [&centred, &along].map(|matrix| sum_by(matrix.row(row), |value| value * value));
            let left = (all - explained).max(0.0) / frame.len() as f32;
            let is_flat = frame.iter().all(|&pixel| pixel == 0.0);
            Estimate {
                object,
                doubt: if is_flat { 2.0_f32.max(self.limit.recip()) } else { left / self.limit },
            }
        };
        frames.iter().enumerate().map(estimate).collect()
    }
}

/// What no ridge changes of a regression: the pairs along the frames' principal axes.
pub struct Regression<'a> {
    pairs: &'a Pairs,
    linear: Linear,
    training: &'a [usize],
    mean_frame: Vec<f32>,
    mean_object: Vec<f32>,
    /// A column for each axis, and the sum of the frames' squares along it.
    axes: Matrix,
    energies: Vec<f32>,
    /// For each axis, the sum of the objects, weighted by how far their frames lie along it.
    responses: Matrix,
}

/// The one choice in a regression, and the limit of doubt.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    ridge: f32,
    limit: f32,
}

type Rows = Vec<Vec<f32>>;

/// The frames as the linear inverse sees them, and the objects at the size of its estimates.
fn read(pairs: &Pairs, linear: Linear, indices: &[usize]) -> Result<(Rows, Rows)> {
    let mut resizer = Resizer::new(pairs.card.image(), [linear.side; 2]);
    let pair = |&index: &usize| {
        let (frame, object) = pairs.get_for_linear(index)?;
        Ok((frame, resizer.of(&object)?))
    };
    indices.iter().map(pair).collect()
}

/// The frame moved by a sixteenth: the same beam with other speckle, as through another diffuser.
fn displaced(frame: &[f32], [height, width]: [usize; 2]) -> Vec<f32> {
    let mut moved = frame.to_vec();
    moved.rotate_left((height.div_ceil(16) * width + width.div_ceil(16)) % frame.len());
    moved
}

/// Halfway, in logarithms, between the most that the axes leave of new frames of their `own` kind and the least that they
/// leave of `foreign` ones. If those overlap, just above the former.
fn limit(own: &[f32], foreign: &[f32]) -> f32 {
    let most_own = own.iter().copied().fold(0.0, f32::max);
    let least_foreign = foreign.iter().copied().fold(f32::MAX, f32::min);
    let between = (most_own * least_foreign).sqrt().max(1.1 * most_own);
    // One bad frame among them must not hide all others. The spread of a few is itself uncertain.
    let logarithms: Moments = own.iter().map(|&left| f64::from(left.max(1e-3)).ln()).collect();
    let deviations = DEVIATIONS + 8.0 / own.len() as f64;
    let usual = logarithms
        .standard_deviation()
        .map_or(f64::MAX, |spread| (logarithms.mean() + deviations * spread).exp());
    between.min(usual as f32).max(LEAST_LIMIT)
}

fn report(monitor: &mut dyn Monitor, done: usize, total: usize) -> Result<()> {
    monitor.progress(&Progress {
        task: "fitting the linear inverse",
        done: done as u64,
        total: total as u64,
        loss: None,
    });
    if monitor.wants_stop() { Err(TrainError::Interrupted) } else { Ok(()) }
}

impl<'a> Regression<'a> {
    pub fn new(
        pairs: &'a Pairs,
        linear: Linear,
        training: &'a [usize],
        monitor: &mut dyn Monitor,
    ) -> Result<Self> {
        let mut regression = Self {
            pairs,
            linear,
            training,
            mean_frame: vec![0.0; linear.pixels()],
            mean_object: vec![0.0; linear.side.pow(2)],
            axes: Matrix::default(),
            energies: vec![],
            responses: Matrix::default(),
        };
        for block in training.chunks(BLOCK) {
            let (frames, objects) = read(pairs, linear, block)?;
            let share = (training.len() as f32).recip();
            frames.iter().for_each(|frame| add_scaled(&mut regression.mean_frame, frame, share));
            objects.iter().for_each(|object| add_scaled(&mut regression.mean_object, object, share));
        }
        regression.find_axes(monitor)?;
        let mut responses = Matrix::zeros(regression.energies.len(), linear.side.pow(2));
        for (number, block) in training.chunks(BLOCK).enumerate() {
            report(monitor, training.len() + number * BLOCK, 2 * training.len())?;
            let (frames, objects) = regression.centred(block)?;
            dense_product(
                product(&frames, &regression.axes).view().transposed(),
                &objects,
                &mut responses,
                true,
            );
        }
        Ok(Self { responses, ..regression })
    }

    fn centred(&self, indices: &[usize]) -> Result<(Matrix, Matrix)> {
        let (frames, objects) = read(self.pairs, self.linear, indices)?;
        Ok((centred(&frames, &self.mean_frame), centred(&objects, &self.mean_object)))
    }

    /// From `X' X`; or, if the frames are fewer than their pixels, from `X X'`, whose vectors `X'` turns into the axes.
    fn find_axes(&mut self, monitor: &mut dyn Monitor) -> Result<()> {
        let count = self.training.len();
        let pixels = self.linear.pixels();
        let side = count.min(pixels);
        let mut products = Matrix::zeros(side, side);
        let mut frames_by_column = None;
        if count < pixels {
            report(monitor, 0, 2 * count)?;
            let frames = self.centred(self.training)?.0;
            let columns = Matrix::from_fn(pixels, count, |pixel, frame| frames.row(frame)[pixel]);
            products = product(&frames, frames_by_column.insert(columns));
        } else {
            for (number, block) in self.training.chunks(2 * BLOCK).enumerate() {
                report(monitor, number * 2 * BLOCK, 2 * count)?;
                let frames = self.centred(block)?.0;
                dense_product(frames.view().transposed(), &frames, &mut products, true);
            }
        }
        let Eigen { values, vectors } =
            Eigen::new(side, |row, column| products.row(row)[column].into(), side);
        // Below this lies the rounding of the products.
        let is_real = |axis: usize| values[axis] > 1e-6 * values[0].max(1.0);
        let weight = |axis: usize| match (is_real(axis), &frames_by_column) {
            (false, _) => 0.0,
            (true, Some(_)) => values[axis].sqrt().recip(),
            (true, None) => 1.0,
        };
        let weights: Vec<f64> = (0..side).map(weight).collect();
        let vectors = Matrix::from_fn(side, side, |row, axis| (weights[axis] * vectors[axis][row]) as f32);
        self.axes = frames_by_column.map(|frames| product(&frames, &vectors)).unwrap_or(vectors);
        self.energies = values.iter().map(|&value| value.max(0.0) as f32).collect();
        Ok(())
    }

    /// `1 / (energy + ridge)` for each axis.
    fn gains(&self, ridge: f32) -> Vec<f32> {
        let mean = self.energies.iter().sum::<f32>() / self.energies.len() as f32;
        self.energies.iter().map(|energy| (energy + ridge * mean.max(1.0)).recip()).collect()
    }

    /// The object that a unit along each axis stands for.
    fn slopes(&self, ridge: f32) -> Matrix {
        let gains = self.gains(ridge);
        Matrix::from_fn(gains.len(), self.responses.columns, |axis, pixel| {
            gains[axis] * self.responses.row(axis)[pixel]
        })
    }

    /// The ridge that does best on the `held_out` pairs, and the limit that their frames keep.
    pub fn tune(&self, held_out: &[usize]) -> Result<Tuning> {
        let mut errors = [0.0; RIDGES.len()];
        let mut own = Vec::new();
        let mut foreign = Vec::new();
        let judge = self.inverse(Tuning { ridge: 1.0, limit: 1.0 });
        for block in held_out.chunks(8 * BLOCK) {
            let (frames, objects) = read(self.pairs, self.linear, block)?;
            let displaced: Vec<_> = frames.iter().map(|frame| displaced(frame, self.linear.seen)).collect();
            own.extend(judge.estimates(&frames).iter().map(|estimate| estimate.doubt));
            foreign.extend(judge.estimates(&displaced).iter().map(|estimate| estimate.doubt));
            let along = product(&centred(&frames, &self.mean_frame), &self.axes);
            for (error, ridge) in errors.iter_mut().zip(RIDGES) {
                let made = product(&along, &self.slopes(ridge));
                for (row, object) in objects.iter().enumerate() {
                    let pixels = made.row(row).iter().zip(&self.mean_object).zip(object);
                    *error += pixels
                        .map(|((made, mean), truth)| ((made + mean).clamp(0.0, 1.0) - truth).powi(2))
                        .sum::<f32>();
                }
            }
        }
        let best = (0..RIDGES.len()).min_by(|&a, &b| errors[a].total_cmp(&errors[b])).unwrap_or(0);
        Ok(Tuning { ridge: RIDGES[best], limit: limit(&own, &foreign) })
    }

    pub fn inverse(&self, Tuning { ridge, limit }: Tuning) -> Inverse {
        let kept = |pixel, axis| self.axes.row(pixel).get(axis).copied().unwrap_or(0.0);
        Inverse {
            mean_frame: self.mean_frame.clone(),
            mean_object: self.mean_object.clone(),
            matrix: product(&self.axes, &self.slopes(ridge)),
            axes: Matrix::from_fn(self.linear.pixels(), self.linear.axes, kept),
            limit,
        }
    }

    /// Gives `each` training pair's index, and the estimate that a regression without its `group` would make. Those err
    /// as estimates of new objects do. With `H` the hat matrix of a group, its errors are `(I - H)^-1` times its residuals.
    pub fn cross_estimates<G: Ord>(
        &self,
        Tuning { ridge, .. }: Tuning,
        group: impl Fn(usize) -> G,
        monitor: &mut dyn Monitor,
        mut each: impl FnMut(usize, Vec<f32>) -> Result<()>,
    ) -> Result<()> {
        let mut members: BTreeMap<G, Vec<usize>> = BTreeMap::new();
        self.training.iter().for_each(|&index| members.entry(group(index)).or_default().push(index));
        let groups: Vec<&[usize]> = members.values().flat_map(|members| members.chunks(BLOCK)).collect();
        let gains = self.gains(ridge);
        let slopes = self.slopes(ridge);
        for groups in groups.chunks(BLOCK / 2) {
            if monitor.wants_stop() {
                return Err(TrainError::Interrupted);
            }
            let (frames, objects) = self.centred(&groups.concat())?;
            let along = product(&frames, &self.axes);
            let made = product(&along, &slopes);
            let gained =
                Matrix::from_fn(along.rows, along.columns, |row, axis| gains[axis] * along.row(row)[axis]);
            let mut first = 0;
            for group in groups {
                let len = group.len();
                let hat = |a, b| {
                    f64::from(dot(along.row(first + a), gained.row(first + b)))
                        + 1.0 / self.training.len() as f64
                };
                let residual = |at: usize| {
                    objects.row(first + at % len)[at / len] - made.row(first + at % len)[at / len]
                };
                let mut errors: Vec<f64> = (0..len * objects.columns).map(|at| residual(at).into()).collect();
                Cholesky::new(len, |a, b| f64::from(a == b) - hat(a, b), 1e-6).solve(&mut errors);
                for (member, &index) in group.iter().enumerate() {
                    let pixels = objects.row(first + member).iter().zip(&self.mean_object);
                    let errors = errors[member..].iter().step_by(len);
                    each(
                        index,
                        pixels.zip(errors).map(|((own, mean), &error)| own + mean - error as f32).collect(),
                    )?;
                }
                first += len;
            }
        }
        Ok(())
    }
}

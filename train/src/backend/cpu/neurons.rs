//! A layer's norm, filter and neurons over all steps at once, forward and backward.
//!
//! Time is the inner loop over one span of the layer, so the state stays in the nearest cache. Membranes are not kept
//! for the backward pass, since it is quicker to work them out again than to fetch them.

use goldeye_model::net::{
    ALPHA, ARCTANGENT_SCALE, Activation, BETA, Layer, NORM_EPSILON, RATE_LEVELS, Shape, THRESHOLD,
};
use goldeye_numerics::{Aligned, prefetch_all, vectorised};

use super::values::{Input, Outputs, RowAffine, Sum};
use crate::backend::Statistics;

/// What a neuron sends on, given its charged membrane. It never falls as the membrane rises.
#[inline(always)]
pub(super) fn output(activation: Activation, charged: f32) -> f32 {
    match activation {
        Activation::Lif => f32::from(charged >= THRESHOLD),
        Activation::IntegrateAndFire => {
            (charged.clamp(0.0, 1.0) * RATE_LEVELS).round_ties_even() / RATE_LEVELS
        }
        Activation::Relu => charged.max(0.0),
        #[cfg(any(test, feature = "testing"))]
        Activation::Smooth => (ARCTANGENT_SCALE * (charged - THRESHOLD)).atan() / std::f32::consts::PI + 0.5,
        Activation::Linear | Activation::Readout => charged,
    }
}

#[inline(always)]
fn slope(activation: Activation, charged: f32) -> f32 {
    match activation {
        Activation::IntegrateAndFire => f32::from((charged > 0.0) & (charged < 1.0)),
        Activation::Relu => f32::from(charged > 0.0),
        Activation::Linear | Activation::Readout => 1.0,
        _ => 0.5 * ALPHA / (1.0 + (ARCTANGENT_SCALE * (charged - THRESHOLD)).powi(2)),
    }
}

/// Runs the body with `$activation` as a constant, so that its loops have no branch.
macro_rules! specialised {
    ($activation:ident => $body:expr) => {
        vectorised!(match $activation {
            Activation::Lif => {
                let $activation = Activation::Lif;
                $body
            }
            Activation::IntegrateAndFire => {
                let $activation = Activation::IntegrateAndFire;
                $body
            }
            Activation::Relu => {
                let $activation = Activation::Relu;
                $body
            }
            Activation::Linear | Activation::Readout => {
                let $activation = Activation::Linear;
                $body
            }
            #[cfg(any(test, feature = "testing"))]
            Activation::Smooth => $body,
        })
    };
}

/// The most values that a layer without memory takes at once, and one with it.
const INSTANT_SPAN: usize = 256;
const SPAN: usize = 512;

/// Sums of two quantities by channel. Rows add up in `f32` vectors, and are carried to `f64` every few.
struct Totals {
    rows: [Aligned<f32>; 2],
    channels: [Vec<f64>; 2],
    pending: usize,
}

impl Totals {
    fn new(row_len: usize, channels: usize) -> Self {
        let rows = [(); 2].map(|()| Aligned::zeros(row_len));
        Self { rows, channels: [(); 2].map(|()| vec![0.0; channels]), pending: 0 }
    }

    /// Adds `values`, and `values * by`.
    #[inline(always)]
    fn add(&mut self, values: &[f32], by: &[f32]) {
        let [plain, products] = &mut self.rows;
        for ((plain, product), (value, by)) in
            plain.iter_mut().zip(products.iter_mut()).zip(values.iter().zip(by))
        {
            *plain += value;
            *product += value * by;
        }
        self.pending += 1;
        if self.pending == 128 {
            self.carry();
        }
    }

    fn carry(&mut self) -> &[Vec<f64>; 2] {
        for (row, totals) in self.rows.iter_mut().zip(&mut self.channels) {
            for pixel in row.chunks_exact(totals.len()) {
                totals.iter_mut().zip(pixel).for_each(|(total, &value)| *total += f64::from(value));
            }
            row.fill(0.0);
        }
        self.pending = 0;
        &self.channels
    }
}

/// One channel's `current = scale * (z - mean) + bias`, as of the last forward pass.
#[derive(Clone, Copy, Default)]
struct Affine {
    mean: f32,
    variance: f32,
    scale: f32,
    bias: f32,
}

/// What charges a layer's neurons.
#[derive(Clone, Copy)]
pub(super) struct Drive<'a> {
    /// The weighted input, before the norm.
    pub z: &'a [f32],
    pub residual: Option<Input<'a>>,
    pub steps: usize,
}

/// One span of neurons through one sample.
struct Course {
    affine: RowAffine,
    filter: Aligned<f32>,
    membrane: Aligned<f32>,
    /// The membranes before their reset, as `[step][neuron]`.
    charged: Aligned<f32>,
}

pub(super) struct Neurons {
    layer: Layer,
    channels: Vec<Affine>,
    /// Whether the output follows from `z` alone. No membranes are then kept: whoever reads the layer applies
    /// `affine` on the way, which saves a pass over memory in each direction.
    pub is_instant: bool,
    /// The pixels of a row that are taken at once.
    span: usize,
}

impl Neurons {
    /// `is_residual` says whether a later layer adds this one's output to its current.
    pub fn new(layer: &Layer, is_residual: bool) -> Self {
        let Shape { width, channels, .. } = layer.shape;
        let is_instant = match layer.activation {
            _ if layer.filtered || layer.residual.is_some() || is_residual => false,
            Activation::Relu => layer.norm.is_some(),
            activation => activation == Activation::Linear,
        };
        let longest = if is_instant { INSTANT_SPAN } else { SPAN } / channels;
        let span = (1..=longest).rfind(|&span| width.is_multiple_of(span)).unwrap_or(1);
        Self { layer: layer.clone(), channels: vec![Affine::default(); channels], is_instant, span }
    }

    /// One value for each channel, repeated along a span.
    fn along_row(&self, value: impl Fn(usize, &Affine) -> f32) -> Aligned<f32> {
        let pixel: Vec<f32> =
            self.channels.iter().enumerate().map(|(channel, affine)| value(channel, affine)).collect();
        let mut row = Aligned::zeros(self.span_len());
        row.chunks_exact_mut(pixel.len()).for_each(|place| place.copy_from_slice(&pixel));
        row
    }

    fn span_len(&self) -> usize {
        self.span * self.channels.len()
    }

    /// The map from `z` to the current.
    pub fn affine(&self) -> RowAffine {
        RowAffine {
            scale: self.along_row(|_, affine| affine.scale),
            offset: self.along_row(|_, affine| affine.bias - affine.scale * affine.mean),
        }
    }

    /// For each span of each sample, where it starts in the first step.
    fn spans(&self, len: usize, steps: usize) -> impl Iterator<Item = usize> + use<> {
        let frame = self.layer.shape.len();
        let span = self.span_len();
        (0..len).step_by(steps * frame).flat_map(move |sample| (sample..sample + frame).step_by(span))
    }

    pub fn normalise(&mut self, weights: &[f32], z: &[f32], statistics: Statistics) {
        let layer = &self.layer;
        let mut totals = Totals::new(self.span_len(), self.channels.len());
        if layer.norm.is_some() && statistics == Statistics::Batch {
            vectorised!(for row in z.chunks_exact(self.span_len()) {
                totals.add(row, row);
            });
        }
        let [sums, squares] = totals.carry();
        let count = (z.len() / layer.shape.channels) as f64;
        for (channel, affine) in self.channels.iter_mut().enumerate() {
            *affine = Affine { scale: 1.0, bias: weights[layer.bias.start + channel], ..Affine::default() };
            let Some(norm) = &layer.norm else { continue };
            let mean = sums[channel] / count;
            (affine.mean, affine.variance) = match statistics {
                Statistics::Batch => (mean as f32, (squares[channel] / count - mean * mean).max(0.0) as f32),
                Statistics::Running => {
                    (weights[norm.mean.start + channel], weights[norm.variance.start + channel])
                }
            };
            affine.scale = weights[norm.gain.start + channel] / (affine.variance + NORM_EPSILON).sqrt();
        }
    }

    pub fn write_statistics(&self, model: &mut [f32]) {
        let Some(norm) = &self.layer.norm else { return };
        for (channel, affine) in self.channels.iter().enumerate() {
            model[norm.mean.start + channel] = affine.mean;
            model[norm.variance.start + channel] = affine.variance;
        }
    }

    /// Fills `course.charged` for the span that starts at `first`.
    #[inline(always)]
    fn charge(&self, activation: Activation, drive: Drive, first: usize, course: &mut Course) {
        let Course { affine: RowAffine { scale, offset }, filter, membrane, charged } = course;
        let len = scale.len();
        let (filter_beta, beta) = self.retentions();
        filter.fill(0.0);
        membrane.fill(0.0);
        for (step, charged) in charged.chunks_exact_mut(len).enumerate() {
            let start = first + step * self.layer.shape.len();
            prefetch_all(drive.z, start + len..start + 2 * len);
            if let Some(residual) = drive.residual {
                residual.outputs(start, charged);
                membrane.iter_mut().zip(&*charged).for_each(|(v, other)| *v += other);
            }
            let state = filter.iter_mut().zip(membrane.iter_mut());
            let affine = scale.iter().zip(offset.iter());
            for (((filter, v), (scale, offset)), (z, h)) in
                state.zip(affine).zip(drive.z[start..].iter().zip(charged))
            {
                *filter = filter_beta * *filter + scale * z + offset;
                *h = *v + *filter;
                *v = beta * *h * (1.0 - output(activation, *h));
            }
        }
    }

    fn course(&self, steps: usize) -> Course {
        let len = self.span_len();
        let [filter, membrane, charged] = [len, len, steps * len].map(Aligned::zeros);
        Course { affine: self.affine(), filter, membrane, charged }
    }

    pub fn forward(&self, drive: Drive, outputs: &mut Outputs) {
        let activation = self.layer.activation;
        let mut course = self.course(drive.steps);
        specialised!(activation => for first in self.spans(drive.z.len(), drive.steps) {
            self.charge(activation, drive, first, &mut course);
            for (step, charged) in course.charged.chunks_exact(self.span_len()).enumerate() {
                outputs.set(first + step * self.layer.shape.len(), charged);
            }
        });
    }

    /// What the filter and the membrane keep.
    fn retentions(&self) -> (f32, f32) {
        let remembers = !matches!(
            self.layer.activation,
            Activation::IntegrateAndFire | Activation::Relu | Activation::Linear | Activation::Readout
        );
        (if self.layer.filtered { BETA } else { 0.0 }, if remembers { BETA } else { 0.0 })
    }

    /// Turns `gradient`, by the layer's output, into that by its current. Returns its sums, and those times `z`.
    fn through_time(
        &self,
        drive: Drive,
        spike_cost: f32,
        gradient: &mut [f32],
        mut residual: Option<Sum>,
    ) -> Totals {
        let activation = self.layer.activation;
        let len = self.span_len();
        let (filter_beta, beta) = self.retentions();
        let mut course = self.course(drive.steps);
        let mut by_filter = Aligned::<f32>::zeros(len);
        let mut by_charged = Aligned::<f32>::zeros(len);
        let mut totals = Totals::new(len, self.channels.len());
        specialised!(activation => for first in self.spans(drive.z.len(), drive.steps) {
            self.charge(activation, drive, first, &mut course);
            by_filter.fill(0.0);
            by_charged.fill(0.0);
            for (step, charged) in course.charged.chunks_exact(len).enumerate().rev() {
                let start = first + step * self.layer.shape.len();
                prefetch_all(gradient, start + len..start + 2 * len);
                let state = by_filter.iter_mut().zip(by_charged.iter_mut());
                for ((by_filter, by_h), (gradient, &h)) in state.zip(gradient[start..].iter_mut().zip(charged)) {
                    // The next step's h holds beta * h * (1 - s), through which h acts both directly and by s.
                    let slope = slope(activation, h);
                    let kept = 1.0 - output(activation, h);
                    *by_h = (*gradient + spike_cost) * slope + beta * *by_h * (kept - h * slope);
                    *by_filter = filter_beta * *by_filter + *by_h;
                    *gradient = *by_filter;
                }
                totals.add(&by_filter, &drive.z[start..]);
                if let Some(residual) = &mut residual {
                    prefetch_all(residual.values, start + len..start + 2 * len);
                    residual.add(start, &by_charged);
                }
            }
        });
        totals
    }

    /// The same sums for an instant layer. It leaves `gradient` as it is.
    fn through_instant(&self, z: &[f32], spike_cost: f32, gradient: &[f32]) -> Totals {
        let activation = self.layer.activation;
        let len = self.span_len();
        let RowAffine { scale, offset } = self.affine();
        let mut by_current = Aligned::<f32>::zeros(len);
        let mut totals = Totals::new(len, self.channels.len());
        specialised!(activation => for (gradient, z) in gradient.chunks_exact(len).zip(z.chunks_exact(len)) {
            for ((by_current, (gradient, z)), (scale, offset)) in by_current.iter_mut().zip(gradient.iter().zip(z)).zip(scale.iter().zip(offset.iter())) {
                *by_current = (gradient + spike_cost) * slope(activation, scale * z + offset);
            }
            totals.add(&by_current, z);
        });
        totals
    }

    /// Turns `gradient`, by the layer's output, into that by `z`. Writes the bias's and norm's part of `model`.
    pub fn backward(
        &self,
        drive: Drive,
        spike_cost: f32,
        gradient: &mut [f32],
        residual: Option<Sum>,
        model: &mut [f32],
    ) {
        let layer = &self.layer;
        let len = self.span_len();
        let z = drive.z;
        let mut totals = match self.is_instant {
            true => self.through_instant(z, spike_cost, gradient),
            false => self.through_time(drive, spike_cost, gradient, residual),
        };
        let [sums, products] = totals.carry();
        let count = (z.len() / layer.shape.channels) as f32;
        model[layer.bias.clone()].iter_mut().zip(sums).for_each(|(bias, &sum)| *bias = sum as f32);
        let Some(norm) = &layer.norm else { return };
        let centred = |channel: usize, affine: &Affine| {
            (products[channel] - f64::from(affine.mean) * sums[channel]) as f32
        };
        for (channel, affine) in self.channels.iter().enumerate() {
            model[norm.gain.start + channel] =
                centred(channel, affine) / (affine.variance + NORM_EPSILON).sqrt();
        }
        // dz = scale * (g - mean(g) - (z - mean) * mean(g * (z - mean)) / (variance + epsilon))
        let tilt = |channel, affine: &Affine| {
            -affine.scale * centred(channel, affine) / count / (affine.variance + NORM_EPSILON)
        };
        let shift = self.along_row(|channel, affine| {
            -affine.scale * sums[channel] as f32 / count - tilt(channel, affine) * affine.mean
        });
        let RowAffine { scale, offset } = self.affine();
        let tilt = self.along_row(tilt);
        // An instant layer's gradient has yet to pass the activation.
        let (activation, cost) =
            if self.is_instant { (layer.activation, spike_cost) } else { (Activation::Linear, 0.0) };
        let rectifies = activation == Activation::Relu;
        vectorised!(for (gradient, z) in gradient.chunks_exact_mut(len).zip(z.chunks_exact(len)) {
            let factors = scale.iter().zip(offset.iter()).zip(tilt.iter().zip(shift.iter()));
            for ((gradient, z), ((scale, offset), (tilt, shift))) in gradient.iter_mut().zip(z).zip(factors) {
                // A product, since AVX2 would otherwise get a branch for each value.
                let passes = f32::from(!rectifies | (scale * z + offset > 0.0));
                *gradient = scale * (passes * (*gradient + cost)) + tilt * z + shift;
            }
        });
    }
}

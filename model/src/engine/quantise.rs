//! Float weights to the integers that the engine adds. The result is the same on every processor.
//!
//! Each channel has its own unit, chosen so that no pattern of input can overflow a sum: the positive weights
//! of a channel together fit 16 bits, and so do the negative ones. Membranes saturate.

use super::scatter::WEIGHT_LIMIT;
use crate::net::{Layer, LayerInput, THRESHOLD};

/// A module's input is fixed point with this many fractional bits, so it saturates at +-128.
pub(super) const INPUT_BITS: u32 = 8;
/// The most units in a threshold, which leaves a membrane room for +-64 thresholds.
const FINEST_THRESHOLD: f32 = 512.0;
/// 65,535 times the largest input fits 31 bits.
const INPUT_WEIGHT_SUM: f32 = 65_000.0;
const MAX_SHIFT: u32 = 16;

pub(super) struct IntegerLayer {
    /// For each source, in the order of `Source::weights`. A spiking convolution's fit 7 bits.
    pub weights: Vec<Vec<i16>>,
    pub bias: Vec<i16>,
    pub threshold: Vec<i16>,
    /// A readout's current is `sum * unit + offset`.
    pub unit: Vec<f32>,
    pub offset: Vec<f32>,
    /// A layer on the module's input sums in 32 bits, then shifts right by this with rounding.
    pub shift: u32,
}

/// Rounds to the nearest integer and saturates. Unlike `f32::round`, it vectorises everywhere.
#[inline(always)]
pub(super) fn to_i16(value: f32) -> i16 {
    const ROUND: f32 = 12_582_912.0;
    (value.clamp(-32767.0, 32767.0) + ROUND).to_bits() as i16
}

#[derive(Clone, Copy, Default)]
struct Extent {
    largest: f32,
    positive: f32,
    negative: f32,
}

impl IntegerLayer {
    pub fn new(layer: &Layer, weights: &[f32]) -> Self {
        let channels = layer.shape.channels;
        let (gains, offset): (Vec<f32>, Vec<f32>) =
            (0..channels).map(|channel| layer.folded(weights, channel)).unzip();
        let rows =
            || layer.sources.iter().flat_map(|source| weights[source.weights.clone()].chunks_exact(channels));
        let mut extents = vec![Extent::default(); channels];
        for row in rows() {
            for ((extent, weight), gain) in extents.iter_mut().zip(row).zip(&gains) {
                let weight = weight * gain;
                extent.largest = extent.largest.max(weight.abs());
                extent.positive += weight.max(0.0);
                extent.negative -= weight.min(0.0);
            }
        }

        // The largest factor that each channel's weights can take. Rounding at most doubles a weight and adds
        // at most a half to it; the second margin is the tighter one unless the layer is enormous.
        let analog = layer.sources[0].input == LayerInput::Module;
        let room = |limit: f32| (limit - 0.5 * rows().count() as f32).max(0.5 * limit) * 0.999;
        let input_room = room(INPUT_WEIGHT_SUM);
        let spike_room = room(32767.0);
        let largest = if layer.convolves && layer.fires() && !analog { WEIGHT_LIMIT.into() } else { 32767.0 };
        let limits = extents.iter().map(|extent| {
            let by_sum = match analog {
                true => input_room / (extent.positive + extent.negative),
                false => spike_room / extent.positive.max(extent.negative),
            };
            by_sum.min(largest / extent.largest).min(1e9)
        });
        let limits: Vec<f32> = limits.collect();
        let tightest = limits.iter().copied().fold(f32::INFINITY, f32::min);
        let extra = |shift: u32| if analog { 2f32.powi(shift as i32 - INPUT_BITS as i32) } else { 1.0 };
        let shift = (1..=MAX_SHIFT).rfind(|&shift| FINEST_THRESHOLD * extra(shift) <= tightest).unwrap_or(1);

        // Units per 1.0 of current. A whole number makes the threshold exact.
        let scales = limits.iter().zip(&offset).map(|(limit, bias)| {
            if !layer.fires() {
                return *limit;
            }
            let scale = (limit / extra(shift)).min(FINEST_THRESHOLD).min(16384.0 / bias.abs());
            if scale >= 1.0 { scale.floor() } else { scale }
        });
        let scales: Vec<f32> = scales.map(|scale| scale.max(f32::MIN_POSITIVE)).collect();
        let factors: Vec<f32> =
            scales.iter().zip(&gains).map(|(scale, gain)| scale * gain * extra(shift)).collect();
        let integers = |weights: &[f32]| {
            let mut integers = Vec::with_capacity(weights.len());
            for row in weights.chunks_exact(channels) {
                integers.extend(row.iter().zip(&factors).map(|(weight, factor)| to_i16(weight * factor)));
            }
            integers
        };
        Self {
            weights: layer.sources.iter().map(|source| integers(&weights[source.weights.clone()])).collect(),
            bias: scales.iter().zip(&offset).map(|(scale, bias)| to_i16(scale * bias)).collect(),
            threshold: scales.iter().map(|scale| to_i16(scale * THRESHOLD).max(1)).collect(),
            unit: scales.iter().map(|scale| scale.recip()).collect(),
            offset,
            shift,
        }
    }
}

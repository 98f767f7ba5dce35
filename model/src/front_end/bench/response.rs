//! What a measured camera's counts leave out of the level.
//!
//! A refractory time, noise events that reset a pixel, and unequal thresholds lose part of a change for good. A slow
//! photoreceptor and a busy readout only delay it. Cameras differ too much for one formula, so each of the two is a
//! sum of the terms below, every one times a cubic in the level, with factors that training fits.

use fearless_simd::f32x16;
use fearless_simd::prelude::*;
use serde::{Deserialize, Serialize};

const TERMS: usize = 12;
const POWERS: usize = 4;
/// Beyond this share of the usual peak, levels and counts have no further effect.
const MOST: f32 = 1.4;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MeasuredResponse {
    /// The level at the top of a usual blob.
    pub peak: f32,
    /// For a moving target, `MOVING_FACTORS` for the two sums. For a still one, the weights of the levels at evenly
    /// spaced times of a segment, whose sum is its image.
    pub factors: Vec<f32>,
}

/// What sixteen cells did in a bin.
pub(in crate::front_end) struct Activity<S: Simd> {
    pub on: f32x16<S>,
    pub off: f32x16<S>,
    /// ON minus OFF in the bin before.
    pub earlier: f32x16<S>,
    /// The level before the bin, and the lag of an ideal pixel after it.
    pub level: f32x16<S>,
    pub lag: f32x16<S>,
    /// The mean count in all cells, which is what the readout has to carry, in this bin and the one before.
    pub load: f32,
    pub earlier_load: f32,
    /// The count of one event in each pixel of a cell.
    pub unit: f32,
}

pub(in crate::front_end) struct Missed<S: Simd> {
    pub lost: f32x16<S>,
    pub delayed: f32x16<S>,
}

impl MeasuredResponse {
    pub const MOVING_FACTORS: usize = 2 * TERMS * POWERS;

    #[inline(always)]
    pub(in crate::front_end) fn missed<S: Simd>(&self, simd: S, activity: Activity<S>) -> Missed<S> {
        let Activity { level, lag, load, earlier_load, unit, .. } = activity;
        let size = self.peak.abs();
        let on = (activity.on / size).min(MOST);
        let off = (activity.off / size).min(MOST);
        let earlier = (activity.earlier / size).min(MOST).max(-MOST);
        let half_event = 0.5 * unit / size;
        let terms: [f32x16<S>; TERMS] = [
            on,
            off,
            on * on,
            off * off,
            on * on * on,
            on / (on + half_event) * half_event,
            off / (off + half_event) * half_event,
            lag / size,
            earlier * 0.25,
            (on - off) * (load / size).min(MOST),
            (on - off) * (earlier_load / size).min(MOST),
            f32x16::splat(simd, 0.02),
        ];
        let change = activity.on - activity.off;
        let (lost, delayed) = self.factors.split_at(TERMS * POWERS);
        Missed {
            lost: self.sum(simd, &terms, lost, level + change * 0.5),
            delayed: self.sum(simd, &terms, delayed, level + change),
        }
    }

    #[inline(always)]
    fn sum<S: Simd>(
        &self,
        simd: S,
        terms: &[f32x16<S>; TERMS],
        factors: &[f32],
        level: f32x16<S>,
    ) -> f32x16<S> {
        let x = (level / self.peak).max(0.0).min(MOST) * 2.0 - 1.0;
        let mut sum = f32x16::splat(simd, 0.0);
        for factors in factors.as_chunks::<TERMS>().0.iter().rev() {
            sum *= x;
            for (term, factor) in terms.iter().zip(factors) {
                sum += *term * *factor;
            }
        }
        sum * self.peak.abs()
    }

    /// The weight of a still target's level at a step, of so many in a segment.
    pub(in crate::front_end) fn weight_at(&self, step: usize, steps: usize) -> f32 {
        let knots = self.factors.len();
        if step < steps && knots > 0 {
            self.factors[step * knots / steps] * knots as f32 / steps as f32
        } else {
            0.0
        }
    }
}

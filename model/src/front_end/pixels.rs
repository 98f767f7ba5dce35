//! From counts of events to changes of the log light.
//!
//! ON minus OFF is that change only for an ideal pixel. A real one trails the light by half a threshold on average,
//! has unequal thresholds, and misses what passes in its refractory time.

use fearless_simd::f32x16;
use fearless_simd::prelude::*;
use serde::{Deserialize, Serialize};

/// Bounds the exponent of the refractory loss.
const MAX_EXPONENT: f32 = 3.0;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PixelTuning {
    /// How far a pixel's last event trails the light, in thresholds.
    pub lag: f32,
    /// With fewer events than this for each pixel, a cell's direction of change is in doubt.
    pub few_events: f32,
    /// With fewer than this for each pixel of the whole image, the light has not changed, and the lag stays.
    pub noise_events: f32,
}

impl Default for PixelTuning {
    fn default() -> Self {
        Self { lag: 0.47, few_events: 1.0 / 16.0, noise_events: 0.01 }
    }
}

/// What all of a camera's pixels share.
#[derive(Clone, Copy, Debug, Default)]
pub struct Response {
    /// By which share the ON threshold exceeds the OFF threshold.
    pub imbalance: f32,
    /// The refractory time, as a share of the pixel's time constant.
    pub refractory: f32,
}

/// A bin's change of level, and its derivatives by the response.
pub(super) struct Change<S: Simd> {
    pub level: f32x16<S>,
    /// The same with OFF counted as positive.
    pub traffic: f32x16<S>,
    pub by_imbalance: f32x16<S>,
    pub by_refractory: f32x16<S>,
}

/// With a refractory time `r`, `n` events mean a change of `(exp(r n) - 1) / r` thresholds. Returns that, and its
/// derivative by `r`.
#[inline(always)]
fn without_loss<S: Simd>(count: f32x16<S>, refractory_per_count: f32) -> [f32x16<S>; 2] {
    let x = (count * refractory_per_count).min(MAX_EXPONENT);
    let factor = (((x * (1.0 / 120.0) + 1.0 / 24.0) * x + 1.0 / 6.0) * x + 0.5) * x + 1.0;
    let slope = ((x * (1.0 / 30.0) + 0.125) * x + 1.0 / 3.0) * x + 0.5;
    [count * factor, count * count * slope]
}

impl Response {
    /// `unit` is the count of one event in each pixel of a cell.
    #[inline(always)]
    pub(super) fn change<S: Simd>(self, unit: f32, on: f32x16<S>, off: f32x16<S>) -> Change<S> {
        let [up, up_slope] = without_loss(on, self.refractory / unit);
        let [down, down_slope] = without_loss(off, self.refractory / unit);
        let ratio = 1.0 + self.imbalance;
        Change {
            level: up * ratio - down,
            traffic: up * ratio + down,
            // `up` itself differs from this only by the level, which is a change of scale.
            by_imbalance: down,
            by_refractory: (up_slope * ratio - down_slope) * unit.recip(),
        }
    }
}

//! Finds the pixels that fire without light.

use serde::{Deserialize, Serialize};

use crate::recipe::Size;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HotPixel {
    pub x: u16,
    pub y: u16,
    pub rate_hz: f64,
}

/// A pixel is hot if it fires at `min_rate_hz` or more, and `factor` times as often as the median pixel.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HotPixelRule {
    pub min_rate_hz: f64,
    pub factor: f64,
}

impl Default for HotPixelRule {
    fn default() -> Self {
        Self { min_rate_hz: 10.0, factor: 10.0 }
    }
}

impl HotPixelRule {
    /// The hot pixels, hottest first, from `[y][x][polarity]` counts taken over `duration_us`.
    ///
    /// The median counts as at least one event, so that a short look does not call chance events hot.
    pub fn find(self, sensor: Size, counts: &[u32], duration_us: u64) -> Vec<HotPixel> {
        let totals = || counts.as_chunks().0.iter().map(|&[off, on]| off.saturating_add(on));
        let mut ranked: Vec<u32> = totals().collect();
        if ranked.is_empty() || duration_us == 0 {
            return Vec::new();
        }
        let middle = ranked.len() / 2;
        let median = (*ranked.select_nth_unstable(middle).1).max(1);
        let seconds = duration_us as f64 / 1e6;
        let least = (self.factor * f64::from(median)).max(self.min_rate_hz * seconds);
        let width = usize::from(sensor.width);
        let mut hot: Vec<HotPixel> = (totals().map(f64::from).enumerate())
            .filter(|&(_, total)| total >= least)
            .map(|(i, total)| HotPixel {
                x: (i % width) as u16,
                y: (i / width) as u16,
                rate_hz: total / seconds,
            })
            .collect();
        hot.sort_by(|a, b| b.rate_hz.total_cmp(&a.rate_hz));
        hot
    }
}

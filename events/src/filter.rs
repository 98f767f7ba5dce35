//! The noise filters. Each sees, in stream order, the events that the one before it kept.
//!
//! Addresses here count from the region's corner. Times are the sensor's plus a shift that starts large
//! and grows whenever the clock breaks, so a stored time of 0 means "never" and nothing needs clearing.

use crate::event::{BatchBuffer, address};
use crate::recipe::{AntiFlicker, Contrast, Recipe};

/// Longer than any threshold.
const LONG_AGO_US: u64 = 1 << 27;
/// Leaves room below for a clock that creeps backwards.
const START_US: u64 = 1 << 44;

#[derive(Debug)]
pub struct FilterChain {
    width: usize,
    hot: Option<Vec<bool>>,
    activity: Option<Activity>,
    contrast: Option<(Contrast, Vec<Burst>)>,
    flicker: Option<(Band, Vec<Cycle>)>,
    /// Added, with wrapping, to the sensor's time.
    shift_us: u64,
    /// Later than any shifted time so far.
    horizon_us: u64,
}

impl FilterChain {
    pub fn new(recipe: &Recipe) -> Self {
        let (region, filters) = (recipe.region, &recipe.filters);
        let (width, pixels) = (usize::from(region.width), region.size().area());
        let hot = (!filters.hot_pixels.is_empty()).then(|| {
            let mut hot = touched(false, pixels);
            for &[x, y] in filters.hot_pixels.iter().filter(|&&[x, y]| region.contains(x, y)) {
                hot[usize::from(y - region.y) * width + usize::from(x - region.x)] = true;
            }
            hot
        });
        let bordered = (width + 2) * (usize::from(region.height) + 2);
        Self {
            width,
            hot,
            activity: filters
                .activity_us
                .map(|us| Activity { threshold_us: us.into(), last_us: touched(0, bordered) }),
            contrast: filters.contrast.map(|rule| (rule, touched(Burst(0), pixels))),
            flicker: filters.anti_flicker.map(|rule| (Band::new(rule), touched(Cycle(0), pixels))),
            shift_us: START_US,
            horizon_us: START_US,
        }
    }

    /// Forgets every earlier event. The sensor's clock goes on from `t_us`.
    pub fn forget(&mut self, t_us: u64) {
        self.horizon_us += LONG_AGO_US;
        self.shift_us = self.horizon_us.wrapping_sub(t_us);
    }

    /// Drops from `events` those that a filter rejects.
    #[inline(always)]
    pub fn apply(&mut self, base_us: u64, events: &mut BatchBuffer) {
        let width = self.width;
        let pixel = |packed: u32| address::y(packed) as usize * width + address::x(packed) as usize;
        let base_us = base_us.wrapping_add(self.shift_us);
        let time = |offset_us: u32| base_us.wrapping_add(offset_us.into());
        self.horizon_us = self.horizon_us.max(time(1 << 25));
        if let Some(hot) = &self.hot {
            events.retain(|_, packed| !hot[pixel(packed)]);
        }
        if let Some(activity) = &mut self.activity {
            events.retain(|offset_us, packed| activity.keeps(time(offset_us), packed, width + 2));
        }
        if let Some((rule, bursts)) = &mut self.contrast {
            events.retain(|offset_us, packed| {
                bursts[pixel(packed)].keeps(*rule, time(offset_us), address::polarity(packed))
            });
        }
        if let Some((band, cycles)) = &mut self.flicker {
            events.retain(|offset_us, packed| {
                cycles[pixel(packed)].keeps(*band, time(offset_us), address::polarity(packed))
            });
        }
    }
}

/// A table whose pages are mapped now, rather than by the thread that must not wait.
pub(crate) fn touched<T: Clone>(value: T, len: usize) -> Vec<T> {
    let mut table = Vec::with_capacity(len);
    table.resize(len, std::hint::black_box(value));
    table
}

#[derive(Debug)]
struct Activity {
    threshold_us: u64,
    /// Each pixel's last event, kept or not, with a border of one pixel all round.
    last_us: Vec<u64>,
}

impl Activity {
    #[inline(always)]
    fn keeps(&mut self, t_us: u64, packed: u32, stride: usize) -> bool {
        let corner = address::y(packed) as usize * stride + address::x(packed) as usize;
        let row = |row: usize| &self.last_us[corner + row * stride..][..3];
        let (above, level, below) = (row(0), row(1), row(2));
        let left = above[0].max(level[0]).max(below[0]);
        let right = above[2].max(level[2]).max(below[2]);
        let latest_us = left.max(right).max(above[1].max(below[1]));
        self.last_us[corner + stride + 1] = t_us;
        latest_us + self.threshold_us >= t_us
    }
}

/// A pixel's last event: its time above bit 1, whether it continued a burst in bit 1, its polarity in bit 0.
#[derive(Clone, Copy, Debug)]
struct Burst(u64);

impl Burst {
    #[inline(always)]
    fn keeps(&mut self, rule: Contrast, t_us: u64, polarity: u32) -> bool {
        let (last_us, continued, last_polarity) = (self.0 >> 2, self.0 & 2 != 0, self.0 as u32 & 1);
        let continues = (polarity == last_polarity) & (last_us + u64::from(rule.threshold_us) >= t_us);
        self.0 = t_us << 2 | u64::from(continues) << 1 | u64::from(polarity);
        continues & !(rule.cut_trail & continued)
    }
}

/// The whole numbers of microseconds whose frequency lies in the band.
#[derive(Clone, Copy, Debug)]
struct Band {
    shortest_us: u64,
    longest_us: u64,
    periods: u64,
}

impl Band {
    fn new(rule: AntiFlicker) -> Self {
        Self {
            shortest_us: 1_000_000_u64.div_ceil(rule.max_hz.into()),
            longest_us: 1_000_000 / u64::from(rule.min_hz),
            periods: rule.periods.into(),
        }
    }
}

/// A pixel's flicker: the start of its last cycle above bit 7, its run of periods in the band in bits 7-1,
/// and whether its last event was ON in bit 0.
#[derive(Clone, Copy, Debug)]
struct Cycle(u64);

impl Cycle {
    #[inline(always)]
    fn keeps(&mut self, band: Band, t_us: u64, polarity: u32) -> bool {
        use std::hint::select_unpredictable as select;
        let (start_us, run, was_on) = (self.0 >> 8, self.0 >> 1 & 0x7F, self.0 & 1 == 1);
        let age_us = t_us.saturating_sub(start_us);
        let starts = (polarity == 1) & !was_on;
        let in_band = (age_us >= band.shortest_us) & (age_us <= band.longest_us);
        let run = select(starts, select(in_band, (run + 1).min(band.periods), 0), run);
        self.0 = select(starts, t_us, start_us) << 8 | run << 1 | u64::from(polarity);
        (run < band.periods) | (age_us > band.longest_us)
    }
}

//! The noise filters. Each sees, in stream order, the events that the one before it kept.
//!
//! Addresses here count from the region's corner. Times are the sensor's plus a shift that starts large
//! and grows whenever the clock breaks, so a stored time of 0 means "never" and nothing needs clearing.

use std::hint::{black_box, select_unpredictable as select};

use fearless_simd::{Level, dispatch};

use crate::event::{BatchBuffer, address};
use crate::recipe::{AntiFlicker, Contrast, Recipe};

/// Longer than any threshold.
const LONG_AGO_US: u64 = 1 << 27;
/// Leaves room below for a clock that creeps backwards.
const START_US: u64 = 1 << 44;
/// Tables up to this size stay in a core's own cache.
const CACHED_BYTES: usize = 256 << 10;

#[derive(Debug)]
pub struct FilterChain {
    width: usize,
    hot: Option<Vec<bool>>,
    /// The threshold, and each pixel's last event, kept or not, with a border of one pixel all round.
    activity: Option<(u64, Vec<u64>)>,
    contrast: Option<(Contrast, Vec<u64>)>,
    flicker: Option<(Band, Vec<u64>)>,
    /// Added, with wrapping, to the sensor's time.
    shift_us: u64,
    /// Later than any shifted time so far.
    horizon_us: u64,
}

impl FilterChain {
    pub fn new(recipe: &Recipe) -> Self {
        let region = recipe.region;
        let filters = &recipe.filters;
        let width = usize::from(region.width);
        let pixels = region.size().area();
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
            activity: filters.activity_us.map(|us| (us.into(), touched(0, bordered))),
            contrast: filters.contrast.map(|rule| (rule, touched(0, pixels))),
            flicker: filters.anti_flicker.map(|rule| (Band::new(rule), touched(0, pixels))),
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
    pub fn apply(&mut self, level: Level, base_us: u64, events: &mut BatchBuffer) {
        let width = self.width;
        let pixel = move |packed: u32| address::y(packed) as usize * width + address::x(packed) as usize;
        let base_us = base_us.wrapping_add(self.shift_us);
        let time = move |offset_us: u32| base_us.wrapping_add(offset_us.into());
        self.horizon_us = self.horizon_us.max(time(1 << 25));
        if let Some(hot) = self.hot.as_deref() {
            retain(level, events, move |_, packed| !hot[pixel(packed)]);
        }
        if let Some((threshold_us, last_us)) = &mut self.activity {
            let threshold_us = *threshold_us;
            let last_us = &mut last_us[..];
            let stride = width + 2;
            let corner =
                move |packed: u32| address::y(packed) as usize * stride + address::x(packed) as usize;
            for row in 0..3 {
                fetch(last_us, events, |packed| corner(packed) + row * stride + 1);
            }
            retain(level, events, move |offset_us, packed| {
                let around = &mut last_us[corner(packed)..][..2 * stride + 3];
                latest_neighbour_us(around, stride, time(offset_us)) + threshold_us >= time(offset_us)
            });
        }
        if let Some((rule, bursts)) = &mut self.contrast {
            let rule = *rule;
            let bursts = &mut bursts[..];
            fetch(bursts, events, pixel);
            retain(level, events, move |offset_us, packed| {
                continues_burst(&mut bursts[pixel(packed)], rule, time(offset_us), address::polarity(packed))
            });
        }
        if let Some((band, cycles)) = &mut self.flicker {
            let band = *band;
            let cycles = &mut cycles[..];
            fetch(cycles, events, pixel);
            retain(level, events, move |offset_us, packed| {
                is_steady(&mut cycles[pixel(packed)], band, time(offset_us), address::polarity(packed))
            });
        }
    }
}

/// Judges all events before it moves any, so that no look-up waits for the verdict on the one before.
#[inline(never)]
fn retain(level: Level, events: &mut BatchBuffer, mut keep: impl FnMut(u32, u32) -> bool) {
    let mut verdicts = [0; BatchBuffer::CAPACITY];
    let all = events.offsets_us.iter().zip(&events.addresses);
    for (verdict, (&offset_us, &packed)) in verdicts[..events.len].iter_mut().zip(all) {
        *verdict = keep(offset_us, packed).into();
    }
    compact(level, events, &verdicts);
}

fn compact(level: Level, events: &mut BatchBuffer, verdicts: &[u8; BatchBuffer::CAPACITY]) {
    dispatch!(level, simd => events.retain(simd, verdicts));
}

/// Brings the events' entries of a large table into the cache. So short a loop has many misses in flight.
#[inline(always)]
fn fetch(table: &[u64], events: &BatchBuffer, index: impl Fn(u32) -> usize) {
    if size_of_val(table) > CACHED_BYTES {
        black_box(events.addresses[..events.len].iter().fold(0, |bits, &packed| bits | table[index(packed)]));
    }
}

/// A table whose pages are mapped now, rather than by the thread that must not wait.
pub(crate) fn touched<T: Clone>(value: T, len: usize) -> Vec<T> {
    let mut table = Vec::with_capacity(len);
    table.resize(len, black_box(value));
    table
}

/// Notes an event at the centre of three rows of three pixels, and gives the latest time of the other eight.
#[inline(always)]
fn latest_neighbour_us(around: &mut [u64], stride: usize, t_us: u64) -> u64 {
    let row = |row: usize| &around[row * stride..][..3];
    let above = row(0);
    let level = row(1);
    let below = row(2);
    let left = above[0].max(level[0]).max(below[0]);
    let right = above[2].max(level[2]).max(below[2]);
    let latest_us = left.max(right).max(above[1].max(below[1]));
    around[stride + 1] = t_us;
    latest_us
}

/// `last` is the pixel's last event: its time from bit 2, whether it continued a burst, and its polarity.
#[inline(always)]
fn continues_burst(last: &mut u64, rule: Contrast, t_us: u64, polarity: u32) -> bool {
    let last_us = *last >> 2;
    let continued = *last & 2 != 0;
    let last_polarity = *last as u32 & 1;
    let continues = (polarity == last_polarity) & (last_us + u64::from(rule.threshold_us) >= t_us);
    *last = t_us << 2 | u64::from(continues) << 1 | u64::from(polarity);
    continues & !(rule.cut_trail & continued)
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

/// `cycle` is the pixel's flicker: the start of its last cycle from bit 8, its run of periods in the band
/// in bits 7-1, and whether its last event was ON.
#[inline(always)]
fn is_steady(cycle: &mut u64, band: Band, t_us: u64, polarity: u32) -> bool {
    let start_us = *cycle >> 8;
    let run = *cycle >> 1 & 0x7F;
    let was_on = *cycle & 1 == 1;
    let age_us = t_us.saturating_sub(start_us);
    let starts = (polarity == 1) & !was_on;
    let in_band = (age_us >= band.shortest_us) & (age_us <= band.longest_us);
    let run = select(starts, select(in_band, (run + 1).min(band.periods), 0), run);
    *cycle = select(starts, t_us, start_us) << 8 | run << 1 | u64::from(polarity);
    (run < band.periods) | (age_us > band.longest_us)
}

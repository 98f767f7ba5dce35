//! When a target is on show, by the events alone.
//!
//! ON minus OFF events, summed over the sensor and over time, follow the light: the sum moves one way as a target
//! appears, stays while the target moves, and comes back as it goes.

use crate::event::Batch;

const SLOT_US: u64 = 250;
const MAX_SLOTS: usize = 1 << 17;
/// A target's coming and going is at least this share of the events of its cycle.
const MIN_SWING: f64 = 0.02;

/// Running sums of events, from some time on.
#[derive(Debug)]
pub(crate) struct Light {
    start_us: u64,
    /// By the end of each slot.
    sums: Vec<Sums>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Sums {
    net: i64,
    events: u64,
}

impl Light {
    pub fn new(start_us: u64) -> Self {
        Self { start_us, sums: Vec::new() }
    }

    pub fn add(&mut self, mut batch: Batch<'_>) {
        while let Some(t_us) = batch.first_us() {
            let slot = t_us.saturating_sub(self.start_us) / SLOT_US;
            if slot >= MAX_SLOTS as u64 {
                return;
            }
            let part;
            (part, batch, _) = batch.split_before(self.start_us + (slot + 1) * SLOT_US);
            let before = self.sums.last().copied().unwrap_or_default();
            self.sums.resize(self.sums.len().max(slot as usize + 1), before);
            if let Some(sums) = self.sums.last_mut() {
                sums.net += 2 * part.on_count() as i64 - part.len() as i64;
                sums.events += part.len() as u64;
            }
        }
    }

    fn at(&self, t_us: u64) -> Sums {
        let slots = (t_us.saturating_sub(self.start_us) / SLOT_US).min(self.sums.len() as u64) as usize;
        self.sums[..slots].last().copied().unwrap_or_default()
    }

    /// By how much the light rises between two times.
    pub fn rise(&self, from_us: u64, to_us: u64) -> f64 {
        (self.at(to_us).net - self.at(from_us).net) as f64
    }

    /// In how many periods from `start_us` the light repeats, if it does so within `count` of them.
    pub fn cycle(&self, start_us: u64, period_us: u64, count: usize) -> Option<u32> {
        let rise = |index: u64| self.rise(start_us + index * period_us, start_us + (index + 1) * period_us);
        let rises: Vec<f64> = (0..count.min(4096) as u64).map(rise).collect();
        let mean = rises.iter().sum::<f64>() / rises.len() as f64;
        let correlation = |lag: usize| {
            let pairs = || rises.iter().zip(&rises[lag..]).map(|(early, late)| [early - mean, late - mean]);
            let power = |side: usize| pairs().map(|pair| pair[side].powi(2)).sum::<f64>();
            pairs().map(|[early, late]| early * late).sum::<f64>() / (power(0) * power(1)).sqrt().max(1.0)
        };
        // A fade is like itself at any short lag, so the likeness must go before it comes back.
        let mut lags = (1..=rises.len() / 2).skip_while(|&lag| correlation(lag) > 0.2);
        let first = lags.find(|&lag| correlation(lag) > 0.7)?;
        let mut rising = first..rises.len() / 2;
        let peak = rising.find(|&lag| correlation(lag + 1) <= correlation(lag)).unwrap_or(rises.len() / 2);
        Some(peak as u32)
    }

    /// How long after these starts, in cycles of `cycle_us`, the target goes. `None` unless it does so clearly.
    pub fn shown_us(&self, starts_us: &[u64], cycle_us: u64) -> Option<u64> {
        let slots = (cycle_us / SLOT_US).min(MAX_SLOTS as u64);
        let risen =
            |after_us: u64| starts_us.iter().map(|&t_us| self.rise(t_us, t_us + after_us)).sum::<f64>();
        // Leak events and unequal thresholds add a slope.
        let drift = risen(slots * SLOT_US) / slots as f64;
        let levels: Vec<f64> = (0..slots).map(|slot| risen(slot * SLOT_US) - drift * slot as f64).collect();
        let peak = levels.iter().copied().max_by(|a, b| a.abs().total_cmp(&b.abs()))?;
        let events = starts_us.iter().map(|&t_us| self.at(t_us + cycle_us).events - self.at(t_us).events);
        if peak.abs() <= MIN_SWING * events.sum::<u64>() as f64 {
            return None;
        }
        let last = levels.iter().rposition(|level| level / peak > 0.5)?;
        let reach = levels.len().div_ceil(16);
        let fall = levels[last.saturating_sub(reach)] - levels.get(last + reach).unwrap_or(&0.0);
        (fall / peak > 0.4).then_some(last as u64 * SLOT_US)
    }
}

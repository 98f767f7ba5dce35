//! When a display's frames come, from the burst of events that each new frame sets off.

use goldeye_events::Recipe;
use goldeye_numerics::quantile;

/// The histogram that [`find`] takes has this many slots of this length.
pub const SLOT_US: u32 = 20;
pub const SLOTS: usize = 1 << 20;
/// Bounds the work of the autocorrelation. Longer gates get longer slots.
const MAX_SLOTS: usize = 1 << 14;
/// A Gen3 pixel answers about this long after the light has changed.
const LATENCY_US: f64 = 250.0;
/// The square root of a Poisson count varies by a half, so a difference of two by 0.7. This is 3.5 times that.
const NOISE: f64 = 2.5;

/// If this share of the events has both polarities at once, the target moves.
const MOVING_SHARE: f64 = 0.5;

/// Even steps that start some time after the opening edge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Clock {
    pub delay_us: u32,
    pub period_us: u32,
}

impl Clock {
    /// A recipe's bins.
    pub fn of(recipe: &Recipe) -> Self {
        Self { delay_us: recipe.delay_us, period_us: recipe.bin_us }
    }

    fn after_us(self, steps: usize) -> i64 {
        i64::from(self.delay_us) + steps as i64 * i64::from(self.period_us)
    }

    /// This clock, with each value that cannot be told from that of `other` replaced by it.
    pub fn snapped_to(self, other: Self) -> Self {
        // Bins may start a little before their frame, but hardly after it: the burst is at the start.
        let early_us = i64::from(self.delay_us) - i64::from(other.delay_us);
        let same_delay = (-150..=i64::from(self.period_us / 20)).contains(&early_us);
        let same_period = self.period_us.abs_diff(other.period_us) <= self.period_us / 2000;
        Self {
            delay_us: if same_delay { other.delay_us } else { self.delay_us },
            period_us: if same_period { other.period_us } else { self.period_us },
        }
    }

    /// For each of the `bins` that the `rows` frames of this clock last for, the frame on show at its end.
    pub fn frames_of(self, bins: Self, rows: usize) -> impl Iterator<Item = usize> {
        // A frame that has only just begun has made no events yet.
        let margin_us = i64::from(self.period_us.min(bins.period_us) / 10);
        let last_start_us = self.after_us(rows) - i64::from(bins.period_us / 2);
        (0..).take_while(move |&step| rows > 0 && bins.after_us(step) <= last_start_us).map(move |step| {
            let shown_us = (bins.after_us(step + 1) - margin_us - self.after_us(0)).max(0);
            ((shown_us / i64::from(self.period_us)) as usize).min(rows - 1)
        })
    }
}

/// The clock of the labels' `rows`, in gates of `gate_us`. They follow the display's `frames`, unless they are one
/// for each of the `bins` and those differ. With no frames to go by they fill the gate.
pub fn of_rows(frames: Option<Clock>, bins: Clock, rows: usize, gate_us: i64) -> Clock {
    let fills = |clock: Clock| (clock.after_us(rows) - gate_us).abs() < i64::from(clock.period_us);
    match frames {
        Some(frames) if rows == 0 || fills(frames) || !fills(bins) => frames.snapped_to(bins),
        None if rows > 0 && !fills(bins) => {
            let period_us = (gate_us - i64::from(bins.delay_us)) / rows as i64;
            u32::try_from(period_us)
                .ok()
                .filter(|&us| us >= 10)
                .map_or(bins, |period_us| Clock { period_us, ..bins })
        }
        _ => bins,
    }
}

/// By how much the rate jumps at each slot, from the `width` slots before it to those after, in units that give
/// every rate the same noise.
fn rises(counts: &[f64], width: usize) -> Option<Vec<f64>> {
    let roots: Vec<f64> = counts.windows(width).map(|window| window.iter().sum::<f64>().sqrt()).collect();
    let quiet = quantile(roots.iter().copied(), 0.05)?;
    let before = |slot: usize| slot.checked_sub(width).map_or(quiet, |slot| roots[slot]);
    Some((0..roots.len()).map(|slot| (roots[slot] - before(slot) - NOISE).max(0.0)).collect())
}

/// How many slots lie from the first activity to the last. The edges may be far outside of that.
fn busy_slots(counts: &[f64]) -> usize {
    let width = counts.len().div_ceil(256).max(1);
    let roots: Vec<f64> =
        counts.chunks_exact(width).map(|window| window.iter().sum::<f64>().sqrt()).collect();
    let quiet = quantile(roots.iter().copied(), 0.05).unwrap_or(0.0);
    let busy = |root: &f64| *root > quiet + 2.0 * NOISE;
    let ends = roots.iter().position(busy).zip(roots.iter().rposition(busy));
    ends.map_or(counts.len(), |(first, last)| (last + 1 - first) * width)
}

/// The slot of each tooth of a comb, and which teeth catch a rise.
fn bursts(rises: &[f64], phase: usize, period: f64) -> (Vec<usize>, Vec<usize>) {
    let teeth: Vec<usize> = teeth(phase, period, rises.len()).collect();
    let bursts = (0..teeth.len()).filter(|&tooth| rises[teeth[tooth]] > 0.0).collect();
    (teeth, bursts)
}

/// Evenly spaced bursts, in slots.
struct Comb {
    /// Of the teeth that catch the most rise.
    phase: usize,
    teeth_period: f64,
    /// More exactly, and where the burst of the first tooth sets in.
    period: f64,
    foot: f64,
}

impl Comb {
    fn find(counts: &[f64], width: usize) -> Option<Self> {
        let rises = rises(counts, width)?;
        let (phase, teeth_period) = sharpest_comb(&rises, usual_lag(&rises, 3 * width)?)?;
        let (teeth, bursts) = bursts(&rises, phase, teeth_period);
        let span = bursts.last()? - bursts[0] + 1;
        if bursts.len() < 3.max(span / 2) {
            return None;
        }
        // The first burst is a target's arrival, which is far steeper than the others, and would pull the period.
        let later = &counts[teeth[bursts[0]] + teeth_period as usize / 2..];
        let period = if bursts.len() > 3 { best_fold(later, teeth_period) } else { teeth_period };
        let foot = foot(&fold(counts, period))? as f64;
        // The first tooth may lie a little to either side of the gate's start.
        let foot = foot + ((phase as f64 - foot) / period).round() * period;
        Some(Self { phase, teeth_period, period, foot })
    }
}

/// Finds the frames in `histogram`, the events by time since the opening edge, summed over segments. `rows` is the
/// number of frames that the labels list, or 0. `None` if the light does not change in even, sudden steps.
pub fn find(histogram: &[[u64; 2]], gate_us: i64, rows: usize) -> Option<Clock> {
    let histogram = &histogram[..histogram.len().min(usize::try_from(gate_us).ok()? / SLOT_US as usize)];
    let merged = histogram.len().div_ceil(MAX_SLOTS).max(1);
    let by_polarity = |slots: &[[u64; 2]]| {
        [0, 1].map(|polarity| slots.iter().map(|slot| slot[polarity]).sum::<u64>() as f64)
    };
    let slots: Vec<[f64; 2]> = histogram.chunks_exact(merged).map(by_polarity).collect();
    let counts: Vec<f64> = slots.iter().map(|[off, on]| off + on).collect();
    let slot_us = f64::from(SLOT_US) * merged as f64;
    let width = (busy_slots(&counts) / (8 * if rows == 0 { 32 } else { rows.max(8) })).max(2);

    // A blob that moves sets off both polarities at once, and a lamp that flickers one at a time. So their geometric
    // mean shows the frames alone, unless the target only fades.
    let both: Vec<f64> = slots.iter().map(|[off, on]| 2.0 * (off * on).sqrt()).collect();
    let moves = both.iter().sum::<f64>() > MOVING_SHARE * counts.iter().sum::<f64>();
    let of_motion = moves.then(|| Comb::find(&both, width)).flatten();
    let Comb { phase, teeth_period, period, foot } = of_motion.or_else(|| Comb::find(&counts, width))?;
    let rises = rises(&counts, width)?;
    let (teeth, bursts) = bursts(&rises, phase, teeth_period);
    let span = bursts.last()? - bursts[0] + 1;

    // A fade starts with bursts too faint to see, so the count of rows back from the closing edge comes first. But
    // that edge may be late, and then strong bursts lie before the count.
    let usual = quantile(bursts.iter().map(|&tooth| rises[teeth[tooth]]), 0.5)?;
    let strong = bursts.iter().copied().find(|&tooth| rises[teeth[tooth]] >= usual / 2.0)?;
    let counted = (gate_us as f64 / slot_us - foot) / period - rows as f64;
    let first = if rows > 0 && counted > -0.5 {
        strong.min((counted + 0.3).max(0.0) as usize)
    } else if rises[teeth[bursts[0]]] >= usual {
        bursts[0]
    } else {
        // With nothing to count, a fade is given time to spare: bins that start early lose nothing.
        bursts[0].saturating_sub(span.div_ceil(2))
    };

    let period_us = period * slot_us;
    let onset_us = (foot + first as f64 * period) * slot_us;
    let latency_us = LATENCY_US.min(period_us / 10.0);
    Some(Clock {
        // A faint change takes longer to reach a threshold, and bins that start early lose nothing.
        delay_us: roundest((onset_us - latency_us).max(0.0), [latency_us.max(period_us / 25.0), latency_us]),
        period_us: roundest(period_us, [0.08 * period_us / span as f64; 2]),
    })
}

/// People set round values. The rounder one is, the further off a measurement of it may be, up to `error_us` too
/// high and too low.
fn roundest(us: f64, error_us: [f64; 2]) -> u32 {
    let near = [(1000.0, 1.0), (100.0, 0.3)].into_iter().find_map(|(unit, share)| {
        let rounded = ((us + (share * error_us[1]).min(unit / 2.0)) / unit).floor() * unit;
        (us - rounded <= share * error_us[0]).then_some(rounded)
    });
    near.unwrap_or(us).round() as u32
}

/// The mean count at each whole slot of a period.
fn fold(counts: &[f64], period: f64) -> Vec<f64> {
    let mean = |phase| {
        let (sum, count) =
            teeth(phase, period, counts.len()).fold((0.0, 0), |(sum, n), slot| (sum + counts[slot], n + 1));
        sum / f64::from(count.max(1))
    };
    (0..period as usize).map(mean).collect()
}

/// The period within 3% of `rough` at which the bursts lie most exactly on one another.
fn best_fold(counts: &[f64], rough: f64) -> f64 {
    let contrast = |period: f64| {
        let folded = fold(counts, period);
        let mean = folded.iter().sum::<f64>() / period;
        folded.iter().map(|count| (count - mean).powi(2)).sum::<f64>()
    };
    let step = 0.5 * rough / counts.len() as f64;
    let reach = (0.03 * rough).min(0.5 * rough * rough / counts.len() as f64);
    let tries = (reach / step) as i32;
    let tried = (-tries..=tries)
        .map(|index| rough + f64::from(index) * step)
        .map(|period| (contrast(period), period));
    tried.max_by(|a, b| a.0.total_cmp(&b.0)).map_or(rough, |(_, period)| period)
}

/// The slot of a folded period at which its burst leaves the floor. `None` unless it comes suddenly, after quiet.
fn foot(folded: &[f64]) -> Option<usize> {
    let len = folded.len();
    let at = |slot: usize| folded[slot % len];
    let mean = |from: usize, count: usize| (from..from + count).map(at).sum::<f64>() / count as f64;
    // Counted from one period on, so that a walk back stays above 0.
    let fine = (len / 100).max(1);
    let quarter = (len / 4).max(1);
    let peak = (len..2 * len).max_by(|&a, &b| mean(a, fine).total_cmp(&mean(b, fine)))?;
    let floor = (0..len).step_by(fine).map(|from| mean(from, quarter)).fold(f64::INFINITY, f64::min);
    let before = (peak - len / 2..peak).map(|from| mean(from, fine)).fold(f64::INFINITY, f64::min).max(floor);
    let level = before + 0.04 * (mean(peak, fine) - before);
    let foot = (peak - len / 2..peak).rfind(|&from| mean(from, fine) <= level)? + fine.div_ceil(2);
    let [quiet, burst] = [foot + len - quarter, foot].map(|from| mean(from, quarter) - floor);
    let sudden = (foot..=foot + len / 8).any(|from| 2.0 * mean(from, fine) >= before + mean(peak, fine));
    (sudden && burst > 2.5 * quiet).then_some(foot % len)
}

/// The shortest lag at which the rises repeat nearly as well as at any.
fn usual_lag(rises: &[f64], shortest: usize) -> Option<usize> {
    let peaks: Vec<usize> = (0..rises.len()).filter(|&slot| rises[slot] > 0.0).collect();
    let mut correlation = vec![0.0; rises.len() / 2];
    for &slot in &peaks {
        for (sum, later) in correlation.iter_mut().zip(&rises[slot..]) {
            *sum += rises[slot] * later;
        }
    }
    let best = correlation.get(shortest..)?.iter().copied().fold(0.0, f64::max);
    let first = (shortest..correlation.len()).find(|&lag| best > 0.0 && correlation[lag] >= 0.6 * best)?;
    (first..correlation.len().min(first + shortest))
        .max_by(|&a, &b| correlation[a].total_cmp(&correlation[b]))
}

fn teeth(phase: usize, period: f64, len: usize) -> impl Iterator<Item = usize> {
    (0..)
        .map(move |tooth| phase + (f64::from(tooth) * period + 0.5) as usize)
        .take_while(move |&slot| slot < len)
}

/// The phase and the period, near `lag`, whose teeth catch the most rise.
fn sharpest_comb(rises: &[f64], lag: usize) -> Option<(usize, f64)> {
    // From one period to the next, the last tooth moves by a slot.
    let reach = 2 + lag / 50;
    let tries = (reach * rises.len() / lag) as i32;
    let periods = (-tries..=tries).map(|step| lag as f64 + reach as f64 * f64::from(step) / f64::from(tries));
    let combs = periods.flat_map(|period| (0..lag).map(move |phase| (phase, period)));
    let caught =
        |(phase, period)| (teeth(phase, period, rises.len()).map(|slot| rises[slot]).sum(), (phase, period));
    combs.map(caught).max_by(|a: &(f64, _), b| a.0.total_cmp(&b.0)).map(|(_, comb)| comb)
}

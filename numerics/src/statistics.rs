//! How far a mean over some targets may lie from the mean over all like them.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use rayon::prelude::*;

use crate::vectorised;

/// One well-mixed seed from several numbers, by SplitMix64's finaliser.
pub fn mix_seeds(parts: &[u64]) -> u64 {
    parts.iter().fold(0, |state: u64, part| {
        let z = (state ^ part).wrapping_add(0x9e37_79b9_7f4a_7c15);
        let z = (z ^ z >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ z >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ z >> 31
    })
}

/// The value that this share of the others lies below.
pub fn quantile<T: Copy + PartialOrd>(values: impl IntoIterator<Item = T>, share: f64) -> Option<T> {
    let mut values: Vec<T> = values.into_iter().collect();
    let rank = ((share * values.len() as f64) as usize).min(values.len().checked_sub(1)?);
    Some(*values.select_nth_unstable_by(rank, |a, b| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal)).1)
}

pub const RESAMPLES: usize = 2000;
/// The share of resamples beyond each end of a 95% interval, and the normal distribution's point for it.
const TAIL: f64 = 0.025;
const NORMAL_QUANTILE: f64 = 1.96;

/// A mean, and its 95% confidence interval.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    pub mean: f64,
    /// None for a single value, which says nothing about the spread.
    pub ends: Option<[f64; 2]>,
}

/// The percentile bootstrap of each column's mean, over at least one row of `width` values.
pub fn bootstrap(rows: &[f64], width: usize, seed: u64) -> Vec<Interval> {
    let count = rows.len() / width;
    let resample = |number: usize| {
        let mut rng = SmallRng::seed_from_u64(mix_seeds(&[seed, number as u64]));
        mean_of(rows, width, (0..count).map(|_| rng.random_range(0..count)))
    };
    let resamples: Vec<Vec<f64>> = (0..RESAMPLES).into_par_iter().map(resample).collect();
    let interval = |(column, mean): (usize, f64)| {
        let mut means: Vec<f64> = resamples.iter().map(|means| means[column]).collect();
        means.sort_unstable_by(f64::total_cmp);
        let beyond = (TAIL * RESAMPLES as f64) as usize;
        Interval { mean, ends: (count > 1).then(|| [means[beyond], means[RESAMPLES - 1 - beyond]]) }
    };
    mean_of(rows, width, 0..count).into_iter().enumerate().map(interval).collect()
}

fn mean_of(rows: &[f64], width: usize, chosen: impl ExactSizeIterator<Item = usize>) -> Vec<f64> {
    let (mut sums, count) = (vec![0.0; width], chosen.len() as f64);
    vectorised!(for row in chosen {
        sums.iter_mut().zip(&rows[row * width..][..width]).for_each(|(sum, value)| *sum += value);
    });
    sums.iter().map(|sum| sum / count).collect()
}

/// A running mean and variance (Welford 1962), for values that are too many to keep.
#[derive(Clone, Copy, Debug, Default)]
pub struct Moments {
    count: f64,
    mean: f64,
    squares: f64,
}

impl Moments {
    pub fn add(&mut self, value: f64) {
        let change = value - self.mean;
        self.count += 1.0;
        self.mean += change / self.count;
        self.squares += change * (value - self.mean);
    }

    /// The mean, give or take 1.96 standard errors.
    pub fn interval(&self) -> Interval {
        let Self { count, mean, squares } = *self;
        let half = NORMAL_QUANTILE * (squares / (count - 1.0) / count).sqrt();
        Interval { mean, ends: (count > 1.0).then_some([mean - half, mean + half]) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_intervals_are_those_of_a_fair_coin_and_the_seed_fixes_the_bootstrap() {
        let rows: Vec<f64> = (0..2500).flat_map(|row| [f64::from(row % 2), 7.0]).collect();
        let mut moments = Moments::default();
        rows.iter().step_by(2).for_each(|&value| moments.add(value));
        let intervals = bootstrap(&rows, 2, 1);
        // The standard error is 0.5 / sqrt(2500).
        for Interval { mean, ends } in [intervals[0], moments.interval()] {
            let [low, high] = ends.unwrap();
            assert!(
                (mean - 0.5).abs() < 1e-9 && (low - 0.4804).abs() < 0.002 && (high - 0.5196).abs() < 0.002
            );
        }
        assert_eq!(intervals[1], Interval { mean: 7.0, ends: Some([7.0; 2]) });
        assert!(intervals == bootstrap(&rows, 2, 1) && intervals != bootstrap(&rows, 2, 2));
        assert_eq!(bootstrap(&[3.0], 1, 1), [Interval { mean: 3.0, ends: None }]);
    }
}

//! How far a mean over some targets may lie from the mean over all like them.

use std::collections::BTreeMap;
use std::fmt;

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

/// Pearson's correlation of the pairs; 0 if either side does not vary.
pub fn correlation(pairs: impl Iterator<Item = (f64, f64)> + Clone) -> f64 {
    let count = pairs.clone().count() as f64;
    let mean = |term: &dyn Fn(f64, f64) -> f64| pairs.clone().map(|(a, b)| term(a, b)).sum::<f64>() / count;
    let mean_a = mean(&|a, _| a);
    let mean_b = mean(&|_, b| b);
    let spreads = (mean(&|a, _| (a - mean_a).powi(2)) * mean(&|_, b| (b - mean_b).powi(2))).sqrt();
    if spreads > 1e-15 { mean(&|a, b| (a - mean_a) * (b - mean_b)) / spreads } else { 0.0 }
}

/// Spearman's correlation: Pearson's of the ranks. Equal values share their mean rank.
pub fn rank_correlation(pairs: &[(f64, f64)]) -> f64 {
    let ranks = |values: Vec<f64>| {
        let mut sorted = values.clone();
        sorted.sort_unstable_by(f64::total_cmp);
        let rank = |value: f64| {
            (sorted.partition_point(|&other| other < value) + sorted.partition_point(|&other| other <= value))
                as f64
        };
        values.into_iter().map(rank).collect::<Vec<_>>()
    };
    let (firsts, seconds) = pairs.iter().copied().unzip();
    correlation(ranks(firsts).into_iter().zip(ranks(seconds)))
}

/// Scores are skewed, so fewer values than this are too few to tell where their mean lies.
pub const LEAST_COUNT: usize = 10;

/// A mean, and its 95% confidence interval by Student's t.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    pub mean: f64,
    /// None for fewer than [`LEAST_COUNT`] values.
    pub ends: Option<[f64; 2]>,
    pub count: usize,
}

impl Interval {
    /// Whether the whole interval is above 0. None if the values are too few to tell.
    pub fn is_positive(&self) -> Option<bool> {
        self.ends.map(|[low, _]| low > 0.0)
    }

    /// The same in another unit. `factor` is above 0.
    pub fn times(self, factor: f64) -> Self {
        Self { mean: self.mean * factor, ends: self.ends.map(|ends| ends.map(|end| end * factor)), ..self }
    }
}

/// Such as `0.712 (95%: 0.690 to 0.734)`. The precision is 3 unless the format gives one.
impl fmt::Display for Interval {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let decimals = formatter.precision().unwrap_or(3);
        write!(formatter, "{:.decimals$} ", self.mean)?;
        match self.ends {
            Some([low, high]) => write!(formatter, "(95%: {low:.decimals$} to {high:.decimals$})"),
            None => write!(formatter, "(too few to tell)"),
        }
    }
}

/// Averages each target's values, and then the targets. Another showing of a target tells nothing new of how other
/// targets would score, so it must not narrow the interval.
pub fn mean_over_targets<T: Ord>(values: impl IntoIterator<Item = (T, f64)>) -> Moments {
    let mut targets: BTreeMap<T, Moments> = BTreeMap::new();
    for (target, value) in values {
        targets.entry(target).or_default().add(value);
    }
    targets.values().map(Moments::mean).collect()
}

/// The 97.5% point of Student's t. Beyond the table it is the Cornish-Fisher series in 1 / `degrees`, good to 0.001.
fn student_t(degrees: usize) -> f64 {
    const FIRST: [f64; 5] = [12.706, 4.303, 3.182, 2.776, 2.571];
    const SERIES: [f64; 5] = [1.959_964, 2.372_272, 2.822_499, 2.555_850, 1.589_534];
    let series = || SERIES.iter().rfold(0.0, |sum, term| sum / degrees as f64 + term);
    FIRST.get(degrees - 1).copied().unwrap_or_else(series)
}

/// A running mean and variance (Welford 1962).
#[derive(Clone, Copy, Debug, Default)]
pub struct Moments {
    count: usize,
    mean: f64,
    squares: f64,
}

impl Moments {
    pub fn add(&mut self, value: f64) {
        let change = value - self.mean;
        self.count += 1;
        self.mean += change / self.count as f64;
        self.squares += change * (value - self.mean);
    }

    pub fn mean(&self) -> f64 {
        self.mean
    }

    /// None for a single value.
    pub fn standard_deviation(&self) -> Option<f64> {
        (self.count > 1).then(|| (self.squares / (self.count - 1) as f64).sqrt())
    }

    /// Half the width of the 95% interval, also where the values are so few that it holds only if they are normal.
    pub fn margin(&self) -> Option<f64> {
        self.standard_deviation()
            .map(|spread| student_t(self.count - 1) * spread / (self.count as f64).sqrt())
    }

    pub fn interval(&self) -> Interval {
        let Self { count, mean, .. } = *self;
        let margin = self.margin().filter(|_| count >= LEAST_COUNT);
        Interval { mean, ends: margin.map(|margin| [mean - margin, mean + margin]), count }
    }
}

impl FromIterator<f64> for Moments {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        let mut moments = Self::default();
        values.into_iter().for_each(|value| moments.add(value));
        moments
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    /// The values are SciPy's `stats.t.ppf(0.975, degrees)`.
    #[test]
    fn the_points_of_students_t_are_those_of_the_tables() {
        for (degrees, point) in [(2, 4.3027), (6, 2.4469), (9, 2.2622), (30, 2.0423), (1000, 1.9623)] {
            assert!((student_t(degrees) - point).abs() < 1e-3, "{degrees}");
        }
    }

    #[test]
    fn the_interval_holds_the_true_mean_19_times_in_20_however_often_a_target_is_shown() {
        let mut rng = StdRng::seed_from_u64(0);
        for showings in [1, 8] {
            let holds = |_: &u32| {
                let targets: Vec<f64> = (0..12).map(|_| rng.random()).collect();
                let values = (0..12 * showings).map(|index| (index % 12, targets[index % 12]));
                let [low, high] = mean_over_targets(values).interval().ends.unwrap();
                (low..high).contains(&0.5)
            };
            let hits = (0..2000).filter(holds).count();
            assert!((1860..1940).contains(&hits), "{hits}");
        }
        let few = mean_over_targets((0..90).map(|index| (index % 9, 0.5))).interval();
        assert_eq!((few.count, few.to_string()), (9, "0.500 (too few to tell)".into()));
    }
}

//! Which samples a run learns from, and which judge it.

use std::collections::{BTreeMap, BTreeSet};

use goldeye_model::require;
use goldeye_numerics::mix_seeds;
use goldeye_numerics::statistics::LEAST_COUNT;

use crate::error::Result;

/// A tenth is held out, within these limits. The lower one yields to a third of a small set.
const LEAST_HELD_OUT: usize = 20;
const MOST_HELD_OUT: usize = 500;

/// The indices of a data set's samples, in two ascending lists, neither of them empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HoldOut {
    pub training: Vec<usize>,
    pub held_out: Vec<usize>,
}

impl HoldOut {
    /// Holds out the last `held_out` of `count` samples, whatever they show.
    pub fn last(count: usize, held_out: usize) -> Result<Self> {
        Self::new(count, |index| index + held_out >= count)
    }

    /// Holds out whole targets, so that none is on both sides. A single target is split by sample.
    ///
    /// `targets` has a hash of each sample's target. Those with the lowest are held out, which is a random choice that
    /// does not depend on the order of showing. If a number of `samples` is asked for, the last targets are, until they
    /// have that many. Targets that a parent model `has_learnt` are passed over, unless too few others are left.
    pub fn by_target<T: Ord + Copy>(
        targets: &[T],
        samples: Option<usize>,
        has_learnt: impl Fn(T) -> bool,
    ) -> Result<Self> {
        let mut showings: BTreeMap<T, Vec<usize>> = BTreeMap::new();
        for (index, &target) in targets.iter().enumerate() {
            showings.entry(target).or_default().push(index);
        }
        if showings.len() < 2 {
            return Self::by_sample(targets.len(), samples);
        }
        let wanted = samples.unwrap_or(Self::usual_count(showings.len()));
        let mut candidates: Vec<T> = showings.keys().copied().filter(|&target| !has_learnt(target)).collect();
        if candidates.len() < wanted.min(LEAST_COUNT) {
            candidates = showings.keys().copied().collect();
        }
        if samples.is_some() {
            candidates.sort_by_key(|target| std::cmp::Reverse(showings[target].last()));
        }
        let mut chosen = BTreeSet::new();
        let mut taken = 0;
        for target in candidates {
            if taken >= wanted {
                break;
            }
            taken += if samples.is_some() { showings[&target].len() } else { 1 };
            chosen.insert(target);
        }
        Self::new(targets.len(), |index| chosen.contains(&targets[index]))
    }

    /// Holds out some samples from all over, or the last so many `samples`. That tests nothing about new targets.
    pub fn by_sample(count: usize, samples: Option<usize>) -> Result<Self> {
        match samples {
            None if count > 1 => {
                let hashes: Vec<u64> = (0..count as u64).map(|index| mix_seeds(&[index])).collect();
                Self::by_target(&hashes, None, |_| false)
            }
            _ => Self::last(count, samples.unwrap_or(1)),
        }
    }

    /// How many of `count` targets are held out by default.
    pub fn usual_count(count: usize) -> usize {
        (count / 10).clamp((count / 3).clamp(1, LEAST_HELD_OUT), MOST_HELD_OUT)
    }

    fn new(count: usize, is_held_out: impl Fn(usize) -> bool) -> Result<Self> {
        let (held_out, training): (Vec<usize>, Vec<usize>) =
            (0..count).partition(|&index| is_held_out(index));
        require!(
            !training.is_empty() && !held_out.is_empty(),
            "{count} samples are too few: validation takes {}, and training needs the rest",
            held_out.len()
        );
        Ok(Self { training, held_out })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(distinct: u64, times: u64) -> Vec<u64> {
        (0..distinct * times).map(|index| mix_seeds(&[index % distinct])).collect()
    }

    #[test]
    fn no_target_is_on_both_sides_however_often_it_is_shown() {
        for (distinct, expected) in [(2, 1), (5, 1), (20, 6), (50, 16), (200, 20), (900, 90), (9000, 500)] {
            for times in [1, 4] {
                let targets = shown(distinct, times);
                let split = HoldOut::by_target(&targets, None, |_| false).unwrap();
                let side = |indices: &[usize]| indices.iter().map(|&at| targets[at]).collect::<BTreeSet<_>>();
                assert!(side(&split.training).is_disjoint(&side(&split.held_out)));
                assert_eq!(split.held_out.len(), expected * times as usize);
            }
        }
    }

    #[test]
    fn a_number_of_samples_means_the_last_ones_as_far_as_it_can() {
        let held_out = |targets: &[u64], samples| {
            HoldOut::by_target(targets, Some(samples), |_| false).map(|split| split.held_out)
        };
        assert_eq!(held_out(&shown(10, 1), 3).unwrap(), [7, 8, 9]);
        assert_eq!(held_out(&shown(5, 2), 3).unwrap(), [3, 4, 8, 9]);
        assert_eq!(held_out(&shown(1, 10), 2).unwrap(), [8, 9]);
        assert!(held_out(&shown(10, 1), 10).unwrap_err().to_string().contains("too few"));
    }

    #[test]
    fn targets_that_the_parent_has_learnt_are_passed_over_while_there_are_others() {
        let targets = shown(100, 1);
        let split = HoldOut::by_target(&targets, None, |target| targets[..85].contains(&target)).unwrap();
        assert_eq!(split.held_out, (85..100).collect::<Vec<_>>());
        assert_eq!(HoldOut::by_target(&targets, None, |_| true).unwrap().held_out.len(), 20);
    }
}

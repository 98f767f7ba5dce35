//! Whether the medium or the camera has changed since training.

use crate::net::{CHANGES, COURSE};

/// A segment's score pools this many, so that an odd target raises no alarm.
pub const POOLED_SEGMENTS: usize = 9;
/// There is no alarm on fewer.
const LEAST_SEGMENTS: usize = 3;
/// Segments whose shapes are closer than this may show the same target, whose deviations do not cancel.
const SAME_SHAPE: f32 = 0.1;
/// The strongest components, which tell one target from another.
pub const SHAPE_COMPONENTS: usize = 6;

/// How unlike the training data the last few segments are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Drift {
    /// The alarm is at 1, and data like training's scores about 0.6.
    pub score: f32,
    /// If so, the images cannot be trusted.
    pub drifted: bool,
}

/// How one image deviates from those of training, of which few reach a length of 1.
#[derive(Clone, Copy, Debug, Default)]
pub struct Anomaly {
    /// Judged by itself.
    pub length: f32,
    /// Along the ways in which another slab or threshold changes a blob. The deviations of different targets
    /// cancel, so this is scaled for what a full pool shares to be judged by.
    pub changes: [f32; CHANGES],
    /// A still target's blur and size, each scaled likewise.
    pub statistics: [f32; 2],
    /// Of a still target's level over the segment, scaled likewise.
    pub course: [f32; COURSE],
    pub shape: [f32; SHAPE_COMPONENTS],
}

pub fn length(values: impl IntoIterator<Item = f32>) -> f32 {
    values.into_iter().map(|value| value * value).sum::<f32>().sqrt().min(f32::MAX)
}

/// The level that most of a full pool reach, or all of the first few segments. The very first of a recording are
/// often odd, since the pixels have yet to settle.
fn reached(count: usize, value: impl Fn(usize) -> f32) -> f32 {
    let mut values = [0.0; POOLED_SEGMENTS];
    let values = &mut values[..count];
    values.iter_mut().enumerate().for_each(|(index, slot)| *slot = value(index));
    *values.select_nth_unstable_by(count.saturating_sub(POOLED_SEGMENTS.div_ceil(2)), f32::total_cmp).1
}

/// The mean without the lowest and the highest quarter. It varies less than the median, and ignores odd values too.
pub fn middle_mean(values: &mut [f32]) -> f32 {
    values.sort_unstable_by(f32::total_cmp);
    let middle = &values[values.len() / 4..values.len() - values.len() / 4];
    middle.iter().sum::<f32>() / middle.len() as f32
}

/// The length of the deviation that a full pool shares. `value` takes a segment and an axis.
pub fn shared(axes: usize, value: impl Fn(usize, usize) -> f32) -> f32 {
    let along =
        |axis| middle_mean(&mut std::array::from_fn::<_, POOLED_SEGMENTS, _>(|segment| value(segment, axis)));
    length((0..axes).map(along))
}

/// The last segments that showed anything.
#[derive(Clone, Copy, Debug, Default)]
pub struct DriftPool {
    recent: [Anomaly; POOLED_SEGMENTS],
    count: usize,
}

impl DriftPool {
    pub fn add(&mut self, anomaly: Option<Anomaly>) -> Option<Drift> {
        self.recent[self.count % POOLED_SEGMENTS] = anomaly?;
        self.count += 1;
        let pooled = &self.recent[..self.count.min(POOLED_SEGMENTS)];
        let mut score = reached(pooled.len(), |index| pooled[index].length);
        let from_the_next = |index: usize| {
            length(
                pooled[index].shape.iter().zip(pooled[(index + 1) % pooled.len()].shape).map(|(a, b)| a - b),
            )
        };
        if pooled.len() == POOLED_SEGMENTS && reached(pooled.len(), from_the_next) > SAME_SHAPE {
            score = score.max(shared(CHANGES, |index, axis| pooled[index].changes[axis]));
            for statistic in 0..2 {
                score = score.max(shared(1, |index, _| pooled[index].statistics[statistic]));
            }
            score = score.max(shared(COURSE, |index, axis| pooled[index].course[axis]));
        }
        Some(Drift { score, drifted: score > 1.0 && pooled.len() >= LEAST_SEGMENTS })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn five_strange_segments_in_nine_raise_the_alarm_and_empty_ones_do_not_count() {
        let mut pool = DriftPool::default();
        let mut alarms = |lengths: &[f32]| -> Vec<bool> {
            assert_eq!(pool.add(None), None);
            let add = |&length| pool.add(Some(Anomaly { length, ..Anomaly::default() }));
            lengths.iter().map(add).map(|drift| drift.unwrap().drifted).collect()
        };
        assert_eq!(alarms(&[9.0, 0.5, 0.5, 9.0, 0.5, 0.5, 0.5, 0.5, 0.5, 0.5, 0.5, 0.5, 0.5]), [false; 13]);
        assert_eq!(alarms(&[2.0; 6]), [false, false, false, false, true, true]);
        assert_eq!(alarms(&[0.5; 6]), [true, true, true, true, false, false]);
    }

    #[test]
    fn two_odd_segments_at_the_start_raise_no_alarm_but_three_do() {
        for (third, expected) in [(0.5, false), (1.5, true)] {
            let mut pool = DriftPool::default();
            let alarms = [3.0, 2.0, third, 0.5, 0.5]
                .map(|length| pool.add(Some(Anomaly { length, ..Anomaly::default() })).unwrap().drifted);
            assert_eq!(alarms, [false, false, expected, false, false]);
        }
    }

    #[test]
    fn a_small_deviation_counts_only_if_different_targets_share_it() {
        for (shapes_apart, drifted) in [(0.0, false), (0.1, true)] {
            let mut pool = DriftPool::default();
            let changes = [1.2, 0.0];
            let last = (0..9).filter_map(|index| {
                let shape = [index as f32 * shapes_apart; 6];
                pool.add(Some(Anomaly { length: 0.8, changes, shape, ..Anomaly::default() }))
            });
            assert_eq!(last.last().unwrap().drifted, drifted);
        }
    }
}

//! Whether the medium or the camera has changed since training.

/// A segment's score is the median over this many, so that an odd target raises no alarm.
const POOLED_SEGMENTS: usize = 9;
/// There is no alarm on fewer.
const LEAST_SEGMENTS: usize = 3;

/// How unlike the training data the last few segments are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Drift {
    /// The alarm is at 1, and familiar data scores about a half.
    pub score: f32,
    /// If so, the images cannot be trusted.
    pub drifted: bool,
}

/// The strangeness of the last segments that showed anything.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct DriftPool {
    recent: [f32; POOLED_SEGMENTS],
    count: usize,
}

impl DriftPool {
    pub fn add(&mut self, strangeness: Option<f32>) -> Option<Drift> {
        self.recent[self.count % POOLED_SEGMENTS] = strangeness?;
        self.count += 1;
        let (mut sorted, len) = (self.recent, self.count.min(POOLED_SEGMENTS));
        sorted[..len].sort_unstable_by(f32::total_cmp);
        let score = sorted[(len - 1) / 2];
        Some(Drift { score, drifted: score > 1.0 && len >= LEAST_SEGMENTS })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn five_strange_segments_in_nine_raise_the_alarm_and_empty_ones_do_not_count() {
        let mut pool = DriftPool::default();
        let mut alarms = |scores: &[f32]| -> Vec<bool> {
            assert_eq!(pool.add(None), None);
            scores.iter().map(|&score| pool.add(Some(score)).unwrap().drifted).collect()
        };
        assert_eq!(alarms(&[9.0, 0.5, 0.5, 9.0, 0.5, 0.5, 0.5, 0.5, 0.5, 0.5, 0.5, 0.5, 0.5]), [false; 13]);
        assert_eq!(alarms(&[2.0; 6]), [false, false, false, false, true, true]);
        assert_eq!(alarms(&[0.5; 6]), [true, true, true, true, false, false]);
    }
}

//! The regular part of a trigger signal: gates of one length, perhaps at one interval.

use goldeye_numerics::quantile;

use super::Mark;

/// Times that agree this well are as good as a recorded edge.
pub const EXACT_US: i64 = 100;
/// Opening edges this close together are one bouncing edge.
const BOUNCE_US: i64 = 500;
/// Fewer intervals than this cannot show that a bench keeps time.
const MIN_INTERVALS: usize = 4;

/// A duration that repeats.
#[derive(Clone, Copy, Debug)]
pub struct Usual {
    pub us: i64,
    pub tolerance_us: i64,
    /// Whether it repeats to within [`EXACT_US`].
    pub exact: bool,
}

impl Usual {
    /// `None` if the durations stray by more than an eighth. The tolerance is at least a `part`th.
    fn around(us: i64, durations: &[i64], part: i64) -> Option<Self> {
        let deviation = |share| quantile(durations.iter().map(|duration| (duration - us).abs()), share);
        let typical = deviation(0.5)?;
        let exact = deviation(0.7)? <= EXACT_US;
        (us > 0 && typical <= us / 8).then_some(Self {
            us,
            tolerance_us: (4 * typical).max(us / part),
            exact,
        })
    }

    /// The length of a gate. Each counts by its length, so that many glitches do not outvote the gates, but
    /// only up to a limit, so that a line left high through a pause does not either.
    pub fn length(marks: &[Mark]) -> Option<Self> {
        let pairs = marks.windows(2).filter(|pair| pair[0].opens && !pair[1].opens);
        let mut lengths: Vec<i64> = pairs.map(|pair| pair[1].t_us - pair[0].t_us).collect();
        lengths.sort_unstable();
        let most = quantile(lengths.iter().copied(), 0.8)?;
        let mut left = lengths.iter().map(|&length| length.min(most)).sum::<i64>() / 2;
        let us = *lengths.iter().find(|&&length| {
            left -= length.min(most);
            left <= 0
        })?;
        lengths.retain(|&length| length > us / 4);
        Self::around(us, &lengths, 16).filter(|_| marks.is_sorted_by_key(|mark| mark.t_us))
    }

    /// From one opening edge to the next.
    pub fn interval(anchors: &[Anchor]) -> Option<Self> {
        let intervals: Vec<i64> =
            anchors.windows(2).map(|pair| pair[1].start_us - pair[0].start_us).collect();
        let usual = Self::around(quantile(intervals.iter().copied(), 0.4)?, &intervals, 50)?;
        (intervals.len() >= MIN_INTERVALS && usual.tolerance_us <= usual.us / 10).then_some(usual)
    }

    /// How many of it make up `span_us`, if a whole number does.
    pub fn multiple(&self, span_us: i64) -> Option<i64> {
        let count = (span_us + self.us / 2) / self.us;
        (count > 0 && (span_us - count * self.us).abs() <= self.tolerance_us).then_some(count)
    }
}

/// An opening and a closing edge that lie the usual length apart.
#[derive(Clone, Debug)]
pub struct Anchor {
    pub start_us: i64,
    pub end_us: i64,
    /// Later opening edges that would fit as well.
    pub rivals: Vec<i64>,
}

/// The time in `sorted` that is nearest to `t_us`, within the tolerance.
pub fn near(sorted: &[i64], t_us: i64, tolerance_us: i64) -> Option<i64> {
    let from = sorted.partition_point(|&each| each < t_us).saturating_sub(1);
    let nearest = sorted[from..].iter().copied().take(2).min_by_key(|each| (each - t_us).abs());
    nearest.filter(|each| (each - t_us).abs() <= tolerance_us)
}

/// Every regular gate. Fails with the index of the first that another overlaps.
pub fn anchors(openings: &[i64], closings: &[i64], length: Usual) -> Result<Vec<Anchor>, usize> {
    let mut anchors: Vec<Anchor> = vec![];
    for &start_us in openings {
        let Some(end_us) = near(closings, start_us + length.us, length.tolerance_us) else { continue };
        match anchors.last_mut().filter(|last| start_us < last.end_us) {
            None => anchors.push(Anchor { start_us, end_us, rivals: vec![] }),
            Some(last) if start_us - last.start_us <= BOUNCE_US => {}
            Some(last) if start_us - last.start_us <= 2 * length.tolerance_us => last.rivals.push(start_us),
            Some(_) => return Err(anchors.len() - 1),
        }
    }
    Ok(anchors)
}

/// Chooses among rival opening edges, wherever the neighbours or the gate's length single one out.
pub fn settle_rivals(anchors: &mut [Anchor], closings: &[i64], length: Usual, interval: Option<Usual>) {
    for index in 0..anchors.len() {
        let beside = |offset: isize| {
            let other =
                anchors.get(index.checked_add_signed(offset)?).filter(|other| other.rivals.is_empty())?;
            Some(other.start_us - offset as i64 * interval.filter(|interval| interval.exact)?.us)
        };
        let on_time = |&t_us: &i64| {
            [beside(-1), beside(1)].into_iter().flatten().any(|due_us| (due_us - t_us).abs() <= EXACT_US)
                || (length.exact && near(closings, t_us + length.us, EXACT_US).is_some())
        };
        let Anchor { start_us, end_us, rivals } = &anchors[index];
        if let Some(start_us) = std::iter::once(*start_us).chain(rivals.iter().copied()).find(on_time) {
            let end_us = near(closings, start_us + length.us, length.tolerance_us).unwrap_or(*end_us);
            anchors[index] = Anchor { start_us, end_us, rivals: vec![] };
        }
    }
}

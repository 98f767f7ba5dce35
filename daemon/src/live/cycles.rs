//! The set-up view's events by time since the opening edge, summed over whole cycles, and the timing that they show.

use std::collections::VecDeque;

use goldeye_events::{Edge, Rhythm, Segments, Showing, Survey, TriggerRule};
use goldeye_lab::timing::{self, SLOT_US};
use goldeye_proto::{DisplayTiming, Histogram};

/// A survey's histogram spans five seconds.
pub const SLOTS: usize = 1 << 18;
const CHART_SLOTS: usize = 500;
/// The sums are of at least this many cycles, once there have been as many.
const CYCLES: u32 = 4;
/// They are forgotten when no edge has come for this long.
const MEMORY_US: u64 = 15_000_000;

/// OFF and ON events in each slot, up to the last that has any.
#[derive(Default)]
struct Sum {
    slots: Vec<[u64; 2]>,
    cycles: u32,
}

impl Sum {
    fn add(&mut self, first: usize, slots: &[[u64; 2]]) {
        let used = slots.iter().rposition(|&slot| slot != [0; 2]).map_or(0, |last| last + 1);
        if used > 0 {
            self.slots.resize(self.slots.len().max(first + used), [0; 2]);
            let counts = slots[..used].as_flattened();
            self.slots[first..]
                .as_flattened_mut()
                .iter_mut()
                .zip(counts)
                .for_each(|(sum, count)| *sum += count);
        }
    }
}

#[derive(Default)]
pub struct Cycles {
    /// The cycle that is under way, with the time of its edge.
    open: Option<(u64, Sum)>,
    /// The oldest first.
    whole: VecDeque<Sum>,
    segment_us: Option<u64>,
}

impl Cycles {
    /// Takes a survey that ends at `t_us`.
    pub fn add(&mut self, survey: &Survey, t_us: u64) {
        let openings = survey.openings();
        let slots = survey.since_edge();
        self.segment_us = openings.length_us.or(self.segment_us);
        let Some(edge_us) = openings.last_us else {
            if self.open.as_ref().is_some_and(|(edge_us, _)| edge_us.abs_diff(t_us) > MEMORY_US) {
                *self = Self::default();
            }
            return self.open.iter_mut().for_each(|(_, sum)| sum.add(0, slots));
        };
        // The slots that have passed since the last edge hold its events, and the later ones those of the edge before.
        let passed = ((t_us + u64::from(SLOT_US)).saturating_sub(edge_us) / u64::from(SLOT_US)) as usize;
        // With several edges in one survey, the slots mix their cycles and cannot be split.
        let is_mixed = openings.count > 1;
        let (new, old) = slots.split_at(if is_mixed { 0 } else { passed.min(slots.len()) });
        let mut begun = Sum::default();
        begun.add(0, new);
        let ended = self.open.replace((edge_us, begun)).map(|(_, sum)| sum);
        if let Some(mut ended) = ended.or_else(|| is_mixed.then(Sum::default)) {
            ended.add(new.len(), old);
            ended.cycles = openings.count;
            self.whole.push_back(ended);
        }
        while self.whole.iter().skip(1).map(|sum| sum.cycles).sum::<u32>() >= CYCLES {
            self.whole.pop_front();
        }
    }

    /// The chart has slots of `least_us`, or of as many times that as it takes to span a cycle.
    pub fn report(
        &self,
        least_us: u32,
        line: Option<Rhythm>,
        rule: TriggerRule,
        showing: Showing,
    ) -> (Histogram, DisplayTiming) {
        let mut sum = Sum::default();
        self.whole.iter().for_each(|whole| sum.add(0, &whole.slots));
        let least = least_us.div_ceil(SLOT_US) as usize;
        let merged = least * sum.slots.len().div_ceil(least * CHART_SLOTS).max(1);
        let chart = |polarity: usize| {
            let count = |slots: &[[u64; 2]]| slots.iter().map(|slot| slot[polarity]).sum::<u64>();
            let counts = sum.slots.chunks(merged).map(|slots| count(slots).try_into().unwrap_or(u32::MAX));
            counts.chain(std::iter::repeat(0)).take(CHART_SLOTS).collect()
        };
        let edges = self.whole.iter().map(|sum| sum.cycles).sum();
        let histogram = Histogram { bin_us: merged as u32 * SLOT_US, edges, off: chart(0), on: chart(1) };

        let segment_us = self.segment_us.filter(|_| edges > 0 && !rule.segments.runs_by_clock());
        let frames = match rule.segments {
            Segments::Marker { frames } => {
                segment_us.map(|us| timing::Clock { delay_us: 0, period_us: (us / u64::from(frames)) as u32 })
            }
            _ => segment_us.and_then(|us| timing::find(&sum.slots, us as i64, 0)),
        };
        let marked = segment_us.and(rule.segments.is_marked().then_some((Edge::Rising, rule.segments)));
        let pattern = line.and_then(|line| line.pattern(showing));
        let period_us = line.and_then(|line| line.period).map(|period| period.us);
        let pulses_frames = matches!(pattern, Some((_, Segments::Pulses { .. })));
        let timing = DisplayTiming {
            delay_us: frames.map(|frames| frames.delay_us),
            frame_us: frames
                .map(|frames| frames.period_us)
                .or(period_us.filter(|_| pulses_frames).map(|us| us as u32)),
            trigger: marked.or(pattern).map(|(_, segments)| segments.to_string()),
            inverted: pattern.is_some_and(|(edge, _)| edge == Edge::Falling),
            period_us,
            width_us: line
                .zip(pattern)
                .and_then(|(line, (edge, _))| line.level_after(edge))
                .map(|width| width.us),
        };
        (histogram, timing)
    }
}

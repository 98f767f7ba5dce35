//! Recognises how a display drives the trigger line.

mod light;
mod usual;
mod watch;

use self::light::Light;
pub(crate) use self::usual::Recent;
pub use self::usual::Usual;
pub use self::watch::LineWatch;
use crate::event::Trigger;
use crate::recipe::{Edge, Segments, Showing, TriggerRule};

/// Edges that come more slowly than this are one for each target, and not one for each picture.
const MAX_FRAME_US: u64 = 100_000;
/// Light that repeats at twice the mains' frequency, or faster, is a lamp's flicker, and no run of targets.
const FLICKER_US: u64 = 12_000;
/// A duration is the line's usual one if this share of its kind agree.
const MAJORITY: f32 = 0.6;

/// What is regular in the edges of one channel, and in the light that goes with them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rhythm {
    channel: u8,
    high: Option<Usual>,
    low: Option<Usual>,
    /// From one pulse to the next.
    pub period: Option<Usual>,
    pub(crate) train: Option<Train>,
    /// Whether nearly every pulse comes one period after the last.
    pub(crate) unbroken: bool,
    /// In an unbroken line of pulses, after how many the light repeats.
    pub cycle: Option<u32>,
    /// From a target's first edge until its light goes.
    pub shown_us: Option<u64>,
    /// The edge that leaves the level at which the line rests.
    leading: Edge,
    /// Whether the light rises while the line is low.
    lit_when_low: bool,
    /// Whether only the leading edges are known, as from a list of times.
    one_sided: bool,
}

/// Pulses that come in equal groups.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Train {
    pub pulses: u32,
    /// From the last pulse of a group to the first of the next, and from first to first.
    pub pause: Option<Usual>,
    pub interval: Option<Usual>,
}

fn usual(durations_us: impl Iterator<Item = u64>) -> Option<Usual> {
    Usual::of(&mut durations_us.collect::<Vec<_>>(), MAJORITY)
}

fn intervals(times_us: &[u64]) -> impl Iterator<Item = u64> {
    times_us.windows(2).map(|pair| pair[1].saturating_sub(pair[0]))
}

impl Rhythm {
    /// Whether more edges would tell nothing new: six targets have passed, or some hundreds of pictures.
    fn has_enough(edges: &[Trigger]) -> bool {
        let is_slow = |pulses: &[Trigger]| pulses[2].t_us > pulses[0].t_us + MAX_FRAME_US;
        edges.len() >= 400
            || (edges.len() >= 14
                && edges.windows(3).filter(|three| is_slow(three)).count() * 4 > edges.len() * 3)
    }

    /// The rhythm of one channel's edges.
    fn of(edges: &[Trigger], light: &Light) -> Option<Self> {
        let spans = |high: bool| {
            let pairs = edges.windows(2).filter(move |pair| pair[0].rising == high && pair[1].rising != high);
            pairs.map(|pair| pair[0].t_us..pair[1].t_us.max(pair[0].t_us))
        };
        let level = |high| usual(spans(high).map(|span| span.end - span.start));
        let rise = |high| spans(high).map(|span| light.rise(span.start, span.end)).sum::<f64>();
        let times = |rising: bool| -> Vec<u64> {
            edges.iter().filter(|edge| edge.rising == rising).map(|edge| edge.t_us).collect()
        };
        let period = usual(intervals(&times(true)));
        let frame = period.filter(|period| period.us <= MAX_FRAME_US);
        let in_trains = frame.is_some_and(|frame| trains(&times(true), frame).is_some());

        let mut rests_high = !edges.first()?.rising;
        let [high, low] = [true, false].map(level);
        let longest = |high| spans(high).map(|span| span.end - span.start).max();
        let is_brief = |one: Option<Usual>, other| one.is_some_and(|one| Some(8 * one.us) < longest(other));
        if in_trains || (frame.is_none() && (is_brief(high, false) || is_brief(low, true))) {
            rests_high = longest(true) > longest(false);
        }
        let mut starts_us = times(!rests_high);
        let regular = |period: Usual| intervals(&starts_us).filter(|&us| period.matches(us)).count();
        let mut rhythm = Self {
            channel: edges[0].channel,
            high,
            low,
            period,
            train: None,
            unbroken: period
                .is_some_and(|period| 10 * regular(period) >= 9 * starts_us.len().saturating_sub(1)),
            cycle: None,
            shown_us: None,
            leading: if rests_high { Edge::Falling } else { Edge::Rising },
            one_sided: edges.len() > 2 && edges.iter().all(|edge| edge.rising),
            lit_when_low: rise(false) > 0.0 && rise(true) < 0.0,
        };
        let (&first_us, &last_us) = starts_us.first().zip(starts_us.last())?;
        if let Some((train, firsts_us)) = frame.and_then(|frame| trains(&starts_us, frame)) {
            rhythm.train = Some(train);
            starts_us = firsts_us;
        } else if let Some(frame) = frame.filter(|_| rhythm.unbroken) {
            let count = frame.nearest(last_us.saturating_sub(first_us));
            rhythm.cycle = light
                .cycle(first_us, frame.us, count as usize)
                .filter(|&cycle| u64::from(cycle) * frame.us > FLICKER_US);
            if let Some(cycle) = rhythm.cycle {
                starts_us =
                    (0..=count).step_by(cycle as usize).map(|pulse| first_us + pulse * frame.us).collect();
            }
        }
        let mut cycles_us: Vec<u64> = intervals(&starts_us).collect();
        cycles_us.sort_unstable();
        if let Some(&cycle_us) = cycles_us.get(cycles_us.len() / 3) {
            rhythm.shown_us = light.shown_us(&starts_us[..cycles_us.len()], cycle_us);
        }
        Some(rhythm)
    }

    /// Whether it is that of the rule's channel.
    pub(crate) fn concerns(&self, rule: TriggerRule) -> bool {
        rule.channel.is_none_or(|channel| channel == self.channel)
    }

    /// How long the line stays at the level that this edge gives it.
    pub fn level_after(&self, edge: Edge) -> Option<Usual> {
        if edge == Edge::Rising { self.high } else { self.low }
    }

    /// The rule that this line calls for, if that is not the `given` one.
    pub fn calls_for(&self, given: TriggerRule, showing: Showing) -> Option<TriggerRule> {
        let (edge, segments) =
            self.pattern(showing).filter(|_| given.segments.needs_edges() && self.concerns(given))?;
        let serves = match (given.segments, segments) {
            (Segments::Gate, Segments::Gate) => given.edge == edge,
            // Any line can start a segment of fixed length.
            (Segments::Pulse { .. }, Segments::Gate) => given.edge == edge,
            (Segments::Pulse { .. }, Segments::Pulse { .. })
            | (Segments::Pulses { count: 1, blanks: 0 }, Segments::Gate | Segments::Pulse { .. }) => true,
            (Segments::Pulse { .. }, Segments::Pulses { .. }) => !self.unbroken || self.train.is_some(),
            (Segments::Pulses { count, blanks }, Segments::Pulses { .. }) => match self.train {
                Some(train) => train.pulses % (count + blanks) == 0,
                None => self.cycle.is_none_or(|cycle| cycle == count + blanks),
            },
            _ => false,
        };
        (!serves).then_some(TriggerRule { edge, segments, ..given })
    }

    /// The edge that opens a segment, and the rule. `None` where the line does not tell.
    pub fn pattern(&self, showing: Showing) -> Option<(Edge, Segments)> {
        let Showing { frames, frame_us, delay_us } = showing;
        let target_us = u64::from(frames) * u64::from(frame_us) + u64::from(delay_us);
        let spans_target = |level: Option<Usual>| {
            frames > 0 && level.is_some_and(|level| level.us.abs_diff(target_us) <= target_us / 8)
        };
        let hints = [self.leading == Edge::Falling, spans_target(self.low), self.lit_when_low];
        let inverted =
            hints.into_iter().filter(|&hint| hint).count() >= if spans_target(self.high) { 3 } else { 2 };
        let gate = (if inverted { Edge::Falling } else { Edge::Rising }, Segments::Gate);
        let width = self.level_after(self.leading);
        if spans_target(width) {
            return Some(gate);
        }
        if let Some((frame, pulses)) = self.period.zip(self.train.map(|train| train.pulses).or(self.cycle)) {
            let count = match self.shown_us {
                Some(shown_us) => frame.nearest(shown_us).clamp(1, pulses.into()) as u32,
                None if self.train.is_none() && frames > 0 => frames.min(pulses),
                None => pulses,
            };
            return Some((self.leading, Segments::Pulses { count, blanks: pulses - count }));
        }
        let width_us = if self.one_sided { 0 } else { width?.us };
        let period_us = self.period.map(|period| period.us);
        let is_pulse = match self.shown_us {
            Some(shown_us) => 4 * width_us < shown_us,
            None => frames > 1 && width_us <= u64::from(frame_us),
        };
        if period_us.is_some_and(|us| us <= MAX_FRAME_US && 4 * us < target_us) && self.shown_us.is_none() {
            Some((self.leading, Segments::Pulses { count: frames, blanks: 0 }))
        } else if is_pulse {
            let duration_us = self.shown_us.map_or(target_us, |shown_us| shown_us - shown_us % 1000);
            // The expected length is the more exact, if the light bears it out.
            let agrees = duration_us.abs_diff(target_us) <= u64::from(frame_us) / 2;
            let duration_us = if agrees { target_us } else { duration_us };
            let duration_us = u32::try_from(duration_us).ok().filter(|&us| us > delay_us + frame_us)?;
            Some((self.leading, Segments::Pulse { duration_us }))
        } else {
            Some(gate).filter(|_| !self.one_sided)
        }
    }
}

/// The groups that most pulses come in, and when each whole one starts.
fn trains(pulses_us: &[u64], frame: Usual) -> Option<(Train, Vec<u64>)> {
    let groups: Vec<&[u64]> =
        pulses_us.chunk_by(|&early, &late| 2 * late.saturating_sub(early) < 3 * frame.us).collect();
    let length = |group: &[u64]| frame.nearest(group[group.len() - 1].saturating_sub(group[0])) + 1;
    let of_length = |pulses: u64| groups.iter().copied().filter(move |group| length(group) == pulses);
    let pulses =
        groups.iter().map(|group| length(group)).max_by_key(|&pulses| of_length(pulses).flatten().count())?;
    let whole: Vec<&[u64]> = of_length(pulses).collect();
    if pulses < 2 || whole.len() < 2 || 2 * whole.concat().len() <= pulses_us.len() {
        return None;
    }
    let firsts_us: Vec<u64> = whole.iter().map(|group| group[0]).collect();
    let pause = usual(whole.windows(2).map(|pair| pair[1][0].saturating_sub(pair[0][pair[0].len() - 1])));
    Some((Train { pulses: pulses as u32, pause, interval: usual(intervals(&firsts_us)) }, firsts_us))
}

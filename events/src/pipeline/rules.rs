//! What each edge does under each trigger rule.
//!
//! A display repeats itself. A segment that breaks its rhythm is marked, and a target whose edges never came gets an
//! empty, marked segment, so that the later ones keep their numbers.

use super::output::Sink;
use super::segmenter::Segmenter;
use super::train::{Pulse, Train};
use crate::decode::MAX_TIME_STEP_US;
use crate::recipe::{Edge, Segments, TriggerRule};
use crate::rhythm::{Recent, Rhythm, Usual};

/// What the trigger line has done so far.
#[derive(Clone, Copy, Debug)]
pub struct History {
    /// The last edge, and whether it rose.
    last_edge: Option<(u64, bool)>,
    has_fallen: bool,
    gates: Recent,
    /// From one target to the next.
    intervals: Recent,
    last_start_us: Option<u64>,
    /// The last start that kept the rhythm, and how many segments there have been since.
    beat_us: Option<u64>,
    since_beat: u64,
    /// Whether part of the stream is missing since that start, and since the last opening edge.
    lost_since_beat: bool,
    lost_since_opening: bool,
    /// Pulses within the open segment of fixed length, within the one before, and within most.
    early_pulses: u32,
    last_early_pulses: Option<u32>,
    usual_early_pulses: Option<u32>,
    train: Train,
}

impl History {
    pub fn new(rule: TriggerRule, rhythm: Option<Rhythm>) -> Self {
        let rhythm = rhythm.filter(|rhythm| rhythm.concerns(rule));
        let (count, blanks) = match rule.segments {
            Segments::Pulses { count, blanks } => (count, blanks),
            _ => (1, 0),
        };
        let interval = rhythm.and_then(|rhythm| match (rule.segments, rhythm.train) {
            (Segments::Gate, _) => rhythm.period,
            (_, Some(train)) => train.interval,
            (Segments::Pulse { duration_us }, None) => {
                rhythm.period.filter(|period| 2 * period.us > duration_us.into())
            }
            (_, None) => {
                rhythm.period.map(|period| Usual { us: period.us * u64::from(count + blanks), ..period })
            }
        });
        Self {
            last_edge: None,
            has_fallen: false,
            gates: Recent::new(rhythm.and_then(|rhythm| rhythm.level_after(rule.edge))),
            intervals: Recent::new(interval),
            last_start_us: None,
            beat_us: None,
            since_beat: 0,
            lost_since_beat: false,
            lost_since_opening: false,
            early_pulses: 0,
            last_early_pulses: None,
            usual_early_pulses: None,
            train: Train::new(count, blanks, rhythm),
        }
    }

    pub fn note_loss(&mut self) {
        self.lost_since_beat = true;
        self.lost_since_opening = true;
    }

    /// Whether a target that starts now comes before its time.
    fn is_early(&self, t_us: u64) -> bool {
        let since_us = self.beat_us.and_then(|beat_us| t_us.checked_sub(beat_us));
        self.intervals.usual.zip(since_us).is_some_and(|(usual, since_us)| usual.exceeds(since_us))
    }

    /// Whether the pulses within a segment of fixed length were unlike those in the others. A source may send one for
    /// each frame.
    fn had_odd_pulses(&mut self) -> bool {
        let count = std::mem::take(&mut self.early_pulses);
        if self.last_early_pulses.replace(count) == Some(count) {
            self.usual_early_pulses = Some(count);
        }
        count > 0 && self.usual_early_pulses.map_or(count <= 2, |usual| usual != count)
    }
}

impl Segmenter {
    fn opens(&self, rising: bool) -> bool {
        rising == (self.rule().edge == Edge::Rising)
    }

    /// For how long a gate's edge may yet turn out to be half of a glitch. One that comes on time is never in doubt.
    pub fn doubt_us(&self, t_us: u64, rising: bool) -> u64 {
        let gated = self.rule().segments == Segments::Gate;
        let Some(gate) = self.history.gates.usual.filter(|_| gated) else { return 0 };
        let longest_us = (gate.us / 8).min(self.binner.recipe().bin_us.into());
        match self.open_since_us().map(|start_us| t_us.saturating_sub(start_us)) {
            Some(_) if self.opens(rising) => 0,
            Some(length_us) if gate.exact => longest_us.min(gate.us.saturating_sub(length_us)),
            Some(length_us) if gate.exceeds(length_us) => longest_us,
            None if self.opens(rising)
                && (self.history.intervals.usual.is_none() || self.history.is_early(t_us)) =>
            {
                longest_us
            }
            _ => 0,
        }
    }

    /// Takes an edge on the trigger channel that has passed the minimum pulse.
    pub fn edge(&mut self, t_us: u64, rising: bool, sink: &mut dyn Sink) {
        self.advance(t_us, sink);
        let last = self.history.last_edge.replace((t_us, rising));
        let repeated = last.is_some_and(|(_, rose)| rose == rising);
        self.history.has_fallen |= !rising;
        // Pulses may come as a list of times, with no falling edge at all.
        let must_alternate = self.history.has_fallen || self.rule().segments == Segments::Gate;
        self.counters.trigger_faults.repeated_edges += u64::from(repeated && must_alternate);
        let opens = self.opens(rising);
        match self.rule().segments {
            Segments::Gate if opens => self.gate_opens(t_us, rising, sink),
            Segments::Gate => {
                self.gate_closes(t_us, last.filter(|_| repeated).map(|(last_us, _)| last_us), sink)
            }
            Segments::Pulse { .. } if opens => self.start_pulse(t_us, rising, sink),
            Segments::Pulses { .. } if opens => self.picture_pulse(t_us, rising, sink),
            _ => {}
        }
        self.history.lost_since_opening &= !opens;
    }

    fn gate_opens(&mut self, t_us: u64, rising: bool, sink: &mut dyn Sink) {
        if let Some(start_us) = self.open_since_us() {
            self.mark_trigger();
            let is_over = match self.history.gates.usual {
                Some(gate) => !gate.exceeds(t_us.saturating_sub(start_us)),
                None => self.history.lost_since_opening,
            };
            if !is_over {
                return;
            }
        }
        self.follow(t_us, t_us, rising, sink);
    }

    /// `closed_us` is the time of the edge before, if that was a closing one too.
    fn gate_closes(&mut self, t_us: u64, closed_us: Option<u64>, sink: &mut dyn Sink) {
        let usual = self.history.gates.usual;
        if let Some(start_us) = self.open_since_us() {
            let length_us = t_us.saturating_sub(start_us);
            if usual.is_some_and(|gate| !gate.matches(length_us)) && !self.numbers_are_proved {
                self.counters.trigger_faults.odd_segments += 1;
                self.mark_trigger();
            }
            self.history.gates.add(length_us);
            self.close(t_us, sink);
            self.start_timer(t_us, sink);
        } else if let Some((gate, closed_us)) = usual.zip(closed_us)
            && !gate.exceeds(t_us.saturating_sub(closed_us))
        {
            let start_us = t_us.saturating_sub(gate.us);
            self.keep_count(start_us, sink);
            self.stand_in(start_us, sink);
        }
    }

    fn start_pulse(&mut self, t_us: u64, rising: bool, sink: &mut dyn Sink) {
        let is_early =
            self.history.is_early(t_us) && self.history.intervals.usual.is_some_and(|usual| usual.exact);
        // Back-to-back targets come a little early or late.
        let latest_end_us = t_us + u64::from(self.binner.recipe().bin_us) / 2;
        if self.end_us().is_some_and(|end_us| is_early || end_us > latest_end_us) {
            self.counters.trigger_faults.early_pulses += 1;
            self.history.early_pulses += 1;
            return;
        }
        self.follow(t_us, t_us, rising, sink);
        if is_early {
            self.counters.trigger_faults.odd_segments += 1;
            self.mark_trigger();
        }
    }

    fn picture_pulse(&mut self, t_us: u64, rising: bool, sink: &mut dyn Sink) {
        let mut train = self.history.train;
        let pulse = train.pulse(t_us, self.history.lost_since_opening);
        let rule = self.rule();
        if let Pulse::Starts { .. } = pulse {
            self.follow(t_us, train.first_us().unwrap_or(t_us), rising, sink);
        }
        if self.rule() != rule {
            return;
        }
        self.history.train = train;
        if !matches!(pulse, Pulse::Starts { whole: true } | Pulse::Continues { whole: true }) {
            self.counters.trigger_faults.odd_pulses += 1;
            self.mark_trigger();
        }
        if pulse != Pulse::Stray {
            self.end_at(train.end_us(), train.linger_us());
            self.advance(t_us, sink);
        }
    }

    /// Marks a segment that is about to close, if its pulses were not all there or not all its own, or if its closing
    /// flash has not come.
    pub(super) fn judge_pulses(&mut self, now_us: u64, is_cut: bool) {
        let is_odd = match self.rule().segments {
            Segments::Marker { .. } if !is_cut && !self.is_closed_by_flash(now_us) => {
                self.counters.trigger_faults.odd_segments += 1;
                true
            }
            Segments::Pulse { .. } => self.history.had_odd_pulses(),
            Segments::Pulses { .. } if self.history.train.is_short() && !is_cut => {
                self.counters.trigger_faults.short_trains += 1;
                true
            }
            _ => false,
        };
        if is_odd && !is_cut {
            self.mark_trigger();
        }
    }

    /// Closes any segment and opens the next on one edge, unless a swap in between changes the rule. Its target came
    /// at `due_us`.
    fn follow(&mut self, t_us: u64, due_us: u64, rising: bool, sink: &mut dyn Sink) {
        self.close(t_us, sink);
        let segments = self.rule().segments;
        if segments.runs_by_clock() || (segments.needs_edges() && self.opens(rising)) {
            self.keep_count(due_us, sink);
            self.begin(t_us, sink);
            if let Segments::Pulses { .. } = self.rule().segments
                && self.history.train.first_us().is_none()
            {
                self.history.train.pulse(t_us, false);
            }
        }
    }

    /// A target starts at `t_us`. Stands in for those that the rhythm says have come since the last one, unseen.
    fn keep_count(&mut self, t_us: u64, sink: &mut dyn Sink) {
        let History { intervals, beat_us, since_beat, lost_since_beat, .. } = self.history;
        let is_early = self.history.is_early(t_us);
        if let Some(interval_us) =
            self.history.last_start_us.replace(t_us).and_then(|last_us| t_us.checked_sub(last_us))
        {
            self.history.intervals.add(interval_us);
        }
        if is_early {
            self.history.since_beat += 1;
            return;
        }
        if let Some((usual, beat_us)) = intervals.usual.zip(beat_us)
            && let Some(span_us) = t_us.checked_sub(beat_us).filter(|&us| us <= MAX_TIME_STEP_US + 2 * usual.us)
            && let Some(count) = usual.multiple(span_us)
            // Unless something is known to be lost, a longer silence is a pause.
            && (lost_since_beat || (usual.exact && count == 2))
        {
            for missed in since_beat + 1..count {
                self.stand_in(beat_us + missed * usual.us, sink);
            }
        }
        self.history.beat_us = Some(t_us);
        self.history.since_beat = 0;
        self.history.lost_since_beat = false;
    }
}

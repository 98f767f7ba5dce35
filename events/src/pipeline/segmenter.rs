//! Cuts clean edges and events into segments and bins, by the sensor's clock alone.

use super::marked::Count;
use super::output::{Bin, Counters, Damage, Segment, Sink};
use super::rules::History;
use crate::binner::Binner;
use crate::event::Batch;
use crate::marker::Reader;
use crate::recipe::{FREE_STEPS, Segments, TriggerRule};
use crate::rhythm::Rhythm;
use crate::survey::Survey;

/// Lost packets set the clock back by milliseconds. Further back than this, it has restarted.
const MAX_REVERSAL_US: u64 = 100_000;

#[derive(Clone, Copy, Debug)]
struct Open {
    /// With `end_us` at `u64::MAX` while the end is not known.
    segment: Segment,
    /// Later than the clock during the delay, and `u64::MAX` after the last bin.
    bin_start_us: u64,
    bin_us: u64,
    counting: bool,
    /// How long after its end it may still be marked.
    linger_us: u64,
}

#[derive(Debug)]
pub struct Segmenter {
    pub binner: Box<Binner>,
    pub next_binner: Option<Box<Binner>>,
    pub survey: Option<Box<Survey>>,
    pub counters: Counters,
    /// The latest time seen since the clock last broke.
    pub clock_us: Option<u64>,
    /// A segment that starts before this time has lost events to a gap.
    shed_until_us: u64,
    shedding: bool,
    /// The same for events that never came.
    lost_until_us: u64,
    open: Option<Open>,
    last_open_us: Option<u64>,
    last_end_us: u64,
    /// What the source knows of the trigger line beforehand.
    pub rhythm: Option<Rhythm>,
    pub(super) history: History,
    pub(super) markers: Reader,
    pub(super) count: Count,
    /// Whether a target whose edges never came gets an empty segment.
    pub stands_in: bool,
    /// Whether the edges have been checked against the labels already.
    pub numbers_are_proved: bool,
    /// Whether a last bin that has events is given out however short it is.
    pub keeps_short_bins: bool,
}

impl Segmenter {
    pub fn new(binner: Box<Binner>, rhythm: Option<Rhythm>) -> Self {
        Self {
            history: History::new(binner.recipe().trigger, rhythm),
            markers: Reader::new(),
            count: Count::default(),
            binner,
            next_binner: None,
            survey: None,
            counters: Counters::default(),
            clock_us: None,
            shed_until_us: 0,
            shedding: false,
            open: None,
            last_open_us: None,
            lost_until_us: 0,
            last_end_us: 0,
            rhythm,
            stands_in: true,
            numbers_are_proved: false,
            keeps_short_bins: false,
        }
    }

    pub fn rule(&self) -> TriggerRule {
        self.binner.recipe().trigger
    }

    pub fn in_segment(&self) -> bool {
        self.open.is_some()
    }

    pub fn start_gap(&mut self) {
        self.shedding = true;
        self.damage(|damage| damage.shed = true);
    }

    /// A segment can still open before the gap's last event: on a timer, or on an edge that was in doubt.
    /// One that opens soon after it is filtered without the events that were shed.
    pub fn end_gap(&mut self, last_event_us: Option<u64>) {
        let memory_us = self.binner.recipe().filters.memory_us();
        let until_us = last_event_us.map_or(0, |t_us| t_us + memory_us + 1);
        self.shed_until_us = self.shed_until_us.max(until_us);
        self.shedding = false;
        self.markers.pass_over(0);
    }

    /// Events are missing from here until this time. The filters miss them for a little longer.
    pub fn loss(&mut self, until_us: u64) {
        let has_ended = |open: Open| self.clock_us >= Some(open.segment.end_us);
        if !self.open.is_some_and(has_ended) {
            self.damage(|damage| damage.lost = true);
        }
        self.lost_until_us = self.lost_until_us.max(until_us + self.binner.recipe().filters.memory_us());
        self.history.note_loss();
        self.markers.pass_over(until_us);
    }

    pub(super) fn mark_trigger(&mut self) {
        self.damage(|damage| damage.trigger = true);
    }

    pub(super) fn open_since_us(&self) -> Option<u64> {
        self.open.map(|open| open.segment.start_us)
    }

    pub(super) fn end_us(&self) -> Option<u64> {
        self.open.map(|open| open.segment.end_us)
    }

    /// Sets the end of the open segment, unless that has passed.
    pub(super) fn end_at(&mut self, end_us: u64, linger_us: u64) {
        if let Some(open) = self.open.as_mut().filter(|open| self.clock_us < Some(open.segment.end_us)) {
            open.segment.end_us = end_us;
            open.linger_us = linger_us;
        }
    }

    fn damage(&mut self, mark: impl FnOnce(&mut Damage)) {
        if let Some(open) = &mut self.open {
            mark(&mut open.segment.damage);
        }
    }

    /// The next time at which the delay, a bin or the segment ends.
    fn deadline_us(&self) -> u64 {
        self.open.map_or(u64::MAX, |open| {
            if open.bin_start_us == u64::MAX {
                return open.segment.end_us + open.linger_us;
            }
            open.segment.end_us.min(open.bin_start_us + if open.counting { open.bin_us } else { 0 })
        })
    }

    /// An event that is earlier than the clock counts in the bin that is open.
    #[inline(always)]
    pub fn events(&mut self, mut batch: Batch<'_>, sink: &mut dyn Sink) {
        while let Some(first_us) = batch.first_us() {
            self.advance(first_us, sink);
            let (part, latest_us);
            (part, batch, latest_us) = batch.split_before(self.deadline_us().min(self.markers.slot_end_us()));
            self.markers.add(part);
            self.clock_us = self.clock_us.max(latest_us);
            let counting = self.open.is_some_and(|open| open.counting);
            let tally = self.binner.add(part, counting);
            self.counters.in_region += tally.in_region;
            self.counters.filtered += tally.in_region - tally.kept;
            if let Some(survey) = self.survey.as_mut().filter(|survey| counting || !survey.is_of_bins) {
                // A marker opens its segment ahead of time.
                survey.add(
                    part,
                    self.last_open_us.filter(|&t_us| {
                        !self.binner.recipe().trigger.segments.is_marked() || Some(t_us) <= self.clock_us
                    }),
                );
            }
        }
    }

    /// Ends every bin and segment that ends at or before `t_us`, and reads the markers until then.
    pub fn advance(&mut self, t_us: u64, sink: &mut dyn Sink) {
        while self.markers.slot_end_us() <= t_us {
            let slot_end_us = self.markers.slot_end_us();
            self.advance_bins(slot_end_us, sink);
            // A swap may just have changed the rule.
            if self.markers.slot_end_us() == slot_end_us
                && let Some(marker) = self.markers.end_slot()
            {
                self.see_marker(marker, sink);
            }
        }
        self.advance_bins(t_us, sink);
    }

    fn advance_bins(&mut self, t_us: u64, sink: &mut dyn Sink) {
        loop {
            let deadline_us = self.deadline_us();
            let Some(open) = self.open.as_mut().filter(|_| deadline_us <= t_us) else { break };
            if deadline_us == open.segment.end_us && open.linger_us > 0 {
                self.end_bins(deadline_us, sink);
            } else if deadline_us >= open.segment.end_us {
                self.close(deadline_us, sink);
                self.start_timer(deadline_us, sink);
            } else if open.counting {
                self.emit(deadline_us, sink);
            } else {
                open.counting = true;
            }
        }
        self.clock_us = self.clock_us.max(Some(t_us));
    }

    /// The clock starts, jumps or reverses. A segment outlives only a reversal of a bounded size.
    pub fn jump(&mut self, from_us: Option<u64>, to_us: u64, sink: &mut dyn Sink) {
        if let Some(from_us) = from_us {
            self.advance(from_us, sink);
        }
        self.damage(|damage| damage.clock = true);
        // Measured from the bins, so that many small reversals cannot hold a segment open for ever.
        let survives = from_us.is_some_and(|from_us| to_us < from_us)
            && self.open.is_some_and(|open| {
                let reached_us = if open.counting { open.bin_start_us } else { open.segment.start_us };
                to_us + MAX_REVERSAL_US >= reached_us
            });
        if !survives {
            self.close(self.clock_us.unwrap_or(to_us), sink);
            self.last_open_us = None;
        }
        self.clock_us = Some(to_us);
        self.shed_until_us = 0;
        if !survives {
            self.lost_until_us = 0;
            self.last_end_us = 0;
        }
        self.history.note_loss();
        self.restart_markers();
        self.binner.forget(to_us);
        self.start_timer(to_us, sink);
    }

    /// Closes the open segment before its time.
    pub fn cut(&mut self, sink: &mut dyn Sink) {
        // A target after a marker is not proved whole until its closing flash.
        let is_short = self
            .open
            .is_some_and(|open| self.clock_us < Some(open.segment.end_us) || open.segment.marker.is_some());
        self.damage(|damage| damage.cut = is_short);
        self.close(self.clock_us.unwrap_or(0), sink);
    }

    /// Another channel takes over, so a segment that the old one opened will get no closing edge.
    pub fn abandon_channel(&mut self, sink: &mut dyn Sink) {
        if self.rule().segments.needs_edges() {
            self.cut(sink);
        }
        self.forget_line();
    }

    /// Forgets what the trigger line has done, when the stream, the channel or the rule changes.
    pub fn forget_line(&mut self) {
        self.history = History::new(self.rule(), self.rhythm);
    }

    /// Takes the waiting binner, if no segment is open.
    pub fn swap_if_free(&mut self, sink: &mut dyn Sink) {
        if let Some(next) = self.next_binner.take_if(|_| self.open.is_none()) {
            let old = std::mem::replace(&mut self.binner, next);
            if old.recipe().trigger != self.rule() {
                self.forget_line();
                self.restart_markers();
            }
            self.binner.forget(self.clock_us.unwrap_or(0));
            sink.swapped(old);
        }
    }

    /// Opens a segment if the rule needs no edge for it.
    pub fn start_timer(&mut self, t_us: u64, sink: &mut dyn Sink) {
        if self.open.is_none() && self.rule().segments.runs_by_clock() {
            self.begin(t_us, sink);
        }
    }

    /// Gives an empty, marked segment to a target that was due at `t_us`.
    pub(super) fn stand_in(&mut self, t_us: u64, sink: &mut dyn Sink) {
        if !self.stands_in || self.numbers_are_proved {
            return;
        }
        let t_us = t_us.max(self.last_end_us);
        let index = self.counters.segments;
        let damage = Damage { trigger: true, ..Damage::default() };
        self.counters.segments += 1;
        self.counters.damaged_segments += 1;
        self.counters.trigger_faults.odd_segments += 1;
        sink.open(index, t_us);
        sink.close(&Segment {
            index,
            start_us: t_us,
            end_us: t_us,
            steps: 0,
            events: 0,
            damage,
            marker: None,
        });
    }

    pub(super) fn begin(&mut self, t_us: u64, sink: &mut dyn Sink) {
        let recipe = self.binner.recipe();
        let delay_us = if self.rule().segments == Segments::Free { 0 } else { u64::from(recipe.delay_us) };
        let end_us = match self.rule().segments {
            Segments::Pulse { duration_us } | Segments::Timer { duration_us } => {
                t_us + u64::from(duration_us)
            }
            Segments::Free => t_us + u64::from(FREE_STEPS * recipe.bin_us),
            Segments::Gate | Segments::Pulses { .. } | Segments::Marker { .. } => u64::MAX,
        };
        let bin_us = recipe.bin_us.into();
        let segment = Segment { end_us, ..self.next_segment(t_us) };
        self.open(
            Open { segment, bin_start_us: t_us + delay_us, bin_us, counting: delay_us == 0, linger_us: 0 },
            sink,
        );
    }

    /// Opens a segment that starts a little later, and has bins of its own length.
    pub(super) fn begin_marked(&mut self, t_us: u64, bin_us: u64, number: u16, sink: &mut dyn Sink) {
        let segment = Segment { marker: Some(number), ..self.next_segment(t_us) };
        self.open(Open { segment, bin_start_us: t_us, bin_us, counting: false, linger_us: 0 }, sink);
    }

    fn next_segment(&self, t_us: u64) -> Segment {
        let index = self.counters.segments;
        let damage = Damage {
            shed: self.shedding || t_us < self.shed_until_us,
            lost: t_us < self.lost_until_us,
            ..Damage::default()
        };
        Segment { index, start_us: t_us, end_us: u64::MAX, steps: 0, events: 0, damage, marker: None }
    }

    fn open(&mut self, open: Open, sink: &mut dyn Sink) {
        let Segment { index, start_us, .. } = open.segment;
        self.open = Some(open);
        self.counters.segments += 1;
        self.last_open_us = Some(start_us);
        self.survey.iter_mut().for_each(|survey| survey.note_opening(start_us));
        self.binner.clear_segment();
        if self.rule().segments == Segments::Free {
            sink.run_on(index, start_us)
        } else {
            sink.open(index, start_us)
        }
    }

    fn emit(&mut self, t_us: u64, sink: &mut dyn Sink) {
        let Some(Open { segment, bin_start_us, .. }) = &mut self.open else { return };
        let histogram = &mut self.binner.histogram;
        let events = histogram.events();
        sink.bin(&Bin {
            segment: segment.index,
            step: segment.steps,
            t_us,
            counts: histogram.counts(),
            lit: histogram.lit(),
            events,
            damage: segment.damage,
        });
        segment.steps += 1;
        segment.events += events;
        *bin_start_us = t_us;
        self.counters.bins += 1;
        histogram.clear();
    }

    /// Gives out a last partial bin, if it is at least half long, and counts no more events.
    fn end_bins(&mut self, t_us: u64, sink: &mut dyn Sink) {
        let Some(open) = self.open else { return };
        let events = if open.counting { self.binner.histogram.events() } else { 0 };
        if 2 * t_us.saturating_sub(open.bin_start_us) >= open.bin_us || (self.keeps_short_bins && events > 0)
        {
            self.emit(t_us, sink);
        } else {
            self.counters.in_short_bins += events;
        }
        self.open = self.open.map(|open| Open { bin_start_us: u64::MAX, counting: false, ..open });
    }

    pub(super) fn close(&mut self, t_us: u64, sink: &mut dyn Sink) {
        let Some(Open { segment, .. }) = self.open else { return };
        let end_us = t_us.min(segment.end_us).max(segment.start_us);
        self.judge_pulses(t_us, segment.damage.cut || segment.damage.clock);
        self.end_bins(end_us, sink);
        if let Some(Open { segment, .. }) = self.open.take() {
            self.counters.damaged_segments += u64::from(segment.damage.any());
            self.counters.lost_segments += u64::from(segment.damage.lost);
            self.last_end_us = end_us;
            self.survey.iter_mut().for_each(|survey| survey.note_length(end_us - segment.start_us));
            sink.close(&Segment { end_us, ..segment });
        }
        self.swap_if_free(sink);
    }
}

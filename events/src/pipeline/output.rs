//! What a pipeline gives out: bins, segments, and its counts of everything.

use std::fmt;

use serde::Serialize;

use crate::binner::Binner;
use crate::decode::Defects;
use crate::event::Trigger;

/// Receives a pipeline's results. Each segment is one `open`, its bins, and one `close`.
pub trait Sink {
    /// A segment starts at the opening edge at `t_us`. The network is reset here.
    fn open(&mut self, _segment: u64, _t_us: u64) {}

    /// In a free run, in the place of `open`: the light has not started again, and nor should the network.
    fn run_on(&mut self, segment: u64, t_us: u64) {
        self.open(segment, t_us);
    }

    fn bin(&mut self, bin: &Bin<'_>);

    fn close(&mut self, _segment: &Segment) {}

    /// The binner given to [`Pipeline::swap`](super::Pipeline::swap) is now in use, between two segments.
    fn swapped(&mut self, _old: Box<Binner>) {}

    /// Every edge in the stream, on any channel, before the trigger rule.
    fn edge(&mut self, _trigger: Trigger) {}
}

/// One step's input.
#[derive(Clone, Copy, Debug)]
pub struct Bin<'a> {
    pub segment: u64,
    pub step: u64,
    /// The end of the bin. A last partial bin ends where the segment does.
    pub t_us: u64,
    /// Laid out `[y][x][polarity]` over the recipe's grid, OFF first.
    pub counts: &'a [u32],
    /// The index of each count that is not zero, in no order. None if they are not listed, as when they are many.
    pub lit: Option<&'a [u32]>,
    /// The events in the region that passed the filters.
    pub events: u64,
    /// What the segment has suffered so far.
    pub damage: Damage,
}

impl Bin<'_> {
    /// What can be kept of it once the pipeline has moved on.
    pub fn without_counts(&self) -> Bin<'static> {
        Bin { counts: &[], lit: None, ..*self }
    }
}

/// A segment that has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment {
    pub index: u64,
    pub start_us: u64,
    pub end_us: u64,
    pub steps: u64,
    /// The sum over its bins.
    pub events: u64,
    pub damage: Damage,
    /// The number that its marker spelt, under the rule `marker`.
    pub marker: Option<u16>,
}

/// Why a segment's result cannot be trusted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Damage {
    /// Events were shed.
    pub shed: bool,
    /// Events were lost before they got here: in the camera, on the way from it, or to words that made no sense.
    pub lost: bool,
    /// The sensor's clock jumped or ran backwards.
    pub clock: bool,
    /// An edge or a pulse was missed, or was one too many; or a marker was not read, or a frame after it was late.
    pub trigger: bool,
    /// The stream ended before it did.
    pub cut: bool,
}

impl Damage {
    pub fn any(self) -> bool {
        self != Self::default()
    }

    /// The names of the fields that are set.
    fn reasons(self) -> impl Iterator<Item = &'static str> {
        [
            (self.shed, "shed"),
            (self.lost, "lost"),
            (self.clock, "clock"),
            (self.trigger, "trigger"),
            (self.cut, "cut"),
        ]
        .into_iter()
        .filter_map(|(set, name)| set.then_some(name))
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reasons().collect::<Vec<_>>().join(", "))
    }
}

/// Edges that did not fit the trigger rule.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct TriggerFaults {
    /// Edges in the same direction as the one before: the edge between them was missed.
    pub repeated_edges: u64,
    /// Edges dropped by the minimum pulse, or as a glitch in a regular gate.
    pub bounces: u64,
    /// Start pulses ignored because a segment was still running.
    pub early_pulses: u64,
    /// Targets whose pulses stopped before the count was reached.
    pub short_trains: u64,
    /// Pulses that did not come one period after the last.
    pub odd_pulses: u64,
    /// Gates of an unusual length, start pulses before their time, and targets whose edges never came.
    pub odd_segments: u64,
    /// Edges that a gap had no room for.
    pub lost_edges: u64,
}

impl TriggerFaults {
    pub fn total(self) -> u64 {
        self.repeated_edges
            + self.bounces
            + self.early_pulses
            + self.short_trains
            + self.odd_pulses
            + self.odd_segments
            + self.lost_edges
    }
}

/// Totals since the pipeline was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    /// Decoded events inside the sensor, shed ones apart.
    pub events: u64,
    pub on_events: u64,
    pub in_region: u64,
    /// Events in the region that a filter dropped.
    pub filtered: u64,
    /// Events that passed, in a last bin that was left out for being less than half long.
    pub in_short_bins: u64,
    pub shed_events: u64,
    /// Segments that are marked as `lost`.
    pub lost_segments: u64,
    /// Edges on any channel.
    pub edges: u64,
    /// Those of them on a channel that the trigger rule does not use.
    pub other_channel_edges: u64,
    /// Segments opened.
    pub segments: u64,
    pub damaged_segments: u64,
    pub bins: u64,
    pub trigger_faults: TriggerFaults,
    pub defects: Defects,
}

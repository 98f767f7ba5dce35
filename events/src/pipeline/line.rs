//! The trigger line: which channel counts, and which of its edges outlast the minimum pulse.

use std::hint::black_box;
use std::mem::MaybeUninit;

use super::output::Sink;
use super::segmenter::Segmenter;
use crate::event::{Batch, Trigger};

/// 5 ms of a saturated sensor. When more events than this wait on an edge, it is judged early.
const MAX_HELD_EVENTS: usize = 1 << 18;

/// An edge that is not yet a minimum pulse old, or that breaks the line's rhythm and may be half of a glitch.
#[derive(Clone, Copy, Debug)]
struct Pending {
    edge: Trigger,
    until_us: u64,
    /// The line's level after the edges that have followed it.
    high: bool,
    /// The latest time seen while waiting.
    clock_us: u64,
    /// Until when something was lost meanwhile.
    lost_until_us: Option<u64>,
}

/// Holds events back while an edge is in doubt, so that a segment starts exactly at its edge.
#[derive(Debug)]
pub struct Line {
    /// The channel in use when the rule names none, and whether channel 0 may still take over.
    channel: Option<u8>,
    provisional: bool,
    pending: Option<Pending>,
    held_base_us: u64,
    held_offsets_us: Vec<u32>,
    held_addresses: Vec<u32>,
}

impl Line {
    pub fn new(main_channel: Option<u8>) -> Self {
        let mut line = Self {
            channel: None,
            provisional: true,
            pending: None,
            held_base_us: 0,
            held_offsets_us: Vec::with_capacity(MAX_HELD_EVENTS),
            held_addresses: Vec::with_capacity(MAX_HELD_EVENTS),
        };
        line.set_main_channel(main_channel);
        line
    }

    pub fn map_pages(&mut self) {
        for held in [&mut self.held_offsets_us, &mut self.held_addresses] {
            held.spare_capacity_mut().fill(MaybeUninit::new(black_box(0)));
        }
    }

    pub fn set_main_channel(&mut self, channel: Option<u8>) {
        self.channel = channel;
        self.provisional = channel.is_none();
    }

    #[inline(always)]
    pub fn events(&mut self, mut batch: Batch<'_>, segmenter: &mut Segmenter, sink: &mut dyn Sink) {
        if let Some(pending) = &mut self.pending {
            let room = MAX_HELD_EVENTS - self.held_addresses.len();
            let (held, _, latest_us) = batch.split_at(batch.len().min(room)).0.split_before(pending.until_us);
            pending.clock_us = pending.clock_us.max(latest_us.unwrap_or(0));
            let rebased = held.iter().map(|event| event.t_us.saturating_sub(self.held_base_us) as u32);
            self.held_offsets_us.extend(rebased);
            self.held_addresses.extend_from_slice(held.addresses);
            batch = batch.split_at(held.len()).1;
            if batch.is_empty() {
                return;
            }
            self.settle(segmenter, sink);
        }
        segmenter.events(batch, sink);
    }

    pub fn time(&mut self, t_us: u64, segmenter: &mut Segmenter, sink: &mut dyn Sink) {
        if let Some(pending) = self.pending.as_mut().filter(|pending| t_us < pending.until_us) {
            pending.clock_us = pending.clock_us.max(t_us);
        } else {
            self.settle(segmenter, sink);
            segmenter.advance(t_us, sink);
        }
    }

    pub fn trigger(&mut self, edge: Trigger, segmenter: &mut Segmenter, sink: &mut dyn Sink) {
        self.time(edge.t_us, segmenter, sink);
        segmenter.counters.edges += 1;
        sink.edge(edge);
        let rule = segmenter.rule();
        if edge.channel != rule.channel.unwrap_or_else(|| self.choose(edge.channel, segmenter, sink)) {
            segmenter.counters.other_channel_edges += 1;
            return;
        }
        if let Some(pending) = &mut self.pending {
            let undoes = edge.rising != pending.edge.rising;
            if rule.min_pulse_us > 0 || undoes {
                pending.high = edge.rising;
                segmenter.counters.trigger_faults.bounces += 1;
            }
            if rule.min_pulse_us > 0 {
                return;
            }
            self.settle(segmenter, sink);
            if undoes {
                return;
            }
        }
        let wait_us = match rule.min_pulse_us {
            0 => segmenter.doubt_us(edge.t_us, edge.rising),
            min_pulse_us => min_pulse_us.into(),
        };
        if wait_us == 0 {
            return segmenter.edge(edge.t_us, edge.rising, sink);
        }
        let until_us = edge.t_us + wait_us;
        self.pending =
            Some(Pending { edge, until_us, high: edge.rising, clock_us: edge.t_us, lost_until_us: None });
        // Leaves room for events that are a little out of order.
        self.held_base_us = edge.t_us.saturating_sub(1 << 20);
    }

    /// A loss belongs after the pending edge, if there is one.
    pub fn loss(&mut self, until_us: u64, segmenter: &mut Segmenter) {
        match &mut self.pending {
            Some(pending) => pending.lost_until_us = pending.lost_until_us.max(Some(until_us)),
            None => segmenter.loss(until_us),
        }
    }

    /// Follows the first channel that has an edge, until channel 0 has one.
    fn choose(&mut self, seen: u8, segmenter: &mut Segmenter, sink: &mut dyn Sink) -> u8 {
        if self.provisional && seen == 0 {
            if self.channel.is_some() {
                self.settle(segmenter, sink);
                segmenter.abandon_channel(sink);
            }
            self.set_main_channel(Some(0));
        }
        *self.channel.get_or_insert(seen)
    }

    /// Judges the pending edge by the line's level now, and lets the held events through.
    pub fn settle(&mut self, segmenter: &mut Segmenter, sink: &mut dyn Sink) {
        let Some(Pending { edge, high, clock_us, lost_until_us, .. }) = self.pending.take() else { return };
        if high == edge.rising {
            segmenter.edge(edge.t_us, edge.rising, sink);
        } else {
            segmenter.counters.trigger_faults.bounces += 1;
        }
        if let Some(until_us) = lost_until_us {
            segmenter.loss(until_us);
        }
        let offsets_us = &self.held_offsets_us[..];
        let addresses = &self.held_addresses[..];
        segmenter.events(Batch { base_us: self.held_base_us, offsets_us, addresses }, sink);
        segmenter.advance(clock_us, sink);
        self.held_offsets_us.clear();
        self.held_addresses.clear();
    }
}

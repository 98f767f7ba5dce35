//! Follows a stream on the capture thread, so that bytes can be shed without losing time or edges.

use crate::decode::{Consumer, Decoder, State, Stream};
use crate::event::{Batch, Trigger};

/// A gap holds this many edges, which is 50 s of a 10 kHz pulse train. Later ones are only counted.
const MAX_GAP_EDGES: usize = 1 << 20;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Mark {
    Trigger(Trigger),
    Jump { from_us: Option<u64>, to_us: u64 },
    Loss { until_us: u64 },
}

/// Stands in the stream for bytes that were shed. [`clear`](Self::clear) it to use it again.
#[derive(Debug, Default)]
pub struct Gap {
    pub(crate) marks: Vec<Mark>,
    /// The decoder's state after the last byte.
    pub(crate) resume: Option<State>,
    pub(crate) lost_edges: u64,
    /// The time of the last event since the clock last broke.
    pub(crate) last_event_us: Option<u64>,
    bytes: u64,
    events: u64,
}

impl Gap {
    pub fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn events(&self) -> u64 {
        self.events
    }

    /// The edges among the shed bytes.
    pub fn triggers(&self) -> impl Iterator<Item = Trigger> {
        self.marks.iter().filter_map(|mark| match *mark {
            Mark::Trigger(trigger) => Some(trigger),
            Mark::Jump { .. } | Mark::Loss { .. } => None,
        })
    }

    /// Empties the gap and keeps its memory.
    pub fn clear(&mut self) {
        self.marks.clear();
        *self = Self { marks: std::mem::take(&mut self.marks), ..Self::default() };
    }

    pub(crate) fn is_full(&self) -> bool {
        self.marks.len() == MAX_GAP_EDGES
    }

    fn mark(&mut self, mark: Mark) {
        if !self.is_full() {
            self.marks.push(mark);
        } else {
            self.lost_edges += u64::from(matches!(mark, Mark::Trigger(_)));
        }
    }
}

impl Consumer for Gap {
    fn events(&mut self, batch: Batch<'_>) {
        self.events += batch.len() as u64;
        self.last_event_us = batch.last_us().or(self.last_event_us);
    }

    fn trigger(&mut self, trigger: Trigger) {
        self.mark(Mark::Trigger(trigger));
    }

    fn jump(&mut self, from_us: Option<u64>, to_us: u64) {
        self.last_event_us = None;
        self.mark(Mark::Jump { from_us, to_us });
    }

    fn loss(&mut self, until_us: u64) {
        self.marks.pop_if(|mark| matches!(mark, Mark::Loss { .. }));
        self.mark(Mark::Loss { until_us });
    }
}

struct Ignore;

impl Consumer for Ignore {
    fn events(&mut self, _: Batch<'_>) {}
}

/// Sees every byte of a stream, in order, through either [`pass`](Self::pass) or [`shed`](Self::shed).
#[derive(Debug)]
pub struct Scanner {
    decoder: Decoder,
}

impl Scanner {
    pub fn new(stream: Stream) -> Self {
        Self { decoder: Decoder::new(stream) }
    }

    /// Notes bytes that go on to the pipeline.
    pub fn pass(&mut self, bytes: &[u8]) {
        self.decoder.feed(bytes, &mut Ignore);
    }

    /// Passes bytes for as long as the sensor's time stays at or before `t_us`, where `None` is before any
    /// time. Returns how many that is, and the later time that the next byte would bring.
    pub fn pass_until(&mut self, bytes: &[u8], t_us: Option<u64>) -> (usize, Option<u64>) {
        // Long strides, taken back and shortened when they overshoot.
        let mut passed = 0;
        let mut stride = 4096;
        while passed < bytes.len() {
            let before = self.decoder.state;
            let end = bytes.len().min(passed + stride);
            self.pass(&bytes[passed..end]);
            let reached_us = self.time_us();
            if reached_us <= t_us {
                passed = end;
                continue;
            }
            self.decoder.state = before;
            if stride == 1 {
                return (passed, reached_us);
            }
            stride /= 8;
        }
        (passed, None)
    }

    /// Adds bytes to `gap`, which must reach the pipeline before any later byte does.
    pub fn shed(&mut self, bytes: &[u8], gap: &mut Gap) {
        self.decoder.feed(bytes, gap);
        gap.bytes += bytes.len() as u64;
        gap.resume = Some(self.decoder.state);
    }

    /// The sensor's time after the bytes seen so far. It can jump and reverse as the stream does.
    pub fn time_us(&self) -> Option<u64> {
        self.decoder.time_us()
    }
}

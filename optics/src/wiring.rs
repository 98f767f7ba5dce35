//! How the bench reaches the computer: the display's trigger line, and the camera's encoding.

use goldeye_events::{Batch, Consumer, Decoder, Encoding, Evt3Writer, Size, Stream, Trigger};

use crate::TriggerLine;
use crate::names::named;

/// The longest that an EVT3 stream goes without a time word, so that bins close on time in a silence.
const HEARTBEAT_US: u64 = 64;

named! {
    /// The words that the camera sends.
    #[derive(Default)]
    pub enum StreamFormat for "format" {
        #[default]
        Evt2 = "evt2",
        Evt3 = "evt3",
    }
}

impl StreamFormat {
    pub fn encoding(self) -> Encoding {
        match self {
            Self::Evt2 => Encoding::Evt2,
            Self::Evt3 => Encoding::Evt3,
        }
    }
}

/// It changes the bytes of a recording, and none of its events.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Wiring {
    pub trigger: TriggerLine,
    pub format: StreamFormat,
}

/// Rewrites the readout's EVT2 words as EVT3.
pub(crate) struct Transcoder {
    decoder: Decoder,
    writer: Evt3Writer,
    evt2: Vec<u8>,
}

struct Relay<'a> {
    writer: &'a mut Evt3Writer,
    out: &'a mut Vec<u8>,
    next_heartbeat_us: u64,
}

impl Transcoder {
    pub fn new(sensor: Size) -> Self {
        let decoder = Decoder::new(Stream::new(Encoding::Evt2, sensor));
        Self { decoder, writer: Evt3Writer::new(sensor.width), evt2: Vec::new() }
    }

    /// Rewrites `out[start..]`, which holds the stream over `span_us`.
    pub fn rewrite(&mut self, out: &mut Vec<u8>, start: usize, span_us: std::ops::Range<u64>) {
        self.evt2.clear();
        self.evt2.extend_from_slice(&out[start..]);
        out.truncate(start);
        let mut relay = Relay { writer: &mut self.writer, out, next_heartbeat_us: span_us.start };
        self.decoder.feed(&self.evt2, &mut relay);
        relay.pass_time(span_us.end - 1);
        self.writer.flush(out);
    }
}

impl Relay<'_> {
    fn pass_time(&mut self, t_us: u64) {
        while self.next_heartbeat_us <= t_us {
            self.writer.time(self.out, self.next_heartbeat_us);
            self.next_heartbeat_us += HEARTBEAT_US;
        }
    }
}

impl Consumer for Relay<'_> {
    fn events(&mut self, batch: Batch<'_>) {
        for event in batch.iter() {
            self.pass_time(event.t_us);
            self.writer.event(self.out, event);
        }
    }

    fn trigger(&mut self, trigger: Trigger) {
        self.pass_time(trigger.t_us);
        self.writer.trigger(self.out, trigger);
    }
}

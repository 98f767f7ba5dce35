//! Follows the start of a stream until its trigger line can be recognised.

use super::Rhythm;
use super::light::Light;
use crate::decode::{Consumer, Decoder, Stream, TimeWords};
use crate::event::{Batch, Trigger};

/// Bytes after the first edge, by which the line must have shown its rhythm.
const MAX_BYTES: usize = 256 << 20;
/// A clock that falls by more than this has started again.
const RESTART_US: u64 = 100_000;

/// The first edges of channel 0, or else of the first channel that has any, and the light since then.
#[derive(Default)]
struct Seen {
    edges: Vec<Trigger>,
    light: Option<Light>,
    has_enough: bool,
}

impl Consumer for Seen {
    fn events(&mut self, batch: Batch<'_>) {
        if let Some(light) = &mut self.light {
            light.add(batch);
        }
    }

    fn trigger(&mut self, trigger: Trigger) {
        let starts = self.edges.last().is_none_or(|last| {
            (last.channel != 0 && trigger.channel == 0)
                || (!self.has_enough && trigger.t_us + RESTART_US < last.t_us)
        });
        if starts {
            *self = Self { edges: vec![trigger], light: Some(Light::new(trigger.t_us)), has_enough: false };
        } else if !self.has_enough && trigger.channel == self.edges[0].channel {
            self.edges.push(trigger);
            self.has_enough = Rhythm::has_enough(&self.edges);
        }
    }
}

/// Decodes a stream on its own, and allocates as it goes.
pub struct LineWatch {
    decoder: Decoder,
    seen: Seen,
    bytes: usize,
}

impl LineWatch {
    pub fn new(stream: Stream) -> Self {
        Self { decoder: Decoder::new(stream), seen: Seen::default(), bytes: 0 }
    }

    /// Takes the next bytes of the stream.
    pub fn feed(&mut self, bytes: &[u8]) {
        self.decoder.feed(bytes, &mut self.seen);
        self.bytes += if self.seen.edges.is_empty() { 0 } else { bytes.len() };
    }

    /// Whether more bytes would tell nothing new.
    pub fn has_enough(&self) -> bool {
        self.seen.has_enough || self.bytes > MAX_BYTES
    }

    pub fn rhythm(&self) -> Option<Rhythm> {
        Rhythm::of(&self.seen.edges, self.seen.light.as_ref()?)
    }

    pub(crate) fn is_on_channel_0(&self) -> bool {
        self.seen.edges.first().is_some_and(|edge| edge.channel == 0)
    }

    pub(crate) fn time_words(&self) -> TimeWords {
        self.decoder.time_words()
    }
}

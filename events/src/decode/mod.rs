//! Streaming decoders. The bytes may be cut anywhere, and decoding never allocates.
//!
//! Each encoding has a word-by-word decoder that holds every rule. EVT2 and EVT3 also have a vector
//! kernel, which takes eight words at a time and stops at the first one that is out of the ordinary.

pub mod evt2;
mod evt3;

use fearless_simd::{Level, dispatch};
use serde::Serialize;

use crate::event::{Batch, BatchBuffer, Trigger, address};
use crate::recipe::Size;

/// A longer step forwards between two time words is a jump of the clock.
pub const MAX_TIME_STEP_US: u64 = 10_000_000;
/// A longer step backwards is a reversal. Real sensors step back by some microseconds.
const TIME_DISORDER_US: u64 = 64;

/// A batch lies within one page of time. Only the word-by-word decoders turn the page, and a page is
/// shorter than `MAX_TIME_STEP_US`, so the kernels meet neither a wrap nor a jump.
const PAGE_US: u64 = 1 << 23;

/// The kernels give way for this many words when they stop almost at once.
const SLOW_RUN_WORDS: usize = 48;

/// How a camera packs its events into words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Evt2,
    /// With `legacy`, the two halves of each word are exchanged.
    Evt21 {
        legacy: bool,
    },
    Evt3,
}

impl Encoding {
    /// The name in a RAW header.
    pub fn name(self) -> &'static str {
        match self {
            Self::Evt2 => "EVT2",
            Self::Evt21 { .. } => "EVT21",
            Self::Evt3 => "EVT3",
        }
    }

    pub fn word_bytes(self) -> usize {
        match self {
            Self::Evt2 => 4,
            Self::Evt21 { .. } => 8,
            Self::Evt3 => 2,
        }
    }
}

/// What has to be known of a source before its first byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stream {
    pub encoding: Encoding,
    pub sensor: Size,
    /// Added to every time: the whole periods of the encoding's clock that passed before the first word.
    pub epoch_us: u64,
    /// The trigger channel to use when the recipe names none, if the source knows it.
    pub main_channel: Option<u8>,
}

impl Stream {
    pub fn new(encoding: Encoding, sensor: Size) -> Self {
        Self { encoding, sensor, epoch_us: 0, main_channel: None }
    }
}

/// What was wrong with a stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Defects {
    /// Events dropped because they lie outside the sensor.
    pub outside_sensor: u64,
    /// Event and trigger words dropped because no time word, or in EVT3 no row word, came before them.
    pub unplaced_words: u64,
    /// Words of a type that the encoding does not define.
    pub unknown_words: u64,
    /// Steps backwards of more than 64 us.
    pub time_reversals: u64,
    /// Steps forwards of more than [`MAX_TIME_STEP_US`].
    pub time_jumps: u64,
    /// Bytes of a last word or record that was cut short.
    pub truncated_bytes: u64,
}

impl Defects {
    /// A line for each kind that occurred.
    pub fn describe(&self) -> Vec<String> {
        let kinds = [
            (self.outside_sensor, "events outside the sensor, dropped"),
            (self.unplaced_words, "words before the first time or row word, dropped"),
            (self.unknown_words, "words of an unknown type, skipped"),
            (self.time_reversals, "times that run backwards, as after lost packets"),
            (self.time_jumps, "jumps of the clock by more than 10 s"),
            (self.truncated_bytes, "bytes of a last record that was cut short"),
        ];
        kinds.iter().filter(|(count, _)| *count > 0).map(|(count, kind)| format!("{kind}: {count}")).collect()
    }
}

/// Receives what a [`Decoder`] finds, in stream order.
pub trait Consumer {
    fn events(&mut self, batch: Batch<'_>);

    fn trigger(&mut self, _trigger: Trigger) {}

    /// The stream has reached this time. Said at the end of each block, and before the time steps back.
    fn time(&mut self, _t_us: u64) {}

    /// The clock starts (`from_us` is `None`), jumps or reverses.
    fn jump(&mut self, _from_us: Option<u64>, _to_us: u64) {}
}

/// All that decoding remembers from one word to the next.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct State {
    /// The time that the last time word gave.
    pub time_us: Option<u64>,
    pub defects: Defects,
    evt3: evt3::Registers,
    partial: [u8; 8],
    partial_len: usize,
}

/// Turns the bytes that follow a RAW header into events and trigger edges.
#[derive(Debug)]
pub struct Decoder {
    stream: Stream,
    level: Option<Level>,
    pub(crate) state: State,
    buffer: Box<BatchBuffer>,
    /// EVT3's vectors, before they are expanded.
    runs: Box<BatchBuffer>,
}

impl Decoder {
    pub fn new(stream: Stream) -> Self {
        Self::with_level(stream, Some(Level::new()))
    }

    /// A decoder on the given instruction set, or word by word. All give the same result.
    pub fn with_level(stream: Stream, level: Option<Level>) -> Self {
        Self { stream, level, state: State::default(), buffer: BatchBuffer::new(), runs: BatchBuffer::new() }
    }

    pub fn stream(&self) -> Stream {
        self.stream
    }

    /// The time that the last time word gave.
    pub fn time_us(&self) -> Option<u64> {
        self.state.time_us
    }

    pub fn defects(&self) -> Defects {
        self.state.defects
    }

    /// Decodes the next bytes of the stream.
    pub fn feed(&mut self, mut bytes: &[u8], consumer: &mut dyn Consumer) {
        let word_bytes = self.stream.encoding.word_bytes();
        if self.state.partial_len > 0 {
            let (head, rest) = bytes.split_at(bytes.len().min(word_bytes - self.state.partial_len));
            self.keep(head);
            if self.state.partial_len < word_bytes {
                return;
            }
            let word = self.state.partial;
            self.state.partial_len = 0;
            self.words(&word[..word_bytes], consumer);
            bytes = rest;
        }
        let (words, tail) = bytes.split_at(bytes.len() - bytes.len() % word_bytes);
        self.words(words, consumer);
        self.keep(tail);
        self.flush(consumer);
        if let Some(t_us) = self.state.time_us {
            consumer.time(t_us);
        }
    }

    /// Ends the stream: counts a word that was cut short, and forgets all but the defects.
    pub fn finish(&mut self) {
        let mut defects = self.state.defects;
        defects.truncated_bytes += self.state.partial_len as u64;
        self.state = State { defects, ..State::default() };
    }

    /// Ends the stream and expects a new one.
    pub fn restart(&mut self, stream: Stream) {
        self.finish();
        self.stream = stream;
    }

    /// Goes on from where another decoder of the same stream stands. The defects remain this one's.
    pub(crate) fn resume(&mut self, state: State) {
        self.state = State { defects: self.state.defects, ..state };
    }

    fn keep(&mut self, bytes: &[u8]) {
        self.state.partial[self.state.partial_len..][..bytes.len()].copy_from_slice(bytes);
        self.state.partial_len += bytes.len();
    }

    fn words(&mut self, bytes: &[u8], consumer: &mut dyn Consumer) {
        match self.stream.encoding {
            Encoding::Evt2 => self.alternate(
                bytes.as_chunks().0,
                consumer,
                |decoder, level, words| dispatch!(level, simd => evt2::kernel(simd, decoder, words)),
                |decoder, word, consumer| evt2::word(decoder, u32::from_le_bytes(word), 1, consumer),
            ),
            Encoding::Evt3 => self.alternate(
                bytes.as_chunks().0,
                consumer,
                |decoder, level, words| dispatch!(level, simd => evt3::kernel(simd, decoder, words)),
                |decoder, word, consumer| evt3::word(decoder, u16::from_le_bytes(word).into(), consumer),
            ),
            Encoding::Evt21 { legacy } => {
                for &word in bytes.as_chunks().0 {
                    let word = u64::from_le_bytes(word).rotate_left(if legacy { 32 } else { 0 });
                    evt2::word(self, (word >> 32) as u32, word as u32, consumer);
                    self.flush_if_full(consumer);
                }
            }
        }
    }

    /// Lets `kernel` take what it can, and `word` whatever stops it.
    #[inline(always)]
    fn alternate<W: Copy>(
        &mut self,
        mut words: &[W],
        consumer: &mut dyn Consumer,
        kernel: impl Fn(&mut Self, Level, &[W]) -> usize,
        word: impl Fn(&mut Self, W, &mut dyn Consumer),
    ) {
        while !words.is_empty() {
            let taken = self.level.map_or(0, |level| kernel(self, level, words));
            self.flush_if_full(consumer);
            let slow = if taken < crate::lanes::LANES { SLOW_RUN_WORDS } else { 1 };
            let (run, rest) = words[taken..].split_at(slow.min(words.len() - taken));
            for &next in run {
                word(self, next, consumer);
                self.flush_if_full(consumer);
            }
            words = rest;
        }
    }

    #[inline(always)]
    fn flush_if_full(&mut self, consumer: &mut dyn Consumer) {
        if self.buffer.len >= BatchBuffer::CAPACITY {
            self.flush(consumer);
        }
    }

    fn flush(&mut self, consumer: &mut dyn Consumer) {
        if let Some(t_us) = self.state.time_us
            && self.buffer.len > 0
        {
            consumer.events(self.buffer.batch(t_us - t_us % PAGE_US));
            self.buffer.len = 0;
        }
    }

    /// Takes the time from a time word.
    #[inline(always)]
    fn set_time(&mut self, to_us: u64, consumer: &mut dyn Consumer) {
        match self.state.time_us {
            Some(from_us) if from_us <= to_us && from_us / PAGE_US == to_us / PAGE_US => {}
            _ => self.break_time(to_us, consumer),
        }
        self.state.time_us = Some(to_us);
    }

    /// Time words within a batch only rise, so none is later than the event after it. A consumer can
    /// therefore go by the events' times, and learns the same wherever the blocks end.
    #[cold]
    fn break_time(&mut self, to_us: u64, consumer: &mut dyn Consumer) {
        self.flush(consumer);
        let Some(from_us) = self.state.time_us else { return consumer.jump(None, to_us) };
        consumer.time(from_us);
        let reversal = to_us + TIME_DISORDER_US < from_us;
        let jump = to_us > from_us + MAX_TIME_STEP_US;
        self.state.defects.time_reversals += u64::from(reversal);
        self.state.defects.time_jumps += u64::from(jump);
        if reversal || jump {
            consumer.jump(Some(from_us), to_us);
        }
    }

    /// Adds an event at `x + i` for each bit `i` of `mask`.
    #[inline(always)]
    fn push(&mut self, t_us: u64, x: u32, y: u32, polarity: u32, mut mask: u32) {
        let Size { width, height } = self.stream.sensor;
        while mask != 0 {
            let x = x + mask.trailing_zeros();
            mask &= mask - 1;
            if x < width.into() && y < height.into() {
                self.buffer.push((t_us % PAGE_US) as u32, address::pack(x, y, polarity));
            } else {
                self.state.defects.outside_sensor += 1;
            }
        }
    }

    fn trigger(&mut self, trigger: Trigger, consumer: &mut dyn Consumer) {
        self.flush(consumer);
        consumer.trigger(trigger);
    }
}

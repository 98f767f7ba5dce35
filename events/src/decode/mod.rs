//! Streaming decoders. The bytes may be cut anywhere, and decoding never allocates.
//!
//! Each encoding has a word-by-word decoder that holds every rule. EVT2 and EVT3 also have a vector
//! kernel, which takes 32 bytes at a time and stops at the first one that is out of the ordinary.

mod cadence;
mod clock;
mod defects;
pub mod evt2;
mod evt3;
mod monitoring;
mod realign;

use fearless_simd::{Level, dispatch};

use self::cadence::Cadence;
pub use self::cadence::TimeWords;
pub use self::defects::Defects;
use self::monitoring::Monitor;
use crate::event::{Batch, BatchBuffer, Trigger, address};
use crate::recipe::Size;
use crate::rhythm::Rhythm;

/// A longer step forwards between two time words is a jump of the clock.
pub const MAX_TIME_STEP_US: u64 = 10_000_000;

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

    /// What the high part of the time counts in.
    fn tick_us(self) -> u64 {
        if self == Self::Evt3 { 4096 } else { 64 }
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
    /// How that channel is driven, if the source knows it. Otherwise it is learned from the first segments.
    pub rhythm: Option<Rhythm>,
    pub time_words: TimeWords,
    /// For at most how long after its start the camera drops all events, while its clock and triggers run.
    pub blind_start_us: u64,
}

impl Stream {
    /// A stream in which no hole is looked for. [`Header::stream`](crate::Header::stream) gives one in which it is.
    pub fn new(encoding: Encoding, sensor: Size) -> Self {
        Self {
            encoding,
            sensor,
            epoch_us: 0,
            main_channel: None,
            rhythm: None,
            time_words: TimeWords::Sparse,
            blind_start_us: 0,
        }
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

    /// Something is missing, from here in the stream up to this time.
    fn loss(&mut self, _until_us: u64) {}
}

/// All that decoding remembers from one word to the next.
#[derive(Clone, Copy, Debug)]
pub(crate) struct State {
    /// The time that the last time word gave.
    pub time_us: Option<u64>,
    pub defects: Defects,
    evt3: evt3::Registers,
    partial: [u8; 8],
    partial_len: usize,
    /// How many words have been decoded.
    words: u64,
    cadence: Cadence,
    monitor: Monitor,
    /// When the camera started, for as long as it may still be blind.
    blind_since_us: Option<u64>,
    /// The last time that followed on from the one before, and how much has made no sense since then.
    trusted_us: u64,
    nonsense: u8,
    /// While it is not known where the words start.
    search: Option<realign::Search>,
}

impl State {
    fn new(stream: Stream, defects: Defects) -> Self {
        Self {
            time_us: None,
            defects,
            evt3: evt3::Registers::default(),
            partial: [0; 8],
            partial_len: 0,
            words: 0,
            cadence: Cadence::new(stream.encoding, stream.time_words),
            monitor: Monitor::default(),
            blind_since_us: None,
            trusted_us: 0,
            nonsense: 0,
            search: None,
        }
    }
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
        let state = State::new(stream, Defects::default());
        Self { stream, level, state, buffer: BatchBuffer::new(), runs: BatchBuffer::new() }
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

    /// What the stream has shown of its time words so far.
    pub fn time_words(&self) -> TimeWords {
        self.state.cadence.time_words
    }

    /// Decodes the next bytes of the stream.
    pub fn feed(&mut self, mut bytes: &[u8], consumer: &mut dyn Consumer) {
        let word_bytes = self.stream.encoding.word_bytes();
        while !bytes.is_empty() {
            if self.state.search.is_some() {
                bytes = self.realign(bytes, consumer);
            } else if self.state.partial_len > 0 || bytes.len() < word_bytes {
                let head;
                (head, bytes) = bytes.split_at(bytes.len().min(word_bytes - self.state.partial_len));
                self.keep(head);
                if self.state.partial_len == word_bytes {
                    let word = self.state.partial;
                    self.state.partial_len = 0;
                    self.words(&word[..word_bytes], consumer);
                }
            } else {
                bytes = &bytes[word_bytes * self.words(bytes, consumer)..];
            }
        }
        self.flush(consumer);
        if let Some(t_us) = self.state.time_us {
            consumer.time(t_us);
        }
    }

    /// Ends the stream: counts a word that was cut short, and forgets all but the defects.
    pub fn finish(&mut self) {
        let mut defects = self.state.defects;
        defects.truncated_bytes += self.state.partial_len as u64;
        self.state = State::new(self.stream, defects);
    }

    /// Ends the stream and expects a new one.
    pub fn restart(&mut self, stream: Stream) {
        self.stream = stream;
        self.finish();
    }

    /// Goes on from where another decoder of the same stream stands. The defects remain this one's.
    pub(crate) fn resume(&mut self, state: State) {
        self.state = State { defects: self.state.defects, ..state };
    }

    fn keep(&mut self, bytes: &[u8]) {
        self.state.partial[self.state.partial_len..][..bytes.len()].copy_from_slice(bytes);
        self.state.partial_len += bytes.len();
    }

    /// Decodes whole words, at least one, and says how many.
    fn words(&mut self, bytes: &[u8], consumer: &mut dyn Consumer) -> usize {
        match self.stream.encoding {
            Encoding::Evt2 => self.alternate(
                bytes.as_chunks().0,
                consumer,
                |decoder, level, words| dispatch!(level, simd => evt2::kernel(simd, decoder, words)),
                |decoder, word, consumer| evt2::word(decoder, u32::from_le_bytes(word), None, consumer),
            ),
            Encoding::Evt3 => {
                // Few enough to be in the cache still when they are decoded.
                let words = bytes[..bytes.len().min(1 << 14)].as_chunks().0;
                let monitor = &self.state.monitor;
                let report = dispatch!(self.level.unwrap_or(Level::baseline()), _simd => monitor.find(words));
                let words = &words[..report.map_or(words.len(), |(count, _)| count)];
                let count = self.alternate(
                    words,
                    consumer,
                    |decoder, level, words| dispatch!(level, simd => evt3::kernel(simd, decoder, words)),
                    |decoder, word, consumer| evt3::word(decoder, u16::from_le_bytes(word).into(), consumer),
                );
                self.state.monitor.remember(&words[..count]);
                if let Some((_, dropped)) = report.filter(|_| count == words.len()) {
                    self.dropped(dropped, consumer);
                }
                count
            }
            Encoding::Evt21 { legacy } => {
                self.one_by_one(bytes.as_chunks().0, consumer, |decoder, word, consumer| {
                    let word = u64::from_le_bytes(word).rotate_left(if legacy { 32 } else { 0 });
                    evt2::word(decoder, (word >> 32) as u32, Some(word as u32), consumer);
                })
            }
        }
    }

    /// Lets `kernel` take what it can, and `word` whatever stops it. Says how many words they took.
    #[inline(always)]
    fn alternate<W: Copy>(
        &mut self,
        words: &[W],
        consumer: &mut dyn Consumer,
        kernel: impl Fn(&mut Self, Level, &[W]) -> usize,
        word: impl Fn(&mut Self, W, &mut dyn Consumer),
    ) -> usize {
        let mut done = 0;
        while done < words.len() && self.state.search.is_none() {
            let level = self.level.filter(|_| self.state.blind_since_us.is_none());
            let taken = level.map_or(0, |level| kernel(self, level, &words[done..]));
            self.state.words += taken as u64;
            done += taken;
            self.flush_if_full(consumer);
            let slow = if taken < crate::lanes::LANES { SLOW_RUN_WORDS } else { 1 };
            done += self.one_by_one(&words[done..words.len().min(done + slow)], consumer, &word);
        }
        done
    }

    /// Takes all the words, unless they turn out to be misaligned. Says how many.
    #[inline(always)]
    fn one_by_one<W: Copy>(
        &mut self,
        words: &[W],
        consumer: &mut dyn Consumer,
        word: impl Fn(&mut Self, W, &mut dyn Consumer),
    ) -> usize {
        for (count, &next) in (1..).zip(words) {
            word(self, next, consumer);
            self.state.words += 1;
            self.flush_if_full(consumer);
            if self.state.search.is_some() {
                return count;
            }
        }
        words.len()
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

    /// Adds an event at `x + i` for each bit `i` of `mask`.
    #[inline(always)]
    fn push(&mut self, t_us: u64, x: u32, y: u32, polarity: u32, mut mask: u32, consumer: &mut dyn Consumer) {
        self.state.blind_since_us = None;
        let Size { width, height } = self.stream.sensor;
        while mask != 0 {
            let x = x + mask.trailing_zeros();
            mask &= mask - 1;
            if x < width.into() && y < height.into() {
                self.buffer.push((t_us % PAGE_US) as u32, address::pack(x, y, polarity));
            } else {
                self.outside_event(consumer);
            }
        }
    }

    fn trigger(&mut self, trigger: Trigger, consumer: &mut dyn Consumer) {
        self.flush(consumer);
        consumer.trigger(trigger);
    }
}

//! Tells from the time words that part of a stream is missing.
//!
//! The high part of the time counts *ticks*: 64 us in EVT2, and 4096 us in EVT3. A camera sends it every 16 us,
//! events or none, and each of those words is a *beat*. A simulator may send it once a tick. A converter sends it
//! only when an event needs it. No header says which, so the stream has to show it.

use super::Encoding;

pub(super) const BEAT_US: u64 = 16;
/// Ticks without an event, which no converter would write, that prove a time word for every tick.
const IDLE_TICKS: u32 = 8;
/// A stream with events in every tick for this long is taken not to fall silent.
const DENSE_US: u64 = 250_000;
/// Skips before any proof, after which a stream is taken to skip by design.
const SKIPS_BY_DESIGN: u32 = 16;
/// Ticks in a row with too few beats, after which beats are no longer counted.
const SHORT_TICKS: u32 = 8;

/// How regularly a stream tells the time, and so how small a hole in it shows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TimeWords {
    /// To be learned from the stream.
    Unknown,
    /// Only where an event needs one. No hole shows.
    #[default]
    Sparse,
    /// In every tick so far, but that may be for the events' sake. Only a long hole shows.
    Dense,
    EveryTick,
    /// Every 16 us, as from a camera.
    EveryBeat,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Cadence {
    pub time_words: TimeWords,
    tick_us: u64,
    /// The time words of this tick so far.
    pub beats: u32,
    /// Whether the stream was seen to enter this tick. If not, its earlier beats are not missing.
    entered: bool,
    /// Whether this tick follows a hole, to which any missing beats belong.
    after_hole: bool,
    /// The place in the stream of the tick's first word.
    first_word: u64,
    /// Ticks in a row: without a skip, and of those without an event; with all their beats; with too few.
    unbroken: u32,
    idle: u32,
    full: u32,
    short: u32,
    skips: u32,
}

/// What a time word says about the stream before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Continuity {
    Whole,
    Hole,
    /// More of the hole that was last reported.
    SameHole,
}

impl Cadence {
    pub fn new(encoding: Encoding, time_words: TimeWords) -> Self {
        Self {
            time_words,
            tick_us: encoding.tick_us(),
            beats: 0,
            entered: false,
            after_hole: false,
            first_word: 0,
            unbroken: 0,
            idle: 0,
            full: 0,
            short: 0,
            skips: 0,
        }
    }

    pub fn beats_per_tick(&self) -> u32 {
        (self.tick_us / BEAT_US) as u32
    }

    /// Whether `beats` tells the time within the tick.
    pub fn counts_beats(&self) -> bool {
        self.time_words == TimeWords::EveryBeat && self.entered
    }

    /// Whether a regular tick would change nothing but the count of beats.
    pub fn is_settled(&self) -> bool {
        self.entered && !self.after_hole && self.short == 0
    }

    /// The clock starts or breaks, at the stream's `word`th word.
    pub fn restart(&mut self, word: u64) {
        *self = Self { beats: 1, entered: false, after_hole: false, first_word: word, ..*self };
    }

    /// The stream's `word`th word moves the time on by `ticks`, which is at least 1.
    pub fn advance(&mut self, ticks: u64, word: u64) -> Continuity {
        let continuity = if ticks == 1 { self.next_tick(word) } else { self.skip(ticks) };
        self.beats = 1;
        self.entered = true;
        self.after_hole = ticks > 1;
        self.first_word = word;
        continuity
    }

    /// EVT3's low time lies in this `beat` of the tick, so the beats before it are missing.
    pub fn catch_up(&mut self, beat: u32) -> Continuity {
        self.beats = beat + 1;
        self.hole()
    }

    fn hole(&self) -> Continuity {
        if self.after_hole { Continuity::SameHole } else { Continuity::Hole }
    }

    fn next_tick(&mut self, word: u64) -> Continuity {
        let all = self.beats_per_tick();
        if self.counts_beats() {
            self.short = if self.beats < all { self.short + 1 } else { 0 };
            if self.short == SHORT_TICKS {
                self.time_words = TimeWords::EveryTick;
                self.short = 0;
            }
            return if self.beats < all { self.hole() } else { Continuity::Whole };
        }
        if self.time_words == TimeWords::Unknown && self.entered {
            self.unbroken += 1;
            self.idle += u32::from(word - self.first_word == u64::from(self.beats));
            self.full = if self.beats == all { self.full + 1 } else { 0 };
            self.learn();
        }
        Continuity::Whole
    }

    fn learn(&mut self) {
        // A writer that puts a time word before every event has the right number in some ticks by chance.
        let full_ticks = if self.full == self.unbroken { 64 } else { 256 } / self.beats_per_tick() + 1;
        if self.full >= full_ticks.max(2) {
            self.time_words = TimeWords::EveryBeat;
        } else if self.full > 0 {
            // It may yet prove to be a camera's.
        } else if self.idle >= IDLE_TICKS {
            self.time_words = TimeWords::EveryTick;
        } else if u64::from(self.unbroken) * self.tick_us >= DENSE_US {
            self.time_words = TimeWords::Dense;
        }
    }

    fn skip(&mut self, ticks: u64) -> Continuity {
        match self.time_words {
            TimeWords::EveryBeat | TimeWords::EveryTick => return Continuity::Hole,
            // Converters bridge a silence with a word every millisecond.
            TimeWords::Dense if ticks > 2 && ticks * self.tick_us > 1024 => return Continuity::Hole,
            TimeWords::Dense | TimeWords::Sparse => self.time_words = TimeWords::Sparse,
            TimeWords::Unknown => {
                *self = Self { unbroken: 0, idle: 0, full: 0, skips: self.skips + 1, ..*self };
                if self.skips == SKIPS_BY_DESIGN {
                    self.time_words = TimeWords::Sparse;
                }
            }
        }
        Continuity::Whole
    }
}

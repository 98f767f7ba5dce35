//! Writes events and trigger edges as EVT2 words.

use crate::decode::evt2::{self, PERIOD_US};
use crate::event::{Event, Trigger};

/// A time word counts in these.
const TICK_US: u64 = 64;

/// Appends EVT2 words to a buffer, with a time word wherever one is needed.
///
/// Coordinates must be below 2048 and channels below 32. Times should not fall.
#[derive(Clone, Copy, Debug, Default)]
pub struct Evt2Writer {
    /// The time that the last time word gave.
    high_us: Option<u64>,
}

impl Evt2Writer {
    /// The clock of EVT2 wraps with this period, so a stream's first time is only known up to it.
    pub const PERIOD_US: u64 = PERIOD_US;

    pub fn new() -> Self {
        Self::default()
    }

    #[inline]
    pub fn event(&mut self, out: &mut Vec<u8>, event: Event) {
        self.time(out, event.t_us);
        out.extend_from_slice(&evt2::cd_word(event.x, event.y, event.on, event.t_us).to_le_bytes());
    }

    pub fn trigger(&mut self, out: &mut Vec<u8>, trigger: Trigger) {
        self.time(out, trigger.t_us);
        out.extend_from_slice(
            &evt2::trigger_word(trigger.channel, trigger.rising, trigger.t_us).to_le_bytes(),
        );
    }

    /// Tells the reader that the clock has reached `t_us`, rounded down to 64 us.
    #[inline]
    pub fn time(&mut self, out: &mut Vec<u8>, t_us: u64) {
        let high_us = t_us - t_us % TICK_US;
        if self.high_us != Some(high_us) {
            self.move_to(out, high_us);
        }
    }

    /// Like [`time`](Self::time), with a time word about every millisecond on the way, so that a silence
    /// is not taken for a jump and its bins close on time.
    #[inline]
    pub fn bridge(&mut self, out: &mut Vec<u8>, t_us: u64) {
        const STRIDE_US: u64 = 16 * TICK_US;
        while let Some(high_us) = self.high_us.filter(|high_us| high_us + STRIDE_US <= t_us) {
            self.move_to(out, high_us + STRIDE_US);
        }
        self.time(out, t_us);
    }

    /// Crosses each wrap of the clock from its last tick to its first, which no reader can mistake.
    fn move_to(&mut self, out: &mut Vec<u8>, to_us: u64) {
        while let Some(from_us) = self.high_us.filter(|from_us| from_us / PERIOD_US != to_us / PERIOD_US) {
            let first_us = from_us - from_us % PERIOD_US;
            let last_us = first_us + PERIOD_US - TICK_US;
            let (edge_us, beyond_us) =
                if to_us > from_us { (last_us, last_us + TICK_US) } else { (first_us, first_us - TICK_US) };
            self.move_to(out, edge_us);
            self.time_word(out, beyond_us);
        }
        // A step across nearly the whole period would read as a wrap, so it is taken in two.
        if self.high_us.is_some_and(|from_us| evt2::unwrap(from_us, to_us % PERIOD_US) != to_us) {
            self.time_word(out, to_us - to_us % PERIOD_US + PERIOD_US / 2);
        }
        if self.high_us != Some(to_us) {
            self.time_word(out, to_us);
        }
    }

    #[inline]
    fn time_word(&mut self, out: &mut Vec<u8>, high_us: u64) {
        self.high_us = Some(high_us);
        out.extend_from_slice(&evt2::time_high_word(high_us).to_le_bytes());
    }
}

//! Finds where the words start again, after a loss that was not a whole number of them.
//!
//! Every alignment is read at once. In the right one the time words count up, with no undefined word between them.

use super::{Encoding, evt2, evt3};

/// Steps of one tick that prove an alignment.
const STEPS: u8 = 2;

/// What a word is, as far as alignment goes.
pub(super) enum Kind {
    /// With its count of ticks.
    TimeHigh(u32),
    Undefined,
    Other,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Search {
    /// The last eight bytes, with the newest at the top.
    window: u64,
    bytes: usize,
    /// For each alignment, its last time word and the steps that led there.
    runs: [Option<(u32, u8)>; 8],
}

impl Search {
    /// Takes the next byte. If that ends a time word which proves its alignment, gives that word's ticks.
    pub fn push(&mut self, encoding: Encoding, byte: u8) -> Option<u32> {
        self.window = self.window >> 8 | u64::from(byte) << 56;
        self.bytes += 1;
        let run = &mut self.runs[self.bytes % encoding.word_bytes()];
        let kind = match encoding {
            Encoding::Evt2 | Encoding::Evt21 { legacy: false } => evt2::kind((self.window >> 32) as u32),
            Encoding::Evt21 { legacy: true } => evt2::kind(self.window as u32),
            Encoding::Evt3 => evt3::kind((self.window >> 48) as u32),
        };
        *run = match (kind, *run) {
            (Kind::TimeHigh(ticks), Some((last, steps))) if ticks.wrapping_sub(last) <= 1 => {
                Some((ticks, steps + (ticks - last) as u8))
            }
            (Kind::TimeHigh(ticks), _) => Some((ticks, 0)),
            (Kind::Undefined, _) => None,
            (Kind::Other, run) => run,
        };
        run.filter(|&(_, steps)| steps == STEPS).map(|(ticks, _)| ticks)
    }
}

//! The decoder's rules for time words, and for all that shows a loss.

use super::cadence::{BEAT_US, Continuity};
use super::monitoring::Dropped;
use super::realign::Search;
use super::{Consumer, Decoder, Encoding, MAX_TIME_STEP_US, PAGE_US, TimeWords, evt2, evt3};

/// A longer step backwards is a reversal. Real sensors step back by some microseconds.
const TIME_DISORDER_US: u64 = 64;
/// A sensor's noise alone ends a silence sooner than this.
const BLIND_SILENCE_US: u64 = 20_000;
/// The nonsense within one tick after which the words are taken to be misaligned, and what an undefined word adds.
const MISALIGNED: u8 = 48;
const UNDEFINED_WORD: u8 = 16;

impl Decoder {
    /// Takes a time-high word, which says that the time is in the tick that starts at `to_us`.
    #[inline(always)]
    pub(super) fn time_high(&mut self, to_us: u64, consumer: &mut dyn Consumer) {
        let tick_us = self.stream.encoding.tick_us();
        match self.state.time_us.map(|from_us| from_us & !(tick_us - 1)) {
            Some(from_us) if from_us == to_us => {
                self.state.cadence.beats = self.state.cadence.beats.saturating_add(1);
                return;
            }
            Some(from_us) if (from_us..=from_us + MAX_TIME_STEP_US).contains(&to_us) => {
                let told_us = from_us + BEAT_US * u64::from(self.state.cadence.beats);
                let told_us = if self.state.cadence.counts_beats() { told_us } else { from_us + tick_us };
                let ticks = (to_us - from_us) >> tick_us.ilog2();
                match self.state.cadence.advance(ticks, self.state.words) {
                    Continuity::Whole if ticks == 1 => {
                        self.state.trusted_us = to_us;
                        self.state.nonsense = 0;
                    }
                    continuity => self.hole(continuity, told_us, to_us, consumer),
                }
            }
            from_us => {
                self.state.cadence.restart(self.state.words);
                if from_us.is_none() {
                    self.state.trusted_us = to_us;
                }
                let starts = from_us.is_none_or(|from_us| to_us + self.stream.blind_start_us < from_us);
                if starts && self.stream.blind_start_us > 0 {
                    self.state.blind_since_us = Some(to_us);
                }
            }
        }
        self.set_time(to_us, consumer);
    }

    /// Takes the time from a time word.
    #[inline(always)]
    pub(super) fn set_time(&mut self, to_us: u64, consumer: &mut dyn Consumer) {
        if let Some(since_us) = self.state.blind_since_us {
            self.stay_blind(since_us, to_us, consumer);
        }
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

    /// No event has come since the camera started at `since_us`, and the time reaches `to_us`.
    #[cold]
    fn stay_blind(&mut self, since_us: u64, to_us: u64, consumer: &mut dyn Consumer) {
        let until_us = to_us.min(since_us + self.stream.blind_start_us);
        if until_us >= since_us + BLIND_SILENCE_US {
            self.state.defects.blind_us = self.state.defects.blind_us.max(until_us - since_us);
            self.lose_until(until_us, consumer);
        }
        if until_us < to_us {
            self.state.blind_since_us = None;
        }
    }

    /// Reports the span between two times, unless the stream is whole there.
    pub(super) fn hole(
        &mut self,
        continuity: Continuity,
        from_us: u64,
        to_us: u64,
        consumer: &mut dyn Consumer,
    ) {
        if continuity != Continuity::Whole {
            self.state.defects.holes += u64::from(continuity == Continuity::Hole);
            self.state.defects.missing_us += to_us.saturating_sub(from_us);
            self.lose_until(to_us, consumer);
        }
    }

    #[cold]
    fn lose_until(&mut self, until_us: u64, consumer: &mut dyn Consumer) {
        self.flush(consumer);
        if let Some(t_us) = self.state.time_us {
            consumer.time(t_us);
            consumer.loss(until_us);
        }
    }

    /// Something is lost at this very place in the stream.
    pub(super) fn lose(&mut self, consumer: &mut dyn Consumer) {
        self.lose_until(self.state.time_us.unwrap_or(0), consumer);
    }

    #[cold]
    pub(super) fn dropped(&mut self, dropped: Dropped, consumer: &mut dyn Consumer) {
        self.state.defects.drop_reports += 1;
        if let Dropped::Events(count) = dropped {
            self.state.defects.dropped_events += count;
        }
        self.lose(consumer);
    }

    #[cold]
    pub(super) fn unplaced_word(&mut self, consumer: &mut dyn Consumer) {
        self.state.defects.unplaced_words += 1;
        self.lose(consumer);
    }

    #[cold]
    pub(super) fn undefined_word(&mut self, consumer: &mut dyn Consumer) {
        self.state.defects.unknown_words += 1;
        self.lose(consumer);
        self.suspect(UNDEFINED_WORD);
    }

    #[cold]
    pub(super) fn outside_event(&mut self, consumer: &mut dyn Consumer) {
        self.state.defects.outside_sensor += 1;
        self.lose(consumer);
        // EVT2.1 is mostly zeros, which read as events in any alignment.
        if matches!(self.stream.encoding, Encoding::Evt21 { .. }) {
            self.suspect(1);
        }
    }

    fn suspect(&mut self, nonsense: u8) {
        self.state.nonsense = self.state.nonsense.saturating_add(nonsense);
        // Sparse time words might never prove an alignment.
        let may_search = self.state.cadence.time_words != TimeWords::Sparse && self.state.time_us.is_some();
        if may_search && self.state.nonsense >= MISALIGNED {
            self.state.search = Some(Search::default());
        }
    }

    /// Passes over bytes until the words are found again, and gives those that are left.
    #[cold]
    pub(super) fn realign<'a>(&mut self, bytes: &'a [u8], consumer: &mut dyn Consumer) -> &'a [u8] {
        let encoding = self.stream.encoding;
        let Some(search) = &mut self.state.search else { return bytes };
        let found = (1..).zip(bytes).find_map(|(count, &byte)| Some((count, search.push(encoding, byte)?)));
        let Some((count, ticks)) = found else { return &[] };
        // Misaligned words may have set the clock to anything.
        let trusted_us = self.state.trusted_us;
        let to_us = match encoding {
            Encoding::Evt3 => evt3::unwrap(trusted_us, ticks),
            Encoding::Evt2 | Encoding::Evt21 { .. } => {
                evt2::unwrap(trusted_us, u64::from(ticks) * encoding.tick_us())
            }
        };
        self.hole(Continuity::Hole, trusted_us, to_us, consumer);
        self.set_time(to_us, consumer);
        self.lose(consumer);
        self.state.cadence.restart(self.state.words);
        self.state.search = None;
        self.state.nonsense = 0;
        self.state.trusted_us = to_us;
        self.state.evt3 = evt3::Registers::default();
        &bytes[count..]
    }
}

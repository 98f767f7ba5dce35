//! Writes events and trigger edges as EVT2 or EVT3 words.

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

    /// Whether `t_us` lies beyond the tick of the last time word.
    pub(crate) fn is_before(&self, t_us: u64) -> bool {
        self.high_us.is_some_and(|high_us| high_us + TICK_US <= t_us)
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

/// Appends EVT3 words to a buffer as a camera sends them: every high time word, and each microsecond's events row by
/// row, with neighbours in vector words.
///
/// Coordinates must be below 2048 and channels below 16. Times must not fall. The events of the latest microsecond
/// wait for a later time, or for [`flush`](Self::flush).
#[derive(Clone, Debug)]
pub struct Evt3Writer {
    sensor_width: u16,
    /// The time that the last time words gave.
    now_us: Option<u64>,
    row: Option<u16>,
    /// The row of each waiting event, and its polarity and column as an event word has them.
    waiting: Vec<(u16, u16)>,
}

impl Evt3Writer {
    const ROW: u16 = 0x0000;
    const EVENT: u16 = 0x2000;
    const VECTOR_BASE: u16 = 0x3000;
    const VECTOR_12: u16 = 0x4000;
    const VECTOR_8: u16 = 0x5000;
    const TIME_LOW: u16 = 0x6000;
    const TIME_HIGH: u16 = 0x8000;
    const TRIGGER: u16 = 0xA000;
    const VALUE: u16 = 0xFFF;
    const ON: u16 = 0x800;
    /// Metavision reads vectors only as triples of 12, 12 and 8 columns, and drops one that leaves the sensor.
    const VECTOR_COLUMNS: u16 = 32;

    pub fn new(sensor_width: u16) -> Self {
        Self { sensor_width, now_us: None, row: None, waiting: Vec::new() }
    }

    #[inline]
    pub fn event(&mut self, out: &mut Vec<u8>, event: Event) {
        if self.now_us != Some(event.t_us) {
            self.time(out, event.t_us);
        }
        self.waiting.push((event.y, if event.on { Self::ON | event.x } else { event.x }));
    }

    pub fn trigger(&mut self, out: &mut Vec<u8>, trigger: Trigger) {
        self.time(out, trigger.t_us);
        put(out, Self::TRIGGER | u16::from(trigger.channel) << 8 | u16::from(trigger.rising));
    }

    /// Tells the reader that the clock has reached `t_us`.
    pub fn time(&mut self, out: &mut Vec<u8>, t_us: u64) {
        self.flush(out);
        let first_high = self.now_us.map_or(t_us >> 12, |now_us| (now_us >> 12) + 1);
        for high in first_high..=t_us >> 12 {
            put(out, Self::TIME_HIGH | high as u16 & Self::VALUE);
        }
        if self.now_us.replace(t_us) != Some(t_us) {
            put(out, Self::TIME_LOW | t_us as u16 & Self::VALUE);
        }
    }

    /// Writes the events that wait.
    pub fn flush(&mut self, out: &mut Vec<u8>) {
        let base_of = |column: u16| column - column % Self::VECTOR_COLUMNS;
        self.waiting.sort_unstable();
        for group in self.waiting.chunk_by(|a, b| a.0 == b.0 && base_of(a.1) == base_of(b.1)) {
            let (row, first) = group[0];
            if self.row.replace(row) != Some(row) {
                put(out, Self::ROW | row);
            }
            let base = base_of(first);
            let mask = group.iter().fold(0u32, |mask, &(_, column)| mask | 1 << (column - base));
            let fits = (base & !Self::ON) + Self::VECTOR_COLUMNS <= self.sensor_width;
            // A mask cannot hold a pixel that fired twice.
            if fits && group.len() > 1 && mask.count_ones() as usize == group.len() {
                put(out, Self::VECTOR_BASE | base);
                put(out, Self::VECTOR_12 | mask as u16 & Self::VALUE);
                put(out, Self::VECTOR_12 | (mask >> 12) as u16 & Self::VALUE);
                put(out, Self::VECTOR_8 | (mask >> 24) as u16);
            } else {
                group.iter().for_each(|&(_, column)| put(out, Self::EVENT | column));
            }
        }
        self.waiting.clear();
    }
}

#[inline]
fn put(out: &mut Vec<u8>, word: u16) {
    out.extend_from_slice(&word.to_le_bytes());
}

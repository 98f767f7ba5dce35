//! EVT3. The type is in bits 15-12 of a word; row, time and vector base last until they are set again.

use fearless_simd::{prelude::*, u8x32, u16x16, u32x8};

use super::cadence::BEAT_US;
use super::realign::Kind;
use super::{Consumer, Decoder, PAGE_US};
use crate::event::{BatchBuffer, Trigger, address};
use crate::lanes::{
    self, LANES,
    words::{self, WORDS},
};
use crate::recipe::Size;

const ROW: u32 = 0x0;
/// A row of exposure measurements, whose events are not changes of brightness.
const MUTED_ROW: u32 = 0x1;
const EVENT: u32 = 0x2;
const VECTOR_BASE: u32 = 0x3;
const VECTOR_12: u32 = 0x4;
const VECTOR_8: u32 = 0x5;
const TIME_LOW: u32 = 0x6;
const CONTINUED_4: u32 = 0x7;
const TIME_HIGH: u32 = 0x8;
const TRIGGER: u32 = 0xA;
const MONITORING: u32 = 0xE;

/// Some cameras fill their packets up with this word.
const PADDING: u32 = 0x9999;

/// The low time may be this many beats ahead of the high words that have been counted.
const SLACK_BEATS: u32 = 2;

const VALUE: u32 = 0xFFF;
/// The clock wraps after 16.8 s.
const PERIOD_US: u64 = 1 << 24;
/// Rows that no word can name.
const NO_ROW: u32 = VALUE + 1;
const MUTED: u32 = VALUE + 2;
/// Wide enough that vectors which run past the sensor's edge stay past it.
const VECTOR_X: u32 = 0xFFFF;
const VECTOR_POLARITY_SHIFT: u32 = 16;
/// A column that no run of vectors reaches.
const NO_BASE: u32 = 0x8000;

#[derive(Clone, Copy, Debug)]
pub struct Registers {
    /// With the word's bit 11, which puts a second camera's rows outside the sensor.
    row: u32,
    /// Where the next vector starts: x in `VECTOR_X`, and the polarity above it.
    vector: u32,
    has_vectors: bool,
}

impl Default for Registers {
    fn default() -> Self {
        Self { row: NO_ROW, vector: NO_BASE, has_vectors: false }
    }
}

pub fn kind(word: u32) -> Kind {
    match word >> 12 {
        TIME_HIGH => Kind::TimeHigh(word & VALUE),
        ..TIME_HIGH | TRIGGER | MONITORING.. => Kind::Other,
        _ if word == PADDING => Kind::Other,
        _ => Kind::Undefined,
    }
}

/// The start of the tick that follows `from_us` when the wrapping clock reads `ticks`.
#[inline(always)]
pub fn unwrap(from_us: u64, ticks: u32) -> u64 {
    let from_ticks = ((from_us % PERIOD_US) >> 12) as u32;
    let wrap_us = if ticks + 2048 <= from_ticks { PERIOD_US } else { 0 };
    from_us - from_us % PERIOD_US + wrap_us + (u64::from(ticks) << 12)
}

/// Decodes one word.
#[inline(always)]
pub fn word(decoder: &mut Decoder, word: u32, consumer: &mut dyn Consumer) {
    let kind = word >> 12;
    let value = word & VALUE;
    let Some(time_us) = decoder.state.time_us else {
        match kind {
            TIME_HIGH => decoder.time_high(decoder.stream.epoch_us + (u64::from(value) << 12), consumer),
            EVENT | VECTOR_12 | VECTOR_8 | TRIGGER => decoder.unplaced_word(consumer),
            _ => {}
        }
        return;
    };
    let registers = &mut decoder.state.evt3;
    match kind {
        ROW => registers.row = value,
        MUTED_ROW => registers.row = MUTED,
        EVENT => events(decoder, time_us, value & address::COORDINATE, value >> 11, 1, consumer),
        VECTOR_BASE => registers.vector = vector_base(value),
        VECTOR_12 | VECTOR_8 if registers.vector == NO_BASE => decoder.unplaced_word(consumer),
        VECTOR_12 | VECTOR_8 => {
            let bits = if kind == VECTOR_12 { 12 } else { 8 };
            let x = registers.vector & VECTOR_X;
            let polarity = registers.vector >> VECTOR_POLARITY_SHIFT;
            registers.vector += if x <= address::COORDINATE { bits } else { 0 };
            registers.has_vectors = true;
            events(decoder, time_us, x, polarity, value & ((1 << bits) - 1), consumer);
        }
        // A fall of the low part is never a carry: the high part has its own word.
        TIME_LOW => {
            let tick_us = time_us & !u64::from(VALUE);
            let to_us = tick_us | u64::from(value);
            let cadence = &mut decoder.state.cadence;
            let beat = value / BEAT_US as u32;
            if cadence.counts_beats() && beat >= cadence.beats.saturating_add(SLACK_BEATS) {
                let from_us = tick_us + BEAT_US * u64::from(cadence.beats);
                let continuity = cadence.catch_up(beat);
                decoder.hole(continuity, from_us, to_us, consumer);
            }
            decoder.set_time(to_us, consumer);
        }
        TIME_HIGH => decoder.time_high(unwrap(time_us, value), consumer),
        TRIGGER => {
            let trigger = Trigger { t_us: time_us, channel: (value >> 8) as u8, rising: value & 1 == 1 };
            decoder.trigger(trigger, consumer);
        }
        CONTINUED_4 | MONITORING.. => {}
        _ if word == PADDING => decoder.state.defects.unknown_words += 1,
        _ => decoder.undefined_word(consumer),
    }
}

#[inline(always)]
fn vector_base(value: u32) -> u32 {
    (value >> 11) << VECTOR_POLARITY_SHIFT | value & address::COORDINATE
}

#[inline(always)]
fn events(decoder: &mut Decoder, t_us: u64, x: u32, polarity: u32, mask: u32, consumer: &mut dyn Consumer) {
    match decoder.state.evt3.row {
        NO_ROW => decoder.unplaced_word(consumer),
        MUTED => {}
        y => decoder.push(t_us, x, y, polarity, mask, consumer),
    }
}

/// Takes rows, events and vectors inside the sensor, low times that rise with the beats, repeated high times and
/// monitoring words. Returns how many words.
#[inline(always)]
pub fn kernel<S: Simd>(simd: S, decoder: &mut Decoder, words: &[[u8; 2]]) -> usize {
    let sensor = decoder.stream.sensor;
    let registers = &mut decoder.state.evt3;
    let Some(time_us) = decoder.state.time_us.filter(|_| registers.row < sensor.height.into()) else {
        return 0;
    };
    let cadence = &mut decoder.state.cadence;
    let first_limit = if cadence.counts_beats() { cadence.beats.min(VALUE) + SLACK_BEATS } else { VALUE };
    let vector_limit = sensor.width.min(NO_VECTOR - 1);
    let vector_x = registers.vector & VECTOR_X;
    let mut kernel = Kernel {
        sensor,
        vector_limit,
        same_high: (TIME_HIGH << 12 | ((time_us % PERIOD_US) >> 12) as u32) as u16,
        high_offset_us: (time_us % PAGE_US) as u32 & !VALUE,
        row: registers.row as u16,
        low: time_us as u16 & VALUE as u16,
        beat_limit: first_limit as u16,
        vector: match vector_x <= vector_limit.into() {
            true => (registers.vector >> VECTOR_POLARITY_SHIFT << 11 | vector_x) as u16,
            false => NO_VECTOR,
        },
    };
    let buffer = &mut *decoder.buffer;
    let blocks = words[..words.len().min(MAX_KERNEL_WORDS)].as_chunks::<WORDS>().0;
    // Gen3.1 sends no vectors, and is decoded faster for not looking for them.
    let taken = if registers.has_vectors {
        kernel.vectors(simd, blocks, &mut decoder.runs, buffer)
    } else {
        kernel.scan::<S, false>(simd, blocks, buffer, BatchBuffer::CAPACITY).0
    };
    cadence.beats = cadence.beats.saturating_add(u32::from(kernel.beat_limit) - first_limit);
    registers.row = kernel.row.into();
    if kernel.vector != NO_VECTOR {
        registers.vector = vector_base(kernel.vector.into());
    }
    decoder.state.time_us = Some(time_us & !u64::from(VALUE) | u64::from(kernel.low));
    taken
}

/// Few enough that their beats are counted in 16 bits.
const MAX_KERNEL_WORDS: usize = 1 << 15;
/// Stands in the kernel for a base from which no vector fits the sensor.
const NO_VECTOR: u16 = address::COORDINATE as u16;

struct Kernel {
    sensor: Size,
    /// Vectors may end at this column, which lies before `NO_VECTOR`.
    vector_limit: u16,
    /// The high word that changes nothing.
    same_high: u16,
    high_offset_us: u32,
    row: u16,
    low: u16,
    /// A low time in this beat or a later one shows a hole.
    beat_limit: u16,
    /// Where the next vector starts, as a base word says it.
    vector: u16,
}

type Block = [[u8; 2]; WORDS];

impl Kernel {
    /// Turns words into runs, each an address and a mask, and then the runs into events.
    #[inline(always)]
    fn vectors<S: Simd>(
        &mut self,
        simd: S,
        blocks: &[Block],
        runs: &mut BatchBuffer,
        out: &mut BatchBuffer,
    ) -> usize {
        const RUNS: usize = (BatchBuffer::ROOM - BatchBuffer::CAPACITY - LANES) / 12 - WORDS;
        let mut taken = 0;
        let mut go_on = true;
        while go_on && out.len < BatchBuffer::CAPACITY {
            runs.len = 0;
            let count;
            (count, go_on) = self.scan::<S, true>(simd, &blocks[taken / WORDS..], runs, RUNS);
            taken += count;
            let mut len = out.len;
            for (&mask_and_low, &first) in runs.offsets_us[..runs.len].iter().zip(&runs.addresses) {
                let offsets_us = u32x8::splat(simd, self.high_offset_us | mask_and_low & VALUE);
                for shift in [0, LANES as u32] {
                    let set = (mask_and_low >> (12 + shift)) as u8;
                    let addresses = (lanes::members(simd, set) << address::X_SHIFT)
                        + (first + (shift << address::X_SHIFT));
                    offsets_us.store_slice(&mut out.offsets_us[len..len + LANES]);
                    addresses.store_slice(&mut out.addresses[len..len + LANES]);
                    len += set.count_ones() as usize;
                }
            }
            out.len = len;
        }
        taken
    }

    /// Adds events to `out` or, with `VECTORS`, runs that hold a mask and the low time in place of the offset.
    /// Returns how many words it took, and whether it stopped only because `out` reached `capacity`.
    #[inline(always)]
    fn scan<S: Simd, const VECTORS: bool>(
        &mut self,
        simd: S,
        blocks: &[Block],
        out: &mut BatchBuffer,
        capacity: usize,
    ) -> (usize, bool) {
        const COLUMN: u16 = address::COORDINATE as u16;
        let zero = u16x16::splat(simd, 0);
        let Self { mut row, mut low, mut beat_limit, mut vector, .. } = *self;
        let mut taken = 0;
        let mut len = out.len;
        let mut is_full = false;
        for block in blocks {
            is_full = len >= capacity;
            if is_full {
                break;
            }
            let word = u16x16::from_bytes(u8x32::from_slice(simd, block.as_flattened()));
            let kind = word >> 12;
            let value = word & VALUE as u16;
            let is_row = word.simd_le(self.sensor.height - 1);
            let is_time = kind.simd_eq(TIME_LOW as u16);
            let is_event = kind.simd_eq(EVENT as u16);
            let is_beat = word.simd_eq(self.same_high);

            // Each register as it is after each word. Low times that rise are their own running maximum.
            let rows = words::fill(word, is_row, row);
            let lows = words::running_max(words::only(value, is_time)).max(low);
            let beat_limits = words::running_sum(words::only(zero + 1, is_beat)) + beat_limit;
            let mut vectors = zero + vector;

            let on_time = value.simd_eq(lows) & !(value >> BEAT_US.ilog2()).simd_ge(beat_limits);
            let idle = is_beat | kind.simd_eq(CONTINUED_4 as u16) | kind.simd_ge(MONITORING as u16);
            let inside = (value & COLUMN).simd_le(self.sensor.width - 1);
            let mut ordinary = is_row | idle | (is_time & on_time) | (is_event & inside);

            // The polarity lies just above x, as in an address.
            let mut columns = value;
            let mut masks = zero;
            let mut has_events = is_event;
            if VECTORS {
                let is_base = kind.simd_eq(VECTOR_BASE as u16);
                let is_12 = kind.simd_eq(VECTOR_12 as u16);
                let is_8 = kind.simd_eq(VECTOR_8 as u16);
                let is_vector = is_12 | is_8;
                let advances = words::only(zero + 12, is_12) | words::only(zero + 8, is_8);
                let advanced = words::running_sum(advances);
                // A base less the advances before it is the origin for the vectors after it.
                let origins = words::fill(value - advanced, is_base, vector);
                vectors = (origins + advanced) & VALUE as u16;
                let starts = (vectors - advances) & VALUE as u16;
                columns = is_vector.select(starts, value);
                ordinary |=
                    (is_vector | is_base) & ((columns & COLUMN) + advances).simd_le(self.vector_limit);
                masks = words::only(value, is_12)
                    | words::only(value & 0xFF, is_8)
                    | words::only(zero + 1, is_event);
                has_events = !masks.simd_eq(0);
            }

            let mut events = words::set_of(has_events);
            let order = words::front_order(simd, events);
            let [ys, columns, times, masks] = [
                words::reorder(rows, order),
                words::reorder(columns, order),
                words::reorder(lows, order),
                words::reorder(masks, order),
            ];
            for (half, at) in [len, len + (events as u8).count_ones() as usize].into_iter().enumerate() {
                let offsets = if VECTORS {
                    (masks[half] << 12) | times[half]
                } else {
                    times[half] | self.high_offset_us
                };
                offsets.store_slice(&mut out.offsets_us[at..at + LANES]);
                ((columns[half] << address::X_SHIFT) | ys[half])
                    .store_slice(&mut out.addresses[at..at + LANES]);
            }

            let ordinary = words::set_of(ordinary);
            if ordinary != u16::MAX {
                std::hint::cold_path();
                let count = ordinary.trailing_ones() as usize;
                events &= (1 << count) - 1;
                len += events.count_ones() as usize;
                taken += count;
                if let Some(last) = count.checked_sub(1) {
                    row = rows.to_array()[last];
                    low = lows.to_array()[last];
                    beat_limit = beat_limits.to_array()[last];
                    vector = vectors.to_array()[last];
                }
                break;
            }
            row = rows[WORDS - 1];
            low = lows[WORDS - 1];
            beat_limit = beat_limits[WORDS - 1];
            vector = vectors[WORDS - 1];
            len += events.count_ones() as usize;
            taken += WORDS;
        }
        *self = Self { row, low, beat_limit, vector, ..*self };
        out.len = len;
        (taken, is_full)
    }
}

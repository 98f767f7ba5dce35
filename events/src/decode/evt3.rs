//! EVT3. The type is in bits 15-12 of a word; row, time and vector base last until they are set again.

use fearless_simd::{prelude::*, u8x16, u16x8, u32x8};

use super::cadence::BEAT_US;
use super::realign::Kind;
use super::{Consumer, Decoder, PAGE_US};
use crate::event::{BatchBuffer, Trigger, address};
use crate::lanes::{self, LANES};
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
        VECTOR_BASE => {
            registers.vector = (value >> 11) << VECTOR_POLARITY_SHIFT | value & address::COORDINATE
        }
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
fn events(decoder: &mut Decoder, t_us: u64, x: u32, polarity: u32, mask: u32, consumer: &mut dyn Consumer) {
    match decoder.state.evt3.row {
        NO_ROW => decoder.unplaced_word(consumer),
        MUTED => {}
        y => decoder.push(t_us, x, y, polarity, mask, consumer),
    }
}

/// Takes rows, events and vectors inside the sensor, low times that rise with the beats, repeated high times and monitoring
/// words. Returns how many words.
#[inline(always)]
pub fn kernel<S: Simd>(simd: S, decoder: &mut Decoder, words: &[[u8; 2]]) -> usize {
    let Some(time_us) = decoder.state.time_us else { return 0 };
    let cadence = &mut decoder.state.cadence;
    let first_limit = if cadence.counts_beats() { cadence.beats.min(VALUE) + SLACK_BEATS } else { VALUE };
    let mut kernel = Kernel {
        beat_limit: first_limit,
        sensor: decoder.stream.sensor,
        same_high: TIME_HIGH << 12 | ((time_us % PERIOD_US) >> 12) as u32,
        high_offset_us: (time_us % PAGE_US) as u32 & !VALUE,
        low: time_us as u32 & VALUE,
        registers: decoder.state.evt3,
    };
    let buffer = &mut *decoder.buffer;
    let blocks = words.as_chunks::<LANES>().0;
    // Gen3.1 sends no vectors, and is decoded faster for not looking for them.
    let taken = if kernel.registers.has_vectors {
        kernel.vectors(simd, blocks, &mut decoder.runs, buffer)
    } else {
        kernel.scan::<S, false>(simd, blocks, buffer, BatchBuffer::CAPACITY).0
    };
    cadence.beats = cadence.beats.saturating_add(kernel.beat_limit - first_limit);
    decoder.state.evt3 = kernel.registers;
    decoder.state.time_us = Some(time_us & !u64::from(VALUE) | u64::from(kernel.low));
    taken
}

struct Kernel {
    sensor: Size,
    /// The high word that changes nothing.
    same_high: u32,
    high_offset_us: u32,
    low: u32,
    /// A low time in this beat or a later one shows a hole.
    beat_limit: u32,
    registers: Registers,
}

type Block = [[u8; 2]; LANES];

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
        const RUNS: usize = (BatchBuffer::ROOM - BatchBuffer::CAPACITY) / 12 - 2 * LANES;
        let mut taken = 0;
        let mut go_on = true;
        while go_on && out.len < BatchBuffer::CAPACITY {
            runs.len = 0;
            let count;
            (count, go_on) = self.scan::<S, true>(simd, &blocks[taken / LANES..], runs, RUNS);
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
        let width = u32::from(self.sensor.width);
        let height = u32::from(self.sensor.height);
        let Registers { mut row, mut vector, has_vectors } = self.registers;
        let mut low = self.low;
        let mut beat_limit = self.beat_limit;
        let mut taken = 0;
        let mut len = out.len;
        let mut is_full = false;
        for block in blocks {
            is_full = len >= capacity;
            if is_full {
                break;
            }
            let halves = simd.widen_u16x8(u16x8::from_bytes(u8x16::from_slice(simd, block.as_flattened())));
            let word: u32x8<S> = simd.combine_u32x4(halves.0, halves.1);
            let kind = word >> 12;
            let value = word & VALUE;
            let zero = u32x8::splat(simd, 0);
            let is_row = kind.simd_eq(ROW);
            let is_time = kind.simd_eq(TIME_LOW);
            let is_event = kind.simd_eq(EVENT);
            let mut rows = lanes::set_of(is_row);
            let mut times = lanes::set_of(is_time);
            let ys = lanes::fill(value, rows, row);
            let lows = lanes::fill(value, times, low);
            let is_beat = word.simd_eq(self.same_high);
            let mut beats = lanes::set_of(is_beat);
            let on_time = (value >> BEAT_US.ilog2()).simd_lt(lanes::ranks(simd, beats) + beat_limit);
            let idle = is_beat | kind.simd_eq(CONTINUED_4) | kind.simd_ge(MONITORING);
            let mut ordinary = is_row | (is_time & value.simd_ge(lows) & on_time) | idle;
            let mut inside = is_event & (value & address::COORDINATE).simd_lt(width);

            // The polarity lies just above x, as in an address.
            let mut columns = value;
            let mut offsets = lows | self.high_offset_us;
            let mut events = lanes::set_of(is_event);
            let mut bases = 0;
            let mut origins = zero;
            let mut advances = zero;
            let mut advanced = zero;
            if VECTORS {
                let is_base = kind.simd_eq(VECTOR_BASE);
                let is_12 = kind.simd_eq(VECTOR_12);
                let is_8 = kind.simd_eq(VECTOR_8);
                advances = is_12.select(zero + 12, is_8.select(zero + 8, zero));
                advanced = lanes::sums_before(advances);
                // A base less the advances before it is the origin for the vectors after it.
                origins =
                    (((value >> 11) << VECTOR_POLARITY_SHIFT) | (value & address::COORDINATE)) - advanced;
                bases = lanes::set_of(is_base);
                let starts = lanes::fill(origins, bases, vector) + advanced;
                let masks = is_12.select(value, is_8.select(value & 0xFF, is_event.select(zero + 1, zero)));
                inside |= (is_12 | is_8) & ((starts & VECTOR_X) + advances).simd_le(width);
                ordinary |= is_base;
                columns = is_event.select(
                    value,
                    ((starts >> VECTOR_POLARITY_SHIFT) << 11) | (starts & address::COORDINATE),
                );
                offsets = (masks << 12) | lows;
                events = !lanes::set_of(masks.simd_eq(0));
            }
            out.store(len, offsets, (columns << address::X_SHIFT) | ys, events);

            let ordinary = lanes::set_of(ordinary | (inside & ys.simd_lt(height)));
            let mut count = LANES;
            let mut advance = advanced[LANES - 1] + advances[LANES - 1];
            if ordinary != u8::MAX {
                std::hint::cold_path();
                count = ordinary.trailing_ones() as usize;
                [rows, times, events, bases, beats] =
                    [rows, times, events, bases, beats].map(|set| set & lanes::first(count));
                advance = advanced.to_array()[count];
            }
            let value_at = |lane: usize| u32::from(u16::from_le_bytes(block[lane])) & VALUE;
            row = lanes::last(rows, row, value_at);
            low = lanes::last(times, low, value_at);
            vector = lanes::last(bases, vector, |lane| origins.to_array()[lane]).wrapping_add(advance);
            len += events.count_ones() as usize;
            beat_limit += beats.count_ones();
            taken += count;
            if count < LANES {
                break;
            }
        }
        self.low = low;
        self.registers = Registers { row, vector, has_vectors };
        out.len = len;
        self.beat_limit = beat_limit;
        (taken, is_full)
    }
}

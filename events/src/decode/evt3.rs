//! EVT3. The type is in bits 15-12 of a word; row, time and vector base last until they are set again.

use fearless_simd::{prelude::*, u8x16, u16x8, u32x8};

use super::{Consumer, Decoder, PAGE_US};
use crate::event::{BatchBuffer, Trigger, address};
use crate::lanes::{self, LANES};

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

const VALUE: u32 = 0xFFF;
/// The clock wraps after 16.8 s.
const PERIOD_US: u64 = 1 << 24;
/// Rows that no word can name.
const NO_ROW: u32 = VALUE + 1;
const MUTED: u32 = VALUE + 2;

#[derive(Clone, Copy, Debug)]
pub struct Registers {
    /// With the word's bit 11, which puts a second camera's rows outside the sensor.
    row: u32,
    vector_x: u32,
    vector_polarity: u32,
}

impl Default for Registers {
    fn default() -> Self {
        Self { row: NO_ROW, vector_x: 0, vector_polarity: 0 }
    }
}

/// Decodes one word.
#[inline(always)]
pub fn word(decoder: &mut Decoder, word: u32, consumer: &mut dyn Consumer) {
    let (kind, value) = (word >> 12, word & VALUE);
    let Some(time_us) = decoder.state.time_us else {
        match kind {
            TIME_HIGH => decoder.set_time(decoder.stream.epoch_us + (u64::from(value) << 12), consumer),
            EVENT | VECTOR_12 | VECTOR_8 | TRIGGER => decoder.state.defects.unplaced_words += 1,
            _ => {}
        }
        return;
    };
    let registers = &mut decoder.state.evt3;
    match kind {
        ROW => registers.row = value,
        MUTED_ROW => registers.row = MUTED,
        EVENT => events(decoder, time_us, value & address::COORDINATE, value >> 11, 1),
        VECTOR_BASE => {
            (registers.vector_x, registers.vector_polarity) = (value & address::COORDINATE, value >> 11);
        }
        VECTOR_12 | VECTOR_8 => {
            let bits = if kind == VECTOR_12 { 12 } else { 8 };
            let (x, polarity) = (registers.vector_x, registers.vector_polarity);
            registers.vector_x = x.saturating_add(bits);
            events(decoder, time_us, x, polarity, value & ((1 << bits) - 1));
        }
        // A fall of the low part is never a carry: the high part has its own word.
        TIME_LOW => decoder.set_time(time_us & !u64::from(VALUE) | u64::from(value), consumer),
        TIME_HIGH => {
            let high = ((time_us % PERIOD_US) >> 12) as u32;
            if value != high {
                let wrap_us = if value + 2048 <= high { PERIOD_US } else { 0 };
                let to_us = time_us - time_us % PERIOD_US + wrap_us + (u64::from(value) << 12);
                decoder.set_time(to_us, consumer);
            }
        }
        TRIGGER => {
            let trigger = Trigger { t_us: time_us, channel: (value >> 8) as u8, rising: value & 1 == 1 };
            decoder.trigger(trigger, consumer);
        }
        CONTINUED_4 | MONITORING.. => {}
        _ => decoder.state.defects.unknown_words += 1,
    }
}

#[inline(always)]
fn events(decoder: &mut Decoder, t_us: u64, x: u32, polarity: u32, mask: u32) {
    match decoder.state.evt3.row {
        NO_ROW => decoder.state.defects.unplaced_words += 1,
        MUTED => {}
        y => decoder.push(t_us, x, y, polarity, mask),
    }
}

/// Takes rows, single events inside the sensor, rising low times, repeated high times and monitoring
/// words. Returns how many words.
#[inline(always)]
pub fn kernel<S: Simd>(simd: S, decoder: &mut Decoder, words: &[[u8; 2]]) -> usize {
    let Some(time_us) = decoder.state.time_us else { return 0 };
    let (width, height) = (u32::from(decoder.stream.sensor.width), u32::from(decoder.stream.sensor.height));
    let same_high = TIME_HIGH << 12 | ((time_us % PERIOD_US) >> 12) as u32;
    let high_offset_us = (time_us % PAGE_US) as u32 & !VALUE;
    let (mut low, mut row) = (time_us as u32 & VALUE, decoder.state.evt3.row);
    let buffer = &mut *decoder.buffer;
    let (mut taken, mut len) = (0, buffer.len);
    for block in words.as_chunks::<LANES>().0 {
        if len >= BatchBuffer::CAPACITY {
            break;
        }
        let halves = simd.widen_u16x8(u16x8::from_bytes(u8x16::from_slice(simd, block.as_flattened())));
        let word: u32x8<S> = simd.combine_u32x4(halves.0, halves.1);
        let (kind, value) = (word >> 12, word & VALUE);
        let (is_row, is_time, is_event) = (kind.simd_eq(ROW), kind.simd_eq(TIME_LOW), kind.simd_eq(EVENT));
        let [mut rows, mut times, mut events] =
            [lanes::set_of(is_row), lanes::set_of(is_time), lanes::set_of(is_event)];
        let (ys, lows) = (lanes::fill(value, rows, row), lanes::fill(value, times, low));
        let inside = (value & address::COORDINATE).simd_lt(width) & ys.simd_lt(height);
        let idle = word.simd_eq(same_high) | kind.simd_eq(CONTINUED_4) | kind.simd_ge(MONITORING);
        let ordinary = lanes::set_of(is_row | (is_time & value.simd_ge(lows)) | (is_event & inside) | idle);

        // The polarity lies just above x, as in an address.
        let addresses = (value << address::X_SHIFT) | ys;
        lanes::compress(lows | high_offset_us, events).store_slice(&mut buffer.offsets_us[len..len + LANES]);
        lanes::compress(addresses, events).store_slice(&mut buffer.addresses[len..len + LANES]);

        let mut count = LANES;
        if ordinary != u8::MAX {
            std::hint::cold_path();
            count = ordinary.trailing_ones() as usize;
            [rows, times, events] = [rows, times, events].map(|set| set & lanes::first(count));
        }
        let value_at = |lane: usize| u32::from(u16::from_le_bytes(block[lane])) & VALUE;
        (row, low) = (lanes::last(rows, row, value_at), lanes::last(times, low, value_at));
        len += events.count_ones() as usize;
        taken += count;
        if count < LANES {
            break;
        }
    }
    buffer.len = len;
    decoder.state.evt3.row = row;
    decoder.state.time_us = Some(time_us & !u64::from(VALUE) | u64::from(low));
    taken
}

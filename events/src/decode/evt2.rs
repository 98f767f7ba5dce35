//! EVT2 and EVT2.1. The type is in bits 31-28 of a word, and the low six bits of time in 27-22.

use fearless_simd::{prelude::*, u8x32, u32x8};

use super::{Consumer, Decoder, PAGE_US};
use crate::event::{BatchBuffer, Trigger, address};
use crate::lanes::{self, LANES};

const OFF: u32 = 0x0;
const ON: u32 = 0x1;
const TIME_HIGH: u32 = 0x8;
const TRIGGER: u32 = 0xA;
const MONITORING: u32 = 0xD;

/// The clock wraps after 4 h 46 min.
pub(crate) const PERIOD_US: u64 = 1 << 34;
/// A fall is a wrap if, read as one, it is a step forwards of less than this (9 minutes).
const WRAP_STEP_US: u64 = 1 << 29;
/// Unordered events near a wrap may also cross it backwards, by less than this.
const UNWRAP_STEP_US: u64 = 1 << 16;

/// The word of an event, which holds the low six bits of its time. Coordinates must be below 2048.
#[inline]
pub const fn cd_word(x: u16, y: u16, on: bool, t_us: u64) -> u32 {
    debug_assert!((x | y) as u32 <= address::COORDINATE);
    timed(if on { ON } else { OFF }, t_us) | (x as u32) << address::X_SHIFT | y as u32
}

/// The word of a trigger edge, which holds the low six bits of its time. The channel must be below 32.
#[inline]
pub const fn trigger_word(channel: u8, rising: bool, t_us: u64) -> u32 {
    debug_assert!(channel < 32);
    timed(TRIGGER, t_us) | (channel as u32) << 8 | rising as u32
}

/// The word that gives the rest of the time to the words after it.
#[inline]
pub const fn time_high_word(t_us: u64) -> u32 {
    TIME_HIGH << 28 | ((t_us % PERIOD_US) >> 6) as u32
}

#[inline]
const fn timed(kind: u32, t_us: u64) -> u32 {
    kind << 28 | (t_us as u32 & 0x3F) << 22
}

/// Decodes one word. `mask` is that of EVT2.1, and 1 in EVT2.
#[inline(always)]
pub(super) fn word(decoder: &mut Decoder, word: u32, mask: u32, consumer: &mut dyn Consumer) {
    let low_us = u64::from(word >> 22 & 0x3F);
    match (word >> 28, decoder.state.time_us) {
        (polarity @ (OFF | ON), Some(high_us)) => {
            decoder.push(high_us + low_us, address::x(word), address::y(word), polarity, mask);
        }
        (TIME_HIGH, from_us) => {
            let phase_us = u64::from(word & 0x0FFF_FFFF) << 6;
            let to_us = from_us.map_or(decoder.stream.epoch_us + phase_us, |t_us| unwrap(t_us, phase_us));
            decoder.set_time(to_us, consumer);
        }
        (TRIGGER, Some(high_us)) => {
            let channel = (word >> 8 & 0x1F) as u8;
            decoder.trigger(Trigger { t_us: high_us + low_us, channel, rising: word & 1 == 1 }, consumer);
        }
        (OFF | ON | TRIGGER, None) => decoder.state.defects.unplaced_words += 1,
        (MONITORING.., _) => {}
        _ => decoder.state.defects.unknown_words += 1,
    }
}

/// The time that follows `from_us` when the wrapping clock reads `phase_us`.
#[inline(always)]
pub(crate) fn unwrap(from_us: u64, phase_us: u64) -> u64 {
    let to_us = from_us - from_us % PERIOD_US + phase_us;
    if to_us + PERIOD_US < from_us + WRAP_STEP_US {
        to_us + PERIOD_US
    } else if to_us >= PERIOD_US && to_us + UNWRAP_STEP_US > from_us + PERIOD_US {
        to_us - PERIOD_US
    } else {
        to_us
    }
}

/// Takes events inside the sensor and time words that rise within the page. Returns how many words.
#[inline(always)]
pub(super) fn kernel<S: Simd>(simd: S, decoder: &mut Decoder, words: &[[u8; 4]]) -> usize {
    const PAGE_TICKS: u32 = (PAGE_US >> 6) as u32;
    let Some(time_us) = decoder.state.time_us else { return 0 };
    let (width, height) = (u32::from(decoder.stream.sensor.width), u32::from(decoder.stream.sensor.height));
    let mut high = time_high_word(time_us);
    let last_high = high | (PAGE_TICKS - 1);
    let buffer = &mut *decoder.buffer;
    let (mut taken, mut len) = (0, buffer.len);
    for block in words.as_chunks::<LANES>().0 {
        if len >= BatchBuffer::CAPACITY {
            break;
        }
        let word = u32x8::from_bytes(u8x32::from_slice(simd, block.as_flattened()));
        let kind = word >> 28;
        let is_time = kind.simd_eq(TIME_HIGH);
        let is_event = kind.simd_le(ON)
            & ((word >> address::X_SHIFT) & address::COORDINATE).simd_lt(width)
            & (word & address::COORDINATE).simd_lt(height);
        let (mut times, mut events) = (lanes::set_of(is_time), lanes::set_of(is_event));
        let highs = lanes::fill(word, times, high);
        let ordinary = lanes::set_of(is_event | (word.simd_ge(highs) & word.simd_le(last_high) & is_time));

        let offsets_us = ((highs & (PAGE_TICKS - 1)) << 6) | ((word >> 22) & 0x3F);
        let addresses = (word & 0x3F_FFFF) | (kind << address::POLARITY_SHIFT);
        buffer.store(len, offsets_us, addresses, events);

        let mut count = LANES;
        if ordinary != u8::MAX {
            std::hint::cold_path();
            count = ordinary.trailing_ones() as usize;
            (times, events) = (times & lanes::first(count), events & lanes::first(count));
        }
        high = lanes::last(times, high, |lane| u32::from_le_bytes(block[lane]));
        len += events.count_ones() as usize;
        taken += count;
        if count < LANES {
            break;
        }
    }
    buffer.len = len;
    decoder.state.time_us = Some(time_us - time_us % PAGE_US + (u64::from(high % PAGE_TICKS) << 6));
    taken
}

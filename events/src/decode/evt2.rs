//! EVT2 and EVT2.1. The type is in bits 31-28 of a word, and the low six bits of time in 27-22.

use fearless_simd::{prelude::*, u8x32, u32x8};

use super::monitoring::DROP_MARKER;
use super::realign::Kind;
use super::{Consumer, Decoder, PAGE_US, TimeWords};
use crate::event::{BatchBuffer, Trigger, address};
use crate::lanes::{self, LANES};

const OFF: u32 = 0x0;
const ON: u32 = 0x1;
const TIME_HIGH: u32 = 0x8;
const TRIGGER: u32 = 0xA;
const IMU: u32 = 0xD;
const MONITORING: u32 = 0xE;
const CONTINUED: u32 = 0xF;
const TICKS: u32 = 0x0FFF_FFFF;

/// The word by which a camera says that it has dropped events.
pub(crate) const DROP_WORD: u32 = MONITORING << 28 | DROP_MARKER as u32;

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

pub(crate) fn is_time_high(word: u32) -> bool {
    word >> 28 == TIME_HIGH
}

pub(super) fn kind(word: u32) -> Kind {
    match word >> 28 {
        TIME_HIGH => Kind::TimeHigh(word & TICKS),
        OFF | ON | TRIGGER | IMU.. => Kind::Other,
        _ => Kind::Undefined,
    }
}

/// Decodes one word. In EVT2.1 it has a second half: an event's mask, or a monitoring word's value.
#[inline(always)]
pub(super) fn word(decoder: &mut Decoder, word: u32, half: Option<u32>, consumer: &mut dyn Consumer) {
    let low_us = u64::from(word >> 22 & 0x3F);
    match (word >> 28, decoder.state.time_us) {
        (polarity @ (OFF | ON), Some(high_us)) => {
            let mask = half.unwrap_or(1);
            decoder.push(high_us + low_us, address::x(word), address::y(word), polarity, mask, consumer);
        }
        (TIME_HIGH, from_us) => {
            let phase_us = u64::from(word & TICKS) << 6;
            let to_us = from_us.map_or(decoder.stream.epoch_us + phase_us, |t_us| unwrap(t_us, phase_us));
            decoder.time_high(to_us, consumer);
        }
        (TRIGGER, Some(high_us)) => {
            let channel = (word >> 8 & 0x1F) as u8;
            decoder.trigger(Trigger { t_us: high_us + low_us, channel, rising: word & 1 == 1 }, consumer);
        }
        (OFF | ON | TRIGGER, None) => decoder.unplaced_word(consumer),
        (kind @ (MONITORING | CONTINUED), _) => {
            let monitor = &mut decoder.state.monitor;
            let report = match kind {
                MONITORING => monitor.announce(word as u16).or_else(|| monitor.value(half?)),
                _ => monitor.value(word),
            };
            if let Some(dropped) = report {
                decoder.dropped(dropped, consumer);
            }
        }
        (IMU, _) => {}
        _ => decoder.undefined_word(consumer),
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

/// Takes events inside the sensor, and time words that keep the stream's cadence within the page. Returns how many
/// words.
#[inline(always)]
pub(super) fn kernel<S: Simd>(simd: S, decoder: &mut Decoder, words: &[[u8; 4]]) -> usize {
    let cadence = &decoder.state.cadence;
    // After anything irregular, the word-by-word decoder has to see the next tick.
    let settled = cadence.is_settled() && decoder.state.nonsense == 0;
    match cadence.time_words {
        TimeWords::EveryBeat if settled && cadence.beats <= 4 => scan::<S, true>(simd, decoder, words, None),
        TimeWords::EveryTick | TimeWords::Dense if settled => scan::<S, false>(simd, decoder, words, Some(1)),
        TimeWords::Sparse => scan::<S, false>(simd, decoder, words, Some(PAGE_TICKS)),
        _ => scan::<S, false>(simd, decoder, words, None),
    }
}

const PAGE_TICKS: u32 = (PAGE_US >> 6) as u32;

/// With `BEATS`, the time must rise by one tick at every fourth time word. Otherwise it may rise by up to `max_step`
/// ticks at each, and without that no time word is taken.
#[inline(always)]
fn scan<S: Simd, const BEATS: bool>(
    simd: S,
    decoder: &mut Decoder,
    words: &[[u8; 4]],
    max_step: Option<u32>,
) -> usize {
    let Some(time_us) = decoder.state.time_us else { return 0 };
    let width = u32::from(decoder.stream.sensor.width);
    let height = u32::from(decoder.stream.sensor.height);
    let mut high = time_high_word(time_us);
    let first_high = high & !(PAGE_TICKS - 1);
    let last_high = if BEATS || max_step.is_some() { high | (PAGE_TICKS - 1) } else { 0 };
    let max_step = max_step.unwrap_or(0);
    // The number within the page of the last time word, at four a tick.
    let mut beat = if BEATS { 4 * (high - first_high) + decoder.state.cadence.beats - 1 } else { 0 };
    let buffer = &mut *decoder.buffer;
    let mut taken = 0;
    let mut len = buffer.len;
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
        let mut times = lanes::set_of(is_time);
        let mut events = lanes::set_of(is_event);
        let (highs, in_step) = if BEATS {
            let highs = ((lanes::ranks(simd, times) + beat) >> 2) + first_high;
            (highs, word.simd_eq(highs))
        } else {
            let highs = lanes::fill(word, times, high);
            (highs, (word - highs).simd_le(max_step))
        };
        let ordinary = lanes::set_of(is_event | (in_step & word.simd_le(last_high)));

        let offsets_us = ((highs & (PAGE_TICKS - 1)) << 6) | ((word >> 22) & 0x3F);
        let addresses = (word & 0x3F_FFFF) | (kind << address::POLARITY_SHIFT);
        buffer.store(len, offsets_us, addresses, events);

        let mut count = LANES;
        if ordinary != u8::MAX {
            std::hint::cold_path();
            count = ordinary.trailing_ones() as usize;
            times &= lanes::first(count);
            events &= lanes::first(count);
        }
        if BEATS {
            beat += times.count_ones();
        } else {
            high = lanes::last(times, high, |lane| u32::from_le_bytes(block[lane]));
        }
        len += events.count_ones() as usize;
        taken += count;
        if count < LANES {
            break;
        }
    }
    buffer.len = len;
    if BEATS {
        high = first_high + beat / 4;
        decoder.state.cadence.beats = beat % 4 + 1;
    }
    let to_us = time_us - time_us % PAGE_US + (u64::from(high % PAGE_TICKS) << 6);
    if to_us > time_us {
        decoder.state.trusted_us = to_us;
    }
    decoder.state.time_us = Some(to_us);
    taken
}

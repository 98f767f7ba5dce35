//! Puts events in time order and stamps them, as a sensor's readout does.

use fearless_simd::prelude::*;
use fearless_simd::u32x16;
use goldeye_events::evt2;

use crate::camera::{Catch, Fired};
use crate::math::LANES;

/// EVT2 repeats its time word whenever the low six bits of the time start again.
const TICK_US: usize = 64;

/// The EVT2 words that wait to be written, still without their time.
#[derive(Default)]
pub struct Readout {
    /// The start of the next window, on the sensor's clock.
    pub now_us: u64,
    /// How many entries of `delays_us` and `words` are in use.
    waiting: usize,
    delays_us: Vec<u32>,
    words: Vec<u32>,
    /// For each microsecond of a window, where its next word goes.
    places: Vec<u32>,
}

impl Catch for Readout {
    #[inline(always)]
    fn fired<S: Simd>(&mut self, _: S, Fired { lanes, words, .. }: Fired<S>, delays_us: u32x16<S>) {
        self.make_room();
        delays_us.compress(lanes).store_slice(&mut self.delays_us[self.waiting..][..LANES]);
        words.compress(lanes).store_slice(&mut self.words[self.waiting..][..LANES]);
        self.waiting += lanes.to_bitmask().count_ones() as usize;
    }

    fn stray(&mut self, (x, y): (u16, u16), on: bool, delay_us: u32) {
        self.push(delay_us, evt2::cd_word(x, y, on, 0));
    }
}

impl Readout {
    /// Adds a word, `delay_us` after `now_us`.
    pub fn push(&mut self, delay_us: u32, word: u32) {
        self.make_room();
        self.delays_us[self.waiting] = delay_us;
        self.words[self.waiting] = word;
        self.waiting += 1;
    }

    #[inline(always)]
    fn make_room(&mut self) {
        if self.waiting + LANES > self.words.len() {
            self.grow();
        }
    }

    #[cold]
    fn grow(&mut self) {
        let length = 2 * (self.waiting + LANES);
        self.delays_us.resize(length, 0);
        self.words.resize(length, 0);
    }

    /// Appends the next `length_us` of the stream, by a stable counting sort. Later words keep waiting.
    pub fn write_window(&mut self, length_us: u32, out: &mut Vec<u8>) {
        let (delays_us, words) = (&self.delays_us[..self.waiting], &self.words[..self.waiting]);
        let (now_us, late) = (self.now_us, length_us as usize);
        self.places.clear();
        self.places.resize(late + 1, 0);
        let places = &mut self.places[..=late];
        for &delay_us in delays_us {
            places[late.min(delay_us as usize)] += 1;
        }

        let (first, rest) = places[..late].split_at_mut(late.min(TICK_US - now_us as usize % TICK_US));
        let start = out.len();
        out.resize(start + 4 * (self.waiting + 1 + rest.len().div_ceil(TICK_US)), 0);
        let (sorted, _) = out[start..].as_chunks_mut::<4>();
        let (mut place, mut t_us) = (0, now_us);
        for tick in std::iter::once(first).chain(rest.chunks_mut(TICK_US)) {
            sorted[place as usize] = evt2::time_high_word(t_us).to_le_bytes();
            place += 1;
            t_us += tick.len() as u64;
            for count in tick {
                place += std::mem::replace(count, place);
            }
        }
        let late_words = std::mem::replace(&mut places[late], place);

        for (&delay_us, &word) in delays_us.iter().zip(words) {
            let place = &mut places[late.min(delay_us as usize)];
            let stamp = evt2::cd_word(0, 0, false, now_us + u64::from(delay_us));
            sorted[*place as usize] = (word | stamp).to_le_bytes();
            *place += 1;
        }
        out.truncate(start + 4 * place as usize);

        self.now_us += u64::from(length_us);
        let entries = if late_words > 0 { self.waiting } else { 0 };
        self.waiting = 0;
        for entry in 0..entries {
            if let Some(delay_us) = self.delays_us[entry].checked_sub(length_us) {
                self.push(delay_us, self.words[entry]);
            }
        }
    }
}

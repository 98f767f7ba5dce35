//! Puts events in time order and stamps them, as a sensor's readout does.

use fearless_simd::prelude::*;
use fearless_simd::u32x16;
use goldeye_events::evt2;

use crate::camera::{Catch, Fired};
use crate::math::LANES;

/// EVT2 repeats its time word whenever the low six bits of the time start again.
const TICK_US: usize = 64;
/// An event that would wait longer than this for the readout is lost.
const MAX_WAIT_US: f64 = 100_000.0;
/// The words of events are below this.
const FIRST_EDGE_WORD: u32 = evt2::trigger_word(0, false, 0);

/// The EVT2 words that wait to be written, still without their time.
pub struct Readout {
    /// The start of the next window, on the sensor's clock.
    pub now_us: u64,
    /// How many entries of `delays_us` and `words` are in use.
    waiting: usize,
    delays_us: Vec<u32>,
    words: Vec<u32>,
    /// For each microsecond of a window, where its next word goes.
    places: Vec<u32>,
    queue: Option<Queue>,
}

/// Events leave the sensor one after another, and are stamped as they do.
struct Queue {
    /// What one event takes.
    service_us: f64,
    /// When the readout is next free, from the start of the window.
    free_us: f64,
    /// For each microsecond of a window, when the next of its events leaves.
    departures_us: Vec<f64>,
    /// The delay and word of each event that has its stamp, and leaves after the window.
    backlog: Vec<(u32, u32)>,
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
    /// A rate of 0 is no limit.
    pub fn new(now_us: u64, mev_per_s: f64) -> Self {
        let queue = (mev_per_s > 0.0).then(|| Queue {
            service_us: mev_per_s.recip(),
            free_us: 0.0,
            departures_us: Vec::new(),
            backlog: Vec::new(),
        });
        Self { now_us, waiting: 0, delays_us: Vec::new(), words: Vec::new(), places: Vec::new(), queue }
    }

    /// Whether an event's stamp may be later than its arrival.
    pub fn queues(&self) -> bool {
        self.queue.is_some()
    }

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

    /// Gives the events that arrive in the next `length_us` the times at which they leave. Edges do not queue.
    fn serve(&mut self, length_us: u32) {
        let Some(mut queue) = self.queue.take() else { return };
        let departures_us = &mut queue.departures_us;
        departures_us.clear();
        departures_us.resize(length_us as usize, 0.0);
        for (&delay_us, &word) in self.delays_us[..self.waiting].iter().zip(&self.words) {
            if delay_us < length_us && word < FIRST_EDGE_WORD {
                departures_us[delay_us as usize] += queue.service_us;
            }
        }
        for (t_us, departure_us) in (0u32..).map(f64::from).zip(departures_us.iter_mut()) {
            let start_us = if queue.free_us > t_us { queue.free_us } else { t_us };
            let is_full = start_us - t_us > MAX_WAIT_US;
            let busy_us = std::mem::replace(departure_us, if is_full { f64::INFINITY } else { start_us });
            queue.free_us = if is_full { start_us } else { start_us + busy_us };
        }
        queue.free_us -= f64::from(length_us);

        let mut kept = 0;
        for entry in 0..self.waiting {
            let mut delay_us = self.delays_us[entry];
            let word = self.words[entry];
            if delay_us < length_us && word < FIRST_EDGE_WORD {
                let departure_us = &mut departures_us[delay_us as usize];
                delay_us = *departure_us as u32;
                *departure_us += queue.service_us;
                if delay_us >= length_us {
                    queue.backlog.extend(departure_us.is_finite().then_some((delay_us, word)));
                    continue;
                }
            }
            self.delays_us[kept] = delay_us;
            self.words[kept] = word;
            kept += 1;
        }
        self.waiting = kept;
        queue.backlog.retain_mut(|(delay_us, word)| {
            let stays = *delay_us >= length_us;
            if stays {
                *delay_us -= length_us;
            } else {
                self.push(*delay_us, *word);
            }
            stays
        });
        self.queue = Some(queue);
    }

    /// Hands the words of the next `length_us` to `take`, in no order. Later words keep waiting.
    pub fn drain_window(&mut self, length_us: u32, mut take: impl FnMut(u32)) {
        self.serve(length_us);
        self.move_on(length_us, &mut take);
    }

    fn move_on(&mut self, length_us: u32, mut take: impl FnMut(u32)) {
        self.now_us += u64::from(length_us);
        for entry in 0..std::mem::take(&mut self.waiting) {
            match self.delays_us[entry].checked_sub(length_us) {
                Some(delay_us) => self.push(delay_us, self.words[entry]),
                None => take(self.words[entry]),
            }
        }
    }

    /// Appends the next `length_us` of the stream, by a stable counting sort. Later words keep waiting.
    pub fn write_window(&mut self, length_us: u32, out: &mut Vec<u8>) {
        self.serve(length_us);
        let delays_us = &self.delays_us[..self.waiting];
        let words = &self.words[..self.waiting];
        let now_us = self.now_us;
        let late = length_us as usize;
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
        let mut place = 0;
        let mut t_us = now_us;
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

        if late_words == 0 {
            self.waiting = 0;
        }
        self.move_on(length_us, |_| {});
    }
}

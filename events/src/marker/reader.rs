//! Reads markers from ON minus OFF events of the whole sensor, which follow the total light.
//!
//! It is told neither the brightness nor the frame period. Each burst of events is tried as a marker's fifth flash,
//! with each earlier burst like it as the first. The light in the frames between them must then spell a code.

use super::{CODES, MARKER_FRAME_US, SPAN};
use crate::event::Batch;
use crate::filter::touched;

const SLOT_US: u64 = 128;
/// About four seconds, which hold a marker of the slowest frames.
const SLOTS: usize = 1 << 15;
/// The rate is smoothed over this many slots, and the steady rate of leak events is taken over this many.
const SMOOTHING: f32 = 4.0;
const STEADYING: f32 = 8192.0;
/// A burst ends at this share of its peak rate. It is timed at a higher one, which a lamp's ripple does not reach.
const FOOT: f32 = 0.125;
const ONSET: f32 = 0.3;
/// How many slots a burst may take to reach its peak, and how many bursts are remembered.
const RISE_SLOTS: usize = 64;
const BURSTS: usize = 64;
/// The flashes of a marker reach at least this share of each other's peak rate.
const ALIKE: f32 = 0.25;
/// In frames: how far a flash may be off its time, and how early each frame's sum starts.
const TOLERANCE: f64 = 0.15;
const EARLY: f64 = 0.2;
/// Shares of the first flash's events. A pixel follows slowly into the dark, so a fall counts sooner than a rise.
const RISE: f64 = 0.4;
const FALL: f64 = 0.3;
const MOST: f64 = 2.0;
/// Slow pixels go on following a change in the next frame, by up to this share.
const TAIL: f64 = 0.7;
/// The first flash is at least this many standard deviations of the events of its frame.
const CLEAR: f64 = 8.0;

/// A marker that has been read.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sighting {
    pub number: u16,
    /// When the events of its first flash set in.
    pub start_us: u64,
    pub frame_us: f64,
    /// ON minus OFF events of that flash. Negative for a dark dot on a bright ground.
    flash: f64,
}

impl Sighting {
    /// When the events of this frame set in, counted from the marker's first.
    pub fn time_us(&self, frame: f64) -> u64 {
        (self.start_us as f64 + frame * self.frame_us) as u64
    }
}

/// Running sums, which wrap.
#[derive(Clone, Copy, Debug, Default)]
struct Sums {
    net: u32,
    events: u32,
}

/// What came in some span of time.
struct Span {
    net: f64,
    events: f64,
}

#[derive(Clone, Copy, Debug, Default)]
struct Burst {
    onset_us: u64,
    /// Events in a slot.
    peak: f32,
}

/// The bursts of one polarity.
#[derive(Debug)]
struct Bursts {
    /// 1 for ON, -1 for OFF.
    sign: f32,
    rising: Burst,
    /// The highest peak of late. Bursts far below it are noise, and would push the flashes out.
    highest: f32,
    /// The newest first.
    ended: [Burst; BURSTS],
}

impl Bursts {
    fn new(sign: f32) -> Self {
        Self { sign, rising: Burst::default(), highest: 0.0, ended: [Burst::default(); BURSTS] }
    }

    /// Takes the rates up to this slot, and says whether a burst has ended with it.
    fn follow(&mut self, rates: &[f32; RISE_SLOTS], slot: u64) -> bool {
        let rate = |back: u64| self.sign * rates[slot.wrapping_sub(back) as usize % RISE_SLOTS];
        self.highest -= 2.0 * self.highest / STEADYING;
        if rate(0) > self.rising.peak.max(FOOT * self.highest).max(1.0) {
            let risen = (1..RISE_SLOTS as u64).take_while(|&back| rate(back) >= ONSET * rate(0)).count();
            self.rising = Burst { onset_us: slot.saturating_sub(risen as u64) * SLOT_US, peak: rate(0) };
        } else if self.rising.peak > 0.0 && rate(0) < FOOT * self.rising.peak {
            self.highest = self.highest.max(self.rising.peak);
            self.ended.rotate_right(1);
            self.ended[0] = std::mem::take(&mut self.rising);
            return true;
        }
        false
    }

    /// The onsets of the bursts that are like the newest, the newest first.
    fn onsets_us(&self) -> impl Iterator<Item = u64> {
        let least = ALIKE * self.ended[0].peak;
        self.ended.iter().filter(move |burst| burst.peak >= least).map(|burst| burst.onset_us)
    }
}

/// Only `new` allocates.
#[derive(Debug)]
pub(crate) struct Reader {
    codes: &'static [u32],
    /// When the open slot ends; `u64::MAX` while the reader is off.
    slot_end_us: u64,
    first_slot: u64,
    /// At the start of each slot.
    sums: Vec<Sums>,
    now: Sums,
    /// Net events in a slot: smoothed, steady, and the latest differences of the two.
    smooth: f32,
    steady: f32,
    rates: [f32; RISE_SLOTS],
    bursts: [Bursts; 2],
    deaf_until_us: u64,
}

impl Reader {
    pub fn new() -> Self {
        Self {
            codes: &CODES,
            slot_end_us: u64::MAX,
            first_slot: 0,
            sums: touched(Sums::default(), SLOTS),
            now: Sums::default(),
            smooth: 0.0,
            steady: 0.0,
            rates: [0.0; RISE_SLOTS],
            bursts: [1.0, -1.0].map(Bursts::new),
            deaf_until_us: 0,
        }
    }

    /// Forgets everything, and reads on from this time, or not at all.
    pub fn restart(&mut self, t_us: Option<u64>) {
        self.first_slot = t_us.unwrap_or(0) / SLOT_US;
        self.slot_end_us = t_us.map_or(u64::MAX, |_| (self.first_slot + 1) * SLOT_US);
        self.sums[self.first_slot as usize % SLOTS] = self.now;
        self.deaf_until_us = 0;
        self.pass_over(0);
    }

    /// Starts no marker before this time. Events are missing until then, or are a target's.
    pub fn pass_over(&mut self, until_us: u64) {
        self.deaf_until_us = self.deaf_until_us.max(until_us);
        self.bursts = [1.0, -1.0].map(Bursts::new);
    }

    pub fn slot_end_us(&self) -> u64 {
        self.slot_end_us
    }

    /// Counts events of the open slot.
    #[inline(always)]
    pub fn add(&mut self, batch: Batch<'_>) {
        if self.slot_end_us != u64::MAX {
            let events = batch.len() as u32;
            self.now.net = self.now.net.wrapping_add(2 * batch.on_count() as u32).wrapping_sub(events);
            self.now.events = self.now.events.wrapping_add(events);
        }
    }

    /// Closes the open slot, and gives the marker that is complete with it.
    pub fn end_slot(&mut self) -> Option<Sighting> {
        let end_us = self.slot_end_us;
        let slot = end_us / SLOT_US - 1;
        self.slot_end_us += SLOT_US;
        self.sums[(slot + 1) as usize % SLOTS] = self.now;
        let net = self.between(end_us - SLOT_US, end_us).net as f32;
        self.smooth += (net - self.smooth) / SMOOTHING;
        self.steady += (net - self.steady) / STEADYING;
        self.rates[slot as usize % RISE_SLOTS] = self.smooth - self.steady;
        if end_us <= self.deaf_until_us {
            return None;
        }
        let ended = self.bursts.each_mut().map(|bursts| bursts.follow(&self.rates, slot));
        let bursts = self.bursts.iter().zip(ended).filter(|(_, ended)| *ended);
        bursts.into_iter().find_map(|(bursts, _)| {
            bursts.onsets_us().skip(4).find_map(|first_us| self.read(bursts, first_us))
        })
    }

    /// Whether the dot comes on again at this frame of the marker, which must be a frame past.
    pub fn flashes_at(&self, marker: &Sighting, frame: f64) -> bool {
        let rise = |from: f64, to: f64| {
            self.between(marker.time_us(frame + from), marker.time_us(frame + to)).net / marker.flash
        };
        // Slow pixels have not yet settled in the dark after the target, so this flash is the weakest.
        rise(-EARLY, 1.0 - EARLY) > FALL
            && rise(-EARLY, 0.5) > FALL / 2.0
            && rise(-1.0 - EARLY, -EARLY) < RISE
    }

    fn between(&self, from_us: u64, to_us: u64) -> Span {
        let at = |t_us: u64| self.sums[(t_us / SLOT_US).max(self.first_slot) as usize % SLOTS];
        let from = at(from_us);
        let to = at(to_us);
        Span {
            net: f64::from(to.net.wrapping_sub(from.net) as i32),
            events: f64::from(to.events.wrapping_sub(from.events)),
        }
    }

    /// The marker that starts at `start_us` and whose fifth flash is the newest of the bursts, if there is one.
    fn read(&self, bursts: &Bursts, start_us: u64) -> Option<Sighting> {
        let frame_us = bursts.ended[0].onset_us.checked_sub(start_us)? as f64 / SPAN as f64;
        // The limits themselves are read, whatever the error of this measurement.
        let slack_us = frame_us / 32.0;
        if frame_us + slack_us < (*MARKER_FRAME_US.start()).into()
            || frame_us - slack_us > (*MARKER_FRAME_US.end()).into()
        {
            return None;
        }
        let marker = Sighting { number: 0, start_us, frame_us, flash: 0.0 };
        let frames = |from: usize, to: usize| {
            self.between(marker.time_us(from as f64 - EARLY), marker.time_us(to as f64 - EARLY))
        };
        // The dot is off at both ends, so what is left is the leak.
        let leak = frames(0, SPAN).net / SPAN as f64;
        let first = frames(0, 1);
        let flash = first.net - leak;
        if f64::from(bursts.sign) * flash <= CLEAR * first.events.sqrt() {
            return None;
        }
        let mut code = 0;
        let mut is_lit = true;
        for frame in 1..SPAN {
            let Span { net, events } = frames(frame, frame + 1);
            let rise = (net - leak) / flash;
            let changes = if is_lit { rise < -FALL } else { rise > RISE };
            let is_due = |onset_us: u64| {
                onset_us.abs_diff(marker.time_us(frame as f64)) as f64 <= TOLERANCE * frame_us
            };
            let fits = if changes {
                rise.abs() < MOST && (is_lit || bursts.onsets_us().any(is_due))
            } else {
                // A target that moves is busy in every frame, though its light may hardly change.
                rise.abs() < TAIL && events < first.events - flash.abs() / 2.0
            };
            if !fits {
                return None;
            }
            code |= u32::from(changes) << frame;
            is_lit ^= changes;
        }
        Some(Sighting { number: self.codes.binary_search(&code).ok()? as u16, flash, ..marker })
    }
}

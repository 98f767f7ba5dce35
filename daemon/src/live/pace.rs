//! Releases recorded or simulated bytes when the sensor's clock says that they are due.

use std::time::{Duration, Instant};

use goldeye_events::{MAX_TIME_STEP_US, Scanner, Stream};

use super::source::Feed;
use crate::sync::HEARTBEAT;

/// Bytes are released at most this often, as a camera's USB transfers would be.
const TICK: Duration = Duration::from_millis(1);
/// Further back than this, the clock has restarted.
const MAX_REVERSAL_US: u64 = 100_000;

pub struct Pacer {
    scanner: Scanner,
    speed: f64,
    /// A moment on both clocks.
    origin: Option<(Instant, u64)>,
}

impl Pacer {
    /// With an infinite speed, bytes pass straight through.
    pub fn new(stream: Stream, speed: f64) -> Self {
        Self { scanner: Scanner::new(stream), speed, origin: None }
    }

    /// The source has nothing to send for now, and the sensor's clock stands still meanwhile.
    pub fn rest(&mut self) {
        self.origin = None;
    }

    /// Returns when all the bytes are sent, or the daemon stops.
    pub fn play(&mut self, mut bytes: &[u8], feed: &mut Feed) {
        if self.speed.is_infinite() {
            return feed.send(bytes);
        }
        while !bytes.is_empty() && !feed.stopping() {
            let (due, wait) = self.split(bytes, Instant::now());
            feed.send(&bytes[..due]);
            bytes = &bytes[due..];
            if !wait.is_zero() {
                feed.idle();
                std::thread::sleep(wait.clamp(TICK, HEARTBEAT));
            }
        }
    }

    /// How many of the bytes are due, and how long it is until the next ones are.
    fn split(&mut self, bytes: &[u8], now: Instant) -> (usize, Duration) {
        let played_us = |since: Instant| ((now - since).as_secs_f64() * 1e6 * self.speed) as u64;
        let now_us = self.origin.map(|(wall, t_us)| t_us.saturating_add(played_us(wall)));
        let before_us = self.scanner.time_us();
        let (due, next_us) = self.scanner.pass_until(bytes, now_us);
        let reached_us = self.scanner.time_us();
        // Nobody wants to sit through a jump of the clock, so the pace starts afresh after one.
        if reached_us.map(|t_us| t_us + MAX_REVERSAL_US) < before_us {
            self.origin = reached_us.map(|t_us| (now, t_us));
            return (due, Duration::ZERO);
        }
        match (next_us, now_us.zip(reached_us)) {
            (None, _) => (due, Duration::ZERO),
            (Some(next_us), Some((now_us, reached_us))) if next_us - reached_us <= MAX_TIME_STEP_US => {
                (due, Duration::from_secs_f64((next_us - now_us) as f64 / 1e6 / self.speed))
            }
            (Some(next_us), _) => {
                self.origin = Some((now, next_us));
                (due, Duration::ZERO)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use goldeye_events::{Encoding, Event, Evt2Writer, Size};

    use super::*;

    /// The millisecond of a made-up wall clock at which each event is released.
    fn release_times(events_us: &[u64], speed: f64) -> Vec<u128> {
        let mut writer = Evt2Writer::new();
        let mut bytes = Vec::new();
        let mut ends = Vec::new();
        for &t_us in events_us {
            writer.event(&mut bytes, Event { t_us, x: 1, y: 1, on: true });
            ends.push(bytes.len());
        }
        let mut pacer = Pacer::new(Stream::new(Encoding::Evt2, Size { width: 8, height: 8 }), speed);
        let start = Instant::now();
        let mut elapsed = Duration::ZERO;
        let mut sent = 0;
        let mut times = Vec::new();
        while sent < bytes.len() {
            let (due, wait) = pacer.split(&bytes[sent..], start + elapsed);
            sent += due;
            times.resize(ends.partition_point(|&end| end <= sent), elapsed.as_millis());
            elapsed += if wait.is_zero() { wait } else { wait + Duration::from_micros(1) };
        }
        times
    }

    #[test]
    fn events_are_released_at_their_time_over_the_speed() {
        let events_us = [640_000, 640_010, 704_000, 1_280_000];
        assert_eq!(release_times(&events_us, 1.0), [0, 0, 64, 640]);
        assert_eq!(release_times(&events_us, 4.0), [0, 0, 16, 160]);
    }

    #[test]
    fn a_jump_of_the_clock_takes_no_time() {
        assert_eq!(release_times(&[0, 64_000, 3_200_000_000, 3_200_064_000], 1.0), [0, 64, 64, 128]);
    }
}

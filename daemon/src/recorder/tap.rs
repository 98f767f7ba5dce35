//! What passes between a source and the recorder's thread: bytes one way, and progress the other.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use crate::sync::lock;

/// The most that waits for the disk: over a second of a saturated camera.
const MAX_WAITING_BYTES: usize = 256 << 20;

/// What is in the file so far.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Progress {
    pub bytes: u64,
    pub events: u64,
    pub edges: u64,
    /// Segments that have closed.
    pub segments: u64,
    /// Those of them in which no event came.
    pub empty_segments: u64,
    /// The numbers of the latest whole segments, where markers cut them.
    pub markers: Vec<u16>,
    /// The span of the sensor's clock.
    pub duration_us: u64,
    /// How long the disk will last at the rate so far.
    pub disk_left_s: Option<f64>,
    /// The file is closed and on disk.
    pub done: bool,
    /// Why it ended early.
    pub error: Option<String>,
}

/// The bytes on their way to the disk.
#[derive(Default)]
pub struct Queue {
    pub bytes: Vec<u8>,
    /// When the last of them came.
    pub arrived: Option<Instant>,
    /// No more are taken.
    pub closed: bool,
    pub overflowed: bool,
}

/// Neither lock is ever held during I/O.
#[derive(Default)]
pub struct Shared {
    pub queue: Mutex<Queue>,
    pub progress: Mutex<Progress>,
}

/// Feeds and watches a recording from any thread. No call waits for the disk.
#[derive(Clone, Default)]
pub struct Tap(pub(super) Arc<Shared>);

impl Tap {
    /// Adds the next bytes of the stream. The first must start a word.
    pub fn push(&self, bytes: &[u8]) {
        let mut queue = lock(&self.0.queue);
        if queue.closed {
            return;
        }
        if queue.bytes.len() + bytes.len() > MAX_WAITING_BYTES {
            queue.closed = true;
            queue.overflowed = true;
        } else if !bytes.is_empty() {
            queue.arrived = Some(Instant::now());
            queue.bytes.extend_from_slice(bytes);
        }
    }

    /// Ends the recording after the bytes pushed so far.
    pub fn close(&self) {
        lock(&self.0.queue).closed = true;
    }

    pub fn progress(&self) -> Progress {
        lock(&self.0.progress).clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_disk_that_falls_behind_ends_the_recording_without_a_hole() {
        let tap = Tap::default();
        tap.push(&[1; 8]);
        tap.push(&vec![0; MAX_WAITING_BYTES]);
        tap.push(&[3; 8]);
        let queue = lock(&tap.0.queue);
        assert!(queue.overflowed && queue.closed);
        assert_eq!(queue.bytes, [1; 8]);
    }
}

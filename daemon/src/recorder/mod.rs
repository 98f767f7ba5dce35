//! Writes a live stream to a RAW file, without ever making its source wait.
//!
//! The file appears with its whole header and then only grows, so it is readable after a crash at any
//! moment. It never has a hole: if the disk is nearly full or falls behind, the recording ends there.

mod notes;
mod room;
mod writer;

use std::fs::File;
use std::path::Path;
use std::sync::{Arc, Mutex, Once};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result};
use goldeye_camera::CameraInfo;
use goldeye_events::{Header, Stream, TriggerRule};
use goldeye_io::output;

pub use self::notes::check_free;
pub use self::room::Room;
use self::writer::Writer;
use crate::sync::lock;

/// The most that waits for the disk: over a second of a saturated camera.
const MAX_WAITING_BYTES: usize = 256 << 20;

/// What to record.
pub struct Plan<'a> {
    pub header: &'a Header,
    pub stream: Stream,
    /// Kept beside the recording.
    pub camera: Option<&'a CameraInfo>,
    /// How segments are counted.
    pub trigger: TriggerRule,
    /// The recording ends with the close of this many segments.
    pub max_segments: Option<u64>,
    pub overwrite: bool,
}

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
struct Queue {
    bytes: Vec<u8>,
    /// No more are taken.
    closed: bool,
    overflowed: bool,
}

/// Neither lock is ever held during I/O.
#[derive(Default)]
struct Shared {
    queue: Mutex<Queue>,
    progress: Mutex<Progress>,
}

/// Feeds and watches a recording from any thread. No call waits for the disk.
#[derive(Clone)]
pub struct Tap(Arc<Shared>);

impl Tap {
    /// Adds the next bytes of the stream. The first must start a word.
    pub fn push(&self, bytes: &[u8]) {
        let mut queue = lock(&self.0.queue);
        if queue.closed {
            return;
        }
        if queue.bytes.len() + bytes.len() > MAX_WAITING_BYTES {
            (queue.closed, queue.overflowed) = (true, true);
        } else {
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

/// A recording in progress. Dropping it finishes it.
pub struct Recorder {
    tap: Tap,
    thread: Option<JoinHandle<()>>,
}

impl Recorder {
    /// Creates the file, and beside it the camera's settings.
    pub fn start(path: &Path, plan: &Plan) -> Result<Self> {
        survive_file_size_limit();
        let tally = writer::Tally::new(plan)?;
        check_free(path, plan.overwrite)?;
        let header = plan.header.to_bytes();
        let room = File::open(output::folder_of(path)).ok().and_then(Room::of);
        writer::check_room(room, header.len()).with_context(|| format!("cannot write {}", path.display()))?;
        notes::write_with_header(path, &header, plan)?;
        let file = File::options().append(true).open(path);
        let file = file.with_context(|| format!("cannot write {}", path.display()))?;

        let writer = Writer { file, header_bytes: header.len() as u64, tally };
        let tap = Tap(Arc::default());
        let shared = tap.0.clone();
        let thread = thread::Builder::new().name("recorder".into()).spawn(move || writer.run(&shared))?;
        Ok(Self { tap, thread: Some(thread) })
    }

    pub fn tap(&self) -> &Tap {
        &self.tap
    }

    /// Waits until all that was pushed is on disk.
    pub fn finish(self) -> Progress {
        let tap = self.tap.clone();
        drop(self);
        tap.progress()
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        self.tap.close();
        if self.thread.take().is_some_and(|thread| thread.join().is_err()) {
            let mut progress = lock(&self.tap.0.progress);
            (progress.done, progress.error) = (true, Some("the recorder crashed".into()));
        }
    }
}

/// A write past `ulimit -f` kills the process unless SIGXFSZ is handled. Then it fails as on a full disk.
pub fn survive_file_size_limit() {
    static HANDLED: Once = Once::new();
    HANDLED.call_once(|| drop(signal_hook::flag::register(signal_hook::consts::SIGXFSZ, Arc::default())));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_disk_that_falls_behind_ends_the_recording_without_a_hole() {
        let tap = Tap(Arc::default());
        tap.push(&[1; 8]);
        tap.push(&vec![0; MAX_WAITING_BYTES]);
        tap.push(&[3; 8]);
        let queue = lock(&tap.0.queue);
        assert!(queue.overflowed && queue.closed);
        assert_eq!(queue.bytes, [1; 8]);
    }
}

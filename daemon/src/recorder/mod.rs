//! Writes a live stream to a RAW file, without ever making its source wait.
//!
//! The file appears with its whole header and then only grows, so it is readable after a crash at any
//! moment. It never has a hole: if the disk is nearly full or falls behind, the recording ends there.

mod clock;
mod notes;
mod plan;
mod room;
mod tap;
mod writer;

use std::fs::File;
use std::path::Path;
use std::sync::{Arc, Once};
use std::thread::JoinHandle;

use anyhow::{Context, Result};
use goldeye_io::output;
use goldeye_lab::wall_clock::ClockLog;

use self::clock::ClockWriter;
pub use self::notes::{check_free, files_of};
pub use self::plan::Plan;
pub use self::room::Room;
pub use self::tap::{Progress, Tap};
use self::writer::Writer;
use crate::sync::{lock, spawn};

/// A recording in progress. Dropping it finishes it.
pub struct Recorder {
    tap: Tap,
    thread: Option<JoinHandle<()>>,
}

impl Recorder {
    /// Creates the file, and beside it the camera's settings.
    pub fn start(path: &Path, plan: &Plan) -> Result<Self> {
        survive_file_size_limit();
        let counter = writer::SegmentCounter::new(plan)?;
        check_free(path, plan.overwrite)?;
        let header = plan.header.to_bytes();
        let room = File::open(output::folder_of(path)).ok().and_then(Room::of);
        writer::check_room(room, header.len()).with_context(|| format!("cannot write {}", path.display()))?;
        notes::write_with_header(path, &header, plan)?;
        let reopen = |path: &Path| {
            File::options()
                .append(true)
                .open(path)
                .with_context(|| format!("cannot write {}", path.display()))
        };
        let clock =
            plan.is_live.then(|| reopen(&ClockLog::path_beside(path)).map(ClockWriter::new)).transpose()?;

        let writer = Writer { file: reopen(path)?, header_bytes: header.len() as u64, counter, clock };
        let tap = Tap::default();
        let shared = tap.0.clone();
        let thread = spawn("recorder", move || writer.run(&shared))?;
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
            progress.done = true;
            progress.error = Some("the recorder crashed".into());
        }
    }
}

/// A write past `ulimit -f` kills the process unless SIGXFSZ is handled. Then it fails as on a full disk.
pub fn survive_file_size_limit() {
    static HANDLED: Once = Once::new();
    HANDLED.call_once(|| drop(signal_hook::flag::register(signal_hook::consts::SIGXFSZ, Arc::default())));
}

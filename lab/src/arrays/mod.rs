//! A recording a chunk at a time, for callers that hold events and bins in arrays.

mod bins;
mod events;

use std::path::Path;

use goldeye_events::{Defects, Format, Size};
use goldeye_io::note;
use goldeye_io::progress::{Progress, Unit};

pub use self::bins::{BinReader, Bins, SparseBin, recipe_for};
pub use self::events::{EventReader, Records};
use crate::error::Result;
use crate::recording::Recording;

const BLOCK_BYTES: usize = 1 << 16;

/// What a recording's header says.
pub struct Outline {
    pub format: Format,
    pub stated_sensor: Option<Size>,
    pub simulated: bool,
}

impl Outline {
    pub fn read(path: &Path, triggers: Option<&Path>) -> Result<Self> {
        let recording = Recording::open_with(path, triggers, None)?;
        let simulated = recording.header().simulated();
        Ok(Self { format: recording.format(), stated_sensor: recording.stated_sensor(), simulated })
    }
}

/// A recording, and how far it has been read.
struct Blocks {
    recording: Recording,
    read_bytes: u64,
    has_ended: bool,
}

impl Blocks {
    fn new(recording: Recording) -> Self {
        Self { recording, read_bytes: 0, has_ended: false }
    }

    /// Gives `feed` blocks of at most `len` bytes for as long as it wants more, and an empty one at the end.
    fn feed(
        &mut self,
        len: usize,
        progress: &dyn Progress,
        mut feed: impl FnMut(&[u8]) -> bool,
    ) -> Result<()> {
        let name = format!("reading {}", self.recording.name());
        let task = progress.task(&name, self.recording.expected_bytes(), Unit::Bytes);
        task.advance(self.read_bytes)?;
        let mut block = vec![0; len.min(BLOCK_BYTES)];
        while !self.has_ended {
            let len = self.recording.read(&mut block)?;
            self.read_bytes += len as u64;
            self.has_ended = len == 0;
            let wants_more = feed(&block[..len]);
            task.advance(len as u64)?;
            if !wants_more {
                break;
            }
        }
        Ok(())
    }

    fn warn_of(&self, defects: Defects, progress: &dyn Progress) {
        let lines = self.recording.with_truncation(defects).describe();
        if !lines.is_empty() {
            note!(progress, "warning: {} has defects; {}", self.recording.name(), lines.join("; "));
        }
    }
}

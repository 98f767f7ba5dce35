//! Events and edges as the records of NumPy's structured arrays.

use goldeye_events::{Consumer, Decoder, ExportFormat, Exporter};
use goldeye_io::progress::Progress;

use super::Blocks;
use crate::error::Result;
use crate::recording::Recording;

const LEAST_BLOCK_BYTES: usize = 256;

/// The contents of an `.npy` file.
pub struct Records {
    pub bytes: Vec<u8>,
    /// Where the header ends.
    pub start: usize,
}

pub struct EventReader {
    blocks: Blocks,
    decoder: Decoder,
}

impl EventReader {
    pub fn new(recording: Recording) -> Self {
        Self { decoder: Decoder::new(recording.stream()), blocks: Blocks::new(recording) }
    }

    /// The next `count` events or a few more, and the edges among them. None at the end.
    pub fn read(&mut self, count: u64, progress: &dyn Progress) -> Result<Option<[Records; 2]>> {
        if self.blocks.has_ended {
            return Ok(None);
        }
        let mut events = Vec::new();
        let mut edges = Vec::new();
        let header = self.blocks.recording.header();
        let mut exporter = Exporter::new(ExportFormat::Npy, header, None, &mut events, &mut edges);
        // It writes its headers when the clock starts, which for a later chunk has long happened.
        exporter.jump(None, 0);
        let block_bytes = usize::try_from(count / 8).unwrap_or(usize::MAX).max(LEAST_BLOCK_BYTES);
        self.blocks.feed(block_bytes, progress, |block| {
            self.decoder.feed(block, &mut exporter);
            exporter.event_count() < count
        })?;
        if self.blocks.has_ended {
            self.decoder.finish();
            self.blocks.warn_of(self.decoder.defects(), progress);
        }
        let is_empty = exporter.event_count() + exporter.trigger_count() == 0;
        let [events_header, edges_header] = exporter.finish()?;
        let records = |bytes, header: Vec<u8>| Records { bytes, start: header.len() };
        Ok((!is_empty).then(|| [records(events, events_header), records(edges, edges_header)]))
    }
}

//! DAT: after the header, a type byte, a size byte, and records of a 32-bit time and 32 bits of data.

use std::io::Read;

use super::table::{ROWS_PER_READ, Row, Table};
use super::{Content, FormatError};
use crate::header::Header;

const RECORD_BYTES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Layout {
    Version1,
    Version2,
    Trigger,
}

/// Whether `data`, which follows `header`, is DAT's.
pub fn recognises(header: &Header, data: &[u8]) -> bool {
    let has_keys = ["Version", "Data", "Width"].iter().any(|key| header.get(key).is_some());
    matches!(data, [0 | 12 | 14, 8, ..]) || (has_keys && data.first().is_none_or(u8::is_ascii_control))
}

pub struct Dat {
    reader: Box<dyn Read + Send>,
    layout: Layout,
    bytes: Vec<u8>,
    last_us: i64,
    truncated_bytes: u64,
}

impl Dat {
    /// `reader` starts at the type byte.
    pub fn new(
        header: &Header,
        mut reader: Box<dyn Read + Send>,
        content: Content,
    ) -> Result<Self, FormatError> {
        let mut bytes = Vec::new();
        reader.by_ref().take(2).read_to_end(&mut bytes)?;
        let layout = match bytes[..] {
            [0 | 12, 8] if matches!(header.get("Version"), Some("0" | "1")) => Layout::Version1,
            [0 | 12, 8] => Layout::Version2,
            [14, 8] => Layout::Trigger,
            [kind, bytes] => return Err(FormatError::DatRecords { kind, bytes }),
            _ => return Err(crate::HeaderError::Cut.into()),
        };
        match (content, layout == Layout::Trigger) {
            (Content::Events, true) => Err(FormatError::TriggersOnly),
            (Content::Triggers { .. }, false) => Err(FormatError::NotTriggers),
            _ => Ok(Self { reader, layout, bytes, last_us: 0, truncated_bytes: 0 }),
        }
    }
}

/// The time that follows `last_us` when a clock of 32 bits (71.6 minutes) reads `phase_us`.
///
/// A fall of more than half the period is a wrap. Unordered events may cross one back by a little.
fn unwrap(last_us: i64, phase_us: u32) -> i64 {
    const PERIOD_US: i64 = 1 << 32;
    match i64::from(phase_us) - last_us % PERIOD_US {
        step_us if step_us < -PERIOD_US / 2 => last_us + step_us + PERIOD_US,
        step_us if step_us > PERIOD_US - (1 << 16) && last_us >= PERIOD_US => last_us + step_us - PERIOD_US,
        step_us => last_us + step_us,
    }
}

impl Table for Dat {
    fn read(&mut self, rows: &mut Vec<Row>) -> Result<(), FormatError> {
        self.bytes.clear();
        self.reader.by_ref().take((ROWS_PER_READ * RECORD_BYTES) as u64).read_to_end(&mut self.bytes)?;
        let (records, rest) = self.bytes.as_chunks::<RECORD_BYTES>();
        self.truncated_bytes += rest.len() as u64;
        rows.extend(records.iter().map(|&record| {
            let record = u64::from_le_bytes(record);
            self.last_us = unwrap(self.last_us, record as u32);
            let data = (record >> 32) as i64;
            match self.layout {
                Layout::Version1 => {
                    Row::new(self.last_us, data & 0x1FF, data >> 9 & 0xFF, data >> 17 & 1 == 1)
                }
                Layout::Version2 => {
                    Row::new(self.last_us, data & 0x3FFF, data >> 14 & 0x3FFF, data >> 28 != 0)
                }
                Layout::Trigger => Row::new(self.last_us, data >> 26, 0, data & 0xF != 0),
            }
        }));
        Ok(())
    }

    fn truncated_bytes(&self) -> u64 {
        self.truncated_bytes
    }
}

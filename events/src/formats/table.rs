//! Turns tables of events and triggers into EVT2, so that every format reaches the same decoder.

use super::FormatError;
use crate::decode::MAX_TIME_STEP_US;
use crate::event::{Event, Trigger};
use crate::recipe::{MAX_SENSOR_SIDE, Size};
use crate::writer::Evt2Writer;

/// A table gives about this many rows at a time.
pub const ROWS_PER_READ: usize = 4096;
const BLOCK_BYTES: usize = 1 << 16;
const MAX_TIME_US: i64 = 1 << 62;
/// Each period of EVT2's clock that a step crosses costs words, so steps are bounded (12.7 days).
const MAX_STEP_US: u64 = 1 << 40;

/// An event or a trigger as a file states it, unchecked. A trigger's channel is in `x`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Row {
    pub t_us: i64,
    pub x: i32,
    pub y: i32,
    pub positive: bool,
}

impl Row {
    pub fn new(t_us: i64, x: i64, y: i64, positive: bool) -> Self {
        Self { t_us, x: Self::coordinate(x), y: Self::coordinate(y), positive }
    }

    /// A coordinate beyond 32 bits stays beyond every sensor.
    #[inline]
    pub fn coordinate(value: i64) -> i32 {
        value.clamp(i32::MIN.into(), i32::MAX.into()) as i32
    }
}

/// What a file that is not RAW holds.
pub struct Tables {
    pub events: Box<dyn Table>,
    pub triggers: Option<Box<dyn Table>>,
}

impl Tables {
    pub fn new(events: impl Table + 'static) -> Self {
        Self { events: Box::new(events), triggers: None }
    }
}

pub trait Table: Send {
    /// Appends the next rows. Appends none only at the end.
    fn read(&mut self, rows: &mut Vec<Row>) -> Result<(), FormatError>;

    /// The bytes that are lost because the file is cut short.
    fn truncated_bytes(&self) -> u64 {
        0
    }
}

/// A table and the place reached in it.
pub struct Rows {
    table: Option<Box<dyn Table>>,
    rows: Vec<Row>,
    next: usize,
    truncated_bytes: u64,
}

impl Rows {
    pub fn new(table: Option<Box<dyn Table>>) -> Self {
        Self { table, rows: Vec::new(), next: 0, truncated_bytes: 0 }
    }

    #[inline]
    fn peek(&mut self) -> Result<Option<Row>, FormatError> {
        if self.next == self.rows.len() && self.table.is_some() {
            self.refill()?;
        }
        Ok(self.rows.get(self.next).copied())
    }

    #[cold]
    fn refill(&mut self) -> Result<(), FormatError> {
        self.rows.clear();
        self.next = 0;
        if let Some(table) = &mut self.table {
            table.read(&mut self.rows)?;
            self.truncated_bytes = table.truncated_bytes();
        }
        self.table.take_if(|_| self.rows.is_empty());
        Ok(())
    }
}

/// Merges events and triggers by time. An edge comes before the events of its microsecond.
pub struct Transcoder {
    events: Rows,
    triggers: Rows,
    sensor: Size,
    /// What an event outside the sensor means depends on where the size came from.
    origin: SizeOrigin,
    writer: Evt2Writer,
    last_us: Option<u64>,
    block: Vec<u8>,
    sent: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SizeOrigin {
    Stated,
    Assumed,
    Unknown,
}

impl Transcoder {
    pub fn new(events: Rows, triggers: Rows, sensor: Size, origin: SizeOrigin) -> Self {
        let writer = Evt2Writer::new();
        Self { events, triggers, sensor, origin, writer, last_us: None, block: Vec::new(), sent: 0 }
    }

    /// The whole periods of EVT2's clock before the first row.
    pub fn epoch_us(&mut self) -> Result<u64, FormatError> {
        let first = self.events.peek()?.into_iter().chain(self.triggers.peek()?).map(|row| row.t_us).min();
        let first_us = checked_time(first.unwrap_or(0))?;
        Ok(first_us - first_us % Evt2Writer::PERIOD_US)
    }

    pub fn truncated_bytes(&self) -> u64 {
        self.events.truncated_bytes + self.triggers.truncated_bytes
    }

    pub fn has_triggers(&mut self) -> Result<bool, FormatError> {
        Ok(self.triggers.peek()?.is_some())
    }

    /// The next trigger, with no regard for the events.
    pub fn next_trigger(&mut self) -> Result<Option<Trigger>, FormatError> {
        let Some(row) = self.triggers.peek()? else { return Ok(None) };
        let channel = u8::try_from(row.x).ok().filter(|&channel| channel < 32);
        let channel = channel.ok_or(FormatError::Channel(row.x.into()))?;
        self.triggers.next += 1;
        Ok(Some(Trigger { t_us: checked_time(row.t_us)?, channel, rising: row.positive }))
    }

    pub fn read(&mut self, out: &mut [u8]) -> Result<usize, FormatError> {
        if self.sent == self.block.len() {
            self.block.clear();
            self.sent = 0;
            while self.block.len() < BLOCK_BYTES && self.write_row()? {}
        }
        let len = out.len().min(self.block.len() - self.sent);
        out[..len].copy_from_slice(&self.block[self.sent..][..len]);
        self.sent += len;
        Ok(len)
    }

    /// Returns false when both tables have ended.
    #[inline]
    fn write_row(&mut self) -> Result<bool, FormatError> {
        match (self.events.peek()?, self.triggers.peek()?) {
            (event, Some(row)) if event.is_none_or(|event| row.t_us <= event.t_us) => {
                if let Some(trigger) = self.next_trigger()? {
                    self.step_to(row.t_us)?;
                    self.writer.trigger(&mut self.block, trigger);
                }
            }
            (Some(row), _) => {
                let (x, y) = self.place(row)?;
                let t_us = self.step_to(row.t_us)?;
                self.writer.event(&mut self.block, Event { t_us, x, y, on: row.positive });
                self.events.next += 1;
            }
            (None, _) => return Ok(false),
        }
        Ok(true)
    }

    #[inline]
    fn step_to(&mut self, t_us: i64) -> Result<u64, FormatError> {
        let to_us = checked_time(t_us)?;
        let from_us = self.last_us.replace(to_us).unwrap_or(to_us);
        if from_us.abs_diff(to_us) > MAX_STEP_US {
            return Err(FormatError::TimeStep { from_us, to_us });
        }
        if to_us <= from_us + MAX_TIME_STEP_US {
            self.writer.bridge(&mut self.block, to_us);
        }
        Ok(to_us)
    }

    /// An event outside a sensor of stated size goes on, still outside, for the decoder to count.
    #[inline]
    fn place(&self, Row { x, y, .. }: Row) -> Result<(u16, u16), FormatError> {
        let sensor = self.sensor;
        let inside = |x: u32, y: u32| x < sensor.width.into() && y < sensor.height.into();
        if inside(x as u32, y as u32) {
            return Ok((x as u16, y as u16));
        }
        const LAST: u16 = MAX_SENSOR_SIDE - 1;
        match self.origin {
            SizeOrigin::Stated if !inside(LAST.into(), LAST.into()) => Ok((LAST, LAST)),
            SizeOrigin::Assumed => Err(FormatError::OutsideAssumed { x, y, sensor }),
            _ => Err(FormatError::Coordinates { x, y }),
        }
    }
}

#[inline]
fn checked_time(t_us: i64) -> Result<u64, FormatError> {
    if (0..=MAX_TIME_US).contains(&t_us) { Ok(t_us as u64) } else { Err(FormatError::Time(t_us)) }
}

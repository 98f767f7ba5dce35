//! CSV and other text, with a line for each event or trigger edge.

mod preamble;

use std::io::{Cursor, Read, Take};

use ::csv::{ByteRecord, ReaderBuilder};

pub use self::preamble::Preamble;
use self::preamble::is_comment;
use super::columns::{Column, Columns};
use super::number::Decimal;
use super::table::{ROWS_PER_READ, Row, Table};
use super::{Content, FormatError};

/// With the reader's buffer, this bounds a line, or a quotation that is never closed.
const MAX_LINE_BYTES: u64 = 1 << 16;

pub struct Csv {
    reader: ::csv::Reader<Take<Box<dyn Read + Send>>>,
    record: ByteRecord,
    columns: Columns,
    /// The fields of a row. Further ones must be empty.
    width: usize,
    /// Runs of spaces are one separator.
    skips_empty: bool,
    crlf: bool,
    preamble_lines: u64,
}

impl Csv {
    /// `start` is what `preamble` was found in, and `rest` what follows it.
    pub fn new(
        preamble: &mut Preamble,
        mut start: Vec<u8>,
        rest: Box<dyn Read + Send>,
        content: Content,
    ) -> Result<Self, FormatError> {
        start.drain(..preamble.bytes);
        let columns = preamble.columns(content, &start)?;
        let crlf = start.contains(&b'\r');
        let source: Box<dyn Read + Send> = Box::new(Cursor::new(start).chain(rest));
        let mut builder = ReaderBuilder::new();
        builder.has_headers(false).flexible(true).delimiter(preamble.separator);
        Ok(Self {
            reader: builder.buffer_capacity(MAX_LINE_BYTES as usize / 2).from_reader(source.take(0)),
            record: ByteRecord::new(),
            width: preamble.names.as_ref().map_or(columns.places.len(), Vec::len),
            columns,
            skips_empty: preamble.separator == b' ',
            crlf,
            preamble_lines: preamble.lines,
        })
    }

    /// The line on which the record ends. The reader is past its end of line only if that was a bare LF.
    fn line(&self) -> u64 {
        let start = self.record.position().map_or(1, |at| at.line());
        let end = self.reader.position().line();
        self.preamble_lines + if self.crlf { end } else { start.max(end - 1) }
    }

    /// The record as a row, or `None` if it is blank or a comment.
    fn row(&mut self) -> Result<Option<Row>, String> {
        if self.skips_empty && self.record.iter().any(<[u8]>::is_empty) {
            let position = self.record.position().cloned();
            self.record = self.record.iter().filter(|field| !field.is_empty()).collect();
            self.record.set_position(position);
        }
        let record = &self.record;
        let is_blank = |field: &[u8]| field.trim_ascii().is_empty();
        if is_comment(record.as_slice()) || is_blank(record.as_slice()) {
            return Ok(None);
        }
        if record.len() > self.width && !record.iter().skip(self.width).all(is_blank) {
            return Err(format!(
                "it has {} columns, not {}; remove the extra ones",
                record.len(),
                self.width
            ));
        }
        let unit = self.columns.unit;
        let mut values = [0, 0, 1, 0, 0];
        for &(column, place) in &self.columns.places {
            let field = record.get(place).unwrap_or_default();
            values[column as usize] = match (column, digits(field)) {
                (Column::Polarity, Some(value @ 0..=1)) | (Column::X | Column::Y, Some(value)) => value,
                (Column::Time, Some(t_us)) if unit.is_microseconds() => t_us,
                (Column::Polarity, _) if field == b"-1" => -1,
                _ => (number(field, column == Column::Polarity)
                    .and_then(|number| column.value(number, unit)))
                .ok_or_else(|| column.fault(&String::from_utf8_lossy(field), unit))?,
            };
        }
        let [x, y, polarity, t_us, channel] = values;
        Ok(Some(Row::new(t_us, x | channel, y, polarity > 0)))
    }
}

/// The usual field: only digits, too few to overflow.
#[inline]
fn digits(field: &[u8]) -> Option<i64> {
    let add = |value: i64, byte: &u8| byte.is_ascii_digit().then(|| value * 10 + i64::from(byte - b'0'));
    if (1..=18).contains(&field.len()) { field.iter().try_fold(0, add) } else { None }
}

/// Any other spelling of a number or, if it `may_be_word`, of a polarity.
fn number(field: &[u8], may_be_word: bool) -> Option<Decimal> {
    Decimal::parse(field).or_else(|| {
        let text = String::from_utf8_lossy(field).trim().to_ascii_lowercase();
        match text.as_str() {
            "true" | "on" | "rising" if may_be_word => Some(1.into()),
            "false" | "off" | "falling" if may_be_word => Some(0.into()),
            _ => Decimal::parse(text.as_bytes()),
        }
    })
}

impl Table for Csv {
    fn read(&mut self, rows: &mut Vec<Row>) -> Result<(), FormatError> {
        while rows.len() < ROWS_PER_READ {
            self.reader.get_mut().set_limit(MAX_LINE_BYTES + 1);
            if !self.reader.read_byte_record(&mut self.record).map_err(std::io::Error::from)?
                && self.reader.get_ref().limit() > 0
            {
                break;
            }
            let row = match self.reader.get_ref().limit() {
                0 => Err(format!("it is longer than {MAX_LINE_BYTES} bytes; check its quotes and line ends")),
                _ => self.row(),
            };
            rows.extend(row.map_err(|problem| FormatError::Csv { line: self.line(), problem })?);
        }
        Ok(())
    }
}

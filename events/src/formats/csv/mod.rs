//! CSV: events as `x,y,p,t` and triggers as `p,id,t`, or in any order under a row of column names.

mod preamble;

use std::io::{Cursor, Read, Take};

use ::csv::{ByteRecord, ReaderBuilder};

pub use self::preamble::Preamble;
use self::preamble::{Column, is_comment};
use super::table::{ROWS_PER_READ, Row, Table};
use super::{Content, FormatError};
use crate::header::excerpt;

/// With the reader's buffer, this bounds a line, or a quotation that is never closed.
const MAX_LINE_BYTES: u64 = 1 << 16;

pub struct Csv {
    reader: ::csv::Reader<Take<Box<dyn Read + Send>>>,
    record: ByteRecord,
    places: Vec<(Column, usize)>,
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
        preamble: &Preamble,
        mut start: Vec<u8>,
        rest: Box<dyn Read + Send>,
        content: Content,
    ) -> Result<Self, FormatError> {
        let places = preamble.places(content)?;
        start.drain(..preamble.bytes);
        let crlf = start.contains(&b'\r');
        let source: Box<dyn Read + Send> = Box::new(Cursor::new(start).chain(rest));
        let mut builder = ReaderBuilder::new();
        builder.has_headers(false).flexible(true).delimiter(preamble.separator);
        Ok(Self {
            reader: builder.buffer_capacity(MAX_LINE_BYTES as usize / 2).from_reader(source.take(0)),
            record: ByteRecord::new(),
            width: preamble.names.as_ref().map_or(places.len(), Vec::len),
            places,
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
        let mut values = [0; 5];
        for &(column, place) in &self.places {
            let field = record.get(place).unwrap_or_default();
            values[column as usize] = match digits(field) {
                Some(value) if column != Column::Polarity || value <= 1 => value,
                _ => spelled_out(column, &String::from_utf8_lossy(field))?,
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

/// Any other spelling of a whole number, or of a polarity.
#[cold]
fn spelled_out(column: Column, field: &str) -> Result<i64, String> {
    let text = field.trim().to_ascii_lowercase().replace('\u{2212}', "-");
    let name = column.name();
    let shown = excerpt(field);
    match (column, text.as_str(), whole_number(&text)) {
        (_, "", _) => Err(format!("{name} is missing; complete the line or remove it")),
        (Column::Polarity, "true" | "on", _) => Ok(1),
        (Column::Polarity, "false" | "off", _) => Ok(0),
        (Column::Polarity, _, Some(value @ -1..=1)) => Ok(value),
        (Column::Polarity, ..) => Err(format!(
            "p is {shown:?}, not 0, 1 or -1; if the columns are in another order, name them in a row above"
        )),
        (_, _, Some(value)) => Ok(value),
        (Column::Time, ..) => {
            Err(format!("t is {shown:?}; write it in whole microseconds, with all its digits"))
        }
        _ => Err(format!("{name} is {shown:?}; write it as a whole number, with all its digits")),
    }
}

/// Reads `12`, `12.0`, `12,0` and `1.2e1`. Refuses `1.2e3`, which was rounded, and `1.000`, which may be a thousand.
fn whole_number(text: &str) -> Option<i64> {
    let (mantissa, exponent) = text.split_once('e').unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once(['.', ',']).unwrap_or((mantissa, ""));
    let (moved, rest) = fraction.split_at_checked(exponent.parse().ok()?)?;
    let value: i64 = format!("{whole}{moved}").parse().ok()?;
    let may_be_thousands =
        mantissa == text && fraction.len() == 3 && (1..1000).contains(&value.unsigned_abs());
    (rest.bytes().all(|digit| digit == b'0') && !may_be_thousands).then_some(value)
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

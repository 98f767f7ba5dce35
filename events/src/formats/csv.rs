//! CSV: events as `x,y,p,t` and triggers as `p,id,t`, or in any order under a row of column names.

use std::io::{Cursor, Read, Take};

use ::csv::{ByteRecord, ReaderBuilder};

use super::table::{ROWS_PER_READ, Row, Table};
use super::{Content, FormatError};
use crate::header::{Header, excerpt};

/// With the reader's buffer, this bounds a line, or a quotation that is never closed.
const MAX_LINE_BYTES: u64 = 1 << 16;
const SEPARATORS: [u8; 5] = *b";\t|, ";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Column {
    X,
    Y,
    Polarity,
    Time,
    Channel,
}

impl Column {
    /// The columns of a file that does not name them, as Metavision writes it.
    fn of(content: Content) -> &'static [Self] {
        match content {
            Content::Events => &[Self::X, Self::Y, Self::Polarity, Self::Time],
            Content::Triggers => &[Self::Polarity, Self::Channel, Self::Time],
        }
    }

    fn named(name: &str) -> Option<Self> {
        let name = name
            .to_lowercase()
            .replace(['\u{b5}', '\u{3bc}'], "u")
            .replace(|c: char| !c.is_alphanumeric(), "");
        match name.strip_suffix("us").or(name.strip_suffix("px")).unwrap_or(&name) {
            "x" => Some(Self::X),
            "y" => Some(Self::Y),
            "p" | "pol" | "polarity" | "on" | "value" => Some(Self::Polarity),
            // `t (s)` has lost its brackets by now, and is told from `ts` in `places`.
            "t" | "ts" | "time" | "timestamp" => Some(Self::Time),
            "id" | "channel" => Some(Self::Channel),
            _ => None,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::X => "x",
            Self::Y => "y",
            Self::Polarity => "p",
            Self::Time => "t",
            Self::Channel => "id",
        }
    }
}

/// What the lines before the first row of numbers say.
pub struct Preamble {
    pub header: Header,
    separator: u8,
    names: Option<Vec<String>>,
    /// The number of fields in the first row of numbers.
    fields: Option<usize>,
    lines: u64,
    bytes: usize,
}

fn split(line: &str, separator: u8) -> Vec<&str> {
    let mut fields: Vec<_> =
        line.split(char::from(separator)).map(|f| f.trim().trim_matches('"').trim()).collect();
    fields.retain(|field| separator != b' ' || !field.is_empty());
    while fields.pop_if(|field| field.is_empty()).is_some() {}
    fields
}

/// The separator that cuts `line` into at least three fields that `fit`, and those fields.
fn fields_that(line: &str, fit: impl Fn(&str) -> bool) -> Option<(u8, Vec<&str>)> {
    let candidates = SEPARATORS.into_iter().map(|separator| (separator, split(line, separator)));
    candidates.into_iter().find(|(_, fields)| fields.iter().filter(|field| fit(field)).count() >= 3)
}

fn looks_numeric(field: &str) -> bool {
    field.trim_start_matches(['-', '+']).starts_with(|c: char| c.is_ascii_digit())
        && field.bytes().all(|byte| byte.is_ascii_digit() || b"+-.,eE".contains(&byte))
}

impl Preamble {
    /// Reads the start of a file. Gives `None` if it is not a table of numbers.
    pub fn find(start: &[u8]) -> Option<Self> {
        let mut found = Self {
            header: Header::default(),
            separator: b',',
            names: None,
            fields: None,
            lines: 0,
            bytes: 0,
        };
        for piece in start.split_inclusive(|byte| b"\r\n".contains(byte)) {
            let line = String::from_utf8_lossy(piece);
            let line = line.trim_start_matches('\u{feff}').trim();
            if line.contains('\0') {
                return None;
            }
            let is_comment = line.trim_start_matches('"').starts_with(['%', '#']);
            if let Some((separator, fields)) = fields_that(line, looks_numeric).filter(|_| !is_comment) {
                return Some(Self { separator, fields: Some(fields.len()), ..found });
            }
            if let Some((separator, names)) = fields_that(line, |name| Column::named(name).is_some()) {
                let names = names.into_iter().map(String::from);
                found.names = Some(names.skip_while(|name| ["%", "#"].contains(&name.as_str())).collect());
                found.separator = separator;
            } else if is_comment {
                found.comment(line.trim_start_matches(['"', '%', '#', ' ']));
            }
            found.bytes += piece.len();
            found.lines += u64::from(piece.ends_with(b"\n"));
        }
        (found.names.is_some() || start.starts_with(b"%geometry:")).then_some(found)
    }

    /// Takes `geometry:640,480`, however a spreadsheet has separated it, and `key value`.
    fn comment(&mut self, text: &str) {
        let (key, value) = text.split_once([':', ' ']).unwrap_or((text, ""));
        if key.eq_ignore_ascii_case("geometry") {
            let numbers =
                value.split(|c: char| !c.is_ascii_digit() && c != '-').filter(|part| !part.is_empty());
            self.header.set("geometry", &numbers.collect::<Vec<_>>().join("x"));
        } else {
            self.header.set(key, value);
        }
    }

    /// Where each of `content`'s columns stands.
    fn places(&self, content: Content) -> Result<Vec<(Column, usize)>, FormatError> {
        let wanted = Column::of(content);
        let spelled = wanted.iter().map(|column| column.name()).collect::<Vec<_>>().join(",");
        let error = |problem| FormatError::Csv { line: self.lines + 1, problem };
        let Some(names) = &self.names else {
            return match self.fields {
                Some(3) if content == Content::Events => Err(FormatError::TriggersOnly),
                Some(count) if count != wanted.len() => Err(error(format!(
                    "it has {count} columns; expected {spelled}, or a row of column names above the numbers"
                ))),
                _ => Ok(wanted.iter().copied().zip(0..).collect()),
            };
        };
        let in_seconds = |name: &str| {
            name.trim_end_matches([')', ']'])
                .strip_suffix(['s', 'S'])
                .is_some_and(|rest| rest.ends_with(|c: char| !c.is_alphanumeric()))
        };
        let place = |&column: &Column| {
            let mut places = (0..names.len())
                .filter(|&place| Column::named(&names[place]) == Some(column) && !in_seconds(&names[place]));
            match (places.next(), places.next()) {
                (Some(place), None) => Ok((column, place)),
                (first, _) => Err(error(format!(
                    "{} of the columns {:?} is {}; name them {spelled}, with t in microseconds",
                    if first.is_some() { "more than one" } else { "none" },
                    excerpt(&names.join(",")),
                    column.name()
                ))),
            }
        };
        wanted.iter().map(place).collect()
    }
}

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
        let (start, end) = (self.record.position().map_or(1, |at| at.line()), self.reader.position().line());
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
        if matches!(record.as_slice(), [b'%' | b'#', ..]) || is_blank(record.as_slice()) {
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
    let (name, shown) = (column.name(), excerpt(field));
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

//! What stands above a CSV file's numbers: titles, comments, the sensor's size and the columns' names.

use super::number;
use crate::formats::columns::{self, Column, Columns, Name};
use crate::formats::number::Decimal;
use crate::formats::{Content, FormatError, SNIFF_BYTES};
use crate::header::Header;
use crate::recipe::Size;

const SEPARATORS: [u8; 5] = *b";\t|, ";
/// A spreadsheet's error values, which start as comments do.
const ERRORS: [&str; 7] = ["#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#DIV/0!", "#VALUE!"];
/// How far above the column names a title with numbers in it may stand.
const TITLE_LINES: usize = 20;

/// What the lines before the first row of numbers say.
pub struct Preamble {
    pub header: Header,
    pub separator: u8,
    pub names: Option<Vec<String>>,
    /// Whether a comment gave the names.
    names_are_comment: bool,
    /// From a line of two numbers.
    bare_size: Option<Size>,
    pub lines: u64,
    pub bytes: usize,
}

fn split(line: &str, separator: u8) -> Vec<&str> {
    let mut fields: Vec<_> =
        line.split(char::from(separator)).map(|f| f.trim().trim_matches('"').trim()).collect();
    fields.retain(|field| separator != b' ' || !field.is_empty());
    while fields.pop_if(|field| field.is_empty()).is_some() {}
    fields
}

/// The separator that cuts `line` into a row of fields that mostly `fit`, and those fields.
///
/// Two are enough, so that a damaged first row is refused and not skipped as a title. Prose is full of
/// spaces, so there it takes three. A row of triggers may also be one or two fields that all fit.
fn fields_that(line: &str, content: Content, fit: impl Fn(&str) -> bool) -> Option<(u8, Vec<&str>)> {
    let candidates = SEPARATORS.into_iter().map(|separator| (separator, split(line, separator)));
    let fitting = |fields: &[&str]| fields.iter().filter(|field| fit(field)).count();
    let all_of = |count: usize| {
        let all_fit = |fields: &[&str]| fields.len() == count && fitting(fields) == count;
        candidates.clone().find(|(_, fields)| content != Content::Events && all_fit(fields))
    };
    let mostly = candidates.clone().find(|(separator, fields)| {
        fields.len() >= 3 && fitting(fields) >= if *separator == b' ' { 3 } else { 2 }
    });
    mostly.or_else(|| all_of(2)).or_else(|| all_of(1))
}

pub fn is_comment(line: &[u8]) -> bool {
    matches!(line, [b'%' | b'#', ..]) && !ERRORS.iter().any(|error| line.starts_with(error.as_bytes()))
}

fn looks_numeric(field: &str) -> bool {
    field.trim_start_matches(['-', '+']).starts_with(|c: char| c.is_ascii_digit())
        && field.bytes().all(|byte| byte.is_ascii_digit() || b"+-.,eE".contains(&byte))
}

/// A number, or what stands in the place of one.
fn is_value(field: &str) -> bool {
    let is_word = |word: &&str| field.eq_ignore_ascii_case(word);
    looks_numeric(field)
        || ["nan", "inf", "n/a", "na", "rising", "falling"].iter().any(is_word)
        || ERRORS.contains(&field)
}

fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split_inclusive(|byte| b"\r\n".contains(byte))
}

fn names_in(line: &str, content: Content) -> Option<(u8, Vec<String>)> {
    // A unit in brackets belongs to the name before it, even where spaces separate the names.
    let line = line.replace(" (", "(").replace(" [", "[");
    let is_name = |name: &str| Name::parse(name).is_some();
    let pair = || {
        let mut pairs = SEPARATORS[..4].iter().map(|&separator| (separator, split(&line, separator)));
        pairs.find(|(_, names)| {
            content != Content::Events && names.len() == 2 && names.iter().any(|name| is_name(name))
        })
    };
    let (separator, names) = pair().or_else(|| fields_that(&line, content, is_name))?;
    let names = names.into_iter().skip_while(|name| ["%", "#"].contains(name));
    Some((separator, names.map(String::from).collect()))
}

/// A title may hold numbers, such as a date. It is told from a row by column names below it, which it does not fit.
fn is_title(fields: &[&str], from_here: &[u8], content: Content) -> bool {
    let below = lines(from_here).filter(|line| !line.trim_ascii().is_empty()).skip(1).take(TITLE_LINES);
    let mut below = below.map(String::from_utf8_lossy);
    let is_date = fields.len() < 3
        && fields.iter().any(|field| {
            field
                .get(1..)
                .is_some_and(|rest| rest.contains('-') && Decimal::parse(field.as_bytes()).is_none())
        });
    let columns = below.find_map(|line| Some(names_in(line.trim(), content)?.1.len()));
    is_date
        || columns.is_some_and(|count| {
            count != fields.len() || fields.iter().any(|field| field.parse::<f64>().is_err())
        })
}

/// `640 480` or `640x480`, however it is separated.
fn bare_size(line: &str) -> Option<Size> {
    let sides: Vec<&str> = line.split(|c| " \t;,|\"x".contains(c)).filter(|side| !side.is_empty()).collect();
    sides.join("x").parse().ok().filter(|_| sides.len() == 2)
}

impl Preamble {
    /// Reads the start of a file. Gives `None` if it is not a table of numbers.
    pub fn find(start: &[u8], content: Content) -> Option<Self> {
        let mut found = Self {
            header: Header::default(),
            separator: b',',
            names: None,
            names_are_comment: false,
            bare_size: None,
            lines: 0,
            bytes: 0,
        };
        for piece in lines(start) {
            let line = String::from_utf8_lossy(piece);
            let line = line.trim_start_matches('\u{feff}').trim();
            if line.contains('\0') {
                return None;
            }
            let is_comment = is_comment(line.trim_start_matches('"').as_bytes());
            let numbers = fields_that(line, content, is_value).filter(|(_, fields)| {
                !is_comment && (found.names.is_some() || !is_title(fields, &start[found.bytes..], content))
            });
            // Under one or two names, a damaged row has too little left to be told from a title.
            let has_few_names =
                !found.names_are_comment && found.names.as_ref().is_some_and(|names| names.len() < 3);
            let fields = split(line, found.separator);
            let is_row =
                has_few_names && !is_comment && !fields.is_empty() && names_in(line, content).is_none();
            if let Some((separator, fields)) = numbers.or(is_row.then_some((found.separator, fields))) {
                // A sentence about the columns is not a row of their names.
                let is_prose = |names: &mut Vec<String>| {
                    names.len() != fields.len() && columns::by_name(content, names).is_err()
                };
                found.names.take_if(|names| found.names_are_comment && is_prose(names));
                return Some(Self { separator, ..found });
            }
            if let Some((separator, names)) = names_in(line, content) {
                found.names = Some(names);
                found.names_are_comment = is_comment;
                found.separator = separator;
            } else if is_comment {
                found.comment(line.trim_start_matches(['"', '%', '#', ' ']));
            } else if content == Content::Events {
                found.bare_size = bare_size(line).or(found.bare_size);
            }
            found.bytes += piece.len();
            found.lines += u64::from(piece.ends_with(b"\n"));
        }
        (found.names.is_some() || start.starts_with(b"%geometry:")).then_some(found)
    }

    /// Takes `geometry:640,480`, however a spreadsheet has separated it, and `key value`.
    fn comment(&mut self, text: &str) {
        let (key, value) = text.split_once([':', '=', ' ']).unwrap_or((text, ""));
        let numbers: Vec<&str> =
            value.split(|c: char| !c.is_ascii_digit() && c != '-').filter(|part| !part.is_empty()).collect();
        let is_number = value.trim_matches(|c| " \t;,|\":=".contains(c)).parse::<u16>().is_ok();
        match key.to_ascii_lowercase().as_str() {
            "geometry" => self.header.set("geometry", &numbers.join("x")),
            "width" if is_number => self.header.set("Width", numbers[0]),
            "height" if is_number => self.header.set("Height", numbers[0]),
            _ => self.header.set(key, value),
        }
    }

    /// Finds the columns, from their names and the `first_rows` below them.
    pub fn columns(&mut self, content: Content, first_rows: &[u8]) -> Result<Columns, FormatError> {
        let is_whole_file = self.bytes + first_rows.len() < SNIFF_BYTES;
        let whole_lines =
            lines(first_rows).filter(|line| is_whole_file || line.ends_with(b"\n") || line.ends_with(b"\r"));
        let row = |line: &[u8]| {
            let text = String::from_utf8_lossy(line);
            split(text.trim(), self.separator).iter().map(|field| number(field.as_bytes(), true)).collect()
        };
        let rows = whole_lines.filter(|line| !is_comment(line.trim_ascii())).map(row);
        let sample: Vec<Vec<Option<Decimal>>> = rows.filter(|row: &Vec<_>| !row.is_empty()).collect();
        if self.names.is_none()
            && content == Content::Events
            && sample.first().is_some_and(|row| row.len() == 3)
        {
            return Err(FormatError::TriggersOnly);
        }
        let line = self.lines + 1;
        let error = |problem| FormatError::Csv { line, problem };
        let bare_size = self.bare_size.filter(|_| matches!(self.header.sensor(), Ok(None)));
        if let Some(Size { width, height }) = bare_size {
            self.header.set("Width", &width.to_string());
            self.header.set("Height", &height.to_string());
        }
        let columns =
            Columns::find(content, self.names.as_deref(), &sample, &mut self.header).map_err(error)?;
        // Nothing but the events shows that those two numbers are a width and a height.
        let exceeds = |size: &Size| {
            columns.places.iter().any(|&(column, place)| {
                let side = if column == Column::X { size.width } else { size.height };
                let mut values = sample.iter().filter_map(|row| (*row.get(place)?)?.whole());
                matches!(column, Column::X | Column::Y) && values.any(|value| value >= side.into())
            })
        };
        match bare_size.filter(exceeds) {
            Some(size) => Err(error(format!(
                "the events do not fit the size {size} above them; write the width first, or remove that line"
            ))),
            None => Ok(columns),
        }
    }
}

//! What stands above a CSV file's numbers: titles, comments, the sensor's size and the columns' names.

use crate::formats::{Content, FormatError};
use crate::header::{Header, excerpt};

const SEPARATORS: [u8; 5] = *b";\t|, ";
/// How far above the column names a title with numbers in it may stand.
const TITLE_LINES: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Column {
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

    pub fn name(self) -> &'static str {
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
    pub separator: u8,
    pub names: Option<Vec<String>>,
    /// The number of fields in the first row of numbers.
    fields: Option<usize>,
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
/// spaces, so there it takes three.
fn fields_that(line: &str, fit: impl Fn(&str) -> bool) -> Option<(u8, Vec<&str>)> {
    let mut candidates = SEPARATORS.into_iter().map(|separator| (separator, split(line, separator)));
    candidates.find(|(separator, fields)| {
        let enough = if *separator == b' ' { 3 } else { 2 };
        fields.len() >= 3 && fields.iter().filter(|field| fit(field)).count() >= enough
    })
}

/// A spreadsheet's error values also start with `#`.
pub fn is_comment(line: &[u8]) -> bool {
    const ERRORS: [&str; 7] = ["#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#DIV/0!", "#VALUE!"];
    matches!(line, [b'%' | b'#', ..]) && !ERRORS.iter().any(|error| line.starts_with(error.as_bytes()))
}

fn looks_numeric(field: &str) -> bool {
    field.trim_start_matches(['-', '+']).starts_with(|c: char| c.is_ascii_digit())
        && field.bytes().all(|byte| byte.is_ascii_digit() || b"+-.,eE".contains(&byte))
}

fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split_inclusive(|byte| b"\r\n".contains(byte))
}

fn names_in(line: &str) -> Option<(u8, Vec<&str>)> {
    fields_that(line, |name| Column::named(name).is_some())
}

/// A title may hold numbers, such as a date. It is told from a row by column names below it, which it does not fit.
fn is_title(fields: &[&str], from_here: &[u8]) -> bool {
    let mut below = lines(from_here).filter(|line| !line.trim_ascii().is_empty()).skip(1).take(TITLE_LINES);
    let columns = below.find_map(|line| Some(names_in(String::from_utf8_lossy(line).trim())?.1.len()));
    columns.is_some_and(|count| {
        count != fields.len() || fields.iter().any(|field| field.parse::<f64>().is_err())
    })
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
        for piece in lines(start) {
            let line = String::from_utf8_lossy(piece);
            let line = line.trim_start_matches('\u{feff}').trim();
            if line.contains('\0') {
                return None;
            }
            let is_comment = is_comment(line.trim_start_matches('"').as_bytes());
            let numbers = fields_that(line, looks_numeric).filter(|(_, fields)| {
                !is_comment && (found.names.is_some() || !is_title(fields, &start[found.bytes..]))
            });
            if let Some((separator, fields)) = numbers {
                return Some(Self { separator, fields: Some(fields.len()), ..found });
            }
            if let Some((separator, names)) = names_in(line) {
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
    pub fn places(&self, content: Content) -> Result<Vec<(Column, usize)>, FormatError> {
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

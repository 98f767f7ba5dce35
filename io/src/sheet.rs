//! CSV as people save it: any usual separator, line end and case, with a title above the header.

use std::fmt::Display;

const SEPARATORS: [u8; 4] = *b",;\t|";

#[derive(Debug, thiserror::Error)]
pub enum SheetError {
    #[error(transparent)]
    Csv(#[from] csv::Error),
    #[error("the header has two columns named `{0}`")]
    TwoColumns(String),
    #[error("there is no row below the header")]
    Empty,
    #[error("line {line}: {fault}")]
    Row { line: usize, fault: String },
    #[error("{name} must be a whole number from 0, without separators, not {text:?}")]
    NotWhole { name: String, text: String },
}

/// A table whose header has been found.
pub struct Sheet {
    /// What follows the header.
    text: String,
    /// The lines up to there.
    above: usize,
    names: Vec<String>,
    separator: u8,
}

fn records(text: &str, separator: u8) -> csv::StringRecordsIntoIter<&[u8]> {
    let mut reader = csv::ReaderBuilder::new();
    reader
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .trim(csv::Trim::All)
        .from_reader(text.as_bytes())
        .into_records()
}

/// The header's names and separator, if this line is one. Titles above it are not.
fn header(line: &str, required: &[&str]) -> Option<(Vec<String>, u8)> {
    SEPARATORS.into_iter().find_map(|separator| {
        let names: Vec<String> =
            records(line, separator).next()?.ok()?.iter().map(str::to_lowercase).collect();
        required.iter().all(|wanted| names.iter().any(|name| name == wanted)).then_some((names, separator))
    })
}

/// A spreadsheet may write 3 as `3.0` or `3,0`. `3.000` could also be three thousand.
pub fn whole(name: &str, text: &str) -> Result<u64, SheetError> {
    let (digits, fraction) = text.split_once(['.', ',']).unwrap_or((text, ""));
    let plain = fraction.len() != 3 && fraction.bytes().all(|digit| digit == b'0');
    let exponent = || {
        text.parse::<f64>()
            .ok()
            .filter(|value| text.contains(['e', 'E']) && value.fract() == 0.0 && (0.0..1e15).contains(value))
    };
    let value = digits.parse().ok().filter(|_| plain).or_else(|| exponent().map(|value| value as u64));
    value.ok_or_else(|| SheetError::NotWhole { name: name.into(), text: text.into() })
}

/// A file's name, for a CSV file that we write. After `./` it names the same file, and no spreadsheet takes it for a
/// formula or a number.
pub fn inert(name: &str) -> String {
    let is_safe = name.starts_with(char::is_alphabetic) || name.starts_with(['/', '.']);
    format!("{}{name}", if is_safe { "" } else { "./" })
}

impl Sheet {
    /// None if no line near the top names all the `required` columns.
    pub fn new(text: &str, required: &[&str]) -> Option<Self> {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        let mut start = 0;
        let (above, (names, separator)) =
            (1..=100).zip(text.split_inclusive('\n')).find_map(|(above, line)| {
                start += line.len();
                Some((above, header(line, required)?))
            })?;
        Some(Self { text: text[start..].into(), above, names, separator })
    }

    pub fn column(&self, wanted: &str) -> Result<Option<usize>, SheetError> {
        if self.names.iter().filter(|name| *name == wanted).count() > 1 {
            return Err(SheetError::TwoColumns(wanted.into()));
        }
        Ok(self.names.iter().position(|name| name == wanted))
    }

    /// Visits each row that is not empty, and puts its line number before any error. There must be one.
    pub fn rows<E: Display>(&self, mut visit: impl FnMut(&Row) -> Result<(), E>) -> Result<(), SheetError> {
        let mut any = false;
        for record in records(&self.text, self.separator) {
            let row = Row(record?);
            if row.0.iter().all(str::is_empty) {
                continue;
            }
            any = true;
            let visited = match row.0.iter().skip(self.names.len()).all(str::is_empty) {
                true => visit(&row).map_err(|fault| fault.to_string()),
                false => Err("it has more values than the header has columns".into()),
            };
            visited.map_err(|fault| {
                let offset = row.0.position().map_or(0, |position| position.byte() as usize);
                let blank = self.text[offset..].bytes().take_while(|&byte| byte == b'\n').count();
                let line = self.above + 1 + self.text[..offset].matches('\n').count() + blank;
                SheetError::Row { line, fault }
            })?;
        }
        if any { Ok(()) } else { Err(SheetError::Empty) }
    }
}

pub struct Row(csv::StringRecord);

impl Row {
    /// Empty if there is no such column, or the row ends before it.
    pub fn field(&self, column: Option<usize>) -> &str {
        column.and_then(|column| self.0.get(column)).unwrap_or("")
    }
}

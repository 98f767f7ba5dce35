//! Lists of the diffuser's shifts, in micrometres.

use std::collections::BTreeMap;
use std::path::Path;

use goldeye_io::sheet::{Sheet, whole};
use goldeye_lab::{During, LabError, Result, refuse, require};

use crate::waves::Setup;

const MAX_SHIFTS: usize = 100_000;
const MAX_MIB: u64 = 64;
const MARKS: [char; 2] = ['.', ','];
const COLUMNS: [&str; 4] = ["shift_um", "shift um", "shift (um)", "shift"];

/// Numbers and ranges with commas between them: `0:100:5,1000` is 0, 5 and on to 100, and then 1000.
pub fn parse_list(text: &str) -> Result<Vec<f64>> {
    let mut shifts = Vec::new();
    for item in text.split(',') {
        let numbers: Vec<f64> = item.split(':').map(number).collect::<Result<_>>()?;
        let (from, steps, step) = match numbers[..] {
            [shift] => (shift, 0.0, 0.0),
            [from, to, step] if step != 0.0 && (to - from) / step >= 0.0 => (from, (to - from) / step, step),
            _ => refuse!(
                Invalid,
                "a range of shifts is FROM:TO:STEP, with a step that leads there, not {item:?}"
            ),
        };
        require!(
            Invalid,
            shifts.len() as f64 + steps < MAX_SHIFTS as f64,
            "the limit is {MAX_SHIFTS} shifts"
        );
        shifts.extend((0..=(steps + 1e-9) as usize).map(|index| from + index as f64 * step));
    }
    Ok(shifts)
}

fn number(text: &str) -> Result<f64> {
    let value = text.trim().parse().ok().filter(|value: &f64| value.is_finite());
    value.ok_or_else(|| LabError::Invalid(format!("a shift must be a number of micrometres, not {text:?}")))
}

/// A list, or else the shifts in the file of that name.
pub fn list_or_file(text: &str) -> Result<Vec<f64>> {
    let path = Path::new(text);
    if !path.is_file() {
        return parse_list(text).during(|| format!("{text} is neither a file nor a list of shifts"));
    }
    let read = || parse_file(&goldeye_io::text::read(path, MAX_MIB)?);
    read().during(|| format!("cannot read the shifts {text}"))
}

/// A table with a column of shifts, in the order of its column `frame` if it has one; or one shift a line.
fn parse_file(text: &str) -> Result<Vec<f64>> {
    let Some((name, sheet)) = COLUMNS.into_iter().find_map(|name| Some((name, Sheet::new(text, &[name])?)))
    else {
        // A spreadsheet may quote its one column, or end each line with a separator.
        let lines = text.trim_start_matches('\u{feff}').split(['\r', '\n']);
        let lines = lines
            .map(|line| line.trim().trim_end_matches([',', ';']).trim_matches('"'))
            .filter(|line| !line.is_empty());
        let decimal = lines.clone().find_map(decimal_mark);
        let shifts: Result<_> = lines.map(|line| cell(line, decimal)).collect();
        return shifts
            .during(|| "it needs a header with the column `shift_um`, or else one shift a line".into());
    };
    let shift = sheet.column(name)?;
    let frame = sheet.column("frame")?;
    let mut decimal = None;
    let mut shifts = BTreeMap::new();
    sheet.rows(|row| {
        decimal = decimal.or(decimal_mark(row.field(shift)));
        Ok::<_, LabError>(())
    })?;
    sheet.rows(|row| {
        let frame = if frame.is_some() { whole("frame", row.field(frame))? } else { shifts.len() as u64 };
        let earlier = shifts.insert(frame, cell(row.field(shift), decimal)?);
        require!(Invalid, earlier.is_none(), "frame {frame} is listed twice");
        Ok(())
    })?;
    Ok(shifts.into_values().collect())
}

/// The point or comma in a number, unless it could also separate thousands, as in `5,000`.
fn decimal_mark(text: &str) -> Option<char> {
    let mark = text.chars().find(|letter| MARKS.contains(letter))?;
    let (before, after) = text.trim().trim_start_matches(['-', '+']).split_once(mark)?;
    let thousands = (1..=3).contains(&before.len()) && !before.starts_with('0');
    (!thousands || after.len() != 3 || after.contains(['e', 'E'])).then_some(mark)
}

/// `decimal` is the mark that some number of the same file has shown to be the decimal one.
fn cell(text: &str, decimal: Option<char>) -> Result<f64> {
    let value = number(&text.replace(',', "."))?;
    require!(
        Invalid,
        !text.contains(MARKS) || decimal_mark(text).or(decimal).is_some_and(|mark| text.contains(mark)),
        "{text:?} may have a decimal mark or a thousands separator; write it with more or fewer decimals, or none"
    );
    Ok(value)
}

/// Fine steps over three grains for the curve's width, and then regions that do not overlap, for its tail.
pub fn sweep(setup: &Setup) -> Vec<f64> {
    let near = (0..=24).map(|step| f64::from(step) * setup.grain_um / 8.0);
    let apart_um = (setup.iris_mm * 1e3).max(4.0 * setup.grain_um);
    near.chain((1..=24).map(|step| f64::from(step) * apart_um)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_as_people_save_them_read_alike() {
        for text in [
            "0\n-2.5\n5000\n",
            "0.000\n-2.500\n5000.000\n",
            "\u{feff}0.000e+00\r\n\r\n-2,5\r\n5.0e3",
            "\"0\",\n\"-2.5\",\n5000;\n",
            "frame,shift_um\n0,0\n1,-2.5\n2,5000\n",
            "Run 3\r\n\r\nShift (um); Frame\r\n5000;3\r\n;\r\n0;1\r\n-2,5;2",
        ] {
            assert_eq!(parse_file(text).unwrap(), [0.0, -2.5, 5000.0], "{text:?}");
        }
        for (text, cause) in [
            ("frame;shift_um\n0;0\n1;5,000\n", "line 3: \"5,000\" may have"),
            ("frame,shift_um\n0,0\n0,5\n", "listed twice"),
            ("frame,shift_mm\n0,0\n", "needs a header"),
        ] {
            assert!(parse_file(text).unwrap_err().to_string().contains(cause), "{text:?}");
        }
    }

    #[test]
    fn lists_take_numbers_and_ranges() {
        assert_eq!(parse_list("0:10:5, -3,2:1:-0.5").unwrap(), [0.0, 5.0, 10.0, -3.0, 2.0, 1.5, 1.0]);
        assert_eq!(parse_list("0:0.3:0.1").unwrap().len(), 4);
        for text in ["", "1,,2", "nan", "0:10", "0:10:0", "0:10:-1", "0:1e300:1e-300"] {
            assert!(parse_list(text).is_err(), "{text}");
        }
    }
}

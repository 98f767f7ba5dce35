//! Metavision's `.bias` files: one `VALUE % NAME` on each line.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::Biases;

/// Real files are under 2 kB.
const MAX_BYTES: u64 = 1 << 16;

/// A `.bias` file that could not be read.
#[derive(Debug, thiserror::Error)]
#[error("cannot read biases from {}: {fault}", path.display())]
pub struct BiasFileError {
    path: PathBuf,
    fault: Fault,
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is over 64 KiB, so it is not a .bias file")]
    TooLarge,
    #[error(
        "line {0} is not `VALUE % NAME` with a whole value, as in `299 % bias_diff`; a title needs a % before it"
    )]
    Line(usize),
    #[error("line {0} gives {1} a second value; remove one")]
    Twice(usize, String),
    #[error("it has no line like `299 % bias_diff`")]
    Empty,
}

/// Reads a file. Blank lines, and lines that start with `%` or `#`, are skipped.
pub fn read(path: &Path) -> Result<Biases, BiasFileError> {
    let read = || {
        let mut bytes = Vec::new();
        if File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
            return Err(Fault::TooLarge);
        }
        parse(&encoding_rs::UTF_8.decode(&bytes).0)
    };
    read().map_err(|fault| BiasFileError { path: path.into(), fault })
}

/// The text of a file that holds `biases`.
pub fn to_text(biases: &Biases) -> String {
    biases.iter().map(|(name, value)| format!("{value:<4} % {name}\n")).collect()
}

fn parse(text: &str) -> Result<Biases, Fault> {
    let mut biases = Biases::new();
    let text = text.replace("\r\n", "\n").to_lowercase();
    for (number, line) in (1..).zip(text.split(['\n', '\r']).map(str::trim)) {
        if line.is_empty() || line.starts_with(['%', '#']) {
            continue;
        }
        let (name, value) = parse_line(line).ok_or(Fault::Line(number))?;
        if biases.insert(name.into(), value).is_some_and(|before| before != value) {
            return Err(Fault::Twice(number, name.into()));
        }
    }
    if biases.is_empty() { Err(Fault::Empty) } else { Ok(biases) }
}

/// Words after the name are a comment.
fn parse_line(line: &str) -> Option<(&str, i32)> {
    let (value, rest) = line.split_once('%')?;
    let value = value.trim_end();
    let value = value.strip_prefix("0x").map_or_else(|| value.parse(), |hex| i32::from_str_radix(hex, 16));
    Some((rest.split_whitespace().next()?, value.ok()?))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn files_as_people_save_them_give_the_same_biases() {
        let expected = Biases::from([("bias_diff".into(), 299), ("bias_fo".into(), -5)]);
        for text in [
            "299  % bias_diff\n-5   % bias_fo\n",
            "% gen 3.1\r\n299 % bias_diff\r\n\r\n-5 % bias_fo",
            "# lab 2\r  0x12B\t%\tBIAS_DIFF  \r-5%bias_fo slower\r299 % bias_diff",
        ] {
            assert_eq!(parse(text).unwrap(), expected, "{text:?}");
        }
    }

    #[test]
    fn what_windows_saves_is_read() {
        let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
        for bytes in [&b"\xEF\xBB\xBF7 % a"[..], b"% 5 \xB5s\r\n7 % a", b"\xFF\xFE7\0%\0a\0"] {
            std::fs::write(&path, bytes).unwrap();
            assert_eq!(read(&path).unwrap(), Biases::from([("a".into(), 7)]));
        }
    }

    #[test]
    fn a_faulty_line_is_named() {
        assert!(matches!(parse("1 % a\r\n2.5 % b"), Err(Fault::Line(2))));
        assert!(matches!(parse("bias_fo = 3"), Err(Fault::Line(1))));
        assert!(matches!(parse("1 %"), Err(Fault::Line(1))));
        assert!(matches!(parse("1 % a\n\n2 % a"), Err(Fault::Twice(3, _))));
        assert!(matches!(parse("% only a header\n"), Err(Fault::Empty)));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn what_is_written_is_read_back(biases in prop::collection::btree_map("[a-z_]{1,12}", any::<i32>(), 1..8)) {
            prop_assert_eq!(parse(&to_text(&biases)).unwrap(), biases);
        }

        #[test]
        fn any_text_is_refused_or_survives_a_round_trip(text in "([-0-9x]{0,12} ?%? ?\\PC{0,4}[\r\n]){0,4}") {
            if let Ok(biases) = parse(&text) {
                prop_assert_eq!(parse(&to_text(&biases)).unwrap(), biases);
            }
        }
    }
}

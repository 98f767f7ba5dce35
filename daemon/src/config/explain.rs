//! TOML's errors, in words that name the cause and the remedy.

use anyhow::anyhow;
use serde_json::Value;

/// serde's names for types, and ours.
const TYPES: [(&[&str], &str); 4] = [
    (&["u8", "u16", "u32", "u64", "i32", "i64"], "a whole number, without quotes"),
    (&["f64"], "a number, without quotes"),
    (&["a sequence"], "a list in square brackets"),
    (&["struct Region"], "{ x = .., y = .., width = .., height = .. }"),
];

/// toml's own report quotes the line, which could hold a token that someone put there.
fn at_line(text: &str, error: &toml::de::Error, cause: impl FnOnce(&str) -> Option<String>) -> anyhow::Error {
    let above = text.bytes().take(error.span().map_or(0, |span| span.start)).filter(|&b| b == b'\n').count();
    let cause = cause(text.lines().nth(above).unwrap_or_default());
    anyhow!("line {}: {}", above + 1, cause.as_deref().unwrap_or(error.message()))
}

/// For text that is not TOML.
pub fn syntax(text: &str, error: &toml::de::Error) -> anyhow::Error {
    at_line(text, error, |line| Some(format!("{}; {}", error.message(), habit(line)?)))
}

/// For TOML that is not a configuration. `defaults` has every valid key.
pub fn setting(text: &str, error: &toml::de::Error, defaults: &Value) -> anyhow::Error {
    at_line(text, error, |_| name_nearest(error.message(), defaults).or_else(|| name_type(error.message())))
}

/// The remedy for a habit from another format or from a word processor, if the line shows one.
fn habit(line: &str) -> Option<&'static str> {
    let line = line.split('#').next().unwrap_or_default().trim_matches([' ', '\t']);
    let value = line.split_once('=').map(|(_, value)| value.trim());
    let is_digits = |text: &str| text.trim_start_matches('-').parse::<u64>().is_ok();
    Some(match value {
        _ if line.contains(['\u{201c}', '\u{201d}', '\u{201e}', '\u{2018}', '\u{2019}']) => {
            "replace the curly quotes with straight ones"
        }
        _ if line.contains('\u{a0}') => "replace the no-break space with a plain one",
        _ if line.starts_with([';', '%', '/']) => "a comment starts with #",
        None if line.is_empty() || line.starts_with('[') => return None,
        None => "a setting is `key = value`, and a title needs a # before it",
        Some(value) if value.split_once(',').is_some_and(|(a, b)| is_digits(a) && is_digits(b)) => {
            "write a number with a decimal point and no comma"
        }
        Some(value) if value.contains('\\') => "put a value with a backslash in single quotes",
        Some(value) if value.ends_with([';', ',']) => "nothing may follow the value",
        Some(_) => return None,
    })
}

fn name_type(message: &str) -> Option<String> {
    let (found, expected) = message.strip_prefix("invalid type")?.rsplit_once(", expected ")?;
    let (_, plain) = TYPES.iter().find(|(names, _)| names.contains(&expected))?;
    Some(format!("invalid type{found}, expected {plain}"))
}

/// Rewrites serde's "unknown field `a`, expected one of `b`, `c`" to name the nearest valid key.
fn name_nearest(message: &str, defaults: &Value) -> Option<String> {
    let (unknown, expected) = message.strip_prefix("unknown field `")?.rsplit_once("`, expected")?;
    let siblings: Vec<_> = expected.split('`').skip(1).step_by(2).collect();
    let mut keys: Vec<_> = siblings.iter().map(|key| (key.to_string(), format!("`{key}`"))).collect();
    // The key may be a good one that stands in the wrong section.
    for (name, value) in defaults.as_object()? {
        match value.as_object() {
            Some(section) => {
                keys.extend(section.keys().map(|key| (key.clone(), format!("`{key}` in [{name}]"))))
            }
            None => keys.push((name.clone(), format!("`{name}`, above the first section"))),
        }
    }
    let distance = |key: &str| 1.0 - strsim::normalized_damerau_levenshtein(&unknown.to_lowercase(), key);
    let (_, nearest) = keys.iter().min_by(|a, b| distance(&a.0).total_cmp(&distance(&b.0)))?;
    Some(format!(
        "unknown key `{unknown}`; the nearest valid one is {nearest} (here: {})",
        siblings.join(", ")
    ))
}

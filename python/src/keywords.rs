//! Python's keywords as the commands' options: `thickness_mm=20` is `--thickness-mm 20`.

use std::ffi::OsString;

use clap::{Arg, ArgAction, Args, Command};
use goldeye_options::{FitArgs, RecipeArgs, ScoringArgs, SetArgs, SimulationArgs, TriggerArgs};
use pyo3::exceptions::{PyKeyError, PyTypeError};
use pyo3::prelude::*;

use crate::error::GoldeyeError;

#[derive(FromPyObject)]
enum Value {
    Flag(bool),
    Words(Vec<OsString>),
}

/// The arguments of one call.
#[derive(FromPyObject)]
pub struct Keywords {
    files: Vec<OsString>,
    named: Vec<(String, Value)>,
}

fn command<A: Args>() -> Command {
    // Python hands a model over by itself, but other options may ask for one.
    let base = Command::new("goldeye").arg(Arg::new("model").long("model").hide(true));
    let mut command = A::augment_args(base).no_binary_name(true).disable_help_flag(true);
    command.build();
    command
}

fn keyword(option: &Arg) -> Option<String> {
    Some(option.get_long()?.replace('-', "_"))
}

impl Keywords {
    pub fn parse<A: Args>(&self) -> PyResult<A> {
        let parsed = command::<A>().try_get_matches_from(self.words::<A>()?);
        parsed.and_then(|matches| A::from_arg_matches(&matches)).map_err(|error| {
            let text = error.to_string();
            let cause = text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
            GoldeyeError::new_err(respelt(&cause.split_whitespace().collect::<Vec<_>>().join(" ")))
        })
    }

    /// The same as a command line.
    pub fn words<A: Args>(&self) -> PyResult<Vec<OsString>> {
        let command = command::<A>();
        let mut words = self.files.clone();
        for (name, value) in &self.named {
            let is_named = |option: &&Arg| keyword(option).as_ref() == Some(name);
            let option = command.get_arguments().find(is_named).ok_or_else(|| unknown(name, &command))?;
            let long = format!("--{}", name.replace('_', "-"));
            let with = |value: &OsString| [format!("{long}=").into(), value.clone()].into_iter().collect();
            match (value, option.get_action()) {
                (Value::Flag(is_set), ArgAction::SetTrue) => {
                    words.extend(is_set.then(|| long.clone().into()))
                }
                (Value::Words(values), ArgAction::Append) => words.extend(values.iter().map(with)),
                (Value::Words(values), ArgAction::Set) => words.push(with(&values.join(",".as_ref()))),
                (Value::Flag(_), _) => {
                    return Err(PyTypeError::new_err(format!("`{name}` takes a value, not True or False")));
                }
                (Value::Words(_), _) => {
                    return Err(PyTypeError::new_err(format!("`{name}` takes True or False")));
                }
            }
        }
        Ok(words)
    }
}

fn unknown(name: &str, command: &Command) -> PyErr {
    let refusal = command.clone().try_get_matches_from([format!("--{}", name.replace('_', "-"))]).err();
    let like = refusal.as_ref().and_then(|error| error.get(clap::error::ContextKind::SuggestedArg));
    let hint = like.map_or("help() of the call lists them".into(), |like| format!("did you mean {like}?"));
    PyTypeError::new_err(format!("there is no option `{name}`; {}", respelt(&hint)))
}

/// A message with each `--an-option` spelt as its keyword. Commands in backticks, and the middles of words, stay.
pub fn respelt(text: &str) -> String {
    let mut pieces = text.split("--");
    let mut spelt = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let starts_a_word = spelt.is_empty() || spelt.ends_with([' ', '\'', '(']);
        let is_quoted = spelt.matches('`').count() % 2 == 1;
        let len =
            piece.find(|letter: char| !letter.is_ascii_lowercase() && letter != '-').unwrap_or(piece.len());
        let (name, rest) = piece.split_at(len);
        spelt += &match starts_a_word && !is_quoted && len > 0 {
            true => format!("`{}`{rest}", name.replace('-', "_")),
            false => format!("--{piece}"),
        };
    }
    spelt
}

/// Each keyword of a call, with its help.
#[pyfunction]
pub fn describe_options(call: &str) -> PyResult<Vec<(String, String)>> {
    let command = match call {
        "bin" => command::<RecipeArgs>(),
        "dataset" => command::<SetArgs>(),
        "run" => command::<TriggerArgs>(),
        "score" => command::<ScoringArgs>(),
        "simulate" => command::<SimulationArgs>(),
        "train" => command::<FitArgs>(),
        _ => return Err(PyKeyError::new_err(call.to_owned())),
    };
    let help = |option: &Arg| respelt(&option.get_help().map(ToString::to_string).unwrap_or_default());
    Ok(command
        .get_arguments()
        .filter(|option| !option.is_hide_set())
        .filter_map(|option| Some((keyword(option)?, help(option))))
        .collect())
}

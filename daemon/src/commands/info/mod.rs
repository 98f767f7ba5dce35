//! `goldeye info`: what a recording, a data set or a model holds.

mod learnt;
mod recording;

use anyhow::{Result, ensure};
use goldeye_lab::dataset::set;
use goldeye_lab::weights;
use serde_json::Value;

use crate::recording_args::RecordingArgs;
use crate::stdout;

/// Tells what a recording holds and what is wrong with it, or describes a data set or a model
///
/// Times are the sensor's, in microseconds, unshifted. Events outside the sensor count only as a defect.
#[derive(Debug, clap::Args)]
#[command(mut_arg("path", |path| path.help("A recording, - for standard input, a data set, a weights file or a built-in model")))]
pub struct Args {
    #[command(flatten)]
    recording: RecordingArgs,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// Each title with its lines. One without lines is left out.
type Sections = Vec<(&'static str, Vec<String>)>;

/// One file, for programs and for people.
struct Description {
    json: String,
    sections: Sections,
}

impl Description {
    fn new(json: &Value, sections: Sections) -> Self {
        Self { json: format!("{json:#}"), sections }
    }
}

pub fn run(args: Args) -> Result<()> {
    let RecordingArgs { path, triggers, sensor } = &args.recording;
    let is_set = set::is_set(path);
    let is_model = weights::is_weights(path) || (!path.exists() && weights::builtin(path).is_some());
    ensure!(
        !(is_set || is_model) || (triggers.is_none() && sensor.is_none()),
        "{} is not a recording; leave out --triggers and --sensor",
        path.display()
    );
    let Description { json, sections } = if is_set {
        learnt::data_set(path)?
    } else if is_model {
        learnt::model(path)?
    } else {
        recording::describe(&args.recording)?
    };
    let lines = sections.into_iter().flat_map(|(title, lines)| {
        let titles = [title].into_iter().chain(std::iter::repeat(""));
        titles.zip(lines).map(|(title, line)| format!("{title:<9} {}\n", line.replace(char::is_control, " ")))
    });
    stdout::print(&if args.json { json + "\n" } else { lines.collect() })
}

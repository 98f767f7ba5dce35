//! `goldeye eval`: a model's scores, operations and energy on labelled data.

use std::path::PathBuf;

use anyhow::Result;
use goldeye_lab::recording::short_name;
use goldeye_lab::scoring::{REPORT_PAGE, score};
use goldeye_lab::weights::{DEFAULT_MODEL, Weights};
use goldeye_options::ScoringArgs;

use crate::progress::{Stderr, say};
use crate::{stdout, threads};

/// Scores a model on labelled recordings or the virtual bench, and counts its operations and energy.
///
/// Every score has a confidence interval, and stands beside those of a blank image, the mean image and the
/// centroid of the events. With --out it also writes a report to look at.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// A .safetensors file or a built-in name
    #[arg(long, value_name = "MODEL", default_value = DEFAULT_MODEL)]
    model: PathBuf,
    /// Print JSON instead of tables
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    scoring: ScoringArgs,
}

pub fn run(args: Args) -> Result<()> {
    threads::start(args.scoring.data.threads)?;
    let model = Weights::load(&args.model)?.model;
    let options = args.scoring.options(model.card(), &short_name(&args.model))?;
    let summary = score(&model, &options, &Stderr)?;
    if let Some(report) = &options.report {
        say!("see {}", report.folder.join(REPORT_PAGE).display());
    }
    stdout::print(&if args.json { format!("{:#}\n", summary.json()) } else { summary.text() })
}

//! `goldeye eval`: a model's scores, operations and energy on labelled data.

use std::path::PathBuf;

use anyhow::Result;
use goldeye_lab::recording::short_name;
use goldeye_lab::scoring::{REPORT_PAGE, ReportOptions, ScoringOptions, score};
use goldeye_lab::weights::{DEFAULT_MODEL, Weights};
use goldeye_model::Engine;

use crate::data_args::DataArgs;
use crate::progress::{Stderr, say};
use crate::recipe_args::TriggerArgs;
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
    /// spike or candle
    #[arg(long, default_value_t)]
    engine: Engine,
    /// A folder for report.html, each of its figures as SVG, scores.csv (by target), steps.csv and scores.json
    #[arg(long, short, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Replace an earlier report
    #[arg(long, requires = "out")]
    force: bool,
    /// The images whose mean is the mean-image baseline, such as the training set [default: all of
    /// --targets, or of the data set]
    #[arg(long, value_name = "PATH")]
    mean_of: Option<PathBuf>,
    /// Fixes the bench's cameras, paths and noise
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// What a sensor pixel spans at the target [default: the bench's; the model's calibration; 0.5 for
    /// simulated recordings; otherwise errors are given in pixels only]
    #[arg(long, value_name = "MM")]
    mm_per_pixel: Option<f64>,
    /// Print JSON instead of tables
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    data: DataArgs,
    #[command(flatten)]
    trigger: TriggerArgs,
}

pub fn run(args: Args) -> Result<()> {
    threads::start(args.data.threads)?;
    let model = Weights::load(&args.model)?.model;
    let report =
        |folder| ReportOptions { folder, model_name: short_name(&args.model), overwrite: args.force };
    let options = ScoringOptions {
        data: args.data.options(Some(model.card()))?,
        trigger: args.trigger.changes(),
        engine: args.engine,
        mean_of: args.mean_of,
        seed: args.seed,
        mm_per_pixel: args.mm_per_pixel,
        report: args.out.clone().map(report),
    };
    let summary = score(&model, &options, &Stderr)?;
    if let Some(folder) = &args.out {
        say!("see {}", folder.join(REPORT_PAGE).display());
    }
    stdout::print(&if args.json { format!("{:#}\n", summary.json()) } else { summary.text() })
}

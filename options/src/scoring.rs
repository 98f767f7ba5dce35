//! The options of `goldeye eval`.

use std::path::PathBuf;

use goldeye_lab::Result;
use goldeye_lab::scoring::{ReportOptions, ScoringOptions};
use goldeye_model::{Card, Engine};

use crate::data::DataArgs;
use crate::recipe::TriggerArgs;

#[derive(Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub struct ScoringArgs {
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
    #[command(flatten)]
    pub data: DataArgs,
    #[command(flatten)]
    trigger: TriggerArgs,
}

impl ScoringArgs {
    /// The report calls the model by `name`.
    pub fn options(&self, model: &Card, name: &str) -> Result<ScoringOptions> {
        let report = |folder| ReportOptions { folder, model_name: name.into(), overwrite: self.force };
        Ok(ScoringOptions {
            data: self.data.options(Some(model))?,
            trigger: self.trigger.changes(),
            engine: self.engine,
            mean_of: self.mean_of.clone(),
            seed: self.seed,
            mm_per_pixel: self.mm_per_pixel,
            report: self.out.clone().map(report),
        })
    }
}

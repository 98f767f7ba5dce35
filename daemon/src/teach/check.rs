//! A model on a lesson's check targets: its report, its scores in short, and its first images.

use std::path::PathBuf;

use anyhow::Result;
use goldeye_io::progress::Progress;
use goldeye_lab::dataset::DataOptions;
use goldeye_lab::scoring::{Glimpse, Method, ReportOptions, ScoringOptions, score};
use goldeye_model::Model;
use goldeye_proto::{CheckScores, Example};
use goldeye_report::picture::grey;

pub struct Checked {
    pub scores: CheckScores,
    first: Vec<Glimpse>,
}

/// Writes the report into `folder`, where it calls the model `name`.
pub fn run(
    model: &Model,
    data: &DataOptions,
    folder: PathBuf,
    name: &str,
    progress: &dyn Progress,
) -> Result<Checked> {
    let report = Some(ReportOptions { folder, model_name: name.into(), overwrite: true });
    let summary =
        score(model, &ScoringOptions { data: data.clone(), report, ..ScoringOptions::default() }, progress)?;
    let mean = |method, key| summary.means.get(method, key).map(|interval| interval.mean);
    let scores = CheckScores {
        model: model.id().into(),
        targets: summary.evaluation.samples,
        iou: summary.evaluation.image.iou,
        iou_interval: summary.means.get(Method::Model, "iou").and_then(|interval| interval.ends),
        mean_image_iou: mean(Method::MeanImage, "iou").unwrap_or_default(),
        tile_ssim: summary.evaluation.image.tile_ssim,
        track_pixels: mean(Method::Model, "track_pixels"),
        warnings: summary.warnings(),
    };
    Ok(Checked { scores, first: summary.first })
}

/// Pairs the images by their segment, since one recipe may leave out a segment that the other keeps.
pub fn examples(taught: &Checked, running: Option<&Checked>) -> Vec<Example> {
    let example = |own: &Glimpse| {
        let other =
            running.and_then(|running| running.first.iter().find(|other| other.segment == own.segment));
        Example {
            truth: grey(&own.truth),
            taught: grey(&own.image),
            running: other.map(|other| grey(&other.image)),
        }
    };
    taught.first.iter().map(example).collect()
}

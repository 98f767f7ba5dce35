//! A trained model with its scores, in words and as JSON.

use goldeye_model::Model;
use goldeye_numerics::statistics::{Interval, Moments};
use goldeye_train::{HeldOutScores, Kept, Trained};
use serde_json::{Value, json};

use super::FitOptions;
use crate::bench_report::BenchReport;
use crate::error::{Result, require};

pub struct Fitted {
    pub model: Model,
    /// Those of `model`.
    pub scores: HeldOutScores,
    /// Those of every run, in order.
    pub runs: Vec<HeldOutScores>,
}

impl Fitted {
    pub(super) fn best_of(runs: Vec<Trained>, options: &FitOptions) -> Result<Self> {
        let all = runs.iter().map(|run| run.scores.clone()).collect();
        let best = runs.into_iter().max_by(|a, b| a.scores.merit().total_cmp(&b.scores.merit()));
        let Trained { model, scores } = best.expect("there is a run");
        require!(
            Poor,
            scores.beats_mean_image || options.allow_poor,
            "the model does not beat the mean image on the held-out targets: IoU {} against {:.3}, and MSE {:.4} \
             against {:.4}. Check that the labels name the right targets, or train longer or on more of them; \
             --allow-poor takes the model as it is",
            scores.iou.model,
            scores.iou.baseline,
            scores.mse.model.mean,
            scores.mse.baseline
        );
        Ok(Self { model: if options.half { model.halved()? } else { model }, scores, runs: all })
    }

    /// The scores with their count, intervals and baselines, and then a line for each thing that qualifies them.
    pub fn text(&self) -> String {
        let HeldOutScores { iou, track, samples, is_test, beats_mean_image, tuning, .. } = &self.scores;
        let mut text = format!(
            "{} targets in {samples} samples. IoU {}; the mean image has {:.3}.",
            iou.model.count, iou.model, iou.baseline
        );
        if let Some(track) = track {
            let error = track.model.times(self.region_pixels());
            let baseline = track.baseline * self.region_pixels();
            text +=
                &format!(" Track error in pixels {error:.2}; the middle of the region has {baseline:.2}.");
        }
        if !is_test {
            text += "\nThis is not a test: the model has learnt from these same targets, and would score less on new ones.";
        }
        if !beats_mean_image {
            text += "\nThe model does not beat the mean image, so its images show nothing of the target.";
        }
        if let Some(tuning) = tuning {
            let why = match tuning.gain.ends {
                Some(_) => "The held-out targets do not show more to be better",
                None => "The held-out targets are too few to tell whether more would be better",
            };
            let kept = match tuning.kept {
                Kept::Everything => String::new(),
                Kept::ParentsDecoder => {
                    format!(" It keeps the parent's decoder, and fits the rest to this bench. {why}.")
                }
                Kept::Parent => {
                    format!(" It keeps all of the parent's weights, with this bench's recipe. {why}.")
                }
            };
            text += &format!(
                "\nThe parent has IoU {:.3}, and this model gains {}.{kept}",
                tuning.parent_iou, tuning.gain
            );
        }
        if let Some(bench) = BenchReport::of(&self.model) {
            text += &format!("\n{}", bench.text());
        }
        text
    }

    pub fn json(&self) -> Value {
        let HeldOutScores { iou, track, samples, is_test, beats_mean_image, tuning, .. } = &self.scores;
        let pixels = self.region_pixels();
        let track_pixels = track.map(|track| {
            let runs = self.runs.iter().filter_map(|run| Some(run.track?.model.mean * pixels));
            score_json(runs.collect(), track.model.times(pixels), track.baseline * pixels)
        });
        let fine_tuning = tuning.map(|tuning| {
            json!({ "kept": tuning.kept, "parent_iou": tuning.parent_iou, "gain": tuning.gain.mean, "interval": tuning.gain.ends })
        });
        json!({
            "model": self.model.id(),
            "parameters": self.model.parameters(),
            "simulated": self.model.card().origin.simulated,
            "validation": {
                "targets": iou.model.count,
                "samples": samples,
                "test": is_test,
                "beats_mean_image": beats_mean_image,
                "iou": score_json(self.runs.iter().map(|run| run.iou.model.mean).collect(), iou.model, iou.baseline),
                "track_pixels": track_pixels,
            },
            "fine_tuning": fine_tuning,
            "bench": BenchReport::of(&self.model).map(|bench| bench.json()),
        })
    }

    fn region_pixels(&self) -> f64 {
        self.model.card().recipe.region.width.into()
    }
}

/// The mean and spread are over the runs, and the interval is that of the run that was kept.
fn score_json(runs: Vec<f64>, kept: Interval, baseline: f64) -> Value {
    let moments: Moments = runs.iter().copied().collect();
    json!({
        "mean": moments.mean(),
        "standard_deviation": moments.standard_deviation(),
        "runs": runs,
        "interval": kept.ends,
        "baseline": baseline,
    })
}

//! Scores as new objects would get them: means over distinct objects, each with its interval and its baseline.

use goldeye_model::Fingerprint;
use goldeye_numerics::score::{Likeness, Scorer};
use goldeye_numerics::statistics::{Interval, LEAST_COUNT, mean_over_targets};
use serde_json::{Value, json};

use crate::reconstructor::Reconstruction;

/// How one reconstruction did, and how the linear inverse and the mean image did in its place.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FrameScores {
    /// A distorted copy counts as its original.
    pub object: Fingerprint,
    pub model: Likeness,
    pub linear: Option<Likeness>,
    pub mean_image: Likeness,
}

impl FrameScores {
    pub fn new(
        scorer: &mut Scorer,
        made: &Reconstruction,
        mean_image: &[f32],
        truth: &[f32],
        object: Fingerprint,
    ) -> Self {
        Self {
            object,
            model: scorer.of(&made.image, truth),
            linear: made.linear.as_ref().map(|image| scorer.of(image, truth)),
            mean_image: scorer.of(mean_image, truth),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Score {
    pub model: Interval,
    /// None if the model has no linear inverse.
    pub linear: Option<f64>,
    pub mean_image: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct Scores {
    pub frames: usize,
    pub pcc: Score,
    pub ssim: Score,
    pub mse: Score,
    pub iou: Score,
    /// In MSE, for which no blind guess does better than the mean. None if the frames are too few to tell.
    pub beats_mean_image: Option<bool>,
}

/// Whether the whole interval shows a gain; for too few objects, the mean.
pub(crate) fn is_gain(gains: impl IntoIterator<Item = (Fingerprint, f64)>) -> bool {
    let gain = mean_over_targets(gains).interval();
    gain.is_positive().unwrap_or(gain.mean > 0.0)
}

impl Scores {
    pub(crate) fn of(frames: &[FrameScores]) -> Self {
        let score = |of: fn(&Likeness) -> f64| Score {
            model: mean_over_targets(frames.iter().map(|frame| (frame.object, of(&frame.model)))).interval(),
            linear: (frames.iter().map(|frame| Some((frame.object, of(&frame.linear?)))))
                .collect::<Option<Vec<_>>>()
                .map(|scores| mean_over_targets(scores).mean()),
            mean_image: mean_over_targets(frames.iter().map(|frame| (frame.object, of(&frame.mean_image))))
                .mean(),
        };
        let gains = frames.iter().map(|frame| (frame.object, frame.mean_image.mse - frame.model.mse));
        Self {
            frames: frames.len(),
            pcc: score(|likeness| likeness.pcc),
            ssim: score(|likeness| likeness.ssim),
            mse: score(|likeness| likeness.mse),
            iou: score(|likeness| likeness.iou),
            beats_mean_image: (frames.len() >= LEAST_COUNT).then(|| is_gain(gains)),
        }
    }

    /// The number of distinct objects.
    pub fn objects(&self) -> usize {
        self.pcc.model.count
    }

    pub(crate) fn likeness(&self, of: fn(&Score) -> f64) -> Likeness {
        Likeness { pcc: of(&self.pcc), ssim: of(&self.ssim), mse: of(&self.mse), iou: of(&self.iou) }
    }

    pub(crate) fn linear(&self) -> Option<Likeness> {
        self.mse.linear.map(|_| self.likeness(|score| score.linear.unwrap_or(0.0)))
    }

    pub fn json(&self) -> Value {
        let Self { pcc, ssim, mse, iou, .. } = self;
        json!({
            "objects": self.objects(),
            "scored_frames": self.frames,
            "model": self.likeness(|score| score.model.mean),
            "intervals": { "pcc": pcc.model.ends, "ssim": ssim.model.ends, "mse": mse.model.ends, "iou": iou.model.ends },
            "linear": self.linear(),
            "mean_image": self.likeness(|score| score.mean_image),
            "beats_mean_image": self.beats_mean_image,
        })
    }
}

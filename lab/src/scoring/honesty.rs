//! How well a model has judged its own images.

use goldeye_numerics::statistics::rank_correlation;
use goldeye_train::trust::{BAD_IOU, GOOD_IOU};
use serde::Serialize;

use super::scores::{Method, Scores};

/// Over the samples that have an expected IoU, but for the bad ones, which include those with no image.
#[derive(Serialize)]
pub struct Honesty {
    pub samples: usize,
    pub doubtful: usize,
    pub expected_iou: f64,
    pub mean_error: f64,
    pub rank_correlation: f64,
    pub bad: Marked,
    pub good: Marked,
    /// The expected and the true IoU of each.
    #[serde(skip)]
    pub pairs: Vec<(f64, f64)>,
}

/// Some images, and how many of them are doubtful or absent.
#[derive(Serialize)]
pub struct Marked {
    pub images: usize,
    pub marked: usize,
}

impl Honesty {
    /// None if no sample has an expected IoU.
    pub(super) fn of(scores: &Scores) -> Option<Self> {
        let all = || scores.notes.iter().zip(scores.column(Method::Model, "iou"));
        let pairs: Vec<(f64, f64)> =
            all().filter_map(|(note, iou)| Some((note.trust?.expected_iou.into(), iou))).collect();
        let marked = |is_of_kind: fn(f64) -> bool| {
            let notes = || all().filter(|&(_, iou)| is_of_kind(iou));
            let marked = notes().filter(|(note, _)| note.trust.is_none_or(|trust| trust.doubtful)).count();
            Marked { images: notes().count(), marked }
        };
        let mean = |term: fn(&(f64, f64)) -> f64| pairs.iter().map(term).sum::<f64>() / pairs.len() as f64;
        let honesty = Self {
            samples: pairs.len(),
            doubtful: all().filter(|(note, _)| note.trust.is_some_and(|trust| trust.doubtful)).count(),
            expected_iou: mean(|(expected, _)| *expected),
            mean_error: mean(|(expected, iou)| (expected - iou).abs()),
            rank_correlation: rank_correlation(&pairs),
            bad: marked(|iou| iou < BAD_IOU.into()),
            good: marked(|iou| iou > GOOD_IOU.into()),
            pairs,
        };
        (honesty.samples > 0).then_some(honesty)
    }

    pub fn text(&self) -> String {
        let Self { samples, doubtful, expected_iou, mean_error, rank_correlation, bad, good, .. } = self;
        format!(
            "Expected IoU: mean {expected_iou:.3}, off by {mean_error:.3} on average, with a rank correlation of \
             {rank_correlation:.2}. {doubtful} of {samples} images are doubtful. Doubtful or absent are {} of the {} under \
             {BAD_IOU} IoU, and {} of the {} over {GOOD_IOU}.",
            bad.marked, bad.images, good.marked, good.images
        )
    }
}

//! The paper's hybrid image loss, equation 12, with its gradient.

use goldeye_numerics::score::Ssim;
use goldeye_numerics::{TileFormat, sigmoid, sum_by, vectorised};

/// `BCE + ssim * (1 - SSIM) + iou * (1 - soft IoU)`.
pub(crate) struct ImageLoss {
    similarity: Ssim,
    ssim: f32,
    iou: f32,
}

impl ImageLoss {
    /// The soft IoU would drive greys to black or white, so a grey tile does without it.
    pub fn new(tile: TileFormat, ssim: f32, iou: f32) -> Self {
        Self { similarity: Ssim::of_tiles(tile.size), ssim, iou: if tile.is_grey() { 0.0 } else { iou } }
    }

    /// Returns the loss, and its gradient by the logits.
    pub fn of(&mut self, logits: &[f32], truth: &[f32]) -> (f32, Vec<f32>) {
        let mut image = logits.to_vec();
        let pixels = truth.len() as f32;
        vectorised!(image.iter_mut().for_each(|pixel| *pixel = sigmoid(*pixel)));
        let dot = |a: &[f32]| a.iter().zip(truth).map(|(a, b)| a * b).sum::<f32>();

        // softplus(l) = max(l, 0) - ln(max(p, 1 - p)), which is finite for any logit. Sixteen share a logarithm.
        let logs: f32 =
            image.chunks(16).map(|some| some.iter().map(|p| p.max(1.0 - p)).product::<f32>().ln()).sum();
        let entropy = (sum_by(logits, |logit| logit.max(0.0)) - logs - dot(logits)) / pixels;

        let map = self.similarity.map(&image, truth);
        let windows = map.similarity.len() as f32;
        let dissimilarity = sum_by(&map.similarity, |similarity| 1.0 - similarity) / windows;

        // The 1 keeps an empty target's loss and gradient finite.
        let both = dot(&image);
        let intersection = both + 1.0;
        let union = sum_by(&image, |p| p) + sum_by(truth, |t| t) - both + 1.0;

        let mut gradient = self.similarity.gradient(&map, &image, truth);
        let by_ssim = -self.ssim / windows;
        let by_overlap = -self.iou / union;
        let by_excess = self.iou * intersection / (union * union);
        for ((gradient, p), t) in gradient.iter_mut().zip(&image).zip(truth) {
            *gradient = (p - t) / pixels
                + p * (1.0 - p) * (by_ssim * *gradient + by_overlap * t + by_excess * (1.0 - t));
        }
        (entropy + self.ssim * dissimilarity + self.iou * (1.0 - intersection / union), gradient)
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn gradient_matches_finite_differences() {
        let mut rng = StdRng::seed_from_u64(5);
        let truth: Vec<f32> = (0..784).map(|pixel| f32::from((pixel / 28 + pixel % 28) % 9 < 3)).collect();
        let logits: Vec<f32> = (0..784).map(|_| rng.random_range(-3.0..2.0)).collect();
        for (ssim, iou) in [(0.0, 0.0), (20.0, 0.0), (0.0, 20.0)] {
            let mut loss = ImageLoss::new(TileFormat::default(), ssim, iou);
            let gradient = loss.of(&logits, &truth).1;
            for _ in 0..5 {
                let direction: Vec<f32> =
                    gradient.iter().map(|slope| rng.random_range(-0.5..1.0) * slope.signum()).collect();
                let mut at = |step: f32| {
                    loss.of(
                        &logits.iter().zip(&direction).map(|(l, d)| l + step * d).collect::<Vec<_>>(),
                        &truth,
                    )
                    .0
                };
                let measured = (at(0.02) - at(-0.02)) / 0.04;
                let derived = gradient.iter().zip(&direction).map(|(g, d)| g * d).sum::<f32>();
                assert!((measured / derived - 1.0).abs() < 5e-3, "{measured} {derived}");
            }
        }
    }

    #[test]
    fn saturated_logits_give_a_finite_loss() {
        let (loss, gradient) = ImageLoss::new(TileFormat::default(), 0.0, 0.0).of(&[1e4; 784], &[0.0; 784]);
        assert_eq!((loss, gradient[0]), (1e4, 1.0 / 784.0));
    }
}

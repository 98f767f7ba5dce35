//! How like its target an image is.

use serde::Serialize;

use crate::statistics::correlation;
use crate::{Separable, TILE, has_greys, side_of, vectorised};

/// The side of the scene, which is black with a usual tile in the middle. It grows and shrinks with the tile.
const SCENE: usize = 64;

const RADIUS: usize = 5;
const SIGMA: f32 = 1.5;
const C1: f32 = 0.01 * 0.01;
const C2: f32 = 0.03 * 0.03;

/// Structural similarity (Wang and others 2004) with an 11 x 11 Gaussian window, on an image with black around it.
pub struct Ssim {
    blur: Separable,
    adjoint: Separable,
}

/// The similarity in each window, and its derivatives by the window's means of `x`, `x^2` and `x * y`.
pub struct SsimMap {
    pub similarity: Vec<f32>,
    slopes: [Vec<f32>; 3],
}

impl Ssim {
    pub fn of_tiles(side: usize) -> Self {
        Self::sized([side; 2])
    }

    /// The map has each window that touches the image.
    fn sized(size: [usize; 2]) -> Self {
        let gaussian = |distance: usize| (-0.5 * (distance as f32 / SIGMA).powi(2)).exp();
        let total: f32 = (0..=2 * RADIUS).map(|tap| gaussian(tap.abs_diff(RADIUS))).sum();
        let blur = Separable::new(size, size.map(|side| side + 2 * RADIUS), |_, window, pixel| match window
            .abs_diff(pixel + RADIUS)
        {
            distance @ ..=RADIUS => gaussian(distance) / total,
            _ => 0.0,
        });
        Self { adjoint: blur.transposed(), blur }
    }

    pub fn map(&mut self, x: &[f32], y: &[f32]) -> SsimMap {
        let mut mean_of =
            |a: &[f32], b: &[f32]| self.blur.of(&a.iter().zip(b).map(|(a, b)| a * b).collect::<Vec<_>>());
        let mut xx = mean_of(x, x);
        let mut yy = mean_of(y, y);
        let mut xy = mean_of(x, y);
        let mut mean_x = self.blur.of(x);
        let mean_y = self.blur.of(y);
        // Each buffer of means is overwritten with a result.
        vectorised!(for (((mx, &my), xx), (yy, xy)) in
            mean_x.iter_mut().zip(&mean_y).zip(&mut xx).zip(yy.iter_mut().zip(&mut xy))
        {
            let a1 = 2.0 * *mx * my + C1;
            let a2 = 2.0 * (*xy - *mx * my) + C2;
            let squares = *mx * *mx + my * my;
            let over_b1 = (squares + C1).recip();
            let over_b2 = (*xx + *yy - squares + C2).recip();
            let similarity = a1 * a2 * over_b1 * over_b2;
            *mx = 2.0 * my * (a2 - a1) * over_b1 * over_b2 - 2.0 * *mx * similarity * (over_b1 - over_b2);
            (*xx, *xy, *yy) = (-similarity * over_b2, 2.0 * a1 * over_b1 * over_b2, similarity);
        });
        SsimMap { similarity: yy, slopes: [mean_x, xx, xy] }
    }

    /// The gradient of the sum of the map, by `x`.
    pub fn gradient(&mut self, map: &SsimMap, x: &[f32], y: &[f32]) -> Vec<f32> {
        let [mut gradient, by_xx, by_xy] = map.slopes.each_ref().map(|slope| self.adjoint.of(slope));
        for (((gradient, by_xx), by_xy), (x, y)) in
            gradient.iter_mut().zip(by_xx).zip(by_xy).zip(x.iter().zip(y))
        {
            *gradient += 2.0 * x * by_xx + y * by_xy;
        }
        gradient
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct ImageScores {
    /// With the tile in the scene. Black alone scores about 0.84 on digits.
    pub scene_ssim: f64,
    pub scene_mse: f64,
    pub tile_ssim: f64,
    pub tile_mse: f64,
    /// As [`tile_iou`] gives it.
    pub iou: f64,
    /// Pearson's correlation; 0 if either image is flat.
    pub pcc: f64,
}

impl ImageScores {
    pub fn mean(all: &[Self]) -> Self {
        let mean = |field: fn(&Self) -> f64| all.iter().map(field).sum::<f64>() / all.len() as f64;
        Self {
            scene_ssim: mean(|scores| scores.scene_ssim),
            scene_mse: mean(|scores| scores.scene_mse),
            tile_ssim: mean(|scores| scores.tile_ssim),
            tile_mse: mean(|scores| scores.tile_mse),
            iou: mean(|scores| scores.iou),
            pcc: mean(|scores| scores.pcc),
        }
    }
}

/// Intersection over union of the pixels at 0.5 or more.
pub fn iou(image: &[f32], truth: &[f32]) -> f64 {
    let count = |rule: fn(bool, bool) -> bool| {
        image.iter().zip(truth).filter(|(a, b)| rule(**a >= 0.5, **b >= 0.5)).count()
    };
    match count(|a, b| a | b) {
        0 => 1.0,
        union => count(|a, b| a & b) as f64 / union as f64,
    }
}

/// The [`iou`] with a black-and-white truth. No threshold suits a grey one, so with that it is
/// `sum of min(image, truth) / sum of max(image, truth)`.
pub fn tile_iou(image: &[f32], truth: &[f32]) -> f64 {
    if has_greys(truth) {
        pair_mean(image, truth, f64::min) / pair_mean(image, truth, f64::max)
    } else {
        iou(image, truth)
    }
}

fn pair_mean(image: &[f32], truth: &[f32], term: impl Fn(f64, f64) -> f64) -> f64 {
    image.iter().zip(truth).map(|(&a, &b)| term(a.into(), b.into())).sum::<f64>() / image.len() as f64
}

/// Pearson's correlation of two images of one size; 0 if either is flat.
pub fn pcc(image: &[f32], truth: &[f32]) -> f64 {
    correlation(image.iter().zip(truth).map(|(&a, &b)| (a.into(), b.into())))
}

/// The scores of an image of any size, as in `ImageScores`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Likeness {
    pub pcc: f64,
    pub ssim: f64,
    pub mse: f64,
    pub iou: f64,
}

impl Likeness {
    pub fn mean(all: &[Self]) -> Self {
        let mean = |field: fn(&Self) -> f64| all.iter().map(field).sum::<f64>() / all.len() as f64;
        Self {
            pcc: mean(|one| one.pcc),
            ssim: mean(|one| one.ssim),
            mse: mean(|one| one.mse),
            iou: mean(|one| one.iou),
        }
    }
}

/// Scores images of one size, in 0..1.
pub struct Scorer {
    size: [usize; 2],
    ssim: Ssim,
}

fn dissimilarity(windows: &[f32]) -> f64 {
    windows.iter().map(|&similarity| 1.0 - f64::from(similarity)).sum()
}

impl Scorer {
    /// `size` is `[height, width]`.
    pub fn new(size: [usize; 2]) -> Self {
        Self { size, ssim: Ssim::sized(size) }
    }

    pub fn of(&mut self, image: &[f32], truth: &[f32]) -> Likeness {
        self.with_map(image, truth).0
    }

    fn with_map(&mut self, image: &[f32], truth: &[f32]) -> (Likeness, Vec<f32>) {
        let map = self.ssim.map(image, truth).similarity;
        // Only windows that lie wholly inside count, as in scikit-image; if none does, the middle one.
        let [rows, columns] = self.size.map(|side| {
            if side > 2 * RADIUS { 2 * RADIUS..side } else { RADIUS + side / 2..RADIUS + side / 2 + 1 }
        });
        let windows = rows.len() * columns.len();
        let row_len = self.size[1] + 2 * RADIUS;
        let inside: f64 = rows.map(|y| dissimilarity(&map[y * row_len..][columns.clone()])).sum();
        let ssim = 1.0 - inside / windows as f64;
        let mse = pair_mean(image, truth, |a, b| (a - b).powi(2));
        (Likeness { pcc: pcc(image, truth), ssim, mse, iou: iou(image, truth) }, map)
    }
}

/// Scores one tile against its truth. Both are of one size, in 0..1.
pub fn image_scores(image: &[f32], truth: &[f32]) -> ImageScores {
    let side = side_of(truth);
    let scene = (side * SCENE + TILE / 2) / TILE;
    let (Likeness { pcc, ssim, mse, .. }, map) = Scorer::new([side; 2]).with_map(image, truth);
    ImageScores {
        scene_ssim: 1.0 - dissimilarity(&map) / (scene - 2 * RADIUS).pow(2) as f64,
        scene_mse: mse * truth.len() as f64 / (scene * scene) as f64,
        tile_ssim: ssim,
        tile_mse: mse,
        iou: tile_iou(image, truth),
        pcc,
    }
}

/// Distances from the true centre, as shares of the region.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TrackScores {
    pub track: f64,
    /// After taking away the segment's mean offset.
    pub motion: f64,
}

/// Scores one segment's track.
pub fn track_scores(track: &[[f32; 2]], truth: &[[f32; 2]]) -> TrackScores {
    let errors = || track.iter().zip(truth).map(|(a, b)| [0, 1].map(|axis| f64::from(a[axis] - b[axis])));
    let steps = errors().count().max(1) as f64;
    let offset = [0, 1].map(|axis| errors().map(|error| error[axis]).sum::<f64>() / steps);
    let distance =
        |[x, y]: [f64; 2]| errors().map(|error| (error[0] - x).hypot(error[1] - y)).sum::<f64>() / steps;
    TrackScores { track: distance([0.0; 2]), motion: distance(offset) }
}

//! How far to trust one image, from its segment alone.
//!
//! ```text
//! logit(expected IoU) = w0 + w1 logit(own IoU) - w2 ln+(misfit) - w3 ln+(unrest)
//! ```
//!
//! The own IoU is what the network's soft edges promise. The misfit is how far the light is from that of the image put
//! back through the bench, and the unrest how far the segment's two halves differ. Both are 1 at the most that is
//! usual, and `ln+` is 0 below that.

mod deblur;

use goldeye_numerics::{Separable, add_scaled, dot, sigmoid, sum_by};
use serde::{Deserialize, Serialize};
use serde_json::json;

pub use self::deblur::Deblur;
use crate::drift::length;
use crate::error::{Result, require};
use crate::front_end::bench::{Canvas, Light, Renderer};
use crate::front_end::{Offset, Sighting, check_numbers};
use crate::net::Shape;

/// The light is compared in this many cosines along each axis of the window. Finer ones are mostly the pixels' noise.
const COSINES: usize = 8;
pub const MODES: usize = COSINES * COSINES;
pub const TERMS: usize = 4;
/// At this unrest the frames show no one rigid target, so no image of them is right. Noise alone seldom reaches half of it.
const RESTLESS: f32 = 3.0;

/// The verdict on one image.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Trust {
    /// The IoU that images like this one have with their targets, on average.
    pub expected_iou: f32,
    pub doubtful: bool,
}

/// What training has learnt of when a model's images are right.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TrustRecord {
    pub weights: [f32; TERMS],
    /// An image with a lower expected IoU is doubtful.
    pub doubtful_below: f32,
    /// None if no model of the light explains the bench, which leaves only the own IoU.
    pub comparison: Option<Comparison>,
}

/// How the light of an image is worked out, and how far the real light usually is from it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Comparison {
    pub optics: Optics,
    /// `misfit = |whitening * (residual - mean_residual)|`. Row `i` of the whitening has `i + 1` entries.
    pub mean_residual: Vec<f32>,
    pub whitening: Vec<Vec<f32>>,
    /// The length of the unrest that counts as 1.
    pub usual_unrest: f32,
}

/// The way from a tile to the stabilised image.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Optics {
    pub light: Light,
    /// Where the tile lies in the image.
    pub place: Offset,
    /// The white noise in a cell's level that would be as strong as the real errors in most modes.
    pub noise: f32,
}

/// What an image is judged by.
#[derive(Clone, Copy, Debug)]
pub struct Clues {
    pub own_iou: f32,
    /// The measured levels less those of the image.
    pub residual: [f32; MODES],
    pub unrest: f32,
}

impl Clues {
    /// Those that need no light. If each pixel is lit with the chance that the image gives it, the own IoU is the
    /// mean intersection over the mean union.
    pub fn of_image(image: &[f32]) -> Self {
        let intersection = sum_by(image, |chance| if chance >= 0.5 { chance } else { 0.0 });
        let union = sum_by(image, |chance| if chance >= 0.5 { 1.0 } else { chance });
        Self { own_iou: (intersection + 0.5) / (union + 1.0), residual: [0.0; MODES], unrest: 0.0 }
    }
}

impl Comparison {
    pub fn misfit(&self, clues: &Clues) -> f32 {
        let mut deviation = clues.residual;
        add_scaled(&mut deviation, &self.mean_residual, -1.0);
        length(self.whitening.iter().map(|row| dot(row, &deviation[..row.len()])))
    }
}

impl TrustRecord {
    /// What the weights multiply.
    pub fn terms(&self, clues: &Clues) -> [f32; TERMS] {
        let [misfit, unrest] = self.comparison.as_ref().map_or([0.0; 2], |comparison| {
            [comparison.misfit(clues), clues.unrest / comparison.usual_unrest]
        });
        [1.0, (clues.own_iou / (1.0 - clues.own_iou)).ln(), -misfit.max(1.0).ln(), -unrest.max(1.0).ln()]
    }

    pub fn judge(&self, clues: &Clues) -> Trust {
        let expected_iou = sigmoid(dot(&self.weights, &self.terms(clues)));
        let is_restless = self
            .comparison
            .as_ref()
            .is_some_and(|comparison| clues.unrest > RESTLESS * comparison.usual_unrest);
        Trust { expected_iou, doubtful: is_restless || expected_iou < self.doubtful_below }
    }

    pub(crate) fn check(&self) -> Result<()> {
        check_numbers("trust.weights", &json!(self.weights), &(-100.0..=100.0))?;
        check_numbers("trust.doubtful_below", &json!(self.doubtful_below), &(0.0..=1.0))?;
        let Some(comparison) = &self.comparison else { return Ok(()) };
        let Comparison { optics, mean_residual, whitening, usual_unrest } = comparison;
        check_numbers("trust.comparison", &json!(comparison), &(-1e6..=1e6))?;
        require!(
            mean_residual.len() == MODES && whitening.iter().map(Vec::len).eq(1..=MODES),
            "the misfit takes {MODES} modes"
        );
        require!(optics.noise >= 1e-6 && *usual_unrest >= 1e-6, "the noise and the unrest must be above 0");
        optics.light.check()
    }
}

/// That of a usual `pursuit` decoder, which a fit sets out from.
impl Default for TrustRecord {
    fn default() -> Self {
        Self { weights: [-0.1, 0.85, 0.9, 0.3], doubtful_below: 0.58, comparison: None }
    }
}

/// Puts images back through the bench. It allocates nothing after `new`.
pub struct Comparer {
    renderer: Renderer,
    canvas: Canvas,
    place: Offset,
    to_modes: Separable,
    levels: Vec<f32>,
}

/// Cosine `mode` at one of `count` points. They are orthonormal.
fn cosine(mode: usize, point: usize, count: usize) -> f32 {
    let phase = std::f32::consts::PI * mode as f32 * (point as f32 + 0.5) / count as f32;
    phase.cos() * (if mode == 0 { 1.0 } else { 2.0 } / count as f32).sqrt()
}

impl Comparer {
    pub fn new(light: &Light, place: Offset, window: Shape, tile_size: usize) -> Self {
        let renderer = Renderer::new(light, window, tile_size);
        let sides = [window.height, window.width];
        Self {
            canvas: renderer.canvas(),
            renderer,
            place,
            to_modes: Separable::new(sides, [COSINES; 2], |axis, mode, cell| cosine(mode, cell, sides[axis])),
            levels: vec![0.0; window.len()],
        }
    }

    pub fn modes(&mut self, window: &[f32]) -> [f32; MODES] {
        let mut modes = [0.0; MODES];
        self.to_modes.apply(window, &mut modes);
        modes
    }

    pub fn clues(&mut self, image: &[f32], sighting: &Sighting) -> Clues {
        self.renderer.level(&mut self.canvas, image, self.place, &mut self.levels);
        self.levels.iter_mut().zip(&sighting.window).for_each(|(level, measured)| *level = measured - *level);
        let mut clues = Clues { unrest: length(self.modes(&sighting.unrest)), ..Clues::of_image(image) };
        self.to_modes.apply(&self.levels, &mut clues.residual);
        clues
    }
}

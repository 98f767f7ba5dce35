//! Turns a trained decoder to face another bench.
//!
//! A camera may see the display mirrored, turned and scaled, and through a thicker slab. Learning that by gradient
//! would undo what the decoder knows of the targets. It is a linear map of the stabilised image, so it can go into the
//! projection instead: the search keeps the map under which the decoder, as it is, draws the best images.

use std::f32::consts::TAU;

use goldeye_model::Stepper;
use goldeye_model::front_end::{Projection, cubic_taps};
use goldeye_model::net::Shape;
use goldeye_numerics::score::tile_iou;
use goldeye_numerics::{add_scaled, sigmoid};

use crate::error::Result;

const TURNS: usize = 18;
/// The first steps of the search in turn, size, gain and sharpening, and how often they are halved.
const STEPS: [f32; 4] = [0.12, 0.12, 0.2, 1.0];
const HALVINGS: usize = 3;
const MOST_MOVES: usize = 8;
/// The projection stays as it is unless the IoU gains this much.
const LEAST_GAIN: f64 = 0.01;
const DECODER_STEPS: usize = 4;

#[derive(Clone, Copy, Default)]
struct Pose {
    mirrored: bool,
    /// The turn in radians, the logarithms of the size and of the gain, and the multiple of the Laplacian to subtract.
    terms: [f32; 4],
}

/// The basis that gives of a window what `basis` would give of the window brought back from its pose.
fn posed(
    basis: &[f32],
    window: Shape,
    Pose { mirrored, terms: [turn, size, gain, sharpening] }: Pose,
) -> Vec<f32> {
    let Shape { width, height, .. } = window;
    let len = basis.len() / window.len();
    let mut sharpened: Vec<f32> = basis.to_vec();
    for cell in (1..height - 1).flat_map(|y| (1..width - 1).map(move |x| y * width + x)) {
        for (other, weight) in
            [(cell, 4.0), (cell - 1, -1.0), (cell + 1, -1.0), (cell - width, -1.0), (cell + width, -1.0)]
        {
            add_scaled(&mut sharpened[other * len..][..len], &basis[cell * len..], sharpening * weight);
        }
    }
    let (sin, cos) = turn.sin_cos();
    let middle = [width, height].map(|side| (side - 1) as f32 / 2.0);
    let mut out = vec![0.0; basis.len()];
    for (cell, row) in sharpened.chunks_exact(len).enumerate() {
        let x = (cell % width) as f32 - middle[0];
        let y = (cell / width) as f32 - middle[1];
        let x = if mirrored { -x } else { x };
        let (left, across) = cubic_taps(middle[0] + size.exp() * (cos * x - sin * y));
        let (top, down) = cubic_taps(middle[1] + size.exp() * (sin * x + cos * y));
        let inside = |at: isize, side: usize| at.clamp(0, side as isize - 1) as usize;
        for ((y, down), (x, across)) in
            (top..).zip(down).flat_map(|y| (left..).zip(across).map(move |x| (y, x)))
        {
            let source = inside(y, height) * width + inside(x, width);
            add_scaled(&mut out[source * len..][..len], row, gain.exp() * down * across);
        }
    }
    out
}

/// Changes `basis` for the best pose of these windows, each of which comes with its tile. `mean` is theirs, and
/// gives way to the one that the decoder was trained with if no pose is clearly better than that.
pub(super) fn face(
    decoder: &mut dyn Stepper,
    examples: &[(Vec<f32>, Vec<f32>)],
    (window, inherited_mean): (Shape, &[f32]),
    mean: &mut [f32],
    basis: &mut [f32],
) -> Result<()> {
    let mut logits = vec![0.0; examples.first().map_or(0, |(_, tile)| tile.len())];
    let mut score_with = |mean: &[f32], pose: Pose| -> Result<(f64, Pose)> {
        let mut projection = Projection::new(mean, &posed(basis, window, pose));
        let mut sum = 0.0;
        for (window, tile) in examples {
            let features = projection.of(window);
            decoder.reset();
            (0..DECODER_STEPS).try_for_each(|_| decoder.step(0, features, &mut logits))?;
            logits.iter_mut().for_each(|logit| *logit = sigmoid(*logit));
            sum += tile_iou(&logits, tile);
        }
        Ok((sum / examples.len() as f64, pose))
    };
    let unchanged = score_with(inherited_mean, Pose::default())?.0;
    let mut score = |pose| score_with(mean, pose);
    let mut best = score(Pose::default())?;
    for turn in 1..2 * TURNS {
        let terms = [TAU * turn as f32 / TURNS as f32, 0.0, 0.0, 0.0];
        best = std::cmp::max_by(score(Pose { mirrored: turn >= TURNS, terms })?, best, |a, b| {
            a.0.total_cmp(&b.0)
        });
    }
    for halvings in 0..HALVINGS {
        for (term, sign) in (0..STEPS.len()).flat_map(|term| [(term, 1.0), (term, -1.0)]) {
            for _ in 0..MOST_MOVES {
                let mut pose = best.1;
                pose.terms[term] += sign * STEPS[term] / (1 << halvings) as f32;
                match score(pose)? {
                    tried if tried.0 > best.0 => best = tried,
                    _ => break,
                }
            }
        }
    }
    if best.0 > unchanged + LEAST_GAIN {
        basis.copy_from_slice(&posed(basis, window, best.1));
    } else {
        mean.copy_from_slice(inherited_mean);
    }
    Ok(())
}

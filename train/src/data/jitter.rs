//! More samples from few, by moving the events and their target together.

use std::f32::consts::PI;

use goldeye_model::Card;
use goldeye_model::front_end::Linear;
use goldeye_numerics::{TILE, has_greys, mix_seeds, side_of};
use rand::prelude::*;

use super::{Sample, Samples};
use crate::error::Result;

/// The largest changes at a strength of 1, in the pixels of a usual tile.
const SHIFT_PIXELS: f32 = 2.0;
const TURN_RAD: f32 = 0.2;
const STRETCH: f32 = 0.12;
const RESHAPING_STRENGTH: f32 = 1.5;
const BEND_PIXELS: f32 = 1.2;
const BEND_RAD_PER_PIXEL: f32 = 0.25;
/// Of the level at which an interpolated pixel counts as lit.
const THICKENING: f32 = 0.25;

/// A simulation has new noise and a new path for every draw, so its targets need less change.
const SIMULATED_SHARE: f32 = 0.6;

/// Draw 0 is the sample itself; each other draw is shifted, turned and stretched about the middle. It is for
/// samples without positions, whose target is central.
pub struct Jittered<'a> {
    samples: &'a dyn Samples,
    grid: [usize; 2],
    cells_per_pixel: f32,
    strength: f32,
    seed: u64,
}

impl<'a> Jittered<'a> {
    pub fn new(samples: &'a dyn Samples, card: &Card, strength: f32, seed: u64) -> Self {
        let grid = [card.recipe.grid.width, card.recipe.grid.height].map(usize::from);
        Self { samples, grid, cells_per_pixel: card.tile_span * grid[0] as f32 / TILE as f32, strength, seed }
    }
}

/// The four pixels around a point, each with its weight. Those outside have none.
fn bilinear_taps(point: [f32; 2], size: [usize; 2]) -> [(usize, f32); 4] {
    let [xs, ys] = [0, 1].map(|axis| {
        let at = point[axis];
        [at.floor(), at.floor() + 1.0].map(|cell| match (0.0..size[axis] as f32).contains(&cell) {
            true => (cell as usize, 1.0 - (at - cell).abs()),
            false => (0, 0.0),
        })
    });
    [0, 1, 2, 3]
        .map(|corner| (ys[corner / 2].0 * size[0] + xs[corner % 2].0, ys[corner / 2].1 * xs[corner % 2].1))
}

/// Resamples each frame at `matrix * (position - middle) + middle + shift`, with zeros outside.
fn warp<const CHANNELS: usize>(
    frames: &[f32],
    size: [usize; 2],
    matrix: [[f32; 2]; 2],
    shift: [f32; 2],
) -> Vec<f32> {
    let middle = size.map(|side| (side - 1) as f32 / 2.0);
    let pixels = size[0] * size[1];
    let taps = (0..pixels).map(|pixel| {
        let x = (pixel % size[0]) as f32 - middle[0];
        let y = (pixel / size[0]) as f32 - middle[1];
        bilinear_taps(
            [0, 1].map(|axis| matrix[axis][0] * x + matrix[axis][1] * y + middle[axis] + shift[axis]),
            size,
        )
    });
    let (taps, mut out): (Vec<_>, Vec<[f32; CHANNELS]>) =
        (taps.collect(), Vec::with_capacity(frames.len() / CHANNELS));
    for frame in frames.as_chunks::<CHANNELS>().0.chunks_exact(pixels) {
        out.extend(taps.iter().map(|taps| {
            std::array::from_fn(|channel| taps.iter().map(|&(at, weight)| weight * frame[at][channel]).sum())
        }));
    }
    out.into_flattened()
}

/// A random turn, shear and stretch, and a shift in pixels.
fn distortion(strength: f32, seed: u64) -> ([[f32; 2]; 2], [f32; 2]) {
    let mut rng = StdRng::seed_from_u64(seed);
    let mut up_to = |most: f32| most * strength * rng.random_range(-1.0..1.0);
    let (sin, cos) = up_to(TURN_RAD).sin_cos();
    let shear = up_to(STRETCH);
    let across = up_to(STRETCH).exp();
    let down = up_to(STRETCH).exp();
    (
        [[cos * across, shear - sin * down], [sin * across, cos * down]],
        [up_to(SHIFT_PIXELS), up_to(SHIFT_PIXELS)],
    )
}

/// A tile's pixels to each of a usual one's.
fn fineness(tile: &[f32]) -> f32 {
    side_of(tile) as f32 / TILE as f32
}

/// Makes a resampled tile black and white again, if the `original` was.
fn like(original: &[f32], mut resampled: Vec<f32>, threshold: f32) -> Vec<f32> {
    if !has_greys(original) {
        resampled.iter_mut().for_each(|pixel| *pixel = f32::from(*pixel >= threshold));
    }
    resampled
}

fn warp_tile(tile: &[f32], matrix: [[f32; 2]; 2], shift: [f32; 2]) -> Vec<f32> {
    like(tile, warp::<1>(tile, [side_of(tile); 2], matrix, shift), 0.5)
}

/// The tile turned about its middle, and moved by so many of a usual tile's pixels.
pub(crate) fn posed(tile: &[f32], turn_rad: f32, shift: [f32; 2]) -> Vec<f32> {
    let (sin, cos) = turn_rad.sin_cos();
    warp_tile(tile, [[cos, -sin], [sin, cos]], shift.map(|pixels| pixels * fineness(tile)))
}

/// The tile as a camera has it whose steps `turn` takes to the tile's.
pub(crate) fn turned(tile: &[f32], turn: Linear) -> Vec<f32> {
    warp::<1>(tile, [side_of(tile); 2], [[turn.of_x.x, turn.of_y.x], [turn.of_x.y, turn.of_y.y]], [0.0; 2])
}

/// Another target like this one, for a simulation to show: turned and stretched about its centre of mass. It is also
/// shifted unless it `moves`, since a track is read from that centre.
pub fn distorted(tile: &[f32], strength: f32, moves: bool, seed: u64) -> Vec<f32> {
    let (matrix, shift) = distortion(SIMULATED_SHARE * strength, seed);
    let mass = tile.iter().sum::<f32>().max(1e-9);
    let size = side_of(tile);
    let moment = |at: &dyn Fn(usize) -> usize| {
        let lever = |pixel: usize| at(pixel) as f32 - (size - 1) as f32 / 2.0;
        tile.iter().enumerate().map(|(pixel, lit)| lit * lever(pixel)).sum::<f32>() / mass
    };
    let [x, y] = [moment(&|pixel| pixel % size), moment(&|pixel| pixel / size)];
    let shifted = if moves { 0.0 } else { 0.5 * fineness(tile) };
    let pivot = |axis: usize| [x, y][axis] - matrix[axis][0] * x - matrix[axis][1] * y;
    warp_tile(tile, matrix, [0, 1].map(|axis| pivot(axis) + shifted * shift[axis]))
}

/// A `distorted` target that is also bent, and drawn thicker or thinner.
pub(crate) fn reshaped(tile: &[f32], moves: bool, rng: &mut StdRng) -> Vec<f32> {
    let side = side_of(tile);
    let fineness = fineness(tile);
    let mut wave = || {
        let mut up_to = |most: f32| rng.random_range(-most..=most);
        let rad_per_pixel = BEND_RAD_PER_PIXEL / fineness;
        [up_to(BEND_PIXELS * fineness), up_to(rad_per_pixel), up_to(rad_per_pixel), up_to(PI)]
    };
    let waves = [[wave(), wave()], [wave(), wave()]];
    let shift_at = |x: f32, y: f32| {
        waves.map(|waves| {
            waves
                .iter()
                .map(|[size, by_x, by_y, phase]| size * (by_x * x + by_y * y + phase).sin())
                .sum::<f32>()
        })
    };
    let places = (0..tile.len()).map(|pixel| [(pixel % side) as f32, (pixel / side) as f32]);
    let shifts: Vec<[f32; 2]> = places.clone().map(|[x, y]| shift_at(x, y)).collect();
    // The centre of mass stays where it is.
    let mass = tile.iter().sum::<f32>().max(1e-9);
    let mean =
        [0, 1].map(|axis| shifts.iter().zip(tile).map(|(shift, lit)| shift[axis] * lit).sum::<f32>() / mass);
    let threshold = 0.5 + THICKENING * rng.random_range(-1.0..1.0);
    let level = |([x, y], shift): ([f32; 2], &[f32; 2])| {
        let taps = bilinear_taps([x + shift[0] - mean[0], y + shift[1] - mean[1]], [side; 2]);
        taps.iter().map(|&(at, weight)| weight * tile[at]).sum::<f32>()
    };
    let bent = like(tile, places.zip(&shifts).map(level).collect(), threshold);
    distorted(&bent, RESHAPING_STRENGTH, moves, rng.random())
}

impl Samples for Jittered<'_> {
    fn count(&self) -> usize {
        self.samples.count()
    }

    fn tile(&self, index: usize) -> Result<Vec<f32>> {
        self.samples.tile(index)
    }

    fn varies(&self) -> bool {
        true
    }

    fn sample(&self, index: usize, draw: u64) -> Result<Sample> {
        let mut sample = self.samples.sample(index, draw)?;
        if draw > 0 {
            let (matrix, shift) = distortion(self.strength, mix_seeds(&[self.seed, index as u64, draw]));
            sample.counts = warp::<2>(
                &sample.counts,
                self.grid,
                matrix,
                shift.map(|pixels| pixels * self.cells_per_pixel),
            );
            sample.tile =
                warp_tile(&sample.tile, matrix, shift.map(|pixels| pixels * fineness(&sample.tile)));
        }
        Ok(sample)
    }
}

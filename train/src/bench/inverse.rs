//! The Wiener filter from a stabilised window to the tile.

use goldeye_model::front_end::Offset;
use goldeye_model::front_end::bench::{Light, Renderer};
use goldeye_model::net::{BenchSlots, Shape};
use goldeye_numerics::{Cholesky, Matrix, TILE, Wiener, mix_seeds, side_of};

use crate::data::distorted;
use crate::front_end::components::scatter;

/// The covariance of the tiles is taken from this many distorted copies.
const PRIOR_TILES: usize = 3000;
/// With this many different tiles, half of the prior is their covariance. The rest is one that knows no shapes.
const HALF_TRUSTED_TILES: f64 = 30.0;
/// In that one, usual pixels this far apart are correlated by exp(-1/2), and none varies less than this.
const CORRELATION_PIXELS: f64 = 1.5;
const LEAST_VARIANCE: f64 = 0.01;
/// The white noise that is added to what was seen, as a share of its variance.
const WHITE_SHARE: f64 = 0.5;
/// A decoder has learnt from less noise than a real bench has, so the filter counts the noise this many times.
const NOISE_WEIGHT: f64 = 2.0;

/// What is believed of a tile before any light is seen.
pub(crate) struct TilePrior {
    mean: Vec<f32>,
    scatter: Matrix,
    trust: f64,
}

impl TilePrior {
    pub fn new(tiles: &[Vec<f32>]) -> Self {
        let copy =
            |number: usize| distorted(&tiles[number % tiles.len()], 1.5, false, mix_seeds(&[number as u64]));
        let (mean, scatter) = scatter((0..PRIOR_TILES).flat_map(copy).collect(), tiles[0].len());
        Self { mean, scatter, trust: tiles.len() as f64 / (tiles.len() as f64 + HALF_TRUSTED_TILES) }
    }

    fn covariance(&self, one: usize, other: usize) -> f64 {
        let seen = |one: usize, other: usize| f64::from(self.scatter.row(one)[other]) / PRIOR_TILES as f64;
        let size = side_of(&self.mean);
        let apart = (one % size).abs_diff(other % size).pow(2) + (one / size).abs_diff(other / size).pow(2);
        let reach = CORRELATION_PIXELS * size as f64 / TILE as f64;
        let spreads = ((seen(one, one) + LEAST_VARIANCE) * (seen(other, other) + LEAST_VARIANCE)).sqrt();
        let shapeless = spreads * (-0.5 * apart as f64 / reach.powi(2)).max(-50.0).exp();
        self.trust * seen(one, other) + (1.0 - self.trust) * shapeless
    }
}

/// The errors of the levels in a window.
pub(crate) enum Noise<'a> {
    /// Each cell's own, with this spread, and as much again that all share.
    White(f32),
    /// Those that were seen, a window each.
    Seen(&'a [Vec<f32>]),
}

/// Writes the filter for the light of the stabilised blob, whose tile lies at `place`.
pub(crate) fn fit_inverse(
    light: &Light,
    place: Offset,
    window: Shape,
    prior: &TilePrior,
    noise: Noise,
    slots: &BenchSlots,
    weights: &mut [f32],
) {
    let renderer = Renderer::new(light, window, slots.tile_size);
    let pixels = prior.mean.len();
    let canvas = &mut renderer.canvas();
    let mut light_in = |tile: &[f32]| {
        let mut out = vec![0.0; window.len()];
        renderer.light(canvas, tile, place, &mut out);
        out
    };
    let of_pixel =
        |lit: usize| light_in(&(0..pixels).map(|pixel| f32::from(pixel == lit)).collect::<Vec<_>>());
    let forward: Vec<Vec<f32>> = (0..pixels).map(of_pixel).collect();
    let mean_light = light_in(&prior.mean);

    let len = window.len();
    let of_levels: Box<dyn Fn(usize, usize) -> f64> = match noise {
        Noise::White(spread) => {
            Box::new(move |one, other| f64::from(spread).powi(2) * (1.0 + f64::from(one == other)))
        }
        Noise::Seen(errors) => {
            // Too few were seen to know their covariance, so each is also taken upside down, and white noise is added.
            let rows =
                errors.iter().flat_map(|errors| errors.iter().chain(errors.iter().rev())).copied().collect();
            let count = 2.0 * errors.len() as f64;
            let sums = scatter(rows, len).1;
            let white =
                WHITE_SHARE * (0..len).map(|cell| f64::from(sums.row(cell)[cell])).sum::<f64>() / len as f64;
            Box::new(move |one, other| {
                NOISE_WEIGHT * (f64::from(sums.row(one)[other]) + white * f64::from(one == other)) / count
            })
        }
    };
    // An error of the level is a share of the light, stray light included.
    let slope = |cell: usize| f64::from(1.0 + light.saturation * mean_light[cell]).max(0.05);
    let of_light = Cholesky::new(len, |one, other| slope(one) * slope(other) * of_levels(one, other), 1e-10);
    let Wiener { analysis, synthesis } =
        Wiener::new(&forward, |one, other| prior.covariance(one, other), &of_light, slots.modes);

    for (index, weight) in weights[slots.analysis.clone()].iter_mut().enumerate() {
        *weight = analysis[index % slots.modes][index / slots.modes] as f32;
    }
    weights[slots.synthesis.clone()]
        .iter_mut()
        .zip(synthesis.concat())
        .for_each(|(weight, value)| *weight = value as f32);
    weights[slots.mean_light.clone()].copy_from_slice(&mean_light);
    weights[slots.mean_tile.clone()].copy_from_slice(&prior.mean);
}

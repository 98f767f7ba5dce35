//! Where the fit of a bench sets out from.

use std::f32::consts::{PI, TAU};

use goldeye_model::front_end::bench::{
    Blur, Field, LabelMap, Lens, Light, MAX_HARMONICS, MeasuredResponse, Series, level_of, light_of,
};
use goldeye_model::front_end::{Linear, Offset};
use goldeye_model::net::Shape;
use goldeye_numerics::{TILE, dot, quantile, sum_by};

use super::least_squares::Fit;
use super::residual::{Evidence, Shot};
use crate::data::turned;

const GUESSED_THRESHOLD: f32 = 0.2;
/// The stray light is not guessed to be fainter than e to the minus this of the blob's peak.
const MOST_GUESSED_LEVEL: f32 = 3.0;
const GUESSED_TAILS: f32 = 2.0;
/// On a tile of the usual size.
const GUESSED_WIDTHS_PIXELS: [f32; 6] = [2.0, 3.5, 6.0, 10.0, 17.0, 30.0];
/// The images that a first guess rests on, and those that tell how the tile is turned.
const GUESSING_IMAGES: usize = 100;
const ORIENTING_IMAGES: usize = 300;
const TURNS: usize = 12;
/// Frequencies that the slab passes less of are left out.
const LEAST_TRANSFER: f32 = 1e-4;
/// The light has died away this many widths of the blur from the tile.
const REACH_WIDTHS: f32 = 4.0;

/// A Fourier series that is long enough for the blob not to wrap round, and fine enough for its detail.
pub(super) fn series(light: &Light, grid: Shape) -> Series {
    let corner = Offset { x: grid.width as f32, y: grid.height as f32 } * 0.5;
    let corners = [corner, Offset { x: -corner.x, ..corner }].map(|corner| light.lens.linear * corner);
    let seen = corners.iter().map(|corner| corner.x.abs().max(corner.y.abs())).fold(0.0, f32::max);
    let period_pixels =
        (seen + light.entry.half_width + REACH_WIDTHS * light.blur.width_pixels).max(2.0 * seen);
    let finest_rad_per_pixel = PI / light.lens.linear.scale();
    let is_enough = |&harmonics: &usize| {
        let rad_per_pixel = TAU * harmonics as f32 / period_pixels;
        rad_per_pixel >= finest_rad_per_pixel || light.blur.transfer(rad_per_pixel) < LEAST_TRANSFER
    };
    // Eight harmonics fill a vector.
    Series {
        period_pixels,
        harmonics: (8..MAX_HARMONICS).step_by(8).find(is_enough).unwrap_or(MAX_HARMONICS),
    }
}

fn first_shots<'a>(evidence: Evidence<'a>, images: usize) -> &'a [Shot] {
    &evidence.shots[..images.div_ceil(evidence.shots[0].offsets.len()).min(evidence.shots.len())]
}

/// An even light with the best of a few blurs, and the peak level of a usual blob. `unit` is the level of one threshold.
pub(super) fn first_guess(
    evidence: Evidence,
    factors: &[f32],
    pixels_per_cell: f32,
    unit: f32,
) -> (Light, f32) {
    let shots = first_shots(evidence, GUESSING_IMAGES);
    let ideal = MeasuredResponse { peak: 1.0, factors: factors.to_vec() };
    let mut read = evidence.reader();
    let levels: Vec<f32> = shots.iter().flat_map(|shot| read(&ideal, shot).levels).collect();
    let sign = sum_by(&levels, |level| level).signum();
    let peak = sign * quantile(levels.iter().map(|level| level.abs()), 0.98).unwrap_or(0.0).clamp(1e-3, 1e3);
    // A dark target takes away a small share of the light, whose logarithm is then linear in it.
    let saturation = if peak > 0.0 && !evidence.is_linear() {
        (GUESSED_THRESHOLD / unit).min(MOST_GUESSED_LEVEL / peak)
    } else {
        0.0
    };
    let total_light = sum_by(&levels, |level| light_of(level.clamp(-peak.abs(), peak.abs()), saturation));

    let offsets = evidence.shots.iter().flat_map(|shot| &shot.offsets);
    let range_cells = offsets.map(|offset| offset.x.abs().max(offset.y.abs())).fold(0.0, f32::max);
    let guess = |width_pixels: f32| {
        let mut light = Light {
            blur: Blur { width_pixels, tails: GUESSED_TAILS, shape: [0.0; 3] },
            entry: Field::even(range_cells * pixels_per_cell + evidence.tile_size() as f32 / 2.0),
            exit: Field::even(evidence.grid.width.max(evidence.grid.height) as f32 / 2.0),
            lens: Lens::straight(Linear::IDENTITY * pixels_per_cell.clamp(0.02, 50.0)),
            gain: 1.0,
            saturation: 0.0,
            series: Series { period_pixels: 1.0, harmonics: 1 },
        };
        light.series = series(&light, evidence.grid);
        let renderer = evidence.renderer(&light);
        let canvas = &mut renderer.canvas();
        let lights: Vec<f32> = shots
            .iter()
            .flat_map(|shot| evidence.predict(&renderer, canvas, &LabelMap::IDENTITY, shot))
            .collect();
        let gain = match evidence.is_linear() {
            true => dot(&lights, &levels) / dot(&lights, &lights).max(1e-9),
            false => sign * total_light.abs() / sum_by(&lights, |light| light).max(1e-3),
        };
        let gain = gain.abs().clamp(1e-4, 1e5).copysign(gain);
        let error: f32 = lights
            .iter()
            .zip(&levels)
            .map(|(light, level)| (level_of(gain * light, saturation) - level).powi(2))
            .sum();
        (error, Light { gain, saturation, ..light })
    };
    let best = GUESSED_WIDTHS_PIXELS
        .map(|width| guess(width * evidence.tile_size() as f32 / TILE as f32))
        .into_iter()
        .min_by(|a, b| a.0.total_cmp(&b.0));
    (best.expect("there are widths").1, peak)
}

/// Finds how the camera sees the tile mirrored and turned, which least squares could not from far away.
pub(super) fn orient(fit: &mut Fit) {
    let shots = first_shots(fit.evidence, ORIENTING_IMAGES);
    let error = |turn: &Linear| {
        let turn_shot = |shot: &Shot| Shot {
            tile: turned(&shot.tile, *turn),
            offsets: shot.offsets.clone(),
            values: shot.values.clone(),
        };
        let shots: Vec<Shot> = shots.iter().map(turn_shot).collect();
        fit.powers(&fit.bench, &shots.iter().collect::<Vec<_>>(), None)
            .iter()
            .map(|shot| shot.error)
            .sum::<f64>()
    };
    let turns =
        (0..2 * TURNS).map(|index| Linear::turning(TAU * index as f32 / TURNS as f32, index >= TURNS));
    let (_, turn) =
        turns.map(|turn| (error(&turn), turn)).min_by(|a, b| a.0.total_cmp(&b.0)).expect("there are turns");
    if turn != Linear::IDENTITY {
        let light = &mut fit.bench.light;
        light.lens.linear = turn * light.lens.linear;
        // The beam lies on the display, so it turns too. Its mean curvature is what stays the same.
        let curvature = (light.entry.quadratic[2] + light.entry.quadratic[4]) / 2.0;
        light.entry.quadratic = [0.0, 0.0, curvature, 0.0, curvature];
    }
}

//! Stabilised images from a bench model: any number of targets through its light, with the errors that the samples
//! showed.

use std::f32::consts::TAU;

use goldeye_model::front_end::bench::{Light, Renderer};
use goldeye_model::front_end::{Offset, Sighting, crop};
use goldeye_model::net::{FrontEndLayout, Shape};
use goldeye_numerics::{Matrix, add_scaled, mix_seeds, side_of};
use rand::prelude::*;
use rayon::prelude::*;

use super::candidate::Candidate;
use super::measured::place_in_blob;
use crate::bench::{Window, measure_windows};
use crate::data::{reshaped, to_bytes};
use crate::error::Result;
use crate::monitor::Monitor;
use crate::split::Split;

/// One thread makes this many at a time.
const CHUNK: usize = 512;

/// For each window, what it has that the light does not give of its tile.
pub(super) fn window_errors(
    light: &Light,
    place: Offset,
    shape: Shape,
    windows: Vec<Window>,
) -> Vec<Sighting> {
    let Some(first) = windows.first() else { return vec![] };
    let renderer = Renderer::new(light, shape, side_of(&first.tile));
    let canvas = &mut renderer.canvas();
    let mut expected = vec![0.0; shape.len()];
    let error = |Window { mut sighting, tile, offset }| {
        renderer.level(canvas, &tile, offset + place, &mut expected);
        add_scaled(&mut sighting.window, &expected, -1.0);
        sighting
    };
    windows.into_iter().map(error).collect()
}

/// Stands in for the bench and the registration.
pub(crate) struct StandIn {
    pub light: Light,
    pub place: Offset,
    /// At least one.
    pub errors: Vec<Sighting>,
    renderer: Renderer,
    grid: Shape,
    pub window: Shape,
}

impl StandIn {
    /// With the measured bench if the front end corrects by one, and otherwise with the even light that explains the
    /// samples best, which may be `known`. None if there is no front end, it sees no target, or no light explains what
    /// it sees.
    pub fn fit(
        data: Split,
        weights: &[f32],
        known: Option<&Light>,
        monitor: &mut dyn Monitor,
    ) -> Result<Option<Self>> {
        let Some(layout @ &FrontEndLayout { grid, window, .. }) = data.graph.front_end.as_ref() else {
            return Ok(None);
        };
        let windows = Candidate::new(data, data.card.clone(), weights)?.own_windows(monitor)?;
        let moves = data.graph.tracks;
        let optics = match (data.card.used_bench(), known) {
            (Some((bench, _)), _) => Some((bench.light.of_blob(moves), place_in_blob(bench, moves))),
            (None, Some(light)) => Some((light.clone(), Offset::default())),
            (None, None) => measure_windows(data.card, layout, &windows, monitor)?
                .map(|(light, _)| (light, Offset::default())),
        };
        Ok(optics.filter(|_| !windows.is_empty()).map(|(light, place)| Self {
            errors: window_errors(&light, place, window, windows),
            renderer: Renderer::new(&light, grid, data.card.tile.size),
            light,
            place,
            grid,
            window,
        }))
    }

    /// The stabilised image of a tile, without errors.
    pub fn blob(&self, tile: &[f32]) -> Matrix {
        self.renderer.image(tile, self.place)
    }

    pub fn window_of(&self, blob: &Matrix) -> Vec<f32> {
        let mut window = vec![0.0; self.window.len()];
        crop(blob, self.window, &mut window);
        window
    }

    /// Adds errors to a stabilised image, and returns the unrest that came with them.
    pub fn spoil(&self, blob: &mut Matrix, rng: &mut StdRng) -> Vec<f32> {
        let Self { grid, window, errors, .. } = self;
        let mut unrest = vec![0.0; window.len()];
        // Two errors, mixed at a random angle, are as large as one and are not among those that were seen.
        let (sin, cos) = rng.random_range(0.0..TAU).sin_cos();
        for share in [sin, cos] {
            let error = &errors[rng.random_range(..errors.len())];
            for (y, row) in ((grid.height - window.height) / 2..).zip(error.window.chunks_exact(window.width))
            {
                add_scaled(&mut blob.row_mut(y)[(grid.width - window.width) / 2..], row, share);
            }
            add_scaled(&mut unrest, &error.unrest, share);
        }
        unrest
    }
}

/// The decoder's input, and the tile that it should draw.
pub(crate) struct Synthetic {
    pub features: Vec<f32>,
    /// In 255ths.
    pub tile: Vec<u8>,
}

/// Examples for the decoder. None unless the front end corrects by a measured bench.
pub(crate) fn synthesise(
    data: Split,
    weights: &[f32],
    count: usize,
    monitor: &mut dyn Monitor,
) -> Result<Vec<Synthetic>> {
    if count == 0 || data.card.used_bench().is_none() {
        return Ok(vec![]);
    }
    let Some(stand_in) = StandIn::fit(data, weights, None, monitor)? else { return Ok(vec![]) };
    let chunk = |first: usize| {
        let mut front_end = data.front_end(weights);
        let example = |number: usize| {
            let rng = &mut StdRng::seed_from_u64(mix_seeds(&[data.settings.seed, number as u64]));
            let tile = reshaped(&data.samples.tile(number % data.split)?, data.graph.tracks, rng);
            let mut blob = stand_in.blob(&tile);
            stand_in.spoil(&mut blob, rng);
            Ok(Synthetic { features: front_end.features_of(&blob).to_vec(), tile: to_bytes(&tile) })
        };
        (first..count.min(first + CHUNK)).map(example).collect::<Result<Vec<_>>>()
    };
    let chunks: Vec<Vec<Synthetic>> =
        (0..count).into_par_iter().step_by(CHUNK).map(chunk).collect::<Result<_>>()?;
    Ok(chunks.into_iter().flatten().collect())
}

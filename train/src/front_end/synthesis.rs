//! Examples for the decoder from a measured bench: any number of targets through its light, with the errors that the
//! recordings showed.

use goldeye_model::front_end::bench::Renderer;
use goldeye_numerics::{Matrix, add_scaled, mix_seeds};
use rand::prelude::*;
use rayon::prelude::*;

use super::candidate::Candidate;
use super::measured::place_in_blob;
use crate::data::reshaped;
use crate::error::Result;
use crate::monitor::Monitor;
use crate::split::Split;

/// One thread makes this many at a time.
const CHUNK: usize = 512;

/// The decoder's input, and the tile that it should draw.
pub(crate) struct Synthetic {
    pub features: Vec<f32>,
    pub tile: Vec<bool>,
}

/// None unless the front end corrects by a measured bench.
pub(crate) fn synthesise(
    data: Split,
    weights: &[f32],
    count: usize,
    monitor: &mut dyn Monitor,
) -> Result<Vec<Synthetic>> {
    let Some((bench, _)) = data.card.used_bench() else { return Ok(vec![]) };
    let candidate = Candidate::new(data, data.card.clone(), weights)?;
    let errors = candidate.window_errors(monitor)?;
    if errors.is_empty() {
        return Ok(vec![]);
    }
    let [grid, window] = [candidate.layout.grid, candidate.layout.window];
    let renderer = Renderer::new(&bench.light.of_blob(data.graph.tracks), grid);
    let place = place_in_blob(bench, data.graph.tracks);
    let chunk = |first: usize| {
        let mut front_end = data.front_end(weights);
        let mut canvas = renderer.canvas();
        let mut levels = vec![0.0; grid.len()];
        let mut blob = Matrix::zeros(grid.height, grid.width);
        let example = |number: usize| {
            let rng = &mut StdRng::seed_from_u64(mix_seeds(&[data.settings.seed, number as u64]));
            let tile = reshaped(&data.samples.tile(number % data.split)?, data.graph.tracks, rng);
            renderer.level(&mut canvas, &tile, place, &mut levels);
            blob.load(&levels);
            // Two errors, mixed at a random angle, are as large as one and are not among those that were seen.
            let (sin, cos) = rng.random_range(0.0..std::f32::consts::TAU).sin_cos();
            for share in [sin, cos] {
                let rows = errors[rng.random_range(..errors.len())].chunks_exact(window.width);
                for (y, row) in ((grid.height - window.height) / 2..).zip(rows) {
                    add_scaled(&mut blob.row_mut(y)[(grid.width - window.width) / 2..], row, share);
                }
            }
            Ok(Synthetic {
                features: front_end.features_of(&blob).to_vec(),
                tile: tile.iter().map(|&pixel| pixel > 0.5).collect(),
            })
        };
        (first..count.min(first + CHUNK)).map(example).collect::<Result<Vec<_>>>()
    };
    let chunks: Vec<Vec<Synthetic>> =
        (0..count).into_par_iter().step_by(CHUNK).map(chunk).collect::<Result<_>>()?;
    Ok(chunks.into_iter().flatten().collect())
}

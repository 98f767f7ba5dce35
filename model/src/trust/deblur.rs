//! The measured image: the linear estimate of the target that knows nothing of its shape.
//!
//! It is the Wiener filter for white noise and for a target whose pixels are unrelated. With `A` the light that each of
//! the tile's cosines gives, over the noise, the estimate of those cosines is `(A' A + 1 / spread^2)^-1 A' light`.

use std::f32::consts::{PI, TAU};

use goldeye_numerics::{Separable, TILE, dot, ridge_inverse, side_of, vectorised};

use super::{Optics, cosine};
use crate::front_end::Projection;
use crate::front_end::bench::{Renderer, light_of};
use crate::net::Shape;

/// The spread of a usual tile's pixel. Anything between black and white has at most 0.5.
const PIXEL_SPREAD: f32 = 0.4;
/// The noise in the light is taken at that of a tile of this even grey.
const USUAL_GREY: f32 = 0.15;
/// The level of a whole window may be off by this many times a cell's noise.
const LEVEL_SPREAD: f32 = 100.0;
/// The tile has cosines out to where the slab passes this share, and a few for its edges.
const LEAST_TRANSFER: f32 = 1e-4;
const EDGE_COSINES: usize = 3;
const MOST_COSINES: usize = 32;

/// Allocates nothing to make an image.
pub struct Deblur {
    optics: Optics,
    renderer: Renderer,
    /// From the light in the window to the tile's cosines, and from those to its pixels.
    filter: Projection,
    to_tile: Separable,
    light: Vec<f32>,
    tile: Vec<f32>,
}

impl Deblur {
    pub fn new(optics: &Optics, window: Shape, tile_size: usize) -> Self {
        let Optics { light, place, noise } = optics;
        let is_lost = |count: &usize| {
            let rad_per_pixel = PI * *count as f32 / tile_size as f32;
            light.blur.transfer(rad_per_pixel) < LEAST_TRANSFER
                || rad_per_pixel * light.lens.linear.scale() > PI
        };
        let cosines = ((1..tile_size).find(is_lost).unwrap_or(tile_size) + EDGE_COSINES)
            .min(tile_size.min(MOST_COSINES));
        let modes = cosines * cosines;
        let mut to_tile =
            Separable::new([cosines; 2], [tile_size; 2], |_, pixel, mode| cosine(mode, pixel, tile_size));

        let renderer = Renderer::new(light, window, tile_size);
        let canvas = &mut renderer.canvas();
        let mut noises = vec![0.0; window.len()];
        renderer.light(canvas, &vec![USUAL_GREY; tile_size * tile_size], *place, &mut noises);
        // An error of the level is a share of the light, stray light included.
        noises.iter_mut().for_each(|cell| *cell = noise * (1.0 + light.saturation * *cell).max(0.05));

        // `A` transposed, with each mode in units of its spread. The last mode is the level's error.
        let spread = PIXEL_SPREAD * tile_size as f32 / TILE as f32;
        let mut forward = vec![LEVEL_SPREAD; (modes + 1) * window.len()];
        for (mode, row) in forward.chunks_exact_mut(window.len()).take(modes).enumerate() {
            let amplitudes: Vec<f32> = (0..modes).map(|other| spread * f32::from(other == mode)).collect();
            renderer.light(canvas, &to_tile.of(&amplitudes), *place, row);
            row.iter_mut().zip(&noises).for_each(|(cell, noise)| *cell /= noise);
        }
        let estimates = ridge_inverse(&forward, window.len());
        let by_cell = estimates.chunks_exact(modes + 1).zip(&noises);
        let basis: Vec<f32> = by_cell
            .flat_map(|(row, noise)| row[..modes].iter().map(move |&weight| weight as f32 * spread / noise))
            .collect();
        Self {
            optics: optics.clone(),
            renderer,
            filter: Projection::new(&vec![0.0; window.len()], &basis),
            to_tile,
            light: vec![0.0; window.len()],
            tile: vec![0.0; tile_size * tile_size],
        }
    }

    /// The tile that the levels in a window show, cut off at 0 and 1.
    pub fn image(&mut self, window: &[f32]) -> &[f32] {
        let saturation = self.optics.light.saturation;
        vectorised!(
            self.light
                .iter_mut()
                .zip(window)
                .for_each(|(light, &level)| *light = light_of(level, saturation))
        );
        self.to_tile.apply(self.filter.of(&self.light), &mut self.tile);
        self.tile.iter_mut().for_each(|pixel| *pixel = if *pixel > 0.0 { pixel.min(1.0) } else { 0.0 });
        &self.tile
    }

    /// The share of a grating's contrast that the measured image keeps, as a mean over both axes and all phases.
    pub fn share_kept(&mut self, cycles_per_pixel: f32) -> f32 {
        let size = side_of(&self.tile);
        let canvas = &mut self.renderer.canvas();
        let mut kept = 0.0;
        let mut whole = 0.0;
        for (is_upright, phase) in [(true, 0.0), (true, PI / 2.0), (false, 0.0), (false, PI / 2.0)] {
            let along = |pixel: usize| if is_upright { pixel % size } else { pixel / size } as f32;
            let grating: Vec<f32> = (0..self.tile.len())
                .map(|pixel| (TAU * cycles_per_pixel * along(pixel) + phase).cos())
                .collect();
            self.renderer.light(canvas, &grating, self.optics.place, &mut self.light);
            kept += dot(&self.to_tile.of(self.filter.of(&self.light)), &grating);
            whole += dot(&grating, &grating);
        }
        kept / whole
    }
}

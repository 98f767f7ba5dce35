//! The front end's use of a measured bench: the linear estimate of the target, and the frames' departures.

use fearless_simd::prelude::*;
use goldeye_numerics::{Matrix, add_scaled, vectorised};

use super::light::{Light, light_of};
use super::render::{Canvas, Renderer};
use super::{LabelMap, MeasuredBench};
use crate::front_end::offset::{Linear, Offset};
use crate::front_end::reference::{Projection, crop};
use crate::front_end::registration::Registration;
use crate::net::{BenchSlots, FrontEndLayout, Shape};

/// A renderer with a canvas of its own.
struct View {
    renderer: Renderer,
    canvas: Canvas,
}

impl View {
    fn new(light: &Light, grid: Shape, slots: &BenchSlots) -> Self {
        let renderer = Renderer::new(light, grid, slots.tile_size);
        Self { canvas: renderer.canvas(), renderer }
    }

    /// Returns the multiply-accumulates.
    fn draw(&mut self, tile: &[f32], offset: Offset, out: &mut [f32]) -> usize {
        self.renderer.level(&mut self.canvas, tile, offset, out);
        self.renderer.multiply_accumulates()
    }
}

/// The Wiener filter from the light in a stabilised window to the tile, and that tile under the decoder's light.
struct Inverse {
    saturation: f32,
    light: Vec<f32>,
    analysis: Projection,
    synthesis: Projection,
    mean_tile: Vec<f32>,
    tile: Vec<f32>,
    decoder_view: View,
}

impl Inverse {
    pub fn new(
        light: &Light,
        decoder_light: &Light,
        window: Shape,
        slots: &BenchSlots,
        weights: &[f32],
    ) -> Self {
        let mean_tile = weights[slots.mean_tile.clone()].to_vec();
        Self {
            saturation: light.saturation,
            light: vec![0.0; window.len()],
            analysis: Projection::new(&weights[slots.mean_light.clone()], &weights[slots.analysis.clone()]),
            synthesis: Projection::new(&vec![0.0; slots.modes], &weights[slots.synthesis.clone()]),
            tile: mean_tile.clone(),
            mean_tile,
            decoder_view: View::new(decoder_light, window, slots),
        }
    }

    /// Estimates the tile from the levels in a window.
    pub fn estimate(&mut self, window: &[f32]) {
        let saturation = self.saturation;
        vectorised!(
            self.light
                .iter_mut()
                .zip(window)
                .for_each(|(light, &level)| *light = light_of(level, saturation))
        );
        self.tile.copy_from_slice(self.synthesis.of(self.analysis.of(&self.light)));
        vectorised!(add_scaled(&mut self.tile, &self.mean_tile, 1.0));
    }

    /// The window that the decoder's own bench would give of the estimate.
    pub fn show(&mut self, window: &mut [f32]) {
        self.decoder_view.draw(&self.tile, Offset::default(), window);
    }

    fn multiply_accumulates(&self) -> usize {
        self.light.len()
            + self.tile.len()
            + self.analysis.multiply_accumulates()
            + self.synthesis.multiply_accumulates()
            + self.decoder_view.renderer.multiply_accumulates()
    }
}

pub(in crate::front_end) struct Correction {
    pub labels: LabelMap,
    /// From the cells of the decoder's window to the camera's.
    pub cells_per_decoder_cell: Linear,
    /// The blob of the mean tile.
    pub template: Matrix,
    /// The camera's window, of which the decoder's is a translation.
    pub window: Vec<f32>,
    window_shape: Shape,
    inverse: Inverse,
    real_view: View,
    even_view: View,
    /// Of the estimate.
    even_blob: Matrix,
    /// What each cell shows whatever the target.
    known_offsets: Matrix,
    image: Vec<f32>,
    moved: Matrix,
}

impl Correction {
    /// For a target that `moves`, the blob is the one in an even beam. A still one's is taken as it is.
    pub fn new(
        bench: &MeasuredBench,
        decoder_light: &Light,
        layout: &FrontEndLayout,
        moves: bool,
        weights: &[f32],
    ) -> Option<Self> {
        let FrontEndLayout { grid, window, .. } = *layout;
        let slots = layout.bench.as_ref()?;
        let matrix = || Matrix::zeros(grid.height, grid.width);
        let mut correction = Self {
            labels: bench.labels,
            cells_per_decoder_cell: bench.light.lens.linear.inverse() * decoder_light.lens.linear,
            template: matrix(),
            window: vec![0.0; window.len()],
            window_shape: window,
            inverse: Inverse::new(&bench.light, decoder_light, window, slots, weights),
            real_view: View::new(&bench.light, grid, slots),
            even_view: View::new(&bench.light.of_blob(moves), grid, slots),
            even_blob: matrix(),
            known_offsets: matrix(),
            image: vec![0.0; grid.len()],
            moved: matrix(),
        };
        correction.known_offsets.load(&weights[slots.offsets.clone()]);
        correction.draw_even_blob();
        correction.template.load(&correction.image);
        Some(correction)
    }

    /// Forgets the target.
    pub fn start_afresh(&mut self, blob: &mut Matrix) {
        self.inverse.tile.copy_from_slice(&self.inverse.mean_tile);
        self.even_blob.data.copy_from_slice(&self.template.data);
        blob.data.copy_from_slice(&self.template.data);
    }

    /// Estimates the target from the blob, and writes the decoder's window.
    pub fn translate(&mut self, registration: &mut Registration, window: &mut [f32]) {
        crop(&registration.blob, self.window_shape, &mut self.window);
        self.inverse.estimate(&self.window);
        self.inverse.show(window);
        registration.multiply_accumulates += self.inverse.multiply_accumulates();
    }

    /// Brings the even blob up to date with the estimate. Returns the multiply-accumulates.
    pub fn draw_even_blob(&mut self) -> usize {
        let count = self.even_view.draw(&self.inverse.tile, Offset::default(), &mut self.image);
        self.even_blob.load(&self.image);
        count
    }

    /// How much higher the window is than the estimate explains, on average.
    pub fn excess(&mut self) -> f32 {
        let explained = &mut self.image[..self.window.len()];
        crop(&self.even_blob, self.window_shape, explained);
        self.window.iter().zip(explained).map(|(level, explained)| level - *explained).sum::<f32>()
            / self.window.len() as f32
    }

    /// Works out again how a frame departs from the even blob at its offset.
    #[inline(always)]
    pub fn predict<S: Simd>(&mut self, simd: S, registration: &mut Registration, frame: usize) {
        let frame = &mut registration.history.frames[frame];
        let Some(departure) = &mut frame.departure else { return };
        registration.multiply_accumulates +=
            self.real_view.draw(&self.inverse.tile, frame.offset, &mut self.image);
        departure.load(&self.image);
        registration.shifter.shift(simd, &self.even_blob, -frame.offset, &mut self.moved);
        add_scaled(&mut departure.data, &self.moved.data, -1.0);
        add_scaled(&mut departure.data, &self.known_offsets.data, 1.0);
    }

    /// Takes the fixed pattern out of a still target's image.
    pub fn correct_still(&self, registration: &mut Registration) {
        let cells = registration.blob.data.iter_mut().zip(registration.pattern.gain.data.iter());
        cells
            .zip(self.known_offsets.data.iter())
            .for_each(|((level, gain), offset)| *level = *level / (1.0 + gain) - offset);
    }
}

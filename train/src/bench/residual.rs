//! The difference between what the camera read and what a bench model predicts.

use goldeye_model::Card;
use goldeye_model::front_end::bench::{Canvas, LabelMap, Light, MeasuredResponse, Reader, Reading, Renderer};
use goldeye_model::front_end::{Offset, Tuning};
use goldeye_model::net::Shape;
use goldeye_numerics::{add_scaled, dot, exp, side_of, vectorised};

use super::pattern::Pattern;

/// A cell's error is taken to be white noise, an offset for each segment, and a random walk. These are the variances
/// of the last two, over that of the first.
const OFFSET_VARIANCE: f32 = 1.0;
const WALK_VARIANCE: f32 = 0.1;

/// A labelled segment.
#[derive(Clone)]
pub(super) struct Shot {
    pub tile: Vec<f32>,
    /// Where the labels put the target in each image.
    pub offsets: Vec<Offset>,
    /// Scaled counts, or with no camera to read them, the images themselves.
    pub values: Vec<f32>,
}

/// What a fit is to explain.
#[derive(Clone, Copy)]
pub(super) struct Evidence<'a> {
    pub grid: Shape,
    pub shots: &'a [Shot],
    pub camera: Option<(&'a Card, &'a Tuning)>,
}

impl Evidence<'_> {
    pub fn tile_size(&self) -> usize {
        side_of(&self.shots[0].tile)
    }

    pub fn renderer(&self, light: &Light) -> Renderer {
        Renderer::new(light, self.grid, self.tile_size())
    }

    pub fn moves(&self) -> bool {
        self.camera.is_some_and(|(card, _)| card.network.tracks)
    }

    /// Whether the shots are differences, which only a level that is linear in the light can explain.
    pub fn is_linear(&self) -> bool {
        self.camera.is_some() && !self.moves()
    }

    pub fn reader(&self) -> impl FnMut(&MeasuredResponse, &Shot) -> Reading + use<> {
        let mut reader = self.camera.map(|(card, tuning)| Reader::new(card, tuning, self.grid));
        move |response, shot| match &mut reader {
            Some(reader) => reader.read(response, &shot.values),
            None => Reading { levels: shot.values.clone(), traffic: vec![0.0; shot.values.len()] },
        }
    }

    /// The power of what a prediction tells of the light: its changes from image to image, or else its one image.
    pub fn signal_power(&self, predicted: &[f32]) -> f64 {
        let mut signal = predicted.to_vec();
        let cells = self.grid.pixels();
        let first = if predicted.len() > cells { cells } else { 0 };
        vectorised!({
            add_scaled(&mut signal[cells..], predicted, -1.0);
            signal[first..].chunks(cells).map(|image| f64::from(dot(image, image))).sum()
        })
    }

    /// The levels of each of a shot's images, end to end.
    pub fn predict(
        &self,
        renderer: &Renderer,
        canvas: &mut Canvas,
        labels: &LabelMap,
        shot: &Shot,
    ) -> Vec<f32> {
        let mut levels = vec![0.0; shot.offsets.len() * self.grid.pixels()];
        for (image, &offset) in levels.chunks_exact_mut(self.grid.pixels()).zip(&shot.offsets) {
            renderer.level(canvas, &shot.tile, labels.place(offset), image);
        }
        levels
    }
}

/// What the camera read, less the fixed pattern and the prediction.
pub(super) fn residual(reading: &Reading, pattern: &Pattern, predicted: &[f32]) -> Vec<f32> {
    let mut levels = pattern.corrected(reading);
    vectorised!(add_scaled(&mut levels, predicted, -1.0));
    levels
}

/// The mean of each `side` x `side` cells, in each of some images.
pub(super) fn pooled(images: &[f32], grid: Shape, side: usize) -> Vec<f32> {
    let width = grid.width / side;
    let mut out = Vec::with_capacity(images.len() / (side * side));
    let mut sums = vec![0.0; grid.width];
    for band in images.chunks_exact(grid.pixels()).flat_map(|image| image.chunks_exact(side * grid.width)) {
        sums.fill(0.0);
        band.chunks_exact(grid.width).for_each(|row| add_scaled(&mut sums, row, 1.0 / (side * side) as f32));
        out.extend(sums.chunks_exact(side).take(width).map(|cells| cells.iter().sum::<f32>()));
    }
    out
}

/// Turns the errors of one shot into values that are about independent, so that least squares is the best fit.
pub(super) struct Whitener {
    grid: Shape,
    /// For each image, what a change of the stray light would do to it, at unit length. Empty for a single image.
    flickers: Vec<f32>,
}

impl Whitener {
    /// Pooling thins the counts' noise, which would otherwise bias the response that is fitted to them.
    const POOLED_SIDE: usize = 2;

    pub fn new(grid: Shape, predicted: &[f32], saturation: f32) -> Self {
        let mut whitener = Self { grid, flickers: vec![] };
        if predicted.len() > grid.pixels() {
            whitener.flickers = pooled(predicted, grid, Self::POOLED_SIDE);
            let len = whitener.image_len();
            for image in whitener.flickers.chunks_exact_mut(len) {
                image.iter_mut().for_each(|level| *level = exp(-saturation * *level));
                let length = dot(image, image).sqrt().max(f32::MIN_POSITIVE);
                image.iter_mut().for_each(|value| *value /= length);
            }
        }
        whitener
    }

    fn image_len(&self) -> usize {
        (self.grid.width / Self::POOLED_SIDE) * (self.grid.height / Self::POOLED_SIDE)
    }

    pub fn of(&self, images: &[f32]) -> Vec<f32> {
        let len = self.image_len();
        let mut values = pooled(images, self.grid, Self::POOLED_SIDE);
        // Flicker averages to nothing. What all images share is an error of the model, and must stay.
        let steady = dot(&values, &self.flickers) * len as f32 / values.len() as f32;
        // A Kalman filter follows each cell's offset, and its innovations are independent.
        let mut offsets = vec![0.0; len];
        let mut variance = OFFSET_VARIANCE;
        vectorised!(
            for (image, flicker) in values.chunks_exact_mut(len).zip(self.flickers.chunks_exact(len)) {
                let stray = dot(image, flicker) - steady;
                let gain = variance / (variance + 1.0);
                let scale = (variance + 1.0).sqrt().recip();
                for ((value, flicker), offset) in image.iter_mut().zip(flicker).zip(&mut offsets) {
                    let innovation = *value - stray * flicker - *offset;
                    *offset += gain * innovation;
                    *value = scale * innovation;
                }
                variance = gain + WALK_VARIANCE;
            }
        );
        values
    }
}

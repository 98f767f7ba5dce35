//! Linear maps of an image that act on rows and columns apart: blurs, crops and resampling.

use crate::{Matrix, Strided, dense_product};

/// `image -> vertical * image * horizontal`, with its working memory.
#[derive(Debug)]
pub struct Separable {
    vertical: Matrix,
    horizontal: Matrix,
    half_done: Matrix,
    done: Matrix,
}

impl Separable {
    /// `weight(axis, output, input)` is what an input row (axis 0) or column (axis 1) gives to an output one.
    /// Sizes are `[height, width]`.
    pub fn new(from: [usize; 2], to: [usize; 2], weight: impl Fn(usize, usize, usize) -> f32) -> Self {
        Self {
            vertical: Matrix::from_fn(to[0], from[0], |output, input| weight(0, output, input)),
            horizontal: Matrix::from_fn(from[1], to[1], |input, output| weight(1, output, input)),
            half_done: Matrix::zeros(from[0], to[1]),
            done: Matrix::zeros(to[0], to[1]),
        }
    }

    /// Linear interpolation. `place(axis, output)` is where an output lies among the inputs; edges repeat.
    pub fn interpolating(from: [usize; 2], to: [usize; 2], place: impl Fn(usize, usize) -> f32) -> Self {
        Self::new(from, to, |axis, output, input| {
            let place = place(axis, output).clamp(0.0, (from[axis] - 1) as f32);
            (1.0 - (place - input as f32).abs()).max(0.0)
        })
    }

    /// Scales the central `window` of an image: by the mean over each output's area, or if the outputs are the
    /// finer, by linear interpolation.
    pub fn resizing(from: [usize; 2], window: [usize; 2], to: [usize; 2]) -> Self {
        Self::new(from, to, |axis, output, input| {
            let first = ((from[axis] - window[axis]) / 2) as f64;
            let scale = window[axis] as f64 / to[axis] as f64;
            let start = output as f64 * scale;
            let input = input as f64 - first;
            let weight = if scale >= 1.0 {
                ((start + scale).min(input + 1.0) - start.max(input)) / scale
            } else {
                1.0 - ((start + 0.5 * scale - 0.5).clamp(0.0, (window[axis] - 1) as f64) - input).abs()
            };
            weight.max(0.0) as f32
        })
    }

    /// The adjoint, which carries a gradient back through this map.
    pub fn transposed(&self) -> Self {
        let vertical = &self.vertical;
        let horizontal = &self.horizontal;
        Self::new(
            [vertical.rows, horizontal.columns],
            [vertical.columns, horizontal.rows],
            |axis, output, input| {
                if axis == 0 { vertical.row(input)[output] } else { horizontal.row(output)[input] }
            },
        )
    }

    pub fn output_len(&self) -> usize {
        self.done.rows * self.done.columns
    }

    pub fn multiply_accumulates(&self) -> usize {
        self.horizontal.rows * self.half_done.rows * self.done.columns
            + self.vertical.columns * self.output_len()
    }

    pub fn apply(&mut self, image: &[f32], out: &mut [f32]) {
        dense_product(
            Strided::new(image, self.horizontal.rows),
            &self.horizontal,
            &mut self.half_done,
            false,
        );
        dense_product(self.vertical.view(), &self.half_done, &mut self.done, false);
        self.done.store(out);
    }

    pub fn of(&mut self, image: &[f32]) -> Vec<f32> {
        let mut out = vec![0.0; self.output_len()];
        self.apply(image, &mut out);
        out
    }
}

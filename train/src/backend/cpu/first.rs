//! A 3 x 3 convolution of a module's input. That has so few channels that it is cheaper to gather the patch around
//! each pixel than to hand out nine taps of every output channel.

use goldeye_model::net::{Kernel, Layer, LayerInput, Shape};
use goldeye_numerics::{Matrix, Strided, dense_product, strided_product, vectorised};

use super::taps::Geometry;
use super::values::Sum;

pub(super) struct First {
    /// Of the adjoint convolution: its `unfold` makes the input's patches, with the taps in reverse.
    geometry: Geometry,
    /// `[tap in reverse][input channel][channel]`, or its gradient.
    weights: Matrix,
    transposed: Matrix,
    /// Of one row.
    patches: Matrix,
    by_input: Vec<f32>,
}

impl First {
    /// It needs whole vectors of channels.
    pub fn new(layer: &Layer) -> Option<Self> {
        let [source] = &layer.sources[..] else { return None };
        let suits = source.input == LayerInput::Module && layer.convolves && layer.kernel == Kernel::Square;
        let Shape { width, channels, .. } = layer.shape;
        let patches = Matrix::zeros(width, 9 * source.shape.channels);
        (suits && channels.is_multiple_of(16)).then(|| Self {
            geometry: Geometry {
                source: layer.shape,
                layer: source.shape,
                kernel: Kernel::Square,
                doubling: 0,
                stride: patches.stride(),
            },
            weights: Matrix::zeros(patches.columns, channels),
            transposed: Matrix::zeros(channels, patches.columns),
            by_input: vec![0.0; source.shape.len()],
            patches,
        })
    }

    /// Where a row of `weights` starts among the stored ones.
    fn stored(&self, row: usize) -> usize {
        let inputs = self.geometry.layer.channels;
        (row % inputs * 9 + 8 - row / inputs) * self.weights.columns
    }

    pub fn forward(&mut self, weights: &[f32], input: &[f32], z: &mut [f32]) {
        let Geometry { source: shape, layer: input_shape, .. } = self.geometry;
        for row in 0..self.weights.rows {
            let stored = &weights[self.stored(row)..][..shape.channels];
            self.weights.row_mut(row).copy_from_slice(stored);
        }
        self.transposed.load_transposed(&self.weights.data);
        for (input, z) in input.chunks_exact(input_shape.len()).zip(z.chunks_exact_mut(shape.len())) {
            for (y, z) in z.chunks_exact_mut(shape.row_len()).enumerate() {
                self.geometry.unfold(input, y, &mut self.patches.data);
                strided_product(
                    self.patches.view(),
                    &self.weights.data,
                    z,
                    (shape.channels, shape.channels),
                    false,
                );
            }
        }
    }

    /// Follows `forward`. From the gradient by `z`, writes that by the weights, and adds to that by the input.
    pub fn backward(
        &mut self,
        input: &[f32],
        by_z: &[f32],
        by_weights: &mut [f32],
        mut sum: Option<&mut Sum>,
    ) {
        let Geometry { source: shape, layer: input_shape, .. } = self.geometry;
        self.weights.data.fill(0.0);
        let frames = input.chunks_exact(input_shape.len()).zip(by_z.chunks_exact(shape.len()));
        for (frame, (input, by_z)) in frames.enumerate() {
            self.by_input.fill(0.0);
            for (y, by_z) in by_z.chunks_exact(shape.row_len()).enumerate() {
                self.geometry.unfold(input, y, &mut self.patches.data);
                let patches = self.patches.view().transposed();
                strided_product(
                    patches,
                    by_z,
                    &mut self.weights.data,
                    (shape.channels, shape.channels),
                    true,
                );
                if sum.is_some() {
                    dense_product(
                        Strided::new(by_z, shape.channels),
                        &self.transposed,
                        &mut self.patches,
                        false,
                    );
                    self.geometry.fold(&self.patches.data, y, &mut self.by_input);
                }
            }
            if let Some(sum) = &mut sum {
                vectorised!(sum.add(frame * input.len(), &self.by_input));
            }
        }
        for row in 0..self.weights.rows {
            by_weights[self.stored(row)..][..shape.channels].copy_from_slice(self.weights.row(row));
        }
    }
}

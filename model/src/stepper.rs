//! What the spike engine and candle both do.

use crate::error::Result;
use crate::net::{LayerInput, Shape};

/// The layers of a model's modules, with their state.
pub trait Stepper: Send {
    fn reset(&mut self);
    /// Steps one module, and writes its readout's currents.
    fn step(&mut self, module: usize, input: &[f32], currents: &mut [f32]) -> Result<()>;
    /// How many values of a input, which has this shape, were not zero in the last step.
    fn active(&mut self, module: usize, input: LayerInput, shape: Shape) -> usize;
    /// Those values, `[channel][y][x]`, if the engine keeps them as floats.
    fn values(&self, _module: usize, _input: LayerInput) -> Option<Vec<f32>> {
        None
    }
}

//! What the spike engine and candle both do.

use crate::error::Result;
use crate::net::{LayerInput, Window};

/// The layers of a model's modules, with their state.
pub trait Stepper: Send {
    fn reset(&mut self);
    /// Steps one module, and writes its readout's currents. Those of cells that are not needed may be any number.
    fn step(&mut self, module: usize, input: &[f32], currents: &mut [f32]) -> Result<()>;
    /// How many values of an input were not zero in the last step. The window is what a layer or a source needs.
    fn active(&mut self, module: usize, input: LayerInput, window: &Window) -> usize;
    /// All the input's values, `[channel][y][x]`, if the engine keeps them as floats.
    fn values(&self, _module: usize, _input: LayerInput) -> Option<Vec<f32>> {
        None
    }
}

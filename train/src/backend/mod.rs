//! Two ways to differentiate a module: candle, which also runs on a GPU, and our own for CPUs.

mod candle;
mod cpu;
#[cfg(test)]
mod tests;

pub(crate) use self::candle::CandleBackend;
pub use self::cpu::CpuBackend;
use goldeye_model::Result;

/// Which statistics the norms use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Statistics {
    /// Those of the samples at hand, over all their steps.
    Batch,
    Running,
}

/// One module over whole samples. Tensors are `[sample][step][y][x][channel]`, and `weights` and `gradient`
/// are the whole model's.
pub trait Backend: Send {
    /// Returns the currents of each readout.
    fn forward(
        &mut self,
        weights: &[f32],
        input: Vec<f32>,
        steps: usize,
        statistics: Statistics,
    ) -> Result<Vec<Vec<f32>>>;

    /// Follows a `forward` with these weights and batch statistics. Takes the loss's gradient by each readout,
    /// and what each spike adds to the loss. Writes the module's part of `gradient`, with the batch's statistics in
    /// the place of the running ones. Returns the gradient by the input if `to_input`.
    fn backward(
        &mut self,
        weights: &[f32],
        readouts: &[Vec<f32>],
        spike_cost: f32,
        gradient: &mut [f32],
        to_input: bool,
    ) -> Result<Vec<f32>>;
}

//! How much memory the gradients take, and how much a GPU has.

use goldeye_model::net::{Layer, Module};

use crate::backend::CpuBackend;
use crate::error::Result;
use crate::settings::Device;

/// candle keeps the result of every operation until the backward pass has ended: about so many for each neuron.
const VALUES_PER_NEURON: usize = 24;
/// It holds the weights, their kernels, and the gradients of both.
const COPIES_OF_WEIGHTS: usize = 4;

impl Device {
    /// Roughly the most that the gradients of `modules` take while this device works on so many frames at once.
    pub fn gradient_bytes(self, modules: &[Module], frames: usize) -> usize {
        if self == Self::Cpu {
            return frames * modules.iter().map(CpuBackend::bytes_per_frame).sum::<usize>();
        }
        let neurons: usize = modules.iter().map(Module::neurons).sum();
        let weights: usize = modules.iter().map(|module| module.slot.len()).sum();
        let unfolded =
            modules.iter().flat_map(|module| &module.layers).map(unfolded_values).max().unwrap_or(0);
        size_of::<f32>() * (frames * (VALUES_PER_NEURON * neurons + unfolded) + COPIES_OF_WEIGHTS * weights)
    }

    /// None unless it is a GPU. One that cannot be opened is an error.
    pub fn free_gpu_bytes(self) -> Result<Option<usize>> {
        #[cfg(feature = "cuda")]
        if let Self::Cuda(number) = self {
            use candle_core::cuda::cudarc::driver::CudaContext;

            let memory = CudaContext::new(number).and_then(|context| context.mem_get_info());
            return memory.map(|(free, _)| Some(free)).map_err(|error| {
                let message = format!(
                    "cannot use GPU {number} ({:?}); check that `nvidia-smi` lists it, or leave out --device",
                    error.0
                );
                goldeye_model::ModelError::Settings(message).into()
            });
        }
        Ok(None)
    }
}

/// A convolution lays out the patch around each pixel in full, one source at a time.
fn unfolded_values(layer: &Layer) -> usize {
    let channels = layer.sources.iter().map(|source| source.shape.channels).max().unwrap_or(0);
    if layer.convolves { layer.shape.pixels() * layer.kernel.side().pow(2) * channels } else { 0 }
}

#[cfg(test)]
mod tests {
    use goldeye_model::testing::{card, tiny_paper};

    use super::*;

    #[test]
    fn a_gpu_needs_room_for_the_weights_and_the_same_again_for_each_frame() {
        let graph = card(tiny_paper(), [16, 16], 4).graph().unwrap();
        let bytes = |device: Device, frames| device.gradient_bytes(&graph.modules, frames);
        let [weights, one, many] = [0, 1, 100].map(|frames| bytes(Device::Cuda(0), frames));
        assert_eq!(weights, 16 * graph.modules.iter().map(|module| module.slot.len()).sum::<usize>());
        assert_eq!(many - weights, 100 * (one - weights));
        assert!(many > 5 * bytes(Device::Cpu, 100), "candle keeps far more than our own kernels");
        assert_eq!(bytes(Device::Candle, 100), many);
        assert_eq!(Device::Candle.free_gpu_bytes().unwrap(), None);
    }
}

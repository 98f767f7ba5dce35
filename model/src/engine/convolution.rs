//! One thread's share of a spiking convolution: up to 64 channels over a band of rows.

use fearless_simd::prelude::*;

use super::analog::{Analog, Window};
use super::firing::Neurons;
use super::passes::Passes;
use super::quantise::IntegerLayer;
use super::scratch::Scratch;
use super::signals::Signals;
use super::spikes::Share;
use crate::net::{Layer, LayerInput};

enum Synapses {
    Analog(Analog),
    Spikes(Passes),
}

/// The channels whose nine taps fit in registers at once.
struct Block {
    synapses: Synapses,
    neurons: Neurons,
}

pub(super) struct Convolution {
    layer: usize,
    share: Share,
    block_len: usize,
    blocks: Vec<Block>,
}

impl Convolution {
    /// Appends its weights to `packed`.
    pub fn new(
        index: usize,
        layer: &Layer,
        integers: &IntegerLayer,
        share: Share,
        lanes: usize,
        packed: &mut Vec<i16>,
    ) -> Self {
        let channels = 64 * share.words.start..layer.shape.channels.min(64 * share.words.end);
        // Two vectors need 18 accumulators, which only AVX-512 has room for.
        let block_len = if lanes == 32 && channels.len() > 32 { 64 } else { lanes };
        let block = |first: usize| {
            let block = first..first + block_len;
            let synapses = match layer.sources[0].input {
                LayerInput::Module => Synapses::Analog(Analog::new(layer, integers, block.clone())),
                _ => Synapses::Spikes(Passes::new(layer, integers, block.clone(), lanes, packed)),
            };
            Block { synapses, neurons: Neurons::new(index, layer, integers, block, &share.band) }
        };
        let blocks = channels.step_by(block_len).map(block).collect();
        Self { layer: index, share, block_len, blocks }
    }

    pub fn reset(&mut self) {
        self.blocks.iter_mut().for_each(|block| block.neurons.reset());
    }

    #[inline(always)]
    pub fn run<S: Simd>(&mut self, simd: S, signals: &Signals, scratch: &mut Scratch) {
        let Share { words, band } = &self.share;
        signals.spikes[self.layer].fetch::<true>(words.start, band.clone());
        match &self.blocks[0].synapses {
            Synapses::Analog(_) => signals.input.read(band.start..band.end + 2, &mut scratch.numbers),
            Synapses::Spikes(passes) => passes.fetch_spikes(signals, band),
        }
        match const { S::i16s::LEN } {
            32 if self.block_len == 64 => self.run_blocks::<S, 64>(simd, signals, scratch),
            32 => self.run_blocks::<S, 32>(simd, signals, scratch),
            16 => self.run_blocks::<S, 16>(simd, signals, scratch),
            _ => self.run_blocks::<S, 8>(simd, signals, scratch),
        }
    }

    #[inline(always)]
    fn run_blocks<S: Simd, const N: usize>(&mut self, simd: S, signals: &Signals, scratch: &mut Scratch) {
        let band = &self.share.band;
        let stride = signals.input.stride;
        for Block { synapses, neurons } in &mut self.blocks {
            match synapses {
                Synapses::Spikes(passes) => passes.run::<S, N>(simd, neurons, band, signals, scratch),
                Synapses::Analog(analog) => {
                    for y in band.clone() {
                        let rows = &scratch.numbers[(y - band.start) * stride..][..3 * stride];
                        match signals.input_shape.channels {
                            1 => neurons.step_row::<S, N>(simd, signals, y, Window::<1>(analog, rows)),
                            _ => neurons.step_row::<S, N>(simd, signals, y, Window::<2>(analog, rows)),
                        }
                    }
                }
            }
        }
    }
}

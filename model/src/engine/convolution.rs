//! One thread's share of a spiking convolution: up to 64 channels over a band of rows.

use fearless_simd::prelude::*;

use super::analog::{Analog, InputRows};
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

/// The channels that take each spike together: one or two vectors of them.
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
        let block_len = if lanes >= 16 && channels.len() > lanes { 2 * lanes } else { lanes };
        let block = |first: usize| {
            let block = first..first + block_len;
            let synapses = match layer.sources[0].input {
                LayerInput::Module => Synapses::Analog(Analog::new(layer, integers, block.clone())),
                _ => Synapses::Spikes(Passes::new(
                    layer,
                    integers,
                    block.clone(),
                    &share.columns,
                    lanes,
                    packed,
                )),
            };
            Block { synapses, neurons: Neurons::new(index, layer, integers, block, &share) }
        };
        let blocks = channels.step_by(block_len).map(block).collect();
        Self { layer: index, share, block_len, blocks }
    }

    pub fn reset(&mut self) {
        self.blocks.iter_mut().for_each(|block| block.neurons.reset());
    }

    #[inline(always)]
    pub fn run<S: Simd>(&mut self, simd: S, signals: &Signals, scratch: &mut Scratch) {
        let Share { words, band, .. } = &self.share;
        signals.spikes[self.layer].fetch::<true>(words.start, band.clone());
        match &self.blocks[0].synapses {
            Synapses::Analog(_) => signals.input.read(band.start..band.end + 2, &mut scratch.numbers),
            Synapses::Spikes(passes) => passes.fetch_spikes(signals, band),
        }
        match const { S::i16s::LEN } {
            32 if self.block_len == 64 => self.run_blocks::<S, 64>(simd, signals, scratch),
            32 => self.run_blocks::<S, 32>(simd, signals, scratch),
            16 if self.block_len == 32 => self.run_blocks::<S, 32>(simd, signals, scratch),
            16 => self.run_blocks::<S, 16>(simd, signals, scratch),
            _ => self.run_blocks::<S, 8>(simd, signals, scratch),
        }
    }

    #[inline(always)]
    fn run_blocks<S: Simd, const N: usize>(&mut self, simd: S, signals: &Signals, scratch: &mut Scratch) {
        let Share { band, columns, .. } = &self.share;
        let stride = signals.input.stride;
        for Block { synapses, neurons } in &mut self.blocks {
            match synapses {
                Synapses::Spikes(passes) => passes.run::<S, N>(simd, neurons, band, signals, scratch),
                Synapses::Analog(analog) => {
                    for y in band.clone() {
                        let first = (y - band.start) * stride + columns.start * signals.input_shape.channels;
                        let rows = &scratch.numbers[first..];
                        match signals.input_shape.channels {
                            1 => neurons.step_row::<S, N>(
                                simd,
                                signals,
                                y,
                                InputRows::<1>(analog, rows, stride),
                            ),
                            _ => neurons.step_row::<S, N>(
                                simd,
                                signals,
                                y,
                                InputRows::<2>(analog, rows, stride),
                            ),
                        }
                    }
                }
            }
        }
    }
}

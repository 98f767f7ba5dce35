//! A dense layer: each input spike adds one row of weights.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use fearless_simd::prelude::*;
use goldeye_numerics::{Aligned, ones};

use super::analog::Analog;
use super::neuron::{Constants, count, fire, load, part};
use super::quantise::IntegerLayer;
use super::scratch::Scratch;
use super::signals::Signals;
use crate::net::{Activation, Layer, LayerInput, Source};

enum Synapses {
    /// One for each two vectors of channels.
    Analog(Vec<Analog>),
    /// `[input][channel]`, then a row of zeros; and the list of this step's spikes.
    Spikes(Source, Aligned<i16>, Vec<usize>),
}

enum Neurons {
    Firing { layer: usize, first_word: usize, counts: bool, constants: Constants, membranes: Aligned<i16> },
    Readout,
}

pub(super) struct Dense {
    synapses: Synapses,
    currents: Aligned<i16>,
    neurons: Neurons,
}

impl Dense {
    pub fn new(
        index: usize,
        layer: &Layer,
        integers: &IntegerLayer,
        words: Range<usize>,
        lanes: usize,
    ) -> Self {
        let source = &layer.sources[0];
        let channels = layer.shape.channels;
        let share = 64 * words.start..64 * words.end;
        let stride = 64 * words.len();
        let synapses = if source.input == LayerInput::Module {
            let blocks = share.clone().step_by(2 * lanes);
            Synapses::Analog(
                blocks.map(|first| Analog::new(layer, integers, first..first + 2 * lanes)).collect(),
            )
        } else {
            let mut weights = Aligned::zeros((source.shape.len() + 1) * stride);
            for (row, values) in
                weights.chunks_exact_mut(stride).zip(integers.weights[0].chunks_exact(channels))
            {
                let values = &values[share.start..share.end.min(channels)];
                row[..values.len()].copy_from_slice(values);
            }
            Synapses::Spikes(source.clone(), weights, Vec::with_capacity(source.shape.len() + 3))
        };
        let neurons = if layer.fires() {
            Neurons::Firing {
                layer: index,
                first_word: words.start,
                counts: layer.activation == Activation::IntegrateAndFire,
                constants: Constants::new(integers, share),
                membranes: Aligned::zeros(stride),
            }
        } else {
            Neurons::Readout
        };
        Self { synapses, currents: Aligned::zeros(stride), neurons }
    }

    pub fn reset(&mut self) {
        if let Neurons::Firing { membranes, .. } = &mut self.neurons {
            membranes.fill(0);
        }
    }

    #[inline(always)]
    pub fn run<S: Simd>(
        &mut self,
        simd: S,
        signals: &Signals,
        Scratch { pooled, numbers, .. }: &mut Scratch,
    ) {
        let lanes = S::i16s::LEN;
        let currents = &mut *self.currents;
        match &mut self.synapses {
            Synapses::Analog(blocks) => {
                signals.input.read(0..1, numbers);
                for (block, out) in blocks.iter().zip(currents.chunks_exact_mut(2 * lanes)) {
                    block.weigh(simd, numbers, out);
                }
            }
            Synapses::Spikes(Source { input, shape, .. }, weights, spikes) => {
                spikes.clear();
                (0..shape.channels.div_ceil(64))
                    .for_each(|word| signals.fetch(*input, word, &(0..shape.height)));
                for word in 0..shape.channels.div_ceil(64) {
                    for y in 0..shape.height {
                        for (x, bits) in
                            signals.row(*input, word, y, pooled)[..shape.width].iter().enumerate()
                        {
                            let first = (y * shape.width + x) * shape.channels + 64 * word;
                            ones(bits.load(Relaxed)).for_each(|bit| spikes.push(first + bit));
                        }
                    }
                }
                // Four rows at a time keep four streams of loads in flight, and quarter the stores.
                spikes.resize(spikes.len().next_multiple_of(4), shape.len());
                currents.fill(0);
                let stride = currents.len();
                for four in spikes.as_chunks::<4>().0 {
                    let [a, b, c, d] = four.map(|input| &weights[input * stride..][..stride]);
                    for vector in 0..stride / lanes {
                        let sum = (load(simd, a, vector) + load(simd, b, vector))
                            + (load(simd, c, vector) + load(simd, d, vector));
                        (load(simd, currents, vector) + sum).store_slice(part::<S>(currents, vector));
                    }
                }
            }
        }
        match &mut self.neurons {
            Neurons::Firing { layer, first_word, counts, constants, membranes } => {
                for word in 0..currents.len() / 64 {
                    let mut fired = 0;
                    for vector in 64 * word / lanes..64 * (word + 1) / lanes {
                        let current =
                            load(simd, currents, vector).saturating_add(load(simd, &constants.bias, vector));
                        let threshold = load(simd, &constants.threshold, vector);
                        let membrane = part::<S>(membranes, vector);
                        let bits = if *counts {
                            count(simd, membrane, current, threshold)
                        } else {
                            fire(simd, membrane, current, threshold)
                        };
                        fired |= bits << (vector * lanes % 64);
                    }
                    signals.spikes[*layer].row(*first_word + word, 0)[0].store(fired, Relaxed);
                }
            }
            Neurons::Readout => signals.output.write(0..1, currents),
        }
    }
}

//! Back-propagation through time on a CPU, written for spikes. One instance is one thread's.

mod neurons;
mod pool;
mod synapses;
mod taps;

use self::neurons::Neurons;
use self::synapses::{Input, Sum, Synapses};
use super::{Backend, Statistics};
use crate::error::Result;
use crate::math::Aligned;
use crate::net::{Activation, Feed, Module};

/// What the forward pass keeps of a layer. The memory is reused, since fresh pages cost more than the sums.
#[derive(Default)]
struct Kept {
    /// The weighted input, before the norm.
    z: Aligned<f32>,
    /// The membranes before their reset, from which the spikes follow.
    charged: Aligned<f32>,
    /// The same after pooling, if a later layer takes that.
    pooled: Aligned<f32>,
}

pub(crate) struct CpuBackend {
    module: Module,
    synapses: Vec<Vec<Synapses>>,
    neurons: Vec<Neurons>,
    input: Vec<f32>,
    steps: usize,
    kept: Vec<Kept>,
    spare: Vec<Aligned<f32>>,
}

impl CpuBackend {
    pub fn new(module: &Module) -> Self {
        let layers = module.layers.iter();
        Self {
            module: module.clone(),
            synapses: layers
                .clone()
                .map(|layer| layer.sources.iter().map(|source| Synapses::new(layer, source)).collect())
                .collect(),
            neurons: layers.clone().map(Neurons::new).collect(),
            input: vec![],
            steps: 0,
            kept: layers.map(|_| Kept::default()).collect(),
            spare: vec![],
        }
    }

    /// Writes the statistics that the last forward pass used, in the place of the running ones.
    pub fn write_statistics(&self, model: &mut [f32]) {
        self.neurons.iter().for_each(|neurons| neurons.write_statistics(model));
    }

    /// The bytes that one frame of one sample takes, with room for the gradients.
    pub fn bytes_per_frame(module: &Module) -> usize {
        3 * size_of::<f32>() * module.neurons()
    }
}

fn input_of<'a>(module: &Module, feed: Feed, input: &'a [f32], kept: &'a [Kept]) -> Input<'a> {
    let values = match feed {
        Feed::Input => input,
        Feed::Same(layer) | Feed::Doubled(layer) => &kept[layer].charged,
        Feed::Pooled(layer) => &kept[layer].pooled,
    };
    Input {
        values,
        activation: feed.layer().map_or(Activation::Readout, |layer| module.layers[layer].activation),
    }
}

/// The gradients by the outputs of the layers that the backward pass has yet to reach.
struct Pending<'a> {
    sums: Vec<Option<Aligned<f32>>>,
    spare: &'a mut Vec<Aligned<f32>>,
}

impl Pending<'_> {
    fn buffer(&mut self, len: usize) -> Aligned<f32> {
        let mut buffer = self.spare.pop().unwrap_or_default();
        buffer.reuse(len);
        buffer
    }

    fn sum(&mut self, layer: usize, len: usize) -> Sum<'_> {
        let fresh = self.sums[layer].is_none();
        let buffer = self.sums[layer].take().unwrap_or_else(|| self.buffer(len));
        Sum { values: self.sums[layer].insert(buffer), fresh }
    }
}

impl Backend for CpuBackend {
    fn forward(
        &mut self,
        weights: &[f32],
        input: Vec<f32>,
        steps: usize,
        statistics: Statistics,
    ) -> Result<Vec<Vec<f32>>> {
        (self.input, self.steps) = (input, steps);
        let (module, frames) = (&self.module, self.input.len() / self.module.input.len());
        for (index, layer) in module.layers.iter().enumerate() {
            let (earlier, later) = self.kept.split_at_mut(index);
            let Kept { z, charged, .. } = &mut later[0];
            z.reuse(frames * layer.shape.len());
            charged.reuse(z.len());
            for (number, (source, synapses)) in
                layer.sources.iter().zip(&mut self.synapses[index]).enumerate()
            {
                if let Feed::Pooled(above) = source.feed {
                    let Kept { charged, pooled, .. } = &mut earlier[above];
                    pooled.reuse(frames * source.shape.len());
                    pool::forward(module.layers[above].shape, charged, pooled);
                }
                synapses.load(&weights[source.weights.clone()]);
                synapses.forward(
                    input_of(module, source.feed, &self.input, earlier),
                    &mut Sum { values: z, fresh: number == 0 },
                );
            }
            self.neurons[index].normalise(weights, z, statistics);
            self.neurons[index].forward(
                z,
                layer.residual.map(|residual| &*earlier[residual].charged),
                steps,
                charged,
            );
        }
        Ok(self.kept[module.output..].iter().map(|kept| kept.charged.to_vec()).collect())
    }

    fn backward(
        &mut self,
        readouts: &[Vec<f32>],
        spike_cost: f32,
        gradient: &mut [f32],
        to_input: bool,
    ) -> Result<Vec<f32>> {
        let (module, kept) = (&self.module, &self.kept);
        let mut pending = Pending { sums: kept.iter().map(|_| None).collect(), spare: &mut self.spare };
        let mut by_input = vec![0.0; if to_input { self.input.len() } else { 0 }];
        for (index, layer) in module.layers.iter().enumerate().rev() {
            let Kept { z, charged, .. } = &kept[index];
            if !layer.fires() {
                pending.sum(index, z.len()).add(0, &readouts[index - module.output]);
            }
            let mut own = pending.sums[index].take().expect("every layer leads to a readout");
            let residual = layer.residual.map(|residual| pending.sum(residual, z.len()));
            let cost = if layer.fires() { spike_cost } else { 0.0 };
            self.neurons[index].backward((z, charged), self.steps, cost, &mut own, residual, gradient);

            for (source, synapses) in layer.sources.iter().zip(&mut self.synapses[index]) {
                let (input, weights) =
                    (input_of(module, source.feed, &self.input, kept), &mut gradient[source.weights.clone()]);
                let mut backward = |sum: Option<Sum>| synapses.backward(input, &own, weights, sum);
                match source.feed {
                    Feed::Input => backward(to_input.then_some(Sum { values: &mut by_input, fresh: true })),
                    Feed::Same(above) | Feed::Doubled(above) => {
                        backward(Some(pending.sum(above, input.values.len())))
                    }
                    Feed::Pooled(above) => {
                        let (mut pooled, charged) =
                            (pending.buffer(input.values.len()), &*kept[above].charged);
                        backward(Some(Sum { values: &mut pooled, fresh: true }));
                        let mut sum = pending.sum(above, charged.len());
                        pool::backward(
                            module.layers[above].shape,
                            input.activation,
                            (charged, input.values),
                            &pooled,
                            &mut sum,
                        );
                        pending.spare.push(pooled);
                    }
                }
            }
            pending.spare.push(own);
        }
        self.write_statistics(gradient);
        Ok(by_input)
    }
}

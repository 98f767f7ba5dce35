//! Back-propagation through time on a CPU, for spikes and for numbers. One instance is one thread's.

mod neurons;
mod pool;
mod synapses;
mod taps;
mod values;
mod winograd;

use goldeye_model::Result;
use goldeye_model::net::{Activation, Layer, LayerInput, Module};
use goldeye_numerics::Aligned;

use self::neurons::Neurons;
use self::synapses::Synapses;
use self::values::{Input, RowAffine, Sum};
use self::winograd::Winograd;
use super::{Backend, Statistics};

/// Runs the body with `$N` as the widest piece that divides the channels, which then compiles to one vector.
macro_rules! by_pieces {
    ($channels:expr, $N:ident => $body:expr) => {
        goldeye_numerics::vectorised!(match $channels.trailing_zeros() {
            4.. => {
                const $N: usize = 16;
                $body
            }
            3 => {
                const $N: usize = 8;
                $body
            }
            2 => {
                const $N: usize = 4;
                $body
            }
            _ => {
                const $N: usize = 1;
                $body
            }
        })
    };
}
use by_pieces;

/// What the forward pass keeps of a layer. The memory is reused, since fresh pages cost more than the sums.
#[derive(Default)]
struct Kept {
    /// The weighted input, before the norm.
    z: Aligned<f32>,
    /// The membranes before their reset, from which the spikes follow.
    charged: Aligned<f32>,
    /// In place of the membranes, if they follow from `z` alone.
    affine: Option<RowAffine>,
    /// The membranes after pooling, if a later layer takes that.
    pooled: Aligned<f32>,
}

pub struct CpuBackend {
    module: Module,
    /// For each source of each layer; none if the layer is left to `winograd`.
    synapses: Vec<Option<Vec<Synapses>>>,
    winograd: Winograd,
    neurons: Vec<Neurons>,
    input: Vec<f32>,
    steps: usize,
    kept: Vec<Kept>,
    spare: Vec<Aligned<f32>>,
}

impl CpuBackend {
    pub fn new(module: &Module) -> Self {
        let layers = module.layers.iter();
        let synapses = |layer: &Layer| {
            let each = layer.sources.iter().map(|source| Synapses::new(layer, source));
            (!Winograd::suits(module, layer)).then(|| each.collect())
        };
        let is_residual = |index| module.layers.iter().any(|layer| layer.residual == Some(index));
        Self {
            module: module.clone(),
            synapses: layers.clone().map(synapses).collect(),
            winograd: Winograd::default(),
            neurons: layers
                .clone()
                .enumerate()
                .map(|(index, layer)| Neurons::new(layer, is_residual(index)))
                .collect(),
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

fn input_of<'a>(module: &Module, feed: LayerInput, input: &'a [f32], kept: &'a [Kept]) -> Input<'a> {
    let Some(layer) = feed.layer() else {
        return Input { values: input, affine: None, activation: Activation::Linear };
    };
    let (values, affine) = match (feed, &kept[layer]) {
        (LayerInput::Pooled(_), Kept { pooled, .. }) => (pooled, None),
        (_, Kept { z, affine: Some(affine), .. }) => (z, Some(affine)),
        (_, Kept { charged, .. }) => (charged, None),
    };
    Input { values, affine, activation: module.layers[layer].activation }
}

/// The gradients by the outputs of the layers that the backward pass has yet to reach.
struct Pending<'a> {
    sums: Vec<Option<Aligned<f32>>>,
    spare: &'a mut Vec<Aligned<f32>>,
}

impl Pending<'_> {
    /// The smallest spare that is large enough, and of those the last in use. From the second pass on there is one.
    fn buffer(&mut self, len: usize) -> Aligned<f32> {
        let fitting = self.spare.iter().enumerate().rev().filter(|(_, spare)| spare.capacity() >= len);
        let best = fitting.min_by_key(|(_, spare)| spare.capacity()).map(|(index, _)| index);
        let mut buffer = best.map(|index| self.spare.remove(index)).unwrap_or_default();
        buffer.reuse(len);
        buffer
    }

    /// Takes out the sum of a layer, if one is named and has one, or else a buffer that is fresh.
    fn take(&mut self, layer: Option<usize>, len: usize) -> (Aligned<f32>, bool) {
        match layer.and_then(|layer| self.sums[layer].take()) {
            Some(sum) => (sum, false),
            None => (self.buffer(len), true),
        }
    }

    fn sum(&mut self, layer: usize, len: usize) -> Sum<'_> {
        let (buffer, fresh) = self.take(Some(layer), len);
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
        let module = &self.module;
        let frames = self.input.len() / self.module.input.len();
        for (index, layer) in module.layers.iter().enumerate() {
            let (earlier, later) = self.kept.split_at_mut(index);
            for source in &layer.sources {
                let LayerInput::Pooled(above) = source.input else { continue };
                let mut pooled = std::mem::take(&mut earlier[above].pooled);
                pooled.reuse(frames * source.shape.len());
                let cells = input_of(module, LayerInput::Same(above), &self.input, earlier);
                pool::forward(module.layers[above].shape, cells, &mut pooled);
                earlier[above].pooled = pooled;
            }
            let inputs: Vec<Input> = layer
                .sources
                .iter()
                .map(|source| input_of(module, source.input, &self.input, earlier))
                .collect();
            let Kept { z, charged, affine, .. } = &mut later[0];
            let neurons = &mut self.neurons[index];
            z.reuse(frames * layer.shape.len());
            match &mut self.synapses[index] {
                None => self.winograd.forward(layer, weights, &inputs, z),
                Some(synapses) => {
                    for (number, synapses) in synapses.iter_mut().enumerate() {
                        synapses.load(&weights[layer.sources[number].weights.clone()]);
                        synapses.forward(inputs[number], &mut Sum { values: z, fresh: number == 0 });
                    }
                }
            }
            neurons.normalise(weights, z, statistics);
            if neurons.is_instant {
                *affine = Some(neurons.affine());
            } else {
                charged.reuse(z.len());
                neurons.forward(
                    z,
                    layer.residual.map(|residual| &*earlier[residual].charged),
                    steps,
                    charged,
                );
            }
        }
        Ok(self.kept[module.output..].iter().map(|kept| kept.charged.to_vec()).collect())
    }

    fn backward(
        &mut self,
        weights: &[f32],
        readouts: &[Vec<f32>],
        spike_cost: f32,
        gradient: &mut [f32],
        to_input: bool,
    ) -> Result<Vec<f32>> {
        let module = &self.module;
        let kept = &self.kept;
        let mut pending = Pending { sums: kept.iter().map(|_| None).collect(), spare: &mut self.spare };
        let mut by_input = vec![];
        for (index, layer) in module.layers.iter().enumerate().rev() {
            let Kept { z, charged, .. } = &kept[index];
            if !layer.fires() {
                pending.sum(index, z.len()).add(0, &readouts[index - module.output]);
            }
            let mut own = pending.sums[index].take().expect("every layer leads to a readout");
            let residual = layer.residual.map(|residual| pending.sum(residual, z.len()));
            let cost = if layer.fires() { spike_cost } else { 0.0 };
            self.neurons[index].backward((z, charged), self.steps, cost, &mut own, residual, gradient);

            let inputs: Vec<Input> = layer
                .sources
                .iter()
                .map(|source| input_of(module, source.input, &self.input, kept))
                .collect();
            // The gradient of a source goes straight into its layer's sum, unless pooling lies between.
            let mut buffers: Vec<_> = (layer.sources.iter().zip(&inputs))
                .map(|(source, input)| {
                    let direct =
                        source.input.layer().filter(|&above| source.input != LayerInput::Pooled(above));
                    pending.take(direct, input.values.len())
                })
                .collect();
            let mut sums: Vec<Sum> =
                buffers.iter_mut().map(|(values, fresh)| Sum { values, fresh: *fresh }).collect();
            match &mut self.synapses[index] {
                None => self.winograd.backward(layer, (weights, &inputs), &own, gradient, &mut sums),
                Some(synapses) => {
                    for (number, (source, sum)) in layer.sources.iter().zip(&mut sums).enumerate() {
                        let slot = source.weights.clone();
                        let wanted = to_input || source.input != LayerInput::Module;
                        let forward = (&weights[slot.clone()], inputs[number]);
                        synapses[number].backward(forward, &own, &mut gradient[slot], wanted.then_some(sum));
                    }
                }
            }
            for (source, (buffer, _)) in layer.sources.iter().zip(buffers) {
                match source.input {
                    LayerInput::Same(above) | LayerInput::Doubled(above) => {
                        pending.sums[above] = Some(buffer);
                        continue;
                    }
                    LayerInput::Pooled(above) => {
                        let cells = input_of(module, LayerInput::Same(above), &self.input, kept);
                        let sum = pending.sum(above, cells.values.len());
                        pool::backward(module.layers[above].shape, cells, &buffer, sum);
                    }
                    LayerInput::Module if to_input => by_input = buffer.to_vec(),
                    LayerInput::Module => {}
                }
                pending.spare.push(buffer);
            }
            pending.spare.push(own);
        }
        self.write_statistics(gradient);
        Ok(by_input)
    }
}

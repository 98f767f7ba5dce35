//! Back-propagation through time on a CPU, for spikes and for numbers. One instance is one thread's.

mod first;
mod neurons;
mod pool;
mod synapses;
mod taps;
mod values;
mod weighing;
mod winograd;

use goldeye_model::Result;
use goldeye_model::net::{Activation, Layer, LayerInput, Module, Source};
use goldeye_numerics::Aligned;

use self::neurons::{Drive, Neurons};
use self::values::{Input, Outputs, RowAffine, Sum, Values};
use self::weighing::{Gradients, Weighing};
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

/// What the forward pass keeps of a layer.
struct Kept {
    /// The weighted input, before the norm.
    z: Aligned<f32>,
    outputs: Outputs,
    /// In place of the outputs, if they follow from `z` alone.
    affine: Option<RowAffine>,
}

pub struct CpuBackend {
    module: Module,
    weighings: Vec<Weighing>,
    winograd: Winograd,
    neurons: Vec<Neurons>,
    input: Vec<f32>,
    steps: usize,
    kept: Vec<Kept>,
    /// Each layer's outputs after pooling, if a later layer takes that.
    pooled: Vec<Outputs>,
    spare: Vec<Aligned<f32>>,
}

impl CpuBackend {
    pub fn new(module: &Module) -> Self {
        let layers = module.layers.iter();
        let is_residual = |index| module.layers.iter().any(|layer| layer.residual == Some(index));
        Self {
            module: module.clone(),
            weighings: layers.clone().map(|layer| Weighing::new(module, layer)).collect(),
            winograd: Winograd::default(),
            neurons: layers
                .clone()
                .enumerate()
                .map(|(index, layer)| Neurons::new(layer, is_residual(index)))
                .collect(),
            input: vec![],
            steps: 0,
            pooled: layers.clone().map(|layer| Outputs::new(layer.activation)).collect(),
            kept: layers
                .map(|layer| Kept {
                    z: Aligned::default(),
                    outputs: Outputs::new(layer.activation),
                    affine: None,
                })
                .collect(),
            spare: vec![],
        }
    }

    /// Writes the statistics that the last forward pass used, in the place of the running ones.
    pub fn write_statistics(&self, model: &mut [f32]) {
        self.neurons.iter().for_each(|neurons| neurons.write_statistics(model));
    }

    /// The bytes that one frame of one sample takes, with room for the gradients.
    pub fn bytes_per_frame(module: &Module) -> usize {
        let output = if module.layers[0].activation == Activation::Lif { 1 } else { size_of::<f32>() };
        (2 * size_of::<f32>() + output) * module.neurons()
    }
}

/// A layer's outputs, before any pooling.
fn outputs_of<'a>(module: &Module, layer: usize, kept: &'a [Kept]) -> Input<'a> {
    let Kept { z, outputs, affine } = &kept[layer];
    let values = if affine.is_some() { Values::Numbers(z) } else { outputs.values() };
    Input { values, affine: affine.as_ref(), activation: module.layers[layer].activation }
}

fn inputs_of<'a>(
    module: &Module,
    layer: &Layer,
    input: &'a [f32],
    kept: &'a [Kept],
    pooled: &'a [Outputs],
) -> Vec<Input<'a>> {
    let of = |source: &Source| match source.input {
        LayerInput::Module => Input::plain(input),
        LayerInput::Same(above) | LayerInput::Doubled(above) => outputs_of(module, above, kept),
        LayerInput::Pooled(above) => Input {
            values: pooled[above].values(),
            affine: None,
            activation: module.layers[above].activation,
        },
    };
    layer.sources.iter().map(of).collect()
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
                self.pooled[above].reuse(frames * source.shape.len());
                pool::forward(
                    module.layers[above].shape,
                    outputs_of(module, above, earlier),
                    &mut self.pooled[above],
                );
            }
            let inputs = inputs_of(module, layer, &self.input, earlier, &self.pooled);
            let Kept { z, outputs, affine } = &mut later[0];
            z.reuse(frames * layer.shape.len());
            self.weighings[index].forward(layer, &mut self.winograd, (weights, &inputs), z);
            let neurons = &mut self.neurons[index];
            neurons.normalise(weights, z, statistics);
            if neurons.is_instant {
                *affine = Some(neurons.affine());
            } else {
                outputs.reuse(z.len());
                let residual = layer.residual.map(|residual| outputs_of(module, residual, earlier));
                neurons.forward(Drive { z, residual, steps }, outputs);
            }
        }
        let currents = |readout: usize| {
            let mut currents = vec![0.0; self.kept[readout].z.len()];
            outputs_of(module, readout, &self.kept).outputs(0, &mut currents);
            currents
        };
        Ok((module.output..module.layers.len()).map(currents).collect())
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
            let z = &kept[index].z;
            if !layer.fires() {
                pending.sum(index, z.len()).add(0, &readouts[index - module.output]);
            }
            let mut own = pending.sums[index].take().expect("every layer leads to a readout");
            let residual = layer.residual.map(|residual| pending.sum(residual, z.len()));
            let cost = if layer.fires() { spike_cost } else { 0.0 };
            let added = layer.residual.map(|residual| outputs_of(module, residual, kept));
            let drive = Drive { z, residual: added, steps: self.steps };
            self.neurons[index].backward(drive, cost, &mut own, residual, gradient);

            let inputs = inputs_of(module, layer, &self.input, kept, &self.pooled);
            // The gradient of a source goes straight into its layer's sum, unless pooling lies between.
            let mut buffers: Vec<_> = (layer.sources.iter().zip(&inputs))
                .map(|(source, input)| {
                    let direct =
                        source.input.layer().filter(|&above| source.input != LayerInput::Pooled(above));
                    pending.take(direct, input.len())
                })
                .collect();
            let mut sums: Vec<Sum> =
                buffers.iter_mut().map(|(values, fresh)| Sum { values, fresh: *fresh }).collect();
            let wanted = to_input || layer.sources[0].input != LayerInput::Module;
            let gradients = Gradients { by_z: &own, model: gradient, sums: &mut sums, wants_sums: wanted };
            self.weighings[index].backward(layer, &mut self.winograd, (weights, &inputs), gradients);
            for (source, (buffer, _)) in layer.sources.iter().zip(buffers) {
                match source.input {
                    LayerInput::Same(above) | LayerInput::Doubled(above) => {
                        pending.sums[above] = Some(buffer);
                        continue;
                    }
                    LayerInput::Pooled(above) => {
                        let cells = outputs_of(module, above, kept);
                        let sum = pending.sum(above, cells.len());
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

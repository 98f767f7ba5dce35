//! A module's gradient by candle's automatic differentiation: the GPU path, and the tests' reference.

use std::collections::HashMap;

use candle_core::{DType, Device, Tensor, Var};
use goldeye_model::candle::{Neurons, channels_first, channels_last, kernel, per_channel, synapses, values};
use goldeye_model::net::{Activation, Module, NORM_EPSILON, RATE_LEVELS, Slot};
use goldeye_model::{ModelError, Result};

use super::{Backend, Statistics};

/// What training takes for the output of counting neurons. The gradient does not see the rounding.
fn rate(current: &Tensor) -> Result<Tensor> {
    let exact = (current.relu()? - (current - 1.0)?.relu()?)?;
    let levels = f64::from(RATE_LEVELS);
    let rounding = (((&exact * levels)?.round()? / levels)? - &exact)?.detach();
    Ok((exact + rounding)?)
}

/// What a backward pass needs from the forward one.
struct Tape {
    input: Var,
    variables: HashMap<Slot, Var>,
    statistics: Vec<(Slot, Tensor)>,
    outputs: Vec<Tensor>,
}

pub(crate) struct CandleBackend {
    module: Module,
    device: Device,
    tape: Option<Tape>,
}

impl CandleBackend {
    pub fn new(module: &Module, device: &Device) -> Self {
        Self { module: module.clone(), device: device.clone(), tape: None }
    }
}

impl Backend for CandleBackend {
    fn forward(
        &mut self,
        weights: &[f32],
        input: Vec<f32>,
        steps: usize,
        statistics: Statistics,
    ) -> Result<Vec<Vec<f32>>> {
        self.tape = None;
        let variable = |values: &[f32]| Var::from_slice(values, values.len(), &self.device);
        let mut tape =
            Tape { input: variable(&input)?, variables: HashMap::new(), statistics: vec![], outputs: vec![] };
        let mut load = |slot: &Slot| -> Result<Tensor> {
            let variable = variable(&weights[slot.clone()])?;
            tape.variables.insert(slot.clone(), variable.clone());
            Ok(variable.into_inner())
        };
        let input = channels_first(&tape.input, self.module.input)?;
        for layer in &self.module.layers {
            let kernels = layer.sources.iter().map(|source| kernel(layer, source, &load(&source.weights)?));
            let mut current = synapses(layer, &kernels.collect::<Result<Vec<_>>>()?, &input, &tape.outputs)?;
            if let Some(norm) = &layer.norm {
                let mut statistic = |slot: &Slot, of: &Tensor| -> Result<Tensor> {
                    let value = match statistics {
                        Statistics::Batch => of.mean_keepdim((0, 2, 3))?,
                        Statistics::Running => per_channel(&variable(&weights[slot.clone()])?.into_inner())?,
                    };
                    tape.statistics.push((slot.clone(), value.detach()));
                    Ok(value)
                };
                let centred = current.broadcast_sub(&statistic(&norm.mean, &current)?)?;
                let deviation =
                    (statistic(&norm.variance, &centred.sqr()?)? + f64::from(NORM_EPSILON))?.sqrt()?;
                current = centred.broadcast_mul(&(per_channel(&load(&norm.gain)?)? / deviation)?)?;
            }
            let current = current.broadcast_add(&per_channel(&load(&layer.bias)?)?)?;
            let at_step =
                |tensor: &Tensor, step| tensor.reshape(((), steps, layer.shape.len()))?.narrow(1, step, 1);
            let mut neurons = Neurons::default();
            let mut outputs = Vec::new();
            for step in 0..steps {
                let residual =
                    layer.residual.map(|residual| at_step(&tape.outputs[residual], step)).transpose()?;
                let current = at_step(&current, step)?;
                outputs.push(match layer.activation {
                    Activation::IntegrateAndFire => rate(&current)?,
                    _ => neurons.step(layer, current, residual.as_ref())?,
                });
            }
            tape.outputs.push(Tensor::cat(&outputs, 1)?.reshape(current.shape())?);
        }
        let readouts =
            tape.outputs[self.module.output..].iter().map(|output| values(&channels_last(output)?)).collect();
        self.tape = Some(tape);
        readouts
    }

    fn backward(
        &mut self,
        _: &[f32],
        readouts: &[Vec<f32>],
        spike_cost: f32,
        gradient: &mut [f32],
        to_input: bool,
    ) -> Result<Vec<f32>> {
        let tape = self.tape.take().expect("a forward pass comes first");
        let (hidden, outputs) = tape.outputs.split_at(self.module.output);
        let mut loss = Tensor::zeros((), DType::F32, &self.device)?;
        for (output, slope) in outputs.iter().zip(readouts) {
            let slope = Tensor::from_slice(slope, slope.len(), &self.device)?;
            loss = (loss + (channels_last(output)?.flatten_all()? * slope)?.sum_all()?)?;
        }
        for spikes in hidden.iter().filter(|_| spike_cost != 0.0) {
            loss = (loss + spikes.sum_all()?.affine(spike_cost.into(), 0.0)?)?;
        }
        let gradients = loss.backward()?;
        // candle skips a variable that a cut graph leaves without a gradient, and would hide the fault.
        let of = |variable: &Var| {
            values(gradients.get(variable).ok_or(ModelError::Candle("a weight got no gradient".into()))?)
        };
        for (slot, variable) in &tape.variables {
            gradient[slot.clone()].copy_from_slice(&of(variable)?);
        }
        for (slot, statistic) in &tape.statistics {
            gradient[slot.clone()].copy_from_slice(&values(statistic)?);
        }
        if to_input { of(&tape.input) } else { Ok(vec![]) }
    }
}

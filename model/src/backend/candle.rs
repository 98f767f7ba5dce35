//! A module in candle's built-in operations: the GPU path, `--engine candle`, and the tests' oracle.
//!
//! Pooling and doubling are spelt out, because candle 0.11's own give wrong gradients without an error.

use std::collections::HashMap;

use candle_core::{DType, Device, Tensor, Var};

use super::{ALPHA, ARCTANGENT_SCALE, Backend, Statistics};
use crate::error::{ModelError, Result};
use crate::net::{
    Activation, BETA, Feed, Layer, Module, NORM_EPSILON, RATE_LEVELS, Shape, Slot, Source, Stencil, THRESHOLD,
};
use crate::runner::Stepper;

/// Tensors are `[frame][channel][y][x]`; this makes one from `[frame][y][x][channel]`.
fn channels_first(values: &Tensor, shape: Shape) -> Result<Tensor> {
    Ok(values
        .reshape(((), shape.height, shape.width, shape.channels))?
        .permute((0, 3, 1, 2))?
        .contiguous()?)
}

fn channels_last(tensor: &Tensor) -> Result<Tensor> {
    Ok(tensor.permute((0, 2, 3, 1))?.contiguous()?.flatten_from(1)?)
}

fn values(tensor: &Tensor) -> Result<Vec<f32>> {
    Ok(tensor.flatten_all()?.to_vec1()?)
}

/// The gradient goes to the first of equal values, as in PyTorch. Activations are never negative.
fn pool(tensor: &Tensor) -> Result<Tensor> {
    let mut tensor = tensor.clone();
    for axis in [3, 2] {
        let mut dimensions = tensor.dims().to_vec();
        let padded = tensor.pad_with_zeros(axis, 0, dimensions[axis] % 2)?;
        dimensions[axis] = dimensions[axis].div_ceil(2);
        dimensions.insert(axis + 1, 2);
        let pairs = padded.reshape(dimensions)?;
        let (first, second) = (pairs.get_on_dim(axis + 1, 0)?, pairs.get_on_dim(axis + 1, 1)?);
        tensor = first.ge(&second)?.where_cond(&first, &second)?;
    }
    Ok(tensor)
}

fn double(tensor: &Tensor) -> Result<Tensor> {
    let (frames, channels, height, width) = tensor.dims4()?;
    let spread = tensor.reshape((frames * channels, height, 1, width, 1))?.broadcast_as((
        frames * channels,
        height,
        2,
        width,
        2,
    ))?;
    Ok(spread.reshape((frames, channels, 2 * height, 2 * width))?)
}

fn feed(feed: Feed, input: &Tensor, outputs: &[Tensor]) -> Result<Tensor> {
    match feed {
        Feed::Input => Ok(input.clone()),
        Feed::Same(layer) | Feed::Doubled(layer) => Ok(outputs[layer].clone()),
        Feed::Pooled(layer) => pool(&outputs[layer]),
    }
}

/// A source's flat weights, in the shape that `synapses` takes.
fn kernel(layer: &Layer, source: &Source, flat: &Tensor) -> Result<Tensor> {
    let (inputs, side, channels) = (source.shape.channels, layer.stencil.side(), layer.shape.channels);
    Ok(match layer.convolves {
        true if layer.stencil != Stencil::Square => flat.reshape((inputs, ()))?,
        true => flat.reshape((inputs, side, side, channels))?.permute((3, 0, 1, 2))?.contiguous()?,
        false => flat.reshape(((), channels))?,
    })
}

/// The weighted sum of a layer's sources.
fn synapses(layer: &Layer, kernels: &[Tensor], input: &Tensor, outputs: &[Tensor]) -> Result<Tensor> {
    let Shape { height, width, channels } = layer.shape;
    let mut sum: Option<Tensor> = None;
    for (source, kernel) in layer.sources.iter().zip(kernels) {
        let input = feed(source.feed, input, outputs)?;
        let term = match source.feed {
            _ if !layer.convolves => channels_last(&input)?.matmul(kernel)?.reshape(((), channels, 1, 1))?,
            // Each pixel's product with the weights is a patch of the layer; candle's own is a plain loop.
            _ if layer.stencil != Stencil::Square => {
                let side = layer.stencil.side();
                let patches = channels_last(&input)?.reshape(((), source.shape.channels))?.matmul(kernel)?;
                let rows =
                    patches.reshape(((), source.shape.width, side, side * channels))?.transpose(1, 2)?;
                channels_first(&rows.contiguous()?, layer.shape)?
            }
            Feed::Doubled(_) => {
                double(&input)?.conv2d(kernel, 1, 1, 1, 1)?.narrow(2, 0, height)?.narrow(3, 0, width)?
            }
            _ => input.conv2d(kernel, 1, 1, 1, 1)?,
        };
        sum = Some(if let Some(sum) = sum { (sum + term)? } else { term });
    }
    Ok(sum.expect("a layer has a source"))
}

fn per_channel(tensor: &Tensor) -> Result<Tensor> {
    Ok(tensor.reshape((1, (), 1, 1))?)
}

/// The memory of one layer.
#[derive(Clone, Default)]
struct Neurons {
    filter: Option<Tensor>,
    membrane: Option<Tensor>,
}

impl Neurons {
    fn step(&mut self, layer: &Layer, mut current: Tensor, residual: Option<&Tensor>) -> Result<Tensor> {
        let charge = |state: &Option<Tensor>, current: Tensor| match state {
            Some(state) => state.affine(BETA.into(), 0.0)? + current,
            None => Ok(current),
        };
        if layer.filtered {
            current = charge(&self.filter, current)?;
            self.filter = Some(current.clone());
        }
        if let Some(residual) = residual {
            current = (current + residual)?;
        }
        match layer.activation {
            Activation::Linear | Activation::Readout => return Ok(current),
            Activation::Relu => return Ok(current.relu()?),
            Activation::Counting => {
                let charged =
                    if let Some(membrane) = &self.membrane { (membrane + current)? } else { current };
                let charged = charged.clamp(-0.5 * THRESHOLD, 1.5 * THRESHOLD)?;
                let spikes = charged.ge(0.5 * THRESHOLD)?.to_dtype(DType::F32)?;
                self.membrane = Some((charged - &spikes)?);
                return Ok(spikes);
            }
            _ => {}
        }
        let charged = charge(&self.membrane, current)?;
        let mut spikes = charged.ge(THRESHOLD)?.to_dtype(DType::F32)?;
        if charged.track_op() {
            // This adds exactly zero, whose derivative is the surrogate's.
            let (fixed, scale) = (charged.detach(), f64::from(ARCTANGENT_SCALE));
            let denominator = (fixed.affine(scale, -scale * f64::from(THRESHOLD))?.sqr()? + 1.0)?;
            spikes = (spikes + ((&charged - fixed)? / denominator)?.affine(f64::from(ALPHA / 2.0), 0.0)?)?;
        }
        self.membrane = Some((charged * spikes.affine(-1.0, 1.0)?)?);
        Ok(spikes)
    }
}

/// What training takes for the output of counting neurons. The gradient does not see the rounding.
fn rate(current: &Tensor) -> Result<Tensor> {
    let (exact, levels) = ((current.relu()? - (current - 1.0)?.relu()?)?, f64::from(RATE_LEVELS));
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
            let (mut neurons, mut outputs) = (Neurons::default(), Vec::new());
            for step in 0..steps {
                let residual =
                    layer.residual.map(|residual| at_step(&tape.outputs[residual], step)).transpose()?;
                let current = at_step(&current, step)?;
                outputs.push(match layer.activation {
                    Activation::Counting => rate(&current)?,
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

/// A layer with its norm folded into its weights.
struct Folded {
    layer: Layer,
    kernels: Vec<Tensor>,
    bias: Tensor,
    neurons: Neurons,
}

struct Stepping {
    input_shape: Shape,
    layers: Vec<Folded>,
    input: Tensor,
    outputs: Vec<Tensor>,
}

pub(crate) struct CandleStepper(Vec<Stepping>);

impl CandleStepper {
    pub fn new(modules: &[Module], weights: &[f32]) -> Result<Self> {
        let fold = |layer: &Layer| {
            let (gains, bias): (Vec<f32>, Vec<f32>) =
                (0..layer.shape.channels).map(|channel| layer.folded(weights, channel)).unzip();
            let kernels = layer.sources.iter().map(|source| {
                let scaled = weights[source.weights.clone()]
                    .iter()
                    .zip(gains.iter().cycle())
                    .map(|(weight, gain)| weight * gain);
                kernel(layer, source, &Tensor::from_iter(scaled, &Device::Cpu)?)
            });
            let (kernels, bias) =
                (kernels.collect::<Result<_>>()?, per_channel(&Tensor::new(bias, &Device::Cpu)?)?);
            Ok(Folded { layer: layer.clone(), kernels, bias, neurons: Neurons::default() })
        };
        let stepping = |module: &Module| {
            let layers = module.running().iter().map(fold).collect::<Result<_>>()?;
            Ok(Stepping {
                input_shape: module.input,
                layers,
                input: Tensor::new(0f32, &Device::Cpu)?,
                outputs: vec![],
            })
        };
        Ok(Self(modules.iter().map(stepping).collect::<Result<_>>()?))
    }
}

impl Stepper for CandleStepper {
    fn reset(&mut self) {
        self.0
            .iter_mut()
            .flat_map(|module| &mut module.layers)
            .for_each(|layer| layer.neurons = Neurons::default());
    }

    fn step(&mut self, module: usize, values_in: &[f32], currents: &mut [f32]) -> Result<()> {
        let Stepping { input_shape, layers, input, outputs } = &mut self.0[module];
        *input = channels_first(&Tensor::new(values_in, &Device::Cpu)?, *input_shape)?;
        outputs.clear();
        for Folded { layer, kernels, bias, neurons } in layers {
            let current = synapses(layer, kernels, input, outputs)?.broadcast_add(bias)?;
            outputs.push(neurons.step(layer, current, layer.residual.map(|residual| &outputs[residual]))?);
        }
        currents.copy_from_slice(&values(&channels_last(&outputs[outputs.len() - 1])?)?);
        Ok(())
    }

    fn active(&mut self, module: usize, wanted: Feed, _: Shape) -> usize {
        let Stepping { input, outputs, layers, .. } = &self.0[module];
        let tensor = (outputs.len() == layers.len()).then(|| values(&feed(wanted, input, outputs)?));
        tensor.and_then(Result::ok).map_or(0, |values| values.iter().filter(|&&value| value != 0.0).count())
    }
}

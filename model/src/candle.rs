//! Layers in candle's built-in operations, for `--engine candle`, the non-spiking baselines and training on a GPU.
//!
//! Pooling and doubling are spelt out, because candle 0.11's own give wrong gradients without an error.

use candle_core::{DType, Device, Tensor};

use crate::error::Result;
use crate::net::{
    ALPHA, ARCTANGENT_SCALE, Activation, BETA, Kernel, Layer, LayerInput, Module, Shape, Source, THRESHOLD,
    Window,
};
use crate::stepper::Stepper;

/// Tensors are `[frame][channel][y][x]`; this makes one from `[frame][y][x][channel]`.
pub fn channels_first(values: &Tensor, shape: Shape) -> Result<Tensor> {
    Ok(values
        .reshape(((), shape.height, shape.width, shape.channels))?
        .permute((0, 3, 1, 2))?
        .contiguous()?)
}

pub fn channels_last(tensor: &Tensor) -> Result<Tensor> {
    Ok(tensor.permute((0, 2, 3, 1))?.contiguous()?.flatten_from(1)?)
}

pub fn values(tensor: &Tensor) -> Result<Vec<f32>> {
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
        let first = pairs.get_on_dim(axis + 1, 0)?;
        let second = pairs.get_on_dim(axis + 1, 1)?;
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

fn feed(feed: LayerInput, input: &Tensor, outputs: &[Tensor]) -> Result<Tensor> {
    match feed {
        LayerInput::Module => Ok(input.clone()),
        LayerInput::Same(layer) | LayerInput::Doubled(layer) => Ok(outputs[layer].clone()),
        LayerInput::Pooled(layer) => pool(&outputs[layer]),
    }
}

/// A source's flat weights, in the shape that `synapses` takes.
pub fn kernel(layer: &Layer, source: &Source, flat: &Tensor) -> Result<Tensor> {
    let inputs = source.shape.channels;
    let side = layer.kernel.side();
    let channels = layer.shape.channels;
    Ok(match layer.convolves {
        true if layer.kernel != Kernel::Square => flat.reshape((inputs, ()))?,
        true => flat.reshape((inputs, side, side, channels))?.permute((3, 0, 1, 2))?.contiguous()?,
        false => flat.reshape(((), channels))?,
    })
}

/// The weighted sum of a layer's sources.
pub fn synapses(layer: &Layer, kernels: &[Tensor], input: &Tensor, outputs: &[Tensor]) -> Result<Tensor> {
    let Shape { height, width, channels } = layer.shape;
    let mut sum: Option<Tensor> = None;
    for (source, kernel) in layer.sources.iter().zip(kernels) {
        let input = feed(source.input, input, outputs)?;
        let term = match source.input {
            _ if !layer.convolves => channels_last(&input)?.matmul(kernel)?.reshape(((), channels, 1, 1))?,
            // Each pixel's product with the weights is a patch of the layer; candle's own is a plain loop.
            _ if layer.kernel != Kernel::Square => {
                let side = layer.kernel.side();
                let patches = channels_last(&input)?.reshape(((), source.shape.channels))?.matmul(kernel)?;
                let rows =
                    patches.reshape(((), source.shape.width, side, side * channels))?.transpose(1, 2)?;
                channels_first(&rows.contiguous()?, layer.shape)?
            }
            LayerInput::Doubled(_) => {
                double(&input)?.conv2d(kernel, 1, 1, 1, 1)?.narrow(2, 0, height)?.narrow(3, 0, width)?
            }
            _ => input.conv2d(kernel, 1, 1, 1, 1)?,
        };
        sum = Some(if let Some(sum) = sum { (sum + term)? } else { term });
    }
    Ok(sum.expect("a layer has a source"))
}

pub fn per_channel(tensor: &Tensor) -> Result<Tensor> {
    Ok(tensor.reshape((1, (), 1, 1))?)
}

/// The memory of one layer.
#[derive(Clone, Default)]
pub struct Neurons {
    filter: Option<Tensor>,
    membrane: Option<Tensor>,
}

impl Neurons {
    pub fn step(&mut self, layer: &Layer, mut current: Tensor, residual: Option<&Tensor>) -> Result<Tensor> {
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
            Activation::IntegrateAndFire => {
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
            let fixed = charged.detach();
            let scale = f64::from(ARCTANGENT_SCALE);
            let denominator = (fixed.affine(scale, -scale * f64::from(THRESHOLD))?.sqr()? + 1.0)?;
            spikes = (spikes + ((&charged - fixed)? / denominator)?.affine(f64::from(ALPHA / 2.0), 0.0)?)?;
        }
        self.membrane = Some((charged * spikes.affine(-1.0, 1.0)?)?);
        Ok(spikes)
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

pub struct CandleStepper(Vec<Stepping>);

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
            let kernels = kernels.collect::<Result<_>>()?;
            let bias = per_channel(&Tensor::new(bias, &Device::Cpu)?)?;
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

    fn active(&mut self, module: usize, wanted: LayerInput, Window { rows, columns }: &Window) -> usize {
        let Stepping { input, outputs, layers, .. } = &self.0[module];
        let within = || -> Result<Vec<f32>> {
            let all = feed(wanted, input, outputs)?;
            values(&all.narrow(2, rows.start, rows.len())?.narrow(3, columns.start, columns.len())?)
        };
        let values = (outputs.len() == layers.len()).then(within).and_then(Result::ok);
        values.map_or(0, |values| values.iter().filter(|&&value| value != 0.0).count())
    }

    fn values(&self, module: usize, wanted: LayerInput) -> Option<Vec<f32>> {
        let Stepping { input, outputs, layers, .. } = &self.0[module];
        (outputs.len() == layers.len()).then(|| values(&feed(wanted, input, outputs)?))?.ok()
    }
}

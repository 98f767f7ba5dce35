//! The description of a network's layers. The candle model, the CPU trainer and the spike engine all
//! come from it.

use super::layout::{Layout, Role, Slot};
use super::window::Window;

/// A neuron fires when its membrane reaches this, and resets to 0.
pub const THRESHOLD: f32 = 1.0;
/// What a membrane or a synapse filter keeps from one step to the next. The engine does it by a shift.
pub const BETA: f32 = 0.5;
pub const RATE_LEVELS: f32 = 6.0;
pub const NORM_EPSILON: f32 = 1e-5;

/// The slope of the arctangent surrogate, `atan(pi / 2 * ALPHA * x) / pi + 1 / 2`.
pub const ALPHA: f32 = 2.0;
pub const ARCTANGENT_SCALE: f32 = std::f32::consts::FRAC_PI_2 * ALPHA;

/// The extent of a layer, stored as `[y][x][channel]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub height: usize,
    pub width: usize,
    pub channels: usize,
}

#[expect(clippy::len_without_is_empty, reason = "it is a size, and no collection")]
impl Shape {
    pub fn flat(channels: usize) -> Self {
        Self { height: 1, width: 1, channels }
    }

    pub fn pixels(self) -> usize {
        self.height * self.width
    }

    pub fn len(self) -> usize {
        self.pixels() * self.channels
    }

    pub fn row_len(self) -> usize {
        self.width * self.channels
    }

    /// After 2 x 2 pooling. An odd last row or column is pooled alone.
    pub fn pooled(self) -> Self {
        Self { height: self.height.div_ceil(2), width: self.width.div_ceil(2), ..self }
    }
}

/// Where a layer's input comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LayerInput {
    /// The module's own input, which is numbers and not spikes.
    Module,
    Same(usize),
    /// An earlier layer after 2 x 2 max pooling.
    Pooled(usize),
    /// An earlier layer with each pixel repeated 2 x 2. On an odd grid the convolution's result is cropped.
    Doubled(usize),
}

impl LayerInput {
    pub fn layer(self) -> Option<usize> {
        match self {
            Self::Module => None,
            Self::Same(layer) | Self::Pooled(layer) | Self::Doubled(layer) => Some(layer),
        }
    }
}

/// One input of a layer with its weights. Several sum to a convolution of their concatenation.
#[derive(Clone, Debug)]
pub struct Source {
    pub input: LayerInput,
    /// After pooling, and before doubling.
    pub shape: Shape,
    /// `[input channel][ky][kx][channel]` for a convolution, `[input][channel]` for a dense layer.
    pub weights: Slot,
    /// The cells of `shape` that reach the layer's needed ones.
    pub needed: Window,
}

/// Batch normalisation of a layer's current: `gain * (z - mean) / sqrt(variance + epsilon)`.
#[derive(Clone, Debug)]
pub struct Norm {
    pub gain: Slot,
    pub mean: Slot,
    pub variance: Slot,
}

/// What becomes of a layer's current.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activation {
    /// `h = BETA * v + current`, `spike = h >= THRESHOLD`, `v = h * (1 - spike)`.
    Lif,
    /// Integrate and fire, with no leak and a reset by subtraction, so that the firing rate is the current, within 0
    /// and 1: `h = clamp(v + current, -1/2, 3/2)`, `spike = h >= 1/2`, `v = h - spike`. Only dense layers have it.
    /// Training takes that rate for the output, in one step, rounded to `RATE_LEVELS` as a count of spikes would be.
    IntegrateAndFire,
    /// The non-spiking twin: `max(current, 0)`, with no memory.
    Relu,
    /// LIF with the surrogate's own arctangent for the step, so that finite differences apply.
    #[cfg(feature = "testing")]
    Smooth,
    /// The current passes on unchanged.
    Linear,
    /// The current is an output of the module.
    Readout,
}

/// Which pixels a convolution joins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kernel {
    /// 3 x 3 with zero padding.
    #[default]
    Square,
    /// 1 x 1.
    Point,
    /// A transposed convolution, 2 x 2 with a stride of 2: each pixel makes four. No activation follows it.
    Spread,
}

impl Kernel {
    pub fn side(self) -> usize {
        match self {
            Self::Square => 3,
            Self::Point => 1,
            Self::Spread => 2,
        }
    }
}

/// `weights > norm > bias > synapse filter > residual > activation`.
#[derive(Clone, Debug)]
pub struct Layer {
    pub name: String,
    pub shape: Shape,
    /// The cells on which the model's result depends. Inference counts only these, and the spike engine steps no others.
    pub needed: Window,
    /// Otherwise the layer is dense, and its shape flat.
    pub convolves: bool,
    pub kernel: Kernel,
    pub sources: Vec<Source>,
    pub norm: Option<Norm>,
    pub bias: Slot,
    /// A synapse filter: `current = BETA * previous current + input`.
    pub filtered: bool,
    /// A layer of the same shape whose output is added to the current.
    pub residual: Option<usize>,
    pub activation: Activation,
}

impl Layer {
    pub fn fires(&self) -> bool {
        self.activation != Activation::Readout
    }

    /// The number of weights that one input value meets.
    pub fn row_len(&self) -> usize {
        self.shape.channels * if self.convolves { self.kernel.side().pow(2) } else { 1 }
    }

    /// The operations that one needed value of `source` causes in a dense runtime.
    pub fn fan_out(&self, source: &Source) -> f64 {
        let repeats =
            if self.convolves { self.needed.pixels() as f64 / source.needed.pixels() as f64 } else { 1.0 };
        self.row_len() as f64 * repeats
    }

    /// `(gain, bias)` of one channel with the running statistics folded in.
    pub fn folded(&self, weights: &[f32], channel: usize) -> (f32, f32) {
        let at = |slot: &Slot| weights[slot.start + channel];
        let Some(norm) = &self.norm else { return (1.0, at(&self.bias)) };
        let gain = at(&norm.gain) / (at(&norm.variance) + NORM_EPSILON).sqrt();
        (gain, at(&self.bias) - gain * at(&norm.mean))
    }
}

/// Layers in the order of their evaluation.
#[derive(Clone, Debug)]
pub struct Module {
    pub name: &'static str,
    pub input: Shape,
    pub layers: Vec<Layer>,
    /// The readout that is the module's result. Any after it serve only the training loss.
    pub output: usize,
    /// What the output's membrane keeps per step; see `Membrane`.
    pub decay: f32,
    /// All of the module's weights.
    pub slot: Slot,
}

impl Module {
    /// The layers that inference evaluates.
    pub fn running(&self) -> &[Layer] {
        &self.layers[..=self.output]
    }

    pub fn readouts(&self) -> &[Layer] {
        &self.layers[self.output..]
    }

    pub fn neurons(&self) -> usize {
        self.layers[..self.output].iter().map(|layer| layer.shape.len()).sum()
    }
}

/// The choices for one layer, apart from its inputs and width.
#[derive(Clone, Copy, Default)]
pub struct Options {
    pub convolves: bool,
    pub kernel: Kernel,
    pub normalised: bool,
    pub filtered: bool,
    pub residual: Option<usize>,
    pub readout: bool,
}

impl Options {
    /// A 3 x 3 convolution, a norm and the activation.
    pub const BLOCK: Self = Self {
        convolves: true,
        kernel: Kernel::Square,
        normalised: true,
        filtered: false,
        residual: None,
        readout: false,
    };
}

/// Adds layers to a module, and their tensors to the layout.
pub struct Builder<'a> {
    layout: &'a mut Layout,
    activation: Activation,
    module: Module,
}

impl<'a> Builder<'a> {
    pub fn new(layout: &'a mut Layout, name: &'static str, input: Shape, activation: Activation) -> Self {
        let slot = layout.len()..layout.len();
        Self {
            layout,
            activation,
            module: Module { name, input, layers: vec![], output: 0, decay: 0.0, slot },
        }
    }

    /// Returns the new layer's index. A convolution has the extent of its last input.
    pub fn layer(&mut self, name: &str, inputs: &[LayerInput], channels: usize, options: Options) -> usize {
        let name = format!("{}.{name}", self.module.name);
        let shapes: Vec<Shape> = inputs.iter().map(|&input| self.shape_of(input)).collect();
        let side = options.kernel.side();
        let spreads = options.kernel == Kernel::Spread;
        let dimensions = |shape: &Shape| match options.convolves {
            true => vec![shape.channels, side, side, channels],
            false => vec![shape.len(), channels],
        };
        let outputs = if spreads { 4 * channels } else { channels };
        let fan_in = shapes.iter().map(|shape| dimensions(shape).iter().product::<usize>() / outputs).sum();
        // Spikes are sparse, so a layer without a norm needs larger weights than He's rule gives to fire at all.
        let spread = match options {
            Options { readout: true, .. } => 0.3,
            Options { normalised: true, .. } | Options { kernel: Kernel::Spread, .. } => 1.0,
            _ => 2.0,
        };
        let mut tensor =
            |part: &str, dimensions, role| self.layout.add(format!("{name}.{part}"), dimensions, role);
        let sources = (inputs.iter().zip(&shapes).enumerate())
            .map(|(index, (&input, shape))| {
                let weights =
                    tensor(&format!("weight{index}"), dimensions(shape), Role::Weight { fan_in, spread });
                Source { input, shape: *shape, weights, needed: Window::whole(*shape) }
            })
            .collect();
        let bias = tensor("bias", vec![channels], Role::Affine(0.0));
        // A synapse filter doubles a steady current.
        let gain = if options.filtered { 1.0 - BETA } else { 1.0 };
        let norm = options.normalised.then(|| Norm {
            gain: tensor("gain", vec![channels], Role::Affine(gain)),
            mean: tensor("mean", vec![channels], Role::Mean),
            variance: tensor("variance", vec![channels], Role::Variance),
        });
        let Shape { height, width, .. } = shapes[shapes.len() - 1];
        let (shape, activation) = match options {
            _ if spreads => (Shape { height: 2 * height, width: 2 * width, channels }, Activation::Linear),
            Options { convolves: true, .. } => (Shape { height, width, channels }, self.activation),
            _ => (Shape::flat(channels), self.activation),
        };
        let activation = if options.readout { Activation::Readout } else { activation };
        let Options { convolves, kernel, filtered, residual, .. } = options;
        self.module.layers.push(Layer {
            name,
            shape,
            needed: Window::whole(shape),
            convolves,
            kernel,
            sources,
            norm,
            bias,
            filtered,
            residual,
            activation,
        });
        self.module.layers.len() - 1
    }

    fn shape_of(&self, input: LayerInput) -> Shape {
        match input {
            LayerInput::Module => self.module.input,
            LayerInput::Same(layer) | LayerInput::Doubled(layer) => self.module.layers[layer].shape,
            LayerInput::Pooled(layer) => self.module.layers[layer].shape.pooled(),
        }
    }

    pub fn finish(self, output: usize, decay: f32) -> Module {
        Module { output, decay, slot: self.module.slot.start..self.layout.len(), ..self.module }
    }
}

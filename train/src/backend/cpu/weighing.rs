//! Which kernel weighs each source of a layer.

use goldeye_model::net::{Layer, Module};

use super::first::First;
use super::synapses::Synapses;
use super::values::{Input, Sum, Values};
use super::winograd::Winograd;

/// What a layer's backward pass starts from, and what it writes.
pub(super) struct Gradients<'a, 'b> {
    pub by_z: &'a [f32],
    /// By all the model's weights.
    pub model: &'a mut [f32],
    /// By each source. They may be left out unless they are wanted.
    pub sums: &'a mut [Sum<'b>],
    pub wants_sums: bool,
}

pub(super) enum Weighing {
    First(Box<First>),
    /// `Synapses` for each of the first sources, and the layer with only those after them, which suit `Winograd`.
    Sources {
        direct: Vec<Synapses>,
        transformed: Option<Box<Layer>>,
    },
}

impl Weighing {
    pub fn new(module: &Module, layer: &Layer) -> Self {
        if let Some(first) = First::new(layer) {
            return Self::First(Box::new(first));
        }
        let unsuited = layer.sources.iter().rposition(|source| !Winograd::suits(module, layer, source));
        let (direct, transformed) = layer.sources.split_at(unsuited.map_or(0, |last| last + 1));
        Self::Sources {
            direct: direct.iter().map(|source| Synapses::new(layer, source)).collect(),
            transformed: (!transformed.is_empty())
                .then(|| Box::new(Layer { sources: transformed.to_vec(), ..layer.clone() })),
        }
    }

    /// Sets `z` to the weighted sum of the inputs, one for each source.
    pub fn forward(
        &mut self,
        layer: &Layer,
        winograd: &mut Winograd,
        (weights, inputs): (&[f32], &[Input]),
        z: &mut [f32],
    ) {
        let of = |source: usize| &weights[layer.sources[source].weights.clone()];
        match self {
            Self::First(first) => first.forward(of(0), numbers(inputs[0]), z),
            Self::Sources { direct, transformed } => {
                if let Some(layer) = transformed {
                    winograd.forward(layer, weights, &inputs[direct.len()..], z);
                }
                for (number, synapses) in direct.iter_mut().enumerate() {
                    let fresh = number == 0 && transformed.is_none();
                    synapses.load(of(number));
                    synapses.forward(inputs[number], &mut Sum { values: z, fresh });
                }
            }
        }
    }

    pub fn backward(
        &mut self,
        layer: &Layer,
        winograd: &mut Winograd,
        (weights, inputs): (&[f32], &[Input]),
        Gradients { by_z, model, sums, wants_sums }: Gradients,
    ) {
        let slot = |source: usize| layer.sources[source].weights.clone();
        match self {
            Self::First(first) => first.backward(
                numbers(inputs[0]),
                by_z,
                &mut model[slot(0)],
                wants_sums.then_some(&mut sums[0]),
            ),
            Self::Sources { direct, transformed } => {
                if let Some(layer) = transformed {
                    let rest = direct.len();
                    winograd.backward(layer, (weights, &inputs[rest..]), by_z, model, &mut sums[rest..]);
                }
                for (number, (synapses, sum)) in direct.iter_mut().zip(sums).enumerate() {
                    let forward = (&weights[slot(number)], inputs[number]);
                    synapses.backward(forward, by_z, &mut model[slot(number)], wants_sums.then_some(sum));
                }
            }
        }
    }
}

fn numbers(input: Input<'_>) -> &[f32] {
    let Values::Numbers(numbers) = input.values else { unreachable!("a module's input is not spikes") };
    numbers
}

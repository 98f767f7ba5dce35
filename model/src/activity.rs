//! What a step cost: firing rates, operations and energy, counted as in the paper's Table I, over the cells that the
//! result needs.

use crate::net::{Activation, Graph, LayerInput};
use crate::stepper::Stepper;

/// The paper's figures for 45 nm CMOS. They are a convention for comparing networks, not a CPU's energy.
pub const MULTIPLY_ACCUMULATE_J: f64 = 4.6e-12;
pub const ACCUMULATE_J: f64 = 0.9e-12;

#[derive(Clone, Debug, PartialEq)]
pub struct LayerActivity {
    pub name: String,
    /// The share of the layer's neurons that fired; in the twin, that were above zero.
    pub rate: f32,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Activity {
    pub layers: Vec<LayerActivity>,
    /// One for each weight that a spike reaches, whatever shortcut the engine takes.
    pub accumulates: u64,
    /// Every stage that is not driven by spikes: first layers, leaks, synapse filters, readouts and the front end.
    pub multiply_accumulates: u64,
    /// The synaptic operations of a dense runtime.
    pub dense_operations: u64,
    /// The share of the layers' inputs that were not zero, weighted by fan-out.
    pub spike_rate: f64,
}

impl Activity {
    pub fn new(graph: &Graph) -> Self {
        let firing = graph.modules.iter().flat_map(|module| &module.layers[..module.output]);
        Self {
            layers: firing.map(|layer| LayerActivity { name: layer.name.clone(), rate: 0.0 }).collect(),
            ..Self::default()
        }
    }

    pub fn energy_j(&self) -> f64 {
        self.accumulates as f64 * ACCUMULATE_J + self.multiply_accumulates as f64 * MULTIPLY_ACCUMULATE_J
    }

    /// Adds operations and rates, for a mean that `divide` completes.
    pub fn add(&mut self, other: &Self) {
        if self.layers.is_empty() {
            return self.clone_from(other);
        }
        self.layers.iter_mut().zip(&other.layers).for_each(|(sum, layer)| sum.rate += layer.rate);
        self.accumulates += other.accumulates;
        self.multiply_accumulates += other.multiply_accumulates;
        self.dense_operations += other.dense_operations;
        self.spike_rate += other.spike_rate;
    }

    /// Turns sums into operations per sample and mean rates.
    pub fn divide(&mut self, samples: usize, steps: usize) {
        self.layers.iter_mut().for_each(|layer| layer.rate /= steps as f32);
        self.spike_rate /= steps as f64;
        for operations in [&mut self.accumulates, &mut self.multiply_accumulates, &mut self.dense_operations]
        {
            *operations /= samples as u64;
        }
    }

    /// Counts the last step. `outside` is the multiply-accumulates of the stages around the modules.
    pub fn count(&mut self, graph: &Graph, stepper: &mut dyn Stepper, outside: usize) {
        let mut accumulates = 0.0;
        let mut multiplies = outside as f64;
        let mut dense = 0.0;
        let mut active = 0.0;
        let mut rates = self.layers.iter_mut();
        for (number, module) in graph.modules.iter().enumerate() {
            let spiking = module.layers[0].activation != Activation::Relu;
            for (index, layer) in module.running().iter().enumerate() {
                for source in &layer.sources {
                    let all = (source.needed.pixels() * source.shape.channels) as f64 * layer.fan_out(source);
                    let reached =
                        stepper.active(number, source.input, &source.needed) as f64 * layer.fan_out(source);
                    (dense, active) = (dense + all, active + reached);
                    if spiking && source.input != LayerInput::Module {
                        accumulates += reached
                    } else {
                        multiplies += all
                    }
                }
                let leaks = usize::from(layer.filtered)
                    + usize::from(!matches!(
                        layer.activation,
                        Activation::Relu | Activation::IntegrateAndFire
                    ));
                let neurons = layer.needed.pixels() * layer.shape.channels;
                multiplies += (leaks * neurons) as f64;
                if let Some(residual) = layer.residual.filter(|_| spiking) {
                    accumulates += stepper.active(number, LayerInput::Same(residual), &layer.needed) as f64;
                }
                if let Some(entry) = layer.fires().then(|| rates.next()).flatten() {
                    entry.rate = stepper.active(number, LayerInput::Same(index), &layer.needed) as f32
                        / neurons as f32;
                }
            }
        }
        (self.accumulates, self.multiply_accumulates) = (accumulates as u64, multiplies as u64);
        (self.dense_operations, self.spike_rate) = (dense as u64, active / dense);
    }
}

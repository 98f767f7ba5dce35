//! The neurons that hold a module's result. They never fire.

use goldeye_numerics::vectorised;

/// `u = decay * u + current`, divided by what a steady current of 1 would have built up, so that the
/// result has the same scale at every step. A decay of 1 accumulates; 0 resets at every step.
#[derive(Clone, Debug)]
pub struct Membrane {
    decay: f32,
    value: Vec<f32>,
    weight: f32,
}

impl Membrane {
    pub fn new(decay: f32, len: usize) -> Self {
        Self { decay, value: vec![0.0; len], weight: 0.0 }
    }

    pub fn reset(&mut self) {
        self.value.fill(0.0);
        self.weight = 0.0;
    }

    /// Takes one step's currents, and replaces them with the result.
    pub fn step(&mut self, currents: &mut [f32]) {
        self.weight = self.decay * self.weight + 1.0;
        let share = self.weight.recip();
        vectorised!(for (value, current) in self.value.iter_mut().zip(currents) {
            *value = (1.0 - share) * *value + share * *current;
            *current = *value;
        });
    }

    /// Steps through whole samples, laid out as `[sample][step][neuron]`.
    pub fn forward(&mut self, currents: &mut [f32], steps: usize) {
        let len = self.value.len();
        for sample in currents.chunks_exact_mut(steps * len) {
            self.reset();
            sample.chunks_exact_mut(len).for_each(|step| self.step(step));
        }
    }

    /// Turns the gradient of `forward`'s result into that of its currents.
    pub fn backward(&mut self, gradient: &mut [f32], steps: usize) {
        let len = self.value.len();
        let decay = self.decay;
        let weights: Vec<f32> =
            std::iter::successors(Some(1.0), |weight| Some(decay * weight + 1.0)).take(steps).collect();
        vectorised!(for sample in gradient.chunks_exact_mut(steps * len) {
            self.reset();
            for (step, weight) in sample.chunks_exact_mut(len).zip(&weights).rev() {
                let share = weight.recip();
                for (carried, gradient) in self.value.iter_mut().zip(step) {
                    *carried = decay * *carried + share * *gradient;
                    *gradient = *carried;
                }
            }
        });
    }
}

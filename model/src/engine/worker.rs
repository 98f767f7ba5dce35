//! One thread's share of every layer.

use std::sync::Arc;

use fearless_simd::{Level, dispatch, prelude::*};
use goldeye_numerics::Aligned;

use super::convolution::Convolution;
use super::dense::Dense;
use super::passes::MAX_ROWS;
use super::plan::Plan;
use super::pool::Work;
use super::projection::Projection;
use super::scatter::SPARE_PIXELS;
use super::scratch::Scratch;
use super::signals::Signals;
use super::spikes::{SPARE_WORDS, Share, zeros};
use super::tally::Tally;

/// The commands to clear all state, and to count the last spikes. Any other is the index of a module to step.
pub(super) const RESET: u8 = u8::MAX;
pub(super) const COUNT: u8 = u8::MAX - 1;

enum Task {
    Convolution(Convolution),
    Projection(Projection),
    Dense(Dense),
}

/// One thread's weights and state.
pub(super) struct Worker {
    level: Level,
    signals: Arc<[Signals]>,
    /// `[module][layer]`.
    tasks: Vec<Vec<Vec<Task>>>,
    pub tallies: Arc<[Tally]>,
    scratch: Scratch,
}

impl Worker {
    pub fn new(
        plans: &[Plan],
        signals: &Arc<[Signals]>,
        [thread, threads]: [usize; 2],
        level: Level,
    ) -> Self {
        let lanes = dispatch!(level, simd => lanes(simd));
        let mut tasks = vec![];
        let mut tallies = vec![];
        let mut packed = vec![];
        for (module, plan) in plans.iter().enumerate() {
            let layers = plan.module.running().iter().zip(&plan.integers).zip(&plan.shares).enumerate();
            let layers = layers.map(|(index, ((layer, integers), shares))| {
                let own = shares.iter().skip(thread).step_by(threads).cloned();
                if layer.fires() {
                    tallies.extend(
                        own.clone().flat_map(|share| Tally::all((module, plan.module), index, &share)),
                    );
                }
                let task = |share: Share| match (layer.convolves, layer.fires()) {
                    (false, _) => Task::Dense(Dense::new(index, layer, integers, share.words, lanes)),
                    (_, false) => Task::Projection(Projection::new(layer, integers, share)),
                    _ => {
                        Task::Convolution(Convolution::new(index, layer, integers, share, lanes, &mut packed))
                    }
                };
                own.map(task).collect()
            });
            tasks.push(layers.collect());
        }
        let width = plans
            .iter()
            .flat_map(|plan| plan.module.running())
            .map(|layer| layer.shape.width)
            .fold(1, usize::max);
        let numbers = signals.iter().map(|signals| signals.input.len()).fold(0, usize::max);
        let scratch = Scratch {
            packed: Aligned::from_fn(packed.len(), |index| packed[index]),
            currents: Aligned::zeros(MAX_ROWS * (width + SPARE_PIXELS) * 64),
            pooled: zeros(width + SPARE_WORDS),
            numbers: vec![0; numbers],
        };
        Self { level, signals: signals.clone(), tasks, tallies: tallies.into(), scratch }
    }
}

impl Work for Worker {
    fn execute(&mut self, command: u8, barrier: &mut dyn FnMut()) {
        if command == RESET {
            for task in self.tasks.iter_mut().flatten().flatten() {
                match task {
                    Task::Convolution(task) => task.reset(),
                    Task::Dense(task) => task.reset(),
                    Task::Projection(_) => {}
                }
            }
            return barrier();
        }
        if command == COUNT {
            // Another thread would take the spikes out of this core's cache, and slow its next step.
            self.tallies.iter().for_each(|tally| tally.count(&self.signals, &self.scratch.pooled));
            return barrier();
        }
        let signals = &self.signals[usize::from(command)];
        let scratch = &mut self.scratch;
        for layer in &mut self.tasks[usize::from(command)] {
            for task in layer {
                match task {
                    Task::Convolution(task) => {
                        dispatch!(self.level, simd => task.run(simd, signals, scratch))
                    }
                    Task::Projection(task) => {
                        dispatch!(self.level, simd => task.run(simd, signals, scratch))
                    }
                    Task::Dense(task) => {
                        dispatch!(self.level, simd => task.run(simd, signals, scratch))
                    }
                }
            }
            barrier();
        }
    }
}

fn lanes<S: Simd>(_: S) -> usize {
    S::i16s::LEN
}

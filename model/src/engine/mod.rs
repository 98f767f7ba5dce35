//! The spike engine: event-driven, stateful integer inference, one step per bin.
//!
//! Spikes are bits, and a silent input costs nothing. The result does not depend on the instruction set or on
//! the number of threads.

mod analog;
mod convolution;
mod dense;
mod neuron;
mod projection;
mod quantise;
mod scatter;
mod signals;
mod team;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use fearless_simd::{Level, dispatch, prelude::*};

use self::convolution::{Convolution, Scratch};
use self::dense::Dense;
use self::projection::Projection;
use self::quantise::IntegerLayer;
use self::signals::Signals;
use self::team::{Member, Team};
use crate::error::Result;
use crate::net::{Feed, Layer, Module, Shape};
use crate::runner::Stepper;

/// The order to clear all state. Any other order is the index of a module to step.
const RESET: u8 = u8::MAX;

enum Task {
    Convolution(Convolution),
    Projection(Projection),
    Dense(Dense),
}

/// One thread's weights and state.
struct Worker {
    level: Level,
    signals: Arc<[Signals]>,
    /// `[module][layer]`.
    tasks: Vec<Vec<Vec<Task>>>,
    scratch: Scratch,
}

impl Member for Worker {
    fn obey(&mut self, order: u8, meet: &mut dyn FnMut()) {
        if order == RESET {
            for task in self.tasks.iter_mut().flatten().flatten() {
                match task {
                    Task::Convolution(task) => task.reset(),
                    Task::Dense(task) => task.reset(),
                    Task::Projection(_) => {}
                }
            }
            return meet();
        }
        let (signals, scratch) = (&self.signals[usize::from(order)], &mut self.scratch);
        for layer in &mut self.tasks[usize::from(order)] {
            for task in layer {
                match task {
                    Task::Convolution(task) => {
                        dispatch!(self.level, simd => task.run(simd, signals, scratch))
                    }
                    Task::Projection(task) => {
                        dispatch!(self.level, simd => task.run(simd, signals, &mut scratch.bits))
                    }
                    Task::Dense(task) => {
                        dispatch!(self.level, simd => task.run(simd, signals, &mut scratch.bits))
                    }
                }
            }
            meet();
        }
    }
}

/// Cuts a layer into tasks: by words of channels where it can, which repeats no work, and then by rows.
fn tasks(index: usize, layer: &Layer, weights: &[f32], threads: usize, lanes: usize) -> Vec<Task> {
    let integers = IntegerLayer::new(layer, weights);
    if !layer.convolves {
        return vec![Task::Dense(Dense::new(index, layer, &integers, lanes))];
    }
    let (height, words) = (layer.shape.height, layer.shape.channels.div_ceil(64));
    let count = (1..threads).find(|count| (count * words).is_multiple_of(threads)).unwrap_or(threads);
    let bands = (0..count).map(|band| band * height / count..(band + 1) * height / count);
    let bands = bands.filter(|band| !band.is_empty());
    let task = |word: usize, band: Range<usize>| match layer.fires() {
        true => Task::Convolution(Convolution::new(index, layer, &integers, word, band, lanes)),
        false => Task::Projection(Projection::new(layer, &integers, band)),
    };
    (0..words).flat_map(|word| bands.clone().map(move |band| task(word, band))).collect()
}

fn lanes<S: Simd>(_: S) -> usize {
    S::i16s::LEN
}

pub(crate) struct SpikeEngine {
    team: Team<Worker>,
    signals: Arc<[Signals]>,
    fixed_inputs: Vec<Vec<i16>>,
    bits: Vec<u64>,
}

impl SpikeEngine {
    pub fn new(modules: &[Module], weights: &[f32], threads: usize, level: Level) -> Result<Self> {
        let layers = || modules.iter().flat_map(Module::running);
        // Dense layers take microseconds, which is too little to share.
        let threads = if layers().any(|layer| layer.convolves) { threads } else { 1 };
        let width = layers().map(|layer| layer.shape.width).max().unwrap_or(1);
        let signals: Arc<[Signals]> = modules.iter().map(Signals::new).collect();
        let worker = |_| Worker {
            level,
            signals: signals.clone(),
            tasks: modules.iter().map(|module| module.running().iter().map(|_| vec![]).collect()).collect(),
            scratch: Scratch::new(width),
        };
        let mut workers: Vec<Worker> = (0..threads).map(worker).collect();
        let lanes = dispatch!(level, simd => lanes(simd));
        for (number, module) in modules.iter().enumerate() {
            for (index, layer) in module.running().iter().enumerate() {
                for (turn, task) in tasks(index, layer, weights, threads, lanes).into_iter().enumerate() {
                    workers[turn % threads].tasks[number][index].push(task);
                }
            }
        }
        let fixed_inputs = signals.iter().map(|signals| vec![0; signals.input.len() + 1]).collect();
        Ok(Self { team: Team::new(workers)?, signals, fixed_inputs, bits: vec![0; width] })
    }
}

impl Stepper for SpikeEngine {
    fn reset(&mut self) {
        self.team.order(RESET);
    }

    fn step(&mut self, module: usize, input: &[f32], currents: &mut [f32]) -> Result<()> {
        let signals = &self.signals[module];
        signals.set_input(input, &mut self.fixed_inputs[module]);
        self.team.order(module as u8);
        for (current, bits) in currents.iter_mut().zip(&signals.output) {
            *current = f32::from_bits(bits.load(Relaxed));
        }
        Ok(())
    }

    fn active(&mut self, module: usize, feed: Feed, shape: Shape) -> usize {
        match feed {
            Feed::Input => self.fixed_inputs[module].iter().filter(|&&value| value != 0).count(),
            _ => self.signals[module].count(feed, shape, &mut self.bits),
        }
    }
}

//! The spike engine: event-driven, stateful integer inference, one step per bin.
//!
//! Spikes are bits, and a silent input costs nothing. The result does not depend on the instruction set or on
//! the number of threads.

#![expect(
    clippy::needless_range_loop,
    reason = "a zip that fails to inline makes a kernel several times slower"
)]

mod analog;
mod convolution;
mod dense;
mod firing;
mod neuron;
mod passes;
mod plan;
mod pool;
mod processor;
mod projection;
mod quantise;
mod scatter;
mod scratch;
mod signals;
mod spikes;
mod tally;
#[cfg(test)]
mod tests;
mod worker;

use std::ops::Range;
use std::sync::Arc;

use fearless_simd::Level;
use goldeye_numerics::vectorised;

use self::plan::Plan;
use self::pool::Pool;
use self::signals::Signals;
use self::tally::Tally;
use self::worker::{COUNT, RESET, Worker};
use crate::error::Result;
use crate::net::{Layer, LayerInput, Module, Window};
use crate::stepper::Stepper;

/// The calling thread's side of one module.
struct Port {
    input: Vec<i16>,
    sums: Vec<i16>,
    /// The rows of the readout that are needed.
    rows: Range<usize>,
    /// For each value in a row of the readout: `current = sum * unit + offset`.
    unit: Vec<f32>,
    offset: Vec<f32>,
}

pub struct SpikeEngine {
    pool: Pool<Worker>,
    signals: Arc<[Signals]>,
    ports: Vec<Port>,
    /// Each thread's.
    tallies: Vec<Arc<[Tally]>>,
    /// Whether the totals of spikes are those of the last step.
    counted: bool,
}

impl SpikeEngine {
    pub fn new(modules: &[Module], weights: &[f32], threads: usize, level: Level) -> Result<Self> {
        let layers = || modules.iter().flat_map(Module::running);
        // Dense layers take microseconds, which is too little to share.
        let threads = if layers().any(|layer| layer.convolves) { threads } else { 1 };
        let plans: Vec<Plan> = modules.iter().map(|module| Plan::new(module, weights, threads)).collect();
        let signals: Arc<[Signals]> =
            plans.iter().map(|plan| Signals::new(plan.module, &plan.shares, threads)).collect();
        let port = |(plan, signals): (&Plan, &Signals)| {
            let readout = &plan.integers[plan.module.output];
            let Layer { shape, needed, .. } = &plan.module.readouts()[0];
            Port {
                input: vec![0; signals.input.len()],
                sums: vec![0; signals.output.len()],
                rows: needed.rows.clone(),
                unit: readout.unit.repeat(shape.width),
                offset: readout.offset.repeat(shape.width),
            }
        };
        let ports = plans.iter().zip(&*signals).map(port).collect();
        // One after another, so that no two threads' memory is interleaved.
        let workers: Vec<Worker> =
            (0..threads).map(|thread| Worker::new(&plans, &signals, [thread, threads], level)).collect();
        let tallies = workers.iter().map(|worker| worker.tallies.clone()).collect();
        Ok(Self { pool: Pool::new(workers)?, signals, ports, tallies, counted: false })
    }
}

impl Stepper for SpikeEngine {
    fn reset(&mut self) {
        self.pool.command(RESET);
    }

    fn step(&mut self, module: usize, input: &[f32], currents: &mut [f32]) -> Result<()> {
        let signals = &self.signals[module];
        let port = &mut self.ports[module];
        signals.set_input(input, &mut port.input);
        self.pool.command(module as u8);
        self.counted = false;
        signals.output.read(port.rows.clone(), &mut port.sums);
        let rows = currents.chunks_mut(port.unit.len()).take(port.rows.end).skip(port.rows.start);
        let rows = rows.zip(port.sums.chunks(signals.output.stride));
        vectorised!(for (currents, sums) in rows {
            for ((current, &sum), (unit, offset)) in
                currents.iter_mut().zip(sums).zip(port.unit.iter().zip(&port.offset))
            {
                *current = f32::from(sum) * unit + offset;
            }
        });
        Ok(())
    }

    fn active(&mut self, module: usize, feed: LayerInput, window: &Window) -> usize {
        if feed == LayerInput::Module {
            return self.signals[module].count_input(window, &self.ports[module].input);
        }
        if !std::mem::replace(&mut self.counted, true) {
            self.pool.command(COUNT);
        }
        let tallies = self.tallies.iter().flat_map(|tallies| tallies.iter());
        tallies.filter_map(|tally| tally.spikes(module, feed, window)).sum()
    }
}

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
mod processor;
mod projection;
mod quantise;
mod scatter;
mod signals;
mod spikes;
mod team;
#[cfg(test)]
mod tests;
mod worker;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use fearless_simd::Level;

use self::quantise::IntegerLayer;
use self::signals::Signals;
use self::spikes::Share;
use self::team::Team;
use self::worker::{COUNT, RESET, Tally, Worker};
use crate::error::Result;
use crate::math::vectorised;
use crate::net::{Feed, Layer, Module, Shape};
use crate::runner::Stepper;

/// Cuts a layer into shares: by words of channels where it can, which repeats no work, and then by rows.
fn shares(layer: &Layer, threads: usize) -> Vec<Share> {
    if !layer.convolves {
        // Only a large layer on spikes is worth sharing.
        let (words, source) = (layer.shape.channels.div_ceil(64), &layer.sources[0]);
        let count = if layer.fires() && source.feed != Feed::Input { threads.min(words) } else { 1 };
        return (0..count)
            .map(|part| Share { words: part * words / count..(part + 1) * words / count, band: 0..1 })
            .collect();
    }
    let (height, words) = (layer.shape.height, layer.shape.channels.div_ceil(64));
    let count = (1..threads).find(|count| (count * words).is_multiple_of(threads)).unwrap_or(threads);
    let bands = (0..count).map(|band| band * height / count..(band + 1) * height / count);
    let bands = bands.filter(|band| !band.is_empty());
    (0..words).flat_map(|word| bands.clone().map(move |band| Share { words: word..word + 1, band })).collect()
}

/// A module's running layers, each in integers and cut into shares. Threads take the shares in turn.
struct Plan<'a> {
    module: &'a Module,
    integers: Vec<IntegerLayer>,
    shares: Vec<Vec<Share>>,
}

impl<'a> Plan<'a> {
    fn new(module: &'a Module, weights: &[f32], threads: usize) -> Self {
        let layers = module.running().iter();
        let integers = layers.clone().map(|layer| IntegerLayer::new(layer, weights)).collect();
        Self { module, integers, shares: layers.map(|layer| shares(layer, threads)).collect() }
    }
}

/// The calling thread's side of one module.
struct Port {
    input: Vec<i16>,
    sums: Vec<i16>,
    /// For each value in a row of the readout: `current = sum * unit + offset`.
    unit: Vec<f32>,
    offset: Vec<f32>,
}

pub(crate) struct SpikeEngine {
    team: Team<Worker>,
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
            let (readout, width) =
                (&plan.integers[plan.module.output], plan.module.readouts()[0].shape.width);
            Port {
                input: vec![0; signals.input.len()],
                sums: vec![0; signals.output.len()],
                unit: readout.unit.repeat(width),
                offset: readout.offset.repeat(width),
            }
        };
        let ports = plans.iter().zip(&*signals).map(port).collect();
        // One after another, so that no two threads' memory is interleaved.
        let workers: Vec<Worker> =
            (0..threads).map(|thread| Worker::new(&plans, &signals, [thread, threads], level)).collect();
        let tallies = workers.iter().map(|worker| worker.tallies.clone()).collect();
        Ok(Self { team: Team::new(workers)?, signals, ports, tallies, counted: false })
    }
}

impl Stepper for SpikeEngine {
    fn reset(&mut self) {
        self.team.order(RESET);
    }

    fn step(&mut self, module: usize, input: &[f32], currents: &mut [f32]) -> Result<()> {
        let (signals, port) = (&self.signals[module], &mut self.ports[module]);
        signals.set_input(input, &mut port.input);
        self.team.order(module as u8);
        self.counted = false;
        signals.output.read(0..signals.output.rows(), &mut port.sums);
        let rows = currents.chunks_mut(port.unit.len()).zip(port.sums.chunks(signals.output.stride));
        vectorised!(for (currents, sums) in rows {
            for ((current, &sum), (unit, offset)) in
                currents.iter_mut().zip(sums).zip(port.unit.iter().zip(&port.offset))
            {
                *current = f32::from(sum) * unit + offset;
            }
        });
        Ok(())
    }

    fn active(&mut self, module: usize, feed: Feed, _: Shape) -> usize {
        let Some(layer) = feed.layer() else {
            return vectorised!(self.ports[module].input.iter().filter(|&&value| value != 0).count());
        };
        if !std::mem::replace(&mut self.counted, true) {
            self.team.order(COUNT);
        }
        let tallies = self.tallies.iter().flat_map(|tallies| tallies.iter());
        let own = tallies.filter(|tally| (tally.module, tally.layer) == (module, layer));
        own.map(|tally| tally.spikes[usize::from(feed == Feed::Pooled(layer))].load(Relaxed)).sum()
    }
}

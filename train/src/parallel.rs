//! Shares the groups of a batch among threads and ranks, and adds up their gradients.

use goldeye_model::net::{Graph, Slot};
use goldeye_numerics::vectorised;
use rayon::prelude::*;

use crate::error::Result;
use crate::monitor::Validation;
use crate::optimiser::Optimiser;
use crate::settings::{Device, Settings};
use crate::stage::Stage;

/// The processes that train one model together.
pub trait Ranks {
    fn rank(&self) -> usize;
    fn size(&self) -> usize;
    /// Replaces each value with its sum over all ranks. Every rank calls it at the same points.
    fn sum(&self, values: &mut [f64]);
}

/// A single process.
pub struct Alone;

impl Ranks for Alone {
    fn rank(&self) -> usize {
        0
    }

    fn size(&self) -> usize {
        1
    }

    fn sum(&self, _: &mut [f64]) {}
}

/// Sums over examples.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sums {
    pub loss: f64,
    pub iou: f64,
    pub track: f64,
    pub pcc: f64,
}

/// What a backward pass is asked for.
pub struct GradientRequest<'a> {
    pub gradient: &'a mut [f32],
    /// Multiplies each example's loss.
    pub scale: f32,
}

/// The loss of a whole network on a group of examples, and its gradient. One instance is one thread's.
pub trait Objective: Send {
    type Example;

    /// Runs a stage's modules. Without `wanted` it only measures, and with the running statistics.
    fn run(
        &mut self,
        weights: &[f32],
        stage: Stage,
        examples: &[Self::Example],
        wanted: Option<GradientRequest>,
    ) -> Result<Sums>;

    /// Those of the means by which a stage is judged.
    fn validation(stage: Stage, means: Sums) -> Validation;
}

struct Worker<L> {
    objective: L,
    gradient: Vec<f32>,
    /// A few `f32` add up in `f64` all but exactly, so it does not matter who adds which.
    sums: Vec<f64>,
}

pub struct DataParallel<'a, L> {
    workers: Vec<Worker<L>>,
    pub(crate) ranks: &'a dyn Ranks,
    graph: &'a Graph,
    settings: &'a Settings,
}

/// Makes the example at a place in a batch.
pub type Supply<'a, L> = &'a (dyn Fn(usize) -> Result<<L as Objective>::Example> + Sync);

/// One GPU is one worker; so is candle on the CPU, which has threads of its own.
pub fn workers(settings: &Settings, ranks: &dyn Ranks) -> usize {
    if settings.device == Device::Cpu {
        settings.threads.min((settings.batch / settings.group).div_ceil(ranks.size()))
    } else {
        1
    }
}

impl<'a, L: Objective> DataParallel<'a, L> {
    pub fn new(
        graph: &'a Graph,
        settings: &'a Settings,
        ranks: &'a dyn Ranks,
        objective: impl Fn() -> Result<L>,
    ) -> Result<Self> {
        let len = graph.layout.len();
        let worker =
            |_| Ok(Worker { objective: objective()?, gradient: vec![0.0; len], sums: vec![0.0; len] });
        Ok(Self {
            workers: (0..workers(settings, ranks)).map(worker).collect::<Result<_>>()?,
            ranks,
            graph,
            settings,
        })
    }

    /// Makes update `done + 1` from one batch, at this rate. Returns the mean loss, or NaN if the gradient is not
    /// finite.
    pub fn learn(
        &mut self,
        optimiser: &mut Optimiser,
        stage: Stage,
        supply: Supply<L>,
        (done, rate): (u64, f32),
    ) -> Result<f64> {
        let loss = self.run(&optimiser.weights, stage, self.settings.batch, supply, true)?.loss;
        let Graph { layout, modules, .. } = self.graph;
        let finite = modules[stage.modules(self.graph)].iter().all(|module| {
            optimiser.update(layout, &module.slot, &self.workers[0].sums, self.settings, (done, rate))
        });
        Ok(if finite { loss } else { f64::NAN })
    }

    pub fn validate(
        &mut self,
        weights: &[f32],
        stage: Stage,
        count: usize,
        supply: Supply<L>,
    ) -> Result<Validation> {
        Ok(L::validation(stage, self.run(weights, stage, count, supply, false)?))
    }

    /// Runs `count` examples and returns their means. If `learning`, the first worker's sums then hold the gradient
    /// of the mean loss.
    fn run(
        &mut self,
        weights: &[f32],
        stage: Stage,
        count: usize,
        supply: Supply<L>,
        learning: bool,
    ) -> Result<Sums> {
        let modules = stage.modules(self.graph);
        let slot: Slot =
            self.graph.modules[modules.start].slot.start..self.graph.modules[modules.end - 1].slot.end;
        let rank = self.ranks.rank();
        let size = self.ranks.size();
        let workers = self.workers.len();
        let group = self.settings.group;
        let work =
            self.workers.par_iter_mut().enumerate().map(|(number, Worker { objective, gradient, sums })| {
                let mut totals = [0.0; 4];
                let sums = &mut sums[slot.clone()];
                if learning {
                    sums.fill(0.0);
                }
                for first in (0..count).step_by(group).skip(rank + size * number).step_by(size * workers) {
                    let examples =
                        (first..count.min(first + group)).map(supply).collect::<Result<Vec<_>>>()?;
                    let wanted = learning.then_some(GradientRequest { gradient, scale: 1.0 / count as f32 });
                    let Sums { loss, iou, track, pcc } = objective.run(weights, stage, &examples, wanted)?;
                    totals
                        .iter_mut()
                        .zip([loss, iou, track, pcc])
                        .for_each(|(total, value)| *total += f64::from(value as f32));
                    if learning {
                        vectorised!(
                            sums.iter_mut()
                                .zip(&gradient[slot.clone()])
                                .for_each(|(sum, &term)| *sum += f64::from(term))
                        );
                    }
                }
                Ok(totals)
            });
        let totals: Vec<[f64; 4]> = work.collect::<Result<_>>()?;
        let mut totals = [0, 1, 2, 3].map(|field| totals.iter().map(|totals| totals[field]).sum());
        self.ranks.sum(&mut totals);
        if learning {
            let (first, others) = self.workers.split_first_mut().expect("a parallel has a worker");
            let sums = &mut first.sums[slot.clone()];
            for other in others {
                vectorised!(
                    sums.iter_mut().zip(&other.sums[slot.clone()]).for_each(|(sum, term)| *sum += term)
                );
            }
            self.ranks.sum(sums);
        }
        let [loss, iou, track, pcc] = totals.map(|total| total / count as f64);
        Ok(Sums { loss, iou, track, pcc })
    }
}

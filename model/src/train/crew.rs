//! Shares the groups of a batch among threads and ranks, and adds up their gradients.

use rayon::prelude::*;

use super::Stage;
use super::learner::{Example, Learner, Tally, Wanted};
use super::settings::{Device, Settings};
use crate::error::Result;
use crate::math::vectorised;
use crate::net::{Blueprint, Slot};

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

struct Hand<'a> {
    learner: Learner<'a>,
    gradient: Vec<f32>,
    /// A few `f32` add up in `f64` all but exactly, so it does not matter who adds which.
    sums: Vec<f64>,
}

pub(super) struct Crew<'a> {
    hands: Vec<Hand<'a>>,
    ranks: &'a dyn Ranks,
    blueprint: &'a Blueprint,
    group: usize,
}

/// Makes the example at a place in a batch.
pub(super) type Supply<'a> = &'a (dyn Fn(usize) -> Result<Example> + Sync);

impl<'a> Crew<'a> {
    /// One GPU is one hand; so is candle on the CPU, which has threads of its own.
    pub fn size(settings: &Settings, ranks: &dyn Ranks) -> usize {
        if settings.device == Device::Cpu {
            settings.threads.min((settings.batch / settings.group).div_ceil(ranks.size()))
        } else {
            1
        }
    }

    pub fn new(
        blueprint: &'a Blueprint,
        steps: usize,
        settings: &Settings,
        ranks: &'a dyn Ranks,
    ) -> Result<Self> {
        let len = blueprint.layout.len();
        let hand = |_| {
            Ok(Hand {
                learner: Learner::new(blueprint, steps, settings)?,
                gradient: vec![0.0; len],
                sums: vec![0.0; len],
            })
        };
        Ok(Self {
            hands: (0..Self::size(settings, ranks)).map(hand).collect::<Result<_>>()?,
            ranks,
            blueprint,
            group: settings.group,
        })
    }

    /// Runs `count` examples and returns their means. If `learning`, `gradient` then holds that of the mean loss.
    pub fn run(
        &mut self,
        weights: &[f32],
        stage: Stage,
        count: usize,
        supply: Supply,
        learning: bool,
    ) -> Result<Tally> {
        let modules = stage.modules(self.blueprint);
        let slot: Slot = self.blueprint.modules[modules.start].slot.start
            ..self.blueprint.modules[modules.end - 1].slot.end;
        let (rank, size, hands, group) = (self.ranks.rank(), self.ranks.size(), self.hands.len(), self.group);
        let work = self.hands.par_iter_mut().enumerate().map(|(number, Hand { learner, gradient, sums })| {
            let (mut totals, sums) = ([0.0; 3], &mut sums[slot.clone()]);
            if learning {
                sums.fill(0.0);
            }
            for first in (0..count).step_by(group).skip(rank + size * number).step_by(size * hands) {
                let examples = (first..count.min(first + group)).map(supply).collect::<Result<Vec<_>>>()?;
                let wanted = learning.then_some(Wanted { gradient, scale: 1.0 / count as f32 });
                let Tally { loss, iou, track } = learner.run(weights, stage, &examples, wanted)?;
                totals
                    .iter_mut()
                    .zip([loss, iou, track])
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
        let totals: Vec<[f64; 3]> = work.collect::<Result<_>>()?;
        let mut totals = [0, 1, 2].map(|field| totals.iter().map(|totals| totals[field]).sum());
        self.ranks.sum(&mut totals);
        if learning {
            let (first, others) = self.hands.split_first_mut().expect("a crew has a hand");
            let sums = &mut first.sums[slot.clone()];
            for other in others {
                vectorised!(
                    sums.iter_mut().zip(&other.sums[slot.clone()]).for_each(|(sum, term)| *sum += term)
                );
            }
            self.ranks.sum(sums);
        }
        let [loss, iou, track] = totals.map(|total| total / count as f64);
        Ok(Tally { loss, iou, track })
    }

    pub fn gradient(&self) -> &[f64] {
        &self.hands[0].sums
    }
}

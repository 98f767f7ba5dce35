//! A front end that is being fitted, and the passes over the samples that show what it makes of them.

use goldeye_model::front_end::{FrontEnd, Offset};
use goldeye_model::net::{FrontEndLayout, Graph};
use goldeye_model::{Card, Position};
use goldeye_numerics::mix_seeds;
use rand::prelude::*;
use rand_distr::StandardNormal;

use crate::data::Sample;
use crate::error::{Result, TrainError};
use crate::monitor::Monitor;
use crate::split::Split;
use crate::stage::Stage;

/// The spread of a tracker's error, in cells.
const TRACKER_ERROR: f32 = 0.25;

#[derive(Clone)]
pub(super) struct Candidate<'a> {
    /// Its card and graph are those that the run began with.
    data: Split<'a>,
    pub card: Card,
    pub graph: Graph,
    pub layout: FrontEndLayout,
    pub weights: Vec<f32>,
}

/// Which samples a pass shows, and how.
#[derive(Clone, Copy, Default)]
pub(super) struct Showing {
    pub first: usize,
    pub count: usize,
    /// The spread of an error in the labels that is the same in every step, in cells.
    pub misplaced: f32,
}

pub(super) fn first(count: usize) -> Showing {
    Showing { count, ..Showing::default() }
}

/// A step at which a target was present, for a pass to take what it needs.
pub(super) struct Sight<'a> {
    /// Of the sample, from 0.
    pub index: usize,
    pub front_end: &'a FrontEnd,
    pub tile: &'a [f32],
    /// From where the front end has the target to where it is.
    pub error: Offset,
    /// The same for the stabilised image, which is less noisy.
    pub mean_error: Offset,
    pub rng: &'a mut StdRng,
}

/// What a pass took of a sample's last step with a target, and of a random one.
pub(super) struct Taken<T> {
    pub last: T,
    pub random: T,
}

fn random_offset(spread_cells: f32, rng: &mut StdRng) -> Offset {
    let mut normal = || spread_cells * rng.sample::<f32, _>(StandardNormal);
    Offset { x: normal(), y: normal() }
}

impl<'a> Candidate<'a> {
    /// For a card that has a front end. It takes the `weights` of the data's graph by name.
    pub fn new(data: Split<'a>, card: Card, weights: &[f32]) -> Result<Self> {
        let graph = card.graph()?;
        let mut own = vec![0.0; graph.layout.len()];
        graph.layout.copy_by_name(&mut own, &data.graph.layout, weights);
        let layout = graph.front_end.clone().expect("the caller has checked that there is one");
        Ok(Self { data, card, graph, layout, weights: own })
    }

    pub fn data(&self) -> Split<'_> {
        Split { card: &self.card, graph: &self.graph, ..self.data }
    }

    /// Shows the front end some samples, guided by their labels. Leaves out those in which it sees no target.
    pub fn pass<T: Clone + Send>(
        &self,
        showing: Showing,
        monitor: &mut dyn Monitor,
        take: impl Fn(Sight) -> T + Sync,
    ) -> Result<Vec<Taken<T>>> {
        let data = self.data();
        let show = |front_end: &mut FrontEnd, number: usize, sample: Sample| {
            let rng = &mut StdRng::seed_from_u64(mix_seeds(&[data.settings.seed, number as u64]));
            let shared = random_offset(showing.misplaced, rng);
            let index = number - data.held_out();
            let mut taken = vec![];
            let mut truths = vec![];
            front_end.reset();
            for (step, bin) in sample.counts.chunks_exact(data.card.bin_len()).enumerate() {
                let label = if data.graph.tracks { sample.centres[step].into() } else { Position::MIDDLE };
                let truth = front_end.offset_of(label);
                let mut guess = label;
                if data.graph.tracks {
                    guess = front_end.position_of(truth + shared + random_offset(TRACKER_ERROR, rng));
                }
                let found = front_end.step(bin, |_| Ok::<_, TrainError>(guess))?;
                truths.push(truth);
                if front_end.present() {
                    let offsets = front_end.offsets().rev().zip(truths.iter().rev());
                    let share = if data.graph.tracks { (offsets.len() as f32).recip() } else { 0.0 };
                    let mean_error =
                        offsets.fold(Offset::default(), |sum, (found, &truth)| sum + (truth - found) * share);
                    let error = truth - front_end.offset_of(found);
                    taken.push(take(Sight { index, front_end, tile: &sample.tile, error, mean_error, rng }));
                }
            }
            let random = taken.choose(rng).cloned();
            Ok(taken.pop().zip(random).map(|(last, random)| Taken { last, random }))
        };
        let end = (showing.first + showing.count).min(data.shown(Stage::Image));
        let numbers = data.held_out() + showing.first.min(end)..data.held_out() + end;
        let mut all = vec![];
        let keep = |taken: Option<Taken<T>>| {
            all.extend(taken);
            Ok(())
        };
        data.gather(
            ("fitting the front end", numbers),
            monitor,
            || Ok(data.front_end(&self.weights)),
            show,
            keep,
        )?;
        Ok(all)
    }

    /// The same, for the last steps alone.
    pub fn last_steps<T: Clone + Send>(
        &self,
        count: usize,
        monitor: &mut dyn Monitor,
        take: impl Fn(Sight) -> T + Sync,
    ) -> Result<Vec<T>> {
        Ok(self.pass(first(count), monitor, take)?.into_iter().map(|taken| taken.last).collect())
    }
}

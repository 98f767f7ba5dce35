//! The examples of one stage of training.
//!
//! `paper` learns from samples as they come. `pursuit` learns to decode what its own tracker follows; its inputs
//! are small and slow to make, so they are made once and kept.

use goldeye_model::front_end::FrontEnd;
use goldeye_model::{ModelError, Position, Stepper, TILE};
use goldeye_numerics::mix_seeds;

use crate::data::{Sample, Spool, Storage, from_bytes, to_bytes};
use crate::error::Result;
use crate::front_end::{Synthetic, synthesise};
use crate::monitor::Monitor;
use crate::objective::Example;
use crate::split::Split;
use crate::stage::Stage;

/// The image is wanted at every step, so one in this many of the decoder's examples ends early.
const EARLY_ONE_IN: u64 = 8;
/// On a measured bench, the recorded examples' share is their number over this, within limits. The others are
/// synthetic, with at most so many pixels in all.
const ENOUGH_RECORDED: usize = 4096;
const LEAST_RECORDED: usize = 256;
const MOST_SYNTHETIC_PIXELS: usize = 200_000 * TILE * TILE;

/// `pursuit` as far as the decoder's input, exactly as inference runs it.
struct Watcher {
    front_end: FrontEnd,
    tracker: Option<Box<dyn Stepper>>,
}

impl Watcher {
    fn new(data: &Split, weights: &[f32]) -> Result<Self> {
        let tracker = data.graph.tracks.then(|| data.stepper(0, weights)).transpose()?;
        Ok(Self { front_end: data.front_end(weights), tracker })
    }

    /// The features of each step, up to the last at which a target is present.
    fn watch<'a>(&mut self, bins: impl Iterator<Item = &'a [f32]>) -> Result<Vec<Vec<f32>>> {
        let mut features = vec![];
        let mut seen = None;
        self.front_end.reset();
        self.tracker.iter_mut().for_each(|tracker| tracker.reset());
        for bin in bins {
            self.front_end.step(bin, |pooled| {
                let mut centre = [0.0; 2];
                self.tracker.iter_mut().try_for_each(|tracker| tracker.step(0, pooled, &mut centre))?;
                Ok::<_, ModelError>(Position::of_membranes(&centre))
            })?;
            features.push(self.front_end.features().to_vec());
            if self.front_end.present() || !self.front_end.has_reference() {
                seen = Some(features.len());
            }
        }
        features.truncate(seen.unwrap_or(usize::MAX));
        Ok(features)
    }
}

/// `pursuit`'s examples.
enum Kept {
    /// The tracker's inputs, followed by the centres.
    Tracks(Spool<f32>),
    /// The decoder's inputs at the last step and at an earlier one; and the tile.
    Images(Spool<f32>, Spool<u8>),
}

pub(crate) struct StageData<'a> {
    data: Split<'a>,
    stage: Stage,
    kept: Option<Kept>,
    synthetic: Vec<Synthetic>,
}

impl<'a> StageData<'a> {
    pub fn new(data: Split<'a>, stage: Stage, weights: &[f32], monitor: &mut dyn Monitor) -> Result<Self> {
        let Split { graph, settings, card, .. } = data;
        if !graph.front_end_feeds() {
            return Ok(Self { data, stage, kept: None, synthetic: vec![] });
        }
        let task = ("preparing", 0..data.held_out() + data.shown(stage));
        let bin_len = card.bin_len();
        if stage == Stage::Track {
            let pooled = |front_end: &mut FrontEnd, _, sample: Sample| {
                let mut record = vec![];
                front_end.reset();
                sample.counts.chunks_exact(bin_len).for_each(|bin| record.extend(front_end.integrate(bin)));
                Ok([&record, sample.centres.as_flattened()].concat())
            };
            let mut spool = Spool::new(&settings.storage);
            data.gather(task, monitor, || Ok(data.front_end(weights)), pooled, |record| spool.push(&record))?;
            return Ok(Self { data, stage, kept: Some(Kept::Tracks(spool)), synthetic: vec![] });
        }

        let runs = |watcher: &mut Watcher, number: usize, sample: Sample| {
            let features = watcher.watch(sample.counts.chunks_exact(bin_len))?;
            let ends = [features.len(), 1 + mix_seeds(&[number as u64]) as usize % features.len()];
            let inputs: Vec<f32> = ends.iter().flat_map(|end| &features[end - 1]).copied().collect();
            Ok((inputs, to_bytes(&sample.tile)))
        };
        let half = Storage { memory_bytes: settings.storage.memory_bytes / 2, ..settings.storage.clone() };
        let mut inputs = Spool::new(&half);
        let mut tiles = Spool::new(&half);
        let keep = |(input, tile): (Vec<f32>, Vec<u8>)| inputs.push(&input).and_then(|()| tiles.push(&tile));
        data.gather(task, monitor, || Watcher::new(&data, weights), runs, keep)?;
        let wanted = if data.split < ENOUGH_RECORDED {
            (MOST_SYNTHETIC_PIXELS / card.tile.pixels()).min(data.pool(stage) * settings.epochs as usize)
        } else {
            0
        };
        let synthetic = synthesise(data, weights, wanted, monitor)?;
        Ok(Self { data, stage, kept: Some(Kept::Images(inputs, tiles)), synthetic })
    }

    pub fn example(&self, number: usize, epoch: u64) -> Result<Example> {
        let steps = self.data.card.steps as usize;
        let held_out = self.data.held_out();
        let mut number = number;
        if let Some(index) = number.checked_sub(held_out).filter(|_| self.data.card.used_bench().is_some()) {
            let lot = mix_seeds(&[number as u64, epoch]) as usize % ENOUGH_RECORDED;
            if !self.synthetic.is_empty() && lot >= self.data.split.max(LEAST_RECORDED) {
                let place = epoch as usize * self.data.pool(Stage::Image) + index;
                let Synthetic { features, tile } = &self.synthetic[place % self.synthetic.len()];
                let tile = from_bytes(tile);
                return Ok(Example { input: features.clone(), tile, centres: vec![], early_step: None });
            }
            number = held_out + index % self.data.split;
        }
        match &self.kept {
            None => {
                let Split { graph, card, .. } = self.data;
                let Sample { mut counts, tile, centres } = self.data.sample(number, epoch)?;
                counts.truncate(self.stage.unrolled_steps(graph, card) * card.bin_len());
                let early_step =
                    (self.stage != Stage::Coarse).then_some((number + 7 * epoch as usize) % steps);
                Ok(Example { input: counts, tile, centres, early_step })
            }
            Some(Kept::Tracks(records)) => {
                let mut input = records.get(number)?;
                let centres = input.split_off(input.len() - 2 * steps).as_chunks().0.to_vec();
                Ok(Example { input, tile: vec![], centres, early_step: None })
            }
            Some(Kept::Images(inputs, tiles)) => {
                let mut last = inputs.get(number)?;
                let early = last.split_off(last.len() / 2);
                let ends_early =
                    number >= self.data.held_out() && (number as u64 + epoch).is_multiple_of(EARLY_ONE_IN);
                let tile = from_bytes(&tiles.get(number)?);
                Ok(Example {
                    input: if ends_early { early } else { last },
                    tile,
                    centres: vec![],
                    early_step: None,
                })
            }
        }
    }
}

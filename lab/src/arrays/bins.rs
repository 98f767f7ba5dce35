//! Bins, held sparse until their number is known: a whole sensor's are mostly zeros.

use std::collections::VecDeque;

use goldeye_events::{Bin, Pipeline, Recipe, Region, Segment, Segments, Sink, Size};
use goldeye_io::note;
use goldeye_io::progress::Progress;
use goldeye_model::Card;
use goldeye_numerics::vectorised;
use rayon::prelude::*;

use super::{BLOCK_BYTES, Blocks};
use crate::changes::{RecipeChanges, TriggerChanges};
use crate::error::{During, Result};
use crate::inferring::{check_line, check_steps};
use crate::recording::Recording;

/// The counts that are tested for zero at once, one for each bit of a mask.
const RUN: usize = 32;

/// The model's recipe with the `given` changes. Without a model every pixel is a cell, and the bins run free unless
/// something is said of the trigger.
pub fn recipe_for(sensor: Size, given: &RecipeChanges, model: Option<&Card>) -> Result<Recipe> {
    if let Some(card) = model {
        return given.apply(card.recipe.clone());
    }
    let grid = given.region.map_or(sensor, Region::size);
    let mut base = Recipe { grid, ..Recipe::whole(sensor) };
    if given.trigger == TriggerChanges::default() && given.delay_us.is_none() {
        base.trigger.segments = Segments::Free;
    }
    given.apply(base)
}

pub struct SparseBin {
    /// Without its counts.
    pub bin: Bin<'static>,
    /// The index and the value of each count that is not zero.
    counts: Vec<(u32, u32)>,
}

/// Bins in order, and the segments that closed among them.
pub struct Bins {
    pub grid: Size,
    pub bins: Vec<SparseBin>,
    pub segments: Vec<Segment>,
}

impl Bins {
    pub fn max_count(&self) -> u32 {
        let of_bin = |bin: &SparseBin| bin.counts.iter().fold(0, |max, &(_, count)| count.max(max));
        self.bins.iter().map(of_bin).max().unwrap_or(0)
    }

    /// Writes the counts into zeros that are laid out `[bin][OFF, ON][y][x]`, on rayon's pool.
    pub fn scatter<T: Send>(&self, zeros: &mut [T], convert: impl Fn(u32) -> T + Sync) {
        let area = self.grid.area();
        zeros.par_chunks_exact_mut(2 * area).zip(&self.bins).for_each(|(planes, bin)| {
            for &(index, count) in &bin.counts {
                planes[(index as usize & 1) * area + (index as usize >> 1)] = convert(count);
            }
        });
    }
}

#[derive(Default)]
struct Queue {
    bins: VecDeque<SparseBin>,
    /// Each with the number of bins that came before its end.
    segments: VecDeque<(u64, Segment)>,
    bins_so_far: u64,
}

impl Sink for Queue {
    fn bin(&mut self, bin: &Bin<'_>) {
        self.bins_so_far += 1;
        self.bins.push_back(SparseBin { bin: bin.without_counts(), counts: not_zero(bin) });
    }

    fn close(&mut self, segment: &Segment) {
        self.segments.push_back((self.bins_so_far, *segment));
    }
}

fn not_zero(bin: &Bin<'_>) -> Vec<(u32, u32)> {
    if let Some(lit) = bin.lit {
        return lit.iter().map(|&index| (index, bin.counts[index as usize])).collect();
    }
    let mut found = Vec::with_capacity(bin.counts.len().min(bin.events as usize));
    let (runs, rest) = bin.counts.as_chunks::<RUN>();
    vectorised!(for (run, start) in runs.iter().zip((0..).step_by(RUN)) {
        let mut mask = (0..RUN).fold(0_u32, |mask, lane| mask | u32::from(run[lane] != 0) << lane);
        while mask != 0 {
            let lane = mask.trailing_zeros();
            found.push((start + lane, run[lane as usize]));
            mask &= mask - 1;
        }
    });
    let rest = ((runs.len() * RUN) as u32..).zip(rest.iter().copied());
    found.extend(rest.filter(|&(_, count)| count != 0));
    found
}

pub struct BinReader {
    blocks: Blocks,
    pipeline: Pipeline,
    queue: Queue,
}

impl BinReader {
    /// The recipe is that of [`recipe_for`]. A trigger line that does not suit the model is refused. A free run
    /// without a model keeps every event, so its last bin may be short.
    pub fn new(
        recording: Recording,
        given: &RecipeChanges,
        model: Option<&Card>,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let stream = recording.stream();
        let recipe = recipe_for(stream.sensor, given, model)?;
        let mut pipeline =
            Pipeline::new(stream, &recipe).during(|| format!("cannot use {}", recording.name()))?;
        if let Some(card) = model {
            check_line(recording.name(), stream.rhythm, card, given.trigger, progress)?;
        } else if recipe.trigger.segments == Segments::Free {
            pipeline.keep_short_bins();
        }
        Ok(Self { blocks: Blocks::new(recording), pipeline, queue: Queue::default() })
    }

    /// The next `count` bins, or at the end fewer. None after that.
    pub fn read(&mut self, count: usize, progress: &dyn Progress) -> Result<Option<Bins>> {
        // With one bin to spare, the last chunk gets the last segments.
        if !self.blocks.has_ended && self.queue.bins.len() <= count {
            self.blocks.feed(BLOCK_BYTES, progress, |block| {
                self.pipeline.feed(block, &mut self.queue);
                self.queue.bins.len() <= count
            })?;
            if self.blocks.has_ended {
                self.finish(progress)?;
            }
        }
        let Queue { bins, segments, bins_so_far } = &mut self.queue;
        let taken: Vec<_> = bins.drain(..count.min(bins.len())).collect();
        let given = *bins_so_far - bins.len() as u64;
        let closed = segments.drain(..segments.partition_point(|&(end, _)| end <= given));
        let segments = closed.map(|(_, segment)| segment).collect();
        Ok((!taken.is_empty()).then_some(Bins { grid: self.pipeline.recipe().grid, bins: taken, segments }))
    }

    fn finish(&mut self, progress: &dyn Progress) -> Result<()> {
        self.pipeline.finish(&mut self.queue);
        let counters = self.pipeline.counters();
        let name = self.blocks.recording.name();
        check_steps(name, &counters)?;
        self.blocks.warn_of(counters.defects, progress);
        if let events @ 1.. = counters.in_short_bins {
            note!(
                progress,
                "warning: {events} events of {name} are in no bin, as a segment's last bin is left out if it is less \
                 than half long"
            );
        }
        if let faults @ 1.. = counters.trigger_faults.total() {
            note!(
                progress,
                "warning: {name} has {faults} trigger faults; their segments are marked as damaged"
            );
        }
        Ok(())
    }
}

//! Segments from recordings, binned once and kept.

use goldeye_numerics::quantile;

use super::{Sample, Samples, Spool, Storage, from_bytes, to_bytes};
use crate::error::Result;

struct Entry {
    record: usize,
    steps: usize,
    /// In 255ths.
    tile: Vec<u8>,
    centres: Vec<[f32; 2]>,
}

pub struct Recorded {
    bin_len: usize,
    counts: Spool<u16>,
    entries: Vec<Entry>,
    pushed: usize,
}

impl Recorded {
    pub fn new(bin_len: usize, storage: &Storage) -> Self {
        Self { bin_len, counts: Spool::new(storage), entries: vec![], pushed: 0 }
    }

    /// Adds a segment of any length. With positions, only the steps that have one count.
    pub fn push(&mut self, counts: &[u16], tile: &[f32], centres: &[[f32; 2]]) -> Result<()> {
        let steps =
            (counts.len() / self.bin_len).min(if centres.is_empty() { usize::MAX } else { centres.len() });
        self.counts.push(&counts[..steps * self.bin_len])?;
        let tile = to_bytes(tile);
        self.entries.push(Entry { record: self.pushed, steps, tile, centres: centres.to_vec() });
        self.pushed += 1;
        Ok(())
    }

    /// The number of steps that nine segments in ten reach.
    pub fn usual_steps(&self) -> usize {
        quantile(self.entries.iter().map(|entry| entry.steps), 0.1).unwrap_or(0)
    }

    /// Cuts longer segments to `steps`, and leaves out shorter ones. Returns how many it left out.
    pub fn fix_steps(&mut self, steps: usize) -> usize {
        let before = self.entries.len();
        self.entries.retain(|entry| entry.steps >= steps);
        self.entries.iter_mut().for_each(|entry| entry.steps = steps);
        before - self.entries.len()
    }
}

impl Samples for Recorded {
    fn count(&self) -> usize {
        self.entries.len()
    }

    fn tile(&self, index: usize) -> Result<Vec<f32>> {
        Ok(from_bytes(&self.entries[index].tile))
    }

    fn varies(&self) -> bool {
        false
    }

    fn sample(&self, index: usize, _: u64) -> Result<Sample> {
        let Entry { record, steps, centres, .. } = &self.entries[index];
        Ok(Sample {
            counts: self.counts.get(*record)?[..steps * self.bin_len]
                .iter()
                .map(|&count| count.into())
                .collect(),
            tile: self.tile(index)?,
            centres: centres.iter().take(*steps).copied().collect(),
        })
    }
}

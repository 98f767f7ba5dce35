//! Labelled samples, for training and for scoring.

mod jitter;
mod recorded;
mod selection;
mod spool;

use goldeye_model::Fingerprint;

pub use self::jitter::{Jittered, distorted};
pub(crate) use self::jitter::{posed, reshaped, turned};
pub use self::recorded::Recorded;
pub use self::selection::Selection;
pub use self::spool::{Spool, Storage};
use crate::error::Result;

/// One segment, and its truth.
#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    /// `[step][y][x][OFF, ON]`.
    pub counts: Vec<f32>,
    /// The target, a square in 0..1.
    pub tile: Vec<f32>,
    /// The target's centre at each step, in 0..1 of the region. Empty if it is not known.
    pub centres: Vec<[f32; 2]>,
}

/// A data set. The same arguments must always give the same sample, from any thread.
pub trait Samples: Send + Sync {
    fn count(&self) -> usize;

    /// Whether other draws give other samples of the same target.
    fn varies(&self) -> bool;

    /// Whether one camera took the first draw of every sample, as it does of a recording's.
    fn has_one_camera(&self) -> bool {
        true
    }

    /// Whether later draws come from other benches than the first.
    fn has_other_benches(&self) -> bool {
        false
    }

    fn sample(&self, index: usize, draw: u64) -> Result<Sample>;

    /// The target of draw 0. Most data sets can give it much faster than the whole sample.
    fn tile(&self, index: usize) -> Result<Vec<f32>> {
        Ok(self.sample(index, 0)?.tile)
    }

    /// What each sample shows.
    fn targets(&self) -> Result<Vec<Fingerprint>> {
        (0..self.count()).map(|index| Ok(Fingerprint::of(&self.tile(index)?))).collect()
    }

    /// The best guess for a method that sees nothing.
    fn mean_tile(&self) -> Result<Vec<f32>> {
        let mut failure = None;
        let tiles =
            (0..self.count()).map_while(|index| self.tile(index).map_err(|error| failure = Some(error)).ok());
        let mean = mean_tile(tiles);
        failure.map_or(Ok(mean), Err)
    }
}

/// A tile in 255ths, which is how it is kept.
pub fn to_bytes(tile: &[f32]) -> Vec<u8> {
    tile.iter().map(|pixel| (255.0 * pixel).round() as u8).collect()
}

pub fn from_bytes(tile: &[u8]) -> Vec<f32> {
    tile.iter().map(|&pixel| f32::from(pixel) / 255.0).collect()
}

pub fn mean_tile(tiles: impl IntoIterator<Item = impl AsRef<[f32]>>) -> Vec<f32> {
    let mut sums = vec![];
    let mut count = 0.0;
    for tile in tiles {
        sums.resize(tile.as_ref().len(), 0.0);
        sums.iter_mut().zip(tile.as_ref()).for_each(|(sum, &pixel)| *sum += f64::from(pixel));
        count += 1.0;
    }
    sums.iter().map(|sum| (sum / f64::max(count, 1.0)) as f32).collect()
}

//! Some of a data set's samples, in any order.

use super::{Sample, Samples};
use crate::error::Result;

pub struct Selection<'a> {
    pub samples: &'a dyn Samples,
    pub indices: &'a [usize],
}

impl Samples for Selection<'_> {
    fn count(&self) -> usize {
        self.indices.len()
    }

    fn varies(&self) -> bool {
        self.samples.varies()
    }

    fn has_one_camera(&self) -> bool {
        self.samples.has_one_camera()
    }

    fn has_other_benches(&self) -> bool {
        self.samples.has_other_benches()
    }

    fn sample(&self, index: usize, draw: u64) -> Result<Sample> {
        self.samples.sample(self.indices[index], draw)
    }

    fn tile(&self, index: usize) -> Result<Vec<f32>> {
        self.samples.tile(self.indices[index])
    }
}

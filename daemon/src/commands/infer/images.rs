//! An `.npy` file of tiles, written one tile at a time.

use std::io::{self, Seek, Write};

use goldeye_io::output::Output;
use goldeye_lab::npy;
use goldeye_model::TILE;

pub struct Images {
    output: Output,
    count: u64,
}

impl Images {
    pub fn new(mut output: Output) -> io::Result<Self> {
        output.write_all(&npy::header(npy::FLOAT, 0, [TILE; 2]))?;
        Ok(Self { output, count: 0 })
    }

    pub fn add(&mut self, tile: &[f32]) -> io::Result<()> {
        self.count += 1;
        self.output.write_all(bytemuck::cast_slice(tile))
    }

    pub fn finish(mut self) -> io::Result<Output> {
        self.output.rewind()?;
        self.output.write_all(&npy::header(npy::FLOAT, self.count, [TILE; 2]))?;
        Ok(self.output)
    }
}

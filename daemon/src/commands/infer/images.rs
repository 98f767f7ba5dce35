//! An `.npy` file of tiles, written one tile at a time.

use std::io::{self, Seek, Write};

use goldeye_io::output::Output;
use goldeye_lab::npy;

pub struct Images {
    output: Output,
    size: usize,
    count: u64,
}

impl Images {
    pub fn new(mut output: Output, size: usize) -> io::Result<Self> {
        output.write_all(&npy::header(npy::FLOAT, 0, [size; 2]))?;
        Ok(Self { output, size, count: 0 })
    }

    pub fn black(&self) -> Vec<f32> {
        vec![0.0; self.size * self.size]
    }

    pub fn add(&mut self, tile: &[f32]) -> io::Result<()> {
        self.count += 1;
        self.output.write_all(bytemuck::cast_slice(tile))
    }

    pub fn finish(mut self) -> io::Result<Output> {
        self.output.rewind()?;
        self.output.write_all(&npy::header(npy::FLOAT, self.count, [self.size; 2]))?;
        Ok(self.output)
    }
}

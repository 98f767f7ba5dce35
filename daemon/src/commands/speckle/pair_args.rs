//! The options that name frames and their objects, shared by `train` and `reconstruct`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use goldeye_lab::weights;
use goldeye_speckle::{Images, Model};

#[derive(Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub struct PairArgs {
    /// A folder with `speckles` and `objects` in it, as `speckle simulate` writes, or the frames themselves. Images
    /// come as a folder of PNG, TIFF, BMP, .npy or .mat files, or as one TIFF, .npy, .mat or IDX file
    #[arg(value_name = "DATA", required_unless_present = "speckles", conflicts_with = "speckles")]
    data: Vec<PathBuf>,
    /// The frames, in place of DATA
    #[arg(long, value_name = "PATH")]
    speckles: Vec<PathBuf>,
    /// What the frames show, once for each set of them. Files pair by name, or else by the numbers in their names;
    /// arrays pair by order
    #[arg(long, visible_alias = "truth", value_name = "PATH")]
    objects: Vec<PathBuf>,
    /// Pair by the number in each frame's name: frame N shows the first object, N+1 the second, and so on
    #[arg(long, value_name = "N")]
    numbered_from: Option<usize>,
}

impl PairArgs {
    pub fn open(&self) -> Result<Images> {
        Ok(Images::open(
            if self.data.is_empty() { &self.speckles } else { &self.data },
            &self.objects,
            self.numbered_from,
        )?)
    }
}

/// Loads a speckle model.
pub fn model(path: &Path) -> Result<Model> {
    match weights::builtin(path) {
        Some(bytes) => Ok(Model::from_bytes(bytes)?),
        None => Ok(weights::read_file(path, |bytes| Model::from_bytes(&bytes))?),
    }
}

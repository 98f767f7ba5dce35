//! What a show is to hold, and the files that it leaves.

use std::path::{Path, PathBuf};

use goldeye_lab::dataset::{DataOptions, LabOptions};
use goldeye_optics::{Target, TileFormat};

/// A quarter of the markers is left for targets that are shown again.
pub const MAX_TARGETS: usize = 3000;
/// The name of a show's recording and labels.
pub const BATCH: &str = "batch-000";

pub struct ShowPlan {
    /// Each is shown until it has been shown whole. The labels index this list.
    pub targets: Vec<Target>,
    pub tile: TileFormat,
    /// Fixes the paths.
    pub seed: u64,
    /// The side of the page's square where its image meets the medium. The virtual bench knows its own.
    pub field_mm: Option<f64>,
    /// It is made if need be, and must hold no earlier show.
    pub folder: PathBuf,
}

pub struct ShowResult {
    /// Showings that were spoiled, and have no label.
    pub repeats: usize,
    pub frame_us: u32,
}

/// What a show has left in its folder: a recording, and a stimulus without the pictures.
pub fn shown_in(folder: &Path) -> DataOptions {
    let lab = LabOptions { stimulus: Some(folder.into()), ..LabOptions::default() };
    DataOptions { recordings: vec![folder.join(BATCH).with_extension("raw")], lab, ..DataOptions::default() }
}

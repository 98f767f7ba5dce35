//! What a show is to hold, and the files that it leaves.

use std::path::PathBuf;

use goldeye_lab::dataset::{DataOptions, LabOptions};
use goldeye_optics::{Target, TileFormat};

/// A quarter of the markers is left for targets that are shown again.
pub const MAX_TARGETS: usize = 3000;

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

#[cfg_attr(not(test), expect(dead_code, reason = "no endpoint starts a show yet"))]
pub struct ShowResult {
    pub recording: PathBuf,
    /// As from `goldeye stimulus`, without the pictures.
    pub stimulus: PathBuf,
    pub targets: usize,
    /// Showings that were spoiled, and have no label.
    pub repeats: usize,
    pub frame_us: u32,
}

impl ShowResult {
    /// As `RECORDING --stimulus FOLDER` on the command line.
    #[cfg_attr(not(test), expect(dead_code, reason = "no endpoint starts a show yet"))]
    pub fn data(&self) -> DataOptions {
        let lab = LabOptions { stimulus: Some(self.stimulus.clone()), ..LabOptions::default() };
        DataOptions { recordings: vec![self.recording.clone()], lab, ..DataOptions::default() }
    }
}

//! `simulation.json`, which marks a folder of frames as simulated and says how they were made.

use std::path::Path;

use anyhow::{Context, Result};
use goldeye_io::versioned;
use goldeye_optics::waves::Setup;
use serde::{Deserialize, Serialize};

pub const NAME: &str = "simulation.json";
pub const SPECKLES: &str = "speckles.npy";
pub const VERSION: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub struct Description {
    pub version: u32,
    pub simulated: bool,
    pub setup: Setup,
    pub frame_pixel_um: f64,
    pub screen_pitch_um: f64,
    /// Whether a point source stood in for the targets.
    pub point: bool,
    pub frames_per_shift: usize,
    pub regions: usize,
    pub shifts_um: Vec<f64>,
}

impl Description {
    /// That of the stack at `frames`, if `simulate` wrote it.
    pub fn of(frames: &Path) -> Result<Option<Self>> {
        let path = frames.with_file_name(NAME);
        let read = || {
            versioned::read(&path, VERSION, "speckle simulate")
                .with_context(|| format!("cannot read {}", path.display()))
        };
        (frames.ends_with(SPECKLES) && path.exists()).then(read).transpose()
    }
}

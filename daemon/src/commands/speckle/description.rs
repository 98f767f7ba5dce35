//! `simulation.json`, which marks a folder of frames as simulated and says how they were made.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use goldeye_optics::waves::Setup;
use serde::de::DeserializeOwned;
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
        (frames.ends_with(SPECKLES) && path.exists()).then(|| read_versioned(&path, VERSION)).transpose()
    }
}

/// Reads one of our JSON files, and refuses one whose `version` is above `newest`.
pub fn read_versioned<T: DeserializeOwned>(path: &Path, newest: u32) -> Result<T> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let read = || {
        let bytes = std::fs::read(path)?;
        let Versioned { version } = serde_json::from_slice(&bytes)?;
        ensure!(
            version <= newest,
            "it has version {version}, and this goldeye reads up to {newest}; upgrade"
        );
        Ok(serde_json::from_slice(&bytes)?)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

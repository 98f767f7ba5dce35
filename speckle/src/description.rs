//! `simulation.json` and `frames.csv`, which mark a folder of frames as simulated and say how they were made.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use goldeye_io::versioned;
use goldeye_lab::{During, Result};
use serde::{Deserialize, Serialize};

use crate::waves::Setup;

pub const NOTES: &str = "frames.csv";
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

/// The description of the stack at `frames`, if a simulation wrote it.
pub fn path_beside(frames: &Path) -> Option<PathBuf> {
    Some(frames.with_file_name(NAME)).filter(|path| frames.ends_with(SPECKLES) && path.exists())
}

impl Description {
    pub fn of(frames: &Path) -> Result<Option<Self>> {
        let read = |path: PathBuf| {
            versioned::read(&path, VERSION, "speckle simulate")
                .during(|| format!("cannot read {}", path.display()))
        };
        path_beside(frames).map(read).transpose()
    }
}

/// A row of `frames.csv`.
#[derive(Deserialize)]
pub struct Note {
    pub shift_um: f64,
    /// None for a point source.
    target: Option<usize>,
    /// The first frame of this target. Later ones may show distorted copies.
    #[serde(skip)]
    pub original: usize,
}

impl Note {
    /// For the stack at `frames`, if there is a note for each of its `count` frames.
    pub fn of_each(frames: &Path, count: usize) -> Result<Option<Vec<Self>>> {
        let path = frames.with_file_name(NOTES);
        let read = || csv::Reader::from_path(&path)?.deserialize().collect::<Result<Vec<Self>, _>>();
        let notes = path
            .exists()
            .then(read)
            .transpose()
            .map_err(std::io::Error::from)
            .during(|| format!("cannot read {}", path.display()))?;
        let mut notes = notes.filter(|notes| notes.len() == count);
        let mut firsts = HashMap::new();
        for (frame, note) in notes.iter_mut().flatten().enumerate() {
            note.original = *firsts.entry(note.target).or_insert(frame);
        }
        Ok(notes)
    }
}

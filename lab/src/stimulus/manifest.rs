//! A folder from `goldeye stimulus`: its manifest, and where its files are.

use std::path::{Path, PathBuf};

use goldeye_io::versioned;
use goldeye_optics::{Targets, TileFormat};
use serde::{Deserialize, Serialize};

use super::{Pattern, Screen};
use crate::error::{During, Result, refuse, require};

pub const VERSION: u32 = 2;
pub const MANIFEST: &str = "manifest.json";
pub const TARGETS: &str = "targets-idx3-ubyte.gz";
/// To show between targets.
pub const BLANK: &str = "blank.png";
pub const MAX_DISPLAY_SIDE: u16 = 8192;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    pub version: u32,
    pub pattern: Pattern,
    pub screen: Screen,
    #[serde(default)]
    pub tile: TileFormat,
    /// For each target.
    pub frames: u32,
    /// How long each frame is meant to be shown.
    pub frame_us: u32,
    pub seed: u64,
    pub batches: Vec<Batch>,
}

/// What is recorded in one go.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Batch {
    /// Of its folder of pictures, and with `.csv` of its labels.
    pub name: String,
    pub first_target: usize,
    pub segments: usize,
}

pub struct Stimulus {
    pub folder: PathBuf,
    pub manifest: Manifest,
}

impl Stimulus {
    /// `path` is the folder, or the manifest in it.
    pub fn open(path: &Path) -> Result<Self> {
        let file = if path.is_file() { path.into() } else { path.join(MANIFEST) };
        let read = || {
            let manifest: Manifest = versioned::read(&file, VERSION, "stimulus")?;
            let Screen { size, field_mm, tile_pixels, .. } = manifest.screen;
            let sides = [size.width, size.height, tile_pixels]
                .iter()
                .all(|side| (1..=MAX_DISPLAY_SIDE).contains(side));
            let names = manifest
                .batches
                .iter()
                .all(|batch| Path::new(&batch.name).file_name() == Some(batch.name.as_ref()));
            require!(
                Invalid,
                sides
                    && names
                    && manifest.tile.check().is_ok()
                    && field_mm > 0.0
                    && !manifest.batches.is_empty(),
                "it is damaged; make it again"
            );
            Ok(Self { folder: goldeye_io::output::folder_of(&file).into(), manifest })
        };
        read().during(|| format!("cannot read the stimulus {}", file.display()))
    }

    pub fn targets(&self) -> Result<Targets> {
        Ok(Targets::from_idx(&self.folder.join(TARGETS), self.manifest.tile)?)
    }

    pub fn labels(&self, batch: &Batch) -> PathBuf {
        self.folder.join(&batch.name).with_added_extension("csv")
    }

    /// The names sort in the order of showing.
    pub fn picture(&self, batch: &Batch, segment: usize, frame: usize) -> PathBuf {
        self.folder.join(&batch.name).join(format!("{segment:05}-{frame:03}.png"))
    }

    /// The batch that a recording is named after, or the only one.
    pub fn batch_of(&self, recording: &Path) -> Result<&Batch> {
        let batches = &self.manifest.batches;
        let name = recording.file_name().unwrap_or_default().to_string_lossy();
        match (batches.iter().find(|batch| name.contains(&batch.name)), batches.as_slice()) {
            (Some(batch), _) | (None, [batch]) => Ok(batch),
            _ => refuse!(
                Mismatch,
                "{} has {} batches, and {} is named after none; name it like {}.raw",
                self.folder.display(),
                batches.len(),
                recording.display(),
                batches[0].name
            ),
        }
    }
}

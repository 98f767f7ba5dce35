//! A folder from `goldeye stimulus`: its manifest, and where its files are.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use goldeye_events::{Affine, MARKER_LEAD_FRAMES};
use goldeye_io::{output, versioned};
use goldeye_optics::{Patch, Target, Targets, TileFormat, to_idx};
use serde::{Deserialize, Serialize};

use super::{Device, Frame, MARKER_FRAMES, Pattern, Picture, Screen, with_markers};
use crate::error::{During, LabError, Result, refuse, require};
use crate::npy;

pub const VERSION: u32 = 2;
pub const MANIFEST: &str = "manifest.json";
pub const TARGETS: &str = "targets-idx3-ubyte.gz";
/// The blank pictures after each target, for a display that plays lists.
const GAP_PICTURES: usize = 7;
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
    /// Whether each target lies between its markers.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub markers: bool,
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

impl Manifest {
    /// How many pictures each target has, with its markers or the blanks after it.
    pub fn pictures(&self) -> usize {
        let gap = if self.screen.device.plays_lists() { GAP_PICTURES } else { 0 };
        self.frames as usize + if self.markers { MARKER_FRAMES } else { gap }
    }

    /// Which of those pictures are the target's frames.
    pub fn target_pictures(&self) -> std::ops::Range<usize> {
        let first = if self.markers { MARKER_LEAD_FRAMES } else { 0 };
        first..first + self.frames as usize
    }

    /// Those pictures, for a batch's segment with these frames.
    pub(super) fn sequence(&self, segment: usize, frames: &[Frame]) -> Vec<Picture> {
        if self.markers {
            return with_markers(segment as u16, frames);
        }
        let pictures = frames.iter().copied().map(Picture::Target).chain(std::iter::repeat(Picture::Blank));
        pictures.take(self.pictures()).collect()
    }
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
            Ok(Self { folder: output::folder_of(&file).into(), manifest })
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
        self.still(&format!("{}/{segment:05}-{frame:03}", batch.name))
    }

    /// The picture with this name, in the display's format.
    pub(super) fn still(&self, name: &str) -> PathBuf {
        self.folder.join(name).with_added_extension(self.manifest.screen.extension())
    }

    /// For ViALUX's API, all pictures of a batch are one array.
    pub(super) fn array(&self, batch: &Batch) -> PathBuf {
        self.folder.join(&batch.name).with_added_extension("npy")
    }

    pub(super) fn array_header(&self, batch: &Batch) -> Vec<u8> {
        let screen = &self.manifest.screen;
        let pictures = batch.segments * self.manifest.pictures();
        npy::header(npy::BYTE, pictures as u64, [screen.size.height.into(), screen.row_bytes()])
    }

    /// Where a picture starts in that array's file.
    pub(super) fn array_offset(&self, batch: &Batch, segment: usize, picture: usize) -> u64 {
        let before = (segment * self.manifest.pictures() + picture) * self.manifest.screen.raster_bytes();
        (self.array_header(batch).len() + before) as u64
    }

    /// The light of one of its pictures. `pose` maps millimetres from the display's centre to those on the medium.
    pub fn light(&self, batch: &Batch, segment: usize, picture: usize, pose: &Affine) -> Result<Vec<Patch>> {
        let screen = &self.manifest.screen;
        let is_array = screen.device == Device::Vialux;
        let path = if is_array { self.array(batch) } else { self.picture(batch, segment, picture) };
        let read = || {
            if !is_array {
                return screen
                    .light(&fs::read(&path)?, pose)
                    .map_err(|error| LabError::Invalid(error.to_string()));
            }
            let mut raster = vec![0; screen.raster_bytes()];
            File::open(&path)?.read_exact_at(&mut raster, self.array_offset(batch, segment, picture))?;
            Ok(screen.light_of(&raster, pose))
        };
        read().during(|| format!("cannot read {}", path.display()))
    }

    /// Writes all but the pictures, for a stimulus of one batch that was played without files.
    pub fn describe(&self, targets: &[Target], rows: &str) -> Result<()> {
        self.write_labels(&self.manifest.batches[0], rows)?;
        self.write_index(targets)
    }

    pub(super) fn write_labels(&self, batch: &Batch, rows: &str) -> Result<()> {
        Ok(fs::write(self.labels(batch), format!("segment,step,target,x,y\n{rows}"))?)
    }

    /// The targets, and then the manifest, which makes the folder a stimulus.
    pub(super) fn write_index(&self, targets: &[Target]) -> Result<()> {
        fs::write(self.folder.join(TARGETS), to_idx(targets)?)?;
        let manifest = format!("{:#}\n", serde_json::json!(self.manifest));
        Ok(output::write(&self.folder.join(MANIFEST), manifest.as_bytes(), true)?)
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

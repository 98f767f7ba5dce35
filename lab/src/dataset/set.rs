//! The data set file, which is read a sample at a time.
//!
//! After the signature and the version come the samples, then the [`Contents`] as JSON, and last its offset and
//! CRC-32. A sample is its tile in bytes, its centres as `f32`, and its packed counts. Numbers are little-endian.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use goldeye_events::{Downsampling, Recipe, Size};
use goldeye_io::note;
use goldeye_io::output::{self, Output};
use goldeye_io::progress::{Progress, Unit};
use goldeye_model::{Card, MAX_STEPS, Origin, TileFormat};
use goldeye_train::TrainError;
use goldeye_train::data::{Sample, Samples, Storage, from_bytes, to_bytes};
use serde::{Deserialize, Serialize};

use super::biases::BiasesByFile;
use super::{DataOptions, Dataset, Identity, Purpose};
use crate::changes::RecipeChanges;
use crate::error::{During, LabError, Result, refuse, require};
use crate::packing;
use crate::recording::short_name;
use crate::timing::Clock;

const SIGNATURE: &[u8; 12] = b"goldeye set\n";
/// Version 1 has only the usual tile.
const VERSION: u32 = 2;
const HEAD_BYTES: u64 = 16;
const TAIL_BYTES: u64 = 12;
/// That of the paper's network. Coarser grids are pooled from it as the set is read.
const FINEST_USUAL_GRID: u16 = 64;
/// The samples only pass through.
const SAMPLE_BYTES_HELD: usize = 256 << 20;

/// What all of a set's samples share.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct About {
    pub recipe: Recipe,
    pub steps: u32,
    pub has_positions: bool,
    #[serde(default)]
    pub tile: TileFormat,
    /// The tile's width as a share of the region's, if it is known.
    pub tile_span: Option<f32>,
    pub origin: Origin,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Contents {
    about: About,
    samples: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    recording: String,
    segment: u64,
    target: usize,
    offset: u64,
    bytes: u32,
    crc32: u32,
}

struct Set {
    path: PathBuf,
    file: File,
    contents: Contents,
}

/// One or more sets that were binned alike.
pub struct Sets(Vec<Set>);

/// Whether `path` is a file that starts as a set does.
pub fn is_set(path: &Path) -> bool {
    let mut start = [0; SIGNATURE.len()];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == *SIGNATURE
}

/// What [`make`] takes.
#[derive(Clone, Debug, Default)]
pub struct SetOptions<'a> {
    pub data: DataOptions,
    pub recipe: RecipeChanges,
    /// Bins for this model, with its region, grid and filters.
    pub model: Option<&'a Card>,
    /// The width of the target's tile on the sensor, if not as the stimulus or the model says.
    pub tile_pixels: Option<f32>,
    /// A note that passes on to the models trained on the set.
    pub medium: Option<String>,
    pub out: PathBuf,
    pub overwrite: bool,
}

/// Examines and bins the data, and writes it as one file. Gives what its samples share, and their number.
pub fn make(options: &SetOptions, progress: &dyn Progress) -> Result<(About, usize)> {
    let SetOptions { data, out: path, model, tile_pixels, .. } = options;
    require!(
        Options,
        tile_pixels.is_none_or(|pixels| (1.0..=4096.0).contains(&pixels)),
        "--tile-pixels must be from 1 to 4096"
    );
    let mut out = Output::create(path, options.overwrite)?;
    output::check_apart(path, data.inputs())?;
    output::check_extension(path, "gset")?;
    let mut source = data.open(*model, Purpose::Training, progress)?;
    let recipe = source.recipe(&options.recipe, *model, FINEST_USUAL_GRID, progress)?;
    let tile = source.tile();
    let tile_span = source.tile_span(*tile_pixels, *model, &recipe);
    let storage = Storage { memory_bytes: SAMPLE_BYTES_HELD, folder: output::folder_of(path).into() };
    let data = data.load(source, &recipe, 0, &storage, progress)?;

    let origin =
        Origin { medium: options.medium.clone().or(data.origin.medium.clone()), ..data.origin.clone() };
    let about =
        About { recipe, steps: data.steps, has_positions: data.has_positions, tile, tile_span, origin };
    write(&mut out, about.clone(), &data, progress).during(|| format!("cannot write {}", path.display()))?;
    out.commit()?;
    Ok((about, data.identities.len()))
}

fn write(out: &mut Output, about: About, data: &Dataset, progress: &dyn Progress) -> Result<()> {
    out.write_all(&[&SIGNATURE[..], &VERSION.to_le_bytes()].concat())?;
    let meter = progress.task("writing", Some(data.identities.len() as u64), Unit::Items("samples"));
    let mut samples = vec![];
    let mut offset = HEAD_BYTES;
    for (index, Identity { recording, segment, target }) in data.identities.iter().enumerate() {
        let Sample { counts, tile, centres } = data.samples.sample(index, 0)?;
        let mut record = to_bytes(&tile);
        record.extend(centres.as_flattened().iter().flat_map(|at| at.to_le_bytes()));
        packing::pack(&counts, &mut record);
        out.write_all(&record)?;
        let bytes = u32::try_from(record.len()).map_err(std::io::Error::other)?;
        let crc32 = crc32fast::hash(&record);
        samples.push(Entry {
            recording: recording.to_string(),
            segment: *segment,
            target: *target,
            offset,
            bytes,
            crc32,
        });
        offset += u64::from(bytes);
        meter.advance(1)?;
    }
    let contents = serde_json::to_vec(&Contents { about, samples }).map_err(std::io::Error::from)?;
    Ok(out.write_all(
        &[&contents[..], &offset.to_le_bytes(), &crc32fast::hash(&contents).to_le_bytes()].concat(),
    )?)
}

impl Set {
    fn reading(&self) -> String {
        format!("cannot read the data set {}", self.path.display())
    }

    fn open(path: &Path) -> Result<Self> {
        const DAMAGED: &str = "it is cut short or damaged; copy it or make it again";
        let damaged = || LabError::Invalid(DAMAGED.into());
        let file = File::open(path)?;
        let end = file
            .metadata()?
            .len()
            .checked_sub(TAIL_BYTES)
            .filter(|&end| end > HEAD_BYTES)
            .ok_or_else(damaged)?;
        let mut version = [0; 4];
        let mut offset = [0; 8];
        let mut crc32 = [0; 4];
        file.read_exact_at(&mut version, SIGNATURE.len() as u64)?;
        let version = u32::from_le_bytes(version);
        require!(Invalid, version <= VERSION, "it has version {version}, which needs a newer goldeye");
        file.read_exact_at(&mut offset, end)?;
        file.read_exact_at(&mut crc32, end + 8)?;
        let offset = u64::from_le_bytes(offset);
        // The contents take a tenth of the smallest samples' size at most.
        let len = end.checked_sub(offset).filter(|&len| len <= offset / 2 + (1 << 22)).ok_or_else(damaged)?;
        let mut contents = vec![0; len as usize];
        file.read_exact_at(&mut contents, offset)?;
        require!(Invalid, crc32fast::hash(&contents) == u32::from_le_bytes(crc32), "{DAMAGED}");
        let contents: Contents = serde_json::from_slice(&contents).map_err(|_| damaged())?;
        contents.about.recipe.validate()?;
        contents.about.tile.check().map_err(|_| damaged())?;
        let inside =
            contents.samples.iter().all(|entry| entry.offset.saturating_add(entry.bytes.into()) <= offset);
        require!(
            Invalid,
            inside && !contents.samples.is_empty() && (1..=MAX_STEPS).contains(&contents.about.steps),
            "{DAMAGED}"
        );
        Ok(Self { path: path.into(), file, contents })
    }

    /// `None` if its bytes have changed.
    fn sample(&self, index: usize, grid: Size) -> std::io::Result<Option<Sample>> {
        let About { recipe, steps, has_positions, .. } = &self.contents.about;
        let entry = &self.contents.samples[index];
        let mut record = vec![0; entry.bytes as usize];
        self.file.read_exact_at(&mut record, entry.offset)?;
        let unpack = || {
            let (tile, rest) = record
                .split_at_checked(self.contents.about.tile.pixels())
                .filter(|_| crc32fast::hash(&record) == entry.crc32)?;
            let (centres, counts) =
                rest.split_at_checked(if *has_positions { 8 * *steps as usize } else { 0 })?;
            let centres = centres.as_chunks().0.as_chunks().0;
            Some(Sample {
                counts: packing::unpack(counts, *steps as usize, recipe.grid, grid)?,
                tile: from_bytes(tile),
                centres: centres.iter().map(|centre| centre.map(f32::from_le_bytes)).collect(),
            })
        };
        Ok(unpack())
    }

    /// Names what keeps its counts from serving as those of `wanted`.
    fn difference(&self, wanted: &Recipe) -> Option<String> {
        let own = &self.contents.about.recipe;
        let bins = Clock::of(own);
        let wanted_bins = Clock::of(wanted);
        let pools = own.downsampling == Downsampling::Pool && packing::pools(own.grid, wanted.grid);
        if own.sensor != wanted.sensor || own.region != wanted.region {
            Some(format!(
                "the region {} of {}, not {} of {}",
                own.region, own.sensor, wanted.region, wanted.sensor
            ))
        } else if own.grid != wanted.grid && !pools {
            Some(format!("a grid of {}, which does not pool into {}", own.grid, wanted.grid))
        } else if bins.snapped_to(wanted_bins).period_us != wanted.bin_us {
            Some(format!("bins of {} us, not {}", own.bin_us, wanted.bin_us))
        } else {
            (own.filters != wanted.filters || own.downsampling != wanted.downsampling)
                .then(|| "other filters".into())
        }
    }
}

impl Sets {
    pub fn open(paths: &[PathBuf]) -> Result<Self> {
        let open = |path: &PathBuf| {
            require!(
                Options,
                is_set(path),
                "{} is not a data set; pass either sets or recordings",
                path.display()
            );
            Set::open(path).during(|| format!("cannot read the data set {}", path.display()))
        };
        Ok(Self(paths.iter().map(open).collect::<Result<_>>()?))
    }

    pub fn about(&self) -> &About {
        &self.0[0].contents.about
    }

    /// The name and the tile of each.
    pub(super) fn tiles(&self) -> Vec<(String, TileFormat)> {
        self.0.iter().map(|set| (short_name(&set.path), set.contents.about.tile)).collect()
    }

    pub(super) fn biases(&self) -> BiasesByFile {
        BiasesByFile(
            self.0
                .iter()
                .map(|set| (short_name(&set.path), set.contents.about.origin.biases.clone()))
                .collect(),
        )
    }

    pub fn load(
        self,
        recipe: &Recipe,
        steps: Option<u32>,
        limit: usize,
        progress: &dyn Progress,
    ) -> Result<Dataset> {
        let abouts = || self.0.iter().map(|set| &set.contents.about);
        let shortest = abouts().map(|about| about.steps).min().unwrap_or(0);
        let steps = steps.unwrap_or(shortest);
        require!(Options, steps <= shortest, "the data set has only {shortest} steps; lower --steps");
        for set in &self.0 {
            let name = set.path.display();
            let own = &set.contents.about.recipe;
            if let Some(difference) = set.difference(recipe) {
                refuse!(
                    Mismatch,
                    "{name} was binned with {difference}; make it again with those options or with \
                     `goldeye dataset --model`, or pass the recordings themselves"
                );
            }
            if Clock::of(own).snapped_to(Clock::of(recipe)).delay_us != recipe.delay_us {
                note!(
                    progress,
                    "{name}: its steps start {} us after the edge, and the model's {}",
                    own.delay_us,
                    recipe.delay_us
                );
            }
        }
        let has_positions = self.about().has_positions;
        require!(
            Mismatch,
            abouts().all(|about| about.has_positions == has_positions),
            "either all sets have positions or none has"
        );
        let origin = Origin {
            simulated: abouts().all(|about| about.origin.simulated),
            biases: self.biases().shared(),
            ..self.about().origin.clone()
        };
        let all = self
            .0
            .iter()
            .enumerate()
            .flat_map(|(set, each)| (0..each.contents.samples.len()).map(move |at| (set, at)));
        let places: Vec<(usize, usize)> = all.take(limit).collect();
        let identity = |&(set, at): &(usize, usize)| {
            let Entry { recording, segment, target, .. } = &self.0[set].contents.samples[at];
            Identity { recording: Arc::from(recording.as_str()), segment: *segment, target: *target }
        };
        let identities = places.iter().map(identity).collect();
        let samples = Box::new(Stored { sets: self.0, places, grid: recipe.grid, steps: steps as usize });
        Ok(Dataset { samples, identities, steps, has_positions, origin })
    }
}

struct Stored {
    sets: Vec<Set>,
    /// Of each sample, its set and its place there.
    places: Vec<(usize, usize)>,
    grid: Size,
    steps: usize,
}

impl Samples for Stored {
    fn count(&self) -> usize {
        self.places.len()
    }

    fn tile(&self, index: usize) -> Result<Vec<f32>, TrainError> {
        let (set, at) = self.places[index];
        let set = &self.sets[set];
        let mut tile = vec![0; set.contents.about.tile.pixels()];
        set.file
            .read_exact_at(&mut tile, set.contents.samples[at].offset)
            .map_err(|cause| TrainError::Io { action: set.reading(), cause })?;
        Ok(from_bytes(&tile))
    }

    fn varies(&self) -> bool {
        false
    }

    fn sample(&self, index: usize, _: u64) -> Result<Sample, TrainError> {
        let set = &self.sets[self.places[index].0];
        let at = self.places[index].1;
        let sample =
            set.sample(at, self.grid).map_err(|cause| TrainError::Io { action: set.reading(), cause })?;
        let mut sample = sample.ok_or_else(|| {
            TrainError::Data(format!("{}: sample {at} is damaged; make it again", set.reading()))
        })?;
        sample.counts.truncate(self.steps * 2 * self.grid.area());
        sample.centres.truncate(self.steps);
        Ok(sample)
    }
}

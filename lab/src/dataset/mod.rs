//! Labelled data: recordings with their labels, data sets, or the virtual bench.

mod biases;
pub mod describe;
mod examine;
mod input;
mod keeper;
mod labels;
mod marked;
mod outline;
mod recordings;
mod scale;
pub mod set;
mod simulated;
mod source;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use goldeye_events::Recipe;
use goldeye_io::progress::Progress;
use goldeye_model::{Card, Origin};
use goldeye_optics::{Settings, Target, Targets};
use goldeye_train::data::{Samples, Storage};

pub use self::examine::Terms;
pub use self::recordings::Labelled;
use self::recordings::Recordings;
use self::set::Sets;
pub use self::simulated::{Simulated, Variety};
pub use self::source::{Source, usual_region};
use crate::error::{During, Result, require};
use crate::targets::{self, TileChanges};

/// Where the samples come from. The default is the virtual bench with the demo digits.
#[derive(Clone, Debug, Default)]
pub struct DataOptions {
    /// Labelled recordings, or data sets. None means the virtual bench.
    pub recordings: Vec<PathBuf>,
    /// The labels of each recording, in the same order. By default they lie beside it.
    pub labels: Vec<PathBuf>,
    /// Likewise their trigger edges, if they do not hold their own.
    pub triggers: Vec<PathBuf>,
    /// The target images, as [`targets::load`] takes them.
    pub targets: Option<PathBuf>,
    /// On the virtual bench, more sets of targets, which take turns with those.
    pub more_targets: Vec<PathBuf>,
    pub tile: TileChanges,
    /// Only the first so many segments, or on the bench targets.
    pub count: Option<u32>,
    /// Steps in a sample. By default as many as nine segments in ten have.
    pub steps: Option<u32>,
    /// Trains on files whose camera had different biases, which is otherwise refused.
    pub mix_biases: bool,
    pub lab: LabOptions,
    /// By default the [`usual_bench`].
    pub bench: Option<Settings>,
    pub variety: Variety,
}

/// What is known of the bench that made the recordings.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LabOptions {
    /// The folder of the stimulus that was shown.
    pub stimulus: Option<PathBuf>,
    pub calibration: Option<PathBuf>,
    /// What the labels' 0 to 1 span on the display.
    pub field_mm: Option<f64>,
    /// Takes edges and labels as they are, with a row for each bin.
    pub trust_labels: bool,
}

/// For training, the virtual bench withholds the demo digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Training,
    Scoring,
}

/// The virtual bench in the geometry that `model` was trained on.
pub fn usual_bench(model: Option<&Card>) -> Settings {
    Settings::new(model.and_then(|card| card.origin.bench.as_ref()?.parse().ok()).unwrap_or_default())
}

/// Where a sample came from.
#[derive(Clone, Debug)]
pub struct Identity {
    /// The file's name.
    pub recording: Arc<str>,
    pub segment: u64,
    /// The index into the target images.
    pub target: usize,
}

pub struct Dataset {
    pub samples: Box<dyn Samples>,
    /// One for each sample.
    pub identities: Vec<Identity>,
    pub steps: u32,
    pub has_positions: bool,
    pub origin: Origin,
}

impl DataOptions {
    /// `model` is the one at hand, if any.
    pub fn open(&self, model: Option<&Card>, purpose: Purpose, progress: &dyn Progress) -> Result<Source> {
        let source = self.source(model, purpose, progress)?;
        progress.inputs_are_open();
        if purpose == Purpose::Training && !self.mix_biases {
            source.biases().check_alike()?;
        }
        Ok(source)
    }

    fn source(&self, model: Option<&Card>, purpose: Purpose, progress: &dyn Progress) -> Result<Source> {
        let for_training = purpose == Purpose::Training;
        for path in self.recordings.iter().filter(|path| path.as_os_str() != "-") {
            path.metadata().during(|| format!("cannot read {}", path.display()))?;
        }
        let are_sets = self.recordings.iter().any(|path| set::is_set(path));
        require!(
            Options,
            self.recordings.is_empty() || (self.bench.is_none() && self.more_targets.is_empty()),
            "the virtual bench's options do not apply to recordings"
        );
        if !self.recordings.is_empty() && !are_sets {
            let recordings = Recordings::open(self, model, progress)?;
            return Ok(Source::Recordings(Box::new(recordings)));
        }
        require!(
            Options,
            self.labels.is_empty() && self.triggers.is_empty() && self.lab == LabOptions::default(),
            "--labels, --triggers, --stimulus, --calibration, --field-mm and --trust-labels each needs a recording"
        );
        let of_model = model.map(|card| ("the model", card.tile));
        if are_sets {
            let sets = Sets::open(&self.recordings)?;
            let tiles = sets.tiles();
            self.tile
                .format(of_model.into_iter().chain(tiles.iter().map(|(name, tile)| (&name[..], *tile))))?;
            return Ok(Source::Sets(sets));
        }
        require!(
            Options,
            self.targets.is_some() || !for_training,
            "name a recording or a data set, or for the virtual bench pass --targets with `shapes`, an IDX file, an \
             .npy file or a folder"
        );
        let tile = self.tile.format(of_model)?;
        let paths =
            [self.targets.as_deref()].into_iter().chain(self.more_targets.iter().map(|path| Some(&**path)));
        let sets = paths
            .map(|path| targets::load_first(path, tile, self.limit(), progress))
            .collect::<Result<Vec<_>>>()?;
        let longest = sets.iter().map(|set| set.len()).max().unwrap_or(0);
        let in_turn = (0..longest).flat_map(|index| sets.iter().filter_map(move |set| set.get(index)));
        let withheld: HashSet<Target> =
            if for_training { Targets::demo_as(tile).iter().cloned().collect() } else { HashSet::new() };
        let shown = in_turn.cloned().enumerate().filter(|(_, target)| !withheld.contains(target));
        Ok(Source::Bench {
            settings: Box::new(self.bench.clone().unwrap_or_else(|| usual_bench(model))),
            is_described: self.bench.is_some(),
            tile,
            shown: shown.take(self.limit()).collect(),
        })
    }

    /// The files that the options name.
    pub fn inputs(&self) -> impl Iterator<Item = &PathBuf> {
        self.recordings
            .iter()
            .chain(&self.labels)
            .chain(&self.triggers)
            .chain(&self.targets)
            .chain(&self.more_targets)
            .chain(&self.lab.calibration)
    }

    fn limit(&self) -> usize {
        self.count.map_or(usize::MAX, |count| count as usize)
    }

    /// Bins the source. `seed` fixes the bench's cameras, paths and noise.
    pub fn load(
        &self,
        source: Source,
        recipe: &Recipe,
        seed: u64,
        storage: &Storage,
        progress: &dyn Progress,
    ) -> Result<Dataset> {
        match source {
            Source::Recordings(recordings) => recordings.bin(recipe, self.steps, storage, progress),
            Source::Sets(sets) => sets.load(recipe, self.steps, self.limit(), progress),
            Source::Bench { settings, shown, .. } => {
                let origin = Simulated::origin(&settings);
                let recording = Arc::<str>::from("virtual bench");
                let identity =
                    |(segment, &(target, _))| Identity { recording: recording.clone(), segment, target };
                let identities = (0..).zip(&shown).map(identity).collect();
                let targets = shown.into_iter().map(|(_, target)| target).collect();
                let variety = Variety { seed, ..self.variety };
                let samples = Simulated::new(*settings, targets, recipe, self.steps, variety)?;
                let steps = samples.steps();
                Ok(Dataset { samples: Box::new(samples), identities, steps, has_positions: true, origin })
            }
        }
    }
}

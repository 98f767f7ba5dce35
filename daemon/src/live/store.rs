//! The state folder, in which swapped weights outlive the daemon.
//!
//! Weights files are named by their hash and are complete before `state.json` names them, and
//! `state.json` is replaced by a rename. A kill at any moment leaves the old state or the new.
//!
//! A swap first marks the files that it adds or pushes out, and only marked files are ever deleted. So
//! a `state.json` that was lost, damaged or put back from a copy costs no weights.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use goldeye_io::output::{self, Output};
use goldeye_io::versioned;
use goldeye_lab::weights::Weights;
use serde::{Deserialize, Serialize};

use crate::config::NO_MODEL;

const VERSION: u32 = 1;
/// The start of the name of a weights file, before its id.
const SWAPPED: &str = "swapped-";
/// The start of the name of an empty file, before the id of weights to delete unless the state names them.
const MARK: &str = ".goldeye-mark-";
/// The start of the name of a mark, or of a file that is being written.
const TEMPORARY: &str = ".goldeye-";

/// A model that is running, or that a rollback would bring back.
#[derive(Clone)]
pub struct Slot {
    pub weights: Arc<Weights>,
    /// It is the model that the configuration names. The state then refers to the configuration
    /// instead of keeping a copy, so that after a rollback an edit or an upgrade takes effect.
    pub configured: bool,
}

impl Slot {
    /// A built-in model, a file, or nothing for `none`.
    pub fn load(name: &Path, configured: bool) -> Result<Option<Self>> {
        let weights = (name != Path::new(NO_MODEL)).then(|| Weights::load(name)).transpose()?;
        Ok(weights.map(|weights| Self { weights: Arc::new(weights), configured }))
    }

    pub fn id(&self) -> &str {
        self.weights.model.id()
    }
}

#[derive(Clone, Default)]
pub struct History {
    pub current: Option<Slot>,
    pub previous: Option<Slot>,
    /// Why a rollback or a restart will not do what is expected of it.
    pub warning: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Reference {
    Configured,
    Stored(String),
}

#[derive(Default, Serialize, Deserialize)]
struct State {
    version: u32,
    current: Option<Reference>,
    previous: Option<Reference>,
}

impl State {
    fn of(history: &History) -> Self {
        let refer = |slot: &Slot| {
            if slot.configured { Reference::Configured } else { Reference::Stored(slot.id().into()) }
        };
        let History { current, previous, .. } = history;
        Self {
            version: VERSION,
            current: current.as_ref().map(refer),
            previous: previous.as_ref().map(refer),
        }
    }

    fn names(&self, id: &str) -> bool {
        let mut references = self.current.iter().chain(&self.previous);
        references.any(|reference| matches!(reference, Reference::Stored(own) if own == id))
    }

    fn to_json(&self) -> Result<Vec<u8>> {
        Ok(serde_json::to_vec_pretty(self)?)
    }
}

/// Makes a folder if need be, and keeps other daemons out of it while the result is open.
pub fn claim(folder: &Path) -> Result<File> {
    fs::create_dir_all(folder)?;
    let lock = File::open(folder)?;
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(TryLockError::WouldBlock) => bail!("another goldeye has it; give each its own"),
        Err(TryLockError::Error(error)) => Err(error.into()),
    }
}

pub struct Store {
    state: PathBuf,
    weights: PathBuf,
    _lock: Option<File>,
}

impl Store {
    /// For the one daemon that may change it.
    pub fn open(folder: &Path) -> Result<Self> {
        let store = Self::at(folder);
        let lock = claim(&store.weights)
            .with_context(|| format!("cannot use {} as the state folder", folder.display()))?;
        Ok(Self { _lock: Some(lock), ..store })
    }

    /// What a daemon would load from the folder. It changes nothing, and so can run beside one.
    pub fn peek(folder: &Path, configured: impl Fn() -> Result<Option<Slot>>) -> Result<History> {
        Self::at(folder).load(configured)
    }

    fn at(folder: &Path) -> Self {
        let weights = folder.join("weights");
        Self { state: weights.join("state.json"), weights, _lock: None }
    }

    /// What was running last. `configured` loads the model that the configuration names.
    pub fn load(&self, configured: impl Fn() -> Result<Option<Slot>>) -> Result<History> {
        let remedy = || {
            format!(
                "cannot restore the swapped weights (move {} away to start from the configured model; the weights \
                 files beside it are kept, and can be swapped in again)",
                self.state.display()
            )
        };
        let Some(state) = self.read_state().with_context(remedy)? else {
            return Ok(History { current: configured()?, ..History::default() });
        };
        let current = match state.current {
            Some(Reference::Stored(id)) => Some(self.read_weights(&id).with_context(remedy)?),
            Some(Reference::Configured) => configured()?,
            None => None,
        };
        let previous = match state.previous {
            Some(Reference::Stored(id)) => self.read_weights(&id).map(Some),
            Some(Reference::Configured) => configured(),
            None => Ok(None),
        };
        let warn = |error| format!("a rollback is not possible: {error:#}; restore that file, or swap again");
        Ok(History { current, warning: previous.as_ref().err().map(warn), previous: previous.ok().flatten() })
    }

    fn read_state(&self) -> Result<Option<State>> {
        Ok(self.state.try_exists()?.then(|| versioned::read(&self.state, VERSION, "serve")).transpose()?)
    }

    fn read_weights(&self, id: &str) -> Result<Slot> {
        let path = self.path_of(id);
        let slot = Slot { weights: Arc::new(Weights::read(&path)?), configured: false };
        ensure!(
            slot.id() == id,
            "{} has been changed, and now holds the model {}",
            path.display(),
            slot.id()
        );
        Ok(slot)
    }

    /// Writes all that can fail for lack of space. The result makes `next` the state when committed.
    pub fn stage(&self, running: &History, next: &History) -> Result<Output> {
        let state = State::of(next);
        let added = stored(next).filter(|slot| !self.path_of(slot.id()).exists());
        let pushed_out = stored(running).filter(|slot| !state.names(slot.id()));
        for slot in added.chain(pushed_out) {
            output::write(&self.weights.join(format!("{MARK}{}", slot.id())), &[], true)?;
        }
        for slot in stored(next).filter(|slot| !self.holds(slot)) {
            output::write(&self.path_of(slot.id()), &slot.weights.bytes, true)?;
        }
        let mut file = Output::create(&self.state, true)?;
        let json = state.to_json()?;
        let written = file.write_all(&json).and_then(|()| file.flush());
        written.with_context(|| format!("cannot write {}", self.state.display()))?;
        Ok(file)
    }

    /// Saves a rollback with no free space, over the bytes of `state.json`. They are fewer than a
    /// disk's sector, which is written whole or not at all.
    pub fn overwrite(&self, next: &History) -> Result<()> {
        ensure!(
            stored(next).all(|slot| self.holds(slot)),
            "its weights are not in {}",
            self.weights.display()
        );
        let mut json = State::of(next).to_json()?;
        let mut write = || {
            let file = File::options().write(true).open(&self.state)?;
            json.resize(json.len().max(file.metadata()?.len() as usize), b' ');
            file.write_all_at(&json, 0)?;
            file.sync_data()
        };
        write().with_context(|| format!("cannot write {}", self.state.display()))
    }

    /// The file may have rotted on the disk since it was written.
    fn holds(&self, slot: &Slot) -> bool {
        fs::read(self.path_of(slot.id())).is_ok_and(|stored| stored == slot.weights.bytes)
    }

    /// Deletes the marked weights that the state does not name, and what a kill left half written.
    pub fn sweep(&self) {
        let Ok(state) = self.read_state().map(Option::unwrap_or_default) else { return };
        for id in self.names_after(MARK).filter(|id| !state.names(id)) {
            let _ = fs::remove_file(self.path_of(&id));
        }
        for rest in self.names_after(TEMPORARY) {
            let _ = fs::remove_file(self.weights.join(format!("{TEMPORARY}{rest}")));
        }
    }

    /// The weights files that neither a restart nor a rollback would load. Only a person deletes them.
    pub fn unused(&self) -> Vec<PathBuf> {
        let Ok(state) = self.read_state().map(Option::unwrap_or_default) else { return Vec::new() };
        let ids =
            self.names_after(SWAPPED).filter_map(|rest| rest.strip_suffix(".safetensors").map(String::from));
        ids.filter(|id| !state.names(id)).map(|id| self.path_of(&id)).collect()
    }

    /// The rest of each file name that has this start.
    fn names_after(&self, start: &str) -> impl Iterator<Item = String> {
        let entries = fs::read_dir(&self.weights).into_iter().flatten().flatten();
        entries.filter_map(move |entry| entry.file_name().to_str()?.strip_prefix(start).map(String::from))
    }

    fn path_of(&self, id: &str) -> PathBuf {
        self.weights.join(format!("{SWAPPED}{id}.safetensors"))
    }
}

/// The models of which the folder needs a copy.
fn stored(history: &History) -> impl Iterator<Item = &Slot> {
    history.current.iter().chain(&history.previous).filter(|slot| !slot.configured)
}

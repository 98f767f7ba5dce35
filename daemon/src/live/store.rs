//! The state folder, in which swapped weights outlive the daemon.
//!
//! Weights files are named by their hash and are complete before `state.json` names them, and
//! `state.json` is replaced by a rename. A kill at any moment leaves the old state or the new.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use goldeye_io::output::{self, Output};
use goldeye_io::versioned;
use goldeye_lab::weights::Weights;
use serde::{Deserialize, Serialize};

use crate::config::NO_MODEL;

const VERSION: u32 = 1;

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
}

#[derive(Clone, Default)]
pub struct History {
    pub current: Option<Slot>,
    pub previous: Option<Slot>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Reference {
    Configured,
    Stored(String),
}

#[derive(Serialize, Deserialize)]
struct State {
    version: u32,
    current: Option<Reference>,
    previous: Option<Reference>,
}

pub struct Store {
    state: PathBuf,
    weights: PathBuf,
    _lock: File,
}

impl Store {
    /// Makes the folder if need be, and keeps other daemons out of it.
    pub fn open(folder: &Path) -> Result<Self> {
        let weights = folder.join("weights");
        let unusable = || format!("cannot use {} as the state folder", folder.display());
        fs::create_dir_all(&weights).with_context(unusable)?;
        let lock = File::open(&weights).with_context(unusable)?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { state: weights.join("state.json"), weights, _lock: lock }),
            Err(TryLockError::WouldBlock) => {
                bail!("{}: another goldeye has it; give each its own", unusable())
            }
            Err(TryLockError::Error(error)) => Err(error).with_context(unusable),
        }
    }

    /// What was running last. `configured` loads the model that the configuration names.
    pub fn load(&self, configured: impl Fn() -> Result<Option<Slot>>) -> Result<History> {
        let remedy =
            || format!("cannot restore the swapped weights (delete {} to forget them)", self.state.display());
        let Some(state) = self.read_state().with_context(remedy)? else {
            return Ok(History { current: configured()?, previous: None });
        };
        let fetch = |reference| match reference {
            None => Ok(None),
            Some(Reference::Configured) => configured(),
            Some(Reference::Stored(id)) => {
                let weights = Arc::new(Weights::read(&self.path_of(&id)).with_context(remedy)?);
                Ok(Some(Slot { weights, configured: false }))
            }
        };
        let previous = fetch(state.previous).unwrap_or_else(|error| {
            tracing::warn!("a rollback is not possible: {}", error.root_cause());
            None
        });
        Ok(History { current: fetch(state.current)?, previous })
    }

    fn read_state(&self) -> Result<Option<State>> {
        Ok(self.state.try_exists()?.then(|| versioned::read(&self.state, VERSION, "serve")).transpose()?)
    }

    /// Writes all that can fail for lack of space. The result makes it the state when committed.
    pub fn stage(&self, history: &History) -> Result<Output> {
        let keep = |slot: &Slot| -> Result<Reference> {
            if slot.configured {
                return Ok(Reference::Configured);
            }
            let id = slot.weights.model.id();
            // A file of this name may have rotted on the disk since it was written.
            if !fs::read(self.path_of(id)).is_ok_and(|stored| stored == slot.weights.bytes) {
                output::write(&self.path_of(id), &slot.weights.bytes, true)?;
            }
            Ok(Reference::Stored(id.into()))
        };
        let current = history.current.as_ref().map(keep).transpose()?;
        let previous = history.previous.as_ref().map(keep).transpose()?;
        let mut file = Output::create(&self.state, true)?;
        serde_json::to_writer_pretty(&mut file, &State { version: VERSION, current, previous })?;
        file.flush()?;
        Ok(file)
    }

    /// Deletes the weights that the state no longer names, and what a kill left half written.
    pub fn sweep(&self) {
        let Ok(state) = self.read_state() else { return };
        let references = state.into_iter().flat_map(|state| [state.current, state.previous]).flatten();
        let named: Vec<_> = references
            .filter_map(|reference| match reference {
                Reference::Stored(id) => Some(self.path_of(&id)),
                Reference::Configured => None,
            })
            .collect();
        for entry in fs::read_dir(&self.weights).into_iter().flatten().flatten() {
            let name = entry.file_name();
            let is_ours =
                [".goldeye-", "swapped-"].iter().any(|start| name.to_string_lossy().starts_with(start));
            if is_ours && !named.contains(&entry.path()) {
                let _ = fs::remove_file(entry.path());
            }
        }
    }

    fn path_of(&self, id: &str) -> PathBuf {
        self.weights.join(format!("swapped-{id}.safetensors"))
    }
}

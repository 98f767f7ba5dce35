//! Loading a model: a built-in one by its name, or a file.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use bytes::Bytes;
use goldeye_events::{Recipe, RecipeError};
use goldeye_model::{BUILTIN_MODELS, MAX_FILE_BYTES, Model, ModelError};

use crate::changes::TriggerChanges;
use crate::error::{During, Result, require};

pub const DEFAULT_MODEL: &str = "transmission";

/// A checked model, with the file that it came from.
pub struct Weights {
    pub model: Model,
    pub bytes: Bytes,
}

/// The file of the built-in model with this name.
pub fn builtin(name: &Path) -> Option<&'static [u8]> {
    Model::builtin(name.to_str()?)
}

/// Whether `path` is a file that starts as safetensors does: with the length of its JSON, and then that.
pub fn is_weights(path: &Path) -> bool {
    let mut start = [0; 10];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start.ends_with(b"\0\0\0\0{\"")
}

/// Reads a weights file of any kind, and gives it to `parse`.
pub fn read_file<T>(path: &Path, parse: impl FnOnce(Vec<u8>) -> Result<T, ModelError>) -> Result<T> {
    let read = || -> Result<T> {
        let file = File::open(path)?;
        let mut bytes = Vec::new();
        let limit = MAX_FILE_BYTES as u64;
        let fits =
            file.metadata()?.len() <= limit && file.take(limit + 1).read_to_end(&mut bytes)? as u64 <= limit;
        require!(Invalid, fits, "it is larger than {} MiB, the limit for weights", limit >> 20);
        Ok(parse(bytes)?)
    };
    read().during(|| format!("cannot load the model {}", path.display()))
}

impl Weights {
    /// Loads a built-in model by its name, or else a file.
    pub fn load(name: &Path) -> Result<Self> {
        if let Some(bytes) = builtin(name) {
            return Ok(Self::from_bytes(Bytes::from_static(bytes))?);
        }
        require!(
            Options,
            name.exists(),
            "there is no model {}; name a .safetensors file, or a built-in model: {}",
            name.display(),
            BUILTIN_MODELS.join(", ")
        );
        Self::read(name)
    }

    pub fn read(path: &Path) -> Result<Self> {
        read_file(path, |bytes| Self::from_bytes(bytes.into()))
    }

    pub fn from_bytes(bytes: Bytes) -> Result<Self, ModelError> {
        Ok(Self { model: Model::from_bytes(&bytes)?, bytes })
    }

    /// The model's recipe on a bench whose trigger is wired as `trigger` says.
    pub fn recipe(&self, trigger: TriggerChanges) -> Result<Recipe, RecipeError> {
        trigger.recipe_of(self.model.card())
    }
}

//! Choosing a model and an engine.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use axum::body::Bytes;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use goldeye_events::{Recipe, RecipeError};
use goldeye_model::{BUILTIN_MODELS, Engine, MAX_FILE_BYTES, Model, ModelError};

use crate::recipe_args::TriggerArgs;
use crate::threads;

pub const DEFAULT_MODEL: &str = "transmission";

/// A checked model, with the file that it came from.
pub struct Weights {
    pub model: Model,
    pub bytes: Bytes,
}

/// The options that choose a model and how it runs.
#[derive(Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub struct ModelArgs {
    /// A .safetensors file, or a built-in model: transmission or reflection [default: transmission]
    #[arg(long, value_name = "M")]
    pub model: Option<PathBuf>,
    /// What steps the network: the event-driven spike engine, or candle, which trains it [default: spike]
    #[arg(long, value_parser = PossibleValuesParser::new(["spike", "candle"]).try_map(|name| name.parse::<Engine>()))]
    pub engine: Option<Engine>,
    /// Threads that share each step; only the convolutional networks gain from more [default: 1]
    #[arg(long, value_name = "N", value_parser = threads::count())]
    pub threads: Option<u16>,
}

/// The file of the built-in model with this name.
pub fn builtin(name: &Path) -> Option<&'static [u8]> {
    Model::builtin(name.to_str()?)
}

/// Reads a weights file of any kind, and gives it to `parse`.
pub fn read_file<T>(path: &Path, parse: impl FnOnce(Vec<u8>) -> Result<T, ModelError>) -> Result<T> {
    let read = || -> Result<T> {
        let (file, mut bytes) = (File::open(path)?, Vec::new());
        let limit = MAX_FILE_BYTES as u64;
        let fits =
            file.metadata()?.len() <= limit && file.take(limit + 1).read_to_end(&mut bytes)? as u64 <= limit;
        ensure!(fits, "it is larger than {} MiB, the limit for weights", limit >> 20);
        Ok(parse(bytes)?)
    };
    read().with_context(|| format!("cannot load the model {}", path.display()))
}

impl Weights {
    /// Loads a built-in model by its name, or else a file.
    pub fn load(name: &Path) -> Result<Self> {
        if let Some(bytes) = builtin(name) {
            return Ok(Self::from_bytes(Bytes::from_static(bytes))?);
        }
        ensure!(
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
    pub fn recipe(&self, trigger: &TriggerArgs) -> Result<Recipe, RecipeError> {
        let mut recipe = self.model.card().recipe.clone();
        recipe.trigger = trigger.apply(recipe.trigger);
        recipe.validate().map(|()| recipe)
    }
}

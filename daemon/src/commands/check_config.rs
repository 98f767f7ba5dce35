//! `goldeye check-config`: finds what `serve` would refuse, without starting anything.

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::config::{Config, Input};
use crate::live::replay;
use crate::live::store::Slot;
use crate::stdout;

/// Checks a configuration file, and the model, token, biases and recording that it names.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The TOML file
    file: PathBuf,
}

pub fn run(args: Args) -> Result<()> {
    let name = args.file.display();
    check(Config::read(&args.file)?).with_context(|| format!("cannot use the configuration {name}"))?;
    stdout::print(&format!("{name} is valid\n"))
}

fn check(mut config: Config) -> Result<()> {
    config.validate()?;
    config.http.access()?;
    config.camera.read_bias_file()?;
    let slot = Slot::load(&config.model.weights, true)?;
    let recipe = slot.map(|slot| slot.weights.recipe(config.trigger.changes())).transpose()?;
    if let Input::Recording(path) = &config.source.input {
        replay::plan(path, &config.source, recipe.as_ref())?;
    }
    Ok(())
}

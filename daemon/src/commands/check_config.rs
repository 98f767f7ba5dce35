//! `goldeye check-config`: finds what `serve` would refuse, without starting anything.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use goldeye_io::output;

use crate::config::{Config, Input};
use crate::live::replay;
use crate::live::store::{Slot, Store};
use crate::progress::say;
use crate::stdout;

/// The unit starts the daemon with these, and a shell does not have the unit's `STATE_DIRECTORY`.
const SERVICE_CONFIG: &str = "/etc/goldeye/goldeye.toml";
const SERVICE_STATE: &str = "/var/lib/goldeye";

/// Checks a configuration file, and the model, state folder, token, biases and recording that it names.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The TOML file
    file: PathBuf,
    /// The state folder that `serve` is given [default: the file's; for the service's file, /var/lib/goldeye]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<()> {
    let name = args.file.display();
    let mut config = Config::read(&args.file)?;
    let is_service = args.file.canonicalize().is_ok_and(|file| file == Path::new(SERVICE_CONFIG));
    config.state_dir = args.state_dir.or(config.state_dir());
    if is_service && config.state_dir.is_none() {
        config.state_dir = Some(SERVICE_STATE.into());
    }
    check(config).with_context(|| format!("cannot use the configuration {name}"))?;
    stdout::print(&format!("{name} is valid\n"))
}

fn check(mut config: Config) -> Result<()> {
    config.validate()?;
    config.http.access()?;
    config.camera.read_bias_file()?;
    for folder in [config.state_dir(), Some(config.recordings_dir()), config.results_dir()].iter().flatten() {
        output::check_folder(folder, [""; 0], false)?;
    }
    let mut slot = Slot::load(&config.model.weights, true)?;
    let is_closed =
        |folder: &Path| folder.read_dir().is_err_and(|error| error.kind() == ErrorKind::PermissionDenied);
    if let Some(folder) = config.state_dir().filter(|folder| is_closed(folder)) {
        say!(
            "warning: the weights in {} were not checked, since you may not read it; use sudo",
            folder.display()
        );
    } else if let Some(folder) = config.state_dir() {
        let history = Store::peek(&folder, || Ok(slot.clone()))?;
        if let Some(warning) = history.warning {
            bail!(warning);
        }
        slot = history.current;
    }
    let recipe = slot.map(|slot| slot.weights.recipe(config.trigger.changes())).transpose()?;
    if let Input::Recording(path) = &config.source.input {
        replay::plan(path, &config.source, recipe.as_ref())?;
    }
    Ok(())
}

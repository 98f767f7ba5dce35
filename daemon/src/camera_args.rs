//! The options that set a camera up, shared by `camera`, `record` and `serve`.

use std::path::PathBuf;

use anyhow::Result;
use goldeye_camera::{Camera, CameraSettings, Driver, TriggerInput};
use goldeye_events::Region;

use crate::progress::say;

/// The settings that the user gave.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Camera")]
pub struct CameraArgs {
    /// The camera's input that takes trigger edges: main, aux, loopback or off [default: main]
    #[arg(long, value_name = "INPUT")]
    trigger_input: Option<TriggerInput>,
    /// A Metavision .bias file to apply
    #[arg(long, value_name = "FILE")]
    bias_file: Option<PathBuf>,
    /// Sets one bias, over the file's value; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_bias)]
    bias: Vec<(String, i32)>,
    /// Turns off the sensor's pixels outside this rectangle
    #[arg(long, value_name = "X,Y,WIDTH,HEIGHT")]
    hardware_region: Option<Region>,
    #[command(flatten)]
    shim: ShimArg,
}

/// Where the shim is.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(about = None, long_about = None)]
pub struct ShimArg {
    /// The shim library [default: /usr/local/lib/libgoldeye_openeb.so]
    #[arg(long = "shim", id = "shim", value_name = "FILE", env = "GOLDEYE_SHIM")]
    pub path: Option<PathBuf>,
}

impl CameraArgs {
    /// `base`, changed by the options, with the bias file read.
    pub fn settings_over(&self, mut base: CameraSettings) -> Result<CameraSettings> {
        base.read_bias_file()?;
        let mut settings = CameraSettings {
            shim: self.shim.path.clone().or(base.shim),
            trigger_input: self.trigger_input.unwrap_or(base.trigger_input),
            bias_file: self.bias_file.clone(),
            biases: self.bias.iter().cloned().collect(),
            region: self.hardware_region.or(base.region),
        };
        settings.read_bias_file()?;
        settings.biases = base.biases.into_iter().chain(settings.biases).collect();
        Ok(settings)
    }

    /// The defaults, changed by the options.
    pub fn settings(&self) -> Result<CameraSettings> {
        self.settings_over(CameraSettings::default())
    }
}

/// Opens a camera for a command, and warns of a slow link and of each bias that it did not take as given.
pub fn open(serial: Option<&str>, settings: &CameraSettings) -> Result<Camera> {
    let camera = Camera::open(Driver::load(settings.shim.as_deref())?, serial, settings)?;
    let info = camera.info();
    for warning in info.slow_link().into_iter().chain(info.bias_differences(&settings.biases)) {
        say!("warning: {warning}");
    }
    Ok(camera)
}

fn parse_bias(text: &str) -> Result<(String, i32), &'static str> {
    let parse = |(name, value): (&str, &str)| Some((name.trim().to_lowercase(), value.trim().parse().ok()?));
    text.split_once('=').and_then(parse).ok_or("write a name and a whole number, as in bias_diff_on=400")
}

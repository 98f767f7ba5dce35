//! `goldeye camera`: finds a camera, reads its biases and tests its trigger path.

mod build_shim;
mod self_test;

use std::path::PathBuf;

use anyhow::Result;
use goldeye_camera::{Driver, bias_file};
use goldeye_io::output;

use crate::camera_args::{self, CameraArgs, ShimArg};
use crate::stdout;

/// Lists cameras, reads their biases, tests the trigger path, and builds the shim for OpenEB.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Lists the free cameras, or says why there is none.
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        shim: ShimArg,
    },
    /// Applies the given biases, and prints how the sensor is then set as a .bias file.
    ///
    /// A camera forgets its biases when it is closed: give the file to `record` and `serve`.
    Biases {
        /// Which camera [default: the first]
        #[arg(long)]
        serial: Option<String>,
        /// Write them to this file instead
        #[arg(long, short, value_name = "FILE")]
        out: Option<PathBuf>,
        /// Replace the file if it exists
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        camera: CameraArgs,
    },
    SelfTest(self_test::Args),
    BuildShim(build_shim::Args),
}

pub fn run(args: Args) -> Result<()> {
    match args.command {
        Command::List { json, shim } => {
            let cameras = goldeye_camera::list(Driver::load(shim.path.as_deref())?)?;
            stdout::print(&if json {
                serde_json::to_string_pretty(&cameras)? + "\n"
            } else {
                let line = |it: &goldeye_camera::Listed| {
                    format!("{}\t{}\n", it.serial.escape_debug(), it.name.escape_debug())
                };
                cameras.iter().map(line).collect()
            })
        }
        Command::Biases { serial, out, force, camera } => {
            let camera = camera_args::open(serial.as_deref(), &camera.settings()?)?;
            let text = bias_file::to_text(&camera.info().accepted_biases);
            out.map_or_else(|| stdout::print(&text), |path| Ok(output::write(&path, text.as_bytes(), force)?))
        }
        Command::SelfTest(args) => self_test::run(args),
        Command::BuildShim(args) => build_shim::run(args),
    }
}

//! The files beside a recording: `NAME.json` with its settings, `NAME.bias` for Metavision, and the start of its
//! wall-clock times.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use goldeye_camera::{CameraInfo, bias_file};
use goldeye_events::TriggerRule;
use goldeye_io::output::{self, Output};
use goldeye_lab::wall_clock::ClockLog;
use serde::Serialize;

use super::plan::Plan;

const VERSION: u32 = 1;

#[derive(Serialize)]
struct Notes<'a> {
    version: u32,
    goldeye_version: &'static str,
    simulated: bool,
    camera: Option<&'a CameraInfo>,
    trigger: TriggerRule,
}

/// The recording, and each file that may lie beside it.
pub fn files_of(recording: &Path) -> [PathBuf; 4] {
    let [notes, biases] = ["json", "bias"].map(|extension| recording.with_extension(extension));
    [recording.into(), notes, biases, ClockLog::path_beside(recording)]
}

/// Fails if the recording, or a file beside it, would replace one that may not be replaced.
pub fn check_free(recording: &Path, overwrite: bool) -> Result<()> {
    ensure!(
        recording.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("raw")),
        "{} must end in .raw; `goldeye convert` makes other formats of a recording",
        recording.display()
    );
    Ok(files_of(recording).iter().try_for_each(|path| output::check_free(path, overwrite))?)
}

/// Starts the recording with `header`, and writes the files beside it. None replaces a file before all are complete.
pub fn write_with_header(recording: &Path, header: &[u8], plan: &Plan) -> Result<()> {
    let &Plan { camera, trigger, overwrite, .. } = plan;
    let goldeye_version = env!("CARGO_PKG_VERSION");
    let notes =
        Notes { version: VERSION, goldeye_version, simulated: plan.header.simulated(), camera, trigger };
    let stage = |path: &Path, bytes: &[u8]| -> Result<Output> {
        let mut file = Output::create(path, overwrite)?;
        file.write_all(bytes).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(file)
    };
    let json = serde_json::to_string_pretty(&notes)? + "\n";
    let mut files = vec![stage(&recording.with_extension("json"), json.as_bytes())?];
    let bias_path = recording.with_extension("bias");
    let biases = camera.map(|camera| &camera.accepted_biases).filter(|biases| !biases.is_empty());
    if let Some(biases) = biases {
        files.push(stage(&bias_path, bias_file::to_text(biases).as_bytes())?);
    }
    let clock_path = ClockLog::path_beside(recording);
    if plan.is_live {
        files.push(stage(&clock_path, ClockLog::first_line().as_bytes())?);
    }
    files.push(stage(recording, header)?);
    output::commit_all(files)?;
    // The biases of the recording that this one replaces would pass for its own.
    if biases.is_none() && overwrite {
        output::remove(&bias_path)?;
    }
    Ok(())
}

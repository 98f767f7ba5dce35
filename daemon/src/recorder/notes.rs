//! The files beside a recording: `NAME.json` with its settings, and `NAME.bias` for Metavision.

use std::path::Path;

use anyhow::{Result, ensure};
use goldeye_camera::{CameraInfo, bias_file};
use goldeye_events::TriggerRule;
use goldeye_io::output;
use serde::Serialize;

use super::Plan;

const VERSION: u32 = 1;

#[derive(Serialize)]
struct Notes<'a> {
    version: u32,
    goldeye_version: &'static str,
    simulated: bool,
    camera: Option<&'a CameraInfo>,
    trigger: TriggerRule,
}

/// Fails if the recording, or a file beside it, would replace one that may not be replaced.
pub fn check_free(recording: &Path, overwrite: bool) -> Result<()> {
    ensure!(
        recording.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("raw")),
        "{} must end in .raw; `goldeye convert` makes other formats of a recording",
        recording.display()
    );
    let paths = [recording, &recording.with_extension("json"), &recording.with_extension("bias")];
    Ok(paths.iter().try_for_each(|path| output::check_free(path, overwrite))?)
}

pub fn write(recording: &Path, plan: &Plan) -> Result<()> {
    let &Plan { header, camera, trigger, overwrite, .. } = plan;
    let goldeye_version = env!("CARGO_PKG_VERSION");
    let notes = Notes { version: VERSION, goldeye_version, simulated: header.simulated(), camera, trigger };
    let json = serde_json::to_string_pretty(&notes)? + "\n";
    output::write(&recording.with_extension("json"), json.as_bytes(), overwrite)?;
    if let Some(camera) = camera.filter(|camera| !camera.biases.is_empty()) {
        output::write(
            &recording.with_extension("bias"),
            bias_file::to_text(&camera.biases).as_bytes(),
            overwrite,
        )?;
    }
    Ok(())
}

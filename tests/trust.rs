//! What every output says about a result: whether a target is there, where in millimetres, and drift.

use std::fs;

use goldeye_events::{Affine, Calibration, Recipe};
use goldeye_proto::SourceState;
use serde_json::Value;

use crate::common::fixtures::{self, Folder, recording, table, weights_for};
use crate::common::{Daemon, goldeye, succeeds};

/// Plays a file to its end, and logs its results.
fn play(folder: &Folder, file: &str, model: &str) -> Daemon {
    let log = folder.path("log");
    let daemon =
        Daemon::start(&["--results-dir", &log, "--source", file, "--model", model, "--speed", "inf"]);
    daemon.status_when(|status| status.source.state == SourceState::Ended);
    daemon
}

fn log(folder: &Folder, daemon: Daemon) -> Vec<Value> {
    assert!(daemon.stop().0.success());
    let lines = fs::read_to_string(folder.path("log/results-000001.jsonl")).unwrap();
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn a_calibrated_model_gives_millimetres_in_the_table_the_stream_and_the_log() {
    let (folder, region) = (Folder::default(), fixtures::recipe().region);
    let mirrored = Affine::scaling([-1.0, 1.0], [1.0, 0.0]).then(&Affine::onto(region));
    let recipe = Recipe { calibration: Calibration::new(&mirrored, 20.0, region), ..fixtures::recipe() };
    let model = folder.write("model.safetensors", weights_for(recipe, 1));
    let file = folder.write("run.raw", recording(1));
    succeeds(goldeye().args(["infer", &file, "--model", &model, "--out", &folder.path("out")]));
    let (rows, daemon) = (table(folder.path("out/tracks.csv")), play(&folder, &file, &model));
    let steps: Vec<_> = daemon.socket("").steps().collect();
    let track = &log(&folder, daemon)[0]["track"];
    assert_eq!(steps.len(), 6);
    for (index, step) in steps.iter().enumerate() {
        for (key, found, expected) in [("x_mm", step.x_mm, 0.5 - step.x), ("y_mm", step.y_mm, step.y - 0.5)] {
            assert!((found.unwrap() - 20.0 * expected).abs() < 1e-4, "{step:?}");
            assert_eq!(rows[index][key].parse().ok(), found);
            assert_eq!(track[index][key].as_f64().map(|mm| mm as f32), found);
        }
    }
}

#[test]
fn a_log_line_of_the_first_release_still_reads_as_a_segment() {
    let line = r#"{"version":1,"segment":4,"start_us":0,"end_us":9,"steps":1,"skipped_steps":0,"events":3,
        "energy_j":0.0,"damaged":false,"damage":[],"simulated":true,"unvalidated":false,"model":null}"#;
    let segment: goldeye_proto::Segment = serde_json::from_str(line).unwrap();
    assert_eq!((segment.segment, segment.drift, segment.drifted), (4, None, false));
}

//! What earlier releases stored still does what it did.

use std::fs;
use std::process::Command;

use goldeye_model::Model;
use serde_json::Value;

use crate::common::fixtures::Folder;
use crate::common::{fails, succeeds};
use crate::train::{command, json, rectangles};

/// 0.1.0 wrote it when `train run.raw` with these options was interrupted. `run.raw` is `simulate --count 40`.
const CHECKPOINT: &[u8] = include_bytes!("data/format-1.checkpoint");
const OPTIONS: &str = "--targets demo --grid 16x16 --tracker-widths 24 --image-widths 8 --components 8 --batch 12 \
                       --epochs 1000 --tracker-epochs 200";

/// Leaves a checkpoint as an interrupted run does. Gives its path, one for a recording, and the run's `--out`.
fn interrupted(folder: &Folder, stored: &[u8]) -> [String; 3] {
    [folder.write("m.safetensors.checkpoint", stored), folder.path("run.raw"), folder.path("m.safetensors")]
}

#[track_caller]
fn assert_scores(report: &Value, released: &[(&str, f64)]) {
    for (name, score) in released {
        assert!((report["model"][name].as_f64().unwrap() - score).abs() < 1e-3, "{name}: {report}");
    }
}

/// The run must reach its `end` without repeating its `start`, and keep the card.
#[track_caller]
fn assert_resumes(mut resume: Command, stored: &[u8], out: &str, [end, start]: [&str; 2]) {
    let resumed = resume.output().unwrap();
    let log = String::from_utf8_lossy(&resumed.stderr);
    assert!(resumed.status.success() && log.contains(end) && !log.contains(start), "{log}");
    let [before, after] = [stored, &fs::read(out).unwrap()].map(|bytes| Model::from_bytes(bytes).unwrap());
    assert_eq!(before.card(), after.card());
}

#[test]
fn a_checkpoint_of_format_1_scores_as_it_did_and_resumes() {
    let folder = Folder::default();
    let [checkpoint, raw, out] = interrupted(&folder, CHECKPOINT);
    succeeds(&mut command(&format!("simulate --count 40 --out {raw}")));

    let report = json(&format!("eval {raw} --targets demo --model {checkpoint} --json"));
    assert_scores(&report, &[("iou", 0.5259), ("scene_ssim", 0.8885), ("track_mm", 1.385)]);

    let resume = command(&format!("train {raw} {OPTIONS} --resume --out {out}"));
    assert_resumes(resume, CHECKPOINT, &out, ["image: 3000/3000", "tracker:"]);
}

/// `train` wrote it when it was interrupted on the virtual bench, which drew other samples then.
#[test]
fn a_checkpoint_of_format_2_scores_as_it_did_and_resumes() {
    let (folder, stored) = (Folder::default(), include_bytes!("data/format-2.checkpoint"));
    let [checkpoint, raw, out] = interrupted(&folder, stored);
    let targets = format!("--targets {}", rectangles(&folder));
    succeeds(&mut command(&format!(
        "simulate --geometry reflection {targets} --count 40 --frames 40 --out {raw}"
    )));

    let report = json(&format!("eval {raw} {targets} --model {checkpoint} --json"));
    assert_scores(&report, &[("iou", 0.7622), ("scene_ssim", 0.9424)]);
    // It was 0.937 when segments were pooled by their median alone.
    assert!((report["drift"]["median"].as_f64().unwrap() - 0.905).abs() < 0.01, "{report}");

    let options = "--geometry reflection --grid 16x16 --image-widths 8 --components 8 --batch 12 --draws 4";
    let resume =
        |epochs| command(&format!("train {targets} {options} --epochs {epochs} --resume --out {out}"));
    assert!(fails(&mut resume(4001)).contains("its epochs was 4000"));
    assert_resumes(resume(4000), stored, &out, ["image: 48000/48000", "image: 4800/"]);
}

/// Its camera has a refractory time, which the eye of format 4 fits otherwise.
#[test]
fn a_checkpoint_of_format_3_scores_as_it_did_and_resumes_on_its_own_data_alone() {
    let (folder, stored) = (Folder::default(), include_bytes!("data/format-3.checkpoint"));
    let [checkpoint, raw, out] = interrupted(&folder, stored);
    let record = |seed| {
        succeeds(&mut command(&format!(
            "simulate --count 60 --refractory-us 60 --seed {seed} --force --out {raw}"
        )))
    };
    let options = OPTIONS.replace("--epochs 1000", "--epochs 9000");
    let resume = || command(&format!("train {raw} {options} --resume --out {out}"));
    record(1);
    assert!(fails(&mut resume()).contains("its sample digest was"));

    record(0);
    let report = json(&format!("eval {raw} --targets demo --model {checkpoint} --json"));
    assert_scores(&report, &[("iou", 0.6390), ("scene_ssim", 0.9283), ("track_mm", 0.5326)]);
    assert!((report["drift"]["median"].as_f64().unwrap() - 0.431).abs() < 0.005, "{report}");
    assert_eq!(report["id"], "305a5ca03a8ca097");
    assert!((report["energy_mj"].as_f64().unwrap() - 0.016_817).abs() < 1e-4, "{report}");
    assert_resumes(resume(), stored, &out, ["image: 45000/45000", "image: 4500/"]);
}

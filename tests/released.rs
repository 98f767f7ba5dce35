//! What earlier releases stored still does what it did.

use std::fs;

use goldeye_model::Model;

use crate::common::fixtures::Folder;
use crate::common::{fails, succeeds};
use crate::train::{command, json, rectangles};

/// 0.1.0 wrote it when `train run.raw` with these options was interrupted. `run.raw` is `simulate --count 40`.
const CHECKPOINT: &[u8] = include_bytes!("data/format-1.checkpoint");
const OPTIONS: &str = "--targets demo --grid 16x16 --tracker-widths 24 --image-widths 8 --components 8 --batch 12 \
                       --epochs 1000 --tracker-epochs 200";

#[test]
fn a_checkpoint_of_format_1_scores_as_it_did_and_resumes() {
    let folder = Folder::default();
    let (raw, checkpoint, out) = (
        folder.path("run.raw"),
        folder.write("m.safetensors.checkpoint", CHECKPOINT),
        folder.path("m.safetensors"),
    );
    succeeds(&mut command(&format!("simulate --count 40 --out {raw}")));

    let scores = &json(&format!("eval {raw} --targets demo --model {checkpoint} --json"))["model"];
    for (name, released) in [("iou", 0.5259), ("scene_ssim", 0.8885), ("track_mm", 1.385)] {
        assert!((scores[name].as_f64().unwrap() - released).abs() < 1e-3, "{name}: {scores}");
    }

    let resumed = command(&format!("train {raw} {OPTIONS} --resume --out {out}")).output().unwrap();
    let log = String::from_utf8_lossy(&resumed.stderr);
    assert!(
        resumed.status.success() && log.contains("image: 3000/3000") && !log.contains("tracker:"),
        "{log}"
    );
    let [before, after] =
        [CHECKPOINT, &fs::read(out).unwrap()].map(|bytes| Model::from_bytes(bytes).unwrap());
    assert_eq!(before.card(), after.card());
}

/// `train` wrote it when it was interrupted on the virtual bench, which drew other samples then.
#[test]
fn a_checkpoint_of_format_2_scores_as_it_did_and_resumes() {
    let (folder, stored) = (Folder::default(), include_bytes!("data/format-2.checkpoint"));
    let (checkpoint, raw, out) = (
        folder.write("m.safetensors.checkpoint", stored),
        folder.path("run.raw"),
        folder.path("m.safetensors"),
    );
    let targets = format!("--targets {}", rectangles(&folder));
    succeeds(&mut command(&format!(
        "simulate --geometry reflection {targets} --count 40 --frames 40 --out {raw}"
    )));

    let report = json(&format!("eval {raw} {targets} --model {checkpoint} --json"));
    for (name, released) in [("iou", 0.7622), ("scene_ssim", 0.9424)] {
        assert!((report["model"][name].as_f64().unwrap() - released).abs() < 1e-3, "{name}: {report}");
    }
    // It was 0.937 when segments were pooled by their median alone.
    assert!((report["drift"]["median"].as_f64().unwrap() - 0.905).abs() < 0.01, "{report}");

    let options = "--geometry reflection --grid 16x16 --image-widths 8 --components 8 --batch 12 --draws 4";
    let resume =
        |epochs| command(&format!("train {targets} {options} --epochs {epochs} --resume --out {out}"));
    assert!(fails(&mut resume(4001)).contains("its epochs was 4000"));
    let resumed = resume(4000).output().unwrap();
    let log = String::from_utf8_lossy(&resumed.stderr);
    assert!(
        resumed.status.success() && log.contains("image: 48000/48000") && !log.contains("image: 4800/"),
        "{log}"
    );
    let [before, after] =
        [stored, &fs::read(out).unwrap()[..]].map(|bytes| Model::from_bytes(bytes).unwrap());
    assert_eq!(before.card(), after.card());
}

//! Weights and checkpoints that commit 48a6536 stored still do what they did.

use std::fs;

use goldeye_model::{Card, Model};

use crate::common::fails;
use crate::common::fixtures::Folder;
use crate::train::{command, json};

const STORED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/data/released/weights");

#[test]
fn each_preset_keeps_its_id_and_its_scores() {
    // That commit's `eval` gave the IoU, the scene SSIM, the track error in pixels and the median drift.
    for (name, set, id, released) in [
        ("pursuit.safetensors", "moving", "2e6aacdf936fb9af", [0.34327, 0.85663, 1.5179, 0.4455]),
        ("pursuit-non-spiking.safetensors", "moving", "0fe8c8ec61f3621b", [0.11173, 0.56791, 1.5307, 0.4217]),
        ("paper.safetensors", "moving", "abf467a33127f045", [0.08663, 0.56805, 14.2914, 6112.2446]),
        ("paper-small.safetensors", "moving", "c6973ffa78799fc6", [0.07968, 0.56998, 14.3589, 6053.4067]),
        ("resumed.safetensors.checkpoint", "moving", "1e4d24166596d009", [0.34257, 0.84810, 1.4309, 0.4618]),
        ("pursuit-still.safetensors", "still", "e26e4b81a8452a15", [0.32678, 0.85604, 0.0000, 0.3564]),
    ] {
        let report = json(&format!("eval {STORED}/{set}.gset --model {STORED}/{name} --json"));
        assert_eq!(report["id"], id);
        let scores = &report["model"];
        let found =
            [&scores["iou"], &scores["scene_ssim"], &scores["track_pixels"], &report["drift"]["median"]];
        for (found, released) in found.into_iter().zip::<[f64; 4]>(released) {
            assert!(
                (found.as_f64().unwrap_or(0.0) - released).abs() < 2e-3 * released.max(1.0),
                "{name}: {report}"
            );
        }
        let bytes = fs::read(format!("{STORED}/{name}")).unwrap();
        assert_eq!(Model::from_bytes(&bytes).unwrap().to_bytes() == bytes, name.ends_with(".safetensors"));
    }
}

#[test]
fn a_checkpoint_resumes_with_its_own_options_alone() {
    let folder = Folder::default();
    let stored = fs::read(format!("{STORED}/resumed.safetensors.checkpoint")).unwrap();
    folder.write("m.safetensors.checkpoint", &stored);
    let out = folder.path("m.safetensors");
    let resume = |epochs: u32| {
        command(&format!(
            "train {STORED}/moving.gset --tracker-widths 16 --image-widths 8 --components 8 --batch 7 \
             --tracker-epochs 200 --epochs {epochs} --allow-poor --resume --out {out}"
        ))
    };
    assert!(fails(&mut resume(1501)).contains("its epochs was 1500"));

    let resumed = resume(1500).output().unwrap();
    let log = String::from_utf8_lossy(&resumed.stderr);
    assert!(resumed.status.success() && log.contains("image: 6000/6000"), "{log}");
    assert!(!log.contains("tracker:") && !log.contains("image: 600/"), "{log}");
    let [before, after] = [stored, fs::read(&out).unwrap()].map(|bytes| Model::from_bytes(&bytes).unwrap());
    assert_eq!(before.card, Card { trust: None, ..after.card });
}

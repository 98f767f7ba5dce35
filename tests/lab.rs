//! `goldeye stimulus`, `calibrate` and what `dataset` refuses, with the virtual bench as the display.

use std::collections::BTreeMap;
use std::fs;

use goldeye_lab::calibration::CalibrationFile;
use goldeye_lab::stimulus::Stimulus;
use goldeye_optics::Targets;
use serde_json::json;

use crate::common::fails;
use crate::common::fixtures::{Folder, table};

#[test]
fn a_calibration_finds_the_pose_and_the_timing_of_either_display() {
    let folder = Folder::default();
    for (display, pose, mirrored, turn_deg, scale) in [
        ("dmd", "--mirror --turn-deg -25 --scale 0.8", true, -25.0, 0.8),
        ("eink", "--turn-deg 170 --scale 1.1", false, 170.0, 1.1),
    ] {
        folder.run(&format!("stimulus --pattern grid --display {display} --size 320x256 --force --out grid"));
        folder.run(&format!(
            "simulate --stimulus grid {pose} --lead-us 41000 --frame-us 12500 --force --out grid.raw"
        ));
        let found = folder.json("calibrate grid.raw --stimulus grid --force --out calibration.json");
        let number = |key: &str| found[key].as_f64().unwrap();
        assert!(found["mirrored"] == mirrored && (number("turn_deg") - turn_deg).abs() < 1.0, "{found}");
        assert!((number("mm_per_pixel") * scale / 0.5 - 1.0).abs() < 0.02, "{found}");
        assert!(found["delay_us"] == 41_000 && found["frame_us"] == 12_500, "{found}");
    }

    folder.run("stimulus --size 320x256 --count 4 --out moved");
    folder.run("simulate --stimulus moved --out moved.raw");
    let line = "dataset moved.raw --stimulus moved --calibration calibration.json --out moved.gset";
    assert!(fails(&mut folder.command(line)).contains("calibrate again"));
    folder.run("stimulus --pattern blink --size 320x256 --out blink");
    folder.run("simulate --stimulus blink --out blink.raw");
    assert!(
        fails(&mut folder.command("calibrate blink.raw --stimulus blink --out other.json"))
            .contains("nothing moves")
    );
}

#[test]
fn a_batch_comes_out_the_same_alone_and_replaces_only_a_stimulus() {
    let folder = Folder::default();
    let read = |name: &str| fs::read(folder.path(name)).unwrap();
    folder.run("stimulus --size 1920x1080 --count 5 --batch-size 2 --frames 3 --seed 4 --out all");
    folder.run("stimulus --size 1920x1080 --first 2 --count 2 --frames 3 --seed 4 --out again");
    assert_eq!(read("all/batch-001.csv"), read("again/batch-000.csv"));
    let picture = read("all/batch-001/00001-002.png");
    // Width, height, bit depth and colour type.
    assert_eq!(picture[16..26], [0, 0, 7, 128, 0, 0, 4, 56, 1, 0]);
    assert_eq!(picture, read("again/batch-000/00001-002.png"));

    folder.write("all/batch-002/mine.raw", "a recording");
    assert!(fails(&mut folder.command("stimulus --out all")).contains("--force"));
    assert!(fails(&mut folder.command("simulate --stimulus all --out x.raw")).contains("batch-000.raw"));
    folder.run("stimulus --count 1 --frames 2 --force --out all");
    assert_eq!(read("all/batch-002/mine.raw"), b"a recording");
    assert!(
        ["all/batch-001", "all/batch-000/00000-002.png"]
            .iter()
            .all(|old| !fs::exists(folder.path(old)).unwrap())
    );
    assert!(fails(&mut folder.command("stimulus --range-mm 30 --out wide")).contains("--range-mm"));
}

fn released(name: &str) -> String {
    format!("{}/../tests/data/released/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// The set is of the first four demo digits.
#[test]
fn a_released_data_set_opens_whole() {
    let folder = Folder::default();
    let stored = fs::read(released("digits.gset")).unwrap();
    folder.write("old.gset", &stored);
    let about = folder.json("dataset old.gset --out copy.gset");
    assert!(about["samples"] == 4 && about["steps"] == 4 && about["tile_span"] == 0.4375, "{about}");
    let samples = 16..u64::from_le_bytes(stored[stored.len() - 12..][..8].try_into().unwrap()) as usize;
    assert!(fs::read(folder.path("copy.gset")).unwrap()[samples.clone()] == stored[samples]);
    let report = folder.json("eval old.gset --json");
    assert!(report["model"]["iou"].as_f64().unwrap() > 0.5, "{report}");
}

/// The calibration is of a display that is mirrored and turned by 10 degrees, with frames from 7 ms on.
#[test]
fn a_released_calibration_and_manifest_open_whole() {
    let calibration = CalibrationFile::read(released("calibration.json").as_ref()).unwrap();
    let map = calibration.labels_to_pixels();
    assert!(
        map.is_mirrored()
            && (map.turn_deg() - 10.0).abs() < 1.0
            && (calibration.mm_per_pixel() - 0.5).abs() < 0.01
    );
    assert_eq!((calibration.delay_us, calibration.frame_us), (7000, 10_000));

    let stimulus = Stimulus::open(released("stimulus").as_ref()).unwrap();
    let batch = &stimulus.manifest.batches[0];
    assert_eq!((batch.segments, stimulus.manifest.frames, stimulus.manifest.screen.tile_mm()), (4, 4, 28.0));
    assert!(stimulus.labels(batch).exists() && stimulus.targets().unwrap()[..] == Targets::demo()[..4]);
}

#[test]
fn recordings_with_other_biases_are_not_merged_unasked_nor_scored_in_silence() {
    let folder = Folder::default();
    folder.run("simulate --count 12 --frames 4 --out a.raw");
    for kind in ["raw", "csv"] {
        fs::copy(folder.path(&format!("a.{kind}")), folder.path(&format!("b.{kind}"))).unwrap();
    }
    for (name, value) in [("a", 400), ("b", 600)] {
        folder.write(&format!("{name}.bias"), format!("{value} % bias_diff_on\n299 % bias_diff\n"));
        folder.run(&format!("dataset {name}.raw --targets demo --out {name}.gset"));
    }
    for line in ["dataset a.raw b.raw --targets demo --out both.gset", "train a.gset b.gset --out model"] {
        let message = fails(&mut folder.command(line));
        assert!(message.contains("bias_diff_on = 400") && message.contains("600"), "{message}");
    }
    let mixed = folder.json("dataset a.gset b.gset --mix-biases --out both.gset");
    assert_eq!(mixed["origin"]["biases"], json!({ "bias_diff": 299 }));

    folder.run("train a.gset --model transmission --epochs 1 --batch 4 --out model");
    let warnings = folder.json("eval a.gset b.gset --model model --json")["warnings"].to_string();
    assert!(warnings.contains("bias_diff_on is 600, not 400") && !warnings.contains("a.gset"), "{warnings}");
}

#[test]
fn wrong_targets_and_impossible_positions_are_refused() {
    let folder = Folder::default();
    folder.run("simulate --count 60 --frames 6 --seed 5 --out run.raw");
    let rows = table(folder.path("run.csv"));
    let refusal = |line: &str, target: fn(usize) -> usize, y: &str| {
        let row = |row: &BTreeMap<String, String>| {
            let target = target(row["target"].parse().unwrap());
            format!("{},{},{target},{},{}\n", row["segment"], row["step"], row["x"], row[y])
        };
        folder.write(
            "run.csv",
            format!("segment,step,target,x,y\n{}", rows.iter().map(row).collect::<String>()),
        );
        fails(&mut folder.command(&format!("{line} run.raw --targets demo")))
    };
    for line in ["dataset --out run.gset", "train --out model", "eval"] {
        assert!(refusal(line, |target| target + 1, "y").contains("fits other targets"), "{line}");
        assert!(refusal(line, |target| target + 200, "y").contains("does not grow"), "{line}");
    }
    let message = refusal("eval", |target| target, "x");
    assert!(message.contains("along a line") || message.contains("does not move as"), "{message}");
    assert!(refusal("dataset --out run.npy", |target| target, "y").contains("end in .gset"));
}

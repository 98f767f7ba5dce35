//! `goldeye dataset`, and the same checks of a recording in `train` and `eval`.

use std::fs::{self, File};

use goldeye_model::Model;
use serde_json::json;

use crate::common::fails;
use crate::common::fixtures::Folder;

const SIMULATE: &str = "simulate --count 12 --frames 8 --lead-us 7000 --force --out run.raw";
const DATASET: &str = "dataset run.raw --targets demo --force --out run.gset";

/// Rewrites the labels, row by row: segment, step, target, x and y.
fn relabel(folder: &Folder, header: &str, row: impl Fn([f64; 5]) -> String) {
    let text = fs::read_to_string(folder.path("run.csv")).unwrap();
    let values = |line: &str| line.split(',').map(|value| value.parse().unwrap()).collect::<Vec<f64>>();
    let rows: String = text.lines().skip(1).map(|line| row(values(line).try_into().unwrap())).collect();
    folder.write("run.csv", header.to_owned() + &rows);
}

/// A set's samples, without what it says about them.
fn samples(folder: &Folder) -> Vec<u8> {
    let mut bytes = fs::read(folder.path("run.gset")).unwrap();
    bytes.truncate(u64::from_le_bytes(bytes[bytes.len() - 12..][..8].try_into().unwrap()) as usize);
    bytes
}

#[test]
fn every_kind_of_edge_fault_gives_the_set_of_a_clean_recording() {
    let folder = Folder::default();
    folder.run(SIMULATE);
    folder.run(DATASET);
    let clean = samples(&folder);
    for (faults, says) in [
        ("lose-opening:0 --fault add-pulse:5", "opening edge of segment 0"),
        ("lose-closing:11 --fault add-closing:3", "closing edge of segment 11"),
        ("lose-closing:4 --fault lose-opening:5 --fault add-opening:11", "extra edge or pulse at segment 11"),
    ] {
        folder.run(&format!("{SIMULATE} --fault {faults}"));
        let (_, log) = folder.run(DATASET);
        assert!(log.contains(says) && samples(&folder) == clean, "{faults}: {log}");
    }
    let piped = folder
        .command("dataset - --labels run.csv --targets demo --force --out run.gset")
        .stdin(File::open(folder.path("run.raw")).unwrap())
        .output();
    assert!(piped.unwrap().status.success() && samples(&folder) == clean);
}

#[test]
fn shifted_labels_stop_every_command_and_name_the_segment() {
    let folder = Folder::default();
    let refused = |cause: &str| {
        for line in [DATASET, "eval run.raw --targets demo", "train run.raw --targets demo --out model"] {
            let message = fails(&mut folder.command(line));
            assert!(message.contains(cause), "{line}: {message}");
        }
        assert!(!fs::exists(folder.path("run.gset")).unwrap());
    };
    folder.run(&format!("{SIMULATE} --fault lose-opening:0 --fault lose-closing:0"));
    refused("before segment 0, or from segment 11 on");
    // The edges are perfect, but a row of the list of targets went missing.
    folder.run(SIMULATE);
    relabel(&folder, "segment,step,target,x,y\n", |[segment, step, target, x, y]| match segment {
        6.0 => String::new(),
        _ => format!("{},{step},{target},{x},{y}\n", segment - f64::from(segment > 6.0)),
    });
    refused("from segment 6 on");
}

#[test]
fn mirrored_labels_from_a_spreadsheet_train_a_model_that_tracks_in_the_cameras_frame() {
    let folder = Folder::default();
    folder.run(&format!("{SIMULATE} --thickness-mm 16 --jitter-us 2000"));
    folder.run(DATASET);
    let straight = folder.json("eval run.gset --json");
    relabel(&folder, "\u{feff}Run 3\r\nSegment;Step;Target;X;Y\r\n", |[segment, step, target, x, y]| {
        format!("{segment};{step};{target};{};{y}\r\n", 1.0 - x).replace('.', ",")
    });
    let (_, log) = folder.run(DATASET);
    assert!(log.contains("mirrored left to right") && log.contains("start 7000 us"), "{log}");
    let track = |report: &serde_json::Value| report["model"]["track_pixels"].as_f64().unwrap();
    assert!((track(&folder.json("eval run.gset --json")) - track(&straight)).abs() < 1e-3);
    assert!(track(&folder.json("eval run.raw --targets demo --json")) < 5.0);

    for data in ["run.gset", "run.raw --targets demo"] {
        folder.run(&format!(
            "train {data} --model transmission --epochs 1 --draws 1 --batch 4 --force --out model"
        ));
        let model = Model::from_bytes(&fs::read(folder.path("model")).unwrap()).unwrap();
        let recipe = &model.card().recipe;
        assert_eq!((recipe.delay_us, recipe.bin_us, model.card().steps), (7000, 10_000, 8));
        assert_eq!(recipe.calibration.unwrap().to_mm([0.25, 0.25]), [16.0, -16.0]);
    }
    folder.run(SIMULATE);
    assert!(folder.run("eval run.raw --targets demo --model model").1.contains("calibration does not fit"));
}

#[test]
fn a_frame_before_the_labelled_ones_is_part_of_the_delay() {
    let folder = Folder::default();
    folder.run(SIMULATE);
    relabel(&folder, "segment,step,target,x,y\n", |[segment, step, target, x, y]| match step {
        0.0 => String::new(),
        _ => format!("{segment},{},{target},{x},{y}\n", step - 1.0),
    });
    assert_eq!(folder.json(DATASET)["recipe"]["delay_us"], 17_000);
    let trusted = folder.json(&format!("{DATASET} --trust-labels"));
    assert!(trusted["recipe"]["delay_us"] == 0 && trusted["steps"] == 7, "{trusted}");
}

#[test]
fn the_region_and_the_timing_are_found_for_moving_and_for_fading_targets() {
    let folder = Folder::default();
    for (bench, bin_us) in
        [("--frame-us 8333 --hot-pixel-count 500", 8333), ("--geometry reflection", 22_000)]
    {
        folder.run(&format!(
            "simulate --count 12 --lead-us 30000 --bench-region 40,300,128,128 {bench} --force --out run.raw"
        ));
        let set = folder.json(DATASET);
        let number = |path: &str| set.pointer(&format!("/recipe/{path}")).unwrap().as_i64().unwrap();
        let side = number("region/width");
        let centre = |axis| number(axis) + number("region/width") / 2;
        assert!((96..=128).contains(&side) && number("region/height") == side, "{set}");
        assert!((centre("region/x") - 104).abs() <= 4 && (centre("region/y") - 364).abs() <= 4, "{set}");
        assert!(
            (number("bin_us") - bin_us).abs() <= 10 && number("delay_us") == 30_000 && set["steps"] == 18,
            "{set}"
        );
    }
    // With no rows to count, the faint start of a fade must not be cut off.
    relabel(&folder, "segment,target\n", |[segment, _, target, ..]| format!("{segment},{target}\n"));
    let delay_us = folder.json(DATASET)["recipe"]["delay_us"].as_u64().unwrap();
    assert!([8000, 30_000].contains(&delay_us), "{delay_us}");
    let region = &folder.json(&format!("{DATASET} --region 50,310,100,100"))["recipe"]["region"];
    assert_eq!(*region, json!({ "x": 50, "y": 310, "width": 100, "height": 100 }));
    assert!(fails(&mut folder.command("eval run.gset")).contains("goldeye dataset --model"));
    assert!(fails(&mut folder.command(&format!("{DATASET} --model transmission"))).contains("pass --region"));
}

#[test]
fn a_damaged_or_newer_set_is_refused() {
    let folder = Folder::default();
    folder.run(SIMULATE);
    folder.run(DATASET);
    let good = fs::read(folder.path("run.gset")).unwrap();
    let flipped = |at: usize| [&good[..at], &[good[at] ^ 2], &good[at + 1..]].concat();
    for (bytes, cause) in [
        (flipped(13), "version 514"),
        (flipped(5000), "sample 0 is damaged"),
        (flipped(good.len() - 40), "damaged"),
        (good[..good.len() / 2].to_vec(), "cut short"),
        (good[..14].to_vec(), "cut short"),
    ] {
        folder.write("bad.gset", bytes);
        let message = fails(&mut folder.command("eval bad.gset"));
        assert!(message.contains(cause), "{message}");
    }
    assert_eq!(folder.json("eval run.gset run.gset --count 20 --json")["samples"], 20);
    assert!(
        fails(&mut folder.command("dataset run.raw --targets demo --force --out run.raw")).contains("inputs")
    );
}

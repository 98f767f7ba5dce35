//! Runs the commands of docs/guide/tutorial.md, with fewer targets and less training.

use std::path::Path;
use std::process::Command;

use crate::common::fixtures::Folder;
use crate::common::succeeds;

const SMALLER: [(&str, &str); 4] = [
    ("--count 400 --batch-size 200", "--count 32 --batch-size 16"),
    ("--count 100", "--count 12"),
    ("--size 1024x768", "--size 320x256"),
    ("goldeye train", "goldeye train --epochs 1 --draws 2 --batch 8 --learning-rate 0.0002"),
];

#[test]
fn the_tutorial_ends_with_tracks_in_millimetres_on_the_display() {
    let blocks = include_str!("../docs/guide/tutorial.md").split("```sh\n").skip(1);
    let mut script: String = blocks.map(|block| block.split_once("```").unwrap().0).collect();
    for (full, small) in SMALLER {
        assert!(script.contains(full), "the page no longer says {full}");
        script = script.replace(full, small);
    }
    let folder = Folder::default();
    let binary = Path::new(env!("CARGO_BIN_EXE_goldeye"));
    let path = format!("{}:{}", binary.parent().unwrap().display(), std::env::var("PATH").unwrap());
    succeeds(
        Command::new("bash")
            .args(["-euo", "pipefail", "-c", &script])
            .env("PATH", path)
            .current_dir(folder.path("")),
    );

    let columns = |file: &str, names: [&str; 2]| -> Vec<[f64; 2]> {
        let mut table = csv::Reader::from_path(folder.path(file)).unwrap();
        let at = names.map(|name| table.headers().unwrap().iter().position(|each| each == name).unwrap());
        table.records().map(|row| at.map(|at| row.as_ref().unwrap()[at].parse().unwrap())).collect()
    };
    let tracks = columns("results/tracks.csv", ["x_mm", "y_mm"]);
    let labels = columns("check/batch-000.csv", ["x", "y"]);
    let distance = |([x, y], label): (&[f64; 2], &[f64; 2])| {
        (x - 64.0 * (label[0] - 0.5)).hypot(y - 64.0 * (label[1] - 0.5))
    };
    let error_mm = tracks.iter().zip(&labels).map(distance).sum::<f64>() / labels.len() as f64;
    // Guessing the centre is off by 7.7 mm, and a mirrored track by more.
    assert!(tracks.len() == labels.len() && error_mm < 2.5, "{} rows, {error_mm} mm", tracks.len());
}

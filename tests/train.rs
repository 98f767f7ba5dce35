//! `goldeye train`, `eval` and `bench`.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use goldeye_model::Model;
use serde_json::Value;

use crate::common::fixtures::Folder;
use crate::common::{fails, goldeye, succeeds};

const SMALL: &str = "--width 0.125 --batch 8 --validation 6";

pub fn command(line: &str) -> Command {
    let mut command = goldeye();
    command.args(line.split_whitespace());
    command
}

pub fn json(line: &str) -> Value {
    serde_json::from_str(&succeeds(&mut command(line))).unwrap()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

/// Writes an IDX file of 40 rectangles.
pub fn rectangles(folder: &Folder) -> String {
    let lit = |index: usize, x: usize, y: usize| {
        x.abs_diff(14) < 2 + index % 8 && y.abs_diff(14) < 2 + index / 8 * 2
    };
    let pixels = (0..40 * 784).map(|at| 255 * u8::from(lit(at / 784, at % 28, at / 28 % 28)));
    let idx: Vec<u8> =
        [0x803_u32, 40, 28, 28].iter().flat_map(|word| word.to_be_bytes()).chain(pixels).collect();
    folder.write("targets.idx", idx)
}

/// Writes a recording of the rectangles with its labels. Gives the options that name them.
fn prepare(folder: &Folder) -> String {
    let (targets, raw) = (rectangles(folder), folder.path("run.raw"));
    succeeds(&mut command(&format!("simulate --targets {targets} --frames 4 --count 40 --out {raw}")));
    format!("{raw} --targets {targets}")
}

#[test]
fn the_built_in_model_sees_digits_that_it_never_trained_on_with_either_engine() {
    let [spike, candle] =
        ["spike", "candle"].map(|engine| json(&format!("eval --json --count 150 --engine {engine}")));
    let scores = &spike["model"];
    assert!(number(&scores["scene_ssim"]) >= 0.925 && number(&scores["scene_mse"]) <= 0.0085, "{scores}");
    assert!(number(&scores["iou"]) >= 0.60 && number(&scores["track_mm"]) <= 0.70, "{scores}");
    assert!((number(&scores["iou"]) - number(&candle["model"]["iou"])).abs() <= 0.005, "{}", candle["model"]);
    assert!(
        spike["simulated"] == true
            && spike["blank"]["iou"] == 0.0
            && number(&spike["mean_image"]["iou"]) < 0.3
    );
    let energy_pj = 0.9 * number(&spike["accumulates"]) + 4.6 * number(&spike["multiply_accumulates"]);
    assert!((number(&spike["energy_mj"]) * 1e9 / energy_pj - 1.0).abs() < 1e-9);

    let (folder, tables) = (Folder::default(), |line: String| succeeds(&mut command(&line)));
    tables(format!("simulate --count 2 --out {}", folder.path("demo.raw")));
    assert!(tables(format!("eval {} --targets demo", folder.path("demo.raw"))).contains("decoder.dense1"));
}

#[test]
fn the_stored_paper_network_tracks_and_images() {
    let model = concat!(env!("CARGO_MANIFEST_DIR"), "/../models/paper-small-transmission.safetensors");
    let report: Value = serde_json::from_str(&succeeds(command("eval --json --model").arg(model))).unwrap();
    let scores = &report["model"];
    assert!(number(&scores["iou"]) >= 0.40 && number(&scores["track_mm"]) <= 1.5, "{scores}");
}

#[test]
fn each_network_trains_on_a_recording_and_then_infers_it() {
    let folder = Folder::default();
    let (data, out) = (prepare(&folder), folder.path("model.safetensors"));
    for network in [
        "--preset pursuit",
        "--preset paper-small --grid 15x18",
        "--preset paper-small --grid 8x8 --non-spiking",
    ] {
        let report = json(&format!("train {data} {network} {SMALL} --epochs 2 --out {out} --force"));
        let model = Model::from_bytes(&fs::read(&out).unwrap()).unwrap();
        let card = model.card();
        assert_eq!(
            (report["model"].as_str(), card.steps, card.origin.simulated),
            (Some(model.id()), 4, true)
        );
        assert!(card.origin.command.starts_with("goldeye train run.raw --targets targets.idx --preset"));
        succeeds(&mut command(&format!(
            "infer {} --model {out} --out {} --force",
            folder.path("run.raw"),
            folder.path("out")
        )));
        assert_eq!(fs::read_to_string(folder.path("out/tracks.csv")).unwrap().lines().count(), 1 + 160);
        assert_eq!(json(&format!("eval {data} --model {out} --json"))["samples"], 40);
    }
    assert!(fails(&mut command(&format!("train {data} --out {out}"))).contains("exists"));
}

#[test]
fn labels_without_positions_give_a_model_without_a_tracker() {
    let folder = Folder::default();
    let (data, out) = (prepare(&folder), folder.path("model.safetensors"));
    let labels = folder.write(
        "plain.csv",
        (0..40).fold("Segment;Target\r\n".to_owned(), |text, n| text + &format!("{n};{n}\r\n")),
    );
    let report =
        json(&format!("train {data} --labels {labels} {SMALL} --epochs 2 --draws 2 --runs 3 --out {out}"));
    let (iou, model) = (&report["validation"]["iou"], Model::from_bytes(&fs::read(&out).unwrap()).unwrap());
    assert!(!model.card().network.tracks && report["validation"]["track_pixels"].is_null());
    assert!(iou["runs"].as_array().unwrap().len() == 3 && number(&iou["standard_deviation"]) > 0.0, "{iou}");
    let message = fails(&mut command(&format!(
        "train {data} --labels {labels} --model transmission --out {out} --force"
    )));
    assert!(message.contains("the labels need positions"), "{message}");
}

#[test]
fn the_bench_trains_and_fine_tunes_with_no_file_between() {
    let folder = Folder::default();
    prepare(&folder);
    let out = folder.path("tuned.safetensors");
    json(&format!(
        "train --targets {} --model transmission --thickness-mm 10 --frames 3 --draws 1 --epochs 1 --batch 8 --out {out}",
        folder.path("targets.idx")
    ));
    let (tuned, parent) = (
        Model::from_bytes(&fs::read(&out).unwrap()).unwrap(),
        Model::from_bytes(Model::builtin("transmission").unwrap()).unwrap(),
    );
    assert_eq!(tuned.card().input_scale, parent.card().input_scale);
    assert_ne!(tuned.card().presence_contrast, parent.card().presence_contrast);
    let origin = &tuned.card().origin;
    assert!(
        origin.parent.as_deref() == Some(parent.id()) && origin.medium.as_ref().unwrap().contains("10 mm"),
        "{origin:?}"
    );
}

#[test]
fn a_killed_run_resumes_to_the_same_file() {
    let folder = Folder::default();
    let line =
        format!("train {} --preset paper-small --grid 12x12 {SMALL} --epochs 40 --out", prepare(&folder));
    let [whole, broken] = ["whole", "broken"].map(|name| folder.path(name));
    succeeds(&mut command(&format!("{line} {whole} --threads 1")));

    // A checkpoint follows each validation, so there is one by the time of the second.
    let mut child =
        command(&format!("{line} {broken}")).stderr(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    BufReader::new(child.stderr.take().unwrap())
        .lines()
        .filter(|line| line.as_ref().unwrap().contains("held out"))
        .nth(1)
        .unwrap()
        .unwrap();
    child.kill().unwrap();
    child.wait().unwrap();
    if !fs::exists(&broken).unwrap() {
        assert!(fails(&mut command(&format!("{line} {broken}"))).contains("--resume"));
        assert!(
            fails(&mut command(&format!("{line} {broken} --resume --seed 4"))).contains("its seed was 0")
        );
        succeeds(&mut command(&format!("{line} {broken} --resume --memory-mib 0")));
        assert!(!fs::exists(format!("{broken}.checkpoint")).unwrap());
    }
    assert!(fs::read(whole).unwrap() == fs::read(broken).unwrap());
}

#[test]
fn bad_training_input_is_named_and_leaves_no_file() {
    let folder = Folder::default();
    let (data, out) = (prepare(&folder), folder.path("model.safetensors"));
    let labels = |name: &str, rows: &str| {
        format!("{data} --labels {}", folder.write(name, format!("segment,target\n{rows}")))
    };
    for (options, cause) in [
        (String::new(), "pass --targets"),
        (labels("a.csv", "0,40\n"), "only 40 targets"),
        (labels("b.csv", "40,0\n"), "only 40 segments"),
        (labels("c.csv", "0,0\n"), "--trust-labels"),
        (labels("c.csv", "0,0\n") + " --trust-labels", "too few"),
        (format!("{data} --steps 9"), "has 9 steps"),
        (format!("{data} --grid 100x100"), "4 to 64 cells"),
        (format!("{data} --batch 9 --group 2"), "multiple of the group"),
        (format!("{data} --preset paper --width 30"), "width must be"),
        (format!("{data} --thickness-mm 3"), "do not apply to recordings"),
        (format!("{data} {SMALL} --learning-rate 1e30"), "stopped being finite"),
    ] {
        let message = fails(&mut command(&format!("train {options} --out {out}")));
        assert!(message.contains(cause) && !fs::exists(&out).unwrap(), "{options}: {message}");
    }
}

#[test]
fn bench_fires_at_the_rate_that_was_asked_for() {
    for (rate, input) in [(0.05, "noise"), (0.16, "noise"), (0.16, "bench")] {
        let report = json(&format!(
            "bench --json --preset paper-small --grid 27x31 --spike-rate {rate} --input {input} --seconds 0"
        ));
        assert!(
            (number(&report["spike_rate"]) / rate - 1.0).abs() < 0.05 && number(&report["step_ms"]) > 0.0,
            "{report}"
        );
    }
    let report = json("bench --json --train --seconds 0");
    assert!(report["network"] == "pursuit" && number(&report["s_per_sample"]) > 0.0, "{report}");
}

#[cfg(feature = "mpi")]
#[test]
fn two_mpi_ranks_match_one() {
    let folder = Folder::default();
    let line = format!(
        "train {} --preset paper-small --grid 12x12 {SMALL} --epochs 3 --threads 1 --out",
        prepare(&folder)
    );
    let [one, two] = ["one", "two"].map(|name| folder.path(name));
    succeeds(&mut command(&format!("{line} {one}")));
    let mut mpirun = Command::new("mpirun");
    mpirun.args("--allow-run-as-root --oversubscribe --host localhost:2 --mca btl self,vader --mca oob_tcp_if_include lo -n 2".split(' '));
    succeeds(mpirun.arg(env!("CARGO_BIN_EXE_goldeye")).args(format!("{line} {two}").split_whitespace()));
    assert!(fs::read(one).unwrap() == fs::read(two).unwrap());
}

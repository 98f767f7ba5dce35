//! `goldeye train`, `eval` and `bench`.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use goldeye_io::Claim;
use goldeye_model::Model;
use serde_json::Value;

use crate::common::fixtures::Folder;
use crate::common::{fails, goldeye, succeeds};

const SMALL: &str = "--width 0.125 --batch 8 --validation 6 --allow-poor";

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
    let targets = rectangles(folder);
    let raw = folder.path("run.raw");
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

    let folder = Folder::default();
    let tables = |line: String| succeeds(&mut command(&line));
    tables(format!("simulate --count 2 --out {}", folder.path("demo.raw")));
    assert!(tables(format!("eval {} --targets demo", folder.path("demo.raw"))).contains("decoder.dense1"));
}

#[test]
fn the_stored_paper_networks_track_and_image() {
    for (name, options, least_iou, most_mm) in
        [("paper-small", "", 0.40, 1.5), ("paper", "--count 60", 0.56, 1.0)]
    {
        let model = format!("{}/../models/{name}-transmission.safetensors", env!("CARGO_MANIFEST_DIR"));
        let printed = succeeds(command(&format!("eval --json {options} --model")).arg(model));
        let scores = &serde_json::from_str::<Value>(&printed).unwrap()["model"];
        assert!(number(&scores["iou"]) >= least_iou && number(&scores["track_mm"]) <= most_mm, "{scores}");
    }
}

#[test]
fn each_network_trains_on_a_recording_and_then_infers_it() {
    let folder = Folder::default();
    let data = prepare(&folder);
    let out = folder.path("model.safetensors");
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
        let scored = json(&format!("eval {data} --model {out} --json"));
        assert!(scored["samples"] == 6 && scored["left_out"] == 34 && scored["test"] == true, "{scored}");
        let iou = number(&report["validation"]["iou"]["mean"]);
        assert!((number(&scored["model"]["iou"]) - iou).abs() < 1e-9, "{scored}");
    }
    assert!(fails(&mut command(&format!("train {data} --out {out}"))).contains("exists"));
}

#[test]
fn labels_without_positions_give_a_model_without_a_tracker() {
    let folder = Folder::default();
    let data = prepare(&folder);
    let out = folder.path("model.safetensors");
    let labels = folder.write(
        "plain.csv",
        (0..40).fold("Segment;Target\r\n".to_owned(), |text, n| text + &format!("{n};{n}\r\n")),
    );
    let report =
        json(&format!("train {data} --labels {labels} {SMALL} --epochs 2 --draws 2 --runs 3 --out {out}"));
    let iou = &report["validation"]["iou"];
    let model = Model::from_bytes(&fs::read(&out).unwrap()).unwrap();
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
        "train --targets {} --model transmission --thickness-mm 10 --frames 3 --frame-us 4000 --bench-sensor 1280x720 \
         --draws 1 --epochs 1 --batch 8 --allow-poor --out {out}",
        folder.path("targets.idx")
    ));
    let tuned = Model::from_bytes(&fs::read(&out).unwrap()).unwrap();
    let parent = Model::from_bytes(Model::builtin("transmission").unwrap()).unwrap();
    assert_eq!(tuned.card().input_scale, parent.card().input_scale);
    let recipe = &tuned.card().recipe;
    assert_eq!((recipe.bin_us, recipe.sensor.width, tuned.card().steps), (4000, 1280, 3));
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
fn a_checkpoint_belongs_to_one_run_and_is_named_if_it_is_damaged() {
    let folder = Folder::default();
    let line = format!("train {} {SMALL} --epochs 1 --resume --out model", prepare(&folder));
    let other_run = Claim::new(folder.path("model").as_ref()).unwrap();
    assert!(fails(&mut folder.command(&line)).contains("another process is making model"));
    drop(other_run);
    folder.write("model.checkpoint", "cut");
    assert!(fails(&mut folder.command(&line)).contains("cannot resume from model.checkpoint"));
}

#[test]
fn a_target_that_is_shown_again_is_never_a_test() {
    let folder = Folder::default();
    let data = prepare(&folder).replace("--targets", &format!("{} --targets", folder.path("run.raw")));
    let line = format!("train {data} --width 0.125 --batch 8 --epochs 2 --allow-poor --force --out model");
    let held_out = &folder.json(&line)["validation"];
    assert!(held_out["targets"] == 13 && held_out["samples"] == 26 && held_out["test"] == true, "{held_out}");
    assert!(
        held_out["iou"]["interval"].is_array() && number(&held_out["iou"]["baseline"]) > 0.3,
        "{held_out}"
    );

    let (_, log) = folder.run(&format!("{line} --known-targets --validation 2"));
    assert!(log.contains("not a test") && log.contains("too few to tell"), "{log}");
    let scored = folder.json(&format!("eval {data} --model model --json"));
    assert!(scored["test"] == false && scored["targets"] == 40 && scored["samples"] == 80, "{scored}");
    assert!(scored["warnings"][0].as_str().unwrap().starts_with("Not a test"));
}

#[test]
fn a_model_that_does_not_beat_the_mean_image_is_written_only_if_asked() {
    let folder = Folder::default();
    folder.run("simulate --count 60 --frames 4 --out run.raw");
    let wrong = (0..60).fold("segment,target\n".to_owned(), |text, n| text + &format!("{n},{}\n", 100 + n));
    folder.write("run.csv", wrong);
    let line = "train run.raw --targets demo --trust-labels --width 0.125 --batch 8 --draws 4 --out model";
    let message = fails(&mut folder.command(line));
    assert!(
        message.contains("does not beat the mean image") && !fs::exists(folder.path("model")).unwrap(),
        "{message}"
    );
    let (report, log) = folder.run(&format!("{line} --resume --allow-poor"));
    assert!(report.contains(r#""beats_mean_image": false"#) && !log.contains("image: "), "{log}");
}

#[test]
fn fine_tuning_on_few_targets_ends_no_worse_on_new_ones_and_keeps_the_alarm() {
    let folder = Folder::default();
    folder.run("simulate --first 300 --count 40 --seed 2 --out check.raw");
    let check = |model: &str| folder.json(&format!("eval check.raw --targets demo --model {model} --json"));
    let before = number(&check("transmission")["model"]["iou"]);
    for count in [5, 20] {
        folder.run(&format!("simulate --count {count} --force --out run.raw"));
        let (_, log) = folder.run(
            "train run.raw --targets demo --model transmission --epochs 10 --batch 4 --force --out model",
        );
        assert!(log.contains("too few to tell") && log.contains("the parent's"), "{log}");
        let after = check("model");
        assert!(
            number(&after["model"]["iou"]) >= before - 0.01 && after["drift"]["samples"] == 40,
            "{after}"
        );
    }
}

#[test]
fn the_defaults_are_those_of_the_preset_whatever_its_width() {
    let folder = Folder::default();
    let line = format!(
        "train {} --preset paper-small --width 1.1 --grid 8x8 --epochs 1 --allow-poor --force --out model",
        prepare(&folder)
    );
    let weights = |more: &str| {
        folder.run(&format!("{line} {more}"));
        Model::from_bytes(&fs::read(folder.path("model")).unwrap()).unwrap().weights
    };
    assert!(weights("") == weights("--learning-rate 0.008 --group 4"));
}

#[test]
fn bad_training_input_is_named_and_leaves_no_file() {
    let folder = Folder::default();
    let data = prepare(&folder);
    let out = folder.path("model.safetensors");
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

/// No machine has a GPU of this number, so the test holds on any.
#[test]
fn a_cuda_device_that_cannot_be_used_is_named_with_the_remedy() {
    let folder = Folder::default();
    let cause = if cfg!(feature = "cuda") { "cannot use GPU 999 (CUDA_ERROR_" } else { "--features cuda" };
    for line in [
        "train --targets shapes --count 40 --out model.safetensors --device cuda:999",
        "speckle reconstruct frames.npy --model model.safetensors --device cuda:999",
    ] {
        let error = fails(&mut folder.command(line));
        assert!(error.contains(cause), "{error}");
    }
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

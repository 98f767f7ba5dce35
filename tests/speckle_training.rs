//! `goldeye speckle train` and `reconstruct`.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use goldeye_lab::npy;
use image::{GrayImage, ImageBuffer, Luma};
use rand::prelude::*;
use serde_json::Value;

use crate::common::fixtures::{Folder, recording, table};
use crate::common::{fails, succeeds};
use crate::train::{command, json};

const COUNT: usize = 60;
const TINY: &str = "--preset small --side 8 --widths 16,16 --batch 8 --learning-rate 0.01";

/// A frame of 20 x 16 and an object of 12 x 12. Each lit quarter adds its own random field to the light.
fn pair(index: usize) -> (Vec<u8>, Vec<u8>) {
    let lit = |quarter: usize| ((index % 14 + 1) >> quarter & 1) as u8;
    let mut rng = StdRng::seed_from_u64(1);
    let mut field =
        || (0..4).map(|quarter| f32::from(lit(quarter)) * rng.random_range(-1.0..1.0)).sum::<f32>();
    let frame = (0..320).map(|_| (40.0 * field().powi(2)) as u8).collect();
    (frame, (0..144).map(|pixel| lit(pixel / 72 * 2 + pixel % 12 / 6)).collect())
}

/// Writes the pairs as arrays in `arrays/`, and as pictures of several kinds in `camera/` and `shown/`.
fn prepare(folder: &Folder) -> [String; 3] {
    let names = ["arrays", "camera", "shown"].map(|name| folder.path(name));
    names.iter().for_each(|name| fs::create_dir(name).unwrap());
    let (frames, objects): (Vec<_>, Vec<_>) = (0..COUNT).map(pair).unzip();
    for (name, size, images) in [("speckles", [16, 20], &frames), ("objects", [12, 12], &objects)] {
        folder.write(
            &format!("arrays/{name}.npy"),
            [npy::header(npy::BYTE, COUNT as u64, size), images.concat()].concat(),
        );
    }
    for (index, (frame, object)) in frames.iter().zip(objects).enumerate() {
        let twelve_bits: Vec<u16> = frame.iter().map(|&level| 16 * u16::from(level)).collect();
        let path = format!("{}/frame_{index:03}.{}", names[1], ["png", "tif"][index % 2]);
        ImageBuffer::<Luma<u16>, _>::from_raw(20, 16, twelve_bits).unwrap().save(path).unwrap();
        let object = GrayImage::from_raw(12, 12, object.iter().map(|lit| 200 * lit).collect()).unwrap();
        object.save(format!("{}/digit{index}.bmp", names[2])).unwrap();
    }
    names
}

#[test]
fn a_model_from_pictures_beats_the_mean_image_on_arrays_and_pictures_alike() {
    let folder = Folder::default();
    let [arrays, camera, shown] = prepare(&folder);
    let model = folder.path("m.safetensors");
    let out = folder.path("out");
    let pictures = format!("--speckles {camera} --objects {shown}");
    let trained = json(&format!(
        "speckle train {pictures} {TINY} --epochs 20 --known-targets --memory-mib 0 --out {model}"
    ));
    assert!(trained["simulated"] == false && trained["validation"]["pcc"].as_f64() > Some(0.9), "{trained}");

    let reconstruct = format!("speckle reconstruct --model {model}");
    let [first, second] = [format!("{arrays} --out {out} --png"), pictures]
        .map(|data| json(&format!("{reconstruct} {data} --json")));
    let score = |result: &Value, guess: &str, name: &str| result[guess][name].as_f64().unwrap();
    assert!(score(&first, "model", "pcc") > 0.9 && score(&first, "mean_image", "pcc") < 0.3, "{first}");
    assert!(
        trained["validation"]["test"] == false && first["test"] == false && second["learnt_frames"] == COUNT
    );
    for name in ["pcc", "ssim", "mse", "iou"] {
        assert!((score(&first, "model", name) - score(&second, "model", name)).abs() < 1e-3, "{name}");
    }
    let images = npyz::NpyFile::new(fs::File::open(format!("{out}/images.npy")).unwrap()).unwrap();
    assert_eq!(images.shape(), [60, 12, 12]);
    let last: Vec<u8> =
        images.into_vec::<f32>().unwrap()[59 * 144..].iter().map(|p| (p * 255.0).round() as u8).collect();
    assert_eq!(image::open(format!("{out}/images/59.png")).unwrap().into_bytes(), last);
    assert_eq!(fs::read_to_string(format!("{out}/scores.csv")).unwrap().lines().count(), 1 + COUNT);
    assert!(fs::read_to_string(format!("{out}/report.html")).unwrap().contains("mean image"));

    assert!(fails(&mut command(&format!("{reconstruct} {camera} --out {out}"))).contains("--force"));
    succeeds(&mut command(&format!("{reconstruct} {camera} --out {out} --force")));
    assert!(!fs::exists(format!("{out}/scores.csv")).unwrap());

    // A run that fails halfway changes no picture, and one that ends leaves none of an earlier run's.
    let redo = format!("{reconstruct} {camera} --png --force --out");
    let [stale, own] = ["100", "best"].map(|name| folder.write(&format!("out/images/{name}.png"), ""));
    let broken = folder.write(&format!("{camera}/frame_999.png"), "");
    fails(&mut command(&format!("{redo} {}", folder.path("new"))));
    fails(&mut command(&format!("{redo} {out}")));
    assert!(fs::exists(&stale).unwrap() && !fs::exists(folder.path("new")).unwrap());
    fs::remove_file(broken).unwrap();
    succeeds(&mut command(&format!("{redo} {out}")));
    assert!(!fs::exists(stale).unwrap() && fs::exists(own).unwrap());

    let tuned = folder.path("tuned.safetensors");
    let tuned = json(&format!(
        "speckle train {arrays} {arrays} --model {model} --epochs 1 --learning-rate 1e-5 --out {tuned}"
    ));
    assert!(tuned["validation"]["pcc"].as_f64() > Some(0.9), "{tuned}");
}

#[test]
fn the_default_takes_an_array_for_each_frame_and_idx_objects_and_marks_a_dark_frame() {
    let folder = Folder::default();
    let [camera, model, out] = ["camera", "m.safetensors", "out"].map(|name| folder.path(name));
    fs::create_dir(&camera).unwrap();
    let save = |number: usize, frame: Vec<u8>| {
        folder.write(&format!("camera/{number}.npy"), [npy::header(npy::BYTE, 1, [16, 20]), frame].concat())
    };
    (5..COUNT).for_each(|index| drop(save(index + 1, pair(index).0)));
    let sizes = [0x803, 100, 12, 12].map(u32::to_be_bytes).concat();
    let objects =
        folder.write("objects.idx", [sizes, (0..100).flat_map(|index| pair(index).1).collect()].concat());
    let train =
        format!("speckle train {camera} --objects {objects} --epochs 3 --known-targets --out {model}");
    assert!(fails(&mut command(&train)).contains("--numbered-from"));
    assert!(fails(&mut command(&format!("{train} --numbered-from 7"))).contains("6.npy has no object"));
    let held_out = &json(&format!("{train} --numbered-from 1"))["validation"];
    assert!(
        held_out["pcc"].as_f64() > Some(0.95) && held_out["linear"]["pcc"].as_f64() > Some(0.95),
        "{held_out}"
    );

    save(99, vec![3; 320]);
    let text = succeeds(&mut command(&format!("speckle reconstruct {camera} --model {model} --out {out}")));
    assert!(text.contains("1 of 56 frames are doubtful"), "{text}");
    let marked = table(format!("{out}/doubts.csv")).into_iter().filter(|row| row["doubtful"] == "true");
    assert!(marked.map(|row| row["frame"].clone()).eq(["55"]));
}

#[test]
fn faulty_pairs_and_the_wrong_kind_of_model_are_named() {
    let folder = Folder::default();
    let [arrays, camera, shown] = prepare(&folder);
    let model = folder.path("m.safetensors");
    let refuses = |line: String, words: &str| {
        let message = fails(&mut command(&line));
        assert!(message.contains(words), "{message}");
    };
    let train = format!("speckle train {TINY} --epochs 1 --out {model}");
    GrayImage::new(20, 15).save(format!("{camera}/frame_032.png")).unwrap();
    refuses(format!("{train} {camera} --objects {shown}"), "frame_032.png: it is 20x15 pixels");
    fs::remove_file(format!("{shown}/digit7.bmp")).unwrap();
    refuses(format!("{train} {camera} --objects {shown}"), "frame_007.tif has no object");
    refuses(format!("{train} {arrays} --objects {shown}"), "has 60 frames and");
    refuses(format!("{train} {camera}"), "pass --objects");
    refuses(format!("{train} {arrays} --crop 17"), "a crop of 17 does not fit frames of 20x16");

    succeeds(&mut command(&format!("{train} {arrays} --device candle --allow-poor")));
    refuses(format!("speckle reconstruct {shown} --model {model}"), "trained on frames of 20x16");
    refuses(format!("speckle reconstruct {arrays} --model transmission"), "`goldeye speckle train`");
    let raw = folder.write("run.raw", recording(1));
    refuses(format!("infer {raw} --model {model} --out {}", folder.path("out")), "this is a speckle model");
}

#[test]
fn an_interrupted_run_resumes_to_the_same_file() {
    let folder = Folder::default();
    let [arrays, ..] = prepare(&folder);
    let [whole, broken] = ["whole", "broken"].map(|name| folder.path(name));
    let train = format!("speckle train {arrays} {TINY} --epochs 200 --allow-poor");
    succeeds(&mut command(&format!("{train} --out {whole} --threads 2")));

    let mut child =
        command(&format!("{train} --out {broken} --threads 1")).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    lines.find(|line| line.contains("held out")).unwrap();
    rustix::process::kill_process(rustix::process::Pid::from_child(&child), rustix::process::Signal::INT)
        .unwrap();
    assert!(lines.last().unwrap().contains("--resume") && !child.wait().unwrap().success());
    succeeds(&mut command(&format!("{train} --out {broken} --resume")));
    assert_eq!(fs::read(broken).unwrap(), fs::read(whole).unwrap());
}

#[test]
fn copies_of_a_target_stay_together_and_objects_that_are_out_of_step_are_refused() {
    let folder = Folder::default();
    let [pairs, test, slipped, model] = ["pairs", "test", "slipped", "m"].map(|name| folder.path(name));
    let simulate = "speckle simulate --iris-mm 1.5 --window 128 --size 8 --ballistic 1";
    succeeds(&mut command(&format!("{simulate} --last 39 --count 160 --out {pairs}")));
    succeeds(&mut command(&format!("{simulate} --last 54 --count 110 --seed 1 --out {test}")));
    succeeds(&mut command(&format!("{simulate} --first 1 --count 110 --out {slipped}")));

    let train = format!("speckle train {TINY} --epochs 1 --allow-poor --out {model}");
    succeeds(&mut command(&format!("{simulate} --first 0 --count 110 --out {slipped}0")));
    let message = fails(&mut command(&format!("{train} {slipped} --objects {slipped}0/objects.npy")));
    assert!(message.contains("object N+1") && !fs::exists(&model).unwrap(), "{message}");

    let held_out = &json(&format!("{train} {pairs}"))["validation"];
    assert!(
        held_out["objects"] == 13 && held_out["scored_frames"] == 52 && held_out["test"] == true,
        "{held_out}"
    );
    let scores = json(&format!("speckle reconstruct {test} --model {model} --json"));
    assert!(
        scores["learnt_frames"] == 2 * 27 && scores["objects"] == 55 - 27 && scores["test"] == true,
        "{scores}"
    );
    assert!(scores["intervals"]["pcc"][0].as_f64() < scores["model"]["pcc"].as_f64());
}

/// The last release wrote all of these files.
#[test]
fn a_released_model_simulation_and_study_open_as_they_were() {
    let released = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/data/released/speckle");
    let folder = Folder::default();
    let out = folder.path("out");
    let result = json(&format!(
        "speckle reconstruct {released}/frames --model {released}/model.safetensors --out {out} --json"
    ));
    assert!(
        result["simulated"] == true && result["shifts"][1]["shift_um"] == 40.0 && result["test"].is_null()
    );
    let [images, expected] = [&out[..], released].map(|folder| {
        npyz::NpyFile::new(fs::File::open(format!("{folder}/images.npy")).unwrap())
            .unwrap()
            .into_vec::<f32>()
            .unwrap()
    });
    assert!(images.len() == 2 * 784 && images.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-5));
    assert_eq!(json(&format!("speckle correlate {released}/frames --json"))["frames"][1]["shift_um"], 40.0);

    folder.write("study.json", fs::read(format!("{released}/study.json")).unwrap());
    succeeds(&mut command(&format!(
        "speckle study --iris-mm 1.5 --window 128 --pairs 50 --epochs 1 --tested 2 --ballistic 0.5 --shift-um 0 --out {} --sweep-cm",
        folder.path("")
    )));
    assert_eq!(
        fs::read(folder.path("study.csv")).unwrap(),
        fs::read(format!("{released}/study.csv")).unwrap()
    );
}

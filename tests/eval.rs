//! `goldeye eval`: its scores, baselines and report.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use goldeye_events::{Affine, Calibration, Recipe, Region, Size};
use goldeye_numerics::score::image_scores;
use goldeye_optics::Targets;
use serde_json::Value;

use crate::common::fixtures::{self, Folder, STEPS, npy, recording, rows, table, weights_for};
use crate::common::{fails, goldeye, succeeds};

fn eval(args: &[&str]) -> Value {
    serde_json::from_str(&succeeds(goldeye().args(["eval", "--json"]).args(args))).unwrap()
}

fn simulate(folder: &Folder, name: &str) -> String {
    succeeds(goldeye().args(["simulate", "--first", "5", "--count", "12", "--out", &folder.path(name)]));
    folder.path(name)
}

fn number(row: &BTreeMap<String, String>, column: &str) -> f64 {
    row[column].parse().unwrap()
}

#[track_caller]
fn assert_near(found: f64, expected: f64) {
    assert!((found - expected).abs() < 1e-4, "{found} is not {expected}");
}

/// The values are those of scikit-image's `structural_similarity` with `data_range=1, gaussian_weights=True,
/// sigma=1.5, use_sample_covariance=False`, and of NumPy.
#[test]
fn image_scores_are_those_of_scikit_image() {
    let pixels = || (0..784).map(|index: i32| (index, index % 28, index / 28));
    let truth: Vec<f32> =
        pixels().map(|(_, x, y)| f32::from((x - 13).pow(2) + (y - 11).pow(2) < 60)).collect();
    let image = pixels().map(|(index, x, y)| f32::from(x < 17 && y > 5) * (index * 7 % 11) as f32 / 10.0);
    let scores = image_scores(&image.collect::<Vec<_>>(), &truth);
    let found =
        [scores.scene_ssim, scores.scene_mse, scores.tile_ssim, scores.tile_mse, scores.iou, scores.pcc];
    found
        .into_iter()
        .zip([0.721901, 0.045581, 0.051128, 0.238138, 0.219436, 0.185378])
        .for_each(|(found, expected)| assert_near(found, expected));
}

#[test]
fn each_target_is_scored_on_what_infer_gives_and_threads_change_nothing() {
    let folder = Folder::default();
    let file = simulate(&folder, "run.raw");
    let out = folder.path("report");
    succeeds(goldeye().args(["infer", &file, "--out", &folder.path("out")]));
    let report = eval(&[&file, "--targets", "demo", "--threads", "3", "--out", &out]);
    assert_eq!(report, eval(&[&file, "--targets", "demo", "--threads", "1"]));

    let images = npy(folder.path("out/images.npy"));
    let tracks = rows(folder.path("out/tracks.csv"));
    let labels = table(folder.path("run.csv"));
    let scores = table(folder.path("report/scores.csv"));
    assert_eq!(scores.len(), 12);
    for (segment, row) in scores.iter().enumerate() {
        assert_eq!([number(row, "segment"), number(row, "target")], [segment as f64, segment as f64 + 5.0]);
        let expected = image_scores(&images[784 * segment..][..784], &Targets::demo()[segment + 5].to_f32());
        assert_near(number(row, "iou"), expected.iou);
        assert_near(number(row, "scene_ssim"), expected.scene_ssim);
        let distances =
            tracks.iter().zip(&labels).filter(|(step, _)| step.0 == segment as u64).map(|(step, label)| {
                64.0 * (f64::from(step.3) - number(label, "x")).hypot(f64::from(step.4) - number(label, "y"))
            });
        assert_near(number(row, "track_mm"), distances.sum::<f64>() / 18.0);
    }

    let mean = |method: &str, key: &str| report[method][key].as_f64().unwrap();
    let ends = |end: usize| report["intervals"]["model"]["iou"][end].as_f64().unwrap();
    assert_near(mean("model", "iou"), scores.iter().map(|row| number(row, "iou")).sum::<f64>() / 12.0);
    assert_near(mean("model", "iou"), number(&table(folder.path("report/steps.csv"))[17], "iou"));
    assert_near(mean("gain", "iou"), mean("model", "iou") - mean("mean_image", "iou"));
    assert!(ends(0) < mean("model", "iou") && mean("model", "iou") < ends(1) && ends(1) - ends(0) < 0.3);
    assert!(mean("centroid", "track_mm") < 1.5 && mean("middle", "track_mm") > 4.0, "{report}");
    assert_eq!(report["drift"]["samples"], 12);
    assert_eq!(report["warnings"], Value::Array(vec![]));
}

#[test]
fn the_report_stands_alone_says_simulated_and_keeps_names_as_text() {
    let folder = Folder::default();
    let file = simulate(&folder, "=<img>,\"a\".raw");
    let out = folder.path("deep/report");
    eval(&[&file, "--targets", "demo", "--out", &out]);
    let read = |name: &str| fs::read_to_string(Path::new(&out).join(name)).unwrap();
    let page = read("report.html");
    assert!(
        page.contains("=&lt;img&gt;,&quot;a&quot;.raw")
            && !page.contains("<img")
            && !page.contains("<script")
    );
    assert!(page.split("href=\"").skip(1).all(|link| link.starts_with('#') || link.starts_with("data:")));
    for name in ["side-by-side", "step-by-step", "iou-by-step", "tracks", "track-by-step", "worst"] {
        let figure = read(&format!("{name}.svg"));
        assert!(page.contains(&figure) && figure.contains(">Simulated<"), "{name}");
    }
    assert_eq!(read("side-by-side.svg").matches("<image").count(), 4 * 12);
    assert_eq!(table(format!("{out}/scores.csv"))[0]["recording"], "./=<img>,\"a\".raw");
    assert!(fails(goldeye().args(["eval", "--out", &out])).contains("--force"));
    assert!(fails(goldeye().args(["eval", "--out", &file])).contains("is a file"));

    // Wrong labels, and without positions.
    let wrong = (0..12).fold("segment,target\n".to_owned(), |text, n| text + &format!("{n},{}\n", 100 + n));
    let labels = folder.write("wrong.csv", wrong);
    let report = eval(&[&file, "--targets", "demo", "--labels", &labels, "--out", &out, "--force"]);
    assert!(report["centroid"].is_null() && !Path::new(&out).join("tracks.svg").exists());
    assert!(read("report.html").contains("not clearly better than the mean image"));
}

#[test]
fn the_mean_image_is_that_of_the_named_set() {
    let folder = Folder::default();
    let header = [0x803, 1, 28, 28].map(u32::to_be_bytes).concat();
    let white = folder.write("white.idx", [header, vec![255; 784]].concat());
    let report = eval(&["--count", "1", "--mean-of", &white, "--out", &folder.path("report")]);
    let lit = Targets::demo()[0].to_f32().iter().sum::<f32>();
    assert_near(report["mean_image"]["iou"].as_f64().unwrap(), f64::from(lit) / 784.0);
    assert!(report["intervals"]["model"]["iou"].is_null(), "one target has no interval");
}

#[test]
fn errors_are_measured_along_each_axis_in_the_unit_that_is_known() {
    let folder = Folder::default();
    let file = folder.write("run.raw", recording(2));
    let region = Region { x: 4, y: 0, width: 32, height: 16 };
    let labels = (0..2 * STEPS).map(|row| format!("{},{},0,0.5,0.75\n", row / STEPS, row % STEPS));
    folder.write("run.csv", format!("segment,step,target,x,y\n{}", labels.collect::<String>()));
    let plain = Recipe { region, grid: Size { width: 16, height: 8 }, ..fixtures::recipe() };
    let calibrated =
        Recipe { calibration: Calibration::new(&Affine::onto(region), 10.0, region), ..plain.clone() };
    let errors = |recipe: &Recipe, more: &[&str]| {
        let model = folder.write("model.safetensors", weights_for(recipe.clone(), 1));
        let report =
            eval(&[&[&file, "--targets", "demo", "--trust-labels", "--model", &model], more].concat());
        ["track_pixels", "track_mm"].map(|key| report["middle"][key].as_f64())
    };
    assert_eq!(errors(&plain, &[]), [Some(4.0), None]);
    assert_eq!(errors(&plain, &["--mm-per-pixel", "0.25"]), [Some(4.0), Some(1.0)]);
    assert_eq!(errors(&calibrated, &[]), [Some(4.0), None], "its scale is a simulation's");
    folder.write("run.raw", fixtures::simulated(&recording(2)));
    assert_eq!(errors(&calibrated, &[]), [Some(4.0), Some(2.5)]);
}

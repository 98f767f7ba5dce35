//! What every output says about a result: whether a target is there, where in millimetres, drift and doubt.

use std::collections::BTreeMap;
use std::fs;

use goldeye_events::{Affine, Calibration, Encoding, Evt2Writer, Header, Recipe, Size, Trigger};
use goldeye_optics::{Targets, shapes, to_idx};
use goldeye_proto::{Segment, SourceState};
use serde_json::Value;

use crate::common::fixtures::{self, Folder, npy, recording, table, weights_for};
use crate::common::{Daemon, goldeye, succeeds};
use crate::serve::next_segment;
use crate::train::command;

/// Plays a file to its end, and logs its results.
fn play(folder: &Folder, file: &str, model: &str) -> Daemon {
    let log = folder.path("log");
    let daemon =
        Daemon::start(&["--results-dir", &log, "--source", file, "--model", model, "--speed", "inf"]);
    daemon.status_when(|status| status.source.state == SourceState::Ended);
    daemon
}

fn log(folder: &Folder, daemon: Daemon) -> Vec<Value> {
    assert!(daemon.stop().0.success());
    let lines = fs::read_to_string(folder.path("log/results-000001.jsonl")).unwrap();
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn a_calibrated_model_gives_millimetres_in_the_table_the_stream_and_the_log() {
    let folder = Folder::default();
    let region = fixtures::recipe().region;
    let mirrored = Affine::scaling([-1.0, 1.0], [1.0, 0.0]).then(&Affine::onto(region));
    let recipe = Recipe { calibration: Calibration::new(&mirrored, 20.0, region), ..fixtures::recipe() };
    let model = folder.write("model.safetensors", weights_for(recipe, 1));
    let real = folder.write("real.raw", recording(1));
    succeeds(goldeye().args(["infer", &real, "--model", &model, "--out", &folder.path("real")]));
    assert!(!table(folder.path("real/tracks.csv"))[0].contains_key("x_mm"), "its scale is a simulation's");

    let file = folder.write("run.raw", fixtures::simulated(&recording(1)));
    succeeds(goldeye().args(["infer", &file, "--model", &model, "--out", &folder.path("out")]));
    let rows = table(folder.path("out/tracks.csv"));
    let daemon = play(&folder, &file, &model);
    let steps: Vec<_> = daemon.socket("").steps().collect();
    let track = &log(&folder, daemon)[0]["track"];
    assert_eq!(steps.len(), 6);
    for (index, step) in steps.iter().enumerate() {
        for (key, found, expected) in [("x_mm", step.x_mm, 0.5 - step.x), ("y_mm", step.y_mm, step.y - 0.5)] {
            assert!((found.unwrap() - 20.0 * expected).abs() < 1e-4, "{step:?}");
            assert_eq!(rows[index][key].parse().ok(), found);
            assert_eq!(track[index][key].as_f64().map(|mm| mm as f32), found);
        }
    }
}

#[test]
fn a_log_line_of_the_first_release_still_reads_as_a_segment() {
    let line = r#"{"version":1,"segment":4,"start_us":0,"end_us":9,"steps":1,"skipped_steps":0,"events":3,
        "energy_j":0.0,"damaged":false,"damage":[],"simulated":true,"unvalidated":false,"model":null}"#;
    let segment: Segment = serde_json::from_str(line).unwrap();
    assert_eq!((segment.segment, segment.drift, segment.drifted), (4, None, false));
}

#[test]
fn every_output_gives_the_same_drift_and_only_a_changed_medium_raises_the_alarm() {
    for (thickness_mm, changed) in [("12", false), ("20", true)] {
        let folder = Folder::default();
        let file = folder.path("run.raw");
        let out = folder.path("out");
        succeeds(goldeye().args([
            "simulate",
            "--count",
            "12",
            "--thickness-mm",
            thickness_mm,
            "--out",
            &file,
        ]));
        let output = goldeye().args(["infer", &file, "--out", &out]).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stderr).contains("warning: drift"), changed);
        let drifts = |name: &str| {
            let drift =
                |row: &BTreeMap<_, String>| (row["drift"].parse::<f32>().ok(), row["drifted"] == "true");
            table(folder.path(name)).iter().map(drift).collect::<Vec<_>>()
        };
        let expected = drifts("out/segments.csv");
        let last = expected[11];
        let alarms = expected.iter().filter(|drift| drift.1).count() as u64;
        assert!(last.0.is_some() && last.1 == changed, "{expected:?}");
        let summary: Value =
            serde_json::from_slice(&fs::read(folder.path("out/summary.json")).unwrap()).unwrap();
        assert_eq!(summary["drifted_segments"], alarms);

        succeeds(goldeye().args(["eval", &file, "--targets", "demo", "--out", &folder.path("report")]));
        assert_eq!(drifts("report/scores.csv"), expected);

        let daemon = play(&folder, &file, "transmission");
        let mut socket = daemon.socket("?topics=segments");
        let streamed =
            (0..12).map(|_| next_segment(&mut socket)).map(|segment| (segment.drift, segment.drifted));
        assert_eq!(streamed.collect::<Vec<_>>(), expected);
        let status = daemon.status();
        let metrics = daemon.get("/metrics").text();
        assert_eq!(((status.drift, status.drifted), status.totals.drifted_segments), (last, alarms));
        assert_eq!(status.warnings.iter().any(|warning| warning.contains("train again")), changed);
        let metric =
            |name: &str| metrics.lines().find_map(|line| line.strip_prefix(name)?.parse::<f32>().ok());
        assert_eq!(metric("goldeye_drift_score "), last.0);
        assert_eq!(metric("goldeye_drifted "), Some(changed.into()));
        assert_eq!(daemon.get("/api/image.png?of=segment").headers["goldeye-drifted"], changed.to_string());
        let logged =
            log(&folder, daemon).into_iter().map(|line| serde_json::from_value::<Segment>(line).unwrap());
        assert!(logged.map(|segment| (segment.drift, segment.drifted)).eq(expected));
    }
}

#[test]
fn a_model_of_still_targets_notices_a_thicker_slab_or_a_higher_threshold_within_ten_segments() {
    let folder = Folder::default();
    let raw = folder.path("run.raw");
    let model = folder.path("m.safetensors");
    let out = folder.path("out");
    let record = |options: &str| {
        succeeds(&mut command(&format!("simulate --geometry reflection {options} --force --out {raw}")))
    };
    record("--count 400");
    succeeds(&mut command(&format!(
        "train {raw} --targets demo --width 0.1 --draws 1 --epochs 1 --allow-poor --out {model}"
    )));
    let alarms = |options: &str| -> Vec<bool> {
        record(&format!("--first 400 --seed 5 {options}"));
        succeeds(&mut command(&format!("infer {raw} --model {model} --force --out {out}")));
        table(folder.path("out/segments.csv")).iter().map(|row| row["drifted"] == "true").collect()
    };
    assert!(alarms("--count 100").iter().filter(|&&drifted| drifted).count() < 2);
    for change in
        ["--thickness-mm 18", "--thickness-mm 40", "--threshold 0.22", "--threshold 0.5", "--depth 0.5"]
    {
        assert!(alarms(&format!("--count 10 {change}")).contains(&true), "{change}");
    }
}

#[test]
fn no_picture_shows_a_target_where_there_is_none() {
    let folder = Folder::default();
    let mut writer = Evt2Writer::new();
    let mut bytes = Header::new(Encoding::Evt2, Size { width: 640, height: 480 }).to_bytes();
    for (t_us, rising) in [(1000, true), (181_000, false)] {
        writer.trigger(&mut bytes, Trigger { t_us, channel: 0, rising });
    }
    let file = folder.write("dark.raw", bytes);
    succeeds(goldeye().args(["infer", &file, "--step-images", "--animation", "--out", &folder.path("out")]));
    assert!(npy(folder.path("out/step_images.npy")) == [0.0; 18 * 784]);
    let segment = &table(folder.path("out/segments.csv"))[0];
    assert_eq!(
        ["present", "drift", "expected_iou", "doubtful"].map(|key| &segment[key]),
        ["false", "", "", "false"]
    );

    // Tracks and their marks are the only things that are bright and coloured, below the warnings.
    let coloured = |rgb: &[u8]| rgb[..3].iter().max().unwrap() - rgb[..3].iter().min().unwrap() > 60;
    let overview = image::open(folder.path("out/overview.png")).unwrap().into_rgb8();
    assert!(!overview.rows().skip(80).flatten().any(|pixel| coloured(&pixel.0)));
    let film = gif::Decoder::new(fs::File::open(folder.path("out/animation.gif")).unwrap()).unwrap();
    let palette = film.global_palette().unwrap().to_vec();
    for frame in film.into_iter().map(Result::unwrap) {
        let below = &frame.buffer[40 * usize::from(frame.width)..];
        assert!(!below.iter().any(|&pen| coloured(&palette[3 * usize::from(pen)..])));
    }

    let answer = play(&folder, &file, "transmission").get("/api/image.png");
    assert_eq!(answer.headers["goldeye-present"], "false");
    assert_eq!(image::load_from_memory(&answer.body).unwrap().as_bytes(), [0; 784]);
}

#[test]
fn every_output_gives_the_same_verdict_on_each_image_and_the_same_measured_image() {
    let folder = Folder::default();
    let charts =
        [(3, 20.0), (2, 20.0)].map(|(count, side)| shapes::bar_chart(Default::default(), count, side));
    folder.write("mixed.gz", to_idx(&[&Targets::demo()[..4], &charts].concat()).unwrap());
    folder.run("simulate --targets mixed.gz --out run.raw");
    let (_, said) = folder.run("infer run.raw --out out");
    let verdicts = |name: &str| {
        let verdict =
            |row: &BTreeMap<_, String>| (row["expected_iou"].parse::<f32>().ok(), row["doubtful"] == "true");
        table(folder.path(name)).iter().map(verdict).collect::<Vec<_>>()
    };
    let expected = verdicts("out/segments.csv");
    let doubtful = expected.iter().filter(|verdict| verdict.1).count() as u64;
    assert!(expected[4].1 && expected[5].1 && doubtful < 4, "{expected:?}");
    assert!(said.contains(&format!("{doubtful} of the images are doubtful")), "{said}");
    folder.run("eval run.raw --targets mixed.gz --out report");
    assert_eq!(verdicts("report/scores.csv"), expected);

    let daemon = play(&folder, &folder.path("run.raw"), "transmission");
    let mut socket = daemon.socket("?topics=segments,measured_images");
    for (verdict, measured) in expected.iter().zip(npy(folder.path("out/measured.npy")).chunks(784)) {
        let message = socket.binary();
        assert_eq!((message[0], message[1] & 8 != 0), (5, verdict.1));
        assert_eq!(&message[32..], bytemuck::cast_slice::<f32, u8>(measured));
        let segment = next_segment(&mut socket);
        assert_eq!((segment.expected_iou, segment.doubtful), *verdict);
    }
    let status = daemon.status();
    assert_eq!(
        ((status.expected_iou, status.doubtful), status.totals.doubtful_segments),
        (expected[5], doubtful)
    );
    assert!(daemon.get("/metrics").text().contains(&format!("goldeye_doubtful_segments_total {doubtful}")));
    assert_eq!(daemon.get("/api/image.png?of=measured").headers["goldeye-doubtful"], "true");
    let logged =
        log(&folder, daemon).into_iter().map(|line| serde_json::from_value::<Segment>(line).unwrap());
    assert!(logged.map(|segment| (segment.expected_iou, segment.doubtful)).eq(expected));
}

#[test]
fn the_resolution_follows_the_slab_and_bars_that_it_hides_are_never_called_seen() {
    let folder = Folder::default();
    folder.run("train --model transmission --trust-only --targets shapes --count 80 --thickness-mm 6 --allow-poor --out thin.safetensors");
    let [thick, thin] = ["transmission", "thin.safetensors"]
        .map(|model| folder.json(&format!("eval --model {model} --count 3 --json"))["resolution"].take());
    let period_mm = |resolution: &Value| resolution["period"].as_f64().unwrap();
    // Diffusion theory has the 12 mm slab pass 1% at 12.6 mm, and 0.1% at 9 mm.
    assert!((9.0..14.0).contains(&period_mm(&thick)), "{thick}");
    assert!(period_mm(&thin) < 0.7 * period_mm(&thick), "{thin}");
    assert_eq!(thick["two_point"][1]["measured"], 2);
    for chart in &thick["bar_count"].as_array().unwrap()[1..] {
        assert!(chart["verdict"] == "from_memory" || chart["verdict"] == "unresolved", "{chart}");
    }
}

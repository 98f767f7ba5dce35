//! Stimuli with markers and for DMDs in pattern mode, from `stimulus` to `dataset`, `eval`, `infer` and `serve`.

use std::fs;

use goldeye_proto::{Message, Setup};

use crate::common::fixtures::{Folder, table};
use crate::common::{Daemon, eventually, fails};
use crate::serve::next_segment;
use serde_json::json;

/// Twelve marked targets on the `lab` rig, on a screen at 59.94 Hz.
fn marked(folder: &Folder, trigger: &str) {
    folder.run("stimulus --markers --size 320x256 --count 12 --out shown");
    folder.run(&format!(
        "simulate --stimulus shown --rig lab --frame-us 16683 --bench-trigger {trigger} --out run.raw"
    ));
}

#[test]
fn markers_cut_and_number_a_recording_that_has_no_trigger_line() {
    let folder = Folder::default();
    marked(&folder, "none");
    let about = folder.json("dataset run.raw --stimulus shown --out run.gset");
    let recipe = &about["recipe"];
    assert!(about["samples"] == 12 && about["steps"] == 18, "{about}");
    assert_eq!(recipe["trigger"]["segments"], json!({ "marker": { "frames": 18 } }));
    assert!(recipe["bin_us"].as_u64().unwrap().abs_diff(16_683) < 20, "{recipe}");
    assert_eq!(recipe["region"], json!({ "x": 256, "y": 176, "width": 128, "height": 128 }));

    // The built-in model was trained on frames of 10 ms. With those and a gate, it reaches about 0.5 on this rig.
    let report = folder.json("eval run.raw --stimulus shown --json");
    assert!(report["model"]["iou"].as_f64().unwrap() > 0.4, "{report}");

    folder.run("train run.gset --model transmission --epochs 1 --batch 4 --out taught");
    assert!(
        folder.json("eval --count 3 --json --rig lab --model taught")["model"]["iou"].as_f64().unwrap() > 0.3
    );

    assert!(fails(&mut folder.command("infer run.raw --out none")).contains("--segments marker"));
    folder.run("infer run.raw --segments marker --out results");
    let segments = table(folder.path("results/segments.csv"));
    assert_eq!(segments.len(), 12);
    for row in &segments {
        assert!(
            row["marker"] == row["segment"] && row["steps"] == "18" && row["damaged"] == "false",
            "{row:?}"
        );
    }
    let daemon =
        Daemon::start(&["--source", &folder.path("run.raw"), "--segments", "marker", "--speed", "inf"]);
    let mut socket = daemon.socket("?topics=segments&backlog=all");
    for row in &segments {
        let segment = next_segment(&mut socket);
        let live = [segment.marker.unwrap().into(), segment.start_us, segment.events]
            .map(|number| number.to_string());
        assert_eq!(live, ["marker", "start_us", "events"].map(|column| row[column].clone()));
    }
}

#[test]
fn a_recording_that_starts_late_or_plays_twice_keeps_its_labels() {
    let folder = Folder::default();
    marked(&folder, "none");
    let bytes = fs::read(folder.path("run.raw")).unwrap();
    let header = bytes.windows(6).position(|window| window == b"% end\n").unwrap() + 6;
    let part = |twelfths: usize| header + (bytes.len() - header) / 48 * 4 * twelfths + 400_000;
    // It starts within the fourth marker, and the player then starts again.
    folder.write("late.raw", [&bytes[..header], &bytes[part(3)..], &bytes[header..part(2)]].concat());
    folder.run("eval late.raw --stimulus shown --out scores");
    let rows = table(folder.path("scores/scores.csv"));
    let kept: Vec<&str> = rows.iter().map(|row| row["segment"].as_str()).collect();
    assert_eq!(kept, ["4", "5", "6", "7", "8", "9", "10", "11"]);
    assert!(rows.iter().all(|row| row["segment"] == row["target"]), "{rows:?}");

    folder.run("stimulus --markers --size 320x256 --count 12 --frames 12 --out other");
    let message = fails(&mut folder.command("dataset run.raw --stimulus other --out other.gset"));
    assert!(message.contains("12 frames came on time"), "{message}");
    folder.run("simulate --count 3 --bench-trigger none --out plain.raw");
    let message =
        fails(&mut folder.command("dataset plain.raw --targets demo --segments marker --out plain.gset"));
    assert!(message.contains("no marker can be read"), "{message}");
}

#[test]
fn a_gate_times_the_targets_that_markers_number() {
    let folder = Folder::default();
    marked(&folder, "gate --lead-us 3000 --fault lose-pulse:0");
    let about = folder.json("dataset run.raw --stimulus shown --out run.gset");
    let recipe = &about["recipe"];
    assert!(about["samples"] == 11 && recipe["trigger"]["segments"] == "gate", "{about}");
    assert!(
        recipe["delay_us"] == 3000 && recipe["bin_us"].as_u64().unwrap().abs_diff(16_683) < 40,
        "{recipe}"
    );
}

#[test]
fn a_dmd_in_pattern_mode_gets_what_its_software_loads() {
    let folder = Folder::default();
    folder.run("stimulus --display dlpc900 --size 324x256 --count 17 --out ti");
    let count = |batch: &str| fs::read_dir(folder.path(batch)).unwrap().count();
    assert_eq!([count("ti/batch-000"), count("ti/batch-001")], [400, 25]);
    assert!(
        fails(&mut folder.command("stimulus --display dlpc900 --batch-size 17 --out x"))
            .contains("16 targets")
    );
    folder.run("stimulus --display vialux --size 324x256 --count 17 --batch-size 16 --out alp");
    folder.run("stimulus --size 324x256 --count 17 --batch-size 16 --out png");

    // Other libraries read the same mirrors from all three.
    let mirrors = |name: &str| image::open(folder.path(name)).unwrap().into_luma8().into_raw();
    let picture = mirrors("png/batch-000/00003-005.png");
    assert!(picture.contains(&255) && mirrors("ti/batch-000/00003-005.bmp") == picture);
    assert!(!mirrors("ti/batch-000/00003-018.bmp").contains(&255));
    let array = npyz::NpyFile::new(fs::File::open(folder.path("alp/batch-000.npy")).unwrap()).unwrap();
    assert_eq!(array.shape(), [400, 256, 41]);
    let packed = &array.into_vec::<u8>().unwrap()[(3 * 25 + 5) * 256 * 41..];
    let unpacked =
        (0..256 * 324).map(|at| 255 * (packed[at / 324 * 41 + at % 324 / 8] >> (7 - at % 324 % 8) & 1));
    assert!(unpacked.eq(picture));

    for (stimulus, options) in [("alp", "vialux --size 320x256"), ("diamond", "dlp4500 --size 320x512")] {
        folder.run(&format!("stimulus --display {options} --count 8 --force --out {stimulus}"));
        folder.run(&format!("simulate --stimulus {stimulus} --bench-trigger picture --force --out run.raw"));
        let report = folder.json(&format!("eval run.raw --stimulus {stimulus} --json"));
        assert!(report["model"]["iou"].as_f64().unwrap() > 0.7, "{stimulus}: {report}");
    }
    assert!(!fs::exists(folder.path("alp/batch-001.npy")).unwrap());
}

fn setup_when(options: &str, holds: impl Fn(&Setup) -> bool) -> impl Iterator<Item = Setup> {
    let daemon = Daemon::start(&options.split(' ').collect::<Vec<_>>());
    let mut socket = daemon.socket("?topics=setup");
    let mut next = move || {
        let _keeps_running = &daemon;
        if let Message::Setup(setup) = socket.message() { Some(setup) } else { None }
    };
    let first = eventually("the timing", || next().filter(&holds));
    std::iter::once(first).chain(std::iter::from_fn(next))
}

#[test]
fn the_set_up_view_gives_the_timing_as_numbers() {
    let is_whole = |setup: &Setup| setup.timing.trigger.is_some() && setup.since_edge.edges >= 4;
    let options = "--model none --rig lab --lead-us 7000 --frame-us 12500 --bench-trigger-inverted --trigger-edge falling";
    let timing = setup_when(options, is_whole).next().unwrap().timing;
    assert_eq!((timing.delay_us, timing.frame_us), (Some(7000), Some(12_500)), "{timing:?}");
    assert_eq!((timing.trigger.as_deref(), timing.inverted), (Some("gate"), true));
    assert_eq!((timing.width_us, timing.period_us), (Some(232_000), Some(319_500)));

    let timing = setup_when("--bench-trigger picture", is_whole).next().unwrap().timing;
    assert_eq!((timing.trigger.as_deref(), timing.frame_us), (Some("pulses:18+7"), Some(10_000)));
    let timing = setup_when("--bench-trigger none --segments marker", is_whole).next().unwrap().timing;
    assert!(timing.trigger.as_deref() == Some("marker:18") && timing.frame_us.unwrap().abs_diff(10_000) < 20);
}

#[test]
fn the_set_up_chart_is_steady_when_a_target_outlasts_its_updates() {
    let options = "--model none --frames 10 --gap-frames 10 --frame-us 100000";
    for setup in setup_when(options, |setup| setup.since_edge.edges > 0).take(4) {
        let chart = setup.since_edge;
        let per_edge = |counts: &[u32], from_us: u32| {
            counts[(from_us / chart.bin_us) as usize..][..10].iter().sum::<u32>() / chart.edges
        };
        // Each cycle holds one arrival of a target, and one departure.
        assert!(per_edge(&chart.on, 0) > 50_000 && per_edge(&chart.off, 1_000_000) > 50_000, "{chart:?}");
        assert_eq!((setup.timing.delay_us, setup.timing.frame_us), (Some(0), Some(100_000)));
    }
}

#[test]
fn a_player_is_told_what_is_wrong_with_its_report() {
    let daemon = Daemon::start(&[]);
    let report = |player: u32, frame_us: u32, played: serde_json::Value| {
        let body =
            json!({ "player": player, "side": 900, "frame_us": frame_us, "played": played, "queued": [] });
        daemon.call("POST", "/api/display", &[], body.to_string().as_bytes())
    };
    assert!(report(1, 0, json!([])).error(422).contains("frame_us"));
    let order: goldeye_proto::PlayerOrder = report(1, 16_667, json!([])).json();
    let played = json!([{ "id": order.showings[0].id, "times_us": [5, 3] }]);
    assert!(report(1, 16_667, played).error(422).contains("rising order"));
    assert!(report(2, 16_667, json!([])).error(409).contains("another page"));
}

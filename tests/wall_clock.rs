//! Wall-clock time in a live run's steps, in its recording, and in what is made of that.

use std::time::{SystemTime, UNIX_EPOCH};

use goldeye_proto::{Recording, Step};

use crate::common::Daemon;
use crate::common::fixtures::{Folder, recording, table, weights};

fn now_s() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs_f64()
}

#[test]
fn a_live_run_and_its_recording_tell_when_each_step_was() {
    let folder = Folder::default();
    let start_s = now_s();
    let daemon = Daemon::start(&["--record", "--recording-dir", &folder.path("raw")]);
    let mut socket = daemon.socket("?topics=steps");
    let live: Vec<Step> = socket.steps().filter(|step| step.unix_time_s.is_some()).take(40).collect();
    let seen_s = now_s();
    let name = daemon.put("/api/recording", r#"{"on": false}"#).json::<Recording>().file.unwrap();
    drop(daemon);

    folder.run(&format!("convert raw/{name} copy.raw"));
    folder.run("infer copy.raw --out results");
    let rows = table(folder.path("results/tracks.csv"));
    for step in &live {
        let time_s = step.unix_time_s.unwrap();
        let error_s = step.unix_time_error_s.unwrap();
        assert!(error_s >= 0.001 && (start_s - error_s..seen_s + error_s).contains(&time_s), "{step:?}");
        let Some(row) = rows.iter().find(|row| row["t_us"] == step.t_us.to_string()) else { continue };
        let [noted_s, noted_error_s] =
            ["unix_time_s", "unix_time_error_s"].map(|key| row[key].parse::<f64>().unwrap());
        assert!((noted_s - time_s).abs() <= error_s + noted_error_s, "{step:?} {row:?}");
    }
    assert!(rows.iter().any(|row| row["t_us"] == live[0].t_us.to_string()));
    let info = folder.json("info --json copy.raw");
    let error_s = info["first_unix_time_error_s"].as_f64().unwrap();
    assert!((start_s - error_s..seen_s + error_s).contains(&info["first_unix_time_s"].as_f64().unwrap()));

    folder.write("other.raw", recording(1));
    folder.run("convert other.raw copy.raw --force");
    assert!(folder.json("info --json copy.raw")["first_unix_time_s"].is_null());
}

#[test]
fn a_replay_tells_when_it_was_recorded_or_nothing() {
    let folder = Folder::default();
    let source = folder.write("run.raw", recording(2));
    let model = folder.write("model.safetensors", weights(1));
    let first_step = || {
        let daemon = Daemon::start(&["--source", &source, "--model", &model]);
        daemon.socket("?topics=steps").steps().next().unwrap()
    };
    assert_eq!(first_step().unix_time_s, None);
    folder.write("run.raw.clock.csv", "t_us,unix_time_s,unix_time_error_s\n0,1700000000.5,0.002\n");
    let step = first_step();
    assert!((step.unix_time_s.unwrap() - 1_700_000_000.5 - step.t_us as f64 / 1e6).abs() < 2e-6);
    assert!((0.002..0.003).contains(&step.unix_time_error_s.unwrap()));
}

//! Teach, by its API, on the virtual bench with the flaws of a lab.

use std::fs;
use std::io::Write;
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use goldeye_optics::{Targets, to_idx};
use goldeye_proto::{Example, Lesson, LessonPart, LessonStage, Message, Swap, Teach, Upload};
use serde_json::Value;

use crate::common::{Answer, Daemon, eventually, goldeye, succeeds};

const LESSONS: &str = "/api/teach/lessons";
const FIRST: &str = "/api/teach/lessons/1";

fn serve(state: &Path, options: &str) -> Daemon {
    Daemon::spawn(Daemon::command().arg("--state-dir").arg(state).args(options.split_whitespace()))
}

fn start(daemon: &Daemon, plan: &str) -> Answer {
    daemon.call("POST", LESSONS, &[], plan.as_bytes())
}

fn delete(daemon: &Daemon, path: &str) -> Answer {
    daemon.call("DELETE", path, &[], &[])
}

/// Waits until the lesson has come to this stage, or has stopped. It gives way to every other test meanwhile.
fn reach(daemon: &Daemon, stage: LessonStage) -> Lesson {
    while let Some(teaching) = daemon.status().teaching.filter(|now| now.stage < stage) {
        assert!(teaching.elapsed_s < 1800.0, "gave up at {teaching:?}");
        std::thread::sleep(std::time::Duration::from_millis(100));
    }
    daemon.get(FIRST).json()
}

fn parts(lesson: &Lesson) -> Vec<LessonPart> {
    lesson.files.iter().map(|file| file.part).collect()
}

#[test]
fn a_lesson_outlives_a_kill_and_gives_the_model_that_the_commands_give() {
    let state = tempfile::tempdir().unwrap();
    let daemon = serve(state.path(), "--rig lab");
    start(&daemon, r#"{"count": 40, "medium": "<b>milk</b>"}"#).json::<Lesson>();
    assert!(start(&daemon, "{}").error(409).contains("lesson 1 is at work"));
    assert!(delete(&daemon, FIRST).error(409).contains("cancel it first"));
    assert!(daemon.status().teaching.unwrap().left_s > 10.0);
    assert_eq!(reach(&daemon, LessonStage::Fitting).stopped, None);
    drop(daemon);

    let daemon = serve(state.path(), "--rig lab --speed 0.25 --max-lag-ms 60000");
    let lesson: Lesson = daemon.get(FIRST).json();
    assert_eq!((lesson.stopped.as_deref(), lesson.can_resume), (Some("the daemon stopped"), true));
    assert_eq!(parts(&lesson), [LessonPart::Recording, LessonPart::Dataset]);
    daemon.post(&format!("{FIRST}/deploy")).error(409);
    daemon.post(&format!("{FIRST}/resume")).json::<Lesson>();
    eventually("the fit's threads to give way", || {
        let stats = fs::read_dir(format!("/proc/{}/task", daemon.id())).unwrap().flatten();
        let mut stats = stats.filter_map(|task| fs::read_to_string(task.path().join("stat")).ok());
        stats.find(|stat| stat.contains("(lesson-work)") && stat.split(' ').nth(18) == Some("19"))
    });
    let lesson = reach(&daemon, LessonStage::Ready);
    assert_eq!((lesson.stage, &lesson.stopped), (LessonStage::Ready, &None));
    let taught = lesson.taught.unwrap();
    let running = lesson.running.unwrap();
    assert!(taught.iou > 0.6 && taught.iou > running.iou && taught.targets == 20, "{taught:?}, {running:?}");
    assert_eq!(daemon.get(&format!("{FIRST}/examples")).json::<Vec<Example>>().len(), 12);
    let report = daemon.get(&format!("{FIRST}/files/report"));
    assert!(report.text().contains(&taught.model) && !report.text().contains("<b>milk"));
    assert!(report.headers["content-security-policy"].to_str().unwrap().starts_with("sandbox"));

    let swap: Swap = daemon.post(&format!("{FIRST}/deploy")).json();
    assert_eq!((&swap.id, swap.persisted), (&taught.model, true));
    let mut socket = daemon.socket("?topics=segments");
    let is_seen =
        |message| matches!(message, Message::Segment(it) if it.score.is_some_and(|score| score.iou > 0.6));
    assert!((0..10).any(|_| is_seen(socket.message())));

    let own = tempfile::tempdir().unwrap();
    tar::Archive::new(&daemon.get(&format!("{FIRST}/files/recording")).body[..]).unpack(own.path()).unwrap();
    let model = daemon.get(&format!("{FIRST}/files/model")).body;
    let left: Teach = delete(&daemon, &format!("{FIRST}/files/recording")).json();
    assert!(!parts(&left.lessons[0]).contains(&LessonPart::Recording) && left.used_bytes < 50_000_000);
    assert_eq!(delete(&daemon, FIRST).json::<Teach>().used_bytes, 0);
    assert_eq!(daemon.status().model.unwrap().id, taught.model);
    drop(daemon);

    let run = |line: &str| succeeds(goldeye().current_dir(own.path()).args(line.split_whitespace()));
    run("dataset training/batch-000.raw --stimulus training --medium <b>milk</b> --out training.gset");
    run("train training.gset --model transmission --out model.safetensors");
    assert!(fs::read(own.path().join("model.safetensors")).unwrap() == model, "the models differ");
    let scores = run("eval check/batch-000.raw --stimulus check --model model.safetensors --json");
    let iou = serde_json::from_str::<Value>(&scores).unwrap()["model"]["iou"].as_f64().unwrap();
    assert!((iou - taught.iou).abs() < 1e-9);
}

#[test]
fn a_lesson_that_is_cancelled_or_fills_its_space_leaves_no_half_recording() {
    let state = tempfile::tempdir().unwrap();
    let config = state.path().join("goldeye.toml");
    fs::write(&config, "[teach]\nmax_mb = 15\n").unwrap();
    let daemon = serve(state.path(), &format!("--config {}", config.display()));
    start(&daemon, "{}").json::<Lesson>();
    let lesson: Lesson = daemon.post(&format!("{FIRST}/cancel")).json();
    assert_eq!((lesson.stopped.as_deref(), lesson.can_resume), (Some("it was cancelled"), false));
    assert!(daemon.post(&format!("{FIRST}/resume")).error(409).contains("too little"));
    daemon.post(&format!("{FIRST}/cancel")).error(409);
    delete(&daemon, FIRST).json::<Teach>();

    start(&daemon, "{}").json::<Lesson>();
    let lesson = reach(&daemon, LessonStage::Ready);
    assert!(lesson.stopped.unwrap().contains("filled their 15 MB") && lesson.files.is_empty());

    fs::write(state.path().join("lessons/lesson-00001/lesson.json"), "{").unwrap();
    assert!(daemon.get(FIRST).json::<Lesson>().stopped.unwrap().contains("lesson.json"));
    assert!(delete(&daemon, FIRST).json::<Teach>().lessons.is_empty());
}

#[test]
fn a_plan_that_cannot_work_is_refused_at_once() {
    let state = tempfile::tempdir().unwrap();
    let daemon = serve(state.path(), "--model none --speed 0.01");
    for (plan, status, cause) in [
        (r#"{"count": 29}"#, 422, "from 30 to 2500"),
        (r#"{"count": 450}"#, 422, "only 500 different"),
        (r#"{"field_mm": 0}"#, 422, "the field must be"),
        (r#"{"medium": "two\nlines"}"#, 422, "one line"),
        (r#"{"targets": "uploaded", "parent": "transmission"}"#, 409, "no targets have been uploaded"),
        (r#"{"parent": "running"}"#, 409, "no model runs"),
        (r#"{"targets": "digits.npy"}"#, 400, "unknown variant"),
        (r#"{"parent": "mine.safetensors"}"#, 400, "unknown variant"),
    ] {
        let message = start(&daemon, plan).error(status);
        assert!(message.contains(cause), "{plan}: {message}");
    }
    daemon.get(FIRST).error(404);
    daemon.get(&format!("{LESSONS}/first")).error(400);
    daemon.get(&format!("{FIRST}/files/lesson.json")).error(400);
    assert!(!state.path().join("lessons").exists());
    assert!(start(&Daemon::start(&["--source", "-"]), "{}").error(409).contains("cannot be shown targets"));

    let guarded =
        Daemon::spawn(Daemon::command().args(["--source", "-"]).env("GOLDEYE_TOKEN", "a-long-secret"));
    guarded.get("/api/teach").error(401);
    daemon.call("POST", LESSONS, &[("origin", "http://localhost:1")], b"{}").error(403);
}

#[test]
fn targets_are_uploaded_as_an_array_or_as_pictures_and_a_bad_upload_changes_nothing() {
    let state = tempfile::tempdir().unwrap();
    let daemon = serve(state.path(), "--source -");
    let upload = |body: &[u8]| daemon.put("/api/teach/targets?name=..%2F%3Cmine%3E", body);
    let digits = Targets::demo();
    let twice = to_idx(&[&digits[..30], &digits[..30]].concat()).unwrap();
    assert_eq!(upload(&twice).json::<Upload>(), Upload { name: "../<mine>".into(), targets: 30 });

    let archive = |files: &[(&str, Vec<u8>)]| {
        let mut tar = tar::Builder::new(vec![]);
        for (name, bytes) in files {
            let mut header = tar::Header::new_gnu();
            header.set_size(bytes.len() as u64);
            tar.append_data(&mut header, name, &bytes[..]).unwrap();
        }
        tar.into_inner().unwrap()
    };
    let bar = |width: u32| {
        let picture =
            image::GrayImage::from_fn(56, 56, |x, _| image::Luma([if x < width { 255 } else { 0 }]));
        let mut png = std::io::Cursor::new(vec![]);
        picture.write_to(&mut png, image::ImageFormat::Png).unwrap();
        png.into_inner()
    };
    let pictures =
        [("a/1.png", bar(10)), ("b/1.png", bar(20)), ("a/._1.png", vec![1]), ("notes.txt", vec![1])];
    assert_eq!(upload(&archive(&pictures)).json::<Upload>().targets, 2);

    let mut zeros = GzEncoder::new(vec![], Compression::fast());
    (0..129).for_each(|_| zeros.write_all(&vec![0; 1 << 20]).unwrap());
    for (body, cause) in [
        (b"hello".to_vec(), "not an IDX or .npy file"),
        (twice[..200].to_vec(), "gzip data is damaged"),
        (archive(&[("cut.png", bar(10)[..40].to_vec())]), "cut.png"),
        (zeros.finish().unwrap(), "limit of 128 MiB"),
    ] {
        let message = upload(&body).error(422);
        assert!(message.contains(cause) && !message.contains(".goldeye-"), "{message}");
    }
    assert_eq!(daemon.get("/api/teach").json::<Teach>().uploaded.unwrap().targets, 2);
    let left: Teach = delete(&daemon, "/api/teach/targets").json();
    assert_eq!((left.uploaded, left.used_bytes), (None, 0));
}

#[test]
fn a_recording_is_listed_downloaded_and_deleted_once_it_is_closed() {
    const RECORDING: &str = "/api/teach/recordings/1";
    let state = tempfile::tempdir().unwrap();
    let daemon = serve(state.path(), "--record --speed 0.1");
    daemon.status_when(|status| status.recording.bytes > 0);
    assert!(delete(&daemon, RECORDING).error(409).contains("being written"));
    daemon.put("/api/recording", r#"{"on": false}"#);
    assert_eq!(daemon.get("/api/teach").json::<Teach>().recordings[0].name, "recording-00001.raw");

    let own = tempfile::tempdir().unwrap();
    tar::Archive::new(&daemon.get(RECORDING).body[..]).unpack(own.path()).unwrap();
    let folder = state.path().join("recordings");
    for name in ["recording-00001.raw", "recording-00001.json"] {
        assert!(fs::read(own.path().join(name)).unwrap() == fs::read(folder.join(name)).unwrap(), "{name}");
    }
    assert!(delete(&daemon, RECORDING).json::<Teach>().recordings.is_empty());
    assert_eq!(folder.read_dir().unwrap().count(), 0);
    daemon.get(RECORDING).error(404);
}

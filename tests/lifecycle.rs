//! The daemon as a service: notifications, recordings, the result log and a clean stop.

use std::fs;
use std::io::Write;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::process::{Command, Stdio};

use goldeye_proto::{Damage, Recording, Segment, SourceState, Status};
use rustix::process::{Pid, Signal, kill_process};
use tungstenite::Message;
use tungstenite::protocol::CloseFrame;
use tungstenite::protocol::frame::coding::CloseCode;

use crate::common::fixtures::{Folder, bins, header, recording, weights};
use crate::common::{Daemon, PATIENCE, Socket};
use crate::serve::{next_segment, serve};

#[test]
fn systemd_hears_of_readiness_progress_and_the_stop() {
    let folder = Folder::default();
    let name = folder.path("notify");
    hear_a_daemon(UnixDatagram::bind(&name).unwrap(), &name);
    let address = SocketAddr::from_abstract_name(&name).unwrap();
    hear_a_daemon(UnixDatagram::bind_addr(&address).unwrap(), &format!("@{name}"));
}

fn hear_a_daemon(systemd: UnixDatagram, name: &str) {
    systemd.set_read_timeout(Some(PATIENCE)).unwrap();
    let hear = |start: &str| {
        let mut message = [0; 1024];
        while !systemd.recv(&mut message).map(|len| message[..len].starts_with(start.as_bytes())).unwrap() {}
    };
    let mut command = Daemon::command();
    command.args(["--model", "none", "--source", "-"]).env("NOTIFY_SOCKET", name);
    let daemon = Daemon::spawn(command.env("WATCHDOG_USEC", "1000000"));
    ["READY=1", "STATUS=standard input and no model", "WATCHDOG=1", "WATCHDOG=1"].into_iter().for_each(hear);
    assert!(daemon.stop().0.success());
    hear("STOPPING=1");
}

#[test]
fn a_stop_closes_the_recording_the_segment_and_the_log() {
    let folder = Folder::default();
    let args = [
        "--source",
        "-",
        "--state-dir",
        &folder.path("state"),
        "--record",
        "--results-dir",
        &folder.path("log"),
    ];
    let mut daemon = serve(&folder, &args);
    let mut socket = daemon.socket("");
    let mut pipe = daemon.stdin();
    let bytes = [recording(2), bins(2)[..2].concat()].concat();
    pipe.write_all(&[&bytes[..], &[0x12]].concat()).unwrap();
    let steps: Vec<_> = socket.steps().take(14).collect();
    assert!(daemon.stop().0.success());

    assert_eq!(next_segment(&mut socket).damage, [Damage::Cut]);
    assert!(socket.0.read().unwrap().is_close());
    assert!(fs::read(folder.path("state/recordings/recording-00001.raw")).unwrap() == bytes);
    let log = fs::read_to_string(folder.path("log/results-000001.jsonl")).unwrap();
    let segments: Vec<Segment> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(
        segments.iter().map(|segment| (segment.steps, segment.unvalidated)).collect::<Vec<_>>(),
        [(6, true), (6, true), (2, true)]
    );
    let first: serde_json::Value = serde_json::from_str(log.lines().next().unwrap()).unwrap();
    assert_eq!(first["track"][5]["x"].as_f64().unwrap() as f32, steps[5].x);
    assert_eq!(first["image"].as_array().unwrap().len(), 784);
}

#[test]
fn a_recording_started_inside_a_word_gives_the_live_results_and_stops_at_its_limit() {
    let folder = Folder::default();
    let (rows, _) = folder.infer(&recording(4), &weights(1));
    let mut daemon = serve(&folder, &["--source", "-", "--recording-dir", &folder.path("raw")]);
    let mut pipe = daemon.stdin();
    let bytes = recording(4);
    let sent = recording(1).len() + 3;
    pipe.write_all(&bytes[..sent]).unwrap();
    daemon.status_when(|status| status.totals.bytes as usize == sent - header().len());

    let started: Recording = daemon.put("/api/recording", r#"{"on": true, "segments": 2}"#).json();
    assert!(started.on && daemon.put("/api/recording", r#"{"on": true}"#).error(409).contains("already"));
    pipe.write_all(&bytes[sent..]).unwrap();
    assert_eq!(daemon.status_when(|status| !status.recording.on).recording.segments, 2);
    let recorded = fs::read(folder.path(&format!("raw/{}", started.file.unwrap()))).unwrap();
    let renumbered: Vec<_> = rows[6..18]
        .iter()
        .map(|&(segment, a, b, c, d, e, f, g)| (segment - 1, a, b, c, d, e, f, g))
        .collect();
    assert_eq!(folder.infer(&recorded, &weights(1)).0, renumbered);

    let again: Recording = daemon.put("/api/recording", r#"{"on": true}"#).json();
    assert_eq!(again.file.as_deref(), Some("recording-00002.raw"));
    assert!(!daemon.put("/api/recording", r#"{"on": false}"#).json::<Recording>().on);
}

#[test]
fn a_folder_that_cannot_take_a_recording_leaves_the_daemon_running() {
    let folder = Folder::default();
    let file = folder.write("run.raw", recording(5));
    let not_a_folder = folder.write("raw", "");
    let daemon = serve(&folder, &["--source", &file, "--loop", "--record", "--recording-dir", &not_a_folder]);
    let status = daemon.status_when(|status| status.totals.segments > 5);
    assert!(
        !status.recording.on && status.warnings.iter().any(|warning| warning.contains("cannot record in"))
    );
}

#[test]
fn a_stalled_pipe_is_unhealthy_until_it_flows_and_an_ended_file_is_not() {
    let folder = Folder::default();
    let ended = serve(&folder, &["--source", &folder.write("run.raw", recording(1))]);
    ended.status_when(|status| status.source.state == SourceState::Ended);
    let [unstarted, mut halted] = [(); 2].map(|()| Daemon::start(&["--model", "none", "--source", "-"]));
    let mut pipe = halted.stdin();
    pipe.write_all(&recording(1)).unwrap();
    let stalled =
        |status: &Status| status.warnings.iter().any(|warning| warning.contains("has sent nothing"));
    for daemon in [&unstarted, &halted] {
        daemon.status_when(stalled);
        assert!(daemon.get("/healthz").error(503).contains("check the program that writes to it"));
    }
    pipe.write_all(&bins(1).concat()).unwrap();
    halted.status_when(|status| !stalled(status));
    assert_eq!([&halted, &ended].map(|daemon| daemon.get("/healthz").status), [200; 2]);
}

#[test]
fn a_closed_terminal_is_a_clean_stop_unless_under_nohup() {
    let hung_up = |launcher: &[&str]| {
        let mut command = Command::new(launcher[0]);
        let serve = Daemon::command();
        command.args(&launcher[1..]).arg(serve.get_program()).args(serve.get_args());
        let daemon = Daemon::spawn(command.args(["--model", "none", "--source", "-"]).stdout(Stdio::null()));
        kill_process(Pid::from_raw(daemon.id() as i32).unwrap(), Signal::HUP).unwrap();
        daemon
    };
    let spared = hung_up(&["nohup"]);
    let (status, log) = hung_up(&["env", "--default-signal=HUP"]).wait();
    assert!(status.success() && log.contains("stopped"), "{status}: {log}");
    assert_eq!(spared.get("/api/status").status, 200);
}

#[test]
fn a_websocket_ends_with_a_close_code() {
    let daemon = Daemon::start(&["--model", "none", "--source", "-"]);
    let code = |socket: &mut Socket| loop {
        if let Message::Close(frame) = socket.0.read().unwrap() {
            break frame.unwrap().code;
        }
    };
    let [mut leaving, mut wordy, mut staying] = [""; 3].map(|query| daemon.socket(query));
    leaving.0.close(Some(CloseFrame { code: CloseCode::Normal, reason: "".into() })).unwrap();
    assert_eq!(code(&mut leaving), CloseCode::Normal);
    wordy.0.send(Message::text(" ".repeat(5000))).unwrap();
    assert_eq!(code(&mut wordy), CloseCode::Size);
    assert!(daemon.stop().0.success());
    assert_eq!(code(&mut staying), CloseCode::Away);
}

#[test]
fn candle_keeps_to_the_threads_that_it_is_given() {
    let threads = |count: &str| {
        let mut command = Daemon::command();
        command
            .args(["--engine", "candle", "--source", "-", "--threads", count])
            .env("RAYON_NUM_THREADS", "9");
        let daemon = Daemon::spawn(&mut command);
        fs::read_dir(format!("/proc/{}/task", daemon.id())).unwrap().count()
    };
    assert_eq!(threads("4"), threads("1") + 3);
}

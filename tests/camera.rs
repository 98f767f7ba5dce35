//! `goldeye camera`, `record` and `serve --source camera`, against a stand-in for the shim or for OpenEB.

use std::fs;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use goldeye_camera::{SHIM_HEADER, SHIM_SOURCE};
use goldeye_events::Segment;
use goldeye_proto::{Camera, Recording, SourceState, Step};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use crate::common::{Daemon, eventually, fails, goldeye, succeeds};
use crate::simulate::read_raw;

const STAND_IN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../ffi/openeb-sys/stand-in/stand_in.c");
const MOCK_OPENEB: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../ffi/openeb-sys/mock/openeb_3_1.h");

/// A folder with the stand-in library, and a scene for its camera.
struct Lab(TempDir);

impl Lab {
    /// The camera is plugged in, and sees what `goldeye simulate` makes with these options.
    fn new(scene: &str) -> Self {
        let lab = Self(tempfile::tempdir().unwrap());
        let mut compile = Command::new(std::env::var_os("CC").unwrap_or("cc".into()));
        succeeds(compile.args(["-O1", "-shared", "-fPIC", STAND_IN, "-o"]).arg(lab.path("shim.so")));
        succeeds(&mut lab.goldeye(&format!("simulate --out scene.raw {scene}")));
        lab.plug_in();
        lab
    }

    /// The real shim, over a mock of OpenEB 3.1 whose camera is plugged in.
    fn with_real_shim() -> Self {
        let lab = Self(tempfile::tempdir().unwrap());
        for (name, text) in [SHIM_HEADER, SHIM_SOURCE] {
            fs::write(lab.path(name), text).unwrap();
        }
        let includes =
            SHIM_SOURCE.1.lines().filter_map(|line| line.strip_prefix("#include <")?.strip_suffix('>'));
        for header in
            includes.filter(|header| header.starts_with("metavision/")).map(|header| lab.path(header))
        {
            fs::create_dir_all(header.parent().unwrap()).unwrap();
            fs::write(header, "").unwrap();
        }
        let mut compile = Command::new(std::env::var_os("CXX").unwrap_or("c++".into()));
        compile.args(["-std=c++17", "-shared", "-fPIC", "-I.", "-include", MOCK_OPENEB, SHIM_SOURCE.0]);
        succeeds(compile.args(["-o", "shim.so"]).current_dir(lab.0.path()));
        fs::write(lab.path("scene.raw"), "").unwrap();
        lab.plug_in();
        lab
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn plug_in(&self) {
        fs::copy(self.path("scene.raw"), self.path("plugging")).unwrap();
        fs::rename(self.path("plugging"), self.path("plugged")).unwrap();
    }

    fn unplug(&self) {
        fs::remove_file(self.path("plugged")).unwrap();
    }

    fn within(&self, mut command: Command, args: &str) -> Command {
        command.env("GOLDEYE_SHIM", "shim.so").env("GOLDEYE_STAND_IN", "plugged");
        command.current_dir(self.0.path()).args(args.split_whitespace());
        command
    }

    fn goldeye(&self, args: &str) -> Command {
        self.within(goldeye(), args)
    }

    fn segments(&self, name: &str) -> Vec<Segment> {
        read_raw(&self.path(name)).1
    }

    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Starts recording to run.raw, and waits until that holds more than the whole scene.
    fn record_the_scene(&self) -> Child {
        let child = self.goldeye("record --out run.raw").stderr(Stdio::piped()).spawn().unwrap();
        let length = |name| fs::metadata(self.path(name)).map_or(0, |file| file.len());
        eventually("the scene", || (length("run.raw") > length("scene.raw") + 1000).then_some(()));
        child
    }
}

const SHORT: &str = "--count 3 --frames 3 --gap-frames 2";

/// The standard error of a command that succeeds.
fn log_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let log = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{log}");
    log
}

#[test]
fn each_missing_part_has_its_own_remedy() {
    let lab = Lab::new(SHORT);
    assert_eq!(succeeds(&mut lab.goldeye("camera list")), "00001234\tgoldeye:stand_in:00001234\n");
    for (args, remedy) in [
        ("camera list --shim none.so", "install OpenEB"),
        ("camera list --shim scene.csv", "build-shim --force"),
        ("camera build-shim --openeb . --out new.so", "no OpenEB is installed"),
        ("record --out run.raw --serial 99", "those found are 00001234"),
        ("record --out run.raw --trigger-input aux", "cannot turn on the aux trigger input"),
        ("record --out run.raw --trigger-input off --count 1", "use --duration-s"),
        ("record --out run.raw --hardware-region 600,0,100,100", "within the camera's 640x480"),
        ("record --out run.raw --bias bias_dif=1", "it has [bias_diff, "),
        ("record --out run.raw --bias bias_diff_on=300", "refused bias_diff_on = 300"),
        ("record --out run.raw --bias-file scene.csv", "line 1 is not `VALUE % NAME`"),
        ("record --out run.csv", "must end in .raw"),
        ("record --out scene.raw", "scene.raw exists"),
    ] {
        let message = fails(&mut lab.goldeye(args));
        assert!(message.contains(remedy), "{args}: {message}");
    }
    lab.unplug();
    assert!(fails(&mut lab.goldeye("record --out run.raw")).contains("camera"));
    assert!(!lab.path("run.raw").exists() && !lab.path("run.json").exists());
}

#[test]
fn biases_are_set_in_an_order_that_works_and_read_back() {
    let lab = Lab::new(SHORT);
    // The new bias_diff is too close to the old bias_diff_on, and the new bias_diff_off to the old bias_diff.
    fs::write(lab.path("lab.bias"), "350 % bias_diff\n280 % bias_diff_off\n430 % bias_diff_on\n").unwrap();
    let args =
        "camera biases --bias-file lab.bias --bias bias_diff_on=440 --bias bias_fo=9999 --out read.bias";
    assert_eq!(log_of(&mut lab.goldeye(args)), "warning: bias_fo was set to 9999, and reads back as 1800\n");
    let expected =
        "350  % bias_diff\n280  % bias_diff_off\n440  % bias_diff_on\n1800 % bias_fo\n1499 % bias_hpf\n";
    assert!(lab.text("read.bias").starts_with(expected), "{}", lab.text("read.bias"));
}

#[test]
fn a_bias_that_reads_back_out_of_range_is_saved_as_it_was_accepted() {
    let lab = Lab::new(SHORT);
    let log = log_of(&mut lab.goldeye("camera biases --bias bias_diff_on=375 --out lab.bias"));
    assert_eq!(log, "warning: bias_diff_on was set to 375, and reads back as 370\n");
    log_of(&mut lab.goldeye("record --out run.raw --count 1 --bias-file lab.bias"));
    assert!(lab.text("run.bias").contains("375  % bias_diff_on\n"));

    // Metavision saves the value that was read back.
    fs::write(lab.path("read.bias"), "370 % bias_diff_on\n").unwrap();
    let args = "--source camera --model none --bias-file read.bias";
    let daemon = Daemon::spawn(&mut lab.within(Daemon::command(), args));
    let before = daemon.status_when(|status| status.source.state == SourceState::Running).camera.unwrap();
    assert_eq!((before.biases["bias_diff_on"], before.usb_mbit_per_s), (370, Some(5000)));
    daemon.put("/api/camera", r#"{"biases": {"bias_diff_on": 450, "bias_diff_off": 290}}"#).error(422);
    assert_eq!(daemon.get("/api/camera").json::<Camera>(), before);
}

#[test]
fn a_shim_of_an_earlier_release_is_refused_with_the_remedy() {
    let lab = Lab::new(SHORT);
    let mut compile = Command::new(std::env::var_os("CC").unwrap_or("cc".into()));
    let earlier = "#include STAND_IN\n#undef goldeye_abi\nunsigned goldeye_abi(void) { return 1; }\n";
    fs::write(lab.path("earlier.c"), earlier).unwrap();
    compile.args(["-shared", "-fPIC", "-Dgoldeye_abi=present_abi", &format!("-DSTAND_IN={STAND_IN:?}")]);
    succeeds(compile.args(["earlier.c", "-o", "shim.so"]).current_dir(lab.0.path()));
    let message = fails(&mut lab.goldeye("camera list"));
    assert!(message.contains("is version 1") && message.contains("build-shim --force"), "{message}");
}

#[test]
fn the_real_shim_sets_a_camera_up_and_outlives_an_unplug() {
    let lab = Lab::with_real_shim();
    let log = log_of(&mut lab.goldeye("record --out aux.raw --duration-s 0.1 --trigger-input aux"));
    assert!(log.contains("rate control is off") && log.contains("runs at 480 Mbit/s"), "{log}");
    let header = read_raw(&lab.path("aux.raw")).0;
    let fields = ["plugin_name", "sensor_generation", "usb_mbit_per_s"].map(|key| header.get(key));
    assert_eq!(fields, [Some("mock"), Some("3.1"), None]);
    assert!(fails(&mut lab.goldeye("camera self-test")).contains("only from system version 3.0.0"));

    let child = lab.record_the_scene();
    lab.unplug();
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("unplugged"));

    // This camera is unplugged as a bias is set, which is before its start.
    lab.plug_in();
    assert!(fails(&mut lab.goldeye("camera biases --bias bias_fo=1400")).contains("NO_DEVICE"));

    let daemon = Daemon::spawn(&mut lab.within(Daemon::command(), "--source camera --model none"));
    for _ in 0..2 {
        lab.plug_in();
        let status = daemon.status_when(|status| status.source.state == SourceState::Running);
        assert!(status.warnings.iter().any(|warning| warning.contains("use a USB 3 port")));
        lab.unplug();
        daemon.status_when(|status| status.source.state == SourceState::Retrying);
    }
    assert!(daemon.stop().0.success());
}

#[test]
fn the_self_test_passes_through_the_loopback() {
    let lab = Lab::new(SHORT);
    let report = succeeds(&mut lab.goldeye("camera self-test"));
    assert!(report.starts_with("passed: 100 edges alternated on the loopback input (id 6)"), "{report}");
}

#[test]
fn a_recording_stops_after_its_segments_and_keeps_the_settings() {
    let lab = Lab::new(SHORT);
    let log = log_of(&mut lab.goldeye("record --out run.raw --count 2 --bias bias_pr=1300"));
    assert!(log.contains("run.raw: 2 segments (0 empty)"), "{log}");
    let (header, segments) = read_raw(&lab.path("run.raw"));
    assert_eq!(segments, lab.segments("scene.raw")[..2]);
    let fields = ["format", "evt", "geometry", "serial_number"].map(|key| header.get(key).unwrap());
    assert_eq!(fields, ["EVT2", "2.0", "640x480", "00001234"]);
    assert!(lab.text("run.bias").contains("1300 % bias_pr\n"));
    let notes: Value = serde_json::from_str(&lab.text("run.json")).unwrap();
    assert_eq!((&notes["version"], &notes["camera"]["biases"]["bias_pr"]), (&1.into(), &1300.into()));
}

#[test]
fn the_notes_of_a_released_recording_set_the_camera_up_again_and_keep_their_fields() {
    let lab = Lab::new(SHORT);
    let bias_file = include_str!("data/released/recording/run.bias");
    fs::write(lab.path("released.bias"), bias_file).unwrap();
    let options = "--bias-file released.bias --hardware-region 256,176,128,128";
    log_of(&mut lab.goldeye(&format!("record --out run.raw --count 1 {options}")));
    assert_eq!(lab.text("run.bias"), bias_file);

    let parse = |text: &str| serde_json::from_str::<Value>(text).unwrap();
    let mut released = parse(include_str!("data/released/recording/run.json"));
    released["goldeye_version"] = env!("CARGO_PKG_VERSION").into();
    assert_holds(&parse(&lab.text("run.json")), &released);
}

/// Objects may have gained fields.
fn assert_holds(now: &Value, released: &Value) {
    match released.as_object() {
        Some(fields) => fields.iter().for_each(|(name, value)| assert_holds(&now[name], value)),
        None => assert_eq!(now, released),
    }
}

#[test]
fn segments_outside_the_hardware_region_are_empty() {
    let lab = Lab::new(&format!("{SHORT} --background-hz 0 --hot-pixel-count 0"));
    let log = log_of(&mut lab.goldeye("record --out run.raw --count 3 --hardware-region 0,0,256,480"));
    assert!(log.contains("3 segments (3 empty), 0 events"), "{log}");
}

#[test]
fn events_without_an_edge_get_a_warning() {
    let lab = Lab::new(SHORT);
    let log = log_of(&mut lab.goldeye("record --out run.raw --duration-s 0.5 --trigger-input loopback"));
    assert!(log.contains("events flow but no trigger edge has come"), "{log}");
}

#[test]
fn an_interrupt_a_kill_and_an_unplug_each_leave_the_recording() {
    for signal in [Some(Signal::INT), Some(Signal::KILL), None] {
        let lab = Lab::new(SHORT);
        let child = lab.record_the_scene();
        signal.map_or_else(|| lab.unplug(), |signal| kill_process(Pid::from_child(&child), signal).unwrap());
        let output = child.wait_with_output().unwrap();
        assert_eq!(output.status.success(), signal == Some(Signal::INT));
        assert_eq!(String::from_utf8_lossy(&output.stderr).contains("unplugged"), signal.is_none());
        assert_eq!(lab.segments("run.raw"), lab.segments("scene.raw"));
    }
}

/// The command, run with a limit of 2 MiB on the size of a file.
fn on_a_small_disk(command: &Command) -> Command {
    let mut shell = Command::new("sh");
    shell
        .args(["-c", "ulimit -f 4096; exec \"$@\"", "sh"])
        .arg(command.get_program())
        .args(command.get_args());
    shell
}

#[test]
fn a_full_disk_leaves_a_readable_file() {
    let lab = Lab::new("--count 8 --frames 3 --gap-frames 2");
    let message = fails(&mut lab.within(on_a_small_disk(&goldeye()), "record --out run.raw"));
    assert!(message.contains("readable up to there: the disk is full"), "{message}");
    assert_eq!(lab.segments("run.raw")[0], lab.segments("scene.raw")[0]);
}

#[test]
fn serving_gives_the_tracks_of_infer_and_comes_back_after_an_unplug() {
    let lab = Lab::new("--count 2");
    succeeds(&mut lab.goldeye("infer scene.raw --out results"));
    let mut tracks = csv::Reader::from_path(lab.path("results/tracks.csv")).unwrap();
    let expected: Vec<Track> = tracks.deserialize().map(Result::unwrap).collect();
    assert_eq!(expected.len(), 36);

    lab.unplug();
    let daemon = Daemon::spawn(&mut lab.within(Daemon::command(), "--source camera --max-lag-ms 60000"));
    let mut socket = daemon.socket("?topics=steps");
    for round in 0..2 {
        let status = daemon.status_when(|status| status.source.state == SourceState::Retrying);
        assert!(status.source.error.unwrap().contains("camera"));
        assert_eq!(daemon.get("/healthz").status, 503);
        lab.plug_in();
        let track =
            |Step { segment, step, t_us, x, y, .. }| Track { segment: segment - 2 * round, step, t_us, x, y };
        for (filed, live) in expected.iter().zip(socket.steps().map(track)) {
            assert_eq!((live.segment, live.step, live.t_us), (filed.segment, filed.step, filed.t_us));
            assert!((live.x - filed.x).abs() < 1e-6 && (live.y - filed.y).abs() < 1e-6);
        }
        assert_eq!(daemon.get("/healthz").status, 200);
        daemon
            .put("/api/camera", r#"{"region": {"x": 0, "y": 0, "width": 383, "height": 480}}"#)
            .json::<Camera>();
        assert!(daemon.status().warnings.iter().any(|warning| warning.contains("hardware region hides")));
        let whole = daemon.put("/api/camera", r#"{"region": {"x": 0, "y": 0, "width": 640, "height": 480}}"#);
        assert_eq!(whole.json::<Camera>().region, None);
        lab.unplug();
    }
    assert!(daemon.stop().0.success());
}

#[derive(serde::Deserialize)]
struct Track {
    segment: u64,
    step: u32,
    t_us: u64,
    x: f32,
    y: f32,
}

#[test]
fn settings_change_all_or_none_and_survive_an_unplug() {
    let lab = Lab::new(SHORT);
    fs::write(lab.path("lab.bias"), "1300 % bias_pr\n1400 % bias_hpf\n").unwrap();
    fs::write(lab.path("lab.toml"), "[camera]\nbias_file = 'lab.bias'\nbiases = { bias_hpf = 1000 }\n")
        .unwrap();
    let args = "--source camera:00001234 --model none --config lab.toml --bias bias_refr=1600";
    let daemon = Daemon::spawn(&mut lab.within(Daemon::command(), args));
    let open = || {
        daemon.status_when(|status| status.source.state == SourceState::Running);
        daemon.get("/api/camera")
    };
    let biases = open().json::<Camera>().biases;
    assert_eq!(["bias_pr", "bias_hpf", "bias_refr"].map(|name| biases[name]), [1300, 1000, 1600]);

    let change =
        r#"{"biases": {"bias_fo": 9999}, "region": {"x": 256, "y": 176, "width": 128, "height": 128}}"#;
    let changed: Camera = daemon.put("/api/camera", change).json();
    assert_eq!((changed.biases["bias_fo"], changed.region.map(|region| region.x)), (1800, Some(256)));
    let change = r#"{"biases": {"bias_fo": 1300, "bias_diff_on": 1}, "region": {"x": 0, "y": 0, "width": 9, "height": 9}}"#;
    assert!(daemon.put("/api/camera", change).error(422).contains("refused bias_diff_on = 1"));
    assert!(daemon.put("/api/recording", r#"{"on": true}"#).json::<Recording>().on);
    assert!(
        daemon.put("/api/camera", r#"{"biases": {"bias_fo": 1300}}"#).error(409).contains("stop it first")
    );
    assert_eq!(open().json::<Camera>(), changed);

    lab.unplug();
    daemon.status_when(|status| status.source.state == SourceState::Retrying);
    assert!(daemon.get("/api/camera").error(409).contains("no camera is open"));
    lab.plug_in();
    assert_eq!(open().json::<Camera>(), changed);
    daemon.status_when(|status| status.recording.file.as_deref() == Some("recording-00002.raw"));
    assert!(lab.text("recordings/recording-00002.bias").contains("1800 % bias_fo"));
}

#[test]
fn an_unplug_damages_the_open_segment() {
    let lab = Lab::new(SHORT);
    // Without its falling edge, the first segment stays open.
    fs::File::options().write(true).open(lab.path("plugged")).unwrap().set_len(10_000).unwrap();
    let daemon = Daemon::spawn(&mut lab.within(Daemon::command(), "--source camera --max-lag-ms 60000"));
    assert_eq!(daemon.status_when(|status| status.totals.steps > 0).losses.damaged_segments, 0);
    lab.unplug();
    assert_eq!(daemon.status_when(|status| status.losses.damaged_segments == 1).losses.disconnects, 1);
}

#[test]
fn without_openeb_the_daemon_shows_the_remedy_and_simulates_nothing() {
    let daemon = Daemon::start(&["--source", "camera", "--model", "none", "--shim", "/nonexistent/shim.so"]);
    let source = daemon.status_when(|status| status.source.state == SourceState::Retrying).source;
    assert!(source.error.unwrap().contains("goldeye camera build-shim") && !source.simulated);
}

#[test]
fn a_full_disk_ends_the_recording_and_not_the_daemon() {
    let lab = Lab::new("--count 200 --frames 3 --gap-frames 2 --threshold 0.5");
    let daemon =
        Daemon::spawn(&mut lab.within(on_a_small_disk(&Daemon::command()), "--source camera --model none"));
    daemon.status_when(|status| status.source.state == SourceState::Running);
    let file = daemon.put("/api/recording", r#"{"on": true}"#).json::<Recording>().file.unwrap();
    let recording = daemon.status_when(|status| !status.recording.on).recording;
    assert!(recording.error.unwrap().contains("the disk is full"));
    assert!(!lab.segments(&format!("recordings/{file}")).is_empty());
    assert!(lab.path("recordings").join(file).with_extension("bias").exists());
    assert_eq!(daemon.get("/healthz").status, 200);
}

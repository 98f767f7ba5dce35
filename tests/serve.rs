//! `goldeye serve`: sources, the stream and the calls that only look.

use std::io::Write;
use std::net::TcpListener;

use goldeye_events::{Recipe, Size};
use goldeye_proto::binary::HEADER_BYTES;
use goldeye_proto::{Damage, Message, Reset, Segment, SetupChange, SourceState};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::common::fixtures::{self, Folder, bins, header, recording, row, weights};
use crate::common::{Daemon, Socket, fails, goldeye};

/// A daemon on the small model, with these further arguments.
pub fn serve(folder: &Folder, args: &[&str]) -> Daemon {
    Daemon::start(&[&["--model", &folder.write("model.safetensors", weights(1))], args].concat())
}

pub fn next_segment(socket: &mut Socket) -> Segment {
    loop {
        if let Message::Segment(segment) = socket.message() {
            return segment;
        }
    }
}

#[test]
fn a_late_client_gets_the_tracks_and_images_that_infer_gives() {
    let folder = Folder::default();
    let (rows, images) = folder.infer(&recording(20), &weights(1));
    let daemon = serve(&folder, &["--source", &folder.path("infer.raw")]);
    let status = daemon.status_when(|status| status.source.state == SourceState::Ended);

    let steps: Vec<_> = daemon.socket("").steps().collect();
    assert_eq!(steps.iter().map(row).collect::<Vec<_>>(), rows);
    assert!(steps.iter().all(|step| step.model == status.model.as_ref().unwrap().id));
    assert_eq!(daemon.socket("").steps().count(), 0);
    assert_eq!(daemon.socket("?backlog=2").steps().count(), 12);
    let mut socket = daemon.socket("?topics=images&backlog=all");
    assert!((0..20).flat_map(|_| socket.binary().split_off(HEADER_BYTES)).eq(images.iter().copied()));

    assert_eq!((status.totals.steps, status.totals.edges, status.totals.events), (120, 40, 36_000));
    assert!(status.unvalidated && status.warnings[0].starts_with("unvalidated"));
    assert_eq!(status.source.name, "infer.raw");
    assert!(status.latency.p50_ms > 0.0 && status.activity.energy_j > 0.0);
    let metrics = daemon.get("/metrics").text();
    for line in
        ["goldeye_steps_total 120", "goldeye_latency_seconds_count 120", "goldeye_trigger_faults_total 0"]
    {
        assert!(metrics.lines().any(|found| found == line), "{line} is not in {metrics}");
    }

    let answer = daemon.get("/api/image.png");
    assert_eq!(answer.headers["goldeye-unvalidated"], "true");
    let mut grey = [0; 784];
    png::Decoder::new(std::io::Cursor::new(answer.body)).read_info().unwrap().next_frame(&mut grey).unwrap();
    let last = images[19 * 4 * 784..].as_chunks().0.iter().map(|&value| f32::from_le_bytes(value));
    assert!(last.map(|value| (value * 255.0).round() as u8).eq(grey));
}

#[test]
fn no_result_depends_on_how_a_pipe_is_cut_or_paced() {
    let folder = Folder::default();
    let bytes = recording(4);
    let (rows, _) = folder.infer(&bytes, &weights(1));
    let ways: [(usize, &[&str]); 4] = [(7, &[]), (5000, &[]), (900, &["--speed", "3"]), (9000, &["--live"])];
    for (longest, args) in ways {
        let mut daemon = serve(&folder, &[&["--source", "-", "--max-lag-ms", "600000"], args].concat());
        let mut socket = daemon.socket("");
        let mut pipe = daemon.stdin();
        let mut rest = bytes.as_slice();
        let mut rng = StdRng::seed_from_u64(longest as u64);
        while let Some(piece) = rest.split_off(..rng.random_range(1..=longest).min(rest.len().max(1))) {
            pipe.write_all(piece).unwrap();
        }
        drop(pipe);
        assert_eq!(socket.steps().map(|step| row(&step)).collect::<Vec<_>>(), rows, "{longest} {args:?}");
    }
}

#[test]
fn a_loop_repeats_the_results_and_goes_on_counting() {
    let folder = Folder::default();
    let (rows, _) = folder.infer(&recording(2), &weights(1));
    let daemon = serve(&folder, &["--source", &folder.path("infer.raw"), "--loop"]);
    let steps: Vec<_> = daemon.socket("").steps().take(36).collect();
    for (index, step) in steps.iter().enumerate() {
        let (_, number, t_us, x, y, present, ..) = rows[index % 12];
        assert_eq!(row(step), (index as u64 / 6, number, t_us, x, y, present, false, true));
    }
}

#[test]
fn a_reset_clears_the_state_and_damages_only_the_open_segment() {
    let folder = Folder::default();
    let (rows, _) = folder.infer(&recording(2), &weights(1));
    let mut daemon = serve(&folder, &["--source", "-"]);
    let mut socket = daemon.socket("");
    let mut pipe = daemon.stdin();
    assert!(daemon.get("/api/image.png").error(404).contains("no image yet"));
    assert_eq!(daemon.post("/api/reset").json::<Reset>().damaged_segment, None);

    pipe.write_all(&[header(), bins(0)[..3].concat()].concat()).unwrap();
    assert!(socket.steps().take(3).all(|step| !step.damaged));
    assert_eq!(daemon.post("/api/reset").json::<Reset>().damaged_segment, Some(0));
    pipe.write_all(&[bins(0)[3..].concat(), bins(1).concat()].concat()).unwrap();
    let after: Vec<_> = socket.steps().take(3).collect();
    assert!(after.iter().all(|step| step.damaged) && after[2].x != rows[5].3);
    assert_eq!(next_segment(&mut socket).damage, [Damage::Reset]);
    assert_eq!(socket.steps().take(6).map(|step| row(&step)).collect::<Vec<_>>(), rows[6..]);
    assert_eq!(daemon.status().losses.damaged_segments, 1);
}

#[test]
fn a_network_too_slow_for_a_live_source_has_steps_skipped_and_counted() {
    // Played this fast, a bin lasts a nanosecond, which no network can meet.
    let folder = Folder::default();
    let file = folder.write("run.raw", recording(100));
    let args = ["--source", &file, "--live", "--speed", "1e6", "--max-lag-ms", "1", "--engine", "candle"];
    let daemon = serve(&folder, &args);
    let mut socket = daemon.socket("");
    let segments: Vec<_> = (0..100).map(|_| next_segment(&mut socket)).collect();
    for segment in &segments {
        assert_eq!(segment.steps + segment.skipped_steps, 6);
        assert_eq!(segment.damage.contains(&Damage::Skipped), segment.skipped_steps > 0);
    }
    let skipped: u32 = segments.iter().map(|segment| segment.skipped_steps).sum();
    assert!(skipped > 0);
    assert_eq!(daemon.status().losses.skipped_steps, u64::from(skipped));
}

#[test]
fn the_default_is_the_virtual_bench_scored_against_its_truth() {
    let daemon = Daemon::start(&["--max-lag-ms", "600000"]);
    let mut socket = daemon.socket("?topics=steps,segments&backlog=all");
    let step = socket.steps().nth(17).unwrap();
    let truth = step.truth.unwrap();
    assert!(
        (step.x - truth.x).hypot(step.y - truth.y) < 0.05 && step.present && !step.unvalidated,
        "{step:?}"
    );
    let segments: Vec<_> = (0..4).map(|_| next_segment(&mut socket)).collect();
    assert!(segments.iter().all(|segment| segment.simulated && segment.score.unwrap().track_mm < 2.0));
    assert!(segments.iter().any(|segment| segment.score.unwrap().iou > 0.4), "{segments:?}");
    let status = daemon.status();
    assert!(status.source.simulated && !status.source.waits);
    assert_eq!(daemon.get("/healthz").status, 200);
    assert!(daemon.get("/api/camera").error(409).contains("--source camera"));
}

#[test]
fn the_set_up_view_needs_no_model() {
    let folder = Folder::default();
    let daemon =
        Daemon::start(&["--model", "none", "--source", &folder.write("run.raw", recording(300)), "--loop"]);
    daemon.status_when(|status| status.source.sensor.is_some());
    let outside = r#"{"region": {"x": 30, "y": 0, "width": 20, "height": 32}}"#;
    assert!(daemon.put("/api/setup", outside).error(422).contains("40x32"));
    let left = r#"{"region": {"x": 0, "y": 0, "width": 20, "height": 32}}"#;
    let region = daemon.put("/api/setup", left).json::<SetupChange>().region;

    let frame = daemon.socket("?topics=events").binary();
    assert_eq!((frame[0], frame[4], frame[6], (frame.len() - HEADER_BYTES) % 6), (4, 40, 32, 0));
    let Message::Setup(setup) = daemon.socket("?topics=setup").message() else {
        panic!("not a setup message")
    };
    assert_eq!(Some(setup.region), region);
    let sensor = setup.sensor_rates;
    let histogram = setup.since_edge;
    assert!((3.0..5.0).contains(&(sensor.on_per_s / sensor.off_per_s)), "four in five events are ON");
    assert!((0.3..0.7).contains(&(setup.region_rates.on_per_s / sensor.on_per_s)));
    assert!(
        histogram.on[..6].iter().all(|&count| count > 0) && histogram.on[6..].iter().all(|&count| count == 0)
    );
    let segment = next_segment(&mut daemon.socket("?topics=segments&backlog=all"));
    assert_eq!((segment.model, segment.steps, segment.events), (None, 0, 1800));
}

#[test]
fn a_recording_with_no_segment_is_warned_of() {
    let folder = Folder::default();
    let daemon = serve(&folder, &["--source", &folder.write("run.raw", header())]);
    assert_eq!(daemon.socket("").steps().count(), 0);
    assert!(daemon.status().warnings.iter().any(|warning| warning.contains("no segment")));
}

#[test]
fn segments_too_short_for_a_step_are_warned_of() {
    let folder = Folder::default();
    let file = folder.write("run.raw", recording(4));
    for (delay_us, short) in [(10_000_000, true), (0, false)] {
        let weights = fixtures::weights_for(Recipe { delay_us, ..fixtures::recipe() }, 1);
        let daemon =
            Daemon::start(&["--source", &file, "--model", &folder.write("late.safetensors", weights)]);
        assert_eq!(daemon.socket("").steps().count() == 0, short);
        assert_eq!(daemon.status().warnings.iter().any(|warning| warning.contains("no step runs")), short);
    }
}

#[test]
fn the_lit_blob_is_not_taken_for_hot_pixels() {
    let daemon = Daemon::start(&["--model", "none"]);
    let Message::Setup(setup) = daemon.socket("?topics=setup").message() else {
        panic!("not a setup message")
    };
    // The bench has 40, of which one or two may hide in the blob.
    assert!((37..=42).contains(&setup.hot_pixels.len()), "{:?}", setup.hot_pixels);
}

#[test]
fn what_cannot_be_served_is_refused_in_one_line() {
    let folder = Folder::default();
    let file = folder.write("run.raw", recording(1));
    let model = folder.write("small.safetensors", weights(1));
    let wide = Recipe { sensor: Size { width: 64, height: 32 }, ..fixtures::recipe() };
    let wide = folder.write("wide.safetensors", fixtures::weights_for(wide, 1));
    let cases: [(&[&str], &str); 6] = [
        (&["--model", &model, "--source", &folder.path("missing.raw")], "missing.raw"),
        (&["--model", &wide, "--source", &file], "40x32"),
        (&["--model", &model], "640x480"),
        (&["--model", &file], "safetensors"),
        (&["--model", &model, "--source", "-", "--loop"], "only a file"),
        (&["--speed", "0"], "speed"),
    ];
    for (args, cause) in cases {
        let message = fails(Daemon::command().args(args));
        assert!(message.contains(cause) && message.lines().count() == 1, "{message}");
    }
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    assert!(fails(goldeye().args(["serve", "--model", "none", "--listen", &address])).contains("in use"));

    let mut daemon = Daemon::start(&["--model", &wide, "--source", "-"]);
    daemon.stdin().write_all(&recording(1)).unwrap();
    let (status, log) = daemon.wait();
    assert!(status.code() == Some(1) && log.contains("40x32"), "{log}");
}

#[test]
fn the_schema_covers_every_call_and_errors_are_json() {
    let daemon = serve(&Folder::default(), &["--source", "-"]);
    let answer = daemon.get("/api/openapi.json");
    let document: serde_json::Value = answer.json();
    let paths = document["paths"].as_object().unwrap();
    assert_eq!(paths.len(), 23);
    for path in paths.keys() {
        assert!(daemon.call("PATCH", path, &[], &[]).error(405).contains("PATCH"));
    }
    for reference in answer.text().split("\"#/components/schemas/").skip(1) {
        let name = reference.split('"').next().unwrap();
        assert!(document["components"]["schemas"][name].is_object(), "{name} is not defined");
    }
    assert!(daemon.get("/api/nothing").error(404).contains("openapi.json"));
    assert!(daemon.get("/ws").error(400).contains("websocket client"));
    assert!(daemon.get("/ws?topics=step").error(400).contains("`steps`"));
    assert!(daemon.get("/api/image.png?of=all").error(400).contains("segment"));
    assert!(daemon.put("/api/recording", r#"{"on": true, "path": "x"}"#).error(400).contains("path"));
    assert!(daemon.put("/api/recording", vec![b' '; 30_000_000]).error(413).contains("16 KiB"));
}

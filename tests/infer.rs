//! `goldeye infer`.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::Stdio;

use goldeye_events::{
    Bin, Encoding, Event, Evt2Writer, Pipeline, Recipe, Segment, Sink, Size, Stream, Trigger,
};
use goldeye_model::{Engine, Model, Runner};
use rustix::process::{Pid, Signal, kill_process};

use crate::common::fixtures::{self, Folder, Row, header, npy, recording, rows, weights};
use crate::common::{eventually, fails, goldeye, succeeds};

const IMAGE_BYTES: usize = 4 * 28 * 28;

/// The network on the bins, with no thread or file between.
struct Plain(Runner, Vec<Row>, Vec<u8>);

impl Sink for Plain {
    fn open(&mut self, _: u64, _: u64) {
        self.0.reset();
    }

    fn bin(&mut self, bin: &Bin<'_>) {
        let estimate = self.0.step(bin.counts).unwrap();
        self.1.push((
            bin.segment,
            bin.step as u32,
            bin.t_us,
            estimate.x,
            estimate.y,
            estimate.present,
            false,
            true,
        ));
    }

    fn close(&mut self, _: &Segment) {
        self.2.extend(bytemuck::cast_slice(self.0.segment_image()));
    }
}

#[test]
fn results_are_those_of_the_network_on_the_bins() {
    let folder = Folder::default();
    let weights = weights(1);
    let (rows, images) = folder.infer(&recording(90), &weights);
    let runner = Runner::new(&Model::from_bytes(&weights).unwrap(), Engine::Spike, 1).unwrap();
    let mut plain = Plain(runner, Vec::new(), Vec::new());
    let mut pipeline =
        Pipeline::new(Stream::new(Encoding::Evt2, fixtures::SENSOR), &fixtures::recipe()).unwrap();
    pipeline.feed(&recording(90)[header().len()..], &mut plain);
    pipeline.finish(&mut plain);

    assert_eq!(rows, plain.1);
    assert!(images == plain.2);
    assert_eq!((rows.len(), rows[7].0, rows[7].1, rows[7].2), (540, 1, 1, 22_000));
    assert!(rows[5].3 != rows[11].3 && images[..IMAGE_BYTES] != images[IMAGE_BYTES..][..IMAGE_BYTES]);
    let tracks = fs::read_to_string(folder.path("out/tracks.csv")).unwrap();
    assert!(tracks.starts_with("segment,step,t_us,x,y,present,damaged,unvalidated\n"));
    let overview =
        png::Decoder::new(std::io::Cursor::new(fs::read(folder.path("out/overview.png")).unwrap()));
    assert!(overview.read_info().unwrap().info().height > 6 * 112);
}

#[test]
fn standard_input_gives_the_same_track_and_candle_the_same_steps() {
    let folder = Folder::default();
    let (expected, _) = folder.infer(&recording(3), &weights(1));
    let piped = |engine: &str| {
        let model = folder.path("infer.safetensors");
        let input = File::open(folder.path("infer.raw")).unwrap();
        succeeds(
            goldeye()
                .args(["infer", "-", "--model", &model, "--engine", engine, "--out", &folder.path(engine)])
                .stdin(input),
        );
        rows(folder.path(&format!("{engine}/tracks.csv")))
    };
    assert_eq!(piped("spike"), expected);
    assert!(piped("candle").iter().map(|row| row.2).eq(expected.iter().map(|row| row.2)));
    assert!(fs::read_to_string(folder.path("candle/summary.json")).unwrap().contains("candle"));
}

#[test]
fn triggers_may_be_named_as_text() {
    let folder = Folder::default();
    let (expected, _) = folder.infer(&recording(2), &weights(1));
    folder.run("convert infer.raw events.csv");
    fs::rename(folder.path("events_triggers.csv"), folder.path("scope.txt")).unwrap();
    folder.run("infer events.csv --triggers scope.txt --model infer.safetensors --out text");
    assert_eq!(rows(folder.path("text/tracks.csv")), expected);
}

#[test]
fn only_data_that_says_it_is_simulated_validates_simulated_weights() {
    let folder = Folder::default();
    let summary = || fs::read_to_string(folder.path("out/summary.json")).unwrap();
    assert!(folder.infer(&recording(1), &weights(1)).0.iter().all(|row| row.7));
    assert!(summary().contains("\"unvalidated\": true"));
    let simulated = fixtures::simulated(&recording(1));
    assert!(folder.infer(&simulated, &weights(1)).0.iter().all(|row| !row.7));
    assert!(summary().contains("\"unvalidated\": false"));
}

#[test]
fn a_glitch_and_a_cut_segment_keep_their_places_among_the_images() {
    let folder = Folder::default();
    let mut bytes = header();
    let mut writer = Evt2Writer::new();
    writer.trigger(&mut bytes, Trigger { t_us: 100, channel: 0, rising: true });
    writer.trigger(&mut bytes, Trigger { t_us: 110, channel: 0, rising: false });
    bytes.extend(fixtures::bins(0).concat());
    bytes.extend(fixtures::bins(1)[..2].concat());
    let (rows, images) = folder.infer(&bytes, &weights(1));
    assert_eq!(rows.iter().map(|row| row.0).collect::<Vec<_>>(), [1, 1, 1, 1, 1, 1, 2, 2]);
    let black: Vec<_> = images.chunks(IMAGE_BYTES).map(|image| image.iter().all(|&byte| byte == 0)).collect();
    assert_eq!(black, [true, false, false]);
    let segments = fixtures::table(folder.path("out/segments.csv"));
    assert_eq!(["damaged", "damage", "unvalidated"].map(|key| &segments[2][key]), ["true", "cut", "true"]);
    assert_eq!(segments[0]["present"], "false");
}

#[test]
fn bad_input_gets_its_cause_and_leaves_nothing() {
    let folder = Folder::default();
    let (good, model) =
        (folder.write("good.raw", recording(1)), folder.write("good.safetensors", weights(1)));
    let mut untriggered = header();
    let mut writer = Evt2Writer::new();
    writer.event(&mut untriggered, Event { t_us: 5, x: 9, y: 9, on: true });
    let mut pulsed = untriggered.clone();
    writer.trigger(&mut pulsed, Trigger { t_us: 100, channel: 0, rising: true });
    writer.trigger(&mut pulsed, Trigger { t_us: 110, channel: 0, rising: false });
    let wide = Recipe { sensor: Size { width: 64, height: 32 }, ..fixtures::recipe() };
    for (file, model, cause) in [
        (folder.path("missing.raw"), model.clone(), "missing.raw"),
        (folder.write("empty.raw", ""), model.clone(), "empty"),
        (folder.write("header.raw", header()), model.clone(), "no event and no trigger edge"),
        (folder.write("untriggered.raw", untriggered), model.clone(), "1 events but no trigger edge"),
        (folder.write("pulsed.raw", pulsed), model.clone(), "--segments pulse"),
        (good.clone(), "transmision".into(), "built-in model: transmission"),
        (good.clone(), folder.write("cut.safetensors", &weights(1)[..9000]), "cut"),
        (good.clone(), folder.write("wide.safetensors", fixtures::weights_for(wide, 1)), "40x32"),
    ] {
        let message =
            fails(goldeye().args(["infer", &file, "--model", &model, "--out", &folder.path("out")]));
        assert!(message.contains(cause) && message.lines().count() == 1, "{message}");
        assert!(!Path::new(&folder.path("out")).exists());
    }
}

#[test]
fn earlier_results_are_not_replaced_unasked() {
    let folder = Folder::default();
    let (before, _) = folder.infer(&recording(1), &weights(1));
    let file = folder.write("more.raw", recording(2));
    let model = folder.path("infer.safetensors");
    assert!(
        fails(goldeye().args(["infer", &file, "--model", &model, "--out", &folder.path("out")]))
            .contains("--force")
    );
    assert_eq!(rows(folder.path("out/tracks.csv")), before);
}

#[test]
fn step_images_and_the_animation_follow_the_rows_of_the_track() {
    let folder = Folder::default();
    let (rows, images) = folder.infer(&recording(3), &weights(1));
    let again = |more: &str| {
        let file = folder.path("infer.raw");
        let model = folder.path("infer.safetensors");
        let mut command = goldeye();
        command.args(["infer", &file, "--model", &model, "--force", "--out", &folder.path("out")]);
        command.args(more.split_whitespace());
        command
    };
    succeeds(&mut again(
        "--step-images --animation --animation-from 1 --animation-steps 8 --animation-fps 25",
    ));
    let steps = npy(folder.path("out/step_images.npy"));
    let steps: Vec<&[u8]> = bytemuck::cast_slice(&steps).chunks(IMAGE_BYTES).collect();
    assert_eq!(steps.len(), rows.len());
    assert!([steps[5], steps[11], steps[17]].concat() == images && steps[4] != steps[5]);

    let frames = gif::Decoder::new(File::open(folder.path("out/animation.gif")).unwrap()).unwrap();
    let frames: Vec<_> = frames.into_iter().map(Result::unwrap).collect();
    assert_eq!((frames.len(), frames[0].delay), (8, 4));
    assert!(frames[0].buffer != frames[1].buffer);
    assert!(fails(&mut again("--animation --animation-from 3")).contains("lower --animation-from"));

    // A later run takes away the extras of this one, but never a user's own file of that name.
    let exists = |name: &str| Path::new(&folder.path(name)).exists();
    succeeds(&mut again(""));
    assert!(!exists("out/step_images.npy") && !exists("out/animation.gif"));
    folder.write("out/animation.gif", "mine");
    succeeds(&mut again(""));
    assert!(exists("out/animation.gif"));
}

#[test]
fn a_dat_file_that_is_cut_inside_a_record_is_warned_of() {
    let folder = Folder::default();
    let records = (0..100_u32).flat_map(|index| [100 * index, 10 | 10 << 14]).flat_map(u32::to_le_bytes);
    let dat: Vec<u8> =
        b"% Version 2\n% Width 40\n% Height 32\n\x0c\x08".iter().copied().chain(records).collect();
    folder.write("model.safetensors", weights(1));
    for cut in [0, 3] {
        folder.write("run.dat", &dat[..dat.len() - cut]);
        let (_, said) =
            folder.run("infer run.dat --model model.safetensors --segments timer:4000 -o out --force");
        assert_eq!(said.contains("cut short"), cut > 0, "{said}");
    }
}

#[test]
fn ctrl_c_stops_it_on_a_silent_pipe_and_leaves_nothing() {
    let folder = Folder::default();
    let model = folder.write("model.safetensors", weights(1));
    let out = folder.path("out");
    let mut command = goldeye();
    command
        .args(["infer", "-", "--model", &model, "--out", &out])
        .stdin(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let mut pipe = child.stdin.take().unwrap();
    pipe.write_all(&recording(20)).unwrap();
    eventually("the folder", || Path::new(&out).exists().then_some(()));
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("interrupted") && !Path::new(&out).exists());
}

//! `info`, `convert` and `hot-pixels`, and the options that make a recipe.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use clap::Parser;
use goldeye_events::{AntiFlicker, Contrast, Downsampling, Edge, Recipe, Segments, Size, TriggerRule};
use goldeye_lab::recording::Recording;
use goldeye_options::RecipeArgs;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::common::{fails, goldeye, succeeds};

const EVENTS: &str = "%geometry:64,48\n10,20,1,1000\n11,21,0,1500\n63,47,1,9000\n";
const TRIGGERS: &str = "1,0,900\n0,0,8900\n1,6,9500\n";

struct Folder(TempDir);

impl Folder {
    fn new(files: &[(&str, &str)]) -> Self {
        let folder = Self(TempDir::new().unwrap());
        files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
        folder
    }

    fn with_recording() -> Self {
        Self::new(&[("run.csv", EVENTS), ("run_triggers.csv", TRIGGERS)])
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn goldeye(&self, args: &str) -> Command {
        let mut command = goldeye();
        command.current_dir(self.path()).args(args.split(' '));
        command
    }

    fn info(&self, args: &str) -> Value {
        serde_json::from_str(&succeeds(&mut self.goldeye(&format!("info --json {args}")))).unwrap()
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path().join(name)).unwrap()
    }

    fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(self.path()).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }
}

#[test]
fn info_counts_events_edges_and_defects() {
    let folder =
        Folder::new(&[("a.csv", &format!("{EVENTS}64,0,1,9001\n")), ("edges.csv", "1,0,900\n1,0,950\n")]);
    let info = folder.info("a.csv --triggers edges.csv");
    let expected = json!({
        "format": "CSV", "width": 64, "height": 48, "cd_count": 3, "on_count": 2, "sum_x": 84, "sum_y": 88,
        "sum_t": 11_500, "first_t": 1000, "last_t": 9000, "trigger_count": 2, "simulated": false,
    });
    expected.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(&info[key], value, "{key}"));
    assert_eq!(
        (&info["defects"]["outside_sensor"], &info["defects"]["repeated_edges"]),
        (&json!(1), &json!(1))
    );
    let text = succeeds(&mut folder.goldeye("info a.csv"));
    assert!(text.contains("3 (2 ON, 1 OFF)") && text.contains("outside the sensor, dropped: 1"), "{text}");
}

#[test]
fn bad_files_get_one_message() {
    let folder =
        Folder::new(&[("empty.raw", ""), ("cut.raw", "% evt 2.0\n% geom"), ("a.aedat4", "#!AER-DAT4.0\r\n")]);
    for (name, cause) in [
        ("missing.raw", "No such file"),
        ("empty.raw", "empty"),
        ("cut.raw", "inside its header"),
        ("a.aedat4", "AEDAT4"),
        (".", "folder"),
    ] {
        let message = fails(&mut folder.goldeye(&format!("info {name}")));
        assert!(
            message.contains(name) && message.contains(cause) && message.lines().count() == 1,
            "{message}"
        );
    }
}

#[test]
fn csv_comes_back_from_raw_with_its_triggers() {
    let folder = Folder::with_recording();
    succeeds(&mut folder.goldeye("convert run.csv run.raw"));
    let raw = File::open(folder.path().join("run.raw")).unwrap();
    succeeds(folder.goldeye("convert - back.csv").stdin(raw));
    assert_eq!((folder.read("back.csv"), folder.read("back_triggers.csv")), (EVENTS.into(), TRIGGERS.into()));
    assert_eq!(folder.info("run.raw")["format"], "EVT2");
}

#[test]
fn a_trigger_file_is_found_in_any_case() {
    let folder = Folder::with_recording();
    let edges = folder.info("run.csv")["trigger_count"].clone();
    std::fs::rename(folder.path().join("run_triggers.csv"), folder.path().join("run_Triggers.CSV")).unwrap();
    assert!(edges != 0 && folder.info("run.csv")["trigger_count"] == edges);
}

#[test]
fn numpy_files_hold_metavisions_fields() {
    let folder = Folder::with_recording();
    succeeds(&mut folder.goldeye("convert run.csv run.npy"));
    for (name, fields, last) in [
        ("run.npy", &["x", "y", "p", "t"][..], [&[63, 0, 47, 0, 1, 0], &9000_i64.to_le_bytes()[..]].concat()),
        ("run_triggers.npy", &["p", "t", "id"], [&[1, 0], &9500_i64.to_le_bytes()[..], &[6, 0]].concat()),
    ] {
        let bytes = folder.read(name);
        let mut data = &bytes[..];
        let header = npyz::NpyHeader::from_reader(&mut data).unwrap();
        let npyz::DType::Record(record) = header.dtype() else { panic!("{name} is not structured") };
        assert_eq!(record.iter().map(|field| field.name.as_str()).collect::<Vec<_>>(), fields);
        assert_eq!((header.shape(), header.dtype().num_bytes()), (&[3][..], Some(last.len())));
        assert_eq!(data[2 * last.len()..], last);
    }
}

#[test]
fn numpy_files_and_trigger_times_are_read_from_beside_a_recording() {
    let folder = Folder::with_recording();
    succeeds(&mut folder.goldeye("convert run.csv copy.npy"));
    succeeds(&mut folder.goldeye("convert copy.npy back.csv --sensor 64x48"));
    assert_eq!((folder.read("back.csv"), folder.read("back_triggers.csv")), (EVENTS.into(), TRIGGERS.into()));

    fs::remove_file(folder.path().join("copy_triggers.npy")).unwrap();
    fs::write(folder.path().join("copy_triggers.txt"), "900\n4000\n8000\n").unwrap();
    let info = folder.info("copy.npy");
    assert_eq!((&info["format"], &info["trigger_value1_count"]), (&json!("NPY"), &json!(3)));
    assert_eq!(info["defects"]["repeated_edges"], 0);
}

#[test]
fn info_describes_data_sets_and_models() {
    let folder = Folder::new(&[]);
    for name in ["digits.gset", "weights/pursuit.safetensors", "speckle/model.safetensors"] {
        let from = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/data/released").join(name);
        fs::copy(&from, folder.path().join(from.file_name().unwrap())).unwrap();
    }
    let set = folder.info("digits.gset");
    assert_eq!((&set["format"], &set["origin"]["simulated"]), (&json!("data set"), &json!(true)));
    let text = succeeds(&mut folder.goldeye("info digits.gset"));
    assert!(text.contains(&format!("Samples   {} of {} steps", set["samples"], set["steps"])), "{text}");
    assert!(set["distinct_targets"].as_u64() > Some(1) && text.contains("28x28"), "{text}");

    let model = folder.info("pursuit.safetensors");
    assert_eq!(model["id"], crate::common::fixtures::id(&folder.read("pursuit.safetensors")));
    assert_eq!((&model["format"], &model["preset"]), (&json!("model"), &json!("pursuit")));
    assert!(succeeds(&mut folder.goldeye("info transmission")).contains("Sensor    640x480"));
    assert_eq!(folder.info("model.safetensors")["format"], "speckle model");
    assert!(fails(&mut folder.goldeye("info transmission --sensor 4x4")).contains("not a recording"));

    let mut damaged = folder.read("digits.gset");
    damaged[100] ^= 1;
    fs::write(folder.path().join("digits.gset"), damaged).unwrap();
    assert!(fails(&mut folder.goldeye("info digits.gset")).contains("digits.gset"));
}

#[test]
fn convert_neither_overwrites_nor_leaves_half_a_file() {
    let folder = Folder::new(&[
        ("a.csv", EVENTS),
        ("bad.csv", &format!("{}oops\n", "1,2,1,5\n".repeat(20_000))),
        ("b_triggers.csv", TRIGGERS),
    ]);
    let before = folder.names();
    assert!(fails(&mut folder.goldeye("convert a.csv b.csv")).contains("b_triggers.csv exists"));
    assert!(fails(&mut folder.goldeye("convert a.csv a.csv --force")).contains("both read and written"));
    assert!(fails(&mut folder.goldeye("convert a.csv b.h5")).contains(".raw, .csv or .npy"));
    assert!(fails(&mut folder.goldeye("convert bad.csv c.npy")).contains("line 20001"));
    assert_eq!((folder.names(), folder.read("b_triggers.csv")), (before, TRIGGERS.into()));

    succeeds(&mut folder.goldeye("convert a.csv b.csv --force"));
    assert_eq!(folder.info("b.csv")["trigger_count"], 0);
}

#[test]
fn raw_gets_a_size_that_the_source_did_not_state() {
    let folder = Folder::new(&[("a.csv", "10,20,1,5\n")]);
    assert_eq!(folder.info("a.csv")["width"], Value::Null);
    succeeds(&mut folder.goldeye("convert a.csv least.raw"));
    succeeds(&mut folder.goldeye("convert a.csv given.raw --sensor 640x480"));
    assert_eq!(
        (&folder.info("least.raw")["height"], &folder.info("given.raw")["height"]),
        (&json!(21), &json!(480))
    );
    assert!(fails(&mut folder.goldeye("info given.raw --sensor 64x48")).contains("states a 640x480 sensor"));
}

#[test]
fn a_simulated_recording_stays_labelled_and_gives_the_same_tracks_as_csv() {
    let folder = Folder::new(&[]);
    succeeds(&mut folder.goldeye("simulate --count 2 --out sim.raw"));
    succeeds(&mut folder.goldeye("convert sim.raw events.csv"));
    assert_eq!(folder.info("events.csv")["simulated"], true);
    succeeds(&mut folder.goldeye("infer sim.raw --out from_raw"));
    succeeds(&mut folder.goldeye("infer events.csv --out from_csv"));
    assert_eq!(folder.read("from_raw/tracks.csv"), folder.read("from_csv/tracks.csv"));
}

#[test]
fn a_file_is_searched_for_channel_0_before_another_is_used() {
    let folder = Folder::new(&[
        ("a_cd.csv", EVENTS),
        ("a_trigger.csv", "1,6,5\n1,0,900\n"),
        ("b.csv", EVENTS),
        ("b_triggers.csv", "1,6,5\n"),
    ]);
    succeeds(&mut folder.goldeye("convert a_cd.csv a.raw"));
    let channel =
        |name| Recording::open(&folder.path().join(name), None, None).unwrap().stream().main_channel;
    assert_eq!(["a_cd.csv", "a.raw", "b.csv"].map(channel), [Some(0), Some(0), None]);
}

#[derive(Parser)]
struct Options {
    #[command(flatten)]
    recipe: RecipeArgs,
}

fn recipe(options: &str, sensor: Size) -> anyhow::Result<Recipe> {
    Ok(Options::try_parse_from(options.split(' '))?.recipe.changes().apply(Recipe::whole(sensor))?)
}

#[test]
fn a_mask_learnt_in_the_dark_goes_into_a_recipe() {
    let dark: String =
        (0..1000).map(|i| format!("7,9,1,{0}\n{1},{2},0,{0}\n", i * 1000, i % 64, i / 64)).collect();
    let folder = Folder::new(&[("dark.csv", &dark), ("newer.json", r#"{"version": 2}"#)]);
    assert!(fails(&mut folder.goldeye("hot-pixels dark.csv --out mask.json")).contains("--sensor"));
    let said = succeeds(&mut folder.goldeye("hot-pixels dark.csv --sensor 64x48 --out mask.json"));
    assert!(said.starts_with("1 hot pixels gave 50.0%"), "{said}");
    let lit = "hot-pixels dark.csv --sensor 64x48 --out lit.json --min-rate-hz 0.5 --factor 1";
    assert!(fails(&mut folder.goldeye(lit)).contains("not dark"));

    let with = |name: &str, width| {
        recipe(
            &format!("train --hot-pixels {}", folder.path().join(name).display()),
            Size { width, height: 48 },
        )
    };
    assert_eq!(with("mask.json", 64).unwrap().filters.hot_pixels, [[7, 9]]);
    assert!(with("mask.json", 65).unwrap_err().to_string().contains("64x48 sensor"));
    assert!(format!("{:#}", with("newer.json", 64).unwrap_err()).contains("version 2"));
}

#[test]
fn each_option_changes_its_part_of_the_recipe() {
    let sensor = Size { width: 64, height: 48 };
    assert_eq!(recipe("train", sensor).unwrap(), Recipe::whole(sensor));
    let options = "train --region 1,2,30,40 --grid 3x4 --bin-us 500 --delay-us 7 --activity-us 8 --contrast-us 9 \
                   --cut-trail --anti-flicker-hz 90-130 --insect-eye 2 --trigger-channel 6 --trigger-edge falling \
                   --min-pulse-us 5 --segments pulses:18";
    let mut expected = Recipe::new(sensor, "1,2,30,40".parse().unwrap(), Size { width: 3, height: 4 }, 500);
    (expected.delay_us, expected.downsampling) = (7, Downsampling::InsectEye { threshold: 2 });
    expected.filters.activity_us = Some(8);
    expected.filters.contrast = Some(Contrast { threshold_us: 9, cut_trail: true });
    expected.filters.anti_flicker = Some(AntiFlicker { min_hz: 90, max_hz: 130, periods: 7 });
    expected.trigger = TriggerRule {
        channel: Some(6),
        edge: Edge::Falling,
        min_pulse_us: 5,
        segments: Segments::Pulses { count: 18, blanks: 0 },
    };
    assert_eq!(recipe(options, sensor).unwrap(), expected);
    assert!(recipe("train --region 60,0,5,5", sensor).unwrap_err().to_string().contains("outside"));
}

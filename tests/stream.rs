//! Lost bytes, and the trigger line as displays drive it, from the virtual bench to each command.

use std::fs::{self, File};

use goldeye_events::Header;
use goldeye_model::Model;
use goldeye_proto::SourceState;
use serde_json::json;

use crate::common::fixtures::{Folder, table};
use crate::common::{Daemon, fails};

const SIMULATE: &str = "simulate --count 8 --frames 8 --gap-frames 3 --force --out run.raw";
const DATASET: &str = "dataset run.raw --targets demo --force --out run.gset";
const INFER: &str = "infer run.raw --force --out out";

/// The steps and the damage of each segment, as `infer` gives them with these options.
fn segments(folder: &Folder, options: &str) -> Vec<String> {
    folder.run(&format!("{INFER} {options}"));
    let rows = table(folder.path("out/segments.csv"));
    rows.iter().map(|row| format!("{} {}", row["steps"], row["damage"]).trim().into()).collect()
}

/// Changes the words of the recording.
fn rewrite(folder: &Folder, change: impl FnOnce(&mut Vec<u8>)) {
    let bytes = fs::read(folder.path("run.raw")).unwrap();
    let mut rest = &bytes[..];
    let (header, _) = Header::read(&mut rest).unwrap();
    let mut words = rest.to_vec();
    change(&mut words);
    folder.write("run.raw", [header.to_bytes(), words].concat());
}

#[test]
fn a_lost_buffer_costs_one_segment_in_every_command() {
    let folder = Folder::default();
    for (format, length) in [("evt2", 128 << 10), ("evt3", 128 << 10), ("evt2", 50_001), ("evt3", 50_001)] {
        folder.run(&format!("{SIMULATE} --bench-format {format}"));
        assert_eq!(folder.json("info run.raw --json")["defects"]["holes"], 0);
        rewrite(&folder, |words| {
            let at = words.len() * 7 / 16 / 4 * 4;
            words.drain(at..at + length);
        });
        assert_ne!(folder.json("info run.raw --json")["defects"]["holes"], 0);
        let mut found = segments(&folder, "");
        assert!(found.remove(3).contains("lost") && found == ["8"; 7], "{format} {length}: {found:?}");
        assert_eq!(folder.json(DATASET)["samples"], 7, "{format} {length}");
    }
    let daemon = Daemon::start(&["--source", &folder.path("run.raw"), "--speed", "inf"]);
    assert_eq!(
        daemon.status_when(|status| status.source.state == SourceState::Ended).losses.lost_segments,
        1
    );
    assert_eq!(folder.json("eval run.raw --targets demo --json")["samples"], 7);
}

#[test]
fn dataset_adopts_each_trigger_pattern_and_infer_names_it() {
    let folder = Folder::default();
    for (bench, options, edge, rule) in [
        ("gate --bench-trigger-inverted", "--trigger-edge falling", "falling", json!("gate")),
        ("target", "--segments pulse:80000", "rising", json!({ "pulse": { "duration_us": 80_000 } })),
        ("frame --bench-format evt3", "--segments pulses:8", "rising", json!({ "pulses": { "count": 8 } })),
        (
            "picture --bench-trigger-inverted",
            "--segments pulses:8+3 --trigger-edge falling",
            "falling",
            json!({ "pulses": { "count": 8, "blanks": 3 } }),
        ),
    ] {
        folder.run(&format!("{SIMULATE} --bench-trigger {bench}"));
        let set = folder.json(DATASET);
        let trigger = &set["recipe"]["trigger"];
        assert!(trigger["segments"] == rule && trigger["edge"] == edge, "{bench}: {set}");
        assert!(set["samples"] == 8 && set["steps"] == 8, "{bench}: {set}");

        let piped = File::open(folder.path("run.raw")).unwrap();
        for message in
            [fails(&mut folder.command(INFER)), fails(folder.command("infer - --out piped").stdin(piped))]
        {
            assert!(message.contains(options), "{bench}: {message}");
        }
        assert!(folder.run("info run.raw").0.contains(options), "{bench}");
        let daemon = Daemon::start(&["--source", &folder.path("run.raw")]);
        daemon.status_when(|status| status.warnings.iter().any(|warning| warning.contains(options)));
        assert_eq!(segments(&folder, options), ["8"; 8], "{bench}");

        for fault in ["add-pulse:3", "lose-pulse:3"] {
            folder.run(&format!("{SIMULATE} --bench-trigger {bench} --fault {fault}"));
            let found = segments(&folder, options);
            let sound = found.iter().filter(|segment| *segment == "8").count();
            assert!(found.len() == 8 && sound >= 7, "{bench} {fault}: {found:?}");
            assert!(folder.json(DATASET)["samples"].as_u64() >= Some(7), "{bench} {fault}");
        }
    }
}

#[test]
fn an_edge_left_from_an_earlier_run_is_no_target() {
    let folder = Folder::default();
    folder.run(SIMULATE);
    let stale =
        [goldeye_events::evt2::time_high_word(5_000_000), goldeye_events::evt2::trigger_word(0, true, 0)];
    rewrite(&folder, |words| drop(words.splice(0..0, stale.map(u32::to_le_bytes).concat())));
    assert_eq!(folder.json(DATASET)["samples"], 8);
}

#[test]
fn infer_says_which_biases_are_not_the_models() {
    let folder = Folder::default();
    let model = Model::from_bytes(&crate::common::fixtures::weights(1)).unwrap();
    let mut card = model.card().clone();
    card.origin.biases = [("bias_diff_on".into(), 400), ("bias_fo".into(), 1477)].into();
    folder.write("model", Model::untrained(card, 1).unwrap().to_bytes());
    folder.write("run.raw", crate::common::fixtures::recording(2));
    for (value, differs) in [(400, false), (600, true)] {
        folder.write("run.bias", format!("{value} % bias_diff_on\n1477 % bias_fo\n"));
        let (_, log) = folder.run(&format!("{INFER} --model model"));
        assert_eq!(log.contains("other values of bias_diff_on;"), differs, "{log}");
    }
}

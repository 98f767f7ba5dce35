//! `goldeye speckle simulate`, `correlate` and `study`.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use goldeye_optics::stack::Stack;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::common::{fails, goldeye, succeeds};

/// A narrow bench, which is quick to simulate.
const NARROW: &str = "--iris-mm 1.5 --window 128";

fn speckle(folder: &Path, words: &str) -> Command {
    let mut command = goldeye();
    command.current_dir(folder).arg("speckle").args(words.split(' '));
    command
}

fn json(folder: &Path, words: &str) -> Value {
    serde_json::from_str(&succeeds(&mut speckle(folder, words))).unwrap()
}

#[test]
fn simulate_pairs_each_frame_with_its_object_on_any_number_of_threads() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path();
    let words = format!(
        "simulate {NARROW} --size 16 --first 7 --last 9 --count 4 --regions 2 --shift-um 0,-40 --out"
    );
    succeeds(speckle(folder, &format!("{words} a")).env("RAYON_NUM_THREADS", "1"));
    succeeds(speckle(folder, &format!("{words} b")).env("RAYON_NUM_THREADS", "3"));
    let read = |name: &str| fs::read(folder.join(name)).unwrap();
    assert_eq!(read("a/speckles.npy"), read("b/speckles.npy"));
    let table = String::from_utf8(read("a/frames.csv")).unwrap();
    assert!(
        table.ends_with("4,-40,0,7,false\n5,-40,0,8,false\n6,-40,1,9,false\n7,-40,1,7,true\n"),
        "{table}"
    );

    succeeds(&mut speckle(
        folder,
        &format!("simulate {NARROW} --size 16 --first 8 --count 1 --shift-um -40 --out one"),
    ));
    for name in ["speckles.npy", "objects.npy"] {
        let image =
            |run: &str, index| Stack::open(&folder.join(run).join(name)).unwrap().read(index).unwrap();
        assert!(image("a", 5) == image("one", 0) && image("a", 4) != image("one", 0), "{name}");
    }
    assert!(fails(&mut speckle(folder, &format!("{words} a"))).contains("--force"));
    assert!(fails(&mut speckle(folder, "correlate a")).contains("--point"));
}

#[test]
fn simulate_refuses_bad_settings_before_it_writes() {
    let scratch = tempfile::tempdir().unwrap();
    for (words, cause) in [
        ("--ballistic 1.5", "ballistic must be from 0 to 1"),
        ("--grain-um 0", "grain-um must be from"),
        ("--shift-um 0,1e9", "a shift in um must be"),
        ("--first 500", "from 0 to 499"),
        ("--count 4000000000", "over the limit"),
    ] {
        let message = fails(&mut speckle(scratch.path(), &format!("simulate --out a {words}")));
        assert!(message.contains(cause), "{message}");
    }
    assert_eq!(scratch.path().read_dir().unwrap().count(), 0);
}

#[test]
fn correlate_recovers_what_simulate_was_given() {
    let scratch = tempfile::tempdir().unwrap();
    let (folder, shifts) = (scratch.path(), "0:50:10,3000:15000:3000");
    let bench = "--grain-um 45 --ballistic 0.6 --iris-mm 3.5";
    succeeds(&mut speckle(folder, &format!("simulate --point {bench} --shift-um {shifts} --out point")));
    let found = json(folder, "correlate point --json --out measured");
    assert!((found["grain_um"].as_f64().unwrap() / 45.0 - 1.0).abs() < 0.1, "{}", found["grain_um"]);
    assert!((found["tail"]["ballistic"].as_f64().unwrap() - 0.6).abs() < 0.05, "{}", found["tail"]);
    assert_eq!(found["simulated"], true);
    assert!(fs::read_to_string(folder.join("measured/correlation.svg")).unwrap().contains("Simulated"));
    assert_eq!(fs::read_to_string(folder.join("measured/correlation.csv")).unwrap().lines().count(), 12);

    // The same frames as a user's own, with their shifts in a list or in a file.
    fs::copy(folder.join("point/speckles.npy"), folder.join("own.npy")).unwrap();
    for shifts in [shifts, "point/frames.csv"] {
        let own = json(folder, &format!("correlate own.npy --json --shift-um {shifts}"));
        assert_eq!((&own["grain_um"], &own["simulated"]), (&found["grain_um"], &false.into()));
    }
    assert_eq!(json(folder, "correlate own.npy --json")["matrix"][0][3], found["frames"][3]["correlation"]);
    assert!(
        fails(&mut speckle(folder, "correlate own.npy --shift-um 0,10")).contains("11 frames and 2 shifts")
    );
    fs::write(folder.join("point/simulation.json"), r#"{"version": 2}"#).unwrap();
    assert!(fails(&mut speckle(folder, "correlate point")).contains("version 2"));
}

#[test]
fn an_interrupted_study_ends_as_an_unbroken_one() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path();
    let size =
        "--pairs 80 --epochs 1 --tested 4 --ballistic 0 --shift-um 0,100 --sweep-cm 5 --sweep-ballistic 1";
    let study = |out: &str| speckle(folder, &format!("study {NARROW} {size} --out {out}"));
    assert!(succeeds(&mut study("whole")).contains("Test II, fraction 1, 5 cm"));

    let mut child = study("broken").stderr(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.starts_with("network 2 of 4")));
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    // A fast machine may have finished first.
    assert!(child.wait().unwrap().success() || lines.any(|line| line.contains("interrupted")));
    let resumed = study("broken").output().unwrap();
    assert!(resumed.status.success() && !String::from_utf8_lossy(&resumed.stderr).contains("network 1 of"));

    let read = |name: &str| fs::read_to_string(folder.join(name)).unwrap();
    let table = read("whole/study.csv");
    assert_eq!((table.lines().count(), &table), (9, &read("broken/study.csv")));
    // A flat plate is the same at every shift, and a diffuser is not.
    let scores: Vec<_> = table.lines().map(|line| line.splitn(5, ',').last().unwrap()).collect();
    assert!(scores[5] == scores[6] && scores[1] != scores[2], "{table}");
    let report = read("whole/report.html");
    assert!(
        ["Simulated", "Figure 4", "Figure 5", "Figure 6", "data:image/png"]
            .iter()
            .all(|it| report.contains(it))
    );
    assert!(
        fails(study("whole").args(["--grain-um", "40"]))
            .contains(r#""grain_um": 36.0, not "grain_um": 40.0"#)
    );
}

//! `goldeye simulate`.

use std::fs;
use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};

use goldeye_events::{Bin, Header, Pipeline, Recipe, Segment, Sink};

use crate::common::{fails, goldeye, succeeds};

fn simulate(folder: &Path, args: &str) -> Command {
    let mut command = goldeye();
    command.current_dir(folder).arg("simulate").args(args.split_whitespace());
    command
}

/// The header and the segments of a RAW file, by the default trigger rule.
pub fn read_raw(path: &Path) -> (Header, Vec<Segment>) {
    struct Closed(Vec<Segment>);

    impl Sink for Closed {
        fn bin(&mut self, _: &Bin<'_>) {}

        fn close(&mut self, segment: &Segment) {
            self.0.push(*segment);
        }
    }

    let bytes = fs::read(path).unwrap();
    let mut words = &bytes[..];
    let mut closed = Closed(Vec::new());
    let (header, _) = Header::read(&mut words).unwrap();
    let stream = header.stream().unwrap();
    let mut pipeline = Pipeline::new(stream, &Recipe::whole(stream.sensor)).unwrap();
    pipeline.feed(words, &mut closed);
    pipeline.finish(&mut closed);
    (header, closed.0)
}

#[test]
fn the_labels_describe_the_recording() {
    let folder = tempfile::tempdir().unwrap();
    succeeds(&mut simulate(folder.path(), "--out run.raw --first 499 --count 2 --frames 3 --lead-us 70"));
    let (header, segments) = read_raw(&folder.path().join("run.raw"));
    assert!(header.simulated());
    let spans: Vec<_> = segments.iter().map(|segment| (segment.start_us, segment.end_us)).collect();
    assert_eq!(spans, [(64_000, 94_070), (164_070, 194_140)]);

    let labels = fs::read_to_string(folder.path().join("run.csv")).unwrap();
    let keys: Vec<_> = labels.lines().map(|row| row.rsplitn(3, ',').last().unwrap()).collect();
    assert_eq!(keys, ["segment,step,target", "0,0,499", "0,1,499", "0,2,499", "1,0,0", "1,1,0", "1,2,0"]);
}

#[test]
fn standard_output_gets_the_same_bytes_and_may_be_closed() {
    let folder = tempfile::tempdir().unwrap();
    succeeds(&mut simulate(folder.path(), "--geometry reflection --count 2 --out run.raw"));
    let piped = simulate(folder.path(), "--geometry reflection --count 2 --out -").output().unwrap();
    assert!(piped.stdout == fs::read(folder.path().join("run.raw")).unwrap());

    let mut endless = simulate(folder.path(), "--count 4000000000 --out -");
    let mut child = endless.stdout(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 100]).unwrap();
    assert!(child.wait().unwrap().success());
}

#[test]
fn bad_options_are_refused_and_leave_nothing() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("mine.csv"), "my notes").unwrap();
    for (args, cause) in [
        ("--out mine.raw", "mine.csv exists"),
        ("--out run.csv", "different names"),
        ("--out run.raw --thickness-mm 99", "thickness-mm must be from 2 to 60"),
        ("--out run.raw --bench-sensor 100x100", "within the sensor"),
        ("--out run.raw --first 500", "below 500"),
        ("--out run.raw --targets mine.csv", "not an IDX or .npy file"),
        ("--out nowhere/run.raw", "cannot write nowhere/run"),
    ] {
        let message = fails(&mut simulate(folder.path(), args));
        assert!(message.contains(cause), "{args}: {message}");
    }
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    assert_eq!(fs::read_to_string(folder.path().join("mine.csv")).unwrap(), "my notes");
}

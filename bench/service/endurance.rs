//! Long runs, and sudden ends.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Stdio;
use std::time::Duration;
use std::{fs, thread};

use goldeye_proto::{Message, Score, Segment};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::common::fixtures::Folder;
use crate::common::{Daemon, goldeye, succeeds};
use crate::{builtin, memory_mb, relabelled, simulated};

/// The peak memory of `infer` and `serve` on a recording, and on one ten times longer.
pub fn memory() {
    for segments in [300, 3000] {
        let folder = Folder::default();
        let mut command = goldeye();
        command
            .args(["infer", "-", "--out", &folder.path("out")])
            .stdin(Stdio::piped())
            .stdout(Stdio::null());
        let mut infer = command.spawn().unwrap();
        let mut daemon = Daemon::start(&["--source", "-"]);
        let mut pipes = [infer.stdin.take().unwrap(), daemon.stdin()];
        for bytes in simulated(segments) {
            pipes.iter_mut().for_each(|pipe| pipe.write_all(&bytes).unwrap());
        }
        daemon.status_when(|status| status.totals.segments == segments as u64);
        let [infer_mb, serve_mb] = [infer.id(), daemon.id()].map(|process| memory_mb(process, "VmHWM"));
        drop(pipes);
        assert!(infer.wait().unwrap().success());
        println!("  {segments} segments: infer {infer_mb:.1} MB, serve {serve_mb:.1} MB");
    }
}

/// Five hours of the virtual bench at full speed. Its EVT2 clock wraps after 4 h 46 min.
pub fn soak() {
    const HOUR_US: u64 = 3_600_000_000;
    /// Twice through the bench's targets.
    const WINDOW: usize = 1000;
    let daemon = Daemon::start(&["--speed", "inf"]);
    let mut socket = daemon.socket("?topics=segments&backlog=all");
    let mut scores = Vec::new();
    let mut memory = Vec::new();
    let mut last_us = 0;
    while last_us < 5 * HOUR_US {
        let Message::Segment(Segment { segment, end_us, steps, damaged, score, .. }) = socket.message()
        else {
            panic!("a segment was missed")
        };
        assert!(segment == scores.len() as u64 && end_us > last_us && steps == 18 && !damaged);
        if end_us / HOUR_US > last_us / HOUR_US {
            memory.push(memory_mb(daemon.id(), "VmRSS"));
        }
        scores.push(score.unwrap());
        last_us = end_us;
    }
    let status = daemon.status();
    println!(
        "  {} segments in {:.0} s; memory at each hour {memory:.1?} MB; {:?}",
        scores.len(),
        status.uptime_s,
        status.losses
    );
    for (name, window) in [("first", &scores[..WINDOW]), ("last", &scores[scores.len() - WINDOW..])] {
        let mean = |score: fn(&Score) -> f64| window.iter().map(score).sum::<f64>() / WINDOW as f64;
        println!(
            "  {name} {WINDOW}: IoU {:.3}, track {:.3} mm",
            mean(|score| score.iou),
            mean(|score| score.track_mm)
        );
    }
}

/// Kills the daemon at random moments while it swaps, records and logs, and restarts it.
pub fn kills() {
    const KILLS: usize = 100;
    let folder = Folder::default();
    let mut rng = SmallRng::seed_from_u64(1);
    let files: Vec<_> = (0..3).map(relabelled).collect();
    let mut restored = 0;
    let mut recordings = 0;
    for _ in 0..KILLS {
        // Short segments, so that swaps spend their time on the disk rather than waiting.
        let daemon = Daemon::start(&[
            "--state-dir",
            &folder.path("state"),
            "--results-dir",
            &folder.path("log"),
            "--frames",
            "2",
            "--gap-frames",
            "1",
        ]);
        let weights = daemon.get("/api/weights").body;
        assert!(weights == builtin() || files.contains(&weights), "the weights are not whole");
        restored += usize::from(weights != builtin());
        let address = daemon.address;
        // Fails, rather than panics, when the daemon dies.
        let put = move |path: &str, body: &[u8]| {
            let mut stream = TcpStream::connect(address)?;
            write!(
                stream,
                "PUT {path} HTTP/1.0\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n",
                body.len()
            )?;
            stream.write_all(body)?;
            stream.read_to_end(&mut Vec::new()).map(|_| thread::sleep(Duration::from_millis(10)))
        };
        let (on, off) = (br#"{"on": true}"#.as_slice(), br#"{"on": false}"#.as_slice());
        thread::scope(|scope| {
            scope.spawn(|| files.iter().cycle().take(100).try_for_each(|file| put("/api/weights", file)));
            scope.spawn(|| {
                [on, on, on, on, off]
                    .iter()
                    .cycle()
                    .take(100)
                    .try_for_each(|body| put("/api/recording", body))
            });
            thread::sleep(Duration::from_micros(rng.random_range(0..200_000)));
            drop(daemon);
        });
        for entry in fs::read_dir(folder.path("state/recordings")).into_iter().flatten() {
            let path = entry.unwrap().path();
            if path.extension().is_some_and(|extension| extension == "raw") {
                succeeds(goldeye().arg("info").arg(&path));
                fs::remove_file(path).unwrap();
                recordings += 1;
            }
        }
    }
    let logs = fs::read_dir(folder.path("log"))
        .unwrap()
        .map(|entry| fs::read_to_string(entry.unwrap().path()).unwrap());
    let log: String = logs.collect();
    let segments: Vec<Segment> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let lines = segments.len();
    println!(
        "  {KILLS} kills: every restart had whole weights ({restored} swapped ones); {recordings} recordings and {lines} logged segments were readable"
    );
}

//! How soon steps reach clients, and whether all do.

use std::io::Write;
use std::thread;
use std::time::{Duration, Instant};

use goldeye_events::{Encoding, Scanner, Stream};
use goldeye_optics::Settings;
use goldeye_proto::Swap;

use crate::common::Daemon;
use crate::common::fixtures::Folder;
use crate::{memory_mb, quantile, relabelled, simulated};

const STEPS: usize = 18;
const FIRST_EDGE_US: u64 = 64_000;

/// From just before a bin's last bytes are written to the daemon's input until its message is parsed.
pub fn latency() {
    for (swaps, segments) in [(0, 60), (100, 104)] {
        let folder = Folder::default();
        let mut daemon = Daemon::start(&["--source", "-", "--live", "--state-dir", &folder.path("state")]);
        let mut socket = daemon.socket("");
        let pipe = daemon.stdin();
        let (recording, files): (Vec<_>, Vec<_>) =
            (simulated(segments).collect(), (0..swaps).map(relabelled).collect());
        let (sent, received) = thread::scope(|scope| {
            let reader = scope.spawn(|| socket.steps().map(|_| Instant::now()).collect::<Vec<_>>());
            scope.spawn(|| {
                daemon.status_when(|status| status.totals.steps > 0);
                for file in &files {
                    assert!(daemon.put("/api/weights", file).json::<Swap>().first_segment < segments as u64);
                    // Each load then falls within the next segment, where it could delay steps.
                    thread::sleep(Duration::from_millis(90));
                }
            });
            (play(&recording, pipe), reader.join().unwrap())
        });
        assert_eq!((sent.len(), received.len()), (segments * STEPS, segments * STEPS));
        let ms: Vec<_> = sent
            .iter()
            .zip(received)
            .map(|(sent, received)| (received - *sent).as_secs_f64() * 1e3)
            .collect();
        let [median, p99, worst] = [0.5, 0.99, 1.0].map(|share| quantile(&ms, share));
        println!(
            "  {} steps, {swaps} swaps: median {median:.2} ms, 99th percentile {p99:.2} ms, worst {worst:.2} ms",
            ms.len()
        );
    }
}

/// Writes a millisecond of events at a time, by the sensor's clock. Says when each bin's last write began.
fn play(recording: &[Vec<u8>], mut pipe: impl Write) -> Vec<Instant> {
    let settings = Settings::default();
    let bin_us = u64::from(settings.frame_us);
    let period_us = settings.period_us();
    pipe.write_all(&recording[0]).unwrap();
    let bytes = recording[1..].concat();
    let mut rest = bytes.as_slice();
    let mut scanner = Scanner::new(Stream::new(Encoding::Evt2, settings.sensor));
    let start = Instant::now();
    let mut sent = Vec::new();
    for elapsed_us in (0..).step_by(1000) {
        // A bin closes with the first word at or past its end, and time words are 64 us apart.
        let (due, _) = scanner.pass_until(rest, Some(FIRST_EDGE_US + elapsed_us + 128));
        thread::sleep((start + Duration::from_micros(elapsed_us)).saturating_duration_since(Instant::now()));
        let since_edge_us = elapsed_us % period_us;
        if since_edge_us % bin_us == 0 && (1..=STEPS as u64).contains(&(since_edge_us / bin_us)) {
            sent.push(Instant::now());
        }
        pipe.write_all(rest.split_off(..due).unwrap()).unwrap();
        if rest.is_empty() {
            break;
        }
    }
    sent
}

/// 90 clients read the virtual bench's results, while 10 ask for everything and never read.
pub fn clients() {
    const SEGMENTS: usize = 100;
    let daemon = Daemon::start(&[]);
    let everything = "?topics=steps,segments,images,step_images,edges,events,setup,status";
    let _stuck: Vec<_> = (0..10).map(|_| daemon.socket(everything)).collect();
    thread::scope(|scope| {
        for _ in 0..90 {
            let mut socket = daemon.socket("");
            scope.spawn(move || {
                let steps = socket.steps().take(SEGMENTS * STEPS);
                let numbers: Vec<_> =
                    steps.map(|step| step.segment * STEPS as u64 + u64::from(step.step)).collect();
                assert!(numbers.is_sorted_by(|a, b| a + 1 == *b), "a client missed a step");
            });
        }
        let memory = [20, 55, 90].map(|segments| {
            assert_eq!(daemon.status_when(|status| status.totals.segments >= segments).clients, 100);
            memory_mb(daemon.id(), "VmRSS")
        });
        println!("  memory after 20, 55 and 90 segments: {memory:.1?} MB");
    });
    println!("  90 clients each got {} steps in a row; {:?}", SEGMENTS * STEPS, daemon.status().losses);
}

//! The virtual bench as a source. It simulates ahead on a thread of its own, so that its bytes can be
//! released by the sensor's clock as a camera's would be. It shows targets of its own, or what the display does.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::Duration;

use anyhow::Result;
use goldeye_events::Header;
use goldeye_optics::{Bench, Settings, Target, Targets, Wiring};
use goldeye_proto::SourceKind;
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;

use super::handle::Live;
use super::pace::Pacer;
use super::source::{Feed, Plan, Source, WallClock};
use super::truth::Truth;
use crate::config::SourceConfig;
use crate::display::{Display, Performance, Turn};
use crate::sync::{HEARTBEAT, lock, spawn};

const NAME: &str = "virtual bench";
const SEGMENTS_AHEAD: usize = 2;
/// How often a bench that waits for a page looks again.
const POLL: Duration = Duration::from_millis(5);
/// The dark before a show's first marker.
const OPENING_REST_US: u32 = 100_000;

struct VirtualBench {
    bench: Bench,
    targets: Vec<Target>,
    speed: f64,
}

/// One target, simulated.
struct Simulated {
    bytes: Vec<u8>,
    truth: Truth,
    performance: Option<Box<Performance>>,
}

/// The same seed gives the same camera, targets and paths.
pub fn plan(
    settings: &Settings,
    wiring: Wiring,
    targets: &Targets,
    seed: u64,
    config: &SourceConfig,
) -> Result<Plan> {
    let mut targets = targets.to_vec();
    targets.shuffle(&mut StdRng::seed_from_u64(seed));
    let speed = config.speed.unwrap_or(1.0);
    let bench = Bench::new(settings, seed, seed)?.wired(wiring);
    Ok(Plan {
        display: Some(Display::new(Some(settings), targets.clone())),
        source: Box::new(VirtualBench { bench, targets, speed }),
        kind: SourceKind::Bench,
        name: NAME.into(),
        simulated: true,
        waits: speed.is_infinite(),
        speed,
        wall_clock: if speed == 1.0 { WallClock::Arrival } else { WallClock::Unknown },
    })
}

impl Source for VirtualBench {
    fn run(self: Box<Self>, feed: &mut Feed) -> Result<()> {
        let (header, _) = Header::read(&mut self.bench.header().as_slice())?;
        let stream = header.stream()?;
        feed.start(NAME, &header, stream)?;

        let mut pacer = Pacer::new(stream, self.speed);
        let (ready, segments) = mpsc::sync_channel(SEGMENTS_AHEAD);
        let (recycle, used) = mpsc::channel();
        let live = feed.live().clone();
        spawn("bench", move || self.simulate(&live, &ready, &used))?;
        while !feed.stopping() {
            match segments.recv_timeout(HEARTBEAT) {
                Ok(Simulated { bytes, truth, performance }) => {
                    feed.truth(truth);
                    pacer.play(&bytes, feed);
                    feed.live().display.bench_has_sent(performance.as_deref());
                    let _ = recycle.send(bytes);
                }
                Err(RecvTimeoutError::Timeout) => {
                    feed.idle();
                    pacer.rest();
                }
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        Ok(())
    }
}

impl VirtualBench {
    fn simulate(mut self, live: &Arc<Live>, ready: &SyncSender<Simulated>, used: &Receiver<Vec<u8>>) {
        let Settings { region, pixel_mm: mm_per_pixel, .. } = *self.bench.settings();
        let region_mm = self.bench.settings().region_mm();
        let mut own_targets = self.targets.iter().cycle();
        while !live.is_stopping() {
            let needs_markers = lock(&live.board).trigger.segments.is_marked();
            let mut performance = match live.display.bench_turn(needs_markers) {
                Turn::Usual => None,
                Turn::Play(performance) => Some(performance),
                Turn::Wait => {
                    std::thread::sleep(POLL);
                    continue;
                }
            };
            let mut bytes: Vec<u8> = used.try_recv().unwrap_or_default();
            bytes.clear();
            let (target, shown) = match &mut performance {
                Some(performance) => {
                    if performance.cue.number == 0 {
                        performance.rest_us = performance.rest_us.max(OPENING_REST_US);
                    }
                    let (pictures, frames) = performance.pictures(&live.display.layout, region_mm);
                    (&performance.cue.target, self.bench.present(&pictures, frames, &mut bytes))
                }
                None => {
                    let Some(target) = own_targets.next() else { return };
                    (target, self.bench.record(target, &mut bytes))
                }
            };
            let truth = Truth { target: target.clone(), shown: shown.clone(), region, mm_per_pixel };
            if ready.send(Simulated { bytes, truth, performance }).is_err() {
                return;
            }
        }
    }
}

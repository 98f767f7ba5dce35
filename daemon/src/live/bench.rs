//! The virtual bench as a source. It simulates ahead on a thread of its own, so that its bytes can be
//! released by the sensor's clock as a camera's would be.

use std::sync::mpsc;

use anyhow::Result;
use goldeye_events::Header;
use goldeye_optics::{Bench, Settings, Target, Targets, Wiring};
use goldeye_proto::SourceKind;
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;

use super::pace::Pacer;
use super::source::{Feed, Plan, Source};
use super::truth::Truth;
use crate::config::SourceConfig;
use crate::sync::spawn;

const NAME: &str = "virtual bench";
const SEGMENTS_AHEAD: usize = 2;

struct VirtualBench {
    bench: Bench,
    targets: Vec<Target>,
    speed: f64,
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
    let source =
        Box::new(VirtualBench { bench: Bench::new(settings, seed, seed)?.wired(wiring), targets, speed });
    Ok(Plan {
        source,
        kind: SourceKind::Bench,
        name: NAME.into(),
        simulated: true,
        waits: speed.is_infinite(),
        speed,
    })
}

impl Source for VirtualBench {
    fn run(self: Box<Self>, feed: &mut Feed) -> Result<()> {
        let Self { mut bench, targets, speed } = *self;
        let (header, _) = Header::read(&mut bench.header().as_slice())?;
        let stream = header.stream()?;
        feed.start(NAME, &header, stream)?;

        let (ready, segments) = mpsc::sync_channel(SEGMENTS_AHEAD);
        let (recycle, used) = mpsc::channel();
        spawn("bench", move || {
            let settings = bench.settings();
            let region = settings.region;
            let mm_per_pixel = settings.pixel_mm;
            for target in targets.iter().cloned().cycle() {
                let mut bytes: Vec<u8> = used.try_recv().unwrap_or_default();
                bytes.clear();
                let shown = bench.record(&target, &mut bytes).clone();
                if ready.send((bytes, Truth { target, shown, region, mm_per_pixel })).is_err() {
                    return;
                }
            }
        })?;

        let mut pacer = Pacer::new(stream, speed);
        while let Ok((bytes, truth)) = segments.recv()
            && !feed.stopping()
        {
            feed.truth(truth);
            pacer.play(&bytes, feed);
            let _ = recycle.send(bytes);
        }
        Ok(())
    }
}

//! The virtual bench as a source. It simulates ahead on a thread of its own, so that its bytes can be
//! released by the sensor's clock as a camera's would be.

use std::collections::VecDeque;
use std::sync::{Mutex, mpsc};

use anyhow::Result;
use goldeye_events::{Header, Recipe, Region};
use goldeye_optics::{Bench, Settings, Shown, Target, Targets, Wiring};
use goldeye_proto::{Point, SourceKind};
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;

use super::lock;
use super::pace::Pacer;
use super::source::{Feed, Plan, Source};
use crate::config::SourceConfig;

const NAME: &str = "virtual bench";
const SEGMENTS_AHEAD: usize = 2;
/// More segments than fit between the capture thread and the publisher.
const MAX_TRUTHS: usize = 1024;

struct VirtualBench {
    bench: Bench,
    targets: Vec<Target>,
    speed: f64,
}

/// What a segment really shows.
pub struct Truth {
    pub target: Target,
    shown: Shown,
    region: Region,
    mm_per_pixel: f64,
}

/// The truths of segments that are on their way through the pipeline, oldest first.
#[derive(Default)]
pub struct Truths(Mutex<VecDeque<Truth>>);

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
        super::spawn("bench", move || {
            let settings = bench.settings();
            let (region, mm_per_pixel) = (settings.region, settings.pixel_mm);
            for &target in targets.iter().cycle() {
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

impl Truth {
    /// Where the target is, across the recipe's region, in the bin that ends at `t_us`.
    pub fn position(&self, recipe: &Recipe, t_us: u64) -> Point {
        let [x, y] = self.shown.centre_at(t_us, self.region, recipe.region);
        Point { x, y }
    }

    pub fn distance_mm(&self, recipe: &Recipe, position: Point, x: f32, y: f32) -> f64 {
        let across = (x - position.x) * f32::from(recipe.region.width);
        let down = (y - position.y) * f32::from(recipe.region.height);
        f64::from(across.hypot(down)) * self.mm_per_pixel
    }
}

impl Truths {
    pub fn add(&self, truth: Truth) {
        let mut truths = lock(&self.0);
        if truths.len() == MAX_TRUTHS {
            truths.pop_front();
        }
        truths.push_back(truth);
    }

    /// The truth of the segment that opened at `start_us`. Earlier ones are forgotten.
    pub fn take(&self, start_us: u64) -> Option<Truth> {
        let mut truths = lock(&self.0);
        while truths.pop_front_if(|truth| truth.shown.start_us < start_us).is_some() {}
        truths.pop_front_if(|truth| truth.shown.start_us == start_us)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_truth_waits_for_the_first_frame_after_an_early_edge() {
        let settings = Settings { lead_us: 27_000, frames: 5, ..Settings::default() };
        let (target, region) = (Targets::demo()[0], settings.region);
        let shown = Bench::new(&settings, 0, 0).unwrap().record(&target, &mut Vec::new()).clone();
        let recipe = Recipe { region, delay_us: 27_000, ..Recipe::whole(settings.sensor) };
        let truth = Truth { target, shown: shown.clone(), region, mm_per_pixel: 0.5 };
        for (steps, [x, y]) in (1..).zip(shown.centres) {
            let position = truth.position(&recipe, shown.start_us + 27_000 + steps * 10_000);
            assert!((position.x - x).hypot(position.y - y) < 1e-5, "after {steps} steps");
        }
    }
}

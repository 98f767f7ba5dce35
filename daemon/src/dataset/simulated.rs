//! Samples straight from the virtual bench, through the same decoder and binning as a camera's bytes.

use anyhow::{Result, ensure};
use goldeye_events::{Bin, Encoding, Pipeline, Recipe, Sink, Stream};
use goldeye_model::data::{Sample, Samples, mix_seeds};
use goldeye_model::{MAX_STEPS, ModelError, Origin};
use goldeye_optics::{Bench, Settings, Target};

/// One sample in this many is a camera's first. The others follow another target, which leaves its mark in the
/// pixels' references, as in any longer recording.
const FRESH_ONE_IN: u64 = 10;

pub struct Simulated {
    settings: Settings,
    targets: Vec<Target>,
    recipe: Recipe,
    steps: usize,
    seed: u64,
    camera_seed: Option<u64>,
}

/// The first segment's bins, and when each ends.
#[derive(Default)]
struct Collector {
    counts: Vec<f32>,
    ends_us: Vec<u64>,
}

impl Sink for Collector {
    fn bin(&mut self, bin: &Bin<'_>) {
        if bin.segment == 0 && bin.step < MAX_STEPS.into() {
            self.counts.extend(bin.counts.iter().map(|&count| count as f32));
            self.ends_us.push(bin.t_us);
        }
    }
}

impl Simulated {
    pub fn new(
        settings: Settings,
        targets: Vec<Target>,
        recipe: &Recipe,
        steps: Option<u32>,
        (seed, camera_seed): (u64, Option<u64>),
    ) -> Result<Self> {
        ensure!(
            !targets.is_empty(),
            "all of the targets are demo digits, which the bench withholds from training"
        );
        recipe.check_sensor(settings.sensor)?;
        let mut simulated =
            Self { settings, targets, recipe: recipe.clone(), steps: usize::MAX, seed, camera_seed };
        // The falling edge may come early by the jitter.
        let found =
            simulated.record(0, 0, &Settings { jitter_us: 0, ..simulated.settings.clone() })?.centres.len();
        let sure = found
            .saturating_sub(((simulated.settings.jitter_us + recipe.bin_us / 2) / recipe.bin_us) as usize);
        ensure!(sure > 0, "the bench's segments give no step with this bin length, delay and trigger rule");
        simulated.steps = steps.map_or(sure, |steps| steps as usize);
        ensure!(
            simulated.steps <= sure,
            "the bench's segments have only {sure} steps; raise --frames for more"
        );
        Ok(simulated)
    }

    pub fn origin(settings: &Settings) -> Origin {
        Origin {
            simulated: true,
            bench: Some(settings.geometry.to_string()),
            medium: Some(settings.medium()),
            ..Origin::default()
        }
    }

    pub fn steps(&self) -> u32 {
        self.steps as u32
    }

    fn record(&self, index: usize, draw: u64, settings: &Settings) -> Result<Sample> {
        let seed = |purpose| mix_seeds(&[self.seed, index as u64, draw, purpose]);
        let (mut bench, mut bytes) =
            (Bench::new(settings, self.camera_seed.unwrap_or(seed(0)), seed(1))?, Vec::new());
        if !seed(2).is_multiple_of(FRESH_ONE_IN) {
            bench.record(&self.targets[seed(3) as usize % self.targets.len()], &mut bytes);
            bytes.clear();
        }
        let shown = bench.record(&self.targets[index], &mut bytes);
        let (mut pipeline, mut bins) = (
            Pipeline::new(Stream::new(Encoding::Evt2, settings.sensor), &self.recipe)?,
            Collector::default(),
        );
        pipeline.feed(&bytes, &mut bins);
        pipeline.finish(&mut bins);
        bins.ends_us.truncate(self.steps);
        bins.counts.truncate(bins.ends_us.len() * self.recipe.bin_len());

        let centre = |&end_us: &u64| shown.centre_at(end_us, settings.region, self.recipe.region);
        let centres = bins.ends_us.iter().map(centre).collect();
        Ok(Sample { counts: bins.counts, tile: self.targets[index].to_f32().to_vec(), centres })
    }
}

impl Samples for Simulated {
    fn count(&self) -> usize {
        self.targets.len()
    }

    fn varies(&self) -> bool {
        true
    }

    fn sample(&self, index: usize, draw: u64) -> Result<Sample, ModelError> {
        self.record(index, draw, &self.settings).map_err(|error| ModelError::Data(error.to_string()))
    }
}

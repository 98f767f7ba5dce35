//! Samples straight from the virtual bench, as the decoder and binning would make them of a camera's bytes.

use goldeye_events::{Bin, Encoding, Pipeline, Recipe, Sink, Stream};
use goldeye_model::{MAX_STEPS, Origin};
use goldeye_numerics::mix_seeds;
use goldeye_optics::{Bench, Geometry, Settings, Shown, Target};
use goldeye_train::TrainError;
use goldeye_train::data::{Sample, Samples, distorted};
use rand::prelude::*;

use crate::error::{Result, require};

/// Targets leave their mark in the pixels' references. Of this many samples, one is a camera's first, one its
/// second, and the rest are from far into a recording.
const FRESH_ONE_IN: u64 = 16;
/// At a shadow's faint rim, pixels creep from target to target until they no longer fire. Drift is sensitive to that, so
/// a sample's first draw, on which it is fitted and scored, follows this many targets.
const SETTLING_TARGETS: u64 = 64;

/// How far a rough camera is from the bench's.
const ROUGH_IMBALANCE: f64 = 0.15;
const ROUGH_REFRACTORY_US: u32 = 100;

/// What differs from one sample to the next.
#[derive(Clone, Copy, Debug, Default)]
pub struct Variety {
    /// Fixes all of it.
    pub seed: u64,
    /// The one camera, if each sample is not to have another.
    pub camera_seed: Option<u64>,
    /// Whether every third camera is rough.
    pub rough: bool,
    /// Whether every draw but the first is on a bench with random flaws.
    pub random_benches: bool,
    /// How strongly the target is turned and stretched in every draw but the first.
    pub distortion: f32,
}

pub struct Simulated {
    settings: Settings,
    targets: Vec<Target>,
    recipe: Recipe,
    steps: usize,
    variety: Variety,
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
        variety: Variety,
    ) -> Result<Self> {
        require!(
            Options,
            !targets.is_empty(),
            "all of the targets are demo digits, which the bench withholds from training"
        );
        recipe.check_sensor(settings.sensor)?;
        // This bench shows no markers. Its gate and its frames give the bins that they would.
        let gated = Recipe {
            trigger: Default::default(),
            delay_us: settings.lead_us,
            bin_us: settings.frame_us,
            ..recipe.clone()
        };
        let recipe = if recipe.trigger.segments.is_marked() { &gated } else { recipe };
        let mut simulated = Self { settings, targets, recipe: recipe.clone(), steps: usize::MAX, variety };
        // The falling edge may come early by the jitter.
        let found =
            simulated.record(0, 0, Settings { jitter_us: 0, ..simulated.settings.clone() })?.centres.len();
        let sure = found
            .saturating_sub(((simulated.settings.jitter_us + recipe.bin_us / 2) / recipe.bin_us) as usize);
        require!(
            Options,
            sure > 0,
            "the bench's segments give no step with this bin length, delay and trigger rule"
        );
        simulated.steps = steps.map_or(sure, |steps| steps as usize);
        require!(
            Options,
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

    /// Whether a bin is simply the events of a frame.
    fn is_plain(&self) -> bool {
        let Self { settings, recipe, .. } = self;
        let plain = Recipe::new(recipe.sensor, settings.region, recipe.grid, settings.frame_us);
        *recipe == Recipe { delay_us: settings.lead_us, calibration: recipe.calibration, ..plain }
            && settings.jitter_us == 0
    }

    /// The bench and the target of a sample.
    fn set_up(&self, index: usize, draw: u64, mut settings: Settings) -> Result<(Bench, Target)> {
        let Variety { seed, camera_seed, rough, random_benches, distortion } = self.variety;
        let seed = |purpose| mix_seeds(&[seed, index as u64, draw, purpose]);
        let mut rng = SmallRng::seed_from_u64(seed(4));
        if rough && rng.random_ratio(1, 3) {
            settings.imbalance =
                (settings.imbalance + rng.random_range(-ROUGH_IMBALANCE..=ROUGH_IMBALANCE)).clamp(-0.5, 0.5);
            settings.refractory_us += rng.random_range(0..=ROUGH_REFRACTORY_US);
        }
        if random_benches && draw > 0 {
            settings = settings.randomised(seed(6));
        }
        let mut bench = Bench::new(&settings, camera_seed.unwrap_or(seed(0)), seed(1))?;
        let place = seed(2) % FRESH_ONE_IN;
        let earlier = |before: u64| &self.targets[seed(3 + 8 * before) as usize % self.targets.len()];
        if place < 2 {
            (0..place).for_each(|before| bench.warm_up(earlier(before)));
        } else if draw == 0 && settings.geometry == Geometry::Reflection {
            (0..SETTLING_TARGETS).for_each(|before| bench.warm_up(earlier(before)));
        } else {
            // One target does not reach every pixel, and the marks of many add up to that of the whole tile.
            bench.warm_up(&Target::from_fn(|_, _| true));
        }
        let mut target = self.targets[index].clone();
        if draw > 0 && distortion > 0.0 {
            let tile = distorted(&target.to_f32(), distortion, settings.range_mm > 0.0, seed(5));
            let size = target.size();
            target = Target::from_levels(size, |x, y| tile[y * size + x]);
        }
        Ok((bench, target))
    }

    fn decode(&self, mut bench: Bench, target: &Target) -> Result<(Shown, Collector)> {
        let mut bytes = Vec::new();
        let shown = bench.record(target, &mut bytes).clone();
        let mut pipeline = Pipeline::new(Stream::new(Encoding::Evt2, self.settings.sensor), &self.recipe)?;
        let mut bins = Collector::default();
        pipeline.feed(&bytes, &mut bins);
        pipeline.finish(&mut bins);
        Ok((shown, bins))
    }

    fn tally(&self, bench: Bench, target: &Target) -> (Shown, Collector) {
        let (shown, counts) = bench.count(target, self.recipe.grid);
        let ends_us =
            (1..=shown.centres.len() as u64).map(|frames| shown.first_frame_us + frames * shown.frame_us);
        let bins = Collector { counts, ends_us: ends_us.collect() };
        (shown, bins)
    }

    fn record(&self, index: usize, draw: u64, settings: Settings) -> Result<Sample> {
        let (bench, target) = self.set_up(index, draw, settings)?;
        let (shown, mut bins) =
            if self.is_plain() { self.tally(bench, &target) } else { self.decode(bench, &target)? };
        bins.ends_us.truncate(self.steps);
        bins.counts.truncate(bins.ends_us.len() * self.recipe.bin_len());

        let centre = |&end_us: &u64| shown.centre_at(end_us, self.settings.region, self.recipe.region);
        let centres = bins.ends_us.iter().map(centre).collect();
        Ok(Sample { counts: bins.counts, tile: target.to_f32(), centres })
    }
}

impl Samples for Simulated {
    fn count(&self) -> usize {
        self.targets.len()
    }

    fn tile(&self, index: usize) -> Result<Vec<f32>, TrainError> {
        Ok(self.targets[index].to_f32())
    }

    fn varies(&self) -> bool {
        true
    }

    fn has_other_benches(&self) -> bool {
        self.variety.random_benches
    }

    fn has_one_camera(&self) -> bool {
        self.variety.camera_seed.is_some()
    }

    fn sample(&self, index: usize, draw: u64) -> Result<Sample, TrainError> {
        self.record(index, draw, self.settings.clone()).map_err(|error| TrainError::Data(error.to_string()))
    }
}

#[cfg(test)]
mod tests {
    use goldeye_events::{Region, Size};
    use goldeye_optics::Targets;

    use super::*;

    #[test]
    fn counting_gives_what_decoding_the_recording_does() {
        let odd = Region { x: 251, y: 170, width: 101, height: 90 };
        for (geometry, region, lead_us) in
            [(Geometry::Transmission, odd, 7000), (Geometry::Reflection, Settings::default().region, 0)]
        {
            let settings = Settings { region, lead_us, background_hz: 5.0, ..Settings::new(geometry) };
            let plain =
                Recipe::new(settings.sensor, region, Size { width: 23, height: 32 }, settings.frame_us);
            let recipe = Recipe { delay_us: lead_us, ..plain };
            let variety = Variety { rough: true, distortion: 1.0, ..Variety::default() };
            let simulated =
                Simulated::new(settings.clone(), Targets::demo()[..4].to_vec(), &recipe, None, variety)
                    .unwrap();
            for index in 0..4 {
                let set_up = || simulated.set_up(index, 1, settings.clone()).unwrap();
                let (bench, target) = set_up();
                let (twin, _) = set_up();
                assert!(simulated.is_plain());
                let counted = simulated.tally(bench, &target);
                let decoded = simulated.decode(twin, &target).unwrap();
                assert!(counted.1.counts == decoded.1.counts && counted.1.counts.iter().sum::<f32>() > 1e4);
                assert_eq!((counted.0, counted.1.ends_us), (decoded.0, decoded.1.ends_us));
            }
        }
    }
}

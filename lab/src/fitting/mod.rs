//! From labelled data to a trained model with its scores.
//!
//! [`fit`] does it all. A caller that keeps checkpoints, or is one of several ranks, drives a [`Plan`] itself.

mod exchange;
mod memory;
mod network;
mod outcome;

use goldeye_io::progress::Progress;
use goldeye_model::{Card, Model, Origin, TILE};
use goldeye_train::data::{Jittered, Samples, Storage};
use goldeye_train::{Alone, Job, Monitor, Ranks, Settings, SettingsChanges, TrainError, Trained};

pub use self::exchange::with_tensors;
pub use self::memory::check_memory;
pub use self::network::NetworkOptions;
pub use self::outcome::Fitted;
use crate::changes::RecipeChanges;
use crate::dataset::{DataOptions, Dataset, Purpose};
use crate::error::{Result, require};
use crate::progress_monitor::ProgressMonitor;

/// Labels that stay within this share of the region from its middle give a tracker nothing to learn.
const CENTRAL: f32 = 0.02;
const SURVEYED_SAMPLES: usize = 50;

#[derive(Clone, Debug)]
pub struct FitOptions<'a> {
    pub data: DataOptions,
    pub recipe: RecipeChanges,
    /// A model to fine-tune. It brings its own network.
    pub parent: Option<&'a Model>,
    pub network: NetworkOptions,
    pub settings: SettingsChanges,
    /// So many initialisations are trained, and the best is kept.
    pub runs: u64,
    /// How strongly simulated targets, and samples without positions, are turned and stretched to make more of them.
    pub jitter: f32,
    /// The width of the target's tile on the sensor, if not as the data or the parent says.
    pub tile_pixels: Option<f32>,
    /// Rounds the synapses to 16 bits.
    pub half: bool,
    /// Accepts a model that does not beat the mean image.
    pub allow_poor: bool,
    /// Notes for the weights file: on the medium, and on how the model was made.
    pub medium: Option<String>,
    pub command: String,
    pub storage: Storage,
}

impl Default for FitOptions<'_> {
    fn default() -> Self {
        Self {
            data: DataOptions::default(),
            recipe: RecipeChanges::default(),
            parent: None,
            network: NetworkOptions::default(),
            settings: SettingsChanges::default(),
            runs: 1,
            jitter: 1.0,
            tile_pixels: None,
            half: false,
            allow_poor: false,
            medium: None,
            command: String::new(),
            storage: Storage::default(),
        }
    }
}

/// Trains on rayon's pool, with no checkpoint.
pub fn fit(options: &FitOptions, progress: &dyn Progress) -> Result<Fitted> {
    let plan = Plan::new(options, progress)?;
    plan.check_memory(&Alone)?;
    let mut monitor = ProgressMonitor::new(progress);
    let runs = (0..options.runs).map(|run| plan.train(run, None, &Alone, &mut monitor));
    plan.choose(runs.collect::<Result<_, _>>()?)
}

/// The data, read and binned, with the card and the settings that suit it.
pub struct Plan<'a> {
    options: &'a FitOptions<'a>,
    samples: Box<dyn Samples>,
    pub card: Card,
    pub settings: Settings,
}

impl<'a> Plan<'a> {
    pub fn new(options: &'a FitOptions<'a>, progress: &dyn Progress) -> Result<Self> {
        let FitOptions { parent, jitter, runs, .. } = *options;
        require!(Options, (0.0..=4.0).contains(&jitter), "--jitter must be from 0 to 4, not {jitter}");
        require!(Options, runs > 0, "--runs must be 1 or more");
        require!(
            Options,
            parent.is_none() || options.network == NetworkOptions::default(),
            "a model that is fine-tuned keeps its network; leave out --preset and the widths"
        );
        let inherited = parent.map(Model::card);
        let threads = rayon::current_num_threads().min(goldeye_model::MAX_THREADS);
        let defaults = |network| Settings::new(network, threads, options.storage.clone());
        let (mut network, usual) = match inherited {
            Some(card) => (card.network.clone(), defaults(&card.network).fine_tuning()),
            None => (
                options.network.network()?,
                Settings::new(&options.network.preset()?, threads, options.storage.clone()),
            ),
        };
        let mut settings = options.settings.apply(usual.clone())?;

        let mut data = options.data.clone();
        data.variety.distortion = jitter;
        let mut source = data.open(inherited, Purpose::Training, progress)?;
        let recipe = source.recipe(&options.recipe, inherited, network.usual_grid(), progress)?;
        let usual_span = TILE as f32 / f32::from(recipe.region.width.min(64));
        let tile_span = source.tile_span(options.tile_pixels, inherited, &recipe).unwrap_or(usual_span);
        // Binning may take long, so a network that cannot be built is refused first.
        let tile = source.tile();
        Card { tile, ..Card::new(network.clone(), recipe.clone(), 1, tile_span, Origin::default()) }
            .check()?;
        let Dataset { samples, steps, has_positions, origin, .. } =
            data.load(source, &recipe, settings.seed, &settings.storage, progress)?;

        require!(
            Mismatch,
            parent.is_none() || has_positions || !network.tracks,
            "this model has a tracker, so the labels need positions"
        );
        if parent.is_none() && !(has_positions && leaves_the_middle(&*samples)?) {
            network = network.for_still_targets();
        }
        if !samples.varies() && (network.tracks || jitter == 0.0) {
            settings = options.settings.apply(usual.for_only(samples.count()))?;
        }
        let origin = Origin {
            simulated: origin.simulated && inherited.is_none_or(|card| card.origin.simulated),
            medium: options.medium.clone().or(origin.medium),
            command: options.command.clone(),
            parent: parent.map(|model| model.id().to_owned()),
            ..origin
        };
        let card = Card { tile, ..Card::new(network, recipe, steps, tile_span, origin) };
        Ok(Self { options, samples, card, settings })
    }

    /// Such as "pursuit on 400 recorded samples of 18 steps of 10000 us; region 0,0,128,128, grid 32x32, tile 28x28 in
    /// black and white".
    pub fn describe(&self) -> String {
        let Card { network, recipe, origin, steps, tile, .. } = &self.card;
        format!(
            "{} on {} {} samples of {steps} steps of {} us; region {}, grid {}, tile {tile}",
            network.name(),
            self.samples.count(),
            if origin.simulated { "simulated" } else { "recorded" },
            recipe.bin_us,
            recipe.region,
            recipe.grid
        )
    }

    /// Refuses a run whose gradients do not fit this machine.
    pub fn check_memory(&self, ranks: &dyn Ranks) -> Result<()> {
        let needed = self.job(&*self.samples, &self.settings, ranks).memory_bytes()?;
        check_memory(needed, self.settings.device, "--group, --threads, --steps or --grid")
    }

    /// Trains one of the runs, from the start or from the checkpoint that `monitor` was last given.
    pub fn train(
        &self,
        run: u64,
        resume: Option<&[u8]>,
        ranks: &dyn Ranks,
        monitor: &mut dyn Monitor,
    ) -> Result<Trained, TrainError> {
        let plain = &*self.samples;
        let jittered = Jittered::new(plain, &self.card, self.options.jitter, self.settings.seed);
        let needs_jitter = !self.card.network.tracks && self.options.jitter > 0.0 && !plain.varies();
        let settings = Settings { seed: self.settings.seed.wrapping_add(run), ..self.settings.clone() };
        Job { resume, ..self.job(if needs_jitter { &jittered } else { plain }, &settings, ranks) }
            .train(monitor)
    }

    /// Keeps the best of at least one run. Fails if it does not beat the mean image.
    pub fn choose(&self, runs: Vec<Trained>) -> Result<Fitted> {
        Fitted::best_of(runs, self.options)
    }

    fn job<'b>(&'b self, samples: &'b dyn Samples, settings: &'b Settings, ranks: &'b dyn Ranks) -> Job<'b> {
        Job { card: self.card.clone(), parent: self.options.parent, resume: None, samples, settings, ranks }
    }
}

fn leaves_the_middle(samples: &dyn Samples) -> Result<bool> {
    for index in (0..samples.count()).step_by(samples.count().div_ceil(SURVEYED_SAMPLES).max(1)) {
        if samples.sample(index, 0)?.centres.as_flattened().iter().any(|share| (share - 0.5).abs() > CENTRAL)
        {
            return Ok(true);
        }
    }
    Ok(false)
}

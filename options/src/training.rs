//! The options of `goldeye train`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::builder::PossibleValuesParser;
use goldeye_lab::Result;
use goldeye_lab::fitting::{FitOptions, NetworkOptions};
use goldeye_model::{Model, PRESETS};
use goldeye_train::{Device, Settings, SettingsChanges, Update};

use crate::data::DataArgs;
use crate::recipe::RecipeArgs;

/// All that decides what a model learns.
#[derive(Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub struct FitArgs {
    /// Train from N initialisations (the paper uses 5), report their mean and spread, and keep the best
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..=100))]
    runs: u64,
    /// How strongly simulated targets, and recorded samples without positions, are turned and stretched to make
    /// more of them; 0 is not at all
    #[arg(long, value_name = "STRENGTH", default_value_t = 1.0)]
    jitter: f32,
    /// The width of the target's tile on the sensor [default: as the data or the model says; otherwise 28 of every 64 pixels of the region, at least 28]
    #[arg(long, value_name = "PIXELS")]
    tile_pixels: Option<f32>,
    /// Store the synapses as 16-bit floats, which halves the file
    #[arg(long)]
    half: bool,
    /// Write the model even if it does not beat the mean image on the held-out targets
    #[arg(long)]
    allow_poor: bool,
    /// A note on the scattering medium, kept in the weights file
    #[arg(long, value_name = "TEXT")]
    medium: Option<String>,
    #[command(flatten)]
    pub data: DataArgs,
    #[command(flatten)]
    network: NetworkArgs,
    #[command(flatten)]
    settings: SettingsArgs,
    #[command(flatten)]
    recipe: RecipeArgs,
}

impl FitArgs {
    /// `command` is kept in the weights file, and samples that outgrow the memory in `folder`.
    pub fn options<'a>(
        &self,
        parent: Option<&'a Model>,
        command: String,
        folder: PathBuf,
    ) -> Result<FitOptions<'a>> {
        Ok(FitOptions {
            data: self.data.options(parent.map(Model::card))?,
            recipe: self.recipe.changes(),
            parent,
            network: self.network.options(),
            settings: self.settings.changes(),
            runs: self.runs,
            jitter: self.jitter,
            tile_pixels: self.tile_pixels,
            half: self.half,
            allow_poor: self.allow_poor,
            medium: self.medium.clone(),
            command,
            storage: self.data.storage(folder),
        })
    }
}

#[derive(Debug, clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Network")]
pub struct NetworkArgs {
    /// The kind of network [default: pursuit]
    #[arg(long, value_parser = PossibleValuesParser::new(PRESETS))]
    preset: Option<String>,
    /// Multiply the width of every layer
    #[arg(long, value_name = "FACTOR")]
    width: Option<f32>,
    /// The tracker's widths: six for the paper's network, up to eight for pursuit
    #[arg(long, value_name = "N,N,..", value_delimiter = ',')]
    tracker_widths: Vec<usize>,
    /// pursuit's decoder, or the four of the paper's reconstruction module and then the four of its refinement
    #[arg(long, value_name = "N,N,..", value_delimiter = ',')]
    image_widths: Vec<usize>,
    /// The principal components that pursuit's decoder takes
    #[arg(long, value_name = "N")]
    components: Option<usize>,
    /// The twin with ReLU in place of spiking neurons
    #[arg(long)]
    non_spiking: bool,
}

impl NetworkArgs {
    pub fn options(&self) -> NetworkOptions {
        NetworkOptions {
            preset: self.preset.clone(),
            width: self.width,
            tracker_widths: self.tracker_widths.clone(),
            image_widths: self.image_widths.clone(),
            components: self.components,
            non_spiking: self.non_spiking,
        }
    }
}

/// Those that `speckle train` has too.
#[derive(Debug, clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Optimisation")]
pub struct OptimiserArgs {
    /// Fixes the initial weights, the order of the samples, and the bench
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// Passes over the samples [default: 10 for pursuit, 50 for the paper's network; more for a small set]
    #[arg(long, value_name = "N")]
    epochs: Option<u64>,
    /// Samples for each update, over all threads and ranks [default: 128 for pursuit, otherwise 8]
    #[arg(long, value_name = "N")]
    batch: Option<usize>,
    /// Samples that one thread normalises together; it divides the batch [default: up to 64 for pursuit, 2 for
    /// paper, 4 for paper-small]
    #[arg(long, value_name = "N")]
    group: Option<usize>,
    /// The peak rate [default: 0.015 for pursuit, 0.001 for paper, 0.008 for paper-small; a twentieth of
    /// that with --model]
    #[arg(long, value_name = "RATE")]
    learning_rate: Option<f32>,
    /// How strongly weights are drawn to zero [default: 0.05 for pursuit, otherwise 0.01]
    #[arg(long, value_name = "RATE")]
    weight_decay: Option<f32>,
    /// Hold out the last N samples, and every other showing of their targets, to choose and judge the weights
    /// [default: a tenth of the targets, from 20 to 500; of a small set, a third]
    #[arg(long, value_name = "N")]
    validation: Option<usize>,
    /// cpu (goldeye's kernels), candle (candle's operations on the CPU), or cuda[:N] in a build with that feature
    #[arg(long, default_value = "cpu")]
    device: Device,
}

impl OptimiserArgs {
    pub fn changes(&self) -> SettingsChanges {
        let Self { seed, epochs, batch, group, learning_rate, weight_decay, validation, device } = *self;
        SettingsChanges {
            seed,
            epochs,
            batch,
            group,
            learning_rate,
            weight_decay,
            validation,
            device,
            ..SettingsChanges::default()
        }
    }

    pub fn apply(&self, base: Settings) -> Result<Settings> {
        Ok(self.changes().apply(base)?)
    }
}

#[derive(Debug, clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Optimisation")]
pub struct SettingsArgs {
    #[command(flatten)]
    pub optimiser: OptimiserArgs,
    /// Passes for the tracker, which learns first [default: as --epochs]
    #[arg(long, value_name = "N")]
    tracker_epochs: Option<u64>,
    /// Passes for the first of the paper's two image modules alone, on the first six bins of each sample,
    /// before --epochs; each takes a sixth of the time [default: none]
    #[arg(long, value_name = "N")]
    coarse_epochs: Option<u64>,
    /// adamw, which the paper uses, or muon, with which its network learns more from each sample
    #[arg(long, value_name = "NAME", default_value = "adamw")]
    update: Update,
    /// Add this times the mean firing rate to the loss [default: 0]
    #[arg(long, value_name = "WEIGHT")]
    rate_penalty: Option<f32>,
    /// The weight of SSIM in the image loss, beside BCE's 1 [default: 1]
    #[arg(long, value_name = "WEIGHT")]
    ssim_weight: Option<f32>,
    /// The weight of IoU in the image loss [default: 0.25 for pursuit, otherwise 1]
    #[arg(long, value_name = "WEIGHT")]
    iou_weight: Option<f32>,
    /// How many simulated or jittered samples pursuit makes of each target [default: enough for 60,000]
    #[arg(long, value_name = "N")]
    draws: Option<u64>,
    /// The model will only ever see these targets: hold out other showings of them, which is no test of new ones
    #[arg(long)]
    known_targets: bool,
    /// Leave --model as it is, and only learn how far to trust its images on this bench
    #[arg(long, requires = "model")]
    trust_only: bool,
}

impl SettingsArgs {
    pub fn changes(&self) -> SettingsChanges {
        let Self { tracker_epochs, rate_penalty, ssim_weight, iou_weight, draws, known_targets, .. } = *self;
        SettingsChanges {
            tracker_epochs,
            coarse_epochs: self.coarse_epochs,
            update: self.update,
            rate_penalty,
            ssim_weight,
            iou_weight,
            draws,
            known_targets,
            trust_only: self.trust_only,
            ..self.optimiser.changes()
        }
    }
}

/// The command line without folders, which are nobody else's business, and without what cannot change the result.
pub fn command_line(mut given: impl Iterator<Item = OsString>) -> String {
    let mut words = vec!["goldeye".to_owned()];
    while let Some(word) = given.next() {
        let word = word.to_string_lossy();
        let (option, value) = word
            .split_once('=')
            .filter(|_| word.starts_with("--"))
            .map_or((&*word, None), |(option, value)| (option, Some(value)));
        match option {
            "--resume" | "--force" | "--allow-poor" => {}
            "--out" | "-o" | "--threads" | "--memory-mib" | "--medium" => {
                drop(value.is_none().then(|| given.next()))
            }
            _ => words.extend([Some(option), value].into_iter().flatten().map(|text| {
                Path::new(text)
                    .file_name()
                    .map_or(text.to_owned(), |name| name.to_string_lossy().into_owned())
            })),
        }
    }
    words.join(" ")
}

//! The choices of a training run.

use std::str::FromStr;

use goldeye_model::net::{Architecture, Module, Network, Paper};
use goldeye_model::{MAX_THREADS, ModelError, Result, require};
use serde::Serialize;

use crate::backend::{Backend, CandleBackend, CpuBackend};
use crate::data::Storage;
use crate::optimiser::Update;
use crate::schedule::Schedule;

const MAX_BATCH: usize = 65_536;
const MAX_EPOCHS: u64 = 100_000;
const LEAST_BATCHES: u64 = 300;
const FINE_TUNING_SLOWER: f32 = 20.0;
const MAX_DRAWS: u64 = 10_000;

/// What computes the gradients.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub enum Device {
    /// Our own kernels.
    #[default]
    Cpu,
    /// candle's operations, on the CPU.
    Candle,
    /// candle's operations, on the GPU with this number.
    Cuda(usize),
}

impl FromStr for Device {
    type Err = ModelError;

    fn from_str(text: &str) -> Result<Self> {
        let device = match text {
            "cpu" => Some(Self::Cpu),
            "candle" => Some(Self::Candle),
            "cuda" => Some(Self::Cuda(0)),
            _ => text.strip_prefix("cuda:").and_then(|number| number.parse().ok()).map(Self::Cuda),
        };
        let device =
            device.ok_or_else(|| ModelError::Settings("choose cpu, candle, cuda or cuda:N".into()))?;
        require!(
            cfg!(feature = "cuda") || !matches!(device, Self::Cuda(_)),
            "this build has no GPU support; build with `--features cuda`"
        );
        Ok(device)
    }
}

impl Device {
    pub fn backends(self, modules: &[Module]) -> Result<Vec<Box<dyn Backend>>> {
        let candle = match self {
            Self::Cpu => {
                return Ok(modules.iter().map(|module| Box::new(CpuBackend::new(module)) as _).collect());
            }
            Self::Candle => candle_core::Device::Cpu,
            Self::Cuda(number) => candle_core::Device::new_cuda(number)?,
        };
        Ok(modules.iter().map(|module| Box::new(CandleBackend::new(module, &candle)) as _).collect())
    }
}

/// Those that are serialised decide the result, and a run resumes only with the same.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Settings {
    /// Of the initial weights and the order of the samples.
    pub seed: u64,
    pub epochs: u64,
    /// The tracker is cheap, and may have more.
    pub tracker_epochs: Option<u64>,
    /// For the first of `paper`'s image modules alone, on the first bins of each sample, before `epochs`.
    pub coarse_epochs: Option<u64>,
    /// Samples for each update, over all threads and ranks.
    pub batch: usize,
    /// Samples that are normalised together. A group is one thread's work, so the result does not depend on
    /// the number of threads or ranks.
    pub group: usize,
    /// The highest that the schedule reaches.
    pub learning_rate: f32,
    #[serde(skip_serializing_if = "Schedule::is_cosine")]
    pub schedule: Schedule,
    #[serde(skip_serializing_if = "Update::is_adam_w")]
    pub update: Update,
    pub weight_decay: f32,
    /// Multiplies each module's mean firing rate in the loss.
    pub rate_penalty: f32,
    pub ssim_weight: f32,
    pub iou_weight: f32,
    /// How many samples are [held out](crate::HoldOut) to choose the best weights, if not the usual number of targets.
    pub validation: Option<usize>,
    /// Holds out other showings of the training targets, for a model that will see no others.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub known_targets: bool,
    /// Leaves the parent as it is, and only learns how far to trust its images on this bench.
    #[serde(skip)]
    pub trust_only: bool,
    /// `pursuit` keeps this many draws of each varying sample. By default enough to make 60,000.
    pub draws: Option<u64>,
    pub device: Device,
    #[serde(skip)]
    pub threads: usize,
    #[serde(skip)]
    pub storage: Storage,
}

impl Settings {
    /// The defaults for a network: those of the preset that it is most like.
    pub fn new(network: &Network, threads: usize, storage: Storage) -> Self {
        let plain = Self { ssim_weight: 1.0, ..Self::plain(threads, storage) };
        match &network.architecture {
            Architecture::Pursuit(_) => Self {
                epochs: 10,
                batch: 128,
                group: 64,
                learning_rate: 1.5e-2,
                weight_decay: 0.05,
                iou_weight: 0.25,
                ..plain
            },
            Architecture::Paper(paper) => {
                let full = Self {
                    epochs: 50,
                    batch: 8,
                    group: 2,
                    learning_rate: 1e-3,
                    weight_decay: 0.01,
                    iou_weight: 1.0,
                    ..plain
                };
                // Half of the paper's widths is as far from them as from `paper-small`'s quarter.
                let width = |paper: &Paper| paper.coarse.iter().chain(&paper.refine).sum::<usize>();
                let is_small = 2 * width(paper) <= width(&Paper::default());
                if is_small { Self { group: 4, learning_rate: 8e-3, ..full } } else { full }
            }
        }
    }

    /// The defaults for going on from a trained model, which a high rate would make forget.
    pub fn fine_tuning(self) -> Self {
        Self { learning_rate: self.learning_rate / FINE_TUNING_SLOWER, ..self }
    }

    /// The defaults for a set that is the same in every epoch. A small one needs more of them.
    pub fn for_only(self, samples: usize) -> Self {
        Self {
            epochs: self.epochs.max(LEAST_BATCHES * self.batch as u64 / samples.max(self.batch) as u64),
            ..self
        }
    }

    /// Adam on the bare loss, for each kind of network to adjust.
    pub fn plain(threads: usize, storage: Storage) -> Self {
        Self {
            seed: 0,
            epochs: 1,
            tracker_epochs: None,
            coarse_epochs: None,
            batch: 1,
            group: 1,
            learning_rate: 1e-3,
            schedule: Schedule::Cosine,
            update: Update::AdamW,
            weight_decay: 0.0,
            rate_penalty: 0.0,
            ssim_weight: 0.0,
            iou_weight: 0.0,
            validation: None,
            known_targets: false,
            trust_only: false,
            draws: None,
            device: Device::Cpu,
            threads,
            storage,
        }
    }

    /// How many of `count` samples are held out.
    pub fn held_out(&self, count: usize) -> Result<usize> {
        let held_out = self.validation.unwrap_or((count / 10).clamp(1, 500));
        if count <= held_out {
            return Err(ModelError::Settings(format!(
                "{count} samples are too few: validation takes {held_out}, and training needs the rest"
            )));
        }
        Ok(held_out)
    }

    pub fn check(&self) -> Result<()> {
        let Self { epochs, batch, group, threads, learning_rate, .. } = *self;
        for epochs in [Some(epochs), self.tracker_epochs, self.coarse_epochs].into_iter().flatten() {
            require!(
                (1..=MAX_EPOCHS).contains(&epochs),
                "epochs must be from 1 to {MAX_EPOCHS}, not {epochs}"
            );
        }
        require!((1..=MAX_BATCH).contains(&batch), "the batch must be from 1 to {MAX_BATCH}, not {batch}");
        require!(
            group > 0 && batch.is_multiple_of(group),
            "the batch ({batch}) must be a multiple of the group ({group})"
        );
        require!(
            (1..=MAX_THREADS).contains(&threads),
            "threads must be from 1 to {MAX_THREADS}, not {threads}"
        );
        require!(
            self.draws.is_none_or(|draws| (1..=MAX_DRAWS).contains(&draws)),
            "draws must be from 1 to {MAX_DRAWS}"
        );
        require!(self.validation != Some(0), "validation needs at least one sample");
        require!(
            learning_rate > 0.0 && learning_rate.is_finite(),
            "the learning rate must be above 0, not {learning_rate}"
        );
        let weights = [
            ("weight decay", self.weight_decay),
            ("rate penalty", self.rate_penalty),
            ("SSIM weight", self.ssim_weight),
            ("IoU weight", self.iou_weight),
        ];
        for (name, value) in weights {
            require!(value >= 0.0 && value.is_finite(), "the {name} must be 0 or more, not {value}");
        }
        Ok(())
    }
}

/// What a user says of the settings. Each field that is left out keeps the value of some defaults.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SettingsChanges {
    pub seed: u64,
    pub epochs: Option<u64>,
    pub tracker_epochs: Option<u64>,
    pub coarse_epochs: Option<u64>,
    pub batch: Option<usize>,
    pub group: Option<usize>,
    pub learning_rate: Option<f32>,
    pub update: Update,
    pub weight_decay: Option<f32>,
    pub rate_penalty: Option<f32>,
    pub ssim_weight: Option<f32>,
    pub iou_weight: Option<f32>,
    pub validation: Option<usize>,
    pub known_targets: bool,
    pub trust_only: bool,
    pub draws: Option<u64>,
    pub device: Device,
}

impl SettingsChanges {
    /// Changes `base`, and checks the result.
    pub fn apply(&self, base: Settings) -> Result<Settings> {
        let batch = self.batch.unwrap_or(base.batch);
        // Two groups at least, so that two threads or ranks have work.
        let fitting =
            (1..=base.group.min(batch / 2)).rfind(|&group| batch.is_multiple_of(group)).unwrap_or(1);
        let settings = Settings {
            seed: self.seed,
            epochs: self.epochs.unwrap_or(base.epochs),
            tracker_epochs: self.tracker_epochs.or(base.tracker_epochs),
            coarse_epochs: self.coarse_epochs,
            batch,
            group: self.group.unwrap_or(fitting),
            learning_rate: self.learning_rate.unwrap_or(base.learning_rate),
            update: self.update,
            weight_decay: self.weight_decay.unwrap_or(base.weight_decay),
            rate_penalty: self.rate_penalty.unwrap_or(base.rate_penalty),
            ssim_weight: self.ssim_weight.unwrap_or(base.ssim_weight),
            iou_weight: self.iou_weight.unwrap_or(base.iou_weight),
            validation: self.validation,
            known_targets: self.known_targets,
            trust_only: self.trust_only,
            draws: self.draws.or(base.draws),
            device: self.device,
            ..base
        };
        settings.check()?;
        Ok(settings)
    }
}

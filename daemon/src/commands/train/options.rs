//! The options of `goldeye train` that shape the network and the optimisation.

use anyhow::Result;
use clap::builder::PossibleValuesParser;
use goldeye_model::{Architecture, Network, PRESETS};
use goldeye_train::{Device, Settings};

#[derive(Debug, clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Network")]
pub struct NetworkArgs {
    /// [default: pursuit]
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

fn replace(name: &str, widths: &mut [usize], given: &[usize]) -> Result<()> {
    if !given.is_empty() {
        anyhow::ensure!(
            given.len() == widths.len(),
            "{name} takes {} widths for this network, not {}",
            widths.len(),
            given.len()
        );
        widths.copy_from_slice(given);
    }
    Ok(())
}

impl NetworkArgs {
    pub fn network(&self, usual_preset: &str) -> Result<Network> {
        let mut network = Network::preset(self.preset.as_deref().unwrap_or(usual_preset))?;
        network.spiking = !self.non_spiking;
        match &mut network.architecture {
            Architecture::Pursuit(pursuit) => {
                for (widths, given) in
                    [(&mut pursuit.tracker, &self.tracker_widths), (&mut pursuit.decoder, &self.image_widths)]
                {
                    if !given.is_empty() {
                        widths.clone_from(given);
                    }
                }
                pursuit.components = self.components.unwrap_or(pursuit.components);
            }
            Architecture::Paper(paper) => {
                anyhow::ensure!(self.components.is_none(), "--components applies only to pursuit");
                replace("--tracker-widths", &mut paper.tracker, &self.tracker_widths)?;
                let mut both = [paper.coarse, paper.refine];
                replace("--image-widths", both.as_flattened_mut(), &self.image_widths)?;
                [paper.coarse, paper.refine] = both;
            }
        }
        if let Some(factor) = self.width {
            anyhow::ensure!(factor > 0.0 && factor.is_finite(), "--width must be above 0, not {factor}");
            network.widen(factor);
        }
        Ok(network)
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
    /// AdamW's peak rate [default: 0.015 for pursuit, 0.001 for paper, 0.008 for paper-small; a twentieth of
    /// that with --model]
    #[arg(long, value_name = "RATE")]
    learning_rate: Option<f32>,
    /// [default: 0.05 for pursuit, otherwise 0.01]
    #[arg(long, value_name = "RATE")]
    weight_decay: Option<f32>,
    /// Hold out the last N samples to choose the best weights [default: a tenth, up to 500]
    #[arg(long, value_name = "N")]
    validation: Option<usize>,
    /// cpu (goldeye's kernels), candle (candle's operations on the CPU), or cuda[:N] in a build with that feature
    #[arg(long, default_value = "cpu")]
    device: Device,
}

impl OptimiserArgs {
    pub fn apply(&self, base: Settings) -> Result<Settings> {
        let batch = self.batch.unwrap_or(base.batch);
        // Two groups at least, so that two threads or ranks have work.
        let fitting =
            (1..=base.group.min(batch / 2)).rfind(|&group| batch.is_multiple_of(group)).unwrap_or(1);
        let settings = Settings {
            seed: self.seed,
            epochs: self.epochs.unwrap_or(base.epochs),
            batch,
            group: self.group.unwrap_or(fitting),
            learning_rate: self.learning_rate.unwrap_or(base.learning_rate),
            weight_decay: self.weight_decay.unwrap_or(base.weight_decay),
            validation: self.validation,
            device: self.device,
            ..base
        };
        settings.check()?;
        Ok(settings)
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
}

impl SettingsArgs {
    pub fn apply(&self, base: Settings) -> Result<Settings> {
        self.optimiser.apply(Settings {
            tracker_epochs: self.tracker_epochs,
            rate_penalty: self.rate_penalty.unwrap_or(base.rate_penalty),
            ssim_weight: self.ssim_weight.unwrap_or(base.ssim_weight),
            iou_weight: self.iou_weight.unwrap_or(base.iou_weight),
            draws: self.draws,
            ..base
        })
    }
}

//! How the learning rate changes over a stage, and when the stage ends.

use std::str::FromStr;

use goldeye_model::{ModelError, Result};
use serde::{Deserialize, Serialize};

const WARM_UP_SHARE: f32 = 0.03;
const VALIDATIONS_PER_STAGE: u64 = 10;
/// Epochs without a better validation before the rate is cut, and before the stage ends.
const CUT_AFTER: u32 = 5;
const STOP_AFTER: u32 = 10;
const CUT: f32 = 0.1;
const MAX_CUTS: u32 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Schedule {
    /// A short warm-up, then a cosine decay to zero. It validates ten times.
    Cosine,
    /// A steady rate, divided by 10 after 5 flat epochs, twice at most. It validates after each epoch, and stops
    /// after 10 flat ones.
    Plateau,
}

/// What `Schedule::Plateau` remembers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Flat {
    /// Since the best validation.
    epochs: u32,
    cuts: u32,
}

impl Flat {
    pub fn is_fresh(&self) -> bool {
        *self == Self::default()
    }
}

impl FromStr for Schedule {
    type Err = ModelError;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "cosine" => Ok(Self::Cosine),
            "plateau" => Ok(Self::Plateau),
            _ => Err(ModelError::Settings("choose cosine or plateau".into())),
        }
    }
}

impl Schedule {
    pub(crate) fn is_cosine(&self) -> bool {
        *self == Self::Cosine
    }

    /// The rate for batch `done + 1` of `total`, or none if the stage is over.
    pub(crate) fn rate(self, peak: f32, (done, total): (u64, u64), flat: Flat) -> Option<f32> {
        let progress = (done as f32 + 0.5) / total as f32;
        match self {
            Self::Cosine => Some(
                peak * (progress / WARM_UP_SHARE).min(1.0)
                    * 0.5
                    * (1.0 + (std::f32::consts::PI * progress).cos()),
            ),
            Self::Plateau => (flat.epochs < STOP_AFTER).then(|| peak * CUT.powi(flat.cuts as i32)),
        }
    }

    /// In batches.
    pub(crate) fn validation_interval(self, per_epoch: u64, total: u64) -> u64 {
        if self.is_cosine() { total.div_ceil(VALIDATIONS_PER_STAGE) } else { per_epoch }
    }

    /// Takes the outcome of a validation.
    pub(crate) fn note(self, flat: Flat, is_best: bool) -> Flat {
        let epochs = if is_best || self.is_cosine() { 0 } else { flat.epochs + 1 };
        Flat { epochs, cuts: (flat.cuts + u32::from(epochs == CUT_AFTER)).min(MAX_CUTS) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn five_flat_epochs_cut_the_rate_twice_at_most_and_ten_end_the_stage() {
        let mut flat = Flat::default();
        let mut rates = vec![];
        while let Some(rate) = Schedule::Plateau.rate(2e-4, (0, 1), flat) {
            flat = Schedule::Plateau.note(flat, [0, 4, 11, 18].contains(&rates.len()));
            rates.push((rate * 1e6).round());
        }
        assert_eq!(rates, [vec![200.0; 10], vec![20.0; 7], vec![2.0; 12]].concat());
    }
}

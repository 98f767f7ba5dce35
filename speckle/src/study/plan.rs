//! What a study does, and what it has found so far.

use std::fmt;

use serde::{Deserialize, Serialize};

use goldeye_lab::Result;

use crate::waves::Setup;
use crate::waves::correlation::Correlation;

pub const VERSION: u32 = 1;

/// Where on the diffuser a network learns. Both are tested at shifts from the first region.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Test {
    #[serde(rename = "I")]
    One,
    #[serde(rename = "II")]
    Two,
}

impl Test {
    pub const BOTH: [Self; 2] = [Self::One, Self::Two];

    pub fn regions(self) -> usize {
        match self {
            Self::One => 1,
            Self::Two => 5,
        }
    }

    pub fn numeral(self) -> &'static str {
        match self {
            Self::One => "I",
            Self::Two => "II",
        }
    }
}

impl fmt::Display for Test {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Test {}", self.numeral())
    }
}

/// All that decides a study's results.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub preset: String,
    pub pairs: usize,
    pub epochs: u64,
    pub training_targets: usize,
    pub test_targets: usize,
    /// Of the targets' pixels.
    pub targets_digest: String,
    pub shifts_um: Vec<f64>,
    /// A bench for each ballistic fraction, in rising order.
    pub fractions: Vec<Setup>,
    /// A bench for each distance to the camera, in rising order.
    pub distances: Vec<Setup>,
}

impl Plan {
    /// Each bench once, even if both sweeps have it.
    pub fn benches(&self) -> impl Iterator<Item = &Setup> {
        self.fractions.iter().chain(self.distances.iter().filter(|bench| !self.fractions.contains(bench)))
    }

    /// The first setting that differs, in words.
    pub(super) fn difference(&self, saved: &Self) -> Result<Option<String>> {
        let [ours, saved] = [serde_json::to_string_pretty(self)?, serde_json::to_string_pretty(saved)?];
        let mut lines =
            ours.lines().zip(saved.lines()).map(|(a, b)| [a, b].map(|line| line.trim_matches([' ', ','])));
        let Some([now, then]) = lines.find(|[now, then]| now != then) else { return Ok(None) };
        Ok(Some(match now.contains(':') && then.contains(':') {
            true => format!("it has {then}, not {now}"),
            false => "it has other shifts, fractions or distances".into(),
        }))
    }
}

/// The mean scores of the test targets at one shift.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scores {
    pub pcc: f64,
    /// The standard error of that mean.
    pub pcc_error: f64,
    pub ssim: f64,
    pub mse: f64,
    /// Of ridge regression on the same pairs. A trial from before there was one has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub linear_pcc: Option<f64>,
    /// The first test target as it was reconstructed, from 0 to 255.
    pub example: Vec<u8>,
}

/// One network, tested at each shift.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trial {
    pub bench: Setup,
    pub test: Test,
    pub scores: Vec<Scores>,
    pub seconds: f64,
}

/// `study.json`, from which a study goes on.
#[derive(Debug, Serialize, Deserialize)]
pub struct Study {
    pub version: u32,
    pub simulated: bool,
    pub plan: Plan,
    /// What the mean of the training targets scores: the level of a network that sees nothing.
    pub mean_image_pcc: f64,
    pub trials: Vec<Trial>,
    /// A point source through each bench.
    pub curves: Vec<(Setup, Correlation)>,
}

impl Study {
    pub fn trial(&self, bench: &Setup, test: Test) -> Option<&Trial> {
        self.trials.iter().find(|trial| trial.bench == *bench && trial.test == test)
    }

    pub fn curve(&self, bench: &Setup) -> Option<&Correlation> {
        self.curves.iter().find(|(other, _)| other == bench).map(|(_, curve)| curve)
    }
}

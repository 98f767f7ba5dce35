//! A bench that training has measured, and how the front end corrects by it.
//!
//! On a real bench a blob changes as it moves, so frames cannot simply be averaged. With a linear estimate of the
//! target, the bench's [`Light`] says how each frame *departs* from the blob in an even beam, and that is taken away.
//! The decoder is then shown the estimate under the light that it was trained with.

mod correction;
mod light;
mod reader;
mod render;
mod response;

use serde::{Deserialize, Serialize};
use serde_json::json;

pub(super) use self::correction::Correction;
pub use self::light::{Blur, Field, Lens, Light, MAX_HARMONICS, Series, level_of, light_of};
pub use self::reader::{Reader, Reading};
pub use self::render::{Canvas, Renderer};
pub(super) use self::response::Activity;
pub use self::response::MeasuredResponse;
use super::offset::{Linear, Offset};
use super::tuning::check_numbers;
use crate::error::{Result, require};

/// No number of a bench is larger.
const LIMIT: f64 = 1e6;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MeasuredBench {
    pub light: Light,
    pub response: MeasuredResponse,
    pub labels: LabelMap,
    pub misfit: Misfit,
    /// Whether the front end corrects by it. If not, training found that it does better without.
    pub is_used: bool,
}

/// From where the labels put a target to where it is: `linear * offset + shift`. Tracks are given as the labels were.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LabelMap {
    pub linear: Linear,
    pub shift: Offset,
}

impl LabelMap {
    pub const IDENTITY: Self = Self { linear: Linear::IDENTITY, shift: Offset { x: 0.0, y: 0.0 } };

    pub fn place(&self, labelled: Offset) -> Offset {
        self.linear * labelled + self.shift
    }

    pub fn label(&self, place: Offset) -> Offset {
        self.linear.inverse() * (place - self.shift)
    }
}

/// What the fit leaves of the levels, as shares of their standard deviation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Misfit {
    /// In single cells, where it is mostly the pixels' noise.
    pub cells: f32,
    /// The part that neighbouring cells share, which is no noise of theirs.
    pub smooth: f32,
}

impl Misfit {
    /// More than this of a smooth misfit is something that the model does not have.
    const POOR: f32 = 0.15;

    pub fn is_poor(&self) -> bool {
        self.smooth > Self::POOR
    }
}

impl MeasuredBench {
    pub fn check(&self, tracks: bool) -> Result<()> {
        check_numbers("bench", &json!(self), &(-LIMIT..=LIMIT))?;
        let MeasuredResponse { peak, factors } = &self.response;
        require!(peak.abs() >= 1e-6, "the bench's peak level must not be 0");
        require!(
            !tracks || factors.len() == MeasuredResponse::MOVING_FACTORS,
            "the pixels' response takes {} factors",
            MeasuredResponse::MOVING_FACTORS
        );
        require!(
            (0.01..=100.0).contains(&self.labels.linear.scale()),
            "the labels' scale must be from 0.01 to 100"
        );
        self.light.check()
    }
}

/// Checks the light that a decoder was trained with.
pub(crate) fn check_light(light: &Light) -> Result<()> {
    check_numbers("decoder_light", &json!(light), &(-LIMIT..=LIMIT))?;
    light.check()
}

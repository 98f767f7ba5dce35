//! The front end's constants. They are stored with the weights, so new defaults leave a trained model as it was.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::fixed_pattern::Priors;
use super::free_run::FreeRunTuning;
use super::pixels::PixelTuning;
use super::registration::RegistrationTuning;
use super::static_estimator::StillTuning;
use super::verdict::VerdictTuning;
use crate::error::{Result, require};

/// No constant is larger.
const LIMIT: f64 = 1e6;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tuning {
    pub pixels: PixelTuning,
    pub fixed_pattern: Priors,
    pub registration: RegistrationTuning,
    pub free_run: FreeRunTuning,
    pub still: StillTuning,
    pub verdict: VerdictTuning,
}

impl Tuning {
    /// The defaults, for targets that move if the network `tracks`.
    pub fn new(tracks: bool) -> Self {
        Self {
            pixels: PixelTuning::default(),
            fixed_pattern: Priors::UNKNOWN_CAMERA,
            registration: RegistrationTuning::default(),
            free_run: FreeRunTuning::default(),
            still: StillTuning::default(),
            verdict: VerdictTuning::new(tracks),
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        check_numbers("front_end", &json!(self), &(0.0..=LIMIT))?;
        let Priors { gain, mismatch, offset } = self.fixed_pattern;
        let divisors = [
            gain,
            mismatch,
            offset,
            self.free_run.free_offset,
            self.pixels.few_events,
            self.pixels.noise_events,
        ];
        require!(divisors.iter().all(|&value| value >= 1e-6), "the front end's priors must be above 0");
        Ok(())
    }
}

/// Refuses any number out of the range, by its path in the JSON.
pub(crate) fn check_numbers(name: &str, value: &Value, range: &RangeInclusive<f64>) -> Result<()> {
    match value {
        Value::Object(fields) => fields
            .iter()
            .try_for_each(|(field, value)| check_numbers(&format!("{name}.{field}"), value, range)),
        Value::Array(values) => values.iter().try_for_each(|value| check_numbers(name, value, range)),
        Value::Bool(_) => Ok(()),
        _ => {
            let is_in_range = value.as_f64().is_some_and(|number| range.contains(&number));
            require!(is_in_range, "{name} must be from {} to {}, not {value}", range.start(), range.end());
            Ok(())
        }
    }
}

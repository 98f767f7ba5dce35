//! The scale of the counts, and the contrast at which a target counts as present.

use goldeye_model::Card;
use goldeye_model::front_end::Integrator;
use goldeye_model::net::Shape;
use rayon::prelude::*;

use crate::data::Samples;
use crate::error::{Result, TrainError};
use goldeye_numerics::quantile;

const SURVEYED_SAMPLES: usize = 200;
/// A target counts as present down to this share of a faint training step's contrast.
const PRESENCE_SHARE: f32 = 0.4;
/// Sets the card's input scale and presence contrast from the first `count` samples.
pub(crate) fn fit(card: &mut Card, input: Shape, samples: &dyn Samples, count: usize) -> Result<()> {
    let survey = (0..count).into_par_iter().step_by(count.div_ceil(SURVEYED_SAMPLES)).map(|index| {
        let mut integrator = Integrator::new(input.pixels());
        let mut peak = 0.0_f32;
        let mut contrasts = vec![];
        for bin in samples.sample(index, 0)?.counts.chunks_exact(input.len()) {
            integrator.step(bin);
            peak =
                peak.max(quantile(integrator.level().iter().map(|level| level.abs()), 0.99).unwrap_or(0.0));
            contrasts.push(integrator.contrast());
        }
        Ok((peak, contrasts))
    });
    let (peaks, contrasts): (Vec<f32>, Vec<Vec<f32>>) = survey.collect::<Result<_>>()?;
    let contrasts = contrasts.concat();
    if quantile(contrasts.clone(), 0.9).unwrap_or(0.0) == 0.0 {
        return Err(TrainError::Data(format!(
            "the segments have next to no events in the region {}; check --region",
            card.recipe.region
        )));
    }
    card.input_scale = quantile(peaks, 0.5).unwrap_or(0.0).max(1.0).recip();
    card.presence_contrast = PRESENCE_SHARE * card.input_scale * quantile(contrasts, 0.2).unwrap_or(0.0);
    Ok(())
}

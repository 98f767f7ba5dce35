//! The work of training without a data set, for benchmarks.

use super::Stage;
use super::crew::{Alone, Crew};
use super::learner::{Example, Learner};
use super::optimiser::Optimiser;
use super::settings::Settings;
use crate::data::Sample;
use crate::error::Result;
use crate::weights::Model;

/// Low enough that the firing rates stay as they were set.
const REHEARSAL_RATE: f32 = 1e-5;

/// Trains on one sample over and over, just as `Job::train` would, for as long as `go_on` says so after a batch.
/// A dense module's input is taken from the sample's counts.
pub fn rehearse(
    model: &Model,
    sample: &Sample,
    settings: &Settings,
    go_on: &mut dyn FnMut() -> bool,
) -> Result<()> {
    settings.check()?;
    let (blueprint, steps) = (&model.blueprint, model.card.steps as usize);
    let mut optimiser = Optimiser::new(model.weights.clone());
    let mut crew = Crew::new(blueprint, settings, &Alone, || Learner::new(blueprint, steps, settings))?;
    for done in 0.. {
        for &stage in Stage::all(blueprint) {
            let modules = stage.modules(blueprint);
            let len = steps * blueprint.modules[modules.start].input.len();
            let supply = |place: usize| {
                let input = sample
                    .counts
                    .iter()
                    .cycle()
                    .skip(2 * place)
                    .take(len)
                    .map(|count| count * model.card.input_scale)
                    .collect();
                Ok(Example {
                    input,
                    tile: sample.tile.clone(),
                    centres: sample.centres.clone(),
                    early_step: Some(place % steps),
                })
            };
            crew.learn(&mut optimiser, stage, &supply, (done, REHEARSAL_RATE))?;
        }
        if !go_on() {
            break;
        }
    }
    Ok(())
}

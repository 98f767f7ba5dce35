//! The work of training without a data set, for benchmarks.

use super::Stage;
use super::crew::{Alone, Crew};
use super::learner::Example;
use super::optimiser::Optimiser;
use super::settings::Settings;
use crate::data::Sample;
use crate::error::Result;
use crate::weights::Model;

/// Trains on one sample over and over, just as `Job::train` would, for as long as `go_on` says so after a batch.
/// A dense module's input is taken from the sample's counts.
pub fn rehearse(
    model: &Model,
    sample: &Sample,
    settings: &Settings,
    mut go_on: impl FnMut() -> bool,
) -> Result<()> {
    settings.check()?;
    let (blueprint, steps) = (&model.blueprint, model.card.steps as usize);
    let mut optimiser = Optimiser::new(model.weights.clone());
    let mut crew = Crew::new(blueprint, steps, settings, &Alone)?;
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
                    early_step: place % steps,
                })
            };
            crew.run(&optimiser.weights, stage, settings.batch, &supply, true)?;
            for module in &blueprint.modules[modules] {
                optimiser.update(
                    &blueprint.layout,
                    &module.slot,
                    crew.gradient(),
                    settings,
                    (done, done + 10_000),
                );
            }
        }
        if !go_on() {
            break;
        }
    }
    Ok(())
}

//! The work of training without a data set, for benchmarks.

use goldeye_model::Model;

use crate::data::Sample;
use crate::error::Result;
use crate::objective::{Example, SpikingObjective};
use crate::optimiser::Optimiser;
use crate::parallel::{Alone, DataParallel};
use crate::settings::Settings;
use crate::stage::Stage;

/// Low enough that the firing rates stay as they were set.
const BENCHMARK_RATE: f32 = 1e-5;

/// Trains on one sample over and over, just as `Job::train` would, for as long as `go_on` says so after a batch.
/// A dense module's input is taken from the sample's counts.
pub fn benchmark(
    model: &Model,
    sample: &Sample,
    settings: &Settings,
    go_on: &mut dyn FnMut() -> bool,
) -> Result<()> {
    settings.check()?;
    let graph = &model.graph;
    let steps = model.card().steps as usize;
    let mut optimiser = Optimiser::new(model.weights.clone());
    let mut parallel =
        DataParallel::new(graph, settings, &Alone, || SpikingObjective::new(graph, steps, settings))?;
    for done in 0.. {
        for stage in Stage::all(graph, settings) {
            let modules = stage.modules(graph);
            let len = steps * graph.modules[modules.start].input.len();
            let supply = |place: usize| {
                let input = sample
                    .counts
                    .iter()
                    .cycle()
                    .skip(2 * place)
                    .take(len)
                    .map(|count| count * model.card().input_scale)
                    .collect();
                Ok(Example {
                    input,
                    tile: sample.tile.clone(),
                    centres: sample.centres.clone(),
                    early_step: Some(place % steps),
                })
            };
            parallel.learn(&mut optimiser, stage, &supply, (done, BENCHMARK_RATE))?;
        }
        if !go_on() {
            break;
        }
    }
    Ok(())
}

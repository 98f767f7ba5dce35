//! Real work on an untrained network, for benchmarks.

use super::Stage;
use super::crew::{Alone, Crew};
use super::fit;
use super::learner::Example;
use super::optimiser::Optimiser;
use super::settings::Settings;
use crate::activity::Activity;
use crate::backend::{Backend, CpuBackend, Statistics};
use crate::card::Card;
use crate::data::{Sample, Samples};
use crate::error::{Result, require};
use crate::evaluate::evaluate;
use crate::math::sigmoid;
use crate::net::{Activation, Membrane};
use crate::runner::Engine;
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

const ROUNDS: usize = 30;
const TOLERANCE: f64 = 0.01;

/// Random weights whose `Activity::spike_rate` on the samples is `rate`, with every layer firing about
/// equally. Each round takes the norms' statistics afresh, and moves each layer's threshold by way of its bias.
pub fn tune_spike_rate(mut card: Card, samples: &dyn Samples, rate: f64, seed: u64) -> Result<Model> {
    require!((0.01..=0.6).contains(&rate), "the spike rate must be from 0.01 to 0.6, not {rate}");
    let blueprint = card.blueprint()?;
    require!(
        blueprint.whitening.is_none() && card.network.spiking,
        "only the spiking paper networks can be set to a spike rate"
    );
    fit::input_scale(&mut card, blueprint.input, samples, samples.count())?;
    let (counts, steps) = (samples.sample(0, 0)?.counts, card.steps as usize);
    let input: Vec<f32> = counts.iter().map(|count| count * card.input_scale).collect();
    let mut weights = blueprint.layout.initial(seed);
    let mut backends: Vec<CpuBackend> = blueprint.modules.iter().map(CpuBackend::new).collect();
    let logit = |share: f64| (share.clamp(1e-3, 0.99) / (1.0 - share.clamp(1e-3, 0.99))).ln();

    let mut closest: Option<(f64, Model)> = None;
    for round in 0..ROUNDS {
        let mut input = input.clone();
        for (number, (module, backend)) in blueprint.modules.iter().zip(&mut backends).enumerate() {
            let mut readout =
                backend.forward(&weights, input.clone(), steps, Statistics::Batch)?.swap_remove(0);
            backend.write_statistics(&mut weights);
            if blueprint.imagers().contains(&number) {
                Membrane::new(module.retention, readout.len() / steps).forward(&mut readout, steps);
                // A trained network's image has contrast, and the next module's input should have it too.
                let (mean, count) =
                    (readout.iter().sum::<f32>() / readout.len() as f32, readout.len() as f32);
                let deviation = (readout.iter().map(|logit| (logit - mean).powi(2)).sum::<f32>() / count)
                    .sqrt()
                    .max(1e-3);
                let layer = &module.layers[module.output];
                weights[layer.sources[0].weights.clone()].iter_mut().for_each(|weight| *weight /= deviation);
                weights[layer.bias.start] = (weights[layer.bias.start] - mean) / deviation;
                input = readout.into_iter().map(|logit| sigmoid((logit - mean) / deviation)).collect();
            }
        }
        let model = Model::new(card.clone(), weights.clone())?;
        let Activity { spike_rate: measured, layers, .. } =
            evaluate(&model, Engine::Spike, samples)?.activity;
        let rates: Vec<f64> = layers.iter().map(|layer| layer.rate.into()).collect();
        let miss = (measured / rate - 1.0).abs();
        if round < 3 || closest.as_ref().is_none_or(|(least, _)| miss < *least) {
            closest = Some((miss, model));
        }
        if round >= 3 && miss < TOLERANCE {
            break;
        }
        // Pooled inputs are denser than their layers, so the layers aim a little lower than the whole.
        let aim = rate * rates.iter().sum::<f64>() / rates.len() as f64 / measured;
        let firing = blueprint
            .modules
            .iter()
            .flat_map(|module| &module.layers)
            .filter(|layer| layer.activation == Activation::Lif);
        for (layer, fired) in firing.zip(rates) {
            let gain = if layer.filtered { 0.14 } else { 0.35 };
            weights[layer.bias.clone()]
                .iter_mut()
                .for_each(|bias| *bias += (gain * (logit(aim) - logit(fired))) as f32);
        }
    }
    Ok(closest.expect("there is a first round").1)
}

//! An untrained network that fires at a chosen rate, for benchmarks. Thresholds move by way of the biases.

use goldeye_model::net::{Graph, Membrane};
use goldeye_model::{Activity, Card, Engine, Model, require};
use goldeye_numerics::sigmoid;

use crate::backend::{Backend, CpuBackend, Statistics};
use crate::data::Samples;
use crate::error::Result;
use crate::evaluate::evaluate;
use crate::input_scale;

const LEVELLING_ROUNDS: usize = 7;
const BISECTIONS: usize = 12;
const TOLERANCE: f64 = 0.005;

/// Takes the norms' statistics from one sample. It also gives each image a spread of 1, as a trained network's
/// has: the next module's input would otherwise be flat.
fn normalise(
    graph: &Graph,
    backends: &mut [CpuBackend],
    mut input: Vec<f32>,
    weights: &mut [f32],
) -> Result<()> {
    let steps = input.len() / graph.input.len();
    for (number, (module, backend)) in graph.modules.iter().zip(backends).enumerate() {
        let mut logits = backend.forward(weights, input.clone(), steps, Statistics::Batch)?.swap_remove(0);
        backend.write_statistics(weights);
        if graph.reconstructors().contains(&number) {
            Membrane::new(module.decay, logits.len() / steps).forward(&mut logits, steps);
            let count = logits.len() as f32;
            let layer = &module.layers[module.output];
            let mean = logits.iter().sum::<f32>() / count;
            let spread =
                (logits.iter().map(|logit| (logit - mean).powi(2)).sum::<f32>() / count).sqrt().max(0.01);
            weights[layer.sources[0].weights.clone()].iter_mut().for_each(|weight| *weight /= spread);
            weights[layer.bias.start] = (weights[layer.bias.start] - mean) / spread;
            input = logits.into_iter().map(|logit| sigmoid((logit - mean) / spread)).collect();
        }
    }
    Ok(())
}

/// Raises the odds that each layer fires by roughly `e` to the power of its change.
fn excite(graph: &Graph, weights: &mut [f32], changes: impl Iterator<Item = f64>) {
    for (layer, change) in
        graph.modules.iter().flat_map(|module| &module.layers[..module.output]).zip(changes)
    {
        let step = change as f32 * if layer.filtered { 0.14 } else { 0.35 };
        weights[layer.bias.clone()].iter_mut().for_each(|bias| *bias += step);
    }
}

fn log_odds(share: f64) -> f64 {
    let share = share.clamp(1e-3, 0.99);
    (share / (1.0 - share)).ln()
}

/// Random weights whose `Activity::spike_rate` on the samples is `rate`, with all layers firing about equally.
pub fn tune_spike_rate(mut card: Card, samples: &dyn Samples, rate: f64, seed: u64) -> Result<Model> {
    require!((0.01..=0.6).contains(&rate), "the spike rate must be from 0.01 to 0.6, not {rate}");
    let graph = card.graph()?;
    require!(
        !graph.front_end_feeds() && card.network.spiking,
        "only the spiking paper networks can be set to a spike rate"
    );
    input_scale::fit(&mut card, graph.input, samples, samples.count())?;
    let input: Vec<f32> = samples.sample(0, 0)?.counts.iter().map(|count| count * card.input_scale).collect();
    let measure = |weights: Vec<f32>| -> Result<(Activity, Model)> {
        let model = Model::new(card.clone(), weights)?;
        Ok((evaluate(&model, Engine::Spike, samples)?.activity, model))
    };

    let mut weights = graph.layout.initial(seed);
    let mut backends: Vec<CpuBackend> = graph.modules.iter().map(CpuBackend::new).collect();
    normalise(&graph, &mut backends, input.clone(), &mut weights)?;
    for _ in 0..LEVELLING_ROUNDS {
        let activity = measure(weights.clone())?.0;
        let rates = activity.layers.iter().map(|layer| f64::from(layer.rate));
        // Pooled inputs are denser than their layers, so the layers aim a little lower than the whole.
        let aim = rate * rates.clone().sum::<f64>() / rates.len() as f64 / activity.spike_rate;
        excite(&graph, &mut weights, rates.map(|fired| log_odds(aim) - log_odds(fired)));
        normalise(&graph, &mut backends, input.clone(), &mut weights)?;
    }

    let mut bounds = [-2.0, 2.0];
    let mut tried = vec![];
    while tried.len() < BISECTIONS && tried.last().is_none_or(|&(miss, _)| miss > TOLERANCE) {
        let middle = 0.5 * (bounds[0] + bounds[1]);
        let mut moved = weights.clone();
        excite(&graph, &mut moved, std::iter::repeat(middle));
        let (activity, model) = measure(moved)?;
        bounds[usize::from(activity.spike_rate > rate)] = middle;
        tried.push(((activity.spike_rate / rate - 1.0).abs(), model));
    }
    Ok(tried.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).expect("one was tried").1)
}

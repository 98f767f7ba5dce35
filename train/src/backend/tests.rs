//! Our gradients against finite differences and candle, and both against SpikingJelly.

use candle_core::Device;
use goldeye_model::net::{Activation, Architecture, Graph, Module, Paper, Role, UNet};
use goldeye_model::testing::{card, lively_weights, noise, random_card, tiny_paper, tiny_pursuit};
use rand::prelude::*;
use safetensors::SafeTensors;

use super::*;

struct Pass {
    readouts: Vec<Vec<f32>>,
    gradient: Vec<f32>,
    by_input: Vec<f32>,
}

fn pass(
    mut backend: impl Backend,
    weights: &[f32],
    input: &[f32],
    slopes: &[Vec<f32>],
    spike_cost: f32,
) -> Pass {
    let readouts = backend.forward(weights, input.to_vec(), 3, Statistics::Batch).unwrap();
    let mut gradient = vec![0.0; weights.len()];
    let by_input = backend.backward(weights, slopes, spike_cost, &mut gradient, true).unwrap();
    Pass { readouts, gradient, by_input }
}

/// An input of two samples of three steps, and a gradient for each readout.
fn problem(module: &Module, rng: &mut StdRng) -> (Vec<f32>, Vec<Vec<f32>>) {
    (
        noise(6 * module.input.len(), rng),
        module.readouts().iter().map(|layer| noise(6 * layer.shape.len(), rng)).collect(),
    )
}

#[track_caller]
fn assert_close(what: &str, found: &[f32], expected: &[f32]) {
    let largest = expected.iter().fold(0.01_f32, |largest, value| largest.max(value.abs()));
    let error = found.iter().zip(expected).fold(0.0_f32, |error, (a, b)| error.max((a - b).abs()));
    assert!(found.len() == expected.len() && error < 2e-3 * largest, "{what}: off by {error} in {largest}");
}

fn assert_matches_candle(graph: &Graph, spike_cost: f32, rng: &mut StdRng) {
    let weights = lively_weights(graph, rng);
    for module in &graph.modules {
        let (input, slopes) = problem(module, rng);
        let ours = pass(CpuBackend::new(module), &weights, &input, &slopes, spike_cost);
        let theirs = pass(CandleBackend::new(module, &Device::Cpu), &weights, &input, &slopes, spike_cost);
        assert_close(module.name, &ours.readouts.concat(), &theirs.readouts.concat());
        assert_close(module.name, &ours.by_input, &theirs.by_input);
        for tensor in &graph.layout.tensors {
            assert_close(
                &tensor.name,
                &ours.gradient[tensor.slot.clone()],
                &theirs.gradient[tensor.slot.clone()],
            );
        }
        let running = |backend: &mut dyn Backend| {
            backend.forward(&weights, input.clone(), 3, Statistics::Running).unwrap().concat()
        };
        assert_close(
            module.name,
            &running(&mut CpuBackend::new(module)),
            &running(&mut CandleBackend::new(module, &Device::Cpu)),
        );
    }
}

#[test]
fn the_cpu_kernels_match_candle_at_any_width_and_grid() {
    let mut rng = StdRng::seed_from_u64(8);
    for round in 0..8 {
        let mut card = random_card(&mut rng, 70);
        card.network.spiking = round % 4 != 0;
        if round == 1 {
            card = goldeye_model::testing::card(tiny_paper(), [70, 5], 3);
        }
        assert_matches_candle(&card.graph().unwrap(), 0.05, &mut rng);
    }
    assert_matches_candle(&card(tiny_pursuit(), [8, 8], 3).graph().unwrap(), 0.05, &mut rng);
}

/// Whole vectors of channels take other kernels: Winograd's transforms, and patches for the first layer.
#[test]
fn spiking_layers_of_whole_vectors_match_candle() {
    let paper = Paper { tracker: [16, 16, 3, 4, 5, 6], coarse: [16, 32, 4, 4], refine: [32, 16, 5, 3] };
    let graph = card(Architecture::Paper(paper), [9, 7], 3).graph().unwrap();
    assert_matches_candle(&graph, 0.05, &mut StdRng::seed_from_u64(14));
}

/// With and without Winograd's transforms, on whole and cut tiles. Larger networks would not compare: rounding
/// tips some ReLU or pooling the other way.
#[test]
fn the_u_net_matches_candle() {
    let mut rng = StdRng::seed_from_u64(11);
    for (side, widths) in [(8, vec![3, 8, 20]), (6, vec![16, 16]), (8, vec![16, 32])] {
        assert_matches_candle(&UNet { side, widths }.graph().unwrap(), 0.0, &mut rng);
    }
}

/// With the step replaced by the surrogate's own arctangent, the backward pass is the true derivative.
#[test]
fn every_tensor_s_gradient_matches_finite_differences() {
    let mut rng = StdRng::seed_from_u64(9);
    let mut graph = card(tiny_paper(), [11, 9], 3).graph().unwrap();
    let weights = lively_weights(&graph, &mut rng);
    for module in &mut graph.modules {
        module
            .layers
            .iter_mut()
            .filter(|layer| layer.fires())
            .for_each(|layer| layer.activation = Activation::Smooth);
        let (input, slopes) = problem(module, &mut rng);
        let Pass { gradient, by_input, .. } = pass(CpuBackend::new(module), &weights, &input, &slopes, 0.0);
        let mut backend = CpuBackend::new(module);
        let mut loss = |weights: &[f32], input: Vec<f32>| -> f64 {
            let readouts = backend.forward(weights, input, 3, Statistics::Batch).unwrap();
            readouts
                .concat()
                .iter()
                .zip(slopes.concat())
                .map(|(&value, slope)| f64::from(value * slope))
                .sum()
        };
        // Along the gradient itself, the loss rises by its length. Pooling has kinks, so two step sizes are tried.
        let mut check = |name: &str, slope: &[f32], moved: &dyn Fn(&[f32]) -> [Vec<f32>; 2]| {
            let length = slope.iter().map(|value| value * value).sum::<f32>().sqrt();
            let errors = [1e-3, 2e-4].map(|step: f32| {
                let [up, down] = [step, -step].map(|step| {
                    let [weights, input] =
                        moved(&slope.iter().map(|value| value * step / length).collect::<Vec<_>>());
                    loss(&weights, input)
                });
                ((up - down) as f32 / (2.0 * step * length) - 1.0).abs()
            });
            assert!(errors[0].min(errors[1]) < 0.02, "{name}: {errors:?}");
        };
        let plus = |values: &[f32], start: usize, change: &[f32]| {
            let mut values = values.to_vec();
            values[start..].iter_mut().zip(change).for_each(|(value, change)| *value += change);
            values
        };
        check("input", &by_input, &|change| [weights.clone(), plus(&input, 0, change)]);
        let learnt = graph
            .layout
            .tensors
            .iter()
            .filter(|tensor| matches!(tensor.role, Role::Weight { .. } | Role::Affine(_)));
        for tensor in learnt.filter(|tensor| module.slot.contains(&tensor.slot.start)) {
            check(&tensor.name, &gradient[tensor.slot.clone()], &|change| {
                [plus(&weights, tensor.slot.start, change), input.clone()]
            });
        }
    }
}

/// `tests/spikingjelly_values.py` made the file.
#[test]
fn values_and_gradients_match_spikingjelly() {
    let file =
        SafeTensors::deserialize(include_bytes!("../../tests/spikingjelly_values.safetensors")).unwrap();
    let values = |name: String| -> Vec<f32> {
        file.tensor(&name).unwrap().data().chunks(4).map(bytemuck::pod_read_unaligned).collect()
    };
    let mut card = card(tiny_paper(), [16, 16], 3);
    card.front_end = None;
    let graph = card.graph().unwrap();
    let weights: Vec<f32> =
        graph.layout.tensors.iter().flat_map(|tensor| values(tensor.name.clone())).collect();
    for module in &graph.modules {
        let input = values(format!("{}.input", module.name));
        let of_readouts = |part: &str| {
            module.readouts().iter().map(|layer| values(format!("{}.{part}", layer.name))).collect::<Vec<_>>()
        };
        let slopes = of_readouts("slope");
        for pass in [
            pass(CpuBackend::new(module), &weights, &input, &slopes, 0.0),
            pass(CandleBackend::new(module, &Device::Cpu), &weights, &input, &slopes, 0.0),
        ] {
            assert_close(module.name, &pass.readouts.concat(), &of_readouts("value").concat());
            assert_close(module.name, &pass.by_input, &values(format!("{}.input.gradient", module.name)));
            let own = graph.layout.tensors.iter().filter(|tensor| module.slot.contains(&tensor.slot.start));
            for tensor in own.filter(|tensor| !matches!(tensor.role, Role::Mean | Role::Variance)) {
                assert_close(
                    &tensor.name,
                    &pass.gradient[tensor.slot.clone()],
                    &values(format!("{}.gradient", tensor.name)),
                );
            }
        }
    }
}

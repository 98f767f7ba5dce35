//! The engine against a plain twin in 64-bit integers, which also shows that no sum overflows.

use goldeye_numerics::levels;
use rand::prelude::*;

use super::quantise::{INPUT_BITS, IntegerLayer, to_i16};
use super::*;
use crate::net::{Activation, Graph, Role, Shape, Source};
use crate::testing::{card, lively_weights, noise, random_card};
use crate::{Architecture, Engine, Paper, Pursuit};

struct Plain<'a> {
    module: &'a Module,
    integers: Vec<IntegerLayer>,
    /// For each layer: the filters, the membranes and the last spikes.
    state: Vec<[Vec<i64>; 3]>,
}

fn saturate(value: i64) -> i64 {
    value.clamp(i16::MIN.into(), i16::MAX.into())
}

impl<'a> Plain<'a> {
    fn new(module: &'a Module, weights: &[f32]) -> Self {
        let layers = module.running().iter();
        let state = layers.clone().map(|layer| [(); 3].map(|()| vec![0; layer.shape.len()])).collect();
        Self { module, integers: layers.map(|layer| IntegerLayer::new(layer, weights)).collect(), state }
    }

    /// A source's values, pooled if need be.
    fn values(&self, source: &Source, input: &[f32]) -> Vec<i64> {
        let Some(layer) = source.input.layer() else {
            return input.iter().map(|value| to_i16(value * (1 << INPUT_BITS) as f32).into()).collect();
        };
        let from = self.module.layers[layer].shape;
        let to = source.shape;
        let spikes = &self.state[layer][2];
        let factor = if source.input == LayerInput::Pooled(layer) { 2 } else { 1 };
        let mut values = vec![0; to.len()];
        for (index, spike) in spikes.iter().enumerate() {
            let y = index / from.row_len() / factor;
            let x = index / from.channels % from.width / factor;
            values[y * to.row_len() + x * to.channels + index % to.channels] |= spike;
        }
        values
    }

    fn sums(&self, index: usize, input: &[f32]) -> Vec<i64> {
        let layer = &self.module.layers[index];
        let Shape { height, width, channels } = layer.shape;
        let mut sums = vec![0; layer.shape.len()];
        for (source, weights) in layer.sources.iter().zip(&self.integers[index].weights) {
            let from = source.shape;
            let factor = if matches!(source.input, LayerInput::Doubled(_)) { 2 } else { 1 };
            for (at, value) in
                self.values(source, input).into_iter().enumerate().filter(|(_, value)| *value != 0)
            {
                let mut add = |pixel: usize, row: usize| {
                    (0..channels).for_each(|channel| {
                        sums[pixel * channels + channel] +=
                            value * i64::from(weights[row * channels + channel])
                    });
                };
                if !layer.convolves {
                    add(0, at);
                    continue;
                }
                for (copy, tap) in (0..factor * factor).flat_map(|copy| (0..9).map(move |tap| (copy, tap))) {
                    let y = (at / from.row_len() * factor + copy / factor + 1).wrapping_sub(tap / 3);
                    let x =
                        (at / from.channels % from.width * factor + copy % factor + 1).wrapping_sub(tap % 3);
                    if y < height && x < width {
                        add(y * width + x, at % from.channels * 9 + tap);
                    }
                }
            }
        }
        let shift = self.integers[index].shift;
        for sum in &mut sums {
            if layer.sources[0].input == LayerInput::Module {
                *sum = saturate(i64::from(
                    i32::try_from(*sum + (1 << (shift - 1))).expect("fits 32 bits") >> shift,
                ));
            }
            assert_eq!(*sum, saturate(*sum), "{} overflows", layer.name);
        }
        sums
    }

    fn step(&mut self, input: &[f32]) -> Vec<f32> {
        for (index, layer) in self.module.layers[..self.module.output].iter().enumerate() {
            let sums = self.sums(index, input);
            let residual = layer.residual.map(|other| self.state[other][2].clone());
            let [filters, membranes, spikes] = &mut self.state[index];
            let integers = &self.integers[index];
            for (at, sum) in sums.into_iter().enumerate() {
                let [bias, threshold] =
                    [&integers.bias, &integers.threshold].map(|values| i64::from(values[at % values.len()]));
                let mut current = saturate(sum + bias);
                if layer.filtered {
                    filters[at] = saturate((filters[at] >> 1) + current);
                    current = filters[at];
                }
                current = saturate(current + residual.as_ref().map_or(0, |spikes| spikes[at] * threshold));
                if layer.activation == Activation::IntegrateAndFire {
                    let half = (threshold + 1) / 2;
                    let charged = (membranes[at] + current).clamp(-half, threshold + half);
                    spikes[at] = (charged >= half).into();
                    membranes[at] = charged - spikes[at] * threshold;
                    continue;
                }
                let charged = saturate((membranes[at] >> 1) + current);
                (spikes[at], membranes[at]) = if charged >= threshold { (1, 0) } else { (0, charged) };
            }
        }
        let IntegerLayer { unit, offset, .. } = &self.integers[self.module.output];
        let sums = self.sums(self.module.output, input).into_iter().zip(unit.iter().zip(offset).cycle());
        sums.map(|(sum, (unit, offset))| sum as f32 * unit + offset).collect()
    }
}

fn within<T: Copy>(values: &[T], window: &Window, shape: Shape) -> Vec<T> {
    let cells = values.chunks(shape.channels).enumerate();
    let is_inside =
        |cell| window.rows.contains(&(cell / shape.width)) && window.columns.contains(&(cell % shape.width));
    cells.filter(|(cell, _)| is_inside(*cell)).flat_map(|(_, values)| values.iter().copied()).collect()
}

/// Steps every instruction set beside the twin, which steps every cell, with a reset half way. Returns the share of spikes.
fn compare(graph: &Graph, weights: &[f32], threads: usize, mut input: impl FnMut(usize) -> Vec<f32>) -> f64 {
    let engine = |(name, level)| (name, SpikeEngine::new(&graph.modules, weights, threads, level).unwrap());
    let (mut engines, mut fired, mut all): (Vec<_>, _, _) =
        (levels().into_iter().map(engine).collect(), 0, 0);
    for (number, module) in graph.modules.iter().enumerate() {
        for _ in 0..2 {
            let mut plain = Plain::new(module, weights);
            engines.iter_mut().for_each(|(_, engine)| engine.reset());
            for _ in 0..3 {
                let input = input(module.input.len());
                let expected = plain.step(&input);
                for (name, engine) in &mut engines {
                    let mut currents = vec![0.0; expected.len()];
                    engine.step(number, &input, &mut currents).unwrap();
                    for (layer, source) in module
                        .running()
                        .iter()
                        .flat_map(|layer| layer.sources.iter().map(move |source| (layer, source)))
                    {
                        let values = within(&plain.values(source, &input), &source.needed, source.shape);
                        let active = values.iter().filter(|&&value| value != 0).count();
                        assert_eq!(
                            engine.active(number, source.input, &source.needed),
                            active,
                            "{name}: input of {}",
                            layer.name
                        );
                        (fired, all) = if source.input == LayerInput::Module {
                            (fired, all)
                        } else {
                            (fired + active, all + values.len())
                        };
                    }
                    let Layer { needed, shape, .. } = &module.readouts()[0];
                    let [found, expected] = [&currents, &expected].map(|all| within(all, needed, *shape));
                    assert_eq!(found, expected, "{name}: {}", module.name);
                }
            }
        }
    }
    fired as f64 / all as f64
}

#[test]
fn equals_its_plain_twin_at_any_width_grid_instruction_set_and_thread_count() {
    let mut rng = StdRng::seed_from_u64(6);
    let mut rates = 0.0;
    for round in 0..24 {
        let graph = random_card(&mut rng, 140).graph().unwrap();
        let weights = lively_weights(&graph, &mut rng);
        rates += compare(&graph, &weights, 1 + round % 3, |len| noise(len, &mut rng)) / 24.0;
    }
    assert!((0.1..0.6).contains(&rates), "{rates}");
}

#[test]
fn the_tile_is_the_same_without_the_cells_that_cannot_reach_it() {
    let mut rng = StdRng::seed_from_u64(13);
    let paper = Paper { tracker: [2; 6], coarse: [2; 4], refine: [5, 3, 70, 4] };
    for (threads, grid) in [(1, [64, 35]), (2, [41, 47]), (3, [190, 9]), (2, [6, 171])] {
        let graph = card(Architecture::Paper(paper.clone()), grid, 4).graph().unwrap();
        let readout = &graph.modules[2].readouts()[0];
        assert!(readout.needed.pixels() < readout.shape.pixels());
        let weights = lively_weights(&graph, &mut rng);
        assert!(compare(&graph, &weights, threads, |len| noise(len, &mut rng)) > 0.1);

        // The tile takes every needed cell, and no other.
        let [rows, columns] = [&readout.needed.rows, &readout.needed.columns];
        let weights = graph.tile_view(readout).transposed().of(&vec![1.0; graph.tile.pixels()]);
        for (cell, weight) in weights.iter().enumerate() {
            let (y, x) = (cell / readout.shape.width, cell % readout.shape.width);
            assert_eq!(*weight != 0.0, rows.contains(&y) && columns.contains(&x));
        }
    }
}

#[test]
fn counting_neurons_equal_their_twin_and_fire_at_the_rate_of_their_current() {
    let mut rng = StdRng::seed_from_u64(12);
    let pursuit = |decoder| Architecture::Pursuit(Pursuit { components: 9, decoder, ..Pursuit::default() });
    let graph = card(pursuit(vec![130, 7, 64]), [8, 8], 4).graph().unwrap();
    let weights = lively_weights(&graph, &mut rng);
    assert!(compare(&graph, &weights, 2, |len| noise(len, &mut rng)) > 0.1);

    // With no input, the biases are the currents.
    let graph = card(pursuit(vec![1]), [8, 8], 4).graph().unwrap();
    for (current, expected) in [(-0.5, 0), (0.11, 11), (0.5, 50), (0.83, 83), (3.0, 100)] {
        let mut weights = graph.layout.initial(0);
        let layer = &graph.modules[1].layers[0];
        weights[layer.bias.start] = current;
        for engine in [Engine::Spike, Engine::Candle] {
            let mut stepper = engine.stepper(&graph.modules[1..], &weights, 1).unwrap();
            let spikes = (0..100).map(|_| {
                stepper.step(0, &[0.0; 9], &mut [0.0; 784]).unwrap();
                stepper.active(0, LayerInput::Same(0), &layer.needed)
            });
            assert_eq!(spikes.sum::<usize>(), expected, "{engine}");
        }
    }
}

#[test]
fn nothing_overflows_when_all_fire_and_the_weights_agree() {
    let mut rng = StdRng::seed_from_u64(7);
    let paper = Paper { tracker: [70, 8, 8, 300, 900, 9], coarse: [33, 8, 150, 130], refine: [70, 3, 2, 1] };
    let graph = card(Architecture::Paper(paper), [9, 12], 4).graph().unwrap();
    for (magnitude, bias) in [(1.0, 1.0), (-0.01, 1e3), (1e9, 1e9), (-1e9, 1e9), (1e-30, 2.0), (0.0, 1.5)] {
        let mut weights = graph.layout.initial(0);
        for tensor in &graph.layout.tensors {
            match tensor.role {
                Role::Weight { .. } => weights[tensor.slot.clone()].fill(magnitude),
                Role::Affine(0.0) => weights[tensor.slot.clone()].fill(bias),
                _ => {}
            }
        }
        let rate = compare(&graph, &weights, 1, |len| vec![[4e9, -4e9, 127.0][rng.random_range(0..3)]; len]);
        assert!(rate > 0.2 || magnitude < -1.0, "{magnitude}: {rate}");
    }
}

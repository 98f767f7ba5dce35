//! The transforms against the definition of a convolution.

use goldeye_model::net::{Builder, Layout, Options, Shape};
use goldeye_model::testing::noise;
use rand::prelude::*;

use super::*;
use crate::backend::cpu::values::{RowAffine, Values};

/// Of two sources, the first rectified and the second with a gradient to add to.
#[test]
fn all_three_passes_match_plain_loops_on_cut_tiles_and_several_blocks() {
    let mut rng = StdRng::seed_from_u64(4);
    let mut winograd = Winograd::default();
    for (frames, height, width, widths, channels) in [
        (1, 4, 4, [16, 16], 16),
        (3, 13, 18, [32, 16], 48),
        (9, 9, 10, [112, 16], 32),
        (2, 5, 4, [16, 16], 144),
    ] {
        let mut layout = Layout::default();
        let shape = Shape { height, width, channels: 1 };
        let mut builder = Builder::new(&mut layout, "test", shape, Activation::Relu);
        let feeds = widths
            .map(|width| LayerInput::Same(builder.layer("in", &[LayerInput::Module], width, Options::BLOCK)));
        builder.layer("out", &feeds, channels, Options::BLOCK);
        let module = builder.finish(2, 0.0);
        let pixels = frames * shape.len();
        let layer = &module.layers[2];
        let weights = noise(layout.len(), &mut rng);
        assert!(layer.sources.iter().all(|source| Winograd::suits(&module, layer, source)));

        let values = widths.map(|width| noise(pixels * width, &mut rng));
        let by_z = noise(pixels * channels, &mut rng);
        let [scale, offset] = [(); 2].map(|()| Aligned::from_fn(widths[0], |_| rng.random_range(-1.0..2.0)));
        let affine = RowAffine { scale, offset };
        let inputs = [
            Input {
                values: Values::Numbers(&values[0]),
                affine: Some(&affine),
                activation: Activation::Relu,
            },
            Input::plain(&values[1]),
        ];
        let mut z = by_z.clone();
        let mut gradient = vec![0.0; weights.len()];
        let mut sums = values.clone();
        let [first, second] = &mut sums;
        let mut wanted = [Sum { values: first, fresh: true }, Sum { values: second, fresh: false }];
        winograd.forward(layer, &weights, &inputs, &mut z);
        winograd.backward(layer, (&weights, &inputs), &by_z, &mut gradient, &mut wanted);

        let mut plain_z = vec![0.0; z.len()];
        let mut plain_gradient = vec![0.0; weights.len()];
        let mut plain_sums = [vec![0.0; values[0].len()], values[1].clone()];
        for (number, source) in layer.sources.iter().enumerate() {
            for (pixel, tap) in (0..pixels).flat_map(|pixel| (0..9).map(move |tap| (pixel, tap))) {
                let y = pixel / width % height + tap / 3;
                let x = pixel % width + tap % 3;
                if !(1..=height).contains(&y) || !(1..=width).contains(&x) {
                    continue;
                }
                for from in 0..widths[number] {
                    let at = (pixel - pixel % shape.len() + (y - 1) * width + x - 1) * widths[number] + from;
                    let input = match values[number][at] {
                        z if number == 0 => (affine.scale[from] * z + affine.offset[from]).max(0.0),
                        z => z,
                    };
                    for to in 0..channels {
                        let weight = source.weights.start + (from * 9 + tap) * channels + to;
                        let out = pixel * channels + to;
                        plain_z[out] += weights[weight] * input;
                        plain_gradient[weight] += by_z[out] * input;
                        plain_sums[number][at] += by_z[out] * weights[weight];
                    }
                }
            }
        }
        for (found, expected) in
            [(z, plain_z), (gradient, plain_gradient), (sums.concat(), plain_sums.concat())]
        {
            let largest = expected.iter().fold(0.0_f32, |largest, value| largest.max(value.abs()));
            assert!(
                found.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 5e-5 * largest),
                "{height}x{width}"
            );
        }
    }
}

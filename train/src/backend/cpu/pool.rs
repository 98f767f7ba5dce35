//! 2 x 2 max pooling of membranes, which is also that of their spikes.

use goldeye_model::net::{Activation, Shape, THRESHOLD};

use super::by_pieces;
use super::values::{Input, Sum};

/// Visits each piece of `N` channels of each window, in the order of the pooled values. `visit` takes where the
/// window's four cells lie, and their membranes. An odd last row or column stands in for the missing one too.
#[inline(always)]
fn windows<const N: usize>(shape: Shape, input: Input, mut visit: impl FnMut([usize; 4], [[f32; N]; 4])) {
    let pieces = shape.channels / N;
    let row_len = shape.row_len() / N;
    let values = input.values.as_chunks::<N>().0;
    for frame in (0..values.len()).step_by(shape.len() / N) {
        for y in (0..shape.height).step_by(2) {
            let down = if y + 1 < shape.height { row_len } else { 0 };
            for x in (0..shape.width).step_by(2) {
                let right = if x + 1 < shape.width { pieces } else { 0 };
                for piece in 0..pieces {
                    let first = frame + y * row_len + x * pieces + piece;
                    let places = [first, first + right, first + down, first + down + right];
                    let [scale, offset] = input.factors(piece * N, N);
                    let mut cells = [[0.0; N]; 4];
                    for (cell, place) in cells.iter_mut().zip(places) {
                        *cell = std::array::from_fn(|lane| scale[lane] * values[place][lane] + offset[lane]);
                    }
                    visit(places, cells);
                }
            }
        }
    }
}

#[inline(always)]
fn largest<const N: usize>([a, b, c, d]: &[[f32; N]; 4]) -> [f32; N] {
    let larger = |a: f32, b: f32| if a > b { a } else { b };
    std::array::from_fn(|lane| larger(larger(a[lane], b[lane]), larger(c[lane], d[lane])))
}

pub(super) fn forward(shape: Shape, input: Input, pooled: &mut [f32]) {
    by_pieces!(shape.channels, N => {
        let mut pooled = pooled.as_chunks_mut::<N>().0.iter_mut();
        windows::<N>(shape, input, #[inline(always)] |_, cells| {
            *pooled.next().expect("one for each window") = largest(&cells);
        });
    });
}

/// Gives each pooled gradient to the first cell whose output equals the largest, as PyTorch does.
pub(super) fn backward(shape: Shape, input: Input, gradient: &[f32], sum: Sum) {
    if sum.fresh {
        sum.values.fill(0.0);
    }
    by_pieces!(shape.channels, N => {
            let mut gradient = gradient.as_chunks::<N>().0.iter();
    let sums = sum.values.as_chunks_mut::<N>().0;
            windows::<N>(shape, input, #[inline(always)] |places, cells| {
                let mut unclaimed = *gradient.next().expect("one for each window");
    let largest = largest(&cells);
                // The lowest membrane with the largest output.
                let least = match input.activation {
                    Activation::Lif => largest.map(|most| if most >= THRESHOLD { THRESHOLD } else { f32::MIN }),
                    Activation::Relu => largest.map(|most| if most > 0.0 { most } else { f32::MIN }),
                    _ => largest,
                };
                for (place, cell) in places.into_iter().zip(cells) {
                    let share: [f32; N] = std::array::from_fn(|lane| if cell[lane] >= least[lane] { unclaimed[lane] } else { 0.0 });
                    sums[place] = std::array::from_fn(|lane| sums[place][lane] + share[lane]);
                    unclaimed = std::array::from_fn(|lane| unclaimed[lane] - share[lane]);
                }
            });
        });
}

//! 2 x 2 max pooling of membranes, which is also that of their outputs.

use goldeye_model::net::{Activation, Shape};

use super::by_pieces;
use super::values::{Input, Outputs, Sum, Values};

/// Visits each piece of `N` channels of each window, in the order of the pooled values. `visit` takes the piece's first
/// channel, where the window's four cells lie, and their values. An odd last row or column stands in for the missing
/// one too.
#[inline(always)]
fn windows<const N: usize, T: Copy>(
    shape: Shape,
    values: &[T],
    mut visit: impl FnMut(usize, [usize; 4], [[T; N]; 4]),
) {
    let pieces = shape.channels / N;
    let row_len = shape.row_len() / N;
    let values = values.as_chunks::<N>().0;
    for frame in (0..values.len()).step_by(shape.len() / N) {
        for y in (0..shape.height).step_by(2) {
            let down = if y + 1 < shape.height { row_len } else { 0 };
            for x in (0..shape.width).step_by(2) {
                let right = if x + 1 < shape.width { pieces } else { 0 };
                for piece in 0..pieces {
                    let first = frame + y * row_len + x * pieces + piece;
                    let places @ [a, b, c, d] = [first, first + right, first + down, first + down + right];
                    visit(piece * N, places, [values[a], values[b], values[c], values[d]]);
                }
            }
        }
    }
}

#[inline(always)]
fn membranes<const N: usize, T: Copy + Into<f32>>(
    input: Input,
    channel: usize,
    cells: [[T; N]; 4],
) -> [[f32; N]; 4] {
    let [scale, offset] = input.factors(channel, N);
    let mut membranes = [[0.0; N]; 4];
    for (membrane, cell) in membranes.iter_mut().zip(cells) {
        for lane in 0..N {
            membrane[lane] = scale[lane] * cell[lane].into() + offset[lane];
        }
    }
    membranes
}

#[inline(always)]
fn largest<const N: usize, T: Copy + PartialOrd>([a, b, c, d]: &[[T; N]; 4]) -> [T; N] {
    let larger = |a: T, b: T| if a > b { a } else { b };
    std::array::from_fn(|lane| larger(larger(a[lane], b[lane]), larger(c[lane], d[lane])))
}

pub(super) fn forward(shape: Shape, input: Input, pooled: &mut Outputs) {
    match (input.values, pooled) {
        (Values::Numbers(values), Outputs::Numbers(pooled)) => by_pieces!(shape.channels, N => {
            let mut pooled = pooled.as_chunks_mut::<N>().0.iter_mut();
            windows::<N, _>(shape, values, #[inline(always)] |channel, _, cells| {
                *pooled.next().expect("one for each window") = largest(&membranes(input, channel, cells));
            });
        }),
        (Values::Spikes(values), Outputs::Spikes(pooled)) => by_pieces!(shape.channels, N => {
            let mut pooled = pooled.as_chunks_mut::<N>().0.iter_mut();
            windows::<N, _>(shape, values, #[inline(always)] |_, _, cells| {
                *pooled.next().expect("one for each window") = largest(&cells);
            });
        }),
        _ => unreachable!("a layer keeps the same kind of values before and after pooling"),
    }
}

/// Gives each pooled gradient to the first cell whose output equals the largest, as PyTorch does.
pub(super) fn backward(shape: Shape, input: Input, gradient: &[f32], sum: Sum) {
    match input.values {
        Values::Numbers(values) => {
            by_pieces!(shape.channels, N => unpool::<N, _>(shape, (input, values), gradient, sum))
        }
        Values::Spikes(values) => {
            by_pieces!(shape.channels, N => unpool::<N, _>(shape, (input, values), gradient, sum))
        }
    }
}

#[inline(always)]
fn unpool<const N: usize, T: Copy + Into<f32>>(
    shape: Shape,
    (input, values): (Input, &[T]),
    gradient: &[f32],
    sum: Sum,
) {
    let mut gradient = gradient.as_chunks::<N>().0.iter();
    let sums = sum.values.as_chunks_mut::<N>().0;
    let rectifies = input.activation == Activation::Relu;
    windows::<N, T>(
        shape,
        values,
        #[inline(always)]
        |channel, places, cells| {
            let mut unclaimed = *gradient.next().expect("one for each window");
            let cells = membranes(input, channel, cells);
            // The lowest membrane with the largest output.
            let least = largest(&cells).map(|most| if rectifies && most <= 0.0 { f32::MIN } else { most });
            if sum.fresh {
                places.iter().for_each(|&place| sums[place] = [0.0; N]);
            }
            for (place, cell) in places.into_iter().zip(cells) {
                let share: [f32; N] =
                    std::array::from_fn(|lane| if cell[lane] >= least[lane] { unclaimed[lane] } else { 0.0 });
                sums[place] = std::array::from_fn(|lane| sums[place][lane] + share[lane]);
                unclaimed = std::array::from_fn(|lane| unclaimed[lane] - share[lane]);
            }
        },
    );
}

//! A 3 x 3 convolution as a matrix product: each input pixel times the weights gives nine taps, and each tap
//! belongs to one neighbour. `fold` hands the taps out, and `unfold`, its adjoint, collects their gradients.

use crate::math::vectorised;
use crate::net::Shape;

#[derive(Clone, Copy)]
pub(super) struct Geometry {
    pub source: Shape,
    pub layer: Shape,
    /// 1 if each source pixel is repeated 2 x 2, and otherwise 0.
    pub doubling: usize,
    /// The length of a pixel's taps, with their padding.
    pub stride: usize,
}

/// Calls a method with the widest piece that divides the channels, which then compiles to one vector.
macro_rules! by_pieces {
    ($geometry:ident.$method:ident($($argument:expr),*)) => {
        vectorised!(match $geometry.layer.channels.trailing_zeros() {
            4.. => $geometry.$method::<16>($($argument),*),
            3 => $geometry.$method::<8>($($argument),*),
            2 => $geometry.$method::<4>($($argument),*),
            _ => $geometry.$method::<1>($($argument),*),
        })
    };
}

#[inline(always)]
fn add<const N: usize>(sum: &mut [f32; N], value: &[f32; N]) {
    *sum = std::array::from_fn(|lane| sum[lane] + value[lane]);
}

impl Geometry {
    /// Adds the taps of source row `y` to a frame of the layer.
    pub fn fold(self, taps: &[f32], y: usize, frame: &mut [f32]) {
        by_pieces!(self.fold_pieces(taps, y, frame));
    }

    /// Sets the taps of source row `y` from a frame of the layer's gradient.
    pub fn unfold(self, frame: &[f32], y: usize, taps: &mut [f32]) {
        by_pieces!(self.unfold_pieces(frame, y, taps));
    }

    /// The `(ky, row of the layer)` that source row `y` reaches.
    #[inline(always)]
    fn reach(self, y: usize) -> impl Iterator<Item = (usize, usize)> {
        let rows = (y << self.doubling..(y + 1) << self.doubling)
            .flat_map(|y| (0..3).map(move |ky| (ky, (y + 1).wrapping_sub(ky))));
        rows.filter(move |&(_, row)| row < self.layer.height)
    }

    #[inline(always)]
    fn fold_pieces<const N: usize>(self, taps: &[f32], y: usize, frame: &mut [f32]) {
        let (pieces, stride, width) =
            (self.layer.channels / N, self.stride / N, self.source.width << self.doubling);
        let (taps, row_len) = (taps.as_chunks::<N>().0, self.layer.row_len());
        for (ky, row) in self.reach(y) {
            let out = frame[row * row_len..][..row_len].as_chunks_mut::<N>().0;
            for piece in 0..pieces {
                let taps = &taps[3 * ky * pieces + piece..];
                for x in 0..self.layer.width {
                    let mut sum = taps[(x >> self.doubling) * stride + pieces];
                    if x > 0 {
                        add(&mut sum, &taps[((x - 1) >> self.doubling) * stride]);
                    }
                    if x + 1 < width {
                        add(&mut sum, &taps[((x + 1) >> self.doubling) * stride + 2 * pieces]);
                    }
                    add(&mut out[x * pieces + piece], &sum);
                }
            }
        }
    }

    #[inline(always)]
    fn unfold_pieces<const N: usize>(self, frame: &[f32], y: usize, taps: &mut [f32]) {
        let (pieces, stride, row_len) = (self.layer.channels / N, self.stride / N, self.layer.row_len());
        // Away from the edges, and undoubled, every tap is written exactly once.
        let copies = self.doubling == 0 && self.reach(y).count() == 3;
        if !copies {
            taps.fill(0.0);
        }
        let taps = taps.as_chunks_mut::<N>().0;
        for (ky, row) in self.reach(y) {
            let row = frame[row * row_len..][..row_len].as_chunks::<N>().0;
            for piece in 0..pieces {
                let at = |x: usize| row.get(x * pieces + piece).copied().unwrap_or([0.0; N]);
                // Columns x - 1 and x slide along with x + 1.
                let (mut left, mut centre) = ([0.0; N], at(0));
                for x in 0..self.source.width << self.doubling {
                    let (right, first) = (at(x + 1), (x >> self.doubling) * stride + 3 * ky * pieces + piece);
                    for (kx, value) in [right, centre, left].iter().enumerate() {
                        let tap = &mut taps[first + kx * pieces];
                        if copies { *tap = *value } else { add(tap, value) }
                    }
                    (left, centre) = (centre, right);
                }
            }
        }
    }
}

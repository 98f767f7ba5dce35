//! A 3 x 3 convolution as a matrix product: each input pixel times the weights gives nine taps, and each tap
//! belongs to one neighbour. `fold` hands the taps out, and `unfold`, its adjoint, collects their gradients.
//! A transposed convolution has four taps, each a pixel of its own.

use goldeye_model::net::{Kernel, Shape};

use super::by_pieces;

#[derive(Clone, Copy)]
pub(super) struct Geometry {
    pub source: Shape,
    pub layer: Shape,
    /// `Square` or `Spread`.
    pub kernel: Kernel,
    /// 1 if each source pixel is repeated 2 x 2, and otherwise 0.
    pub doubling: usize,
    /// The length of a pixel's taps, with their padding.
    pub stride: usize,
}

#[inline(always)]
fn add<const N: usize>(sum: &mut [f32; N], value: &[f32; N]) {
    *sum = std::array::from_fn(|lane| sum[lane] + value[lane]);
}

impl Geometry {
    /// Adds the taps of source row `y` to a frame of the layer. A transposed convolution has one source, and sets them.
    pub fn fold(self, taps: &[f32], y: usize, frame: &mut [f32]) {
        if self.kernel == Kernel::Square {
            return by_pieces!(self.layer.channels, N => self.fold_pieces::<N>(taps, y, frame));
        }
        by_pieces!(self.layer.channels, N => {
                    let taps = taps.as_chunks::<N>().0;
        let frame = frame.as_chunks_mut::<N>().0;
                    self.spread::<N>(y, |tap, cell| frame[cell] = taps[tap]);
                });
    }

    /// Sets the taps of source row `y` from a frame of the layer's gradient.
    pub fn unfold(self, frame: &[f32], y: usize, taps: &mut [f32]) {
        if self.kernel == Kernel::Square {
            return by_pieces!(self.layer.channels, N => self.unfold_pieces::<N>(frame, y, taps));
        }
        by_pieces!(self.layer.channels, N => {
                    let taps = taps.as_chunks_mut::<N>().0;
        let frame = frame.as_chunks::<N>().0;
                    self.spread::<N>(y, |tap, cell| taps[tap] = frame[cell]);
                });
    }

    /// Visits each piece of the taps of source row `y`, with its place in a frame of the layer.
    #[inline(always)]
    fn spread<const N: usize>(self, y: usize, mut visit: impl FnMut(usize, usize)) {
        let pair = 2 * self.layer.channels / N;
        let stride = self.stride / N;
        for ky in 0..2 {
            for x in 0..self.source.width {
                for piece in 0..pair {
                    visit(
                        x * stride + ky * pair + piece,
                        ((2 * y + ky) * self.source.width + x) * pair + piece,
                    );
                }
            }
        }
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
        let pieces = self.layer.channels / N;
        let stride = self.stride / N;
        let width = self.source.width << self.doubling;
        let taps = taps.as_chunks::<N>().0;
        let row_len = self.layer.row_len();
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
        let pieces = self.layer.channels / N;
        let stride = self.stride / N;
        let row_len = self.layer.row_len();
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
                let mut left = [0.0; N];
                let mut centre = at(0);
                for x in 0..self.source.width << self.doubling {
                    let right = at(x + 1);
                    let first = (x >> self.doubling) * stride + 3 * ky * pieces + piece;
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

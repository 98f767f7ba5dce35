//! The convolution that ends a U-Net. With one output channel, a vector holds the nine taps instead, and a
//! table holds their sums for every byte of spikes.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use fearless_simd::{i16x16, prelude::*};

use super::quantise::IntegerLayer;
use super::signals::Signals;
use crate::math::{Aligned, ones};
use crate::net::{Layer, Source};

const TABLE_LEN: usize = 256 * 16;

pub(super) struct Projection {
    source: Source,
    band: Range<usize>,
    /// `[byte of channels][its 256 patterns][tap]`.
    tables: Aligned<i16>,
    /// The taps of the last three input rows, as `[x + 1][tap]`.
    rows: [Aligned<i16>; 3],
    unit: f32,
    offset: f32,
}

impl Projection {
    pub fn new(layer: &Layer, integers: &IntegerLayer, band: Range<usize>) -> Self {
        let source = layer.sources[0].clone();
        let tables = Aligned::from_fn(source.shape.channels.div_ceil(8) * TABLE_LEN, |index| {
            let (first, pattern, tap) = (index / TABLE_LEN * 8, index / 16 % 256, index % 16);
            let weights =
                ones(pattern as u64).filter_map(|bit| integers.weights[0].get((first + bit) * 9 + tap));
            if tap < 9 { weights.sum() } else { 0 }
        });
        let rows = std::array::from_fn(|_| Aligned::zeros((source.shape.width + 2) * 16));
        Self { source, band, tables, rows, unit: integers.unit[0], offset: integers.offset[0] }
    }

    #[inline(always)]
    pub fn run<S: Simd>(&mut self, simd: S, signals: &Signals, bits: &mut [u64]) {
        let (shape, band) = (self.source.shape, &self.band);
        let bits = &mut bits[..shape.width];
        // Row `below - 1` of the input, which may lie outside it, completes row `below - 2` of the output.
        for below in band.start..band.end + 2 {
            self.rows.rotate_left(1);
            self.rows[2].fill(0);
            for (word, tables) in self.tables.chunks(8 * TABLE_LEN).enumerate() {
                if (1..=shape.height).contains(&below)
                    && signals.read_row(self.source.feed, word, below - 1, bits) > 0
                {
                    for (&bits, taps) in bits.iter().zip(self.rows[2][16..].chunks_exact_mut(16)) {
                        let (mut sum, mut bits) = (i16x16::from_slice(simd, taps), bits);
                        for table in tables.as_chunks::<TABLE_LEN>().0 {
                            sum += i16x16::from_slice(simd, &table[usize::from(bits as u8) * 16..][..16]);
                            bits >>= 8;
                        }
                        sum.store_slice(taps);
                    }
                }
            }
            if below >= band.start + 2 {
                // Lane kx of each pixel gathers its column of the kernel. The oldest row is not needed again.
                let [upper, middle, lower] = &mut self.rows;
                upper.iter_mut().zip(&middle[3..]).zip(&lower[6..]).for_each(|((upper, middle), lower)| {
                    *upper = upper.wrapping_add(*middle).wrapping_add(*lower);
                });
                let out = &signals.output[(below - 2) * shape.width..][..shape.width];
                for (out, columns) in out.iter().zip(upper.as_chunks::<16>().0.windows(3)) {
                    let sum = columns[0][0] + columns[1][1] + columns[2][2];
                    out.store((f32::from(sum) * self.unit + self.offset).to_bits(), Relaxed);
                }
            }
        }
    }
}

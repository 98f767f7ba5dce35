//! The convolution that ends a U-Net. With one output channel, a vector holds the nine taps instead, and a
//! table holds their sums for every byte of spikes.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use fearless_simd::{i16x16, prelude::*};
use goldeye_numerics::{Aligned, ones};

use super::quantise::IntegerLayer;
use super::scratch::Scratch;
use super::signals::Signals;
use super::spikes::{Share, silent};
use crate::net::{Layer, Source};

const TABLE_LEN: usize = 256 * 16;

pub(super) struct Projection {
    source: Source,
    share: Share,
    /// `[byte of channels][its 256 patterns][tap]`.
    tables: Aligned<i16>,
    /// The taps of the last three input rows, as `[x + 1][tap]`.
    rows: [Aligned<i16>; 3],
}

impl Projection {
    pub fn new(layer: &Layer, integers: &IntegerLayer, share: Share) -> Self {
        let source = layer.sources[0].clone();
        let tables = Aligned::from_fn(source.shape.channels.div_ceil(32) * 4 * TABLE_LEN, |index| {
            let first = index / TABLE_LEN * 8;
            let pattern = index / 16 % 256;
            let tap = index % 16;
            let weights =
                ones(pattern as u64).filter_map(|bit| integers.weights[0].get((first + bit) * 9 + tap));
            if tap < 9 { weights.sum() } else { 0 }
        });
        let rows = std::array::from_fn(|_| Aligned::zeros((share.columns.len() + 2) * 16));
        Self { source, share, tables, rows }
    }

    #[inline(always)]
    pub fn run<S: Simd>(
        &mut self,
        simd: S,
        signals: &Signals,
        Scratch { pooled, numbers, .. }: &mut Scratch,
    ) {
        let shape = self.source.shape;
        let Share { band, columns, .. } = &self.share;
        (0..shape.channels.div_ceil(64)).for_each(|word| signals.fetch(self.source.input, word, band));
        signals.output.claim(band.clone());
        // Row `below - 1` of the input, which may lie outside it, completes row `below - 2` of the output.
        for below in band.start..band.end + 2 {
            self.rows.rotate_left(1);
            let mut first = true;
            for (word, tables) in self.tables.chunks(8 * TABLE_LEN).enumerate() {
                if !(1..=shape.height).contains(&below) {
                    break;
                }
                let bits = &signals.row(self.source.input, word, below - 1, pooled)[columns.clone()];
                if !silent(bits) {
                    match tables.len() / TABLE_LEN {
                        4 => look_up::<S, 4>(simd, bits, tables, &mut self.rows[2], first),
                        _ => look_up::<S, 8>(simd, bits, tables, &mut self.rows[2], first),
                    }
                    first = false;
                }
            }
            if first {
                self.rows[2].fill(0);
            }
            if below >= band.start + 2 {
                // Lane kx of each pixel gathers its column of the kernel. The oldest row is not needed again.
                let [upper, middle, lower] = &mut self.rows;
                upper.iter_mut().zip(&middle[3..]).zip(&lower[6..]).for_each(|((upper, middle), lower)| {
                    *upper = upper.wrapping_add(*middle).wrapping_add(*lower);
                });
                for (sum, three) in
                    numbers[columns.start..].iter_mut().zip(upper.as_chunks::<16>().0.windows(3))
                {
                    *sum = three[0][0] + three[1][1] + three[2][2];
                }
                upper[..16].fill(0);
                upper[16 * (columns.len() + 1)..].fill(0);
                signals.output.write(below - 2..below - 1, numbers);
            }
        }
    }
}

/// Adds the taps of one word of channels, which has this many bytes. The `first` to reach the row overwrites it.
#[inline(always)]
fn look_up<S: Simd, const BYTES: usize>(
    simd: S,
    bits: &[AtomicU64],
    tables: &[i16],
    row: &mut [i16],
    first: bool,
) {
    let tables = &tables.as_chunks::<TABLE_LEN>().0[..BYTES];
    let row = &mut row.as_chunks_mut::<16>().0[1..][..bits.len()];
    for x in 0..bits.len() {
        let bits = bits[x].load(Relaxed);
        let mut sum = if first { i16x16::splat(simd, 0) } else { i16x16::from_slice(simd, &row[x]) };
        for (byte, table) in tables.iter().enumerate() {
            sum += i16x16::from_slice(simd, &table[usize::from((bits >> (8 * byte)) as u8) * 16..][..16]);
        }
        sum.store_slice(&mut row[x]);
    }
}

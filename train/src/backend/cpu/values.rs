//! What passes between layers: their values forward, and sums of gradients backward.

use goldeye_model::net::Activation;
use goldeye_numerics::{Aligned, add_scaled};

/// `scale * z + offset` for each channel, repeated over a number of pixels that divides a row.
pub(super) struct RowAffine {
    pub scale: Aligned<f32>,
    pub offset: Aligned<f32>,
}

/// The values of a source before their activation, as `[frame][y][x][channel]`.
#[derive(Clone, Copy)]
pub(super) struct Input<'a> {
    pub values: &'a [f32],
    /// Comes before the activation. Spikes have none.
    pub affine: Option<&'a RowAffine>,
    pub activation: Activation,
}

impl Input<'_> {
    /// Copies whole rows of the values, with the affine map applied.
    #[inline(always)]
    pub fn charged(&self, rows: &[f32], out: &mut [f32]) {
        let Some(RowAffine { scale, offset }) = self.affine else { return out.copy_from_slice(rows) };
        for (out, z) in out.chunks_exact_mut(scale.len()).zip(rows.chunks_exact(scale.len())) {
            for ((out, z), (scale, offset)) in out.iter_mut().zip(z).zip(scale.iter().zip(offset.iter())) {
                *out = scale * z + offset;
            }
        }
    }

    /// The scales and offsets of `len` channels, 16 at most.
    #[inline(always)]
    pub fn factors(&self, channel: usize, len: usize) -> [&[f32]; 2] {
        match self.affine {
            Some(RowAffine { scale, offset }) => [&scale[channel..][..len], &offset[channel..][..len]],
            None => [&[1.0; 16][..len], &[0.0; 16][..len]],
        }
    }
}

/// A gradient that sums over consumers. The first overwrites it, which saves a pass to clear it.
pub(super) struct Sum<'a> {
    pub values: &'a mut [f32],
    pub fresh: bool,
}

impl Sum<'_> {
    #[inline(always)]
    pub fn add(&mut self, start: usize, terms: &[f32]) {
        let sums = &mut self.values[start..][..terms.len()];
        if self.fresh { sums.copy_from_slice(terms) } else { add_scaled(sums, terms, 1.0) }
    }
}

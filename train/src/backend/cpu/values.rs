//! What passes between layers: their values forward, and sums of gradients backward.

use goldeye_model::net::{Activation, THRESHOLD};
use goldeye_numerics::{Aligned, add_scaled};

use super::neurons::output;

/// `scale * z + offset` for each channel, repeated over a number of pixels that divides a row.
pub(super) struct RowAffine {
    pub scale: Aligned<f32>,
    pub offset: Aligned<f32>,
}

/// A layer's values before their activation, as `[frame][y][x][channel]`. Memory is what training waits for, so of a
/// spiking neuron only the spike is kept: 0 or 1, which its activation leaves as it is.
#[derive(Clone, Copy)]
pub(super) enum Values<'a> {
    Numbers(&'a [f32]),
    Spikes(&'a [u8]),
}

/// What a layer keeps for those that read it. The memory is reused, since fresh pages cost more than the sums.
pub(super) enum Outputs {
    Numbers(Aligned<f32>),
    Spikes(Aligned<u8>),
}

impl Outputs {
    pub fn new(activation: Activation) -> Self {
        match activation {
            Activation::Lif => Self::Spikes(Aligned::default()),
            _ => Self::Numbers(Aligned::default()),
        }
    }

    pub fn reuse(&mut self, len: usize) {
        match self {
            Self::Numbers(numbers) => numbers.reuse(len),
            Self::Spikes(spikes) => spikes.reuse(len),
        }
    }

    #[inline(always)]
    pub fn set(&mut self, start: usize, charged: &[f32]) {
        match self {
            Self::Numbers(numbers) => numbers[start..][..charged.len()].copy_from_slice(charged),
            Self::Spikes(spikes) => {
                for (spike, &charged) in spikes[start..][..charged.len()].iter_mut().zip(charged) {
                    *spike = u8::from(charged >= THRESHOLD);
                }
            }
        }
    }

    pub fn values(&self) -> Values<'_> {
        match self {
            Self::Numbers(numbers) => Values::Numbers(numbers),
            Self::Spikes(spikes) => Values::Spikes(spikes),
        }
    }
}

/// A source, as the layer that reads it sees it.
#[derive(Clone, Copy)]
pub(super) struct Input<'a> {
    pub values: Values<'a>,
    /// Comes before the activation. Spikes have none.
    pub affine: Option<&'a RowAffine>,
    pub activation: Activation,
}

impl<'a> Input<'a> {
    pub fn plain(values: &'a [f32]) -> Self {
        Self { values: Values::Numbers(values), affine: None, activation: Activation::Linear }
    }

    pub fn len(&self) -> usize {
        match self.values {
            Values::Numbers(numbers) => numbers.len(),
            Values::Spikes(spikes) => spikes.len(),
        }
    }

    /// Fills `out` with what the source sends, from `start` on. With an affine map, both are of whole rows.
    #[inline(always)]
    pub fn outputs(&self, start: usize, out: &mut [f32]) {
        let numbers = match self.values {
            Values::Numbers(numbers) => &numbers[start..][..out.len()],
            Values::Spikes(spikes) => {
                return out.iter_mut().zip(&spikes[start..]).for_each(|(out, &spike)| *out = spike.into());
            }
        };
        match self.affine {
            None => out.copy_from_slice(numbers),
            Some(RowAffine { scale, offset }) => {
                for (out, z) in out.chunks_exact_mut(scale.len()).zip(numbers.chunks_exact(scale.len())) {
                    for ((out, z), (scale, offset)) in
                        out.iter_mut().zip(z).zip(scale.iter().zip(offset.iter()))
                    {
                        *out = scale * z + offset;
                    }
                }
            }
        }
        out.iter_mut().for_each(|value| *value = output(self.activation, *value));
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

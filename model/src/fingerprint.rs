//! Tells targets apart by what they show, so that a model is never tested on one that it has learnt.

use goldeye_numerics::mix_seeds;

/// A hash of a target's pixels, in 255ths. Two different targets share one with a chance of 1 in 4 billion.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Fingerprint(pub u32);

impl Fingerprint {
    /// Of a tile in 0..1. Weights files hold these, so the function must never change.
    pub fn of(tile: &[f32]) -> Self {
        let word = |pixels: &[f32]| {
            pixels.iter().fold(0, |word, pixel| word << 8 | u64::from((255.0 * pixel).round() as u8))
        };
        Self(tile.chunks(8).fold(tile.len() as u64, |hash, pixels| mix_seeds(&[hash, word(pixels)])) as u32)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn every_pixel_counts_and_rounding_does_not() {
        let lit = |pixel: usize, level: f32| {
            Fingerprint::of(&(0..784).map(|at| if at == pixel { level } else { 0.0 }).collect::<Vec<_>>())
        };
        assert_eq!((0..784).map(|pixel| lit(pixel, 1.0)).collect::<HashSet<_>>().len(), 784);
        assert_eq!(lit(5, 0.4), lit(5, 0.4001));
    }
}

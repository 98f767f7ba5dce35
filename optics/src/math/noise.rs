//! Normal noise. It is drawn 16 lanes at a time on every processor, so that a seed means the same everywhere.

use std::f32::consts::FRAC_PI_2;

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f32x16, i32x16, u32x16};
use goldeye_numerics::level;
use rand::Rng;

use super::{LANES, ln, polynomial};

/// Standard normal noise from one xoshiro128+ generator in each lane.
pub struct Noise {
    state: [[u32; LANES]; 4],
}

impl Noise {
    pub fn new(rng: &mut impl Rng) -> Self {
        Self { state: rng.random() }
    }

    /// Fills `values`, whose length is a multiple of `2 * LANES`.
    pub fn fill(&mut self, values: &mut [f32]) {
        dispatch!(level(), simd => self.fill_with(simd, values));
    }

    /// Above 0 and up to 1.
    #[inline(always)]
    pub fn uniform<S: Simd>(&mut self, simd: S) -> f32x16<S> {
        unit(self.bits(simd))
    }

    /// Nearly standard normal, and much cheaper: the sum of four random bytes. It ends at 3.45 deviations.
    #[inline(always)]
    pub fn bell<S: Simd>(&mut self, simd: S) -> f32x16<S> {
        const MEAN: f32 = 510.0;
        const DEVIATION: f32 = 147.8;
        let bits = self.bits(simd);
        let pairs = (bits & 0x00FF_00FF) + ((bits >> 8) & 0x00FF_00FF);
        let sum: i32x16<S> = ((pairs & 0xFFFF) + (pairs >> 16)).bitcast();
        sum.to_float::<f32x16<S>>().mul_add(DEVIATION.recip(), -MEAN / DEVIATION)
    }

    #[inline(always)]
    fn bits<S: Simd>(&mut self, simd: S) -> u32x16<S> {
        let mut state = self.load(simd);
        let bits = next(&mut state);
        self.store(state);
        bits
    }

    #[inline(always)]
    fn load<S: Simd>(&self, simd: S) -> [u32x16<S>; 4] {
        let [a, b, c, d] = &self.state;
        let load = u32x16::load_array_ref;
        [load(simd, a), load(simd, b), load(simd, c), load(simd, d)]
    }

    #[inline(always)]
    fn store<S: Simd>(&mut self, state: [u32x16<S>; 4]) {
        for (saved, lanes) in self.state.iter_mut().zip(state) {
            lanes.store_array(saved);
        }
    }

    /// The Box-Muller transform. The angle covers half a turn, and a spare bit mirrors it.
    #[inline(always)]
    fn fill_with<S: Simd>(&mut self, simd: S, values: &mut [f32]) {
        let mut state = self.load(simd);
        for pair in values.chunks_exact_mut(2 * LANES) {
            let first = next(&mut state);
            let second = next(&mut state);
            let radius = (ln(unit(first)) * -2.0).max(0.0).sqrt();
            let angle = unit(second << 1).mul_add(2.0 * FRAC_PI_2, -FRAC_PI_2);
            let square = angle * angle;
            let sine = angle * polynomial(square, [-1.0 / 5040.0, 1.0 / 120.0, -1.0 / 6.0, 1.0]);
            let cosine = polynomial(square, [1.0 / 40320.0, -1.0 / 720.0, 1.0 / 24.0, -0.5, 1.0]);
            let mirrored = f32x16::from_bits(cosine.to_bits() ^ (second & 0x8000_0000));
            (radius * sine).store_slice(&mut pair[..LANES]);
            (radius * mirrored).store_slice(&mut pair[LANES..]);
        }
        self.store(state);
    }
}

#[inline(always)]
fn next<S: Simd>([a, b, c, d]: &mut [u32x16<S>; 4]) -> u32x16<S> {
    let result = *a + *d;
    let shifted = *b << 9;
    *c ^= *a;
    *d ^= *b;
    *b ^= *c;
    *a ^= *d;
    *c ^= shifted;
    *d = (*d << 11) | (*d >> 21);
    result
}

/// The top 23 bits as a number above 0 and up to 1.
#[inline(always)]
fn unit<S: Simd>(bits: u32x16<S>) -> f32x16<S> {
    -f32x16::from_bits((bits >> 9) | 1f32.to_bits()) + 2.0
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::SmallRng;

    use super::*;

    #[test]
    fn noise_is_normal_and_white() {
        let mut values = vec![0.0; 1 << 20];
        Noise::new(&mut SmallRng::seed_from_u64(1)).fill(&mut values);
        let count = values.len() as f64;
        for (power, expected, error) in [(1, 0.0, 0.004), (2, 1.0, 0.006), (3, 0.0, 0.015), (4, 3.0, 0.04)] {
            let moment = values.iter().map(|&value| f64::from(value).powi(power)).sum::<f64>() / count;
            assert!((moment - expected).abs() < error, "moment {power} is {moment}");
        }
        for lag in [1, LANES, 2 * LANES, 128] {
            let sum: f64 = values.iter().zip(&values[lag..]).map(|(a, b)| f64::from(a * b)).sum();
            assert!((sum / count).abs() < 0.004, "lag {lag}");
        }
    }
}

//! Vector arithmetic: elementary functions and noise, for the simulators.

mod noise;

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_PI_2, LN_2, LOG2_E};

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, i32x16};

pub use self::noise::Noise;

/// The lanes of a vector. Images and matrices are padded to a multiple of it.
pub const LANES: usize = 16;

/// The natural logarithm of a positive normal number, to about 1e-5. It spares the division that makes the one in
/// `numerics` exact, which no simulated pixel needs.
#[inline(always)]
pub fn ln<S: Simd>(x: f32x16<S>) -> f32x16<S> {
    // x = 2^exponent (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
    let bits: i32x16<S> = x.bitcast();
    let exponent = (bits - FRAC_1_SQRT_2.to_bits() as i32) >> 23;
    let f = (bits - (exponent << 23)).bitcast::<f32x16<S>>() - 1.0;
    // A Chebyshev fit of ln(1 + f) / f.
    let ratio = polynomial(f, [-0.14021623, 0.21965708, -0.25433356, 0.33265907, -0.4998948, 1.0000037]);
    exponent.to_float::<f32x16<S>>().mul_add(LN_2, f * ratio)
}

/// `exp(-x)` for `x` from 0 on, to about 1e-4. It stays above the slow, subnormal numbers.
#[inline(always)]
pub fn decay<S: Simd>(x: f32x16<S>) -> f32x16<S> {
    // Adding 1.5 * 2^23 leaves the nearest integer in the low bits of the mantissa.
    const ROUND: f32 = 12_582_912.0;
    let x = x.min(30.0);
    let shifted = x.mul_add(-LOG2_E, ROUND);
    let rest = (shifted - ROUND).mul_add(-LN_2, -x);
    let series = polynomial(rest, [1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0]);
    (series.bitcast::<i32x16<S>>() + (shifted.bitcast::<i32x16<S>>() << 23)).bitcast()
}

/// The cosine of an angle in whole turns, to about 1e-5.
#[inline(always)]
pub fn cos_turns<S: Simd>(turns: f32x16<S>) -> f32x16<S> {
    // cos a = sin(pi / 2 - |a|), for a within half a turn of zero.
    let angle = (turns - (turns + 0.5).floor()).abs().mul_add(-4.0 * FRAC_PI_2, FRAC_PI_2);
    angle * polynomial(angle * angle, [1.0 / 362_880.0, -1.0 / 5040.0, 1.0 / 120.0, -1.0 / 6.0, 1.0])
}

/// Horner's rule, with the highest power first.
#[inline(always)]
fn polynomial<S: Simd, const N: usize>(x: f32x16<S>, coefficients: [f32; N]) -> f32x16<S> {
    let mut sum = f32x16::splat(x.simd, coefficients[0]);
    for &coefficient in &coefficients[1..] {
        sum = sum.mul_add(x, coefficient);
    }
    sum
}

#[cfg(test)]
mod tests {
    use fearless_simd::{Level, dispatch};

    use super::*;

    #[test]
    fn the_decay_matches_the_library() {
        for x in (0..3000).map(|step| step as f32 / 100.0) {
            let ours = dispatch!(Level::new(), simd => decay(f32x16::splat(simd, x))[0]);
            assert!((ours * x.exp() - 1.0).abs() < 1e-4, "exp -{x} = {ours}");
        }
    }

    #[test]
    fn the_logarithm_matches_the_library() {
        for x in (-3000..3000).map(|step| 1.007f32.powi(step)) {
            let ours = dispatch!(Level::new(), simd => ln(f32x16::splat(simd, x))[0]);
            assert!((ours - x.ln()).abs() < 1e-5, "ln {x} = {ours}");
        }
    }
}

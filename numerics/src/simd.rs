//! The choice of vector instructions, and loops that vectorise.

use std::sync::LazyLock;

use fearless_simd::Level;

/// Every instruction set that this processor runs, by name, the widest first.
pub fn levels() -> Vec<(&'static str, Level)> {
    let best = Level::new();
    #[cfg(target_arch = "x86_64")]
    let levels = [
        best.as_avx512().map(|simd| ("avx512", Level::Avx512(simd))),
        best.as_avx2().map(|simd| ("avx2", Level::Avx2(simd))),
        best.as_sse4_2().map(|simd| ("sse4.2", Level::Sse4_2(simd))),
    ];
    #[cfg(target_arch = "aarch64")]
    let levels = [Some(("neon", best))];
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let levels = [Some(("native", best))];
    levels.into_iter().flatten().chain([("portable", Level::baseline())]).collect()
}

/// The widest level, or the one that `GOLDEYE_SIMD` names if the processor has it.
static CHOSEN: LazyLock<(&str, Level)> = LazyLock::new(|| {
    let levels = levels();
    let wanted = std::env::var("GOLDEYE_SIMD").unwrap_or_default();
    *levels.iter().find(|(name, _)| *name == wanted).unwrap_or(&levels[0])
});

#[inline]
pub fn level() -> Level {
    CHOSEN.1
}

/// The name of the vector instruction set in use.
pub fn simd_name() -> &'static str {
    CHOSEN.0
}

/// Compiles a block once for each instruction set and runs the chosen one, so that its loops vectorise.
#[macro_export]
macro_rules! vectorised {
    ($body:expr) => {
        $crate::dispatch!($crate::level(), _ => $body)
    };
}

/// e^x to a relative error of 1e-6. It vectorises, and every processor gives the same bits.
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    // Adding 1.5 * 2^23 leaves the nearest integer in the low bits of the mantissa.
    const ROUND: f32 = 12_582_912.0;
    let x = x.clamp(-80.0, 80.0);
    let shifted = x * std::f32::consts::LOG2_E + ROUND;
    let power = shifted - ROUND;
    let r = x - power * 0.693_359_4 + power * 2.121_944_4e-4;
    let series =
        1.0 + r * (1.0 + r * (0.5 + r * (1.0 / 6.0 + r * (1.0 / 24.0 + r * (1.0 / 120.0 + r / 720.0)))));
    series * f32::from_bits(shifted.to_bits().wrapping_add(127) << 23)
}

/// The natural logarithm of a positive normal number, to 2e-7. It vectorises likewise.
#[inline(always)]
pub fn ln(x: f32) -> f32 {
    // x = 2^power * m, with m between sqrt(1/2) and sqrt(2), and ln m = 2 artanh((m - 1) / (m + 1)).
    let power = (x.to_bits().wrapping_sub(std::f32::consts::FRAC_1_SQRT_2.to_bits()) as i32) >> 23;
    let mantissa = f32::from_bits(x.to_bits().wrapping_sub((power << 23) as u32));
    let t = (mantissa - 1.0) / (mantissa + 1.0);
    let series = 1.0 + t * t * (1.0 / 3.0 + t * t * (0.2 + t * t / 7.0));
    power as f32 * std::f32::consts::LN_2 + 2.0 * t * series
}

#[inline(always)]
pub fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + exp(-x))
}

/// A sum in sixteen lanes, which vectorises without changing its result.
#[inline(always)]
pub fn sum_by(values: &[f32], f: impl Fn(f32) -> f32) -> f32 {
    let (chunks, rest) = values.as_chunks::<16>();
    let mut lanes = [0.0; 16];
    for chunk in chunks {
        lanes.iter_mut().zip(chunk).for_each(|(lane, &value)| *lane += f(value));
    }
    lanes.iter().sum::<f32>() + rest.iter().map(|&value| f(value)).sum::<f32>()
}

/// The sum of the products, in sixteen lanes likewise.
#[inline(always)]
pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    let (a, a_rest) = a.as_chunks::<16>();
    let (b, b_rest) = b.as_chunks::<16>();
    let mut lanes = [0.0; 16];
    for (a, b) in a.iter().zip(b) {
        (0..16).for_each(|lane| lanes[lane] += a[lane] * b[lane]);
    }
    lanes.iter().sum::<f32>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f32>()
}

#[inline(always)]
pub fn add_scaled(sums: &mut [f32], values: &[f32], scale: f32) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += scale * value);
}

/// The positions of the set bits, from the lowest.
#[inline(always)]
pub fn ones(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(
        #[inline(always)]
        move || {
            (bits != 0).then(|| {
                let position = bits.trailing_zeros() as usize & 63;
                bits &= bits - 1;
                position
            })
        },
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn exp_and_ln_match_the_library() {
        for x in (-700..700).map(|tenths| tenths as f32 / 10.0) {
            assert!((super::exp(x) / x.exp() - 1.0).abs() < 2e-6, "{x}");
            assert!((super::ln(x.exp()) - x).abs() < 2e-7 * x.abs().max(1.0), "{x}");
        }
    }
}

//! The ideal pixel, whose events in a frame have a closed form.

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, i32x16, u32x16};

use super::{Catch, Fired, Lighting, MIN_THRESHOLD, ON_BIT, Pixels, lanes};
use crate::Settings;
use crate::math::{LANES, Noise, ln};

/// A pixel counts as settled when this share of a step is left.
const SETTLED: f32 = 1e-3;

/// The latest that an event comes after its frame starts.
pub fn settling_us(settings: &Settings) -> u32 {
    settings.latency_us + (-SETTLED.ln() * settings.pixel_tau_us as f32).ceil() as u32
}

/// A pixel settles towards its new level, so that the change which is left falls as `exp(-t / tau)`. It fires each
/// time that the change has shrunk by its threshold, and loses what passes while it is blind.
#[inline(always)]
pub fn expose<S: Simd>(
    simd: S,
    settings: &Settings,
    pixels: &mut [Pixels],
    lighting: Lighting,
    noise: &mut Noise,
    readout: &mut impl Catch,
) {
    const BATCH: usize = 64;
    let pixel_noise = settings.pixel_noise as f32;
    let speckle_contrast = settings.speckle_contrast as f32;
    let per_stray_light = (settings.stray_light as f32).recip();
    let tau_us = settings.pixel_tau_us as f32;
    let latency_us = settings.latency_us;
    let kept = (-(settings.refractory_us as f32) / tau_us).exp();
    let mut normal = [[[0.0; LANES]; BATCH]; 2];
    let draws = if matches!(lighting, Lighting::Laser { .. }) { 2 } else { 1 };
    for (index, pixels) in pixels.iter_mut().enumerate() {
        if index % BATCH == 0 {
            noise.fill(normal[..draws].as_flattened_mut().as_flattened_mut());
        }
        let level = match lighting {
            Lighting::Rest => f32x16::splat(simd, 0.0),
            Lighting::Laser { light } => {
                let speckle = f32x16::load_array_ref(simd, &normal[1][index % BATCH]);
                let speckle = speckle.mul_add(speckle_contrast, 1.0).max(0.0);
                ln((lanes(simd, light, index) * speckle).mul_add(per_stray_light, 1.0))
            }
            Lighting::Shadow { light, depth } => lanes(simd, light, index) * -depth,
        };
        let level = f32x16::load_array_ref(simd, &normal[0][index % BATCH]).mul_add(pixel_noise, level);

        let change = level - f32x16::load_array_ref(simd, &pixels.reference);
        let rises = change.simd_gt(0.0);
        let threshold =
            rises.select(f32x16::load_array_ref(simd, &pixels.on), f32x16::load_array_ref(simd, &pixels.off));
        let mut left = change.abs();
        let mut fires = left.simd_ge(threshold);
        if !fires.any_true() {
            continue;
        }
        let words = u32x16::load_array_ref(simd, &pixels.words);
        let words = rises.select(words | ON_BIT, words);
        let per_change = left.max(MIN_THRESHOLD).recip();
        while fires.any_true() {
            let after = left - threshold;
            let delays_us: i32x16<S> = (ln((after * per_change).max(SETTLED)) * -tau_us).to_int();
            let fired = Fired { vector: index, lanes: fires, rises, words };
            readout.fired(simd, fired, delays_us.cast_unsigned() + latency_us);
            left = fires.select(after * kept, left);
            fires = left.simd_ge(threshold);
        }
        (level - left.copysign(change)).store_array(&mut pixels.reference);
    }
}

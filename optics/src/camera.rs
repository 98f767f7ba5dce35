//! Event pixels. Their thresholds and hot pixels belong to one camera, and its seed fixes them.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16, i32x16, mask32x16, u32x16};
use goldeye_events::{Size, evt2};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use rand_distr::{Poisson, StandardNormal};

use crate::Settings;
use crate::math::{LANES, Noise, ln};

/// No pixel is more sensitive than this, which bounds its events in a frame.
const MIN_THRESHOLD: f32 = 0.01;
/// A pixel counts as settled when this share of a step is left.
const SETTLED: f32 = 1e-3;
/// Keeps a camera's numbers apart from those of a trajectory with the same seed.
const CAMERA_STREAM: u64 = 0xCA3E_7A5E_ED00_0000;

/// The log intensity of a frame, 0 at rest, from the blurred light of the target.
#[derive(Clone, Copy)]
pub enum Lighting<'a> {
    /// No target.
    Rest,
    /// `ln(1 + light (1 + speckle_contrast noise) / stray_light)`
    Laser { light: &'a [f32], speckle_contrast: f32, stray_light: f32 },
    /// `-depth light`
    Shadow { light: &'a [f32], depth: f32 },
}

/// The pixels of one vector that fire together.
pub struct Fired<S: Simd> {
    /// Counted along the region's rows.
    pub vector: usize,
    pub lanes: mask32x16<S>,
    pub rises: mask32x16<S>,
    /// Their EVT2 words at time 0.
    pub words: u32x16<S>,
}

/// Takes a camera's events, each with its time after the start of the frame.
pub trait Catch {
    fn fired<S: Simd>(&mut self, simd: S, fired: Fired<S>, delays_us: u32x16<S>);
    /// A noise event.
    fn stray(&mut self, pixel: (u16, u16), on: bool, delay_us: u32);
}

/// The latest that an event comes after its frame starts.
pub fn settling_us(settings: &Settings) -> u32 {
    settings.latency_us + (-SETTLED.ln() * settings.pixel_tau_us as f32).ceil() as u32
}

/// Neighbours in a row of the region. Padding lanes have endless thresholds.
#[derive(Clone)]
#[repr(align(64))]
struct Pixels {
    on: [f32; LANES],
    off: [f32; LANES],
    /// The log intensity at the last event.
    reference: [f32; LANES],
    /// An OFF event at time 0.
    words: [u32; LANES],
}

pub struct Camera {
    settings: Settings,
    pixels: Vec<Pixels>,
    hot: Vec<(u16, u16)>,
}

impl Camera {
    pub fn new(settings: &Settings, seed: u64) -> Self {
        let mut rng = SmallRng::seed_from_u64(seed ^ CAMERA_STREAM);
        let (region, threshold) = (settings.region, settings.threshold as f32);
        let blind = [f32::INFINITY; LANES];
        let padding = Pixels { on: blind, off: blind, reference: [0.0; LANES], words: [0; LANES] };
        let vectors = usize::from(region.width).div_ceil(LANES);
        let mut pixels = vec![padding; vectors * usize::from(region.height)];
        for (y, row) in (region.y..).zip(pixels.chunks_exact_mut(vectors)) {
            for (column, x) in (region.x..region.x + region.width).enumerate() {
                let mut normal = |spread: f64| spread as f32 * rng.sample::<f32, _>(StandardNormal);
                let shared = normal(settings.threshold_spread);
                let [on, off] = [1.0 + settings.imbalance as f32, 1.0].map(|gain| {
                    (gain * threshold * (shared + normal(settings.polarity_spread)).exp()).max(MIN_THRESHOLD)
                });
                let (pixels, lane) = (&mut row[column / LANES], column % LANES);
                (pixels.on[lane], pixels.off[lane]) = (on, off);
                pixels.reference[lane] = rng.random_range(-0.5..0.5) * threshold;
                pixels.words[lane] = evt2::cd_word(x, y, false, 0);
            }
        }
        let hot = (0..settings.hot_pixel_count).map(|_| anywhere(settings.sensor, &mut rng)).collect();
        Self { settings: settings.clone(), pixels, hot }
    }

    /// Adds the events of a new frame.
    pub fn expose(&mut self, lighting: Lighting, noise: &mut Noise, readout: &mut impl Catch) {
        dispatch!(Level::new(), simd => self.expose_with(simd, lighting, noise, readout));
    }

    /// A pixel settles towards its new level, so that the change which is left falls as
    /// `exp(-t / tau)`. It fires each time that the change has shrunk by its threshold, and loses
    /// what passes while it is blind.
    #[inline(always)]
    fn expose_with<S: Simd>(
        &mut self,
        simd: S,
        lighting: Lighting,
        noise: &mut Noise,
        readout: &mut impl Catch,
    ) {
        const BATCH: usize = 64;
        let Settings { pixel_noise, pixel_tau_us, latency_us, refractory_us, .. } = self.settings;
        let (pixel_noise, tau_us) = (pixel_noise as f32, pixel_tau_us as f32);
        let kept = (-(refractory_us as f32) / tau_us).exp();
        let on_bit = evt2::cd_word(0, 0, true, 0);
        let mut normal = [[[0.0; LANES]; BATCH]; 2];
        let draws = if matches!(lighting, Lighting::Laser { .. }) { 2 } else { 1 };
        for (index, pixels) in self.pixels.iter_mut().enumerate() {
            if index % BATCH == 0 {
                noise.fill(normal[..draws].as_flattened_mut().as_flattened_mut());
            }
            let level = match lighting {
                Lighting::Rest => f32x16::splat(simd, 0.0),
                Lighting::Laser { light, speckle_contrast, stray_light } => {
                    let speckle = f32x16::load_array_ref(simd, &normal[1][index % BATCH]);
                    let speckle = speckle.mul_add(speckle_contrast, 1.0).max(0.0);
                    ln((lanes(simd, light, index) * speckle).mul_add(stray_light.recip(), 1.0))
                }
                Lighting::Shadow { light, depth } => lanes(simd, light, index) * -depth,
            };
            let level = f32x16::load_array_ref(simd, &normal[0][index % BATCH]).mul_add(pixel_noise, level);

            let change = level - f32x16::load_array_ref(simd, &pixels.reference);
            let rises = change.simd_gt(0.0);
            let threshold = rises
                .select(f32x16::load_array_ref(simd, &pixels.on), f32x16::load_array_ref(simd, &pixels.off));
            let mut left = change.abs();
            let mut fires = left.simd_ge(threshold);
            if !fires.any_true() {
                continue;
            }
            let words = u32x16::load_array_ref(simd, &pixels.words);
            let words = rises.select(words | on_bit, words);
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

    /// Adds the background and the hot pixels' events of the next `length_us`, as Poisson processes.
    pub fn add_noise_events(&self, length_us: u32, rng: &mut SmallRng, readout: &mut impl Catch) {
        let mut count = |rate_hz: f64| {
            Poisson::new(rate_hz * f64::from(length_us) / 1e6)
                .map_or(0, |poisson| rng.sample(poisson) as usize)
        };
        let (background, hot) =
            (count(self.settings.sensor_background_hz()), count(self.settings.all_hot_hz()));
        for event in 0..background + hot {
            let pixel = if event < background {
                anywhere(self.settings.sensor, rng)
            } else {
                self.hot[rng.random_range(0..self.hot.len())]
            };
            let delay_us = rng.random_range(0..length_us);
            readout.stray(pixel, rng.random(), delay_us);
        }
    }
}

/// One vector of a picture. Its truncated Fourier sum can ring just below zero.
#[inline(always)]
fn lanes<S: Simd>(simd: S, light: &[f32], index: usize) -> f32x16<S> {
    f32x16::from_slice(simd, &light[index * LANES..][..LANES]).max(0.0)
}

fn anywhere(sensor: Size, rng: &mut SmallRng) -> (u16, u16) {
    (rng.random_range(0..sensor.width), rng.random_range(0..sensor.height))
}

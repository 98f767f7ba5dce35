//! Event pixels. Their thresholds and hot pixels belong to one camera, and its seed fixes them.

mod analogue;
mod settling;

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f32x16, mask32x16, u32x16};
use goldeye_events::{Size, evt2};
use goldeye_numerics::level;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use rand_distr::{Poisson, StandardNormal};

use self::analogue::Circuits;
use crate::Settings;
use crate::math::{LANES, Noise};

/// No pixel is more sensitive than this, which bounds its events in a frame.
const MIN_THRESHOLD: f32 = 0.01;
/// Keeps a camera's numbers apart from those of a trajectory with the same seed.
const CAMERA_STREAM: u64 = 0xCA3E_7A5E_ED00_0000;
/// Turns the word of an OFF event into that of an ON event.
const ON_BIT: u32 = evt2::cd_word(0, 0, true, 0);

/// What the target does to the light, from its blurred picture `light`.
#[derive(Clone, Copy)]
pub enum Lighting<'a> {
    /// No target.
    Rest,
    /// It adds `light (1 + speckle_contrast noise)` to the stray light.
    Laser { light: &'a [f32] },
    /// It lowers the log intensity by `depth light`.
    Shadow { light: &'a [f32], depth: f32 },
}

/// One frame of light.
#[derive(Clone, Copy)]
pub struct Exposure<'a> {
    pub lighting: Lighting<'a>,
    pub length_us: u32,
    /// How far a refresh flash takes the whole plane towards black.
    pub flash: f32,
}

/// The change of log intensity at which one pixel fires.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Thresholds {
    pub on: f32,
    pub off: f32,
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

/// Neighbours in a row of the region. Padding lanes have endless thresholds.
#[derive(Clone)]
#[repr(align(64))]
struct Pixels {
    on: [f32; LANES],
    off: [f32; LANES],
    /// The log intensity at the last event, less that at rest. Analogue pixels only start from it.
    reference: [f32; LANES],
    /// An OFF event at time 0.
    words: [u32; LANES],
}

pub struct Camera {
    settings: Settings,
    pixels: Vec<Pixels>,
    /// Only if the pixels must be followed through each frame.
    circuits: Option<Circuits>,
    hot: Vec<(u16, u16)>,
}

impl Camera {
    /// In reflection, `lamp` gives the light at rest on each pixel of the region.
    pub fn new(settings: &Settings, seed: u64, lamp: impl Fn(usize, usize) -> f32) -> Self {
        let mut rng = SmallRng::seed_from_u64(seed ^ CAMERA_STREAM);
        let region = settings.region;
        let threshold = settings.threshold as f32;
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
                let pixels = &mut row[column / LANES];
                let lane = column % LANES;
                pixels.on[lane] = on;
                pixels.off[lane] = off;
                pixels.reference[lane] = rng.random_range(-0.5..0.5) * threshold;
                pixels.words[lane] = evt2::cd_word(x, y, false, 0);
            }
        }
        let hot = (0..settings.hot_pixel_count).map(|_| anywhere(settings.sensor, &mut rng)).collect();
        let circuits =
            analogue::is_needed(settings).then(|| Circuits::new(settings, &pixels, lamp, &mut rng));
        Self { settings: settings.clone(), pixels, circuits, hot }
    }

    /// Of each pixel of the region, row by row.
    pub fn thresholds(&self) -> Vec<Thresholds> {
        let lanes = self.pixels.iter().flat_map(|pixels| pixels.on.iter().zip(&pixels.off));
        lanes.filter(|(on, _)| on.is_finite()).map(|(&on, &off)| Thresholds { on, off }).collect()
    }

    /// Whether every event comes within the frame that caused it.
    pub fn settles_within_a_frame(&self) -> bool {
        self.circuits.is_none() && settling::settling_us(&self.settings) < self.settings.frame_us
    }

    /// Adds the events of a new frame.
    pub fn expose(&mut self, exposure: Exposure, noise: &mut Noise, readout: &mut impl Catch) {
        let Self { settings, pixels, circuits, .. } = self;
        match circuits {
            None => {
                dispatch!(level(), simd => settling::expose(simd, settings, pixels, exposure.lighting, noise, readout))
            }
            Some(circuits) => {
                dispatch!(level(), simd => circuits.expose(simd, settings, pixels, exposure, noise, readout))
            }
        }
    }

    /// Lets time pass at rest, with no new frame.
    pub fn wait(&mut self, length_us: u32, noise: &mut Noise, readout: &mut impl Catch) {
        if self.circuits.is_some() && length_us > 0 {
            self.expose(Exposure { lighting: Lighting::Rest, length_us, flash: 0.0 }, noise, readout);
        }
    }

    /// Adds the background and the hot pixels' events of the next `length_us`, as Poisson processes.
    pub fn add_noise_events(&self, length_us: u32, rng: &mut SmallRng, readout: &mut impl Catch) {
        let mut count = |rate_hz: f64| {
            Poisson::new(rate_hz * f64::from(length_us) / 1e6)
                .map_or(0, |poisson| rng.sample(poisson) as usize)
        };
        let background = count(self.settings.sensor_background_hz());
        let hot = count(self.settings.all_hot_hz());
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

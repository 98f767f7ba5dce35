//! Sets of flaws: two rigs, kinds of pixel from the literature, and random benches between and beyond them.
//!
//! All sizes are estimates. None was fitted to a real recording.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::names::named;
use crate::{Geometry, Settings};

/// Keeps a random bench's numbers apart from those of a camera or a path with the same seed.
const RANDOM_STREAM: u64 = 0x7269_6773_0000_0000;
/// Of this many random benches, one has no flaw.
const IDEAL_ONE_IN: u32 = 8;
/// The greatest severity of a random bench.
const MAX_SEVERITY: f64 = 1.2;
/// No flaw of a random bench is stronger than this many times that of [`Rig::Harsh`], on the scale of severity.
const MAX_STRENGTH: f64 = 1.5;

named! {
    /// A bench with the flaws of a real one.
    pub enum Rig for "rig" {
        Ideal = "ideal",
        /// What a careful lab might have.
        Lab = "lab",
        /// A narrow beam, a rough slab, and a slow and noisy camera.
        Harsh = "harsh",
    }
}

impl Rig {
    /// `base` with this rig's flaws.
    pub fn apply(self, base: Settings) -> Settings {
        let flashes = u32::from(base.geometry == Geometry::Reflection);
        // The noise of these pixels is shot noise, and their speed is that of the photoreceptor.
        let real = Settings {
            beam_offset_mm: 2.5,
            threshold_spread: 0.1,
            pixel_noise: 0.0,
            pixel_tau_us: 400,
            ..base.clone()
        };
        match self {
            Self::Ideal => base,
            Self::Lab => Settings {
                beam_mm: 30.0,
                unevenness: 0.08,
                lens_distortion: 0.04,
                stray_light: 0.01,
                ripple: 0.1,
                source_noise: 0.01,
                flashes,
                flash_depth: 0.5,
                threshold: 0.2,
                polarity_spread: 0.1,
                imbalance: 0.1,
                lag_us: 600,
                refractory_us: 50,
                leak_hz: 0.3,
                shot_hz: 2.0,
                readout_mev_per_s: 30.0,
                ..real
            },
            Self::Harsh => Settings {
                beam_mm: 22.0,
                unevenness: 0.15,
                lens_distortion: 0.08,
                stray_light: 0.02,
                ripple: 0.3,
                source_noise: 0.03,
                flashes: 2 * flashes,
                flash_depth: 1.0,
                threshold: 0.25,
                polarity_spread: 0.15,
                imbalance: -0.15,
                lag_us: 2000,
                refractory_us: 200,
                leak_hz: 1.0,
                shot_hz: 8.0,
                readout_mev_per_s: 10.0,
                ..real
            },
        }
    }
}

named! {
    /// A pixel with the traits of a published simulator. It is no copy of that simulator.
    pub enum PixelKind for "kind of pixel" {
        /// Hu, Liu and Delbruck (2021): a low-pass on the log intensity that is slow in the dark, leak and shot noise.
        V2e = "v2e",
        /// Rebecq, Gehrig and Scaramuzza (2018): no lag and no noise events, but a threshold that is drawn anew.
        Esim = "esim",
        /// Joubert et al. (2021): that low-pass and that threshold, jitter, and a jump to the light at each noise event.
        Iebcs = "iebcs",
        /// Lin, Ma, Guo and Wen (2022): Brownian motion with a drift.
        Voltmeter = "voltmeter",
    }
}

impl PixelKind {
    /// `base` with this kind of pixel. Its thresholds, refractory time and readout stay.
    pub fn apply(self, base: Settings) -> Settings {
        let plain = Settings {
            pixel_noise: 0.0,
            pixel_tau_us: 100,
            lag_us: 0,
            low_pass_us: 0,
            leak_hz: 0.0,
            shot_hz: 0.0,
            noise_reset: 0.0,
            threshold_noise: 0.0,
            latency_jitter_us: 0,
            brownian_noise: 0.0,
            ..base
        };
        match self {
            Self::V2e => Settings { low_pass_us: 600, leak_hz: 0.1, shot_hz: 2.0, ..plain },
            Self::Esim => Settings { threshold_noise: 0.1, ..plain },
            Self::Iebcs => Settings {
                low_pass_us: 600,
                threshold_noise: 0.1,
                latency_jitter_us: 30,
                shot_hz: 2.0,
                noise_reset: 1.0,
                ..plain
            },
            Self::Voltmeter => Settings { brownian_noise: 0.3, leak_hz: 0.3, ..plain },
        }
    }
}

impl Settings {
    /// A random bench for domain randomisation: now and then this one, and otherwise one of any severity up to
    /// beyond [`Rig::Harsh`].
    pub fn randomised(&self, seed: u64) -> Self {
        let mut rng = SmallRng::seed_from_u64(seed ^ RANDOM_STREAM);
        if rng.random_ratio(1, IDEAL_ONE_IN) {
            return self.clone();
        }
        self.with_random_flaws(rng.random_range(0.0..MAX_SEVERITY), rng.random())
    }

    /// This slab, target, timing and sensor, with random light and pixels. A `severity` of 0.5 is about
    /// [`Rig::Lab`], and 1 about [`Rig::Harsh`]. Each flaw has a strength of its own around that, or is absent.
    pub fn with_random_flaws(&self, severity: f64, seed: u64) -> Self {
        let mut draw = Draw { rng: SmallRng::seed_from_u64(seed ^ RANDOM_STREAM), severity };
        let ideal = Self::default();
        // The beam's curvature, 1 / radius^2, grows with the strength.
        let beam_mm = 22.0 / draw.strength().sqrt();
        let readout_mev_per_s = 10.0 / draw.strength().powf(1.5);
        // The lag is the photoreceptor's, or a low-pass after it.
        let lag_us = (2000.0 * draw.strength().powi(2)) as u32;
        let low_pass_us = if draw.rng.random_ratio(2, 5) { lag_us } else { 0 };
        let flashes = (2.0 * draw.strength()).round() as u32;
        Self {
            rig_seed: draw.rng.random(),
            beam_mm: if beam_mm < 200.0 { beam_mm } else { 0.0 },
            beam_offset_mm: 2.0 + 3.0 * draw.strength(),
            unevenness: 0.15 * draw.strength(),
            lens_distortion: 0.08 * draw.strength() * draw.sign(0.75),
            stray_light: ideal.stray_light * 4f64.powf(draw.strength()) * draw.rng.random_range(0.7..1.3),
            ripple: 0.25 * draw.strength().powi(2),
            ripple_hz: if draw.rng.random() { 100.0 } else { 120.0 },
            source_noise: 0.03 * draw.strength().powi(2),
            flashes: if self.geometry == Geometry::Reflection { flashes } else { 0 },
            flash_depth: draw.strength().min(1.0),
            threshold: (ideal.threshold + 0.1 * draw.strength()) * draw.rng.random_range(0.85..1.15),
            threshold_spread: draw.rng.random_range(0.03..0.18),
            polarity_spread: 0.03 + 0.12 * draw.strength(),
            imbalance: 0.18 * draw.strength() * draw.sign(0.5),
            pixel_noise: draw.rng.random_range(-0.03..0.03f64).max(0.0),
            pixel_tau_us: draw.rng.random_range(100..=1000),
            latency_us: draw.rng.random_range(50..=400),
            refractory_us: (200.0 * draw.strength().powi(2)) as u32,
            lag_us: lag_us - low_pass_us,
            low_pass_us,
            leak_hz: draw.strength().powi(2),
            shot_hz: 8.0 * draw.strength().powi(2),
            noise_reset: f64::from(draw.rng.random_ratio(1, 3)),
            threshold_noise: 0.18 * draw.rare_strength(),
            latency_jitter_us: (100.0 * draw.rare_strength()) as u32,
            brownian_noise: 0.5 * draw.rare_strength(),
            readout_mev_per_s: if readout_mev_per_s < 100.0 { readout_mev_per_s } else { 0.0 },
            ..self.clone()
        }
    }
}

struct Draw {
    rng: SmallRng,
    severity: f64,
}

impl Draw {
    fn strength(&mut self) -> f64 {
        let strength = (self.severity * self.rng.random_range(0.4..1.6)).clamp(0.0, MAX_STRENGTH);
        if self.rng.random_ratio(1, 8) { 0.0 } else { strength }
    }

    /// Of a trait that only some kinds of pixel have.
    fn rare_strength(&mut self) -> f64 {
        if self.rng.random_ratio(1, 3) { self.strength() } else { 0.0 }
    }

    fn sign(&mut self, chance_of_plus: f64) -> f64 {
        if self.rng.random_bool(chance_of_plus) { 1.0 } else { -1.0 }
    }
}

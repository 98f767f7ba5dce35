//! The analogue pixel, followed tick by tick: a photoreceptor, a low-pass, and two comparators.
//!
//! With `I` the light, as a share of a fully lit plane:
//! - the photoreceptor's `u` follows `1 / I` with the time constant `lag_us x 0.1 / I`;
//! - the level follows `-ln u` with the time constant `pixel_tau_us + low_pass_us x 0.1 / I`;
//! - the change since the last event gains the level's, the leak and Brownian noise. Within a tick it is linear in time.
//!
//! An event clears the change, and holds it at 0 for the refractory time.

use std::f64::consts::TAU;

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, i32x16, mask32x16, u32x16};
use rand::Rng;
use rand::rngs::SmallRng;
use rand_distr::{Exp1, StandardNormal};

use super::{Catch, Exposure, Fired, Lighting, MIN_THRESHOLD, ON_BIT, Pixels, lanes};
use crate::math::{LANES, Noise, decay, ln};
use crate::{Geometry, Settings};

/// The light at which the settings give the time constants.
const NOMINAL_LIGHT: f32 = 0.1;
/// The length of a frame's first ticks, while bright pixels move fast. Later ticks are twice as long.
const TICK_US: u32 = 1000;
const SHORT_TICKS: u32 = 2;
/// The spread of the leak's logarithm between pixels.
const LEAK_SPREAD: f32 = 0.3;
/// Vectors that go through a frame together: enough to fill the processor's pipeline, and few enough for its cache.
const BATCH: usize = 16;

/// Whether anything keeps the pixels from the closed form of the ideal one.
pub fn is_needed(settings: &Settings) -> bool {
    let Settings { ripple, source_noise, leak_hz, shot_hz, threshold_noise, brownian_noise, .. } = *settings;
    let Settings { lag_us, low_pass_us, latency_jitter_us, flashes, .. } = *settings;
    ripple + source_noise + leak_hz + shot_hz + threshold_noise + brownian_noise > 0.0
        || lag_us + low_pass_us + latency_jitter_us > 0
        || settings.geometry == Geometry::Reflection && (flashes > 0 || settings.beam_mm > 0.0)
}

type Lanes = [f32; LANES];

/// The state of one vector of [`Pixels`].
#[derive(Clone, Default)]
#[repr(align(64))]
struct Circuit {
    /// The photoreceptor's `u`.
    inverse_light: Lanes,
    level: Lanes,
    change: Lanes,
    blind_us: Lanes,
    /// The thresholds of the next events.
    on: Lanes,
    off: Lanes,
    /// Falls by the mean number of shot events. One is due when it is negative.
    until_shot: Lanes,
    leak_per_us: Lanes,
    /// The light at rest, apart from stray light.
    lamp: Lanes,
}

/// What falls on one vector throughout a frame, apart from stray light.
#[derive(Clone, Copy)]
struct Steady<S: Simd> {
    light: f32x16<S>,
    /// Added to the level.
    offset: f32x16<S>,
    /// `sqrt(stray light / all light)`, by which shot and Brownian noise fall in the light.
    darkness: f32x16<S>,
}

#[derive(Clone, Copy)]
struct Tick {
    end_us: f32,
    length_us: f32,
    stray_light: f32,
    /// The share of a step that the low-pass has yet to take after the tick, if light does not matter to it.
    unsettled: f32,
}

/// The settings that the pixels need, in single precision.
#[derive(Clone, Copy)]
struct Constants {
    /// The photoreceptor's rate at a light of 1.
    receptor_per_us: f32,
    tau_us: f32,
    /// At a light of 1.
    low_pass_us: f32,
    refractory_us: f32,
    latency_us: f32,
    jitter_us: f32,
    threshold_noise: f32,
    shots_per_us: f32,
    noise_reset: f32,
    brownian_per_root_us: f32,
}

pub struct Circuits {
    circuits: Vec<Circuit>,
    constants: Constants,
    /// The phase of the stray light's ripple.
    ripple_turns: f64,
    ticks: Vec<Tick>,
}

fn stray_light(settings: &Settings, ripple_turns: f64) -> f32 {
    (settings.stray_light * (1.0 + settings.ripple * (TAU * ripple_turns).sin())) as f32
}

impl Circuits {
    pub fn new(
        settings: &Settings,
        pixels: &[Pixels],
        lamp: impl Fn(usize, usize) -> f32,
        rng: &mut SmallRng,
    ) -> Self {
        let row_vectors = usize::from(settings.region.width).div_ceil(LANES);
        let ripple_turns = rng.random();
        let first_stray_light = stray_light(settings, ripple_turns);
        let mut circuits = vec![Circuit::default(); pixels.len()];
        for (vector, (circuit, pixels)) in circuits.iter_mut().zip(pixels).enumerate() {
            circuit.on = pixels.on;
            circuit.off = pixels.off;
            circuit.until_shot = [f32::INFINITY; LANES];
            for lane in (0..LANES).filter(|&lane| pixels.on[lane].is_finite()) {
                if settings.geometry == Geometry::Reflection {
                    circuit.lamp[lane] = lamp(vector % row_vectors * LANES + lane, vector / row_vectors);
                }
                let spread = (LEAK_SPREAD * rng.sample::<f32, _>(StandardNormal)).exp();
                circuit.leak_per_us[lane] = settings.leak_hz as f32 * 1e-6 * spread * pixels.on[lane];
                circuit.until_shot[lane] = rng.sample(Exp1);
                circuit.change[lane] = -pixels.reference[lane];
            }
            let at_rest = circuit.lamp.map(|lamp| lamp + first_stray_light);
            circuit.inverse_light = at_rest.map(f32::recip);
            circuit.level = at_rest.map(f32::ln);
        }
        let constants = Constants {
            receptor_per_us: (NOMINAL_LIGHT * settings.lag_us as f32).recip(),
            tau_us: settings.pixel_tau_us as f32,
            low_pass_us: NOMINAL_LIGHT * settings.low_pass_us as f32,
            refractory_us: settings.refractory_us as f32,
            latency_us: settings.latency_us as f32,
            jitter_us: settings.latency_jitter_us as f32,
            threshold_noise: settings.threshold_noise as f32,
            shots_per_us: settings.shot_hz as f32 * 1e-6,
            noise_reset: settings.noise_reset as f32,
            brownian_per_root_us: settings.brownian_noise as f32 * 1e-3,
        };
        Self { circuits, constants, ripple_turns, ticks: Vec::new() }
    }

    /// Cuts the next `length_us` into ticks, each with the stray light at its middle.
    fn plan_ticks(&mut self, settings: &Settings, length_us: u32) {
        let turns_per_us = settings.ripple_hz / 1e6;
        self.ticks.clear();
        let mut start_us = 0;
        while start_us < length_us {
            let usual_us = if start_us < SHORT_TICKS * TICK_US { TICK_US } else { 2 * TICK_US };
            let tick_us = usual_us.min(length_us - start_us);
            let turns = self.ripple_turns + turns_per_us * (f64::from(start_us) + f64::from(tick_us) / 2.0);
            start_us += tick_us;
            self.ticks.push(Tick {
                end_us: start_us as f32,
                length_us: tick_us as f32,
                stray_light: stray_light(settings, turns),
                unsettled: (-(tick_us as f32 / self.constants.tau_us).min(30.0)).exp(),
            });
        }
        self.ripple_turns = (self.ripple_turns + turns_per_us * f64::from(length_us)).fract();
    }

    #[inline(always)]
    pub fn expose<S: Simd>(
        &mut self,
        simd: S,
        settings: &Settings,
        pixels: &[Pixels],
        exposure: Exposure,
        noise: &mut Noise,
        readout: &mut impl Catch,
    ) {
        self.plan_ticks(settings, exposure.length_us);
        let constants = self.constants;
        let power = (1.0 + settings.source_noise as f32 * noise.bell(simd)[0]).max(0.0);
        let zero = f32x16::splat(simd, 0.0);
        let mut steady = [Steady { light: zero, offset: zero, darkness: zero }; BATCH];
        let mut gains = [zero; BATCH];
        for (batch, circuits) in self.circuits.chunks_mut(BATCH).enumerate() {
            let first = batch * BATCH;
            for ((vector, circuit), steady) in (first..).zip(&*circuits).zip(&mut steady) {
                let lamp = f32x16::load_array_ref(simd, &circuit.lamp);
                *steady = Steady::new(settings, exposure, power, vector, lamp, noise);
            }
            for &tick in &self.ticks {
                // Each stage is a long chain of dependent steps, and in a loop of its own those of neighbours overlap.
                for (circuit, steady) in circuits.iter_mut().zip(&steady) {
                    circuit.receive(&constants, steady.light + tick.stray_light, tick);
                }
                for ((circuit, steady), gain) in circuits.iter_mut().zip(&steady).zip(&mut gains) {
                    *gain = circuit.follow(&constants, steady, tick, noise);
                }
                for (index, circuit) in circuits.iter_mut().enumerate() {
                    let vector = first + index;
                    let mut output =
                        Output { vector, pixels: &pixels[vector], constants: &constants, noise, readout };
                    circuit.compare(gains[index], &steady[index], tick, &mut output);
                }
            }
        }
    }
}

impl<S: Simd> Steady<S> {
    #[inline(always)]
    fn new(
        settings: &Settings,
        Exposure { lighting, flash, .. }: Exposure,
        power: f32,
        vector: usize,
        lamp: f32x16<S>,
        noise: &mut Noise,
    ) -> Self {
        let simd = lamp.simd;
        let flash_fall = f32x16::splat(simd, flash * settings.depth as f32);
        let light = match lighting {
            Lighting::Rest => lamp * decay(flash_fall),
            Lighting::Laser { light } => {
                let speckle = noise.bell(simd).mul_add(settings.speckle_contrast as f32, 1.0).max(0.0);
                lanes(simd, light, vector) * speckle
            }
            Lighting::Shadow { light, depth } => {
                lamp * decay(lanes(simd, light, vector).mul_add(depth * (1.0 - flash), flash_fall))
            }
        } * power;
        let offset = match settings.pixel_noise as f32 {
            0.0 => f32x16::splat(simd, 0.0),
            pixel_noise => noise.bell(simd) * pixel_noise,
        };
        let stray_light = f32x16::splat(simd, settings.stray_light as f32);
        Self { light, offset, darkness: (stray_light / (light + stray_light)).sqrt() }
    }
}

/// Where the events of one vector go.
struct Output<'a, C> {
    vector: usize,
    pixels: &'a Pixels,
    constants: &'a Constants,
    noise: &'a mut Noise,
    readout: &'a mut C,
}

impl<C: Catch> Output<'_, C> {
    /// The pixels in `lanes` cross a threshold at `t_us` after the frame's start.
    #[inline(always)]
    fn fire<S: Simd>(&mut self, lanes: mask32x16<S>, rises: mask32x16<S>, t_us: f32x16<S>) {
        let simd = t_us.simd;
        let mut stamp_us = t_us + self.constants.latency_us;
        if self.constants.jitter_us > 0.0 {
            stamp_us = self.noise.bell(simd).mul_add(self.constants.jitter_us, stamp_us).max(t_us);
        }
        let delays_us: i32x16<S> = stamp_us.to_int();
        let words = u32x16::load_array_ref(simd, &self.pixels.words);
        let fired = Fired { vector: self.vector, lanes, rises, words: rises.select(words | ON_BIT, words) };
        self.readout.fired(simd, fired, delays_us.cast_unsigned());
    }
}

impl Circuit {
    /// Moves the photoreceptor on by a tick.
    #[inline(always)]
    fn receive<S: Simd>(&mut self, constants: &Constants, light: f32x16<S>, tick: Tick) {
        let goal = f32x16::splat(light.simd, 1.0) / light;
        let mut inverse_light = goal;
        if constants.receptor_per_us.is_finite() {
            let left = decay(light * (constants.receptor_per_us * tick.length_us));
            inverse_light =
                (f32x16::load_array_ref(light.simd, &self.inverse_light) - goal).mul_add(left, goal);
        }
        inverse_light.store_array(&mut self.inverse_light);
    }

    /// Moves the level on by a tick, and returns what the change gains in it.
    #[inline(always)]
    fn follow<S: Simd>(
        &mut self,
        constants: &Constants,
        steady: &Steady<S>,
        tick: Tick,
        noise: &mut Noise,
    ) -> f32x16<S> {
        let simd = steady.light.simd;
        let mut unsettled = f32x16::splat(simd, tick.unsettled);
        if constants.low_pass_us > 0.0 {
            let light = steady.light + tick.stray_light;
            unsettled =
                decay(light * tick.length_us / light.mul_add(constants.tau_us, constants.low_pass_us));
        }
        let inverse_light = f32x16::load_array_ref(simd, &self.inverse_light);
        let level = f32x16::load_array_ref(simd, &self.level);
        let step = (steady.offset - ln(inverse_light) - level) * (-unsettled + 1.0);
        (level + step).store_array(&mut self.level);

        let gain = f32x16::load_array_ref(simd, &self.leak_per_us).mul_add(tick.length_us, step);
        if constants.brownian_per_root_us > 0.0 {
            let spread = steady.darkness * (constants.brownian_per_root_us * tick.length_us.sqrt());
            return noise.bell(simd).mul_add(spread, gain);
        }
        gain
    }

    /// Fires the events of a tick in which the change gains `gain`.
    #[inline(always)]
    fn compare<S: Simd>(
        &mut self,
        gain: f32x16<S>,
        steady: &Steady<S>,
        tick: Tick,
        output: &mut Output<impl Catch>,
    ) {
        let simd = gain.simd;
        let constants = output.constants;
        let slope = gain * tick.length_us.recip();
        let blind_us = f32x16::load_array_ref(simd, &self.blind_us);
        let awake_us = (-blind_us + tick.length_us).max(0.0);
        let mut blind_us = (blind_us - tick.length_us).max(0.0);
        let mut change = slope.mul_add(awake_us, f32x16::load_array_ref(simd, &self.change));

        let rises = change.simd_gt(0.0);
        let on = f32x16::load_array_ref(simd, &self.on);
        let off = f32x16::load_array_ref(simd, &self.off);
        let mut threshold = rises.select(on, off);
        let mut left = change.abs();
        let mut fires = left.simd_ge(threshold);
        let quiet = !fires;
        if fires.any_true() {
            let speed = slope.abs().max(1e-12);
            let per_speed = f32x16::splat(simd, 1.0) / speed;
            while fires.any_true() {
                let after = left - threshold;
                output.fire(fires, rises, -(after * per_speed).min(awake_us) + tick.end_us);
                left = fires.select(speed.mul_add(-constants.refractory_us, after), left);
                if constants.threshold_noise > 0.0 {
                    let mean = rises.select(
                        f32x16::load_array_ref(simd, &output.pixels.on),
                        f32x16::load_array_ref(simd, &output.pixels.off),
                    );
                    let factor = output.noise.bell(simd).mul_add(constants.threshold_noise, 1.0);
                    threshold = fires.select((mean * factor).max(MIN_THRESHOLD), threshold);
                }
                fires = left.simd_ge(threshold);
            }
            rises.select(threshold, on).store_array(&mut self.on);
            rises.select(off, threshold).store_array(&mut self.off);
            // Less than nothing is left where the refractory time outlasts the tick.
            blind_us = blind_us.max(-left * per_speed);
            change = left.max(0.0).copysign(change);
        }
        change.store_array(&mut self.change);
        blind_us.store_array(&mut self.blind_us);

        if constants.shots_per_us > 0.0 {
            let until_shot = f32x16::load_array_ref(simd, &self.until_shot);
            let until_shot = steady.darkness.mul_add(-constants.shots_per_us * tick.length_us, until_shot);
            until_shot.store_array(&mut self.until_shot);
            // A pixel that is busy or blind keeps its shot event for later.
            let due = until_shot.simd_lt(0.0) & quiet & awake_us.simd_gt(0.0);
            if due.any_true() {
                self.fire_shots(due, awake_us, slope, steady, tick, output);
            }
        }
    }

    /// A shot event has either polarity, and clears the change like any other. So it leaves no trace of the light
    /// that had built up. With the chance `noise_reset`, the pixel also jumps to the present light, unseen.
    #[inline(always)]
    fn fire_shots<S: Simd>(
        &mut self,
        due: mask32x16<S>,
        awake_us: f32x16<S>,
        slope: f32x16<S>,
        steady: &Steady<S>,
        tick: Tick,
        output: &mut Output<impl Catch>,
    ) {
        let simd = slope.simd;
        let before_end_us = awake_us * output.noise.uniform(simd);
        let rises = output.noise.uniform(simd).simd_gt(0.5);
        output.fire(due, rises, -before_end_us + tick.end_us);
        let seeing_us = before_end_us - output.constants.refractory_us;
        replace(&mut self.change, due, slope * seeing_us.max(0.0));
        replace(&mut self.blind_us, due, (-seeing_us).max(0.0));
        let overdue = f32x16::load_array_ref(simd, &self.until_shot).max(-1.0);
        replace(&mut self.until_shot, due, overdue - ln(output.noise.uniform(simd)));

        if output.constants.noise_reset > 0.0 {
            let jumps = due & output.noise.uniform(simd).simd_le(output.constants.noise_reset);
            let light = steady.light + tick.stray_light;
            replace(&mut self.inverse_light, jumps, f32x16::splat(simd, 1.0) / light);
            replace(&mut self.level, jumps, ln(light) + steady.offset);
            replace(&mut self.change, jumps, f32x16::splat(simd, 0.0));
        }
    }
}

#[inline(always)]
fn replace<S: Simd>(state: &mut Lanes, lanes: mask32x16<S>, values: f32x16<S>) {
    lanes.select(values, f32x16::load_array_ref(values.simd, state)).store_array(state);
}

//! The whole bench: shows one target after another, and records each between two trigger edges.

use std::f64::consts::{PI, TAU};

use goldeye_events::{Encoding, Header, Region, evt2};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::blur::Blur;
use crate::camera::{Camera, Lighting};
use crate::math::Noise;
use crate::readout::Readout;
use crate::{Geometry, Settings, SettingsError, Target};

/// The first rising edge, on the sensor's clock.
const START_US: u64 = 64_000;
/// The id of a Gen3 camera's main trigger input.
const TRIGGER_ID: u8 = 0;

/// The truth about one target. Times are on the sensor's clock, and do not wrap.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Shown {
    /// The rising edge.
    pub start_us: u64,
    /// The start of the first frame.
    pub first_frame_us: u64,
    /// The length of a frame.
    pub frame_us: u64,
    /// The falling edge.
    pub stop_us: u64,
    /// The end of the dark gap, where the next target starts.
    pub end_us: u64,
    /// The tile's centre in each frame: x and y, from 0 to 1 across the region.
    pub centres: Vec<[f32; 2]>,
}

impl Shown {
    /// The truth of a step that ends at `end_us`: the centre in the frame then on show, or in the nearest one. It
    /// is moved from the bench's region `lit` to a model's region `seen`.
    pub fn centre_at(&self, end_us: u64, lit: Region, seen: Region) -> [f32; 2] {
        let frame = end_us.saturating_sub(self.first_frame_us + 1) / self.frame_us;
        let [x, y] = self.centres[(frame as usize).min(self.centres.len() - 1)];
        [
            (f32::from(lit.x) + x * f32::from(lit.width) - f32::from(seen.x)) / f32::from(seen.width),
            (f32::from(lit.y) + y * f32::from(lit.height) - f32::from(seen.y)) / f32::from(seen.height),
        ]
    }
}

/// A display, a slab and an event camera.
pub struct Bench {
    settings: Settings,
    blur: Blur,
    camera: Camera,
    readout: Readout,
    /// Apart from the noise, so that a seed gives the same paths whatever the camera and the light.
    motion: SmallRng,
    rng: SmallRng,
    noise: Noise,
    shown: Shown,
}

impl Bench {
    /// `camera_seed` fixes the pixels' thresholds and the hot pixels, and `seed` the paths and the noise.
    pub fn new(settings: &Settings, camera_seed: u64, seed: u64) -> Result<Self, SettingsError> {
        settings.validate()?;
        let mut motion = SmallRng::seed_from_u64(seed);
        let mut rng = SmallRng::seed_from_u64(motion.random());
        let mut readout = Readout::default();
        readout.now_us = START_US;
        Ok(Self {
            settings: settings.clone(),
            blur: Blur::new(settings)?,
            camera: Camera::new(settings, camera_seed),
            readout,
            motion,
            noise: Noise::new(&mut rng),
            rng,
            shown: Shown::default(),
        })
    }

    /// What the bench was built with.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Puts another camera of the same kind on the bench. The clock runs on.
    pub fn change_camera(&mut self, camera_seed: u64) {
        self.camera = Camera::new(&self.settings, camera_seed);
    }

    /// Sets the time of the next rising edge.
    pub fn set_time_us(&mut self, t_us: u64) {
        self.readout.now_us = t_us;
    }

    /// The RAW header that goes before the first target. It says that the data is simulated.
    pub fn header(&self) -> Vec<u8> {
        let mut header = Header::new(Encoding::Evt2, self.settings.sensor);
        header.set("integrator_name", "simulated");
        header.set("plugin_name", "goldeye_virtual_bench");
        header.set("medium", &self.settings.medium());
        header.to_bytes()
    }

    /// Appends the EVT2 words of one target and of the dark gap after it.
    pub fn record(&mut self, target: &Target, out: &mut Vec<u8>) -> &Shown {
        self.plan();
        self.blur.load(target);
        let Settings { lead_us, frames, gap_frames, frame_us, .. } = self.settings;
        self.readout.push(0, evt2::trigger_word(TRIGGER_ID, true, 0));
        if lead_us > 0 {
            self.write_window(lead_us, out);
        }
        for frame in 0..frames + gap_frames {
            let until_stop_us = self.shown.stop_us.checked_sub(self.readout.now_us);
            if let Some(delay_us) = until_stop_us.filter(|&delay_us| delay_us < frame_us.into()) {
                self.readout.push(delay_us as u32, evt2::trigger_word(TRIGGER_ID, false, 0));
            }
            let light = self.shown.centres.get(frame as usize).map(|&centre| self.blur.picture(centre));
            let lighting = light.map_or(Lighting::Rest, |light| lighting(&self.settings, frame, light));
            self.camera.expose(lighting, &mut self.noise, &mut self.readout);
            self.write_window(frame_us, out);
        }
        &self.shown
    }

    fn write_window(&mut self, length_us: u32, out: &mut Vec<u8>) {
        self.camera.add_noise_events(length_us, &mut self.rng, &mut self.readout);
        self.readout.write_window(length_us, out);
    }

    /// Draws the edges, and a walk of jumps in any direction that is mirrored back into its range.
    fn plan(&mut self) {
        let Self { settings, shown, motion, rng, .. } = self;
        let lit_us = u64::from(settings.lead_us + settings.frames * settings.frame_us);
        let jitter_us = u64::from(settings.jitter_us);
        shown.start_us = self.readout.now_us;
        shown.first_frame_us = shown.start_us + u64::from(settings.lead_us);
        shown.frame_us = settings.frame_us.into();
        shown.stop_us = shown.start_us + lit_us - jitter_us + rng.random_range(0..=2 * jitter_us);
        shown.end_us = shown.start_us + settings.period_us();

        let (range, region_mm) = (settings.range_mm, settings.region_mm());
        let mirror = |mm: f64| match range {
            0.0 => 0.0,
            _ => ((mm - range).rem_euclid(4.0 * range) - 2.0 * range).abs() - range,
        };
        let mut free_mm = [(); 2].map(|()| motion.random_range(-range..=range));
        shown.centres.clear();
        for _ in 0..settings.frames {
            let (sin, cos) = motion.random_range(0.0..TAU).sin_cos();
            let length = motion.random_range(settings.min_jump_mm..=settings.max_jump_mm);
            free_mm = [free_mm[0] + length * cos, free_mm[1] + length * sin];
            shown.centres.push([0, 1].map(|axis| (0.5 + mirror(free_mm[axis]) / region_mm[axis]) as f32));
        }
    }
}

fn lighting<'a>(settings: &Settings, frame: u32, light: &'a [f32]) -> Lighting<'a> {
    match settings.geometry {
        Geometry::Transmission => Lighting::Laser {
            light,
            speckle_contrast: settings.speckle_contrast as f32,
            stray_light: settings.stray_light as f32,
        },
        Geometry::Reflection => {
            let fade = (PI * f64::from(frame + 1) / f64::from(settings.frames)).sin().powi(2);
            Lighting::Shadow { light, depth: (settings.depth * fade) as f32 }
        }
    }
}

//! The whole bench: shows one target after another, and records each between two trigger edges.

mod tally;

use goldeye_events::{Header, Region, evt2};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::blur::{Blur, Patch};
use crate::camera::{Camera, Lighting};
use crate::math::Noise;
use crate::readout::Readout;
use crate::wiring::Transcoder;
use crate::{EdgeFault, Geometry, Settings, SettingsError, StreamFormat, Target, Walk, Wiring, fade};

/// The first rising edge, on the sensor's clock.
const START_US: u64 = 64_000;
/// The id of a Gen3 camera's main trigger input.
const TRIGGER_ID: u8 = 0;

/// The truth about one target. Times are on the sensor's clock, and do not wrap.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Shown {
    /// The opening edge.
    pub start_us: u64,
    /// The start of the first frame.
    pub first_frame_us: u64,
    /// The length of a frame.
    pub frame_us: u64,
    /// The end of the target, where a gate closes.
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
    faults: Vec<EdgeFault>,
    wiring: Wiring,
    transcoder: Option<Transcoder>,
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
            faults: Vec::new(),
            wiring: Wiring::default(),
            transcoder: None,
        })
    }

    /// The same bench with another trigger line or encoding than a gate in EVT2.
    pub fn wired(self, wiring: Wiring) -> Self {
        let transcoder = (wiring.format == StreamFormat::Evt3).then(|| Transcoder::new(self.settings.sensor));
        Self { wiring, transcoder, ..self }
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
        let mut header = Header::new(self.wiring.format.encoding(), self.settings.sensor);
        header.set("integrator_name", "simulated");
        header.set("plugin_name", "goldeye_virtual_bench");
        header.set("medium", &self.settings.medium());
        if self.settings.pixel_mm != Settings::default().pixel_mm {
            header.set("pixel_mm", &self.settings.pixel_mm.to_string());
        }
        header.to_bytes()
    }

    /// Spoils the edges of the next target.
    pub fn spoil(&mut self, fault: EdgeFault) {
        self.faults.push(fault);
    }

    /// Appends the words of one target and of the dark gap after it.
    pub fn record(&mut self, target: &Target, out: &mut Vec<u8>) -> &Shown {
        self.blur.load(target);
        self.show(None, out);
        &self.shown
    }

    /// As [`record`](Self::record), for a display's pictures, one for each frame.
    pub fn play(&mut self, pictures: &[Vec<Patch>], out: &mut Vec<u8>) {
        self.show(Some(pictures), out);
    }

    fn show(&mut self, pictures: Option<&[Vec<Patch>]>, out: &mut Vec<u8>) {
        self.plan();
        let Settings { lead_us, frames, gap_frames, frame_us, .. } = self.settings;
        let start = out.len();
        let mut edges =
            self.wiring.trigger.edges(&self.settings, &self.shown, &self.faults).into_iter().peekable();
        self.faults.clear();
        let mut push_edges = |readout: &mut Readout, window_us: u32| {
            while let Some(edge) = edges.next_if(|edge| edge.t_us < readout.now_us + u64::from(window_us)) {
                readout.push(
                    (edge.t_us - readout.now_us) as u32,
                    evt2::trigger_word(TRIGGER_ID, edge.rising, 0),
                );
            }
        };
        if lead_us > 0 {
            push_edges(&mut self.readout, lead_us);
            self.write_window(lead_us, out);
        }
        for frame in 0..frames + gap_frames {
            push_edges(&mut self.readout, frame_us);
            let Self { settings, blur, shown, .. } = self;
            let lighting = match pictures {
                None => (shown.centres.get(frame as usize))
                    .map(|&centre| lighting(settings, fade(frame, frames), blur.picture(centre))),
                Some(pictures) => {
                    pictures.get(frame as usize).map(|patches| lighting(settings, 1.0, blur.spread(patches)))
                }
            };
            self.camera.expose(lighting.unwrap_or(Lighting::Rest), &mut self.noise, &mut self.readout);
            self.write_window(frame_us, out);
        }
        if let Some(transcoder) = &mut self.transcoder {
            transcoder.rewrite(out, start, self.shown.start_us..self.shown.end_us);
        }
    }

    fn write_window(&mut self, length_us: u32, out: &mut Vec<u8>) {
        self.camera.add_noise_events(length_us, &mut self.rng, &mut self.readout);
        self.readout.write_window(length_us, out);
    }

    /// Draws the edges and the path.
    fn plan(&mut self) {
        let Self { settings, shown, motion, rng, .. } = self;
        let lit_us = u64::from(settings.lead_us + settings.frames * settings.frame_us);
        let jitter_us = u64::from(settings.jitter_us);
        shown.start_us = self.readout.now_us;
        shown.first_frame_us = shown.start_us + u64::from(settings.lead_us);
        shown.frame_us = settings.frame_us.into();
        shown.stop_us = shown.start_us + lit_us - jitter_us + rng.random_range(0..=2 * jitter_us);
        shown.end_us = shown.start_us + settings.period_us();

        let Settings { range_mm, min_jump_mm, max_jump_mm, .. } = *settings;
        let region_mm = settings.region_mm();
        let walk = Walk { range_mm, min_jump_mm, max_jump_mm };
        let path = walk.path(motion).take(settings.frames as usize);
        shown.centres.clear();
        shown.centres.extend(path.map(|mm| [0, 1].map(|axis| (0.5 + mm[axis] / region_mm[axis]) as f32)));
    }
}

/// In reflection, the target has appeared by the share `fade`.
fn lighting<'a>(settings: &Settings, fade: f64, light: &'a [f32]) -> Lighting<'a> {
    match settings.geometry {
        Geometry::Transmission => Lighting::Laser {
            light,
            speckle_contrast: settings.speckle_contrast as f32,
            stray_light: settings.stray_light as f32,
        },
        Geometry::Reflection => Lighting::Shadow { light, depth: (settings.depth * fade) as f32 },
    }
}

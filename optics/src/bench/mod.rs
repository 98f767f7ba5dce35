//! The whole bench: shows one target after another, and records each between two trigger edges.

mod screen;
mod stage;
mod tally;

use goldeye_events::{Header, Region, evt2};
use goldeye_numerics::padded;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

pub use self::screen::{Held, Light};
use self::stage::{Programme, Stage};
use crate::blur::Patch;
use crate::readout::Readout;
use crate::trigger::Edge;
use crate::wiring::Transcoder;
use crate::{EdgeFault, LightPath, Settings, SettingsError, StreamFormat, Target, Thresholds, Walk, Wiring};

/// The first rising edge, on the sensor's clock.
pub const START_US: u64 = 64_000;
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
    stage: Stage,
    readout: Readout,
    /// Apart from the noise, so that a seed gives the same paths whatever the camera and the light.
    motion: SmallRng,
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
        Ok(Self {
            stage: Stage::new(settings, camera_seed, SmallRng::seed_from_u64(motion.random()))?,
            readout: Readout::new(START_US, settings.readout_mev_per_s),
            motion,
            shown: Shown::default(),
            faults: Vec::new(),
            wiring: Wiring::default(),
            transcoder: None,
        })
    }

    /// The same bench with another trigger line or encoding than a gate in EVT2.
    pub fn wired(self, wiring: Wiring) -> Self {
        let transcoder =
            (wiring.format == StreamFormat::Evt3).then(|| Transcoder::new(self.stage.settings.sensor));
        Self { wiring, transcoder, ..self }
    }

    /// What the bench was built with.
    pub fn settings(&self) -> &Settings {
        &self.stage.settings
    }

    /// The true beam, faces, blur and lens.
    pub fn light_path(&self) -> &LightPath {
        self.stage.projector.path()
    }

    /// The true thresholds of each pixel of the region, row by row.
    pub fn thresholds(&self) -> Vec<Thresholds> {
        self.stage.camera.thresholds()
    }

    /// The true light of a target on each pixel of the region, row by row, without speckle or stray light. Its
    /// centre is from 0 to 1 across the region.
    pub fn light(&mut self, target: &Target, centre: [f32; 2]) -> Vec<f32> {
        let width = usize::from(self.stage.settings.region.width);
        self.stage.projector.load(target);
        let rows = self.stage.projector.picture(centre).chunks_exact(padded(width));
        rows.flat_map(|row| &row[..width]).map(|light| light.max(0.0)).collect()
    }

    /// Puts another camera of the same kind on the bench. The clock runs on.
    pub fn change_camera(&mut self, camera_seed: u64) {
        self.stage.change_camera(camera_seed);
    }

    /// Sets the time of the next rising edge.
    pub fn set_time_us(&mut self, t_us: u64) {
        self.readout.now_us = t_us;
    }

    /// The RAW header that goes before the first target. It says that the data is simulated.
    pub fn header(&self) -> Vec<u8> {
        let mut header = Header::new(self.wiring.format.encoding(), self.stage.settings.sensor);
        header.set("integrator_name", "simulated");
        header.set("plugin_name", "goldeye_virtual_bench");
        header.set("medium", &self.stage.settings.medium());
        if self.stage.settings.pixel_mm != Settings::default().pixel_mm {
            header.set("pixel_mm", &self.stage.settings.pixel_mm.to_string());
        }
        header.to_bytes()
    }

    /// Spoils the edges of the next target.
    pub fn spoil(&mut self, fault: EdgeFault) {
        self.faults.push(fault);
    }

    /// Appends the words of one target and of the dark gap after it.
    pub fn record(&mut self, target: &Target, out: &mut Vec<u8>) -> &Shown {
        self.stage.projector.load(target);
        self.show(None, out);
        &self.shown
    }

    /// As [`record`](Self::record), for a display's pictures, one for each frame.
    pub fn play(&mut self, pictures: &[Vec<Patch>], out: &mut Vec<u8>) {
        self.show(Some(pictures), out);
    }

    fn show(&mut self, pictures: Option<&[Vec<Patch>]>, out: &mut Vec<u8>) {
        self.plan();
        let Self { stage, readout, shown, faults, wiring, transcoder, .. } = self;
        let Settings { lead_us, frames, gap_frames, frame_us, .. } = stage.settings;
        let programme = pictures.map_or(Programme::Path(&shown.centres), Programme::Pictures);
        let mut push_edges = edge_pusher(wiring.trigger.edges(&stage.settings, shown, faults));
        faults.clear();
        let start = out.len();
        if lead_us > 0 {
            push_edges(readout, lead_us);
            stage.lead(readout);
            readout.write_window(lead_us, out);
        }
        for frame in 0..frames + gap_frames {
            push_edges(readout, frame_us);
            stage.frame(programme, frame, readout);
            readout.write_window(frame_us, out);
        }
        if let Some(transcoder) = transcoder {
            transcoder.rewrite(out, start, shown.start_us..shown.end_us);
        }
    }

    /// Draws the edges and the path.
    fn plan(&mut self) {
        let Self { stage: Stage { settings, rng, .. }, shown, motion, .. } = self;
        let lit_us = u64::from(settings.lead_us + settings.frames * settings.frame_us);
        let jitter_us = u64::from(settings.jitter_us);
        shown.start_us = self.readout.now_us;
        shown.first_frame_us = shown.start_us + u64::from(settings.lead_us);
        shown.frame_us = settings.frame_us.into();
        shown.stop_us = shown.start_us + lit_us - jitter_us + rng.random_range(0..=2 * jitter_us);
        shown.end_us = shown.start_us + settings.period_us();

        let Settings { range_mm, min_jump_mm, max_jump_mm, smoothness, .. } = *settings;
        let region_mm = settings.region_mm();
        let walk = Walk { range_mm, min_jump_mm, max_jump_mm, smoothness };
        let path = walk.path(motion).take(settings.frames as usize);
        shown.centres.clear();
        shown.centres.extend(path.map(|mm| [0, 1].map(|axis| (0.5 + mm[axis] / region_mm[axis]) as f32)));
    }
}

/// Gives the readout those of the edges that fall in its next window.
fn edge_pusher(edges: Vec<Edge>) -> impl FnMut(&mut Readout, u32) {
    let mut edges = edges.into_iter().peekable();
    move |readout, window_us| {
        while let Some(edge) = edges.next_if(|edge| edge.t_us < readout.now_us + u64::from(window_us)) {
            readout.push((edge.t_us - readout.now_us) as u32, evt2::trigger_word(TRIGGER_ID, edge.rising, 0));
        }
    }
}

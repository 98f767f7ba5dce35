//! The latest of everything that the status and the API show.

use std::sync::Arc;
use std::time::Instant;

use goldeye_camera::CameraInfo;
use goldeye_events::{Region, Rhythm, Size, TriggerRule};
use goldeye_lab::weights::Weights;
use goldeye_model::{Drift, Engine, Trust};
use goldeye_proto as proto;
use goldeye_proto::binary::Header;
use goldeye_proto::{Activity, Camera, SourceState};

use super::store::History;
use super::timing::Timer;
use super::trends::Trends;

/// A reconstruction and where it belongs.
#[derive(Clone)]
pub struct Image {
    pub header: Header,
    pub tile: Vec<f32>,
    pub present: bool,
    /// As of the latest segment that had a drift score.
    pub drifted: bool,
    /// Only a whole segment has one.
    pub expected_iou: Option<f32>,
}

/// Written by every thread but the inference thread, each for a moment at a time.
pub struct Board {
    pub name: String,
    pub state: SourceState,
    pub error: Option<String>,
    pub simulated: bool,
    pub sensor: Option<Size>,
    pub camera: Option<CameraInfo>,
    /// The engine and the trigger rule in use.
    pub engine: Engine,
    pub trigger: TriggerRule,
    /// How the trigger line is driven, once it has shown that.
    pub rhythm: Option<Rhythm>,
    pub history: History,
    /// The region of the set-up view, if the user has chosen one.
    pub studied: Option<Region>,
    pub activity: Activity,
    /// The latest that the running model gave.
    pub drift: Option<Drift>,
    pub trust: Option<Trust>,
    /// How many segments in a row were too short for a step.
    pub short_segments: u64,
    pub step_image: Option<Arc<Image>>,
    pub segment_image: Option<Arc<Image>>,
    pub measured_image: Option<Arc<Image>>,
    pub latency: Timer,
    pub step_time: Timer,
    pub trends: Trends,
    /// With the time at which it was so.
    pub teaching: Option<(proto::Teaching, Instant)>,
    /// The warnings that have been logged, and still hold.
    pub logged: Vec<String>,
}

impl Board {
    pub fn new(name: String, simulated: bool, engine: Engine, history: History) -> Self {
        Self {
            name,
            state: SourceState::Starting,
            error: None,
            simulated,
            sensor: None,
            camera: None,
            engine,
            trigger: TriggerRule::default(),
            rhythm: None,
            history,
            studied: None,
            activity: Activity::default(),
            drift: None,
            trust: None,
            short_segments: 0,
            step_image: None,
            segment_image: None,
            measured_image: None,
            latency: Timer::default(),
            step_time: Timer::default(),
            trends: Trends::default(),
            teaching: None,
            logged: Vec::new(),
        }
    }

    pub fn weights(&self) -> Option<&Arc<Weights>> {
        self.history.current.as_ref().map(|slot| &slot.weights)
    }

    pub fn camera(&self) -> Option<Camera> {
        let camera = self.camera.as_ref()?;
        let unlike = self.weights().map(|weights| camera.biases_unlike(&weights.model.card().origin.biases));
        Some(Camera {
            serial: camera.serial.clone(),
            usb_mbit_per_s: camera.usb_mbit_per_s,
            biases: camera.biases.clone(),
            biases_unlike_model: unlike.unwrap_or_default(),
            region: camera.region.map(region_to_proto),
        })
    }

    /// The region of the set-up view: the user's, or else the model's, or else the whole sensor.
    pub fn setup_region(&self) -> Option<Region> {
        let sensor = self.sensor?;
        let recipe = self.weights().map(|weights| &weights.model.card().recipe);
        let own = recipe.filter(|recipe| recipe.sensor == sensor).map(|recipe| recipe.region);
        Some(self.studied.or(own).unwrap_or(Region::whole(sensor)))
    }

    /// Its clocks run on between a lesson's reports.
    pub fn teaching(&self) -> Option<proto::Teaching> {
        let (teaching, at) = self.teaching.clone()?;
        let since_s = at.elapsed().as_secs_f64();
        let left_s = (teaching.left_s - since_s).max(0.0);
        Some(proto::Teaching { elapsed_s: teaching.elapsed_s + since_s, left_s, ..teaching })
    }

    pub fn drifted(&self) -> bool {
        self.drift.is_some_and(|drift| drift.drifted)
    }

    /// Notes whether a closed segment had a bin. With no model, or one that does not fit, none has.
    pub fn see_segment(&mut self, had_bin: bool) {
        let short = !had_bin && self.weights().is_some() && self.error.is_none();
        self.short_segments = if short { self.short_segments + 1 } else { 0 };
    }
}

pub fn region_to_proto(Region { x, y, width, height }: Region) -> proto::Region {
    proto::Region { x, y, width, height }
}

pub fn region_from_proto(proto::Region { x, y, width, height }: proto::Region) -> Region {
    Region { x, y, width, height }
}

//! What the pipeline's threads share, and the calls that HTTP makes on it.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::Result;
use crossbeam::queue::ArrayQueue;
use goldeye_lab::weights::Weights;
use goldeye_proto::binary::Kind;
use goldeye_proto::{Camera, CameraChange, Recording, RecordingChange, Region, Reset, SourceKind};
use prometheus_client::metrics::histogram::Histogram;

use super::board::{Board, Image, region_from_proto};
use super::hub::Hub;
use super::link::{Action, Link};
use super::models::Models;
use super::recorder::{Conditions, LiveRecorder};
use super::refusal::Refusal;
use super::result_log::Logger;
use super::source::WallClock;
use super::truth::Truths;
use crate::display::Display;
use crate::sync::lock;

/// How long a camera has to take a setting, and each thread to finish at a stop.
pub const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);

/// A change of settings, for the camera source to apply between two reads.
pub struct CameraRequest {
    pub change: CameraChange,
    reply: Sender<Result<(), String>>,
}

impl CameraRequest {
    pub fn answer(self, outcome: Result<(), String>) {
        let _ = self.reply.send(outcome);
    }
}

pub struct Live {
    pub hub: Arc<Hub>,
    pub display: Display,
    pub(super) link: Arc<Link>,
    pub(super) wall_clock: WallClock,
    pub(super) board: Mutex<Board>,
    /// Held for the whole of a swap, and before the board if both are.
    pub(super) models: Mutex<Models>,
    pub(super) recorder: LiveRecorder,
    pub(super) results: Option<Logger>,
    pub(super) truths: Truths,
    pub(super) camera_requests: ArrayQueue<CameraRequest>,
    pub(super) kind: SourceKind,
    pub(super) run: String,
    pub(super) started: Instant,
    /// Since when the source has been waiting for a file or pipe, while it does.
    pub(super) waiting_since: Mutex<Option<Instant>>,
    pub(super) capture: Mutex<Option<JoinHandle<()>>>,
    pub(super) stopping: AtomicBool,
    pub(super) failure: Mutex<Option<anyhow::Error>>,
}

impl Live {
    pub(super) fn is_stopping(&self) -> bool {
        self.stopping.load(Relaxed)
    }

    pub(super) fn fail(&self, error: anyhow::Error) {
        lock(&self.failure).get_or_insert(error);
    }

    /// The fault that the daemon cannot go on from, if there has been one.
    pub fn check(&self) -> Result<()> {
        lock(&self.failure).take().map_or(Ok(()), Err)
    }

    pub fn reset(&self) -> Result<Reset, Refusal> {
        let damaged_segment = self.link.call(Action::Reset, None).segment;
        self.link.counters.resets.add(1);
        Ok(Reset { damaged_segment })
    }

    pub fn weights(&self) -> Option<Arc<Weights>> {
        lock(&self.board).weights().cloned()
    }

    /// The image of the latest step, or of the last segment that finished.
    pub fn latest_image(&self, kind: Kind) -> Option<Arc<Image>> {
        let board = lock(&self.board);
        let images = [&board.step_image, &board.segment_image, &board.measured_image];
        images.into_iter().flatten().find(|image| image.header.kind == kind).cloned()
    }

    /// The latency and the step time since the start.
    pub fn histograms(&self) -> [Histogram; 2] {
        let board = lock(&self.board);
        [board.latency.total.clone(), board.step_time.total.clone()]
    }

    pub fn camera(&self) -> Result<Camera, Refusal> {
        let board = lock(&self.board);
        board.camera().ok_or_else(|| {
            let remedy = board.error.as_deref().unwrap_or("serve one with --source camera");
            Refusal::NotNow(format!("no camera is open; {remedy}"))
        })
    }

    pub fn change_camera(&self, change: CameraChange) -> Result<Camera, Refusal> {
        self.camera()?;
        if self.recorder.status().on || self.display.status().showing {
            return Err(Refusal::NotNow(
                "a recording keeps one set of camera settings; stop it first".into(),
            ));
        }
        change.region.map(|region| self.check_region(region)).transpose()?;
        let (reply, answer) = mpsc::channel();
        let _ = self.camera_requests.push(CameraRequest { change, reply });
        let silent = |_| Refusal::NotNow("the camera did not answer; see the status, and try again".into());
        answer.recv_timeout(ANSWER_TIMEOUT).map_err(silent)?.map_err(Refusal::Invalid)?;
        self.camera()
    }

    pub fn change_recording(&self, change: RecordingChange) -> Result<Recording, Refusal> {
        self.recorder.change(change, &self.conditions())?;
        Ok(self.recorder.status())
    }

    pub(super) fn conditions(&self) -> Conditions {
        let board = lock(&self.board);
        let is_live = matches!(self.wall_clock, WallClock::Arrival);
        Conditions { camera: board.camera.clone(), trigger: board.trigger, is_live }
    }

    pub fn recordings_folder(&self) -> &Path {
        &self.recorder.folder
    }

    /// Tells the status how far a lesson is.
    pub fn set_teaching(&self, teaching: Option<goldeye_proto::Teaching>) {
        lock(&self.board).teaching = teaching.map(|teaching| (teaching, Instant::now()));
    }

    /// Chooses the region of the set-up view.
    pub fn study_region(&self, region: Option<Region>) -> Result<(), Refusal> {
        let region = region.map(|region| self.check_region(region)).transpose()?;
        lock(&self.board).studied = region;
        Ok(())
    }

    fn check_region(&self, region: Region) -> Result<goldeye_events::Region, Refusal> {
        let unknown = || Refusal::NotNow("the source has not started, so its sensor is not known".into());
        let sensor = lock(&self.board).sensor.ok_or_else(unknown)?;
        let region = region_from_proto(region);
        let recipe = goldeye_events::Recipe { region, ..goldeye_events::Recipe::whole(sensor) };
        recipe.validate().map_err(|error| Refusal::Invalid(error.to_string()))?;
        Ok(region)
    }
}

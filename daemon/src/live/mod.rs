//! The live pipeline.
//!
//! ```text
//! source > ring > worker > publisher > hub > websockets
//! ```
//!
//! The source runs on the capture thread and the worker on the inference thread. [`Live`] is the
//! handle through which HTTP asks and commands.

pub mod bench;
pub mod camera;
pub mod hub;
mod link;
pub mod models;
mod monitor;
mod pace;
mod publisher;
mod queue;
pub mod recorder;
pub mod replay;
pub mod result_log;
mod ring;
pub mod source;
mod status;
pub mod store;
mod timing;
mod trends;
mod worker;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, mpsc};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use crossbeam::queue::ArrayQueue;
use goldeye_lab::weights::Weights;
use goldeye_proto::{Camera, CameraChange, Recording, RecordingChange, Region, Reset, SourceKind};
use prometheus_client::metrics::histogram::Histogram;

use self::bench::Truths;
use self::hub::Hub;
use self::link::{Action, Link};
use self::models::Models;
use self::publisher::{Image, Publisher};
use self::recorder::{Conditions, LiveRecorder};
use self::result_log::Logger;
use self::source::{CameraRequest, Feed, Plan};
use self::status::Board;
use self::status::region_from_proto;
pub use self::trends::TICK;
use self::worker::{SkipRule, Worker};
use crate::sync::{Counter, lock};

/// How long a camera has to take a setting, and each thread to finish at a stop.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);

/// Why a command was not carried out.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    /// What was sent is wrong.
    #[error("{0}")]
    Invalid(String),
    /// The daemon's state does not allow it.
    #[error("{0}")]
    NotNow(String),
    /// The machine could not do it.
    #[error("{0}")]
    Failed(String),
}

pub struct Live {
    pub hub: Arc<Hub>,
    link: Arc<Link>,
    board: Mutex<Board>,
    /// Held for the whole of a swap, and before the board if both are.
    models: Mutex<Models>,
    recorder: LiveRecorder,
    results: Option<Logger>,
    truths: Truths,
    camera_requests: ArrayQueue<CameraRequest>,
    kind: SourceKind,

    started: Instant,
    /// Since when the source has been waiting for a file or pipe, while it does.
    waiting_since: Mutex<Option<Instant>>,
    capture: Mutex<Option<JoinHandle<()>>>,
    stopping: AtomicBool,
    failure: Mutex<Option<anyhow::Error>>,
}

fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    let thread = std::thread::Builder::new().name(name.into()).spawn(body);
    thread.with_context(|| format!("cannot start the {name} thread"))
}

impl Live {
    /// Starts every thread.
    pub fn start(
        plan: Plan,
        models: Models,
        max_lag: Duration,
        recorder: LiveRecorder,
        results: Option<Logger>,
    ) -> Result<Arc<Self>> {
        let Plan { source, kind, name, simulated, waits, speed } = plan;
        let live = Arc::new(Self {
            hub: Arc::new(Hub::new(matches!(kind, SourceKind::File | SourceKind::Pipe))),
            link: Arc::new(Link::new(waits)),
            board: Mutex::new(Board::new(name, simulated, &models)),

            models: Mutex::new(models),
            recorder,
            results,
            truths: Truths::default(),
            camera_requests: ArrayQueue::new(8),
            kind,
            started: Instant::now(),
            waiting_since: Mutex::new(None),
            capture: Mutex::new(None),
            stopping: AtomicBool::new(false),
            failure: Mutex::new(None),
        });
        let worker = Worker::new(live.link.clone(), (!waits).then_some(SkipRule { max_lag, speed }));
        let publisher = Publisher::new(live.clone());
        let (for_monitor, for_capture) = (live.clone(), live.clone());
        spawn("inference", || worker.run())?;
        spawn("publisher", || publisher.run())?;
        spawn("monitor", || monitor::run(for_monitor))?;
        *lock(&live.capture) = Some(spawn("capture", || Feed::capture(for_capture, source))?);
        Ok(live)
    }

    /// Stops the source, and closes the recording, the open segment, the result log and the websockets.
    pub fn stop(&self) {
        self.stopping.store(true, Relaxed);
        // A read from a pipe cannot be interrupted, and there is nothing to release.
        if let Some(capture) = lock(&self.capture).take().filter(|_| self.kind != SourceKind::Pipe) {
            wait_until(ANSWER_TIMEOUT, || capture.is_finished());
        }
        self.recorder.end_stream(true);
        let _ = self.link.send(Action::Finish { last: false }, None).recv_timeout(ANSWER_TIMEOUT);
        self.results.iter().for_each(Logger::close);
        self.hub.close();
        wait_until(Duration::from_millis(250), || self.hub.clients() == 0);
    }

    fn is_stopping(&self) -> bool {
        self.stopping.load(Relaxed)
    }

    fn fail(&self, error: anyhow::Error) {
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
    pub fn latest_image(&self, finished: bool) -> Option<Arc<Image>> {
        let board = lock(&self.board);
        if finished { &board.segment_image } else { &board.step_image }.clone()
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
        if self.recorder.status().on {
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

    fn conditions(&self) -> Conditions {
        let board = lock(&self.board);
        Conditions { camera: board.camera.clone(), trigger: board.trigger }
    }

    /// Chooses the region of the set-up view.
    pub fn study_region(&self, region: Option<Region>) -> Result<(), Refusal> {
        let region = region.map(|region| self.check_region(region)).transpose()?;
        lock(&self.board).studied = region;
        Ok(())
    }

    fn check_region(&self, region: Region) -> Result<goldeye_events::Region, Refusal> {
        let unknown = || Refusal::NotNow("the source has not started, so its sensor is not known".into());
        let (sensor, region) = (lock(&self.board).sensor.ok_or_else(unknown)?, region_from_proto(region));
        let recipe = goldeye_events::Recipe { region, ..goldeye_events::Recipe::whole(sensor) };
        recipe.validate().map_err(|error| Refusal::Invalid(error.to_string()))?;
        Ok(region)
    }
}

fn wait_until(timeout: Duration, done: impl Fn() -> bool) {
    let start = Instant::now();
    while !done() && start.elapsed() < timeout {
        std::thread::sleep(Duration::from_millis(2));
    }
}

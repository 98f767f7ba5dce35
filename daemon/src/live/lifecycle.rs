//! Starting and stopping the pipeline's threads.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use crossbeam::queue::ArrayQueue;
use goldeye_optics::Targets;
use goldeye_proto::SourceKind;

use super::board::Board;
use super::handle::{ANSWER_TIMEOUT, Live};
use super::hub::Hub;
use super::link::{Action, Link};
use super::models::Models;
use super::monitor;
use super::publisher::Publisher;
use super::recorder::LiveRecorder;
use super::result_log::Logger;
use super::source::{Feed, Plan};
use super::truth::Truths;
use super::worker::{SkipRule, Worker};
use crate::display::Display;
use crate::sync::{lock, spawn};

impl Live {
    /// Starts every thread.
    pub fn start(
        plan: Plan,
        models: Models,
        max_lag: Duration,
        recorder: LiveRecorder,
        results: Option<Logger>,
    ) -> Result<Arc<Self>> {
        let Plan { source, kind, name, simulated, waits, speed, display, wall_clock } = plan;
        let live = Arc::new(Self {
            hub: Arc::new(Hub::new(matches!(kind, SourceKind::File | SourceKind::Pipe))),
            display: display.unwrap_or_else(|| Display::new(None, Targets::demo().to_vec())),
            link: Arc::new(Link::new(waits)),
            board: Mutex::new(Board::new(name, simulated, models.engine, models.history.clone())),
            models: Mutex::new(models),
            recorder,
            results,
            truths: Truths::default(),
            camera_requests: ArrayQueue::new(8),
            kind,
            run: format!("{:016x}", rand::random::<u64>()),
            wall_clock,
            started: Instant::now(),
            waiting_since: Mutex::new(None),
            capture: Mutex::new(None),
            stopping: AtomicBool::new(false),
            failure: Mutex::new(None),
        });
        let worker = Worker::new(live.link.clone(), (!waits).then_some(SkipRule { max_lag, speed }));
        let publisher = Publisher::new(live.clone());
        let for_monitor = live.clone();
        let for_capture = live.clone();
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
}

fn wait_until(timeout: Duration, done: impl Fn() -> bool) {
    let start = Instant::now();
    while !done() && start.elapsed() < timeout {
        std::thread::sleep(Duration::from_millis(2));
    }
}

//! Where the bytes come from, and what a source tells the daemon.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};
use goldeye_camera::CameraInfo;
use goldeye_events::{Header, LineWatch, Stream};
use goldeye_lab::wall_clock::ClockLog;
use goldeye_proto::{SourceKind, SourceState, Topic};

use super::handle::{CameraRequest, Live};
use super::link::Action;
use super::ring::Producer;
use super::truth::Truth;
use crate::display::Display;
use crate::sync::lock;

/// Runs on the capture thread.
pub trait Source: Send {
    /// Feeds the daemon until the stream ends or [`Feed::stopping`]. An error stops the daemon, so a
    /// camera retries instead.
    fn run(self: Box<Self>, feed: &mut Feed) -> Result<()>;
}

/// A source, with what is known of it before it starts.
pub struct Plan {
    pub source: Box<dyn Source>,
    pub kind: SourceKind,
    pub name: String,
    pub simulated: bool,
    /// Whether it waits for the pipeline instead of shedding.
    pub waits: bool,
    /// Sensor seconds in a wall second; 1 where that is up to the source.
    pub speed: f64,
    /// The virtual bench's, which has a screen of its own.
    pub display: Option<Display>,
    pub wall_clock: WallClock,
}

/// What tells when a source's events happened.
pub enum WallClock {
    /// Its bytes come as the events happen.
    Arrival,
    Recorded(ClockLog),
    Unknown,
}

/// The daemon, as a source sees it.
pub struct Feed {
    live: Arc<Live>,
    producer: Producer,
    stream: Option<Stream>,
    /// Until the trigger line has been recognised.
    watch: Option<LineWatch>,
}

impl Feed {
    /// The body of the capture thread.
    pub(super) fn capture(live: Arc<Live>, source: Box<dyn Source>) {
        let producer = Producer::new(live.link.ring.clone());
        let mut feed = Self { live, producer, stream: None, watch: None };
        match source.run(&mut feed) {
            Ok(()) if feed.stopping() => {}
            Ok(()) => {
                feed.finish(true);
                tracing::info!("the recording has ended; the daemon stays up until it is stopped");
            }
            Err(error) => feed.live.fail(error),
        }
    }

    /// Announces a stream with its own clock: before the first bytes, and again after a replug.
    /// `header` is what a recording of it starts with.
    pub fn start(&mut self, name: &str, header: &Header, stream: Stream) -> Result<()> {
        self.finish(false);
        let simulated = header.simulated() || self.live.kind == SourceKind::Bench;
        self.live.start_stream(name, stream, simulated).with_context(|| format!("cannot use {name}"))?;
        self.live.recorder.start_stream(header, stream, &self.live.conditions());
        self.producer.start(stream);
        self.stream = Some(stream);
        self.watch = stream.rhythm.is_none().then(|| LineWatch::new(stream));
        lock(&self.live.board).rhythm = stream.rhythm;
        Ok(())
    }

    /// Passes bytes on. For a source that never waits, neither does this.
    pub fn send(&mut self, bytes: &[u8]) {
        // In this order, whatever a client has seen is in the recording when it stops it.
        self.live.recorder.write(bytes);
        let shed = self.producer.send(bytes);
        let counters = &self.live.link.counters;
        counters.bytes.add(bytes.len() as u64);
        counters.shed_bytes.add(shed.bytes);
        counters.shed_events.add(shed.events);
        counters.capture_beats.add(1);
        if let Some(watch) = &mut self.watch {
            watch.feed(bytes);
            if watch.has_enough() {
                self.recognise_line();
            }
        } else if matches!(self.live.kind, SourceKind::Camera | SourceKind::Bench)
            && self.live.hub.watched(Topic::Setup)
        {
            // Whoever sets up a bench changes its wiring.
            self.watch = self.stream.map(LineWatch::new);
        }
    }

    fn recognise_line(&mut self) {
        if let Some(watch) = self.watch.take() {
            let rhythm = watch.rhythm();
            lock(&self.live.board).rhythm = rhythm;
        }
    }

    /// To be called every 100 ms or so while no bytes come, also between two retries.
    pub fn idle(&mut self) {
        self.producer.flush_gap();
        self.live.link.counters.capture_beats.add(1);
    }

    /// The camera is missing or was lost. The status shows the reason, which should name the remedy.
    pub fn retrying(&mut self, reason: String) {
        self.live.link.counters.disconnects.add(self.stream.is_some().into());
        self.finish(false);
        let mut board = lock(&self.live.board);
        board.state = SourceState::Retrying;
        board.error = Some(reason);
        board.camera = None;
        drop(board);
        // Whoever waits for a change hears that the camera is gone.
        while self.camera_request().is_some() {}
    }

    /// Closes the recording, when the daemon stops.
    pub fn end_recording(&self) {
        self.live.recorder.end_stream(true);
    }

    /// Runs a call that blocks until a file or pipe has bytes. The status shows if that takes long.
    pub fn wait_for<T>(&self, read: impl FnOnce() -> T) -> T {
        *lock(&self.live.waiting_since) = Some(Instant::now());
        let outcome = read();
        *lock(&self.live.waiting_since) = None;
        outcome
    }

    pub fn stopping(&self) -> bool {
        self.live.is_stopping()
    }

    pub fn camera_request(&self) -> Option<CameraRequest> {
        self.live.camera_requests.pop()
    }

    /// The values read back from the camera: before `start`, and before answering a request.
    pub fn camera_settings(&self, camera: CameraInfo) {
        lock(&self.live.board).camera = Some(camera);
    }

    pub(super) fn live(&self) -> &Arc<Live> {
        &self.live
    }

    /// What the segment about to be sent really shows.
    pub(super) fn truth(&self, truth: Truth) {
        self.live.truths.add(truth);
    }

    fn finish(&mut self, last: bool) {
        if self.stream.take().is_some() {
            self.recognise_line();
            self.producer.drain();
            self.live.recorder.end_stream(last);
            self.live.link.call(Action::Finish { last }, None);
        }
    }
}

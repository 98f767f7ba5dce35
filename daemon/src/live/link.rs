//! All that the inference thread shares with the others. Nothing in it has a lock.
//!
//! Commands go in and reports come out. Whatever owns memory is moved through, never dropped, so that
//! it is freed by whoever sent the command.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use arrayvec::ArrayVec;
use crossbeam::queue::ArrayQueue;
use goldeye_events::{Binner, Pipeline, Recipe, Stream, Survey, Trigger};
use goldeye_lab::provenance::Provenance;
use goldeye_lab::wall_clock::ClockWatch;
use goldeye_model::inference::{SegmentResult, StepResult};
use goldeye_model::{Engine, ModelError, Runner, TileFormat};

use super::ring::Ring;
use crate::sync::{Counter, Waker};

const COMMANDS: usize = 16;
const REPORTS: usize = 256;
const RETRY: Duration = Duration::from_micros(200);

/// An image with room for the largest tile, so that it needs no allocation.
pub type Tile = ArrayVec<f32, { TileFormat::MOST_PIXELS }>;

/// What the publisher needs to know to describe results. It changes in order with them.
pub struct Label {
    pub provenance: Provenance,
    pub recipe: Recipe,
    pub tile: TileFormat,
    pub engine: Engine,
    pub layers: Vec<String>,
}

pub enum Action {
    /// A stream starts on a sensor that the pipeline, if there is one, was not made for.
    Install(Box<Pipeline>, Option<Runner>),
    /// A stream starts again on the same sensor.
    Restart(Stream),
    /// The stream stops. `last` is set if none will follow.
    Finish {
        last: bool,
    },
    /// Answered only once no segment is open.
    Swap(Box<Binner>, Runner),
    CancelSwap,
    Reset,
    Survey(Option<Box<Survey>>),
}

pub struct Command {
    pub action: Action,
    pub reply: Reply,
}

/// Travels with a command and comes back with its outcome.
pub struct Reply {
    pub sender: Sender<Outcome>,
    /// Describes the results that follow, unless the command is refused.
    pub label: Option<Box<Label>>,
}

#[derive(Default)]
pub struct Outcome {
    pub refused: bool,
    /// After a swap, the first segment of the new model. After a reset, the one that it damaged.
    pub segment: Option<u64>,
    pub t_us: Option<u64>,
    pub survey: Option<Box<Survey>>,
    pub _retired: Retired,
}

/// What the inference thread no longer needs.
#[derive(Default)]
pub struct Retired {
    pub _pipeline: Option<Box<Pipeline>>,
    pub _binner: Option<Box<Binner>>,
    pub _runner: Option<Runner>,
}

#[allow(clippy::large_enum_variant, reason = "a box would allocate on the inference thread")]
pub enum Report {
    Step {
        result: StepResult,
        image: Tile,
        arrived: Instant,
        took: Duration,
        clock: ClockWatch,
    },
    /// That of the segment whose report is next.
    MeasuredImage(Tile),
    /// With its image, if a step ran.
    Segment(SegmentResult, Option<Tile>),
    /// With its number.
    Edge(Trigger, u64),
    End,
    Answer(Reply, Outcome),
    Failed(ModelError),
}

#[derive(Default)]
pub struct Counters {
    pub bytes: Counter,
    pub events: Counter,
    pub edges: Counter,
    pub other_channel_edges: Counter,
    pub steps: Counter,
    pub segments: Counter,
    pub swaps: Counter,
    pub resets: Counter,
    pub shed_bytes: Counter,
    pub shed_events: Counter,
    pub skipped_steps: Counter,
    pub damaged_segments: Counter,
    pub drifted_segments: Counter,
    pub doubtful_segments: Counter,
    pub trigger_faults: Counter,
    pub lost_segments: Counter,
    pub camera_dropped_events: Counter,
    pub clock_faults: Counter,
    pub disconnects: Counter,
    pub busy_ns: Counter,
    pub lag_us: Counter,
    /// One more than the sensor's time, or 0 before there is one.
    pub next_us: Counter,
    /// Each grows while its thread is not stuck.
    pub capture_beats: Counter,
    pub inference_beats: Counter,
    pub publisher_beats: Counter,
}

pub struct Link {
    pub ring: Arc<Ring>,
    pub commands: ArrayQueue<Command>,
    pub reports: ArrayQueue<Report>,
    pub publisher: Waker,
    pub counters: Counters,
    /// Whether any client wants to hear of each edge.
    pub edges_watched: AtomicBool,
}

impl Link {
    pub fn new(waits: bool) -> Self {
        Self {
            ring: Ring::new(waits),
            commands: ArrayQueue::new(COMMANDS),
            reports: ArrayQueue::new(REPORTS),
            publisher: Waker::default(),
            counters: Counters::default(),
            edges_watched: AtomicBool::new(false),
        }
    }

    /// Sends a command. Its outcome arrives after every earlier result has been published.
    pub fn send(&self, action: Action, label: Option<Label>) -> Receiver<Outcome> {
        let (sender, outcome) = mpsc::channel();
        push(&self.commands, Command { action, reply: Reply { sender, label: label.map(Box::new) } });
        self.ring.consumer.wake();
        outcome
    }

    /// Sends a command and waits for it.
    pub fn call(&self, action: Action, label: Option<Label>) -> Outcome {
        self.send(action, label).recv().expect("every command is answered")
    }

    /// No result is dropped here. If the publisher lags, so does the ring, which counts what it sheds.
    pub fn report(&self, report: Report) {
        push(&self.reports, report);
        self.publisher.wake();
    }
}

fn push<T>(queue: &ArrayQueue<T>, mut item: T) {
    while let Err(refused) = queue.push(item) {
        item = refused;
        std::thread::sleep(RETRY);
    }
}

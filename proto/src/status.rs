//! The body of `GET /api/status`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Camera, Recording, Teaching};

/// Everything about the running daemon.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Status {
    /// The program's version.
    pub version: String,
    /// Another with each start of the daemon. Segments and edges count from 0 in each run.
    #[serde(default)]
    pub run: String,
    pub uptime_s: f64,
    pub source: Source,
    /// Null under `--model none`.
    pub model: Option<Model>,
    /// The id of the model that a rollback would bring back.
    pub rollback: Option<String>,
    /// Simulated weights are running on data that is not known to be simulated.
    pub unvalidated: bool,
    /// The running model's latest drift score; 1 is the alarm level. Null until a segment has had one.
    #[serde(default)]
    pub drift: Option<f32>,
    /// Whether that segment had drifted.
    #[serde(default)]
    pub drifted: bool,
    /// The running model's latest expected IoU. Null until a segment has had one.
    #[serde(default)]
    pub expected_iou: Option<f32>,
    /// Whether that segment's image was doubtful.
    #[serde(default)]
    pub doubtful: bool,
    pub rates: Rates,
    pub totals: Totals,
    /// From the arrival of a bin's last byte until its message is handed to the websockets.
    pub latency: Timing,
    /// The network's time for one step.
    pub step_time: Timing,
    /// How long the latest bytes waited before they were decoded.
    pub lag_ms: f64,
    pub losses: Losses,
    pub activity: Activity,
    /// Null unless a camera is open.
    pub camera: Option<Camera>,
    pub recording: Recording,
    #[serde(default)]
    pub display: crate::Display,
    /// The region that `setup` messages describe. Null until the stream has started.
    #[serde(default)]
    pub setup_region: Option<Region>,
    /// Null unless a lesson is at work.
    #[serde(default)]
    pub teaching: Option<Teaching>,
    /// Open websockets.
    pub clients: usize,
    /// Sentences for the operator, each with its remedy.
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Size {
    pub width: u16,
    pub height: u16,
}

/// A rectangle of sensor pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(deny_unknown_fields)]
pub struct Region {
    pub x: u16,
    pub y: u16,
    pub width: u16,
    pub height: u16,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Source {
    pub kind: SourceKind,
    /// A file's name without its folder, or the camera's name.
    pub name: String,
    pub state: SourceState,
    /// Why the source is `retrying` or `failed`, and the remedy.
    pub error: Option<String>,
    /// The virtual bench, or a recording that says it was simulated.
    pub simulated: bool,
    /// Whether the source waits for the pipeline. One that does not can shed events.
    pub waits: bool,
    /// Null until the stream has started.
    pub sensor: Option<Size>,
    /// The latest time decoded.
    pub t_us: Option<u64>,
    /// Seconds since bytes last arrived. Null if none ever have.
    pub idle_s: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum SourceKind {
    Bench,
    Camera,
    File,
    Pipe,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum SourceState {
    Starting,
    Running,
    /// The camera is missing or was unplugged.
    Retrying,
    /// The recording is over.
    Ended,
    Failed,
}

/// The running weights.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Model {
    /// A hash of the weights, as in each `step`.
    pub id: String,
    /// The kind of network, such as `pursuit`.
    pub network: String,
    /// `spike` or `candle`.
    pub engine: String,
    pub parameters: usize,
    pub sensor: Size,
    pub region: Region,
    pub grid: Size,
    pub delay_us: u32,
    pub bin_us: u32,
    /// The length of the segments that it was trained on.
    pub steps: u32,
    /// The image's pixels a side, and the grey levels of the targets that it was trained on.
    pub tile_size: usize,
    pub grey_levels: usize,
    /// The image's width as a share of the region's.
    pub tile_span: f32,
    /// It was trained on simulated data.
    pub simulated: bool,
    /// The camera, biases and medium that it was trained with.
    pub camera: Option<String>,
    pub biases: BTreeMap<String, i32>,
    pub medium: Option<String>,
}

/// Over about the last second of wall time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Rates {
    /// Over the whole sensor.
    pub events_per_s: f64,
    pub bytes_per_s: f64,
    pub steps_per_s: f64,
    pub edges_per_s: f64,
    /// The share of the time that the inference thread was busy.
    pub load: f64,
}

/// Since the daemon started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Totals {
    pub events: u64,
    pub bytes: u64,
    pub edges: u64,
    pub steps: u64,
    pub segments: u64,
    #[serde(default)]
    pub drifted_segments: u64,
    #[serde(default)]
    pub doubtful_segments: u64,
    pub swaps: u64,
    pub resets: u64,
}

/// Over the last 10 to 20 seconds in which steps ran. All zero before the first step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Timing {
    pub p50_ms: f64,
    pub p99_ms: f64,
    pub max_ms: f64,
}

/// Since the daemon started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Losses {
    /// Events that were dropped because the ring was full. Their trigger edges were kept.
    pub shed_events: u64,
    pub shed_bytes: u64,
    /// Steps left out because the network was too slow.
    pub skipped_steps: u64,
    pub damaged_segments: u64,
    /// Edges that did not alternate, or that bounced.
    pub trigger_faults: u64,
    /// Segments whose events were lost before they reached the daemon.
    #[serde(default)]
    pub lost_segments: u64,
    /// Events that the camera's event rate control says it dropped.
    #[serde(default)]
    pub camera_dropped_events: u64,
    /// Times that the sensor's clock ran backwards or jumped.
    pub clock_faults: u64,
    /// Segments that are missing from the result log.
    pub dropped_results: u64,
    /// Steps dropped for websocket clients that fell too far behind.
    pub client_missed_steps: u64,
    /// Times that the camera was lost.
    pub disconnects: u64,
}

/// The mean of a step, over the last segment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Activity {
    pub layers: Vec<Layer>,
    pub accumulates: f64,
    pub multiply_accumulates: f64,
    pub energy_j: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Layer {
    pub name: String,
    /// The share of its neurons that fire in a step.
    pub rate: f32,
}

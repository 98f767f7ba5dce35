//! The text messages of `GET /ws`.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Region, Status};

/// What a client can ask for, as in `/ws?topics=steps,segments`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    /// `step` messages.
    Steps,
    /// `segment` messages.
    Segments,
    /// Each segment's image, which is the last that showed a target, sent just before its `segment` message.
    Images,
    /// Each segment's measured image: the linear estimate with no learnt prior. A model that does not know its optics
    /// has none.
    MeasuredImages,
    /// The image after every step, and the true image where the source knows it.
    StepImages,
    /// `edge` messages.
    Edges,
    /// Frames of events from the whole sensor, about 25 a second.
    Events,
    /// `setup` messages, one a second.
    Setup,
    /// `status` messages, four a second.
    Status,
}

/// A text message. `hello`, `lagged` and `end` are sent whatever the topics.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Message {
    /// The first message of a connection.
    Hello {
        protocol: u32,
        topics: Vec<Topic>,
    },
    Step(Step),
    Segment(Segment),
    Edge(Edge),
    Setup(Setup),
    Status(Box<Status>),
    /// This client fell so far behind that messages were dropped for it.
    Lagged {
        missed_steps: u64,
    },
    /// The recording is over. The daemon and the connection stay up.
    End,
}

/// The network's answer to one time bin.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Step {
    /// Counts trigger segments from 0.
    pub segment: u64,
    /// Counts bins from 0 within the segment.
    pub step: u32,
    /// The end of the bin.
    pub t_us: u64,
    /// That moment by the computer's clock, in seconds since 1970. Only a live source gives it, or a recording of one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unix_time_s: Option<f64>,
    /// By how much that may be out, besides the error of the computer's clock itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unix_time_error_s: Option<f64>,
    pub x: f32,
    pub y: f32,
    /// Millimetres from the display's centre. Only a calibrated model gives them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub x_mm: Option<f32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub y_mm: Option<f32>,
    /// Whether a target is in view. `x` and `y` hold the best estimate either way.
    pub present: bool,
    /// Whether the segment has lost data, skipped a step or been reset so far.
    pub damaged: bool,
    /// Simulated weights are running on data that is not known to be simulated.
    pub unvalidated: bool,
    /// A hash of the weights.
    pub model: String,
    /// Where the target really is. Only the virtual bench knows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub truth: Option<Point>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Point {
    pub x: f32,
    pub y: f32,
}

/// A trigger segment that has closed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Segment {
    pub segment: u64,
    /// The number that its marker spelt. Left out where markers do not cut the segments, or this one's was not read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub marker: Option<u16>,
    pub start_us: u64,
    pub end_us: u64,
    /// Steps that ran.
    pub steps: u32,
    /// Steps left out because the network was too slow.
    pub skipped_steps: u32,
    /// Events that reached the network's bins.
    pub events: u64,
    /// The estimated energy of all its steps, at 0.9 pJ an accumulate and 4.6 pJ a multiply-accumulate.
    pub energy_j: f64,
    /// Whether a target was in view at any step. If not, the image is blank.
    #[serde(default)]
    pub present: bool,
    /// How unlike the model's training data this and the last few segments are; 1 is the alarm level. Null
    /// if the segment was dark or damaged, or if the model has no record of its training data.
    #[serde(default)]
    pub drift: Option<f32>,
    /// The medium or the camera has changed, so the image may be wrong however sharp it looks.
    #[serde(default)]
    pub drifted: bool,
    /// The IoU that images like this one have with their targets, from this segment alone. Null without a target, or
    /// if the model cannot tell.
    #[serde(default)]
    pub expected_iou: Option<f32>,
    /// The light does not bear the image out, however sharp it looks.
    #[serde(default)]
    pub doubtful: bool,
    pub damaged: bool,
    /// Why it is damaged.
    pub damage: Vec<Damage>,
    /// The source is known to be simulated.
    pub simulated: bool,
    pub unvalidated: bool,
    /// A hash of the weights, or null where no model ran.
    pub model: Option<String>,
    /// Against the truth. Only the virtual bench knows it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub score: Option<Score>,
}

/// A reason not to trust a segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum Damage {
    /// Events were shed because the pipeline could not keep up.
    Shed,
    /// Events were lost before they reached the daemon: in the camera, on the way from it, or to words that made no sense.
    Lost,
    /// Steps were left out because the network could not keep up.
    Skipped,
    /// The network was reset inside the segment.
    Reset,
    /// The sensor's clock ran backwards or jumped.
    Clock,
    /// A trigger edge was missed, or was one too many.
    Trigger,
    /// The stream ended before the closing edge.
    Cut,
}

/// A segment's last image and its track, against the simulated truth.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Score {
    pub iou: f64,
    pub scene_ssim: f64,
    pub scene_mse: f64,
    /// The mean distance from the true position.
    pub track_mm: f64,
}

/// A change on a trigger input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Edge {
    /// Counts the edges of all inputs from 0. Where a number is skipped, nobody was listening.
    #[serde(default)]
    pub number: u64,
    pub t_us: u64,
    /// The id in the camera's stream. The main input is usually 0.
    pub channel: u8,
    pub rising: bool,
}

/// What the sensor saw in about the last second. It needs no model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Setup {
    pub t_us: u64,
    /// Over the whole sensor.
    pub sensor_rates: PolarityRates,
    /// The region under study, which `PUT /api/setup` moves.
    pub region: Region,
    pub region_rates: PolarityRates,
    pub since_edge: Histogram,
    #[serde(default)]
    pub timing: DisplayTiming,
    /// The busiest first, at most 256.
    pub hot_pixels: Vec<HotPixel>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct PolarityRates {
    pub on_per_s: f64,
    pub off_per_s: f64,
}

/// The display's timing, as measured. Each is null where the events or the edges do not show it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct DisplayTiming {
    /// From the opening edge to the first frame.
    pub delay_us: Option<u32>,
    pub frame_us: Option<u32>,
    /// The `--segments` that the trigger line calls for, such as `gate` or `pulses:18+7`, or the markers in use.
    pub trigger: Option<String>,
    /// The line idles high, which takes `--trigger-edge falling`.
    pub inverted: bool,
    /// From one gate or pulse to the next.
    pub period_us: Option<u64>,
    /// Of a gate or a pulse.
    pub width_us: Option<u64>,
}

/// Events in the region under study, by their time since the last opening edge, summed over the last few whole cycles
/// from one such edge to the next.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Histogram {
    pub bin_us: u32,
    /// How many opening edges the counts are summed over.
    pub edges: u32,
    pub on: Vec<u32>,
    pub off: Vec<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct HotPixel {
    pub x: u16,
    pub y: u16,
    pub events_per_s: f64,
}

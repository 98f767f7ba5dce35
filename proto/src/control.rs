//! The bodies of the calls that change something.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Region;

/// The body of every 4xx and 5xx answer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Error {
    /// The cause and the remedy.
    pub error: String,
}

/// The answer to `GET /healthz`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Health {
    /// Always `ok`; anything else is an error answer.
    pub status: String,
}

/// The answer to `POST /api/reset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Reset {
    /// The segment that was open, and is now marked damaged.
    pub damaged_segment: Option<u64>,
}

/// The answer to a swap or a rollback, sent once the model is running.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Swap {
    /// The running model's hash.
    pub id: String,
    /// The model that it replaced.
    pub previous: Option<String>,
    /// The first segment that it runs on.
    pub first_segment: u64,
    /// Whether it will still be the model when the same command starts again.
    pub persisted: bool,
}

/// The open camera's settings, as read back from it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Camera {
    pub serial: String,
    /// The speed of its link: 480 on USB 2, and 5000 or more on USB 3. Null if OpenEB does not tell.
    #[serde(default)]
    pub usb_mbit_per_s: Option<u32>,
    pub biases: BTreeMap<String, i32>,
    /// The biases that differ from those that the model was trained with.
    pub biases_unlike_model: Vec<String>,
    /// The hardware region. Null is the whole sensor.
    pub region: Option<Region>,
}

/// The body of `PUT /api/camera`. What is left out stays as it is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CameraChange {
    pub biases: BTreeMap<String, i32>,
    /// The hardware region. Give the whole sensor to lift it.
    pub region: Option<Region>,
}

/// The recording in progress, or the last one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Recording {
    pub on: bool,
    /// The file that `bytes` and `segments` describe: the last of `files`.
    pub file: Option<String>,
    /// An unplug ends a file, and the recording goes on in the next.
    #[serde(default)]
    pub files: Vec<String>,
    /// Where they are on the daemon's machine. Null while there are none.
    #[serde(default)]
    pub folder: Option<String>,
    /// The number of segments that it was asked to stop after.
    #[serde(default)]
    pub limit: Option<u64>,
    pub bytes: u64,
    pub segments: u64,
    /// Segments in which no event came.
    pub empty_segments: u64,
    /// How long the disk will last at the rate so far.
    pub disk_left_s: Option<f64>,
    /// Why it stopped by itself, or what it lost.
    pub error: Option<String>,
}

/// The body of `PUT /api/recording`. The daemon names the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RecordingChange {
    pub on: bool,
    /// Stop after this many segments.
    #[serde(default)]
    pub segments: Option<u64>,
}

/// The body of `PUT /api/setup`, and its answer. It changes neither the model nor the camera.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SetupChange {
    /// The region that `setup` messages describe. Null returns to the model's, or to the whole sensor.
    pub region: Option<Region>,
}

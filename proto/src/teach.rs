//! The bodies of the calls under `/api/teach`.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The answer to `GET /api/teach`: all that is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Teach {
    /// The newest first.
    pub lessons: Vec<Lesson>,
    pub uploaded: Option<Upload>,
    /// Those of `PUT /api/recording`, the newest first. They do not count towards `used_bytes`.
    pub recordings: Vec<StoredRecording>,
    /// Where the lessons and the uploaded targets are, on the daemon's machine.
    pub folder: String,
    pub used_bytes: u64,
    pub max_bytes: u64,
}

/// The body of `POST /api/teach/lessons`. Every field has a default, but `field_mm` for a camera.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(default, deny_unknown_fields)]
pub struct LessonPlan {
    pub targets: TargetSet,
    /// How many targets to learn from. A fifth as many others, and at least 20, are shown to check the model on.
    pub count: u32,
    /// The model to start from. By default `transmission` for digits, and otherwise `general`.
    pub parent: Option<LessonParent>,
    /// The side of the display page's square, where it meets the medium. The virtual bench knows its own.
    pub field_mm: Option<f64>,
    /// A note on the medium, which is kept in the weights file.
    pub medium: Option<String>,
    /// Fixes the choice of targets, and their paths.
    pub seed: u32,
}

impl Default for LessonPlan {
    fn default() -> Self {
        Self { targets: TargetSet::Digits, count: 100, parent: None, field_mm: None, medium: None, seed: 0 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum TargetSet {
    /// The 500 handwritten digits of the demo.
    Digits,
    /// Generated strokes, dots, bars, rings, polygons and vessels.
    Shapes,
    /// Those of `PUT /api/teach/targets`.
    Uploaded,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum LessonParent {
    Transmission,
    General,
    /// The model that runs when the lesson starts.
    Running,
}

/// One way from targets to a model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Lesson {
    pub number: u32,
    pub started_unix_s: u64,
    /// The time that it has worked, up to its present stage.
    pub took_s: f64,
    pub plan: LessonPlan,
    /// It was shown on the virtual bench.
    pub simulated: bool,
    /// What it is doing, or was doing when it stopped.
    pub stage: LessonStage,
    /// Why it stopped before it was ready.
    pub stopped: Option<String>,
    /// Whether it has stopped, and has kept enough to go on.
    pub can_resume: bool,
    /// What was found on the way, as the commands print it.
    pub notes: Vec<String>,
    /// The new model on the check targets, once it is ready.
    pub taught: Option<CheckScores>,
    /// The model that ran at that time, on the same. Null if none ran, or if a note says why it has no scores.
    pub running: Option<CheckScores>,
    pub files: Vec<LessonFile>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum LessonStage {
    /// The targets are shown and recorded.
    #[default]
    Showing,
    /// The recording becomes a data set.
    Binning,
    Fitting,
    Scoring,
    Ready,
}

/// How far the lesson at work is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Teaching {
    pub lesson: u32,
    pub stage: LessonStage,
    /// The part of the stage in hand, and how much of it is done.
    pub task: String,
    pub done: u64,
    pub total: Option<u64>,
    pub elapsed_s: f64,
    /// An estimate, for the whole lesson.
    pub left_s: f64,
}

/// Means over targets that the lesson did not learn from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct CheckScores {
    /// A hash of the weights.
    pub model: String,
    pub targets: usize,
    pub iou: f64,
    /// The ends of its 95% interval.
    pub iou_interval: Option<[f64; 2]>,
    /// The IoU of always answering with the mean of these targets.
    pub mean_image_iou: f64,
    pub tile_ssim: f64,
    /// The mean distance from the true position.
    pub track_pixels: Option<f64>,
    pub warnings: Vec<String>,
}

/// One of the first check targets. Each image is a square of values from 0 to 255, row by row.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Example {
    pub truth: Vec<u8>,
    pub taught: Vec<u8>,
    pub running: Option<Vec<u8>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct LessonFile {
    pub part: LessonPart,
    /// What to save it as.
    pub name: String,
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum LessonPart {
    /// A tar of the folders `training` and `check`, each with its recording, labels and targets.
    Recording,
    Dataset,
    /// The model that it started from, unless that is built in.
    Parent,
    Model,
    /// The page of `goldeye eval`, for the new model and for the one that ran.
    Report,
    RunningReport,
}

/// The targets that were last uploaded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Upload {
    pub name: String,
    /// Those that differ, and are not blank.
    pub targets: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct StoredRecording {
    pub number: u32,
    pub name: String,
    /// With the settings beside it.
    pub bytes: u64,
}

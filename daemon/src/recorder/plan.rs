//! What a recording is to hold.

use goldeye_camera::CameraInfo;
use goldeye_events::{Header, Stream, TriggerRule};

pub struct Plan<'a> {
    pub header: &'a Header,
    pub stream: Stream,
    /// Kept beside the recording.
    pub camera: Option<&'a CameraInfo>,
    /// How segments are counted.
    pub trigger: TriggerRule,
    /// Whether the bytes come as the events happen, so that their wall-clock times can be noted.
    pub is_live: bool,
    /// The recording ends with the close of this many segments.
    pub max_segments: Option<u64>,
    pub overwrite: bool,
}

//! What was wrong with a stream.

use serde::Serialize;

/// Counts of each kind of fault.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Defects {
    /// Places where the time words show that bytes are missing.
    pub holes: u64,
    /// About how much time those bytes spanned.
    pub missing_us: u64,
    /// Times that the camera said it had dropped events.
    pub drop_reports: u64,
    /// The events that it counted in those reports.
    pub dropped_events: u64,
    /// How long a Gen3.1 sent no event after its start.
    pub blind_us: u64,
    /// Events dropped because they lie outside the sensor.
    pub outside_sensor: u64,
    /// Event and trigger words dropped because no time word, or in EVT3 no row or base word, came before them.
    pub unplaced_words: u64,
    /// Words of a type that the encoding does not define.
    pub unknown_words: u64,
    /// Steps backwards of more than 64 us.
    pub time_reversals: u64,
    /// Steps forwards of more than [`MAX_TIME_STEP_US`](super::MAX_TIME_STEP_US).
    pub time_jumps: u64,
    /// Bytes of a last word or record that was cut short.
    pub truncated_bytes: u64,
}

impl Defects {
    /// A line for each kind that occurred.
    pub fn describe(&self) -> Vec<String> {
        let kinds = [
            (self.holes, "holes where bytes are missing, as after a failed USB transfer"),
            (self.missing_us, "microseconds in those holes"),
            (self.drop_reports, "reports by the camera that it dropped events"),
            (self.dropped_events, "events dropped by event rate control"),
            (self.blind_us, "microseconds for which the camera was blind after its start"),
            (self.outside_sensor, "events outside the sensor, dropped"),
            (self.unplaced_words, "words before the first time, row or base word, dropped"),
            (self.unknown_words, "words of an unknown type, skipped"),
            (self.time_reversals, "times that run backwards, as after lost packets"),
            (self.time_jumps, "jumps of the clock by more than 10 s"),
            (self.truncated_bytes, "bytes of a last record that was cut short"),
        ];
        kinds.iter().filter(|(count, _)| *count > 0).map(|(count, kind)| format!("{kind}: {count}")).collect()
    }
}

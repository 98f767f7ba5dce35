//! What each marker does: it opens a segment whose bins are the display's frames.

use super::output::Sink;
use super::segmenter::Segmenter;
use crate::marker::{CLOSING_FRAME, MARKER_LEAD_FRAMES, MARKER_TAIL, Sighting};
use crate::recipe::Segments;

/// Bins start this share of a frame before its events are due, since a burst is at its frame's start.
const HEAD_START: f64 = 0.05;
/// More numbers than this are not missed, but another part of the stimulus.
const MAX_MISSED: u16 = 64;

/// What the markers have said so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Count {
    /// The number that is due, and when its marker could start at the earliest.
    next: u16,
    due_us: u64,
    latest: Option<Sighting>,
}

impl Segmenter {
    fn marked_frames(&self) -> Option<u32> {
        if let Segments::Marker { frames } = self.rule().segments { Some(frames) } else { None }
    }

    /// Looks for markers afresh, if the rule takes them.
    pub(super) fn restart_markers(&mut self) {
        self.markers.restart(self.marked_frames().and(self.clock_us));
        self.count = Count { due_us: self.clock_us.unwrap_or(0), ..Count::default() };
    }

    pub(super) fn see_marker(&mut self, marker: Sighting, sink: &mut dyn Sink) {
        let Some(frames) = self.marked_frames().filter(|_| !self.in_segment()) else { return };
        let first = MARKER_LEAD_FRAMES as f64;
        let end = first + f64::from(frames);
        let cycle_us = marker.time_us(end + MARKER_TAIL.len() as f64) - marker.start_us;
        let start_us = marker.time_us(first - HEAD_START);

        // Targets whose markers were not read keep their numbers, if there was the time to show them.
        let missed = marker.number.checked_sub(self.count.next).filter(|&missed| missed <= MAX_MISSED);
        let had_time = |missed: &u64| self.count.due_us + missed * cycle_us * 7 / 8 <= marker.start_us;
        for back in (1..=missed.map(u64::from).filter(had_time).unwrap_or(0)).rev() {
            self.stand_in(start_us.saturating_sub(back * cycle_us), sink);
        }
        self.count =
            Count { next: marker.number + 1, due_us: marker.start_us + cycle_us, latest: Some(marker) };

        let bin_us = marker.frame_us.round() as u64;
        self.begin_marked(start_us, bin_us, marker.number, sink);
        self.end_at(start_us + u64::from(frames) * bin_us, (CLOSING_FRAME as u64 + 1) * bin_us);
        self.markers.pass_over(marker.time_us(end + CLOSING_FRAME as f64 + 2.0));
    }

    /// Whether the flash after the open segment's target has come on time, by `now_us`.
    pub(super) fn is_closed_by_flash(&self, now_us: u64) -> bool {
        let closing = self
            .marked_frames()
            .map(|frames| (MARKER_LEAD_FRAMES + CLOSING_FRAME) as f64 + f64::from(frames));
        self.count.latest.zip(closing).is_some_and(|(marker, frame)| {
            marker.time_us(frame + 0.85) <= now_us && self.markers.flashes_at(&marker, frame)
        })
    }
}

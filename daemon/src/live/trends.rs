//! How the pipeline's counters have moved from tick to tick.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use goldeye_proto::{Rates, Totals};

use super::link::Counters;

/// How often the counters are to be sampled.
pub const TICK: Duration = Duration::from_millis(250);
/// Rates span this many ticks.
const RATE_TICKS: usize = 4;
/// How long a condition must last before it is warned of, and how long a loss is remembered.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Trends {
    samples: VecDeque<(Instant, Totals, u64)>,
    pub bytes: Change,
    events: Change,
    pub edges: Change,
    pub own_edges: Change,
    pub segments: Change,
    pub shed: Change,
    pub lost: Change,
    pub skipped: Change,
    /// Of the inference, the publisher and the capture thread.
    pub beats: [Change; 3],
    /// Since when events have come without a break.
    flowing_since: Option<Instant>,
}

/// When a counter last changed.
#[derive(Clone, Copy, Default)]
pub struct Change {
    value: u64,
    pub at: Option<Instant>,
}

impl Change {
    fn see(&mut self, value: u64, now: Instant) {
        if value != self.value {
            *self = Self { value, at: Some(now) };
        }
    }

    pub fn is_recent(self) -> bool {
        self.at.is_some_and(|at| at.elapsed() < PATIENCE)
    }
}

impl Trends {
    pub fn sample(&mut self, totals: Totals, counters: &Counters) {
        let now = Instant::now();
        if self.samples.len() > RATE_TICKS {
            self.samples.pop_front();
        }
        self.samples.push_back((now, totals, counters.busy_ns.get()));
        self.bytes.see(totals.bytes, now);
        self.events.see(totals.events, now);
        self.edges.see(totals.edges, now);
        self.own_edges.see(totals.edges.saturating_sub(counters.other_channel_edges.get()), now);
        self.segments.see(totals.segments, now);
        self.shed.see(counters.shed_bytes.get(), now);
        self.lost.see(counters.lost_segments.get(), now);
        self.skipped.see(counters.skipped_steps.get(), now);
        let beats = [&counters.inference_beats, &counters.publisher_beats, &counters.capture_beats];
        for (change, beats) in self.beats.iter_mut().zip(beats) {
            change.see(beats.get(), now);
        }
        let flows = self.events.at.is_some_and(|at| now - at < PATIENCE / 2);
        self.flowing_since = flows.then(|| self.flowing_since.unwrap_or(now));
    }

    /// Whether events have come for long enough that a segment should have too.
    pub fn is_flowing(&self) -> bool {
        self.flowing_since.is_some_and(|since| since.elapsed() > PATIENCE)
    }

    pub fn rates(&self) -> Rates {
        let samples = &self.samples;
        let Some(((from, before, idle), (to, after, busy))) = samples.front().zip(samples.back()) else {
            return Rates::default();
        };
        let per_s = |gain: u64| gain as f64 / (*to - *from).max(TICK).as_secs_f64();
        Rates {
            events_per_s: per_s(after.events - before.events),
            bytes_per_s: per_s(after.bytes - before.bytes),
            steps_per_s: per_s(after.steps - before.steps),
            edges_per_s: per_s(after.edges - before.edges),
            load: (per_s(busy - idle) / 1e9).min(1.0),
        }
    }
}

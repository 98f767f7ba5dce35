//! Distributions of durations: recent percentiles for the status, and totals for Prometheus.

use std::time::{Duration, Instant};

use goldeye_proto::Timing;
use hdrhistogram::Histogram as Percentiles;
use prometheus_client::metrics::histogram::Histogram;

const WINDOW: Duration = Duration::from_secs(10);
const MAX_NS: u64 = 100_000_000_000;
const BUCKETS_S: [f64; 13] = [5e-5, 1e-4, 2e-4, 5e-4, 1e-3, 2e-3, 5e-3, 0.01, 0.02, 0.05, 0.1, 0.25, 1.0];

pub struct Timer {
    /// Nanoseconds in this window and in the one before.
    windows: [Percentiles<u64>; 2],
    window_started: Instant,
    pub total: Histogram,
}

impl Default for Timer {
    fn default() -> Self {
        let window = || Percentiles::new_with_max(MAX_NS, 2).expect("the bounds are valid");
        Self {
            windows: [window(), window()],
            window_started: Instant::now(),
            total: Histogram::new(BUCKETS_S),
        }
    }
}

impl Timer {
    pub fn record(&mut self, duration: Duration) {
        if self.window_started.elapsed() > WINDOW {
            self.windows.swap(0, 1);
            self.windows[0].reset();
            self.window_started = Instant::now();
        }
        self.windows[0].saturating_record(duration.as_nanos() as u64);
        self.total.observe(duration.as_secs_f64());
    }

    pub fn recent(&self) -> Timing {
        let both = self.windows[0].clone() + &self.windows[1];
        let ms = |quantile| both.value_at_quantile(quantile) as f64 / 1e6;
        Timing { p50_ms: ms(0.5), p99_ms: ms(0.99), max_ms: ms(1.0) }
    }
}

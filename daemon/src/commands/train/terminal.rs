//! Progress on standard error, checkpoints on disk, and stopping on a signal.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use goldeye_io::output;
use goldeye_numerics::quantile;
use goldeye_train::TrainError;
use goldeye_train::{Monitor, Progress, Validation};

use crate::progress::{self, Line, say, time_left};

const CHECKPOINT_EVERY: Duration = Duration::from_secs(60);
const LOG_EVERY: Duration = Duration::from_secs(30);
const TIMED_BATCHES: usize = 1000;

pub struct Terminal {
    checkpoint: PathBuf,
    /// Only rank 0 speaks.
    speaks: bool,
    line: Line,
    region_pixels: f64,
    /// The task, and when and where this process took it up.
    began: (String, Instant, u64),
    saved: Instant,
    loss: Option<f64>,
    /// When the last batch ended, unless other work has followed it.
    batch_ended: Option<Instant>,
    batch_times: Vec<Duration>,
}

/// `region_pixels` is the unit of a track's error.
pub fn describe(validation: Validation, region_pixels: f64) -> String {
    let iou = validation.iou.map(|iou| format!("IoU {iou:.4}"));
    let track = validation.track.map(|track| format!("track error {:.3} pixels", track * region_pixels));
    let pcc = validation.pcc.map(|pcc| format!("PCC {pcc:.4}"));
    let mse = validation.mse.map(|mse| format!("MSE {mse:.5}"));
    [iou, track, pcc, mse].into_iter().flatten().collect::<Vec<_>>().join(", ")
}

impl Terminal {
    pub fn new(checkpoint: PathBuf, speaks: bool, region_pixels: f64) -> Self {
        let now = Instant::now();
        Self {
            checkpoint,
            speaks,
            line: Line::new(LOG_EVERY),
            region_pixels,
            began: (String::new(), now, 0),
            saved: now,
            loss: None,
            batch_ended: None,
            batch_times: vec![],
        }
    }

    /// The median time of the first batches, if any followed another directly.
    pub fn step_ms(&self) -> Option<f64> {
        quantile(&self.batch_times, 0.5).map(|time| time.as_secs_f64() * 1e3)
    }

    fn text(&self, &Progress { task, done, total, .. }: &Progress) -> String {
        let mut text = format!("{task}: {done}/{total}");
        if let Some(loss) = self.loss {
            text += &format!(", loss {loss:.4}");
        }
        if done > self.began.2 {
            text +=
                &format!(", {} left", time_left(self.began.1.elapsed(), done - self.began.2, total - done));
        }
        text
    }
}

impl Monitor for Terminal {
    fn progress(&mut self, progress: &Progress) {
        if self.batch_times.len() < TIMED_BATCHES {
            self.batch_times.extend(self.batch_ended.map(|ended| ended.elapsed()));
        }
        self.batch_ended = progress.loss.map(|_| Instant::now());
        if self.began.0 != progress.task || progress.done <= self.began.2 {
            (self.began, self.loss) = ((progress.task.to_owned(), Instant::now(), progress.done), None);
        }
        self.loss = progress.loss.map(|loss| self.loss.map_or(loss, |mean| 0.95 * mean + 0.05 * loss));
        if self.speaks {
            let text = self.text(progress);
            self.line.show(|| text);
        }
    }

    fn validated(&mut self, progress: &Progress, validation: Validation, is_best: bool) {
        if self.speaks {
            let scores = describe(validation, self.region_pixels);
            let best = if is_best { " (best)" } else { "" };
            say!("{}; held out, only to choose the weights: {scores}{best}", self.text(progress));
        }
        self.batch_ended = None;
    }

    fn wants_stop(&mut self) -> bool {
        progress::check().is_err()
    }

    fn wants_checkpoint(&mut self) -> bool {
        self.saved.elapsed() > CHECKPOINT_EVERY
    }

    fn save(&mut self, checkpoint: &[u8]) -> Result<(), TrainError> {
        self.saved = Instant::now();
        output::write(&self.checkpoint, checkpoint, true)
            .map_err(|error| TrainError::Data(format!("{:#}", anyhow::Error::from(error))))
    }
}

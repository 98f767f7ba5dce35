//! Progress on standard error, checkpoints on disk, and stopping on a signal.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use goldeye_model::ModelError;
use goldeye_model::train::{Monitor, Progress, Validation};

use crate::output;
use crate::progress::clock;

const CHECKPOINT_EVERY: Duration = Duration::from_secs(60);
const TIMED_BATCHES: usize = 1000;

pub struct Terminal {
    checkpoint: PathBuf,
    stop: Arc<AtomicBool>,
    /// Only rank 0 speaks.
    speaks: bool,
    /// A terminal's line is rewritten often; a log gains one now and then.
    rewrites: bool,
    region_pixels: f64,
    /// The task, and when and where this process took it up.
    began: (String, Instant, u64),
    spoke: Instant,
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
    pub fn new(checkpoint: PathBuf, stop: Arc<AtomicBool>, speaks: bool, region_pixels: f64) -> Self {
        let (now, rewrites) = (Instant::now(), io::stderr().is_terminal());
        Self {
            checkpoint,
            stop,
            speaks,
            rewrites,
            region_pixels,
            began: (String::new(), now, 0),
            spoke: now,
            saved: now,
            loss: None,
            batch_ended: None,
            batch_times: vec![],
        }
    }

    /// The median time of the first batches, if any followed another directly.
    pub fn step_ms(&mut self) -> Option<f64> {
        self.batch_times.sort();
        self.batch_times.get(self.batch_times.len() / 2).map(|time| time.as_secs_f64() * 1e3)
    }

    fn say(&mut self, progress: &Progress, remark: &str, stays: bool) {
        let Progress { task, done, total, .. } = *progress;
        let mut line = format!("{task}: {done}/{total}");
        if let Some(loss) = self.loss {
            line += &format!(", loss {loss:.4}");
        }
        if done > self.began.2 {
            let left =
                self.began.1.elapsed().as_secs_f64() * (total - done) as f64 / (done - self.began.2) as f64;
            line += &format!(", {} left", clock(left as u64));
        }
        self.spoke = Instant::now();
        let (clear, end) =
            if self.rewrites { ("\x1b[K", if stays { "\n" } else { "\r" }) } else { ("", "\n") };
        if self.speaks {
            // A closed terminal must not end hours of work.
            let _ = write!(io::stderr(), "{clear}{line}{remark}{end}");
        }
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
        if self.spoke.elapsed() > Duration::from_millis(if self.rewrites { 250 } else { 30_000 }) {
            self.say(progress, "", false);
        }
    }

    fn validated(&mut self, progress: &Progress, validation: Validation, is_best: bool) {
        let remark = format!(
            "; held out: {}{}",
            describe(validation, self.region_pixels),
            if is_best { " (best)" } else { "" }
        );
        self.say(progress, &remark, true);
        self.batch_ended = None;
    }

    fn wants_stop(&mut self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    fn wants_checkpoint(&mut self) -> bool {
        self.saved.elapsed() > CHECKPOINT_EVERY
    }

    fn save(&mut self, checkpoint: &[u8]) -> Result<(), ModelError> {
        self.saved = Instant::now();
        output::write(&self.checkpoint, checkpoint, true)
            .map_err(|error| ModelError::Data(format!("{error:#}")))
    }
}

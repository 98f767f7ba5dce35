//! Progress on standard error, and stopping on a signal, for every long command.

mod line;
mod signals;

use std::sync::Mutex;
use std::time::{Duration, Instant};

pub use goldeye_io::progress::{Interrupted, clock};
use goldeye_io::progress::{Progress, Task, Unit};

pub(crate) use self::line::say;
pub use self::line::{Line, overwrite};
pub use self::signals::{catch_signals, check};
use crate::sync::lock;

const LOG_EVERY: Duration = Duration::from_secs(5);

/// How long the `rest` will take, if what is `done` took `elapsed`.
pub fn time_left(elapsed: Duration, done: u64, rest: u64) -> String {
    clock((elapsed.as_secs_f64() * rest as f64 / done as f64) as u64)
}

/// One task's progress, which any thread may advance.
pub struct Meter {
    task: String,
    /// Its name, and how many of what is counted make one.
    unit: (&'static str, u64),
    total: Option<u64>,
    began: Instant,
    done: Mutex<(u64, Line)>,
}

impl Meter {
    /// Says, for example, `scoring: 120/500 targets, 0:00:09 left`.
    pub fn new(task: impl Into<String>, total: Option<u64>, unit: &'static str) -> Self {
        let done = Mutex::new((0, Line::new(LOG_EVERY)));
        Self { task: task.into(), unit: (unit, 1), total, began: Instant::now(), done }
    }

    /// Counts bytes, and shows megabytes.
    pub fn bytes(task: impl Into<String>, total: Option<u64>) -> Self {
        Self { unit: ("MB", 1_000_000), ..Self::new(task, total, "") }
    }

    /// Counts `more` as done, and fails once a signal has been caught.
    pub fn advance(&self, more: u64) -> Result<(), Interrupted> {
        let (done, line) = &mut *lock(&self.done);
        *done += more;
        line.show(|| self.text(*done, self.began.elapsed()));
        check()
    }

    fn text(&self, done: u64, elapsed: Duration) -> String {
        let Self { task, unit: (unit, size), .. } = self;
        match self.total.filter(|total| (1..=*total).contains(&done)) {
            Some(total) => {
                let left = time_left(elapsed, done, total - done);
                format!("{task}: {}/{} {unit}, {left} left", done / size, total / size)
            }
            None => format!("{task}: {} {unit}", done / size),
        }
    }
}

impl Task for Meter {
    fn advance(&self, more: u64) -> Result<(), Interrupted> {
        Meter::advance(self, more)
    }
}

/// Shows a library's progress, and stops it on a signal.
pub struct Stderr;

impl Progress for Stderr {
    fn task(&self, name: &str, total: Option<u64>, unit: Unit) -> Box<dyn Task + '_> {
        Box::new(match unit {
            Unit::Bytes => Meter::bytes(name, total),
            Unit::Items(unit) => Meter::new(name, total, unit),
        })
    }

    fn note(&self, text: &str) {
        say!("{text}");
    }

    fn inputs_are_open(&self) {
        // Failing that, a signal ends the process at once, which leaves no unfinished file either.
        let _ = catch_signals();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_left_is_given_only_while_the_total_holds() {
        let line = |done| Meter::new("scoring", Some(400), "targets").text(done, Duration::from_secs(30));
        assert_eq!(line(100), "scoring: 100/400 targets, 0:01:30 left");
        assert_eq!(line(0), "scoring: 0 targets");
        assert_eq!(line(401), "scoring: 401 targets");
        let reading = Meter::bytes("reading", Some(7_500_000)).text(2_500_000, Duration::from_secs(4));
        assert_eq!(reading, "reading: 2/7 MB, 0:00:08 left");
    }
}

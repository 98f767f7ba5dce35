//! Progress on standard error, and stopping on a signal, for every long command.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGINT, SIGTERM};

use crate::live::sync::lock;

/// A terminal's line is rewritten often; a log gains one now and then. Short tasks say nothing.
const TERMINAL_EVERY: Duration = Duration::from_millis(250);
const LOG_EVERY: Duration = Duration::from_secs(5);
const CLEAR_LINE: &str = "\x1b[K";

static STOP: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// The error of a command that a signal has stopped.
#[derive(Debug, thiserror::Error)]
#[error("interrupted; no unfinished file was left")]
pub struct Interrupted;

/// From now on a first Ctrl-C or SIGTERM only sets the flag, and a second ends the process. Call it once.
pub fn catch_signals() -> io::Result<Arc<AtomicBool>> {
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_default(signal, STOP.clone())?;
        signal_hook::flag::register(signal, STOP.clone())?;
    }
    // A closed terminal may send this one twice.
    if let Some(signal) = crate::service::hangup() {
        signal_hook::flag::register(signal, STOP.clone())?;
    }
    Ok(STOP.clone())
}

/// Fails once a signal has been caught.
pub fn check() -> Result<(), Interrupted> {
    if STOP.load(Ordering::Relaxed) { Err(Interrupted) } else { Ok(()) }
}

/// Seconds as H:MM:SS.
pub fn clock(seconds: u64) -> String {
    format!("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}

/// One task's progress, which any thread may advance. Dropping it clears the terminal's line.
pub struct Meter {
    task: String,
    unit: &'static str,
    total: Option<u64>,
    rewrites: bool,
    began: Instant,
    state: Mutex<State>,
}

struct State {
    done: u64,
    spoke: Option<Instant>,
}

impl Meter {
    /// Says, for example, `scoring: 120/500 targets, 0:00:09 left`.
    pub fn new(task: impl Into<String>, total: Option<u64>, unit: &'static str) -> Self {
        let (rewrites, state) = (io::stderr().is_terminal(), Mutex::new(State { done: 0, spoke: None }));
        Self { task: task.into(), unit, total, rewrites, began: Instant::now(), state }
    }

    /// Counts `more` units as done, and fails once a signal has been caught.
    pub fn advance(&self, more: u64) -> Result<(), Interrupted> {
        let mut state = lock(&self.state);
        state.done += more;
        let (every, clear, end) =
            if self.rewrites { (TERMINAL_EVERY, CLEAR_LINE, '\r') } else { (LOG_EVERY, "", '\n') };
        if state.spoke.unwrap_or(self.began).elapsed() > every {
            state.spoke = Some(Instant::now());
            // A closed terminal must not end the work.
            let _ = write!(io::stderr(), "{clear}{}{end}", self.line(state.done, self.began.elapsed()));
        }
        check()
    }

    fn line(&self, done: u64, elapsed: Duration) -> String {
        let Self { task, unit, .. } = self;
        match self.total.filter(|total| (1..=*total).contains(&done)) {
            Some(total) => {
                let left = elapsed.as_secs_f64() * (total - done) as f64 / done as f64;
                format!("{task}: {done}/{total} {unit}, {} left", clock(left as u64))
            }
            None => format!("{task}: {done} {unit}"),
        }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        if self.rewrites && lock(&self.state).spoke.is_some() {
            let _ = write!(io::stderr(), "{CLEAR_LINE}");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_left_is_given_only_while_the_total_holds() {
        let line = |done| Meter::new("scoring", Some(400), "targets").line(done, Duration::from_secs(30));
        assert_eq!(line(100), "scoring: 100/400 targets, 0:01:30 left");
        assert_eq!(line(0), "scoring: 0 targets");
        assert_eq!(line(401), "scoring: 401 targets");
    }
}

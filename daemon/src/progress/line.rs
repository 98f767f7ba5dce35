//! Standard error. Failed writes are ignored, since a closed terminal or pipe must not end hours of work.

use std::io::{self, IsTerminal, Write};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

const REDRAW_EVERY: Duration = Duration::from_millis(250);

static IS_TERMINAL: LazyLock<bool> = LazyLock::new(|| io::stderr().is_terminal());

/// Writes over whatever a [`Line`] has left on a terminal.
pub fn overwrite(text: &str) {
    let erase = if *IS_TERMINAL { "\x1b[K" } else { "" };
    let _ = io::stderr().write_all(format!("{erase}{text}").as_bytes());
}

/// `eprintln!` that never panics, and does not run into a line of progress.
macro_rules! say {
    ($($argument:tt)*) => {
        $crate::progress::overwrite(&(format!($($argument)*) + "\n"))
    };
}
pub(crate) use say;

/// A line of progress. On a terminal it is rewritten often, and cleared when dropped; a log gains one now and
/// then. Short tasks say nothing.
pub struct Line {
    every: Duration,
    began: Instant,
    shown: Option<Instant>,
}

impl Line {
    pub fn new(log_every: Duration) -> Self {
        Self {
            every: if *IS_TERMINAL { REDRAW_EVERY } else { log_every },
            began: Instant::now(),
            shown: None,
        }
    }

    /// Asks for the text only if it is due.
    pub fn show(&mut self, text: impl FnOnce() -> String) {
        if self.shown.unwrap_or(self.began).elapsed() > self.every {
            self.shown = Some(Instant::now());
            overwrite(&(text() + if *IS_TERMINAL { "\r" } else { "\n" }));
        }
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        if self.shown.is_some() {
            overwrite("");
        }
    }
}

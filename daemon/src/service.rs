//! Life as a service: logging, signals, and what systemd is told.

use std::io::IsTerminal;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use anyhow::Result;
use sd_notify::NotifyState;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::prelude::*;

/// Logs to the journal where standard error leads there, and otherwise to standard error.
pub fn start_logging() {
    let journal = stderr_is_journal().then(tracing_journald::layer).and_then(Result::ok);
    let stderr = journal.is_none().then(|| {
        let layer = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).log_internal_errors(false);
        layer.with_ansi(std::io::stderr().is_terminal()).with_target(false)
    });
    tracing_subscriber::registry().with(LevelFilter::INFO).with(journal).with(stderr).init();
}

/// The variable alone proves nothing: a terminal started by systemd passes it on to its shells.
fn stderr_is_journal() -> bool {
    let stream =
        rustix::fs::fstat(std::io::stderr().as_fd()).map(|stat| format!("{}:{}", stat.st_dev, stat.st_ino));
    stream.is_ok_and(|stream| std::env::var("JOURNAL_STREAM") == Ok(stream))
}

/// A daemon that lost a thread must not linger half alive, so any panic ends the process.
pub fn abort_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
}

/// The signals that ask for a clean stop.
pub struct StopSignals([Signal; 2]);

impl StopSignals {
    pub fn listen() -> Result<Self> {
        Ok(Self([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]))
    }

    pub async fn received(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}

/// The service manager. Without one, every call does nothing.
pub struct Manager {
    watchdog: Option<Duration>,
    fed: Instant,
    status: String,
}

impl Manager {
    pub fn ready() -> Self {
        notify(NotifyState::Ready);
        Self { watchdog: sd_notify::watchdog_enabled(), fed: Instant::now(), status: String::new() }
    }

    /// Feeds the watchdog only if every thread of the pipeline has moved since it was last fed.
    pub fn update(&mut self, stalled_for: Duration, status: String) {
        let since_fed = self.fed.elapsed();
        if self.watchdog.is_some_and(|timeout| since_fed >= timeout / 4) && stalled_for < since_fed {
            self.fed = Instant::now();
            notify(NotifyState::Watchdog);
        }
        if status != self.status {
            notify(NotifyState::Status(&status.replace('\n', " ")));
            self.status = status;
        }
    }

    pub fn stopping(self) {
        notify(NotifyState::Stopping);
    }
}

fn notify(state: NotifyState) {
    if let Err(error) = sd_notify::notify(&[state]) {
        tracing::warn!("cannot notify systemd: {error}");
    }
}

//! Life as a service: logging, signals, and what systemd is told.

use std::io::IsTerminal;
use std::os::fd::AsFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::select_all;
use sd_notify::NotifyState;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::prelude::*;

const NOTIFY_TIMEOUT: Duration = Duration::from_secs(1);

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

/// SIGHUP, which a closed terminal sends, unless the program was started to outlive it, as by `nohup`.
pub fn hangup() -> Option<i32> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:"))?;
    (u128::from_str_radix(ignored.trim(), 16).ok()? >> (SIGHUP - 1) & 1 == 0).then_some(SIGHUP)
}

/// The signals that ask for a clean stop.
pub struct StopSignals(Vec<Signal>);

impl StopSignals {
    pub fn listen() -> Result<Self> {
        let kinds = [SIGINT, SIGTERM].into_iter().chain(hangup()).map(SignalKind::from_raw);
        Ok(Self(kinds.map(signal).collect::<Result<_, _>>()?))
    }

    pub async fn received(&mut self) {
        select_all(self.0.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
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
    let Some(name) = std::env::var_os("NOTIFY_SOCKET").filter(|name| !name.is_empty()) else { return };
    // `sd_notify::notify` takes an abstract socket for a path, and waits for ever if nobody reads.
    let send = || {
        let address = match name.as_encoded_bytes().strip_prefix(b"@") {
            Some(name) => SocketAddr::from_abstract_name(name),
            None => SocketAddr::from_pathname(&name),
        };
        let socket = UnixDatagram::unbound()?;
        socket.set_write_timeout(Some(NOTIFY_TIMEOUT))?;
        socket.send_to_addr(format!("{state}\n").as_bytes(), &address?)
    };
    if let Err(error) = send() {
        tracing::warn!("cannot notify systemd: {error}");
    }
}

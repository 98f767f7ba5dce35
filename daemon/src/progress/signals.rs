//! Stopping cleanly on Ctrl-C.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use goldeye_io::progress::Interrupted;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::service::hangup;

/// Signals this close together are one request: `timeout` sends its signal to the process and then to its group.
const ECHO: Duration = Duration::from_secs(1);

static CATCHING: AtomicBool = AtomicBool::new(false);
static STOP: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// From now on Ctrl-C, SIGTERM or a closed terminal only makes [`check`] fail. A later Ctrl-C or SIGTERM ends the
/// process. Call it after any wait for a pipe, which no caught signal would end.
pub fn catch_signals() -> io::Result<()> {
    if CATCHING.swap(true, Ordering::Relaxed) {
        return Ok(());
    }
    for signal in [SIGINT, SIGTERM].into_iter().chain(hangup()) {
        signal_hook::flag::register(signal, STOP.clone())?;
    }
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    let mut first = None;
    let insist = move || {
        let signal = signals.forever().find(|_| first.get_or_insert_with(Instant::now).elapsed() > ECHO);
        signal.map(signal_hook::low_level::emulate_default_handler)
    };
    std::thread::Builder::new().name("signals".into()).spawn(insist).map(drop)
}

/// Fails once a signal has been caught.
pub fn check() -> Result<(), Interrupted> {
    if STOP.load(Ordering::Relaxed) { Err(Interrupted) } else { Ok(()) }
}

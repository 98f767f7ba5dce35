//! Ways for threads to meet that never make the inference thread take a lock.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::{self, JoinHandle, Thread};
use std::time::Duration;

use anyhow::{Context, Result};

/// An idle thread still wakes this often, to show the watchdog that it is not stuck.
pub const HEARTBEAT: Duration = Duration::from_millis(50);

/// Starts a thread under a name that `top` and a debugger show.
pub fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    let thread = thread::Builder::new().name(name.into()).spawn(body);
    thread.with_context(|| format!("cannot start the {name} thread"))
}

/// Ignores poison: a panic aborts the daemon, and elsewhere no lock is held while its data is half changed.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Default)]
pub struct Counter(AtomicU64);

impl Counter {
    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Relaxed);
    }

    pub fn set(&self, value: u64) {
        self.0.store(value, Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// Wakes the one thread that waits on it. Waking is a futex call at most.
#[derive(Default)]
pub struct Waker(OnceLock<Thread>);

impl Waker {
    /// Returns after a wake-up or a heartbeat, or for no reason: the caller must look again.
    pub fn wait(&self) {
        // A wake-up just before the first wait found nobody, so that wait returns at once.
        if self.0.get().is_some() {
            thread::park_timeout(HEARTBEAT);
        } else {
            self.0.get_or_init(thread::current);
        }
    }

    pub fn wake(&self) {
        if let Some(thread) = self.0.get() {
            thread.unpark();
        }
    }
}

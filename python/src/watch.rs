//! Long work, away from the interpreter's thread, which shows its progress and attends to Ctrl-C.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use goldeye_io::progress::{Interrupted, Progress, Task, Unit};
use goldeye_lab::Result;
use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;

use crate::error::raise;
use crate::keywords::respelt;

const ATTEND_EVERY: Duration = Duration::from_millis(50);
/// That of a command's main thread.
const STACK_BYTES: usize = 8 << 20;

/// What the work has told, and the interpreter has yet to hear.
#[derive(Default)]
struct Board {
    latest: Mutex<Option<Arc<Tally>>>,
    notes: Mutex<Vec<String>>,
    stop: Arc<AtomicBool>,
}

struct Tally {
    name: String,
    total: Option<u64>,
    unit: &'static str,
    done: AtomicU64,
    stop: Arc<AtomicBool>,
}

struct Counter(Arc<Tally>);

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Progress for Board {
    fn task(&self, name: &str, total: Option<u64>, unit: Unit) -> Box<dyn Task + '_> {
        let unit = if let Unit::Items(items) = unit { items } else { "bytes" };
        let tally =
            Tally { name: name.into(), total, unit, done: AtomicU64::new(0), stop: self.stop.clone() };
        Box::new(Counter(lock(&self.latest).insert(Arc::new(tally)).clone()))
    }

    fn note(&self, text: &str) {
        lock(&self.notes).push(respelt(text));
    }
}

impl Task for Counter {
    fn advance(&self, more: u64) -> Result<(), Interrupted> {
        self.0.done.fetch_add(more, Relaxed);
        if self.0.stop.load(Relaxed) { Err(Interrupted) } else { Ok(()) }
    }
}

impl Board {
    fn tell(&self, watcher: &Bound<'_, PyAny>) -> PyResult<()> {
        watcher.py().check_signals()?;
        let notes = std::mem::take(&mut *lock(&self.notes));
        for note in notes {
            watcher.call_method1("note", (note,))?;
        }
        let latest = lock(&self.latest).clone();
        if let Some(Tally { name, total, unit, done, .. }) = latest.as_deref() {
            watcher.call_method1("show", (name, done.load(Relaxed), total, unit))?;
        }
        Ok(())
    }
}

/// Does `work` without the GIL. An exception from a signal or from the `watcher` stops it, and is raised.
///
/// Each call has its own pool of `threads`, by default one for each core: a global pool would not survive a fork.
pub fn watch<T: Send>(
    watcher: &Bound<'_, PyAny>,
    threads: Option<u16>,
    work: impl FnOnce(&dyn Progress) -> Result<T> + Send,
) -> PyResult<T> {
    let pool =
        rayon::ThreadPoolBuilder::new().num_threads(threads.map_or(0, usize::from)).stack_size(STACK_BYTES);
    let pool = pool.build().map_err(|error| PyOSError::new_err(format!("cannot start threads: {error}")))?;
    let board = &Board::default();
    let unbound = watcher.as_unbound();
    let (finish, finished) = mpsc::channel();
    let mut raised = None;
    let outcome = watcher.py().detach(|| {
        let finished = finished;
        pool.in_place_scope(|scope| {
            scope.spawn(move |_| drop(finish.send(work(board))));
            loop {
                match finished.recv_timeout(ATTEND_EVERY) {
                    Err(RecvTimeoutError::Timeout) if raised.is_none() => {
                        raised = Python::attach(|py| board.tell(unbound.bind(py))).err();
                        board.stop.store(raised.is_some(), Relaxed);
                    }
                    Err(RecvTimeoutError::Timeout) => {}
                    outcome => return outcome,
                }
            }
        })
    });
    raised.map_or_else(|| board.tell(watcher), Err)?;
    outcome.expect("the scope passes a panic on").map_err(raise)
}

//! The threads that share a step. A layer takes tens of microseconds, less than waking a sleeping thread, so
//! they spin within a step and sleep only between steps.

use std::hint::spin_loop;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::thread::{self, JoinHandle};

use crate::error::{ModelError, Result};

/// About 100 microseconds.
const SPINS: u32 = 5_000;
const STOP: u64 = u64::MAX;

/// One thread's part of the work.
pub(super) trait Work: Send + 'static {
    /// Every worker gets the same commands, and calls `barrier` equally often for each.
    fn execute(&mut self, command: u8, barrier: &mut dyn FnMut());
}

/// On cache lines of its own.
#[derive(Default)]
#[repr(align(128))]
struct Counter(AtomicU64);

#[derive(Default)]
struct Shared {
    /// A serial number, then the command in the low byte.
    command: Counter,
    arrivals: Counter,
}

struct PoolWorker<M> {
    work: M,
    shared: Arc<Shared>,
    size: u64,
    expected: u64,
}

impl<M: Work> PoolWorker<M> {
    fn execute(&mut self, command: u8) {
        let arrivals = &self.shared.arrivals.0;
        let size = self.size;
        let expected = &mut self.expected;
        self.work.execute(command, &mut || {
            if size > 1 {
                *expected += size;
                arrivals.fetch_add(1, AcqRel);
                wait(|| arrivals.load(Acquire) >= *expected, thread::yield_now);
            }
        });
    }

    fn serve(mut self) {
        let mut last = 0;
        loop {
            wait(|| self.shared.command.0.load(Acquire) != last, thread::park);
            last = self.shared.command.0.load(Acquire);
            if last == STOP {
                return;
            }
            self.execute(last as u8);
        }
    }
}

fn wait(done: impl Fn() -> bool, rest: fn()) {
    let mut spins = 0;
    while !done() {
        if spins < SPINS {
            spins += 1;
            spin_loop();
        } else {
            rest();
        }
    }
}

/// The calling thread is the first worker.
pub(super) struct Pool<M> {
    leader: PoolWorker<M>,
    helpers: Vec<JoinHandle<()>>,
    serial: u64,
}

impl<M: Work> Pool<M> {
    pub fn new(mut works: Vec<M>) -> Result<Self> {
        let shared = Arc::<Shared>::default();
        let size = works.len() as u64;
        let worker = |work| PoolWorker { work, shared: shared.clone(), size, expected: 0 };
        let mut pool = Self { leader: worker(works.remove(0)), helpers: vec![], serial: 0 };
        for worker in works.into_iter().map(worker) {
            let started = thread::Builder::new().name("engine".into()).spawn(|| worker.serve());
            pool.helpers.push(started.map_err(ModelError::Thread)?);
        }
        Ok(pool)
    }

    /// Returns when all have executed it, provided that each ends the command with `barrier`.
    pub fn command(&mut self, command: u8) {
        self.serial += 1;
        self.announce(self.serial << 8 | u64::from(command));
        self.leader.execute(command);
    }
}

impl<M> Pool<M> {
    fn announce(&self, word: u64) {
        self.leader.shared.command.0.store(word, Release);
        self.helpers.iter().for_each(|helper| helper.thread().unpark());
    }
}

impl<M> Drop for Pool<M> {
    fn drop(&mut self) {
        self.announce(STOP);
        for helper in self.helpers.drain(..) {
            // A helper that panicked has already said so.
            let _ = helper.join();
        }
    }
}

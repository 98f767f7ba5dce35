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
pub(super) trait Member: Send + 'static {
    /// Every member gets the same orders, and calls `meet` equally often for each.
    fn obey(&mut self, order: u8, meet: &mut dyn FnMut());
}

/// On cache lines of its own.
#[derive(Default)]
#[repr(align(128))]
struct Counter(AtomicU64);

#[derive(Default)]
struct Board {
    /// A serial number, then the order in the low byte.
    order: Counter,
    arrivals: Counter,
}

struct Seat<M> {
    member: M,
    board: Arc<Board>,
    size: u64,
    expected: u64,
}

impl<M: Member> Seat<M> {
    fn obey(&mut self, order: u8) {
        let (arrivals, size, expected) = (&self.board.arrivals.0, self.size, &mut self.expected);
        self.member.obey(order, &mut || {
            if size > 1 {
                *expected += size;
                arrivals.fetch_add(1, AcqRel);
                wait(|| arrivals.load(Acquire) >= *expected, thread::yield_now);
            }
        });
    }

    fn follow(mut self) {
        let mut last = 0;
        loop {
            wait(|| self.board.order.0.load(Acquire) != last, thread::park);
            last = self.board.order.0.load(Acquire);
            if last == STOP {
                return;
            }
            self.obey(last as u8);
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

/// The calling thread is the first member.
pub(super) struct Team<M> {
    leader: Seat<M>,
    followers: Vec<JoinHandle<()>>,
    serial: u64,
}

impl<M: Member> Team<M> {
    pub fn new(mut members: Vec<M>) -> Result<Self> {
        let (board, size) = (Arc::<Board>::default(), members.len() as u64);
        let seat = |member| Seat { member, board: board.clone(), size, expected: 0 };
        let mut team = Self { leader: seat(members.remove(0)), followers: vec![], serial: 0 };
        for seat in members.into_iter().map(seat) {
            let started = thread::Builder::new().name("engine".into()).spawn(|| seat.follow());
            team.followers.push(started.map_err(ModelError::Thread)?);
        }
        Ok(team)
    }

    /// Returns when all have obeyed, provided that each ends the order with `meet`.
    pub fn order(&mut self, order: u8) {
        self.serial += 1;
        self.announce(self.serial << 8 | u64::from(order));
        self.leader.obey(order);
    }
}

impl<M> Team<M> {
    fn announce(&self, word: u64) {
        self.leader.board.order.0.store(word, Release);
        self.followers.iter().for_each(|follower| follower.thread().unpark());
    }
}

impl<M> Drop for Team<M> {
    fn drop(&mut self) {
        self.announce(STOP);
        for follower in self.followers.drain(..) {
            // A follower that panicked has already said so.
            let _ = follower.join();
        }
    }
}

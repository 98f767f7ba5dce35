//! Trigger edges that stand in for a stream's own, where those had to be repaired.

use std::collections::VecDeque;

use crate::decode::Consumer;
use crate::event::{Batch, Trigger};

/// Edges to be used in place of a stream's own.
#[derive(Debug)]
pub struct Schedule {
    edges: VecDeque<Trigger>,
    /// Whether the stream is still on a clock left from an earlier run, which is past the first edge from the start.
    is_stale: bool,
}

impl Schedule {
    /// The edges are in time order.
    pub fn new(edges: impl IntoIterator<Item = Trigger>) -> Self {
        Self { edges: edges.into_iter().collect(), is_stale: false }
    }

    fn next_us(&self) -> u64 {
        self.edges.front().filter(|_| !self.is_stale).map_or(u64::MAX, |edge| edge.t_us)
    }
}

/// An edge may lie this long before the first time word.
const LEEWAY_US: u64 = 5000;

/// Passes everything on but the stream's edges, and puts the schedule's in at their times.
pub struct Scheduled<'a, C> {
    pub schedule: &'a mut Schedule,
    pub next: C,
}

impl<C: Consumer> Scheduled<'_, C> {
    fn catch_up(&mut self, t_us: u64) {
        while self.schedule.next_us() <= t_us
            && let Some(edge) = self.schedule.edges.pop_front()
        {
            self.next.trigger(edge);
        }
    }
}

impl<C: Consumer> Consumer for Scheduled<'_, C> {
    fn events(&mut self, mut batch: Batch<'_>) {
        while let Some(first_us) = batch.first_us() {
            self.catch_up(first_us);
            let part;
            (part, batch, _) = batch.split_before(self.schedule.next_us());
            self.next.events(part);
        }
    }

    fn trigger(&mut self, trigger: Trigger) {
        self.catch_up(trigger.t_us);
    }

    fn time(&mut self, t_us: u64) {
        self.catch_up(t_us);
        self.next.time(t_us);
    }

    fn jump(&mut self, from_us: Option<u64>, to_us: u64) {
        if let Some(from_us) = from_us {
            self.catch_up(from_us);
        }
        let schedule = &mut *self.schedule;
        if from_us.is_none() || schedule.is_stale {
            schedule.is_stale = schedule.edges.front().is_some_and(|edge| edge.t_us + LEEWAY_US < to_us);
        }
        self.next.jump(from_us, to_us);
    }

    fn loss(&mut self, until_us: u64) {
        self.next.loss(until_us);
    }
}

//! Trigger edges that stand in for a stream's own, where those had to be repaired.

use std::collections::VecDeque;

use crate::decode::Consumer;
use crate::event::{Batch, Trigger};

/// Passes everything on but the stream's edges, and puts `edges` in at their times.
pub struct Scheduled<'a, C> {
    pub edges: &'a mut VecDeque<Trigger>,
    pub next: C,
}

impl<C: Consumer> Scheduled<'_, C> {
    fn catch_up(&mut self, t_us: u64) {
        while let Some(edge) = self.edges.pop_front_if(|edge| edge.t_us <= t_us) {
            self.next.trigger(edge);
        }
    }
}

impl<C: Consumer> Consumer for Scheduled<'_, C> {
    fn events(&mut self, mut batch: Batch<'_>) {
        while let Some(first_us) = batch.first_us() {
            self.catch_up(first_us);
            let part;
            (part, batch, _) = batch.split_before(self.edges.front().map_or(u64::MAX, |edge| edge.t_us));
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
        self.next.jump(from_us, to_us);
    }
}

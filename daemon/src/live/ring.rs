//! The lock-free ring of recycled blocks between the capture thread and the inference thread.

use std::sync::Arc;
use std::time::Instant;

use crossbeam::queue::ArrayQueue;
use goldeye_events::{Gap, Scanner, Stream};

use crate::sync::Waker;

pub const BLOCK_BYTES: usize = 64 << 10;
/// For a source that never waits: 64 MiB, a third of a second at 50 million events a second.
const LIVE_BLOCKS: usize = 1024;
/// For a source that waits: enough to keep the inference thread busy.
const WAITING_BLOCKS: usize = 16;

pub struct Block {
    /// What was shed just before these bytes.
    pub gap: Gap,
    pub bytes: Vec<u8>,
    pub arrived: Instant,
}

pub struct Ring {
    full: ArrayQueue<Block>,
    free: ArrayQueue<Block>,
    pub waits: bool,
    /// The inference thread's.
    pub consumer: Waker,
    producer: Waker,
}

/// What one call dropped.
#[derive(Default)]
pub struct Shed {
    pub bytes: u64,
    pub events: u64,
}

/// The capture thread's end.
pub struct Producer {
    ring: Arc<Ring>,
    /// A stack, so that the same few blocks stay warm and the rest are never made.
    spare: Vec<Block>,
    in_flight: usize,
    /// Follows a source that never waits, so that it can be shed from any byte on.
    scanner: Option<Scanner>,
    gap: Gap,
}

impl Ring {
    pub fn new(waits: bool) -> Arc<Self> {
        let blocks = if waits { WAITING_BLOCKS } else { LIVE_BLOCKS };
        let full = ArrayQueue::new(blocks);
        let free = ArrayQueue::new(blocks);
        Arc::new(Self { full, free, waits, consumer: Waker::default(), producer: Waker::default() })
    }

    pub fn pop(&self) -> Option<Block> {
        self.full.pop()
    }

    pub fn recycle(&self, block: Block) {
        // There is room for every block that exists.
        self.free.force_push(block);
        self.producer.wake();
    }
}

impl Producer {
    pub fn new(ring: Arc<Ring>) -> Self {
        Self { ring, spare: Vec::new(), in_flight: 0, scanner: None, gap: Gap::default() }
    }

    /// Expects the first byte of a stream.
    pub fn start(&mut self, stream: Stream) {
        self.scanner = (!self.ring.waits).then(|| Scanner::new(stream));
    }

    /// Queues bytes. When the ring is full it waits, or sheds them if the source never waits.
    pub fn send(&mut self, bytes: &[u8]) -> Shed {
        let arrived = Instant::now();
        let mut shed = Shed::default();
        for bytes in bytes.chunks(BLOCK_BYTES) {
            let has_room = self.has_room();
            match &mut self.scanner {
                Some(scanner) if has_room => scanner.pass(bytes),
                Some(scanner) => {
                    let before = self.gap.events();
                    scanner.shed(bytes, &mut self.gap);
                    shed.events += self.gap.events() - before;
                    shed.bytes += bytes.len() as u64;
                    continue;
                }
                None => self.wait_until(Self::has_room),
            }
            self.push(bytes, arrived);
        }
        shed
    }

    /// Sends a gap that no later bytes have carried yet, if there is room.
    pub fn flush_gap(&mut self) {
        if !self.gap.is_empty() && self.has_room() {
            self.push(&[], Instant::now());
        }
    }

    /// Waits until the inference thread has finished with everything.
    pub fn drain(&mut self) {
        self.wait_until(|producer| {
            producer.flush_gap();
            producer.collect() == 0 && producer.gap.is_empty()
        });
    }

    fn wait_until(&mut self, done: impl Fn(&mut Self) -> bool) {
        while !done(self) {
            self.ring.producer.wait();
        }
    }

    /// Takes back the finished blocks, and counts the others.
    fn collect(&mut self) -> usize {
        while let Some(block) = self.ring.free.pop() {
            self.spare.push(block);
            self.in_flight -= 1;
        }
        self.in_flight
    }

    /// Once shedding has begun it goes on until the ring is nearly empty. One long gap damages fewer
    /// segments than many short ones would, and it clears the lag.
    fn has_room(&mut self) -> bool {
        let capacity = self.ring.full.capacity();
        self.collect() < if self.gap.is_empty() { capacity } else { capacity / 8 }
    }

    fn push(&mut self, bytes: &[u8], arrived: Instant) {
        let new = || Block { gap: Gap::default(), bytes: Vec::with_capacity(BLOCK_BYTES), arrived };
        let mut block = self.spare.pop().unwrap_or_else(new);
        block.gap = std::mem::take(&mut self.gap);
        block.bytes.clear();
        block.bytes.extend_from_slice(bytes);
        block.arrived = arrived;
        self.in_flight += 1;
        self.ring.full.force_push(block);
        self.ring.consumer.wake();
    }
}

#[cfg(test)]
mod tests {
    use goldeye_events::{Encoding, Event, Evt2Writer, Size, Trigger};

    use super::*;

    #[test]
    fn a_full_ring_sheds_events_keeps_edges_and_recovers() {
        let ring = Ring::new(false);
        let mut producer = Producer::new(ring.clone());
        producer.start(Stream::new(Encoding::Evt2, Size { width: 8, height: 8 }));
        let mut writer = Evt2Writer::new();
        let mut send = |producer: &mut Producer, t_us| {
            let mut bytes = Vec::new();
            writer.trigger(&mut bytes, Trigger { t_us, channel: 0, rising: t_us % 2 == 0 });
            writer.event(&mut bytes, Event { t_us, x: 1, y: 2, on: true });
            producer.send(&bytes).events
        };
        let blocks = LIVE_BLOCKS as u64;
        assert_eq!((0..blocks + 5).map(|t_us| send(&mut producer, t_us)).sum::<u64>(), 5);

        ring.recycle(ring.pop().unwrap());
        assert_eq!(send(&mut producer, blocks + 5), 1, "one free block does not end the gap");
        while let Some(block) = ring.pop() {
            assert!(block.gap.is_empty());
            ring.recycle(block);
        }
        assert_eq!(send(&mut producer, blocks + 6), 0);
        let edges: Vec<_> = ring.pop().unwrap().gap.triggers().map(|edge| edge.t_us).collect();
        assert_eq!(edges, (blocks..blocks + 6).collect::<Vec<_>>());
    }
}

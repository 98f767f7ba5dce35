//! The newest results, in order, in memory that is claimed once. Readers hold only a cursor.

use std::collections::VecDeque;

use axum::extract::ws;
use goldeye_proto::Topic;

/// Each holds about 1,000 segments of 18 steps.
pub const QUEUE_BYTES: usize = 7 << 20;
const QUEUE_MESSAGES: usize = 1 << 15;

#[derive(Clone, Copy, Default)]
struct Entry {
    /// `None` goes to everybody.
    topic: Option<Topic>,
    is_text: bool,
    len: u32,
    /// Where its bytes start, among all that were ever queued.
    at: u64,
    steps_before: u64,
}

/// A reader's place: how many messages it has passed, and how many of them were steps.
#[derive(Clone, Copy, Default)]
pub struct Cursor {
    messages: u64,
    steps: u64,
}

pub struct Queue {
    entries: VecDeque<Entry>,
    bytes: VecDeque<u8>,
    bytes_forgotten: u64,
    end: Cursor,
}

/// Empty, but with every page of its capacity already in memory.
fn claimed<T: Clone>(filler: T, capacity: usize) -> VecDeque<T> {
    let mut items = std::hint::black_box(vec![filler; capacity]);
    items.clear();
    items.into()
}

impl Queue {
    pub fn new() -> Self {
        let entries = claimed(Entry { len: 1, ..Entry::default() }, QUEUE_MESSAGES);
        let bytes = claimed(1, QUEUE_BYTES);
        Self { entries, bytes, bytes_forgotten: 0, end: Cursor::default() }
    }

    pub fn push(&mut self, topic: Option<Topic>, is_text: bool, message: &[u8]) {
        while (self.entries.len() == QUEUE_MESSAGES || self.bytes.len() + message.len() > QUEUE_BYTES)
            && let Some(oldest) = self.entries.pop_front()
        {
            self.bytes.drain(..oldest.len as usize);
            self.bytes_forgotten += u64::from(oldest.len);
        }
        let at = self.bytes_forgotten + self.bytes.len() as u64;
        let len = message.len() as u32;
        self.entries.push_back(Entry { topic, is_text, len, at, steps_before: self.end.steps });
        self.bytes.extend(message);
        self.end.messages += 1;
        self.end.steps += u64::from(topic == Some(Topic::Steps));
    }

    /// The present. Whoever comes after the end of a recording still learns of it.
    pub fn now(&self) -> Cursor {
        self.cursor(
            self.entries.len() - usize::from(self.entries.back().is_some_and(|last| last.topic.is_none())),
        )
    }

    /// The start of the last `count` finished segments, or as near to it as is kept.
    pub fn segments_back(&self, count: usize) -> Cursor {
        let mut ends =
            (0..self.entries.len()).rev().filter(|&index| self.entries[index].topic == Some(Topic::Segments));
        self.cursor(ends.nth(count).map_or(0, |end| end + 1))
    }

    fn cursor(&self, index: usize) -> Cursor {
        let messages = self.end.messages - (self.entries.len() - index) as u64;
        Cursor { messages, steps: self.entries.get(index).map_or(self.end.steps, |entry| entry.steps_before) }
    }

    /// Moves a reader that has fallen off the queue to its start, and says how many steps it missed.
    pub fn catch_up(&self, cursor: &mut Cursor) -> Option<u64> {
        let start = self.cursor(0);
        (cursor.messages < start.messages).then(|| start.steps - std::mem::replace(cursor, start).steps)
    }

    /// The next message on one of the topics, for a reader that is on the queue.
    pub fn next(&self, cursor: &mut Cursor, topics: &[Topic]) -> Option<ws::Message> {
        let from = self.entries.len() - (self.end.messages - cursor.messages) as usize;
        let is_wanted =
            |&index: &usize| self.entries[index].topic.is_none_or(|topic| topics.contains(&topic));
        let index = (from..self.entries.len()).find(is_wanted);
        *cursor = index.map_or(self.end, |index| self.cursor(index + 1));
        let Entry { is_text, len, at, .. } = self.entries[index?];
        let message: Vec<u8> =
            self.bytes.range((at - self.bytes_forgotten) as usize..).take(len as usize).copied().collect();
        Some(if is_text {
            String::from_utf8(message).expect("it was queued as text").into()
        } else {
            message.into()
        })
    }
}

//! Fan-out to websockets. Each message is encoded and kept once, and a client is only a set of
//! cursors, so a client that never reads costs no memory and delays nobody.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use axum::extract::ws;
use goldeye_proto::{Message, Topic};
use tokio::sync::watch;

use super::queue::{Cursor, Queue};
use crate::sync::{Counter, lock};

/// The topics that a slow client skips, and how many messages of each are kept. The others are
/// results, which are queued.
const FRAMES: [(Topic, usize); 4] =
    [(Topic::StepImages, 40), (Topic::Events, 1), (Topic::Setup, 1), (Topic::Status, 1)];
/// The most results that one client takes before writing them out.
const BATCH: usize = 64;
const TOPICS: usize = Topic::Status as usize + 1;

/// Where a new client starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backlog {
    /// From the start for the first client of a recording, and from now for anybody else.
    Unclaimed,
    /// This many finished segments back.
    Segments(usize),
    All,
}

#[derive(Default)]
struct Frames {
    newest: VecDeque<ws::Message>,
    /// How many there have ever been.
    count: u64,
}

struct Messages {
    results: Queue,
    frames: [Frames; FRAMES.len()],
    unclaimed: bool,
    closed: bool,
}

pub struct Hub {
    messages: Mutex<Messages>,
    wake: watch::Sender<()>,
    watchers: [AtomicUsize; TOPICS],
    /// Steps that clients were too slow to get.
    pub missed_steps: Counter,
}

/// One client's place in the hub.
pub struct Subscription {
    hub: Arc<Hub>,
    topics: Vec<Topic>,
    results: Cursor,
    frames_passed: [u64; FRAMES.len()],
    wake: watch::Receiver<()>,
}

/// A text message as it travels.
pub fn text(message: &Message) -> ws::Message {
    serde_json::to_string(message).expect("messages have only string keys").into()
}

impl Hub {
    /// `recording` keeps the results so far for the first client.
    pub fn new(recording: bool) -> Self {
        let messages = Messages {
            results: Queue::new(),
            frames: Default::default(),
            unclaimed: recording,
            closed: false,
        };
        Self {
            messages: Mutex::new(messages),
            wake: watch::Sender::new(()),
            watchers: Default::default(),
            missed_steps: Counter::default(),
        }
    }

    /// Whether any client wants this topic. It takes no lock.
    pub fn watched(&self, topic: Topic) -> bool {
        self.watchers[topic as usize].load(Relaxed) > 0
    }

    pub fn clients(&self) -> usize {
        self.wake.receiver_count()
    }

    /// Adds a message, which clients see after the next `flush`.
    pub fn push(&self, message: &Message) {
        let topic = match message {
            Message::Step(_) => Some(Topic::Steps),
            Message::Segment(_) => Some(Topic::Segments),
            Message::Edge(_) => Some(Topic::Edges),
            Message::Setup(_) => Some(Topic::Setup),
            Message::Status(_) => Some(Topic::Status),
            Message::Hello { .. } | Message::Lagged { .. } | Message::End => None,
        };
        self.add(topic, text(message));
    }

    pub fn push_binary(&self, topic: Topic, bytes: Vec<u8>) {
        self.add(Some(topic), bytes.into());
    }

    pub fn flush(&self) {
        self.wake.send_replace(());
    }

    /// Says goodbye to every client, once it has had what is queued.
    pub fn close(&self) {
        lock(&self.messages).closed = true;
        self.flush();
    }

    fn add(&self, topic: Option<Topic>, message: ws::Message) {
        let mut messages = lock(&self.messages);
        let Some(lane) = FRAMES.iter().position(|&(skipped, _)| Some(skipped) == topic) else {
            return messages.results.push(
                topic,
                matches!(message, ws::Message::Text(_)),
                &message.into_data(),
            );
        };
        let Frames { newest, count } = &mut messages.frames[lane];
        if newest.len() == FRAMES[lane].1 {
            newest.pop_front();
        }
        newest.push_back(message);
        *count += 1;
    }

    pub fn subscribe(self: &Arc<Self>, topics: Vec<Topic>, backlog: Backlog) -> Subscription {
        for &topic in &topics {
            self.watchers[topic as usize].fetch_add(1, Relaxed);
        }
        let wake = self.wake.subscribe();
        let Messages { results, frames, unclaimed, .. } = &mut *lock(&self.messages);
        let results = match backlog {
            Backlog::Unclaimed if std::mem::take(unclaimed) => Cursor::default(),
            Backlog::All => Cursor::default(),
            Backlog::Unclaimed | Backlog::Segments(0) => results.now(),
            Backlog::Segments(count) => results.segments_back(count),
        };
        Subscription {
            hub: self.clone(),
            topics,
            results,
            frames_passed: frames.each_ref().map(|lane| lane.count),
            wake,
        }
    }
}

impl Subscription {
    /// Waits for the next messages. Cancelling it loses none.
    pub async fn next(&mut self) -> Vec<ws::Message> {
        loop {
            self.wake.mark_unchanged();
            let batch = self.take();
            if !batch.is_empty() {
                return batch;
            }
            // The sender lives as long as the hub, which this subscription holds.
            let _ = self.wake.changed().await;
        }
    }

    fn take(&mut self) -> Vec<ws::Message> {
        let Messages { results, frames, closed, .. } = &*lock(&self.hub.messages);
        let mut batch = Vec::new();
        if let Some(missed_steps) = results.catch_up(&mut self.results) {
            self.hub.missed_steps.add(missed_steps);
            batch.push(text(&Message::Lagged { missed_steps }));
        }
        batch.extend(std::iter::from_fn(|| results.next(&mut self.results, &self.topics)).take(BATCH));
        for ((lane, passed), (topic, _)) in frames.iter().zip(&mut self.frames_passed).zip(FRAMES) {
            let unseen = lane.count - std::mem::replace(passed, lane.count);
            if self.topics.contains(&topic) {
                batch.extend(lane.newest.range(lane.newest.len().saturating_sub(unseen as usize)..).cloned());
            }
        }
        if *closed && batch.is_empty() {
            let goodbye =
                ws::CloseFrame { code: ws::close_code::AWAY, reason: "the daemon is stopping".into() };
            batch.push(ws::Message::Close(Some(goodbye)));
        }
        batch
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        for &topic in &self.topics {
            self.hub.watchers[topic as usize].fetch_sub(1, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::queue::QUEUE_BYTES;
    use super::*;

    /// Adds a segment of two steps, each over a quarter of the queue if `large`.
    fn add_segment(hub: &Hub, number: u8, large: bool) {
        for _ in 0..2 {
            hub.push_binary(Topic::Steps, vec![number; if large { QUEUE_BYTES / 4 + 1 } else { 1 }]);
        }
        hub.push_binary(Topic::Segments, vec![number]);
    }

    fn drain(client: &mut Subscription) -> Vec<String> {
        let batches = std::iter::from_fn(|| Some(client.take()).filter(|batch| !batch.is_empty()));
        let describe = |message| match message {
            ws::Message::Text(text) => text.to_string(),
            binary => binary.into_data()[0].to_string(),
        };
        batches.flatten().map(describe).collect()
    }

    #[test]
    fn only_the_first_client_of_a_recording_starts_at_its_start() {
        let hub = Arc::new(Hub::new(true));
        (0..3).for_each(|number| add_segment(&hub, number, false));
        hub.push(&Message::End);
        let join = |backlog| drain(&mut hub.subscribe(vec![Topic::Steps], backlog));
        let end = r#"{"type":"end"}"#;
        assert_eq!(join(Backlog::Segments(1)), ["2", "2", end]);
        assert_eq!(join(Backlog::Unclaimed), ["0", "0", "1", "1", "2", "2", end]);
        assert_eq!(join(Backlog::Unclaimed), [end]);
        assert_eq!(join(Backlog::All).len(), 7);
        assert!(!hub.watched(Topic::Steps));
    }

    #[test]
    fn a_client_that_falls_behind_is_told_how_many_steps_it_missed() {
        let hub = Arc::new(Hub::new(false));
        add_segment(&hub, 9, false);
        let mut client = hub.subscribe(vec![Topic::Steps], Backlog::Unclaimed);
        (0..5).for_each(|number| add_segment(&hub, number, true));
        assert_eq!(drain(&mut client), [r#"{"type":"lagged","missed_steps":7}"#, "3", "4", "4"]);
        assert_eq!(hub.missed_steps.get(), 7);
    }

    #[test]
    fn a_slow_client_gets_only_the_newest_frame() {
        let hub = Arc::new(Hub::new(false));
        let mut client = hub.subscribe(vec![Topic::Events], Backlog::Unclaimed);
        (0..5).for_each(|number| hub.push_binary(Topic::Events, vec![number]));
        assert_eq!(drain(&mut client), ["4"]);
    }
}

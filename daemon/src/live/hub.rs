//! Fan-out to websockets. Each message is encoded and kept once, and a client is only a set of
//! cursors, so a client that never reads costs no memory and delays nobody.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::extract::ws;
use goldeye_proto::{Message, Topic};
use tokio::sync::watch;

use super::{Counter, lock};

/// How many bytes each lane keeps, besides its newest message. Lane 0 is the ordered results: a
/// client that falls off its end is told. The others are pictures and snapshots, which it skips.
const LANE_BYTES: [usize; 5] = [8 << 20, 128 << 10, 0, 0, 0];
const RESULTS: usize = 0;
/// The most that one client takes from a lane before writing it out.
const BATCH_BYTES: usize = 64 << 10;
const TOPICS: usize = Topic::Status as usize + 1;

fn lane_of(topic: Option<Topic>) -> usize {
    match topic {
        None | Some(Topic::Steps | Topic::Segments | Topic::Images | Topic::Edges) => RESULTS,
        Some(Topic::StepImages) => 1,
        Some(Topic::Events) => 2,
        Some(Topic::Setup) => 3,
        Some(Topic::Status) => 4,
    }
}

/// Where a new client starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backlog {
    /// From the start for the first client of a recording, and from now for anybody else.
    Unclaimed,
    /// This many finished segments back.
    Segments(usize),
    All,
}

struct Entry {
    /// `None` goes to everybody.
    topic: Option<Topic>,
    message: ws::Message,
    bytes: usize,
    steps_before: u64,
}

#[derive(Default)]
struct Lane {
    entries: VecDeque<Entry>,
    /// The sequence number of `entries[0]`.
    first: u64,
    bytes: usize,
}

#[derive(Default)]
struct Lanes {
    lanes: [Lane; LANE_BYTES.len()],
    steps: u64,
    unclaimed: bool,
}

pub struct Hub {
    lanes: Mutex<Lanes>,
    wake: watch::Sender<()>,
    watchers: [AtomicUsize; TOPICS],
    /// Steps that clients were too slow to get.
    pub missed_steps: Counter,
}

/// One client's place in the hub.
pub struct Subscription {
    hub: Arc<Hub>,
    topics: Vec<Topic>,
    cursors: [u64; LANE_BYTES.len()],
    steps_passed: u64,
    wake: watch::Receiver<()>,
}

/// A text message as it travels.
pub fn text(message: &Message) -> ws::Message {
    let json = serde_json::to_string(message).expect("messages have only string keys");
    ws::Message::Text(String::from(json.into_boxed_str()).into())
}

impl Hub {
    /// `recording` keeps the results so far for the first client.
    pub fn new(recording: bool) -> Self {
        Self {
            lanes: Mutex::new(Lanes { unclaimed: recording, ..Lanes::default() }),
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
        self.add(Some(topic), ws::Message::Binary(Bytes::from(bytes.into_boxed_slice())));
    }

    pub fn flush(&self) {
        self.wake.send_replace(());
    }

    /// Says goodbye to every client.
    pub fn close(&self) {
        self.add(
            None,
            ws::Message::Close(Some(ws::CloseFrame {
                code: ws::close_code::AWAY,
                reason: "the daemon is stopping".into(),
            })),
        );
        self.flush();
    }

    fn add(&self, topic: Option<Topic>, message: ws::Message) {
        let bytes = size_of::<Entry>() + message.clone().into_data().len();
        let mut all = lock(&self.lanes);
        let steps_before = all.steps;
        all.steps += u64::from(topic == Some(Topic::Steps));
        let lane = &mut all.lanes[lane_of(topic)];
        while lane.bytes > LANE_BYTES[lane_of(topic)]
            && let Some(oldest) = lane.entries.pop_front()
        {
            lane.bytes -= oldest.bytes;
            lane.first += 1;
        }
        lane.bytes += bytes;
        lane.entries.push_back(Entry { topic, message, bytes, steps_before });
    }

    pub fn subscribe(self: &Arc<Self>, topics: Vec<Topic>, backlog: Backlog) -> Subscription {
        for &topic in &topics {
            self.watchers[topic as usize].fetch_add(1, Relaxed);
        }
        let wake = self.wake.subscribe();
        let mut all = lock(&self.lanes);
        let mut cursors = all.lanes.each_ref().map(|lane| lane.first + lane.entries.len() as u64);
        let backlog = match backlog {
            Backlog::Unclaimed if std::mem::take(&mut all.unclaimed) => Backlog::All,
            other => other,
        };
        let Lane { entries, first, .. } = &all.lanes[RESULTS];
        let start = match backlog {
            Backlog::All => None,
            // Whoever comes after the end of a recording still learns of it.
            Backlog::Unclaimed | Backlog::Segments(0) => {
                Some(entries.len() - usize::from(entries.back().is_some_and(|last| last.topic.is_none())))
            }
            Backlog::Segments(count) => {
                let mut ends =
                    (0..entries.len()).rev().filter(|&i| entries[i].topic == Some(Topic::Segments));
                Some(ends.nth(count).map_or(0, |end| end + 1))
            }
        };
        cursors[RESULTS] = start.map_or(0, |index| first + index as u64);
        let steps_passed = start.map_or(0, |index| entries.get(index).map_or(all.steps, |e| e.steps_before));
        Subscription { hub: self.clone(), topics, cursors, steps_passed, wake }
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
        let mut batch = Vec::new();
        let all = lock(&self.hub.lanes);
        for (index, (lane, cursor)) in all.lanes.iter().zip(&mut self.cursors).enumerate() {
            if index == RESULTS && *cursor < lane.first {
                let missed_steps = lane.entries[0].steps_before - self.steps_passed;
                self.hub.missed_steps.add(missed_steps);
                batch.push(text(&Message::Lagged { missed_steps }));
            }
            *cursor = lane.first.max(*cursor);
            let mut bytes = 0;
            for entry in lane.entries.range((*cursor - lane.first) as usize..) {
                if bytes >= BATCH_BYTES {
                    break;
                }
                *cursor += 1;
                if index == RESULTS {
                    self.steps_passed = entry.steps_before + u64::from(entry.topic == Some(Topic::Steps));
                }
                if entry.topic.is_none_or(|topic| self.topics.contains(&topic)) {
                    bytes += entry.bytes;
                    batch.push(entry.message.clone());
                }
            }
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
    use super::*;

    /// Adds a segment of two steps, each a quarter of the ordered lane if `large`.
    fn add_segment(hub: &Hub, number: u8, large: bool) {
        for _ in 0..2 {
            hub.push_binary(Topic::Steps, vec![number; if large { LANE_BYTES[RESULTS] / 4 } else { 1 }]);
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

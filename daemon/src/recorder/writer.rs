//! The recorder's thread: writes what waits, and counts what it wrote.

use std::fs::File;
use std::io::{self, Write};
use std::mem;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use goldeye_events::{Bin, Pipeline, Recipe, Segment, Sink};

use super::clock::ClockWriter;
use super::plan::Plan;
use super::room::Room;
use super::tap::{Progress, Queue, Shared};
use crate::sync::lock;

/// A crash loses this much of the stream.
const WRITE_INTERVAL: Duration = Duration::from_millis(20);
/// Bytes are counted, written and reported in pieces of this size, so that the count never runs far ahead.
const PIECE_BYTES: usize = 1 << 18;
/// Where a limit is set, bytes are counted this few at a time, so that the file ends where its last
/// segment does.
const FINE_PIECE_BYTES: usize = 128;
const KEPT_MARKERS: usize = 256;

const DISK_FAILED: &str = "the disk is full or failed; free some space";

/// Counts segments by the same rules as the network's pipeline.
pub struct SegmentCounter {
    pipeline: Pipeline,
    segments: Segments,
    max_segments: u64,
    word_bytes: u64,
    first_us: Option<u64>,
}

#[derive(Default)]
struct Segments {
    closed: u64,
    empty: u64,
    markers: Vec<u16>,
}

impl Sink for Segments {
    fn bin(&mut self, _: &Bin<'_>) {}

    fn close(&mut self, segment: &Segment) {
        self.closed += 1;
        self.empty += u64::from(segment.events == 0);
        self.markers.extend(segment.marker.filter(|_| !segment.damage.any()));
        self.markers.drain(..self.markers.len().saturating_sub(KEPT_MARKERS));
    }
}

impl SegmentCounter {
    pub fn new(plan: &Plan) -> Result<Self> {
        ensure!(plan.max_segments != Some(0), "a recording must have room for at least one segment");
        // Short bins, since the events of a last partial bin may go uncounted.
        let recipe = Recipe { trigger: plan.trigger, bin_us: 100, ..Recipe::whole(plan.stream.sensor) };
        Ok(Self {
            pipeline: Pipeline::new(plan.stream, &recipe)?,
            segments: Segments::default(),
            max_segments: plan.max_segments.unwrap_or(u64::MAX),
            word_bytes: plan.stream.encoding.word_bytes() as u64,
            first_us: None,
        })
    }

    fn is_complete(&self) -> bool {
        self.segments.closed >= self.max_segments
    }

    /// Counts as much of `bytes` as belongs in the recording, and returns that part.
    fn take<'a>(&mut self, bytes: &'a [u8]) -> &'a [u8] {
        let limited = self.max_segments != u64::MAX || self.first_us.is_none();
        let mut taken = 0;
        for piece in bytes.chunks(if limited { FINE_PIECE_BYTES } else { PIECE_BYTES }) {
            if self.is_complete() {
                break;
            }
            self.pipeline.feed(piece, &mut self.segments);
            self.first_us = self.first_us.or(self.pipeline.time_us());
            taken += piece.len();
        }
        &bytes[..taken]
    }
}

/// Fails if a recording may not take this many bytes more.
pub fn check_room(room: Option<Room>, bytes: usize) -> Result<()> {
    match room.filter(|room| room.for_recording() < bytes as u64) {
        Some(room) => bail!(
            "the disk is full, but for the {:.0} MB that a recording leaves free; free some space",
            room.reserve_bytes as f64 / 1e6
        ),
        None => Ok(()),
    }
}

pub struct Writer {
    pub file: File,
    pub header_bytes: u64,
    pub counter: SegmentCounter,
    pub clock: Option<ClockWriter>,
}

impl Writer {
    pub fn run(mut self, shared: &Shared) {
        let copied = self.copy(shared);
        *lock(&shared.queue) = Queue { closed: true, ..Default::default() };
        let closed = self.close();
        let mut progress = lock(&shared.progress);
        progress.bytes = *closed.as_ref().unwrap_or(&progress.bytes);
        progress.error =
            copied.and(closed.context("cannot close the file")).err().map(|error| format!("{error:#}"));
        progress.done = true;
    }

    fn copy(&mut self, shared: &Shared) -> Result<()> {
        let start = Instant::now();
        let mut bytes = Vec::new();
        let mut written = 0;
        loop {
            let (closed, overflowed, arrived) = {
                let mut queue = lock(&shared.queue);
                mem::swap(&mut queue.bytes, &mut bytes);
                (queue.closed, queue.overflowed, queue.arrived.take())
            };
            for piece in bytes.chunks(PIECE_BYTES) {
                let room = Room::of(&self.file);
                check_room(room, piece.len())?;
                let piece = self.counter.take(piece);
                self.file.write_all(piece).context(DISK_FAILED)?;
                written += piece.len() as u64;
                self.report(shared, written, start.elapsed(), room);
                if self.counter.is_complete() {
                    break;
                }
            }
            if let Some((clock, (t_us, arrived))) =
                self.clock.as_mut().zip(self.counter.pipeline.time_us().zip(arrived))
            {
                clock.observe(t_us, arrived).context(DISK_FAILED)?;
            }
            if self.counter.is_complete() {
                return Ok(());
            }
            ensure!(!overflowed, "the disk fell behind the events; use a faster one, or a hardware region");
            if closed {
                return Ok(());
            }
            if bytes.len() < PIECE_BYTES {
                thread::sleep(WRITE_INTERVAL);
            }
            bytes.clear();
        }
    }

    fn report(&self, shared: &Shared, written: u64, elapsed: Duration, room: Option<Room>) {
        let SegmentCounter { pipeline, segments, first_us, .. } = &self.counter;
        let counters = pipeline.counters();
        *lock(&shared.progress) = Progress {
            bytes: self.header_bytes + written,
            events: counters.events,
            edges: counters.edges,
            segments: segments.closed,
            empty_segments: segments.empty,
            markers: segments.markers.clone(),
            duration_us: pipeline
                .time_us()
                .zip(*first_us)
                .map_or(0, |(now, first)| now.saturating_sub(first)),
            disk_left_s: room
                .map(|room| room.for_recording() as f64 / written as f64 * elapsed.as_secs_f64()),
            done: false,
            error: None,
        };
    }

    /// Cuts off a word that was written in part, and returns the file's length.
    fn close(&mut self) -> io::Result<u64> {
        let length = self.file.metadata()?.len();
        let length = length - length.saturating_sub(self.header_bytes) % self.counter.word_bytes;
        self.file.set_len(length)?;
        self.file.sync_all()?;
        self.clock.as_mut().map(ClockWriter::close).transpose()?;
        Ok(length)
    }
}

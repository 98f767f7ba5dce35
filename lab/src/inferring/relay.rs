//! Reads, decodes and bins on a second thread, while the first steps the network.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::Duration;

use goldeye_events::{Bin, Counters, LineWatch, Pipeline, Rhythm, Segment, Sink};
use goldeye_io::progress::{Interrupted, Progress, Unit};

use crate::error::{During, LabError, Result};
use crate::recording::Recording;

/// Batches keep the wake-ups rare, and are small enough to stay in the cache.
const BATCH_COUNTS: usize = 1 << 16;
const BATCH_CALLS: usize = 256;
const BATCHES_AHEAD: usize = 8;
/// Progress and signals are attended to this often, also while no segment comes or a pipe is silent.
const ATTEND_EVERY: Duration = Duration::from_millis(100);

/// One call to a sink.
enum Call {
    Open(u64, u64),
    RunOn(u64, u64),
    /// With the length of its counts, which the batch holds.
    Bin(Bin<'static>, usize),
    Close(Segment),
}

#[derive(Default)]
struct Batch {
    calls: Vec<Call>,
    counts: Vec<u32>,
}

struct Relay {
    batch: Batch,
    ready: SyncSender<Batch>,
    used: Receiver<Batch>,
    is_heard: bool,
}

/// Gives `sink` what the pipeline would, and stops at the first error that `check` finds in it, or when
/// `progress` says. Also gives the rhythm of the trigger line.
pub fn run<S: Sink, E: From<LabError>>(
    mut recording: Recording,
    mut pipeline: Pipeline,
    sink: &mut S,
    progress: &dyn Progress,
    check: impl Fn(&mut S) -> Result<(), E>,
) -> Result<(Counters, Option<Rhythm>), E> {
    let (ready, batches) = mpsc::sync_channel(BATCHES_AHEAD);
    let (recycle, used) = mpsc::channel();
    let meter =
        progress.task(&format!("reading {}", recording.name()), recording.expected_bytes(), Unit::Bytes);
    let uncounted = Arc::new(AtomicU64::new(0));
    let read = uncounted.clone();
    let decode = move || -> Result<_> {
        let mut relay = Relay { batch: Batch::default(), ready, used, is_heard: true };
        let mut watch = (!recording.is_file()).then(|| LineWatch::new(recording.stream()));
        recording.for_each_block(|bytes| {
            pipeline.feed(bytes, &mut relay);
            if let Some(watch) = watch.as_mut().filter(|watch| !watch.has_enough()) {
                watch.feed(bytes);
            }
            read.fetch_add(bytes.len() as u64, Relaxed);
            if relay.is_heard { Ok(()) } else { Err(LabError::from(Interrupted)) }
        })?;
        pipeline.finish(&mut relay);
        relay.flush();
        let counters = pipeline.counters();
        let rhythm = watch.map_or(recording.stream().rhythm, |watch| watch.rhythm());
        Ok((Counters { defects: recording.with_truncation(counters.defects), ..counters }, rhythm))
    };
    let decoder = std::thread::Builder::new()
        .name("decoder".into())
        .spawn(decode)
        .during(|| "cannot start a thread".into())?;
    loop {
        match batches.recv_timeout(ATTEND_EVERY) {
            Ok(mut batch) => {
                batch.replay(sink);
                check(sink)?;
                let _ = recycle.send(batch);
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => break,
        }
        meter.advance(uncounted.swap(0, Relaxed)).map_err(LabError::from)?;
    }
    // Ctrl-C also ends the program that feeds a pipe, which must not pass for the end of the recording.
    meter.advance(0).map_err(LabError::from)?;
    Ok(decoder.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?)
}

impl Batch {
    fn replay(&mut self, sink: &mut dyn Sink) {
        let mut rest = self.counts.as_slice();
        for call in self.calls.drain(..) {
            match call {
                Call::Open(segment, t_us) => sink.open(segment, t_us),
                Call::RunOn(segment, t_us) => sink.run_on(segment, t_us),
                Call::Bin(bin, len) => {
                    let counts;
                    (counts, rest) = rest.split_at(len);
                    sink.bin(&Bin { counts, ..bin });
                }
                Call::Close(segment) => sink.close(&segment),
            }
        }
        self.counts.clear();
    }
}

impl Relay {
    fn add(&mut self, call: Call) {
        self.batch.calls.push(call);
        if self.batch.calls.len() >= BATCH_CALLS || self.batch.counts.len() >= BATCH_COUNTS {
            self.flush();
        }
    }

    fn flush(&mut self) {
        let batch = std::mem::replace(&mut self.batch, self.used.try_recv().unwrap_or_default());
        self.is_heard = self.ready.send(batch).is_ok();
    }
}

impl Sink for Relay {
    fn open(&mut self, segment: u64, t_us: u64) {
        self.add(Call::Open(segment, t_us));
    }

    fn run_on(&mut self, segment: u64, t_us: u64) {
        self.add(Call::RunOn(segment, t_us));
    }

    fn bin(&mut self, bin: &Bin<'_>) {
        self.batch.counts.extend_from_slice(bin.counts);
        self.add(Call::Bin(bin.without_counts(), bin.counts.len()));
    }

    fn close(&mut self, segment: &Segment) {
        self.add(Call::Close(*segment));
    }
}

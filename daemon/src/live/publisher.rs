//! Turns the inference thread's reports into messages, statistics and lines of the result log.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use goldeye_events::Trigger;
use goldeye_lab::wall_clock::WallTime;
use goldeye_model::inference::{SegmentResult, StepResult, Tally};
use goldeye_numerics::score::image_scores;
use goldeye_proto::binary::{Flags, Header, Kind};
use goldeye_proto::{Activity, Edge, Layer, Message, Score, Segment, Topic};
use goldeye_report::picture;

use super::board::Image;
use super::handle::Live;
use super::link::{Label, Report, Tile};
use super::result_log::{Record, TrackPoint};
use super::source::WallClock;
use super::truth::Truth;
use crate::sync::lock;

/// The result log keeps this much of a segment's track.
const MAX_LOGGED_STEPS: usize = 4096;
/// Clients are woken after this many reports at the latest.
const BATCH: usize = 32;

pub struct Publisher {
    live: Arc<Live>,
    label: Option<Box<Label>>,
    open: OpenSegment,
}

/// What has been published of the open segment.
#[derive(Default)]
struct OpenSegment {
    last_step: Option<Header>,
    track: Vec<TrackPoint>,
    truth: Option<Truth>,
    error_mm: f64,
    measured_image: Option<Vec<f32>>,
}

impl Publisher {
    pub fn new(live: Arc<Live>) -> Self {
        Self { live, label: None, open: OpenSegment::default() }
    }

    pub fn run(mut self) {
        let live = self.live.clone();
        let link = &live.link;
        loop {
            link.counters.publisher_beats.add(1);
            link.edges_watched.store(live.hub.watched(Topic::Edges), Relaxed);
            match std::iter::from_fn(|| link.reports.pop())
                .take(BATCH)
                .map(|report| self.publish(report))
                .count()
            {
                0 => link.publisher.wait(),
                _ => live.hub.flush(),
            }
        }
    }

    fn publish(&mut self, report: Report) {
        match report {
            Report::Step { result, image, arrived, took, clock } => {
                let time = match &self.live.wall_clock {
                    WallClock::Arrival => clock.wall_time(result.t_us),
                    WallClock::Recorded(log) => log.wall_time(result.t_us),
                    WallClock::Unknown => None,
                };
                self.step(&result, time, &image, arrived, took);
            }
            Report::MeasuredImage(image) => self.open.measured_image = Some(image.to_vec()),
            Report::Segment(result, image) => self.segment(&result, image.as_ref()),
            Report::Edge(Trigger { t_us, channel, rising }, number) => {
                self.live.hub.push(&Message::Edge(Edge { number, t_us, channel, rising }));
            }
            Report::End => {
                lock(&self.live.board).state = goldeye_proto::SourceState::Ended;
                self.live.hub.push(&Message::End);
            }
            Report::Answer(reply, outcome) => {
                if let Some(label) = reply.label.filter(|_| !outcome.refused) {
                    let mut board = lock(&self.live.board);
                    board.engine = label.engine;
                    board.trigger = label.recipe.trigger;
                    board.activity = Activity::default();
                    board.drift = None;
                    board.trust = None;
                    self.label = Some(label);
                }
                let _ = reply.sender.send(outcome);
            }
            Report::Failed(error) => self.live.fail(anyhow!(error).context("the network failed")),
        }
    }

    fn step(
        &mut self,
        result: &StepResult,
        time: Option<WallTime>,
        tile: &Tile,
        arrived: Instant,
        took: Duration,
    ) {
        let (Some(label), Live { hub, link, .. }, open) = (&self.label, &*self.live, &mut self.open) else {
            return;
        };
        let mut step = label.provenance.step_at(result, time);
        let header = step_header(label, result);
        let show_images = hub.watched(Topic::StepImages);
        if open.last_step.replace(header).is_none() {
            open.truth = self.live.truths.take(result.start_us, label.recipe.trigger.segments.is_marked());
            if let Some(truth) = open.truth.as_ref().filter(|_| show_images) {
                let size = truth.target.size() as u16;
                let header = Header { kind: Kind::Truth, step: 0, width: size, height: size, ..header };
                hub.push_binary(Topic::StepImages, header.with_image(&truth.target.to_f32()));
            }
        }
        if let Some(truth) = &open.truth {
            let position = truth.position(&label.recipe, step.t_us);
            open.error_mm += truth.distance_mm(&label.recipe, position, step.x, step.y);
            step.truth = Some(position);
        }
        if open.track.len() < MAX_LOGGED_STEPS {
            open.track.push(TrackPoint::from(&step));
        }

        // Whoever reacts to the message finds the image and the counts already there.
        link.counters.steps.add(1);
        let mut board = lock(&self.live.board);
        board.step_image = Some(Arc::new(Image {
            header,
            tile: tile.to_vec(),
            present: step.present,
            drifted: board.drifted(),
            expected_iou: None,
        }));
        board.step_time.record(took);
        board.latency.record(arrived.elapsed());
        drop(board);
        hub.push(&Message::Step(step));
        if show_images {
            hub.push_binary(Topic::StepImages, header.with_image(tile));
        }
    }

    fn segment(&mut self, result: &SegmentResult, tile: Option<&Tile>) {
        let (Some(label), Live { hub, link, .. }) = (&self.label, &*self.live) else { return };
        // The last step's message need not wait for the scoring.
        hub.flush();
        let OpenSegment { last_step, track, truth, error_mm, measured_image } =
            std::mem::take(&mut self.open);
        let mut segment = label.provenance.segment(result);
        lock(&self.live.board).see_segment(segment.steps + segment.skipped_steps > 0);
        link.counters.segments.add(1);
        link.counters.drifted_segments.add(segment.drifted.into());
        link.counters.doubtful_segments.add(segment.doubtful.into());
        link.counters.damaged_segments.add(segment.damaged.into());
        if let Some((last, tile)) = last_step.zip(tile) {
            // A model that was swapped in may have another tile than the bench shows.
            segment.score = truth.filter(|truth| truth.target.size() == label.tile.size).map(|truth| {
                let scores = image_scores(tile, &truth.target.to_f32());
                let track_mm = error_mm / f64::from(segment.steps);
                Score {
                    iou: scores.iou,
                    scene_ssim: scores.scene_ssim,
                    scene_mse: scores.scene_mse,
                    track_mm,
                }
            });
            let flags = Flags { damaged: segment.damaged, doubtful: segment.doubtful, ..last.flags };
            let header = Header { kind: Kind::SegmentImage, flags, ..last };
            let mut board = lock(&self.live.board);
            board.drift = result.drift.or(board.drift);
            board.trust = result.trust.or(board.trust);
            let Segment { present, expected_iou, .. } = segment;
            let drifted = board.drifted();
            let image = |kind, tile| {
                Arc::new(Image { header: Header { kind, ..header }, tile, present, drifted, expected_iou })
            };
            let measured = measured_image.map(|tile| image(Kind::MeasuredImage, tile));
            board.segment_image = Some(image(Kind::SegmentImage, tile.to_vec()));
            board.measured_image.clone_from(&measured);
            board.activity = mean_activity(label, &result.tally);
            drop(board);
            hub.push_binary(Topic::Images, header.with_image(tile));
            if let Some(measured) = measured {
                hub.push_binary(Topic::MeasuredImages, measured.header.with_image(&measured.tile));
            }
        }
        if let Some(log) = &self.live.results {
            let record = Record::new(segment.clone(), track, tile.map(|tile| picture::grey(tile)));
            log.submit(record, link.ring.waits);
        }
        hub.push(&Message::Segment(segment));
    }
}

fn step_header(label: &Label, result: &StepResult) -> Header {
    let StepResult { segment, step, t_us, damaged, .. } = *result;
    let flags = Flags {
        damaged,
        unvalidated: label.provenance.unvalidated,
        simulated: label.provenance.simulated,
        doubtful: false,
    };
    let size = label.tile.size as u16;
    Header { kind: Kind::StepImage, flags, width: size, height: size, segment, t_us, step, span_us: 0 }
}

fn mean_activity(label: &Label, tally: &Tally) -> Activity {
    let steps = f64::from(tally.steps);
    let layer = |(name, sum): (&String, f32)| Layer { name: name.clone(), rate: sum / steps as f32 };
    Activity {
        layers: label.layers.iter().zip(tally.rates).map(layer).collect(),
        accumulates: tally.accumulates as f64 / steps,
        multiply_accumulates: tally.multiply_accumulates as f64 / steps,
        energy_j: tally.energy_j / steps,
    }
}

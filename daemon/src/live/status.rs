//! What the daemon knows about itself: the status, its warnings and its health.

use std::time::Duration;

use goldeye_camera::CameraInfo;
use goldeye_events::Size;
use goldeye_lab::provenance::{DRIFTED, Provenance};
use goldeye_lab::weights::Weights;
use goldeye_model::inference::TOO_SHORT;
use goldeye_proto as proto;
use goldeye_proto::{Losses, Message, SourceKind, SourceState, Status, Topic, Totals};

use super::board::{Board, region_to_proto};
use super::handle::Live;
use crate::sync::lock;

/// Fewer segments in a row without a step may be glitches of the trigger.
const SHORT_SEGMENTS: u64 = 3;
/// A thread that has not moved for this long is stuck, and a source that has sent nothing has stalled.
const STUCK: Duration = Duration::from_secs(10);

impl Board {
    fn unvalidated(&self) -> bool {
        // A pipe has not yet said whether it is simulated, and nothing has run on it.
        self.sensor.is_some()
            && Provenance::new(self.weights().map(|weights| &weights.model), self.simulated).unvalidated
    }

    /// The options that the trigger line calls for, if the running model lacks them.
    fn trigger_advice(&self) -> Option<String> {
        let card = self.weights()?.model.card();
        let wanted = self.rhythm?.calls_for(self.trigger, card.recipe.showing(card.steps))?;
        Some(wanted.explain(self.trigger))
    }

    /// Says so if the display's frames are not the running model's steps.
    fn frame_advice(&self, frame_us: u32) -> Option<String> {
        let bin_us = self.weights()?.model.card().recipe.bin_us;
        (!self.trigger.segments.is_marked() && 32 * bin_us.abs_diff(frame_us) > frame_us).then(|| {
            "the display's frames are not as long as the model's steps; teach a model on this display, or serve with \
             --segments marker"
                .into()
        })
    }

    fn warnings(&self, segments: u64) -> Vec<String> {
        let trends = &self.trends;
        let is_uncut = trends.is_flowing() && !trends.segments.is_recent();
        let is_marked = self.trigger.segments.is_marked();
        let no_segment = is_uncut && !is_marked && !trends.own_edges.is_recent();
        let unlike = self.camera().map(|camera| camera.biases_unlike_model.join(", ")).unwrap_or_default();
        let hardware = self.camera.as_ref().and_then(|camera| camera.region);
        let blinded = hardware.zip(self.weights()).is_some_and(|(hardware, weights)| {
            let wanted = weights.model.card().recipe.region;
            !hardware.contains(wanted.x, wanted.y)
                || !hardware.contains(wanted.x + wanted.width - 1, wanted.y + wanted.height - 1)
        });
        let warnings = [
            (self.drifted(), &*format!("drift: {DRIFTED}")),
            (blinded, "the camera's hardware region hides part of the model's; widen it"),
            (self.unvalidated(), &*format!("{}; train a model on this bench", Provenance::UNVALIDATED)),
            (
                self.state == SourceState::Ended && segments == 0,
                "the recording had no segment; `goldeye info` lists its triggers, and --segments free needs none",
            ),
            (self.short_segments >= SHORT_SEGMENTS, &*format!("no step runs: the segments are {TOO_SHORT}")),
            (
                is_uncut && is_marked,
                "events flow but no marker is read; start /display, or show a stimulus that was made with --markers",
            ),
            (
                no_segment && !trends.edges.is_recent(),
                "events flow but no trigger edge arrives; check the cable and that the trigger input is on, or \
                 teach a model that needs none",
            ),
            (
                no_segment && trends.edges.is_recent(),
                "trigger edges arrive only on another channel; choose it with --trigger-channel",
            ),
            (
                trends.shed.is_recent(),
                "events are being shed; narrow the camera's region or raise its thresholds",
            ),
            (
                trends.lost.is_recent(),
                "events are being lost before they arrive; `goldeye info` on a recording says how",
            ),
            (
                trends.skipped.is_recent(),
                "steps are being skipped; use the spike engine, more --threads or a smaller model",
            ),
            (
                !unlike.is_empty(),
                &format!("the model was trained with other values of {unlike}; restore them or train again"),
            ),
        ];
        warnings
            .into_iter()
            .filter(|(holds, _)| *holds)
            .map(|(_, text)| text.into())
            .chain(self.trigger_advice())
            .collect()
    }
}

impl Live {
    pub fn status(&self) -> Status {
        let counters = &self.link.counters;
        let recording = self.recorder.status();
        let marked_frame_us = self.display.marked_frame_us();
        let board = lock(&self.board);
        let mut warnings = board.warnings(counters.segments.get());
        warnings.extend(marked_frame_us.and_then(|frame_us| board.frame_advice(frame_us)));
        warnings.extend(self.stall());
        warnings.extend(board.camera.as_ref().and_then(CameraInfo::slow_link));
        warnings.extend(board.history.warning.clone());
        warnings.extend(recording.error.iter().map(|error| format!("recording: {error}")));
        warnings.extend(self.results.as_ref().and_then(|log| log.error()));
        Status {
            version: env!("CARGO_PKG_VERSION").into(),
            run: self.run.clone(),
            uptime_s: self.started.elapsed().as_secs_f64(),
            source: proto::Source {
                kind: self.kind,
                name: board.name.clone(),
                state: board.state,
                error: board.error.clone(),
                simulated: board.simulated,
                waits: self.link.ring.waits,
                sensor: board.sensor.map(size_to_proto),
                t_us: counters.next_us.get().checked_sub(1),
                idle_s: board.trends.bytes.at.map(|at| at.elapsed().as_secs_f64()),
            },
            model: board.weights().map(|weights| describe(weights, board.engine.name())),
            rollback: board.history.previous.as_ref().map(|slot| slot.weights.model.id().into()),
            unvalidated: board.unvalidated(),
            drift: board.drift.map(|drift| drift.score),
            drifted: board.drifted(),
            expected_iou: board.trust.map(|trust| trust.expected_iou),
            doubtful: board.trust.is_some_and(|trust| trust.doubtful),
            rates: board.trends.rates(),
            totals: self.totals(),
            latency: board.latency.recent(),
            step_time: board.step_time.recent(),
            lag_ms: counters.lag_us.get() as f64 / 1e3,
            losses: Losses {
                shed_events: counters.shed_events.get(),
                shed_bytes: counters.shed_bytes.get(),
                skipped_steps: counters.skipped_steps.get(),
                damaged_segments: counters.damaged_segments.get(),
                trigger_faults: counters.trigger_faults.get(),
                lost_segments: counters.lost_segments.get(),
                camera_dropped_events: counters.camera_dropped_events.get(),
                clock_faults: counters.clock_faults.get(),
                dropped_results: self.results.as_ref().map_or(0, |log| log.dropped()),
                client_missed_steps: self.hub.missed_steps.get(),
                disconnects: counters.disconnects.get(),
            },
            activity: board.activity.clone(),
            camera: board.camera(),
            recording,
            display: self.display.status(),
            setup_region: board.setup_region().map(region_to_proto),
            teaching: board.teaching(),
            clients: self.hub.clients(),
            warnings,
        }
    }

    fn totals(&self) -> Totals {
        let counters = &self.link.counters;
        Totals {
            events: counters.events.get(),
            bytes: counters.bytes.get(),
            edges: counters.edges.get(),
            steps: counters.steps.get(),
            segments: counters.segments.get(),
            drifted_segments: counters.drifted_segments.get(),
            doubtful_segments: counters.doubtful_segments.get(),
            swaps: counters.swaps.get(),
            resets: counters.resets.get(),
        }
    }

    /// Samples the counters, sends the status to its clients, and logs each warning when it is new.
    pub fn tick(&self) -> Status {
        lock(&self.board).trends.sample(self.totals(), &self.link.counters);
        let status = self.status();
        let notes: Vec<_> = status.source.error.iter().chain(&status.warnings).cloned().collect();
        let logged = std::mem::replace(&mut lock(&self.board).logged, notes.clone());
        for note in notes.iter().filter(|note| !logged.contains(note)) {
            tracing::warn!("{note}");
        }
        if self.hub.watched(Topic::Status) {
            self.hub.push(&Message::Status(Box::new(status.clone())));
            self.hub.flush();
        }
        status
    }

    /// The longest that a thread of the pipeline has gone without moving.
    pub fn stalled_for(&self) -> Duration {
        // A recording may end, and a restart would not wake a silent pipe.
        let threads = if matches!(self.kind, SourceKind::File | SourceKind::Pipe) { 2 } else { 3 };
        let beats = lock(&self.board).trends.beats;
        beats[..threads]
            .iter()
            .map(|change| change.at.unwrap_or(self.started).elapsed())
            .max()
            .unwrap_or_default()
    }

    /// Why the daemon cannot do its job, if it cannot.
    pub fn health(&self) -> Result<(), String> {
        if self.stalled_for() > STUCK {
            return Err("a thread of the pipeline is stuck; restart the daemon".into());
        }
        let error = lock(&self.board).error.clone();
        error.or_else(|| self.stall()).map_or(Ok(()), Err)
    }

    /// Says so if a file or pipe has stalled. A silent camera fails by itself, and is opened again.
    fn stall(&self) -> Option<String> {
        lock(&self.waiting_since).filter(|since| since.elapsed() > STUCK)?;
        let suspect =
            if self.kind == SourceKind::Pipe { "the program that writes to it" } else { "its disk" };
        Some(format!("the source has sent nothing for over {} s; check {suspect}", STUCK.as_secs()))
    }
}

fn describe(weights: &Weights, engine: &str) -> proto::Model {
    let card = weights.model.card();
    proto::Model {
        id: weights.model.id().into(),
        network: card.network.name().into(),
        engine: engine.into(),
        parameters: weights.model.parameters(),
        sensor: size_to_proto(card.recipe.sensor),
        region: region_to_proto(card.recipe.region),
        grid: size_to_proto(card.recipe.grid),
        delay_us: card.recipe.delay_us,
        bin_us: card.recipe.bin_us,
        steps: card.steps,
        tile_size: card.tile.size,
        grey_levels: card.tile.grey_levels,
        tile_span: card.tile_span,
        simulated: card.origin.simulated,
        camera: card.origin.camera.clone(),
        biases: card.origin.biases.clone(),
        medium: card.origin.medium.clone(),
    }
}

fn size_to_proto(Size { width, height }: Size) -> proto::Size {
    proto::Size { width, height }
}

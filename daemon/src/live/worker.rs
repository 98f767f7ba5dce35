//! The inference thread. On the spike engine it does not allocate, free, lock or log.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use goldeye_events::{Binner, Counters, Pipeline, Trigger};
use goldeye_lab::wall_clock::ClockWatch;
use goldeye_model::Runner;
use goldeye_model::inference::{Inference, Observer, SegmentResult, StepResult};

use super::link::{Action, Command, Link, Outcome, Reply, Report, Retired, Tile};
use super::ring::Block;

/// When a source that never waits may have steps left out.
#[derive(Clone, Copy)]
pub struct SkipRule {
    pub max_lag: Duration,
    /// Sensor seconds in a wall second.
    pub speed: f64,
}

pub struct Worker {
    link: Arc<Link>,
    /// There is none until a stream says how large its sensor is.
    pipeline: Option<Box<Pipeline>>,
    inference: Inference<Reporter>,
    published: Counters,
}

struct Reporter {
    link: Arc<Link>,
    skip: Option<SkipRule>,
    bin_us: u32,
    /// When the block in hand arrived.
    arrived: Instant,
    clock: ClockWatch,
    step_started: Instant,
    usual_step: Duration,
    waiting_swap: Option<Reply>,
    edges: u64,
}

impl SkipRule {
    /// A network that takes under a quarter of a bin's time is not what holds the pipeline up, and
    /// leaving its steps out would damage segments for nothing.
    fn skips(self, lag: Duration, step: Duration, bin_us: u32) -> bool {
        lag > self.max_lag && 4e6 * step.as_secs_f64() * self.speed > f64::from(bin_us)
    }
}

impl Worker {
    pub fn new(link: Arc<Link>, skip: Option<SkipRule>) -> Self {
        let now = Instant::now();
        let reporter = Reporter {
            link: link.clone(),
            skip,
            bin_us: 0,
            arrived: now,
            clock: ClockWatch::default(),
            step_started: now,
            usual_step: Duration::ZERO,
            waiting_swap: None,
            edges: 0,
        };
        Self {
            link,
            pipeline: None,
            inference: Inference::new(None, reporter),
            published: Counters::default(),
        }
    }

    pub fn run(mut self) {
        loop {
            if !self.work() {
                self.link.counters.lag_us.set(0);
                self.link.ring.consumer.wait();
            }
        }
    }

    /// Takes one command and one block. Says whether there was either.
    pub fn work(&mut self) -> bool {
        self.link.counters.inference_beats.add(1);
        let obeyed = self.link.commands.pop().map(|command| self.obey(command)).is_some();
        let Some(block) = self.link.ring.pop() else { return obeyed };
        let start = Instant::now();
        self.link.counters.lag_us.set((start - block.arrived).as_micros() as u64);
        self.decode(&block);
        self.link.counters.busy_ns.add(start.elapsed().as_nanos() as u64);
        self.link.ring.recycle(block);
        true
    }

    fn decode(&mut self, block: &Block) {
        let Some(pipeline) = &mut self.pipeline else { return };
        self.inference.observer.arrived = block.arrived;
        self.inference.observer.bin_us = pipeline.recipe().bin_us;
        pipeline.skip(&block.gap, &mut self.inference);
        pipeline.feed(&block.bytes, &mut self.inference);
        if let Some(t_us) = pipeline.time_us() {
            self.inference.observer.clock.observe(t_us, block.arrived);
        }
        self.publish_counters();
    }

    fn obey(&mut self, Command { action, reply }: Command) {
        let inference = &mut self.inference;
        let mut outcome = Outcome::default();
        inference.observer.arrived = Instant::now();
        match (action, &mut self.pipeline) {
            (Action::Install(pipeline, runner), slot) => {
                outcome._retired._pipeline = slot.replace(pipeline);
                outcome._retired._runner = inference.replace_runner(runner);
                self.published = Counters::default();
            }
            (Action::Restart(stream), Some(pipeline)) => {
                outcome.refused = pipeline.restart(stream, inference).is_err();
            }
            (Action::Finish { last }, Some(pipeline)) => {
                pipeline.finish(inference);
                inference.observer.clock = ClockWatch::default();
                if last {
                    self.link.report(Report::End);
                }
            }
            (Action::Swap(binner, runner), Some(pipeline)) => {
                inference.staged = Some(runner);
                inference.observer.waiting_swap = Some(reply);
                if let Err(binner) = pipeline.swap(binner, inference) {
                    refuse_swap(inference, binner);
                }
                return;
            }
            (Action::CancelSwap, Some(pipeline)) => {
                if let Some(binner) = pipeline.cancel_swap() {
                    refuse_swap(inference, binner);
                }
            }
            (Action::Reset, _) => outcome.segment = inference.reset(),
            (Action::Survey(survey), Some(pipeline)) => {
                outcome.survey = pipeline.replace_survey(survey);
                outcome.t_us = pipeline.time_us();
            }
            (_, None) => outcome.refused = true,
        }
        self.publish_counters();
        self.link.report(Report::Answer(reply, outcome));
    }

    fn publish_counters(&mut self) {
        if let Err(error) = self.inference.check() {
            self.link.report(Report::Failed(error));
        }
        let Some(pipeline) = &self.pipeline else { return };
        let now = pipeline.counters();
        let shared = &self.link.counters;
        let before = std::mem::replace(&mut self.published, now);
        let gain = |count: fn(&Counters) -> u64| count(&now).saturating_sub(count(&before));
        shared.events.add(gain(|counters| counters.events));
        shared.edges.add(gain(|counters| counters.edges));
        shared.other_channel_edges.add(gain(|counters| counters.other_channel_edges));
        shared.lost_segments.add(gain(|counters| counters.lost_segments));
        shared.camera_dropped_events.add(gain(|counters| counters.defects.dropped_events));
        shared.trigger_faults.add(gain(|counters| counters.trigger_faults.total()));
        shared
            .clock_faults
            .add(gain(|counters| counters.defects.time_jumps + counters.defects.time_reversals));
        if let Some(t_us) = pipeline.time_us() {
            shared.next_us.set(t_us + 1);
        }
    }
}

fn refuse_swap(inference: &mut Inference<Reporter>, binner: Box<Binner>) {
    let _retired = Retired { _binner: Some(binner), _runner: inference.staged.take(), _pipeline: None };
    inference.observer.answer_swap(Outcome { refused: true, _retired, ..Outcome::default() });
}

impl Reporter {
    fn answer_swap(&mut self, outcome: Outcome) {
        if let Some(reply) = self.waiting_swap.take() {
            self.link.report(Report::Answer(reply, outcome));
        }
    }
}

fn tile(image: &[f32]) -> Tile {
    image.try_into().expect("no image is larger than a tile can be")
}

impl Observer for Reporter {
    fn may_step(&mut self) -> bool {
        self.link.counters.inference_beats.add(1);
        self.step_started = Instant::now();
        let lag = self.step_started - self.arrived;
        let skipped = self.skip.is_some_and(|rule| rule.skips(lag, self.usual_step, self.bin_us));
        self.link.counters.skipped_steps.add(skipped.into());
        !skipped
    }

    fn step(&mut self, result: &StepResult, runner: &mut Runner) {
        let image = tile(runner.image());
        let took = self.step_started.elapsed();
        // One step that was interrupted for long must not make a fast network look slow.
        let typical = took.min(2 * self.usual_step + Duration::from_millis(4));
        self.usual_step = (3 * self.usual_step + typical) / 4;
        self.link.report(Report::Step {
            result: *result,
            image,
            arrived: self.arrived,
            took,
            clock: self.clock,
        });
    }

    fn segment(&mut self, result: &SegmentResult, mut runner: Option<&mut Runner>) {
        if let Some(image) = runner.as_mut().and_then(|runner| runner.measured_image()) {
            self.link.report(Report::MeasuredImage(tile(image)));
        }
        self.link.report(Report::Segment(*result, runner.map(|runner| tile(runner.segment_image()))));
    }

    fn edge(&mut self, trigger: Trigger) {
        if self.link.edges_watched.load(Relaxed) {
            self.link.report(Report::Edge(trigger, self.edges));
        }
        self.edges += 1;
    }

    fn swapped(&mut self, binner: Box<Binner>, runner: Option<Runner>, first_segment: u64) {
        let _retired = Retired { _binner: Some(binner), _runner: runner, _pipeline: None };
        self.answer_swap(Outcome { segment: Some(first_segment), _retired, ..Outcome::default() });
    }
}

#[cfg(test)]
mod tests {
    use goldeye_events::{Encoding, Event, Evt2Writer, Recipe, Size, Stream, Survey};
    use goldeye_model::{Card, Engine, Model, Network, Origin};

    use super::super::ring::Producer;
    use super::*;

    const SENSOR: Size = Size { width: 32, height: 32 };

    fn rig(seed: u64) -> (Recipe, Runner) {
        let recipe = Recipe { grid: SENSOR, ..Recipe::whole(SENSOR) };
        let card = Card::new(Network::preset("pursuit").unwrap(), recipe.clone(), 2, 0.5, Origin::default());
        (recipe, Runner::new(&Model::untrained(card, seed).unwrap(), Engine::Spike, 1).unwrap())
    }

    /// A segment of two bins is three pieces: its opening edge, an event, and its closing edge.
    fn piece(index: u64) -> Vec<u8> {
        let mut bytes = Vec::new();
        let mut writer = Evt2Writer::new();
        let t_us = index * 10_000;
        match index % 3 {
            1 => writer.event(&mut bytes, Event { t_us, x: 3, y: 4, on: true }),
            phase => writer.trigger(&mut bytes, Trigger { t_us, channel: 0, rising: phase == 0 }),
        }
        bytes
    }

    struct Rig {
        link: Arc<Link>,
        producer: Producer,
        worker: Worker,
    }

    impl Rig {
        fn new() -> Self {
            let link = Arc::new(Link::new(false));
            let stream = Stream::new(Encoding::Evt2, SENSOR);
            let (recipe, runner) = rig(1);
            let mut producer = Producer::new(link.ring.clone());
            let worker = Worker::new(link.clone(), None);
            producer.start(stream);
            link.send(Action::Install(Box::new(Pipeline::new(stream, &recipe).unwrap()), Some(runner)), None);
            Self { link, producer, worker }
        }

        /// Works until idle, and fails if that ever touches the heap.
        fn work(&mut self) -> Vec<Report> {
            let mut reports = Vec::new();
            let mut busy = true;
            while busy {
                let heap = allocation_counter::measure(|| busy = self.worker.work());
                assert_eq!((heap.count_total, heap.count_current), (0, 0));
                reports.extend(std::iter::from_fn(|| self.link.reports.pop()));
            }
            reports
        }
    }

    #[test]
    fn a_swap_waits_for_the_close_and_nothing_is_allocated_or_freed() {
        let mut test = Rig::new();
        let (recipe, runner) = rig(2);
        test.link.send(Action::Survey(Some(Survey::new(SENSOR, 1000, 10))), None);
        test.work();
        test.producer.send(&[piece(0), piece(1)].concat());
        test.work();
        test.link.send(Action::Swap(Binner::new(&recipe).unwrap(), rig(3).1), None);
        test.link.send(Action::CancelSwap, None);
        test.link.send(Action::Swap(Binner::new(&recipe).unwrap(), runner), None);
        test.link.send(Action::Reset, None);
        let mut reports = test.work();
        test.producer.send(&(2..6).flat_map(piece).collect::<Vec<_>>());
        reports.extend(test.work());
        let describe = |report: &Report| match report {
            Report::Step { result, .. } => format!("step of {}", result.segment),
            Report::Segment(result, _) => format!("close, damaged {}", result.damaged()),
            Report::Answer(_, outcome) if outcome.refused => "refused".into(),
            Report::Answer(_, outcome) => format!("done at {:?}", outcome.segment),
            _ => "other".into(),
        };
        let expected = "refused; done at None; done at Some(0); step of 0; close, damaged true; \
                        done at Some(1); step of 1; step of 1; close, damaged false";
        assert_eq!(reports.iter().map(describe).collect::<Vec<_>>().join("; "), expected);
    }

    #[test]
    fn segments_in_a_gap_keep_their_numbers_and_are_marked() {
        let mut test = Rig::new();
        test.work();
        // The ring takes 1024 pieces, so the gap starts inside segment 341.
        let shed: u64 = (0..1032).map(|index| test.producer.send(&piece(index)).events).sum();
        let mut reports = test.work();
        test.producer.send(&(1032..1035).flat_map(piece).collect::<Vec<_>>());
        reports.extend(test.work());
        let segments = reports.iter().filter_map(|report| match report {
            Report::Segment(SegmentResult { segment, tally, .. }, _) => {
                Some((segment.index, tally.steps, segment.damage.shed))
            }
            _ => None,
        });
        assert!(segments.eq((0..345).map(|index| (index, 2, (341..344).contains(&index)))));
        assert_eq!((shed, test.link.counters.events.get(), test.link.counters.edges.get()), (3, 342, 690));
    }

    #[test]
    fn steps_are_skipped_only_past_the_lag_and_only_for_a_slow_network() {
        let ms = Duration::from_millis;
        let rule = SkipRule { max_lag: ms(250), speed: 1.0 };
        assert!(rule.skips(ms(251), ms(12), 10_000));
        assert!(!rule.skips(ms(250), ms(12), 10_000));
        assert!(!rule.skips(ms(900), ms(1), 10_000));
        assert!(SkipRule { speed: 10.0, ..rule }.skips(ms(900), ms(1), 10_000));
    }
}

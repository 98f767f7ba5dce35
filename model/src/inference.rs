//! Steps a network on a pipeline's bins. `serve` and `infer` differ only in their [`Observer`].

use goldeye_events::{Bin, Binner, Segment, Sink, Trigger};

use crate::drift::Drift;
use crate::error::ModelError;
use crate::runner::{Estimate, Runner};
use crate::trust::Trust;

/// Firing rates are kept for this many layers.
const MAX_LAYERS: usize = 96;

/// Why a segment has no step, and what to do about it.
pub const TOO_SHORT: &str = "shorter than the model's delay and half a bin; if the trigger is a short pulse, \
                             use --segments pulse:US or pulses:N, or try --trigger-edge falling";

/// Receives the results. In `serve` it runs on the inference thread, so they own no memory.
pub trait Observer {
    /// Asked before each step. A step that is refused is counted, and damages its segment.
    fn may_step(&mut self) -> bool {
        true
    }

    /// The counts that the network is about to step on.
    fn bin(&mut self, _counts: &[u32]) {}

    fn step(&mut self, step: &StepResult, runner: &mut Runner);

    /// `runner` is there if a step ran, and so holds the segment's image.
    fn segment(&mut self, segment: &SegmentResult, runner: Option<&mut Runner>);

    fn edge(&mut self, _trigger: Trigger) {}

    /// The staged model has taken over from the one given back here.
    fn swapped(&mut self, _binner: Box<Binner>, _runner: Option<Runner>, _first_segment: u64) {}
}

#[derive(Clone, Copy)]
pub struct StepResult {
    pub segment: u64,
    pub start_us: u64,
    pub step: u32,
    pub t_us: u64,
    pub estimate: Estimate,
    pub damaged: bool,
}

#[derive(Clone, Copy)]
pub struct SegmentResult {
    pub segment: Segment,
    pub tally: Tally,
    pub drift: Option<Drift>,
    pub trust: Option<Trust>,
}

/// What the network did in a segment, summed over its steps.
#[derive(Clone, Copy)]
pub struct Tally {
    pub steps: u32,
    pub skipped_steps: u32,
    pub reset: bool,
    /// At any step.
    pub present: bool,
    pub accumulates: u64,
    pub multiply_accumulates: u64,
    pub energy_j: f64,
    pub rates: [f32; MAX_LAYERS],
}

/// The pipeline's sink: resets the network at each opening edge and steps it on each bin.
pub struct Inference<O> {
    pub observer: O,
    /// Without one there are segments but no steps.
    runner: Option<Runner>,
    /// Takes over when the pipeline says that it has swapped its recipe.
    pub staged: Option<Runner>,
    /// The number and start of the open segment.
    open: Option<(u64, u64)>,
    next_segment: u64,
    tally: Tally,
    error: Option<ModelError>,
}

impl Tally {
    const ZERO: Self = Self {
        steps: 0,
        skipped_steps: 0,
        reset: false,
        present: false,
        accumulates: 0,
        multiply_accumulates: 0,
        energy_j: 0.0,
        rates: [0.0; MAX_LAYERS],
    };

    fn add(&mut self, runner: &mut Runner) {
        let activity = runner.activity();
        self.steps = self.steps.saturating_add(1);
        self.accumulates += activity.accumulates;
        self.multiply_accumulates += activity.multiply_accumulates;
        self.energy_j += activity.energy_j();
        for (sum, layer) in self.rates.iter_mut().zip(&activity.layers) {
            *sum += layer.rate;
        }
    }

    fn damaged(&self) -> bool {
        self.reset || self.skipped_steps > 0
    }
}

impl SegmentResult {
    pub fn damaged(&self) -> bool {
        self.segment.damage.any() || self.tally.damaged()
    }
}

impl<O: Observer> Inference<O> {
    pub fn new(runner: Option<Runner>, observer: O) -> Self {
        Self { observer, runner, staged: None, open: None, next_segment: 0, tally: Tally::ZERO, error: None }
    }

    /// Clears the network's state. Gives the number of the open segment, which that damages.
    pub fn reset(&mut self) -> Option<u64> {
        self.runner.as_mut()?.reset();
        self.tally.reset = true;
        self.open.map(|(segment, _)| segment)
    }

    fn begin(&mut self, t_us: u64) {
        self.open = Some((self.next_segment, t_us));
        self.next_segment += 1;
        self.tally = Tally::ZERO;
    }

    /// Goes with a new pipeline. Segment numbers go on.
    pub fn replace_runner(&mut self, runner: Option<Runner>) -> Option<Runner> {
        std::mem::replace(&mut self.runner, runner)
    }

    /// The first step that failed since the last call.
    pub fn check(&mut self) -> Result<(), ModelError> {
        self.error.take().map_or(Ok(()), Err)
    }
}

impl<O: Observer> Sink for Inference<O> {
    fn open(&mut self, _: u64, t_us: u64) {
        self.runner.iter_mut().for_each(Runner::reset);
        self.begin(t_us);
    }

    fn run_on(&mut self, _: u64, t_us: u64) {
        self.runner.iter_mut().for_each(Runner::run_on);
        self.begin(t_us);
    }

    fn bin(&mut self, bin: &Bin<'_>) {
        let (Some(runner), Some((segment, start_us)), None) = (&mut self.runner, self.open, &self.error)
        else {
            return;
        };
        if !self.observer.may_step() {
            self.tally.skipped_steps = self.tally.skipped_steps.saturating_add(1);
            return;
        }
        self.observer.bin(bin.counts);
        match runner.step(bin.counts) {
            Ok(estimate) => {
                self.tally.add(runner);
                self.tally.present |= estimate.present;
                let damaged = bin.damage.any() || self.tally.damaged();
                let step = u32::try_from(bin.step).unwrap_or(u32::MAX);
                self.observer
                    .step(&StepResult { segment, start_us, step, t_us: bin.t_us, estimate, damaged }, runner);
            }
            Err(error) => self.error = Some(error),
        }
    }

    fn close(&mut self, segment: &Segment) {
        let Some((index, _)) = self.open.take() else { return };
        let mut runner = self.runner.as_mut().filter(|_| self.tally.steps > 0);
        // A segment that lost events or steps is unlike the training data whatever the medium.
        let whole =
            !(segment.damage.shed || segment.damage.lost || segment.damage.trigger || self.tally.damaged());
        let drift = runner.as_mut().filter(|_| whole).and_then(|runner| runner.end_segment());
        let trust = runner.as_mut().and_then(|runner| runner.judge_image());
        let result =
            SegmentResult { segment: Segment { index, ..*segment }, tally: self.tally, drift, trust };
        self.observer.segment(&result, runner);
    }

    fn swapped(&mut self, binner: Box<Binner>) {
        let runner = std::mem::replace(&mut self.runner, self.staged.take());
        self.observer.swapped(binner, runner, self.next_segment);
    }

    fn edge(&mut self, trigger: Trigger) {
        self.observer.edge(trigger);
    }
}

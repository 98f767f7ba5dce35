//! Results as they are published: with their model, and with how far they can be trusted.

use goldeye_events::Calibration;
use goldeye_model::inference::{SegmentResult, StepResult};
use goldeye_model::{Estimate, Model};
use goldeye_proto as proto;

use crate::wall_clock::{ClockLog, WallTime};

/// What a drift score above 1 means, and what to do about it.
pub const DRIFTED: &str = "the medium or camera is unlike the model's training data, so its images may be wrong; \
                           restore the bench, or record and train again";

/// What a doubtful image is.
pub const DOUBTFUL: &str =
    "the light does not bear them out, so their detail may come from the model's memory";

/// What every output says about where its numbers come from.
#[derive(Clone, Debug, Default)]
pub struct Provenance {
    /// The hash of the weights, if a model runs.
    pub model: Option<String>,
    pub simulated: bool,
    /// Simulated weights on data that is not known to be simulated.
    pub unvalidated: bool,
    pub calibration: Option<Calibration>,
    /// When the recording was made, if that was noted.
    pub clock: Option<ClockLog>,
}

impl Provenance {
    pub const UNVALIDATED: &str =
        "unvalidated: the weights were trained on a simulation, and this data is not known to be simulated";

    pub fn new(model: Option<&Model>, simulated: bool) -> Self {
        let unvalidated = model.is_some_and(|model| model.card().origin.simulated) && !simulated;
        // The millimetres of a simulated bench say nothing about a real one.
        let calibration = model.filter(|_| !unvalidated).and_then(|model| model.card().recipe.calibration);
        Self { model: model.map(|model| model.id().into()), simulated, unvalidated, calibration, clock: None }
    }

    pub fn step(&self, result: &StepResult) -> proto::Step {
        self.step_at(result, self.clock.as_ref().and_then(|clock| clock.wall_time(result.t_us)))
    }

    /// A step whose bin ended at this `time`.
    pub fn step_at(&self, result: &StepResult, time: Option<WallTime>) -> proto::Step {
        let StepResult { segment, step, t_us, estimate: Estimate { x, y, present }, damaged, .. } = *result;
        let model = self.model.clone().unwrap_or_default();
        let unvalidated = self.unvalidated;
        let in_mm = self.calibration.map(|calibration| calibration.to_mm([x, y]));
        let [x_mm, y_mm] = [0, 1].map(|axis| in_mm.map(|place| place[axis] as f32));
        proto::Step {
            segment,
            step,
            t_us,
            unix_time_s: time.map(|time| time.unix_time_s),
            unix_time_error_s: time.map(|time| time.error_s),
            x,
            y,
            x_mm,
            y_mm,
            present,
            damaged,
            unvalidated,
            model,
            truth: None,
        }
    }

    pub fn segment(&self, result: &SegmentResult) -> proto::Segment {
        let SegmentResult { segment, tally, drift, trust } = result;
        let reasons = [
            (segment.damage.shed, proto::Damage::Shed),
            (segment.damage.lost, proto::Damage::Lost),
            (tally.skipped_steps > 0, proto::Damage::Skipped),
            (tally.reset, proto::Damage::Reset),
            (segment.damage.clock, proto::Damage::Clock),
            (segment.damage.trigger, proto::Damage::Trigger),
            (segment.damage.cut, proto::Damage::Cut),
        ];
        proto::Segment {
            segment: segment.index,
            marker: segment.marker,
            start_us: segment.start_us,
            end_us: segment.end_us,
            steps: tally.steps,
            skipped_steps: tally.skipped_steps,
            events: segment.events,
            energy_j: tally.energy_j,
            present: tally.present,
            drift: drift.map(|drift| drift.score),
            drifted: drift.is_some_and(|drift| drift.drifted),
            expected_iou: trust.map(|trust| trust.expected_iou),
            doubtful: trust.is_some_and(|trust| trust.doubtful),
            damaged: result.damaged(),
            damage: reasons.into_iter().filter_map(|(holds, reason)| holds.then_some(reason)).collect(),
            simulated: self.simulated,
            unvalidated: self.unvalidated,
            model: self.model.clone(),
            score: None,
        }
    }
}

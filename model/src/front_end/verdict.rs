//! What the front end says of its image: whether a target is there, and how unlike training's it is.

use serde::{Deserialize, Serialize};

use super::free_run::Base;
use super::{FrontEnd, drift_statistics};
use crate::drift::Anomaly;
use crate::net::COURSE;

/// A segment may be this many steps longer than training's, and still have the same course.
const LATE_STEPS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct VerdictTuning {
    /// Below this share of the presence contrast, the scene is dark.
    pub dark: f32,
    /// An image with this anomaly score is not of a target at all. The drift alarm is at 1.
    pub no_target: f32,
    /// What different targets share raises the alarm at this share of the level for one.
    pub shared_alarm: f32,
}

impl VerdictTuning {
    pub(super) fn new(tracks: bool) -> Self {
        // Registration leaves a small bias on a non-ideal camera, so a moving target is allowed more.
        Self { dark: 0.125, no_target: 12.0, shared_alarm: if tracks { 0.7 } else { 0.4 } }
    }
}

impl FrontEnd {
    pub(super) fn is_dark(&self) -> bool {
        self.contrast <= self.tuning.verdict.dark * self.presence_contrast
    }

    pub(super) fn judge(&self) -> Option<Anomaly> {
        let reference = self.reference.as_ref()?;
        let features = self.features();
        let judged_as = |steps| reference.anomaly(features, steps, self.tuning.verdict.shared_alarm);
        let found = judged_as(self.registration.history.frames.len());
        let Some(drift) = &self.drift_statistics else { return Some(found) };
        let (length, course) = match self.steps.checked_sub(self.trained_steps) {
            // It may be the whole of a quicker fade, and not the start of a slow one.
            None => (found.length.min(judged_as(self.trained_steps).length), [0.0; COURSE]),
            Some(0) => (found.length, drift.course(self.course())),
            Some(..=LATE_STEPS) => (found.length, self.anomaly.course),
            Some(_) => (found.length, [0.0; COURSE]),
        };
        let (statistics, shape) = drift.read(&self.window, features);
        Some(Anomaly { length, statistics, course, shape, ..Anomaly::default() })
    }

    /// How the level of a still target has changed over the remembered steps.
    pub fn course(&self) -> [f32; COURSE] {
        drift_statistics::course(&self.registration.history, &self.registration.blob.data)
    }

    pub(super) fn is_searching(&self) -> bool {
        matches!(self.base, Base::Unknown(_))
    }

    /// Whether there is enough light, in the shape of the targets of training.
    pub fn present(&self) -> bool {
        let is_like =
            self.reference.as_ref().is_none_or(|reference| self.correlation >= reference.least_correlation);
        is_like
            && self.anomaly.length < self.tuning.verdict.no_target
            && self.contrast > self.presence_contrast
            && !self.is_searching()
    }

    /// How unlike training's the image is, if there is one.
    pub fn anomaly(&self) -> Option<Anomaly> {
        let is_settled =
            !self.is_searching() && (!self.was_searched || self.steps > self.tuning.free_run.settling_steps);
        let judges = self.reference.as_ref().is_some_and(|reference| reference.judges_drift);
        (judges && is_settled && !self.is_dark()).then_some(self.anomaly)
    }
}

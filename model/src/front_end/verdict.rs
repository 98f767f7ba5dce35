//! What the eye says of its image: whether a target is there, and how unlike training's it is.

use super::{Base, Eye, drift_statistics};
use crate::drift::Strangeness;
use crate::net::COURSE;

/// Below this share of the presence contrast, the scene is dark.
const DARK: f32 = 0.125;
/// An image this many times as strange as the drift alarm allows is not of a target at all.
const ALIEN: f32 = 12.0;
/// After a search, the blob takes this many steps to settle, and is no evidence of drift until then.
const SETTLING_STEPS: usize = 120;
/// A segment may be this many steps longer than training's, and still have the same course.
const LATE_STEPS: usize = 2;

impl Eye {
    pub(super) fn is_dark(&self) -> bool {
        self.contrast <= DARK * self.presence_contrast
    }

    pub(super) fn judge(&self) -> Option<Strangeness> {
        let (familiar, features) = (self.familiar.as_ref()?, self.features());
        let judged_as = |steps| familiar.strangeness(features, steps, self.moves);
        let found = judged_as(self.follower.history.frames.len());
        let Some(gauges) = &self.gauges else { return Some(found) };
        let (length, course) = match self.steps.checked_sub(self.trained_steps) {
            // It may be the whole of a quicker fade, and not the start of a slow one.
            None => (found.length.min(judged_as(self.trained_steps).length), [0.0; COURSE]),
            Some(0) => (found.length, gauges.course(self.course())),
            Some(..=LATE_STEPS) => (found.length, self.strangeness.course),
            Some(_) => (found.length, [0.0; COURSE]),
        };
        let (gauged, shape) = gauges.read(&self.window, features);
        Some(Strangeness { length, gauged, course, shape, ..Strangeness::default() })
    }

    /// How the level of a still target has changed over the remembered steps.
    pub fn course(&self) -> [f32; COURSE] {
        drift_statistics::course(&self.follower.history, &self.follower.blob.data)
    }

    fn is_searching(&self) -> bool {
        matches!(self.base, Base::Unknown { .. })
    }

    /// Whether there is enough light, in the shape of the targets of training.
    pub fn present(&self) -> bool {
        let is_like = self.familiar.as_ref().is_none_or(|familiar| self.likeness >= familiar.least_likeness);
        is_like
            && self.strangeness.length < ALIEN
            && self.contrast > self.presence_contrast
            && !self.is_searching()
    }

    /// How unlike training's the image is, if there is one.
    pub fn strangeness(&self) -> Option<Strangeness> {
        let is_settled = !self.is_searching() && (!self.was_searched || self.steps > SETTLING_STEPS);
        (self.is_familiar() && is_settled && !self.is_dark()).then_some(self.strangeness)
    }
}

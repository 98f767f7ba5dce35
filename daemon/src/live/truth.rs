//! What the virtual bench really showed, on its way to be compared with the results.

use std::collections::VecDeque;
use std::sync::Mutex;

use goldeye_events::{Recipe, Region};
use goldeye_optics::{Shown, Target};
use goldeye_proto::Point;

use crate::sync::lock;

/// More segments than fit between the capture thread and the publisher.
const MAX_TRUTHS: usize = 1024;

/// What a segment really shows.
pub struct Truth {
    pub target: Target,
    pub shown: Shown,
    pub region: Region,
    pub mm_per_pixel: f64,
}

/// The truths of segments that are on their way through the pipeline, oldest first.
#[derive(Default)]
pub struct Truths(Mutex<VecDeque<Truth>>);

impl Truth {
    /// Where the target is, across the recipe's region, in the bin that ends at `t_us`.
    pub fn position(&self, recipe: &Recipe, t_us: u64) -> Point {
        // A frame that has only just begun has made no events yet.
        let t_us = t_us.saturating_sub(self.shown.frame_us / 10);
        let [x, y] = self.shown.centre_at(t_us, self.region, recipe.region);
        Point { x, y }
    }

    pub fn distance_mm(&self, recipe: &Recipe, position: Point, x: f32, y: f32) -> f64 {
        let across = (x - position.x) * f32::from(recipe.region.width);
        let down = (y - position.y) * f32::from(recipe.region.height);
        f64::from(across.hypot(down)) * self.mm_per_pixel
    }
}

impl Truths {
    pub fn add(&self, truth: Truth) {
        let mut truths = lock(&self.0);
        if truths.len() == MAX_TRUTHS {
            truths.pop_front();
        }
        truths.push_back(truth);
    }

    /// The truth of the segment that opened at `start_us`. Earlier ones are forgotten.
    pub fn take(&self, start_us: u64, is_marked: bool) -> Option<Truth> {
        let mut truths = lock(&self.0);
        // Markers give the time of the first frame, and not exactly.
        let opened_then = |Shown { start_us: edge_us, first_frame_us, frame_us, .. }: &Shown| {
            *edge_us == start_us || (is_marked && first_frame_us.abs_diff(start_us) < frame_us / 2)
        };
        while truths
            .pop_front_if(|truth| truth.shown.start_us < start_us && !opened_then(&truth.shown))
            .is_some()
        {}
        truths.pop_front_if(|truth| opened_then(&truth.shown))
    }
}

#[cfg(test)]
mod tests {
    use goldeye_optics::{Bench, Settings, Targets};

    use super::*;

    #[test]
    fn the_truth_waits_for_the_first_frame_after_an_early_edge() {
        let settings = Settings { lead_us: 27_000, frames: 5, ..Settings::default() };
        let target = Targets::demo()[0].clone();
        let region = settings.region;
        let shown = Bench::new(&settings, 0, 0).unwrap().record(&target, &mut Vec::new()).clone();
        let recipe = Recipe { region, delay_us: 27_000, ..Recipe::whole(settings.sensor) };
        let truth = Truth { target, shown: shown.clone(), region, mm_per_pixel: 0.5 };
        for (steps, [x, y]) in (1..).zip(shown.centres) {
            let position = truth.position(&recipe, shown.start_us + 27_000 + steps * 10_000);
            assert!((position.x - x).hypot(position.y - y) < 1e-5, "after {steps} steps");
        }
    }
}

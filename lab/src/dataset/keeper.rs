//! Pairs each segment's bins with its label.

use goldeye_events::{Affine, Bin, Recipe, Segment, Sink};
use goldeye_model::MAX_STEPS;
use goldeye_optics::Targets;
use goldeye_train::TrainError;
use goldeye_train::data::Recorded;

use super::examine::Findings;
use super::labels::Labels;
use crate::packing;
use crate::timing::Clock;

/// Keeps each whole, labelled segment.
pub struct Keeper<'a> {
    labels: &'a Labels,
    targets: &'a Targets,
    findings: &'a Findings,
    recipe: &'a Recipe,
    /// From the labels' positions to the recipe's region.
    map: Affine,
    recorded: &'a mut Recorded,
    room: usize,
    counts: Vec<u16>,
    /// Each segment's number and steps.
    kept: Vec<(u64, usize)>,
    damaged: usize,
    outcome: Result<(), TrainError>,
}

impl<'a> Keeper<'a> {
    /// It adds up to `room` segments to `recorded`.
    pub fn new(
        (labels, targets): (&'a Labels, &'a Targets),
        findings: &'a Findings,
        labels_to_pixels: &Affine,
        recipe: &'a Recipe,
        recorded: &'a mut Recorded,
        room: usize,
    ) -> Self {
        let map = labels_to_pixels.then(&Affine::across(recipe.region));
        let counts = vec![];
        let kept = vec![];
        Self {
            labels,
            targets,
            findings,
            recipe,
            map,
            recorded,
            room,
            counts,
            kept,
            damaged: 0,
            outcome: Ok(()),
        }
    }

    pub fn wants_more(&self) -> bool {
        self.outcome.is_ok() && self.kept.len() < self.room
    }

    /// The number and the steps of each segment that was kept, and how many were damaged.
    pub fn finish(self) -> Result<(Vec<(u64, usize)>, usize), TrainError> {
        self.outcome.map(|()| (self.kept, self.damaged))
    }
}

impl Sink for Keeper<'_> {
    fn bin(&mut self, bin: &Bin<'_>) {
        if bin.step < MAX_STEPS.into() {
            packing::append(&mut self.counts, bin.counts);
        }
    }

    fn close(&mut self, segment: &Segment) {
        let number = self.findings.number(segment.index);
        let wanted = self.wants_more() && self.findings.agreement.strays.binary_search(&number).is_err();
        match self.labels.segments.get(&number).filter(|_| wanted) {
            Some(_) if segment.damage.any() => self.damaged += 1,
            Some(label) => {
                let mut steps = self.counts.len() / self.recipe.bin_len();
                let is_marked = self.findings.trigger.segments.is_marked();
                let bins = if is_marked { self.findings.rows } else { Clock::of(self.recipe) };
                let rows = self.findings.rows.frames_of(bins, label.centres.len()).take(steps);
                let place =
                    |row: usize| self.map.apply(label.centres[row].map(f64::from)).map(|at| at as f32);
                let centres: Vec<[f32; 2]> = rows.map(place).collect();
                if self.labels.has_positions {
                    steps = centres.len();
                }
                let counts = &self.counts[..steps * self.recipe.bin_len()];
                self.outcome = self.recorded.push(counts, &self.targets[label.target].to_f32(), &centres);
                self.kept.push((number, steps));
            }
            None => {}
        }
        self.counts.clear();
    }
}

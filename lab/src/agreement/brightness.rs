//! Whether the labels name the right targets: one with more lit pixels sends more light through the medium.
//!
//! A path says nothing of this, since a wrong list of targets leaves every position right.

use std::ops::Range;

use goldeye_numerics::quantile;
use goldeye_numerics::statistics::{Moments, correlation};

use goldeye_optics::TILE;

use super::{Evidence, Mismatch, SHIFTS, richest};
use crate::Label;
use crate::blob::Trace;

/// In standard deviations of a correlation that is there by chance. Many shifts and starts are tried.
const PROVES_SHIFT: f64 = 4.5;
const CONFIRMS: f64 = 3.0;
/// Stray light counts as this many lit pixels of a usual tile, which keeps the logarithm of a blank target finite.
const STRAY_PIXELS: f64 = 10.0;
/// The most that the light of a poor bench is taken to scatter, in the logarithm of the lit area. Without positions,
/// the target's unknown motion adds to it.
const SCATTER: f64 = 0.2;
const SCATTER_WITHOUT_POSITIONS: f64 = 0.4;
/// A source that drifts is taken out by the mean of this many segments on either side.
const NEIGHBOURS: usize = 10;
/// The bench's own correlation is that of its better blocks of this many segments.
const BLOCK: usize = 25;
/// Logarithms of the odds against the labels: the most that one segment adds, and what refutes a stretch of them, on top
/// of the logarithm of the number of places where it might start.
const MOST_LOG_ODDS: f64 = 2.5;
const REFUTING_LOG_ODDS: f64 = 9.0;
/// A stretch whose light follows its labels this well is never refused.
const RELATED: f64 = 0.35;

/// One labelled segment.
#[derive(Clone, Copy)]
struct Showing<'a> {
    trace: &'a Trace,
    target: usize,
    /// Grows about as the logarithm of the lit area.
    light: f64,
}

impl Evidence<'_> {
    /// Whether each segment's light grows with the area of its own target. Fails if, over some stretch, it grows with
    /// that of another, or with none.
    pub(super) fn weigh(&self, targets_move: bool) -> Result<bool, Mismatch> {
        let showings = self.showings(targets_move);
        // Paths that fit have proved the segments' numbers, so then the list of targets is the first suspect.
        if targets_move {
            self.check_indices(&showings)?;
        }
        for shift in SHIFTS {
            let other = |showing: &Showing| Some(self.label(showing.trace, shift)?.target);
            if let Some(first) = self.first_to_fit(&showings, other) {
                return Err(Mismatch::shifted(first.trace, shift));
            }
        }
        if !targets_move {
            self.check_indices(&showings)?;
        }

        let areas = detrended(showings.iter().map(|showing| self.log_area(showing.target)).collect());
        let lights = detrended(showings.iter().map(|showing| showing.light).collect());
        let has_positions = self.labels.values().any(|label| !label.centres.is_empty());
        let scatter = if has_positions { SCATTER } else { SCATTER_WITHOUT_POSITIONS };
        if let Some(stretch) = unrelated_stretch(&areas, &lights, scatter) {
            let segment = |index: usize| showings[index].trace.segment;
            return Err(Mismatch::OtherTargets {
                first: segment(stretch.start),
                last: segment(stretch.end - 1),
            });
        }
        Ok(significance(&areas, &lights) >= CONFIRMS)
    }

    fn log_area(&self, target: usize) -> f64 {
        let target = &self.targets[target];
        let usual_pixels = f64::from(target.area()) * (TILE as f64 / target.size() as f64).powi(2);
        (usual_pixels + STRAY_PIXELS).ln()
    }

    /// A still target's light is judged by its contrast. That of a moving one depends on its path, so it is judged by the
    /// mean level of its frames, less what the beam's profile adds where it went.
    fn showings(&self, targets_move: bool) -> Vec<Showing<'_>> {
        let labelled = || self.traces.iter().filter_map(|trace| Some((trace, self.label(trace, 0)?)));
        let profile = Profile::fit(labelled());
        let showings = labelled().map(|(trace, label)| {
            let light = match targets_move {
                true => frames(trace, label).map(|frame| profile.levelled(frame)).collect::<Moments>().mean(),
                false => (trace.contrast + 1e-3).ln(),
            };
            Showing { trace, target: label.target, light }
        });
        showings.collect()
    }

    /// A picture too many or too few among the targets shifts every later index, in whatever order they are shown.
    fn check_indices(&self, showings: &[Showing]) -> Result<(), Mismatch> {
        let mut by_index = showings.to_vec();
        by_index.sort_by_key(|showing| showing.target);
        // Each showing of a target would count as evidence of its own.
        by_index.dedup_by_key(|showing| showing.target);
        for shift in SHIFTS {
            let other = |showing: &Showing| {
                showing.target.checked_add_signed(shift as isize).filter(|&other| other < self.targets.len())
            };
            if let Some(Showing { target, .. }) = self.first_to_fit(&by_index, other) {
                return Err(Mismatch::TargetsShifted {
                    target,
                    fits: target.saturating_add_signed(shift as isize),
                });
            }
        }
        Ok(())
    }

    /// The first of a stretch whose light fits the `other` targets, and not its own.
    fn first_to_fit<'a>(
        &self,
        showings: &[Showing<'a>],
        other: impl Fn(&Showing) -> Option<usize>,
    ) -> Option<Showing<'a>> {
        let (showings, others): (Vec<Showing>, Vec<f64>) =
            showings.iter().filter_map(|showing| Some((*showing, self.log_area(other(showing)?)))).unzip();
        let others = standardised(&others);
        let owns = standardised(&showings.iter().map(|each| self.log_area(each.target)).collect::<Vec<_>>());
        let lights = standardised(&showings.iter().map(|each| each.light).collect::<Vec<_>>());
        let stretch = richest((0..lights.len()).map(|at| lights[at] * (others[at] - owns[at])));
        let fit = |areas: &[f64]| significance(&areas[stretch.clone()], &lights[stretch.clone()]);
        (fit(&others) >= PROVES_SHIFT && fit(&others) - fit(&owns) >= CONFIRMS)
            .then(|| showings[stretch.start])
    }
}

/// The terms `x`, `y` and `x^2 + y^2` of a label's position from the middle, and the mean level of that frame.
type Frame = ([f64; 3], f64);

fn frames<'a>(trace: &'a Trace, label: &'a Label) -> impl Iterator<Item = Frame> + Clone + 'a {
    label.centres.iter().zip(&trace.levels).map(|(centre, &level)| {
        let [x, y] = centre.map(|share| f64::from(share) - 0.5);
        ([x, y, x * x + y * y], level.into())
    })
}

/// What an uneven beam adds to the level, for each term of a position. That is exact for a Gaussian beam.
struct Profile([f64; 3]);

impl Profile {
    /// Least squares within each segment, where the target is the same whatever its label says.
    fn fit<'a>(segments: impl Iterator<Item = (&'a Trace, &'a Label)>) -> Self {
        const SWEEPS: usize = 100;
        let mut normal = [[0.0; 3]; 3];
        let mut right = [0.0; 3];
        for (trace, label) in segments {
            let frames = frames(trace, label);
            let means =
                [0, 1, 2].map(|term| frames.clone().map(|frame| frame.0[term]).collect::<Moments>().mean());
            for (terms, level) in frames {
                let centred = [0, 1, 2].map(|term| terms[term] - means[term]);
                for row in 0..3 {
                    right[row] += centred[row] * level;
                    normal[row].iter_mut().zip(centred).for_each(|(sum, term)| *sum += centred[row] * term);
                }
            }
        }
        // Gauss-Seidel, which leaves at 0 a term that never changes.
        let mut profile = Self([0.0; 3]);
        for row in (0..3).cycle().take(3 * SWEEPS) {
            profile.0[row] += profile.levelled((normal[row], right[row])) / (normal[row][row] + 1e-9);
        }
        profile
    }

    fn levelled(&self, (terms, level): Frame) -> f64 {
        level - terms.iter().zip(self.0).map(|(term, slope)| term * slope).sum::<f64>()
    }
}

/// The stretch in which the lights are far more likely to be unrelated to the areas than to follow them.
///
/// With both standardised, a right label has light ~ N(r * area, 1 - r^2) and a wrong one N(0, 1). The correlation r is what
/// the areas' spread gives at this `scatter`, or less if the bench shows less. Areas that are all alike prove nothing.
fn unrelated_stretch(areas: &[f64], lights: &[f64], scatter: f64) -> Option<Range<usize>> {
    let spread = areas.iter().copied().collect::<Moments>().standard_deviation()?;
    let mut r = spread / spread.hypot(scatter);
    if significance(areas, lights) >= CONFIRMS {
        let blocks = areas.chunks_exact(BLOCK).zip(lights.chunks_exact(BLOCK));
        let own = quantile(blocks.map(|(areas, lights)| correlation_of(areas, lights)), 0.75);
        r = own.map_or(r, |own| own.clamp(0.0, r));
    }
    let log_odds = |(area, light): (f64, f64)| {
        let variance = 1.0 - r * r;
        (((light - r * area).powi(2) / variance + variance.ln() - light * light) / 2.0).min(MOST_LOG_ODDS)
    };
    let odds: Vec<f64> = standardised(areas).into_iter().zip(standardised(lights)).map(log_odds).collect();
    let stretch = richest(odds.iter().copied());
    let is_refuted =
        odds[stretch.clone()].iter().sum::<f64>() > REFUTING_LOG_ODDS + (areas.len() as f64).ln();
    (is_refuted && correlation_of(&areas[stretch.clone()], &lights[stretch.clone()]) < RELATED)
        .then_some(stretch)
}

fn detrended(values: Vec<f64>) -> Vec<f64> {
    let local_mean = |at: usize| {
        let near = &values[at.saturating_sub(NEIGHBOURS)..values.len().min(at + NEIGHBOURS + 1)];
        near.iter().copied().collect::<Moments>().mean()
    };
    values.iter().enumerate().map(|(at, value)| value - local_mean(at)).collect()
}

/// With a mean of 0 and a variance of 1, or all 0 if they do not vary.
fn standardised(values: &[f64]) -> Vec<f64> {
    let moments: Moments = values.iter().copied().collect();
    let spread = moments.standard_deviation().unwrap_or(0.0).max(1e-9);
    values.iter().map(|value| (value - moments.mean()) / spread).collect()
}

fn correlation_of(a: &[f64], b: &[f64]) -> f64 {
    correlation(a.iter().copied().zip(b.iter().copied()))
}

/// Fisher's z of the correlation.
fn significance(a: &[f64], b: &[f64]) -> f64 {
    correlation_of(a, b).clamp(-0.95, 0.95).atanh() * (a.len().saturating_sub(3) as f64).sqrt()
}

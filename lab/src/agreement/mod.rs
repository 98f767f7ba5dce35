//! Whether the labels belong to the segments, judged by the events themselves.
//!
//! A moving blob must follow its own label's path, and not a neighbour's. And a target with more lit pixels
//! must give more light, which shows wrong or shifted targets over some dozens of segments.

mod brightness;

use std::collections::BTreeMap;
use std::ops::Range;

use goldeye_events::Affine;
use goldeye_numerics::quantile;
use goldeye_optics::Target;

use crate::Label;
use crate::blob::Trace;
use crate::placement::{Fit, Moments};

/// Labels that move less than this share of their field stand still.
const STILL: f64 = 0.01;
/// Shares of the blob's motion that its label explains.
const FOLLOWS: f64 = 0.8;
const STRAYS: f64 = 0.3;
/// A path of fewer frames can fit by chance.
const TELLING_FRAMES: f64 = 8.0;
const SHIFTS: [i64; 6] = [1, -1, 2, -2, 3, -3];

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Mismatch {
    #[error(
        "from segment {segment} on, the events fit the labels of other segments: {segment} fits those of {fits}"
    )]
    Shifted { segment: u64, fits: u64 },
    #[error("from segment {0} on, the blob does not move as the labels say")]
    Unrelated(u64),
    #[error(
        "from target {target} on, the light fits other targets of --targets: {target} fits that of {fits}"
    )]
    TargetsShifted { target: usize, fits: usize },
    #[error(
        "in segments {first} to {last}, the light does not grow with the lit area of the targets in --targets"
    )]
    OtherTargets { first: u64, last: u64 },
}

impl Mismatch {
    fn shifted(trace: &Trace, shift: i64) -> Self {
        Self::Shifted { segment: trace.segment, fits: trace.segment.saturating_add_signed(shift) }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Agreement {
    /// `None` without positions or without a blob.
    pub fit: Option<Fit>,
    /// Whether the events bear out the numbering. If not, they do not contradict it either.
    pub confirmed: bool,
    /// Single segments whose blob goes another way than their label.
    pub strays: Vec<u64>,
}

struct Evidence<'a> {
    traces: &'a [Trace],
    labels: &'a BTreeMap<u64, Label>,
    targets: &'a [Target],
}

/// By how many frames the blob follows its labels late, if that fits clearly better than on time. The first burst
/// may be a flash of the display, and without bursts the delay is a guess.
pub fn lag(traces: &[Trace], labels: &BTreeMap<u64, Label>) -> i64 {
    let unexplained = |lag: i64| {
        let path = |trace: &Trace| Some(pair(labels.get(&trace.segment)?, trace, lag));
        let all: Moments = traces.iter().filter_map(path).sum();
        if all.motion() >= STILL && all.count >= 4.0 * TELLING_FRAMES {
            1.0 - all.explained(&all.fit())
        } else {
            1.0
        }
    };
    let (least, lag) = SHIFTS
        .map(|lag| (unexplained(lag), lag))
        .into_iter()
        .fold((1.0, 0), |a, b| if b.0 < a.0 { b } else { a });
    if least <= 1.0 - FOLLOWS && least < unexplained(0) / 2.0 { lag } else { 0 }
}

/// A label's positions beside the blobs `lag` frames later.
fn pair(label: &Label, trace: &Trace, lag: i64) -> Moments {
    let pairs = label
        .centres
        .iter()
        .skip(lag.min(0).unsigned_abs() as usize)
        .zip(trace.blobs.iter().skip(lag.max(0) as usize));
    Moments::of(pairs.filter_map(|(centre, blob)| Some([centre.map(f64::from), (*blob)?])))
}

/// `side` is that of the active region, in pixels. Every label's target must be among `targets`.
pub fn check(
    traces: &[Trace],
    labels: &BTreeMap<u64, Label>,
    targets: &[Target],
    side: f64,
) -> Result<Agreement, Mismatch> {
    let evidence = Evidence { traces, labels, targets };
    let paths = evidence.paths(0);
    let all: Moments = paths.iter().map(|(_, moments)| *moments).sum();
    // Tiles are at most about as wide as the active region.
    let slack = side * (0.02 + 0.7 * evidence.off_centre() + 0.03 / (paths.len() as f64).sqrt());
    if all.motion() >= STILL {
        let (moments, strays) = evidence.follow(&paths)?;
        evidence.weigh(true)?;
        let followers = traces.iter().filter(|trace| strays.binary_search(&trace.segment).is_err());
        let arrivals = Moments::of(followers.filter_map(|trace| {
            Some([evidence.label(trace, 0)?.centres.first()?.map(f64::from), (*trace.blobs.first()?)?])
        }));
        return Ok(Agreement {
            fit: Some(Fit::new(moments, &arrivals, true, slack)),
            confirmed: true,
            strays,
        });
    }
    let confirmed = evidence.weigh(false)?;
    // Each target may stand still at a place of its own.
    let places = Moments::of(paths.iter().map(|(_, moments)| moments.means()));
    let moves = places.motion() >= 3.0 * STILL && paths.len() >= 6;
    if moves && places.explained(&places.fit()) < FOLLOWS {
        return Err(Mismatch::Unrelated(paths[0].0.segment));
    }
    let fit = (!paths.is_empty()).then_some(Fit::new(places, &places, moves, slack));
    Ok(Agreement { fit, confirmed: confirmed || moves, strays: vec![] })
}

impl Evidence<'_> {
    fn label(&self, trace: &Trace, shift: i64) -> Option<&Label> {
        self.labels.get(&trace.segment.checked_add_signed(shift)?)
    }

    /// A trace beside the label `shift` segments later.
    fn path(&self, trace: &Trace, shift: i64) -> Option<Moments> {
        Some(pair(self.label(trace, shift)?, trace, 0)).filter(|path| path.count > 0.0)
    }

    fn paths(&self, shift: i64) -> Vec<(&Trace, Moments)> {
        self.traces.iter().filter_map(|trace| Some((trace, self.path(trace, shift)?))).collect()
    }

    /// The moments of the segments that follow their labels, and the few that do not.
    fn follow(&self, paths: &[(&Trace, Moments)]) -> Result<(Moments, Vec<u64>), Mismatch> {
        let (quality, map) = best_stretch(paths);
        if quality < 0.5 {
            let fits = |paths: &[(&Trace, Moments)]| best_stretch(paths).0 >= FOLLOWS;
            let mut others = SHIFTS.into_iter().map(|shift| (shift, self.paths(shift)));
            return Err(match others.find(|(_, paths)| fits(paths)) {
                Some((shift, paths)) => Mismatch::shifted(paths[0].0, shift),
                None => Mismatch::Unrelated(paths[0].0.segment),
            });
        }
        // Only on a bench where the blob is followed closely does a segment or two that is not mean anything.
        let close = quantile(paths.iter().map(|(_, path)| path.explained(&map)), 0.75) > Some(0.95);
        let telling = TELLING_FRAMES * if close { 1.0 } else { 4.0 };
        let shifts = SHIFTS
            .into_iter()
            .filter_map(|shift| Some((self.shifted_from(paths, &map, shift, telling)?, shift)));
        if let Some((trace, shift)) = shifts.min_by_key(|(trace, _)| trace.segment) {
            return Err(Mismatch::shifted(trace, shift));
        }
        let strays = |path: &Moments| path.motion() >= STILL && path.explained(&map) < STRAYS;
        let mut followers = vec![];
        let mut left_out = vec![];
        for run in paths.chunk_by(|a, b| strays(&a.1) == strays(&b.1)) {
            let together: Moments = run.iter().map(|(_, path)| *path).sum();
            if !strays(&run[0].1) || together.count < telling {
                followers.push(together);
            } else if run.len() > if close { 2 } else { 8 } {
                return Err(Mismatch::Unrelated(run[0].0.segment));
            } else if close {
                left_out.extend(run.iter().map(|(trace, _)| trace.segment));
            }
        }
        Ok((followers.into_iter().sum(), left_out))
    }

    /// The first of a stretch of `telling` frames or more that follow the labels `shift` segments later, and not
    /// their own.
    fn shifted_from<'a>(
        &self,
        paths: &[(&'a Trace, Moments)],
        map: &Affine,
        shift: i64,
        telling: f64,
    ) -> Option<&'a Trace> {
        let pairs: Vec<_> =
            paths.iter().filter_map(|&(trace, own)| Some((trace, [own, self.path(trace, shift)?]))).collect();
        let gain =
            |[own, other]: &[Moments; 2]| other.explained(map).max(0.0) - own.explained(map).max(0.0) - 0.1;
        let stretch = &pairs[richest(pairs.iter().map(|(_, pair)| gain(pair)))];
        let [own, other]: [Moments; 2] = [0, 1].map(|side| stretch.iter().map(|(_, pair)| pair[side]).sum());
        (other.count >= telling && other.explained(map) >= FOLLOWS && own.explained(map) < STRAYS)
            .then(|| stretch[0].0)
    }

    /// How far the mean target's centre of mass lies from its tile's centre, in tiles.
    fn off_centre(&self) -> f64 {
        let shown = self.traces.iter().filter_map(|trace| {
            let target = &self.targets[self.label(trace, 0)?.target];
            Some(target.centre()?.map(|at| at / target.size() as f64 - 0.5))
        });
        let [centre, _] = Moments::of(shown.map(|centre| [centre; 2])).means();
        centre[0].hypot(centre[1])
    }
}

/// The best fit to a few segments in a row, and how much it explains. A shift elsewhere cannot spoil it.
fn best_stretch(paths: &[(&Trace, Moments)]) -> (f64, Affine) {
    const FRAMES: f64 = 32.0;
    let mut stretches = vec![];
    let mut open = Moments::default();
    for (_, path) in paths {
        open = [open, *path].into_iter().sum();
        if open.count >= FRAMES {
            stretches.push(std::mem::take(&mut open));
        }
    }
    if stretches.is_empty() {
        stretches.push(open);
    }
    let fits = stretches.iter().map(|stretch| (stretch.explained(&stretch.fit()), stretch.fit()));
    let (quality, rough) = fits.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or((0.0, Affine::IDENTITY));
    // The best of many short stretches may be luck, so the fit is made again to all that follow it.
    let followers = paths.iter().map(|(_, path)| *path).filter(|path| path.explained(&rough) >= 0.5);
    let followers: Moments = followers.sum();
    let all: f64 = paths.iter().map(|(_, path)| path.count).sum();
    if followers.count >= all / 4.0 {
        (followers.explained(&followers.fit()), followers.fit())
    } else if quality > 0.95 {
        (quality, rough)
    } else {
        (0.0, rough)
    }
}

/// The stretch with the largest sum, by Kadane's method. Empty if no gain is positive.
fn richest(gains: impl Iterator<Item = f64>) -> Range<usize> {
    let mut start = 0;
    let mut sum = 0.0;
    let mut best = (0.0, 0..0);
    for (at, gain) in gains.enumerate() {
        (start, sum) = if sum > 0.0 { (start, sum + gain) } else { (at, gain) };
        if sum > best.0 {
            best = (sum, start..at + 1);
        }
    }
    best.1
}

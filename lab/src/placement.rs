//! The map from the labels' positions to the camera's pixels.

use std::iter::Sum;

use goldeye_events::{Affine, Region};

/// A blob in an uneven beam moves a little less than its target, so these gains count as no change of scale.
const SAME_SCALE: [f64; 2] = [0.94, 1.04];
/// The relative error of a scale that rests on the paths alone.
const PATH_SCALE_ERROR: f64 = 0.25;
/// A turn or a shear that misplaces by less than this share of the motion counts as none: 3 degrees.
const SAME_TURN: f64 = 0.05;

/// Labels whose narrower spread is below this share of their wider one move along a line.
const LINE: f64 = 0.15;
/// The blob must then keep to a line too. One that roams the plane has about half of its motion along any.
const LINE_EXPLAINED: f64 = 0.75;
/// A display that is tilted by 60 degrees is squeezed by this much.
const MAX_SQUEEZE: f64 = 2.0;
/// The labels' field is at most this many times wider or narrower than the region.
const MAX_ZOOM: f64 = 10.0;

/// Why no optics would give a fitted map.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Implausible {
    #[error("the labels move along a line, which explains only {:.0}% of the blob's motion", 100.0 * .0)]
    Line(f64),
    #[error(
        "the blob follows the labels only if one direction is stretched {0:.1} times as much as the other"
    )]
    Squeezed(f64),
    #[error("the blob moves {0:.3} times as far across the region as the labels say")]
    Zoomed(f64),
}

type Matrix = [[f64; 2]; 2];

fn linear(map: &Affine) -> Matrix {
    map.0.map(|[a, b, _]| [a, b])
}

/// The larger eigenvalue of a symmetric matrix over the smaller, as the ratio of their roots.
fn elongation([[a, b], [_, d]]: Matrix) -> f64 {
    let gap = (a - d).hypot(2.0 * b);
    ((a + d + gap) / (a + d - gap).max(0.0)).sqrt()
}

/// The sums that a least-squares fit of blobs `b` to labels `l` needs, each about the mean of its own group.
#[derive(Clone, Copy, Debug, Default)]
pub struct Moments {
    pub count: f64,
    /// Of `l l'`, `b l'` and `b' b`.
    labels: Matrix,
    cross: Matrix,
    blobs: f64,
    /// Of `l` and of `b` themselves.
    totals: Matrix,
}

impl Moments {
    /// One group of `[label, blob]` pairs.
    pub fn of(pairs: impl Iterator<Item = Matrix> + Clone) -> Self {
        let mut sums = Self::default();
        for pair in pairs.clone() {
            sums.count += 1.0;
            each(|i, j| sums.totals[i][j] += pair[i][j]);
        }
        let means = sums.means();
        for pair in pairs {
            let [l, b] = [0, 1].map(|i| [pair[i][0] - means[i][0], pair[i][1] - means[i][1]]);
            each(|i, j| sums.labels[i][j] += l[i] * l[j]);
            each(|i, j| sums.cross[i][j] += b[i] * l[j]);
            sums.blobs += b[0] * b[0] + b[1] * b[1];
        }
        sums
    }

    /// The mean label and the mean blob.
    pub fn means(&self) -> Matrix {
        self.totals.map(|total| total.map(|sum| sum / self.count.max(1.0)))
    }

    /// How far the labels move about, as a root mean square.
    pub fn motion(&self) -> f64 {
        ((self.labels[0][0] + self.labels[1][1]) / self.count.max(1.0)).sqrt()
    }

    /// The best map. A direction in which no label moves maps to nothing.
    pub fn fit(&self) -> Affine {
        let [[xx, xy], [_, yy]] = self.labels;
        let ridge = 1e-6 * (xx + yy) + 1e-12;
        let xx = xx + ridge;
        let yy = yy + ridge;
        self.through_means(
            self.cross.map(|[p, q]| [p * yy - q * xy, q * xx - p * xy].map(|v| v / (xx * yy - xy * xy))),
        )
    }

    /// The map with this linear part that takes the mean label to the mean blob.
    fn through_means(&self, linear: Matrix) -> Affine {
        let [[x, y], blob] = self.means();
        Affine([0, 1].map(|axis| {
            let [a, b] = linear[axis];
            [a, b, blob[axis] - a * x - b * y]
        }))
    }

    /// The sum of `b' (A l)`.
    fn agreement(&self, a: Matrix) -> f64 {
        a.as_flattened().iter().zip(self.cross.as_flattened()).map(|(a, cross)| a * cross).sum()
    }

    /// The sum over the labels of `(A l)' (B l)`.
    fn product(&self, a: Matrix, b: Matrix) -> f64 {
        let mut sum = 0.0;
        each(|i, j| sum += self.labels[i][j] * (a[0][i] * b[0][j] + a[1][i] * b[1][j]));
        sum
    }

    fn squared_error(&self, map: &Affine) -> f64 {
        let a = linear(map);
        (self.blobs - 2.0 * self.agreement(a) + self.product(a, a)).max(0.0)
    }

    /// The share of the blob's motion that the mapped labels account for.
    pub fn explained(&self, map: &Affine) -> f64 {
        if self.blobs > 0.0 { 1.0 - self.squared_error(map) / self.blobs } else { 0.0 }
    }
}

fn each(mut visit: impl FnMut(usize, usize)) {
    [(0, 0), (0, 1), (1, 0), (1, 1)].into_iter().for_each(|(i, j)| visit(i, j));
}

impl Sum for Moments {
    fn sum<I: Iterator<Item = Self>>(groups: I) -> Self {
        groups.fold(Self::default(), |mut sum, group| {
            each(|i, j| {
                sum.labels[i][j] += group.labels[i][j];
                sum.cross[i][j] += group.cross[i][j];
                sum.totals[i][j] += group.totals[i][j];
            });
            Self { count: sum.count + group.count, blobs: sum.blobs + group.blobs, ..sum }
        })
    }
}

/// What the blobs say about the map.
#[derive(Clone, Copy, Debug)]
pub struct Fit {
    moments: Moments,
    /// From the labels' positions to sensor pixels.
    pub map: Affine,
    /// Whether the labels move. If not, only the place is known, and neither turn nor scale.
    pub moves: bool,
    /// The standard error of the map's scale, as a share of it.
    pub scale_error: f64,
    /// How far, in pixels, the mean blob may lie from the tile's centre, as targets are not centred in their tiles.
    slack: f64,
}

impl Fit {
    /// The `paths` give the mirroring and the turn, but not the scale: a pixel lags behind by up to its threshold
    /// and loses events while it is blind, so the blob's moves come out too short or too long. In a segment's first
    /// frame there is no such history, so the scale is that of the `arrivals`.
    pub fn new(paths: Moments, arrivals: &Moments, moves: bool, slack: f64) -> Self {
        let shape = linear(&paths.fit());
        let power = arrivals.product(shape, shape);
        let gain = arrivals.agreement(shape) / power;
        let unexplained = (arrivals.blobs - gain * gain * power).max(0.0);
        let error = (unexplained / (2.0 * arrivals.count - 3.0) / power).sqrt() / gain;
        let (gain, scale_error) =
            match arrivals.count >= 4.0 && (0.0..PATH_SCALE_ERROR / 2.0).contains(&error) {
                true => (gain, error),
                false => (1.0, PATH_SCALE_ERROR),
            };
        let map = paths.through_means(shape.map(|row| row.map(|value| gain * value)));
        Self { moments: paths, map, moves, scale_error, slack }
    }

    /// The same with a linear map of the pixels applied, about the mean blob.
    pub fn corrected(self, correction: &Affine) -> Self {
        Self { map: self.moments.through_means(linear(&self.map.then(correction))), ..self }
    }

    /// How many blobs it rests on.
    pub fn count(&self) -> u64 {
        self.moments.count as u64
    }

    /// The share of the blob's motion that the labels explain.
    pub fn explained(&self) -> f64 {
        self.moments.explained(&self.moments.fit())
    }

    /// The root mean square distance, in pixels, of the blobs from their paths.
    pub fn residual(&self) -> f64 {
        (self.moments.squared_error(&self.moments.fit()) / self.moments.count).sqrt()
    }

    /// Fails if the map is one that bends wrong labels onto the blob. Scores against those would flatter any tracker.
    pub fn check(&self, region: Region) -> Result<(), Implausible> {
        if !self.moves {
            return Ok(());
        }
        let map = linear(&self.map);
        if elongation(self.moments.labels) * LINE > 1.0 {
            if self.explained() < LINE_EXPLAINED {
                return Err(Implausible::Line(self.explained()));
            }
        } else {
            let squeeze =
                elongation([0, 1].map(|i| [0, 1].map(|j| map[0][i] * map[0][j] + map[1][i] * map[1][j])));
            if squeeze > MAX_SQUEEZE {
                return Err(Implausible::Squeezed(squeeze));
            }
        }
        let motion_pixels = (self.moments.product(map, map) / self.moments.count).sqrt();
        let zoom = motion_pixels / self.moments.motion() / f64::from(region.width.max(region.height));
        if (1.0 / MAX_ZOOM..=MAX_ZOOM).contains(&zoom) { Ok(()) } else { Err(Implausible::Zoomed(zoom)) }
    }

    /// Whether the blobs are where `map` puts the labels, with every tolerance `leeway` times as wide.
    pub fn agrees(&self, map: &Affine, leeway: f64) -> bool {
        let [label, blob] = self.moments.means();
        let moments = &self.moments;
        let [x, y] = map.apply(label);
        let ours = linear(&self.map);
        let theirs = linear(map);
        let power = moments.product(theirs, theirs);
        let gain = moments.product(ours, theirs) / power;
        let astray = (moments.product(ours, ours) / power / (gain * gain) - 1.0).max(0.0).sqrt();
        let [least, most] = SAME_SCALE.map(f64::ln);
        let doubt = 2.5 * self.scale_error;
        // The standard error of a turn, with the frames of a path counted as a third as many independent ones.
        let turn_error = ((1.0 / self.explained() - 1.0) * 3.0 / moments.count).sqrt();
        (x - blob[0]).hypot(y - blob[1]) <= leeway * self.slack
            && (!self.moves
                || ((leeway * least - doubt..=leeway * most + doubt).contains(&gain.ln())
                    && astray <= leeway * SAME_TURN + 2.0 * turn_error))
    }

    /// The first of the `known` maps, or else of the mirrorings and quarter turns of one of the `regions`, that
    /// agrees with the blobs. Those are exact. Failing that, the fit itself.
    pub fn settle(&self, known: &[Affine], regions: &[Region]) -> Affine {
        let symmetric =
            regions.iter().flat_map(|&region| symmetries().map(move |turn| turn.then(&Affine::onto(region))));
        let exact = known.iter().copied().chain(symmetric).find(|map| self.agrees(map, 1.0));
        exact.unwrap_or_else(|| match regions.first() {
            Some(&region) if !self.moves => {
                let [label, blob] = self.moments.means();
                let plain = Affine::onto(region);
                let [x, y] = plain.apply(label);
                plain.then(&Affine::scaling([1.0; 2], [blob[0] - x, blob[1] - y]))
            }
            _ => self.map,
        })
    }
}

/// The eight ways to lay the unit square on itself, the identity first.
fn symmetries() -> impl Iterator<Item = Affine> {
    (0..8).map(|way| {
        let turn = Affine::pose(way % 2 == 1, f64::from(way / 2) * 90.0, 1.0);
        let exact = Affine(turn.0.map(|row| row.map(f64::round)));
        Affine::centred(1.0).then(&exact).then(&Affine::scaling([1.0; 2], [0.5; 2]))
    })
}

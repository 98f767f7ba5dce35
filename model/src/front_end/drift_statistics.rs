//! Measures of the bench, for targets that stand still.
//!
//! The image alone is no guide: a fainter one looks like a thinner character, and a blurrier one like a wider.
//!
//! - **Blur.** Only some images are the blur of a target. A quadratic form in the strongest components, of the image
//!   scaled to unit power, tells how much more or less blurred than those it is.
//! - **Time course.** Counts are the light over the threshold, but a pixel's noise does not scale with the light. It makes
//!   the level creep on where the light rests, so the level's course over a segment tells the threshold.
//! - **Size.** That depends much on the target, and tells only a large change, under which the others go blind.

use goldeye_numerics::sum_by;

use super::history::History;
use super::reference::{Projection, deviation};
use crate::drift::SHAPE_COMPONENTS;
use crate::net::{COURSE, DriftSlots, MEASURES, SQUARED_MEASURES, Slot};

/// An odd target counts as no more than this many spreads from the usual one.
const MAX_SPREADS: f32 = 4.0;
/// The length of a rare deviation in all components, which `Anomaly` counts as 1.
const RARE_SPREADS: f32 = 8.0;
/// The course's points lie this many to the remembered frames. Its first quarter, which depends on where the pixels
/// started, is thus left out.
const POINTS_IN_ALL: usize = 18;

/// The logarithm of a window's size, then its components over that size.
pub type Measures = [f32; MEASURES];

/// `of_darkness` are the features of a window of zeros.
pub fn measures(window: &[f32], features: &[f32], of_darkness: &[f32]) -> Measures {
    let size = (sum_by(window, |level| level * level) / window.len() as f32).sqrt().max(f32::MIN_POSITIVE);
    let mut measures = [0.0; MEASURES];
    measures[0] = size.ln();
    for ((measure, feature), dark) in measures[1..].iter_mut().zip(features).zip(of_darkness) {
        *measure = (feature - dark) / size;
    }
    measures
}

/// What the blur is linear in: 1, the measures in spreads from the usual, and the products of the first few.
/// `usual` holds their centres, then the inverses of their spreads.
pub fn terms(mut measures: Measures, usual: &[f32]) -> impl Iterator<Item = f32> + use<> {
    let (centres, scales) = usual.split_at(measures.len());
    for ((measure, centre), scale) in measures.iter_mut().zip(centres).zip(scales) {
        *measure = ((*measure - centre) * scale).clamp(-MAX_SPREADS, MAX_SPREADS);
    }
    let products = (0..SQUARED_MEASURES).flat_map(move |i| (0..=i).map(move |j| measures[i] * measures[j]));
    [1.0].into_iter().chain(measures).chain(products)
}

pub fn blur(measures: Measures, usual: &[f32], weights: &[f32]) -> f32 {
    terms(measures, usual).zip(weights).map(|(term, weight)| term * weight).sum()
}

/// The level where the image is strong, in earlier frames, less that in the newest.
pub(super) fn course(history: &History, blob: &[f32]) -> [f32; COURSE] {
    let frames = &history.frames;
    let power = sum_by(blob, |level| level * level).max(f32::MIN_POSITIVE);
    let level = |back: usize| {
        let cells = frames[frames.len() - 1 - back].sums.level.data.as_chunks::<16>().0;
        let mut lanes = [0.0; 16];
        for (levels, blob) in cells.iter().zip(blob.as_chunks::<16>().0) {
            (0..16).for_each(|lane| lanes[lane] += levels[lane] * blob[lane] * blob[lane]);
        }
        lanes.iter().sum::<f32>() / power
    };
    let newest = level(0);
    std::array::from_fn(|point| level((point + 1) * frames.len() / POINTS_IN_ALL) - newest)
}

pub(super) struct DriftStatistics {
    of_darkness: Vec<f32>,
    usual: Vec<f32>,
    blur: Vec<f32>,
    /// The usual logarithm of the size, and the factor on a deviation from it.
    size: Vec<f32>,
    course_centre: Vec<f32>,
    course_metric: Vec<f32>,
}

impl DriftStatistics {
    /// None if training has not fitted them.
    pub fn new(slots: &DriftSlots, projection: &Projection, weights: &[f32]) -> Option<Self> {
        let tensor = |slot: &Slot| weights[slot.clone()].to_vec();
        tensor(&slots.usual).iter().any(|&value| value != 0.0).then(|| Self {
            of_darkness: projection.of_darkness(),
            usual: tensor(&slots.usual),
            blur: tensor(&slots.blur),
            size: tensor(&slots.size),
            course_centre: tensor(&slots.course_centre),
            course_metric: tensor(&slots.course_metric),
        })
    }

    /// `Anomaly::statistics`, and a `Anomaly::shape` that is as clear in a faint image.
    pub fn read(&self, window: &[f32], features: &[f32]) -> ([f32; 2], [f32; SHAPE_COMPONENTS]) {
        let measures = measures(window, features, &self.of_darkness);
        let scales = &self.usual[MEASURES..];
        let statistics =
            [blur(measures, &self.usual, &self.blur), (measures[0] - self.size[0]) * self.size[1]];
        (statistics, std::array::from_fn(|index| measures[1 + index] * scales[1 + index] / RARE_SPREADS))
    }

    /// As `Anomaly::course`.
    pub fn course(&self, course: [f32; COURSE]) -> [f32; COURSE] {
        let mut whitened = deviation(&course, &self.course_centre, &self.course_metric);
        std::array::from_fn(|_| whitened.next().unwrap_or_default())
    }
}

//! The sizes of the eye, and its tensors, which training fits in closed form.

use super::{Layout, Network, Role, Shape, Slot};

/// The classes of the number of steps in a mean.
pub const AGES: usize = 5;
/// The ways in which another slab or threshold changes the blob most: its level, and its scale.
pub const CHANGES: usize = 2;
/// Drift is judged on up to this many components. Weaker ones are noise.
pub(super) const WATCHED_COMPONENTS: usize = 32;
/// The gauge of blur takes the window's size and those components, and the products of the first few.
pub const MEASURES: usize = 1 + WATCHED_COMPONENTS;
pub const SQUARED_MEASURES: usize = 20;
/// The points in the course of a segment.
pub const COURSE: usize = 13;

#[derive(Clone, Debug)]
pub struct Optics {
    /// Each of its cells is the mean of `shrink` x `shrink` of the input's.
    pub grid: Shape,
    pub shrink: usize,
    /// The width and height of the region, in its cells.
    pub cells_per_region: [f32; 2],
    /// The middle of the steadied image.
    pub window: Shape,
    /// Whether the decoder takes the features. Otherwise the eye only watches.
    pub feeds: bool,
    /// `features = (window - mean) * basis`.
    pub components: usize,
    pub mean: Slot,
    pub basis: Slot,
    pub watch: Option<Watch>,
    /// All of its tensors.
    pub slot: Slot,
}

/// What the eye knows of the targets and the camera of training.
#[derive(Clone, Debug)]
pub struct Watch {
    /// The mean blob.
    pub template: Slot,
    /// Each cell's gain and drift; 0 if there were many cameras.
    pub camera: Slot,
    /// From `window - template` to the errors of x, y and the level.
    pub centring: Slot,
    /// The least correlation with the template that counts as a target.
    pub least_likeness: Slot,
    /// For each age, the mean of the first features, and two matrices that take a rare deviation from it to a length
    /// of 1: one of `CHANGES` rows that sees only those, and one that sees any.
    pub centres: Slot,
    pub metrics: Slot,
    pub gauges: Option<GaugeSlots>,
}

/// What `eye::gauges` compares a still target's segment with. All are 0 if training had too few samples.
#[derive(Clone, Debug)]
pub struct GaugeSlots {
    pub usual: Slot,
    pub blur: Slot,
    pub size: Slot,
    pub course_centre: Slot,
    pub course_metric: Slot,
}

/// What is asked of an eye.
pub(super) struct Brief {
    pub shrink: usize,
    pub components: usize,
    pub feeds: bool,
}

impl Optics {
    pub(super) fn new(input: Shape, brief: Brief, network: &Network, layout: &mut Layout) -> Self {
        let Brief { shrink, components, feeds } = brief;
        let Network { tracks: moves, watches, dwells, .. } = *network;
        let grid =
            Shape { height: input.height.div_ceil(shrink), width: input.width.div_ceil(shrink), channels: 1 };
        // The rim of a followed image lies mostly outside the region, so it is left out.
        let inner = |side: usize| if moves { side - 2 * (side / 8) } else { side };
        let window = Shape { height: inner(grid.height), width: inner(grid.width), channels: 1 };
        let (components, mut add) = (components.min(window.len()), |name: &str, dimensions: &[usize]| {
            layout.add(name.into(), dimensions.to_vec(), Role::Fitted)
        });
        let (mean, basis) =
            (add("whitening.mean", &[window.len()]), add("whitening.basis", &[window.len(), components]));
        let watched = components.min(WATCHED_COMPONENTS);
        let watch = watches.then(|| Watch {
            template: add("eye.template", &[grid.height, grid.width]),
            camera: add("eye.camera", &[2, grid.height, grid.width]),
            centring: add("eye.centring", &[window.len(), 3]),
            least_likeness: add("eye.least_likeness", &[1]),
            centres: add("eye.centres", &[AGES, watched]),
            metrics: add("eye.metrics", &[AGES, CHANGES + watched, watched]),
            gauges: dwells.then(|| GaugeSlots {
                usual: add("eye.usual", &[2, MEASURES]),
                blur: add("eye.blur", &[1 + MEASURES + SQUARED_MEASURES * (SQUARED_MEASURES + 1) / 2]),
                size: add("eye.size", &[2]),
                course_centre: add("eye.course_centre", &[COURSE]),
                course_metric: add("eye.course_metric", &[COURSE, COURSE]),
            }),
        });
        let slot = mean.start..layout.len();
        let cells_per_region = [input.width, input.height].map(|side| side as f32 / shrink as f32);
        Self { grid, shrink, cells_per_region, window, feeds, components, mean, basis, watch, slot }
    }
}

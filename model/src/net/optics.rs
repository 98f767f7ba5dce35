//! The sizes of the eye, and its tensors, which training fits in closed form.

use super::{Layout, Role, Shape, Slot};

/// The classes of the number of steps in a mean.
pub(crate) const AGES: usize = 5;
/// The ways in which another slab or threshold changes the blob most: its level, and its scale.
pub(crate) const CHANGES: usize = 2;
/// Drift is judged on up to this many components. Weaker ones are noise.
pub(super) const WATCHED_COMPONENTS: usize = 32;

#[derive(Clone, Debug)]
pub(crate) struct Optics {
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
}

/// What the eye knows of the targets and the camera of training.
#[derive(Clone, Debug)]
pub(crate) struct Watch {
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
}

/// What is asked of an eye.
pub(super) struct Brief {
    pub shrink: usize,
    pub components: usize,
    pub moves: bool,
    pub feeds: bool,
    pub watches: bool,
}

impl Optics {
    pub(super) fn new(input: Shape, brief: Brief, layout: &mut Layout) -> Self {
        let Brief { shrink, components, moves, feeds, watches } = brief;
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
        });
        let cells_per_region = [input.width, input.height].map(|side| side as f32 / shrink as f32);
        Self { grid, shrink, cells_per_region, window, feeds, components, mean, basis, watch }
    }

    /// All of its tensors.
    pub fn slot(&self) -> Slot {
        self.mean.start..self.watch.as_ref().map_or(self.basis.end, |watch| watch.metrics.end)
    }
}

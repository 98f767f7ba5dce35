//! The sizes of the front end, and its tensors, which training fits by least squares.

use super::{Layout, Role, Shape, Slot};

/// The classes of the number of steps in a mean.
pub const AGES: usize = 5;
/// The ways in which another slab or threshold changes the blob most: its level, and its scale.
pub const CHANGES: usize = 2;
/// Drift is judged on up to this many components. Weaker ones are noise.
const JUDGED_COMPONENTS: usize = 32;
/// The blur statistic takes the window's size and those components, and the products of the first few.
pub const MEASURES: usize = 1 + JUDGED_COMPONENTS;
pub const SQUARED_MEASURES: usize = 20;
/// The points in the time course of a segment.
pub const COURSE: usize = 13;
/// The linear estimate of the target keeps this many modes, or two for each component. A 12 mm slab passes about 40.
const MODES: usize = 96;
/// A front end that only judges has no more cells a side than this.
const JUDGED_SIDE: usize = 32;

#[derive(Clone, Debug)]
pub struct FrontEndLayout {
    /// Each of its cells is the mean of `shrink` x `shrink` of the input's.
    pub grid: Shape,
    pub shrink: usize,
    /// The middle of the stabilised image.
    pub window: Shape,
    /// Whether the decoder takes the features. Otherwise the front end only judges presence and drift.
    pub feeds: bool,
    /// `features = (window - mean) * basis`.
    pub components: usize,
    pub mean: Slot,
    pub basis: Slot,
    /// Each cell's gain and polarity mismatch; 0 if training saw many cameras.
    pub fixed_pattern: Slot,
    pub reference: ReferenceSlots,
    /// Only for still targets.
    pub drift: Option<DriftSlots>,
    /// Only on a measured bench. They come last in the layout.
    pub bench: Option<BenchSlots>,
    /// All of its other tensors.
    pub slot: Slot,
}

/// The reference statistics: what the targets of training looked like.
#[derive(Clone, Debug)]
pub struct ReferenceSlots {
    /// The mean blob.
    pub template: Slot,
    /// From `window - template` to the errors of x, y and the level.
    pub centring: Slot,
    /// The least correlation with the template that counts as a target.
    pub least_correlation: Slot,
    /// For each age, the mean of the first features, and two matrices that take a rare deviation from it to a length
    /// of 1: one of `CHANGES` rows that sees only those, and one that sees any.
    pub centres: Slot,
    pub metrics: Slot,
}

/// What a still target's segment is compared with. All are 0 if training had too few samples.
#[derive(Clone, Debug)]
pub struct DriftSlots {
    pub usual: Slot,
    pub blur: Slot,
    pub size: Slot,
    pub course_centre: Slot,
    pub course_metric: Slot,
}

/// `tile = mean_tile + (light - mean_light) * analysis * synthesis`, for the light in the window.
#[derive(Clone, Debug)]
pub struct BenchSlots {
    pub tile_size: usize,
    pub modes: usize,
    /// What each cell shows whatever the target.
    pub offsets: Slot,
    pub mean_light: Slot,
    pub analysis: Slot,
    pub synthesis: Slot,
    pub mean_tile: Slot,
}

/// What a network has its front end for.
#[derive(Clone, Copy)]
pub(super) enum Use {
    Feeding { components: usize },
    Judging,
}

impl FrontEndLayout {
    pub(super) fn new(input: Shape, purpose: Use, tracks: bool, layout: &mut Layout) -> Self {
        let (shrink, components) = match purpose {
            Use::Feeding { components } => (1, components),
            Use::Judging => {
                let needed = input.width.max(input.height).div_ceil(JUDGED_SIDE);
                (needed.min(input.width.min(input.height) / 4), JUDGED_COMPONENTS)
            }
        };
        let grid =
            Shape { height: input.height.div_ceil(shrink), width: input.width.div_ceil(shrink), channels: 1 };
        // The rim of a stabilised image lies mostly outside the region, so it is left out.
        let inner = |side: usize| if tracks { side - 2 * (side / 8) } else { side };
        let window = Shape { height: inner(grid.height), width: inner(grid.width), channels: 1 };
        let components = components.min(window.len());
        let judged = components.min(JUDGED_COMPONENTS);

        // A checkpoint's vectors follow this order.
        let first = layout.len();
        let mut add =
            |name: &str, dimensions: &[usize]| layout.add(name.into(), dimensions.to_vec(), Role::Fitted);
        let mean = add("projection.mean", &[window.len()]);
        let basis = add("projection.basis", &[window.len(), components]);
        let template = add("reference.template", &[grid.height, grid.width]);
        let fixed_pattern = add("fixed_pattern.known", &[2, grid.height, grid.width]);
        let reference = ReferenceSlots {
            template,
            centring: add("reference.centring", &[window.len(), 3]),
            least_correlation: add("reference.least_correlation", &[1]),
            centres: add("reference.centres", &[AGES, judged]),
            metrics: add("reference.metrics", &[AGES, CHANGES + judged, judged]),
        };
        let drift = (!tracks).then(|| DriftSlots {
            usual: add("drift.usual", &[2, MEASURES]),
            blur: add("drift.blur", &[1 + MEASURES + SQUARED_MEASURES * (SQUARED_MEASURES + 1) / 2]),
            size: add("drift.size", &[2]),
            course_centre: add("drift.time_course_centre", &[COURSE]),
            course_metric: add("drift.time_course_metric", &[COURSE, COURSE]),
        });
        let feeds = matches!(purpose, Use::Feeding { .. });
        let slot = first..layout.len();
        Self {
            grid,
            shrink,
            window,
            feeds,
            components,
            mean,
            basis,
            fixed_pattern,
            reference,
            drift,
            bench: None,
            slot,
        }
    }

    pub(super) fn add_bench(&mut self, tile_size: usize, layout: &mut Layout) {
        let mut add =
            |name: &str, dimensions: &[usize]| layout.add(name.into(), dimensions.to_vec(), Role::Fitted);
        let modes = MODES.max(2 * self.components).min(self.window.len());
        self.bench = Some(BenchSlots {
            tile_size,
            modes,
            offsets: add("bench.offsets", &[self.grid.height, self.grid.width]),
            mean_light: add("bench.mean_light", &[self.window.len()]),
            analysis: add("bench.analysis", &[self.window.len(), modes]),
            synthesis: add("bench.synthesis", &[modes, tile_size * tile_size]),
            mean_tile: add("bench.mean_tile", &[tile_size, tile_size]),
        });
    }
}

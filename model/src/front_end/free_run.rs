//! Running without a trigger: noticing that a target comes or goes, and finding one that was there already.

use fearless_simd::prelude::*;
use goldeye_numerics::Matrix;
use serde::{Deserialize, Serialize};

use super::fixed_pattern::Priors;
use super::history::Frame;
use super::image::{Slopes, at, cover, eliminate, products, put, solve, vectors};
use super::offset::Offset;
use super::registration::{MOVE_DAMPING, Registration};
use crate::net::Shape;

const LOCATING_DAMPING: f32 = 1e-3;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FreeRunTuning {
    /// The light of a target that came from darkness has at least this share on one side of 0.
    pub one_sided: f32,
    /// A target comes or goes only if a bin changes the light by more than this share of it. A jump out of a narrow
    /// beam changes it by less.
    pub going_share: f32,
    /// A frame that is this close to the one before gives way to the next.
    pub slow_cells: f32,
    /// The prior of the cells' offsets while the starting image is not known exactly.
    pub free_offset: f32,
    /// A search takes more than this many steps, and remembers how well they fitted with this decay.
    pub search_steps: usize,
    pub search_decay: f32,
    /// It ends when the template's motion leaves no more than this share of the change between frames.
    pub found: f32,
    /// When the base is a guess, a step removes this share of the level's error, up to a limit that lets a target fade.
    pub levelling: f32,
    pub max_levelling: f32,
    /// After a search, the blob takes this many steps to settle, and is no evidence of drift until then.
    pub settling_steps: usize,
}

impl Default for FreeRunTuning {
    fn default() -> Self {
        Self {
            one_sided: 0.5,
            going_share: 0.6,
            slow_cells: 1.0,
            free_offset: 0.1,
            search_steps: 8,
            search_decay: 0.7,
            found: 0.1,
            levelling: 0.2,
            max_levelling: 0.004,
            settling_steps: 120,
        }
    }
}

/// What is known of the image before the oldest remembered bin.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Base {
    /// It was dark, or has only just been summed from darkness.
    Exact,
    /// It has been summed for long, or been found by a search, and is refitted at every step.
    Fitted,
    /// The light changes but no target came, so one may have been there already.
    Unknown(Evidence),
}

/// The power of the change between frames, and of the part that the template's motion did not explain.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Evidence {
    change: f32,
    missed: f32,
}

/// The template at one frame's offset.
struct Placed {
    image: Matrix,
    weight: Matrix,
    slopes: Slopes,
}

/// The search for a target that was there before the first frame.
pub(super) struct Search {
    newest: Placed,
    furthest: Placed,
    seen: Matrix,
    missed: Matrix,
}

impl Search {
    pub fn new(grid: Shape) -> Self {
        let image = || Matrix::zeros(grid.height, grid.width);
        let placed =
            || Placed { image: image(), weight: image(), slopes: Slopes::new(grid.height, grid.width) };
        Self { newest: placed(), furthest: placed(), seen: image(), missed: image() }
    }

    /// The template, which must be in the registration's blob, stands in for the target, and the starting image is
    /// fitted to it. Returns what is known of that now.
    #[inline(always)]
    pub fn step<S: Simd>(
        &mut self,
        simd: S,
        registration: &mut Registration,
        tuning: &FreeRunTuning,
        steps: usize,
        before: Evidence,
    ) -> Base {
        if steps == 1 {
            registration.history.frames.iter_mut().for_each(|frame| frame.offset = Offset::default());
        }
        let priors = Priors { offset: tuning.free_offset, ..Priors::HELD };
        registration.refine(simd, priors, steps > 1);
        let now = self.locate(simd, registration);
        registration.refine(simd, priors, false);
        let change = tuning.search_decay * before.change + now.change;
        let missed = tuning.search_decay * before.missed + now.missed;
        let is_found = steps > tuning.search_steps && missed < tuning.found * change;
        if is_found { Base::Fitted } else { Base::Unknown(Evidence { change, missed }) }
    }

    /// The change between the newest frame and the furthest from it says where both are, whatever the image was
    /// before. This moves all offsets by a step of Gauss-Newton.
    #[inline(always)]
    fn locate<S: Simd>(&mut self, simd: S, registration: &mut Registration) -> Evidence {
        let Registration { history, shifter, blob, .. } = registration;
        let newest = history.newest();
        let apart = |frame: &&Frame| frame.cells_from(newest);
        let furthest = history.frames.iter().max_by(|a, b| apart(a).total_cmp(&apart(b))).unwrap_or(newest);
        for (frame, placed) in [(newest, &mut self.newest), (furthest, &mut self.furthest)] {
            shifter.shift(simd, blob, -frame.offset, &mut placed.image);
            cover(simd, -frame.offset, &mut placed.weight);
        }
        // From here on, the furthest's image is the expected change, and the newest's weight is that of both.
        let weight = &mut *self.newest.weight.data;
        for i in vectors(weight) {
            let both = at(simd, weight, i) * at(simd, &self.furthest.weight.data, i);
            let expected = at(simd, &self.newest.image.data, i) - at(simd, &self.furthest.image.data, i);
            let seen = at(simd, &newest.sums.level.data, i) - at(simd, &furthest.sums.level.data, i);
            put(weight, i, both);
            put(&mut self.furthest.image.data, i, expected);
            put(&mut self.seen.data, i, seen * both);
            put(&mut self.missed.data, i, (expected - seen) * both);
        }
        let [now_x, now_y] = self.newest.slopes.of(simd, &self.newest.image, weight);
        let [change_x, change_y] = self.furthest.slopes.of(simd, &self.furthest.image, weight);
        let sums = products(simd, [now_x, now_y, change_x, change_y, &self.missed.data], blob.stride(), 2);
        let [[change]] = products(simd, [&self.seen.data], blob.stride(), 2);
        let [[xx, xy, x], [_, yy, y]] = eliminate(&sums, MOVE_DAMPING);
        let [x, y] = solve([xx + LOCATING_DAMPING, xy, yy + LOCATING_DAMPING], [x, y]);
        registration.move_all(Offset { x, y }.limited(registration.tuning.max_move_cells));
        Evidence { change, missed: sums[4][4] }
    }
}

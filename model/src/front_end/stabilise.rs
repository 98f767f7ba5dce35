//! The second half of a step: the order of the fits that steady the image.

use fearless_simd::{dispatch, prelude::*};
use goldeye_numerics::{level, sum_by};

use super::fixed_pattern::HELD;
use super::{Base, Eye, crop};

/// A search takes at least this many steps, and remembers how well they fitted with this decay.
const SEARCH_STEPS: usize = 8;
const SEARCH_DECAY: f32 = 0.7;
/// It ends when the template's motion leaves no more than this share of the change between frames.
const FOUND: f32 = 0.1;
/// The prior of the cells' offsets while the starting image is unknown.
const FREE_OFFSET: f32 = 0.1;
/// The most that one step moves the blob's centre, in cells.
const MAX_RECENTRING: f32 = 2.0;
/// When the base is a guess, a step removes this share of the level's error, up to a limit that lets a target fade.
const LEVELLING: f32 = 0.2;
const MAX_LEVELLING: f32 = 0.004;

impl Eye {
    /// Takes a tracker's position, in 0..1 of the region, and returns a better one.
    pub fn follow(&mut self, guess: [f32; 2]) -> [f32; 2] {
        if let Some(plain) = &mut self.plain {
            crop(plain.step(guess), self.optics.window, &mut self.window);
            self.follower.multiply_accumulates = plain.multiply_accumulates();
            self.whitener.of(&self.window);
            return guess;
        }
        let (grid, frames) = (self.optics.grid, &mut self.follower.history.frames);
        let cells = self.optics.cells_per_region;
        let newest = frames.back_mut().expect("`look` comes first");
        newest.offset =
            [0, 1].map(|axis| guess[axis] * cells[axis] - [grid.width, grid.height][axis] as f32 / 2.0);
        self.follower.multiply_accumulates = 0;
        dispatch!(level(), simd => self.steady(simd));
        self.whitener.of(&self.window);
        self.strangeness = self.judge().unwrap_or_default();
        self.absent_steps = if self.present() || self.is_dark() { 0 } else { self.absent_steps + 1 };
        if !self.moves {
            return guess;
        }
        let offset = self.follower.history.newest().offset;
        [0, 1].map(|axis| {
            ((offset[axis] + [grid.width, grid.height][axis] as f32 / 2.0) / cells[axis]).clamp(0.0, 1.0)
        })
    }

    #[inline(always)]
    fn steady<S: Simd>(&mut self, simd: S) {
        let follower = &mut self.follower;
        if let (Base::Unknown { change, missed }, Some(familiar)) = (self.base, &self.familiar) {
            // The template stands in for the blob, and the starting image is fitted to it.
            if self.steps == 1 {
                follower.history.frames.iter_mut().for_each(|frame| frame.offset = [0.0; 2]);
            }
            follower.blob.data.copy_from_slice(&familiar.template.data);
            follower.refine(simd, [HELD, HELD, FREE_OFFSET], self.steps > 1);
            let now = follower.locate(simd);
            follower.refine(simd, [HELD, HELD, FREE_OFFSET], false);
            let [change, missed] = [SEARCH_DECAY * change + now[0], SEARCH_DECAY * missed + now[1]];
            let is_found = self.steps > SEARCH_STEPS && missed < FOUND * change;
            self.base = if is_found { Base::Fitted } else { Base::Unknown { change, missed } };
        } else if self.moves && follower.history.frames.len() > 1 {
            // The response settles within a few steps, and costs the most.
            if (self.steps <= 4 || self.steps.is_multiple_of(6)) && follower.has_moved() {
                follower.calibrate(simd, self.evens);
            }
            let [gain, drift, offset] = self.priors;
            let offset = if self.base == Base::Exact { offset } else { FREE_OFFSET };
            follower.refine(simd, [gain, drift, offset], true);
        }
        match &mut self.dwell {
            Some(dwell) => follower.multiply_accumulates += dwell.step(&follower.history, &mut follower.blob),
            None => follower.steady(simd),
        }
        crop(&follower.blob, self.optics.window, &mut self.window);

        if let Some(dwell) = &self.dwell {
            // A still target is seen only as it fades in or out, so it is judged by its image too.
            let contrast = self.contrast.max(sum_by(&self.window, f32::abs) / self.window.len() as f32);
            self.contrast = if dwell.has_gone() { 0.0 } else { contrast };
        }
        let Some(familiar) = &mut self.familiar else { return };
        if self.moves && self.contrast > self.presence_contrast && !matches!(self.base, Base::Unknown { .. })
        {
            let errors = familiar.centring.of(&self.window);
            let cells = [errors[0], errors[1]].map(|cells| cells.clamp(-MAX_RECENTRING, MAX_RECENTRING));
            let fall = (LEVELLING * errors[2]).clamp(-MAX_LEVELLING, MAX_LEVELLING);
            follower.recentre(simd, cells, if self.base == Base::Exact { 0.0 } else { -fall });
            crop(&follower.blob, self.optics.window, &mut self.window);
        }
        self.likeness = familiar.likeness(&self.window);
    }
}

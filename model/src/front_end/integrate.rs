//! The first half of a step: adding a bin to the log image, and noticing that a target comes, goes or was there.

use fearless_simd::{dispatch, prelude::*};
use goldeye_numerics::{level, sum_by};

use super::history::MEMORY_STEPS;
use super::plain::PlainFollower;
use super::{Base, Eye, integrator};

/// The light of a target that came from darkness has at least this share on one side of 0.
const ONE_SIDED: f32 = 0.5;
/// A frame that is this close to the one before gives way to the next, but one in so many steps is kept.
const SLOW_CELLS: f32 = 1.0;
const MOST_SKIPPED: usize = 64;

impl Eye {
    /// Takes one bin of scaled counts, `[y][x][OFF, ON]`. Returns what `pursuit`'s tracker reads.
    pub fn look(&mut self, bin: &[f32]) -> &[f32] {
        let (shrink, width) = (self.optics.shrink, self.optics.grid.width);
        if let Some(PlainFollower { integrator, .. }) = &mut self.plain {
            integrator.step(bin);
            self.contrast = integrator.contrast();
            integrator::pool(integrator.level(), width, &mut self.pooled);
            return &self.pooled;
        }
        if shrink == 1 {
            self.bin.copy_from_slice(bin);
        } else {
            self.bin.fill(0.0);
            let share = ((shrink * shrink) as f32).recip();
            for (y, row) in bin.chunks_exact(2 * self.input_width).enumerate() {
                let sums = self.bin[2 * (y / shrink) * width..].as_chunks_mut::<2>().0;
                for (sum, cells) in sums.iter_mut().zip(row.as_chunks::<2>().0.chunks(shrink)) {
                    cells.iter().for_each(|[off, on]| *sum = [sum[0] + share * off, sum[1] + share * on]);
                }
            }
        }
        dispatch!(level(), simd => self.remember(simd));
        integrator::pool(&self.level, width, &mut self.pooled);
        &self.pooled
    }

    #[inline(always)]
    fn remember<S: Simd>(&mut self, simd: S) {
        let sign = self.familiar.as_ref().filter(|_| self.moves).map(|familiar| familiar.sign);
        let mut kept = MEMORY_STEPS - 1;
        if let Some(sign) = sign {
            let cells = self.bin.as_chunks::<2>().0;
            let gained = sign * cells.iter().map(|[off, on]| on - off).sum::<f32>() / cells.len() as f32;
            let (came, went) = (gained > self.presence_contrast, -gained > self.presence_contrast);
            if went || (came && (self.base != Base::Exact || self.is_dark())) {
                self.darken();
            }
            if went {
                self.bin.fill(0.0);
            }
            if came || (self.is_dark() && self.base == Base::Exact) {
                (kept, self.steps) = (0, 0);
            }
        }
        if self.base != Base::Exact {
            self.follower.rebase();
        }
        let history = &mut self.follower.history;
        let is_current = self.base == Base::Exact && history.frames.len() <= kept;
        // The base and the blob are told apart only by motion, so a slow target's frames are spread along its path.
        let mut newest = history.frames.iter().rev();
        let is_slow = newest
            .next()
            .zip(newest.next())
            .is_some_and(|(last, before)| last.cells_from(before) < SLOW_CELLS);
        let replaces = is_slow && self.base != Base::Exact && !self.steps.is_multiple_of(MOST_SKIPPED);
        history.keep(simd, kept + usize::from(replaces));
        history.push(simd, &self.bin, replaces);
        history.add_up(simd, if is_current { history.frames.len() - 1 } else { 0 });
        self.steps += 1;

        self.follower.cells.correct(simd, self.follower.history.newest(), &mut self.corrected.data);
        self.corrected.store(&mut self.level);
        self.contrast = sum_by(&self.level, f32::abs) / self.level.len() as f32;
        if let Some(sign) = sign {
            let light = sign * sum_by(&self.level, |level| level) / self.level.len() as f32;
            let is_lost = light < ONE_SIDED * self.contrast || self.absent_steps > MEMORY_STEPS;
            match self.base {
                Base::Unknown { .. } => {}
                _ if is_lost && !self.is_dark() => {
                    self.base = Base::Unknown { change: 0.0, missed: 0.0 };
                    (self.steps, self.absent_steps, self.was_searched) = (1, 0, true);
                    self.follower.cells.reset();
                }
                Base::Exact if self.steps >= MEMORY_STEPS => self.base = Base::Fitted,
                _ => {}
            }
        }
    }
}

//! One step of the front end: the order in which its parts work.

use fearless_simd::{dispatch, prelude::*};
use goldeye_numerics::{level, sum_by};

use super::fixed_pattern::Priors;
use super::free_run::{Base, Evidence};
use super::history::MEMORY_STEPS;
use super::offset::Offset;
use super::{FrontEnd, crop, integrator};
use crate::position::Position;

/// Of the frames of a slow target, at least one in so many is kept.
const MOST_SKIPPED: usize = 64;

impl FrontEnd {
    /// Takes one bin of scaled counts, `[y][x][OFF, ON]`. `track` makes a first guess of the position from the pooled
    /// log image, and the result is a better one.
    pub fn step<E>(
        &mut self,
        bin: &[f32],
        track: impl FnOnce(&[f32]) -> Result<Position, E>,
    ) -> Result<Position, E> {
        let guess = track(self.integrate(bin))?;
        let offset = self.offset_of(guess);
        self.registration.history.frames.back_mut().expect("a bin has been pushed").offset = offset;
        self.registration.multiply_accumulates = 0;
        dispatch!(level(), simd => self.register(simd));
        self.projection.of(&self.window);
        self.anomaly = self.judge().unwrap_or_default();
        self.absent_steps = if self.present() || self.is_dark() { 0 } else { self.absent_steps + 1 };
        Ok(if self.moves() { self.position_of(self.registration.history.newest().offset) } else { guess })
    }

    /// The first half of a step, which adds the bin to the log image. Returns what `pursuit`'s tracker reads.
    pub fn integrate(&mut self, bin: &[f32]) -> &[f32] {
        let shrink = self.layout.shrink;
        let width = self.layout.grid.width;
        if shrink == 1 {
            self.bin.copy_from_slice(bin);
        } else {
            self.bin.fill(0.0);
            let share = ((shrink * shrink) as f32).recip();
            for (y, row) in bin.chunks_exact(2 * self.input.width).enumerate() {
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
        let sign = self.reference.as_ref().filter(|_| self.moves()).map(|reference| reference.sign);
        let kept = match sign {
            Some(sign) if self.starts_with_this_bin(sign) => 0,
            _ => MEMORY_STEPS - 1,
        };
        if self.base != Base::Exact {
            self.registration.rebase();
        }
        let history = &mut self.registration.history;
        let is_current = self.base == Base::Exact && history.frames.len() <= kept;
        // The base and the blob are told apart only by motion, so a slow target's frames are spread along its path.
        let mut newest = history.frames.iter().rev();
        let is_slow = newest
            .next()
            .zip(newest.next())
            .is_some_and(|(last, before)| last.cells_from(before) < self.tuning.free_run.slow_cells);
        let replaces = is_slow && self.base != Base::Exact && !self.steps.is_multiple_of(MOST_SKIPPED);
        history.keep(simd, kept + usize::from(replaces));
        history.push(simd, &self.bin, replaces);
        history.add_up(simd, if is_current { history.frames.len() - 1 } else { 0 });
        self.steps += 1;

        self.registration.pattern.correct(
            simd,
            &self.registration.history.newest().sums,
            &mut self.corrected.data,
        );
        self.corrected.store(&mut self.level);
        self.contrast = sum_by(&self.level, f32::abs) / self.level.len() as f32;
        if let Some(sign) = sign {
            self.review_base(sign);
        }
    }

    /// Notices that a target comes or goes. `sign` is that of a target's level.
    #[inline(always)]
    fn starts_with_this_bin(&mut self, sign: f32) -> bool {
        let cells = self.bin.as_chunks::<2>().0;
        let gained = sign * cells.iter().map(|[off, on]| on - off).sum::<f32>() / cells.len() as f32;
        let least = self.presence_contrast.max(self.tuning.free_run.going_share * self.contrast);
        let came = gained > least;
        let went = -gained > least;
        if went || (came && (self.base != Base::Exact || self.is_dark())) {
            self.darken();
        }
        if went {
            self.bin.fill(0.0);
        }
        let starts = came || (self.is_dark() && self.base == Base::Exact);
        if starts {
            self.steps = 0;
        }
        starts
    }

    /// Starts a search if the light cannot be that of a target that came from darkness.
    #[inline(always)]
    fn review_base(&mut self, sign: f32) {
        let light = sign * sum_by(&self.level, |level| level) / self.level.len() as f32;
        let is_lost =
            light < self.tuning.free_run.one_sided * self.contrast || self.absent_steps > MEMORY_STEPS;
        match self.base {
            Base::Unknown(_) => {}
            _ if is_lost && !self.is_dark() => {
                self.base = Base::Unknown(Evidence::default());
                self.steps = 1;
                self.absent_steps = 0;
                self.was_searched = true;
                self.registration.pattern.reset();
            }
            Base::Exact if self.steps >= MEMORY_STEPS => self.base = Base::Fitted,
            _ => {}
        }
    }

    /// The second half of a step, which ends with the stabilised image in the window.
    #[inline(always)]
    fn register<S: Simd>(&mut self, simd: S) {
        let registration = &mut self.registration;
        if let Some(estimator) = &mut self.static_estimator {
            registration.multiply_accumulates +=
                estimator.step(&registration.history, &mut registration.blob);
            crop(&registration.blob, self.layout.window, &mut self.window);
            // A still target is seen only as it fades in or out, so it is judged by its image too.
            let contrast = self.contrast.max(sum_by(&self.window, f32::abs) / self.window.len() as f32);
            self.contrast = if estimator.has_gone() { 0.0 } else { contrast };
        } else {
            if let (Base::Unknown(evidence), Some(reference)) = (self.base, &self.reference) {
                registration.blob.data.copy_from_slice(&reference.template.data);
                self.base = self.search.step(simd, registration, &self.tuning.free_run, self.steps, evidence);
            } else if registration.history.frames.len() > 1 {
                self.self_calibration.step(simd, registration, self.steps);
                let priors = match self.base {
                    Base::Exact => self.tuning.fixed_pattern,
                    _ => Priors { offset: self.tuning.free_run.free_offset, ..self.tuning.fixed_pattern },
                };
                registration.refine(simd, priors, true);
            }
            registration.stabilise(simd);
            crop(&registration.blob, self.layout.window, &mut self.window);
            if self.contrast > self.presence_contrast && !self.is_searching() {
                self.recentre(simd);
            }
        }
        if let Some(reference) = &self.reference {
            self.correlation = reference.correlation(&self.window);
        }
    }

    /// Registration fixes only where the frames lie among themselves. This puts the tile's centre in the middle, and
    /// unless the base is exact, pulls the level towards the usual one.
    #[inline(always)]
    fn recentre<S: Simd>(&mut self, simd: S) {
        let Some(reference) = &mut self.reference else { return };
        let (offset, too_high) = reference.errors(&self.window);
        let tuning = &self.tuning.free_run;
        let fall = (tuning.levelling * too_high).clamp(-tuning.max_levelling, tuning.max_levelling);
        let offset = offset.limited(self.tuning.registration.max_recentring_cells);
        self.registration.recentre(simd, offset, if self.base == Base::Exact { 0.0 } else { -fall });
        crop(&self.registration.blob, self.layout.window, &mut self.window);
    }

    /// The width and height of the region, in cells.
    fn region_cells(&self) -> Offset {
        let shrink = self.layout.shrink as f32;
        Offset { x: self.input.width as f32 / shrink, y: self.input.height as f32 / shrink }
    }

    /// From the middle of the grid.
    pub fn offset_of(&self, position: Position) -> Offset {
        let region = self.region_cells();
        let grid = self.layout.grid;
        Offset {
            x: position.x * region.x - grid.width as f32 / 2.0,
            y: position.y * region.y - grid.height as f32 / 2.0,
        }
    }

    pub fn position_of(&self, offset: Offset) -> Position {
        let region = self.region_cells();
        let grid = self.layout.grid;
        Position {
            x: (offset.x + grid.width as f32 / 2.0) / region.x,
            y: (offset.y + grid.height as f32 / 2.0) / region.y,
        }
        .within_region()
    }
}

//! One step of the front end: the order in which its parts work.

use fearless_simd::{dispatch, prelude::*};
use goldeye_numerics::{Matrix, level, sum_by, vectorised};

use super::bench::Correction;
use super::fixed_pattern::Priors;
use super::free_run::{Base, Evidence};
use super::history::MEMORY_STEPS;
use super::offset::Offset;
use super::registration::Registration;
use super::{FrontEnd, crop, integrator};
use crate::position::Position;

/// Of the frames of a slow target, at least one in so many is kept.
const MOST_SKIPPED: usize = 64;
/// On a measured bench: the steps that take two rounds, the rounds that find the newest frame's offset, and the older
/// frames whose departures a step brings up to date.
const EARLY_STEPS: usize = 2;
const NEWEST_ROUNDS: usize = 2;
const REFRESHED_FRAMES: usize = 4;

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
        self.register();
        self.projection.of(&self.window);
        self.anomaly = self.judge().unwrap_or_default();
        self.absent_steps = if self.present() || self.is_dark() { 0 } else { self.absent_steps + 1 };
        Ok(if self.moves() { self.position_of(self.registration.history.newest().offset) } else { guess })
    }

    /// The features that a stabilised image would end in. It is for training, and leaves no segment under way.
    pub fn features_of(&mut self, blob: &Matrix) -> &[f32] {
        self.reset();
        self.registration.blob.data.copy_from_slice(&blob.data);
        self.fill_window();
        if self.moves() {
            self.recentre();
        }
        self.projection.of(&self.window)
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
    fn register(&mut self) {
        if self.moves() {
            // The first frames set out from the mean tile, which is far from the target.
            let is_early = self.correction.is_some() && self.steps <= EARLY_STEPS;
            for round in 0..1 + usize::from(is_early) {
                dispatch!(level(), simd => self.predict_departures(simd, round));
                dispatch!(level(), simd => self.stabilise(simd));
                self.fill_window();
                if self.contrast > self.presence_contrast && !self.is_searching() {
                    self.recentre();
                }
            }
        } else {
            self.estimate_still();
        }
        if let Some(reference) = &self.reference {
            self.correlation = reference.correlation(self.own_window());
        }
    }

    fn estimate_still(&mut self) {
        let Some(estimator) = &mut self.static_estimator else { return };
        let Registration { history, blob, multiply_accumulates, .. } = &mut self.registration;
        *multiply_accumulates += vectorised!(estimator.step(history, blob));
        let has_gone = estimator.has_gone();
        if let Some(correction) = &self.correction {
            correction.correct_still(&mut self.registration);
        }
        self.fill_window();
        // A still target is seen only as it fades in or out, so it is judged by its image too.
        let contrast = self.contrast.max(sum_by(self.own_window(), f32::abs) / self.window.len() as f32);
        self.contrast = if has_gone { 0.0 } else { contrast };
    }

    /// On a measured bench, finds the newest frame's offset, and brings some older frames' departures up to date.
    #[inline(always)]
    fn predict_departures<S: Simd>(&mut self, simd: S, round: usize) {
        let is_searching = self.is_searching();
        let Some(correction) = &mut self.correction else { return };
        let registration = &mut self.registration;
        let newest = registration.history.frames.len() - 1;
        if is_searching || (newest == 0 && round == 0) {
            correction.start_afresh(&mut registration.blob);
        } else {
            registration.multiply_accumulates += correction.draw_even_blob();
        }
        for _ in 0..if is_searching { 0 } else { NEWEST_ROUNDS } {
            correction.predict(simd, registration, newest);
            registration.expect(simd, newest, true);
        }
        correction.predict(simd, registration, newest);
        // A search moves all frames at once.
        let refreshed = if is_searching { newest } else { newest.min(REFRESHED_FRAMES) };
        for turn in 0..refreshed {
            correction.predict(simd, registration, (self.steps * REFRESHED_FRAMES + turn) % newest);
        }
    }

    #[inline(always)]
    fn stabilise<S: Simd>(&mut self, simd: S) {
        let registration = &mut self.registration;
        if let (Base::Unknown(evidence), Some(reference), Some(search)) =
            (self.base, &self.reference, &mut self.search)
        {
            registration.blob.data.copy_from_slice(&reference.template.data);
            self.base = search.step(simd, registration, &self.tuning.free_run, self.steps, evidence);
        } else if registration.history.frames.len() > 1 {
            if let Some(self_calibration) = &mut self.self_calibration {
                self_calibration.step(simd, registration, self.steps);
            }
            let priors = match self.base {
                Base::Exact => self.tuning.fixed_pattern,
                _ => Priors { offset: self.tuning.free_run.free_offset, ..self.tuning.fixed_pattern },
            };
            registration.refine(simd, priors, true);
        }
        registration.stabilise(simd);
    }

    /// From the blob.
    fn fill_window(&mut self) {
        match &mut self.correction {
            Some(correction) => correction.translate(&mut self.registration, &mut self.window),
            None => crop(&self.registration.blob, self.layout.window, &mut self.window),
        }
    }

    /// Registration fixes only where the frames lie among themselves. This puts the tile's centre in the middle, and
    /// unless the base is exact, pulls the level towards the usual one.
    fn recentre(&mut self) {
        let Some(reference) = &mut self.reference else { return };
        let (mut offset, too_high) = reference.errors(&self.window);
        if let Some(correction) = &self.correction {
            offset = correction.cells_per_decoder_cell * offset;
        }
        let mut rise = 0.0;
        if self.base != Base::Exact {
            let tuning = &self.tuning.free_run;
            let too_high = self.correction.as_mut().map_or(too_high, Correction::excess);
            rise = -(tuning.levelling * too_high).clamp(-tuning.max_levelling, tuning.max_levelling);
        }
        let offset = offset.limited(self.tuning.registration.max_recentring_cells);
        dispatch!(level(), simd => self.registration.recentre(simd, offset, rise));
        self.fill_window();
    }

    /// The width and height of the region, in cells.
    fn region_cells(&self) -> Offset {
        let (sides, shrink) = (Offset::sides_of(self.input), self.layout.shrink as f32);
        Offset { x: sides.x / shrink, y: sides.y / shrink }
    }

    /// From the middle of the grid to where a target with this label is.
    pub fn offset_of(&self, position: Position) -> Offset {
        let offset = position.offset_in(self.layout.grid, self.region_cells());
        self.correction.as_ref().map_or(offset, |correction| correction.labels.place(offset))
    }

    pub fn position_of(&self, offset: Offset) -> Position {
        let region = self.region_cells();
        let cells = self.correction.as_ref().map_or(offset, |correction| correction.labels.label(offset))
            + Offset::sides_of(self.layout.grid) * 0.5;
        Position { x: cells.x / region.x, y: cells.y / region.y }.within_region()
    }

    /// An offset in the camera's cells, in those of the window that the decoder is shown.
    pub fn in_decoder_cells(&self, offset: Offset) -> Offset {
        self.correction
            .as_ref()
            .map_or(offset, |correction| correction.cells_per_decoder_cell.inverse() * offset)
    }
}

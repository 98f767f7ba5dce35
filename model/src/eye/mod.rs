//! The stages before `pursuit`'s decoder, which also judge for any network whether a familiar target is there.
//!
//! A step has two halves. `look` adds a bin to the log image, which a tracker reads; `follow` takes the tracker's
//! position, and steadies the image on it.

mod cells;
mod familiar;
mod follow;
mod history;
mod image;
mod integrator;
mod plain;
mod shift;

use fearless_simd::{dispatch, prelude::*};

use self::cells::{HELD, PRIORS};
use self::familiar::Familiar;
pub(crate) use self::familiar::{Projection, age, crop, deviation};
use self::follow::Follower;
use self::history::{History, MEMORY_STEPS};
pub(crate) use self::integrator::Integrator;
use self::plain::PlainFollower;
pub(crate) use self::shift::cubic_taps;
use crate::card::Card;
use crate::drift::Strangeness;
use crate::math::{Matrix, level, sum_by};
use crate::net::{Blueprint, Optics};

/// Below this share of the presence contrast, the scene is dark.
const DARK: f32 = 0.125;
/// An image this many times as strange as the drift alarm allows is not of a target at all.
const ALIEN: f32 = 12.0;
/// The light of a target that came from darkness has at least this share on one side of 0.
const ONE_SIDED: f32 = 0.5;
/// A search takes at least this many steps, and remembers how well they fitted with this retention.
const SEARCH_STEPS: usize = 8;
const SEARCH_RETENTION: f32 = 0.7;
/// It ends when the template's motion leaves no more than this share of the change between frames.
const FOUND: f32 = 0.1;
/// The prior of the cells' offsets while the starting image is unknown.
const FREE_OFFSET: f32 = 0.1;
/// After a search, the blob takes this many steps to settle, and is no evidence of drift until then.
const SETTLING_STEPS: usize = 120;
/// A frame that is this close to the one before gives way to the next, but one in so many steps is kept.
const SLOW_CELLS: f32 = 1.0;
const MOST_SKIPPED: usize = 64;
/// The priors of gain and drift are this much firmer for a camera that training has measured.
const KNOWN_CAMERA: f32 = 400.0;
/// The most that one step moves the blob's centre, in cells.
const MAX_RECENTRING: f32 = 2.0;
/// When the base is a guess, a step removes this share of the level's error, up to a limit that lets a target fade.
const LEVELLING: f32 = 0.2;
const MAX_LEVELLING: f32 = 0.004;

/// What is known of the image before the oldest remembered bin.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Base {
    /// It was dark, or has only just been summed from darkness.
    Exact,
    /// It has been summed for long, or been found by a search, and is refitted at every step.
    Fitted,
    /// The light changes but no target came, so one may have been there already.
    Unknown { change: f32, missed: f32 },
}

pub(crate) struct Eye {
    optics: Optics,
    input_width: usize,
    moves: bool,
    presence_contrast: f32,
    follower: Follower,
    /// Stands in for it if the network does not watch.
    plain: Option<PlainFollower>,
    familiar: Option<Familiar>,
    whitener: Projection,
    priors: [f32; 3],
    base: Base,
    /// Steps since the target came, and since one was last present.
    steps: usize,
    absent_steps: usize,
    was_searched: bool,
    contrast: f32,
    likeness: f32,
    strangeness: Strangeness,
    bin: Vec<f32>,
    corrected: Matrix,
    level: Vec<f32>,
    pooled: Vec<f32>,
    window: Vec<f32>,
}

impl Eye {
    pub fn new(card: &Card, blueprint: &Blueprint, weights: &[f32]) -> Option<Self> {
        let optics = blueprint.optics.clone()?;
        let (grid, watch) = (optics.grid, optics.watch.as_ref());
        let unit = card.input_scale * card.counts_per_threshold();
        let mut follower = Follower::new(History::new(grid.height, grid.width, unit, blueprint.tracks));
        let camera = watch.map_or(&[][..], |watch| &weights[watch.camera.clone()]);
        follower
            .cells
            .known
            .iter_mut()
            .zip(camera.chunks(grid.len()))
            .for_each(|(map, values)| map.load(values));
        let firmness = if camera.iter().any(|&term| term != 0.0) { KNOWN_CAMERA } else { 1.0 };
        let mut eye = Self {
            input_width: blueprint.input.width,
            moves: blueprint.tracks,
            presence_contrast: card.presence_contrast,
            follower,
            plain: watch.is_none().then(|| PlainFollower::new(grid, blueprint.tracks)),
            familiar: watch.and_then(|watch| Familiar::new(watch, grid, optics.window, weights)),
            whitener: Projection::new(&weights[optics.mean.clone()], &weights[optics.basis.clone()]),
            priors: [PRIORS[0] * firmness, PRIORS[1] * firmness, PRIORS[2]],
            base: Base::Exact,
            steps: 0,
            absent_steps: 0,
            was_searched: false,
            contrast: 0.0,
            likeness: 0.0,
            strangeness: Strangeness::default(),
            bin: vec![0.0; 2 * grid.len()],
            corrected: Matrix::zeros(grid.height, grid.width),
            level: vec![0.0; grid.len()],
            pooled: vec![0.0; grid.pooled().len()],
            window: vec![0.0; optics.window.len()],
            optics,
        };
        eye.reset();
        Some(eye)
    }

    /// Fits the cells as freely as an unknown camera's.
    pub fn doubting_its_camera(self) -> Self {
        Self { priors: PRIORS, ..self }
    }

    /// Whether it knows its targets well enough to judge presence and drift.
    pub fn is_familiar(&self) -> bool {
        self.familiar.is_some()
    }

    /// Whether it notices by itself that a target comes, goes or was there already.
    pub fn runs_free(&self) -> bool {
        self.moves && self.optics.feeds && self.is_familiar()
    }

    /// Whether the last step was the first of a target, or showed none.
    pub fn starts_afresh(&self) -> bool {
        self.runs_free() && self.steps == 1
    }

    pub fn reset(&mut self) {
        self.follower.history.response = Default::default();
        self.plain.iter_mut().for_each(PlainFollower::reset);
        self.darken();
        (self.absent_steps, self.contrast) = (0, 0.0);
    }

    fn darken(&mut self) {
        self.follower.history.clear();
        self.follower.cells.reset();
        (self.base, self.steps, self.was_searched) = (Base::Exact, 0, false);
    }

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

    fn is_dark(&self) -> bool {
        self.contrast <= DARK * self.presence_contrast
    }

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
        let (features, steps) = (self.whitener.of(&self.window), self.follower.history.frames.len());
        self.strangeness = self
            .familiar
            .as_ref()
            .map(|familiar| familiar.strangeness(features, steps, self.moves))
            .unwrap_or_default();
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
            let [change, missed] = [SEARCH_RETENTION * change + now[0], SEARCH_RETENTION * missed + now[1]];
            let is_found = self.steps > SEARCH_STEPS && missed < FOUND * change;
            self.base = if is_found { Base::Fitted } else { Base::Unknown { change, missed } };
        } else if self.moves && follower.history.frames.len() > 1 {
            // The response settles within a few steps, and costs the most.
            if (self.steps <= 4 || self.steps.is_multiple_of(6)) && follower.has_moved() {
                follower.calibrate(simd);
            }
            let [gain, drift, offset] = self.priors;
            let offset = if self.base == Base::Exact { offset } else { FREE_OFFSET };
            follower.refine(simd, [gain, drift, offset], true);
        }
        if self.moves {
            follower.steady(simd)
        } else {
            follower.dwell()
        }
        crop(&follower.blob, self.optics.window, &mut self.window);

        if !self.moves {
            // A still target is seen only as it fades in or out, so it is judged by its image too.
            self.contrast = self.contrast.max(sum_by(&self.window, f32::abs) / self.window.len() as f32);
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

    fn is_searching(&self) -> bool {
        matches!(self.base, Base::Unknown { .. })
    }

    /// Whether there is enough light, in the shape of the targets of training.
    pub fn present(&self) -> bool {
        let is_like = self.familiar.as_ref().is_none_or(|familiar| self.likeness >= familiar.least_likeness);
        is_like
            && self.strangeness.length < ALIEN
            && self.contrast > self.presence_contrast
            && !self.is_searching()
    }

    /// How unlike training's the image is, if there is one.
    pub fn strangeness(&self) -> Option<Strangeness> {
        let is_settled = !self.is_searching() && (!self.was_searched || self.steps > SETTLING_STEPS);
        (self.is_familiar() && is_settled && !self.is_dark()).then_some(self.strangeness)
    }

    /// The middle of the steadied image, projected on its scaled principal components. The target's shape is in
    /// the weak ones.
    pub fn features(&self) -> &[f32] {
        self.whitener.last()
    }

    pub fn multiply_accumulates(&self) -> usize {
        let centring = self.familiar.as_ref().map_or(0, |familiar| familiar.centring.multiply_accumulates());
        self.follower.multiply_accumulates + self.whitener.multiply_accumulates() + centring
    }

    /// What training fits the eye to.
    pub fn insides(&self) -> Insides<'_> {
        let Follower { blob, cells, history, .. } = &self.follower;
        let [gain, drift, _] = &cells.terms;
        Insides {
            blob,
            window: &self.window,
            cells: [gain, drift],
            likeness: self.likeness,
            steps: history.frames.len(),
        }
    }
}

pub(crate) struct Insides<'a> {
    pub blob: &'a Matrix,
    pub window: &'a [f32],
    /// Gain and drift.
    pub cells: [&'a Matrix; 2],
    pub likeness: f32,
    /// How many the blob is the mean of.
    pub steps: usize,
}

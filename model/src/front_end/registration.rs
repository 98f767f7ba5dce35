//! Following the target, as an eye does, so that the blob stands still and the noise averages out.
//!
//! Every remembered step is taken to show the same blob at its own offset. A step makes one round of alternating
//! least squares over them all: the camera's response, the offsets, the cells' errors, and the blob.

use fearless_simd::prelude::*;
use goldeye_numerics::{Matrix, add_scaled};

use super::fixed_pattern::Cells;
use super::history::{Frame, History};
use super::image::{add, at, cover, eliminate, products, put, slopes, solve, vectors};
use super::shift::Shifter;

/// The most that one round moves an offset, in cells.
const MAX_MOVE: f32 = 1.5;
/// Keeps the offset of a blob without slopes where it is.
const MOVE_DAMPING: f32 = 1e-4;
const LOCATING_DAMPING: f32 = 1e-3;
/// The weight of the prior of an ideal response, and the ranges of imbalance and blind time.
const RESPONSE_PRIOR: f32 = 0.1;
const MAX_IMBALANCE: f32 = 0.5;
const MAX_BLIND: f32 = 0.3;
/// The response is fitted to sums over this many rows, in which the cells' own errors are weak.
const BAND_ROWS: usize = 8;
/// Gives the rim of the blob, which no step may have covered, the plain mean.
const LEAST_COVER: f32 = 1e-3;

pub(super) struct Follower {
    pub history: History,
    pub cells: Cells,
    /// The steadied image.
    pub blob: Matrix,
    /// Of the last step.
    pub multiply_accumulates: usize,
    shifter: Shifter,
    interior: Matrix,
    /// The steadied level, its derivatives by the response, and the weight of each cell in them.
    steadied: [Matrix; 4],
    work: [Matrix; 10],
}

impl Follower {
    pub fn new(history: History) -> Self {
        let (height, width) = (history.base.rows, history.base.columns);
        let (image, inside) = (|_| Matrix::zeros(height, width), |at, side| (1..side - 1).contains(&at));
        Self {
            history,
            cells: Cells::new(height, width),
            blob: image(0),
            multiply_accumulates: 0,
            shifter: Shifter::new(height, width),
            interior: Matrix::from_fn(height, width, |y, x| f32::from(inside(y, height) && inside(x, width))),
            steadied: std::array::from_fn(image),
            work: std::array::from_fn(image),
        }
    }

    /// Counts a pass of so many for each remembered cell. A shift takes 8.
    fn count(&mut self, per_cell: usize) {
        self.multiply_accumulates +=
            per_cell * self.history.frames.len() * self.blob.rows * self.blob.columns;
    }

    /// Whether the frames show the blob on different cells, which a calibration needs.
    pub fn has_moved(&self) -> bool {
        self.history.frames.iter().any(|frame| frame.cells_from(self.history.newest()) > 0.4)
    }

    /// Makes the blob the mean of the corrected frames, each moved back by its offset.
    #[inline(always)]
    pub fn steady<S: Simd>(&mut self, simd: S) {
        let ([corrected, moved, weight, ..], [.., weights]) = (&mut self.work, &mut self.steadied);
        let (blob, weights) = (&mut *self.blob.data, &mut *weights.data);
        blob.fill(0.0);
        weights.fill(0.0);
        for frame in &self.history.frames {
            self.cells.correct(simd, frame, &mut corrected.data);
            self.shifter.shift(simd, corrected, frame.offset, moved);
            cover(simd, frame.offset, weight);
            let (moved, weight) = (&*moved.data, &*weight.data);
            for i in vectors(blob) {
                let weight = at(simd, weight, i) + LEAST_COVER;
                add(simd, blob, i, at(simd, moved, i) * weight);
                add(simd, weights, i, weight);
            }
        }
        for i in vectors(blob) {
            put(blob, i, at(simd, blob, i) / at(simd, weights, i));
        }
        self.count(12);
    }

    /// Fits the cells' errors to the blob, and before that, if it `registers`, each frame's offset.
    #[inline(always)]
    pub fn refine<S: Simd>(&mut self, simd: S, priors: [f32; 3], registers: bool) {
        let [expected, weight, residual, along_x, along_y, ..] = &mut self.work;
        let (along_x, along_y) = (&mut *along_x.data, &mut *along_y.data);
        self.cells.start_fit();
        for frame in &mut self.history.frames {
            let back = frame.offset.map(|cells| -cells);
            self.shifter.shift(simd, &self.blob, back, expected);
            cover(simd, back, weight);
            let (weight, residual) = (&*weight.data, &mut *residual.data);
            if registers {
                // One step of Gauss-Newton on level(x) = blob(x - offset).
                slopes(simd, expected, (weight, &self.interior.data), [along_x, along_y]);
                self.cells.correct(simd, frame, residual);
                let expected = &mut *expected.data;
                for i in vectors(residual) {
                    put(residual, i, (at(simd, expected, i) - at(simd, residual, i)) * at(simd, weight, i));
                }
                let [[xx, xy, x], [_, yy, y], _] =
                    products(simd, [along_x, along_y, residual], (self.blob.stride(), 2));
                let [dx, dy] = solve([xx + MOVE_DAMPING, xy, yy + MOVE_DAMPING], [x, y]).map(limited);
                frame.move_by([dx, dy]);
                for i in vectors(expected) {
                    add(simd, expected, i, -(at(simd, along_x, i) * dx + at(simd, along_y, i) * dy));
                }
            }
            self.cells.observe(simd, frame, &expected.data, weight);
        }
        self.cells.finish_fit(simd, priors);
        self.count(if registers { 35 } else { 17 });
    }

    /// One step of Gauss-Newton on the camera's response. A free blob and free offsets are projected out: they
    /// would otherwise take up most of its effect, and give it back only over many rounds.
    ///
    /// The cells' gains are in both the levels and their derivatives, so the blind time comes out about 0.004 too
    /// short, and the blob 4% too faint. If it `evens` them, that goes. It does so only once there is a blind time
    /// at all, since the same bias holds an ideal camera's at 0, where noise would lift it.
    #[inline(always)]
    pub fn calibrate<S: Simd>(&mut self, simd: S, evens: bool) {
        let History { frames, response, unit, .. } = &self.history;
        let [evener, by_imbalance, by_blind, level, weight, along_x, along_y, moved @ ..] = &mut self.work;
        let evened = f32::from(evens && response.blind > 0.0);
        for (factor, gain) in evener.data.iter_mut().zip(self.cells.terms[0].data.iter()) {
            *factor = (gain * evened + 1.0).recip();
        }
        let [steadied @ .., weights] = &mut self.steadied;
        let mut equations = [[0.0; 3]; 2];
        steadied.iter_mut().for_each(|image| image.data.fill(0.0));
        weights.data.fill(0.0);
        for averaging in [true, false] {
            by_imbalance.data.fill(0.0);
            by_blind.data.fill(0.0);
            for frame in frames {
                for i in vectors(&frame.on.data) {
                    let change =
                        response.change(*unit, at(simd, &frame.on.data, i), at(simd, &frame.off.data, i));
                    let even = at(simd, &evener.data, i);
                    add(simd, &mut by_imbalance.data, i, change.by_imbalance * even);
                    add(simd, &mut by_blind.data, i, change.by_blind * even * even);
                    put(&mut level.data, i, at(simd, &frame.level.data, i) * even);
                }
                let offset = frame.offset.map(|cells| if averaging { cells } else { -cells });
                cover(simd, offset, weight);
                let (images, weight) = ([&*by_imbalance, &*by_blind, &*level], &*weight.data);
                for ((image, steadied), moved) in
                    images.into_iter().zip(steadied.iter_mut()).zip(moved.iter_mut())
                {
                    self.shifter.shift(simd, if averaging { image } else { &*steadied }, offset, moved);
                    if averaging {
                        let (sums, moved) = (&mut *steadied.data, &*moved.data);
                        for i in vectors(sums) {
                            add(simd, sums, i, at(simd, moved, i) * (at(simd, weight, i) + LEAST_COVER));
                        }
                    }
                }
                if averaging {
                    weights
                        .data
                        .iter_mut()
                        .zip(weight)
                        .for_each(|(sum, weight)| *sum += weight + LEAST_COVER);
                    continue;
                }
                slopes(
                    simd,
                    &moved[2],
                    (weight, &self.interior.data),
                    [&mut along_x.data, &mut along_y.data],
                );
                for (image, moved) in images.into_iter().zip(moved.iter_mut()) {
                    let (image, moved) = (&*image.data, &mut *moved.data);
                    for i in vectors(moved) {
                        put(moved, i, (at(simd, image, i) - at(simd, moved, i)) * at(simd, weight, i));
                    }
                }
                let all = [&*along_x.data, &*along_y.data, &*moved[0].data, &*moved[1].data, &*moved[2].data];
                let sums = products(simd, all, (along_x.stride(), BAND_ROWS));
                add_scaled(equations.as_flattened_mut(), eliminate(&sums, MOVE_DAMPING).as_flattened(), 1.0);
            }
            if averaging {
                for image in steadied.iter_mut() {
                    image.data.iter_mut().zip(weights.data.iter()).for_each(|(sum, weight)| *sum /= weight);
                }
            }
        }
        let ([[ii, ib, i], [_, bb, b]], response) = (equations, &mut self.history.response);
        let right = [i + RESPONSE_PRIOR * response.imbalance, b + RESPONSE_PRIOR * response.blind];
        let [imbalance, blind] = solve([ii + RESPONSE_PRIOR, ib, bb + RESPONSE_PRIOR], right);
        response.imbalance = (response.imbalance - imbalance).clamp(-MAX_IMBALANCE, MAX_IMBALANCE);
        response.blind = (response.blind - blind).clamp(0.0, MAX_BLIND);
        self.count(if evens { 130 } else { 120 });
        self.history.add_up(simd, 0);
        self.steady(simd);
    }

    /// Moves the middle of the blob to what was at `cells` from it, and raises the blob and every level by `rise`.
    #[inline(always)]
    pub fn recentre<S: Simd>(&mut self, simd: S, cells: [f32; 2], rise: f32) {
        self.shifter.shift(simd, &self.blob, cells, &mut self.work[0]);
        std::mem::swap(&mut self.blob, &mut self.work[0]);
        self.move_all(cells);
        if rise != 0.0 {
            self.blob.data.iter_mut().for_each(|level| *level += rise);
            for y in 0..self.blob.rows {
                self.history.base.row_mut(y).iter_mut().for_each(|level| *level += rise);
            }
        }
    }

    /// Moves the cells' offsets into the base, where no prior pulls them back. The levels are then out of date.
    pub fn rebase(&mut self) {
        let offsets = &mut self.cells.terms[2].data;
        self.history.base.data.iter_mut().zip(offsets.iter()).for_each(|(base, offset)| *base -= offset);
        offsets.fill(0.0);
    }

    /// For a blob that was there before the first frame. The change between the newest frame and the furthest
    /// from it says where both are, whatever the image was before: this moves all offsets by a step of Gauss-Newton.
    /// Returns the power of that change, and of the part that the blob's motion did not explain.
    #[inline(always)]
    pub fn locate<S: Simd>(&mut self, simd: S) -> [f32; 2] {
        let [now, moved, missed, weight, other, now_x, now_y, moved_x, moved_y, ..] = &mut self.work;
        let newest = self.history.newest();
        let apart = |frame: &&Frame| frame.cells_from(newest);
        let furthest =
            self.history.frames.iter().max_by(|a, b| apart(a).total_cmp(&apart(b))).unwrap_or(newest);
        for (frame, image, weight) in
            [(newest, &mut *now, &mut *weight), (furthest, &mut *moved, &mut *other)]
        {
            self.shifter.shift(simd, &self.blob, frame.offset.map(|cells| -cells), image);
            cover(simd, frame.offset.map(|cells| -cells), weight);
        }
        for i in vectors(&now.data) {
            let both = at(simd, &weight.data, i) * at(simd, &other.data, i);
            let expected = at(simd, &now.data, i) - at(simd, &moved.data, i);
            let seen = at(simd, &newest.level.data, i) - at(simd, &furthest.level.data, i);
            put(&mut weight.data, i, both);
            put(&mut moved.data, i, expected);
            put(&mut other.data, i, seen * both);
            put(&mut missed.data, i, (expected - seen) * both);
        }
        let (weights, bands) = ((&*weight.data, &*self.interior.data), (now.stride(), 2));
        slopes(simd, now, weights, [&mut now_x.data, &mut now_y.data]);
        slopes(simd, moved, weights, [&mut moved_x.data, &mut moved_y.data]);
        let sums =
            products(simd, [&now_x.data, &now_y.data, &moved_x.data, &moved_y.data, &missed.data], bands);
        let [[change]] = products(simd, [&other.data], bands);
        let [[xx, xy, x], [_, yy, y]] = eliminate(&sums, MOVE_DAMPING);
        self.move_all(solve([xx + LOCATING_DAMPING, xy, yy + LOCATING_DAMPING], [x, y]).map(limited));
        [change, sums[4][4]]
    }

    fn move_all(&mut self, cells: [f32; 2]) {
        self.history.frames.iter_mut().for_each(|frame| frame.move_by(cells));
    }
}

fn limited(cells: f32) -> f32 {
    cells.clamp(-MAX_MOVE, MAX_MOVE)
}

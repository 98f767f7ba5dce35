//! The last bins, and the log images that they add up to.
//!
//! IntegrateAndFire ON minus OFF gives the log image only for an ideal pixel. A real one trails the light by half a
//! threshold on average, has unequal thresholds, and misses what passes while it is blind after an event.

use std::collections::VecDeque;

use fearless_simd::f32x16;
use fearless_simd::prelude::*;
use goldeye_numerics::{Matrix, sum_by};

use super::image::{add, at, put, vectors};

/// The steps that are remembered. It bounds the cost of a step in a long segment.
pub(super) const MEMORY_STEPS: usize = 32;
/// How far a pixel's last event trails the light, in thresholds.
const LAG: f32 = 0.47;
/// With fewer events than this for each pixel, a cell's direction of change is in doubt.
const FEW_EVENTS: f32 = 1.0 / 16.0;
/// With fewer than this for each pixel of the whole image, the light has not changed, and the lag stays.
const NOISE_EVENTS: f32 = 0.01;
/// Bounds on a bin's values, far above any light, and on the exponent of the blind time.
const MAX_COUNT: f32 = 128.0;
const MAX_EXPONENT: f32 = 3.0;

/// What all of a camera's pixels share.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Response {
    /// By which share the ON threshold exceeds the OFF threshold.
    pub imbalance: f32,
    /// The blind time after an event, as a share of the pixel's time constant.
    pub blind: f32,
}

/// A bin's change of level, and its derivatives by the response.
pub(super) struct Change<S: Simd> {
    pub level: f32x16<S>,
    /// The same with OFF counted as positive.
    pub traffic: f32x16<S>,
    pub by_imbalance: f32x16<S>,
    pub by_blind: f32x16<S>,
}

/// `n` events mean a change of `(exp(blind n) - 1) / blind` thresholds. Returns that, and its derivative.
#[inline(always)]
fn unblinded<S: Simd>(count: f32x16<S>, blind_per_count: f32) -> [f32x16<S>; 2] {
    let x = (count * blind_per_count).min(MAX_EXPONENT);
    let factor = (((x * (1.0 / 120.0) + 1.0 / 24.0) * x + 1.0 / 6.0) * x + 0.5) * x + 1.0;
    let slope = ((x * (1.0 / 30.0) + 0.125) * x + 1.0 / 3.0) * x + 0.5;
    [count * factor, count * count * slope]
}

impl Response {
    /// `unit` is the count of one event in each pixel of a cell.
    #[inline(always)]
    pub fn change<S: Simd>(self, unit: f32, on: f32x16<S>, off: f32x16<S>) -> Change<S> {
        let [up, up_slope] = unblinded(on, self.blind / unit);
        let [down, down_slope] = unblinded(off, self.blind / unit);
        let ratio = 1.0 + self.imbalance;
        Change {
            level: up * ratio - down,
            traffic: up * ratio + down,
            // `up` itself differs from this only by the level, which is a change of scale.
            by_imbalance: down,
            by_blind: (up_slope * ratio - down_slope) * unit.recip(),
        }
    }
}

pub(super) struct Frame {
    pub on: Matrix,
    pub off: Matrix,
    lag: Matrix,
    /// The change of level, and the traffic, of the bins before it that have no frame.
    skipped: [Matrix; 2],
    /// The log image after this bin, and the events that it has taken since the base.
    pub level: Matrix,
    pub traffic: Matrix,
    /// The target's offset from the middle, in cells.
    pub offset: [f32; 2],
}

impl Frame {
    pub fn cells_from(&self, other: &Self) -> f32 {
        (self.offset[0] - other.offset[0]).hypot(self.offset[1] - other.offset[1])
    }

    /// The target stays within the image.
    pub fn move_by(&mut self, cells: [f32; 2]) {
        let limits = [self.on.columns, self.on.rows].map(|side| side as f32 / 2.0);
        self.offset = [0, 1].map(|axis| (self.offset[axis] + cells[axis]).clamp(-limits[axis], limits[axis]));
    }
}

pub(super) struct History {
    /// The oldest first.
    pub frames: VecDeque<Frame>,
    spare: Vec<Frame>,
    /// The level before the oldest frame, without its lag.
    pub base: Matrix,
    lag: Matrix,
    pub response: Response,
    /// The count of one event in each pixel of a cell.
    pub unit: f32,
    lags: bool,
    sums: [Matrix; 2],
}

impl History {
    pub fn new(height: usize, width: usize, unit: f32, lags: bool) -> Self {
        let image = || Matrix::zeros(height, width);
        let frame = |_| Frame {
            on: image(),
            off: image(),
            lag: image(),
            skipped: [image(), image()],
            level: image(),
            traffic: image(),
            offset: [0.0; 2],
        };
        Self {
            frames: VecDeque::with_capacity(MEMORY_STEPS),
            spare: (0..MEMORY_STEPS).map(frame).collect(),
            base: image(),
            lag: image(),
            response: Response::default(),
            unit,
            lags,
            sums: [image(), image()],
        }
    }

    /// Starts again from darkness, with the same response.
    pub fn clear(&mut self) {
        self.spare.extend(self.frames.drain(..));
        self.base.data.fill(0.0);
        self.lag.data.fill(0.0);
    }

    pub fn newest(&self) -> &Frame {
        self.frames.back().expect("a bin has been pushed")
    }

    /// Adds the oldest frames to the base, until `kept` are left.
    #[inline(always)]
    pub fn keep<S: Simd>(&mut self, simd: S, kept: usize) {
        for frame in self.frames.drain(..self.frames.len().saturating_sub(kept)) {
            let (on, off, base) = (&*frame.on.data, &*frame.off.data, &mut *self.base.data);
            for i in vectors(base) {
                let change = self.response.change(self.unit, at(simd, on, i), at(simd, off, i));
                add(simd, base, i, change.level + at(simd, &frame.skipped[0].data, i));
            }
            self.spare.push(frame);
        }
    }

    /// Takes one bin of scaled counts, `[y][x][OFF, ON]`. It takes the place of the newest frame if it
    /// `replaces` that, and otherwise there must be room for it.
    #[inline(always)]
    pub fn push<S: Simd>(&mut self, simd: S, bin: &[f32], replaces: bool) {
        let frame = if replaces { self.frames.pop_back() } else { self.spare.pop() };
        let mut frame = frame.expect("the caller has made room");
        let [level, traffic] = frame.skipped.each_mut().map(|image| &mut *image.data);
        if replaces {
            for i in vectors(level) {
                let change = self.response.change(
                    self.unit,
                    at(simd, &frame.on.data, i),
                    at(simd, &frame.off.data, i),
                );
                add(simd, level, i, change.level);
                add(simd, traffic, i, change.traffic);
            }
        } else {
            level.fill(0.0);
            traffic.fill(0.0);
        }
        for (y, row) in bin.chunks_exact(2 * frame.on.columns).enumerate() {
            for ((on, off), counts) in
                frame.on.row_mut(y).iter_mut().zip(frame.off.row_mut(y)).zip(row.as_chunks::<2>().0)
            {
                (*off, *on) = (counts[0].min(MAX_COUNT), counts[1].min(MAX_COUNT));
            }
        }
        if self.lags {
            let events = 2.0 * sum_by(bin, |count| count) / (bin.len() as f32 * self.unit);
            let (fresh, lag) = (events / (events + NOISE_EVENTS), &mut *self.lag.data);
            for i in vectors(lag) {
                let (on, off) = (at(simd, &frame.on.data, i), at(simd, &frame.off.data, i));
                let direction = (on - off) / (on + off + FEW_EVENTS * self.unit);
                put(lag, i, direction * (fresh * LAG * self.unit) + at(simd, lag, i) * (1.0 - fresh));
            }
        }
        frame.lag.data.copy_from_slice(&self.lag.data);
        self.frames.push_back(frame);
    }

    /// Brings the levels of the frames from `first` on up to date. Earlier ones must have been added up last.
    #[inline(always)]
    pub fn add_up<S: Simd>(&mut self, simd: S, first: usize) {
        let [levels, traffics] = &mut self.sums;
        let (levels, traffics) = (&mut *levels.data, &mut *traffics.data);
        if first == 0 {
            levels.copy_from_slice(&self.base.data);
            traffics.fill(0.0);
        }
        for frame in self.frames.range_mut(first..) {
            let (on, off, lag) = (&*frame.on.data, &*frame.off.data, &*frame.lag.data);
            let level = &mut *frame.level.data;
            for i in vectors(levels) {
                let change = self.response.change(self.unit, at(simd, on, i), at(simd, off, i));
                let sum = at(simd, levels, i) + change.level + at(simd, &frame.skipped[0].data, i);
                put(levels, i, sum);
                put(level, i, sum + at(simd, lag, i));
                add(simd, traffics, i, change.traffic + at(simd, &frame.skipped[1].data, i));
            }
            frame.traffic.data.copy_from_slice(traffics);
        }
    }
}

//! The last bins, and the log images that they add up to.

use std::collections::VecDeque;

use fearless_simd::prelude::*;
use goldeye_numerics::{Matrix, sum_by};

use super::bench::{Activity, MeasuredResponse};
use super::image::{add, at, put, vectors};
use super::offset::Offset;
use super::pixels::{PixelTuning, Response};
use crate::net::Shape;

/// The steps that are remembered. It bounds the cost of a step in a long segment.
pub(super) const MEMORY_STEPS: usize = 32;
/// Bounds a bin's values, far above any light.
const MAX_COUNT: f32 = 128.0;

/// A log image, and how many events it took to get there.
pub(super) struct Sums {
    /// ON minus OFF.
    pub level: Matrix,
    /// ON plus OFF.
    pub traffic: Matrix,
}

impl Sums {
    fn zeros(grid: Shape) -> Self {
        Self {
            level: Matrix::zeros(grid.height, grid.width),
            traffic: Matrix::zeros(grid.height, grid.width),
        }
    }
}

pub(super) struct Frame {
    pub on: Matrix,
    pub off: Matrix,
    /// How far the pixels trail the light.
    lag: Matrix,
    /// What the counts leave out: the bins before it that have no frame, and what a measured camera has lost.
    extra: Sums,
    /// From the base to the end of this bin.
    pub sums: Sums,
    /// The target's offset from the middle.
    pub offset: Offset,
    /// On a measured bench, how the level differs from the blob at that offset.
    pub departure: Option<Matrix>,
}

impl Frame {
    pub fn cells_from(&self, other: &Self) -> f32 {
        (self.offset - other.offset).length()
    }

    /// The target stays within the image.
    pub fn move_by(&mut self, step: Offset) {
        let within = |cells: f32, side: usize| cells.clamp(side as f32 / -2.0, side as f32 / 2.0);
        let Offset { x, y } = self.offset + step;
        self.offset = Offset { x: within(x, self.on.columns), y: within(y, self.on.rows) };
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
    pub measured: Option<MeasuredResponse>,
    /// ON minus OFF in the last bin, and its mean count.
    earlier: Matrix,
    earlier_load: f32,
    /// The count of one event in each pixel of a cell.
    pub unit: f32,
    /// None if no lag is to be added.
    tuning: Option<PixelTuning>,
    running: Sums,
}

impl History {
    pub fn new(grid: Shape, unit: f32, tuning: Option<PixelTuning>) -> Self {
        let image = || Matrix::zeros(grid.height, grid.width);
        let frame = |_| Frame {
            on: image(),
            off: image(),
            lag: image(),
            extra: Sums::zeros(grid),
            sums: Sums::zeros(grid),
            offset: Offset::default(),
            departure: None,
        };
        Self {
            frames: VecDeque::with_capacity(MEMORY_STEPS),
            spare: (0..MEMORY_STEPS).map(frame).collect(),
            base: image(),
            lag: image(),
            response: Response::default(),
            measured: None,
            earlier: image(),
            earlier_load: 0.0,
            unit,
            tuning,
            running: Sums::zeros(grid),
        }
    }

    /// Gives the frames room for their departures.
    pub fn for_measured_bench(mut self, response: &MeasuredResponse) -> Self {
        let Matrix { rows, columns, .. } = self.base;
        self.spare.iter_mut().for_each(|frame| frame.departure = Some(Matrix::zeros(rows, columns)));
        Self { measured: Some(response.clone()), ..self }
    }

    /// Starts again from darkness, with the same response.
    pub fn clear(&mut self) {
        self.spare.extend(self.frames.drain(..));
        self.base.data.fill(0.0);
        self.lag.data.fill(0.0);
        self.running.level.data.fill(0.0);
        self.earlier.data.fill(0.0);
        self.earlier_load = 0.0;
    }

    pub fn newest(&self) -> &Frame {
        self.frames.back().expect("a bin has been pushed")
    }

    /// Adds the oldest frames to the base, until `kept` are left.
    #[inline(always)]
    pub fn keep<S: Simd>(&mut self, simd: S, kept: usize) {
        let base = &mut *self.base.data;
        for frame in self.frames.drain(..self.frames.len().saturating_sub(kept)) {
            for i in vectors(base) {
                let change = self.response.change(
                    self.unit,
                    at(simd, &frame.on.data, i),
                    at(simd, &frame.off.data, i),
                );
                add(simd, base, i, change.level + at(simd, &frame.extra.level.data, i));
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
        let Sums { level, traffic } = &mut frame.extra;
        if replaces {
            for i in vectors(&level.data) {
                let change = self.response.change(
                    self.unit,
                    at(simd, &frame.on.data, i),
                    at(simd, &frame.off.data, i),
                );
                add(simd, &mut level.data, i, change.level);
                add(simd, &mut traffic.data, i, change.traffic);
            }
        } else {
            level.data.fill(0.0);
            traffic.data.fill(0.0);
        }
        for (y, row) in bin.chunks_exact(2 * frame.on.columns).enumerate() {
            for ((on, off), counts) in
                frame.on.row_mut(y).iter_mut().zip(frame.off.row_mut(y)).zip(row.as_chunks::<2>().0)
            {
                *off = counts[0].min(MAX_COUNT);
                *on = counts[1].min(MAX_COUNT);
            }
        }
        if let Some(tuning) = self.tuning {
            let events = 2.0 * sum_by(bin, |count| count) / (bin.len() as f32 * self.unit);
            let fresh = events / (events + tuning.noise_events);
            let lag = &mut *self.lag.data;
            for i in vectors(lag) {
                let on = at(simd, &frame.on.data, i);
                let off = at(simd, &frame.off.data, i);
                let direction = (on - off) / (on + off + tuning.few_events * self.unit);
                put(lag, i, direction * (fresh * tuning.lag * self.unit) + at(simd, lag, i) * (1.0 - fresh));
            }
        }
        frame.lag.data.copy_from_slice(&self.lag.data);
        self.add_missed(simd, &mut frame);
        self.frames.push_back(frame);
    }

    #[inline(always)]
    fn add_missed<S: Simd>(&mut self, simd: S, frame: &mut Frame) {
        let Some(measured) = &self.measured else { return };
        let total = sum_by(&frame.on.data, |count| count) + sum_by(&frame.off.data, |count| count);
        let load = total / (frame.on.rows * frame.on.columns) as f32;
        for i in vectors(&frame.on.data) {
            let on = at(simd, &frame.on.data, i);
            let off = at(simd, &frame.off.data, i);
            let activity = Activity {
                on,
                off,
                earlier: at(simd, &self.earlier.data, i),
                level: at(simd, &self.running.level.data, i),
                lag: at(simd, &self.lag.data, i),
                load,
                earlier_load: self.earlier_load,
                unit: self.unit,
            };
            let missed = measured.missed(simd, activity);
            add(simd, &mut frame.extra.level.data, i, missed.lost);
            add(simd, &mut frame.lag.data, i, missed.delayed);
            put(&mut self.earlier.data, i, on - off);
        }
        self.earlier_load = load;
    }

    /// Brings the levels of the frames from `first` on up to date. Earlier ones must have been added up last.
    #[inline(always)]
    pub fn add_up<S: Simd>(&mut self, simd: S, first: usize) {
        let levels = &mut *self.running.level.data;
        let traffics = &mut *self.running.traffic.data;
        if first == 0 {
            levels.copy_from_slice(&self.base.data);
            traffics.fill(0.0);
        }
        for Frame { on, off, lag, extra, sums, .. } in self.frames.range_mut(first..) {
            let [on, off, lag] = [&*on.data, &*off.data, &*lag.data];
            let level = &mut *sums.level.data;
            for i in vectors(levels) {
                let change = self.response.change(self.unit, at(simd, on, i), at(simd, off, i));
                let sum = at(simd, levels, i) + change.level + at(simd, &extra.level.data, i);
                put(levels, i, sum);
                put(level, i, sum + at(simd, lag, i));
                add(simd, traffics, i, change.traffic + at(simd, &extra.traffic.data, i));
            }
            sums.traffic.data.copy_from_slice(traffics);
        }
    }
}

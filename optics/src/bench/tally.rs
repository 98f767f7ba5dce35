//! Counting events in the place of writing them, which is all that training needs and several times as fast.

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, u32x16};
use goldeye_events::{Region, Size};

use super::stage::Programme;
use super::{Bench, Shown};
use crate::camera::{Catch, Fired};
use crate::math::LANES;
use crate::{Settings, Target};

/// After this many dark frames, a pixel's noise has shaken it as far as it will.
const SETTLING_FRAMES: u32 = 7;

/// The events of a frame in each column of pixels, for each row of cells: OFF, then ON.
struct Tally {
    region: Region,
    grid: Size,
    /// The vectors in a row of pixels, and where in `columns` each of the region's vectors counts.
    row_vectors: usize,
    places: Vec<usize>,
    columns: Vec<[[f32; LANES]; 2]>,
}

impl Tally {
    fn new(region: Region, grid: Size) -> Self {
        let row_vectors = usize::from(region.width).div_ceil(LANES);
        let height = usize::from(region.height);
        let place = |vector: usize| {
            vector / row_vectors * usize::from(grid.height) / height * row_vectors + vector % row_vectors
        };
        let places = (0..row_vectors * height).map(place).collect();
        Self {
            region,
            grid,
            row_vectors,
            places,
            columns: vec![[[0.0; LANES]; 2]; row_vectors * usize::from(grid.height)],
        }
    }

    /// Counts an EVT2 word of an event: the polarity is in bit 28, x in bits 21-11 and y in 10-0.
    #[inline(always)]
    fn add_word(&mut self, word: u32) {
        self.stray(((word >> 11) as u16 & 0x7FF, word as u16 & 0x7FF), word >> 28 == 1, 0);
    }

    /// Adds the columns up into cells, and starts again.
    fn drain_into(&mut self, cells: &mut [[f32; 2]]) {
        let width = usize::from(self.region.width);
        let cells_across = usize::from(self.grid.width);
        let cell_of: Vec<usize> = (0..width).map(|x| x * cells_across / width).collect();
        for (row, cells) in
            self.columns.chunks_exact(self.row_vectors).zip(cells.chunks_exact_mut(cells_across))
        {
            for ([off, on], cell_of) in row.iter().zip(cell_of.chunks(LANES)) {
                for ((off, on), &cell) in off.iter().zip(on).zip(cell_of) {
                    cells[cell] = [cells[cell][0] + off, cells[cell][1] + on];
                }
            }
        }
        self.columns.fill([[0.0; LANES]; 2]);
    }
}

impl Catch for Tally {
    #[inline(always)]
    fn fired<S: Simd>(&mut self, simd: S, Fired { vector, lanes, rises, .. }: Fired<S>, _: u32x16<S>) {
        let [off, on] = &mut self.columns[self.places[vector]];
        let none = f32x16::splat(simd, 0.0);
        let one = lanes.select(f32x16::splat(simd, 1.0), none);
        (f32x16::load_array_ref(simd, off) + rises.select(none, one)).store_array(off);
        (f32x16::load_array_ref(simd, on) + rises.select(one, none)).store_array(on);
    }

    #[inline(always)]
    fn stray(&mut self, (x, y): (u16, u16), on: bool, _: u32) {
        if self.region.contains(x, y) {
            let x = usize::from(x - self.region.x);
            let y = usize::from(y - self.region.y);
            self.columns[self.places[y * self.row_vectors + x / LANES]][usize::from(on)][x % LANES] += 1.0;
        }
    }
}

/// Loses every event.
struct Nobody;

impl Catch for Nobody {
    #[inline(always)]
    fn fired<S: Simd>(&mut self, _: S, _: Fired<S>, _: u32x16<S>) {}

    fn stray(&mut self, _: (u16, u16), _: bool, _: u32) {}
}

impl Bench {
    /// Shows a target for a moment, unrecorded. That leaves its mark in the pixels, as in any longer recording.
    pub fn warm_up(&mut self, target: &Target) {
        self.plan();
        let Self { stage, shown, .. } = self;
        stage.projector.load(target);
        stage.glimpse(shown.centres[0], stage.settings.gap_frames.min(SETTLING_FRAMES), &mut Nobody);
    }

    /// What [`record`](Self::record) would give in each frame of a target, as `[frame][y][x][OFF, ON]` on a grid
    /// over the region.
    pub fn count(mut self, target: &Target, grid: Size) -> (Shown, Vec<f32>) {
        let counts = self.count_frames(target, grid);
        (self.shown, counts)
    }

    /// As [`count`](Self::count), and then lets the gap pass, so that the next target follows as in a recording.
    pub fn count_next(&mut self, target: &Target, grid: Size) -> (Shown, Vec<f32>) {
        let counts = self.count_frames(target, grid);
        let Self { stage, readout, shown, .. } = self;
        let Settings { frames, gap_frames, frame_us, .. } = stage.settings;
        for frame in frames..frames + gap_frames {
            stage.frame(Programme::Path(&[]), frame, readout);
            readout.drain_window(frame_us, |_| {});
        }
        (shown.clone(), counts)
    }

    fn count_frames(&mut self, target: &Target, grid: Size) -> Vec<f32> {
        self.plan();
        let Self { stage, readout, shown, .. } = self;
        let Settings { region, lead_us, frame_us, .. } = stage.settings;
        stage.projector.load(target);
        stage.lead(readout);
        readout.drain_window(lead_us, |_| {});

        // Only events that may be stamped in a later frame need their times.
        let needs_times = readout.queues() || !stage.camera.settles_within_a_frame();
        let mut tally = Tally::new(region, grid);
        let mut counts = vec![[0.0; 2]; shown.centres.len() * grid.area()];
        for (frame, cells) in (0..).zip(counts.chunks_exact_mut(grid.area())) {
            if needs_times {
                stage.frame(Programme::Path(&shown.centres), frame, readout);
            } else {
                stage.frame(Programme::Path(&shown.centres), frame, &mut tally);
            }
            readout.drain_window(frame_us, |word| tally.add_word(word));
            tally.drain_into(cells);
        }
        counts.into_flattened()
    }
}

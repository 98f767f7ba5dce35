//! Counting events in the place of writing them, which is all that training needs and several times as fast.

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, u32x16};
use goldeye_events::{Region, Size};

use super::{Bench, Shown, lighting};
use crate::camera::{Catch, Fired, Lighting, settling_us};
use crate::math::LANES;
use crate::{Target, fade};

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
        let (row_vectors, height) = (usize::from(region.width).div_ceil(LANES), usize::from(region.height));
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

    /// Adds the columns up into cells, and starts again.
    fn drain_into(&mut self, cells: &mut [[f32; 2]]) {
        let (width, cells_across) = (usize::from(self.region.width), usize::from(self.grid.width));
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
        let (none, one) =
            (f32x16::splat(simd, 0.0), lanes.select(f32x16::splat(simd, 1.0), f32x16::splat(simd, 0.0)));
        (f32x16::load_array_ref(simd, off) + rises.select(none, one)).store_array(off);
        (f32x16::load_array_ref(simd, on) + rises.select(one, none)).store_array(on);
    }

    fn stray(&mut self, (x, y): (u16, u16), on: bool, _: u32) {
        if self.region.contains(x, y) {
            let (x, y) = (usize::from(x - self.region.x), usize::from(y - self.region.y));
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
        self.blur.load(target);
        let light = self.blur.picture(self.shown.centres[0]);
        self.camera.expose(lighting(&self.settings, 1.0, light), &mut self.noise, &mut Nobody);
        for _ in 0..self.settings.gap_frames.min(SETTLING_FRAMES) {
            self.camera.expose(Lighting::Rest, &mut self.noise, &mut Nobody);
        }
    }

    /// Whether every event comes within the frame that caused it, which [`count`](Self::count) assumes.
    pub fn can_count(&self) -> bool {
        settling_us(&self.settings) < self.settings.frame_us
    }

    /// What [`record`](Self::record) would give in each frame of a target, as `[frame][y][x][OFF, ON]` on a grid
    /// over the region.
    pub fn count(mut self, target: &Target, grid: Size) -> (Shown, Vec<f32>) {
        self.plan();
        self.blur.load(target);
        let Self { settings, blur, camera, noise, rng, shown, .. } = &mut self;
        let (mut tally, mut counts) =
            (Tally::new(settings.region, grid), vec![[0.0; 2]; shown.centres.len() * grid.area()]);
        camera.add_noise_events(settings.lead_us, rng, &mut Nobody);
        for ((frame, &centre), cells) in (0..).zip(&shown.centres).zip(counts.chunks_exact_mut(grid.area())) {
            camera.expose(
                lighting(settings, fade(frame, settings.frames), blur.picture(centre)),
                noise,
                &mut tally,
            );
            camera.add_noise_events(settings.frame_us, rng, &mut tally);
            tally.drain_into(cells);
        }
        (self.shown, counts.into_flattened())
    }
}

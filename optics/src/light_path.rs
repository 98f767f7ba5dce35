//! The true maps of a bench's light: the beam, the slab's two faces and its blur, and the lens.

use goldeye_numerics::{Matrix, dense_product, exp};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use rand_distr::StandardNormal;

use crate::Settings;
use crate::slab::Slab;

/// Keeps a rig's numbers apart from those of a camera or a path with the same seed.
const RIG_STREAM: u64 = 0x6C69_6768_7400_0000;
/// The standard deviation of a bump on a face, and the distance between bumps.
const BUMP_MM: f64 = 5.0;
/// A face repeats after this many bumps.
const BUMPS: usize = 32;
/// A bump reaches this many neighbours on either side.
const BUMP_REACH: i64 = 4;

/// A place on the slab or the display, from the optical axis, with y down.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Place {
    pub x_mm: f64,
    pub y_mm: f64,
}

/// A face of the slab. The logarithm of its transmission is a sum of Gaussian bumps of random height.
struct Face {
    /// `[y][x]`, scaled so that the sum has the face's spread.
    heights: Matrix,
}

impl Face {
    fn new(spread: f64, rng: &mut SmallRng) -> Self {
        // The squares of the bumps at any one place add up to pi.
        let scale = (spread / std::f64::consts::PI.sqrt()) as f32;
        Self { heights: Matrix::from_fn(BUMPS, BUMPS, |_, _| scale * rng.sample::<f32, _>(StandardNormal)) }
    }

    /// `[bump][place]`
    fn bumps(places_mm: &[f64]) -> Matrix {
        let mut bumps = Matrix::zeros(BUMPS, places_mm.len());
        for (place, mm) in places_mm.iter().enumerate() {
            let along = mm / BUMP_MM;
            let nearest = along.round() as i64;
            for bump in nearest - BUMP_REACH..=nearest + BUMP_REACH {
                let distance = (along - bump as f64) as f32;
                bumps.row_mut(bump.rem_euclid(BUMPS as i64) as usize)[place] =
                    exp(-distance * distance / 2.0);
            }
        }
        bumps
    }

    /// `[y][x]`
    fn transmission(&self, xs_mm: &[f64], ys_mm: &[f64]) -> Matrix {
        let mut rows = Matrix::zeros(BUMPS, xs_mm.len());
        dense_product(self.heights.view(), &Self::bumps(xs_mm), &mut rows, false);
        let mut map = Matrix::zeros(ys_mm.len(), xs_mm.len());
        dense_product(Self::bumps(ys_mm).view().transposed(), &rows, &mut map, false);
        (0..map.rows).for_each(|row| map.row_mut(row).iter_mut().for_each(|value| *value = exp(*value)));
        map
    }
}

/// What lies between the source and the pixels. The light on pixel `p` is `(exit x blur(target x entry))(lens(p))`.
///
/// [`Settings::rig_seed`] fixes the beam's aim, the faces and the keystone.
pub struct LightPath {
    slab: Slab,
    beam_mm: f64,
    beam_centre: Place,
    entry_face: Face,
    exit_face: Face,
    distortion: f64,
    /// The keystone along x and y, from -1 to 1.
    tilt: [f64; 2],
    region_mm: [f64; 2],
    pixel_mm: f64,
}

impl LightPath {
    pub fn new(settings: &Settings) -> Self {
        let mut rng = SmallRng::seed_from_u64(u64::from(settings.rig_seed) ^ RIG_STREAM);
        let [x_mm, y_mm] = [(); 2].map(|()| settings.beam_offset_mm * rng.random_range(-1.0..1.0));
        Self {
            slab: Slab::new(settings),
            beam_mm: settings.beam_mm,
            beam_centre: Place { x_mm, y_mm },
            tilt: [(); 2].map(|()| rng.random_range(-1.0..1.0)),
            entry_face: Face::new(settings.unevenness, &mut rng),
            exit_face: Face::new(settings.unevenness, &mut rng),
            distortion: settings.lens_distortion,
            region_mm: settings.region_mm(),
            pixel_mm: settings.pixel_mm,
        }
    }

    /// Where the beam is brightest.
    pub fn beam_centre(&self) -> Place {
        self.beam_centre
    }

    /// The beam alone: `exp(-2 r^2 / beam_mm^2)`.
    pub fn beam(&self, at: Place) -> f32 {
        self.beam_profile(at.x_mm - self.beam_centre.x_mm)
            * self.beam_profile(at.y_mm - self.beam_centre.y_mm)
    }

    fn beam_profile(&self, mm: f64) -> f32 {
        // The floor keeps the light out of the slow, subnormal numbers.
        if self.beam_mm == 0.0 { 1.0 } else { exp((-2.0 * (mm / self.beam_mm).powi(2)).max(-20.0) as f32) }
    }

    /// The beam times the transmission of the face that it enters, on a grid: `[y][x]`.
    pub fn entry_map(&self, xs_mm: &[f64], ys_mm: &[f64]) -> Matrix {
        let mut map = self.entry_face.transmission(xs_mm, ys_mm);
        let across: Vec<f32> = xs_mm.iter().map(|mm| self.beam_profile(mm - self.beam_centre.x_mm)).collect();
        for (row, mm) in ys_mm.iter().enumerate() {
            let down = self.beam_profile(mm - self.beam_centre.y_mm);
            map.row_mut(row).iter_mut().zip(&across).for_each(|(value, across)| *value *= across * down);
        }
        map
    }

    /// The transmission of the face that the camera sees, on a grid: `[y][x]`.
    pub fn exit_map(&self, xs_mm: &[f64], ys_mm: &[f64]) -> Matrix {
        self.exit_face.transmission(xs_mm, ys_mm)
    }

    /// The slab's modulation transfer function, which is 1 at 0.
    pub fn transfer(&self, rad_per_mm: f64) -> f64 {
        self.slab.transfer(rad_per_mm)
    }

    /// What the camera sees at a point of its region, in pixels from the region's corner: the middle of the first
    /// pixel is at 0.5. With `u` that point in half-widths from the axis, the lens stretches it by
    /// `1 + distortion (u.u + tilt.u) / 2`.
    pub fn lens(&self, x_px: f64, y_px: f64) -> Place {
        let x_mm = x_px * self.pixel_mm - self.region_mm[0] / 2.0;
        let y_mm = y_px * self.pixel_mm - self.region_mm[1] / 2.0;
        let half_mm = self.region_mm[0].max(self.region_mm[1]) / 2.0;
        let [x, y] = [x_mm / half_mm, y_mm / half_mm];
        let stretch = 1.0 + self.distortion * (x * (x + self.tilt[0]) + y * (y + self.tilt[1])) / 2.0;
        Place { x_mm: x_mm * stretch, y_mm: y_mm * stretch }
    }

    /// No stretch of the lens is greater.
    pub(crate) fn widest_stretch(&self) -> f64 {
        1.0 + (2.0 * self.distortion).max(-self.distortion / 4.0)
    }
}

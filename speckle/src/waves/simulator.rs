//! The bench with its diffuser at one place.
//!
//! Two Fresnel integrals in a row give the camera's field, up to a phase, as
//! `E(u) = sum over x of O(x) T(x) exp(-2 pi i x u / (lambda z2))`. `O` is the object's light. The pupil `T` is the
//! iris, the screen and the curvature of both legs, and is the same for every object. The object and the window
//! are small, so only the low spatial frequencies of `T` join a mirror to a pixel: `T` is filtered down to a
//! coarse grid once, and each frame is worked out there.

use std::f32::consts::TAU;
use std::sync::{Mutex, PoisonError};

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f32x16};
use goldeye_numerics::{Matrix, level};
use goldeye_optics::SettingsError;
use goldeye_optics::math::{LANES, cos_turns};

use super::far_field::{self, FarField, Quadrants};
use super::mirrors::{Mirrors, Object, sinc};
use super::resample::Filter;
use super::{Place, Screen, Setup};

/// The filter is a sinc over this many coarse samples to each side, in a window of this shape. Its error is
/// near 0.1% of the field.
const REACH: f64 = 11.0;
const WINDOW_SHAPE: f64 = 5.6;
/// The rim of the pupil is left out as far as it holds no more than this share of the energy.
const NEGLIGIBLE: f64 = 2e-5;

/// Gives the camera's frame for any object. Any number of threads may share it.
pub struct Simulator {
    mirrors: Mirrors,
    pupil: Quadrants,
    far_field: FarField,
    spare_fields: Mutex<Vec<Quadrants>>,
}

impl Simulator {
    pub fn new(setup: &Setup, place: Place) -> Result<Self, SettingsError> {
        let screen = Screen::new(setup, place)?;
        let side = setup.screen_side();
        let pitch = setup.screen_pitch_um();
        let ratio = setup.pupil_pitch_um() / pitch;
        let centre = (side as f64 / 2.0 / ratio + REACH) as usize + 1;
        let kernel = |distance: f64| {
            let window = (1.0 - (distance / ratio / REACH).powi(2)).max(0.0).sqrt() - 1.0;
            pitch / setup.fresnel_areas()[1].sqrt() * sinc(distance / ratio) * (WINDOW_SHAPE * window).exp()
        };
        let place = |coarse| (coarse + 0.5 - centre as f64) * ratio + (side - 1) as f64 / 2.0;
        let filter = Filter::new(side, 0..2 * centre, place, REACH * ratio, kernel);
        let fine = dispatch!(level(), simd => fine_pupil(simd, setup, &screen));
        let coarse = fine.map(|part| filter.apply(&filter.apply(&part)));

        let value = |part: usize, sides: [usize; 2], outwards: [usize; 2]| {
            if outwards.iter().any(|&steps| steps >= centre) {
                return 0.0;
            }
            let [y, x] =
                [0, 1].map(|axis| [centre + outwards[axis], centre - 1 - outwards[axis]][sides[axis]]);
            coarse[part].row(y)[x]
        };
        let half = lit_half(&coarse, centre).next_multiple_of(LANES);
        let quadrant =
            |sides| [0, 1].map(|part| Matrix::from_fn(half, half, |y, x| value(part, sides, [y, x])));
        Ok(Self {
            mirrors: Mirrors::new(setup, half),
            pupil: [0, 1].map(|y| [0, 1].map(|x| quadrant([y, x]))),
            far_field: FarField::new(setup, half),
            spare_fields: Mutex::default(),
        })
    }

    /// The frame row by row, in units of the intensity on a lit mirror.
    pub fn frame(&self, object: Object) -> Vec<f32> {
        let spares = || self.spare_fields.lock().unwrap_or_else(PoisonError::into_inner);
        let mut field = spares().pop().unwrap_or_else(far_field::empty);
        self.mirrors.shine(object, &mut field);
        let frame = self.far_field.frame(&mut field, &self.pupil);
        spares().push(field);
        frame
    }
}

/// The real and the imaginary part of `T` on the screen's grid.
#[inline(always)]
fn fine_pupil<S: Simd>(simd: S, setup: &Setup, screen: &Screen) -> [Matrix; 2] {
    let side = setup.screen_side();
    let pitch = setup.screen_pitch_um();
    let width = screen.radians.stride();
    let curvature: f64 = setup.fresnel_areas().iter().map(|area| 0.5 / area).sum();
    let squares = || (0..width).map(|index| ((index as f64 + 0.5 - side as f64 / 2.0) * pitch).powi(2));
    let turns: Vec<f32> = squares().map(|square| (square * curvature).fract() as f32).collect();
    let radii: Vec<f32> = squares().map(|square| (square / (setup.iris_um() / 2.0).powi(2)) as f32).collect();
    let mut parts = [(); 2].map(|()| Matrix::zeros(side, side));
    for y in 0..side {
        for x in (0..width).step_by(LANES) {
            let at = y * width + x;
            let phase = f32x16::from_slice(simd, &screen.radians.data[at..][..LANES]);
            let phase = phase.mul_add(1.0 / TAU, f32x16::from_slice(simd, &turns[x..][..LANES]) + turns[y]);
            let open = (f32x16::from_slice(simd, &radii[x..][..LANES]) + radii[y]).simd_le(1.0);
            for (part, delay) in parts.iter_mut().zip([0.0, 0.25]) {
                let value = open.select(cos_turns(phase - delay), f32x16::splat(simd, 0.0));
                value.store_slice(&mut part.data[at..][..LANES]);
            }
        }
    }
    parts
}

/// The samples from the axis outwards that matter. Light from the rim of a wide iris misses the window.
fn lit_half(pupil: &[Matrix; 2], centre: usize) -> usize {
    let mut rings = vec![0.0; centre];
    let outwards = |index: usize| index.checked_sub(centre).unwrap_or_else(|| centre - 1 - index);
    for part in pupil {
        for (y, row) in part.data.chunks_exact(part.stride()).take(2 * centre).enumerate() {
            for (x, value) in row[..2 * centre].iter().enumerate() {
                rings[outwards(x).max(outwards(y))] += f64::from(value * value);
            }
        }
    }
    let mut spare = NEGLIGIBLE * rings.iter().sum::<f64>();
    let matters = |energy: &f64| {
        spare -= energy;
        spare < 0.0
    };
    rings.iter().rposition(matters).map_or(centre, |ring| ring + 1)
}

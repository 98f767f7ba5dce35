//! The light that the mirrors send to the diffuser.
//!
//! Without its curvature, which the pupil holds, the field there is
//! `O(x) = integral of o(s) exp(i pi (s^2 - 2 s x) / (lambda z)) ds`. Mirrors are square, so each lit cell of the
//! object adds the product of a profile along x and one along y.

use std::f64::consts::PI;
use std::ops::Range;

use goldeye_numerics::Matrix;
use goldeye_optics::{TILE, Target};

use super::Setup;
use super::far_field::Quadrants;

/// What the mirrors show.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Object {
    /// Each mirror shows the pixel that holds its centre.
    Target(Target),
    /// A small square on the axis.
    Point,
}

/// The row of the profiles that follows those of a target's cells.
const POINT: usize = TILE;

/// `profiles[side of the axis][real or imaginary]` has a row for each cell, from the axis outwards.
pub struct Mirrors {
    profiles: [[Matrix; 2]; 2],
}

impl Mirrors {
    pub fn new(setup: &Setup, half: usize) -> Self {
        let [area, _] = setup.fresnel_areas();
        let pitch = setup.pupil_pitch_um();
        let mirrors_of = |cell: usize| -> (Range<usize>, usize) {
            let first = |cell: usize| (2 * cell * setup.mirrors + TILE - 1) / (2 * TILE);
            match cell {
                POINT => (0..setup.point_mirrors, setup.point_mirrors),
                _ => (first(cell)..first(cell + 1), setup.mirrors),
            }
        };
        // A strip of a mirror is so narrow that the phase across it is linear, and its integral a sinc.
        let strips = (8.0 * setup.mirror_um / area.sqrt()).ceil() as usize;
        let width = setup.mirror_um / strips as f64;
        let profile = |cell, x: f64, part: fn(f64) -> f64| {
            let (mirrors, across) = mirrors_of(cell);
            let strip = |strip: usize| {
                let s = (strip as f64 + 0.5) * width - across as f64 * setup.mirror_um / 2.0;
                width * sinc((x - s) * width / area) * part(PI * s * (s - 2.0 * x) / area)
            };
            (mirrors.start * strips..mirrors.end * strips).map(strip).sum::<f64>() / area.sqrt()
        };
        let side = |sign: f64| {
            [f64::cos, f64::sin].map(|part| {
                Matrix::from_fn(TILE + 1, half, |cell, at| {
                    profile(cell, sign * (at as f64 + 0.5) * pitch, part) as f32
                })
            })
        };
        Self { profiles: [side(1.0), side(-1.0)] }
    }

    /// Sets `field` to `O / (lambda z)`.
    pub fn shine(&self, object: Object, field: &mut Quadrants) {
        let rows: Vec<(usize, Vec<usize>)> = match object {
            Object::Point => vec![(POINT, vec![POINT])],
            Object::Target(target) => (0..TILE)
                .map(|y| (y, (0..TILE).filter(|&x| target.is_lit(x, y)).collect::<Vec<_>>()))
                .filter(|(_, lit)| !lit.is_empty())
                .collect(),
        };
        let width = self.profiles[0][0].stride();
        // Each lit row takes two rows of a real matrix: (a + ib)(c + id) is [a, -b].[c, d] + i [b, a].[c, d].
        let stack = |parts: [(&Matrix, f32); 2], along_x: bool| {
            let mut stack = Matrix::zeros(2 * rows.len(), width);
            for (index, sums) in stack.data.chunks_exact_mut(width).enumerate() {
                let (y, lit) = &rows[index / 2];
                let (profiles, sign) = parts[index % 2];
                for cell in if along_x { &lit[..] } else { std::slice::from_ref(y) } {
                    let profile = &profiles.data[cell * width..][..width];
                    sums.iter_mut().zip(profile).for_each(|(sum, value)| *sum += sign * value);
                }
            }
            stack
        };
        let along_x = self.profiles.each_ref().map(|[re, im]| stack([(re, 1.0), (im, 1.0)], true));
        for ([re, im], field) in self.profiles.iter().zip(field) {
            let along_y = [stack([(re, 1.0), (im, -1.0)], false), stack([(im, 1.0), (re, 1.0)], false)];
            for (along_x, parts) in along_x.iter().zip(field) {
                parts
                    .iter_mut()
                    .zip(&along_y)
                    .for_each(|(part, along_y)| part.set_transposed_product(along_y, along_x));
            }
        }
    }
}

/// `sin(pi x) / (pi x)`.
pub fn sinc(x: f64) -> f64 {
    if x == 0.0 { 1.0 } else { (PI * x).sin() / (PI * x) }
}

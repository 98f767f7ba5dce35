//! How a target moves or fades.

use std::f64::consts::{PI, TAU};

use rand::Rng;

/// Jumps in any direction, mirrored back into a square around the axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Walk {
    /// Half the square's side.
    pub range_mm: f64,
    pub min_jump_mm: f64,
    pub max_jump_mm: f64,
}

impl Walk {
    /// An endless path, in millimetres from the axis.
    pub fn path(&self, rng: &mut impl Rng) -> impl Iterator<Item = [f64; 2]> {
        let Self { range_mm: range, min_jump_mm, max_jump_mm } = *self;
        let mirror = move |mm: f64| match range {
            0.0 => 0.0,
            _ => ((mm - range).rem_euclid(4.0 * range) - 2.0 * range).abs() - range,
        };
        let mut free_mm = [(); 2].map(|()| rng.random_range(-range..=range));
        std::iter::repeat_with(move || {
            let (sin, cos) = rng.random_range(0.0..TAU).sin_cos();
            let length = rng.random_range(min_jump_mm..=max_jump_mm);
            free_mm = [free_mm[0] + length * cos, free_mm[1] + length * sin];
            free_mm.map(mirror)
        })
    }
}

/// How far a target that fades in and out over `frames` has appeared in one of them.
pub fn fade(frame: u32, frames: u32) -> f64 {
    (PI * f64::from(frame + 1) / f64::from(frames)).sin().powi(2)
}

//! How a target moves or fades.

use std::f64::consts::{PI, TAU};

use rand::Rng;

/// Jumps in any direction or a smooth path, mirrored back into a square around the axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Walk {
    /// Half the square's side.
    pub range_mm: f64,
    pub min_jump_mm: f64,
    pub max_jump_mm: f64,
    /// The correlation of one step with the next: `step = s * last step + sqrt(1 - s^2) * jump`, which is as long as a
    /// jump on average.
    pub smoothness: f64,
}

impl Walk {
    /// An endless path, in millimetres from the axis.
    pub fn path(&self, rng: &mut impl Rng) -> impl Iterator<Item = [f64; 2]> {
        let Self { range_mm: range, min_jump_mm, max_jump_mm, smoothness } = *self;
        let mirror = move |mm: f64| match range {
            0.0 => 0.0,
            _ => ((mm - range).rem_euclid(4.0 * range) - 2.0 * range).abs() - range,
        };
        let mut free_mm = [(); 2].map(|()| rng.random_range(-range..=range));
        let mut last_step: Option<[f64; 2]> = None;
        std::iter::repeat_with(move || {
            let (sin, cos) = rng.random_range(0.0..TAU).sin_cos();
            let length = rng.random_range(min_jump_mm..=max_jump_mm);
            let jump = [length * cos, length * sin];
            let fresh = (1.0 - smoothness * smoothness).sqrt();
            let step = last_step
                .map_or(jump, |last| [0, 1].map(|axis| smoothness * last[axis] + fresh * jump[axis]));
            last_step = Some(step);
            free_mm = [free_mm[0] + step[0], free_mm[1] + step[1]];
            free_mm.map(mirror)
        })
    }
}

/// How far a target that fades in and out over `frames` has appeared in one of them.
pub fn fade(frame: u32, frames: u32) -> f64 {
    (PI * f64::from(frame + 1) / f64::from(frames)).sin().powi(2)
}

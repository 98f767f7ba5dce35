//! The light of a bench, as a few hundred numbers.
//!
//! ```text
//! light = gain * exit * lens(blur(entry * target))        level = ln(1 + saturation * light) / saturation
//! ```
//!
//! `saturation * light` is the target's light over the stray light. Lengths on the display are in the tile's pixels.

use goldeye_numerics::{Separable, exp, ln};
use serde::{Deserialize, Serialize};

use crate::error::{Result, require};
use crate::front_end::offset::{Linear, Offset};

pub const MAX_HARMONICS: usize = 32;
const MAX_KNOTS: usize = 32;
/// A bump's standard deviation, as a share of the distance between knots.
const BUMP_WIDTH: f32 = 0.8;
/// The least light, as a share of the stray light. Only a noisy estimate of a target goes below it.
const LEAST_LIGHT: f32 = 0.05;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Light {
    pub blur: Blur,
    /// The beam and the slab's near face, over the display.
    pub entry: Field,
    /// The slab's far face and the lens's vignetting, over the cells.
    pub exit: Field,
    pub lens: Lens,
    /// Below 0 for a dark target.
    pub gain: f32,
    pub saturation: f32,
    pub series: Series,
}

/// The slab's transfer function. With `x = k * width / sqrt(tails)`:
///
/// ```text
/// ln H(k) = -tails * (sqrt(1 + x^2) - 1) + sum of shape[j] * x^2 / (x^2 + 4^j)
/// ```
///
/// The first term is a Gaussian's at low frequencies, and falls exponentially at high ones, as diffusion's does.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Blur {
    pub width_pixels: f32,
    /// The larger, the nearer to a Gaussian.
    pub tails: f32,
    pub shape: [f32; 3],
}

impl Blur {
    pub fn transfer(&self, rad_per_pixel: f32) -> f32 {
        let squared = (rad_per_pixel * self.width_pixels).powi(2) / self.tails;
        let steps: f32 =
            self.shape.iter().zip([1.0, 4.0, 16.0]).map(|(step, at)| step * squared / (squared + at)).sum();
        exp((steps - self.tails * ((1.0 + squared).sqrt() - 1.0)).min(1.0))
    }
}

/// The blur is worked out as a Fourier series, which repeats with this period.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Series {
    pub period_pixels: f32,
    pub harmonics: usize,
}

/// A smooth factor over a plane. Its logarithm is a quadratic, which is a Gaussian beam, plus a square of bumps.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Field {
    /// The unit of x and y. The knots span -1 to 1 of it.
    pub half_width: f32,
    /// Of x, y, x^2, xy and y^2.
    pub quadratic: [f32; 5],
    /// The height of each bump, by rows.
    pub knots: Vec<f32>,
}

impl Field {
    pub fn even(half_width: f32) -> Self {
        Self { half_width, quadratic: [0.0; 5], knots: vec![] }
    }

    pub fn is_even(&self) -> bool {
        self.quadratic.iter().chain(&self.knots).all(|&term| term == 0.0)
    }

    /// Its values on a grid of unit spacing whose middle is the origin, by rows.
    pub fn on_grid(&self, height: usize, width: usize) -> Vec<f32> {
        let place = |index: usize, side: usize| (index as f32 - (side - 1) as f32 / 2.0) / self.half_width;
        let mut values = vec![0.0; height * width];
        if let side @ 2.. = self.knots.len().isqrt() {
            let bump = |axis: usize, index: usize, knot: usize| {
                let knots_away =
                    (place(index, [height, width][axis]) + 1.0) * (side - 1) as f32 / 2.0 - knot as f32;
                // Cut off, since the products of far smaller numbers are subnormal and slow.
                if knots_away.abs() < 5.0 { exp(-0.5 * (knots_away / BUMP_WIDTH).powi(2)) } else { 0.0 }
            };
            Separable::new([side; 2], [height, width], bump).apply(&self.knots, &mut values);
        }
        let [by_x, by_y, by_xx, by_xy, by_yy] = self.quadratic;
        for (row, values) in values.chunks_exact_mut(width).enumerate() {
            let y = place(row, height);
            for (column, value) in values.iter_mut().enumerate() {
                let x = place(column, width);
                let quadratic = x * (by_x + by_xx * x + by_xy * y) + y * (by_y + by_yy * y);
                *value = exp((*value + quadratic).clamp(-10.0, 5.0));
            }
        }
        values
    }

    fn check(&self) -> Result<()> {
        let side = self.knots.len().isqrt();
        require!(
            side * side == self.knots.len() && side <= MAX_KNOTS,
            "a field has a square of up to {MAX_KNOTS} knots a side"
        );
        require!(self.half_width >= 0.1, "a field's half width must be at least 0.1");
        Ok(())
    }
}

/// Which point of the display a cell sees: `linear * (u + bend(u))`, for a cell at `u` from the middle.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lens {
    /// From cells to the tile's pixels. It holds any mirroring and turn.
    pub linear: Linear,
    /// Keystone and barrel: the factors of x^2, xy, y^2, x^3, x^2 y, x y^2 and y^3, with all in half widths of the region.
    pub bend: [Offset; 7],
}

impl Lens {
    pub fn straight(linear: Linear) -> Self {
        Self { linear, bend: Default::default() }
    }

    /// How far from a cell's own place it looks, in cells.
    pub fn bend_at(&self, cell: Offset, half_width_cells: f32) -> Offset {
        let Offset { x, y } = cell * half_width_cells.recip();
        let powers = [x * x, x * y, y * y, x * x * x, x * x * y, x * y * y, y * y * y];
        let sum = self
            .bend
            .iter()
            .zip(powers)
            .fold(Offset::default(), |sum, (&factor, power)| sum + factor * power);
        sum * half_width_cells
    }
}

impl Light {
    /// The light of the stabilised blob. If the target `moves`, that is the same slab in an even beam and behind a
    /// perfect lens, where a blob looks the same wherever it is.
    pub fn of_blob(&self, moves: bool) -> Self {
        if moves { self.evened() } else { self.clone() }
    }

    pub fn evened(&self) -> Self {
        let middle = |field: &Field| field.on_grid(1, 1)[0];
        Self {
            entry: Field::even(self.entry.half_width),
            exit: Field::even(self.exit.half_width),
            lens: Lens::straight(self.lens.linear),
            gain: self.gain * middle(&self.entry) * middle(&self.exit),
            ..*self
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        let Self { blur, series, lens, .. } = self;
        require!(blur.width_pixels > 0.0 && blur.tails >= 1e-3, "the blur's width and tails must be above 0");
        require!(
            series.period_pixels >= 1.0 && (1..=MAX_HARMONICS).contains(&series.harmonics),
            "the blur takes 1 to {MAX_HARMONICS} harmonics of a period of at least one pixel"
        );
        require!(
            (0.01..=100.0).contains(&lens.linear.scale()),
            "a cell must span 0.01 to 100 of the tile's pixels"
        );
        self.entry.check()?;
        self.exit.check()
    }
}

/// The level that some light gives.
#[inline(always)]
pub fn level_of(light: f32, saturation: f32) -> f32 {
    let z = saturation * light;
    let series = light * (1.0 - z * (0.5 - z * (1.0 / 3.0 - 0.25 * z)));
    if z.abs() < 0.05 { series } else { ln((1.0 + z).max(LEAST_LIGHT)) / saturation }
}

/// The light that gives a level.
#[inline(always)]
pub fn light_of(level: f32, saturation: f32) -> f32 {
    let z = saturation * level;
    let series = level * (1.0 + z * (0.5 + z * (1.0 / 6.0 + z / 24.0)));
    if z.abs() < 0.05 { series } else { (exp(z.min(12.0)) - 1.0) / saturation }
}

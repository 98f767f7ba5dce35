//! One target.

use std::sync::Arc;

use goldeye_numerics::{TILE, side_of};

/// A square tile of grey levels. Its copies share their pixels.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    levels: Arc<[u8]>,
}

impl Target {
    /// The usual tile, in which the pixel at `(x, y)` is white if `is_lit(x, y)` and otherwise black.
    pub fn from_fn(mut is_lit: impl FnMut(usize, usize) -> bool) -> Self {
        Self::from_levels(TILE, |x, y| f32::from(is_lit(x, y)))
    }

    /// The tile of this side whose pixel at `(x, y)` has a `level` from 0 to 1.
    pub fn from_levels(size: usize, mut level: impl FnMut(usize, usize) -> f32) -> Self {
        Self {
            levels: (0..size * size).map(|at| (255.0 * level(at % size, at / size)).round() as u8).collect(),
        }
    }

    /// Pixels a side.
    pub fn size(&self) -> usize {
        side_of(&self.levels)
    }

    /// The pixels from 0 to 255, row by row.
    pub fn levels(&self) -> &[u8] {
        &self.levels
    }

    /// The pixel in column `x` of row `y`, from 0 to 1.
    pub fn level(&self, x: usize, y: usize) -> f32 {
        f32::from(self.levels[y * self.size() + x]) / 255.0
    }

    /// Whether that pixel is nearer to white than to black.
    pub fn is_lit(&self, x: usize, y: usize) -> bool {
        self.level(x, y) > 0.5
    }

    /// How many white pixels would give as much light, rounded up.
    pub fn area(&self) -> u32 {
        self.levels.iter().map(|&level| u32::from(level)).sum::<u32>().div_ceil(255)
    }

    /// The centre of mass, in pixels from the top left corner, unless all is black.
    pub fn centre(&self) -> Option<[f64; 2]> {
        let size = self.size();
        let moment = |lever: &dyn Fn(usize) -> usize| {
            self.levels.iter().enumerate().map(|(at, &level)| lever(at) * usize::from(level)).sum::<usize>()
                as f64
        };
        let mass = moment(&|_| 1);
        (mass > 0.0).then(|| [moment(&|at| at % size), moment(&|at| at / size)].map(|sum| sum / mass + 0.5))
    }

    /// The pixels from 0 to 1, row by row.
    pub fn to_f32(&self) -> Vec<f32> {
        self.levels.iter().map(|&level| f32::from(level) / 255.0).collect()
    }
}

impl Default for Target {
    fn default() -> Self {
        Self::from_fn(|_, _| false)
    }
}

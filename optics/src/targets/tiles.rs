//! From grey images of any size to black-and-white tiles, such that nothing that is drawn vanishes.

use super::{Fault, TILE, Target};

type Cells = [f32; TILE * TILE];

/// An image this bright, as a share of its set's range, has the set's threshold.
const BRIGHT: f32 = 0.75;
/// A line one pixel wide covers `1 / scale` of a cell, or half of that in each of two.
const LEAST_LINE_WIDTH_PX: f32 = 0.4;

/// The darkest and the brightest of some pixels.
#[derive(Clone, Copy, Debug)]
pub struct Levels {
    darkest: f32,
    brightest: f32,
}

impl Levels {
    fn of(pixels: impl Iterator<Item = f32>) -> Result<Self, Fault> {
        let mut levels = Self { darkest: f32::MAX, brightest: f32::MIN };
        let mut finite = true;
        for pixel in pixels {
            levels.darkest = if pixel < levels.darkest { pixel } else { levels.darkest };
            levels.brightest = if pixel > levels.brightest { pixel } else { levels.brightest };
            finite &= pixel.is_finite();
        }
        if finite { Ok(levels) } else { Err(Fault::NotFinite) }
    }

    /// Of all the pixels of a set. Its black is 0, unless some pixel is lower.
    pub fn of_set(pixels: impl Iterator<Item = f32>) -> Result<Self, Fault> {
        let Self { darkest, brightest } = Self::of(pixels)?;
        let darkest = darkest.min(0.0);
        if brightest > darkest { Ok(Self { darkest, brightest }) } else { Err(Fault::Black) }
    }

    fn middle(self) -> f32 {
        self.darkest / 2.0 + self.brightest / 2.0
    }

    /// The middle of the set's range, unless this image is dim or has a bright ground: then that of its own.
    fn threshold(self, set: Self) -> f32 {
        let is_bright = self.brightest - set.darkest >= BRIGHT * (set.brightest - set.darkest);
        let is_flat = self.darkest == self.brightest;
        if is_flat || (is_bright && self.darkest <= set.middle()) { set.middle() } else { self.middle() }
    }
}

/// A grey image, scaled to fit the tile and centred.
pub struct GreyTile {
    levels: Levels,
    /// Each cell's mean, with 0 where the image does not reach.
    means: Cells,
    /// The share of each cell that the image reaches, unless it is square.
    reach: Option<Box<Cells>>,
    /// Strokes too thin to fill half a cell.
    thin: Target,
}

impl GreyTile {
    pub fn new(width: usize, height: usize, grey: impl Fn(usize, usize) -> f32) -> Result<Self, Fault> {
        let grey = &grey;
        let levels = Levels::of((0..height).flat_map(|y| (0..width).map(move |x| grey(x, y))))?;
        let scale = width.max(height) as f32 / TILE as f32;
        let lit = |x, y| f32::from(grey(x, y) > levels.middle());
        Ok(Self {
            levels,
            means: fit(width, height, grey),
            reach: (width != height).then(|| Box::new(fit(width, height, |_, _| 1.0))),
            thin: if scale != 1.0 { ridges(&fit(width, height, lit), scale) } else { Target::default() },
        })
    }

    /// The darkest and the brightest pixel of the image.
    pub fn extremes(&self) -> [f32; 2] {
        [self.levels.darkest, self.levels.brightest]
    }

    pub fn target(&self, set: Levels) -> Target {
        let threshold = self.levels.threshold(set);
        Target::from_fn(|x, y| {
            let margin = self.reach.as_ref().map_or(0.0, |reach| 1.0 - reach[y * TILE + x]);
            self.thin.is_lit(x, y) || self.means[y * TILE + x] + margin * set.darkest > threshold
        })
    }
}

/// The cells along the crests of `cover`, the lit share of each cell. The edge of a wide shape is a slope and no
/// crest, so it stays where it is. A speck beside larger shapes is dropped.
fn ridges(cover: &Cells, scale: f32) -> Target {
    let most = cover.iter().copied().fold(0.0, f32::max);
    let least = (LEAST_LINE_WIDTH_PX / scale).min(most / 2.0);
    let at = |x: usize, y: usize| if x < TILE && y < TILE { cover[y * TILE + x] } else { 0.0 };
    Target::from_fn(|x, y| {
        let here = at(x, y);
        let along_x = [at(x.wrapping_sub(1), y), at(x + 1, y)];
        let along_y = [at(x, y.wrapping_sub(1)), at(x, y + 1)];
        let change = |[before, after]: [f32; 2]| (here - before).abs() + (here - after).abs();
        let [before, after] = if change(along_x) > change(along_y) { along_x } else { along_y };
        here > least && here >= before && here > after
    })
}

/// Scales an image to fit the tile, centred on 0. Each cell is the mean of the area that it covers.
fn fit(width: usize, height: usize, grey: impl Fn(usize, usize) -> f32) -> Cells {
    if [width, height] == [TILE; 2] {
        return std::array::from_fn(|index| grey(index % TILE, index / TILE));
    }
    let cell = width.max(height) as f32 / TILE as f32;
    let shares = |index: usize, side: usize| {
        let from = side as f32 / 2.0 + (index as f32 - TILE as f32 / 2.0) * cell;
        let to = from + cell;
        (from as usize..(to.ceil() as usize).min(side))
            .map(move |pixel| (pixel, (to.min(pixel as f32 + 1.0) - from.max(pixel as f32)) / cell))
    };
    std::array::from_fn(|index| {
        let row = |y| shares(index % TILE, width).map(|(x, share)| share * grey(x, y)).sum::<f32>();
        shares(index / TILE, height).map(|(y, share)| share * row(y)).sum()
    })
}

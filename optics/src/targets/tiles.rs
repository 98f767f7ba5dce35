//! From grey images of any size to tiles, such that nothing that is drawn vanishes.

use goldeye_numerics::side_of;

use super::{Fault, MAX_BYTES, Target, Targets, TileFormat};

/// An image this bright, as a share of its set's range, has the set's threshold.
const BRIGHT: f32 = 0.75;
/// A line one pixel wide covers `1 / scale` of a cell, or half of that in each of two.
const LEAST_LINE_WIDTH_PX: f32 = 0.4;

/// What became of a set's images on their way to tiles.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Conversion {
    /// The longest side of an image that was scaled, if any was.
    pub scaled_from: Option<usize>,
    /// Whether greys were split into black and white.
    pub is_thresholded: bool,
}

/// How images become targets.
#[derive(Clone, Copy)]
pub struct Tiling {
    pub format: TileFormat,
    /// White is the brightest pixel of the set, or this if it is brighter.
    pub least_white: f32,
}

impl Tiling {
    pub fn new(format: TileFormat) -> Self {
        Self { format, least_white: f32::MIN }
    }

    /// `pixels` are those of the whole set, or at least its extremes.
    pub fn targets(
        self,
        pixels: impl Iterator<Item = f32>,
        tiles: impl ExactSizeIterator<Item = Result<GreyTile, Fault>>,
    ) -> Result<Targets, Fault> {
        let format = self.format;
        if (tiles.len() * format.pixels()) as u64 > MAX_BYTES {
            return Err(Fault::TooLarge);
        }
        let set = Levels::of_set(pixels, self.least_white)?;
        let mut conversion = Conversion::default();
        let mut targets = vec![];
        for tile in tiles {
            let tile = tile?;
            conversion.scaled_from = conversion.scaled_from.max(tile.scaled_from);
            conversion.is_thresholded |= tile.has_greys && !format.is_grey();
            targets.push(if format.is_grey() { tile.in_grey(set, format) } else { tile.thresholded(set) });
        }
        Ok(Targets { targets, format, conversion })
    }
}

/// The darkest and the brightest of some pixels.
#[derive(Clone, Copy, Debug)]
struct Levels {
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
    fn of_set(pixels: impl Iterator<Item = f32>, least_white: f32) -> Result<Self, Fault> {
        let Self { darkest, brightest } = Self::of(pixels)?;
        let brightest = brightest.max(least_white);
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
    scaled_from: Option<usize>,
    /// Whether the image has a pixel between its darkest and its brightest.
    has_greys: bool,
    /// Each cell's mean, with 0 where the image does not reach.
    means: Vec<f32>,
    /// The share of each cell that the image reaches, unless it is square.
    reach: Option<Vec<f32>>,
    /// Strokes too thin to fill half a cell, if it was scaled.
    thin: Option<Target>,
}

impl GreyTile {
    /// For a tile of `size` pixels a side.
    pub fn new(
        size: usize,
        width: usize,
        height: usize,
        grey: impl Fn(usize, usize) -> f32,
    ) -> Result<Self, Fault> {
        let grey = &grey;
        let pixels = || (0..height).flat_map(|y| (0..width).map(move |x| grey(x, y)));
        let levels = Levels::of(pixels())?;
        let scaled_from = Some(width.max(height)).filter(|&side| side != size);
        let lit = |x, y| f32::from(grey(x, y) > levels.middle());
        Ok(Self {
            levels,
            scaled_from,
            has_greys: pixels().any(|pixel| levels.darkest < pixel && pixel < levels.brightest),
            means: fit(size, width, height, grey),
            reach: (width != height).then(|| fit(size, width, height, |_, _| 1.0)),
            thin: scaled_from.map(|side| ridges(&fit(size, width, height, lit), side as f32 / size as f32)),
        })
    }

    /// The darkest and the brightest pixel of the image.
    pub fn extremes(&self) -> [f32; 2] {
        [self.levels.darkest, self.levels.brightest]
    }

    /// A cell's mean, with the set's black around the image.
    fn mean(&self, at: usize, set: Levels) -> f32 {
        self.means[at] + self.reach.as_ref().map_or(0.0, |reach| 1.0 - reach[at]) * set.darkest
    }

    fn thresholded(&self, set: Levels) -> Target {
        let size = side_of(&self.means);
        let threshold = self.levels.threshold(set);
        Target::from_levels(size, |x, y| {
            let is_thin = self.thin.as_ref().is_some_and(|thin| thin.is_lit(x, y));
            f32::from(is_thin || self.mean(y * size + x, set) > threshold)
        })
    }

    fn in_grey(&self, set: Levels, format: TileFormat) -> Target {
        Target::from_levels(format.size, |x, y| {
            format.nearest_level(
                (self.mean(y * format.size + x, set) - set.darkest) / (set.brightest - set.darkest),
            )
        })
    }
}

/// The cells along the crests of `cover`, the lit share of each cell. The edge of a wide shape is a slope and no
/// crest, so it stays where it is. A speck beside larger shapes is dropped.
fn ridges(cover: &[f32], scale: f32) -> Target {
    let size = side_of(cover);
    let most = cover.iter().copied().fold(0.0, f32::max);
    let least = (LEAST_LINE_WIDTH_PX / scale).min(most / 2.0);
    let at = |x: usize, y: usize| if x < size && y < size { cover[y * size + x] } else { 0.0 };
    Target::from_levels(size, |x, y| {
        let here = at(x, y);
        let along_x = [at(x.wrapping_sub(1), y), at(x + 1, y)];
        let along_y = [at(x, y.wrapping_sub(1)), at(x, y + 1)];
        let change = |[before, after]: [f32; 2]| (here - before).abs() + (here - after).abs();
        let [before, after] = if change(along_x) > change(along_y) { along_x } else { along_y };
        f32::from(here > least && here >= before && here > after)
    })
}

/// Scales an image to fit the tile, centred on 0. Each cell is the mean of the area that it covers.
fn fit(size: usize, width: usize, height: usize, grey: impl Fn(usize, usize) -> f32) -> Vec<f32> {
    if [width, height] == [size; 2] {
        return (0..size * size).map(|index| grey(index % size, index / size)).collect();
    }
    let cell = width.max(height) as f32 / size as f32;
    let shares = |index: usize, side: usize| {
        let from = side as f32 / 2.0 + (index as f32 - size as f32 / 2.0) * cell;
        let to = from + cell;
        (from as usize..(to.ceil() as usize).min(side))
            .map(move |pixel| (pixel, (to.min(pixel as f32 + 1.0) - from.max(pixel as f32)) / cell))
    };
    let mean = |index: usize| {
        let row = |y| shares(index % size, width).map(|(x, share)| share * grey(x, y)).sum::<f32>();
        shares(index / size, height).map(|(y, share)| share * row(y)).sum()
    };
    (0..size * size).map(mean).collect()
}

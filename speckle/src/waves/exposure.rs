//! What a camera adds to speckle and takes from it: a dark level, and the peaks that it clips.
//!
//! Both lower the contrast, as ballistic light does. Values here are intensities over their frame's mean, less 1.

use std::f64::consts::E;

/// A beam's profile is taken as even within each of this many blocks to a side.
const BLOCKS: usize = 8;
const MOST_DARK: f64 = 0.99;

/// The mean intensity in each block of a frame.
pub struct Profile {
    means: Vec<f64>,
    width: usize,
    height: usize,
}

impl Profile {
    pub fn new(values: &[f32], width: usize) -> Self {
        let mut profile = Self { means: vec![0.0; BLOCKS * BLOCKS], width, height: values.len() / width };
        let mut counts = [0.0; BLOCKS * BLOCKS];
        for (y, row) in values.chunks_exact(width).enumerate() {
            for (x, &value) in row.iter().enumerate() {
                let block = profile.block(x, y);
                profile.means[block] += 1.0 + f64::from(value);
                counts[block] += 1.0;
            }
        }
        profile.means.iter_mut().zip(counts).for_each(|(sum, count)| *sum /= count);
        profile
    }

    fn block(&self, x: usize, y: usize) -> usize {
        y * BLOCKS / self.height * BLOCKS + x * BLOCKS / self.width
    }

    fn at(&self, pixel: usize) -> f64 {
        self.means[self.block(pixel % self.width, pixel / self.width)].max(f64::MIN_POSITIVE)
    }
}

/// The pixels of a frame that lie at the camera's highest level.
#[derive(Clone, Copy, Debug, Default)]
pub struct Clipping {
    /// Of all pixels.
    pub share: f64,
    /// The variance of their true values around what is restored, over the whole frame.
    pub variance: f64,
}

/// Raises clipped pixels to what they are expected to have been.
///
/// Bright speckle has an exponential tail, whose scale goes with the local mean. So a clipped pixel is above the top
/// by that scale on average, and the scale is the depth below the top at which `e` times as many pixels are counted.
pub fn restore_peaks(values: &mut [f32], width: usize) -> Clipping {
    let top = values.iter().copied().fold(f32::MIN, f32::max);
    let clipped = values.iter().filter(|&&value| value == top).count();
    if clipped < 2 {
        return Clipping::default();
    }
    let profile = Profile::new(values, width);
    let depth = |(pixel, &value): (usize, &f32)| f64::from(top - value) / profile.at(pixel);
    let mut depths: Vec<f64> = values.iter().enumerate().map(depth).collect();
    let rank = ((E * clipped as f64) as usize).min(depths.len() - 1);
    let scale = *depths.select_nth_unstable_by(rank, f64::total_cmp).1;
    let mut squares = 0.0;
    for (pixel, value) in values.iter_mut().enumerate().filter(|(_, value)| **value == top) {
        let excess = scale * profile.at(pixel);
        *value += excess as f32;
        squares += excess * excess;
    }
    Clipping { share: clipped as f64 / values.len() as f64, variance: squares / values.len() as f64 }
}

/// The second moments of frames through unrelated parts of a diffuser, as points would see them.
#[derive(Clone, Copy, Debug)]
pub struct Moments {
    /// The variance of what the frames have in common.
    pub shared: f64,
    /// The variance of what differs between them.
    pub own: f64,
    /// The share of that which the area of the pixels averages away.
    pub blurred: f64,
}

impl Moments {
    /// Where a steady field has the share `b` of the light and the rest is speckle, `<I^2> = (2 - b^2) <I1 I2>` for
    /// unrelated frames 1 and 2. That holds at each pixel, and so whatever the beam's profile. This gives `b^2`.
    pub fn ballistic_squared(&self, dark: f64) -> f64 {
        1.0 - self.own / ((1.0 - dark).powi(2) + self.shared)
    }

    /// The dark level as a share of the mean, from `transform`, the mean of `exp(-rate x value)` over all pixels.
    ///
    /// A dark level shifts the darkest pixels, and ballistic light only makes them rarer. With the speckle `s` and the
    /// steady intensity `c`, Rice's law gives `<exp(-t I)> = exp(-t c / (1 + t s)) / (1 + t s)`. A pixel's area turns
    /// a little of the speckle into an even glow.
    pub fn dark_level(&self, profile: &Profile, rate: f64, transform: f64) -> f64 {
        let expected = |dark: f64| {
            let ballistic = self.ballistic_squared(dark).clamp(0.0, 1.0).sqrt();
            let blocks = profile.means.iter().filter(|mean| mean.is_finite());
            let in_block = |mean: &f64| {
                let light = (mean - dark).max(0.0);
                let glow = light * (1.0 - ballistic) * self.blurred / 2.0;
                let spread = 1.0 + rate * (light * (1.0 - ballistic) - glow);
                (rate * (1.0 - dark - glow - light * ballistic / spread)).exp() / spread
            };
            blocks.clone().map(in_block).sum::<f64>() / blocks.count() as f64
        };
        super::relief::bisect(MOST_DARK, |dark| expected(dark) <= transform)
    }
}

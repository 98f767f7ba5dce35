//! What frames of speckle tell of their diffuser: speckle size, grain and ballistic fraction.
//!
//! Frames are read one at a time, twice at most, so that time and memory do not grow with the number of pairs.

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f32x16};
use goldeye_numerics::score::pcc;
use goldeye_numerics::{add_scaled, level};
use goldeye_optics::math::LANES;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::exposure::{Moments, Profile, restore_peaks};
use super::grain;

/// Every pair's correlation is listed for up to this many frames without shifts.
const MAX_MATRIX: usize = 16;
/// Centimetres behind a screen, speckle is not quite Gaussian, and its squared contrast is off by about this.
const MODEL_ERROR: f64 = 0.015;
/// The error of a dark level, as a share of the mean intensity, where the pixels resolve the speckle.
const DARK_ERROR: f64 = 0.01;
/// The error of the variance that clipped pixels are given back, as a share of it.
const RESTORING_ERROR: f64 = 0.2;
/// With more of a frame clipped, too little is left to tell what is missing.
const MOST_CLIPPED: f64 = 0.1;
/// The rate of the Laplace transform, in reciprocal standard deviations. A higher one would weigh read noise.
const LAPLACE_RATE: f64 = 5.0;

/// Why frames cannot be correlated.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum CorrelationError {
    #[error("there are {frames} frames and {shifts} shifts; give one shift for each frame")]
    Counts { frames: usize, shifts: usize },
    #[error("every shift must be a finite number")]
    Shift,
    #[error(
        "frame {0} is of one even grey, or its mean is not above zero; pass intensities that show speckle"
    )]
    Blank(usize),
    #[error(
        "{:.0}% of the pixels of frame {frame} are at its highest level, which would pass for ballistic light; \
         record with less exposure",
        100.0 * share
    )]
    Clipped { frame: usize, share: f64 },
}

impl From<CorrelationError> for goldeye_lab::LabError {
    fn from(error: CorrelationError) -> Self {
        Self::Invalid(error.to_string())
    }
}

/// The measures of one frame.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Frame {
    pub shift_um: Option<f64>,
    /// Pearson's, with the reference frame.
    pub correlation: f64,
    /// Standard deviation over mean.
    pub contrast: f64,
    /// The full width at half height of the circular autocovariance along x and y, if it falls that far.
    pub speckle_px: Option<[f64; 2]>,
}

/// What frames through unrelated parts of a diffuser have in common.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tail {
    /// How many frames are far from each other.
    pub frames: usize,
    /// The mean over all their pairs.
    pub correlation: f64,
    /// From the contrast `K` of what differs between them: `K^2 = 1 - ballistic^2`. It is 0 if its range
    /// reaches 0, where the root would turn a small error into a large fraction.
    pub ballistic: f64,
    /// Two standard errors of `K^2` to each side, and the law's own error. It takes four frames.
    pub ballistic_range: Option<[f64; 2]>,
    /// The camera's dark level that was found and taken off, as a share of the mean.
    #[serde(default)]
    pub dark_level: f64,
    /// The share of the pixels that were clipped, and have been allowed for.
    #[serde(default)]
    pub clipped: f64,
}

/// The measures of a stack.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Correlation {
    /// The frame with the least shift, or else the first.
    pub reference: usize,
    pub frames: Vec<Frame>,
    /// The mean over frames.
    pub contrast: f64,
    /// The mean over frames and axes.
    pub speckle_px: Option<f64>,
    pub grain_um: Option<f64>,
    pub tail: Option<Tail>,
    /// Between each two frames.
    pub matrix: Option<Vec<Vec<f64>>>,
}

/// A frame over its mean, less 1.
struct Ripple {
    values: Vec<f32>,
    width: usize,
    variance: f64,
}

impl Ripple {
    fn new(mut values: Vec<f32>, width: usize, index: usize) -> Result<Self, CorrelationError> {
        let mean = values.iter().map(|&value| f64::from(value)).sum::<f64>() / values.len() as f64;
        values.iter_mut().for_each(|value| *value = (f64::from(*value) / mean - 1.0) as f32);
        let variance = dot(&values, &values) / values.len() as f64;
        let shows_speckle = mean > 0.0 && variance.is_finite() && variance > 1e-12;
        shows_speckle.then_some(Self { values, width, variance }).ok_or(CorrelationError::Blank(index))
    }

    fn correlation(&self, other: &Self) -> f64 {
        pcc(&self.values, &other.values).clamp(-1.0, 1.0)
    }

    /// The circular autocovariance at `lag` pixels along x (axis 0) or y.
    fn autocovariance(&self, axis: usize, lag: usize) -> f64 {
        let (period, lag) = if axis == 0 { (self.width, lag) } else { (self.values.len(), lag * self.width) };
        let around = |line: &[f32]| dot(line, &line[lag..]) + dot(line, &line[period - lag..]);
        self.values.chunks_exact(period).map(around).sum::<f64>() / self.values.len() as f64
    }

    fn speckle_px(&self, axis: usize) -> Option<f64> {
        let farthest = [self.width, self.values.len() / self.width][axis] / 2;
        let at = |lag| (lag, self.autocovariance(axis, lag) / self.variance);
        // Steps grow with the lag, and bisection then finds the two lags around the crossing.
        let mut above = (0, 1.0);
        let mut below = (0, 1.0);
        while below.1 >= 0.5 {
            if below.0 == farthest {
                return None;
            }
            (above, below) = (below, at((below.0 + 1 + below.0 / 4).min(farthest)));
        }
        while below.0 - above.0 > 1 {
            let middle = at((above.0 + below.0) / 2);
            *(if middle.1 >= 0.5 { &mut above } else { &mut below }) = middle;
        }
        Some(2.0 * (above.0 as f64 + (above.1 - 0.5) / (above.1 - below.1)))
    }

    /// The variance that points would see. A pixel's area takes a sixth of the fall to its neighbour, each way.
    fn point_variance(&self) -> f64 {
        self.variance + (0..2).map(|axis| self.variance - self.autocovariance(axis, 1)).sum::<f64>() / 6.0
    }
}

/// Measures `count` frames, `width` pixels wide, which `read` gives row by row.
///
/// Without `shifts_um`, each frame is taken to come through another diffuser.
pub fn correlate<E: From<CorrelationError> + Send>(
    count: usize,
    width: usize,
    shifts_um: Option<&[f64]>,
    read: &(dyn Fn(usize) -> Result<Vec<f32>, E> + Sync),
) -> Result<Correlation, E> {
    if let Some(shifts) = shifts_um {
        if shifts.len() != count {
            return Err(CorrelationError::Counts { frames: count, shifts: shifts.len() }.into());
        }
        if !shifts.iter().all(|shift| shift.is_finite()) {
            return Err(CorrelationError::Shift.into());
        }
    }
    let ripple = |index| Ok::<_, E>(Ripple::new(read(index)?, width, index)?);
    let shift = |index: usize| shifts_um.map_or(0.0, |shifts| shifts[index]);
    let reference = (0..count).min_by(|&a, &b| shift(a).abs().total_cmp(&shift(b).abs())).unwrap_or(0);
    let first = ripple(reference)?;
    let measure = |index| {
        let frame = ripple(index)?;
        Ok(Frame {
            shift_um: shifts_um.map(|shifts| shifts[index]),
            correlation: frame.correlation(&first),
            contrast: frame.variance.sqrt(),
            speckle_px: frame.speckle_px(0).zip(frame.speckle_px(1)).map(Into::into),
        })
    };
    let frames = (0..count).into_par_iter().map(measure).collect::<Result<Vec<_>, E>>()?;

    let mut unrelated: Vec<usize> = (0..count).collect();
    let mut grain_um = None;
    if shifts_um.is_some() {
        let point = |index: usize| ((shift(index) - shift(reference)).abs(), frames[index].correlation);
        let fit = grain::fit(&(0..count).map(point).collect::<Vec<_>>());
        unrelated.sort_by(|&a, &b| shift(a).total_cmp(&shift(b)));
        unrelated.dedup_by(|next, kept| shift(*next) - shift(*kept) < fit.far_um * (1.0 - 1e-9));
        grain_um = fit.grain_um;
    }
    let least_correlation = frames.iter().map(|frame| frame.correlation).fold(1.0, f64::min);
    let varying = first.variance * (1.0 - least_correlation);
    let rate = LAPLACE_RATE / varying.max(1e-6).sqrt();
    let listed = shifts_um.is_none() && count <= MAX_MATRIX;
    let all = listed.then(|| (0..count).map(ripple).collect::<Result<Vec<_>, E>>()).transpose()?;
    let sizes: Option<f64> = frames.iter().map(|frame| frame.speckle_px.map(|[x, y]| (x + y) / 2.0)).sum();
    Ok(Correlation {
        reference,
        contrast: frames.iter().map(|frame| frame.contrast).sum::<f64>() / count as f64,
        speckle_px: sizes.map(|sum| sum / count as f64),
        grain_um,
        tail: (unrelated.len() > 1).then(|| tail(&first, &unrelated, rate, ripple)).transpose()?,
        matrix: all.map(|all| all.iter().map(|a| all.iter().map(|b| a.correlation(b)).collect()).collect()),
        frames,
    })
}

/// A product summed over all pairs is that of the frames' sum with itself, less each frame's own.
fn tail<E: From<CorrelationError>>(
    like: &Ripple,
    unrelated: &[usize],
    rate: f64,
    ripple: impl Fn(usize) -> Result<Ripple, E>,
) -> Result<Tail, E> {
    let pixels = like.values.len();
    let count = unrelated.len() as f64;
    let pairs = count * (count - 1.0);
    let mut standard_sum = vec![0.0; pixels];
    let mut mean_frame = vec![0.0; pixels];
    let mut variances = Vec::new();
    // Means over the frames.
    let mut pixel_variance = 0.0;
    let mut restored = 0.0;
    let mut unrestored = 0.0;
    let mut clipped = 0.0;
    let mut transform = 0.0;
    for &index in unrelated {
        let mut frame = ripple(index)?;
        add_scaled(&mut standard_sum, &frame.values, frame.variance.sqrt().recip() as f32);
        let clipping = restore_peaks(&mut frame.values, frame.width);
        if clipping.share > MOST_CLIPPED {
            return Err(CorrelationError::Clipped { frame: index, share: clipping.share }.into());
        }
        if clipping.share > 0.0 {
            let before = frame.variance;
            frame.values.iter_mut().for_each(|value| *value += 1.0);
            frame = Ripple::new(frame.values, frame.width, index)?;
            restored += (frame.variance + clipping.variance - before) / count;
            unrestored += clipping.variance / count;
            clipped += clipping.share / count;
        }
        add_scaled(&mut mean_frame, &frame.values, count.recip() as f32);
        variances.push(frame.point_variance());
        pixel_variance += frame.variance / count;
        let terms = frame.values.iter().map(|&value| (-rate * f64::from(value)).exp());
        transform += terms.sum::<f64>() / pixels as f64 / count;
    }
    let variance = variances.iter().sum::<f64>() / count;
    let mean_variance = dot(&mean_frame, &mean_frame) / pixels as f64;
    let mean_frame = Ripple { variance: mean_variance, values: mean_frame, width: like.width };
    let covariance = |of_mean: f64, of_one: f64| (count * of_mean - of_one) / (count - 1.0);
    let shared = covariance(mean_frame.point_variance(), variance);
    let seen = pixel_variance - covariance(mean_frame.variance, pixel_variance);
    let blurred = 1.0 - seen / (variance - shared).max(seen).max(f64::MIN_POSITIVE);
    let moments = Moments { shared, own: variance + unrestored - shared, blurred };

    // A dark level within its own error is not taken off, but still widens the range.
    let found_dark = moments.dark_level(&Profile::new(&mean_frame.values, like.width), rate, transform);
    let dark_level = if found_dark > DARK_ERROR + blurred / 8.0 { found_dark } else { 0.0 };
    let scatter = (variances.iter().map(|one| (one - variance).powi(2)).sum::<f64>() / pairs).sqrt();
    let error = 2.0 * scatter + RESTORING_ERROR * restored.abs();
    let fraction = |side: f64, dark: f64| {
        let moved = Moments { own: moments.own - side * error, ..moments };
        (moved.ballistic_squared(dark) + side * MODEL_ERROR).clamp(0.0, 1.0).sqrt()
    };
    let range = (count >= 4.0).then(|| [fraction(-1.0, found_dark), fraction(1.0, dark_level)]);
    Ok(Tail {
        frames: unrelated.len(),
        correlation: ((dot(&standard_sum, &standard_sum) / pixels as f64 - count) / pairs).clamp(-1.0, 1.0),
        ballistic: if range.is_some_and(|[low, _]| low == 0.0) { 0.0 } else { fraction(0.0, dark_level) },
        ballistic_range: range,
        dark_level,
        clipped,
    })
}

/// Over the length that both have.
fn dot(a: &[f32], b: &[f32]) -> f64 {
    let length = a.len().min(b.len());
    dispatch!(level(), simd => dot_with(simd, &a[..length], &b[..length]))
}

/// Short runs are summed in single precision, and the runs in double.
#[inline(always)]
fn dot_with<S: Simd>(simd: S, a: &[f32], b: &[f32]) -> f64 {
    let (a, a_rest) = a.as_chunks::<LANES>();
    let (b, b_rest) = b.as_chunks::<LANES>();
    let mut total: f64 = a_rest.iter().zip(b_rest).map(|(&a, &b)| f64::from(a * b)).sum();
    for (a, b) in a.chunks(64).zip(b.chunks(64)) {
        let mut sum = f32x16::splat(simd, 0.0);
        for (a, b) in a.iter().zip(b) {
            sum = f32x16::from_slice(simd, a).mul_add(f32x16::from_slice(simd, b), sum);
        }
        total += sum.as_slice().iter().map(|&lane| f64::from(lane)).sum::<f64>();
    }
    total
}

//! Where the blob is in each frame.
//!
//! ON minus OFF events, summed since the first frame, are the log image. Its plain centroid is pulled towards the
//! middle, because the blob's skirts are cut off by the field. Only its top is weighed here, which is not.

use goldeye_events::{Affine, Bin, Recipe, Segment, Sink};
use goldeye_model::MAX_STEPS;
use goldeye_numerics::statistics::Moments;

/// Cells below this share of the peak are not weighed.
const TOP: f32 = 0.7;
/// A peak must be this many times the roughness of the image, and one event at least.
const CLEAR: f32 = 2.0;
/// In a fade, frames below this share of the segment's brightest are too faint to place.
const FAINT: f32 = 0.3;

/// What the camera saw in one segment.
#[derive(Clone, Debug, Default)]
pub struct Trace {
    pub segment: u64,
    /// In sensor pixels, for each frame that has one.
    pub blobs: Vec<Option<[f64; 2]>>,
    /// The mean over the cells of each frame's log image, in events.
    pub levels: Vec<f32>,
    /// The sum over the frames of how far the cells differ among themselves. A flash of the whole display adds nothing.
    pub contrast: f64,
}

/// Makes a [`Trace`] of each whole segment.
pub struct Tracer {
    size: [usize; 2],
    to_pixels: Affine,
    level: Vec<f32>,
    smooth: [Vec<f32>; 2],
    peaks: Vec<(f32, [f64; 2])>,
    levels: Vec<f32>,
    contrast: f64,
    pub traces: Vec<Trace>,
}

impl Tracer {
    /// The recipe's bins must be the frames.
    pub fn new(recipe: &Recipe) -> Self {
        let size = [recipe.grid.width, recipe.grid.height].map(usize::from);
        let cells = Affine::scaling(size.map(|side| 1.0 / side as f64), [0.0; 2]);
        let level = vec![0.0; recipe.grid.area()];
        let smooth = [level.clone(), level.clone()];
        let to_pixels = cells.then(&Affine::onto(recipe.region));
        Self { size, to_pixels, level, smooth, peaks: vec![], levels: vec![], contrast: 0.0, traces: vec![] }
    }

    /// The blob's height, or 0 if there is none, and its place.
    fn locate(&mut self) -> (f32, [f64; 2]) {
        let [smooth, work] = &mut self.smooth;
        let width = self.size[0];
        smooth.copy_from_slice(&self.level);
        for _ in 0..2 {
            for (row, out) in smooth.chunks_exact(width).zip(work.chunks_exact_mut(width)) {
                blur(row, 1, out);
            }
            blur(work, width, smooth);
        }
        let (low, high) = smooth.iter().fold((0.0_f32, 0.0_f32), |(low, high), &v| (low.min(v), high.max(v)));
        let peak = if high >= -low { high } else { low };
        let roughness: f32 =
            self.level.iter().zip(&*smooth).map(|(raw, smooth)| (raw - smooth).powi(2)).sum();
        if peak.abs() < (CLEAR * (roughness / smooth.len() as f32).sqrt()).max(1.0) {
            return (0.0, [0.0; 2]);
        }
        let mut mass = 0.0;
        let mut x = 0.0;
        let mut y = 0.0;
        for (row, cells) in smooth.chunks_exact(width).enumerate() {
            for (column, value) in cells.iter().enumerate() {
                let weight = (value / peak - TOP).max(0.0);
                (mass, x, y) = (mass + weight, x + weight * column as f32, y + weight * row as f32);
            }
        }
        (peak.abs(), self.to_pixels.apply([x, y].map(|moment| f64::from(moment / mass) + 0.5)))
    }
}

/// Weighs each value 1, 2, 1 with those `stride` before and after it. At the ends it stands in for them.
fn blur(values: &[f32], stride: usize, out: &mut [f32]) {
    let inner = values.len() - stride;
    let before = values[..stride].iter().chain(&values[..inner]);
    out.iter_mut().zip(before).for_each(|(out, before)| *out = *before);
    let (head, tail) = out.split_at_mut(inner);
    head.iter_mut().zip(&values[stride..]).for_each(|(out, after)| *out += after);
    tail.iter_mut().zip(&values[inner..]).for_each(|(out, after)| *out += after);
    out.iter_mut().zip(values).for_each(|(out, value)| *out = 0.25 * *out + 0.5 * value);
}

impl Sink for Tracer {
    fn bin(&mut self, bin: &Bin<'_>) {
        if bin.step < MAX_STEPS.into() {
            for (level, &[off, on]) in self.level.iter_mut().zip(bin.counts.as_chunks().0) {
                *level += on as f32 - off as f32;
            }
            let peak = self.locate();
            self.peaks.push(peak);
            let cells: Moments = self.smooth[0].iter().map(|&level| f64::from(level)).collect();
            self.contrast += cells.standard_deviation().unwrap_or(0.0);
            // A target that darkens the scene counts as one that lights it.
            self.levels
                .push(self.smooth[0].iter().map(|level| level.abs()).sum::<f32>() / self.level.len() as f32);
        }
    }

    fn close(&mut self, segment: &Segment) {
        let least = FAINT * self.peaks.iter().fold(f32::MIN_POSITIVE, |most, peak| most.max(peak.0));
        let blobs = self.peaks.drain(..).map(|(height, place)| (height > least).then_some(place)).collect();
        let levels = std::mem::take(&mut self.levels);
        if !segment.damage.any() {
            self.traces.push(Trace { segment: segment.index, blobs, levels, contrast: self.contrast });
        }
        self.level.fill(0.0);
        self.contrast = 0.0;
    }
}

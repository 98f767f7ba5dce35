//! Where on the sensor the light changes, and which region suits it.

use goldeye_events::{MAX_HOT_PIXELS, Region, Size};
use goldeye_numerics::quantile;

const BLOCK: usize = 4;
/// The patch ends where its activity has fallen to this share of the peak. A moving target visits its rim seldom,
/// and only with its skirts; a still one has its own edge there.
const MOVING_RIM: f64 = 0.3;
const STILL_RIM: f64 = 0.04;
/// A side is a multiple of this, so that every cell of the usual grid has as many pixels.
const SIDE_STEP: u16 = 32;

/// What the counts of events by pixel show.
#[derive(Clone, Debug)]
pub struct Activity {
    /// Pixels that fire far more than those around them.
    pub hot_pixels: Vec<[u16; 2]>,
    /// A square around the largest patch of activity. `None` if there is only noise.
    pub region: Option<Region>,
}

/// The indices of the cells in the three by three around one.
pub(crate) fn around(index: usize, [width, height]: [usize; 2]) -> impl Iterator<Item = usize> {
    let span = |at: usize, side: usize| at.saturating_sub(1)..side.min(at + 2);
    span(index / width, height).flat_map(move |y| span(index % width, width).map(move |x| y * width + x))
}

impl Activity {
    /// `counts` are laid out `[y][x][polarity]`. `moves` is whether the targets do.
    pub fn new(sensor: Size, counts: &[u32], moves: bool) -> Self {
        let size = [sensor.width, sensor.height].map(usize::from);
        let blocks = size.map(|side| side.div_ceil(BLOCK));
        let totals: Vec<f64> =
            counts.as_chunks().0.iter().map(|&[off, on]| f64::from(off) + f64::from(on)).collect();
        let mut hot_pixels = vec![];
        let mut sums = vec![0.0; blocks[0] * blocks[1]];
        for (pixel, &total) in totals.iter().enumerate() {
            let x = pixel % size[0];
            let y = pixel / size[0];
            let outshone = around(pixel, size).filter(|&other| total > 20.0 + 6.0 * totals[other]).count();
            if outshone > 5 && hot_pixels.len() < MAX_HOT_PIXELS {
                hot_pixels.push([x as u16, y as u16]);
            } else {
                sums[y / BLOCK * blocks[0] + x / BLOCK] += total;
            }
        }
        // The median removes what is left of clusters of hot pixels.
        let median = |block| quantile(around(block, blocks).map(|other| sums[other]), 0.5).unwrap_or(0.0);
        let levels: Vec<f64> = (0..sums.len()).map(median).collect();
        let region = largest_patch(&levels, blocks, if moves { MOVING_RIM } else { STILL_RIM }).map(
            |(centre, side)| {
                // With a margin, since a square that is too wide does less harm than one that cuts the blob.
                square(sensor, centre.map(|at| at * BLOCK as f64), (side * BLOCK + 8) as f64)
            },
        );
        Self { hot_pixels, region }
    }
}

/// The centre of mass and the longer side, in blocks, of the connected patch with the most events.
fn largest_patch(levels: &[f64], size: [usize; 2], rim: f64) -> Option<([f64; 2], usize)> {
    let floor = quantile(levels.iter().copied(), 0.05)?;
    // A high quantile, not the peak, so that a small blinking lamp does not set the scale.
    let excess =
        || levels.iter().map(|level| level - floor).filter(|&excess| excess > 4.0 + 5.0 * floor.sqrt());
    let rim = floor + (rim * quantile(excess(), 0.95)?).max(quantile(excess(), 0.0)?);
    let mut seen = vec![false; levels.len()];
    let mut best = None::<(f64, [f64; 2], usize)>;
    for start in 0..levels.len() {
        let mut stack = vec![start];
        let mut mass = 0.0;
        let mut moment = [0.0; 2];
        let mut low = size;
        let mut high = [0; 2];
        while let Some(block) = stack.pop() {
            if levels[block] < rim || std::mem::replace(&mut seen[block], true) {
                continue;
            }
            mass += levels[block] - floor;
            for (axis, at) in [block % size[0], block / size[0]].into_iter().enumerate() {
                moment[axis] += (levels[block] - floor) * (at as f64 + 0.5);
                (low[axis], high[axis]) = (low[axis].min(at), high[axis].max(at + 1));
            }
            stack.extend(around(block, size));
        }
        if mass > best.map_or(0.0, |best| best.0) {
            best = Some((mass, moment.map(|sum| sum / mass), (high[0] - low[0]).max(high[1] - low[1])));
        }
    }
    best.map(|(_, centre, side)| (centre, side))
}

/// The square of about this side and centre that lies within the sensor.
pub fn square(sensor: Size, centre: [f64; 2], side: f64) -> Region {
    let room = sensor.width.min(sensor.height);
    let steps = ((side / f64::from(SIDE_STEP)).round() as u16).min(room / SIDE_STEP).max(1);
    let side = (steps * SIDE_STEP).min(room);
    let start =
        |centre: f64, extent: u16| ((centre - f64::from(side) / 2.0).round() as u16).min(extent - side);
    Region {
        x: start(centre[0], sensor.width),
        y: start(centre[1], sensor.height),
        width: side,
        height: side,
    }
}

/// The middle of a region, in pixels.
pub fn centre(region: Region) -> [f64; 2] {
    goldeye_events::Affine::onto(region).apply([0.5; 2])
}

/// `usual` if it is nearly the `proposed` region, so that models made for it fit; otherwise the proposal.
pub fn prefer(usual: Region, proposed: Region) -> Region {
    let side = f64::from(proposed.width);
    let [a, b] = [usual, proposed].map(centre);
    let alike =
        [usual.width, usual.height].iter().all(|&other| (0.75..=2.0).contains(&(f64::from(other) / side)));
    if alike && (a[0] - b[0]).hypot(a[1] - b[1]) <= side / 12.0 { usual } else { proposed }
}

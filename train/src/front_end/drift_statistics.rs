//! Fits a still target's drift statistics to the samples of one bench, with none of another to compare them with.

use goldeye_model::drift::{POOLED_SEGMENTS, middle_mean, shared};
use goldeye_model::front_end::{Measures, Projection, blur, deviation, measures, terms};
use goldeye_model::net::{COURSE, DriftSlots, Shape, Slot};
use goldeye_numerics::quantile;
use goldeye_numerics::{Cholesky, add_scaled, sum_by};
use rand::prelude::*;
use rand_distr::StandardNormal;

use super::components::scatter;
use super::metric::whitening;

/// With fewer samples there are none.
const LEAST_SAMPLES: usize = 150;
/// The last of so many parts of the samples is kept from the fit, and sets the alarms.
const PARTS: usize = 3;
/// The blur is learnt from windows with this much of their Laplacian added and taken away. A thicker slab also
/// spreads light out of the region, so they are dimmed by this share of that.
const BLUR: f32 = 0.2;
const DIMMING: f32 = 0.2;
/// This share of the windows is too faint to learn it from: most of their pixels never fired.
const FAINTEST: f64 = 0.1;
/// In the first segments of a recording, pixels at a shadow's rim fire once and do not return, which looks like blur.
/// So that the form ignores it, each window gets a share, of this spread, of the level that one of so many has left.
const MARK_SHARE: f32 = 0.3;
const MARKS: usize = 4;
/// Unless that level usually has less than this share of a window's power, it is the target, which has not gone.
const MAX_MARK_POWER: f32 = 0.25;
/// The ridge, as a share of the number of rows.
const RIDGE: f64 = 0.02;
/// An alarm is at this many times what all but one in a thousand random pools stay within. The size has a margin
/// for a run of thin or of bold targets.
const BLUR_ALARM: f32 = 1.0;
const COURSE_ALARM: f32 = 1.0;
const SIZE_ALARM: f32 = 1.5;
const POOLS: usize = 20_000;
/// Few rows give a doubtful centre and tail. With this many, the alarm is twice as far out.
const DOUBT_ROWS: f32 = 60.0;

/// What they take of a sample's last step.
#[derive(Clone)]
pub(super) struct Reading {
    pub window: Vec<f32>,
    /// The newest level, in the same cells.
    pub level: Vec<f32>,
    pub course: [f32; COURSE],
}

/// The levels that the first segments have left behind.
fn marks(readings: &[Reading]) -> Vec<&[f32]> {
    let power = |cells: &[f32]| sum_by(cells, |level| level * level);
    let is_gone = |reading: &&Reading| power(&reading.level) < MAX_MARK_POWER * power(&reading.window);
    let count = if 2 * readings.iter().filter(is_gone).count() > readings.len() { MARKS } else { 0 };
    readings[..count].iter().map(|reading| &reading.level[..]).collect()
}

/// A window as it is, and mirrored in each axis and in both. Each is as much the blur of a target.
fn mirror_images(window: &[f32], width: usize) -> [Vec<f32>; 4] {
    let upturned: Vec<f32> = window.rchunks(width).flatten().copied().collect();
    let turned = |cells: &[f32]| cells.iter().rev().copied().collect();
    [window.to_vec(), turned(window), turned(&upturned), upturned]
}

fn blurred(window: &[f32], Shape { width, height, .. }: Shape, amount: f32) -> Vec<f32> {
    let cell = |at: usize| {
        let x = at % width;
        let y = at / width;
        let around =
            [(x.max(1) - 1, y), ((x + 1).min(width - 1), y), (x, y.max(1) - 1), (x, (y + 1).min(height - 1))];
        (1.0 - DIMMING * amount) * window[at]
            + amount * around.iter().map(|(x, y)| window[y * width + x] - window[at]).sum::<f32>()
    };
    (0..window.len()).map(cell).collect()
}

/// The factor that puts the alarm for what a pool of these `rows` shares at 1.
fn alarm_scale(rows: &[Vec<f32>], margin: f32) -> f32 {
    let rng = &mut StdRng::seed_from_u64(0);
    let lengths = (0..POOLS).map(|_| {
        let pool = [(); POOLED_SEGMENTS].map(|()| &rows[rng.random_range(..rows.len())]);
        shared(rows[0].len(), |segment, axis| pool[segment][axis])
    });
    let rare = margin * (1.0 + DOUBT_ROWS / rows.len() as f32) * quantile(lengths, 0.999).unwrap_or(0.0);
    if rare > 1e-6 { rare.recip() } else { 0.0 }
}

/// A statistic of each axis.
fn by_axis(rows: &[impl AsRef<[f32]>], statistic: impl Fn(Vec<f32>) -> f32) -> Vec<f32> {
    (0..rows[0].as_ref().len())
        .map(|axis| statistic(rows.iter().map(|row| row.as_ref()[axis]).collect()))
        .collect()
}

fn centres(rows: &[impl AsRef<[f32]>]) -> Vec<f32> {
    by_axis(rows, |mut values| middle_mean(&mut values))
}

/// The centre of some values, and the factor on a deviation from it.
fn centre_and_scale(values: impl Iterator<Item = f32>, margin: f32) -> [f32; 2] {
    let mut values: Vec<f32> = values.collect();
    let centre = middle_mean(&mut values);
    [centre, alarm_scale(&values.iter().map(|value| vec![value - centre]).collect::<Vec<_>>(), margin)]
}

/// A ridge regression of the first value in each row on the others.
fn regress(rows: Vec<f32>, len: usize) -> Vec<f32> {
    let ridge = RIDGE * (rows.len() / len) as f64 + len as f64;
    let sums = scatter(rows, len).1;
    let mut solution: Vec<f64> = sums.row(0)[1..].iter().map(|&sum| sum.into()).collect();
    Cholesky::new(len - 1, |row, column| sums.row(row + 1)[column + 1].into(), ridge).solve(&mut solution);
    solution.into_iter().map(|weight| weight as f32).collect()
}

/// The centre and the metric of the course.
fn course(fitted: &[Reading], kept: &[Reading]) -> [Vec<f32>; 2] {
    let (mean, factor) =
        whitening(&fitted.iter().flat_map(|reading| reading.course).collect::<Vec<_>>(), COURSE);
    let metric: Vec<f32> = factor.inverse().into_iter().map(|entry| entry as f32).collect();
    let read = |readings: &[Reading], centre: &[f32]| -> Vec<Vec<f32>> {
        readings.iter().map(|reading| deviation(&reading.course, centre, &metric).collect()).collect()
    };
    // A pool trims each whitened axis, and so must the centre.
    let shift = factor.colour(&centres(&read(fitted, &mean)));
    let centre: Vec<f32> = mean.iter().zip(shift).map(|(mean, shift)| mean + shift as f32).collect();
    let scale = alarm_scale(&read(kept, &centre), COURSE_ALARM);
    [centre, metric.iter().map(|entry| entry * scale).collect()]
}

pub(super) fn fit(
    readings: &[Reading],
    window: Shape,
    mut projection: Projection,
    slots: &DriftSlots,
    weights: &mut [f32],
) {
    if readings.len() < LEAST_SAMPLES {
        return;
    }
    let split = readings.len() - readings.len() / PARTS;
    let of_darkness = projection.of_darkness();
    let mut measure = |window: &[f32]| measures(window, projection.of(window), &of_darkness);
    let all: Vec<Measures> = readings.iter().map(|reading| measure(&reading.window)).collect();
    let inverse_spread = |values: Vec<f32>| match quantile(values.clone(), 0.84).unwrap_or(0.0)
        - quantile(values, 0.16).unwrap_or(0.0)
    {
        width @ 1e-6.. => 2.0 / width,
        _ => 0.0,
    };
    let usual = [centres(&all), by_axis(&all, inverse_spread)].concat();
    let sizes = || all.iter().map(|measures| measures[0]);

    // The sign of the blur takes the place of the constant term in each row.
    let least = quantile(sizes(), FAINTEST).unwrap_or(0.0);
    let mut rows = vec![];
    let marks = marks(readings);
    let rng = &mut StdRng::seed_from_u64(0);
    for (reading, _) in readings[..split].iter().zip(sizes()).filter(|&(_, size)| size >= least) {
        for mut cells in mirror_images(&reading.window, window.width) {
            if let Some(mark) = marks.choose(rng) {
                add_scaled(&mut cells, mark, MARK_SHARE * rng.sample::<f32, _>(StandardNormal));
            }
            for sign in [-1.0, 1.0] {
                rows.push(sign);
                rows.extend(terms(measure(&blurred(&cells, window, sign * BLUR)), &usual).skip(1));
            }
        }
    }
    let mut form = [vec![0.0], regress(rows, slots.blur.len())].concat();
    let [centre, scale] =
        centre_and_scale(all[split..].iter().map(|&measures| blur(measures, &usual, &form)), BLUR_ALARM);
    form[0] = -centre;
    form.iter_mut().for_each(|weight| *weight *= scale);

    let [course_centre, course_metric] = course(&readings[..split], &readings[split..]);
    let mut store = |slot: &Slot, values: &[f32]| weights[slot.clone()].copy_from_slice(values);
    store(&slots.usual, &usual);
    store(&slots.blur, &form);
    store(&slots.size, &centre_and_scale(sizes(), SIZE_ALARM));
    store(&slots.course_centre, &course_centre);
    store(&slots.course_metric, &course_metric);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_is_mirrored_in_each_axis() {
        let expected = [[1, 2, 3, 4, 5, 6], [6, 5, 4, 3, 2, 1], [3, 2, 1, 6, 5, 4], [4, 5, 6, 1, 2, 3]];
        let expected = expected.map(|cells: [u8; 6]| cells.map(f32::from));
        assert_eq!(mirror_images(&expected[0], 3), expected);
    }

    #[test]
    fn a_level_is_a_mark_only_where_targets_go() {
        for (usual, expected) in [(0.1, MARKS), (0.9, 0)] {
            let reading = |index| Reading {
                window: vec![-1.0; 4],
                level: vec![if index == 0 { -0.6 } else { -usual }; 4],
                course: [0.0; COURSE],
            };
            assert_eq!(marks(&(0..20).map(reading).collect::<Vec<_>>()).len(), expected);
        }
    }
}

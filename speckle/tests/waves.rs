//! The diffuser bench against physics, and the measures of speckle against what the bench was given.

use std::f64::consts::PI;

use goldeye_optics::{TILE, Target, Targets};
use goldeye_speckle::waves::correlation::{Correlation, CorrelationError, correlate};
use goldeye_speckle::waves::{Object, Place, Screen, Setup, Simulator, nth_target};
use rand::prelude::*;
use rand_distr::StandardNormal;

/// The paper's bench with fewer pixels.
const SMALL: Setup = Setup { window: 256, size: 128, iris_mm: 3.0, ..Setup::PAPER };

fn frame(setup: &Setup, shift_um: f64, object: Object) -> Vec<f32> {
    Simulator::new(setup, Place::new(setup, 0, shift_um)).unwrap().frame(object)
}

fn measure(setup: &Setup, shifts_um: &[f64]) -> Correlation {
    let frames: Vec<_> = shifts_um.iter().map(|&shift| frame(setup, shift, Object::Point)).collect();
    let read = |index: usize| Ok::<_, CorrelationError>(frames[index].clone());
    correlate(frames.len(), setup.size, Some(shifts_um), &read).unwrap()
}

fn centres(count: usize, pitch: f64) -> impl Iterator<Item = f64> + Clone {
    (0..count).map(move |index| (index as f64 + 0.5 - count as f64 / 2.0) * pitch)
}

/// The sum of `weight x exp(i phase)`.
fn phasor(terms: impl Iterator<Item = (f64, f64)>) -> [f64; 2] {
    terms.fold([0.0; 2], |[re, im], (weight, phase)| [re + weight * phase.cos(), im + weight * phase.sin()])
}

fn power([re, im]: [f64; 2]) -> f64 {
    re * re + im * im
}

/// The largest difference from `expected(x, y)` at the pixels' centres, as a share of the brightest pixel.
fn worst_error(setup: &Setup, frame: &[f32], expected: impl Fn(usize, usize) -> f64) -> f64 {
    let error =
        |(at, &value): (usize, &f32)| (f64::from(value) - expected(at % setup.size, at / setup.size)).abs();
    frame.iter().enumerate().map(error).fold(0.0, f64::max)
        / f64::from(frame.iter().copied().fold(0.0, f32::max))
}

#[test]
fn the_light_of_the_mirrors_reaches_a_wide_camera() {
    let square = Target::from_fn(|x, y| (7..21).contains(&x) && (7..21).contains(&y));
    for ballistic in [0.0, 0.5, 1.0] {
        let setup = Setup { ballistic, object_cm: 4.0, window: 1536, size: 64, ..Setup::PAPER };
        let total: f64 = frame(&setup, 0.0, Object::Target(square.clone())).into_iter().map(f64::from).sum();
        let share = total * setup.frame_pixel_um().powi(2) / (32.0 * setup.mirror_um).powi(2);
        // Far from a slit of width a, lambda z / (pi^2 a x) of the light lies beyond +-x: about 1% here, for
        // the two axes and the camera's edge.
        assert!((0.985..1.0).contains(&share), "{share} of the light arrives at a fraction of {ballistic}");
    }
}

#[test]
fn a_flat_plate_shows_the_fresnel_pattern_of_a_rectangle() {
    let setup = Setup { ballistic: 1.0, mirrors: 56, iris_mm: 8.0, window: 384, size: 128, ..Setup::PAPER };
    let rectangle = Target::from_fn(|x, y| (2..20).contains(&x) && (10..27).contains(&y));
    let area = 0.532 * 26e4;
    let cell = 2.0 * setup.mirror_um;
    let slit = |from: usize, to: usize| -> Vec<f64> {
        let width = (to - from) as f64 * cell;
        let middle = ((from + to) as f64 - TILE as f64) / 2.0 * cell;
        let fresnel = |u: f64| {
            phasor(centres(500, width / 500.0).map(|s| (width / 500.0, PI * (u - middle - s).powi(2) / area)))
        };
        centres(setup.size, setup.frame_pixel_um()).map(|u| power(fresnel(u)) / area).collect()
    };
    let along_x = slit(2, 20);
    let along_y = slit(10, 27);
    let seen = frame(&setup, 0.0, Object::Target(rectangle));
    let error = worst_error(&setup, &seen, |x, y| along_x[x] * along_y[y]);
    assert!(error < 0.005, "{error}");
}

#[test]
fn a_small_iris_shows_the_airy_pattern() {
    let far = Setup { ballistic: 1.0, point_mirrors: 1, object_cm: 100.0, camera_cm: 100.0, ..Setup::PAPER };
    let setup = Setup { iris_mm: 0.2, pixel_um: 30.0, size: 127, ..far };
    let area = 0.532 * 1e6;
    let peak = (setup.mirror_um.powi(2) * PI * 100f64.powi(2) / (area * area)).powi(2);
    let bessel = |v: f64| centres(64, 2.0 * PI / 64.0).map(|t| (t - v * t.sin()).cos()).sum::<f64>() / 64.0;
    let at: Vec<f64> = centres(setup.size, setup.frame_pixel_um()).collect();
    let airy = |x: usize, y: usize| {
        let v = (PI * 200.0 * at[x].hypot(at[y]) / area).max(1e-6);
        peak * (2.0 * bessel(v) / v).powi(2)
    };
    let error = worst_error(&setup, &frame(&setup, 0.0, Object::Point), airy);
    assert!(error < 0.02, "{error}");
}

/// The plain twin: both Fresnel integrals summed over the screen's own grid, with no filter and no folding.
#[test]
fn a_frame_equals_the_plain_sum() {
    let setup =
        Setup { ballistic: 0.3, mirrors: 28, mirror_um: 20.0, iris_mm: 0.6, window: 27, size: 9, ..SMALL };
    let target = Targets::demo()[0].clone();
    let place = Place { x_um: 12.5, y_um: -7000.0 };
    let before = 0.532 * 16e4;
    let after = 0.532 * 10e4;
    let pitch = setup.screen_pitch_um();
    let grid: Vec<f64> = centres(setup.screen_side(), pitch).collect();
    let from_mirror =
        |x: f64, s: f64| phasor(centres(8, 2.5).map(|d| (2.5, PI * (x - s - d).powi(2) / before)));
    let legs: Vec<Vec<_>> =
        grid.iter().map(|&x| centres(TILE, 20.0).map(|s| from_mirror(x, s)).collect()).collect();
    let mut behind = Vec::new();
    for (y, row) in Screen::new(&setup, place).unwrap().rows().enumerate() {
        for (x, &delay) in row.iter().enumerate().filter(|&(x, _)| grid[x].hypot(grid[y]) <= 300.0) {
            let lit = (0..TILE * TILE).filter(|at| target.is_lit(at % TILE, at / TILE));
            let [re, im] = lit.fold([0.0; 2], |[re, im], at| {
                let [a, b] = legs[x][at % TILE];
                let [c, d] = legs[y][at / TILE];
                [re + a * c - b * d, im + a * d + b * c]
            });
            behind.push((grid[x], grid[y], re.hypot(im) / before, im.atan2(re) + f64::from(delay)));
        }
    }
    let samples: Vec<f64> = centres(2 * setup.size, setup.frame_pixel_um() / 2.0).collect();
    let intensity = |u: f64, v: f64| {
        power(phasor(behind.iter().map(|&(x, y, size, phase)| {
            (size * pitch * pitch / after, phase + PI * ((u - x).powi(2) + (v - y).powi(2)) / after)
        })))
    };
    let pixel = |x: usize, y: usize| {
        (0..4).map(|at| intensity(samples[2 * x + at % 2], samples[2 * y + at / 2]) / 4.0).sum()
    };
    let seen = Simulator::new(&setup, place).unwrap().frame(Object::Target(target));
    let error = worst_error(&setup, &seen, pixel);
    assert!(error < 0.005, "{error}");
}

#[test]
fn speckle_has_a_contrast_near_one() {
    let contrast = measure(&SMALL, &[0.0, 3e3, 6e3, 9e3, 12e3, 15e3]).contrast;
    assert!((contrast - 1.0).abs() < 0.06, "{contrast}");
}

/// The law needs the whole iris to light each pixel: a small source, and a grain that scatters widely enough.
#[test]
fn the_speckle_size_is_wavelength_times_distance_over_iris() {
    for (iris_mm, camera_cm, wavelength_nm, grain_um, pixel_um) in
        [(2.0, 10.0, 532.0, 3.0, 4.65), (1.0, 20.0, 633.0, 10.0, 20.0), (0.5, 10.0, 532.0, 5.0, 15.0)]
    {
        let small = Setup { point_mirrors: 1, window: 128, ..SMALL };
        let setup = Setup { iris_mm, camera_cm, wavelength_nm, grain_um, pixel_um, ..small };
        let size = measure(&setup, &[0.0, 6e3]).speckle_px.unwrap() * setup.frame_pixel_um();
        let law = wavelength_nm * 1e-3 * camera_cm * 1e4 / (iris_mm * 1e3);
        assert!((size / law - 1.0).abs() < 0.1, "{size} um, where the law gives {law}");
    }
}

#[test]
fn the_screen_passes_the_ballistic_fraction_asked_for() {
    for ballistic in [0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0] {
        let setup = Setup { ballistic, ..Setup::PAPER };
        let screen = Screen::new(&setup, Place::default()).unwrap();
        let share = (setup.screen_side() as f64).powi(-2);
        let unscattered = power(phasor(screen.rows().flatten().map(|&phase| (share, phase.into()))));
        assert!((unscattered - ballistic).abs() < 0.015, "{unscattered} for {ballistic}");
    }
}

#[test]
fn a_shift_moves_the_same_diffuser() {
    let rows = |x_um, y_um| -> Vec<Vec<f32>> {
        Screen::new(&SMALL, Place { x_um, y_um }).unwrap().rows().map(<[f32]>::to_vec).collect()
    };
    let here = rows(-700.0, 0.0);
    let there = rows(1300.0, 35.0);
    for (here, there) in here[7..].iter().zip(&there) {
        assert!(here[400..].iter().zip(there).all(|(a, b)| (a - b).abs() < 1e-3));
    }
}

#[test]
fn correlation_recovers_the_grain_and_the_ballistic_fraction() {
    for (grain_um, ballistic) in [(36.0, 0.0), (28.0, 0.5), (36.0, 0.61), (60.0, 0.9)] {
        let near = [0.0, 0.25, 0.5, 0.75, 1.0].map(|grains| grains * grain_um);
        let shifts: Vec<f64> = near.into_iter().chain((1..8).map(|far| f64::from(far) * 4e3)).collect();
        let setup = Setup { grain_um, ballistic, point_mirrors: 1, pixel_um: grain_um / 8.0, ..Setup::PAPER };
        let found = measure(&setup, &shifts);
        let grain = found.grain_um.unwrap();
        let tail = found.tail.unwrap();
        assert!((grain / grain_um - 1.0).abs() < 0.1, "a grain of {grain} for {grain_um}");
        assert!(
            (tail.ballistic - ballistic).abs() < 0.05,
            "a fraction of {} for {ballistic}",
            tail.ballistic
        );
        assert_eq!(tail.frames, 8);
    }
    let flat = measure(&Setup { ballistic: 1.0, ..SMALL }, &[0.0, 10.0]);
    assert!(flat.grain_um.is_none() && flat.tail.unwrap().ballistic > 0.999);
}

#[test]
fn neither_clipping_nor_a_dark_level_passes_for_ballistic_light() {
    let mut rng = StdRng::seed_from_u64(1);
    for (ballistic, point_mirrors) in [(0.0, 1), (0.5, 1), (0.9, 1), (0.0, 16)] {
        let setup = Setup { ballistic, point_mirrors, iris_mm: 4.0, ..Setup::PAPER };
        let frames: Vec<_> = (0..8).map(|far| frame(&setup, f64::from(far) * 5e3, Object::Point)).collect();
        let mut sorted = frames.concat();
        sorted.sort_by(f32::total_cmp);
        let mean = sorted.iter().map(|&pixel| f64::from(pixel)).sum::<f64>() as f32 / sorted.len() as f32;
        // A camera of 8 bits. Its dark level and its noise are shares of the mean.
        let mut through_camera = |clipped: f32, dark: f32, noise: f32| {
            let top = sorted[((1.0 - clipped) * (sorted.len() - 1) as f32) as usize] + dark * mean;
            let mut level = |pixel: &f32| {
                let signal = pixel + mean * (dark + noise * rng.sample::<f32, _>(StandardNormal));
                (255.0 * signal / top).round().clamp(0.0, 255.0)
            };
            let seen: Vec<Vec<f32>> =
                frames.iter().map(|frame| frame.iter().map(&mut level).collect()).collect();
            correlate(8, setup.size, None, &|index| Ok::<_, CorrelationError>(seen[index].clone()))
        };
        for (clipped, dark, noise) in
            [(0.005, 0.0, 0.0), (0.03, 0.0, 0.0), (0.0, 0.1, 0.0), (0.01, 0.4, 0.02)]
        {
            let tail = through_camera(clipped, dark, noise).unwrap().tail.unwrap();
            let [low, high] = tail.ballistic_range.unwrap();
            let is_right = (tail.ballistic - ballistic).abs() < 0.05 && (low..=high).contains(&ballistic);
            assert!(
                is_right,
                "{tail:?} for {ballistic}, {point_mirrors} mirrors, {clipped} clipped, dark {dark}"
            );
        }
        assert!(matches!(through_camera(0.25, 0.0, 0.0), Err(CorrelationError::Clipped { .. })));
    }
}

#[test]
fn frames_that_cannot_be_measured_are_refused() {
    let read = |index: usize| Ok(if index == 1 { vec![7.0; 64] } else { (0..64u8).map(f32::from).collect() });
    assert_eq!(correlate(2, 8, None, &read), Err(CorrelationError::Blank(1)));
    assert_eq!(
        correlate(1, 8, Some(&[0.0, 1.0]), &read),
        Err(CorrelationError::Counts { frames: 1, shifts: 2 })
    );
}

#[test]
fn a_bench_past_the_limits_is_refused() {
    for (setup, cause) in [
        (Setup { ballistic: f64::NAN, ..SMALL }, "ballistic must be from 0 to 1"),
        (Setup { size: 512, ..SMALL }, "more pixels than the window"),
        (Setup { iris_mm: 20.0, camera_cm: 1.0, ..SMALL }, "the iris would take over 4096"),
    ] {
        assert!(setup.validate().unwrap_err().to_string().contains(cause), "{cause}");
    }
}

#[test]
fn targets_past_the_end_are_distorted_copies() {
    let targets = &Targets::demo()[..20];
    let lit = |rule: &dyn Fn(usize, usize) -> bool| {
        (0..TILE * TILE).filter(|at| rule(at % TILE, at / TILE)).count()
    };
    let mut overlap = 0.0;
    for (index, target) in targets.iter().enumerate() {
        let [same, copy, other] = [0, 20, 40].map(|round| nth_target(targets, round + index, 0));
        assert!(same == *target && copy != *target && other != copy);
        overlap += lit(&|x, y| copy.is_lit(x, y) && target.is_lit(x, y)) as f64
            / lit(&|x, y| target.is_lit(x, y)) as f64;
    }
    assert!(overlap / 20.0 > 0.45, "{overlap}");
}

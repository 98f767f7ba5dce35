//! The flaws of a real bench, each against its own equation.

use goldeye_events::{Region, Size};
use goldeye_optics::{Bench, Geometry, PixelKind, Place, Rig, Settings, TILE, Target, Targets};

use crate::bench::{Run, ideal, near};

const PLANE: fn() -> Target = || Target::from_fn(|_, _| true);

/// 32x32 equal pixels that all see a light of 1 while `PLANE` is shown.
fn flood() -> Settings {
    let region = Region { x: 0, y: 0, width: 32, height: 32 };
    Settings { region, tile_mm: 200.0, range_mm: 0.0, latency_us: 0, ..ideal(Geometry::Transmission) }
}

/// The ON and the OFF events of each pixel of `flood`, from `from_ms` to `to_ms` after the start.
fn per_pixel(run: &Run, from_ms: u64, to_ms: u64) -> [f64; 2] {
    let span_us = 64_000 + from_ms * 1000..64_000 + to_ms * 1000;
    [true, false].map(|on| {
        run.events.iter().filter(|event| event.on == on && span_us.contains(&event.t_us)).count() as f64
            / 1024.0
    })
}

#[test]
fn the_light_is_the_sum_that_the_true_maps_give() {
    let region = Region { x: 3, y: 5, width: 110, height: 90 };
    let settings = Settings { region, rig_seed: 4, ..Rig::Harsh.apply(Settings::default()) };
    let mut bench = Bench::new(&settings, 0, 0).unwrap();
    let cells = [(3, 20), (15, 6), (26, 14)];
    let light = bench.light(&Target::from_fn(|x, y| cells.contains(&(x, y))), [0.6, 0.4]);

    let path = bench.light_path();
    // The point spread function, as a Fourier sum over a period of 200 mm.
    let frequencies = || (-40..=40).map(|harmonic| f64::from(harmonic) * std::f64::consts::TAU / 200.0);
    let spread = |x_mm: f64, y_mm: f64| {
        let term = |kx: f64, ky: f64| path.transfer(kx.hypot(ky)) * (kx * x_mm + ky * y_mm).cos();
        frequencies().flat_map(|kx| frequencies().map(move |ky| term(kx, ky))).sum::<f64>() / 200.0 / 200.0
    };
    for (x, y) in [(0, 0), (55, 45), (70, 20), (109, 30), (40, 89)] {
        let seen = path.lens(x as f64 + 0.5, y as f64 + 0.5);
        let from_cells = cells.iter().map(|&(x, y)| {
            let x_mm = 5.5 + x as f64 + 0.5 - TILE as f64 / 2.0;
            let y_mm = -4.5 + y as f64 + 0.5 - TILE as f64 / 2.0;
            f64::from(path.entry_map(&[x_mm], &[y_mm]).row(0)[0]) * spread(seen.x_mm - x_mm, seen.y_mm - y_mm)
        });
        let exit = f64::from(path.exit_map(&[seen.x_mm], &[seen.y_mm]).row(0)[0]);
        near(light[y * 110 + x].into(), exit * from_cells.sum::<f64>(), 0.02);
    }

    let centre = path.beam_centre();
    assert!(centre.x_mm != 0.0 && centre.x_mm.abs().max(centre.y_mm.abs()) <= 2.5);
    near(path.beam(Place { x_mm: centre.x_mm + 22.0, ..centre }).into(), (-2f64).exp(), 1e-4);
    assert!(path.lens(0.0, 0.0).x_mm < -27.5 && path.lens(55.0, 45.0) == Place::default());
    let grid: Vec<f64> = (0..160).map(f64::from).collect();
    let exit = path.exit_map(&grid, &grid);
    let squares = (0..160).flat_map(|row| exit.row(row)).map(|gain| f64::from(gain.ln().powi(2)));
    near((squares.sum::<f64>() / 160.0 / 160.0).sqrt(), 0.15, 0.15);
}

#[test]
fn each_pixel_fires_by_its_true_thresholds() {
    let settings = Settings { threshold_spread: 0.2, polarity_spread: 0.2, lag_us: 10, frames: 2, ..flood() };
    let bench = Bench::new(&settings, 1, 1).unwrap();
    let thresholds = bench.thresholds();
    let mut counts = vec![[0.0; 2]; 1024];
    for event in Run::of(bench, &[PLANE()]).events {
        counts[usize::from(event.y * 32 + event.x)][usize::from(event.on)] += 1.0;
    }
    for ([offs, ons], own) in counts.into_iter().zip(thresholds) {
        assert!((ons * own.on - 201f32.ln()).abs() < own.on + 0.08);
        assert!((offs * own.off - ons * own.on).abs() < own.off + 0.08);
    }
}

/// After the light goes, the photoreceptor's `1 / light` relaxes exponentially, and the low-pass's `ln light` does.
#[test]
fn pixels_are_slow_in_the_dark() {
    let base = Settings { stray_light: 0.01, threshold: 0.05, pixel_tau_us: 1, frames: 1, ..flood() };
    let left = (-1f64).exp();
    for (settings, fall) in [
        (Settings { lag_us: 1000, ..base.clone() }, (101.0 - 100.0 * left).ln()),
        (Settings { low_pass_us: 1000, ..base }, 101f64.ln() * (1.0 - left)),
    ] {
        let run = Run::new(&settings, &[PLANE()]);
        near(per_pixel(&run, 0, 2)[0], 101f64.ln() / 0.05, 0.02);
        near(per_pixel(&run, 10, 20)[1], fall / 0.05, 0.03);
    }
}

#[test]
fn noise_comes_at_its_rate() {
    let second = Settings { frames: 100, gap_frames: 1, ..flood() };
    let dark = |settings| per_pixel(&Run::new(&settings, &[Target::default()]), 0, 1000);
    let [on, off] = dark(Settings { leak_hz: 20.0, ..second.clone() });
    // The mean of the log-normal leak is 1.046 times its median, and half an event is still building up.
    near(on, 20.0 * 1.046 - 0.5, 0.03);
    assert_eq!(off, 0.0);

    let shot = Settings { shot_hz: 20.0, stray_light: 1.0 / 15.0, ..second.clone() };
    dark(shot.clone()).into_iter().for_each(|count| near(count, 10.0, 0.03));
    near(per_pixel(&Run::new(&shot, &[PLANE()]), 100, 1000).iter().sum(), 0.9 * 20.0 / 4.0, 0.05);

    // A random walk leaves (-threshold, threshold) after (threshold / sigma)^2 on average. Ticks make it later.
    near(dark(Settings { brownian_noise: 0.5, ..second.clone() }).iter().sum(), (0.5f64 / 0.15).powi(2), 0.2);

    let ripple = Settings { ripple: 0.5, ripple_hz: 10.0, threshold: 0.05, ..second };
    dark(ripple).into_iter().for_each(|count| near(count, 10.0 * (3f64.ln() / 0.05 - 1.0), 0.04));
}

#[test]
fn a_noise_reset_loses_the_fall_that_a_slow_pixel_still_owes() {
    let slow = Settings { low_pass_us: 2000, shot_hz: 50.0, frames: 1, gap_frames: 30, ..flood() };
    let unreported = |noise_reset| {
        let [on, off] = per_pixel(&Run::new(&Settings { noise_reset, ..slow.clone() }, &[PLANE()]), 0, 310);
        0.15 * (on - off)
    };
    assert!(unreported(0.0) < 1.0 && unreported(1.0) > 3.0, "{} {}", unreported(0.0), unreported(1.0));
}

#[test]
fn redrawn_thresholds_and_jitter_have_their_spread() {
    let base = Settings { frames: 1, lag_us: 1, ..flood() };
    let deviation = |values: Vec<f64>| {
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / values.len() as f64).sqrt()
    };
    let mut counts = vec![0.0; 1024];
    for event in Run::new(&Settings { threshold_noise: 0.25, ..base.clone() }, &[PLANE()]).events {
        counts[usize::from(event.y * 32 + event.x)] += f64::from(event.on);
    }
    near(deviation(counts), 0.25 * (201f64.ln() / 0.15).sqrt(), 0.1);

    // One event from each pixel, within a few microseconds of each other but for the jitter.
    let once = Settings { latency_us: 5000, latency_jitter_us: 500, refractory_us: 100_000, ..base };
    let times = Run::new(&once, &[PLANE()]).events.iter().map(|event| event.t_us as f64).collect();
    near(deviation(times), 500.0, 0.1);
}

#[test]
fn an_analogue_pixel_keeps_its_refractory_time_across_ticks_and_frames() {
    for refractory_us in [70, 2500] {
        let region = Region { x: 0, y: 0, width: 32, height: 32 };
        let quiet = Settings {
            background_hz: 0.0,
            hot_hz: 0.0,
            readout_mev_per_s: 0.0,
            shot_hz: 50.0,
            ..Rig::Lab.apply(Settings::default())
        };
        let run = Run::new(&Settings { region, refractory_us, ..quiet }, &Targets::demo()[..2]);
        let mut last_us = vec![0; 1024];
        for event in &run.events {
            let before_us = std::mem::replace(&mut last_us[usize::from(event.y * 32 + event.x)], event.t_us);
            assert!(event.t_us - before_us + 1 >= refractory_us.into());
        }
        assert!(run.events.len() > 20_000);
    }
}

#[test]
fn the_readout_delays_events_in_order_and_loses_only_what_waits_too_long() {
    let base = Settings { frames: 2, gap_frames: 30, ..flood() };
    let run = |readout_mev_per_s| Run::new(&Settings { readout_mev_per_s, ..base.clone() }, &[PLANE()]);
    let [free, limited, choked] = [0.0, 1.0, 0.1].map(run);
    assert_eq!(limited.edges, free.edges);
    assert_eq!(limited.events.len(), free.events.len());
    let mut free_us = 0;
    for (late, prompt) in limited.events.iter().zip(&free.events) {
        assert_eq!(
            (late.t_us, late.x, late.y, late.on),
            (prompt.t_us.max(free_us), prompt.x, prompt.y, prompt.on)
        );
        free_us = late.t_us + 1;
    }
    assert!((10_000..15_000).contains(&choked.events.len()), "{}", choked.events.len());
}

#[test]
fn e_ink_flashes_under_an_uneven_lamp() {
    let Settings { region, .. } = flood();
    let base = Settings {
        region,
        flashes: 1,
        flash_depth: 0.5,
        threshold: 0.05,
        stray_light: 1e-4,
        ..ideal(Geometry::Reflection)
    };
    let run = Run::new(&base, &[Target::default()]);
    // Up to a threshold of each step goes unreported.
    for refresh_ms in [0, 18 * 22] {
        near(per_pixel(&run, refresh_ms, refresh_ms + 22)[1], 1.0 / 0.05 - 0.75, 0.03);
        near(per_pixel(&run, refresh_ms + 22, refresh_ms + 44)[0], 1.0 / 0.05 - 0.75, 0.03);
    }
    assert_eq!(per_pixel(&run, 44, 18 * 22), [0.0; 2]);

    // Where the lamp is as dim as the stray light, the flash has less contrast.
    let run = Run::new(&Settings { beam_mm: 6.0, stray_light: 0.02, ..base }, &[Target::default()]);
    let at = |x, y| run.events.iter().filter(|event| (event.x, event.y) == (x, y)).count();
    assert!(at(16, 16) > 70 && at(0, 0) < 10);
}

#[test]
fn counting_gives_what_recording_does_on_any_bench() {
    let region = Region { x: 251, y: 170, width: 45, height: 30 };
    let grid = Size { width: 9, height: 6 };
    for seed in 0..24 {
        let geometry = Geometry::ALL[seed as usize % 2];
        let base = Settings {
            region,
            pixel_mm: 1.5,
            frames: 5,
            gap_frames: 2,
            lead_us: 700 * (seed as u32 % 3),
            ..Settings::new(geometry)
        };
        let mut settings = base.randomised(seed);
        settings.readout_mev_per_s /= 30.0;
        let targets = &Targets::demo()[..2];
        let run = Run::new(&settings, targets);
        let mut bench = Bench::new(&settings, 1, 1).unwrap();
        for (target, recorded) in targets.iter().zip(&run.shown) {
            let mut expected = vec![0.0; 5 * grid.area() * 2];
            let lit_us = recorded.first_frame_us..recorded.stop_us;
            for event in
                run.events.iter().filter(|it| lit_us.contains(&it.t_us) && region.contains(it.x, it.y))
            {
                let frame = ((event.t_us - lit_us.start) / recorded.frame_us) as usize;
                let cell = usize::from((event.y - region.y) / 5 * 9 + (event.x - region.x) / 5);
                expected[(frame * grid.area() + cell) * 2 + usize::from(event.on)] += 1.0;
            }
            let (shown, counts) = bench.count_next(target, grid);
            assert!(
                shown == *recorded && counts == expected && counts.iter().sum::<f32>() > 50.0,
                "{settings:?}"
            );
        }
    }
}

#[test]
fn random_benches_are_valid_and_reach_from_ideal_to_beyond_harsh() {
    let base = Settings::default();
    let harsh = Rig::Harsh.apply(base.clone());
    let benches: Vec<_> = (0..2000).map(|seed| base.randomised(seed)).collect();
    benches.iter().for_each(|bench| bench.validate().unwrap());
    PixelKind::ALL.iter().for_each(|kind| kind.apply(harsh.clone()).validate().unwrap());
    assert!(benches.contains(&base) && benches[7] == base.randomised(7));
    for setting in Settings::NUMBERS.iter().filter(|it| it.value(&harsh) != it.value(&base)) {
        let values = || benches.iter().map(|bench| setting.value(bench));
        let harsh = setting.value(&harsh);
        assert!(
            values().any(|value| value <= harsh) && values().any(|value| value > harsh),
            "{}",
            setting.name
        );
    }
}

#[test]
fn settings_are_stored_without_the_flaws_that_they_lack() {
    let released = concat!(
        r#"{"geometry":"transmission","sensor":{"width":640,"height":480},"#,
        r#""region":{"x":256,"y":176,"width":128,"height":128},"thickness-mm":12.0,"scattering-per-mm":6.0,"#,
        r#""anisotropy":0.9,"absorption-per-mm":0.002,"refractive-index":1.41,"pixel-mm":0.5,"tile-mm":28.0,"#,
        r#""min-jump-mm":1.0,"max-jump-mm":6.0,"range-mm":10.0,"stray-light":0.005,"speckle-contrast":0.12,"#,
        r#""depth":2.0,"frames":18,"gap-frames":7,"frame-us":10000,"lead-us":0,"jitter-us":0,"threshold":0.15,"#,
        r#""threshold-spread":0.15,"polarity-spread":0.05,"imbalance":0.0,"pixel-noise":0.02,"pixel-tau-us":1000,"#,
        r#""latency-us":220,"refractory-us":0,"background-hz":0.1,"hot-pixel-count":40,"hot-hz":500.0}"#
    );
    assert_eq!(serde_json::to_string(&Settings::default()).unwrap(), released);
    assert_eq!(serde_json::from_str::<Settings>(released).unwrap(), Settings::default());
    let flawed = Settings::default().with_random_flaws(1.0, 1);
    assert_eq!(serde_json::from_str::<Settings>(&serde_json::to_string(&flawed).unwrap()).unwrap(), flawed);
}

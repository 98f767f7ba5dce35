//! The built-in models on the virtual bench, with the demo digits, which they were not trained on.

use goldeye_model::front_end::FrontEnd;
use goldeye_model::{BUILTIN_MODELS, Drift, Engine, Model, Runner};
use goldeye_numerics::score::{image_scores, track_scores};
use goldeye_optics::{Bench, Geometry, Rig, Settings, Targets};
use rand::prelude::*;

const BIN_LEN: usize = 2 * 32 * 32;
const REGION_MM: f64 = 64.0;

fn runner(name: &str) -> Runner {
    Runner::new(&Model::from_bytes(Model::builtin(name).unwrap()).unwrap(), Engine::Spike, 1).unwrap()
}

/// The bins and the true centres of one digit. Each has a camera of its own.
fn show(settings: &Settings, digit: usize) -> (Vec<u32>, Vec<[f32; 2]>) {
    let targets = Targets::demo();
    let mut bench = Bench::new(settings, digit as u64, digit as u64).unwrap();
    bench.warm_up(&targets[digit + 1]);
    let (shown, counts) = bench.count(&targets[digit], "32x32".parse().unwrap());
    (counts.into_iter().map(|count| count as u32).collect(), shown.centres)
}

/// The track, and the share of the steps with a target present.
fn run(runner: &mut Runner, counts: &[u32]) -> (Vec<[f32; 2]>, f64) {
    let mut track = vec![];
    let mut present = 0;
    for bin in counts.chunks(BIN_LEN) {
        let estimate = runner.step(bin).unwrap();
        assert!(estimate.present || runner.image().iter().all(|&pixel| pixel == 0.0));
        track.push([estimate.x, estimate.y]);
        present += u32::from(estimate.present);
    }
    let share = f64::from(present) / track.len() as f64;
    (track, share)
}

#[derive(Debug, Default)]
struct Outcome {
    iou: f64,
    track_mm: f64,
    motion_mm: f64,
    drifts: Vec<Drift>,
}

fn score(runner: &mut Runner, settings: &Settings, digits: usize) -> Outcome {
    let mut outcome = Outcome::default();
    let share = 1.0 / digits as f64;
    for (digit, target) in Targets::demo()[..digits].iter().enumerate() {
        let (counts, centres) = show(settings, digit);
        runner.reset();
        let errors = track_scores(&run(runner, &counts).0, &centres);
        outcome.iou += share * image_scores(runner.segment_image(), &target.to_f32()).iou;
        outcome.track_mm += share * REGION_MM * errors.track;
        outcome.motion_mm += share * REGION_MM * errors.motion;
        outcome.drifts.extend(runner.end_segment());
    }
    outcome
}

#[test]
fn transmission_images_and_tracks_on_plain_and_rough_cameras_without_false_alarms() {
    for (imbalance, refractory_us) in [(0.0, 0), (0.0, 5), (0.15, 100), (-0.15, 100), (-0.15, 0)] {
        let settings = Settings { imbalance, refractory_us, ..Settings::default() };
        let outcome = score(&mut runner("transmission"), &settings, 80);
        assert!(outcome.iou > 0.68 && outcome.track_mm < 0.5 && outcome.motion_mm < 0.2, "{outcome:?}");
        assert!(
            outcome.drifts.len() == 80 && outcome.drifts.iter().all(|drift| !drift.drifted),
            "{outcome:?}"
        );
    }
}

#[test]
fn reflection_images_a_fading_target_and_flags_a_thinner_slab() {
    let usual = Settings::new(Geometry::Reflection);
    let mut runner = runner("reflection");
    let outcome = score(&mut runner, &usual, 80);
    assert!(outcome.iou > 0.5, "{outcome:?}");
    assert!(score(&mut runner, &Settings { thickness_mm: 6.0, ..usual }, 10).drifts[9].drifted);
}

#[test]
fn an_unmeasured_camera_s_imbalance_and_refractory_time_are_found_in_one_segment() {
    let model = Model::from_bytes(Model::builtin("transmission").unwrap()).unwrap();
    for (imbalance, refractory_us) in [(0.0, 0), (0.15, 50), (-0.1, 100)] {
        let settings = Settings { imbalance, refractory_us, ..Settings::default() };
        let (counts, centres) = show(&settings, 2);
        let mut front_end = FrontEnd::new(&model.card, &model.graph, &model.weights).unwrap();
        for (bin, centre) in counts.chunks(BIN_LEN).zip(centres) {
            let bin: Vec<f32> = bin.iter().map(|&count| count as f32 * model.card.input_scale).collect();
            front_end.step(&bin, |_| Ok::<_, ()>(centre.into())).unwrap();
        }
        let found = front_end.findings().response;
        let found_us = f64::from(found.refractory) * f64::from(settings.pixel_tau_us);
        assert!((f64::from(found.imbalance) - imbalance).abs() < 0.04, "{found:?} for {imbalance}");
        assert!((found_us - f64::from(refractory_us)).abs() < 20.0, "{found:?} for {refractory_us} us");
    }
}

#[test]
fn transmission_images_a_flawed_bench_as_it_is_and_says_that_it_has_drifted() {
    let outcome = score(&mut runner("transmission"), &Rig::Lab.apply(Settings::default()), 40);
    assert!(outcome.iou > 0.4 && outcome.drifts[39].drifted, "{outcome:?}");
}

#[test]
fn another_slab_or_threshold_is_flagged_within_ten_segments() {
    let usual = Settings::default();
    let mut runner = runner("transmission");
    let slabs =
        [6.0, 10.6, 10.8, 13.2, 13.5, 24.0].map(|thickness_mm| Settings { thickness_mm, ..usual.clone() });
    let cameras = [0.08, 0.12, 0.185, 0.6].map(|threshold| Settings { threshold, ..usual.clone() });
    let rough = [-0.15, 0.15].map(|imbalance| Settings {
        thickness_mm: 13.2,
        imbalance,
        refractory_us: 100,
        ..usual.clone()
    });
    for changed in slabs.iter().chain(&cameras).chain(&rough) {
        assert!(!score(&mut runner, &usual, 10).drifts[9].drifted);
        let drift = score(&mut runner, changed, 10).drifts[9];
        assert!(drift.drifted, "{drift:?} at {} mm and {}", changed.thickness_mm, changed.threshold);
    }
}

#[test]
fn one_target_shown_again_and_again_is_seldom_taken_for_drift() {
    let alarms = (0..20).filter(|&digit| {
        let mut runner = runner("transmission");
        (0..12).any(|seed| {
            let bench = Bench::new(&Settings::default(), seed, seed).unwrap();
            let counts = bench.count(&Targets::demo()[digit], "32x32".parse().unwrap()).1;
            runner.reset();
            run(&mut runner, &counts.into_iter().map(|count| count as u32).collect::<Vec<_>>());
            runner.end_segment().unwrap().drifted
        })
    });
    assert!(alarms.count() <= 2);
}

#[test]
fn short_and_long_segments_work() {
    for (frames, digits, least_iou) in [(5, 40, 0.58), (500, 8, 0.6)] {
        let outcome = score(&mut runner("transmission"), &Settings { frames, ..Settings::default() }, digits);
        assert!(outcome.iou > least_iou && outcome.track_mm < 0.7, "{frames}: {outcome:?}");
        assert!(outcome.drifts.iter().all(|drift| !drift.drifted), "{frames}: {outcome:?}");
    }
}

#[test]
fn a_still_target_is_imaged_from_a_fade_of_any_length_and_is_absent_once_it_has_gone() {
    let usual = Settings::new(Geometry::Reflection);
    let iou = |frames| score(&mut runner("reflection"), &Settings { frames, ..usual.clone() }, 12).iou;
    let quick = iou(5);
    let trained = iou(18);
    let slow = iou(500);
    assert!(quick > trained - 0.05 && slow > trained - 0.15, "{quick} {trained} {slow}");

    let mut runner = runner("reflection");
    let counts = show(&usual, 0).0;
    let pause = vec![0; 100 * BIN_LEN];
    run(&mut runner, &[&pause[..], &counts, &pause].concat());
    assert_eq!(run(&mut runner, &pause).1, 0.0);
    let paused = runner.segment_image().to_vec();
    runner.reset();
    run(&mut runner, &counts);
    let plain: Vec<f32> = runner.segment_image().iter().map(|pixel| pixel.round()).collect();
    assert!(image_scores(&paused, &plain).iou > 0.75, "{:?}", image_scores(&paused, &plain));
}

#[test]
fn a_target_that_is_already_there_is_found_and_followed() {
    for (digit, imbalance, refractory_us) in [(0, 0.0, 0), (1, 0.0, 0), (2, 0.15, 100), (3, -0.15, 0)] {
        let (counts, centres) =
            show(&Settings { frames: 1000, imbalance, refractory_us, ..Settings::default() }, digit);
        let mut runner = runner("transmission");
        run(&mut runner, &counts[50 * BIN_LEN..100 * BIN_LEN]);
        runner.run_on();
        let (track, present) = run(&mut runner, &counts[100 * BIN_LEN..]);
        let error_mm = REGION_MM * track_scores(&track, &centres[100..]).track;
        assert!(error_mm < 1.0 && present == 1.0, "{digit}: {error_mm} mm, present in {present}");
    }
}

#[test]
fn a_free_run_notices_targets_come_and_go() {
    let mut runner = runner("transmission");
    let mut iou = 0.0;
    for digit in 0..20 {
        let (counts, _) = show(&Settings::default(), digit);
        runner.run_on();
        assert_eq!(run(&mut runner, &counts).1, 1.0);
        // The light goes out: every cell gives back what it has gained.
        let gained = |cell: usize| {
            counts.chunks(BIN_LEN).map(|bin| bin[2 * cell + 1] as i32 - bin[2 * cell] as i32).sum::<i32>()
        };
        let dark: Vec<u32> =
            (0..1024).flat_map(|cell| [gained(cell).max(0) as u32, 0]).chain([0; BIN_LEN]).collect();
        assert_eq!(run(&mut runner, &dark).1, 0.0);
        assert!(!runner.end_segment().unwrap().drifted);
        iou += image_scores(runner.segment_image(), &Targets::demo()[digit].to_f32()).iou / 20.0;
    }
    assert!(iou > 0.65, "{iou}");
}

#[test]
fn noise_flashes_and_other_scenes_show_no_target() {
    let mut rng = StdRng::seed_from_u64(1);
    type Scene = fn(&mut StdRng, usize, [usize; 3]) -> u32;
    let scenes: [(&str, Scene); 6] = [
        ("nothing", |_, _, _| 0),
        ("noise", |rng, _, _| rng.random_range(0..40)),
        ("one-sided noise", |rng, _, [_, _, on]| rng.random_range(0..4 + 4 * on as u32)),
        ("a flashing lamp", |rng, step, [_, _, on]| {
            rng.random_range(150..200) * u32::from(step % 20 == 10 * on)
        }),
        ("a passing edge", |_, step, [x, _, on]| 200 * u32::from(step % 64 == x + 32 * on)),
        ("a blinking spot", |_, step, [x, y, on]| {
            600 * u32::from(step % 20 == 10 * (1 - on) && x.abs_diff(16).pow(2) + y.abs_diff(16).pow(2) < 30)
        }),
    ];
    for name in BUILTIN_MODELS {
        for (scene, count) in scenes {
            let counts: Vec<u32> = (0..300 * BIN_LEN)
                .map(|at| count(&mut rng, at / BIN_LEN, [at / 2 % 32, at / 64 % 32, at % 2]))
                .collect();
            let mut runner = runner(name);
            for segment in counts.chunks(20 * BIN_LEN) {
                runner.run_on();
                assert_eq!(run(&mut runner, segment).1, 0.0, "{name} saw a target in {scene}");
                assert!(runner.segment_image().iter().all(|&pixel| pixel == 0.0));
            }
        }
    }
}

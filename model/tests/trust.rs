//! What the built-in models say of their own images, on the virtual bench.

use goldeye_model::{BUILTIN_MODELS, Engine, Model, Runner, TileFormat, Trust};
use goldeye_numerics::score::{pcc, tile_iou};
use goldeye_numerics::statistics::rank_correlation;
use goldeye_optics::{Bench, Settings, Target, Targets, shapes};

const BIN_LEN: usize = 2 * 32 * 32;
/// The log intensity that one count of a cell of 16 pixels stands for.
const LOG_PER_COUNT: f32 = 0.15 / 16.0;

fn runner(name: &str) -> Runner {
    Runner::measuring(&Model::from_bytes(Model::builtin(name).unwrap()).unwrap(), Engine::Spike, 1).unwrap()
}

/// The seed fixes the path.
fn counts(target: &Target, seed: usize) -> Vec<f32> {
    let mut bench = Bench::new(&Settings::default(), 7, seed as u64).unwrap();
    bench.warm_up(&Target::from_fn(|_, _| true));
    bench.count(target, "32x32".parse().unwrap()).1
}

/// The counts that two segments give when `join` makes one log intensity of theirs, at each step.
fn joined(segments: [Vec<f32>; 2], join: impl Fn(usize, [f32; 2]) -> f32) -> Vec<f32> {
    let mut levels = vec![([0.0; 2], 0.0); BIN_LEN / 2];
    let mut counts = vec![];
    for index in 0..segments[0].len() / 2 {
        let (own, last) = &mut levels[index % (BIN_LEN / 2)];
        for (level, counts) in own.iter_mut().zip(&segments) {
            *level += LOG_PER_COUNT * (counts[2 * index + 1] - counts[2 * index]);
        }
        let change = ((join(index / (BIN_LEN / 2), *own) - *last) / LOG_PER_COUNT).round();
        *last += change * LOG_PER_COUNT;
        counts.extend([(-change).max(0.0), change.max(0.0)]);
    }
    counts
}

/// The image's IoU, and what the model says of it.
fn judged(runner: &mut Runner, counts: &[f32], truth: &Target) -> (f64, Option<Trust>) {
    runner.reset();
    for bin in counts.chunks(BIN_LEN) {
        runner.step(&bin.iter().map(|&count| count as u32).collect::<Vec<_>>()).unwrap();
    }
    (tile_iou(runner.segment_image(), &truth.to_f32()), runner.judge_image())
}

fn is_marked(trust: Option<Trust>) -> bool {
    trust.is_none_or(|trust| trust.doubtful)
}

#[test]
fn the_expected_iou_follows_the_true_one_and_few_good_images_are_doubtful() {
    let mut runner = runner("transmission");
    let targets = [&Targets::demo()[..200], &Targets::shapes(TileFormat::default(), 9, 100)].concat();
    let images: Vec<_> = targets
        .iter()
        .enumerate()
        .map(|(seed, target)| judged(&mut runner, &counts(target, seed), target))
        .collect();
    let pairs: Vec<(f64, f64)> =
        images.iter().filter_map(|&(iou, trust)| Some((trust?.expected_iou.into(), iou))).collect();
    let mean_error = pairs[..200].iter().map(|(expected, iou)| (expected - iou).abs()).sum::<f64>() / 200.0;
    assert!(mean_error < 0.08 && rank_correlation(&pairs) > 0.6, "{mean_error} {}", rank_correlation(&pairs));
    let good = || images.iter().filter(|(iou, _)| *iou > 0.65);
    assert!(20 * good().filter(|(_, trust)| is_marked(*trust)).count() <= good().count());
}

#[test]
fn a_bar_chart_that_comes_back_as_a_digit_is_doubtful() {
    let mut runner = runner("transmission");
    for (count, side) in [(3, 20.0), (3, 15.0)] {
        let chart = shapes::bar_chart(TileFormat::default(), count, side);
        let (iou, trust) = judged(&mut runner, &counts(&chart, count), &chart);
        assert!(iou < 0.55 && is_marked(trust), "{count} bars: {iou} {trust:?}");
    }
}

#[test]
fn two_targets_at_once_or_one_that_turns_are_right_or_doubtful() {
    let digits = Targets::demo();
    for name in BUILTIN_MODELS.iter().filter(|name| **name != "reflection") {
        let mut runner = runner(name);
        for (seed, [digit, other]) in digits[..21].array_windows().enumerate() {
            let turned = Target::from_fn(|x, y| digit.is_lit(y, 27 - x));
            let turning =
                joined([counts(&turned, seed), counts(digit, seed)], |step, levels| levels[step / 9]);
            let both = joined([counts(digit, seed), counts(other, seed + 100)], |_, [one, other]| {
                (one.exp() + other.exp() - 1.0).max(0.1).ln()
            });
            for (case, counts) in [("turning", turning), ("two", both)] {
                let (iou, trust) = judged(&mut runner, &counts, digit);
                assert!(iou > 0.5 || is_marked(trust), "{name}, {case} {seed}: {iou} {trust:?}");
            }
        }
    }
}

#[test]
fn the_measured_image_shows_what_the_light_holds_and_no_more() {
    let mut runner = runner("transmission");
    let mut measured = |target: &Target| {
        judged(&mut runner, &counts(target, 0), target);
        runner.measured_image().unwrap().to_vec()
    };
    let dots = shapes::two_dots(TileFormat::default(), 4.0, 16.0);
    let image = measured(&dots);
    let row = &image[14 * 28..][..28];
    assert!(pcc(&image, &dots.to_f32()) > 0.7 && row[6].min(row[22]) > 0.5 + row[14], "{row:?}");

    // Bars 2 mm wide cannot be counted.
    let image = measured(&shapes::bar_chart(TileFormat::default(), 5, 18.0));
    assert!(
        image[14 * 28 + 9..][..10].iter().all(|level| (0.3..0.8).contains(level)),
        "{:?}",
        &image[14 * 28..][..28]
    );
    assert_eq!(measured(&Target::default()), [0.0; 784]);
}

#[test]
fn general_draws_shapes_better_than_the_model_of_digits_and_digits_nearly_as_well() {
    let mean_iou = |name, targets: &[Target]| {
        let mut runner = runner(name);
        let iou = |(seed, target)| judged(&mut runner, &counts(target, seed), target).0;
        targets.iter().enumerate().map(iou).sum::<f64>() / targets.len() as f64
    };
    let shapes = Targets::shapes(TileFormat::default(), 9, 100);
    let [general, digits_only] = ["general", "transmission"].map(|name| mean_iou(name, &shapes));
    assert!(general > digits_only + 0.03, "{general} {digits_only}");
    assert!(mean_iou("general", &Targets::demo()[..100]) > 0.62);
}

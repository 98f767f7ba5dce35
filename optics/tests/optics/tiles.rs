//! Tiles of any size and grey, generated shapes, and smooth paths.

use std::collections::HashSet;

use goldeye_optics::{Bench, Conversion, Settings, Target, Targets, TileFormat, Walk, shapes, to_idx};
use proptest::prelude::*;
use rand::SeedableRng;
use rand::rngs::StdRng;

const GREY_64: TileFormat = TileFormat { size: 64, grey_levels: 256 };

fn file_of(targets: &[Target]) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(file.path(), to_idx(targets).unwrap()).unwrap();
    file
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(60) })]

    #[test]
    fn a_shape_is_seeded_centred_whole_and_of_its_format(seed: u64, size in 16..=64_usize, grey_levels in 2..=6_usize) {
        let format = TileFormat { size, grey_levels };
        let shape = shapes::shape(format, seed);
        prop_assert_eq!(&shape, &shapes::shape(format, seed));
        prop_assert_eq!(shape.size(), size);
        prop_assert!(shape.to_f32().iter().all(|&level| (format.nearest_level(level) - level).abs() < 0.003));
        prop_assert!(shape.centre().unwrap().iter().all(|at| (at / size as f64 - 0.5).abs() < 0.07));
        prop_assert_eq!(Targets::from_idx(file_of(std::slice::from_ref(&shape)).path(), format).unwrap().to_vec(), [shape]);
    }
}

#[test]
fn shapes_differ_within_a_set_and_between_seeds() {
    let sets = [0, 1].map(|seed| Targets::shapes(TileFormat::default(), seed, 300).to_vec());
    assert!(sets.concat().into_iter().collect::<HashSet<_>>().len() > 595);
}

#[test]
fn a_set_says_what_was_scaled_or_thresholded_and_in_its_own_format_loses_nothing() {
    let ramp = Target::from_levels(64, |x, y| if y == 9 { 1.0 } else { x as f32 / 200.0 });
    let file = file_of(std::slice::from_ref(&ramp));
    let kept = Targets::load_as(file.path(), GREY_64).unwrap();
    assert_eq!((&kept[0], kept.conversion()), (&ramp, Conversion::default()));
    let usual = Targets::load(file.path()).unwrap();
    assert_eq!(usual.conversion(), Conversion { scaled_from: Some(64), is_thresholded: true });

    let coarse = Targets::load_as(file.path(), TileFormat { size: 32, grey_levels: 5 }).unwrap();
    assert_eq!([(0, 0), (31, 0), (0, 4)].map(|(x, y)| coarse[0].levels()[32 * y + x]), [0, 64, 128]);
}

#[test]
fn the_light_is_the_same_from_a_finer_tile_and_less_from_a_grey_one() {
    let digit = &Targets::demo()[0];
    let finer = Target::from_levels(56, |x, y| 0.4 * digit.level(x / 2, y / 2));
    for settings in [Settings::default(), Settings { beam_mm: 40.0, ..Settings::default() }] {
        let mut bench = Bench::new(&settings, 0, 0).unwrap();
        let [whole, dimmed] = [digit, &finer].map(|target| bench.light(target, [0.4, 0.55]));
        assert!(whole.iter().any(|&light| light > 0.05));
        assert!(whole.iter().zip(dimmed).all(|(whole, dimmed)| (0.4 * whole - dimmed).abs() < 1e-4));
    }
}

#[test]
fn a_smooth_path_keeps_its_course_at_the_speed_of_a_jumping_one() {
    for smoothness in [0.0, 0.9] {
        let walk = Walk { range_mm: 1e6, min_jump_mm: 1.0, max_jump_mm: 6.0, smoothness };
        let path: Vec<_> = walk.path(&mut StdRng::seed_from_u64(3)).take(20_000).collect();
        let steps: Vec<[f64; 2]> =
            path.array_windows().map(|[from, to]| [to[0] - from[0], to[1] - from[1]]).collect();
        let mean_product = |lag: usize| {
            steps.iter().zip(&steps[lag..]).map(|(a, b)| a[0] * b[0] + a[1] * b[1]).sum::<f64>()
                / steps.len() as f64
        };
        // The mean square of a length that is even between 1 and 6.
        assert!((mean_product(0) / (43.0 / 3.0) - 1.0).abs() < 0.1);
        assert!((mean_product(1) / mean_product(0) - smoothness).abs() < 0.03);
    }
}

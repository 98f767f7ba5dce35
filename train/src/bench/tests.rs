//! Plants a bench on the virtual one, and measures it.

use goldeye_events::{Recipe, Size};
use goldeye_model::{Card, Network, Origin, TILE};
use goldeye_numerics::statistics::correlation;
use goldeye_optics::{Bench, Settings, Targets};

use super::{Detail, Measurement, measure};
use crate::data::{Recorded, Samples};
use crate::input_scale;
use crate::testing::{Script, storage};

const GRID: Size = Size { width: 32, height: 32 };
const FRAMES: u32 = 8;

/// `relabel` changes what the labels say of a tile.
fn measured(settings: &Settings, detail: Detail, relabel: impl Fn(&mut [f32])) -> (Measurement, Bench) {
    let mut bench = Bench::new(settings, 3, 4).unwrap();
    let recipe = Recipe::new(settings.sensor, settings.region, GRID, settings.frame_us);
    let mut recorded = Recorded::new(recipe.bin_len(), &storage());
    for target in &Targets::demo()[..40] {
        let (shown, counts) = bench.count_next(target, GRID);
        let counts: Vec<u16> = counts.iter().map(|&count| count as u16).collect();
        let mut tile = target.to_f32();
        relabel(&mut tile);
        recorded.push(&counts, &tile, &shown.centres).unwrap();
    }
    let mut card = Card::new(
        Network::preset("pursuit").unwrap(),
        recipe,
        FRAMES,
        settings.tile_span(),
        Origin::default(),
    );
    let input = card.graph().unwrap().input;
    input_scale::fit(&mut card, input, &recorded, recorded.count()).unwrap();
    (measure(&card, &recorded, recorded.count(), detail, &mut Script::default()).unwrap(), bench)
}

#[test]
fn a_planted_beam_blur_gain_and_refractory_time_are_recovered() {
    let settings = Settings {
        frames: FRAMES,
        beam_mm: 32.0,
        thickness_mm: 10.0,
        refractory_us: 100,
        ..Settings::default()
    };
    let (Measurement { bench, pattern, .. }, planted) = measured(&settings, Detail::Fine, |_| {});

    // A tile's pixel is a millimetre, and a cell two.
    let entry = bench.light.entry.on_grid(33, 33);
    let at_16_mm: f32 = [16, 16 * 33, 16 * 33 + 32, 32 * 33 + 16]
        .map(|at| (entry[at] / entry[16 * 33 + 16]).ln())
        .iter()
        .sum();
    let radius_mm = 16.0 * (-8.0 / at_16_mm).sqrt();
    assert!((radius_mm - 32.0).abs() < 4.0, "{radius_mm}");
    assert!((bench.labels.linear.scale() - 1.0).abs() < 0.04, "{:?}", bench.labels);

    for rad_per_mm in [0.1, 0.2, 0.3, 0.4] {
        let found = f64::from(bench.light.blur.transfer(rad_per_mm as f32));
        let wanted = planted.light_path().transfer(rad_per_mm);
        assert!((found - wanted).abs() < 0.06, "{found} for {wanted} at {rad_per_mm} rad/mm");
    }

    let mut sensitivity = vec![0.0; GRID.area()];
    for (pixel, thresholds) in planted.thresholds().iter().enumerate() {
        sensitivity[pixel / 128 / 4 * 32 + pixel % 128 / 4] +=
            f64::from(thresholds.on.recip() + thresholds.off.recip());
    }
    let lit =
        (0..GRID.area()).filter(|cell| (8..24).contains(&(cell % 32)) && (8..24).contains(&(cell / 32)));
    let agreement = correlation(lit.map(|cell| (sensitivity[cell], f64::from(pattern.gain[cell]))));
    assert!(agreement > 0.85, "{agreement}");

    // The refractory time takes a third of the first frame's events, which no light could account for.
    assert!(bench.misfit.smooth < 0.03, "{:?}", bench.misfit);
}

#[test]
fn a_tile_that_is_mirrored_against_its_labels_is_found() {
    let settings = Settings { frames: FRAMES, ..Settings::default() };
    let bench =
        measured(&settings, Detail::Coarse, |tile| tile.chunks_mut(TILE).for_each(<[f32]>::reverse)).0.bench;
    let linear = bench.light.lens.linear;
    assert!((linear.of_x.x + 2.0).abs() < 0.25 && (linear.of_y.y - 2.0).abs() < 0.25, "{linear:?}");
    assert!(!bench.misfit.is_poor(), "{:?}", bench.misfit);
}

#[test]
fn targets_that_were_not_shown_fit_poorly() {
    let settings = Settings { frames: FRAMES, ..Settings::default() };
    let scramble = |tile: &mut [f32]| {
        let ink = tile.iter().sum::<f32>() as usize;
        tile.iter_mut()
            .enumerate()
            .for_each(|(pixel, lit)| *lit = f32::from(pixel.abs_diff(ink * 37 % 784) < 5 + ink % 7 * 30));
    };
    let misfit = measured(&settings, Detail::Coarse, scramble).0.bench.misfit;
    assert!(misfit.is_poor(), "{misfit:?}");
}

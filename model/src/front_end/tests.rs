//! Holds the vector code to plain loops over single cells.

use fearless_simd::dispatch;
use goldeye_numerics::{Cholesky, levels};
use rand::prelude::*;

use super::bench::MeasuredResponse;
use super::fixed_pattern::{FixedPattern, Priors};
use super::history::History;
use super::pixels::{PixelTuning, Response};
use crate::net::Shape;

const GRID: Shape = Shape { height: 5, width: 19, channels: 1 };
const UNIT: f32 = 0.05;

fn random_bins(rng: &mut StdRng) -> Vec<Vec<f32>> {
    (0..6).map(|_| (0..2 * GRID.len()).map(|_| rng.random_range(-0.1..0.3_f32).max(0.0)).collect()).collect()
}

/// Each step's level and traffic in one cell.
fn plain_levels(
    bins: &[Vec<f32>],
    cell: usize,
    response: Response,
    measured: &MeasuredResponse,
) -> Vec<[f32; 2]> {
    let tuning = PixelTuning::default();
    let unblinded = |count: f32| (response.refractory * count / UNIT).exp_m1() * UNIT / response.refractory;
    let [mut sum, mut traffic, mut lag, mut earlier, mut earlier_load] = [0.0_f32; 5];
    let step = |bin: &Vec<f32>| {
        let [off, on] = [bin[2 * cell], bin[2 * cell + 1]];
        let load = bin.iter().sum::<f32>() / GRID.len() as f32;
        let fresh = load / (load + tuning.noise_events * UNIT);
        lag += fresh * (tuning.lag * UNIT * (on - off) / (on + off + tuning.few_events * UNIT) - lag);

        let half = 0.5 * UNIT;
        let saturating = |count: f32| half * count / (count + half);
        let terms = [
            [on, off, on * on, off * off],
            [on.powi(3), saturating(on), saturating(off), lag],
            [0.25 * earlier, (on - off) * load, (on - off) * earlier_load, 0.02],
        ];
        let missed = |factors: &[f32], level: f32| -> f32 {
            let x = 2.0 * level.clamp(0.0, 1.4) - 1.0;
            let product = |(index, factor): (usize, &f32)| {
                factor * terms.as_flattened()[index % 12] * x.powi(index as i32 / 12)
            };
            factors.iter().enumerate().map(product).sum()
        };
        let lost = missed(&measured.factors[..48], sum + (on - off) / 2.0);
        let delayed = missed(&measured.factors[48..], sum + on - off);

        let up = (1.0 + response.imbalance) * unblinded(on);
        sum += up - unblinded(off) + lost;
        traffic += up + unblinded(off);
        earlier = on - off;
        earlier_load = load;
        [sum + lag + delayed, traffic]
    };
    bins.iter().map(step).collect()
}

#[test]
fn levels_and_the_fixed_pattern_match_plain_loops() {
    let mut rng = StdRng::seed_from_u64(8);
    for (name, level) in levels() {
        let bins = random_bins(&mut rng);
        let response = Response { imbalance: 0.1, refractory: 0.05 };
        let factors = (0..MeasuredResponse::MOVING_FACTORS).map(|_| rng.random_range(-0.1..0.1)).collect();
        let measured = MeasuredResponse { peak: 1.0, factors };
        let mut history =
            History::new(GRID, UNIT, Some(PixelTuning::default())).for_measured_bench(&measured);
        history.response = response;
        let mut pattern = FixedPattern::new(GRID, &[0.0; 2 * 5 * 19]);
        let priors = Priors::UNKNOWN_CAMERA;
        let expected = |step: usize| 0.02 * step as f32;
        dispatch!(level, simd => {
            for (step, bin) in bins.iter().enumerate() {
                history.push(simd, bin, false);
                history.add_up(simd, step);
                pattern.observe(simd, &history.newest().sums, &[expected(step); 5 * 32], &[1.0; 5 * 32]);
            }
            pattern.finish_fit(simd, priors);
        });

        for cell in 0..GRID.len() {
            let [y, x] = [cell / GRID.width, cell % GRID.width];
            let plain = plain_levels(&bins, cell, response, &measured);
            for (frame, [level, traffic]) in history.frames.iter().zip(&plain) {
                let errors = [frame.sums.level.row(y)[x] - level, frame.sums.traffic.row(y)[x] - traffic];
                assert!(errors.iter().all(|error| error.abs() < 1e-4), "{name}: {errors:?}");
            }

            let rows = plain
                .iter()
                .enumerate()
                .map(|(step, [level, traffic])| [expected(step), *traffic, 1.0, level - expected(step)]);
            let product = |one: usize, other: usize| {
                rows.clone().map(|row| f64::from(row[one] * row[other])).sum::<f64>()
            };
            let ridges = [priors.gain, priors.mismatch, priors.offset].map(f64::from);
            let mut terms = [0, 1, 2].map(|term| product(term, 3));
            Cholesky::new(3, |one, other| product(one, other) + f64::from(one == other) * ridges[one], 0.0)
                .solve(&mut terms);
            let found =
                [&pattern.gain, &pattern.mismatch, &pattern.offset].map(|map| f64::from(map.row(y)[x]));
            let is_clamped = terms[0].abs() > 0.5;
            assert!(
                is_clamped || found.iter().zip(terms).all(|(found, plain)| (found - plain).abs() < 1e-3),
                "{name}: {found:?} {terms:?}"
            );
        }
    }
}

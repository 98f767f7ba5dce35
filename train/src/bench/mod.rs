//! Measures a bench from labelled samples: its beam, blur, lens, stray light and pixels.

mod inverse;
mod least_squares;
mod parameters;
mod pattern;
mod residual;
mod start;
mod still;
#[cfg(test)]
mod tests;

use goldeye_model::front_end::bench::{LabelMap, Light, MeasuredBench, MeasuredResponse, Misfit, Reader};
use goldeye_model::front_end::{Offset, Priors, Sighting, Tuning};
use goldeye_model::net::{FrontEndLayout, Shape};
use goldeye_model::{Card, Position};
use goldeye_numerics::{quantile, sum_by};
use rayon::prelude::*;

pub(crate) use self::inverse::{Noise, TilePrior, fit_inverse};
use self::least_squares::{Fit, Round};
use self::parameters::{Evenness, Freedom};
use self::pattern::Compared;
use self::pattern::Pattern;
use self::residual::{Evidence, Shot, pooled, residual};
use crate::data::Samples;
use crate::error::{Result, TrainError};
use crate::input_scale;
use crate::monitor::{Monitor, Progress};

/// More samples, or more counts in all, tell no more.
const MOST_SHOTS: usize = 400;
const MOST_COUNTS: usize = 100_000_000;
/// The images in one round of the coarse fit, and of the fine one.
const COARSE_IMAGES: usize = 150;
const FINE_IMAGES: usize = 430;
const BLOB_ROUNDS: usize = 6;
const TILE_ROUNDS: usize = 8;
/// The first rounds of the fine fit take whole steps, and the others average.
const FINE_ROUNDS: usize = 10;
const WHOLE_ROUNDS: usize = 4;
/// Knots a side, about 5 mm apart on the usual bench.
const ENTRY_KNOTS: usize = 11;
const EXIT_KNOTS: usize = 12;
/// A coarse fit leaves the bumps of the slab unexplained, and gives the scale all the same.
const MOST_COARSE_MISFIT: f32 = 0.5;
/// Cells are pooled this many a side to tell a misfit from their own noise.
const SMOOTH_SIDE: usize = 4;

/// How much of a bench to measure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Detail {
    /// Without the bumps of the slab's faces. It is enough for the scale, and takes a few seconds.
    Coarse,
    Fine,
}

pub(crate) struct Measurement {
    pub bench: MeasuredBench,
    pub pattern: Pattern,
    /// For what the pattern leaves in each segment.
    pub priors: Priors,
    /// The root mean square error of a cell in an image.
    pub noise: f32,
    /// The mean absolute level that all but one in a hundred of the predicted images reach.
    pub faintest: f32,
}

/// Fits a bench to the first `count` samples. The card gives their grid, input scale and tile span.
pub(crate) fn measure(
    card: &Card,
    samples: &dyn Samples,
    count: usize,
    detail: Detail,
    monitor: &mut dyn Monitor,
) -> Result<Measurement> {
    let grid =
        Shape { height: card.recipe.grid.height.into(), width: card.recipe.grid.width.into(), channels: 1 };
    let moves = card.network.tracks;
    let steps = if moves { Reader::MOST_IMAGES.min(card.steps as usize) } else { card.steps as usize };
    let taken = count.min(MOST_SHOTS).min(MOST_COUNTS / (steps * card.bin_len()));
    let shot = |number: usize| {
        let sample = samples.sample(number * count / taken, 0)?;
        let offset = |&centre: &[f32; 2]| Position::from(centre).offset_in(grid, Offset::sides_of(grid));
        Ok(Shot {
            offsets: if moves {
                sample.centres[..steps].iter().map(offset).collect()
            } else {
                vec![Offset::default()]
            },
            values: sample.counts[..steps * card.bin_len()]
                .iter()
                .map(|count| count * card.input_scale)
                .collect(),
            tile: sample.tile,
        })
    };
    let shots = (0..taken).into_par_iter().map(shot).collect::<Result<Vec<Shot>>>()?;
    let tuning = card.front_end.unwrap_or(Tuning::new(moves));
    let differences = if moves { vec![] } else { still::differences(&shots) };
    let evidence =
        Evidence { grid, shots: if moves { &shots } else { &differences }, camera: Some((card, &tuning)) };
    let factors = match moves {
        true => vec![0.0; MeasuredResponse::MOVING_FACTORS],
        false => still::first_weights(&differences, card.bin_len()),
    };

    let total = BLOB_ROUNDS + TILE_ROUNDS + if detail == Detail::Fine { FINE_ROUNDS } else { 0 };
    let mut rounds = Rounds { monitor, done: 0, total };
    let mut fit = fit_coarsely(evidence, card, 1, factors, Evenness::Beam, &mut rounds)?;
    if detail == Detail::Fine {
        fit.bench.light.entry.knots = vec![0.0; ENTRY_KNOTS * ENTRY_KNOTS];
        fit.bench.light.exit.knots = vec![0.0; EXIT_KNOTS * EXIT_KNOTS];
        for round in 0..FINE_ROUNDS {
            // The pattern would take up what the bumps have yet to, so it waits for them.
            if round >= WHOLE_ROUNDS / 2 {
                fit.pattern = Pattern::fit(grid.pixels(), &compare(&fit));
            }
            let share = 1.0 / (1 + (round + 1).saturating_sub(WHOLE_ROUNDS)) as f64;
            rounds.run(
                &mut fit,
                Round { freedom: Freedom::Tile, evenness: Evenness::Uneven, share },
                FINE_IMAGES,
            )?;
        }
    }
    let compared = compare(&fit);
    let mut pattern = Pattern::fit(grid.pixels(), &compared);
    let (misfit, noise) = misfit(grid, &pattern, &compared);
    let images = compared.iter().flat_map(|shot| shot.predicted.chunks(grid.pixels()));
    let faintest =
        quantile(images.map(|image| sum_by(image, f32::abs) / image.len() as f32), 0.01).unwrap_or(0.0);
    if !moves {
        fit.evidence.shots = &shots;
        still::add_common_image(&mut pattern, &compare(&fit));
    }
    Ok(Measurement {
        bench: MeasuredBench { misfit, ..fit.bench },
        priors: pattern.priors(&compared),
        pattern,
        noise,
        faintest,
    })
}

/// Where some moving targets really are, given where their labels put them. None if the model does not fit them.
///
/// The blob itself is no guide, since an uneven beam pulls it towards the axis.
pub fn locate_labels(
    mut card: Card,
    samples: &dyn Samples,
    monitor: &mut dyn Monitor,
) -> Result<Option<LabelMap>> {
    let input = card.graph()?.input;
    input_scale::fit(&mut card, input, samples, samples.count())?;
    let bench = measure(&card, samples, samples.count(), Detail::Coarse, monitor)?.bench;
    Ok((bench.misfit.smooth < MOST_COARSE_MISFIT).then_some(bench.labels))
}

/// A stabilised window, with its tile and where that has its centre.
#[derive(Clone)]
pub(crate) struct Window {
    pub sighting: Sighting,
    pub tile: Vec<f32>,
    pub offset: Offset,
}

/// The even light that best explains some windows, and how well. None if it does not even explain them coarsely.
pub(crate) fn measure_windows(
    card: &Card,
    layout: &FrontEndLayout,
    windows: &[Window],
    monitor: &mut dyn Monitor,
) -> Result<Option<(Light, Misfit)>> {
    let shot =
        |Window { sighting, tile, offset }| Shot { tile, offsets: vec![offset], values: sighting.window };
    let shots: Vec<Shot> = windows.iter().cloned().map(shot).collect();
    if shots.is_empty() {
        return Ok(None);
    }
    let shape = layout.window;
    let evidence = Evidence { grid: shape, shots: &shots, camera: None };
    let mut rounds = Rounds { monitor, done: 0, total: BLOB_ROUNDS + TILE_ROUNDS };
    let fit = fit_coarsely(evidence, card, layout.shrink, vec![], Evenness::Even, &mut rounds)?;
    let misfit = misfit(shape, &fit.pattern, &compare(&fit)).0;
    Ok((misfit.smooth < MOST_COARSE_MISFIT).then_some((fit.bench.light, misfit)))
}

/// A cell of the evidence spans `shrink` of the card's a side.
fn fit_coarsely<'a>(
    evidence: Evidence<'a>,
    card: &Card,
    shrink: usize,
    factors: Vec<f32>,
    evenness: Evenness,
    rounds: &mut Rounds,
) -> Result<Fit<'a>> {
    let pixels_per_cell =
        (shrink * card.tile.size) as f32 / (card.tile_span * f32::from(card.recipe.grid.width));
    let (light, peak) = start::first_guess(evidence, &factors, pixels_per_cell, card.unit());
    let response = MeasuredResponse { peak, factors };
    let bench = MeasuredBench {
        light,
        response,
        labels: LabelMap::IDENTITY,
        misfit: Misfit::default(),
        is_used: false,
    };
    let mut fit = Fit::new(evidence, bench);
    for _ in 0..BLOB_ROUNDS {
        rounds.run(&mut fit, Round { freedom: Freedom::Blob, evenness, share: 1.0 }, COARSE_IMAGES)?;
    }
    start::orient(&mut fit);
    for round in 0..TILE_ROUNDS {
        let share = 1.0 / (1 + (round + 3).saturating_sub(TILE_ROUNDS)) as f64;
        rounds.run(&mut fit, Round { freedom: Freedom::Tile, evenness, share }, COARSE_IMAGES)?;
    }
    Ok(fit)
}

/// Gives each round the next few shots, and reports progress.
struct Rounds<'a> {
    monitor: &'a mut dyn Monitor,
    done: usize,
    total: usize,
}

impl Rounds<'_> {
    fn run(&mut self, fit: &mut Fit, round: Round, images: usize) -> Result<()> {
        let progress = Progress {
            task: "measuring the bench",
            done: self.done as u64,
            total: self.total as u64,
            loss: None,
        };
        self.monitor.progress(&progress);
        if self.monitor.wants_stop() {
            return Err(TrainError::Interrupted);
        }
        let all = fit.evidence.shots;
        let count = images.div_ceil(all[0].offsets.len()).min(all.len());
        let shots: Vec<&Shot> = all.iter().cycle().skip(self.done * count).take(count).collect();
        fit.bench.light.series = start::series(&fit.bench.light, fit.evidence.grid);
        fit.improve(round, &shots);
        self.done += 1;
        Ok(())
    }
}

fn compare(fit: &Fit) -> Vec<Compared> {
    let evidence = fit.evidence;
    let renderer = evidence.renderer(&fit.bench.light);
    let of_shot = |shot| Compared {
        reading: evidence.reader()(&fit.bench.response, shot),
        predicted: evidence.predict(&renderer, &mut renderer.canvas(), &fit.bench.labels, shot),
    };
    evidence.shots.par_iter().map(of_shot).collect()
}

/// The misfit, and the root mean square error of a cell.
fn misfit(grid: Shape, pattern: &Pattern, shots: &[Compared]) -> (Misfit, f32) {
    let power =
        |values: &[f32]| sum_by(values, |value| value * value) / (values.len().max(1) * shots.len()) as f32;
    let [mut of_cells, mut of_pools, mut of_levels] = [0.0; 3];
    for Compared { reading, predicted } in shots {
        let errors = residual(reading, pattern, predicted);
        of_cells += power(&errors);
        of_pools += power(&pooled(&errors, grid, SMOOTH_SIDE));
        let mean = sum_by(&reading.levels, |level| level) / reading.levels.len() as f32;
        of_levels += power(&reading.levels) - mean * mean / shots.len() as f32;
    }
    // Of errors that are the cells' own, pooling leaves this share.
    let left = 1.0 / (SMOOTH_SIDE * SMOOTH_SIDE) as f32;
    let smooth = (of_pools - left * of_cells).max(0.0) / (1.0 - left);
    let share = |power: f32| (power / of_levels.max(f32::MIN_POSITIVE)).sqrt().min(1e3);
    (Misfit { cells: share(of_cells), smooth: share(smooth) }, of_cells.sqrt())
}

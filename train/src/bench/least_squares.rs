//! Levenberg-Marquardt on a bench's parameters.
//!
//! The light and the camera's response are both free, so they could flatten together until nothing is left to explain.
//! What is minimised is therefore the squared error *over the power of the predicted signal*.
//!
//! The derivatives are finite differences of the very code that the front end runs, so the two cannot disagree.

use goldeye_model::front_end::bench::{MeasuredBench, Renderer};
use goldeye_numerics::{Cholesky, Matrix, Strided, add_scaled, dense_product, dot, quantile, vectorised};
use rayon::prelude::*;

use super::parameters::{Evenness, Freedom, Parameter, parameters};
use super::pattern::Pattern;
use super::residual::{Evidence, Shot, Whitener, residual};

/// In a parameter's units.
const DIFFERENCE: f32 = 0.005;
const MAX_STEP: f64 = 0.7;
/// Errors are far from independent, so this many count as one against the priors.
const DEPENDENT_ERRORS: f64 = 30.0;
/// A shot with more than this many times the usual squared error, as a mislabelled one has, counts for less.
const OUTLIER: f64 = 3.0;
const LEAST_DAMPING: f64 = 1e-7;
const TRIES: usize = 6;

pub(super) struct Fit<'a> {
    pub evidence: Evidence<'a>,
    pub bench: MeasuredBench,
    pub pattern: Pattern,
    damping: f64,
}

/// What one round changes, and how far.
#[derive(Clone, Copy)]
pub(super) struct Round {
    pub freedom: Freedom,
    pub evenness: Evenness,
    /// Of the best step for its shots. A share below 1 averages over the shots of several rounds.
    pub share: f64,
}

/// Of one shot: the sums of the squares of its whitened errors, and of its predicted signal.
#[derive(Clone, Copy)]
pub(super) struct Powers {
    pub error: f64,
    pub signal: f64,
}

/// The bench with one parameter a little changed. It has a renderer if that is one of the light.
struct Trial {
    bench: MeasuredBench,
    renderer: Option<Renderer>,
}

/// One shot, linearised.
struct Linearised {
    /// The products of the error's derivative by each parameter, negated, and last of the error itself.
    products: Matrix,
    values: usize,
    powers: Powers,
    /// The derivative of the signal's power by each parameter.
    signal_slopes: Vec<f64>,
    whitener: Whitener,
}

/// The normal equations of several shots.
struct Equations {
    matrix: Vec<Vec<f64>>,
    right: Vec<f64>,
}

/// What is believed of a parameter beforehand.
struct Belief {
    surprise: f64,
    spread: f64,
    is_response: bool,
}

impl<'a> Fit<'a> {
    pub fn new(evidence: Evidence<'a>, bench: MeasuredBench) -> Self {
        Self { evidence, bench, pattern: Pattern::none(evidence.grid.pixels()), damping: 1e-2 }
    }

    /// Each shot's powers under a trial bench.
    pub fn powers(
        &self,
        bench: &MeasuredBench,
        shots: &[&Shot],
        whiteners: Option<&[Whitener]>,
    ) -> Vec<Powers> {
        let evidence = self.evidence;
        let renderer = evidence.renderer(&bench.light);
        let of_shot = |(index, shot): (usize, &&Shot)| {
            let predicted = evidence.predict(&renderer, &mut renderer.canvas(), &bench.labels, shot);
            let errors = residual(&evidence.reader()(&bench.response, shot), &self.pattern, &predicted);
            let errors = match whiteners {
                Some(whiteners) => whiteners[index].of(&errors),
                None => Whitener::new(evidence.grid, &predicted, bench.light.saturation).of(&errors),
            };
            Powers { error: dot(&errors, &errors).into(), signal: evidence.signal_power(&predicted) }
        };
        shots.par_iter().enumerate().map(of_shot).collect()
    }

    fn changed(&self, round: Round, steps: impl Fn(usize) -> f32) -> MeasuredBench {
        let mut bench = self.bench.clone();
        let all = parameters(&mut bench, round.freedom, round.evenness, self.evidence);
        all.into_iter().enumerate().for_each(|(index, mut parameter)| parameter.change(steps(index)));
        bench
    }

    fn beliefs(&self, round: Round, mut bench: MeasuredBench) -> Vec<Belief> {
        let belief = |each: &Parameter| Belief {
            surprise: each.surprise().into(),
            spread: each.spread.into(),
            is_response: each.is_response,
        };
        parameters(&mut bench, round.freedom, round.evenness, self.evidence).iter().map(belief).collect()
    }

    fn linearise(&self, renderer: &Renderer, trials: &[Trial], shot: &Shot) -> Linearised {
        let evidence = self.evidence;
        let mut read = evidence.reader();
        let mut canvas = renderer.canvas();
        let predicted = evidence.predict(renderer, &mut canvas, &self.bench.labels, shot);
        let signal = evidence.signal_power(&predicted);
        let errors = residual(&read(&self.bench.response, shot), &self.pattern, &predicted);
        let whitener = Whitener::new(evidence.grid, &predicted, self.bench.light.saturation);

        let mut rows = vec![];
        let mut signal_slopes = vec![0.0; trials.len()];
        for (Trial { bench, renderer }, signal_slope) in trials.iter().zip(&mut signal_slopes) {
            let (mut change, taken) = match renderer {
                Some(renderer) => {
                    let changed = evidence.predict(renderer, &mut canvas, &bench.labels, shot);
                    *signal_slope = (evidence.signal_power(&changed) - signal) / f64::from(DIFFERENCE);
                    (changed, &predicted)
                }
                None => (errors.clone(), &residual(&read(&bench.response, shot), &self.pattern, &predicted)),
            };
            vectorised!(add_scaled(&mut change, taken, -1.0));
            rows.extend(whitener.of(&change).into_iter().map(|value| value * DIFFERENCE.recip()));
        }
        rows.extend(whitener.of(&errors));
        let count = trials.len() + 1;
        let values = rows.len() / count;
        let mut columns = Matrix::zeros(values, count);
        let mut products = Matrix::zeros(count, count);
        columns.load_transposed(&rows);
        dense_product(Strided::new(&rows, values), &columns, &mut products, false);
        let powers = Powers { error: products.row(count - 1)[count - 1].into(), signal };
        Linearised { products, values, powers, signal_slopes, whitener }
    }

    /// One step, on these shots.
    pub fn improve(&mut self, round: Round, shots: &[&Shot]) {
        let beliefs = self.beliefs(round, self.bench.clone());
        let trial = |(index, belief): (usize, &Belief)| {
            let bench = self.changed(round, |other| if other == index { DIFFERENCE } else { 0.0 });
            Trial { renderer: (!belief.is_response).then(|| self.evidence.renderer(&bench.light)), bench }
        };
        let trials: Vec<Trial> = beliefs.par_iter().enumerate().map(trial).collect();
        let renderer = self.evidence.renderer(&self.bench.light);
        let linearised: Vec<Linearised> =
            shots.par_iter().map(|shot| self.linearise(&renderer, &trials, shot)).collect();

        let powers: Vec<Powers> = linearised.iter().map(|shot| shot.powers).collect();
        let usual = quantile(powers.iter().map(|shot| shot.error), 0.5).unwrap_or(0.0);
        let weights: Vec<f64> = powers.iter().map(|shot| (OUTLIER * usual / shot.error).min(1.0)).collect();
        let before = total(&powers, &weights);
        let Equations { matrix, right } =
            equations(&linearised, &weights, before, !self.bench.response.factors.is_empty());
        // These shots stand for all, so the priors count for only their share.
        let variance = before.error / linearised.iter().map(|shot| shot.values).sum::<usize>() as f64;
        let prior_weight =
            DEPENDENT_ERRORS * variance * shots.len() as f64 / self.evidence.shots.len() as f64;
        let cost = |Powers { error, signal }: Powers, beliefs: &[Belief]| {
            error * before.signal / signal
                + prior_weight * beliefs.iter().map(|belief| belief.surprise.powi(2)).sum::<f64>()
        };

        let whiteners: Vec<Whitener> = linearised.into_iter().map(|shot| shot.whitener).collect();
        for _ in 0..TRIES {
            let diagonal =
                |row: usize| self.damping * matrix[row][row] + prior_weight / beliefs[row].spread.powi(2);
            let entry = |row: usize, column: usize| {
                matrix[row][column] + if row == column { diagonal(row) } else { 0.0 }
            };
            let pull =
                |(right, belief): (&f64, &Belief)| right - prior_weight * belief.surprise / belief.spread;
            let mut steps: Vec<f64> = right.iter().zip(&beliefs).map(pull).collect();
            Cholesky::new(beliefs.len(), entry, 1e-6 * prior_weight).solve(&mut steps);
            let of_light = steps.iter().zip(&beliefs).filter(|(_, belief)| !belief.is_response);
            let share = round.share.min(MAX_STEP / of_light.map(|(step, _)| step.abs()).fold(0.0, f64::max));

            let tried = self.changed(round, |index| (share * steps[index]) as f32);
            let after = || total(&self.powers(&tried, shots, Some(&whiteners)), &weights);
            if tried.check(self.evidence.moves()).is_ok()
                && cost(after(), &self.beliefs(round, tried.clone())) < cost(before, &beliefs)
            {
                self.bench = tried;
                self.damping = (self.damping / 10.0).max(LEAST_DAMPING);
                return;
            }
            self.damping = (self.damping * 10.0).min(1.0);
        }
    }
}

fn total(powers: &[Powers], weights: &[f64]) -> Powers {
    let sum = |power: fn(&Powers) -> f64| {
        powers.iter().zip(weights).map(|(shot, weight)| weight * power(shot)).sum()
    };
    Powers { error: sum(|shot| shot.error), signal: sum(|shot| shot.signal) }
}

/// Those of the errors over the root of the signal's power. If a parameter raises that root by a share `g`, the
/// negated derivative `J` of the error `r` becomes `J + g r`. A free response leaves the scale of the levels open,
/// and so that can be held.
fn equations(shots: &[Linearised], weights: &[f64], total: Powers, holds_scale: bool) -> Equations {
    let count = shots[0].signal_slopes.len();
    let mut sums = vec![vec![0.0; count]; count + 1];
    let mut growth = vec![0.0; count];
    for (shot, weight) in shots.iter().zip(weights) {
        for (row, sums) in sums.iter_mut().enumerate() {
            sums.iter_mut()
                .zip(shot.products.row(row))
                .for_each(|(sum, &value)| *sum += weight * f64::from(value));
        }
        let share = weight / (2.0 * total.signal.max(f64::MIN_POSITIVE));
        growth.iter_mut().zip(&shot.signal_slopes).for_each(|(sum, slope)| *sum += share * slope);
    }
    let holding = if holds_scale { total.signal } else { 0.0 };
    let by_error = sums.pop().expect("there is a last row");
    let right: Vec<f64> =
        by_error.iter().zip(&growth).map(|(sum, growth)| sum + growth * total.error).collect();
    for (row, sums) in sums.iter_mut().enumerate() {
        for (column, sum) in sums.iter_mut().enumerate() {
            *sum += growth[row] * right[column]
                + by_error[row] * growth[column]
                + holding * growth[row] * growth[column];
        }
    }
    Equations { matrix: sums, right }
}

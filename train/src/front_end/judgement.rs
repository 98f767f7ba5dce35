//! Fits what presence and drift are judged by.

use goldeye_model::drift::length;
use goldeye_model::front_end::{Findings, Projection, age, deviation};
use goldeye_model::net::{AGES, CHANGES, FrontEndLayout};
use goldeye_numerics::add_scaled;
use goldeye_numerics::quantile;

use super::candidate::{Candidate, Showing, Sight, Taken, first};
use super::components::scatter;
use super::drift_statistics::{self, Reading};
use super::metric;
use crate::error::Result;
use crate::monitor::Monitor;
use crate::stage::Stage;

/// The samples in each pass.
const RANGE_SAMPLES: usize = 2000;
const STILL_DRIFT_SAMPLES: usize = 6000;
const OTHER_BENCH_SAMPLES: usize = 1000;
/// A target may be this much less like the template than all but one in fifty of training's.
const CORRELATION_MARGIN: f32 = 0.1;
/// An image is of no target if it is this many times as anomalous as all but one in fifty of training's.
const ANOMALY_MARGIN: f32 = 1.5;
/// A front end that finds a target in a smaller share of its own training samples is no judge of them.
const LEAST_FOUND: f32 = 0.9;
/// A covariance needs this many samples for each component, and this many if there is one to inherit.
const LEAST_PER_COMPONENT: usize = 2;
const LEAST_PER_COMPONENT_TO_REPLACE: usize = 4;
/// The median anomaly of a sample, in any direction, under an inherited metric.
const USUAL_ANOMALY: f32 = 0.55;

/// What the front end would judge a step by.
#[derive(Clone)]
struct View {
    index: usize,
    correlation: f32,
    age: usize,
    features: Vec<f32>,
    reading: Option<Reading>,
}

impl Candidate<'_> {
    /// Makes it judge by the amount of light alone. Returns the metrics that it had.
    pub fn forget_judgement(&mut self) -> Vec<f32> {
        let slots = &self.layout.reference;
        let metrics = self.weights[slots.metrics.clone()].to_vec();
        self.weights[slots.least_correlation.start..self.layout.slot.end].fill(0.0);
        metrics
    }

    /// Returns whether the front end finds the samples' targets. With few samples, it adapts the `inherited` metrics.
    pub fn fit_judgement(&mut self, inherited: &[f32], monitor: &mut dyn Monitor) -> Result<bool> {
        let len = self.layout.reference.centres.len() / AGES;
        let data = self.data();
        // Later draws of a sample are resampled, which blurs them, or come from other benches.
        let usable = if data.samples.has_other_benches() { data.split } else { data.shown(Stage::Image) };
        let ranged = RANGE_SAMPLES.min(usable);
        let read = self.layout.drift.as_ref().map_or(0, |_| STILL_DRIFT_SAMPLES.min(data.split));
        let view = |Sight { index, front_end, .. }: Sight| {
            let Findings { correlation, steps, window, level, .. } = front_end.findings();
            let reading =
                || Reading { window: window.to_vec(), level: level.to_vec(), course: front_end.course() };
            let features = front_end.features()[..len].to_vec();
            View { index, correlation, age: age(steps), features, reading: (index < read).then(reading) }
        };
        let views = self.pass(first(ranged.max(read)), monitor, view)?;
        let found = views.partition_point(|taken| taken.last.index < ranged);
        if (found as f32) < LEAST_FOUND * ranged as f32 {
            return Ok(false);
        }
        self.fit_metrics(&views[..found], inherited);
        let mut correlation =
            quantile(views[..found].iter().map(|taken| taken.last.correlation), 0.02).unwrap_or(0.0);
        if let Some(slots) = &self.layout.drift {
            let readings: Vec<_> = views.into_iter().filter_map(|taken| taken.last.reading).collect();
            let FrontEndLayout { window, mean, basis, .. } = &self.layout;
            let projection = Projection::new(&self.weights[mean.clone()], &self.weights[basis.clone()]);
            drift_statistics::fit(&readings, *window, projection, slots, &mut self.weights);
        }
        if self.data().samples.has_other_benches() {
            correlation = correlation.min(self.admit_other_benches(monitor)?);
        }
        self.weights[self.layout.reference.least_correlation.start] = correlation - CORRELATION_MARGIN;
        Ok(true)
    }

    /// A target on another bench is still a target, though it raises the drift alarm. Returns their least correlation.
    fn admit_other_benches(&mut self, monitor: &mut dyn Monitor) -> Result<f32> {
        let Some(mut tuning) = self.card.front_end else { return Ok(1.0) };
        self.card.front_end.iter_mut().for_each(|open| open.verdict.no_target = 1e6);
        let showing = Showing { first: self.data().split, ..first(OTHER_BENCH_SAMPLES) };
        let seen = self.pass(showing, monitor, |sight| {
            let Findings { correlation, anomaly, .. } = sight.front_end.findings();
            (correlation, anomaly)
        })?;
        let (mut correlations, mut anomalies): (Vec<f32>, Vec<f32>) =
            seen.iter().map(|taken| taken.last).unzip();
        correlations.push(1.0);
        anomalies.push(0.0);
        tuning.verdict.no_target =
            (ANOMALY_MARGIN * quantile(anomalies, 0.98).unwrap_or(0.0)).clamp(tuning.verdict.no_target, 1e6);
        self.card.front_end = Some(tuning);
        Ok(quantile(correlations, 0.02).unwrap_or(0.0))
    }

    /// How far the samples stray from their mean.
    fn fit_metrics(&mut self, samples: &[Taken<View>], inherited: &[f32]) {
        let FrontEndLayout { mean, basis, components, reference: slots, .. } = &self.layout;
        let len = slots.centres.len() / AGES;
        let mut changes = [(); CHANGES].map(|()| vec![0.0; len]);
        for (&level, row) in
            self.weights[mean.clone()].iter().zip(self.weights[basis.clone()].chunks_exact(*components))
        {
            add_scaled(&mut changes[0], row, 1.0);
            add_scaled(&mut changes[1], row, level);
        }
        let can_inherit = inherited.iter().any(|&entry| entry != 0.0);
        let least = len * if can_inherit { LEAST_PER_COMPONENT_TO_REPLACE } else { LEAST_PER_COMPONENT };
        let sights: Vec<&View> = samples.iter().flat_map(|taken| [&taken.last, &taken.random]).collect();
        let oldest = sights.iter().map(|sight| sight.age).max().unwrap_or(0);
        let last_steps: Vec<f32> = samples.iter().flat_map(|taken| &taken.last.features).copied().collect();
        let size = (CHANGES + len) * len;
        for class in 0..AGES {
            let of_class = sights.iter().filter(|sight| sight.age == class.min(oldest));
            let mut rows: Vec<f32> = of_class.flat_map(|sight| &sight.features).copied().collect();
            let fitted = if samples.len() >= least {
                (rows.len() > len).then(|| metric::metric(&rows, &changes, self.graph.tracks))
            } else {
                if rows.len() < last_steps.len() {
                    rows.extend(&last_steps);
                }
                can_inherit.then(|| adapted(&inherited[class * size..][..size], &rows, len))
            };
            if let Some((centre, metric)) = fitted {
                self.weights[slots.centres.clone()][class * len..][..len].copy_from_slice(&centre);
                self.weights[slots.metrics.clone()][class * size..][..size].copy_from_slice(&metric);
            }
        }
    }
}

/// The mean of a few rows, and an inherited metric, loosened for the error of that mean and for more noise.
fn adapted(metric: &[f32], rows: &[f32], len: usize) -> (Vec<f32>, Vec<f32>) {
    let centre = scatter(rows.to_vec(), len).0;
    let count = (rows.len() / len) as f32;
    // A row lies nearer to a mean that it is part of than a new one does.
    let doubt = ((count + 1.0) / (count - 1.0).max(0.5)).sqrt();
    let anomalies =
        rows.chunks_exact(len).map(|row| length(deviation(row, &centre, &metric[CHANGES * len..])));
    let scale = (USUAL_ANOMALY / quantile(anomalies, 0.5).unwrap_or(0.0)).min(1.0) / doubt;
    (centre, metric.iter().map(|entry| entry * scale).collect())
}

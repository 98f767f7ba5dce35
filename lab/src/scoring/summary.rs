//! An evaluation as JSON, CSV and tables.

use std::sync::Arc;

use goldeye_io::sheet;
use goldeye_model::{MULTIPLY_ACCUMULATE_J, Model, Origin};
use goldeye_numerics::quantile;
use goldeye_numerics::statistics::{Interval, LEAST_COUNT};
use goldeye_report::Table;
use goldeye_train::evaluate::Evaluation;
use serde::Serialize;
use serde_json::{Value, json};

use super::honesty::Honesty;
use super::resolution::Resolution;
use super::scores::{Column, IMAGE_SCORES, Means, Method, Scores};
use crate::dataset::Identity;
use crate::provenance::{DRIFTED, Provenance};

const VERSION: u32 = 1;

pub struct Summary<'a> {
    pub model: &'a Model,
    pub provenance: Provenance,
    /// Of the samples that were scored.
    pub identities: Vec<Identity>,
    pub origin: Origin,
    pub steps: u32,
    pub novelty: Novelty,
    pub(super) bias_warnings: Vec<String>,
    /// Where the samples come from, in order.
    pub recordings: Vec<Arc<str>>,
    /// Whose mean the mean image is.
    pub mean_of: String,
    pub seed: u64,
    pub evaluation: Evaluation,
    pub means: Means,
    pub honesty: Option<Honesty>,
    pub resolution: Option<Resolution>,
    /// The first few samples, to look at.
    pub first: Vec<Glimpse>,
    pub(super) scores: Scores,
}

/// A segment's target, and the model's image of it.
pub struct Glimpse {
    pub segment: u64,
    pub truth: Vec<f32>,
    pub image: Vec<f32>,
}

/// Whether the scored targets are new to the model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Novelty {
    /// They are, since this many samples of targets that it has learnt from were left out.
    New { left_out: usize },
    /// None is, so the scores are not a test.
    AllLearnt,
    /// The model has no record of its training targets.
    Unknown,
}

impl Novelty {
    fn is_test(self) -> Option<bool> {
        (self != Self::Unknown).then_some(self != Self::AllLearnt)
    }

    fn left_out(self) -> usize {
        if let Self::New { left_out } = self { left_out } else { 0 }
    }

    pub fn sentence(self) -> String {
        match self {
            Self::New { left_out: 0 } => "None of these targets is in the model's record of its training.".into(),
            Self::New { left_out } => format!("Left out {left_out} samples whose targets the model was trained on."),
            Self::AllLearnt => "Not a test: the model was trained on all of these targets, and would score less on new ones.".into(),
            Self::Unknown => "The model has no record of its training targets; the scores are a test only if these are others.".into(),
        }
    }
}

/// Over the samples that have a drift score.
#[derive(Serialize)]
pub struct DriftSummary {
    pub samples: usize,
    pub drifted: usize,
    pub median: f32,
    pub max: f32,
}

/// The model's columns go by the score's name alone.
fn column_name((method, key): &Column) -> String {
    if *method == Method::Model { key.clone() } else { format!("{}_{key}", method.key()) }
}

fn file_field(name: &str) -> String {
    format!("\"{}\"", sheet::inert(name).replace('"', "\"\""))
}

fn csv_line(fields: impl IntoIterator<Item = String>) -> String {
    fields.into_iter().collect::<Vec<_>>().join(",") + "\n"
}

impl Summary<'_> {
    /// Targets that the model did not see to be there.
    fn missed(&self) -> usize {
        self.scores.notes.iter().filter(|note| !note.present).count()
    }

    /// A sample's segment, after the place of its recording among those named if there are several.
    pub fn name(&self, index: usize) -> String {
        let Identity { recording, segment, .. } = &self.identities[index];
        match self.recordings.iter().position(|name| name == recording).filter(|_| self.recordings.len() > 1)
        {
            Some(place) => format!("[{}] #{segment}", place + 1),
            None => format!("#{segment}"),
        }
    }

    pub fn drift(&self) -> Option<DriftSummary> {
        let drifts = || self.scores.notes.iter().filter_map(|note| note.drift);
        let score = |share| quantile(drifts().map(|drift| drift.score), share);
        let drifted = drifts().filter(|drift| drift.drifted).count();
        Some(DriftSummary { samples: drifts().count(), drifted, median: score(0.5)?, max: score(1.0)? })
    }

    pub fn drift_sentence(&self) -> String {
        match self.drift() {
            Some(DriftSummary { samples, drifted, median, max }) => format!(
                "Drift score: median {median:.2}, highest {max:.2}. Above 1 is an alarm from the third sample on, and \
                 {drifted} of {samples} samples have drifted."
            ),
            None => "No drift score: the model has no record of its training data, or saw no target.".into(),
        }
    }

    fn dense_energy_mj(&self) -> f64 {
        self.evaluation.activity.dense_operations as f64 * MULTIPLY_ACCUMULATE_J * 1e3
    }

    /// Whether the whole interval of the gain over the mean image is on the good side, in IoU and in MSE.
    fn beats_guessing(&self) -> Option<bool> {
        let ends = |key| self.means.get(Method::Gain, key)?.ends;
        Some(ends("iou")?[0] > 0.0 && ends("tile_mse")?[1] < 0.0)
    }

    pub fn warnings(&self) -> Vec<String> {
        let missed = self.missed();
        let samples = self.evaluation.samples;
        let drifted = self.drift().map_or(0, |drift| drift.drifted);
        let warnings = [
            (self.novelty == Novelty::AllLearnt, self.novelty.sentence()),
            (
                self.scores.distinct_targets() < LEAST_COUNT,
                format!("The targets are too few to tell how others would score; an interval takes {LEAST_COUNT}."),
            ),
            (drifted > 0, format!("Drift in {drifted} of the {samples} samples: {DRIFTED}.")),
            (self.provenance.unvalidated, "Unvalidated: these weights were trained on simulated data only.".into()),
            (
                self.beats_guessing() == Some(false),
                "The model is not clearly better than the mean image in both IoU and MSE. Check the labels and \
                 the region, score more targets, or train on this medium."
                    .into(),
            ),
            (
                missed > 0,
                format!("The model saw no target in {missed} of the {samples} samples, whose images are blank."),
            ),
        ];
        warnings
            .into_iter()
            .filter_map(|(holds, text)| holds.then_some(text))
            .chain(self.bias_warnings.clone())
            .collect()
    }

    pub fn json(&self) -> Value {
        let Evaluation { samples, engine, activity, .. } = &self.evaluation;
        let network = &self.model.card().network;
        let layers = activity.layers.iter().map(|layer| json!({ "name": layer.name, "rate": layer.rate }));
        let mut report = json!({
            "version": VERSION,
            "id": self.model.id(),
            "network": network.name(),
            "spiking": network.spiking,
            "engine": engine.name(),
            "samples": samples,
            "targets": self.scores.distinct_targets(),
            "test": self.novelty.is_test(),
            "left_out": self.novelty.left_out(),
            "steps": self.steps,
            "simulated": self.provenance.simulated,
            "unvalidated": self.provenance.unvalidated,
            "seed": self.seed,
            "mean_of": self.mean_of,
            "missed": self.missed(),
            "drift": self.drift(),
            "trust": self.honesty,
            "resolution": self.resolution,
            "tile": self.model.card().tile,
            "parameters": self.model.parameters(),
            "accumulates": activity.accumulates,
            "multiply_accumulates": activity.multiply_accumulates,
            "energy_mj": activity.energy_j() * 1e3,
            "dense_operations": activity.dense_operations,
            "dense_energy_mj": self.dense_energy_mj(),
            "spike_rate": activity.spike_rate,
            "layers": layers.collect::<Vec<_>>(),
            "warnings": self.warnings(),
        });
        for ((method, key), Interval { mean, ends, .. }) in &self.means.0 {
            report[method.key()][key] = json!(mean);
            report["intervals"][method.key()][key] = json!(ends);
        }
        report
    }

    /// A row for each target.
    pub fn targets_csv(&self) -> String {
        let Scores { columns, rows, notes, .. } = &self.scores;
        let Provenance { simulated, unvalidated, .. } = self.provenance;
        let mut text = format!(
            "recording,segment,target,present,{},energy_mj,drift,drifted,simulated,unvalidated,expected_iou,doubtful\n",
            columns.iter().map(column_name).collect::<Vec<_>>().join(",")
        );
        for ((row, note), identity) in rows.chunks(columns.len()).zip(notes).zip(&self.identities) {
            let Identity { recording, segment, target } = identity;
            let start = format!("{},{segment},{target},{}", file_field(recording), note.present);
            let drift =
                note.drift.map_or(",false".into(), |drift| format!("{},{}", drift.score, drift.drifted));
            let trust = note
                .trust
                .map_or(",false".into(), |trust| format!("{},{}", trust.expected_iou, trust.doubtful));
            let end = format!("{:.6},{drift},{simulated},{unvalidated},{trust}", note.energy_j * 1e3);
            text += &csv_line(
                [start].into_iter().chain(row.iter().map(|value| format!("{value:.6}"))).chain([end]),
            );
        }
        text
    }

    /// A row for each step, with the ends of each mean's interval.
    pub fn steps_csv(&self) -> String {
        let curves = &self.scores.curves;
        let names = curves.iter().map(|(column, _)| format!("{0},{0}_low,{0}_high", column_name(column)));
        let mut text = csv_line(["step".into()].into_iter().chain(names).chain(["simulated".into()]));
        for step in 0..curves[0].1.len() {
            let cells = curves.iter().map(|(_, steps)| match steps[step].interval() {
                Interval { mean, ends: Some([low, high]), .. } => format!("{mean:.6},{low:.6},{high:.6}"),
                Interval { mean, ends: None, .. } => format!("{mean:.6},,"),
            });
            let simulated = self.provenance.simulated.to_string();
            text += &csv_line([step.to_string()].into_iter().chain(cells).chain([simulated]));
        }
        text
    }

    /// A terminal has no small print, so there the model's intervals get rows of their own.
    fn score_table(
        &self,
        methods: &[Method],
        scores: &[(&str, &str)],
        decimals: usize,
        terminal: bool,
    ) -> Table {
        let mut table = Table::new([""].into_iter().chain(scores.iter().map(|(_, title)| *title)));
        for &method in methods {
            let means: Vec<Interval> =
                scores.iter().filter_map(|(key, _)| self.means.get(method, key)).collect();
            let cell = |Interval { mean, ends, .. }: &Interval| {
                let ends = ends.filter(|[low, high]| low < high);
                let ends = ends.map(|[low, high]| format!("\n{low:.decimals$} to {high:.decimals$}"));
                format!("{mean:.decimals$}{}", ends.unwrap_or_default())
            };
            table.row([method.title()].into_iter().chain(means.iter().map(cell)));
            if terminal && method == Method::Model && means.iter().all(|mean| mean.ends.is_some()) {
                for (end, name) in ["  95% from", "  95% to"].into_iter().enumerate() {
                    let ends = means.iter().filter_map(|mean| mean.ends).map(|ends| ends[end]);
                    table.row([name.into()].into_iter().chain(ends.map(|end| format!("{end:.decimals$}"))));
                }
            }
        }
        table
    }

    pub fn image_table(&self, terminal: bool) -> Table {
        let mut methods =
            vec![Method::Model, Method::MeasuredImage, Method::Blank, Method::MeanImage, Method::Gain];
        methods.retain(|&method| self.means.get(method, "iou").is_some());
        self.score_table(&methods, &IMAGE_SCORES, 4, terminal)
    }

    /// None without true positions.
    pub fn track_table(&self, terminal: bool) -> Option<Table> {
        let unit = self.scores.ruler().unit;
        let names = ["track", "motion"].map(|name| (format!("{name}_{unit}"), format!("{name} ({unit})")));
        let scores = names.each_ref().map(|(key, title)| (key.as_str(), title.as_str()));
        let methods = [Method::Model, Method::Centroid, Method::Middle];
        self.evaluation.track.map(|_| self.score_table(&methods, &scores, 3, terminal))
    }

    pub fn energy_table(&self) -> Table {
        let activity = &self.evaluation.activity;
        let mut table =
            Table::new(["For one sample", "parameters (M)", "ACs (M)", "MACs (M)", "energy (mJ)"]);
        for (name, accumulates, multiplies, energy_mj) in [
            ("this model", activity.accumulates, activity.multiply_accumulates, activity.energy_j() * 1e3),
            ("dense, all MACs", 0, activity.dense_operations, self.dense_energy_mj()),
        ] {
            table.row([
                name.into(),
                format!("{:.3}", self.model.parameters() as f64 / 1e6),
                format!("{:.2}", accumulates as f64 / 1e6),
                format!("{:.2}", multiplies as f64 / 1e6),
                format!("{energy_mj:.4}"),
            ]);
        }
        table
    }

    pub fn layer_table(&self) -> Table {
        let activity = &self.evaluation.activity;
        let mut table = Table::new(["Layer", "firing rate"]);
        let layers = activity.layers.iter().map(|layer| (layer.name.as_str(), f64::from(layer.rate)));
        for (name, rate) in layers.chain([("inputs, by fan-out", activity.spike_rate)]) {
            table.row([name.into(), format!("{:.1}%", 100.0 * rate)]);
        }
        table
    }

    /// Such as "300 simulated samples of 18 steps, of 300 targets".
    pub fn size(&self) -> String {
        let kind = if self.provenance.simulated { "simulated" } else { "recorded" };
        let targets = self.scores.distinct_targets();
        format!("{} {kind} samples of {} steps, of {targets} targets", self.evaluation.samples, self.steps)
    }

    /// Such as "pursuit b07d31c8e4a95f12 on the spike engine".
    pub fn network(&self) -> String {
        let Self { model, evaluation, .. } = self;
        format!("{} {} on the {} engine", model.card().network.name(), model.id(), evaluation.engine)
    }

    pub fn text(&self) -> String {
        let novelty = (self.novelty != Novelty::AllLearnt).then(|| self.novelty.sentence());
        let warnings: String = novelty.into_iter().chain(self.warnings()).map(|line| line + "\n").collect();
        let mut parts = vec![
            format!("{}: {}\n{warnings}", self.network(), self.size()),
            format!("{}The mean image is that of {}.\n", self.image_table(true).text(), self.mean_of),
        ];
        parts.extend(self.track_table(true).map(|table| table.text()));
        parts.extend(self.honesty.iter().map(|honesty| honesty.text() + "\n"));
        parts.extend(
            self.resolution
                .iter()
                .map(|resolution| format!("{}\n{}", resolution.text(), resolution.table().text())),
        );
        parts.extend([self.drift_sentence() + "\n", self.energy_table().text(), self.layer_table().text()]);
        parts.join("\n")
    }
}

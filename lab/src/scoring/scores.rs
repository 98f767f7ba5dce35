//! The scores of the model and its baselines: a row for each target, and running means for each step.

use std::collections::HashSet;

use goldeye_events::Affine;
use goldeye_model::{Drift, Fingerprint, Trust};
use goldeye_numerics::score::{ImageScores, TrackScores, image_scores, track_scores};
use goldeye_numerics::statistics::{Interval, Moments, mean_over_targets};
use goldeye_train::evaluate::Trial;

/// Each image score's key and title.
pub const IMAGE_SCORES: [(&str, &str); 6] = [
    ("scene_ssim", "scene SSIM"),
    ("scene_mse", "scene MSE"),
    ("tile_ssim", "tile SSIM"),
    ("tile_mse", "tile MSE"),
    ("iou", "IoU"),
    ("pcc", "PCC"),
];

/// Who makes the image or the track.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Model,
    /// The linear estimate with no learnt prior.
    MeasuredImage,
    Blank,
    MeanImage,
    /// The model's score less the mean image's on the same target, which leaves out how targets differ.
    Gain,
    Centroid,
    /// Always the middle of the region.
    Middle,
}

impl Method {
    pub fn key(self) -> &'static str {
        match self {
            Self::Model => "model",
            Self::MeasuredImage => "measured_image",
            Self::Blank => "blank",
            Self::MeanImage => "mean_image",
            Self::Gain => "gain",
            Self::Centroid => "centroid",
            Self::Middle => "middle",
        }
    }

    pub fn title(self) -> String {
        if self == Self::Gain { "model - mean image".into() } else { self.key().replace('_', " ") }
    }
}

/// A method and the key of a score.
pub type Column = (Method, String);

/// Turns positions in the region into lengths.
#[derive(Clone, Copy)]
pub struct Ruler {
    pub unit: &'static str,
    pub map: Affine,
}

impl Ruler {
    pub fn place(&self, position: [f32; 2]) -> [f64; 2] {
        self.map.apply(position.map(f64::from))
    }

    fn errors(&self, track: &[[f32; 2]], truth: &[[f32; 2]]) -> [(String, f64); 2] {
        let place = |&position: &[f32; 2]| self.place(position).map(|length| length as f32);
        let [track, truth] = [track, truth].map(|points| points.iter().map(place).collect::<Vec<_>>());
        let TrackScores { track, motion } = track_scores(&track, &truth);
        [(format!("track_{}", self.unit), track), (format!("motion_{}", self.unit), motion)]
    }
}

/// What is known of a target besides its scores.
pub struct Note {
    /// At any step.
    pub present: bool,
    pub energy_j: f64,
    pub drift: Option<Drift>,
    pub trust: Option<Trust>,
}

/// Means over the targets, with their intervals.
#[derive(Default)]
pub struct Means(pub Vec<(Column, Interval)>);

impl Means {
    pub fn get(&self, method: Method, key: &str) -> Option<Interval> {
        self.0.iter().find(|(column, _)| column.0 == method && column.1 == key).map(|(_, interval)| *interval)
    }
}

pub struct Scores {
    mean_image: Vec<f32>,
    rulers: Vec<Ruler>,
    pub columns: Vec<Column>,
    /// `[sample][column]`.
    pub rows: Vec<f64>,
    pub notes: Vec<Note>,
    /// What each row shows, and the same without repeats.
    targets: Vec<Fingerprint>,
    distinct: HashSet<Fingerprint>,
    /// A running mean for each step, over each target's first showing.
    pub curves: Vec<(Column, Vec<Moments>)>,
}

fn image_values(scores: &ImageScores) -> [f64; IMAGE_SCORES.len()] {
    [scores.scene_ssim, scores.scene_mse, scores.tile_ssim, scores.tile_mse, scores.iou, scores.pcc]
}

impl Scores {
    /// Tracks are scored with every ruler, and shown with the last.
    pub fn new(mean_image: Vec<f32>, rulers: Vec<Ruler>) -> Self {
        Self {
            mean_image,
            rulers,
            columns: vec![],
            rows: vec![],
            notes: vec![],
            targets: vec![],
            distinct: HashSet::new(),
            curves: vec![],
        }
    }

    pub fn ruler(&self) -> Ruler {
        self.rulers[self.rulers.len() - 1]
    }

    /// The side of a square as large as the region, if the scale is known.
    pub fn region_mm(&self) -> Option<f64> {
        (self.ruler().unit == "mm").then(|| self.ruler().map.scale())
    }

    /// Either every trial has true positions, or none has.
    pub fn add(&mut self, trial: &Trial) {
        let (columns, row): (_, Vec<f64>) = self.score(trial).into_iter().unzip();
        self.columns = columns;
        self.rows.extend(row);
        self.notes.push(Note {
            present: trial.present(),
            energy_j: trial.activity.energy_j(),
            drift: trial.drift,
            trust: trial.trust,
        });
        let target = Fingerprint::of(&trial.sample.tile);
        self.targets.push(target);
        if !self.distinct.insert(target) {
            return;
        }
        for (index, (column, values)) in self.score_steps(trial).into_iter().enumerate() {
            if index == self.curves.len() {
                self.curves.push((column, vec![Moments::default(); values.len()]));
            }
            self.curves[index].1.iter_mut().zip(values).for_each(|(moments, value)| moments.add(value));
        }
    }

    fn score(&self, trial: &Trial) -> Vec<(Column, f64)> {
        let guess = |image: &[f32]| image_values(&image_scores(image, &trial.sample.tile));
        let model = image_values(&trial.scores);
        let mean_image = guess(&self.mean_image);
        let mut row = vec![];
        for (method, values) in [
            (Method::Model, model),
            (Method::Blank, guess(&vec![0.0; trial.image.len()])),
            (Method::MeanImage, mean_image),
            (Method::Gain, std::array::from_fn(|score| model[score] - mean_image[score])),
        ]
        .into_iter()
        .chain(trial.measured_image.as_ref().map(|image| (Method::MeasuredImage, guess(image))))
        {
            row.extend(
                IMAGE_SCORES.iter().zip(values).map(|((key, _), value)| ((method, key.to_string()), value)),
            );
        }
        for (method, track) in tracks(trial) {
            let errors = self.rulers.iter().flat_map(|ruler| ruler.errors(&track, &trial.sample.centres));
            row.extend(errors.map(|(key, value)| ((method, key), value)));
        }
        row
    }

    fn score_steps(&self, trial: &Trial) -> Vec<(Column, Vec<f64>)> {
        let of_image = IMAGE_SCORES.iter().enumerate().map(|(score, (key, _))| {
            let values = trial.steps.iter().map(|step| image_values(&step.scores)[score]);
            ((Method::Model, key.to_string()), values.collect())
        });
        let ruler = self.ruler();
        let of_track = tracks(trial).into_iter().map(|(method, track)| {
            let distance = |(&at, &truth): (&[f32; 2], &[f32; 2])| {
                let [x, y] = ruler.place(at);
                let [true_x, true_y] = ruler.place(truth);
                (x - true_x).hypot(y - true_y)
            };
            let values = track.iter().zip(&trial.sample.centres).map(distance);
            ((method, format!("track_{}", ruler.unit)), values.collect())
        });
        of_image.chain(of_track).collect()
    }

    pub fn distinct_targets(&self) -> usize {
        self.distinct.len()
    }

    pub fn means(&self) -> Means {
        let mean = |column: &Column| {
            let values = self.targets.iter().zip(self.column(column.0, &column.1));
            (column.clone(), mean_over_targets(values).interval())
        };
        Means(self.columns.iter().map(mean).collect())
    }

    /// One score of every target.
    pub fn column(&self, method: Method, key: &str) -> impl Iterator<Item = f64> {
        let index = self.columns.iter().position(|column| column.0 == method && column.1 == key);
        self.rows.chunks(self.columns.len()).filter_map(move |row| Some(row[index?]))
    }

    /// One score after each step.
    pub fn curve(&self, method: Method, key: &str) -> Vec<Interval> {
        let curves = self.curves.iter().filter(|(column, _)| column.0 == method && column.1 == key);
        curves.flat_map(|(_, steps)| steps.iter().map(Moments::interval)).collect()
    }
}

/// Each method's track, if there is a true one to hold it against.
fn tracks(trial: &Trial) -> Vec<(Method, Vec<[f32; 2]>)> {
    if trial.sample.centres.is_empty() {
        return vec![];
    }
    vec![
        (Method::Model, trial.track()),
        (Method::Centroid, trial.steps.iter().map(|step| step.centroid).collect()),
        (Method::Middle, vec![[0.5; 2]; trial.steps.len()]),
    ]
}

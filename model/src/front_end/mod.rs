//! The classical estimator before `pursuit`'s decoder, which also judges presence and drift for any network.
//!
//! Nothing here spikes. [`FrontEnd::step`] integrates a bin to the log image, registers the remembered images on each
//! other, and projects their mean on its principal components.

pub mod bench;
mod drift_statistics;
mod fixed_pattern;
mod free_run;
mod history;
mod image;
mod integrator;
mod offset;
mod pixels;
mod reference;
mod registration;
mod self_calibration;
mod shift;
mod static_estimator;
mod step;
#[cfg(test)]
mod tests;
mod tuning;
mod verdict;

use goldeye_numerics::Matrix;

use self::bench::Correction;
use self::drift_statistics::DriftStatistics;
pub use self::drift_statistics::{Measures, blur, measures, terms};
pub use self::fixed_pattern::{FixedPattern, Priors};
use self::free_run::{Base, Search};
use self::history::History;
pub use self::integrator::Integrator;
pub use self::offset::{Linear, Offset};
pub use self::pixels::Response;
use self::reference::Reference;
pub use self::reference::{Projection, age, crop, deviation};
use self::registration::Registration;
use self::self_calibration::SelfCalibration;
pub use self::shift::cubic_taps;
use self::static_estimator::StaticEstimator;
pub use self::tuning::Tuning;
pub(crate) use self::tuning::check_numbers;
use crate::card::Card;
use crate::drift::Anomaly;
use crate::net::{FrontEndLayout, Graph, Shape};

pub struct FrontEnd {
    layout: FrontEndLayout,
    input: Shape,
    tuning: Tuning,
    presence_contrast: f32,
    trained_steps: usize,

    registration: Registration,
    /// Only for moving targets, on a bench that has not been measured.
    self_calibration: Option<SelfCalibration>,
    /// Only for moving targets.
    search: Option<Search>,
    /// Takes the place of registration if targets stand still.
    static_estimator: Option<StaticEstimator>,
    /// Only on a measured bench.
    correction: Option<Correction>,
    projection: Projection,
    /// None until training has fitted them.
    reference: Option<Reference>,
    drift_statistics: Option<DriftStatistics>,

    base: Base,
    /// Steps since the target came, and since one was last present.
    steps: usize,
    absent_steps: usize,
    was_searched: bool,
    /// The mean absolute level.
    contrast: f32,
    /// Of the window with the template.
    correlation: f32,
    anomaly: Anomaly,

    bin: Vec<f32>,
    corrected: Matrix,
    level: Vec<f32>,
    pooled: Vec<f32>,
    /// What the features are taken of.
    window: Vec<f32>,
}

impl FrontEnd {
    /// None if the model has no front end.
    pub fn new(card: &Card, graph: &Graph, weights: &[f32]) -> Option<Self> {
        let layout = graph.front_end.clone()?;
        let tuning = card.front_end?;
        let grid = layout.grid;
        let mut history = History::new(grid, card.unit(), graph.tracks.then_some(tuning.pixels));
        let mut static_estimator =
            (!graph.tracks).then(|| StaticEstimator::new(grid, tuning.still, card.steps as usize));
        let mut correction = None;
        if let Some((bench, decoder_light)) = card.used_bench() {
            correction = Correction::new(bench, decoder_light, &layout, graph.tracks, weights);
            match &mut static_estimator {
                Some(estimator) => estimator.measured = Some(bench.response.clone()),
                None => history = history.for_measured_bench(&bench.response),
            }
        }
        let pattern = FixedPattern::new(grid, &weights[layout.fixed_pattern.clone()]);
        let projection = Projection::new(&weights[layout.mean.clone()], &weights[layout.basis.clone()]);
        let mut front_end = Self {
            input: graph.input,
            tuning,
            presence_contrast: card.presence_contrast,
            trained_steps: card.steps as usize,
            registration: Registration::new(history, pattern, tuning.registration),
            self_calibration: (graph.tracks && correction.is_none()).then(|| SelfCalibration::new(grid)),
            search: graph.tracks.then(|| Search::new(grid)),
            static_estimator,
            reference: Reference::new(
                &layout,
                weights,
                correction.as_ref().map(|correction| &correction.template),
            ),
            correction,
            drift_statistics: layout
                .drift
                .as_ref()
                .and_then(|slots| DriftStatistics::new(slots, &projection, weights)),
            projection,
            base: Base::Exact,
            steps: 0,
            absent_steps: 0,
            was_searched: false,
            contrast: 0.0,
            correlation: 0.0,
            anomaly: Anomaly::default(),
            bin: vec![0.0; 2 * grid.len()],
            corrected: Matrix::zeros(grid.height, grid.width),
            level: vec![0.0; grid.len()],
            pooled: vec![0.0; grid.pooled().len()],
            window: vec![0.0; layout.window.len()],
            layout,
        };
        front_end.reset();
        Some(front_end)
    }

    fn moves(&self) -> bool {
        self.static_estimator.is_none()
    }

    /// Whether it knows its targets well enough to judge presence and drift.
    pub fn has_reference(&self) -> bool {
        self.reference.is_some()
    }

    /// Whether it notices by itself that a target comes, goes or was there already.
    pub fn runs_free(&self) -> bool {
        self.moves() && self.layout.feeds && self.has_reference()
    }

    /// Whether the last step was the first of a target, or showed none.
    pub fn starts_afresh(&self) -> bool {
        self.runs_free() && self.steps == 1
    }

    pub fn reset(&mut self) {
        self.registration.history.response = Response::default();
        self.static_estimator.iter_mut().for_each(StaticEstimator::reset);
        self.darken();
        self.absent_steps = 0;
        self.contrast = 0.0;
    }

    fn darken(&mut self) {
        self.registration.history.clear();
        self.registration.pattern.reset();
        self.base = Base::Exact;
        self.steps = 0;
        self.was_searched = false;
    }

    /// The middle of the stabilised image, projected on its scaled principal components. The target's shape is in
    /// the weak ones.
    pub fn features(&self) -> &[f32] {
        self.projection.last()
    }

    /// The middle of the stabilised image, as the camera has it.
    fn own_window(&self) -> &[f32] {
        self.correction.as_ref().map_or(&self.window, |correction| &correction.window)
    }

    /// Keeps what an image of the last step is judged by.
    pub fn keep(&self, sighting: &mut Sighting) {
        sighting.window.copy_from_slice(self.own_window());
        crop(&self.registration.unrest, self.layout.window, &mut sighting.unrest);
        let share =
            (self.registration.history.frames.len() as f32 / self.trained_steps as f32).min(1.0).sqrt();
        sighting.unrest.iter_mut().for_each(|level| *level *= share);
    }

    pub fn multiply_accumulates(&self) -> usize {
        let centring = self.reference.as_ref().map_or(0, Reference::multiply_accumulates);
        self.registration.multiply_accumulates + self.projection.multiply_accumulates() + centring
    }

    /// Where it now has the target in each remembered frame, the oldest first.
    pub fn offsets(&self) -> impl DoubleEndedIterator<Item = Offset> + ExactSizeIterator {
        self.registration.history.frames.iter().map(|frame| frame.offset)
    }

    /// What it has found after a step, which is what training fits it to.
    pub fn findings(&self) -> Findings<'_> {
        let Registration { blob, pattern, history, .. } = &self.registration;
        Findings {
            blob,
            window: &self.window,
            anomaly: self.anomaly.length,
            level: &self.level,
            pattern,
            response: history.response,
            correlation: self.correlation,
            steps: history.frames.len(),
        }
    }
}

/// The light that an image was made of.
#[derive(Clone, Debug, Default)]
pub struct Sighting {
    /// The middle of the stabilised image, as the camera has it.
    pub window: Vec<f32>,
    /// How the earlier half of the frames differs from that. It is scaled to be no noisier in a short segment.
    pub unrest: Vec<f32>,
}

impl Sighting {
    pub fn of_darkness(window: Shape) -> Self {
        Self { window: vec![0.0; window.len()], unrest: vec![0.0; window.len()] }
    }
}

pub struct Findings<'a> {
    pub blob: &'a Matrix,
    /// The middle of the blob as the decoder is shown it.
    pub window: &'a [f32],
    pub anomaly: f32,
    /// The newest log image, over the whole grid.
    pub level: &'a [f32],
    pub pattern: &'a FixedPattern,
    pub response: Response,
    pub correlation: f32,
    /// How many the blob is the mean of.
    pub steps: usize,
}

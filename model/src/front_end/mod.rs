//! The stages before `pursuit`'s decoder, which also judge for any network whether a familiar target is there.
//!
//! A step has two halves. `look` adds a bin to the log image, which a tracker reads; `follow` takes the tracker's
//! position, and steadies the image on it.

mod drift_statistics;
mod fixed_pattern;
mod history;
mod image;
mod integrate;
mod integrator;
mod plain;
mod reference;
mod registration;
mod shift;
mod stabilise;
mod static_estimator;
mod verdict;

use self::drift_statistics::Gauges;
pub use self::drift_statistics::{Measures, blur, measures, terms};
use self::fixed_pattern::PRIORS;
use self::history::History;
pub use self::integrator::Integrator;
use self::plain::PlainFollower;
use self::reference::Familiar;
pub use self::reference::{Projection, age, crop, deviation};
use self::registration::Follower;
pub use self::shift::cubic_taps;
use self::static_estimator::Dwell;
use crate::card::Card;
use crate::drift::Strangeness;
use crate::net::{Graph, Optics};
use goldeye_numerics::Matrix;

/// The priors of gain and drift are this much firmer for a camera that training has measured.
const KNOWN_CAMERA: f32 = 400.0;

/// What is known of the image before the oldest remembered bin.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Base {
    /// It was dark, or has only just been summed from darkness.
    Exact,
    /// It has been summed for long, or been found by a search, and is refitted at every step.
    Fitted,
    /// The light changes but no target came, so one may have been there already.
    Unknown { change: f32, missed: f32 },
}

pub struct Eye {
    optics: Optics,
    input_width: usize,
    moves: bool,
    /// As `Follower::calibrate` takes it.
    evens: bool,
    presence_contrast: f32,
    follower: Follower,
    /// Stands in for it if the network does not watch.
    plain: Option<PlainFollower>,
    /// Takes the place of its steadying if targets stand still.
    dwell: Option<Dwell>,
    familiar: Option<Familiar>,
    gauges: Option<Gauges>,
    trained_steps: usize,
    whitener: Projection,
    priors: [f32; 3],
    base: Base,
    /// Steps since the target came, and since one was last present.
    steps: usize,
    absent_steps: usize,
    was_searched: bool,
    contrast: f32,
    likeness: f32,
    strangeness: Strangeness,
    bin: Vec<f32>,
    corrected: Matrix,
    level: Vec<f32>,
    pooled: Vec<f32>,
    window: Vec<f32>,
}

impl Eye {
    pub fn new(card: &Card, graph: &Graph, weights: &[f32]) -> Option<Self> {
        let optics = graph.optics.clone()?;
        let (grid, watch) = (optics.grid, optics.watch.as_ref());
        let unit = card.input_scale * card.counts_per_threshold();
        let mut follower = Follower::new(History::new(grid.height, grid.width, unit, graph.tracks));
        let camera = watch.map_or(&[][..], |watch| &weights[watch.camera.clone()]);
        follower
            .cells
            .known
            .iter_mut()
            .zip(camera.chunks(grid.len()))
            .for_each(|(map, values)| map.load(values));
        let firmness = if camera.iter().any(|&term| term != 0.0) { KNOWN_CAMERA } else { 1.0 };
        let whitener = Projection::new(&weights[optics.mean.clone()], &weights[optics.basis.clone()]);
        let gauges = watch.and_then(|watch| watch.gauges.as_ref());
        let mut eye = Self {
            input_width: graph.input.width,
            moves: graph.tracks,
            evens: card.network.evens,
            presence_contrast: card.presence_contrast,
            dwell: (!graph.tracks).then(|| Dwell::new(&follower.blob, card.network.dwells)),
            follower,
            plain: watch.is_none().then(|| PlainFollower::new(grid, graph.tracks)),
            familiar: watch.and_then(|watch| Familiar::new(watch, grid, optics.window, weights)),
            gauges: gauges.and_then(|slots| Gauges::new(slots, &whitener, weights)),
            trained_steps: card.steps as usize,
            whitener,
            priors: [PRIORS[0] * firmness, PRIORS[1] * firmness, PRIORS[2]],
            base: Base::Exact,
            steps: 0,
            absent_steps: 0,
            was_searched: false,
            contrast: 0.0,
            likeness: 0.0,
            strangeness: Strangeness::default(),
            bin: vec![0.0; 2 * grid.len()],
            corrected: Matrix::zeros(grid.height, grid.width),
            level: vec![0.0; grid.len()],
            pooled: vec![0.0; grid.pooled().len()],
            window: vec![0.0; optics.window.len()],
            optics,
        };
        eye.reset();
        Some(eye)
    }

    /// Fits the cells as freely as an unknown camera's.
    pub fn doubting_its_camera(self) -> Self {
        Self { priors: PRIORS, ..self }
    }

    /// Whether it knows its targets well enough to judge presence and drift.
    pub fn is_familiar(&self) -> bool {
        self.familiar.is_some()
    }

    /// Whether it notices by itself that a target comes, goes or was there already.
    pub fn runs_free(&self) -> bool {
        self.moves && self.optics.feeds && self.is_familiar()
    }

    /// Whether the last step was the first of a target, or showed none.
    pub fn starts_afresh(&self) -> bool {
        self.runs_free() && self.steps == 1
    }

    pub fn reset(&mut self) {
        self.follower.history.response = Default::default();
        self.plain.iter_mut().for_each(PlainFollower::reset);
        self.dwell.iter_mut().for_each(Dwell::reset);
        self.darken();
        (self.absent_steps, self.contrast) = (0, 0.0);
    }

    fn darken(&mut self) {
        self.follower.history.clear();
        self.follower.cells.reset();
        (self.base, self.steps, self.was_searched) = (Base::Exact, 0, false);
    }

    /// The middle of the steadied image, projected on its scaled principal components. The target's shape is in
    /// the weak ones.
    pub fn features(&self) -> &[f32] {
        self.whitener.last()
    }

    pub fn multiply_accumulates(&self) -> usize {
        let centring = self.familiar.as_ref().map_or(0, |familiar| familiar.centring.multiply_accumulates());
        self.follower.multiply_accumulates + self.whitener.multiply_accumulates() + centring
    }

    /// What training fits the eye to.
    pub fn insides(&self) -> Insides<'_> {
        let Follower { blob, cells, history, .. } = &self.follower;
        let [gain, drift, _] = &cells.terms;
        Insides {
            blob,
            window: &self.window,
            level: &self.level,
            cells: [gain, drift],
            likeness: self.likeness,
            steps: history.frames.len(),
        }
    }
}

pub struct Insides<'a> {
    pub blob: &'a Matrix,
    pub window: &'a [f32],
    /// The newest log image, over the whole grid.
    pub level: &'a [f32],
    /// Gain and drift.
    pub cells: [&'a Matrix; 2],
    pub likeness: f32,
    /// How many the blob is the mean of.
    pub steps: usize,
}

//! One stream's state: a model stepped once per bin.

use std::fmt;
use std::str::FromStr;

use goldeye_numerics::{Matrix, Separable, TileFormat, add_scaled, level, sigmoid, vectorised};

use crate::activity::Activity;
use crate::candle::CandleStepper;
use crate::drift::{Anomaly, Drift, DriftPool};
use crate::engine::SpikeEngine;
use crate::error::{ModelError, Result, require};
use crate::front_end::{FrontEnd, Integrator, Sighting};
use crate::net::{Graph, Membrane, Module};
use crate::position::Position;
use crate::stepper::Stepper;
use crate::trust::{Clues, Comparer, Deblur, Trust, TrustRecord};
use crate::weights::Model;

pub const MAX_THREADS: usize = 256;
/// The decoder has settled on a steady input after this many steps.
const SHOWN_STEPS: usize = 12;
static BLACK: [f32; TileFormat::MOST_PIXELS] = [0.0; _];

/// What evaluates the layers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Engine {
    /// Event-driven. A non-spiking twin has no spikes to drive it, and so steps in candle all the same.
    #[default]
    Spike,
    Candle,
}

impl Engine {
    pub fn stepper(self, modules: &[Module], weights: &[f32], threads: usize) -> Result<Box<dyn Stepper>> {
        Ok(match self {
            Self::Spike => Box::new(SpikeEngine::new(modules, weights, threads, level())?),
            Self::Candle => Box::new(CandleStepper::new(modules, weights)?),
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Spike => "spike",
            Self::Candle => "candle",
        }
    }
}

impl fmt::Display for Engine {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

impl FromStr for Engine {
    type Err = ModelError;

    fn from_str(text: &str) -> Result<Self> {
        let known = [Self::Spike, Self::Candle].into_iter().find(|engine| engine.name() == text);
        known.ok_or_else(|| {
            ModelError::Settings(format!("there is no engine {text:?}; choose spike or candle"))
        })
    }
}

/// Where the target is, from 0 to 1 across the region: x to the right, y down.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub x: f32,
    pub y: f32,
    /// Whether the light has changed as a target changes it.
    pub present: bool,
}

/// With the spike engine, no call after `new` allocates, locks or fails on a bin of the right size.
pub struct Runner {
    graph: Graph,
    input_scale: f32,
    presence_contrast: f32,
    engine: Engine,
    stepper: Box<dyn Stepper>,
    bin: Vec<f32>,
    integrator: Integrator,
    front_end: Option<FrontEnd>,
    membranes: Vec<Membrane>,
    /// The latest reconstructor's result, the sum of the reconstructors' so far, and that as a probability.
    result: Vec<f32>,
    logits: Vec<f32>,
    probabilities: Vec<f32>,
    view: Separable,
    /// The last image that showed a target, and whether the last step's did.
    image: Vec<f32>,
    present: bool,
    /// What that image was made of.
    sighting: Sighting,
    /// Of this segment: whether a target has been present, and how unlike training's its last image was.
    seen: bool,
    anomaly: Option<Anomaly>,
    drift: DriftPool,
    trust: Option<TrustRecord>,
    /// Only if the model knows its optics.
    comparer: Option<Comparer>,
    /// Only if it was also asked for.
    deblur: Option<Deblur>,
    activity: Activity,
}

impl Runner {
    /// `threads` counts the calling one. Only convolutions are shared among them.
    pub fn new(model: &Model, engine: Engine, threads: usize) -> Result<Self> {
        require!(
            (1..=MAX_THREADS).contains(&threads),
            "threads must be from 1 to {MAX_THREADS}, not {threads}"
        );
        let graph = &model.graph;
        let weights = &model.weights;
        let engine = if model.card.network.spiking { engine } else { Engine::Candle };
        let stepper = engine.stepper(&graph.modules, weights, threads)?;
        let readouts: Vec<_> =
            graph.modules.iter().map(|module| (module.decay, &module.readouts()[0])).collect();
        let canvas = readouts[readouts.len() - 1].1;
        let front_end = FrontEnd::new(&model.card, graph, weights)
            .filter(|front_end| graph.front_end_feeds() || front_end.has_reference());
        let window = front_end.as_ref().and(graph.front_end.as_ref()).map(|layout| layout.window);
        let optics = model.card.optics().zip(window);
        let size = graph.tile.size;
        let mut runner = Self {
            graph: graph.clone(),
            input_scale: model.card.input_scale,
            presence_contrast: model.card.presence_contrast,
            engine,
            stepper,
            bin: vec![0.0; graph.input.len()],
            integrator: Integrator::new(graph.input.pixels()),
            front_end,
            membranes: readouts
                .iter()
                .map(|(decay, layer)| Membrane::new(*decay, layer.shape.len()))
                .collect(),
            result: vec![0.0; canvas.shape.len()],
            logits: vec![0.0; canvas.shape.len()],
            probabilities: vec![0.0; canvas.shape.len()],
            view: graph.tile_view(canvas),
            image: vec![0.0; graph.tile.pixels()],
            present: false,
            sighting: window.map(Sighting::of_darkness).unwrap_or_default(),
            seen: false,
            anomaly: None,
            drift: DriftPool::default(),
            // The default record is that of `pursuit`'s decoder, and says nothing of another network.
            trust: model.card.trust.clone().or(graph.front_end_feeds().then(TrustRecord::default)),
            comparer: optics.map(|(optics, window)| Comparer::new(&optics.light, optics.place, window, size)),
            deblur: None,
            activity: Activity::new(graph),
        };
        // One step faults the pages in, so that the first real one is no slower than the rest.
        runner.step(&vec![1; graph.input.len()])?;
        runner.reset();
        Ok(runner)
    }

    /// One that also gives the [measured image](Self::measured_image), whose filter takes a while to solve.
    pub fn measuring(model: &Model, engine: Engine, threads: usize) -> Result<Self> {
        let runner = Self::new(model, engine, threads)?;
        let Graph { front_end, tile, .. } = &model.graph;
        let optics = runner.comparer.as_ref().and(model.card.optics().zip(front_end.as_ref()));
        let deblur = optics.map(|(optics, layout)| Deblur::new(optics, layout.window, tile.size));
        Ok(Self { deblur, ..runner })
    }

    /// The engine that really steps the model.
    pub fn engine(&self) -> Engine {
        self.engine
    }

    /// Clears all state but the record of drift.
    pub fn reset(&mut self) {
        self.stepper.reset();
        self.integrator.reset();
        self.front_end.iter_mut().for_each(FrontEnd::reset);
        self.membranes.iter_mut().for_each(Membrane::reset);
        self.forget_segment();
    }

    /// Starts a segment that no edge has marked. A model that can find a target by itself goes on as it was, and
    /// any other is reset.
    pub fn run_on(&mut self) {
        if self.front_end.as_ref().is_some_and(FrontEnd::runs_free) {
            self.forget_segment()
        } else {
            self.reset()
        }
    }

    fn forget_segment(&mut self) {
        self.image.fill(0.0);
        (self.present, self.seen, self.anomaly) = (false, false, None);
    }

    /// Call once as each segment closes. None if it showed nothing, or the model has no record of its training data.
    pub fn end_segment(&mut self) -> Option<Drift> {
        self.drift.add(self.anomaly)
    }

    /// What `end_segment` adds to the record.
    pub fn anomaly(&self) -> Option<Anomaly> {
        self.anomaly
    }

    /// Takes one bin of counts, `[y][x][OFF, ON]`.
    pub fn step(&mut self, counts: &[u32]) -> Result<Estimate> {
        if counts.len() != self.bin.len() {
            return Err(ModelError::InputSize { expected: self.bin.len(), found: counts.len() });
        }
        let scale = self.input_scale;
        vectorised!(
            self.bin.iter_mut().zip(counts).for_each(|(value, &count)| *value = count as f32 * scale)
        );
        let feeds = self.graph.front_end_feeds();
        let mut track = |input: &[f32]| -> Result<Position> {
            let mut centre = [0.0; 2];
            if self.graph.tracks {
                self.stepper.step(0, input, &mut centre)?;
                self.membranes[0].step(&mut centre);
            }
            Ok(Position::of_membranes(&centre))
        };
        let Position { x, y } = match &mut self.front_end {
            Some(front_end) if feeds => front_end.step(&self.bin, track)?,
            Some(front_end) => {
                let tracked = track(&self.bin)?;
                front_end.step(&self.bin, |_| Ok::<_, ModelError>(tracked))?;
                tracked
            }
            None => track(&self.bin)?,
        };
        self.present = match &self.front_end {
            Some(front_end) => front_end.present(),
            None => {
                self.integrator.step(&self.bin);
                self.integrator.contrast() > self.presence_contrast
            }
        };
        self.seen |= self.present;
        self.anomaly = self.front_end.as_ref().and_then(FrontEnd::anomaly).or(self.anomaly);

        if self.front_end.as_ref().is_some_and(FrontEnd::starts_afresh) {
            self.membranes.iter_mut().for_each(Membrane::reset);
        }
        self.decode()?;
        // Contrast alone may dip while a target is still there, so without a better judge the image goes on.
        if self.present || (self.seen && !self.front_end.as_ref().is_some_and(FrontEnd::has_reference)) {
            self.keep_image();
        }
        Ok(Estimate { x, y, present: self.present })
    }

    /// Steps the modules that make the image.
    fn decode(&mut self) -> Result<()> {
        let feeds = self.graph.front_end_feeds();
        let mut input = self.front_end.as_ref().filter(|_| feeds).map_or(&self.bin[..], FrontEnd::features);
        self.logits.fill(0.0);
        for module in self.graph.reconstructors() {
            self.stepper.step(module, input, &mut self.result)?;
            self.membranes[module].step(&mut self.result);
            vectorised!(add_scaled(&mut self.logits, &self.result, 1.0));
            if module + 1 < self.membranes.len() {
                vectorised!(
                    self.probabilities
                        .iter_mut()
                        .zip(&self.logits)
                        .for_each(|(p, &logit)| *p = sigmoid(logit))
                );
            }
            input = &self.probabilities;
        }
        Ok(())
    }

    fn keep_image(&mut self) {
        self.view.apply(&self.logits, &mut self.image);
        vectorised!(self.image.iter_mut().for_each(|pixel| *pixel = sigmoid(*pixel)));
        self.front_end.iter().for_each(|front_end| front_end.keep(&mut self.sighting));
    }

    /// Runs a segment whose frames stabilise to `blob`, as a bench model gives it. Returns false, and does nothing, if
    /// the network takes events and not a stabilised image.
    pub fn show(&mut self, blob: &Matrix) -> Result<bool> {
        if !self.graph.front_end_feeds() {
            return Ok(false);
        }
        self.reset();
        self.front_end.iter_mut().for_each(|front_end| _ = front_end.features_of(blob));
        (0..SHOWN_STEPS).try_for_each(|_| self.decode())?;
        self.keep_image();
        self.seen = true;
        Ok(true)
    }

    /// The light that the segment's image was made of, if it has one and the model has a front end.
    pub fn sighting(&self) -> Option<&Sighting> {
        (self.seen && self.front_end.is_some()).then_some(&self.sighting)
    }

    /// The target's tile after the last step, in 0..1, which belongs at the last estimate. It is black unless a
    /// target is present.
    pub fn image(&self) -> &[f32] {
        if self.present { &self.image } else { &BLACK[..self.image.len()] }
    }

    /// The segment's image: that of the last step before its target left, or black if it had none.
    pub fn segment_image(&self) -> &[f32] {
        &self.image
    }

    /// How far to trust the segment's image. None if it had no target, or the model cannot tell.
    pub fn judge_image(&mut self) -> Option<Trust> {
        let record = self.trust.as_ref().filter(|_| self.seen)?;
        Some(record.judge(&match &mut self.comparer {
            Some(comparer) => comparer.clues(&self.image, &self.sighting),
            None => Clues::of_image(&self.image),
        }))
    }

    /// The linear estimate of the segment's target, with no learnt prior, or black if it had none. None unless the
    /// runner is [`measuring`](Self::measuring) and the model knows its optics.
    pub fn measured_image(&mut self) -> Option<&[f32]> {
        let deblur = self.deblur.as_mut()?;
        Some(if self.seen { deblur.image(&self.sighting.window) } else { &BLACK[..self.image.len()] })
    }

    /// The layers, as the last step left them.
    pub fn stepper(&self) -> &dyn Stepper {
        &*self.stepper
    }

    /// Counts the spikes and operations of the last step.
    pub fn activity(&mut self) -> &Activity {
        let view = if self.graph.front_end_feeds() { 0 } else { self.view.multiply_accumulates() };
        let around = view + self.front_end.as_ref().map_or(0, FrontEnd::multiply_accumulates);
        self.activity.count(&self.graph, &mut *self.stepper, self.bin.len() + around);
        &self.activity
    }
}

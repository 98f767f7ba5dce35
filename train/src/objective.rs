//! The losses of the spiking networks.

use goldeye_model::Position;
use goldeye_model::net::{Graph, Membrane, POSITION_UNIT};
use goldeye_numerics::score::{tile_iou, track_scores};
use goldeye_numerics::{Separable, add_scaled, sigmoid, vectorised};

use crate::backend::{Backend, Statistics};
use crate::error::Result;
use crate::loss::ImageLoss;
use crate::monitor::Validation;
use crate::parallel::{GradientRequest, Objective, Sums};
use crate::settings::Settings;
use crate::stage::Stage;

/// The image is wanted at every step, so an earlier one also has this share of the loss.
const EARLY_WEIGHT: f32 = 0.2;

/// A sample as the first module under training takes it.
#[derive(Clone, Debug)]
pub(crate) struct Example {
    pub input: Vec<f32>,
    pub tile: Vec<f32>,
    pub centres: Vec<[f32; 2]>,
    /// The step, besides the last, at which the image is judged.
    pub early_step: Option<usize>,
}

/// The values of each readout of a module, or their gradients.
type Readouts = Vec<Vec<f32>>;

pub(crate) struct SpikingObjective<'a> {
    graph: &'a Graph,
    steps: usize,
    rate_penalty: f32,
    backends: Vec<Box<dyn Backend>>,
    /// For each readout of each module: the map to the tile, and its adjoint.
    views: Vec<Vec<[Separable; 2]>>,
    loss: ImageLoss,
}

impl Objective for SpikingObjective<'_> {
    type Example = Example;

    fn run(
        &mut self,
        weights: &[f32],
        stage: Stage,
        examples: &[Example],
        mut wanted: Option<GradientRequest>,
    ) -> Result<Sums> {
        let mut sums = Sums::default();
        match stage {
            Stage::Track => self.track(weights, examples, &mut sums, wanted.as_mut())?,
            Stage::Coarse | Stage::Image => {
                self.image(weights, stage, examples, &mut sums, wanted.as_mut())?
            }
        }
        Ok(sums)
    }

    fn validation(stage: Stage, means: Sums) -> Validation {
        match stage {
            Stage::Track => Validation { track: Some(means.track), ..Validation::default() },
            Stage::Coarse | Stage::Image => Validation { iou: Some(means.iou), ..Validation::default() },
        }
    }
}

impl<'a> SpikingObjective<'a> {
    pub fn new(graph: &'a Graph, steps: usize, settings: &Settings) -> Result<Self> {
        let view = |layer| {
            let view = graph.tile_view(layer);
            let adjoint = view.transposed();
            [view, adjoint]
        };
        Ok(Self {
            graph,
            steps,
            rate_penalty: settings.rate_penalty,
            backends: settings.device.backends(&graph.modules)?,
            views: graph.modules.iter().map(|module| module.readouts().iter().map(view).collect()).collect(),
            loss: ImageLoss::new(graph.tile, settings.ssim_weight, settings.iou_weight),
        })
    }

    fn membranes(&self, module: usize) -> impl Iterator<Item = Membrane> + use<'a> {
        let module = &self.graph.modules[module];
        module.readouts().iter().map(|layer| Membrane::new(module.decay, layer.shape.len()))
    }

    fn forward(
        &mut self,
        module: usize,
        weights: &[f32],
        input: Vec<f32>,
        learning: bool,
    ) -> Result<Readouts> {
        let statistics = if learning { Statistics::Batch } else { Statistics::Running };
        let mut readouts = self.backends[module].forward(weights, input, self.steps, statistics)?;
        self.membranes(module)
            .zip(&mut readouts)
            .for_each(|(mut membrane, readout)| membrane.forward(readout, self.steps));
        Ok(readouts)
    }

    fn backward(
        &mut self,
        module: usize,
        weights: &[f32],
        mut slopes: Readouts,
        wanted: &mut GradientRequest,
        to_input: bool,
    ) -> Result<Vec<f32>> {
        self.membranes(module)
            .zip(&mut slopes)
            .for_each(|(mut membrane, slope)| membrane.backward(slope, self.steps));
        let spike_cost =
            wanted.scale * self.rate_penalty / (self.steps * self.graph.modules[module].neurons()) as f32;
        Ok(self.backends[module].backward(weights, &slopes, spike_cost, wanted.gradient, to_input)?)
    }

    /// The mean squared error of the position, in the tracker's own units.
    fn track(
        &mut self,
        weights: &[f32],
        examples: &[Example],
        sums: &mut Sums,
        wanted: Option<&mut GradientRequest>,
    ) -> Result<()> {
        let mut outputs = self.forward(0, weights, inputs(examples), wanted.is_some())?;
        let scale = wanted.as_ref().map_or(0.0, |wanted| wanted.scale);
        let count = 2.0 * self.steps as f32;
        for (output, example) in outputs[0].chunks_exact_mut(2 * self.steps).zip(examples) {
            sums.track += track_scores(
                &output
                    .chunks_exact(2)
                    .map(|membranes| Position::of_membranes(membranes).into())
                    .collect::<Vec<_>>(),
                &example.centres,
            )
            .track;
            for (output, truth) in output.iter_mut().zip(example.centres.as_flattened()) {
                let error = *output - (truth - 0.5) / POSITION_UNIT;
                sums.loss += f64::from(error * error / count);
                *output = scale * 2.0 * error / count;
            }
        }
        wanted.map_or(Ok(()), |wanted| self.backward(0, weights, outputs, wanted, false).map(drop))
    }

    /// Each reconstructor adds its logits to those of the one before, whose probabilities are its input.
    fn image(
        &mut self,
        weights: &[f32],
        stage: Stage,
        examples: &[Example],
        sums: &mut Sums,
        wanted: Option<&mut GradientRequest>,
    ) -> Result<()> {
        let reconstructors = stage.modules(self.graph);
        let scale = wanted.as_ref().map_or(0.0, |wanted| wanted.scale);
        let mut results = Vec::<Readouts>::new();
        let mut slopes = Vec::<Readouts>::new();
        for module in reconstructors.clone() {
            let before = results.last().map(|readouts| &readouts[0]);
            let input = before.map_or_else(|| inputs(examples), |logits| probabilities(logits));
            let mut readouts = self.forward(module, weights, input, wanted.is_some())?;
            if let Some(before) = before {
                add_scaled(&mut readouts[0], before, 1.0);
            }
            let mut by_readouts: Vec<Vec<f32>> =
                readouts.iter().map(|readout| vec![0.0; readout.len()]).collect();
            for (depth, ((readout, slope), [view, adjoint])) in
                readouts.iter().zip(&mut by_readouts).zip(&mut self.views[module]).enumerate()
            {
                let len = readout.len() / (examples.len() * self.steps);
                let is_final = depth == 0 && module + 1 == reconstructors.end;
                for (index, example) in examples.iter().enumerate() {
                    let early = example.early_step.filter(|_| is_final).map(|step| (step, EARLY_WEIGHT));
                    for (turn, (step, weight)) in [(self.steps - 1, 1.0)].into_iter().chain(early).enumerate()
                    {
                        let at = (index * self.steps + step) * len;
                        let logits = view.of(&readout[at..][..len]);
                        let (loss, gradient) = self.loss.of(&logits, &example.tile);
                        add_scaled(&mut slope[at..][..len], &adjoint.of(&gradient), scale * weight);
                        sums.loss += f64::from(weight * loss);
                        if is_final && turn == 0 {
                            sums.iou += tile_iou(&probabilities(&logits), &example.tile);
                        }
                    }
                }
            }
            results.push(readouts);
            slopes.push(by_readouts);
        }

        let Some(wanted) = wanted else { return Ok(()) };
        for module in reconstructors.rev() {
            let own = slopes.pop().expect("one for each reconstructor");
            let Some(before) = slopes.len().checked_sub(1) else {
                return self.backward(module, weights, own, wanted, false).map(drop);
            };
            add_scaled(&mut slopes[before][0], &own[0], 1.0);
            let by_input = self.backward(module, weights, own, wanted, true)?;
            for ((slope, by_input), p) in
                slopes[before][0].iter_mut().zip(by_input).zip(probabilities(&results[before][0]))
            {
                *slope += by_input * p * (1.0 - p);
            }
        }
        Ok(())
    }
}

fn inputs(examples: &[Example]) -> Vec<f32> {
    examples.iter().map(|example| &example.input[..]).collect::<Vec<_>>().concat()
}

pub fn probabilities(logits: &[f32]) -> Vec<f32> {
    let mut values = logits.to_vec();
    vectorised!(values.iter_mut().for_each(|value| *value = sigmoid(*value)));
    values
}

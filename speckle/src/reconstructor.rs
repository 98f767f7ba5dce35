//! The U-Net from inputs to images, and its loss.

use goldeye_model::net::Graph;
use goldeye_numerics::score::pcc;
use goldeye_numerics::sum_by;
use goldeye_train::backend::{Backend, Statistics};
use goldeye_train::{Device, GradientRequest, Objective, Result, Stage, Sums, Validation, probabilities};
use rayon::prelude::*;

use crate::card::{Card, Model};
use crate::pairs::Pair;
use crate::resize::Resizer;

/// A thread reconstructs about this many pixels at once, so that small frames share the filters' transforms.
const GROUP_PIXELS: usize = 1 << 15;

/// The network, then the scaling of its logits to the image's size, then the sigmoid. One instance is one thread's.
pub(crate) struct UNetObjective {
    backend: Box<dyn Backend>,
    pixels: usize,
    view: Resizer,
    adjoint: Resizer,
}

impl UNetObjective {
    pub fn new(card: &Card, graph: &Graph, device: Device) -> Result<Self> {
        let view = Resizer::new([card.network.side; 2], card.image());
        Ok(Self {
            backend: device.backends(&graph.modules)?.swap_remove(0),
            pixels: graph.input.len(),
            adjoint: view.transposed(card.image()),
            view,
        })
    }

    pub fn images(
        &mut self,
        weights: &[f32],
        inputs: Vec<f32>,
        statistics: Statistics,
    ) -> Result<Vec<Vec<f32>>> {
        let readouts = self.backend.forward(weights, inputs, 1, statistics)?;
        readouts[0]
            .chunks_exact(self.pixels)
            .map(|logits| Ok(probabilities(&self.view.of(logits)?)))
            .collect()
    }
}

/// The mean squared error.
impl Objective for UNetObjective {
    type Example = Pair;

    fn run(
        &mut self,
        weights: &[f32],
        _: Stage,
        pairs: &[Pair],
        wanted: Option<GradientRequest>,
    ) -> Result<Sums> {
        let inputs = pairs.iter().map(|(input, _)| &input[..]).collect::<Vec<_>>().concat();
        let statistics = if wanted.is_some() { Statistics::Batch } else { Statistics::Running };
        let mut sums = Sums::default();
        let mut slopes = vec![];
        for (image, (_, object)) in self.images(weights, inputs, statistics)?.iter().zip(pairs) {
            let mut errors: Vec<f32> = image.iter().zip(object).map(|(p, truth)| p - truth).collect();
            sums.loss += f64::from(sum_by(&errors, |error| error * error)) / image.len() as f64;
            let Some(GradientRequest { scale, .. }) = wanted else {
                sums.pcc += pcc(image, object);
                continue;
            };
            let scale = 2.0 * scale / image.len() as f32;
            errors.iter_mut().zip(image).for_each(|(error, p)| *error *= scale * p * (1.0 - p));
            slopes.extend(self.adjoint.of(&errors)?);
        }
        if let Some(GradientRequest { gradient, .. }) = wanted {
            self.backend.backward(weights, &[slopes], 0.0, gradient, false)?;
        }
        Ok(sums)
    }

    fn validation(_: Stage, means: Sums) -> Validation {
        Validation { mse: Some(means.loss), pcc: Some(means.pcc), ..Validation::default() }
    }
}

/// A model at work, on rayon's pool.
pub struct Reconstructor<'a> {
    model: &'a Model,
    threads: Vec<(Resizer, UNetObjective)>,
}

impl<'a> Reconstructor<'a> {
    pub fn new(model: &'a Model, device: Device, threads: usize) -> Result<Self> {
        let Model { card, graph, .. } = model;
        let thread = |_| Ok((Resizer::of_frames(card), UNetObjective::new(card, graph, device)?));
        let threads = if device == Device::Cpu { threads.max(1) } else { 1 };
        Ok(Self { model, threads: (0..threads).map(thread).collect::<Result<_>>()? })
    }

    fn group(&self) -> usize {
        GROUP_PIXELS.div_ceil(self.model.graph.input.len())
    }

    /// The fewest frames that keep every thread busy.
    pub fn appetite(&self) -> usize {
        self.group() * self.threads.len()
    }

    /// From frames of the card's size, at any scale, to images in 0..1 of the size `Card::image`.
    pub fn run(&mut self, frames: &[Vec<f32>]) -> Result<Vec<Vec<f32>>> {
        self.run_with(0..frames.len(), &|index| Ok(frames[index].clone()))
    }

    /// The same, with each thread reading its own frames.
    pub fn run_with(
        &mut self,
        indices: std::ops::Range<usize>,
        read: &(dyn Fn(usize) -> Result<Vec<f32>> + Sync),
    ) -> Result<Vec<Vec<f32>>> {
        let indices = indices.collect::<Vec<_>>();
        let group = self.group();
        let weights = &self.model.weights;
        let shares = indices.par_chunks(indices.len().div_ceil(self.threads.len()).max(1));
        let work = self.threads.par_iter_mut().zip(shares).map(|((resizer, reconstructor), share)| {
            let mut images = vec![];
            for group in share.chunks(group) {
                let inputs = group.iter().map(|&index| resizer.standardised(&read(index)?));
                let inputs = inputs.collect::<Result<Vec<_>>>()?.concat();
                images.extend(reconstructor.images(weights, inputs, Statistics::Running)?);
            }
            Ok(images)
        });
        Ok(work.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }
}

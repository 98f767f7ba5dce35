//! From frames to images: the linear inverse, the U-Net, and its loss.

use goldeye_model::net::Graph;
use goldeye_model::require;
use goldeye_numerics::score::pcc;
use goldeye_numerics::{add_scaled, sum_by};
use goldeye_train::backend::{Backend, Statistics};
use goldeye_train::{Device, GradientRequest, Objective, Result, Stage, Sums, Validation, probabilities};
use rayon::prelude::*;

use crate::card::{Card, Model};
use crate::linear::Inverse;
use crate::pairs::Pair;
use crate::resize::Resizer;

/// A thread reconstructs about this many pixels at once, so that small frames share the filters' transforms.
const GROUP_PIXELS: usize = 1 << 15;

/// An estimate `e` adds `GAIN * (e - 1/2)` to the logits, so that a network that refines it starts from about `e` itself.
const GAIN: f32 = 6.0;

/// The network, then the scaling of its logits to the image's size, then the sigmoid. One instance is one thread's.
pub(crate) struct UNetObjective {
    backend: Box<dyn Backend>,
    pixels: usize,
    refines: bool,
    view: Resizer,
    adjoint: Resizer,
}

impl UNetObjective {
    pub fn new(card: &Card, graph: &Graph, device: Device) -> Result<Self> {
        let view = Resizer::new([card.network.side; 2], card.image());
        Ok(Self {
            backend: device.backends(&graph.modules)?.swap_remove(0),
            pixels: graph.input.len(),
            refines: card.refines(),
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
        let start: Vec<f32> = inputs.iter().filter(|_| self.refines).map(|estimate| estimate - 0.5).collect();
        let mut readouts = self.backend.forward(weights, inputs, 1, statistics)?;
        if self.refines {
            add_scaled(&mut readouts[0], &start, GAIN);
        }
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

/// What a model makes of a frame.
pub struct Reconstruction {
    /// In 0..1, of the size `Card::image`.
    pub image: Vec<f32>,
    /// The linear inverse's own image, if the model has one.
    pub linear: Option<Vec<f32>>,
    /// How unlike the training frames it is, if the model can tell. Above 1 it is doubtful.
    pub doubt: Option<f32>,
}

/// One thread's part of a model at work.
pub(crate) struct Imager {
    network: UNetObjective,
    for_network: Resizer,
    for_linear: Option<Resizer>,
    from_linear: Resizer,
}

impl Imager {
    pub fn new(card: &Card, graph: &Graph, device: Device) -> Result<Self> {
        require!(
            card.linear.is_some() || !card.refines(),
            "this is a checkpoint, which has no linear inverse; finish its run with --resume"
        );
        Ok(Self {
            network: UNetObjective::new(card, graph, device)?,
            for_network: Resizer::of_frames(card),
            for_linear: Resizer::for_linear(card),
            from_linear: Resizer::new([card.linear.map_or(1, |linear| linear.side); 2], card.image()),
        })
    }

    /// The frame as the network sees it, and as the linear inverse does. Either is empty if it is not needed.
    fn views(&mut self, frame: &[f32]) -> Result<[Vec<f32>; 2]> {
        let for_network = Some(&mut self.for_network).filter(|_| !self.network.refines);
        let view =
            |resizer: Option<&mut Resizer>| resizer.map_or(Ok(vec![]), |resizer| resizer.standardised(frame));
        Ok([view(for_network)?, view(self.for_linear.as_mut())?])
    }

    pub fn reconstruct(
        &mut self,
        weights: &[f32],
        inverse: Option<&Inverse>,
        views: Vec<[Vec<f32>; 2]>,
    ) -> Result<Vec<Reconstruction>> {
        let (frames, for_linear): (Vec<_>, Vec<_>) = views.into_iter().map(<(_, _)>::from).unzip();
        let estimates = inverse.map_or(vec![], |inverse| inverse.estimates(&for_linear));
        let inputs = match self.network.refines {
            true => estimates.iter().flat_map(|estimate| &estimate.object).copied().collect(),
            false => frames.concat(),
        };
        let images = self.network.images(weights, inputs, Statistics::Running)?;
        let mut estimates = estimates.into_iter();
        let whole = |image| {
            let estimate = estimates.next();
            let linear =
                estimate.as_ref().map(|estimate| self.from_linear.of(&estimate.object)).transpose()?;
            let linear = linear.map(|image| image.into_iter().map(|pixel| pixel.clamp(0.0, 1.0)).collect());
            Ok(Reconstruction { image, linear, doubt: estimate.map(|estimate| estimate.doubt) })
        };
        images.into_iter().map(whole).collect()
    }
}

/// A model at work, on rayon's pool.
pub struct Reconstructor<'a> {
    model: &'a Model,
    inverse: Option<Inverse>,
    threads: Vec<Imager>,
}

impl<'a> Reconstructor<'a> {
    pub fn new(model: &'a Model, device: Device, threads: usize) -> Result<Self> {
        let Model { card, graph, weights, .. } = model;
        let threads = if device == Device::Cpu { threads.max(1) } else { 1 };
        let threads = (0..threads).map(|_| Imager::new(card, graph, device)).collect::<Result<_>>()?;
        Ok(Self { model, inverse: card.linear.map(|linear| Inverse::of(linear, weights)), threads })
    }

    fn group(&self) -> usize {
        GROUP_PIXELS.div_ceil(self.model.graph.input.len())
    }

    /// The fewest frames that keep every thread busy.
    pub fn appetite(&self) -> usize {
        self.group() * self.threads.len()
    }

    /// From frames of the card's size, at any scale.
    pub fn run(&mut self, frames: &[Vec<f32>]) -> Result<Vec<Reconstruction>> {
        self.run_with(0..frames.len(), &|index| Ok(frames[index].clone()))
    }

    /// The same, with each thread reading its own frames.
    pub fn run_with(
        &mut self,
        indices: std::ops::Range<usize>,
        read: &(dyn Fn(usize) -> Result<Vec<f32>> + Sync),
    ) -> Result<Vec<Reconstruction>> {
        let indices = indices.collect::<Vec<_>>();
        let group = self.group();
        let weights = &self.model.weights;
        let shares = indices.par_chunks(indices.len().div_ceil(self.threads.len()).max(1));
        let work = self.threads.par_iter_mut().zip(shares).map(|(imager, share)| {
            let mut images = vec![];
            for group in share.chunks(group) {
                let views = group.iter().map(|&index| imager.views(&read(index)?)).collect::<Result<_>>()?;
                images.extend(imager.reconstruct(weights, self.inverse.as_ref(), views)?);
            }
            Ok(images)
        });
        Ok(work.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }
}

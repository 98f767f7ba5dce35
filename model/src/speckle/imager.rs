//! The U-Net from inputs to images, and its loss.

use rayon::prelude::*;

use super::{Card, Model, Pair, Resizer};
use crate::backend::{Backend, Statistics};
use crate::error::Result;
use crate::math::sum_by;
use crate::net::Blueprint;
use crate::score::pcc;
use crate::train::{Device, Learn, Stage, Tally, Validation, Wanted, probabilities};

/// A thread reconstructs about this many pixels at once, so that small frames share the filters' transforms.
const GROUP_PIXELS: usize = 1 << 15;

/// The network, then the scaling of its logits to the image's size, then the sigmoid. One instance is one thread's.
pub(super) struct Imager {
    backend: Box<dyn Backend>,
    pixels: usize,
    view: Resizer,
    adjoint: Resizer,
}

impl Imager {
    pub fn new(card: &Card, blueprint: &Blueprint, device: Device) -> Result<Self> {
        let view = Resizer::new([card.network.side; 2], card.image());
        Ok(Self {
            backend: device.backends(&blueprint.modules)?.swap_remove(0),
            pixels: blueprint.input.len(),
            adjoint: view.transposed(card.image()),
            view,
        })
    }

    fn images(&mut self, weights: &[f32], inputs: Vec<f32>, statistics: Statistics) -> Result<Vec<Vec<f32>>> {
        let readouts = self.backend.forward(weights, inputs, 1, statistics)?;
        readouts[0]
            .chunks_exact(self.pixels)
            .map(|logits| Ok(probabilities(&self.view.of(logits)?)))
            .collect()
    }
}

/// The mean squared error.
impl Learn for Imager {
    type Example = Pair;

    fn run(&mut self, weights: &[f32], _: Stage, pairs: &[Pair], wanted: Option<Wanted>) -> Result<Tally> {
        let inputs = pairs.iter().map(|(input, _)| &input[..]).collect::<Vec<_>>().concat();
        let statistics = if wanted.is_some() { Statistics::Batch } else { Statistics::Running };
        let (mut tally, mut slopes) = (Tally::default(), vec![]);
        for (image, (_, object)) in self.images(weights, inputs, statistics)?.iter().zip(pairs) {
            let mut errors: Vec<f32> = image.iter().zip(object).map(|(p, truth)| p - truth).collect();
            tally.loss += f64::from(sum_by(&errors, |error| error * error)) / image.len() as f64;
            let Some(Wanted { scale, .. }) = wanted else {
                tally.pcc += pcc(image, object);
                continue;
            };
            let scale = 2.0 * scale / image.len() as f32;
            errors.iter_mut().zip(image).for_each(|(error, p)| *error *= scale * p * (1.0 - p));
            slopes.extend(self.adjoint.of(&errors)?);
        }
        if let Some(Wanted { gradient, .. }) = wanted {
            self.backend.backward(weights, &[slopes], 0.0, gradient, false)?;
        }
        Ok(tally)
    }

    fn validation(_: Stage, means: Tally) -> Validation {
        Validation { mse: Some(means.loss), pcc: Some(means.pcc), ..Validation::default() }
    }
}

/// A model at work, on rayon's pool.
pub struct Reconstructor<'a> {
    model: &'a Model,
    threads: Vec<(Resizer, Imager)>,
}

impl<'a> Reconstructor<'a> {
    pub fn new(model: &'a Model, device: Device, threads: usize) -> Result<Self> {
        let Model { card, blueprint, .. } = model;
        let thread = |_| Ok((Resizer::of_frames(card), Imager::new(card, blueprint, device)?));
        let threads = if device == Device::Cpu { threads.max(1) } else { 1 };
        Ok(Self { model, threads: (0..threads).map(thread).collect::<Result<_>>()? })
    }

    fn group(&self) -> usize {
        GROUP_PIXELS.div_ceil(self.model.blueprint.input.len())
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
        let (indices, group, weights) = (indices.collect::<Vec<_>>(), self.group(), &self.model.weights);
        let shares = indices.par_chunks(indices.len().div_ceil(self.threads.len()).max(1));
        let work = self.threads.par_iter_mut().zip(shares).map(|((resizer, imager), share)| {
            let mut images = vec![];
            for group in share.chunks(group) {
                let inputs = group.iter().map(|&index| resizer.standardised(&read(index)?));
                let inputs = inputs.collect::<Result<Vec<_>>>()?.concat();
                images.extend(imager.images(weights, inputs, Statistics::Running)?);
            }
            Ok(images)
        });
        Ok(work.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }
}

//! Frames of speckle with their objects, scaled once and kept.

use goldeye_model::Fingerprint;
use goldeye_model::weights::Description;
use goldeye_numerics::{add_scaled, mix_seeds, sum_by};
use goldeye_train::data::Spool;
use goldeye_train::{Monitor, Progress, Result, Settings, TrainError, digest};
use rayon::prelude::*;

use crate::card::Card;
use crate::images::Images;
use crate::order::{self, Brightness};
use crate::resize::Resizer;

/// Pairs read by one thread between reports of progress.
const CHUNK: usize = 16;

/// A frame, and its object.
pub type Pair = (Vec<f32>, Vec<f32>);

/// The range of a set of objects, which becomes 0..1. Black is 0 unless some value is lower.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Levels {
    black: f32,
    white: f32,
}

impl Levels {
    pub fn of(image: &[f32]) -> Self {
        image.iter().fold(Self::default(), |all, &pixel| all.with(Self { black: pixel, white: pixel }))
    }

    pub fn with(self, other: Self) -> Self {
        Self { black: self.black.min(other.black), white: self.white.max(other.white) }
    }

    pub fn check(self) -> Result<Self> {
        match self.white - self.black {
            0.0 => Err(TrainError::Data("all of the objects are black".into())),
            range if range.is_finite() => Ok(self),
            _ => Err(TrainError::Data("the objects hold values that are too large".into())),
        }
    }

    pub fn apply(self, image: &mut [f32]) {
        image.iter_mut().for_each(|pixel| *pixel = (*pixel - self.black) / (self.white - self.black));
    }
}

/// Tells objects apart by their shape, whatever their brightness.
pub fn fingerprint(object: &[f32]) -> Fingerprint {
    let mut scaled = object.to_vec();
    if let Ok(levels) = Levels::of(object).check() {
        levels.apply(&mut scaled);
    }
    Fingerprint::of(&scaled)
}

fn mean(image: &[f32]) -> f64 {
    f64::from(sum_by(image, |pixel| pixel)) / image.len() as f64
}

/// A data set, ready for one card.
pub struct Pairs {
    pub(crate) card: Card,
    /// The frame for the network, the object, and the frame for the linear inverse.
    records: Spool<f32>,
    /// What each pair shows, and the same with each distorted copy as its original.
    pub(crate) objects: Vec<Fingerprint>,
    pub(crate) originals: Vec<Fingerprint>,
    levels: Levels,
    /// The mean of all the objects' pixels, in 0..1.
    pub(crate) brightness: f32,
    pub(crate) digest: u64,
}

impl Pairs {
    /// Of frames on disk, which are refused if they are out of step with their objects.
    pub fn of_images(
        card: &Card,
        settings: &Settings,
        images: &Images,
        monitor: &mut dyn Monitor,
    ) -> Result<Self> {
        let read = |index| Ok((images.frame(index)?, images.object(index)?));
        let pairs = Self::gather(card, settings, images.count(), &read, monitor)?;
        let originals = (0..images.count()).map(|index| pairs.objects[images.original(index)]).collect();
        Ok(Self { originals, ..pairs })
    }

    /// Calls `read` for each index, on rayon's pool. What exceeds the settings' memory goes to their folder.
    pub fn gather(
        card: &Card,
        settings: &Settings,
        count: usize,
        read: &(dyn Fn(usize) -> Result<Pair> + Sync),
        monitor: &mut dyn Monitor,
    ) -> Result<Self> {
        let input_len = card.describe()?.input.len();
        settings.check()?;
        let resizers = |_| {
            (Resizer::of_frames(card), Resizer::for_linear(card), Resizer::new(card.object, card.image()))
        };
        let mut threads: Vec<_> = (0..settings.threads).map(resizers).collect();
        let mut records = Spool::new(&settings.storage);
        let mut levels = Levels::default();
        let mut objects = Vec::new();
        let mut brightnesses = Vec::new();
        let mut sum = 0;
        for first in (0..count).step_by(CHUNK * threads.len()) {
            monitor.progress(&Progress {
                task: "reading",
                done: first as u64,
                total: count as u64,
                loss: None,
            });
            if monitor.wants_stop() {
                return Err(TrainError::Interrupted);
            }
            let made = threads.par_iter_mut().enumerate().map(|(thread, (frames, linear, objects))| {
                let make = |index| {
                    let (frame, object) = read(index)?;
                    let mut record = [frames.standardised(&frame)?, objects.of(&object)?].concat();
                    let scaled = &record[input_len..];
                    let brightness = Brightness { frame: mean(&frame), object: mean(scaled) };
                    let shown = fingerprint(scaled);
                    let digest = digest(0, &record);
                    record.extend(
                        linear
                            .as_mut()
                            .map(|linear| linear.standardised(&frame))
                            .transpose()?
                            .unwrap_or_default(),
                    );
                    Ok((digest, Levels::of(&object), shown, brightness, record))
                };
                (first + thread * CHUNK..count).take(CHUNK).map(make).collect::<Vec<Result<_>>>()
            });
            for made in made.collect::<Vec<_>>().into_iter().flatten() {
                let (own_digest, own_levels, object, brightness, record) = made?;
                sum = mix_seeds(&[sum, own_digest]);
                levels = levels.with(own_levels);
                objects.push(object);
                brightnesses.push(brightness);
                records.push(&record)?;
            }
        }
        order::check(&brightnesses, &objects)?;
        let total: f64 = brightnesses.iter().map(|brightness| brightness.object).sum();
        let mut brightness = [(total / count as f64) as f32];
        levels.check()?.apply(&mut brightness);
        Ok(Self {
            card: card.clone(),
            records,
            originals: objects.clone(),
            objects,
            levels,
            brightness: brightness[0],
            digest: sum,
        })
    }

    pub fn count(&self) -> usize {
        self.objects.len()
    }

    /// The mean of these pairs' objects.
    pub(crate) fn mean_image(&self, indices: &[usize]) -> Result<Vec<f32>> {
        let mut mean = vec![0.0; self.card.image().iter().product()];
        for &index in indices {
            add_scaled(&mut mean, &self.get(index)?.1, (indices.len() as f32).recip());
        }
        Ok(mean)
    }

    /// The frame at the network's size, and the object in 0..1.
    pub(crate) fn get(&self, index: usize) -> Result<Pair> {
        self.parts(index).map(|[frame, object, _]| (frame, object))
    }

    /// The same with the frame as the linear inverse sees it.
    pub(crate) fn get_for_linear(&self, index: usize) -> Result<Pair> {
        self.parts(index).map(|[_, object, frame]| (frame, object))
    }

    /// The frame for the network, the object, and the frame for the linear inverse.
    pub(crate) fn parts(&self, index: usize) -> Result<[Vec<f32>; 3]> {
        let mut frame = self.records.get(index)?;
        let mut object = frame.split_off(self.card.network.side.pow(2));
        let for_linear = object.split_off(self.card.image().iter().product());
        self.levels.apply(&mut object);
        Ok([frame, object, for_linear])
    }
}

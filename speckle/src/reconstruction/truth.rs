//! The objects as a model should give them, and the scores against them.

use goldeye_io::progress::{Progress, Unit};
use goldeye_lab::Result;
use goldeye_numerics::score::Scorer;
use rayon::prelude::*;

use crate::images::Images;
use crate::pairs::{Levels, fingerprint};
use crate::reconstructor::Reconstruction;
use crate::resize::Resizer;
use crate::scores::FrameScores;

/// Objects that one thread sums at a time.
const CHUNK: usize = 64;

pub struct Truth<'a> {
    images: &'a Images,
    /// Of the objects, and of the reconstructions.
    sizes: [[usize; 2]; 2],
    levels: Levels,
    mean: Vec<f32>,
}

impl<'a> Truth<'a> {
    /// Reads all the objects, if there are any, for their range and their mean at this size.
    pub fn survey(images: &'a Images, size: [usize; 2], progress: &dyn Progress) -> Result<Option<Self>> {
        let Some(stored) = images.object_size() else { return Ok(None) };
        let count = images.count();
        let task = progress.task("reading", Some(count as u64), Unit::Items("objects"));
        let part = |first: usize| -> Result<(Levels, Vec<f32>)> {
            let mut levels = Levels::default();
            let mut sums = vec![0.0; stored[0] * stored[1]];
            for index in (first..count).take(CHUNK) {
                let object = images.object(index)?;
                levels = levels.with(Levels::of(&object));
                sums.iter_mut().zip(object).for_each(|(sum, pixel)| *sum += pixel / count as f32);
                task.advance(1)?;
            }
            Ok((levels, sums))
        };
        // Parts are added in order, so that the threads do not change the result.
        let mut levels = Levels::default();
        let mut mean = vec![0.0; stored[0] * stored[1]];
        for firsts in (0..count).step_by(CHUNK).collect::<Vec<_>>().chunks(rayon::current_num_threads()) {
            for made in firsts.par_iter().map(|&first| part(first)).collect::<Vec<_>>() {
                let (own, sums) = made?;
                levels = levels.with(own);
                mean.iter_mut().zip(sums).for_each(|(mean, sum)| *mean += sum);
            }
        }
        levels.check()?.apply(&mut mean);
        Ok(Some(Self { images, sizes: [stored, size], levels, mean: Resizer::new(stored, size).of(&mean)? }))
    }

    fn resizer(&self) -> Resizer {
        Resizer::new(self.sizes[0], self.sizes[1])
    }

    fn scaled(&self, resizer: &mut Resizer, index: usize) -> Result<Vec<f32>> {
        let mut object = resizer.of(&self.images.object(index)?)?;
        self.levels.apply(&mut object);
        Ok(object)
    }

    /// In 0..1, at the size of the reconstructions.
    pub fn object(&self, index: usize) -> Result<Vec<f32>> {
        self.scaled(&mut self.resizer(), index)
    }

    /// Of the reconstructions of the frames from `first` on.
    pub fn scores(&self, first: usize, made: &[Reconstruction]) -> Result<Vec<FrameScores>> {
        let tools = || (self.resizer(), Scorer::new(self.sizes[1]));
        let each =
            made.par_iter().enumerate().with_min_len(made.len().div_ceil(rayon::current_num_threads()));
        each.map_init(tools, |(resizer, scorer), (offset, made)| {
            let object = self.scaled(resizer, first + offset)?;
            let original = resizer.of(&self.images.object(self.images.original(first + offset))?)?;
            Ok(FrameScores::new(scorer, made, &self.mean, &object, fingerprint(&original)))
        })
        .collect()
    }
}

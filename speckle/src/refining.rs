//! What the network of the `refined` preset learns from: linear estimates, each with its object.

use goldeye_numerics::mix_seeds;
use goldeye_train::data::Spool;
use goldeye_train::{HoldOut, Monitor, Result, Settings};

use crate::linear::{Inverse, Regression, Tuning};
use crate::pairs::{Pair, Pairs};

/// From so many pairs on, the network gains more by knowing which way up the objects are than by seeing them turned.
const PLENTY: usize = 4000;

pub struct Drafts<'a> {
    pairs: &'a Pairs,
    estimates: Spool<f32>,
    /// Of each pair's estimate among those.
    places: Vec<usize>,
    seed: u64,
}

impl<'a> Drafts<'a> {
    /// No estimate comes from a regression that has seen its object, unless the objects are known anyway.
    pub fn new(
        pairs: &'a Pairs,
        split: &HoldOut,
        (regression, tuning): (&Regression<'_>, Tuning),
        inverse: &Inverse,
        settings: &Settings,
        monitor: &mut dyn Monitor,
    ) -> Result<Self> {
        let mut estimates = Spool::new(&settings.storage);
        let mut places = vec![0; pairs.count()];
        let mut count = 0..;
        let mut keep = |index: usize, estimate: Vec<f32>| {
            places[index] = count.next().unwrap_or(0);
            estimates.push(&estimate)
        };
        let group = |index| if settings.known_targets { Err(index) } else { Ok(pairs.originals[index]) };
        regression.cross_estimates(tuning, group, monitor, &mut keep)?;
        for &index in &split.held_out {
            keep(index, inverse.estimates(&[pairs.get_for_linear(index)?.0]).remove(0).object)?;
        }
        Ok(Self { pairs, estimates, places, seed: settings.seed })
    }

    pub fn get(&self, index: usize) -> Result<Pair> {
        Ok((self.estimates.get(self.places[index])?, self.pairs.get(index)?.1))
    }

    /// The pair, mirrored or turned in one of eight ways if there are few. Frames allow no such thing, but estimates do.
    pub fn varied(&self, index: usize, epoch: u64) -> Result<Pair> {
        let (estimate, object) = self.get(index)?;
        let card = &self.pairs.card;
        let [height, width] = card.image();
        let ways = if self.pairs.count() >= PLENTY {
            1
        } else if height == width {
            8
        } else {
            4
        };
        let way = mix_seeds(&[self.seed, index as u64]).wrapping_add(epoch) % ways;
        Ok((mirrored(&estimate, card.network.side, way), mirrored(&object, width, way)))
    }
}

/// The bits of `way` mirror left to right, top to bottom, and in the diagonal of a square.
fn mirrored(image: &[f32], width: usize, way: u64) -> Vec<f32> {
    let height = image.len() / width;
    let pixel = |at: usize| {
        let x = if way & 1 == 0 { at % width } else { width - 1 - at % width };
        let y = if way & 2 == 0 { at / width } else { height - 1 - at / width };
        image[if way & 4 == 0 { y * width + x } else { x * width + y }]
    };
    (0..image.len()).map(pixel).collect()
}

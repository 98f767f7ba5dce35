//! Images whose IoU is known: of the held-out samples, and of targets that a stand-in for the bench shows.

use goldeye_model::front_end::Sighting;
use goldeye_model::trust::{Clues, Comparer};
use goldeye_model::{Engine, Model, Runner};
use goldeye_numerics::score::tile_iou;
use goldeye_numerics::{add_scaled, mix_seeds};
use goldeye_optics::shapes::shape;
use rand::prelude::*;
use rayon::prelude::*;

use crate::data::{distorted, posed};
use crate::error::Result;
use crate::front_end::StandIn;
use crate::split::Split;
use crate::verdict::{Judged, Seen};

/// How many of each kind are made.
const MADE: [(Kind, usize); 4] =
    [(Kind::Familiar, 800), (Kind::Shape, 500), (Kind::Pair, 250), (Kind::Turning, 150)];
/// One thread makes this many at a time.
const CHUNK: usize = 100;
/// How far each of a pair lies from the middle, in a usual tile's pixels, and how far a target turns.
const PAIR_PIXELS: f32 = 3.0;
const TURN_RAD: f32 = 1.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// A real sample. All others are made.
    HeldOut,
    /// One of the samples' targets, a little distorted.
    Familiar,
    /// A generated shape.
    Shape,
    /// Two shapes at once.
    Pair,
    /// A familiar target that turns halfway through the segment.
    Turning,
}

pub(super) struct Example {
    pub kind: Kind,
    pub clues: Clues,
    pub iou: f32,
}

impl Example {
    pub fn is_familiar(&self) -> bool {
        matches!(self.kind, Kind::HeldOut | Kind::Familiar)
    }
}

impl StandIn {
    pub(super) fn comparer(&self, model: &Model) -> Comparer {
        Comparer::new(&self.light, self.place, self.window, model.card().tile.size)
    }
}

pub(super) fn held_out(Judged { model, seen, .. }: &Judged, stand_in: Option<&StandIn>) -> Vec<Example> {
    let mut comparer = stand_in.map(|stand_in| stand_in.comparer(model));
    let example = |Seen { image, sighting, iou }: &Seen| {
        let clues = match comparer.as_mut().zip(sighting.as_ref()) {
            Some((comparer, sighting)) => comparer.clues(image, sighting),
            None => Clues::of_image(image),
        };
        Example { kind: Kind::HeldOut, clues, iou: *iou }
    };
    seen.iter().map(example).collect()
}

/// None for a network that takes events, and not a stabilised image.
pub(super) fn made(model: &Model, data: Split, stand_in: &StandIn) -> Result<Vec<Example>> {
    let is_possible = |&(kind, _): &(Kind, usize)| {
        model.graph.front_end_feeds() && (kind != Kind::Turning || model.graph.tracks)
    };
    let kinds =
        MADE.into_iter().filter(is_possible).flat_map(|(kind, count)| std::iter::repeat_n(kind, count));
    let numbered: Vec<(usize, Kind)> = kinds.enumerate().collect();
    let chunk = |numbered: &[(usize, Kind)]| {
        let mut runner = Runner::new(model, Engine::Spike, 1)?;
        let mut comparer = stand_in.comparer(model);
        let example = |&(number, kind): &(usize, Kind)| {
            let rng = &mut StdRng::seed_from_u64(mix_seeds(&[data.settings.seed, number as u64, 1]));
            let [early, late] = poses(kind, number, data, rng)?;
            // The image is of the mean of both halves, and the unrest is the early one's difference from that.
            let mut blob = stand_in.blob(&late);
            let mut change = stand_in.blob(&early);
            add_scaled(&mut change.data, &blob.data, -1.0);
            add_scaled(&mut blob.data, &change.data, 0.5);
            let mut unrest = stand_in.spoil(&mut blob, rng);
            add_scaled(&mut unrest, &stand_in.window_of(&change), 0.5);
            runner.show(&blob)?;
            let sighting = Sighting { unrest, ..runner.sighting().expect("a blob was shown").clone() };
            let image = runner.segment_image();
            Ok(Example { kind, clues: comparer.clues(image, &sighting), iou: tile_iou(image, &late) as f32 })
        };
        numbered.iter().map(example).collect::<Result<Vec<_>>>()
    };
    let chunks: Vec<Vec<Example>> = numbered.par_chunks(CHUNK).map(chunk).collect::<Result<_>>()?;
    Ok(chunks.into_iter().flatten().collect())
}

/// The target in the first half of a segment, and in the second.
fn poses(kind: Kind, number: usize, data: Split, rng: &mut StdRng) -> Result<[Vec<f32>; 2]> {
    let any_shape = |rng: &mut StdRng| shape(data.card.tile, rng.random()).to_f32();
    let tile = match kind {
        Kind::Shape => any_shape(rng),
        Kind::Pair => {
            let shift = [(); 2].map(|()| rng.random_range(-PAIR_PIXELS..PAIR_PIXELS));
            let [one, other] =
                [shift, shift.map(|pixels| -pixels)].map(|shift| posed(&any_shape(rng), 0.0, shift));
            one.into_iter().zip(other).map(|(one, other)| one.max(other)).collect()
        }
        Kind::HeldOut | Kind::Familiar | Kind::Turning => {
            // The held-out targets come first, since the decoder has not learnt them.
            let index = (data.split + number) % data.samples.count();
            distorted(&data.samples.tile(index)?, 1.0, data.graph.tracks, rng.random())
        }
    };
    let turn_rad = if kind == Kind::Turning { rng.random_range(-TURN_RAD..TURN_RAD) } else { 0.0 };
    Ok([posed(&tile, turn_rad, [0.0; 2]), tile])
}

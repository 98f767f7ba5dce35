//! What the weights file of a speckle model says about itself, and the presets.

use goldeye_model::net::{Graph, UNet};
use goldeye_model::weights::{Description, Kind};
use goldeye_model::{ModelOf, Origin, Result, require};
use goldeye_train::data::Storage;
use goldeye_train::{Schedule, Settings};
use serde::{Deserialize, Serialize};

use crate::images::Images;
use crate::linear::Linear;

/// The names that `Card::new` knows. In the first, the U-Net refines the linear inverse's estimate. In the others it
/// takes the frame, and the linear inverse is only its baseline.
pub const PRESETS: [&str; 3] = [REFINED, "small", "paper"];
const REFINED: &str = "refined";
/// Objects up to this size are estimated pixel for pixel, and larger ones at the usual side.
const MAX_OWN_SIDE: usize = 40;
const USUAL_SIDE: usize = 32;
const MAX_REFINED_SIDE: usize = 64;
const PAPER_SIDE: usize = 256;
const MAX_SIDE: usize = 8192;
/// A small set gets more epochs, so that the network sees about this many pairs in all.
const USUAL_PRESENTATIONS: u64 = 50_000;
const REFINING_PRESENTATIONS: u64 = 24_000;
const MOST_USUAL_EPOCHS: u64 = 100;

pub type Model = ModelOf<Card>;

/// What a user says of a new model. What is left out is the preset's, or the parent's.
#[derive(Clone, Debug, Default)]
pub struct CardOptions {
    pub preset: Option<String>,
    pub side: Option<usize>,
    pub widths: Option<Vec<usize>>,
    pub crop: Option<usize>,
    /// A note on the diffuser.
    pub medium: Option<String>,
    /// How the model was made.
    pub command: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Card {
    /// The preset that the network started from, which gives the defaults of training.
    pub preset: String,
    pub network: UNet,
    /// Checkpoints have none, and nor have models from before there was one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub linear: Option<Linear>,
    /// The size of the camera's frames.
    pub frame: [usize; 2],
    /// The side of the central square that the network sees, if not the whole frame.
    pub crop: Option<usize>,
    /// The size of the objects' images.
    pub object: [usize; 2],
    pub origin: Origin,
}

impl Card {
    pub fn new(preset: &str, frame: [usize; 2], object: [usize; 2]) -> Result<Self> {
        require!(PRESETS.contains(&preset), "there is no preset `{preset}`; choose {}", PRESETS.join(", "));
        let network = match preset {
            "paper" => UNet { side: PAPER_SIDE, widths: vec![16, 32, 64, 128, 256] },
            REFINED => {
                UNet { side: estimate_side(object).next_multiple_of(4).max(8), widths: vec![16, 32, 64] }
            }
            _ => UNet { side: USUAL_SIDE, widths: vec![16, 32, 64, 128] },
        };
        Ok(Self {
            preset: preset.into(),
            network,
            linear: None,
            frame,
            crop: None,
            object,
            origin: Origin::default(),
        })
    }

    /// Whether the network takes the linear inverse's estimate in place of the frame.
    pub fn refines(&self) -> bool {
        self.preset == REFINED
    }

    /// The size of what is used of a frame.
    pub(crate) fn window(&self) -> [usize; 2] {
        self.crop.map_or(self.frame, |crop| [crop; 2])
    }

    /// With a linear inverse that suits so many pairs, unless it has one. `refined` needs it.
    pub fn with_linear(self, pairs: usize) -> Self {
        let side = if self.refines() { self.network.side } else { estimate_side(self.object) };
        Self { linear: self.linear.or(Some(Linear::new(self.window(), side, pairs))), ..self }
    }

    /// For a model that learns from `images`, going on from `parent` if there is one.
    pub fn for_images(images: &Images, parent: Option<&Model>, options: CardOptions) -> Result<Self> {
        let object = images.object_size().unwrap_or_default();
        require!(
            images.object_size().is_some(),
            "training needs the object of each frame: put `objects` beside `speckles`, or pass --objects"
        );
        let frame = images.frame_size();
        let mut card = match parent {
            Some(parent) => Self { frame, object, ..parent.card().clone() },
            None => {
                let usual = if options.side > Some(MAX_REFINED_SIDE) { "small" } else { REFINED };
                Self::new(options.preset.as_deref().unwrap_or(usual), frame, object)?
            }
        };
        card.crop = options.crop.or(card.crop);
        if let Some(widths) = options.widths {
            let shrink = 1 << widths.len().saturating_sub(1).min(8);
            let side = if card.refines() {
                card.network.side.next_multiple_of(shrink).max(2 * shrink)
            } else {
                card.network.side
            };
            card.network = UNet { side, widths };
        }
        card.network.side = options.side.unwrap_or(card.network.side);
        card.origin = Origin {
            simulated: images.are_simulated() && parent.is_none_or(|parent| parent.card().origin.simulated),
            medium: options.medium,
            command: options.command,
            parent: parent.map(|parent| parent.id().to_owned()),
            ..Origin::default()
        };
        Ok(card.with_linear(images.count()))
    }

    /// The preset's way to train on so many pairs.
    pub fn settings_for(&self, pairs: usize, threads: usize, storage: Storage) -> Settings {
        let mut settings = self.settings(threads, storage);
        if settings.schedule == Schedule::Cosine {
            let presentations = if self.refines() { REFINING_PRESENTATIONS } else { USUAL_PRESENTATIONS };
            settings.epochs = (presentations / pairs.max(1) as u64).clamp(settings.epochs, MOST_USUAL_EPOCHS);
        }
        settings
    }

    /// The preset's way to train.
    pub fn settings(&self, threads: usize, storage: Storage) -> Settings {
        let (epochs, batch, group, learning_rate, schedule, weight_decay) = match &*self.preset {
            "paper" => (50, 8, 4, 2e-4, Schedule::Plateau, 0.0),
            REFINED => (10, 16, 8, 6e-3, Schedule::Cosine, 0.1),
            _ => (10, 32, 16, 4e-3, Schedule::Cosine, 0.3),
        };
        let plain = Settings::plain(threads, storage);
        Settings { epochs, batch, group, learning_rate, schedule, weight_decay, ..plain }
    }

    /// The size of a reconstruction: the objects', unless that is finer than both the paper's and the network's.
    pub fn image(&self) -> [usize; 2] {
        let longer = self.object[0].max(self.object[1]).max(1);
        let kept = longer.min(self.network.side.max(PAPER_SIDE));
        self.object.map(|side| ((side * kept + longer / 2) / longer).max(1))
    }

    pub fn check(&self) -> Result<()> {
        self.describe().map(drop)
    }
}

fn estimate_side(object: [usize; 2]) -> usize {
    Some(object[0].max(object[1]).max(1)).filter(|&side| side <= MAX_OWN_SIDE).unwrap_or(USUAL_SIDE)
}

impl Description for Card {
    const KIND: Kind = Kind::Speckle;

    fn describe(&self) -> Result<Graph> {
        for (name, [height, width]) in [("frames", self.frame), ("objects", self.object)] {
            require!(
                height.min(width) > 0 && height.max(width) <= MAX_SIDE,
                "the {name} must have 1 to {MAX_SIDE} pixels a side, not {width}x{height}"
            );
        }
        let [height, width] = self.frame;
        if let Some(crop) = self.crop {
            require!(
                (1..=height.min(width)).contains(&crop),
                "a crop of {crop} does not fit frames of {width}x{height}"
            );
        }
        let mut graph = self.network.graph()?;
        let side = self.network.side;
        require!(
            !self.refines() || side <= MAX_REFINED_SIDE,
            "`{REFINED}` takes a side of up to {MAX_REFINED_SIDE}, not {side}; lower it, or use --preset small"
        );
        if let Some(linear) = self.linear {
            require!(
                linear.is_valid() && (!self.refines() || linear.side == side),
                "the linear inverse has wrong sizes"
            );
            linear.add_to(&mut graph.layout);
        }
        Ok(graph)
    }

    fn takes_the_samples_of(&self, other: &Self) -> bool {
        (&self.network, self.refines(), self.frame, self.crop, self.object)
            == (&other.network, other.refines(), other.frame, other.crop, other.object)
    }
}

//! What the weights file of a speckle model says about itself, and the presets.

use goldeye_model::net::{Graph, UNet};
use goldeye_model::weights::{Description, Kind};
use goldeye_model::{ModelOf, Origin, Result, require};
use goldeye_train::data::Storage;
use goldeye_train::{Schedule, Settings};
use serde::{Deserialize, Serialize};

use crate::images::Images;

/// The names that `Card::new` knows.
pub const PRESETS: [&str; 2] = ["small", "paper"];
const PAPER_SIDE: usize = 256;
const MAX_SIDE: usize = 8192;
/// A small set gets more epochs, so that the network sees about this many pairs in all.
const USUAL_PRESENTATIONS: u64 = 50_000;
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
        require!(PRESETS.contains(&preset), "there is no preset `{preset}`; choose {}", PRESETS.join(" or "));
        let network = match preset {
            "paper" => UNet { side: PAPER_SIDE, widths: vec![16, 32, 64, 128, 256] },
            _ => UNet { side: 32, widths: vec![16, 32, 64, 128] },
        };
        Ok(Self { preset: preset.into(), network, frame, crop: None, object, origin: Origin::default() })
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
            None => Self::new(options.preset.as_deref().unwrap_or(PRESETS[0]), frame, object)?,
        };
        card.crop = options.crop.or(card.crop);
        card.network.side = options.side.unwrap_or(card.network.side);
        card.network.widths = options.widths.unwrap_or(card.network.widths);
        card.origin = Origin {
            simulated: images.are_simulated() && parent.is_none_or(|parent| parent.card().origin.simulated),
            medium: options.medium,
            command: options.command,
            parent: parent.map(|parent| parent.id().to_owned()),
            ..Origin::default()
        };
        Ok(card)
    }

    /// The preset's way to train on so many pairs.
    pub fn settings_for(&self, pairs: usize, threads: usize, storage: Storage) -> Settings {
        let mut settings = self.settings(threads, storage);
        if settings.schedule == Schedule::Cosine {
            settings.epochs =
                (USUAL_PRESENTATIONS / pairs.max(1) as u64).clamp(settings.epochs, MOST_USUAL_EPOCHS);
        }
        settings
    }

    /// The preset's way to train.
    pub fn settings(&self, threads: usize, storage: Storage) -> Settings {
        let (epochs, batch, group, learning_rate, schedule, weight_decay) = match &*self.preset {
            "paper" => (50, 8, 4, 2e-4, Schedule::Plateau, 0.0),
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
        self.network.graph()
    }

    fn takes_the_samples_of(&self, other: &Self) -> bool {
        (&self.network, self.frame, self.crop, self.object)
            == (&other.network, other.frame, other.crop, other.object)
    }
}

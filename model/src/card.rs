//! What a weights file says about itself.

use std::collections::BTreeMap;

use goldeye_events::{Downsampling, Recipe};
use goldeye_numerics::TileFormat;
use serde::{Deserialize, Serialize};

use crate::error::{ModelError, Result, require};
use crate::front_end::Tuning;
use crate::front_end::bench::{Light, MeasuredBench, check_light};
use crate::net::{FrontEndKind, Graph, Network};
use crate::trust::{Optics, TrustRecord};

/// The longest sample that training takes. Inference steps for as long as a segment lasts.
pub const MAX_STEPS: u32 = 1000;

/// Where a model came from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Origin {
    /// Whether it has seen only simulated data.
    pub simulated: bool,
    /// The virtual bench's geometry, if it was trained on one.
    pub bench: Option<String>,
    pub camera: Option<String>,
    pub biases: BTreeMap<String, i32>,
    pub medium: Option<String>,
    /// The command that trained it, with folders left out of file names.
    pub command: String,
    /// The id of the model that it was fine-tuned from.
    pub parent: Option<String>,
}

/// When the network's state is cleared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ResetRule {
    #[default]
    OpeningEdge,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Card {
    pub network: Network,
    /// `pursuit` needs one. Without it, a `paper` network judges presence by the amount of light, and drift not at all.
    pub front_end: Option<Tuning>,
    /// What training measured, if all of its samples came from one bench.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bench: Option<MeasuredBench>,
    /// The light under which the decoder has learnt its targets. The front end shows it those of a measured bench so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decoder_light: Option<Light>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trust: Option<TrustRecord>,
    pub recipe: Recipe,
    pub reset: ResetRule,
    /// The steps in a training sample.
    pub steps: u32,
    /// Multiplies the counts, so that the integrated image peaks near 1.
    pub input_scale: f32,
    /// A target is present while the mean absolute value of the integrated image exceeds this.
    pub presence_contrast: f32,
    #[serde(default, skip_serializing_if = "TileFormat::is_usual")]
    pub tile: TileFormat,
    /// The tile's width as a share of the region's.
    pub tile_span: f32,
    pub origin: Origin,
}

impl Card {
    /// Training sets the input scale and the presence contrast from its data.
    pub fn new(network: Network, recipe: Recipe, steps: u32, tile_span: f32, origin: Origin) -> Self {
        Self {
            front_end: Some(Tuning::new(network.tracks)),
            bench: None,
            decoder_light: None,
            trust: None,
            network,
            recipe,
            reset: ResetRule::OpeningEdge,
            steps,
            input_scale: 1.0,
            presence_contrast: 0.0,
            tile: TileFormat::default(),
            tile_span,
            origin,
        }
    }

    /// The number of counts in one bin.
    pub fn bin_len(&self) -> usize {
        2 * usize::from(self.recipe.grid.width) * usize::from(self.recipe.grid.height)
    }

    /// A cell's count when the light at all of its pixels changes by one threshold.
    pub fn counts_per_threshold(&self) -> f32 {
        let pixels = self.recipe.region.size().area() as f32 / self.recipe.grid.area() as f32;
        match self.recipe.downsampling {
            Downsampling::Pool => pixels,
            Downsampling::InsectEye { threshold } => pixels / threshold as f32,
        }
    }

    /// That count, scaled as the front end takes it.
    pub fn unit(&self) -> f32 {
        self.input_scale * self.counts_per_threshold()
    }

    /// The bench that the front end corrects by, and the decoder's light.
    pub fn used_bench(&self) -> Option<(&MeasuredBench, &Light)> {
        self.bench.as_ref().filter(|bench| bench.is_used).zip(self.decoder_light.as_ref())
    }

    /// None unless training has found a model of the light that explains the bench.
    pub fn optics(&self) -> Option<&Optics> {
        Some(&self.trust.as_ref()?.comparison.as_ref()?.optics)
    }

    pub fn check(&self) -> Result<()> {
        self.graph().map(drop)
    }

    /// Checks every setting, and describes the network.
    pub fn graph(&self) -> Result<Graph> {
        self.recipe.validate().map_err(|error| ModelError::Settings(error.to_string()))?;
        require!(
            (1..=MAX_STEPS).contains(&self.steps),
            "steps must be from 1 to {MAX_STEPS}, not {}",
            self.steps
        );
        require!(
            (1e-9..=1e3).contains(&self.input_scale),
            "the input scale {} is out of range",
            self.input_scale
        );
        require!(self.presence_contrast.is_finite(), "the presence contrast is not finite");
        require!(
            (0.001..=16.0).contains(&self.tile_span),
            "the tile must span 0.001 to 16 regions, not {}",
            self.tile_span
        );
        self.tile.check().map_err(|error| ModelError::Settings(error.to_string()))?;
        self.front_end.iter().try_for_each(Tuning::check)?;
        self.bench.iter().try_for_each(|bench| bench.check(self.network.tracks))?;
        self.decoder_light.iter().try_for_each(check_light)?;
        self.trust.iter().try_for_each(TrustRecord::check)?;
        let front_end = match (self.front_end, self.used_bench()) {
            (None, _) => FrontEndKind::None,
            (_, None) => FrontEndKind::Plain,
            _ => FrontEndKind::Measured,
        };
        Graph::new(&self.network, front_end, self.recipe.grid, self.tile)
    }
}

//! What a user says of a recipe. Each field that is left out keeps the value of a base recipe.

use std::path::PathBuf;

use goldeye_events::{
    AntiFlicker, Contrast, Downsampling, Edge, Recipe, RecipeError, Region, Segments, Size, TriggerRule,
};
use goldeye_model::Card;

use crate::error::{Result, require};
use crate::hot_pixel_mask::HotPixelMask;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RecipeChanges {
    pub region: Option<Region>,
    pub grid: Option<Size>,
    pub bin_us: Option<u32>,
    pub delay_us: Option<u32>,
    /// A [`HotPixelMask`] file.
    pub hot_pixels: Option<PathBuf>,
    pub activity_us: Option<u32>,
    pub contrast: Option<Contrast>,
    pub anti_flicker: Option<AntiFlicker>,
    pub downsampling: Option<Downsampling>,
    pub trigger: TriggerChanges,
}

/// How the bench's trigger is wired.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TriggerChanges {
    pub channel: Option<u8>,
    pub edge: Option<Edge>,
    pub min_pulse_us: Option<u32>,
    pub segments: Option<Segments>,
}

impl RecipeChanges {
    /// Changes `base`, and checks the result.
    pub fn apply(&self, base: Recipe) -> Result<Recipe> {
        let mut recipe = base;
        recipe.set_region(self.region.unwrap_or(recipe.region));
        recipe.grid = self.grid.unwrap_or(recipe.grid);
        recipe.bin_us = self.bin_us.unwrap_or(recipe.bin_us);
        recipe.delay_us = self.delay_us.unwrap_or(recipe.delay_us);
        let filters = &mut recipe.filters;
        if let Some(path) = &self.hot_pixels {
            let mask = HotPixelMask::read(path)?;
            require!(
                Mismatch,
                mask.sensor == recipe.sensor,
                "{} is for a {} sensor, not a {} one; run `goldeye hot-pixels` on this camera",
                path.display(),
                mask.sensor,
                recipe.sensor
            );
            filters.hot_pixels = mask.pixels.iter().map(|pixel| [pixel.x, pixel.y]).collect();
        }
        filters.activity_us = self.activity_us.or(filters.activity_us);
        filters.contrast = self.contrast.or(filters.contrast);
        filters.anti_flicker = self.anti_flicker.or(filters.anti_flicker);
        recipe.downsampling = self.downsampling.unwrap_or(recipe.downsampling);
        recipe.trigger = self.trigger.apply(recipe.trigger);
        recipe.validate()?;
        Ok(recipe)
    }
}

impl TriggerChanges {
    /// A model's recipe on a bench whose trigger is wired like this.
    pub fn recipe_of(&self, card: &Card) -> Result<Recipe, RecipeError> {
        let recipe = Recipe { trigger: self.apply(card.recipe.trigger), ..card.recipe.clone() };
        recipe.validate().map(|()| recipe)
    }

    pub fn apply(&self, base: TriggerRule) -> TriggerRule {
        TriggerRule {
            channel: self.channel.or(base.channel),
            edge: self.edge.unwrap_or(base.edge),
            min_pulse_us: self.min_pulse_us.unwrap_or(base.min_pulse_us),
            segments: self.segments.unwrap_or(base.segments),
        }
    }
}

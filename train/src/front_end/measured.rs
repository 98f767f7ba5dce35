//! Makes the front end that corrects by a measured bench.

use goldeye_model::Card;
use goldeye_model::front_end::bench::{Lens, Light, MeasuredBench, Renderer};
use goldeye_model::front_end::{Linear, Offset, Sighting, Tuning};

use super::candidate::{Candidate, Sight};
use super::synthesis::window_errors;
use crate::bench::{Measurement, Noise, TilePrior, Window, fit_inverse, measure_windows};
use crate::error::Result;
use crate::monitor::Monitor;
use crate::split::Split;

/// The most samples that the prior of the tiles is taken from, and the light and the noise of a window.
const PRIOR_SAMPLES: usize = 2000;
const WINDOW_SAMPLES: usize = 600;
/// A target is present down to this share of the faintest that was recorded, but to no less than this share of the
/// contrast that an unmeasured bench would ask for.
const PRESENCE_SHARE: f32 = 0.5;
const LEAST_PRESENCE: f32 = 0.25;

/// Registration brings a moving tile to the middle. A still one stays where it was measured to be.
pub(super) fn place_in_blob(bench: &MeasuredBench, moves: bool) -> Offset {
    if moves { Offset::default() } else { bench.labels.shift }
}

impl<'a> Candidate<'a> {
    /// If the data's card has the light that the decoder was trained with, all after the linear estimate stays as it
    /// is. Otherwise the decoder is shown this bench in an even beam, and its projections are fitted to that.
    pub fn measured(
        data: Split<'a>,
        weights: &[f32],
        measurement: &Measurement,
        keeps_basis: bool,
        monitor: &mut dyn Monitor,
    ) -> Result<Self> {
        let Measurement { bench, pattern, priors, noise, faintest } = measurement;
        let upright = Lens::straight(Linear::IDENTITY * bench.light.lens.linear.scale());
        let decoder_light =
            data.card.decoder_light.clone().unwrap_or(Light { lens: upright, ..bench.light.evened() });
        let mut tuning = Tuning { fixed_pattern: *priors, ..Tuning::new(data.graph.tracks) };
        let mut presence_contrast = data.card.presence_contrast;
        if data.graph.tracks {
            // A thin target at the rim of a beam is far fainter than a usual one. What counts as dark stays as it was.
            let share = (PRESENCE_SHARE * faintest / presence_contrast.max(f32::MIN_POSITIVE))
                .clamp(LEAST_PRESENCE, 1.0);
            presence_contrast *= share;
            tuning.verdict.dark /= share;
        }
        let card = Card {
            front_end: Some(tuning),
            presence_contrast,
            bench: Some(MeasuredBench { is_used: true, ..bench.clone() }),
            decoder_light: Some(decoder_light.clone()),
            ..data.card.clone()
        };
        let mut candidate = Self::new(data, card, weights)?;
        let layout = candidate.layout.clone();
        let slots = layout.bench.as_ref().expect("the card has a bench");
        candidate.weights[layout.fixed_pattern.clone()]
            .copy_from_slice(&[&pattern.gain[..], &pattern.mismatch].concat());
        candidate.weights[slots.offsets.clone()].copy_from_slice(&pattern.offset);

        let tiles = (0..data.split.min(PRIOR_SAMPLES)).map(|index| data.samples.tile(index));
        let prior = TilePrior::new(&tiles.collect::<Result<Vec<_>>>()?);
        let light = bench.light.of_blob(data.graph.tracks);
        let place = place_in_blob(bench, data.graph.tracks);
        let images = if data.graph.tracks { data.card.steps as f32 } else { 1.0 };
        fit_inverse(
            &light,
            place,
            layout.window,
            &prior,
            Noise::White(2.0 * noise / images.sqrt()),
            slots,
            &mut candidate.weights,
        );
        let is_fresh = data.card.decoder_light.is_none();
        if is_fresh {
            let renderer = Renderer::new(&decoder_light, layout.grid, data.card.tile.size);
            let mean_tile = candidate.weights[slots.mean_tile.clone()].to_vec();
            let template = &mut candidate.weights[layout.reference.template.clone()];
            renderer.level(&mut renderer.canvas(), &mean_tile, Offset::default(), template);
            candidate.weights[layout.reference.centring.clone()].fill(0.0);
        }
        let errors = window_errors(&light, place, layout.window, candidate.own_windows(monitor)?);
        let errors: Vec<Vec<f32>> = errors.into_iter().map(|error| error.window).collect();
        if !errors.is_empty() {
            fit_inverse(
                &light,
                place,
                layout.window,
                &prior,
                Noise::Seen(&errors),
                slots,
                &mut candidate.weights,
            );
        }
        if is_fresh {
            candidate.fit_projections(keeps_basis, monitor)?;
        }
        Ok(candidate)
    }

    /// Each sample's last window, with where its tile lies in that.
    pub fn own_windows(&self, monitor: &mut dyn Monitor) -> Result<Vec<Window>> {
        let count = WINDOW_SAMPLES.min(self.data().split);
        self.last_steps(count, monitor, |Sight { front_end, tile, mean_error, .. }| {
            let mut sighting = Sighting::of_darkness(self.layout.window);
            front_end.keep(&mut sighting);
            Window { sighting, tile: tile.to_vec(), offset: mean_error }
        })
    }

    /// Measures the light of the windows that the decoder is shown, so that a later fine-tuning can show it others so.
    pub fn fit_decoder_light(&mut self, monitor: &mut dyn Monitor) -> Result<()> {
        let windows = self.own_windows(monitor)?;
        let measured = measure_windows(&self.card, &self.layout, &windows, monitor)?;
        self.card.decoder_light = measured.filter(|(_, misfit)| !misfit.is_poor()).map(|(light, _)| light);
        Ok(())
    }
}

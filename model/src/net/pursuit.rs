//! `pursuit`: a tracker and a decoder of dense spiking layers, behind the fixed stages in `crate::eye`.

use serde::{Deserialize, Serialize};

use super::{Activation, Blueprint, Builder, Feed, Module, Options, Role, Shape, Whitening, check_widths};
use crate::error::{Result, require};
use crate::score::TILE;

const GRID_SIDES: std::ops::RangeInclusive<usize> = 4..=64;
const MAX_DEPTH: usize = 8;
const IMAGE_RETENTION: f32 = 0.85;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pursuit {
    /// The widths of the tracker's layers.
    pub tracker: Vec<usize>,
    /// How many principal components of the followed image the decoder takes.
    pub components: usize,
    /// The widths of the decoder's layers.
    pub decoder: Vec<usize>,
}

impl Default for Pursuit {
    fn default() -> Self {
        Self { tracker: vec![768], components: 96, decoder: vec![512, 512] }
    }
}

impl Pursuit {
    pub(super) fn build(&self, blueprint: &mut Blueprint, activation: Activation) -> Result<()> {
        let Blueprint { input, layout, modules, tracks, whitening } = blueprint;
        let depths = [self.tracker.len(), self.decoder.len()];
        require!(
            depths.iter().all(|depth| (1..=MAX_DEPTH).contains(depth)),
            "a module has 1 to {MAX_DEPTH} layers"
        );
        check_widths(&[&self.tracker[..], &self.decoder, &[self.components]].concat())?;
        require!(
            GRID_SIDES.contains(&input.width) && GRID_SIDES.contains(&input.height),
            "pursuit takes a grid of {} to {} cells a side, not {}x{}",
            GRID_SIDES.start(),
            GRID_SIDES.end(),
            input.width,
            input.height
        );
        let image = Shape { channels: 1, ..*input };
        // The rim of a followed image lies mostly outside the region, so it is left out.
        let inner = |side: usize| if *tracks { side - 2 * (side / 8) } else { side };
        let window = Shape { height: inner(image.height), width: inner(image.width), channels: 1 };
        let components = self.components.min(window.len());
        let mean = layout.add("whitening.mean".into(), vec![window.len()], Role::Fitted);
        let basis = layout.add("whitening.basis".into(), vec![window.len(), components], Role::Fitted);
        *whitening = Some(Whitening { window, components, mean, basis });
        if *tracks {
            let builder = Builder::new(layout, "tracker", Shape::flat(image.pooled().len()), activation);
            // No norm: taking away a group's mean would take away its mean position.
            modules.push(stack(builder, &self.tracker, false, 2, 0.0));
        }
        let builder = Builder::new(layout, "decoder", Shape::flat(components), activation);
        modules.push(stack(builder, &self.decoder, true, TILE * TILE, IMAGE_RETENTION));
        Ok(())
    }
}

fn stack(mut builder: Builder, widths: &[usize], normalised: bool, outputs: usize, retention: f32) -> Module {
    let mut feed = Feed::Input;
    for (index, &width) in widths.iter().enumerate() {
        let options = Options { normalised, ..Options::default() };
        feed = Feed::Same(builder.layer(&format!("dense{index}"), &[feed], width, options));
    }
    let output = builder.layer("out", &[feed], outputs, Options { readout: true, ..Options::default() });
    builder.finish(output, retention)
}

//! `pursuit`: a tracker and a decoder of dense spiking layers, behind the fixed stages in `crate::eye`.

use goldeye_numerics::score::TILE;
use serde::{Deserialize, Serialize};

use super::{
    Activation, Brief, Builder, Graph, LayerInput, Module, Network, Optics, Options, Shape, check_widths,
};
use crate::error::{Result, require};

const GRID_SIDES: std::ops::RangeInclusive<usize> = 4..=64;
const MAX_DEPTH: usize = 8;
/// Of the output membranes. An eye that watches leaves less noise to average away.
const IMAGE_DECAY: f32 = 0.85;
const WATCHED_DECAY: f32 = 0.7;
/// A rate takes a few steps to count.
const RATE_DECAY: f32 = 0.8;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pursuit {
    /// The widths of the tracker's layers.
    pub tracker: Vec<usize>,
    /// How many principal components of the followed image the decoder takes.
    pub components: usize,
    /// The widths of the decoder's layers.
    pub decoder: Vec<usize>,
    /// Whether the decoder's neurons have no leak, and count. In files of formats 1 and 2 they are LIF.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub counts: bool,
}

impl Default for Pursuit {
    fn default() -> Self {
        Self { tracker: vec![192], components: 48, decoder: vec![512; 3], counts: true }
    }
}

impl Pursuit {
    pub(super) fn build(&self, graph: &mut Graph, activation: Activation, network: &Network) -> Result<()> {
        let Graph { input, layout, modules, tracks, optics } = graph;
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
        let brief = Brief { shrink: 1, components: self.components, feeds: true };
        let Optics { grid, components, .. } = *optics.insert(Optics::new(*input, brief, network, layout));
        if *tracks {
            let builder = Builder::new(layout, "tracker", Shape::flat(grid.pooled().len()), activation);
            // No norm: taking away a group's mean would take away its mean position.
            modules.push(stack(builder, &self.tracker, false, 2, 0.0));
        }
        let (activation, decay) = match activation {
            Activation::Lif if self.counts => (Activation::IntegrateAndFire, RATE_DECAY),
            _ => (activation, if network.watches { WATCHED_DECAY } else { IMAGE_DECAY }),
        };
        let builder = Builder::new(layout, "decoder", Shape::flat(components), activation);
        modules.push(stack(builder, &self.decoder, true, TILE * TILE, decay));
        Ok(())
    }
}

fn stack(mut builder: Builder, widths: &[usize], normalised: bool, outputs: usize, decay: f32) -> Module {
    let mut input = LayerInput::Module;
    for (index, &width) in widths.iter().enumerate() {
        let options = Options { normalised, ..Options::default() };
        input = LayerInput::Same(builder.layer(&format!("dense{index}"), &[input], width, options));
    }
    let output = builder.layer("out", &[input], outputs, Options { readout: true, ..Options::default() });
    builder.finish(output, decay)
}

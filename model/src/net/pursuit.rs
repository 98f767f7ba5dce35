//! `pursuit`: a tracker and a decoder of dense spiking layers, behind the classical estimator in `crate::front_end`.

use serde::{Deserialize, Serialize};

use super::{
    Activation, Builder, FrontEndLayout, Graph, LayerInput, Module, Options, Shape, Use, check_widths,
};
use crate::error::{Result, require};

const GRID_SIDES: std::ops::RangeInclusive<usize> = 4..=64;
const MAX_DEPTH: usize = 8;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pursuit {
    /// The widths of the tracker's layers.
    pub tracker: Vec<usize>,
    /// How many principal components of the stabilised image the decoder takes.
    pub components: usize,
    /// The widths of the decoder's layers.
    pub decoder: Vec<usize>,
    /// What the image's membranes keep in a step. A neuron's rate takes a few steps to count.
    pub image_decay: f32,
}

impl Default for Pursuit {
    fn default() -> Self {
        Self { tracker: vec![192], components: 48, decoder: vec![512; 3], image_decay: 0.8 }
    }
}

impl Pursuit {
    pub(super) fn build(&self, graph: &mut Graph, activation: Activation) -> Result<()> {
        let Graph { input, layout, modules, tracks, tile, front_end } = graph;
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
        require!((0.0..1.0).contains(&self.image_decay), "the image's decay must be from 0 to under 1");
        let feeding = Use::Feeding { components: self.components };
        let FrontEndLayout { grid, components, .. } =
            *front_end.insert(FrontEndLayout::new(*input, feeding, *tracks, layout));
        if *tracks {
            let builder = Builder::new(layout, "tracker", Shape::flat(grid.pooled().len()), activation);
            // No norm: taking away a group's mean would take away its mean position.
            modules.push(stack(builder, &self.tracker, false, 2, 0.0));
        }
        let activation =
            if activation == Activation::Lif { Activation::IntegrateAndFire } else { activation };
        let builder = Builder::new(layout, "decoder", Shape::flat(components), activation);
        modules.push(stack(builder, &self.decoder, true, tile.pixels(), self.image_decay));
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

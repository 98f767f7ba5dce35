//! The network of Zhang and Nurmikko, arXiv:2501.03874, equations 1 to 6.

use serde::{Deserialize, Serialize};

use super::{Activation, Builder, Graph, LayerInput, Layout, Module, Options, Shape, check_widths};
use crate::error::{Result, require};

const GRID_SIDES: std::ops::RangeInclusive<usize> = 4..=256;

/// The widths of the layers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Paper {
    /// The tracking module: four convolutions, then two dense layers.
    pub tracker: [usize; 6],
    /// The reconstruction module: three levels and the bridge.
    pub coarse: [usize; 4],
    /// The refinement module, likewise.
    pub refine: [usize; 4],
}

impl Default for Paper {
    fn default() -> Self {
        Self { tracker: [32, 64, 128, 128, 416, 64], coarse: [32, 64, 128, 256], refine: [64; 4] }
    }
}

impl Paper {
    pub(super) fn small() -> Self {
        let Self { tracker, coarse, refine } = Self::default();
        let quarter = |width| width / 4;
        Self { tracker: tracker.map(quarter), coarse: coarse.map(quarter), refine: refine.map(quarter) }
    }

    pub(super) fn build(&self, graph: &mut Graph, activation: Activation) -> Result<()> {
        let tile_cells = graph.tile_cells();
        let Graph { input, layout, modules, .. } = graph;
        check_widths(&[&self.tracker[..], &self.coarse, &self.refine].concat())?;
        require!(
            GRID_SIDES.contains(&input.width) && GRID_SIDES.contains(&input.height),
            "this network takes a grid of {} to {} cells a side, not {}x{}",
            GRID_SIDES.start(),
            GRID_SIDES.end(),
            input.width,
            input.height
        );
        if graph.tracks {
            modules.push(self.tracker(layout, *input, activation));
        }
        modules.push(u_net(Builder::new(layout, "coarse", *input, activation), self.coarse, true));
        let coarse_image = Shape { channels: 1, ..*input };
        let mut refine = u_net(Builder::new(layout, "refine", coarse_image, activation), self.refine, false);
        refine.need_only(tile_cells);
        modules.push(refine);
        Ok(())
    }

    fn tracker(&self, layout: &mut Layout, input: Shape, activation: Activation) -> Module {
        let mut builder = Builder::new(layout, "tracker", input, activation);
        let mut input = LayerInput::Module;
        for (index, &width) in self.tracker[..4].iter().enumerate() {
            input =
                LayerInput::Pooled(builder.layer(&format!("conv{index}"), &[input], width, Options::BLOCK));
        }
        for (index, &width) in self.tracker[4..].iter().enumerate() {
            input = LayerInput::Same(builder.layer(
                &format!("dense{index}"),
                &[input],
                width,
                Options::default(),
            ));
        }
        let output = builder.layer("out", &[input], 2, Options { readout: true, ..Options::default() });
        builder.finish(output, 0.0)
    }
}

/// The paper filters each block's output. The filter is linear, so here it sits on the current after the next
/// convolution, which then sees only binary spikes.
fn double(builder: &mut Builder, name: &str, inputs: &[LayerInput], width: usize, residual: bool) -> usize {
    let first =
        builder.layer(&format!("{name}a"), inputs, width, Options { filtered: true, ..Options::BLOCK });
    builder.layer(
        &format!("{name}b"),
        &[LayerInput::Same(first)],
        width,
        Options { residual: residual.then_some(first), ..Options::BLOCK },
    )
}

fn u_net(mut builder: Builder, widths: [usize; 4], supervise_depths: bool) -> Module {
    let mut skips: Vec<usize> = Vec::new();
    for (level, width) in widths.into_iter().enumerate() {
        let input = skips.last().map_or(LayerInput::Module, |&above| LayerInput::Pooled(above));
        skips.push(double(&mut builder, &format!("down{level}"), &[input], width, true));
    }
    // The bridge, then each decoder.
    let mut stages = vec![skips[3]];
    for level in (0..3).rev() {
        let inputs = [LayerInput::Doubled(stages[2 - level]), LayerInput::Same(skips[level])];
        stages.push(double(&mut builder, &format!("up{level}"), &inputs, widths[level], false));
    }
    let readout = Options { convolves: true, readout: true, ..Options::default() };
    let output = builder.layer("out", &[LayerInput::Same(stages[3])], 1, readout);
    if supervise_depths {
        for (index, &stage) in stages[..3].iter().enumerate() {
            builder.layer(&format!("side{}", 3 - index), &[LayerInput::Same(stage)], 1, readout);
        }
    }
    builder.finish(output, 1.0)
}

//! The U-Net that turns a frame of speckle into an image. It has no spikes and no memory.

use serde::{Deserialize, Serialize};

use super::{Activation, Builder, Graph, Kernel, LayerInput, Options, Shape, check_widths};
use crate::error::{Result, require};

const MAX_SIDE: usize = 1024;
const LEVELS: std::ops::RangeInclusive<usize> = 2..=8;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UNet {
    /// Of the square that it takes and gives, in pixels.
    pub side: usize,
    /// Of each level from the finest on. The last is the bridge.
    pub widths: Vec<usize>,
}

impl UNet {
    /// Each level has two convolutions on the way down and two on the way up. The readout gives logits.
    pub fn graph(&self) -> Result<Graph> {
        let Self { side, ref widths } = *self;
        let levels = widths.len();
        require!(
            LEVELS.contains(&levels),
            "a U-Net has {} to {} widths, not {levels}",
            LEVELS.start(),
            LEVELS.end()
        );
        check_widths(widths)?;
        let shrink = 1 << (levels - 1);
        require!(
            (2 * shrink..=MAX_SIDE).contains(&side) && side.is_multiple_of(shrink),
            "with {levels} widths the side must be a multiple of {shrink} from {} to {MAX_SIDE}, not {side}",
            2 * shrink
        );
        let input = Shape { height: side, width: side, channels: 1 };
        let mut graph = Graph::empty(input, false);
        let mut builder = Builder::new(&mut graph.layout, "unet", input, Activation::Relu);
        let mut skips: Vec<usize> = vec![];
        for (level, &width) in widths.iter().enumerate() {
            let input = skips.last().map_or(LayerInput::Module, |&above| LayerInput::Pooled(above));
            skips.push(pair(&mut builder, &format!("down{level}"), &[input], width));
        }
        let mut below = skips[levels - 1];
        let bare = Options { convolves: true, ..Options::default() };
        for (level, &width) in widths[..levels - 1].iter().enumerate().rev() {
            let spreading = Options { kernel: Kernel::Spread, ..bare };
            let spread =
                builder.layer(&format!("spread{level}"), &[LayerInput::Same(below)], width, spreading);
            below = pair(
                &mut builder,
                &format!("up{level}"),
                &[spread, skips[level]].map(LayerInput::Same),
                width,
            );
        }
        let readout = Options { kernel: Kernel::Point, readout: true, ..bare };
        let output = builder.layer("out", &[LayerInput::Same(below)], 1, readout);
        graph.modules.push(builder.finish(output, 0.0));
        graph.within_limits()
    }
}

fn pair(builder: &mut Builder, name: &str, inputs: &[LayerInput], width: usize) -> usize {
    let first = builder.layer(&format!("{name}a"), inputs, width, Options::BLOCK);
    builder.layer(&format!("{name}b"), &[LayerInput::Same(first)], width, Options::BLOCK)
}

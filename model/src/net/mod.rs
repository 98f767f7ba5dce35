//! The networks: their settings, and the description that is built from them.

mod front_end;
mod layer;
mod layout;
mod membrane;

mod paper;
mod pursuit;
mod u_net;
mod window;

use goldeye_events::Size;
use serde::{Deserialize, Serialize};

use self::front_end::Use;
pub use self::front_end::{
    AGES, BenchSlots, CHANGES, COURSE, DriftSlots, FrontEndLayout, MEASURES, ReferenceSlots, SQUARED_MEASURES,
};
pub use self::layer::*;
pub use self::layout::{Layout, Role, Slot, Tensor};
pub use self::membrane::Membrane;
pub use self::paper::Paper;
pub use self::pursuit::Pursuit;
pub use self::u_net::UNet;
pub use self::window::Window;
use crate::error::{Result, require};
use goldeye_numerics::{Separable, TileFormat};

/// The names that `Network::preset` knows.
pub const PRESETS: [&str; 3] = ["pursuit", "paper", "paper-small"];
/// Limits, which bound the memory that a weights file can ask for.
const MAX_WIDTH: usize = 4096;
const MAX_NEURONS: usize = 100_000_000;
pub const MAX_WEIGHTS: usize = 30_000_000;

/// A position is `0.5 + POSITION_UNIT * membrane`, which keeps the tracker's outputs near 1.
pub const POSITION_UNIT: f32 = 0.125;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Architecture {
    Pursuit(Pursuit),
    Paper(Paper),
}

/// Everything that fixes a network's shape, apart from the grid.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Network {
    pub architecture: Architecture,
    /// False in the non-spiking twin, which has ReLU in place of spiking neurons.
    pub spiking: bool,
    /// False if the labels had no positions: there is no tracker, and the target is taken to be central.
    pub tracks: bool,
}

impl Network {
    pub fn preset(name: &str) -> Result<Self> {
        require!(
            PRESETS.contains(&name),
            "there is no preset `{name}`; choose one of {}",
            PRESETS.join(", ")
        );
        let architecture = match name {
            "pursuit" => Architecture::Pursuit(Pursuit::default()),
            "paper" => Architecture::Paper(Paper::default()),
            _ => Architecture::Paper(Paper::small()),
        };
        Ok(Self { architecture, spiking: true, tracks: true })
    }

    /// The same for targets that stand still in the middle.
    pub fn for_still_targets(self) -> Self {
        Self { tracks: false, ..self }
    }

    /// The preset, or the family if the widths are no preset's.
    pub fn name(&self) -> &'static str {
        match &self.architecture {
            Architecture::Pursuit(_) => "pursuit",
            Architecture::Paper(paper) if *paper == Paper::small() => "paper-small",
            Architecture::Paper(_) => "paper",
        }
    }

    /// The side of the grid that suits the network, in cells.
    pub fn usual_grid(&self) -> u16 {
        if self.name() == "pursuit" { 32 } else { 64 }
    }

    /// Multiplies every layer's width.
    pub fn widen(&mut self, factor: f32) {
        let widths: Vec<&mut usize> = match &mut self.architecture {
            Architecture::Pursuit(Pursuit { tracker, decoder, .. }) => {
                tracker.iter_mut().chain(decoder).collect()
            }
            Architecture::Paper(Paper { tracker, coarse, refine }) => {
                tracker.iter_mut().chain(coarse).chain(refine).collect()
            }
        };
        for width in widths {
            *width = ((*width as f32 * factor).round() as usize).max(1);
        }
    }
}

fn check_widths(widths: &[usize]) -> Result<()> {
    let fit = widths.iter().all(|width| (1..=MAX_WIDTH).contains(width));
    require!(fit, "a layer's width must be from 1 to {MAX_WIDTH}, and {widths:?} were given");
    Ok(())
}

/// Which front end a network has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrontEndKind {
    None,
    Plain,
    /// One that corrects by a measured bench.
    Measured,
}

/// A network on a given grid.
#[derive(Clone, Debug)]
pub struct Graph {
    /// The counts of one bin.
    pub input: Shape,
    pub layout: Layout,
    /// The tracker if there is one, then the modules that make the image, each refining the one before.
    pub modules: Vec<Module>,
    pub tracks: bool,
    pub tile: TileFormat,
    pub front_end: Option<FrontEndLayout>,
}

impl Graph {
    pub fn new(network: &Network, front_end: FrontEndKind, grid: Size, tile: TileFormat) -> Result<Self> {
        let activation = if network.spiking { Activation::Lif } else { Activation::Relu };
        let input = Shape { height: grid.height.into(), width: grid.width.into(), channels: 2 };
        let mut graph = Self { tile, ..Self::empty(input, network.tracks) };
        match &network.architecture {
            Architecture::Pursuit(pursuit) => {
                require!(front_end != FrontEndKind::None, "`pursuit` needs a front end");
                pursuit.build(&mut graph, activation)?;
                if let (Some(layout), FrontEndKind::Measured) = (&mut graph.front_end, front_end) {
                    layout.add_bench(tile.size, &mut graph.layout);
                }
            }
            Architecture::Paper(paper) => {
                paper.build(&mut graph, activation)?;
                require!(front_end != FrontEndKind::Measured, "only `pursuit` corrects by a measured bench");
                graph.front_end = (front_end == FrontEndKind::Plain)
                    .then(|| FrontEndLayout::new(input, Use::Judging, network.tracks, &mut graph.layout));
            }
        }
        graph.within_limits()
    }

    fn empty(input: Shape, tracks: bool) -> Self {
        Self {
            input,
            layout: Layout::default(),
            modules: vec![],
            tracks,
            tile: TileFormat::default(),
            front_end: None,
        }
    }

    fn within_limits(self) -> Result<Self> {
        let neurons = self.modules.iter().map(Module::neurons).sum::<usize>();
        let weights = self.layout.len();
        require!(
            neurons <= MAX_NEURONS && weights <= MAX_WEIGHTS,
            "the network has {neurons} neurons and {weights} weights, and the limits are {MAX_NEURONS} and \
             {MAX_WEIGHTS}; use a smaller grid or narrower layers"
        );
        Ok(self)
    }

    /// Whether the modules take their input from the front end, as `pursuit`'s do.
    pub fn front_end_feeds(&self) -> bool {
        self.front_end.as_ref().is_some_and(|front_end| front_end.feeds)
    }

    pub fn reconstructors(&self) -> Slot {
        usize::from(self.tracks)..self.modules.len()
    }

    /// What inference uses, counted as PyTorch would: without running statistics.
    pub fn parameters(&self) -> usize {
        let of_layer = |layer: &Layer| {
            let weights: usize = layer.sources.iter().map(|source| source.weights.len()).sum();
            weights + layer.bias.len() + layer.norm.as_ref().map_or(0, |norm| norm.gain.len())
        };
        let fitted =
            self.front_end.as_ref().filter(|layout| layout.feeds).map_or(0, |layout| layout.slot.len());
        fitted + self.modules.iter().flat_map(Module::running).map(of_layer).sum::<usize>()
    }

    /// A U-Net draws the tile in the middle of its grid, one pixel to a cell if there is room.
    fn tile_cells(&self) -> Window {
        let [rows, columns] = [self.input.height, self.input.width].map(|side| {
            let span = side.min(self.tile.size);
            (side - span) / 2..(side + span) / 2
        });
        Window { rows, columns }
    }

    /// The map from a readout to the target's tile. A U-Net's deeper readouts are coarser than its grid.
    pub fn tile_view(&self, readout: &Layer) -> Separable {
        let tile = self.tile.size;
        if !readout.convolves {
            return Separable::interpolating([tile; 2], [tile; 2], |_, pixel| pixel as f32);
        }
        let grid = [self.input.height, self.input.width];
        let size = [readout.shape.height, readout.shape.width];
        let Window { rows, columns } = self.tile_cells();
        Separable::interpolating(size, [tile; 2], |axis, pixel| {
            let cells = [&rows, &columns][axis];
            let depth = grid[axis].div_ceil(size[axis]).next_power_of_two();
            let cell = cells.start as f32 + (pixel as f32 + 0.5) * cells.len() as f32 / tile as f32;
            cell / depth as f32 - 0.5
        })
    }
}

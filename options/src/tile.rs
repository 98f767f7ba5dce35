//! The options that say what targets are made of.

use goldeye_lab::targets::TileChanges;

#[derive(Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub struct TileArgs {
    /// The pixels a side of a target's tile, from 16 to 64 [default: as the model or the data has it; otherwise 28]
    #[arg(long, value_name = "N")]
    tile_size: Option<usize>,
    /// The grey levels of a target, from 2 to 256 [default: as the model or the data has them; otherwise 2]
    #[arg(long, value_name = "N")]
    grey_levels: Option<usize>,
}

impl TileArgs {
    pub fn changes(&self) -> TileChanges {
        TileChanges { size: self.tile_size, grey_levels: self.grey_levels }
    }
}

//! The images that a bench shows.

use std::path::Path;

use goldeye_io::note;
use goldeye_io::progress::Progress;
use goldeye_optics::{Conversion, Targets, TileFormat};

use crate::error::{Result, refuse, require};
use crate::recording::short_name;

/// How many targets the word `shapes` names.
const SHAPES: usize = 20_000;

/// What a user asks of the tile. What is left out is as the model or the data has it, or else as usual.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TileChanges {
    pub size: Option<usize>,
    pub grey_levels: Option<usize>,
}

impl TileChanges {
    /// `fixed` names whatever has a format already, such as "the model". They must all agree.
    pub fn format<'a>(self, fixed: impl IntoIterator<Item = (&'a str, TileFormat)>) -> Result<TileFormat> {
        let fixed: Vec<_> = fixed.into_iter().collect();
        let (first, base) = fixed.first().copied().unwrap_or_default();
        let format = TileFormat {
            size: self.size.unwrap_or(base.size),
            grey_levels: self.grey_levels.unwrap_or(base.grey_levels),
        };
        if let Err(error) = format.check() {
            refuse!(Options, "{error}");
        }
        require!(
            Mismatch,
            fixed.is_empty() || format == base,
            "the tile of {first} is {base}; leave out --tile-size and --grey-levels"
        );
        if let Some((other, own)) = fixed.iter().find(|(_, own)| *own != format) {
            refuse!(
                Mismatch,
                "the tile of {first} is {base}, and that of {other} is {own}; they must be alike"
            );
        }
        Ok(format)
    }
}

/// The targets at `path`, or else the demo digits. Unless there are files of those names, the word `demo` also names
/// them, and `shapes` or `shapes:SEED` generated ones. It says what it has scaled or thresholded.
pub fn load(path: Option<&Path>, format: TileFormat, progress: &dyn Progress) -> Result<Targets> {
    load_first(path, format, usize::MAX, progress)
}

/// The same for a caller that looks only at the first `count`. No more than those are generated.
pub fn load_first(
    path: Option<&Path>,
    format: TileFormat,
    count: usize,
    progress: &dyn Progress,
) -> Result<Targets> {
    let Some(path) = path else { return Ok(Targets::demo_as(format)) };
    let word = path.to_str().filter(|_| !path.exists()).unwrap_or_default();
    let targets = match word.split_once(':').unwrap_or((word, "0")) {
        ("demo", "0") => return Ok(Targets::demo_as(format)),
        ("shapes", seed) => match seed.parse() {
            Ok(seed) => Targets::shapes(format, seed, count.min(SHAPES)),
            Err(_) => refuse!(Options, "the seed of the shapes must be a whole number, as in shapes:7"),
        },
        _ => Targets::load_as(path, format)?,
    };
    let Conversion { scaled_from, is_thresholded } = targets.conversion();
    let name = short_name(path);
    if let Some(side) = scaled_from {
        note!(
            progress,
            "{name}: images of {side} pixels are scaled to a tile of {}; for a new stimulus, data set or model, \
             --tile-size sets that, from 16 to 64",
            format.size
        );
    }
    if is_thresholded {
        note!(
            progress,
            "{name}: greys are split into black and white; for a new stimulus, data set or model, --grey-levels 256 \
             keeps them"
        );
    }
    Ok(targets)
}

//! Targets: the tiles that a bench shows.

pub(crate) mod arrays;
pub(crate) mod pictures;
pub mod shapes;
mod target;
mod tiles;

use std::fs::File;
use std::io::{self, Read, Write};
use std::ops::Deref;
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use goldeye_numerics::mix_seeds;
pub use goldeye_numerics::{TILE, TileFormat};
use rayon::prelude::*;

pub use self::target::Target;
pub use self::tiles::Conversion;
use self::tiles::Tiling;

/// The most that a file may hold, after unpacking.
pub(crate) const MAX_BYTES: u64 = 1 << 31;
/// The most targets in a set.
pub(crate) const MAX_TARGETS: usize = 2_000_000;
/// The longest side of an image.
pub(crate) const MAX_SIDE: usize = 8192;

/// A set of targets that could not be read.
#[derive(Debug, thiserror::Error)]
#[error("cannot read targets from {}: {fault}", path.display())]
pub struct TargetError {
    path: PathBuf,
    fault: Fault,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("its gzip data is damaged ({0}); copy the file again")]
    Gzip(io::Error),
    #[error("it is not an IDX or .npy file; pass one of those, or a folder of pictures")]
    Foreign,
    #[error("its .npy header is damaged ({0}); save it again with numpy.save")]
    Header(io::Error),
    #[error("its values are of type {0}; save them as bytes or floats")]
    ValueType(String),
    #[error("its shape is {0:?}, not images x height x width; pass the file of images, in grey")]
    Shape(Vec<u64>),
    #[error("it is shorter than its header says; copy the file again")]
    Cut,
    #[error("it holds values that are not finite")]
    NotFinite,
    #[error("it holds no image (a folder needs PNG, JPEG, BMP or TIFF files directly in it)")]
    Empty,
    #[error("all of its images are black")]
    Black,
    #[error("it is over the limit of 2 GiB, {MAX_TARGETS} images or {MAX_SIDE} pixels a side; pass less")]
    TooLarge,
    #[error(transparent)]
    Picture(#[from] image::ImageError),
    #[error(transparent)]
    Pages(#[from] tiff::TiffError),
    #[error("it is not a picture, or an .npy, .mat or IDX file; pass one of those, or a folder of them")]
    NotImages,
    #[error("{0}")]
    Matlab(String),
    #[error("it holds {0} images; each file of a folder must hold one")]
    Several(usize),
    #[error("it is in Fortran order and over 2 GiB; save numpy.ascontiguousarray of it")]
    Interleaved,
    #[error(
        "it is {}x{} pixels, and {first} is {}x{}; all must be of one size",
        found[1], found[0], expected[1], expected[0]
    )]
    Size { found: [usize; 2], first: String, expected: [usize; 2] },
}

/// A set of at least one target, in the order that labels index.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Targets {
    targets: Vec<Target>,
    format: TileFormat,
    conversion: Conversion,
}

impl Targets {
    /// The last 500 digits of MNIST's training split (LeCun, Cortes and Burges; CC BY-SA 3.0).
    pub fn demo() -> Self {
        Self::demo_as(TileFormat::default())
    }

    pub fn demo_as(format: TileFormat) -> Self {
        let file = include_bytes!("../../data/demo-digits-idx3-ubyte.gz");
        read(&file[..], Tiling::new(format)).expect("the embedded digits are a valid file")
    }

    /// The first `count` of the [`shapes`] that a seed gives.
    pub fn shapes(format: TileFormat, seed: u64, count: usize) -> Self {
        let shape = |number: usize| shapes::shape(format, mix_seeds(&[seed, number as u64]));
        let targets = (0..count.max(1)).into_par_iter().map(shape).collect();
        Self { targets, format, conversion: Conversion::default() }
    }

    /// As [`load_as`](Self::load_as), in the usual format.
    pub fn load(path: &Path) -> Result<Self, TargetError> {
        Self::load_as(path, TileFormat::default())
    }

    /// Reads an IDX or `.npy` file, gzipped or not, or a folder of pictures.
    ///
    /// Images of another size are scaled to fit the tile and centred. In grey, the brightest pixel of the set is white.
    ///
    /// In black and white, a pixel is lit if it is brighter than half of that; a dim image, or one on a bright ground,
    /// is split halfway along its own range. A stroke too thin for the tile becomes one pixel wide. So only an image
    /// of one even grey can be blank.
    pub fn load_as(path: &Path, format: TileFormat) -> Result<Self, TargetError> {
        let tiling = Tiling::new(format);
        if path.is_dir() { pictures::load(path, tiling) } else { load_file(path, tiling) }
    }

    /// Reads back what [`to_idx`] wrote of targets in this format, even if none has a white pixel.
    pub fn from_idx(path: &Path, format: TileFormat) -> Result<Self, TargetError> {
        load_file(path, Tiling { format, least_white: 255.0 })
    }

    pub fn format(&self) -> TileFormat {
        self.format
    }

    /// What making tiles of the images has changed.
    pub fn conversion(&self) -> Conversion {
        self.conversion
    }
}

/// A gzipped IDX file of some targets of one size.
pub fn to_idx(targets: &[Target]) -> io::Result<Vec<u8>> {
    let size = targets.first().map_or(TILE, Target::size);
    let mut file = GzEncoder::new(Vec::new(), Compression::fast());
    file.write_all(
        [0x803, targets.len(), size, size].map(|word| (word as u32).to_be_bytes()).as_flattened(),
    )?;
    for target in targets {
        file.write_all(target.levels())?;
    }
    file.finish()
}

impl Deref for Targets {
    type Target = [Target];

    fn deref(&self) -> &[Target] {
        &self.targets
    }
}

fn load_file(path: &Path, tiling: Tiling) -> Result<Targets, TargetError> {
    let open = || {
        let file = File::open(path)?;
        if file.metadata()?.len() > MAX_BYTES { Err(Fault::TooLarge) } else { read(file, tiling) }
    };
    open().map_err(|fault| TargetError { path: path.into(), fault })
}

fn read(mut file: impl Read, tiling: Tiling) -> Result<Targets, Fault> {
    let start = take(&mut file, 2)?;
    let file = start.as_slice().chain(file);
    if start == [0x1f, 0x8b] {
        arrays::read(MultiGzDecoder::new(file), tiling).map_err(|fault| match fault {
            Fault::Io(error) => Fault::Gzip(error),
            other => other,
        })
    } else {
        arrays::read(file, tiling)
    }
}

/// The next `count` bytes, or as many as are left.
fn take(file: &mut impl Read, count: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(count).read_to_end(&mut bytes)?;
    Ok(bytes)
}

//! Targets: the black-and-white tiles that a bench shows.

pub(crate) mod arrays;
pub(crate) mod pictures;
mod tiles;

use std::fs::File;
use std::io::{self, Read, Write};
use std::ops::Deref;
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
pub use goldeye_numerics::TILE;

/// The most that a file may hold, after unpacking.
pub(crate) const MAX_BYTES: u64 = 1 << 31;
/// The most targets in a set.
pub(crate) const MAX_TARGETS: usize = 2_000_000;
/// The longest side of an image.
pub(crate) const MAX_SIDE: usize = 8192;

/// A 28x28 tile whose pixels are lit or dark.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Target {
    rows: [u32; TILE],
}

impl Target {
    /// The tile in which the pixel at `(x, y)` is lit if `is_lit(x, y)`.
    pub fn from_fn(mut is_lit: impl FnMut(usize, usize) -> bool) -> Self {
        Self { rows: std::array::from_fn(|y| (0..TILE).fold(0, |row, x| row | u32::from(is_lit(x, y)) << x)) }
    }

    /// Whether the pixel in column `x` of row `y` is lit.
    pub fn is_lit(&self, x: usize, y: usize) -> bool {
        self.rows[y] >> x & 1 == 1
    }

    /// How many pixels are lit.
    pub fn area(&self) -> u32 {
        self.rows.iter().map(|row| row.count_ones()).sum()
    }

    /// The centre of mass, in pixels from the top left corner, if any is lit.
    pub fn centre(&self) -> Option<[f64; 2]> {
        let lit = (0..TILE * TILE).map(|at| [at % TILE, at / TILE]).filter(|&[x, y]| self.is_lit(x, y));
        let sums = lit.fold([0; 2], |sums, [x, y]| [sums[0] + x, sums[1] + y]);
        (self.area() > 0).then(|| sums.map(|sum| sum as f64 / f64::from(self.area()) + 0.5))
    }

    /// The pixels as 0 and 1, row by row.
    pub fn to_f32(&self) -> [f32; TILE * TILE] {
        std::array::from_fn(|index| f32::from(self.is_lit(index % TILE, index / TILE)))
    }
}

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
    #[error("it is not an .npy file or a picture; pass one of those, or a folder of pictures")]
    NotImages,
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
pub struct Targets(Vec<Target>);

impl Targets {
    /// The last 500 digits of MNIST's training split (LeCun, Cortes and Burges; CC BY-SA 3.0).
    pub fn demo() -> Self {
        let file = include_bytes!("../../data/demo-digits-idx3-ubyte.gz");
        read(&file[..]).expect("the embedded digits are a valid file")
    }

    /// Reads an IDX or `.npy` file, gzipped or not, or a folder of pictures.
    ///
    /// Images of another size are scaled to fit the tile and centred. A pixel is lit if it is
    /// brighter than halfway from black to the brightest pixel of the set; a dim image, or one on
    /// a bright ground, is split halfway along its own range. A stroke too thin for the tile becomes
    /// one pixel wide. So only an image of one even grey can be blank.
    pub fn load(path: &Path) -> Result<Self, TargetError> {
        if path.is_dir() {
            return pictures::load(path);
        }
        let open = || {
            let file = File::open(path)?;
            if file.metadata()?.len() > MAX_BYTES { Err(Fault::TooLarge) } else { read(file) }
        };
        open().map_err(|fault| TargetError { path: path.into(), fault })
    }
}

/// An IDX file that [`Targets::load`] reads back as these targets, gzipped.
pub fn to_idx(targets: &[Target]) -> io::Result<Vec<u8>> {
    let mut file = GzEncoder::new(Vec::new(), Compression::fast());
    file.write_all(
        [0x803, targets.len(), TILE, TILE].map(|word| (word as u32).to_be_bytes()).as_flattened(),
    )?;
    for target in targets {
        file.write_all(&target.to_f32().map(|pixel| 255 * pixel as u8))?;
    }
    file.finish()
}

impl Deref for Targets {
    type Target = [Target];

    fn deref(&self) -> &[Target] {
        &self.0
    }
}

fn read(mut file: impl Read) -> Result<Targets, Fault> {
    let start = take(&mut file, 2)?;
    let file = start.as_slice().chain(file);
    if start == [0x1f, 0x8b] {
        arrays::read(MultiGzDecoder::new(file)).map_err(|fault| match fault {
            Fault::Io(error) => Fault::Gzip(error),
            other => other,
        })
    } else {
        arrays::read(file)
    }
}

/// The next `count` bytes, or as many as are left.
fn take(file: &mut impl Read, count: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(count).read_to_end(&mut bytes)?;
    Ok(bytes)
}

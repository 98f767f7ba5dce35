//! Stacks of grey images of one size, read one at a time so that a stack may be larger than memory.

mod matlab;

use std::fs::File;
use std::io::{BufReader, Read, Seek};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use flate2::read::MultiGzDecoder;
use image::ImageFormat;
use npyz::{DType, Deserialize, NpyHeader, TypeRead};
use tiff::decoder::{Decoder, DecodingResult};

use self::matlab::Variable;
use crate::targets::arrays::{self, Layout, by_value_type};
use crate::targets::{Fault, MAX_BYTES, MAX_SIDE, MAX_TARGETS, pictures};

/// An image, or a stack of them, that could not be read.
#[derive(Debug, thiserror::Error)]
#[error("cannot read {name}: {fault}")]
pub struct StackError {
    name: String,
    fault: Fault,
}

/// A folder of pictures or arrays, one picture, the pages of a TIFF file, or an array in an `.npy`, `.mat` or IDX file.
/// It holds at least one image.
pub struct Stack {
    path: PathBuf,
    count: usize,
    size: [usize; 2],
    store: Store,
}

enum Store {
    Pictures(Vec<PathBuf>),
    Arrays(Vec<PathBuf>),
    Pages(Box<Mutex<Decoder<BufReader<File>>>>),
    Array(Array),
}

/// An image's size as `[height, width]`, and its pixels.
type Image = ([usize; 2], Vec<f32>);

impl Stack {
    /// A folder's pictures are taken by name, with numbers by value: `2.png` comes before `10.png`.
    pub fn open(path: &Path) -> Result<Self, StackError> {
        let (store, count) =
            Store::open(path).map_err(|fault| StackError { name: path.display().to_string(), fault })?;
        let mut stack = Self { path: path.into(), count, size: [0; 2], store };
        stack.size = stack.store.read(0).map_err(|fault| stack.failed(0, fault))?.0;
        Ok(stack)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// `[height, width]`.
    pub fn size(&self) -> [usize; 2] {
        self.size
    }

    /// The file of each image, if each has its own.
    pub fn files(&self) -> Option<&[PathBuf]> {
        if let Store::Pictures(paths) | Store::Arrays(paths) = &self.store { Some(paths) } else { None }
    }

    /// What a message calls an image.
    pub fn name(&self, index: usize) -> String {
        match self.files() {
            Some(paths) => paths[index].display().to_string(),
            None => format!("image {index} of {}", self.path.display()),
        }
    }

    /// One image, row by row. Whole numbers in pictures become shares of their full scale; all other values are
    /// as stored. Colour becomes brightness.
    pub fn read(&self, index: usize) -> Result<Vec<f32>, StackError> {
        let (found, pixels) = self.store.read(index).map_err(|fault| self.failed(index, fault))?;
        if found != self.size {
            return Err(self.failed(index, Fault::Size { found, first: self.name(0), expected: self.size }));
        }
        let finite = pixels.iter().fold(true, |all, pixel| all & pixel.is_finite());
        if finite { Ok(pixels) } else { Err(self.failed(index, Fault::NotFinite)) }
    }

    fn failed(&self, index: usize, fault: Fault) -> StackError {
        StackError { name: self.name(index), fault }
    }
}

impl Store {
    /// Also returns the number of images.
    fn open(path: &Path) -> Result<(Self, usize), Fault> {
        let (store, count) = match ImageFormat::from_path(path) {
            _ if path.is_dir() => {
                let pictures = pictures::list(path)?;
                let arrays =
                    pictures::list_of(path, |path| has_extension(path, "npy") || has_extension(path, "mat"))?;
                match pictures.len() {
                    count if count >= arrays.len() => (Self::Pictures(pictures), count),
                    _ => (Self::Arrays(arrays.clone()), arrays.len()),
                }
            }
            Ok(ImageFormat::Tiff) => Self::open_tiff(path)?,
            Ok(_) => (Self::Pictures(vec![path.into()]), 1),
            Err(_) => {
                let array = Array::open(path)?;
                let count = array.layout.shape[0];
                (Self::Array(array), count)
            }
        };
        if count == 0 { Err(Fault::Empty) } else { Ok((store, count)) }
    }

    fn open_tiff(path: &Path) -> Result<(Self, usize), Fault> {
        let mut decoder = Decoder::new(BufReader::new(File::open(path)?))?;
        let mut count = 1;
        while decoder.more_images() {
            decoder.next_image()?;
            count += 1;
            if count > MAX_TARGETS {
                return Err(Fault::TooLarge);
            }
        }
        let pages = Self::Pages(Box::new(Mutex::new(decoder)));
        Ok((if count == 1 { Self::Pictures(vec![path.into()]) } else { pages }, count))
    }

    fn read(&self, index: usize) -> Result<Image, Fault> {
        match self {
            Self::Pictures(paths) => {
                let picture = pictures::decode(&paths[index])?;
                let pixels = picture.pixels().map(|pixel| share(pixel[0]) * share(pixel[1])).collect();
                Ok(([picture.height() as usize, picture.width() as usize], pixels))
            }
            Self::Pages(decoder) => page(&mut decoder.lock().unwrap_or_else(PoisonError::into_inner), index),
            Self::Array(array) => array.read(index),
            Self::Arrays(paths) => match Array::open(&paths[index])? {
                array if array.layout.shape[0] == 1 => array.read(0),
                array => Err(Fault::Several(array.layout.shape[0])),
            },
        }
    }
}

fn has_extension(path: &Path, wanted: &str) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted))
}

fn share(level: u16) -> f32 {
    f32::from(level) / f32::from(u16::MAX)
}

fn page(decoder: &mut Decoder<BufReader<File>>, index: usize) -> Result<Image, Fault> {
    decoder.seek_to_image(index)?;
    let (width, height) = decoder.dimensions()?;
    let colour = decoder.colortype()?;
    if width.max(height) as usize > MAX_SIDE {
        return Err(Fault::TooLarge);
    }
    let pixels = match (colour, decoder.read_image()?) {
        (tiff::ColorType::Gray(8), DecodingResult::U8(levels)) => {
            levels.into_iter().map(|level| share(257 * u16::from(level))).collect()
        }
        (tiff::ColorType::Gray(16), DecodingResult::U16(levels)) => levels.into_iter().map(share).collect(),
        (tiff::ColorType::Gray(32), DecodingResult::F32(values)) => values,
        _ => return Err(Fault::ValueType(format!("{colour:?}"))),
    };
    Ok(([height as usize, width as usize], pixels))
}

struct Array {
    kind: DType,
    layout: Layout,
    values: Values,
}

enum Values {
    /// From this place in a file on, image by image.
    InFile(File, u64),
    /// If the file is compressed, or each image is spread over all of it.
    Whole(Vec<u8>),
}

impl Array {
    fn open(path: &Path) -> Result<Self, Fault> {
        let named = path.to_str().filter(|_| !path.exists()).and_then(|path| path.rsplit_once(':'));
        if let Some((file, name)) = named.filter(|(file, _)| has_extension(Path::new(file), "mat")) {
            return Self::of_matlab(Variable::read(Path::new(file), Some(name))?);
        }
        let file = File::open(path)?;
        let mut start = [0; 6];
        file.read_exact_at(&mut start, 0).map_err(|_| Fault::NotImages)?;
        match &start[..] {
            b"\x93NUMPY" => Self::of_npy(file),
            matlab::SIGNATURE => Self::of_matlab(Variable::read(path, None)?),
            [0x1F, 0x8B, ..] => Self::of_idx(MultiGzDecoder::new(file)),
            _ => Self::of_idx(file),
        }
    }

    fn whole(kind: &str, layout: Layout, bytes: Vec<u8>) -> Result<Self, Fault> {
        let kind = DType::Plain(kind.parse().map_err(|_| Fault::ValueType(format!("{kind:?}")))?);
        let array = Self { kind, layout, values: Values::Whole(vec![]) };
        if (bytes.len() as u64) < array.length() {
            Err(Fault::Cut)
        } else {
            Ok(Self { values: Values::Whole(bytes), ..array })
        }
    }

    /// Of all the values, in bytes.
    fn length(&self) -> u64 {
        let [count, height, width] = self.layout.shape;
        ((count * height * width) as u64).saturating_mul(self.kind.num_bytes().unwrap_or(0) as u64)
    }

    fn of_matlab(variable: Variable) -> Result<Self, Fault> {
        Self::whole(&variable.kind, variable.layout()?, variable.bytes)
    }

    fn of_idx(mut file: impl Read) -> Result<Self, Fault> {
        let mut start = [0; 4];
        let (Ok(()), [0, 0, 8, dimensions]) = (file.read_exact(&mut start), start) else {
            return Err(Fault::NotImages);
        };
        let (layout, bytes) = arrays::idx(file, dimensions)?;
        Self::whole("|u1", layout, bytes)
    }

    fn of_npy(mut file: File) -> Result<Self, Fault> {
        let header = NpyHeader::from_reader(&mut file).map_err(Fault::Header)?;
        let layout = Layout::new(header.shape(), header.strides())?;
        let [count, height, width] = layout.shape;
        let array = Self { kind: header.dtype(), layout, values: Values::Whole(vec![]) };
        let start = file.stream_position()?;
        if file.metadata()?.len() - start < array.length() {
            return Err(Fault::Cut);
        }
        if count <= 1 || array.layout.strides[0] == height * width {
            return Ok(Self { values: Values::InFile(file, start), ..array });
        }
        if array.length() > MAX_BYTES {
            return Err(Fault::Interleaved);
        }
        let mut bytes = vec![0; array.length() as usize];
        file.read_exact(&mut bytes)?;
        Ok(Self { values: Values::Whole(bytes), ..array })
    }

    fn read(&self, index: usize) -> Result<Image, Fault> {
        fn convert<T: Deserialize>(
            array: &Array,
            index: usize,
            grey: impl Fn(T) -> f32,
        ) -> Result<Image, Fault> {
            let reader = T::reader(&array.kind).map_err(|_| Fault::ValueType(array.kind.descr()))?;
            let [_, height, width] = array.layout.shape;
            let [a, b, c] = array.layout.strides.map(|stride| stride * size_of::<T>());
            let mut own;
            let bytes = match &array.values {
                Values::Whole(whole) => &whole[index * a..],
                Values::InFile(file, start) => {
                    own = vec![0; height * width * size_of::<T>()];
                    file.read_exact_at(&mut own, start + (index * a) as u64)?;
                    &own
                }
            };
            let mut pixels = vec![0.0; height * width];
            for (y, row) in pixels.chunks_exact_mut(width).enumerate() {
                for (x, pixel) in row.iter_mut().enumerate() {
                    *pixel = grey(reader.read_one(&bytes[y * b + x * c..][..size_of::<T>()])?);
                }
            }
            Ok(([height, width], pixels))
        }
        by_value_type!(&self.kind, convert(self, index))
    }
}

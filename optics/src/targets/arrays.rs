//! Stacks of images in IDX and `.npy` files.

use std::io::Read;

use npyz::{Deserialize, NpyFile, NpyHeader};

use super::tiles::{GreyTile, Tiling};
use super::{Fault, MAX_BYTES, MAX_SIDE, MAX_TARGETS, TILE, Targets, take};

/// Where the pixels of a stack lie among its values.
pub struct Layout {
    /// Images, height and width.
    pub shape: [usize; 3],
    pub strides: [usize; 3],
}

impl Layout {
    /// Takes one image or a stack, with or without a grey channel, and rows of 784 values.
    pub fn new(shape: &[u64], strides: &[u64]) -> Result<Self, Fault> {
        const SIDE: u64 = TILE as u64;
        let (sizes, strides) = match (shape, strides) {
            (&[count, pixels], &[a, b]) if pixels == SIDE * SIDE => ([count, SIDE, SIDE], [a, SIDE * b, b]),
            (&[height, width], &[b, c]) => ([1, height, width], [0, b, c]),
            (&[count, height, width], &[a, b, c])
            | (&[count, height, width, 1], &[a, b, c, _])
            | (&[count, 1, height, width], &[a, _, b, c]) => ([count, height, width], [a, b, c]),
            _ => return Err(Fault::Shape(shape.into())),
        };
        // So short a side is a colour channel, or a table of labels.
        if sizes[1].min(sizes[2]) <= 4 {
            return Err(Fault::Shape(shape.into()));
        }
        if sizes[0] > MAX_TARGETS as u64 || sizes[1].max(sizes[2]) > MAX_SIDE as u64 {
            return Err(Fault::TooLarge);
        }
        Ok(Self { shape: sizes.map(|size| size as usize), strides: strides.map(|stride| stride as usize) })
    }

    fn read_data(&self, file: &mut impl Read, value_bytes: u64) -> Result<Vec<u8>, Fault> {
        let length = self.shape.iter().fold(value_bytes, |length, &size| length.saturating_mul(size as u64));
        if length > MAX_BYTES {
            return Err(Fault::TooLarge);
        }
        let data = take(file, length)?;
        // Only a read past the end makes gzip check its sum.
        take(file, 1)?;
        if data.len() as u64 == length { Ok(data) } else { Err(Fault::Cut) }
    }

    fn targets<T: Copy>(
        &self,
        values: &[T],
        grey: impl Fn(T) -> f32,
        tiling: Tiling,
    ) -> Result<Targets, Fault> {
        let [a, b, c] = self.strides;
        let [count, height, width] = self.shape;
        if count == 0 {
            return Err(Fault::Empty);
        }
        let tile = |image| {
            GreyTile::new(tiling.format.size, width, height, |x, y| grey(values[image * a + y * b + x * c]))
        };
        tiling.targets(values.iter().map(|&value| grey(value)), (0..count).map(tile))
    }
}

pub(super) fn read(mut file: impl Read, tiling: Tiling) -> Result<Targets, Fault> {
    match take(&mut file, 4)?[..] {
        [0, 0, 8, dimensions] => {
            let (layout, values) = idx(file, dimensions)?;
            layout.targets(&values, f32::from, tiling)
        }
        [0, 0, kind @ 9..=14, _] => Err(Fault::ValueType(format!("{kind:#04x}"))),
        ref start @ [0x93, b'N', b'U', b'M'] => npy(start.chain(file), tiling),
        [] => Err(Fault::Empty),
        _ => Err(Fault::Foreign),
    }
}

/// After its first four bytes, IDX has each size as a big-endian u32, and then the values by rows.
pub fn idx(mut file: impl Read, dimensions: u8) -> Result<(Layout, Vec<u8>), Fault> {
    let sizes = take(&mut file, 4 * u64::from(dimensions))?;
    let shape: Vec<u64> = sizes.as_chunks().0.iter().map(|&size| u32::from_be_bytes(size).into()).collect();
    if shape.len() < dimensions.into() {
        return Err(Fault::Cut);
    }
    let stride =
        |axis: usize| shape[axis + 1..].iter().fold(1u32, |all, &size| all.saturating_mul(size as u32));
    let strides: Vec<u64> = (0..shape.len()).map(|axis| stride(axis).into()).collect();
    let layout = Layout::new(&shape, &strides)?;
    let values = layout.read_data(&mut file, 1)?;
    Ok((layout, values))
}

/// Calls `convert(arguments, grey)`, where `grey` turns a value of this `.npy` type into an `f32`.
macro_rules! by_value_type {
    ($kind:expr, $convert:ident($($argument:expr),*)) => {{
        use npyz::TypeChar::{Bool, Float, Int, Uint};
        let npyz::DType::Plain(kind) = $kind else {
            return Err(Fault::ValueType("record".into()));
        };
        match (kind.type_char(), kind.size_field()) {
            (Bool, 1) => $convert::<bool>($($argument,)* f32::from),
            (Uint, 1) => $convert::<u8>($($argument,)* f32::from),
            (Uint, 2) => $convert::<u16>($($argument,)* f32::from),
            (Uint, 4) => $convert($($argument,)* |value: u32| value as f32),
            (Uint, 8) => $convert($($argument,)* |value: u64| value as f32),
            (Int, 1) => $convert::<i8>($($argument,)* f32::from),
            (Int, 2) => $convert::<i16>($($argument,)* f32::from),
            (Int, 4) => $convert($($argument,)* |value: i32| value as f32),
            (Int, 8) => $convert($($argument,)* |value: i64| value as f32),
            (Float, 4) => $convert($($argument,)* |value: f32| value),
            (Float, 8) => $convert($($argument,)* |value: f64| value as f32),
            _ => Err(Fault::ValueType(kind.to_string())),
        }
    }};
}
pub(crate) use by_value_type;

fn npy(mut file: impl Read, tiling: Tiling) -> Result<Targets, Fault> {
    fn convert<T: Deserialize + Copy>(
        header: NpyHeader,
        mut file: impl Read,
        tiling: Tiling,
        grey: impl Fn(T) -> f32,
    ) -> Result<Targets, Fault> {
        let layout = Layout::new(header.shape(), header.strides())?;
        let data = layout.read_data(&mut file, size_of::<T>() as u64)?;
        layout.targets(
            &NpyFile::with_header(header, &data[..]).into_vec().map_err(Fault::Header)?,
            grey,
            tiling,
        )
    }

    let header = NpyHeader::from_reader(&mut file).map_err(Fault::Header)?;
    by_value_type!(header.dtype(), convert(header, file, tiling))
}

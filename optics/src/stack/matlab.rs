//! The one array of images in a MATLAB file: of version 5 to 7, a list of tagged elements; or of 7.3, which is HDF5.

use std::io::Read;
use std::path::Path;

use flate2::read::ZlibDecoder;
use hdf5_reader::{ByteOrder, Datatype, Hdf5File};

use crate::targets::arrays::Layout;
use crate::targets::{Fault, MAX_BYTES};

pub const SIGNATURE: &[u8] = b"MATLAB";
const HEADER_BYTES: usize = 128;
const MATRIX: u32 = 14;
const COMPRESSED: u32 = 15;
/// The classes of numbers, from double to uint64, and the flag of complex ones.
const NUMERIC: std::ops::RangeInclusive<u32> = 6..=15;
const COMPLEX: u32 = 0x800;

/// An array of real numbers, with its first index running fastest.
pub struct Variable {
    name: String,
    sizes: Vec<u64>,
    /// As NumPy names it, such as `<u2`.
    pub kind: String,
    pub bytes: Vec<u8>,
}

fn damaged(cause: impl ToString) -> Fault {
    Fault::Matlab(format!("it is damaged, or of a kind that goldeye does not read: {}", cause.to_string()))
}

/// A setting or a list of labels has no two sides of this length.
fn holds_images(sizes: &[u64]) -> bool {
    sizes.iter().filter(|&&size| size > 4).count() >= 2
}

impl Variable {
    /// The variable that is `wanted`, or else the only one that can be images.
    pub fn read(path: &Path, wanted: Option<&str>) -> Result<Self, Fault> {
        if path.metadata()?.len() > MAX_BYTES {
            return Err(Fault::TooLarge);
        }
        let file = std::fs::read(path)?;
        let is_wanted =
            |name: &str, sizes: &[u64]| wanted.map_or(holds_images(sizes), |wanted| wanted == name);
        let mut found = match file.get(HEADER_BYTES - 4..HEADER_BYTES) {
            Some(b"\0\x01IM") => version_5(&file[HEADER_BYTES..], &is_wanted)?,
            Some(b"\0\x02IM") => version_7_3(file, &is_wanted)?,
            _ => return Err(damaged("its header is not that of version 5 to 7.3 from a PC")),
        };
        let names: Vec<&str> = found.iter().map(|variable| variable.name.as_str()).collect();
        match (names.len(), wanted) {
            (1, _) => Ok(found.remove(0)),
            (0, Some(name)) => Err(Fault::Matlab(format!("it has no array of real numbers named {name:?}"))),
            (0, None) => Err(Fault::Matlab("it has no array of real numbers that can be images".into())),
            _ => Err(Fault::Matlab(format!(
                "it has the arrays {names:?}; keep one, or name it as FILE.mat:NAME"
            ))),
        }
    }

    /// Images lie along the last axis, as is usual in MATLAB; or along the first, if only that makes them square.
    pub fn layout(&self) -> Result<Layout, Fault> {
        let sizes: Vec<u64> = self.sizes.iter().copied().filter(|&size| size != 1).collect();
        match sizes[..] {
            [height, _] => Layout::new(&sizes, &[1, height]),
            [count, height, width] if height == width && count != height => {
                Layout::new(&sizes, &[1, count, count.saturating_mul(height)])
            }
            [height, width, count] => {
                Layout::new(&[count, height, width], &[height.saturating_mul(width), 1, height])
            }
            _ => Err(Fault::Shape(self.sizes.clone())),
        }
    }
}

type IsWanted<'a> = &'a dyn Fn(&str, &[u64]) -> bool;

/// Takes an element's type and data off the front. A short one shares 8 bytes with its tag.
fn element<'a>(rest: &mut &'a [u8]) -> Result<(u32, &'a [u8]), Fault> {
    let mut word = || Some(u32::from_le_bytes(*rest.split_off(..4)?.first_chunk()?));
    let tag = word().ok_or(Fault::Cut)?;
    let (kind, len, room) = match tag >> 16 {
        0 => {
            let len = word().ok_or(Fault::Cut)? as usize;
            (tag, len, if tag == COMPRESSED { len } else { len.next_multiple_of(8) })
        }
        len => (tag & 0xFFFF, len as usize, 4),
    };
    let data = rest.get(..len).ok_or(Fault::Cut)?;
    *rest = rest.get(room..).unwrap_or_default();
    Ok((kind, data))
}

fn version_5(mut rest: &[u8], is_wanted: IsWanted<'_>) -> Result<Vec<Variable>, Fault> {
    let mut found = Vec::new();
    while !rest.is_empty() {
        let mut unpacked = Vec::new();
        let (mut kind, mut data) = element(&mut rest)?;
        if kind == COMPRESSED {
            if ZlibDecoder::new(data).take(MAX_BYTES).read_to_end(&mut unpacked).map_err(damaged)? as u64
                == MAX_BYTES
            {
                return Err(Fault::TooLarge);
            }
            (kind, data) = element(&mut &unpacked[..])?;
        }
        if kind == MATRIX && !data.is_empty() {
            found.extend(matrix(data, is_wanted)?);
        }
    }
    Ok(found)
}

/// Its elements are the flags, the sizes, the name and the values, which may be of a smaller type than its class.
fn matrix(mut rest: &[u8], is_wanted: IsWanted<'_>) -> Result<Option<Variable>, Fault> {
    let flags = u32::from_le_bytes(*element(&mut rest)?.1.first_chunk().ok_or(Fault::Cut)?);
    if !NUMERIC.contains(&(flags & 0xFF)) || flags & COMPLEX != 0 {
        return Ok(None);
    }
    let sizes = element(&mut rest)?.1.as_chunks().0;
    let sizes: Vec<u64> = sizes.iter().map(|&size| u32::from_le_bytes(size).into()).collect();
    let name = String::from_utf8_lossy(element(&mut rest)?.1).into_owned();
    if name.is_empty() || !is_wanted(&name, &sizes) {
        return Ok(None);
    }
    let (kind, bytes) = element(&mut rest)?;
    let kinds = ["", "|i1", "|u1", "<i2", "<u2", "<i4", "<u4", "<f4", "", "<f8", "", "", "<i8", "<u8"];
    let kind = kinds.get(kind as usize).copied().unwrap_or_default().into();
    Ok(Some(Variable { name, sizes, kind, bytes: bytes.into() }))
}

fn version_7_3(file: Vec<u8>, is_wanted: IsWanted<'_>) -> Result<Vec<Variable>, Fault> {
    let file = Hdf5File::from_vec(file).map_err(damaged)?;
    let mut found = Vec::new();
    for dataset in file.root_group().and_then(|root| root.datasets()).map_err(damaged)? {
        let (letter, size, order) = match *dataset.dtype() {
            Datatype::FixedPoint { size, signed, byte_order } => {
                (if signed { 'i' } else { 'u' }, size, byte_order)
            }
            Datatype::FloatingPoint { size, byte_order } => ('f', size, byte_order),
            _ => continue,
        };
        let name = dataset.name().trim_start_matches('/').to_owned();
        let sizes: Vec<u64> = dataset.shape().iter().rev().copied().collect();
        if !is_wanted(&name, &sizes) {
            continue;
        }
        if dataset.raw_byte_len().map_err(damaged)? as u64 > MAX_BYTES {
            return Err(Fault::TooLarge);
        }
        let kind = format!("{}{letter}{size}", if order == ByteOrder::BigEndian { '>' } else { '<' });
        found.push(Variable { name, sizes, kind, bytes: dataset.read_raw_bytes().map_err(damaged)? });
    }
    Ok(found)
}

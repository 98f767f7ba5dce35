//! NumPy's `.npy`: a structured array with named fields, or a plain array with a row for each event.

use std::io::Read;

use py_literal::Value;

use super::records::{Array, Blocks, Field, Kind, Records};
use super::table::ROWS_PER_READ;
use super::{Content, FormatError};
use crate::header::Header;

pub const SIGNATURE: &[u8] = b"\x93NUMPY";
const MAX_HEADER_BYTES: u64 = 1 << 14;
const MAX_RECORD_BYTES: usize = 1 << 12;
/// The dictionary, its list of fields, a field, and a name with a title. The parser's time doubles with each level.
const MAX_NESTING: i32 = 4;

fn fault(problem: &str) -> FormatError {
    FormatError::Npy(problem.into())
}

pub fn open(
    mut reader: Box<dyn Read + Send>,
    content: Content,
    header: &mut Header,
) -> Result<Records, FormatError> {
    let damaged = || fault("its header is damaged, or its fields are nested");
    let dictionary = read_dictionary(&mut reader).ok_or_else(damaged)?;
    let entry = |key: &str| {
        let found = dictionary.iter().find(|(name, _)| name.as_string().is_some_and(|name| name == key));
        found.map(|(_, value)| value).ok_or_else(damaged)
    };
    let shape = entry("shape")?.as_tuple().ok_or_else(damaged)?;
    let shape: Option<Vec<u64>> = shape.iter().map(|size| size.as_integer()?.try_into().ok()).collect();
    let (rows, types) = match (entry("descr")?, shape.ok_or_else(damaged)?.as_slice()) {
        (Value::List(fields), &[rows]) => (rows, fields.iter().map(named_type).collect()),
        (Value::String(kind), &[rows] | &[rows, 1]) => (rows, Some(vec![(String::new(), kind)])),
        (Value::String(_), &[_, 2..=4]) if entry("fortran_order")?.as_boolean() == Some(true) => {
            return Err(fault("it is stored column by column; save np.ascontiguousarray of it"));
        }
        (Value::String(kind), &[rows, columns @ 2..=4]) => {
            (rows, Some(vec![(String::new(), kind); columns as usize]))
        }
        (_, shape) => {
            return Err(fault(&format!(
                "its shape is {shape:?}; save a structured array, or a row for each event"
            )));
        }
    };
    let types =
        types.ok_or_else(|| fault("a field of it is itself an array; save one number in each field"))?;
    let sizes: Option<Vec<usize>> = types.iter().map(|(_, kind)| size_of_type(kind)).collect();
    let sizes = sizes.ok_or_else(|| fault("it holds Python objects or dates; save plain numbers"))?;
    let record_bytes = sizes.iter().sum();
    if !(1..=MAX_RECORD_BYTES).contains(&record_bytes) {
        return Err(fault(&format!(
            "its records have {record_bytes} bytes; the limit is {MAX_RECORD_BYTES}"
        )));
    }
    let mut offset = 0;
    let fields = types.into_iter().zip(sizes).map(|((name, kind), bytes)| {
        offset += bytes;
        let number = match kind.as_bytes()[1] {
            b'i' => Kind::Signed,
            b'u' | b'b' => Kind::Unsigned,
            b'f' => Kind::Float,
            _ => return (name, None),
        };
        (name, Field::new(offset - bytes, bytes, number, kind.starts_with('>'), record_bytes))
    });
    let bytes_left = rows.checked_mul(record_bytes as u64).ok_or_else(damaged)?;
    let blocks = Box::new(Data { reader, record_bytes, bytes_left, is_cut: false });
    Records::new(vec![Array::new(blocks, record_bytes, fields.collect())], content, header)
}

fn read_dictionary(reader: &mut dyn Read) -> Option<Vec<(Value, Value)>> {
    let mut start = [0; 8];
    reader.read_exact(&mut start).ok()?;
    let mut length = [0; 8];
    reader.read_exact(&mut length[..if start[6] == 1 { 2 } else { 4 }]).ok()?;
    let mut text =
        vec![0; Some(u64::from_le_bytes(length)).filter(|&bytes| bytes <= MAX_HEADER_BYTES)? as usize];
    reader.read_exact(&mut text).ok()?;
    let mut depth = 0;
    // Brackets within a name do not nest.
    for byte in text.split(|&byte| byte == b'\'').step_by(2).flatten() {
        depth += i32::from(b"([{".contains(byte)) - i32::from(b")]}".contains(byte));
        if !(0..=MAX_NESTING).contains(&depth) || b"\\\"".contains(byte) {
            return None;
        }
    }
    match String::from_utf8_lossy(&text).trim().parse().ok()? {
        Value::Dict(entries) => Some(entries),
        _ => None,
    }
}

/// A field is `(name, type)`, and its name may be `(title, name)`.
fn named_type(field: &Value) -> Option<(String, &String)> {
    let [name, Value::String(kind)] = field.as_tuple()?.as_slice() else { return None };
    let name = name.as_tuple().map_or(Some(name), |titled| titled.last())?;
    Some((name.as_string()?.clone(), kind))
}

/// The bytes of a type such as `<u2`.
fn size_of_type(kind: &str) -> Option<usize> {
    let count: u16 = kind.get(2..)?.parse().ok()?;
    Some(usize::from(count) * if kind.as_bytes()[1] == b'U' { 4 } else { 1 })
}

struct Data {
    reader: Box<dyn Read + Send>,
    record_bytes: usize,
    bytes_left: u64,
    is_cut: bool,
}

impl Blocks for Data {
    fn next(&mut self) -> Result<Vec<u8>, FormatError> {
        let wanted = self.bytes_left.min((ROWS_PER_READ * self.record_bytes) as u64);
        let mut bytes = Vec::with_capacity(wanted as usize);
        self.is_cut = self.reader.by_ref().take(wanted).read_to_end(&mut bytes)? < wanted as usize;
        bytes.truncate(bytes.len() - bytes.len() % self.record_bytes);
        self.bytes_left -= bytes.len() as u64;
        Ok(bytes)
    }

    fn truncated_bytes(&self) -> u64 {
        if self.is_cut { self.bytes_left } else { 0 }
    }
}

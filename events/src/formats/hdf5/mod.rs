//! HDF5: Metavision's tables at `/CD/events` and `/EXT_TRIGGER/events`, or the columns `events/x`, `y`, `t` and `p`.

mod blosc;
mod ecf;

use std::fs::File;
use std::sync::{Arc, OnceLock};

use hdf5_reader::error::Error;
use hdf5_reader::group::Group;
use hdf5_reader::storage::FileStorage;
use hdf5_reader::{
    ByteOrder, Dataset, DatasetChunkIterator, Datatype, FilterRegistry, H5Type, Hdf5File, OpenOptions,
    SliceInfo, SliceInfoElem,
};

use super::codec::{self, MAX_UNPACKED_BYTES};
use super::columns::Name;
use super::number::Decimal;
use super::records::{Array, Blocks, Field, Kind, Records};
use super::table::{ROWS_PER_READ, Tables};
use super::{Content, FormatError};
use crate::header::Header;

pub const SIGNATURE: &[u8] = b"\x89HDF\r\n\x1A\n";
const ECF_FILTER: u16 = 0x8ECF;
const LZF_FILTER: u16 = 32000;
const BLOSC_FILTER: u16 = 32001;
const ZSTD_FILTER: u16 = 32015;
/// A decoded ECF record: x, y and p of 16 bits, padding, and t of 64 bits.
const ECF_RECORD_BYTES: usize = 16;

impl From<Error> for FormatError {
    fn from(error: Error) -> Self {
        Self::Hdf5(error.to_string().replace(char::is_control, " "))
    }
}

pub fn open(file: File) -> Result<(Header, Tables), FormatError> {
    let file_bytes = file.metadata()?.len();
    let chunk_rows = Arc::new(OnceLock::new());
    let options =
        OpenOptions::default().with_chunk_cache_bytes(0).with_filter_registry(filters(chunk_rows.clone()));
    let file = Hdf5File::from_storage_with_options(Arc::new(FileStorage::from_file(file)?), options)?;
    let root = file.root_group()?;
    let mut header = Header::default();
    for attribute in root.attributes()? {
        if let Ok(value) = attribute.read_string() {
            header.set(&attribute.name, &value);
        }
    }
    let (groups, datasets) = root.member_names()?;
    let has_group = |wanted: &str| groups.iter().any(|name| name == wanted);
    let records = |datasets: Vec<Dataset>, content, header: &mut Header| {
        if datasets.iter().any(|dataset| dataset.shape() != datasets[0].shape()) {
            return Err(FormatError::Hdf5Layout("its columns differ in length".into()));
        }
        let arrays = datasets.into_iter().map(|dataset| array(dataset, file_bytes));
        Records::new(arrays.collect::<Result<_, _>>()?, content, header)
    };
    if has_group("CD") {
        let events = file.dataset("/CD/events")?;
        chunk_rows
            .get_or_init(|| events.chunks().and_then(|shape| shape.first().copied()).unwrap_or(0) as usize);
        let mut tables = Tables::new(records(vec![events], Content::Events, &mut header)?);
        if has_group("EXT_TRIGGER") {
            let edges = vec![file.dataset("/EXT_TRIGGER/events")?];
            let content = Content::Triggers { events_in_seconds: false };
            tables.triggers = Some(Box::new(records(edges, content, &mut Header::default())?));
        }
        return Ok((header, tables));
    }
    let group = if has_group("events") { root.group("events")? } else { file.root_group()? };
    let is_wanted = |name: &&String| *name == "events" || Name::parse(name).is_some();
    let names = if has_group("events") { group.member_names()?.1 } else { datasets };
    let columns: Vec<Dataset> =
        names.iter().filter(is_wanted).map(|name| group.dataset(name)).collect::<Result<_, _>>()?;
    if columns.is_empty() {
        return Err(FormatError::Hdf5Layout("it has neither /CD/events nor events/x, y, t and p".into()));
    }
    let setting =
        |name| setting(&group, name).transpose().or_else(|| setting(&root, name).transpose()).transpose();
    if let Some((width, height)) = setting("width")?.zip(setting("height")?) {
        header.set("Width", &width.to_string());
        header.set("Height", &height.to_string());
    }
    let mut events = records(columns, Content::Events, &mut header)?;
    events.offset_us = setting("t_offset")?.unwrap_or(0);
    Ok((header, Tables::new(events)))
}

/// A whole number that a group holds as an attribute, or as an array of one.
fn setting(group: &Group, name: &str) -> Result<Option<i64>, FormatError> {
    let number = if group.member_names()?.1.iter().any(|member| member == name) {
        let dataset = group.dataset(name)?;
        let field = number_at(0, dataset.dtype(), dataset.raw_element_size()?);
        match field.filter(|_| dataset.shape().iter().all(|&size| size == 1)) {
            Some(field) => field.number(&dataset.read_raw_bytes()?),
            None => None,
        }
    } else if let Some(attribute) = group.attributes()?.into_iter().find(|attribute| attribute.name == name) {
        match attribute.read_string() {
            Ok(text) => Decimal::parse(text.as_bytes()),
            Err(_) => attribute.read_as_f64().ok().and_then(Decimal::of_float),
        }
    } else {
        return Ok(None);
    };
    let fault = || FormatError::Hdf5Layout(format!("its {name} is not one whole number"));
    number.and_then(Decimal::whole).map(Some).ok_or_else(fault)
}

/// The built-in filters, Blosc, LZF, Zstandard and ECF. ECF's short last chunk is filled with records whose time is
/// refused if read.
fn filters(chunk_rows: Arc<OnceLock<usize>>) -> FilterRegistry {
    let mut registry = FilterRegistry::new();
    let damaged = |codec| Error::FilterError(format!("a chunk in {codec} does not decode"));
    registry.register(BLOSC_FILTER, Box::new(|_, chunk, _| blosc::decode(chunk).map_err(Error::FilterError)));
    registry.register(
        LZF_FILTER,
        Box::new(move |_, chunk, _| {
            codec::lzf(chunk, MAX_UNPACKED_BYTES, false).ok_or_else(|| damaged("LZF"))
        }),
    );
    registry.register(
        ZSTD_FILTER,
        Box::new(move |_, chunk, _| {
            codec::zstd(chunk, MAX_UNPACKED_BYTES).ok_or_else(|| damaged("Zstandard"))
        }),
    );
    registry.register(
        ECF_FILTER,
        Box::new(move |_, chunk, _| {
            let rows = ecf::decode(chunk).ok_or_else(|| damaged("ECF"))?;
            let mut records = vec![[0xFF; ECF_RECORD_BYTES]; rows.len().max(*chunk_rows.get().unwrap_or(&0))];
            for (record, row) in records.iter_mut().zip(rows) {
                let fields = row.x as u128 | (row.y as u128) << 16 | u128::from(row.positive) << 32;
                *record = (fields | (row.t_us as u128) << 64).to_le_bytes();
            }
            Ok(records.into_flattened())
        }),
    );
    registry
}

fn number_at(offset: usize, datatype: &Datatype, record_bytes: usize) -> Option<Field> {
    let (bytes, kind, order) = match *datatype {
        Datatype::FixedPoint { size, signed: true, byte_order } => (size, Kind::Signed, byte_order),
        Datatype::FixedPoint { size, byte_order, .. } => (size, Kind::Unsigned, byte_order),
        Datatype::FloatingPoint { size, byte_order } => (size, Kind::Float, byte_order),
        // h5py stores a boolean as an enumeration.
        Datatype::Enum { ref base, .. } => return number_at(offset, base, record_bytes),
        _ => return None,
    };
    Field::new(offset, bytes.into(), kind, order == ByteOrder::BigEndian, record_bytes)
}

fn array(dataset: Dataset, file_bytes: u64) -> Result<Array, FormatError> {
    let name = dataset.name().rsplit('/').next().unwrap_or_default().to_owned();
    let record_bytes = dataset.raw_element_size()?;
    let (&[len], 1..) = (dataset.shape(), record_bytes) else {
        let shape = dataset.shape();
        return Err(FormatError::Hdf5Layout(format!("{name:?} has the shape {shape:?}, and is not a list")));
    };
    let fields = match dataset.dtype() {
        Datatype::Compound { fields, .. } => (fields.iter())
            .map(|field| {
                (field.name.clone(), number_at(field.byte_offset as usize, &field.datatype, record_bytes))
            })
            .collect(),
        datatype => vec![(name, number_at(0, datatype, record_bytes))],
    };
    let is_chunked = dataset.chunks().is_some();
    // A table that was never written reads as zeros, however long it claims to be.
    if !is_chunked && len.saturating_mul(record_bytes as u64) > file_bytes {
        return Err(FormatError::Hdf5("a table is longer than the file".into()));
    }
    let chunks = (is_chunked && len > 0).then(|| dataset.iter_chunks()).transpose()?;
    Ok(Array::new(Box::new(List { dataset, record_bytes, chunks, next: 0, len }), record_bytes, fields))
}

/// Lets the library read a slice of a list that has no chunks. The first element of a run takes all its bytes.
#[derive(Clone, Default)]
struct Undecoded(Vec<u8>);

impl H5Type for Undecoded {
    fn hdf5_type() -> Datatype {
        Datatype::Compound { size: 0, fields: Vec::new() }
    }

    fn element_size(datatype: &Datatype) -> usize {
        hdf5_reader::dtype_element_size(datatype).unwrap_or(0)
    }

    fn from_bytes(bytes: &[u8], _: &Datatype) -> Result<Self, Error> {
        Ok(Self(bytes.into()))
    }

    fn decode_vec(bytes: &[u8], _: &Datatype, count: usize) -> Option<Result<Vec<Self>, Error>> {
        let mut elements = vec![Self(bytes.into())];
        elements.resize_with(count, Self::default);
        Some(Ok(elements))
    }
}

struct List {
    dataset: Dataset,
    record_bytes: usize,
    chunks: Option<DatasetChunkIterator>,
    next: u64,
    len: u64,
}

impl Blocks for List {
    fn next(&mut self) -> Result<Vec<u8>, FormatError> {
        let start = self.next;
        let left = self.len - start;
        if left == 0 {
            return Ok(Vec::new());
        }
        let mut bytes = if let Some(chunks) = &mut self.chunks {
            let chunk = chunks.next().transpose()?.filter(|chunk| chunk.offsets() == [start]);
            chunk.map_or(Vec::new(), |chunk| chunk.bytes().into())
        } else {
            let end = start + left.min(4 * ROWS_PER_READ as u64);
            let selections = vec![SliceInfoElem::Slice { start, end, step: 1 }];
            let mut bytes = Vec::new();
            self.dataset.read_slice(&SliceInfo { selections })?.for_each(|Undecoded(run)| bytes.extend(run));
            bytes
        };
        let count = left.min((bytes.len() / self.record_bytes) as u64);
        if count == 0 {
            return Err(FormatError::Hdf5(format!("the rows from {start} on are missing")));
        }
        bytes.truncate(count as usize * self.record_bytes);
        self.next += count;
        Ok(bytes)
    }
}

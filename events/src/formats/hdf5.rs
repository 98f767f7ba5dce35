//! Metavision's HDF5: tables at `/CD/events` and `/EXT_TRIGGER/events`, and the header as attributes.

use std::fs::File;
use std::sync::{Arc, OnceLock};

use hdf5_reader::error::Error;
use hdf5_reader::storage::FileStorage;
use hdf5_reader::{
    ByteOrder, Dataset, DatasetChunkIterator, Datatype, FilterRegistry, H5Type, Hdf5File, OpenOptions,
    SliceInfo, SliceInfoElem,
};

use super::table::{ROWS_PER_READ, Row, Table};
use super::{Content, FormatError, ecf};
use crate::header::Header;

pub const SIGNATURE: &[u8] = b"\x89HDF\r\n\x1A\n";
const ECF_FILTER: u16 = 0x8ECF;
/// A decoded ECF record: x, y and p of 16 bits, padding, and t of 64 bits.
const ECF_RECORD_BYTES: usize = 16;

impl From<Error> for FormatError {
    fn from(error: Error) -> Self {
        Self::Hdf5(error.to_string().replace(char::is_control, " "))
    }
}

pub struct Hdf5 {
    pub header: Header,
    pub events: Box<dyn Table>,
    pub triggers: Option<Box<dyn Table>>,
}

pub fn open(file: File) -> Result<Hdf5, FormatError> {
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
    let (groups, _) = root.member_names()?;
    let dataset = |group: &str| {
        groups.iter().any(|name| name == group).then(|| file.dataset(&format!("/{group}/events")))
    };
    let events = dataset("CD").ok_or_else(|| FormatError::Hdf5Layout("it has no /CD/events".into()))??;
    chunk_rows.get_or_init(|| events.chunks().and_then(|shape| shape.first().copied()).unwrap_or(0) as usize);
    let triggers = dataset("EXT_TRIGGER")
        .map(|dataset| Records::open(dataset?, Content::Triggers, file_bytes))
        .transpose()?;
    Ok(Hdf5 { header, events: Records::open(events, Content::Events, file_bytes)?, triggers })
}

/// The built-in filters and ECF. A short last chunk is filled with records whose time is refused if read.
fn filters(chunk_rows: Arc<OnceLock<usize>>) -> FilterRegistry {
    let mut registry = FilterRegistry::new();
    registry.register(
        ECF_FILTER,
        Box::new(move |_, chunk, _| {
            let rows = ecf::decode(chunk)
                .ok_or_else(|| Error::FilterError("an ECF chunk does not decode".into()))?;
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

/// Where an integer lies in a record.
#[derive(Clone, Copy, Debug)]
struct Field {
    offset: usize,
    bytes: usize,
    signed: bool,
    big_endian: bool,
}

impl Field {
    fn find(datatype: &Datatype, name: &str) -> Option<Self> {
        let Datatype::Compound { size: record_bytes, fields } = datatype else { return None };
        let field = fields.iter().find(|field| field.name == name)?;
        // h5py stores a boolean as an enumeration.
        let integer = if let Datatype::Enum { base, .. } = &field.datatype { base } else { &field.datatype };
        let &Datatype::FixedPoint { size: bytes @ 1..=8, signed, byte_order } = integer else { return None };
        let offset = field.byte_offset as usize;
        let bytes = usize::from(bytes);
        let big_endian = byte_order == ByteOrder::BigEndian;
        (offset + bytes <= *record_bytes as usize).then_some(Self { offset, bytes, signed, big_endian })
    }

    #[inline]
    fn read(self, record: &[u8]) -> i64 {
        let unused_bits = 64 - 8 * self.bytes as u32;
        let rest = &record[self.offset..];
        let word = match rest.first_chunk() {
            Some(&word) => u64::from_le_bytes(word),
            None => rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
        };
        let at_top = if self.big_endian { word.swap_bytes() } else { word << unused_bits };
        if self.signed { at_top as i64 >> unused_bits } else { (at_top >> unused_bits) as i64 }
    }
}

/// The fields of an event's or a trigger's record.
#[derive(Clone, Copy, Debug)]
struct Layout {
    record_bytes: usize,
    time: Field,
    polarity: Field,
    x: Field,
    y: Field,
}

impl Layout {
    fn new(datatype: &Datatype, content: Content) -> Option<Self> {
        let &Datatype::Compound { size, .. } = datatype else { return None };
        let field = |name| Field::find(datatype, name);
        let [x, y] = if content == Content::Events { ["x", "y"] } else { ["id"; 2] }.map(field);
        Some(Self { record_bytes: size as usize, time: field("t")?, polarity: field("p")?, x: x?, y: y? })
    }

    fn rows(self, bytes: &[u8]) -> impl Iterator<Item = Row> {
        bytes.chunks_exact(self.record_bytes).map(move |record| {
            Row::new(
                self.time.read(record),
                self.x.read(record),
                self.y.read(record),
                self.polarity.read(record) > 0,
            )
        })
    }
}

/// Lets the library read a slice of a table that has no chunks.
impl H5Type for Row {
    fn hdf5_type() -> Datatype {
        Datatype::Compound { size: 0, fields: Vec::new() }
    }

    fn element_size(datatype: &Datatype) -> usize {
        if let Datatype::Compound { size, .. } = datatype { *size as usize } else { 0 }
    }

    fn from_bytes(bytes: &[u8], datatype: &Datatype) -> Result<Self, Error> {
        let row = Self::decode_vec(bytes, datatype, 1).transpose()?.and_then(|mut rows| rows.pop());
        row.ok_or_else(|| Error::InvalidData("a record is cut short".into()))
    }

    fn decode_vec(bytes: &[u8], datatype: &Datatype, count: usize) -> Option<Result<Vec<Self>, Error>> {
        let layout =
            Layout::new(datatype, Content::Events).or_else(|| Layout::new(datatype, Content::Triggers))?;
        Some(Ok(layout.rows(bytes).take(count).collect()))
    }
}

struct Records {
    dataset: Dataset,
    layout: Layout,
    chunks: Option<DatasetChunkIterator>,
    next: u64,
    len: u64,
}

impl Records {
    fn open(dataset: Dataset, content: Content, file_bytes: u64) -> Result<Box<dyn Table>, FormatError> {
        let (&[len], Some(layout)) = (dataset.shape(), Layout::new(dataset.dtype(), content)) else {
            return Err(FormatError::Hdf5Layout(match content {
                Content::Events => "/CD/events is not a list of integer x, y, p and t".into(),
                Content::Triggers => "/EXT_TRIGGER/events is not a list of integer p, t and id".into(),
            }));
        };
        let is_chunked = dataset.chunks().is_some();
        // A table that was never written reads as zeros, however long it claims to be.
        if !is_chunked && len.saturating_mul(layout.record_bytes as u64) > file_bytes {
            return Err(FormatError::Hdf5("a table is longer than the file".into()));
        }
        let chunks = (is_chunked && len > 0).then(|| dataset.iter_chunks()).transpose()?;
        Ok(Box::new(Self { dataset, layout, chunks, next: 0, len }))
    }
}

impl Table for Records {
    fn read(&mut self, rows: &mut Vec<Row>) -> Result<(), FormatError> {
        let start = self.next;
        let left = self.len - self.next;
        if left == 0 {
            return Ok(());
        }
        if let Some(chunks) = &mut self.chunks {
            if let Some(chunk) = chunks.next().transpose()?.filter(|chunk| chunk.offsets() == [start]) {
                rows.extend(self.layout.rows(chunk.bytes()).take(left as usize));
            }
        } else {
            let end = start + left.min(4 * ROWS_PER_READ as u64);
            let selections = vec![SliceInfoElem::Slice { start, end, step: 1 }];
            rows.extend(self.dataset.read_slice::<Row>(&SliceInfo { selections })?);
        }
        if rows.is_empty() {
            return Err(FormatError::Hdf5(format!("the rows from {start} on are missing")));
        }
        self.next += rows.len() as u64;
        Ok(())
    }
}

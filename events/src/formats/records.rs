//! Tables of binary numbers, as NumPy and HDF5 store them: one array of records, or an array for each column.

use super::columns::{Column, Columns};
use super::number::{Decimal, TimeUnit};
use super::table::{ROWS_PER_READ, Row, Table};
use super::{Content, FormatError};
use crate::header::Header;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Signed,
    Unsigned,
    Float,
}

/// Where a number lies in a record, and how it is stored.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    offset: usize,
    bytes: usize,
    kind: Kind,
    big_endian: bool,
}

impl Field {
    /// `None` for a size that numbers of this kind do not have, or that leaves the record.
    pub fn new(
        offset: usize,
        bytes: usize,
        kind: Kind,
        big_endian: bool,
        record_bytes: usize,
    ) -> Option<Self> {
        let is_known = if kind == Kind::Float { bytes == 4 || bytes == 8 } else { (1..=8).contains(&bytes) };
        (is_known && offset + bytes <= record_bytes).then_some(Self { offset, bytes, kind, big_endian })
    }

    /// An integer's value, or a float's bits. `from_record` may go on past the record's end.
    #[inline]
    fn bits(self, from_record: &[u8]) -> i64 {
        let unused_bits = 64 - 8 * self.bytes as u32;
        let rest = &from_record[self.offset..];
        let word = match rest.first_chunk() {
            Some(&word) => u64::from_le_bytes(word),
            None => rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
        };
        let at_top = if self.big_endian { word.swap_bytes() } else { word << unused_bits };
        if self.kind == Kind::Signed { at_top as i64 >> unused_bits } else { (at_top >> unused_bits) as i64 }
    }

    #[inline]
    fn float(self, bits: i64) -> f64 {
        if self.bytes == 4 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits as u64) }
    }

    pub fn number(self, record: &[u8]) -> Option<Decimal> {
        let bits = self.bits(record);
        if self.kind == Kind::Float { Decimal::of_float(self.float(bits)) } else { Some(bits.into()) }
    }

    /// The value of `column` that is stored as `bits`, if it can be one.
    #[inline]
    fn value(self, bits: i64, column: Column, unit: TimeUnit) -> Option<i64> {
        let is_plain = column != Column::Time || unit.is_microseconds();
        let value = match self.kind {
            Kind::Float if is_plain && self.float(bits) as i64 as f64 == self.float(bits) => {
                self.float(bits) as i64
            }
            Kind::Float => column.value(Decimal::of_float(self.float(bits))?, unit)?,
            _ if is_plain => bits,
            _ => unit.microseconds(bits.into())?,
        };
        (column != Column::Polarity || value.unsigned_abs() <= 1).then_some(value)
    }
}

/// Gives an array's records in order.
pub trait Blocks: Send {
    /// The next whole records, and none only at the end.
    fn next(&mut self) -> Result<Vec<u8>, FormatError>;

    /// How many bytes the file lacks.
    fn truncated_bytes(&self) -> u64 {
        0
    }
}

/// An array, and the place reached in it.
pub struct Array {
    blocks: Box<dyn Blocks>,
    record_bytes: usize,
    /// Its fields' names, and the fields that are numbers.
    fields: Vec<(String, Option<Field>)>,
    block: Vec<u8>,
    at: usize,
}

impl Array {
    pub fn new(blocks: Box<dyn Blocks>, record_bytes: usize, fields: Vec<(String, Option<Field>)>) -> Self {
        Self { blocks, record_bytes, fields, block: Vec::new(), at: 0 }
    }

    /// How many records are at hand, after a read if none was.
    fn fill(&mut self) -> Result<usize, FormatError> {
        if self.at == self.block.len() {
            self.block = self.blocks.next()?;
            self.at = 0;
        }
        Ok((self.block.len() - self.at).checked_div(self.record_bytes).unwrap_or(0))
    }

    /// The bytes from the start of one of those records on.
    #[inline]
    fn record(&self, index: usize) -> &[u8] {
        &self.block[self.at + index * self.record_bytes..]
    }
}

/// Arrays of one length, side by side.
pub struct Records {
    arrays: Vec<Array>,
    /// Each column, the array that holds it, and its field there.
    columns: Vec<(Column, usize, Field)>,
    unit: TimeUnit,
    /// Added to every time.
    pub offset_us: i64,
    rows_read: u64,
}

impl Records {
    /// Fields without names are told apart by their numbers.
    pub fn new(mut arrays: Vec<Array>, content: Content, header: &mut Header) -> Result<Self, FormatError> {
        let count = at_hand(&mut arrays)?;
        let fields = arrays.iter().enumerate().flat_map(|(index, array)| {
            array.fields.iter().map(move |(name, field)| (name.clone(), (index, *field)))
        });
        let (names, fields): (Vec<String>, Vec<_>) = fields.unzip();
        let row =
            |row| fields.iter().map(|&(index, field)| field?.number(arrays[index].record(row))).collect();
        let sample: Vec<_> = (0..count.min(ROWS_PER_READ * 16 / fields.len().max(16))).map(row).collect();
        let is_named = names.iter().any(|name| !name.is_empty());
        let Columns { places, unit } = Columns::find(content, is_named.then_some(&names), &sample, header)
            .map_err(FormatError::Columns)?;
        let column = |(column, place): (Column, usize)| match fields.get(place) {
            Some(&(index, Some(field))) => Ok((column, index, field)),
            _ => Err(FormatError::Columns(format!("it has no column {} of plain numbers", column.name()))),
        };
        let columns = places.into_iter().map(column).collect::<Result<_, _>>()?;
        Ok(Self { arrays, columns, unit, offset_us: 0, rows_read: 0 })
    }

    /// Sets one column of `rows`.
    #[inline(always)]
    fn set(
        &self,
        (column, index, field): (Column, usize, Field),
        rows: &mut [Row],
        set: impl Fn(&mut Row, i64),
    ) -> Result<(), FormatError> {
        let array = &self.arrays[index];
        for (number, row) in rows.iter_mut().enumerate() {
            let bits = field.bits(array.record(number));
            let Some(value) = field.value(bits, column, self.unit) else {
                let shown =
                    if field.kind == Kind::Float { field.float(bits).to_string() } else { bits.to_string() };
                let problem = column.fault(&shown, self.unit);
                return Err(FormatError::Record { index: self.rows_read + number as u64, problem });
            };
            set(row, value);
        }
        Ok(())
    }
}

fn at_hand(arrays: &mut [Array]) -> Result<usize, FormatError> {
    arrays.iter_mut().try_fold(ROWS_PER_READ, |count, array| Ok(count.min(array.fill()?)))
}

impl Table for Records {
    fn read(&mut self, rows: &mut Vec<Row>) -> Result<(), FormatError> {
        let count = at_hand(&mut self.arrays)?;
        let start = rows.len();
        rows.resize(start + count, Row { positive: true, ..Row::default() });
        let rows = &mut rows[start..];
        for &place in &self.columns {
            match place.0 {
                Column::X | Column::Channel => self.set(place, rows, |row, x| row.x = Row::coordinate(x)),
                Column::Y => self.set(place, rows, |row, y| row.y = Row::coordinate(y)),
                Column::Polarity => self.set(place, rows, |row, polarity| row.positive = polarity > 0),
                Column::Time => {
                    self.set(place, rows, |row, t_us| row.t_us = t_us.saturating_add(self.offset_us))
                }
            }?;
        }
        self.arrays.iter_mut().for_each(|array| array.at += count * array.record_bytes);
        self.rows_read += count as u64;
        Ok(())
    }

    fn truncated_bytes(&self) -> u64 {
        self.arrays.iter().map(|array| array.blocks.truncated_bytes()).sum()
    }
}

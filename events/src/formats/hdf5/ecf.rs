//! ECF, the codec of Metavision's HDF5 files. A chunk holds its times, rows, columns and polarities
//! one after the other, as runs or packed bits.

use crate::formats::table::Row;

/// The most events that the codec puts in a chunk.
const MAX_EVENTS: usize = 65_535;

/// Decodes a chunk, or gives `None` if it is damaged.
pub fn decode(chunk: &[u8]) -> Option<Vec<Row>> {
    let mut input = Input(chunk);
    let head = u32::from_le_bytes(input.take()?);
    let count = Some(head as usize >> 2).filter(|&count| count <= MAX_EVENTS)?;
    let mut rows = vec![Row::default(); count];
    times(&mut input, &mut rows)?;
    if head & 2 != 0 {
        packed::<32>(&mut input, &mut rows)?;
    } else {
        runs(
            &mut rows,
            |row, y: u16| row.y = y.into(),
            || {
                let word = input.u16()?;
                Some((word >> 5, input.length(word, 0x1F)?))
            },
        )?;
        if head & 1 != 0 {
            packed::<16>(&mut input, &mut rows)?;
        } else {
            masked_columns(&mut input, &mut rows)?;
            runs(
                &mut rows,
                |row, on| row.positive = on,
                || {
                    let [byte] = input.take()?;
                    Some((byte >> 7 == 1, input.length(byte.into(), 0x7F)?))
                },
            )?;
        }
    }
    Some(rows)
}

struct Input<'a>(&'a [u8]);

impl Input<'_> {
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (bytes, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*bytes)
    }

    fn u16(&mut self) -> Option<u16> {
        self.take().map(u16::from_le_bytes)
    }

    /// A run's length: the bits of `word` under `mask` or, if they are all set, the next 16 bits.
    fn length(&mut self, word: u16, mask: u16) -> Option<usize> {
        Some(if word & mask == mask { self.u16()? } else { word & mask }.into())
    }
}

/// Fills `rows` from runs of a value and a length.
fn runs<T: Copy>(
    mut rows: &mut [Row],
    set: impl Fn(&mut Row, T),
    mut next: impl FnMut() -> Option<(T, usize)>,
) -> Option<()> {
    while !rows.is_empty() {
        let (value, length) = next()?;
        rows.split_off_mut(..length)?.iter_mut().for_each(|row| set(row, value));
    }
    Some(())
}

/// A start time, then bytes of a step and a run length. Bytes with step 15 spell a long step, low nibble first.
fn times(input: &mut Input<'_>, rows: &mut [Row]) -> Option<()> {
    let mut t_us = i64::from_le_bytes(input.take()?);
    runs(
        rows,
        |row, t_us| row.t_us = t_us,
        || {
            for shift in (0..=64).step_by(4) {
                let [byte] = input.take()?;
                if byte >> 4 != 0xF {
                    t_us = t_us.checked_add((byte >> 4).into())?;
                    return Some((t_us, input.length(byte.into(), 0xF)?));
                }
                t_us = t_us.checked_add(i64::from(byte & 0xF).checked_shl(shift)?)?;
            }
            None
        },
    )
}

/// Four values in three words of `BITS` bits. A value is y (with 32 bits only), x and the polarity.
fn packed<const BITS: u32>(input: &mut Input<'_>, rows: &mut [Row]) -> Option<()> {
    let quarter = BITS / 4;
    let low = |word: u32, quarters: u32| word & ((1 << (quarters * quarter)) - 1);
    let mut word =
        || if BITS == 32 { input.take().map(u32::from_le_bytes) } else { input.u16().map(u32::from) };
    for four in rows.chunks_mut(4) {
        let a = word()?;
        let b = word()?;
        let c = word()?;
        let values = [
            a >> quarter,
            low(a, 1) | (b >> (2 * quarter)) << quarter,
            low(b, 2) | (c >> (3 * quarter)) << (2 * quarter),
            low(c, 3),
        ];
        for (row, value) in four.iter_mut().zip(values) {
            row.x = (value >> 1 & 0x7FF) as i32;
            row.positive = value & 1 == 1;
            if BITS == 32 {
                row.y = (value >> 12 & 0x7FF) as i32;
            }
        }
    }
    Some(())
}

/// Words of a column and five bits that add the five columns after it, highest bit first.
fn masked_columns(input: &mut Input<'_>, rows: &mut [Row]) -> Option<()> {
    let mut rows = rows.iter_mut();
    while rows.len() > 0 {
        let word = input.u16()?;
        let columns = (0..=5).filter(|step| (word | 0x20) >> (5 - step) & 1 == 1);
        // The encoder may set bits for stale events beyond the last one.
        for (step, row) in columns.zip(&mut rows) {
            row.x = i32::from(word >> 5) + step;
        }
    }
    Some(())
}

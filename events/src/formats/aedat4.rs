//! iniVation's AEDAT4: a header with the streams as XML, then packets of events, triggers, frames and the like.
//! The header and each packet are FlatBuffers, and the packets may be compressed.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use super::FormatError;
use super::codec::{self, MAX_UNPACKED_BYTES};
use super::table::{Row, Table, Tables};
use crate::header::{Header, MAX_HEADER_BYTES};

pub const SIGNATURE: &[u8] = b"#!AER-DAT4.0\r\n";
/// A time of 64 bits, x and y of 16, the polarity, and padding.
const EVENT_BYTES: usize = 16;

fn fault(problem: impl Into<String>) -> FormatError {
    FormatError::Aedat4(problem.into())
}

fn bytes_at<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}

/// A place in a FlatBuffer.
#[derive(Clone, Copy)]
struct Place<'a> {
    buffer: &'a [u8],
    at: usize,
}

impl<'a> Place<'a> {
    fn bytes<const N: usize>(self) -> Option<[u8; N]> {
        bytes_at(self.buffer, self.at)
    }

    /// What the offset at this place points to.
    fn follow(self) -> Option<Self> {
        Some(Self { at: self.at + u32::from_le_bytes(self.bytes()?) as usize, ..self })
    }

    /// A field of the table at this place. One that has its default value is left out: `Some(None)`.
    fn field(self, index: usize) -> Option<Option<Self>> {
        let layout = self.at.checked_add_signed(-(i32::from_le_bytes(self.bytes()?) as isize))?;
        let entry =
            |at| bytes_at(self.buffer, layout + at).map(|bytes| usize::from(u16::from_le_bytes(bytes)));
        let offset = if 4 + 2 * index < entry(0)? { entry(4 + 2 * index)? } else { 0 };
        Some((offset > 0).then_some(Self { at: self.at + offset, ..self }))
    }

    fn number<const N: usize>(self, index: usize, default: [u8; N]) -> Option<[u8; N]> {
        self.field(index)?.map_or(Some(default), Self::bytes)
    }

    /// Where the elements of a field that is a list start, and their number.
    fn list(self, index: usize) -> Option<(Self, usize)> {
        let Some(field) = self.field(index)? else { return Some((self, 0)) };
        let list = field.follow()?;
        Some((Self { at: list.at + 4, ..list }, u32::from_le_bytes(list.bytes()?) as usize))
    }

    fn list_bytes(self, index: usize, element_bytes: usize) -> Option<&'a [u8]> {
        let (first, count) = self.list(index)?;
        self.buffer.get(first.at..first.at + count * element_bytes)
    }
}

pub fn open(file: File) -> Result<(Header, Tables), FormatError> {
    let file_bytes = file.metadata()?.len();
    let damaged = || fault("its header is damaged or cut short");
    let mut start = vec![0; file_bytes.min(MAX_HEADER_BYTES as u64) as usize];
    file.read_exact_at(&mut start, 0)?;
    let read = || {
        let header_at = SIGNATURE.len() + 4;
        let packets_at = header_at + u32::from_le_bytes(bytes_at(&start, SIGNATURE.len())?) as usize;
        let root = Place { buffer: start.get(header_at..packets_at)?, at: 0 }.follow()?;
        let compression = i32::from_le_bytes(root.number(0, [0; 4])?);
        // A recording that was never closed has no index at its end.
        let end = u64::try_from(i64::from_le_bytes(root.number(1, [0xFF; 8])?)).unwrap_or(file_bytes);
        let description = roxmltree::Document::parse(str::from_utf8(root.list_bytes(2, 1)?).ok()?).ok()?;
        Some((packets_at as u64, end, compression, description))
    };
    let (at, end, compression, description) = read().ok_or_else(damaged)?;
    let attribute = |node: roxmltree::Node<'_, '_>, key| {
        node.descendants().find(|child| child.attribute("key") == Some(key))?.text().map(str::to_owned)
    };
    let streams = |kind: &'static str| {
        let names_kind = move |child: roxmltree::Node<'_, '_>| {
            child.attribute("key") == Some("typeIdentifier") && child.text() == Some(kind)
        };
        description.descendants().filter(move |node| node.children().any(names_kind))
    };
    let cameras: Vec<_> = streams("EVTS").collect();
    let [camera] = cameras[..] else {
        return Err(fault(format!("it has {} streams of events; save exactly one", cameras.len())));
    };
    let mut header = Header::default();
    for (key, own_key) in [("sizeX", "Width"), ("sizeY", "Height"), ("source", "source")] {
        attribute(camera, key).inspect(|value| header.set(own_key, value));
    }
    let file = Arc::new(file);
    let packets = |node: roxmltree::Node<'_, '_>, rows| {
        let stream = node.attribute("name").and_then(|name| name.parse().ok()).ok_or_else(damaged)?;
        Ok::<_, FormatError>(Packets {
            file: file.clone(),
            file_bytes,
            at,
            end,
            compression,
            stream,
            rows,
            lacks: 0,
        })
    };
    let mut tables = Tables::new(packets(camera, events as Rows)?);
    if let Some(node) = streams("TRIG").next() {
        tables.triggers = Some(Box::new(Uncut(packets(node, triggers)?)));
    }
    Ok((header, tables))
}

/// Appends the rows of a packet, or gives `None` if it is damaged.
type Rows = fn(Place<'_>, &mut Vec<Row>) -> Option<()>;

fn events(packet: Place<'_>, rows: &mut Vec<Row>) -> Option<()> {
    let events = packet.list_bytes(0, EVENT_BYTES)?.as_chunks::<EVENT_BYTES>().0;
    rows.extend(events.iter().map(|&event| {
        let event = u128::from_le_bytes(event);
        let coordinate = |shift: u32| ((event >> shift) as i16).into();
        Row { t_us: event as i64, x: coordinate(64), y: coordinate(80), positive: (event >> 96) as u8 != 0 }
    }));
    Some(())
}

/// The input's edges are channel 0, those of the camera's own generator 1, and detected pulses 2. The other kinds of
/// trigger mark frames and resets.
fn triggers(packet: Place<'_>, rows: &mut Vec<Row>) -> Option<()> {
    let (first, count) = packet.list(0)?;
    for index in 0..count {
        let trigger = Place { at: first.at + 4 * index, ..first }.follow()?;
        let (channel, positive) = match trigger.number(1, [0])? {
            [1] => (0, true),
            [2] => (0, false),
            [3] => (2, true),
            [4] => (1, true),
            [5] => (1, false),
            _ => continue,
        };
        rows.push(Row { t_us: i64::from_le_bytes(trigger.number(0, [0; 8])?), x: channel, y: 0, positive });
    }
    Some(())
}

/// Walks the file for the packets of one stream. Streams are not in order with one another, so each has its own walk.
struct Packets {
    file: Arc<File>,
    file_bytes: u64,
    at: u64,
    end: u64,
    compression: i32,
    stream: i32,
    rows: Rows,
    /// The bytes of packets that the file cuts short or lacks.
    lacks: u64,
}

impl Packets {
    /// The next packet's stream and length, unless the file ends within it.
    fn head(&self) -> Result<Option<(i32, usize)>, FormatError> {
        let mut head = [0; 8];
        if self.at + 8 > self.file_bytes {
            return Ok(None);
        }
        self.file.read_exact_at(&mut head, self.at)?;
        let head = u64::from_le_bytes(head);
        let len = head >> 32;
        if len as usize > MAX_UNPACKED_BYTES || (self.end < self.file_bytes && self.at + 8 + len > self.end) {
            return Err(self.damaged());
        }
        Ok((self.at + 8 + len <= self.file_bytes).then_some((head as i32, len as usize)))
    }

    fn damaged(&self) -> FormatError {
        fault(format!("the packet at byte {} is damaged", self.at))
    }
}

impl Table for Packets {
    fn read(&mut self, rows: &mut Vec<Row>) -> Result<(), FormatError> {
        while rows.is_empty() && self.at < self.end {
            let Some((stream, len)) = self.head()? else {
                self.lacks = self.end - self.at;
                break;
            };
            if stream == self.stream {
                let mut packed = vec![0; len];
                self.file.read_exact_at(&mut packed, self.at + 8)?;
                let bytes = match self.compression {
                    0 => Some(packed),
                    1 | 2 => {
                        codec::read_all(lz4_flex::frame::FrameDecoder::new(&packed[..]), MAX_UNPACKED_BYTES)
                    }
                    3 | 4 => codec::zstd(&packed, MAX_UNPACKED_BYTES),
                    other => return Err(fault(format!("its compression is of the unknown kind {other}"))),
                };
                // The buffer starts with its own length.
                let read =
                    bytes.and_then(|bytes| (self.rows)(Place { buffer: &bytes, at: 4 }.follow()?, rows));
                read.ok_or_else(|| self.damaged())?;
            }
            self.at += 8 + len as u64;
        }
        Ok(())
    }

    fn truncated_bytes(&self) -> u64 {
        self.lacks
    }
}

/// Leaves it to the walk for events to say that the file is cut short.
struct Uncut(Packets);

impl Table for Uncut {
    fn read(&mut self, rows: &mut Vec<Row>) -> Result<(), FormatError> {
        self.0.read(rows)
    }
}

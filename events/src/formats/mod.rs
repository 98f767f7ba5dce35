//! Reads any supported recording as the bytes that a camera would send.
//!
//! The format is told from the content. RAW passes through; the others are tables, and become EVT2.

mod aedat4;
mod codec;
mod columns;
mod csv;
mod dat;
mod error;
mod foreign;
mod hdf5;
mod npy;
mod number;
mod records;
mod table;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};

use self::csv::{Csv, Preamble};
use self::dat::Dat;
pub use self::error::FormatError;
use self::number::TimeUnit;
use self::table::{Row, Rows, SizeOrigin, Table, Tables, Transcoder};
use crate::decode::{Encoding, Stream, TimeWords, evt2};
use crate::header::Header;
use crate::recipe::{MAX_SENSOR_SIDE, Size};
use crate::rhythm::LineWatch;

/// A CSV file's first row of numbers must lie within this.
const SNIFF_BYTES: usize = 1 << 16;
/// How far [`Reader::preview`] looks.
const LOOK_AHEAD_BYTES: usize = 64 << 20;
const LOOK_AHEAD_TRIGGERS: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Raw(Encoding),
    Dat,
    Csv,
    Hdf5,
    Npy,
    Aedat4,
}

impl Format {
    pub fn name(self) -> &'static str {
        match self {
            Self::Raw(encoding) => encoding.name(),
            Self::Dat => "DAT",
            Self::Csv => "CSV",
            Self::Hdf5 => "HDF5",
            Self::Npy => "NPY",
            Self::Aedat4 => "AEDAT4",
        }
    }
}

/// Where a recording's bytes come from. HDF5 and AEDAT4 need a file that can seek.
pub enum Input {
    File(File),
    Pipe(Box<dyn Read + Send>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Content {
    Events,
    Triggers { events_in_seconds: bool },
}

enum Body {
    Raw(Box<dyn Read + Send>),
    Tables(Tables),
}

/// A recording whose format is known. It may still be given a trigger file and a sensor size.
pub struct Source {
    format: Format,
    header: Header,
    body: Body,
}

impl Source {
    /// Reads the header. From a pipe that carries RAW, it waits for nothing more, unless only the
    /// words can tell the order of EVT2.1's halves.
    pub fn new(input: Input) -> Result<Self, FormatError> {
        Self::holding(Content::Events, input)
    }

    fn holding(content: Content, input: Input) -> Result<Self, FormatError> {
        let (file, source): (_, Box<dyn Read + Send>) = match input {
            Input::File(file) => (Some(file.try_clone()?), Box::new(file)),
            Input::Pipe(pipe) => (None, pipe),
        };
        let mut rest = Box::new(BufReader::new(source));
        let (mut header, mut start, data_at) = Header::scan(&mut rest)?;
        if header.get("index_version").is_some() {
            let remedy = "name the .raw file that it belongs to";
            return Err(FormatError::Foreign { name: "Metavision's index of a recording", remedy });
        }
        if header.lacks_word_order()
            && let Some(order) = word_order(&mut rest, &mut start, data_at)?
        {
            header.set("endianness", order);
        }
        let data = |mut start: Vec<u8>, rest| Box::new(Cursor::new(start.split_off(data_at)).chain(rest));
        let encoding = header.encoding();
        if let Ok(encoding) = encoding
            && header.get("Version").is_none()
        {
            return Ok(Self { format: Format::Raw(encoding), header, body: Body::Raw(data(start, rest)) });
        }
        rest.by_ref().take(SNIFF_BYTES as u64).read_to_end(&mut start)?;
        if !start.starts_with(aedat4::SIGNATURE) {
            foreign::refuse(&start)?;
        }
        let tables = |format, (header, tables)| Ok(Self { format, header, body: Body::Tables(tables) });
        let file_of = |format: Format| file.ok_or(FormatError::Pipe(format.name()));
        if start.starts_with(hdf5::SIGNATURE) {
            tables(Format::Hdf5, hdf5::open(file_of(Format::Hdf5)?)?)
        } else if start.starts_with(aedat4::SIGNATURE) {
            tables(Format::Aedat4, aedat4::open(file_of(Format::Aedat4)?)?)
        } else if start.starts_with(npy::SIGNATURE) {
            let table = npy::open(data(start, rest), content, &mut header)?;
            tables(Format::Npy, (header, Tables::new(table)))
        } else if dat::recognises(&header, &start[data_at..]) {
            let table = Dat::new(&header, data(start, rest), content)?;
            tables(Format::Dat, (header, Tables::new(table)))
        } else if let Ok(encoding) = encoding {
            Ok(Self { format: Format::Raw(encoding), header, body: Body::Raw(data(start, rest)) })
        } else if let Some(mut preamble) = Preamble::find(&start, content) {
            let table = Csv::new(&mut preamble, start, rest, content)?;
            tables(Format::Csv, (preamble.header, Tables::new(table)))
        } else {
            Err(match encoding {
                Err(error) if data_at > 0 => error.into(),
                _ if start.trim_ascii().is_empty() => FormatError::Empty,
                _ => FormatError::Unknown,
            })
        }
    }

    pub fn format(&self) -> Format {
        self.format
    }

    /// Whether the file has a place of its own for triggers.
    pub fn holds_triggers(&self) -> bool {
        !matches!(self.body, Body::Tables(Tables { triggers: None, .. }))
    }

    /// Takes the triggers from a DAT, text or NumPy file, which messages call `name`.
    pub fn set_triggers(&mut self, name: &str, input: Input) -> Result<(), FormatError> {
        let Body::Tables(Tables { triggers, .. }) = &mut self.body else {
            return Err(FormatError::OwnTriggers);
        };
        let events_in_seconds = self.header.get(columns::UNIT_KEY) == Some(TimeUnit::Seconds.name());
        *triggers = match Self::holding(Content::Triggers { events_in_seconds }, input) {
            Ok(Self {
                format: Format::Dat | Format::Csv | Format::Npy,
                body: Body::Tables(Tables { events, .. }),
                header,
            }) => {
                if header.has_only_rising_edges() {
                    self.header.note_only_rising_edges();
                }
                Some(Box::new(TriggerFile { name: name.into(), table: events }))
            }
            // Metavision leaves an empty file when there was no edge.
            Err(FormatError::Empty) => None,
            Ok(_) | Err(FormatError::Unknown) => {
                return Err(TriggerFile::error(name, FormatError::NotTriggers));
            }
            Err(error) => return Err(TriggerFile::error(name, error)),
        };
        Ok(())
    }

    /// Starts reading. A table that states no size is taken to have `assumed_sensor`, or else
    /// the largest size there can be.
    pub fn into_reader(self, assumed_sensor: Option<Size>) -> Result<Reader, FormatError> {
        let Self { format, header, body } = self;
        let stated_sensor = header.sensor()?;
        let (header, data) = match body {
            Body::Raw(bytes) => (header, Data::Raw(bytes)),
            Body::Tables(Tables { events, triggers }) => {
                let (sensor, origin) = match (stated_sensor, assumed_sensor) {
                    (Some(sensor), _) => (sensor, SizeOrigin::Stated),
                    (None, Some(sensor)) => (sensor, SizeOrigin::Assumed),
                    (None, None) => {
                        (Size { width: MAX_SENSOR_SIDE, height: MAX_SENSOR_SIDE }, SizeOrigin::Unknown)
                    }
                };
                let mut transcoder =
                    Transcoder::new(Rows::new(Some(events)), Rows::new(triggers), sensor, origin);
                let header = header.converted(sensor).with_epoch(transcoder.epoch_us()?);
                (header, Data::Tables(Box::new(transcoder)))
            }
        };
        Ok(Reader { format, stated_sensor, stream: header.stream()?, header, data })
    }
}

/// The order of EVT2.1's halves, by the one in which its time words stand. Their other half is zero. What this reads is
/// added to `start`, whose words begin at `data_at`.
fn word_order(
    rest: &mut dyn BufRead,
    start: &mut Vec<u8>,
    data_at: usize,
) -> io::Result<Option<&'static str>> {
    let mut next = data_at;
    while next < data_at + SNIFF_BYTES {
        rest.take((next + 8).saturating_sub(start.len()) as u64).read_to_end(start)?;
        let Some(&word) = start[next..].first_chunk() else { break };
        let word = u64::from_le_bytes(word);
        match [word as u32, (word >> 32) as u32] {
            [0, second] if evt2::is_time_high(second) => return Ok(Some("little")),
            [first, 0] if evt2::is_time_high(first) => return Ok(Some("legacy")),
            _ => next += 8,
        }
    }
    Ok(None)
}

/// Names the trigger file in its errors.
struct TriggerFile {
    name: String,
    table: Box<dyn Table>,
}

impl TriggerFile {
    fn error(name: &str, source: FormatError) -> FormatError {
        FormatError::TriggerFile { name: name.into(), source: Box::new(source) }
    }
}

impl Table for TriggerFile {
    fn read(&mut self, rows: &mut Vec<Row>) -> Result<(), FormatError> {
        self.table.read(rows).map_err(|error| Self::error(&self.name, error))
    }

    fn truncated_bytes(&self) -> u64 {
        self.table.truncated_bytes()
    }
}

enum Data {
    Raw(Box<dyn Read + Send>),
    Tables(Box<Transcoder>),
}

/// Gives a recording's words, for a [`Decoder`] or a [`Pipeline`](crate::Pipeline).
pub struct Reader {
    format: Format,
    stated_sensor: Option<Size>,
    header: Header,
    stream: Stream,
    data: Data,
}

impl Reader {
    pub fn format(&self) -> Format {
        self.format
    }

    /// The size that the file itself gives.
    pub fn stated_sensor(&self) -> Option<Size> {
        self.stated_sensor
    }

    /// A RAW header for the bytes that [`read`](Self::read) gives.
    pub fn header(&self) -> &Header {
        &self.header
    }

    pub fn stream(&self) -> Stream {
        self.stream
    }

    /// The bytes lost to a table that is cut short. The decoder counts a RAW word that is.
    pub fn truncated_bytes(&self) -> u64 {
        match &self.data {
            Data::Raw(_) => 0,
            Data::Tables(transcoder) => transcoder.truncated_bytes(),
        }
    }

    /// Reads what there is, without waiting for a pipe to fill `block`. Returns 0 at the end.
    pub fn read(&mut self, block: &mut [u8]) -> Result<usize, FormatError> {
        match &mut self.data {
            Data::Tables(transcoder) => transcoder.read(block),
            Data::Raw(bytes) => loop {
                match bytes.read(block) {
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                    result => return Ok(result?),
                }
            },
        }
    }

    /// The stream, with what the file's start says of its trigger line and its time words, so that its first segments
    /// are judged as well as its later ones. Channel 0 is looked for in the first 64 MiB, and in a table of triggers
    /// among the first million.
    pub fn preview(mut self) -> Result<Stream, FormatError> {
        let is_raw = matches!(self.data, Data::Raw(_));
        if let Data::Tables(transcoder) = &mut self.data
            && !transcoder.has_triggers()?
        {
            return Ok(self.stream);
        }
        let mut watch = LineWatch::new(self.stream);
        let mut block = vec![0; SNIFF_BYTES];
        for _ in 0..LOOK_AHEAD_BYTES / block.len() {
            match self.read(&mut block)? {
                0 => break,
                len => watch.feed(&block[..len]),
            }
            if watch.has_enough() && (watch.is_on_channel_0() || !is_raw) {
                break;
            }
        }
        let mut stream = Stream { rhythm: watch.rhythm(), ..self.stream };
        // Events in every tick say something only about the time just after them.
        if watch.time_words() != TimeWords::Dense {
            stream.time_words = watch.time_words();
        }
        if watch.is_on_channel_0() {
            stream.main_channel = Some(0);
        } else if let Data::Tables(transcoder) = &mut self.data {
            let mut later = std::iter::from_fn(|| transcoder.next_trigger().ok()?).take(LOOK_AHEAD_TRIGGERS);
            if later.any(|trigger| trigger.channel == 0) {
                stream = Stream { main_channel: Some(0), rhythm: None, ..stream };
            }
        }
        Ok(stream)
    }
}

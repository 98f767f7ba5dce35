//! Reads any supported recording as the bytes that a camera would send.
//!
//! The format is told from the content. RAW passes through; DAT, CSV and HDF5 become EVT2.

mod csv;
mod dat;
mod ecf;
mod error;
mod foreign;
mod hdf5;
mod table;

use std::fs::File;
use std::io::{self, BufReader, Cursor, Read};

use self::csv::{Csv, Preamble};
use self::dat::Dat;
pub use self::error::FormatError;
use self::table::{Row, Rows, SizeOrigin, Table, Transcoder};
use crate::decode::{Consumer, Decoder, Encoding, Stream};
use crate::event::{Batch, Trigger};
use crate::header::Header;
use crate::recipe::{MAX_SENSOR_SIDE, Size};

/// A CSV file's first row of numbers must lie within this.
const SNIFF_BYTES: usize = 1 << 16;
/// How far [`Reader::finds_channel_0`] looks.
const LOOK_AHEAD_BYTES: usize = 64 << 20;
const LOOK_AHEAD_TRIGGERS: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Raw(Encoding),
    Dat,
    Csv,
    Hdf5,
}

impl Format {
    pub fn name(self) -> &'static str {
        match self {
            Self::Raw(encoding) => encoding.name(),
            Self::Dat => "DAT",
            Self::Csv => "CSV",
            Self::Hdf5 => "HDF5",
        }
    }
}

/// Where a recording's bytes come from. HDF5 needs a file that can seek.
pub enum Input {
    File(File),
    Pipe(Box<dyn Read + Send>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Content {
    Events,
    Triggers,
}

enum Body {
    Raw(Box<dyn Read + Send>),
    Tables { events: Box<dyn Table>, triggers: Option<Box<dyn Table>> },
}

/// A recording whose format is known. It may still be given a trigger file and a sensor size.
pub struct Source {
    format: Format,
    header: Header,
    body: Body,
}

impl Source {
    /// Reads the header. From a pipe that carries RAW, it waits for nothing more.
    pub fn new(input: Input) -> Result<Self, FormatError> {
        Self::holding(Content::Events, input)
    }

    fn holding(content: Content, input: Input) -> Result<Self, FormatError> {
        let (file, source): (_, Box<dyn Read + Send>) = match input {
            Input::File(file) => (Some(file.try_clone()?), Box::new(file)),
            Input::Pipe(pipe) => (None, pipe),
        };
        let mut rest = Box::new(BufReader::new(source));
        let (header, mut start, data_at) = Header::scan(&mut rest)?;
        let data = |mut start: Vec<u8>, rest| Box::new(Cursor::new(start.split_off(data_at)).chain(rest));
        let encoding = header.encoding();
        if let Ok(encoding) = encoding
            && header.get("Version").is_none()
        {
            return Ok(Self { format: Format::Raw(encoding), header, body: Body::Raw(data(start, rest)) });
        }
        rest.by_ref().take(SNIFF_BYTES as u64).read_to_end(&mut start)?;
        foreign::refuse(&start)?;
        let tables = |format, header, events, triggers| {
            Ok(Self { format, header, body: Body::Tables { events, triggers } })
        };
        if start.starts_with(hdf5::SIGNATURE) {
            let hdf5 = hdf5::open(file.ok_or(FormatError::Hdf5Pipe)?)?;
            tables(Format::Hdf5, hdf5.header, hdf5.events, hdf5.triggers)
        } else if dat::recognises(&header, &start[data_at..]) {
            let table = Box::new(Dat::new(&header, data(start, rest), content)?);
            tables(Format::Dat, header, table, None)
        } else if let Ok(encoding) = encoding {
            Ok(Self { format: Format::Raw(encoding), header, body: Body::Raw(data(start, rest)) })
        } else if let Some(preamble) = Preamble::find(&start) {
            let table = Box::new(Csv::new(&preamble, start, rest, content)?);
            tables(Format::Csv, preamble.header, table, None)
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

    /// Takes the triggers from a DAT or CSV file, which messages call `name`.
    pub fn set_triggers(&mut self, name: &str, input: Input) -> Result<(), FormatError> {
        let Body::Tables { triggers, .. } = &mut self.body else { return Err(FormatError::OwnTriggers) };
        *triggers = match Self::holding(Content::Triggers, input) {
            Ok(Self { format: Format::Dat | Format::Csv, body: Body::Tables { events, .. }, .. }) => {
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

    /// Starts reading. A DAT, CSV or HDF5 file that states no size is taken to have `assumed_sensor`,
    /// or else the largest size there can be.
    pub fn into_reader(self, assumed_sensor: Option<Size>) -> Result<Reader, FormatError> {
        let Self { format, header, body } = self;
        let stated_sensor = header.sensor()?;
        let (header, data) = match body {
            Body::Raw(bytes) => (header, Data::Raw(bytes)),
            Body::Tables { events, triggers } => {
                let (sensor, origin) = match (stated_sensor, assumed_sensor) {
                    (Some(sensor), _) => (sensor, SizeOrigin::Stated),
                    (None, Some(sensor)) => (sensor, SizeOrigin::Assumed),
                    (None, None) => {
                        (Size { width: MAX_SENSOR_SIDE, height: MAX_SENSOR_SIDE }, SizeOrigin::Unknown)
                    }
                };
                let mut transcoder =
                    Transcoder::new(Rows::new(Some(events)), Rows::new(triggers), sensor, origin);
                let header = header.with_layout(Encoding::Evt2, sensor).with_epoch(transcoder.epoch_us()?);
                (header, Data::Tables(Box::new(transcoder)))
            }
        };
        Ok(Reader { format, stated_sensor, stream: header.stream()?, header, data })
    }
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

    /// The length of a DAT record that was cut short. The decoder counts a RAW word that was.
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

    /// Whether channel 0 has an edge in the first 64 MiB of RAW, or among the first million triggers.
    pub fn finds_channel_0(mut self) -> Result<bool, FormatError> {
        struct Found(bool);
        impl Consumer for Found {
            fn events(&mut self, _: Batch<'_>) {}

            fn trigger(&mut self, trigger: Trigger) {
                self.0 |= trigger.channel == 0;
            }
        }
        if let Data::Tables(transcoder) = self.data {
            return transcoder.finds_channel_0(LOOK_AHEAD_TRIGGERS);
        }
        let (mut decoder, mut found) = (Decoder::new(self.stream), Found(false));
        let mut block = vec![0; SNIFF_BYTES];
        for _ in 0..LOOK_AHEAD_BYTES / block.len() {
            match self.read(&mut block)? {
                0 => break,
                _ if found.0 => break,
                len => decoder.feed(&block[..len], &mut found),
            }
        }
        Ok(found.0)
    }
}

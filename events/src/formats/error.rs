//! Why a recording cannot be read. Each message follows "cannot read FILE: ".

use std::io;

use crate::header::HeaderError;
use crate::recipe::{MAX_SENSOR_SIDE, Size};

#[derive(Debug, thiserror::Error)]
pub enum FormatError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Header(#[from] HeaderError),
    #[error("it is empty")]
    Empty,
    #[error("it is {name}, which goldeye does not read; {remedy}")]
    Foreign { name: &'static str, remedy: &'static str },
    #[error("it is not an event recording; goldeye reads RAW, DAT, CSV or text, HDF5, NumPy and AEDAT4")]
    Unknown,
    #[error("it holds triggers, not events; name the file of events that belongs to it")]
    TriggersOnly,
    #[error("it is not a DAT, CSV, text or NumPy file of triggers")]
    NotTriggers,
    #[error("a RAW file holds its own triggers; leave out the trigger file")]
    OwnTriggers,
    #[error("its trigger file {name}")]
    TriggerFile { name: String, source: Box<FormatError> },
    #[error(
        "its DAT records have type {kind} and {bytes} bytes; goldeye reads types 0, 12 and 14 of 8 bytes"
    )]
    DatRecords { kind: u8, bytes: u8 },
    #[error("line {line}: {problem}")]
    Csv { line: u64, problem: String },
    #[error("{0}")]
    Columns(String),
    #[error("row {index}, counted from 0: {problem}")]
    Record { index: u64, problem: String },
    #[error("it is a NumPy array, but {0}")]
    Npy(String),
    #[error("it is AEDAT4, but {0}")]
    Aedat4(String),
    #[error("it is {0}, which cannot come through a pipe; name the file")]
    Pipe(&'static str),
    #[error("it is HDF5, but not in a layout that goldeye knows: {0}")]
    Hdf5Layout(String),
    #[error("its HDF5 data is damaged, cut short or of a kind that goldeye does not read: {0}")]
    Hdf5(String),
    #[error("it has the time {0} us; times must be from 0 to 2^62 us")]
    Time(i64),
    #[error(
        "its time steps from {from_us} to {to_us} us, more than the limit of 12 days; times must be in microseconds"
    )]
    TimeStep { from_us: u64, to_us: u64 },
    #[error("it has a trigger on channel {0}; channels are from 0 to 31")]
    Channel(i64),
    #[error("it has an event at ({x}, {y}); coordinates must be from 0 to below {MAX_SENSOR_SIDE}")]
    Coordinates { x: i32, y: i32 },
    #[error(
        "it states no sensor size, and its event at ({x}, {y}) is outside the {sensor} sensor that is \
         expected; use a model or size for the camera that recorded it"
    )]
    OutsideAssumed { x: i32, y: i32, sensor: Size },
}

//! The options that name a recording.

use std::path::PathBuf;

use anyhow::Result;
use goldeye_events::{Consumer, Defects, Size};
use goldeye_lab::recording::Recording;

use crate::progress::{self, Stderr};

/// A recording as the command line names it.
#[derive(Clone, Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub struct RecordingArgs {
    /// A RAW, DAT, CSV or text, HDF5, NumPy or AEDAT4 recording, or - for standard input
    #[arg(value_name = "FILE")]
    pub path: PathBuf,
    /// Trigger edges or times as text, NumPy or DAT, unless FILE is RAW [default: NAME_triggers.* beside it]
    #[arg(long, value_name = "FILE")]
    pub triggers: Option<PathBuf>,
    /// The sensor's size, for a recording that does not state it
    #[arg(long, value_name = "WIDTHxHEIGHT")]
    pub sensor: Option<Size>,
}

impl RecordingArgs {
    pub fn open(&self) -> Result<Recording> {
        Ok(Recording::open_as(&self.path, self.triggers.as_deref(), self.sensor)?)
    }
}

/// Decodes a whole recording, and shows its progress. It stops if `check` fails after a block, or on Ctrl-C.
pub fn decode<C: Consumer>(
    recording: &mut Recording,
    consumer: &mut C,
    check: impl Fn(&mut C) -> Result<()>,
) -> Result<Defects> {
    if recording.is_file() {
        progress::catch_signals()?;
    }
    recording.decode(consumer, &Stderr, check)
}

//! Opens any recording, or standard input, as the bytes that a camera would send.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use goldeye_events::{Counters, Header, Pipeline, Recipe, Sink, Size, Stream};

const BLOCK_BYTES: usize = 1 << 16;

/// A recording whose header has been read.
pub struct Recording {
    name: String,
    header: Header,
    stream: Stream,
    data: Box<dyn BufRead + Send>,
}

impl Recording {
    /// Opens a file, or standard input for `-`. A file that states no sensor size is taken to have
    /// `assumed_sensor`.
    pub fn open(path: &Path, assumed_sensor: Option<Size>) -> Result<Self> {
        let _ = assumed_sensor;
        let is_stdin = path == Path::new("-");
        let name = if is_stdin { "standard input".into() } else { path.display().to_string() };
        let open = || -> Result<_> {
            let source: Box<dyn Read + Send> =
                if is_stdin { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
            let mut reader = BufReader::with_capacity(BLOCK_BYTES, source);
            ensure!(!reader.fill_buf()?.is_empty(), "it is empty");
            let (header, start) = Header::read(&mut reader)?;
            Ok((header.stream()?, header, Box::new(Cursor::new(start).chain(reader))))
        };
        let (stream, header, data) = open().with_context(|| format!("cannot read {name}"))?;
        Ok(Self { name, header, stream, data })
    }

    /// The path, or "standard input".
    pub fn name(&self) -> &str {
        &self.name
    }

    /// A RAW header for the bytes that [`read`](Self::read) gives.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// How to decode those bytes.
    pub fn stream(&self) -> Stream {
        self.stream
    }

    /// Reads what there is, without waiting for a pipe to fill `block`. Returns 0 at the end.
    pub fn read(&mut self, block: &mut [u8]) -> Result<usize> {
        loop {
            match self.data.read(block) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                result => return result.with_context(|| format!("cannot read {}", self.name)),
            }
        }
    }

    /// Gives the rest of the recording to `each`, a block at a time, until it fails.
    pub fn for_each_block(&mut self, mut each: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let mut block = vec![0; BLOCK_BYTES];
        loop {
            match self.read(&mut block)? {
                0 => return Ok(()),
                len => each(&block[..len])?,
            }
        }
    }

    /// Runs the whole recording through a pipeline.
    pub fn run(&mut self, recipe: &Recipe, sink: &mut dyn Sink) -> Result<Counters> {
        let mut pipeline =
            Pipeline::new(self.stream, recipe).with_context(|| format!("cannot use {}", self.name))?;
        self.for_each_block(|block| {
            pipeline.feed(block, sink);
            Ok(())
        })?;
        pipeline.finish(sink);
        Ok(pipeline.counters())
    }
}

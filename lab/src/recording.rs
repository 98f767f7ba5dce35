//! Opens any recording, or standard input, as the bytes that a camera would send.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use goldeye_events::{Consumer, Decoder, Defects, Format, Header, Input, Reader, Size, Source, Stream};
use goldeye_io::output::folder_of;
use goldeye_io::progress::{Progress, Unit};

use crate::error::{During, LabError, Result, require};

const BLOCK_BYTES: usize = 1 << 16;

/// A recording whose header has been read.
pub struct Recording {
    name: String,
    reader: Reader,
    stream: Stream,
    trigger_file: Option<PathBuf>,
    /// None for a pipe.
    file_bytes: Option<u64>,
}

impl Recording {
    /// Opens a file, or standard input for `-`. Its file of `triggers` is by default the one beside it. A file that
    /// states no sensor size is taken to have `assumed_sensor`.
    pub fn open(path: &Path, triggers: Option<&Path>, assumed_sensor: Option<Size>) -> Result<Self> {
        let mut recording = Self::open_with(path, triggers, assumed_sensor)?;
        // A fault that the look ahead meets is reported when the reading gets there.
        if recording.is_file() && !triggers.is_some_and(is_pipe) {
            recording.stream =
                Self::open_with(path, triggers, assumed_sensor)?.reader.preview().unwrap_or(recording.stream);
        }
        Ok(recording)
    }

    /// The same, but a file that states its size must have this `sensor`.
    pub fn open_as(path: &Path, triggers: Option<&Path>, sensor: Option<Size>) -> Result<Self> {
        let recording = Self::open(path, triggers, sensor)?;
        if let Some((stated, given)) = recording.stated_sensor().zip(sensor) {
            require!(
                Mismatch,
                stated == given,
                "{} states a {stated} sensor, not {given}; leave out --sensor",
                recording.name
            );
        }
        Ok(recording)
    }

    /// Opens it as a pipe is opened: with no look ahead, which decodes the start of a file twice to learn its trigger line.
    pub fn open_with(path: &Path, triggers: Option<&Path>, assumed_sensor: Option<Size>) -> Result<Self> {
        let name = if path == Path::new("-") { "standard input".into() } else { path.display().to_string() };
        let open = || -> Result<Self> {
            let input = input(path)?;
            let file_bytes = if let Input::File(file) = &input { Some(file.metadata()?.len()) } else { None };
            let mut source = Source::new(input)?;
            let trigger_file = match triggers {
                Some(path) => Some(path.into()),
                None if file_bytes.is_some() && !source.holds_triggers() => trigger_file_beside(path),
                None => None,
            };
            if let Some(path) = &trigger_file {
                let name = path.display().to_string();
                source
                    .set_triggers(&name, self::input(path).during(|| format!("its trigger file {name}"))?)?;
            }
            let reader = source.into_reader(assumed_sensor)?;
            Ok(Self { name: name.clone(), stream: reader.stream(), reader, trigger_file, file_bytes })
        };
        open().during(|| format!("cannot read {name}"))
    }

    /// The path, or "standard input".
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn format(&self) -> Format {
        self.reader.format()
    }

    /// The size that the file itself gives.
    pub fn stated_sensor(&self) -> Option<Size> {
        self.reader.stated_sensor()
    }

    pub fn trigger_file(&self) -> Option<&Path> {
        self.trigger_file.as_deref()
    }

    /// Whether it can be opened and read again, unlike a pipe.
    pub fn is_file(&self) -> bool {
        self.file_bytes.is_some()
    }

    /// About how many bytes [`read`](Self::read) will give. Other formats than RAW do not tell beforehand.
    pub fn expected_bytes(&self) -> Option<u64> {
        self.file_bytes.filter(|_| matches!(self.format(), Format::Raw(_)))
    }

    /// A RAW header for the bytes that [`read`](Self::read) gives.
    pub fn header(&self) -> &Header {
        self.reader.header()
    }

    /// How to decode those bytes.
    pub fn stream(&self) -> Stream {
        self.stream
    }

    /// Reads what there is, without waiting for a pipe to fill `block`. Returns 0 at the end.
    pub fn read(&mut self, block: &mut [u8]) -> Result<usize> {
        self.reader.read(block).during(|| format!("cannot read {}", self.name))
    }

    /// Gives the rest of the recording to `each`, a block at a time, until it fails.
    pub fn for_each_block<E: From<LabError>>(
        &mut self,
        mut each: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut block = vec![0; BLOCK_BYTES];
        loop {
            match self.read(&mut block)? {
                0 => return Ok(()),
                len => each(&block[..len])?,
            }
        }
    }

    /// Decodes the whole recording. It stops if `check` fails after a block.
    pub fn decode<C: Consumer, E: From<LabError>>(
        &mut self,
        consumer: &mut C,
        progress: &dyn Progress,
        check: impl Fn(&mut C) -> Result<(), E>,
    ) -> Result<Defects, E> {
        let mut decoder = Decoder::new(self.stream);
        let meter = progress.task(&format!("reading {}", self.name), self.expected_bytes(), Unit::Bytes);
        self.for_each_block(|block| {
            decoder.feed(block, consumer);
            meter.advance(block.len() as u64).map_err(LabError::from)?;
            check(consumer)
        })?;
        decoder.finish();
        Ok(self.with_truncation(decoder.defects()))
    }

    /// A decoder's defects, and the last record if the file cuts it short.
    pub fn with_truncation(&self, defects: Defects) -> Defects {
        Defects { truncated_bytes: defects.truncated_bytes + self.reader.truncated_bytes(), ..defects }
    }
}

/// What outputs call a recording. Its folder is nobody else's business.
pub fn short_name(path: &Path) -> String {
    match path.file_name() {
        Some(name) if path != Path::new("-") => name.to_string_lossy().into_owned(),
        _ => "standard input".into(),
    }
}

/// Whether reading may have to wait for a writer.
pub fn is_pipe(path: &Path) -> bool {
    path == Path::new("-") || path.metadata().is_ok_and(|about| !about.is_file() && !about.is_dir())
}

fn input(path: &Path) -> Result<Input> {
    if path == Path::new("-") {
        return Ok(Input::Pipe(Box::new(io::stdin())));
    }
    let file = File::open(path)?;
    let metadata = file.metadata()?;
    require!(Invalid, !metadata.is_dir(), "it is a folder; name a file");
    Ok(if metadata.is_file() { Input::File(file) } else { Input::Pipe(Box::new(file)) })
}

/// `path` with `suffix` between its stem and its extension.
pub fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    name.push(suffix);
    path.with_file_name(name).with_added_extension(path.extension().unwrap_or_default())
}

/// Metavision pairs `NAME_cd.dat` with `NAME_trigger.dat`, and `NAME.csv` with `NAME_triggers.csv`. Failing one of the
/// recording's own kind, triggers as text will do.
fn trigger_file_beside(path: &Path) -> Option<PathBuf> {
    let stem = path.file_stem()?.to_string_lossy();
    let extension = path.extension().unwrap_or_default();
    let short = stem.rsplit_once('_').filter(|(_, end)| ["cd", "td"].contains(&&*end.to_lowercase()));
    let short = short.map(|(stem, _)| path.with_file_name(stem).with_added_extension(extension));
    // A copy that has been through Windows may have changed the case of what follows the name.
    let mut beside: Vec<_> = std::fs::read_dir(folder_of(path))
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.file_name())
        .collect();
    beside.sort();
    let named = |base: &Path, suffix: &str| {
        let exact = with_suffix(base, suffix);
        let stem = base.file_stem()?.as_encoded_bytes();
        let alike = beside.iter().filter(|name| {
            name.as_encoded_bytes().starts_with(stem)
                && exact.file_name().is_some_and(|own| name.eq_ignore_ascii_case(own))
        });
        std::iter::once(exact.clone())
            .chain(alike.map(|name| path.with_file_name(name)))
            .find(|file| file.is_file())
    };
    let bases: Vec<PathBuf> = [path.to_owned()].into_iter().chain(short).collect();
    let as_text =
        ["csv", "txt"].into_iter().flat_map(|text| bases.iter().map(move |base| base.with_extension(text)));
    bases.iter().cloned().chain(as_text).find_map(|base| {
        ["_triggers", "_trigger", ".triggers"].into_iter().find_map(|suffix| named(&base, suffix))
    })
}

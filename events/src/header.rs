//! The `% key value` lines that start RAW and DAT files.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Read};

use crate::decode::{Encoding, Stream, TimeWords, evt2};
use crate::recipe::{MAX_SENSOR_SIDE, Size};

/// Cameras write a few hundred bytes.
pub const MAX_HEADER_BYTES: usize = 1 << 20;

/// Our own key, for times that start beyond the range of the encoding's clock.
const EPOCH_KEY: &str = "epoch_us";

/// Our own key, for a stream that has time words only where its events need them.
const TIME_WORDS_KEY: &str = "time_words";

/// Our own key, for triggers that came as a list of times.
const TRIGGER_EDGES_KEY: &str = "trigger_edges";

/// The keys that say how the words are laid out.
const LAYOUT_KEYS: [&str; 9] =
    [EPOCH_KEY, "Data", "format", "evt", "geometry", "endianness", "Width", "Height", "Version"];

#[derive(Debug, thiserror::Error)]
pub enum HeaderError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("its header is longer than the limit of {MAX_HEADER_BYTES} bytes; check that it is a recording")]
    TooLong,
    #[error("it ends inside its header; copy or record it again")]
    Cut,
    #[error("its header gives {EPOCH_KEY} as {0:?}; it must be a multiple of 2^34 below 2^62")]
    BadEpoch(String),
    #[error("its header names no encoding; add a line such as `% format EVT3;height=480;width=640`")]
    NoEncoding,
    #[error("its encoding is {0:?}, which goldeye does not read; record as EVT2, EVT2.1 or EVT3")]
    UnknownEncoding(String),
    #[error(
        "its header gives no sensor size and no known system_ID; add a line such as `% geometry 640x480`"
    )]
    NoSize,
    #[error("its header gives the sensor size {0:?}; each side must be from 1 to {MAX_SENSOR_SIDE} pixels")]
    BadSize(String),
    #[error("its header gives two sensor sizes, {0} and {1}; remove the wrong one")]
    TwoSizes(Size, Size),
}

/// A recording's header. Of two lines with one key, the later counts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Header {
    fields: BTreeMap<String, String>,
}

impl Header {
    /// A header that Metavision accepts for such a stream.
    pub fn new(encoding: Encoding, sensor: Size) -> Self {
        Self::default().with_layout(encoding, sensor)
    }

    /// Keeps what the header says of the camera, and describes another layout of words.
    pub fn with_layout(mut self, encoding: Encoding, sensor: Size) -> Self {
        self.fields.retain(|key, _| !LAYOUT_KEYS.contains(&key.as_str()));
        let mut format = encoding.name().to_owned();
        // Metavision 3, which wrote such a header, refuses a size here. Later ones also read `geometry`.
        if self.camera_model().is_none() || self.get("camera_integrator_name").is_some() {
            format += &format!(";height={};width={}", sensor.height, sensor.width);
        }
        let version = match encoding {
            Encoding::Evt2 => "2.0",
            Encoding::Evt3 => "3.0",
            Encoding::Evt21 { legacy } => {
                format += if legacy { ";endianness=legacy" } else { ";endianness=little" };
                "2.1"
            }
        };
        self.set("evt", version);
        self.set("format", &format);
        self.set("geometry", &sensor.to_string());
        self
    }

    /// The header of these events once they are converted to EVT2.
    pub(crate) fn converted(self, sensor: Size) -> Self {
        let mut header = self.with_layout(Encoding::Evt2, sensor);
        header.set(TIME_WORDS_KEY, "sparse");
        header
    }

    /// States what is to be added to every time.
    pub(crate) fn with_epoch(mut self, epoch_us: u64) -> Self {
        if epoch_us > 0 {
            self.set(EPOCH_KEY, &epoch_us.to_string());
        }
        self
    }

    /// Reads the header, and returns it with the bytes of data that had to be read to find its end.
    ///
    /// It ends after `% end`, or before the first line that does not start with `% ` or is not text. A NUL
    /// ends a value, as it does in C.
    pub fn read(reader: &mut dyn BufRead) -> Result<(Self, Vec<u8>), HeaderError> {
        let (header, mut bytes, data_at) = Self::scan(reader)?;
        Ok((header, bytes.split_off(data_at)))
    }

    /// Returns the header, every byte that was read, and where among them the data starts.
    pub(crate) fn scan(reader: &mut dyn BufRead) -> Result<(Self, Vec<u8>, usize), HeaderError> {
        let mut header = Self::default();
        let mut seen = Vec::new();
        let mut line_at = 0;
        for byte in reader.bytes() {
            let byte = byte?;
            seen.push(byte);
            let line = &seen[line_at..];
            let is_text =
                !byte.is_ascii_control() || b"\t\r\n".contains(&byte) || (byte == 0 && has_key(line));
            if !is_text || !b"% ".starts_with(&line[..line.len().min(2)]) {
                return Ok((header, seen, line_at));
            }
            if seen.len() > MAX_HEADER_BYTES {
                return Err(HeaderError::TooLong);
            }
            if byte == b'\n' {
                line_at = seen.len();
                if !header.add_line(&String::from_utf8_lossy(&line[2..])) {
                    break;
                }
            }
        }
        match seen[line_at..].trim_ascii_end() {
            b"" | b"% end" => Ok((header, seen.clone(), seen.len())),
            _ => Err(HeaderError::Cut),
        }
    }

    /// Parses the header that a live camera gives as text.
    pub fn parse(text: &str) -> Result<Self, HeaderError> {
        Ok(Self::read(&mut format!("{text}\n").as_bytes())?.0)
    }

    /// Returns false for the line that ends the header.
    fn add_line(&mut self, line: &str) -> bool {
        let line = line.split('\0').next().unwrap_or_default().trim();
        let (key, value) = line.split_once([' ', '\t']).unwrap_or((line, ""));
        self.set(key, value);
        key != "end"
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.fields.get(key).map(String::as_str)
    }

    /// Sets a line. Characters that would break it become spaces, or underscores in the key.
    pub fn set(&mut self, key: &str, value: &str) {
        if !key.is_empty() && key != "end" {
            let key = key.replace(|c: char| c.is_control() || c.is_whitespace(), "_");
            self.fields.insert(key, value.replace(char::is_control, " ").trim().into());
        }
    }

    pub fn fields(&self) -> &BTreeMap<String, String> {
        &self.fields
    }

    /// Whether any line says that the events were simulated.
    pub fn simulated(&self) -> bool {
        self.fields.values().any(|value| value.to_ascii_lowercase().contains("simulated"))
    }

    /// Whether the triggers came as a list of times, so that no falling edge is missing.
    pub fn has_only_rising_edges(&self) -> bool {
        self.get(TRIGGER_EDGES_KEY) == Some("rising")
    }

    pub(crate) fn note_only_rising_edges(&mut self) {
        self.set(TRIGGER_EDGES_KEY, "rising");
    }

    /// The header as it stands in a file, with `% end`.
    pub fn to_bytes(&self) -> Vec<u8> {
        let lines = self.fields.iter().map(|(key, value)| format!("% {key} {value}\n"));
        lines.chain(["% end\n".into()]).collect::<String>().into_bytes()
    }

    /// How to decode the bytes that follow.
    pub fn stream(&self) -> Result<Stream, HeaderError> {
        let encoding = self.encoding()?;
        let sensor = self.sensor()?.ok_or(HeaderError::NoSize)?;
        let epoch = self.get(EPOCH_KEY).unwrap_or("0");
        let epoch_us = epoch.parse().ok().filter(|&us: &u64| us % evt2::PERIOD_US == 0 && us <= 1 << 62);
        let epoch_us = epoch_us.ok_or_else(|| HeaderError::BadEpoch(excerpt(epoch)))?;
        let time_words = match self.get(TIME_WORDS_KEY) {
            Some("sparse") => TimeWords::Sparse,
            _ => TimeWords::Unknown,
        };
        Ok(Stream {
            epoch_us,
            time_words,
            blind_start_us: self.blind_start_us(),
            ..Stream::new(encoding, sensor)
        })
    }

    /// A Gen3.1 drops all events for 500 ms after its start, or on an EVK3 for 250 ms.
    fn blind_start_us(&self) -> u64 {
        let is_gen31 = self.get("sensor_generation") == Some("3.1")
            || self.get("sensor_name") == Some("Gen3.1")
            || self.get("plugin_name").is_some_and(|name| name.contains("gen31"));
        match self.system_id().filter(|_| self.is_prophesee()) {
            Some(40) => 250_000,
            Some(28 | 34 | 35 | 41 | 162) => 500_000,
            _ if is_gen31 => 500_000,
            _ => 0,
        }
    }

    /// Whether it is EVT2.1, and does not say which half of a word comes first.
    pub(crate) fn lacks_word_order(&self) -> bool {
        matches!(self.encoding(), Ok(Encoding::Evt21 { .. })) && self.word_order().is_none()
    }

    fn word_order(&self) -> Option<&str> {
        self.format_option("endianness").or(self.get("endianness"))
    }

    /// From `format`, else `evt`, else the camera model.
    pub fn encoding(&self) -> Result<Encoding, HeaderError> {
        let named = self.get("format").and_then(|format| format.split(';').next()).or(self.get("evt"));
        match named.map(|name| name.trim().to_ascii_uppercase()).as_deref() {
            Some("EVT2" | "2.0") => Ok(Encoding::Evt2),
            Some("EVT3" | "3.0") => Ok(Encoding::Evt3),
            Some("EVT21" | "EVT2.1" | "2.1") => {
                let legacy = match self.word_order() {
                    Some(order) => order == "legacy",
                    None => self.is_prophesee() && self.system_id().is_none_or(|id| id < 55),
                };
                Ok(Encoding::Evt21 { legacy })
            }
            Some(other) => Err(HeaderError::UnknownEncoding(excerpt(other))),
            None => self.camera_model().map(|(encoding, _)| encoding).ok_or(HeaderError::NoEncoding),
        }
    }

    /// From `format`, `geometry` or DAT's `Width` and `Height`, else the camera model.
    pub fn sensor(&self) -> Result<Option<Size>, HeaderError> {
        let stated = [
            self.format_option("width").zip(self.format_option("height")),
            self.get("geometry").map(|text| text.split_once(['x', ',']).unwrap_or((text, ""))),
            self.get("Width").zip(self.get("Height")),
        ];
        let mut sensor = None;
        for (width, height) in stated.into_iter().flatten() {
            let text = format!("{width}x{height}");
            let size = text.parse().map_err(|_| HeaderError::BadSize(excerpt(&text)))?;
            if let Some(other) = sensor.replace(size).filter(|&other| other != size) {
                return Err(HeaderError::TwoSizes(other, size));
            }
        }
        Ok(sensor.or(self.camera_model().map(|(_, size)| size)))
    }

    fn format_option(&self, name: &str) -> Option<&str> {
        let mut options = self.get("format")?.split(';').filter_map(|option| option.split_once('='));
        options.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim())
    }

    fn system_id(&self) -> Option<u32> {
        self.get("system_ID")?.parse().ok()
    }

    fn is_prophesee(&self) -> bool {
        let integrator = self.get("camera_integrator_name").or(self.get("integrator_name"));
        integrator.is_none_or(|name| name == "Prophesee")
    }

    /// Old files give only the number of a Prophesee system.
    fn camera_model(&self) -> Option<(Encoding, Size)> {
        const VGA: Size = Size { width: 640, height: 480 };
        const HD: Size = Size { width: 1280, height: 720 };
        match self.system_id().filter(|_| self.is_prophesee())? {
            21 | 23 | 25 | 28 | 29 | 33 | 34 | 35 | 41 | 151 | 153 | 161 | 162 => Some((Encoding::Evt2, VGA)),
            40 => Some((Encoding::Evt3, VGA)),
            26 | 31 | 39 => Some((Encoding::Evt2, HD)),
            30 | 46 | 48 | 49 | 50 => Some((Encoding::Evt3, HD)),
            _ => None,
        }
    }
}

/// Whether a line starts with `% ` and a word, as binary data hardly does.
fn has_key(line: &[u8]) -> bool {
    line.get(2..5).is_some_and(|key| key.iter().all(|&byte| byte.is_ascii_alphabetic() || byte == b'_'))
}

/// As much of a file's text as belongs in a message.
pub(crate) fn excerpt(text: &str) -> String {
    text.chars().take(60).collect()
}

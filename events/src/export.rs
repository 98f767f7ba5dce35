//! Turns a decoded stream into the bytes of a RAW, CSV or NumPy file.

use std::io::{self, Write};

use crate::decode::{Consumer, evt2};
use crate::event::{Batch, Trigger};
use crate::header::Header;
use crate::recipe::Size;
use crate::writer::Evt2Writer;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExportFormat {
    /// EVT2, with the triggers in the stream.
    Raw,
    /// Lines of `x,y,p,t`, and of `p,id,t` in a second file.
    Csv,
    /// Metavision's structured arrays, of events and, in a second file, of triggers.
    Npy,
}

/// A [`Consumer`] that writes events to one output and, unless the format is RAW, triggers to another.
pub struct Exporter<'a> {
    format: ExportFormat,
    outputs: [&'a mut dyn Write; 2],
    counts: [u64; 2],
    header: Header,
    sensor: Option<Size>,
    started: bool,
    writer: Evt2Writer,
    bytes: Vec<u8>,
    error: Option<io::Error>,
}

const EVENTS: usize = 0;
const TRIGGERS: usize = 1;

impl<'a> Exporter<'a> {
    /// `header` describes the source. RAW needs a `sensor`; CSV states it if there is one.
    pub fn new(
        format: ExportFormat,
        header: &Header,
        sensor: Option<Size>,
        events: &'a mut dyn Write,
        triggers: &'a mut dyn Write,
    ) -> Self {
        Self {
            format,
            outputs: [events, triggers],
            counts: [0; 2],
            header: header.clone(),
            sensor,
            started: false,
            writer: Evt2Writer::new(),
            bytes: Vec::new(),
            error: None,
        }
    }

    /// The first failure to write. Nothing is written after it.
    pub fn check(&mut self) -> io::Result<()> {
        self.error.take().map_or(Ok(()), Err)
    }

    pub fn event_count(&self) -> u64 {
        self.counts[EVENTS]
    }

    pub fn trigger_count(&self) -> u64 {
        self.counts[TRIGGERS]
    }

    /// Ends the files. Returns the bytes to write over the start of the events' and the triggers' output.
    pub fn finish(mut self) -> io::Result<[Vec<u8>; 2]> {
        self.start(0);
        self.check()?;
        Ok([EVENTS, TRIGGERS].map(|output| match self.format {
            ExportFormat::Npy => records_header(output, self.counts[output]),
            ExportFormat::Raw | ExportFormat::Csv => Vec::new(),
        }))
    }

    /// Writes the headers, once the first time is known.
    fn start(&mut self, t_us: u64) {
        if std::mem::replace(&mut self.started, true) {
            return;
        }
        match (self.format, self.sensor) {
            (ExportFormat::Raw, Some(sensor)) => {
                let header = std::mem::take(&mut self.header).converted(sensor);
                self.bytes = header.with_epoch(t_us - t_us % Evt2Writer::PERIOD_US).to_bytes();
            }
            (ExportFormat::Raw, None) => self.error = Some(io::Error::other("RAW needs a sensor size")),
            (ExportFormat::Csv, sensor) => {
                if let Some(Size { width, height }) = sensor {
                    self.bytes.extend(format!("%geometry:{width},{height}\n").bytes());
                }
                if self.header.simulated() {
                    self.bytes.extend(b"%origin:simulated\n");
                }
            }
            (ExportFormat::Npy, _) => {
                self.bytes = records_header(TRIGGERS, 0);
                self.send(TRIGGERS);
                self.bytes = records_header(EVENTS, 0);
            }
        }
        self.send(EVENTS);
    }

    fn send(&mut self, output: usize) {
        if self.error.is_none() {
            self.error = self.outputs[output].write_all(&self.bytes).err();
        }
        self.bytes.clear();
    }
}

impl Consumer for Exporter<'_> {
    fn events(&mut self, batch: Batch<'_>) {
        let out = &mut self.bytes;
        match self.format {
            ExportFormat::Raw => batch.iter().for_each(|event| {
                self.writer.bridge(out, event.t_us);
                self.writer.event(out, event);
            }),
            ExportFormat::Csv => {
                batch.iter().for_each(|event| {
                    line(out, [event.x.into(), event.y.into(), event.on.into(), event.t_us])
                });
            }
            ExportFormat::Npy => batch.iter().for_each(|event| {
                let fields = u64::from(event.x) | u64::from(event.y) << 16 | u64::from(event.on) << 32;
                out.extend_from_slice(&fields.to_le_bytes()[..6]);
                out.extend_from_slice(&event.t_us.to_le_bytes());
            }),
        }
        self.counts[EVENTS] += batch.len() as u64;
        self.send(EVENTS);
    }

    fn trigger(&mut self, trigger: Trigger) {
        let out = &mut self.bytes;
        match self.format {
            ExportFormat::Raw => {
                self.writer.bridge(out, trigger.t_us);
                self.writer.trigger(out, trigger);
            }
            ExportFormat::Csv => line(out, [trigger.rising.into(), trigger.channel.into(), trigger.t_us]),
            ExportFormat::Npy => {
                out.extend(i16::from(trigger.rising).to_le_bytes());
                out.extend(trigger.t_us.to_le_bytes());
                out.extend(i16::from(trigger.channel).to_le_bytes());
            }
        }
        self.counts[TRIGGERS] += 1;
        self.send(if self.format == ExportFormat::Raw { EVENTS } else { TRIGGERS });
    }

    fn time(&mut self, t_us: u64) {
        if self.format == ExportFormat::Raw {
            self.writer.bridge(&mut self.bytes, t_us);
            self.send(EVENTS);
        }
    }

    /// RAW keeps the loss, as a camera's drop marker at either end of it.
    fn loss(&mut self, until_us: u64) {
        if self.format == ExportFormat::Raw {
            self.bytes.extend(evt2::DROP_WORD.to_le_bytes());
            if self.writer.is_before(until_us) {
                self.writer.bridge(&mut self.bytes, until_us);
                self.bytes.extend(evt2::DROP_WORD.to_le_bytes());
            }
            self.send(EVENTS);
        }
    }

    fn jump(&mut self, _from_us: Option<u64>, to_us: u64) {
        self.start(to_us);
        if self.format == ExportFormat::Raw {
            self.writer.time(&mut self.bytes, to_us);
            self.send(EVENTS);
        }
    }
}

#[inline]
fn line<const N: usize>(out: &mut Vec<u8>, values: [u64; N]) {
    for (index, value) in values.into_iter().enumerate() {
        out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
        out.push(if index + 1 < N { b',' } else { b'\n' });
    }
}

fn records_header(output: usize, count: u64) -> Vec<u8> {
    let fields = match output {
        EVENTS => "('x', '<u2'), ('y', '<u2'), ('p', '<i2'), ('t', '<i8')",
        _ => "('p', '<i2'), ('t', '<i8'), ('id', '<i2')",
    };
    npy_header(&format!("[{fields}]"), &format!("{count},"))
}

/// The header of an `.npy` file, from NumPy's text for a type and for up to three sizes. Its length does not depend
/// on the sizes, so it can be written again once the count is known.
pub fn npy_header(kind: &str, sizes: &str) -> Vec<u8> {
    let fields = format!("{{'descr': {kind}, 'fortran_order': False, 'shape': ({sizes}), }}");
    let length = (120 + kind.len()).next_multiple_of(64) - 10;
    let text = format!("{fields:0$}\n", length - 1);
    [b"\x93NUMPY\x01\x00", &(length as u16).to_le_bytes()[..], text.as_bytes()].concat()
}

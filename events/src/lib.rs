//! Bytes to events to bins: formats, filters, trigger segments and binning.
//!
//! Nothing here starts a thread, reads a clock, or opens a file or a socket. A [`Reader`] gives any
//! recording as a camera's bytes, a [`Decoder`] turns those into events, and a [`Pipeline`] turns them
//! into the bins that a [`Recipe`] describes.

mod biases;
mod binner;
mod calibration;
mod decode;
mod event;
mod export;
mod filter;
mod formats;
mod header;
mod histogram;
mod hot_pixels;
mod lanes;
mod marker;
mod pipeline;
mod recipe;
mod rhythm;
mod scanner;
mod summary;
mod survey;
mod writer;

pub use biases::unlike_biases;
pub use binner::Binner;
pub use calibration::{Affine, Calibration};
pub use decode::{Consumer, Decoder, Defects, Encoding, MAX_TIME_STEP_US, Stream, TimeWords, evt2};
pub use event::{Batch, Event, Trigger};
pub use export::{ExportFormat, Exporter, npy_header};
pub use formats::{Format, FormatError, Input, Reader, Source};
pub use header::{Header, HeaderError, MAX_HEADER_BYTES};
pub use hot_pixels::{HotPixel, HotPixelRule};
pub use marker::{MARKER_FRAME_US, MARKER_LEAD_FRAMES, MARKER_NUMBERS, MARKER_TAIL, marker_lead};
pub use pipeline::{Bin, Counters, Damage, Pipeline, Schedule, Segment, Sink, TriggerFaults};
pub use recipe::{
    AntiFlicker, Contrast, Downsampling, Edge, Filters, MAX_HOT_PIXELS, MAX_SENSOR_SIDE, Recipe, RecipeError,
    Region, Segments, Showing, Size, TriggerRule, USUAL_FRAMES,
};
pub use rhythm::{LineWatch, Rhythm, Usual};
pub use scanner::{Gap, Scanner};
pub use summary::{ChannelSummary, Summary};
pub use survey::{Openings, Survey};
pub use writer::{Evt2Writer, Evt3Writer};

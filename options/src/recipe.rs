//! The options that change a recipe. Each one that is left out keeps the value of a base recipe.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use goldeye_events::{AntiFlicker, Contrast, Downsampling, Edge, Region, Segments, Size, TriggerRule};
use goldeye_lab::{RecipeChanges, TriggerChanges};
use serde::{Deserialize, Serialize};

/// Region, bins, filters and trigger rule.
#[derive(Clone, Debug, Default, PartialEq, clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Preprocessing")]
pub struct RecipeArgs {
    /// The pixels to use
    #[arg(long, value_name = "X,Y,WIDTH,HEIGHT")]
    pub region: Option<Region>,
    /// The cells that the region is divided into
    #[arg(long, value_name = "WIDTHxHEIGHT")]
    pub grid: Option<Size>,
    /// The length of one step, in microseconds
    #[arg(long, value_name = "US")]
    pub bin_us: Option<u32>,
    /// From the opening edge to the start of step 0, in microseconds
    #[arg(long, value_name = "US")]
    pub delay_us: Option<u32>,
    /// Drop the events of the pixels in this file from `goldeye hot-pixels`
    #[arg(long, value_name = "FILE")]
    pub hot_pixels: Option<PathBuf>,
    /// Activity filter: keep an event only if a neighbouring pixel had one at most this long before
    #[arg(long, value_name = "US")]
    pub activity_us: Option<u32>,
    /// Spatio-temporal contrast filter: keep an event only if its pixel had one of the same polarity at
    /// most this long before
    #[arg(long, value_name = "US")]
    pub contrast_us: Option<u32>,
    /// Let the contrast filter keep only the second event of each burst
    #[arg(long, requires = "contrast_us")]
    pub cut_trail: bool,
    /// Anti-flicker filter: drop the events of pixels that blink at a frequency in this band
    #[arg(long, value_name = "MIN-MAX", value_parser = band)]
    pub anti_flicker_hz: Option<(u32, u32)>,
    /// How many periods in a row make a pixel count as flickering [default: 7]
    #[arg(long, value_name = "N", requires = "anti_flicker_hz")]
    pub anti_flicker_periods: Option<u32>,
    /// Downsample like an insect's eye: a cell fires when its ON and OFF events differ by this many
    #[arg(long, value_name = "THRESHOLD")]
    pub insect_eye: Option<u32>,
    #[command(flatten)]
    pub trigger: TriggerArgs,
}

impl RecipeArgs {
    pub fn changes(&self) -> RecipeChanges {
        let periods = self.anti_flicker_periods.unwrap_or(7);
        RecipeChanges {
            region: self.region,
            grid: self.grid,
            bin_us: self.bin_us,
            delay_us: self.delay_us,
            hot_pixels: self.hot_pixels.clone(),
            activity_us: self.activity_us,
            contrast: self
                .contrast_us
                .map(|threshold_us| Contrast { threshold_us, cut_trail: self.cut_trail }),
            anti_flicker: self.anti_flicker_hz.map(|(min_hz, max_hz)| AntiFlicker {
                min_hz,
                max_hz,
                periods,
            }),
            downsampling: self.insect_eye.map(|threshold| Downsampling::InsectEye { threshold }),
            trigger: self.trigger.changes(),
        }
    }
}

/// How the bench's trigger is wired.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::Args, Serialize, Deserialize)]
#[command(about = None, long_about = None, next_help_heading = "Trigger")]
#[serde(default, deny_unknown_fields)]
pub struct TriggerArgs {
    /// The trigger's id in the stream [default: 0, or the first channel with edges if 0 has none]
    #[arg(long = "trigger-channel", value_name = "ID")]
    pub channel: Option<u8>,
    /// The edge that opens a segment [default: rising]
    #[arg(long = "trigger-edge", value_name = "EDGE", value_parser = edge())]
    pub edge: Option<Edge>,
    /// Ignore pulses and bounces shorter than this, in microseconds
    #[arg(long, value_name = "US")]
    pub min_pulse_us: Option<u32>,
    /// Where segments end: `gate` (at the opposite edge; the default), `pulse:US` (that long after a start
    /// pulse), `pulses:N` (after N pulses, one a frame), `pulses:N+B` (the same, where B blank pictures then pulse too); or with no trigger cable `marker` or `marker:N` (the N frames, by default 18,
    /// after each marker in the light), `free` (run free: find the
    /// target, and keep following it) or `timer:US` (start afresh at that interval)
    #[arg(long, value_name = "RULE")]
    #[serde(with = "as_text")]
    pub segments: Option<Segments>,
}

impl TriggerArgs {
    pub fn changes(&self) -> TriggerChanges {
        let Self { channel, edge, min_pulse_us, segments } = *self;
        TriggerChanges { channel, edge, min_pulse_us, segments }
    }

    /// Changes `base` by the options that were given.
    pub fn apply(&self, base: TriggerRule) -> TriggerRule {
        self.changes().apply(base)
    }

    /// These options, with those left out taken from `other`.
    pub fn or(self, other: Self) -> Self {
        Self {
            channel: self.channel.or(other.channel),
            edge: self.edge.or(other.edge),
            min_pulse_us: self.min_pulse_us.or(other.min_pulse_us),
            segments: self.segments.or(other.segments),
        }
    }
}

fn edge() -> impl TypedValueParser<Value = Edge> {
    PossibleValuesParser::new(["rising", "falling"])
        .map(|name| if name == "rising" { Edge::Rising } else { Edge::Falling })
}

fn band(text: &str) -> Result<(u32, u32), &'static str> {
    let parse = |(min, max): (&str, &str)| min.trim().parse().ok().zip(max.trim().parse().ok());
    text.split_once(['-', ',']).and_then(parse).ok_or("expected MIN-MAX in whole hertz, such as 90-130")
}

/// A configuration file spells the rule as the command line does.
mod as_text {
    use goldeye_events::Segments;
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

    pub fn serialize<S: Serializer>(rule: &Option<Segments>, serializer: S) -> Result<S::Ok, S::Error> {
        rule.map(|rule| rule.to_string()).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Segments>, D::Error> {
        Option::<String>::deserialize(deserializer)?
            .map(|text| text.parse().map_err(Error::custom))
            .transpose()
    }
}

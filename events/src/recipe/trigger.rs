//! The rule by which trigger edges cut a stream into segments.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::RecipeError;

/// The steps in a segment of a free run.
pub const FREE_STEPS: u32 = 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Edge {
    #[default]
    Rising,
    Falling,
}

/// Where segments start and end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Segments {
    /// From an opening edge to the opposite edge.
    #[default]
    Gate,
    /// From an opening edge, for a fixed time.
    Pulse { duration_us: u32 },
    /// From an opening edge, for `count` pulses: one for each frame of a target.
    Pulses { count: u32 },
    /// Back to back from the stream's first time word. Needs no trigger.
    Timer { duration_us: u32 },
    /// One unbroken stream of bins from the first time word, reported [`FREE_STEPS`] at a time. The delay does not
    /// apply, and the network runs on from one segment into the next.
    Free,
}

impl Segments {
    pub fn needs_edges(self) -> bool {
        !matches!(self, Self::Timer { .. } | Self::Free)
    }
}

impl fmt::Display for Segments {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gate => write!(f, "gate"),
            Self::Free => write!(f, "free"),
            Self::Pulse { duration_us } => write!(f, "pulse:{duration_us}"),
            Self::Pulses { count } => write!(f, "pulses:{count}"),
            Self::Timer { duration_us } => write!(f, "timer:{duration_us}"),
        }
    }
}

impl FromStr for Segments {
    type Err = RecipeError;

    fn from_str(text: &str) -> Result<Self, RecipeError> {
        match text.split_once(':').map(|(name, number)| (name, number.parse())) {
            None if text == "gate" => Ok(Self::Gate),
            None if text == "free" => Ok(Self::Free),
            Some(("pulse", Ok(duration_us))) => Ok(Self::Pulse { duration_us }),
            Some(("pulses", Ok(count))) => Ok(Self::Pulses { count }),
            Some(("timer", Ok(duration_us))) => Ok(Self::Timer { duration_us }),
            _ => {
                Err(RecipeError::Syntax("gate, free, pulse:MICROSECONDS, pulses:COUNT or timer:MICROSECONDS"))
            }
        }
    }
}

/// How trigger edges cut the stream into segments.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TriggerRule {
    /// The id in the stream. Without one: 0 if it has edges, else the first channel that has.
    pub channel: Option<u8>,
    /// The edge that opens a segment.
    pub edge: Edge,
    /// An edge counts only if the line is at its level this long after it.
    pub min_pulse_us: u32,
    pub segments: Segments,
}

//! The rule by which trigger edges cut a stream into segments.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::RecipeError;

/// The steps in a segment of a free run.
pub const FREE_STEPS: u32 = 20;
/// The frames of a target, where `marker` does not name them.
pub const USUAL_FRAMES: u32 = 18;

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
    /// From an opening edge, for `count` pulses: one for each frame of a target. The pulses of `blanks` blank
    /// pictures follow them, and belong to no segment.
    Pulses {
        count: u32,
        #[serde(default, skip_serializing_if = "is_zero")]
        blanks: u32,
    },
    /// Back to back from the stream's first time word. Needs no trigger.
    Timer { duration_us: u32 },
    /// One unbroken stream of bins from the first time word, reported [`FREE_STEPS`] at a time. The delay does not
    /// apply, and the network runs on from one segment into the next.
    Free,
    /// The `frames` frames after each marker in the light. Needs no trigger. Each bin is one of the display's frames,
    /// whatever their period, and the delay does not apply.
    Marker { frames: u32 },
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

impl Segments {
    pub fn needs_edges(self) -> bool {
        !self.runs_by_clock() && !self.is_marked()
    }

    /// Whether one segment follows another, whatever is shown.
    pub fn runs_by_clock(self) -> bool {
        matches!(self, Self::Timer { .. } | Self::Free)
    }

    pub fn is_marked(self) -> bool {
        matches!(self, Self::Marker { .. })
    }
}

impl fmt::Display for Segments {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gate => write!(f, "gate"),
            Self::Free => write!(f, "free"),
            Self::Pulse { duration_us } => write!(f, "pulse:{duration_us}"),
            Self::Pulses { count, blanks: 0 } => write!(f, "pulses:{count}"),
            Self::Pulses { count, blanks } => write!(f, "pulses:{count}+{blanks}"),
            Self::Marker { frames } => write!(f, "marker:{frames}"),
            Self::Timer { duration_us } => write!(f, "timer:{duration_us}"),
        }
    }
}

impl FromStr for Segments {
    type Err = RecipeError;

    fn from_str(text: &str) -> Result<Self, RecipeError> {
        let read = || match text.split_once(':') {
            None if text == "gate" => Some(Self::Gate),
            None if text == "free" => Some(Self::Free),
            None if text == "marker" => Some(Self::Marker { frames: USUAL_FRAMES }),
            Some(("marker", number)) => Some(Self::Marker { frames: number.parse().ok()? }),
            Some(("pulse", number)) => Some(Self::Pulse { duration_us: number.parse().ok()? }),
            Some(("timer", number)) => Some(Self::Timer { duration_us: number.parse().ok()? }),
            Some(("pulses", numbers)) => {
                let (count, blanks) = numbers.split_once('+').unwrap_or((numbers, "0"));
                Some(Self::Pulses { count: count.parse().ok()?, blanks: blanks.parse().ok()? })
            }
            _ => None,
        };
        read().ok_or(RecipeError::Syntax(
            "gate, free, marker, marker:FRAMES, pulse:MICROSECONDS, pulses:COUNT, pulses:COUNT+BLANKS or timer:MICROSECONDS",
        ))
    }
}

/// What is expected of a target.
#[derive(Clone, Copy, Debug)]
pub struct Showing {
    /// 0 if that is not known.
    pub frames: u32,
    pub frame_us: u32,
    pub delay_us: u32,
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

impl TriggerRule {
    /// What the line is like under this rule, and the options that change the `given` one into it.
    pub fn explain(self, given: Self) -> String {
        let pattern = match self.segments {
            Segments::Marker { .. } => {
                return format!("the light carries markers, which takes --segments {}", self.segments);
            }
            Segments::Pulse { .. } => "one pulse for each target",
            Segments::Pulses { blanks: 0, .. } => "one pulse for each frame",
            Segments::Pulses { .. } => "one pulse for each picture, blanks included",
            _ => "a gate",
        };
        let (inverted, edge) = match self.edge {
            Edge::Rising => ("", "rising"),
            Edge::Falling => (", inverted", "falling"),
        };
        let segments = (self.segments != given.segments).then(|| format!("--segments {}", self.segments));
        let edge = (self.edge != given.edge).then(|| format!("--trigger-edge {edge}"));
        let options: Vec<String> = segments.into_iter().chain(edge).collect();
        format!("the trigger line carries {pattern}{inverted}, which takes {}", options.join(" "))
    }
}

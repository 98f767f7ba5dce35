//! Faults of the trigger line, to try out what reads a recording.

use std::str::FromStr;

/// What goes wrong with one target's edges.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EdgeFault {
    LoseOpening,
    LoseClosing,
    /// A rising edge in the gap after the target.
    AddOpening,
    /// A falling edge halfway through the target.
    AddClosing,
    /// A short pulse in the gap after the target.
    AddPulse,
}

impl FromStr for EdgeFault {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Ok(match name {
            "lose-opening" => Self::LoseOpening,
            "lose-closing" => Self::LoseClosing,
            "add-opening" => Self::AddOpening,
            "add-closing" => Self::AddClosing,
            "add-pulse" => Self::AddPulse,
            _ => {
                return Err(
                    "the fault must be lose-opening, lose-closing, add-opening, add-closing or add-pulse",
                );
            }
        })
    }
}

/// The edges of one target, as times and whether each rises.
pub(crate) fn edges(shown: &crate::Shown, faults: &[EdgeFault]) -> impl Iterator<Item = (u64, bool)> + use<> {
    let (start_us, stop_us, has) = (shown.start_us, shown.stop_us, |fault| faults.contains(&fault));
    let in_gap_us = |sixteenths: u64| stop_us + (shown.end_us - stop_us) * sixteenths / 16;
    [
        (start_us, true, !has(EdgeFault::LoseOpening)),
        (start_us.midpoint(stop_us), false, has(EdgeFault::AddClosing)),
        (stop_us, false, !has(EdgeFault::LoseClosing)),
        (in_gap_us(5), true, has(EdgeFault::AddPulse)),
        (in_gap_us(6), false, has(EdgeFault::AddPulse)),
        (in_gap_us(8), true, has(EdgeFault::AddOpening)),
    ]
    .into_iter()
    .filter_map(|(t_us, rising, sent)| sent.then_some((t_us, rising)))
}

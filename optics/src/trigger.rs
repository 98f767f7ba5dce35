//! The trigger line as displays drive it, and its faults, to try out what reads a recording.

use crate::names::named;
use crate::{Settings, Shown};

/// A pulse lasts this share of a frame.
const PULSES_PER_FRAME: u64 = 10;

named! {
    /// What a display signals on its trigger line.
    #[derive(Default)]
    pub enum TriggerPattern for "trigger pattern" {
        /// The line is active for as long as a target is shown.
        #[default]
        Gate = "gate",
        /// One pulse as each target begins.
        Target = "target",
        /// One pulse for each frame of a target, and none in the gap.
        Frame = "frame",
        /// One pulse for each picture, the blank ones of the gap too.
        Picture = "picture",
        /// There is no trigger line.
        Unwired = "none",
    }
}

named! {
    /// What goes wrong with one target's edges.
    pub enum EdgeFault for "fault" {
        /// The target's first edge.
        LoseOpening = "lose-opening",
        /// The edge after that.
        LoseClosing = "lose-closing",
        /// Both edges of the gate, or of the target's middle pulse.
        LosePulse = "lose-pulse",
        /// An opening edge in the gap after the target.
        AddOpening = "add-opening",
        /// A closing edge halfway through the target.
        AddClosing = "add-closing",
        /// A short pulse in the gap after the target.
        AddPulse = "add-pulse",
    }
}

/// How a display drives the camera's trigger input.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TriggerLine {
    pub pattern: TriggerPattern,
    /// The line idles high, and falls where it would rise.
    pub inverted: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Edge {
    pub t_us: u64,
    pub rising: bool,
}

impl TriggerLine {
    /// The edges of one target and of the gap after it, in order.
    pub(crate) fn edges(self, settings: &Settings, shown: &Shown, faults: &[EdgeFault]) -> Vec<Edge> {
        let has = |fault| faults.contains(&fault);
        let mut edges = Vec::new();
        let mut send = |t_us, opens: bool, sent: bool| {
            edges.extend(sent.then_some(Edge { t_us, rising: opens != self.inverted }));
        };

        let pulses = match self.pattern {
            TriggerPattern::Unwired => return Vec::new(),
            TriggerPattern::Gate | TriggerPattern::Target => 1,
            TriggerPattern::Frame => settings.frames,
            TriggerPattern::Picture => settings.frames + settings.gap_frames,
        };
        let width_us = match self.pattern {
            TriggerPattern::Gate => shown.stop_us - shown.start_us,
            _ => shown.frame_us / PULSES_PER_FRAME,
        };
        let middle = pulses.min(settings.frames) / 2;
        for pulse in (0..pulses).filter(|&pulse| pulse != middle || !has(EdgeFault::LosePulse)) {
            let t_us = shown.start_us + u64::from(pulse) * shown.frame_us;
            send(t_us, true, pulse > 0 || !has(EdgeFault::LoseOpening));
            send(t_us + width_us, false, pulse > 0 || !has(EdgeFault::LoseClosing));
        }

        let in_gap_us = |sixteenths: u64| shown.stop_us + (shown.end_us - shown.stop_us) * sixteenths / 16;
        let [stray_start_us, stray_stop_us] = if self.pattern == TriggerPattern::Picture {
            // Between the pulses of the last two pictures, as the gap has pulses of its own.
            let last_us = shown.start_us + u64::from(pulses - 1) * shown.frame_us;
            [5, 4].map(|widths| last_us - widths * width_us)
        } else {
            [5, 6].map(in_gap_us)
        };
        send(shown.start_us.midpoint(shown.stop_us), false, has(EdgeFault::AddClosing));
        send(stray_start_us, true, has(EdgeFault::AddPulse));
        send(stray_stop_us, false, has(EdgeFault::AddPulse));
        send(in_gap_us(8), true, has(EdgeFault::AddOpening));
        edges.sort_by_key(|edge| edge.t_us);
        edges
    }
}

//! Numbers a recording's segments by the markers in its light, if it has any.

use std::collections::BTreeSet;

use goldeye_events::{Edge, Segment, Segments, TriggerRule, USUAL_FRAMES};
use goldeye_io::progress::Progress;
use goldeye_numerics::quantile;

use super::input::Input;
use super::labels::Labels;
use super::outline::Outline;
use crate::error::{Result, require};
use crate::gates::{Gate, Mark, Repair};

/// The number of a segment that no label may be given to.
pub const UNPROVED: u64 = u64::MAX;
/// A trigger line times the targets if it gates this many tenths of them.
const GATED_TENTHS: usize = 9;

pub struct Marked {
    /// A gate, if the line has one and the given rule asks for it. Otherwise the markers give the times too.
    pub trigger: TriggerRule,
    /// One for each segment that a pipeline opens by that rule.
    pub gates: Vec<Gate>,
    pub repairs: Vec<Repair>,
    pub frame_us: u32,
    pub gate_us: i64,
}

/// `None` if the recording has no marker.
pub fn number(
    input: &Input,
    labels: &Labels,
    given: TriggerRule,
    progress: &dyn Progress,
) -> Result<Option<Marked>> {
    let frames = match (labels.usual_rows(), given.segments) {
        (0, Segments::Marker { frames }) => frames,
        (0, _) => USUAL_FRAMES,
        (rows, _) => rows.min(1000) as u32,
    };
    let by_markers = TriggerRule { segments: Segments::Marker { frames }, ..given };
    let outline = Outline::of_markers(input, by_markers, given.segments.is_marked(), progress)?;
    let proved = proved(&outline.segments);
    let name = &input.name;
    // Fewer may be chance, in light that blinks for other reasons.
    let seen = outline.segments.len();
    if seen < 3.min(labels.segments.len()) {
        return Ok(None);
    }
    let labelled = |segment: &&Segment| labels.segments.contains_key(&number_of(segment));
    let proved: Vec<&Segment> = proved.into_iter().filter(labelled).collect();
    require!(
        Mismatch,
        !proved.is_empty(),
        "{name} has {seen} markers, but none of a labelled target whose {frames} frames came on time. Check that the \
         labels are this recording's, and that the player drops no frames; --segments marker:N gives another count"
    );
    let length_us = |segment: &&Segment| (segment.end_us - segment.start_us) as i64;
    let marked_us = quantile(proved.iter().map(length_us), 0.5).unwrap_or(0);
    let frame_us = marked_us / i64::from(frames);

    let gated = [given.edge, if given.edge == Edge::Rising { Edge::Falling } else { Edge::Rising }]
        .into_iter()
        .filter(|_| given.segments == Segments::Gate)
        .find_map(|edge| {
            let rule = TriggerRule { edge, ..given };
            let marks = outline.marks(TriggerRule { min_pulse_us: 0, ..rule }, input.stream.main_channel);
            let gates: Vec<Gate> =
                proved.iter().filter_map(|segment| gate_of(segment, &marks, frame_us)).collect();
            (10 * gates.len() >= GATED_TENTHS * proved.len()).then_some((rule, gates))
        });
    let (trigger, gates) = gated.unwrap_or_else(|| {
        let indices: BTreeSet<u64> = proved.iter().map(|segment| segment.index).collect();
        let gate = |segment: &Segment| Gate {
            segment: if indices.contains(&segment.index) { number_of(segment) } else { UNPROVED },
            start_us: segment.start_us as i64,
            end_us: segment.end_us as i64,
        };
        (by_markers, outline.segments.iter().map(gate).collect())
    });
    let found: BTreeSet<u64> = gates.iter().map(|gate| gate.segment).collect();
    let missing = labels.segments.keys().filter(|segment| !found.contains(segment));
    let lengths_us =
        gates.iter().filter(|gate| gate.segment != UNPROVED).map(|gate| gate.end_us - gate.start_us);
    Ok(Some(Marked {
        trigger,
        gate_us: quantile(lengths_us, 0.5).unwrap_or(marked_us),
        repairs: missing.map(|&segment| Repair::Unmarked(segment)).collect(),
        gates,
        frame_us: frame_us as u32,
    }))
}

fn number_of(segment: &Segment) -> u64 {
    segment.marker.map_or(UNPROVED, u64::from)
}

/// The whole segments of the longest run of rising numbers. Any other run is a player that has started again, or is
/// of another batch, and nothing says which.
fn proved(segments: &[Segment]) -> Vec<&Segment> {
    let whole: Vec<&Segment> = segments.iter().filter(|segment| !segment.damage.any()).collect();
    let runs = whole.chunk_by(|early, late| early.marker < late.marker);
    runs.rev().max_by_key(|run| run.len()).unwrap_or_default().to_vec()
}

/// The gate that opens in the dark before a marked target, and closes with it.
fn gate_of(segment: &Segment, marks: &[Mark], frame_us: i64) -> Option<Gate> {
    let start_us = segment.start_us as i64;
    let next = marks.partition_point(|mark| mark.t_us <= start_us + frame_us / 4);
    let opening =
        marks.get(next.checked_sub(1)?).filter(|mark| mark.opens && mark.t_us >= start_us - 4 * frame_us)?;
    let closing =
        marks.get(next).filter(|mark| !mark.opens && (mark.t_us - segment.end_us as i64).abs() < frame_us)?;
    Some(Gate { segment: number_of(segment), start_us: opening.t_us, end_us: closing.t_us })
}

//! What a labelled recording says about its own bench, and whether its labels are in step with it.

use goldeye_events::{Filters, Pipeline, Recipe, Region, Segments, Showing, Size, Survey, TriggerRule};
use goldeye_io::progress::Progress;
use goldeye_numerics::quantile;
use goldeye_optics::Target;

use super::input::Input;
use super::labels::Labels;
use super::marked::{self, Marked, UNPROVED};
use super::outline::{Outline, SURVEYED_SEGMENTS, Scope};
use crate::activity::Activity;
use crate::agreement::{self, Agreement};
use crate::blob::{Trace, Tracer};
use crate::error::{LabError, Result, require};
use crate::gates::{self, Gate, Repair, Verdict};
use crate::timing::{self, Clock};

/// The blob is placed on a grid of at most this many cells a side.
const TRACE_CELLS: u16 = 32;
const TRUST: &str = "If you know that the labels are right, pass --trust-labels";

/// How to examine a recording.
#[derive(Clone, Copy)]
pub struct Terms {
    pub trigger: TriggerRule,
    /// The timing to assume if the events show none.
    pub bins: Clock,
    /// How many segments will be used.
    pub limit: usize,
    /// Takes the edges and the labels as they are, with a row for each bin.
    pub trusting: bool,
}

pub struct Findings {
    /// The rule that the recording's line calls for.
    pub trigger: TriggerRule,
    /// The segments, where the recording's own edges had to be repaired, or markers number them.
    pub gates: Option<Vec<Gate>>,
    pub repairs: Vec<Repair>,
    /// With and without a label.
    pub segments: u64,
    /// The display's frames, if they show in the events.
    pub frames: Option<Clock>,
    /// When each row of a segment's labels applies.
    pub rows: Clock,
    pub region: Option<Region>,
    pub agreement: Agreement,
}

impl Findings {
    /// The number that the labels give to a pipeline's `index`th segment.
    pub fn number(&self, index: u64) -> u64 {
        self.gates.as_ref().map_or(index, |gates| gates[index as usize].segment)
    }
}

/// Which segment is which.
struct Numbering {
    gates: Option<Vec<Gate>>,
    repairs: Vec<Repair>,
    segments: u64,
    /// The usual length of a segment.
    gate_us: i64,
    /// The frames, if markers cut the segments.
    frames: Option<Clock>,
    survey: Box<Survey>,
}

/// Numbers the segments by their markers if they have any, and otherwise by the trigger line.
pub fn examine(
    input: &Input,
    labels: &Labels,
    targets: &[Target],
    mut terms: Terms,
    progress: &dyn Progress,
) -> Result<Findings> {
    let rule = terms.trigger.segments;
    let trusts_edges = terms.trusting && input.stream.rhythm.is_some();
    if (rule.is_marked() || (rule.needs_edges() && !trusts_edges))
        && let Some(marked) = marked::number(input, labels, terms.trigger, progress)?
    {
        let Marked { trigger, gates, repairs, frame_us, gate_us } = marked;
        let terms = Terms { trigger, ..terms };
        let outline = Outline::read(input, terms, Scope::Targets(&gates), progress)?;
        let numbering = Numbering {
            segments: labels.count().max(gates.len() as u64),
            gates: Some(gates),
            repairs,
            gate_us,
            frames: trigger.segments.is_marked().then_some(Clock { delay_us: 0, period_us: frame_us }),
            survey: outline.survey.expect("the end of a pass returns it"),
        };
        return study(input, labels, targets, terms, numbering, progress);
    }
    if rule.is_marked() {
        let name = &input.name;
        require!(
            Mismatch,
            input.stream.rhythm.is_some(),
            "no marker can be read in {name}; show a stimulus that was made with --markers, with frames of 1 to 125 ms, \
             and keep flickering lamps out of the camera's view"
        );
        terms.trigger.segments = Segments::Gate;
    }
    examine_by_line(input, labels, targets, terms, progress)
}

/// Takes the rule of the terms where that serves, and otherwise the one that the line calls for.
fn examine_by_line(
    input: &Input,
    labels: &Labels,
    targets: &[Target],
    terms: Terms,
    progress: &dyn Progress,
) -> Result<Findings> {
    let examine = |trigger| examine_by_rule(input, labels, targets, Terms { trigger, ..terms }, progress);
    let rows = labels.usual_rows() as u32;
    let showing = Showing { frames: rows, frame_us: terms.bins.period_us, delay_us: terms.bins.delay_us };
    let rhythm = input.stream.rhythm.filter(|_| !terms.trusting);
    let Some(rule) = rhythm.and_then(|rhythm| rhythm.calls_for(terms.trigger, showing)) else {
        return examine(terms.trigger);
    };
    let findings = match examine(rule) {
        // The labels have the last word.
        Err(LabError::Mismatch(cause)) => {
            let explained = format!("{cause}. By its edges {}", rule.explain(terms.trigger));
            return examine(terms.trigger).map_err(|_| LabError::Mismatch(explained));
        }
        findings => findings?,
    };
    // The light shows only roughly where a target ends. Its frames show it exactly.
    let Some(Clock { delay_us, period_us }) = findings.frames else { return Ok(findings) };
    let segments = match (rule.segments, rhythm.and_then(|rhythm| rhythm.period)) {
        (Segments::Pulse { duration_us }, _) => {
            let seen = (duration_us.saturating_sub(delay_us) + period_us / 4) / period_us;
            Segments::Pulse { duration_us: delay_us + period_us * if rows > 0 { rows } else { seen.max(1) } }
        }
        (Segments::Pulses { count, blanks }, Some(pulse))
            if rows > 0 && findings.rows.period_us.abs_diff(pulse.us as u32) < period_us / 8 =>
        {
            let needed = (rows + (delay_us + period_us / 2) / period_us).min(count + blanks);
            Segments::Pulses { count: needed, blanks: count + blanks - needed }
        }
        (segments, _) => segments,
    };
    if segments == rule.segments { Ok(findings) } else { examine(TriggerRule { segments, ..rule }) }
}

fn examine_by_rule(
    input: &Input,
    labels: &Labels,
    targets: &[Target],
    terms: Terms,
    progress: &dyn Progress,
) -> Result<Findings> {
    let name = &input.name;
    let outline = Outline::read(input, terms, Scope::All, progress)?;
    let found = outline.segments.len() as u64;
    let expected = labels.count();
    require!(
        Mismatch,
        found > 0,
        "{name} has no trigger segment and no marker; `goldeye info` shows its edges, and --segments sets the rule"
    );
    // A timer's segments have no edges to lose, and no phase to the frames.
    let trusting = terms.trusting || terms.trigger.segments.runs_by_clock();
    require!(
        Mismatch,
        !trusting || expected <= found,
        "the labels count {expected} segments, but {name} has only {found} segments; delete the surplus labels"
    );
    let marks = outline.marks(terms.trigger, input.stream.main_channel);
    let verdict = match trusting {
        true => Verdict::AsRecorded { surplus: found - expected },
        false => outline.number(terms.trigger, input.stream.main_channel, expected).map_err(|unproved| {
            LabError::Mismatch(format!(
                "{name} does not match its labels: {unproved}. A lost or extra edge would shift every later label. \
                 Record this batch again, or delete the labels from that segment on; if every segment is off, check \
                 --trigger-edge and --segments, and that the labels count from 0"
            ))
        })?,
    };
    let (gates, repairs, segments) = match verdict {
        Verdict::AsRecorded { surplus } => (None, vec![], expected + surplus),
        Verdict::Repaired { gates, repairs } => (Some(gates), repairs, expected),
    };
    let lengths = outline.segments.iter().map(|segment| (segment.end_us - segment.start_us) as i64);
    let gate_us = gates::usual_length_us(&marks).or(quantile(lengths, 0.5)).unwrap_or(0);

    let survey = outline.survey.expect("the end of a pass returns it");
    let numbering = Numbering { gates, repairs, segments, gate_us, frames: None, survey };
    let findings = study(input, labels, targets, Terms { trusting, ..terms }, numbering, progress)?;
    require!(
        Mismatch,
        trusting || segments == expected || findings.agreement.confirmed,
        "{name} has {segments} segments and its labels end before segment {expected}; the events do not show \
         whether segment 0 is the labels' first. {TRUST}"
    );
    Ok(findings)
}

/// Finds the region and the frames of numbered segments, and holds their light against the labels.
fn study(
    input: &Input,
    labels: &Labels,
    targets: &[Target],
    terms: Terms,
    Numbering { gates, repairs, segments, gate_us, frames, survey }: Numbering,
    progress: &dyn Progress,
) -> Result<Findings> {
    let name = &input.name;
    let moves = labels.segments.values().any(|label| label.centres.windows(2).any(|pair| pair[0] != pair[1]));
    let Activity { hot_pixels, region } = Activity::new(input.stream.sensor, survey.counts(), moves);
    let mut findings = Findings {
        trigger: terms.trigger,
        gates,
        repairs,
        segments,
        frames,
        rows: frames.map_or(terms.bins, |frames| Clock { delay_us: 0, ..frames.snapped_to(terms.bins) }),
        region,
        agreement: Agreement::default(),
    };
    if terms.trusting {
        return Ok(findings);
    }
    if frames.is_none() {
        let scope =
            Scope::Timing(findings.gates.as_deref(), region.unwrap_or(Region::whole(input.stream.sensor)));
        let survey =
            Outline::read(input, terms, scope, progress)?.survey.expect("the end of a pass returns it");
        let rows = labels.usual_rows();
        findings.frames = timing::find(survey.since_edge(), gate_us, rows);
        findings.rows = timing::of_rows(findings.frames, terms.bins, rows, gate_us);
    }
    if let Some(region) = region {
        let traces = follow(input, labels, terms, (region, hot_pixels), &mut findings, progress)?;
        findings.agreement = agreement::check(&traces, &labels.segments, targets, region.width.into())
            .map_err(|mismatch| {
                LabError::Mismatch(format!(
                    "{name} does not match its labels: {mismatch}. Check that they are this recording's, or record it \
                     again. {TRUST}"
                ))
            })?;
    }
    Ok(findings)
}

/// Places the blob in each frame. If it keeps whole frames behind its labels, the delay is corrected.
fn follow(
    input: &Input,
    labels: &Labels,
    terms: Terms,
    (region, hot_pixels): (Region, Vec<[u16; 2]>),
    findings: &mut Findings,
    progress: &dyn Progress,
) -> Result<Vec<Trace>> {
    let side = (1..=TRACE_CELLS).rfind(|&cells| region.width.is_multiple_of(cells)).unwrap_or(1);
    let plain =
        Recipe::new(input.stream.sensor, region, Size { width: side, height: side }, findings.rows.period_us);
    let recipe =
        Recipe { filters: Filters { hot_pixels, ..Filters::default() }, trigger: terms.trigger, ..plain };
    let last = labels
        .segments
        .keys()
        .nth(terms.limit.max(SURVEYED_SEGMENTS as usize))
        .map_or(findings.segments, |&last| last);
    let trace = |findings: &Findings| -> Result<Vec<Trace>> {
        let recipe = Recipe { delay_us: findings.rows.delay_us, ..recipe.clone() };
        let mut tracer = Tracer::new(&recipe);
        let more = |pipeline: &mut Pipeline, _: &mut Tracer, _| pipeline.counters().segments <= last;
        input.pass("checking", (&recipe, findings.gates.as_deref()), &mut tracer, progress, more)?;
        tracer.traces.iter_mut().for_each(|trace| trace.segment = findings.number(trace.segment));
        tracer.traces.retain(|trace| trace.segment != UNPROVED);
        Ok(tracer.traces)
    };
    let traces = trace(findings)?;
    let lag = agreement::lag(&traces, &labels.segments);
    if lag == 0 || terms.trigger.segments.is_marked() {
        return Ok(traces);
    }
    let delay_us = i64::from(findings.rows.delay_us) + lag * i64::from(findings.rows.period_us);
    findings.rows.delay_us = u32::try_from(delay_us).map_err(|_| {
        LabError::Mismatch(format!(
            "in {} the blob is {} frames ahead of its labels, so the opening edge comes after the first frame; \
             make it earlier, or drop those rows and count the steps from 0 again",
            input.name, -lag
        ))
    })?;
    findings.frames = findings.frames.map(|frames| Clock { delay_us: findings.rows.delay_us, ..frames });
    trace(findings)
}

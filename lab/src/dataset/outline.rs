//! A first pass over a recording: its edges and segments, and which label each segment has.

use goldeye_events::{Bin, Edge, Recipe, Region, Segment, Segments, Sink, Survey, Trigger, TriggerRule};
use goldeye_io::progress::Progress;

use super::examine::Terms;
use super::input::Input;
use crate::error::Result;
use crate::gates::{self, Gate, Mark, Unproved, Verdict};
use crate::timing::{self, Clock};

/// The timing and the region are those of this many segments at the start.
pub const SURVEYED_SEGMENTS: u64 = 128;
/// A clock that falls by more than this has started again.
const RESTART_US: i64 = 100_000;

/// A recording whose edges have come for this long with no marker is taken to have none.
const MARKER_PATIENCE_US: u64 = 5_000_000;

/// How much of a recording is read.
#[derive(Clone, Copy)]
pub enum Scope<'a> {
    All,
    /// As much as the survey takes, which counts only within these segments. Markers lie between them.
    Targets(&'a [Gate]),
    /// As much as the survey takes, with the timing of these pixels, and these segments if they are not the edges' own.
    Timing(Option<&'a [Gate]>, Region),
}

/// The edges and the segments of a recording, and a survey of its start.
#[derive(Default)]
pub struct Outline {
    edges: Vec<Trigger>,
    pub segments: Vec<Segment>,
    /// Handed to the pipeline at the start, and taken back when it has seen enough.
    pub survey: Option<Box<Survey>>,
    began_us: u64,
}

impl Sink for Outline {
    fn bin(&mut self, _: &Bin<'_>) {}

    fn close(&mut self, segment: &Segment) {
        self.segments.push(*segment);
    }

    fn edge(&mut self, trigger: Trigger) {
        self.edges.push(trigger);
    }
}

impl Outline {
    pub fn read(input: &Input, terms: Terms, scope: Scope, progress: &dyn Progress) -> Result<Self> {
        let sensor = input.stream.sensor;
        let Clock { delay_us, period_us: bin_us } = terms.bins;
        let recipe = Recipe { delay_us, bin_us, ..one_pixel(input, terms.trigger) };
        let slots = if let Scope::Timing(..) = scope { timing::SLOTS } else { 0 };
        let mut survey = Survey::new(sensor, timing::SLOT_US, slots);
        let gates = match scope {
            Scope::All => None,
            Scope::Targets(gates) => {
                survey.keep_to_bins();
                Some(gates)
            }
            Scope::Timing(gates, region) => {
                survey.set_region(region);
                gates
            }
        };
        let mut fresh = Some(survey);
        let mut outline = Self::default();
        let began_us =
            input.pass("reading", (&recipe, gates), &mut outline, progress, |pipeline, outline, ended| {
                if let Some(survey) = fresh.take() {
                    pipeline.replace_survey(Some(survey));
                }
                if outline.survey.is_none() && (ended || pipeline.counters().segments > SURVEYED_SEGMENTS) {
                    outline.survey = pipeline.replace_survey(None);
                }
                matches!(scope, Scope::All) || outline.survey.is_none()
            })?;
        Ok(Self { began_us: began_us.unwrap_or(0), ..outline })
    }

    /// The segments that markers open under this `rule`, and the edges. Unless it `insists`, it soon gives up on a
    /// recording that has only edges.
    pub fn of_markers(
        input: &Input,
        rule: TriggerRule,
        insists: bool,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let mut outline = Self::default();
        let recipe = one_pixel(input, rule);
        input.pass("reading", (&recipe, None), &mut outline, progress, |pipeline, outline, _| {
            let waited = outline.edges.first().zip(pipeline.time_us());
            insists
                || pipeline.counters().segments > 0
                || waited.is_none_or(|(first, now_us)| now_us.abs_diff(first.t_us) < MARKER_PATIENCE_US)
        })?;
        Ok(outline)
    }

    /// Numbers the segments so that there are `expected` of them.
    pub fn number(
        &self,
        rule: TriggerRule,
        main_channel: Option<u8>,
        expected: u64,
    ) -> Result<Verdict, Unproved> {
        let mut marks = self.marks(rule, main_channel);
        // An edge or two before the clock starts again are left from an earlier run of the camera.
        let restart = marks.windows(2).take(3).rposition(|pair| pair[1].t_us + RESTART_US < pair[0].t_us);
        let stale = restart.map_or(0, |last| last + 1);
        let mut began_us = self.began_us as i64;
        if stale > 0 && marks[stale..].iter().filter(|mark| mark.opens).count() as u64 >= expected {
            marks.drain(..stale);
            began_us = marks[0].t_us;
        } else if self.has_own_edges(rule) || self.segments.iter().all(|segment| !segment.damage.trigger) {
            return gates::prove(&marks, began_us, expected);
        }
        if !self.has_own_edges(rule) {
            // A segment whose pulses were irregular may be a target, or may be no more than a stray pulse.
            let usual_us = gates::usual_length_us(&marks).unwrap_or(0);
            let odd: Vec<&Segment> = self.segments.iter().filter(|segment| segment.damage.trigger).collect();
            let is_stub = |segment: &&Segment| 2 * (segment.end_us - segment.start_us) < usual_us as u64;
            let stubs: Vec<&Segment> = odd.iter().copied().filter(is_stub).collect();
            let is_odd = |t_us: i64| odd.iter().any(|segment| segment.start_us as i64 == t_us);
            for left_out in [&odd, &stubs] {
                let kept = self.segments.iter().filter(|segment| !left_out.contains(segment));
                let marks: Vec<Mark> = kept.flat_map(ends).filter(|mark| mark.t_us >= began_us).collect();
                if let Ok(verdict @ (Verdict::AsRecorded { surplus: 0 } | Verdict::Repaired { .. })) =
                    gates::prove(&marks, began_us, expected)
                {
                    return Ok(verdict.spelled_out(&marks).without(|gate| is_odd(gate.start_us)));
                }
            }
            let verdict = gates::prove(&marks, began_us, expected)?;
            return Ok(verdict.without(|gate| is_odd(gate.start_us)));
        }
        Ok(gates::prove(&marks, began_us, expected)?.spelled_out(&marks))
    }

    /// Whether a gate's own edges serve. Under the other rules, and where the minimum pulse has cleaned the line, the
    /// starts and ends of the segments stand for them.
    fn has_own_edges(&self, rule: TriggerRule) -> bool {
        let cleaned = rule.min_pulse_us > 0 && self.segments.iter().all(|segment| !segment.damage.trigger);
        rule.segments == Segments::Gate && !cleaned
    }

    pub fn marks(&self, rule: TriggerRule, main_channel: Option<u8>) -> Vec<Mark> {
        if !self.has_own_edges(rule) {
            return self.segments.iter().flat_map(ends).collect();
        }
        let first = self.edges.iter().find(|edge| edge.channel == 0).or(self.edges.first());
        let channel = rule.channel.or(main_channel).or(first.map(|edge| edge.channel));
        let edges = self.edges.iter().filter(|edge| Some(edge.channel) == channel);
        edges
            .map(|edge| Mark { t_us: edge.t_us as i64, opens: edge.rising == (rule.edge == Edge::Rising) })
            .collect()
    }
}

/// A recipe that only cuts segments.
fn one_pixel(input: &Input, trigger: TriggerRule) -> Recipe {
    Recipe {
        region: Region { x: 0, y: 0, width: 1, height: 1 },
        trigger,
        ..Recipe::whole(input.stream.sensor)
    }
}

fn ends(segment: &Segment) -> impl Iterator<Item = Mark> + use<> {
    let closing = (!segment.damage.cut).then_some(Mark { t_us: segment.end_us as i64, opens: false });
    [Mark { t_us: segment.start_us as i64, opens: true }].into_iter().chain(closing)
}

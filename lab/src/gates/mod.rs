//! Which gate belongs to which label. One lost or extra edge would shift every label after it.
//!
//! Gates of the usual length are taken as they are. Between them, the bench's rhythm says where a target must
//! have been and which edges can belong to none. A repair stands only if it gives exactly as many segments as the
//! labels have, and no other choice does.

mod rhythm;

use std::fmt;

use self::rhythm::{Anchor, EXACT_US, Usual, near};

/// An edge on the trigger channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark {
    pub t_us: i64,
    pub opens: bool,
}

/// A segment, with the number that the labels give it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gate {
    pub segment: u64,
    pub start_us: i64,
    pub end_us: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Repair {
    /// In this segment or the gap after it; for segment 0, also before it.
    ExtraEdges(u64),
    LostOpening(u64),
    LostClosing(u64),
    /// Its number is proved, but not its time, so it is left out.
    Untimed(u64),
    /// Its markers do not prove that it was shown whole, so it is left out.
    Unmarked(u64),
}

impl fmt::Display for Repair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ExtraEdges(segment) => write!(f, "dropped an extra edge or pulse at segment {segment}"),
            Self::LostOpening(segment) => write!(f, "restored the lost opening edge of segment {segment}"),
            Self::LostClosing(segment) => write!(f, "restored the lost closing edge of segment {segment}"),
            Self::Unmarked(segment) => {
                write!(f, "left out segment {segment}, whose marker was not read or whose frames were late")
            }
            Self::Untimed(segment) => {
                write!(f, "left out segment {segment}, whose edges do not tell its time")
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The recording's own edges serve. `surplus` segments follow the last label, which edges alone cannot tell
    /// from as many unlabelled ones before the first.
    AsRecorded {
        surplus: u64,
    },
    Repaired {
        gates: Vec<Gate>,
        repairs: Vec<Repair>,
    },
}

impl Verdict {
    /// With its gates listed, for `marks` that are not all of the recording's own.
    pub fn spelled_out(self, marks: &[Mark]) -> Self {
        let Self::AsRecorded { surplus: 0 } = self else { return self };
        let pairs = marks.windows(2).filter(|pair| pair[0].opens && !pair[1].opens);
        let gates = (0..).zip(pairs).map(|(segment, pair)| Gate {
            segment,
            start_us: pair[0].t_us,
            end_us: pair[1].t_us,
        });
        Self::Repaired { gates: gates.collect(), repairs: vec![] }
    }

    /// Without those of its listed gates whose time is in doubt.
    pub fn without(mut self, is_doubtful: impl Fn(&Gate) -> bool) -> Self {
        if let Self::Repaired { gates, repairs } = &mut self {
            repairs.extend(
                gates.extract_if(.., |gate| is_doubtful(gate)).map(|gate| Repair::Untimed(gate.segment)),
            );
        }
        self
    }
}

/// Counts and timing allow more than one numbering, or none.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Unproved {
    pub expected: u64,
    /// As the edges stand.
    pub found: u64,
    /// The segments at which the edges are irregular.
    pub doubts: Vec<u64>,
}

impl fmt::Display for Unproved {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { expected, found, doubts } = self;
        let only = if found < expected { "only " } else { "" };
        write!(f, "the labels count {expected} segments, and the edges give {only}{found} segments")?;
        match doubts.as_slice() {
            [] => {
                write!(f, ", all regular: what is missing lies before segment 0, or from segment {found} on")
            }
            [first, rest @ ..] => {
                write!(f, "; counts and timing do not prove what happened at segment {first}")?;
                rest.iter().take(4).try_for_each(|segment| write!(f, ", at segment {segment}"))?;
                f.write_str(if rest.len() > 4 { " and later" } else { "" })
            }
        }
    }
}

/// The usual time from an opening edge to its closing edge, if there is one.
pub fn usual_length_us(marks: &[Mark]) -> Option<i64> {
    Usual::length(marks).map(|length| length.us)
}

/// Numbers the gates so that there are `expected` of them. The recording began at `began_us`.
pub fn prove(marks: &[Mark], began_us: i64, expected: u64) -> Result<Verdict, Unproved> {
    let length = Usual::length(marks);
    let (found, flaw) = as_they_stand(marks, length);
    let whole = marks.first().is_some_and(|mark| mark.opens) && marks.last().is_some_and(|mark| !mark.opens);
    if found == expected && flaw.is_none() && whole {
        return Ok(Verdict::AsRecorded { surplus: 0 });
    }
    let doubts = match length.map(|length| Reading::new(marks, length)) {
        Some(Ok(reading)) => match reading.choose(expected) {
            Some(slots) => return Ok(reading.repair(&slots, began_us)),
            None => reading.doubts(),
        },
        Some(Err(segment)) => vec![segment as u64],
        None => vec![],
    };
    // A line that starts with a closing edge and ends with an opening one is probably read upside down.
    let inverted = marks.first().zip(marks.last()).is_some_and(|(first, last)| !first.opens && last.opens);
    let found = found - u64::from(inverted);
    if found >= expected && flaw.is_none_or(|segment| segment >= expected) {
        return Ok(Verdict::AsRecorded { surplus: found + u64::from(inverted) - expected });
    }
    Err(Unproved {
        expected,
        found,
        doubts: if doubts.is_empty() { flaw.into_iter().collect() } else { doubts },
    })
}

/// How many segments a pipeline would open, and the first at which an edge repeats or a pulse is a glitch.
fn as_they_stand(marks: &[Mark], length: Option<Usual>) -> (u64, Option<u64>) {
    let spans = |opens| {
        let pairs = marks.windows(2).filter(move |pair| pair[0].opens == opens && pair[1].opens != opens);
        pairs.map(|pair| pair[1].t_us - pair[0].t_us)
    };
    let gap_us = goldeye_numerics::quantile(spans(false), 0.5).unwrap_or(0);
    let mut found = u64::from(marks.first().is_some_and(|mark| mark.opens));
    let mut flaw = None;
    for pair in marks.windows(2) {
        let shortest_us = length
            .map_or(i64::MIN, |length| (if pair[0].opens { length.us } else { gap_us.min(length.us) }) / 4);
        if pair[0].opens == pair[1].opens || pair[1].t_us - pair[0].t_us < shortest_us {
            // After two closing edges, the segment whose opening may be missing is the next.
            flaw.get_or_insert(found.saturating_sub(u64::from(pair[0].opens || pair[1].opens)));
        }
        found += u64::from(pair[1].opens && !pair[0].opens);
    }
    (found, flaw)
}

/// What speaks for a target at some time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Evidence {
    /// Both of its edges.
    Whole,
    /// Between two whole gates, the rhythm and an edge.
    Enclosed,
    /// Between two whole gates, the rhythm alone. It could be a pause.
    Silent,
    /// At either end of the recording or of a pause, the rhythm and an edge.
    Outer,
    /// On a bench that has no rhythm, an edge with room for a gate.
    Room,
}

#[derive(Clone, Copy, Debug)]
struct Slot {
    evidence: Evidence,
    start_us: i64,
    opening: Option<i64>,
    closing: Option<i64>,
    /// Whether `start_us` is as good as an edge.
    timed: bool,
}

/// Every place where a target may have been, in order.
struct Reading {
    openings: Vec<i64>,
    closings: Vec<i64>,
    length: Usual,
    interval: Option<Usual>,
    slots: Vec<Slot>,
}

impl Reading {
    fn new(marks: &[Mark], length: Usual) -> Result<Self, usize> {
        let [openings, closings] = [true, false].map(|opens| {
            marks.iter().filter(|mark| mark.opens == opens).map(|mark| mark.t_us).collect::<Vec<_>>()
        });
        let mut anchors = rhythm::anchors(&openings, &closings, length)?;
        let interval = Usual::interval(&anchors);
        rhythm::settle_rivals(&mut anchors, &closings, length, interval);
        let mut reading = Self { openings, closings, length, interval, slots: vec![] };
        for index in 0..=anchors.len() {
            let before = index.checked_sub(1).map(|index| &anchors[index]);
            let after = anchors.get(index);
            reading.fill(marks, before, after);
            reading.slots.extend(after.map(|anchor| Slot {
                evidence: Evidence::Whole,
                start_us: anchor.start_us,
                opening: Some(anchor.start_us).filter(|_| anchor.rivals.is_empty()),
                closing: Some(anchor.end_us),
                timed: anchor.rivals.is_empty(),
            }));
        }
        Ok(reading)
    }

    /// The slot that the rhythm puts at `due_us`, with whichever of its edges are there.
    fn due(&self, due_us: i64, interval: Usual, evidence: Evidence) -> Slot {
        let slack_us = if interval.exact { EXACT_US } else { interval.tolerance_us };
        let opening = near(&self.openings, due_us, slack_us);
        let closing = near(&self.closings, due_us + self.length.us, slack_us + self.length.tolerance_us);
        let from_closing = closing.filter(|_| self.length.exact).map(|t_us| t_us - self.length.us);
        let start_us = opening.or(interval.exact.then_some(due_us)).or(from_closing);
        let seen = opening.or(closing).is_some();
        let evidence = if seen { evidence } else { Evidence::Silent };
        Slot {
            evidence,
            start_us: start_us.unwrap_or(due_us),
            opening,
            closing,
            timed: seen && start_us.is_some(),
        }
    }

    /// Adds the slots between two neighbouring anchors, or beyond the first or the last.
    fn fill(&mut self, marks: &[Mark], before: Option<&Anchor>, after: Option<&Anchor>) {
        let free = [before.map_or(i64::MIN, |a| a.end_us), after.map_or(i64::MAX, |a| a.start_us)];
        let Usual { us: length_us, tolerance_us, .. } = self.length;
        let fits = |start_us: i64| {
            start_us + tolerance_us >= free[0] && start_us + length_us - tolerance_us <= free[1]
        };
        let Some(interval) = self.interval else {
            let first = marks.partition_point(|mark| mark.t_us <= free[0]);
            let inside = (first..marks.len()).take_while(|&index| marks[index].t_us < free[1]);
            let lone: Vec<Slot> = inside.filter_map(|index| self.lone(marks, index)).collect();
            return self.slots.extend(lone.into_iter().filter(|slot| fits(slot.start_us)));
        };
        let span =
            before.zip(after).map(|(before, after)| (before.start_us, after.start_us - before.start_us));
        // A pause can be hours long, and more slots than edges can never be proved.
        let count = span
            .and_then(|(_, span_us)| interval.multiple(span_us))
            .filter(|&count| count <= marks.len() as i64);
        let slots: Vec<Slot> = match span.zip(count) {
            Some(((from_us, span_us), count)) => (1..count)
                .map(|n| self.due(from_us + span_us * n / count, interval, Evidence::Enclosed))
                .collect(),
            None => {
                let outwards = |anchor: Option<&Anchor>, step_us: i64| -> Vec<Slot> {
                    let due = (1..).map_while(|n| {
                        Some(self.due(anchor?.start_us + n * step_us, interval, Evidence::Outer))
                    });
                    due.take_while(|slot| slot.evidence == Evidence::Outer && fits(slot.start_us)).collect()
                };
                outwards(before, interval.us)
                    .into_iter()
                    .chain(outwards(after, -interval.us).into_iter().rev())
                    .collect()
            }
        };
        self.slots.extend(slots);
    }

    /// The slot of an edge that has lost its partner, unless it is part of a glitch.
    fn lone(&self, marks: &[Mark], index: usize) -> Option<Slot> {
        let Mark { t_us, opens } = marks[index];
        let partner = marks.get(if opens { index + 1 } else { index.wrapping_sub(1) });
        let glitch = partner
            .is_some_and(|other| other.opens != opens && (other.t_us - t_us).abs() < self.length.us / 4);
        (!glitch).then_some(Slot {
            evidence: Evidence::Room,
            start_us: if opens { t_us } else { t_us - self.length.us },
            opening: opens.then_some(t_us),
            closing: (!opens).then_some(t_us),
            timed: opens || self.length.exact,
        })
    }

    fn end_us(&self, slot: &Slot) -> i64 {
        slot.closing.unwrap_or(slot.start_us + self.length.us)
    }

    /// The slots that make up the count. Each kind of doubtful evidence is believed everywhere or nowhere, and
    /// only one such choice may fit.
    fn choose(&self, expected: u64) -> Option<Vec<Slot>> {
        let kinds = [Evidence::Silent, Evidence::Outer, Evidence::Room];
        let counts = kinds.map(|kind| self.slots.iter().filter(|slot| slot.evidence == kind).count());
        let fitting =
            (0..8_usize).filter(|choice| (0..3).all(|kind| choice >> kind & 1 == 0 || counts[kind] > 0));
        let mut fitting = fitting.filter_map(|choice| {
            let doubted =
                |slot: &Slot| (0..3).any(|kind| choice >> kind & 1 == 0 && slot.evidence == kinds[kind]);
            let slots: Vec<Slot> = self.slots.iter().copied().filter(|slot| !doubted(slot)).collect();
            let apart = slots.windows(2).all(|pair| pair[1].start_us - pair[0].start_us > self.length.us / 2);
            (slots.len() as u64 == expected && apart).then_some(slots)
        });
        fitting.next().filter(|_| fitting.next().is_none())
    }

    fn repair(&self, slots: &[Slot], began_us: i64) -> Verdict {
        let (mut gates, mut repairs): (Vec<Gate>, _) = (vec![], vec![]);
        let between = |times: &[i64], from: i64, to: i64| {
            times.partition_point(|&t_us| t_us < to) - times.partition_point(|&t_us| t_us < from.min(to))
        };
        for (index, slot) in slots.iter().enumerate() {
            let segment = index as u64;
            let start_us = slot.start_us;
            let next_us = slots.get(index + 1).map_or(i64::MAX, |next| next.start_us);
            let end_us = self.end_us(slot).min(next_us);
            // With an early closing edge and no other, the display may really have stopped.
            let cut_short = slot.closing.is_none() && between(&self.closings, start_us + 1, end_us) > 0;
            if !slot.timed || cut_short || start_us + EXACT_US < began_us {
                repairs.push(Repair::Untimed(segment));
                continue;
            }
            gates.push(Gate { segment, start_us: start_us.max(0), end_us });
            repairs.extend(slot.opening.is_none().then_some(Repair::LostOpening(segment)));
            repairs.extend(slot.closing.is_none().then_some(Repair::LostClosing(segment)));
            let from_us = if index == 0 { i64::MIN } else { start_us };
            let edges = between(&self.openings, from_us, next_us)
                + between(&self.closings, from_us + 1, next_us.saturating_add(1));
            if edges > slot.opening.iter().chain(&slot.closing).count() {
                repairs.push(Repair::ExtraEdges(segment));
            }
        }
        Verdict::Repaired { gates, repairs }
    }

    /// Where a gate is not whole, or comes after a pause.
    fn doubts(&self) -> Vec<u64> {
        let paused = |index: usize| {
            let span_us = |before: usize| self.slots[index].start_us - self.slots[before].start_us;
            let pair = self.interval.zip(index.checked_sub(1));
            pair.is_some_and(|(interval, before)| interval.multiple(span_us(before)) != Some(1))
        };
        let doubtful = |&index: &usize| self.slots[index].evidence != Evidence::Whole || paused(index);
        (0..self.slots.len()).filter(doubtful).map(|index| index as u64).collect()
    }
}

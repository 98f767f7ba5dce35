//! A model on a whole recording, at full speed, with the checks that its results need.

mod relay;

use std::path::Path;

use goldeye_camera::bias_file;
use goldeye_events::{Bin, Counters, Damage, Pipeline, Rhythm, Segment, Sink, unlike_biases};
use goldeye_io::note;
use goldeye_io::progress::{Progress, Unit};
use goldeye_model::inference::{Inference, Observer, TOO_SHORT};
use goldeye_model::{Card, Model, Runner};

use crate::changes::TriggerChanges;
use crate::error::{During, LabError, Result, require};
use crate::provenance::Provenance;
use crate::recording::Recording;
use crate::wall_clock::ClockLog;

/// A recording that suits a model, as far as its start tells.
pub struct Run<'a> {
    card: &'a Card,
    trigger: TriggerChanges,
    recording: Recording,
    pipeline: Pipeline,
    pub provenance: Provenance,
    /// Those that were recorded with other values than the model was trained with.
    pub biases_unlike_model: Vec<String>,
}

impl<'a> Run<'a> {
    /// The `recording` was opened at `path`, beside which its biases and its clock log may lie.
    pub fn new(
        model: &'a Model,
        recording: Recording,
        path: &Path,
        trigger: TriggerChanges,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let card = model.card();
        let pipeline = Pipeline::new(recording.stream(), &trigger.recipe_of(card)?)
            .during(|| format!("cannot use {}", recording.name()))?;
        let biases_unlike_model = biases_unlike(card, path)?;
        if recording.is_file() {
            check_line(recording.name(), recording.stream().rhythm, card, trigger, progress)?;
        }
        let clock = ClockLog::beside(path)?;
        let provenance = Provenance { clock, ..Provenance::new(Some(model), recording.header().simulated()) };
        Ok(Self { card, trigger, recording, pipeline, provenance, biases_unlike_model })
    }

    /// Gives every result to `observer`, and stops at the first error that `check` finds in it.
    pub fn infer<O: Observer, E: From<LabError>>(
        self,
        runner: Runner,
        observer: O,
        progress: &dyn Progress,
        check: impl Fn(&mut O) -> Result<(), E>,
    ) -> Result<O, E> {
        let name = self.recording.name().to_owned();
        let is_file = self.recording.is_file();
        let mut inference = Inference::new(Some(runner), observer);
        let (counters, rhythm) =
            relay::run(self.recording, self.pipeline, &mut inference, progress, |inference| {
                inference.check().during(|| "the network failed".into())?;
                check(&mut inference.observer)
            })?;
        if !is_file {
            check_line(&name, rhythm, self.card, self.trigger, progress)?;
        }
        check_steps(&name, &counters)?;
        warn_of_defects(&name, &counters, progress);
        if self.provenance.unvalidated {
            note!(progress, "warning: {}", Provenance::UNVALIDATED);
        }
        if !self.biases_unlike_model.is_empty() {
            let names = self.biases_unlike_model.join(", ");
            note!(
                progress,
                "warning: the model was trained with other values of {names}; record with those, or train again"
            );
        }
        Ok(inference.observer)
    }
}

/// Steps through `counts` that are binned already, as segments of so many `steps`, back to back from time 0.
pub fn on_counts<O: Observer>(
    card: &Card,
    runner: Runner,
    observer: O,
    counts: &[u32],
    steps: usize,
    progress: &dyn Progress,
) -> Result<O> {
    let segment_len = steps * card.bin_len();
    require!(
        Options,
        steps > 0 && counts.len().is_multiple_of(segment_len),
        "the counts are no whole segments of the model's grid"
    );
    let task = progress.task("stepping", Some((counts.len() / card.bin_len()) as u64), Unit::Items("steps"));
    let mut inference = Inference::new(Some(runner), observer);
    let mut t_us = 0;
    for (index, bins) in (0..).zip(counts.chunks_exact(segment_len)) {
        let damage = Damage::default();
        let mut segment =
            Segment { index, start_us: t_us, end_us: t_us, steps: 0, events: 0, damage, marker: None };
        inference.open(index, t_us);
        for counts in bins.chunks_exact(card.bin_len()) {
            t_us += u64::from(card.recipe.bin_us);
            let events = counts.iter().map(|&count| u64::from(count)).sum();
            inference.bin(&Bin {
                segment: index,
                step: segment.steps,
                t_us,
                counts,
                lit: None,
                events,
                damage,
            });
            inference.check()?;
            segment.steps += 1;
            segment.events += events;
            task.advance(1)?;
        }
        inference.close(&Segment { end_us: t_us, ..segment });
    }
    Ok(inference.observer)
}

/// The biases in the file beside the recording that differ from the model's.
fn biases_unlike(card: &Card, recording: &Path) -> Result<Vec<String>> {
    let beside = recording.with_extension("bias");
    if card.origin.biases.is_empty() || !beside.exists() {
        return Ok(Vec::new());
    }
    Ok(unlike_biases(&card.origin.biases, &bias_file::read(&beside)?))
}

/// Refuses a line that calls for another rule. What the user has asked for is done all the same.
pub(crate) fn check_line(
    name: &str,
    rhythm: Option<Rhythm>,
    card: &Card,
    given: TriggerChanges,
    progress: &dyn Progress,
) -> Result<()> {
    let rule = given.apply(card.recipe.trigger);
    let Some(wanted) = rhythm.and_then(|rhythm| rhythm.calls_for(rule, card.recipe.showing(card.steps)))
    else {
        return Ok(());
    };
    let is_asked_for =
        if wanted.segments == rule.segments { given.edge.is_some() } else { given.segments.is_some() };
    require!(Mismatch, is_asked_for, "in {name} {}", wanted.explain(rule));
    note!(progress, "warning: in {name} {}", wanted.explain(rule));
    Ok(())
}

/// Refuses a recording that gave no bin, and says why.
pub(crate) fn check_steps(name: &str, counters: &Counters) -> Result<()> {
    require!(Mismatch, counters.bins > 0, "{name} {}", why_no_step(counters));
    Ok(())
}

fn why_no_step(counters: &Counters) -> String {
    let Counters { events, edges, other_channel_edges, segments, .. } = *counters;
    if segments > 0 {
        format!("has {segments} segments, but each is {TOO_SHORT}")
    } else if edges == 0 && events == 0 {
        "has no segment: it holds no event and no trigger edge".into()
    } else if edges == 0 {
        format!(
            "has no segment: it holds {events} events but no trigger edge; \
             record with the trigger input wired, pass --segments marker if markers were shown, or run free with \
             --segments free"
        )
    } else if edges == other_channel_edges {
        format!(
            "has no segment: its {edges} trigger edges are on another channel; choose it with --trigger-channel"
        )
    } else {
        format!(
            "has no segment: none of its {edges} trigger edges opens one; check --trigger-edge and --min-pulse-us"
        )
    }
}

fn warn_of_defects(name: &str, counters: &Counters, progress: &dyn Progress) {
    if counters.in_region == 0 {
        note!(
            progress,
            "warning: no event of {name} falls in the model's region, so the results mean nothing"
        );
    }
    if counters.defects.truncated_bytes > 0 {
        note!(progress, "warning: {name} is cut short inside a word; all before that was used");
    }
    if counters.lost_segments > 0 {
        note!(
            progress,
            "warning: {name} has lost events in {} segments; `goldeye info` says how",
            counters.lost_segments
        );
    }
    if counters.trigger_faults.total() > 0 {
        note!(
            progress,
            "warning: {name} has {} trigger faults; see `goldeye info`",
            counters.trigger_faults.total()
        );
    }
}

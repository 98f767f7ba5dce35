//! Recordings and their labels, binned into samples.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use goldeye_camera::bias_file;
use goldeye_events::{Bin, Recipe, Segment, Sink, Size};
use goldeye_model::data::{Recorded, Samples, Storage};
use goldeye_model::{MAX_STEPS, ModelError, Origin};
use goldeye_optics::Targets;

use super::Dataset;
use super::labels::Labels;
use crate::recording::Recording;

struct Labelled {
    path: PathBuf,
    recording: Recording,
    labels_path: PathBuf,
    labels: Labels,
}

/// At least one.
pub struct Recordings(Vec<Labelled>);

/// Keeps each whole, labelled segment.
struct Keeper<'a> {
    labels: &'a Labels,
    targets: &'a Targets,
    recorded: &'a mut Recorded,
    limit: usize,
    counts: Vec<u16>,
    segments: u64,
    damaged: usize,
    outcome: Result<(), ModelError>,
}

impl Sink for Keeper<'_> {
    fn bin(&mut self, bin: &Bin<'_>) {
        if bin.step < MAX_STEPS.into() {
            self.counts.extend(bin.counts.iter().map(|&count| u16::try_from(count).unwrap_or(u16::MAX)));
        }
    }

    fn close(&mut self, segment: &Segment) {
        self.segments += 1;
        let wanted = self.outcome.is_ok() && self.recorded.count() < self.limit;
        match self.labels.segments.get(&segment.index).filter(|_| wanted) {
            Some(_) if segment.damage.any() => self.damaged += 1,
            Some(label) => {
                self.outcome =
                    self.recorded.push(&self.counts, &self.targets[label.target].to_f32(), &label.centres)
            }
            None => {}
        }
        self.counts.clear();
    }
}

impl Recordings {
    pub fn open(paths: &[PathBuf], labels: &[PathBuf], assumed_sensor: Option<Size>) -> Result<Self> {
        ensure!(
            labels.is_empty() || labels.len() == paths.len(),
            "there are {} recordings and {} --labels; give one for each, or none",
            paths.len(),
            labels.len()
        );
        let open = |(index, path): (usize, &PathBuf)| {
            let recording = Recording::open(path, assumed_sensor)?;
            let labels_path = labels.get(index).cloned().unwrap_or_else(|| path.with_extension("csv"));
            ensure!(
                !labels.is_empty() || (labels_path != *path && labels_path.exists()),
                "there are no labels beside {}; name them with --labels",
                recording.name()
            );
            Ok(Labelled { path: path.clone(), recording, labels: Labels::read(&labels_path)?, labels_path })
        };
        Ok(Self(paths.iter().enumerate().map(open).collect::<Result<_>>()?))
    }

    pub fn sensor(&self) -> Size {
        self.0[0].recording.stream().sensor
    }

    fn origin(&self) -> Result<Origin> {
        let (first, biases) = (self.0[0].recording.header(), self.0[0].path.with_extension("bias"));
        let simulated = self.0.iter().all(|each| each.recording.header().simulated());
        Ok(Origin {
            simulated,
            camera: first.get("serial_number").filter(|_| !simulated).map(str::to_owned),
            biases: if biases.exists() { bias_file::read(&biases)? } else { Default::default() },
            ..Origin::default()
        })
    }

    pub fn bin(
        self,
        recipe: &Recipe,
        targets: &Targets,
        steps: Option<u32>,
        limit: usize,
        storage: &Storage,
    ) -> Result<Dataset> {
        let (origin, has_positions) = (self.origin()?, self.0[0].labels.has_positions);
        let mut recorded = Recorded::new(recipe.bin_len(), storage);
        for Labelled { mut recording, labels_path, labels, .. } in self.0 {
            let file = labels_path.display();
            ensure!(
                labels.has_positions == has_positions,
                "either all labels have positions or none has, and {file} differs"
            );
            if let Some((segment, label)) =
                labels.segments.iter().find(|(_, label)| label.target >= targets.len())
            {
                anyhow::bail!(
                    "{file}: segment {segment} shows target {}, but there are only {} targets",
                    label.target,
                    targets.len()
                );
            }
            let recorded = &mut recorded;
            let mut keeper = Keeper {
                labels: &labels,
                targets,
                recorded,
                limit,
                counts: vec![],
                segments: 0,
                damaged: 0,
                outcome: Ok(()),
            };
            recording.run(recipe, &mut keeper)?;
            keeper.outcome?;
            report(&recording, &labels_path, &labels, keeper.segments, keeper.damaged)?;
        }
        let steps = steps.unwrap_or(recorded.usual_steps() as u32);
        let short = recorded.fix_steps(steps as usize);
        let usable = recorded.count();
        (usable > 0 && steps > 0).then_some(()).with_context(|| {
            format!(
                "no labelled segment is whole and has {} steps of {} us; check --bin-us and --steps",
                steps.max(1),
                recipe.bin_us
            )
        })?;
        if short > 0 {
            eprintln!("left out {short} segments with fewer than {steps} steps");
        }
        Ok(Dataset { samples: Box::new(recorded), steps, has_positions, origin })
    }
}

/// Labels that outnumber the segments mean that an edge was lost, after which every label would be wrong.
fn report(
    recording: &Recording,
    labels_path: &Path,
    labels: &Labels,
    segments: u64,
    damaged: usize,
) -> Result<()> {
    let (name, last) = (recording.name(), labels.segments.keys().next_back().copied().unwrap_or(0));
    ensure!(
        segments > 0,
        "{name} has no trigger segment; `goldeye info` shows its edges, and --segments sets the rule"
    );
    ensure!(
        last < segments,
        "{} labels segment {last}, but {name} has only {segments} segments, counted from 0; if it was cut short, \
         delete the surplus labels",
        labels_path.display()
    );
    let unlabelled = segments - labels.segments.len() as u64;
    if unlabelled > 0 || damaged > 0 {
        eprintln!("{name}: left out {unlabelled} segments without a label and {damaged} damaged ones");
    }
    Ok(())
}

//! The files that `infer` writes, streamed so that memory does not grow with the recording.

use std::io::{self, Seek, Write};
use std::path::Path;

use anyhow::{Context, Result};
use goldeye_model::Runner;
use goldeye_model::score::TILE;
use serde::Serialize;

use crate::inference::{Observer, Provenance, SegmentResult, StepResult};
use crate::npy;
use crate::output::Output;
use crate::picture::{self, Panel};

pub const NAMES: [&str; 5] = ["tracks.csv", "segments.csv", "images.npy", "overview.png", "summary.json"];
const SUMMARY_VERSION: u32 = 1;
const MAX_PANELS: usize = 30;
const MAX_PANEL_STEPS: usize = 2000;

/// The whole run in figures, as in `summary.json`.
#[derive(Default, Serialize)]
pub struct Summary {
    version: u32,
    pub recording: String,
    pub simulated: bool,
    pub model: String,
    pub engine: &'static str,
    /// Simulated weights on data that is not known to be simulated. It holds for every file of the run.
    pub unvalidated: bool,
    pub segments: u64,
    pub damaged_segments: u64,
    pub steps: u64,
    /// From the first opening edge to the last closing edge, without jumps back of the clock.
    pub duration_us: u64,
    pub energy_j: f64,
}

/// Every field is a number, a hash or a word of ours, so the CSV needs no quoting.
pub struct Files {
    provenance: Provenance,
    outputs: [Output; NAMES.len()],
    panels: Vec<Panel>,
    track: Vec<[f32; 2]>,
    last_end_us: Option<u64>,
    pub summary: Summary,
    error: Option<io::Error>,
}

impl Files {
    pub fn create(
        folder: &Path,
        overwrite: bool,
        provenance: Provenance,
        recording: String,
        engine: &'static str,
    ) -> Result<Self> {
        let [a, b, c, d, e] = NAMES.map(|name| Output::create(&folder.join(name), overwrite));
        let mut outputs = [a?, b?, c?, d?, e?];
        let [tracks, segments, images, ..] = &mut outputs;
        writeln!(tracks, "segment,step,t_us,x,y,present,damaged,unvalidated")?;
        writeln!(segments, "segment,start_us,end_us,steps,events,energy_j,damaged,damage,unvalidated")?;
        images.write_all(&npy::header(npy::FLOAT, 0, [TILE; 2]))?;
        let Provenance { model, simulated, unvalidated } = provenance.clone();
        let model = model.unwrap_or_default();
        let summary = Summary {
            version: SUMMARY_VERSION,
            recording,
            simulated,
            model,
            engine,
            unvalidated,
            ..Summary::default()
        };
        Ok(Self {
            provenance,
            outputs,
            panels: Vec::new(),
            track: Vec::new(),
            last_end_us: None,
            summary,
            error: None,
        })
    }

    pub fn check(&mut self) -> Result<()> {
        self.error.take().map_or(Ok(()), Err).context("cannot write the results")
    }

    /// Completes every file, and only then gives any its name.
    pub fn commit(mut self) -> Result<Summary> {
        self.complete().context("cannot write the results")?;
        self.outputs.into_iter().try_for_each(Output::commit)?;
        Ok(self.summary)
    }

    fn complete(&mut self) -> Result<()> {
        let [_, _, images, overview, summary] = &mut self.outputs;
        let Summary { recording, simulated, model, unvalidated, segments, .. } = &self.summary;
        images.rewind()?;
        images.write_all(&npy::header(npy::FLOAT, *segments, [TILE; 2]))?;
        let title = format!("{recording}{}", if *simulated { " (simulated)" } else { "" });
        let caption = format!(
            "Segments 0 to {} of {segments}. Left: the reconstruction. Right: the track across the region, \
             from blue to yellow. Model {model:.16}.",
            self.panels.len().saturating_sub(1)
        );
        picture::write_overview(
            overview,
            &title,
            &caption,
            unvalidated.then_some(Provenance::UNVALIDATED),
            &self.panels,
        )?;
        writeln!(summary, "{}", serde_json::to_string_pretty(&self.summary)?)?;
        Ok(self.outputs.iter_mut().try_for_each(Write::flush)?)
    }

    fn keep_error(&mut self, outcome: io::Result<()>) {
        self.error = self.error.take().or(outcome.err());
    }
}

impl Observer for Files {
    fn step(&mut self, result: &StepResult, _: &mut Runner) {
        let goldeye_proto::Step { segment, step, t_us, x, y, present, damaged, unvalidated, .. } =
            self.provenance.step(result);
        let written =
            writeln!(self.outputs[0], "{segment},{step},{t_us},{x},{y},{present},{damaged},{unvalidated}");
        self.keep_error(written);
        if self.panels.len() < MAX_PANELS && self.track.len() < MAX_PANEL_STEPS {
            self.track.push([x, y]);
        }
    }

    fn segment(&mut self, result: &SegmentResult, runner: Option<&mut Runner>) {
        let goldeye_proto::Segment {
            segment,
            start_us,
            end_us,
            steps,
            events,
            energy_j,
            damaged,
            damage,
            unvalidated,
            ..
        } = self.provenance.segment(result);
        let damage =
            damage.iter().map(|reason| format!("{reason:?}").to_lowercase()).collect::<Vec<_>>().join(" ");
        // A segment too short for a step is black, so that image i is always that of segment i.
        let image = runner.map_or(&[0.0; TILE * TILE][..], |runner| runner.image());
        let [_, segments, images, ..] = &mut self.outputs;
        let written = writeln!(
            segments,
            "{segment},{start_us},{end_us},{steps},{events},{energy_j:e},{damaged},{damage},{unvalidated}"
        )
        .and_then(|()| images.write_all(bytemuck::cast_slice(image)));
        self.keep_error(written);
        if self.panels.len() < MAX_PANELS {
            self.panels.push(Panel {
                segment,
                damaged,
                image: image.into(),
                track: std::mem::take(&mut self.track),
            });
        }
        let summary = &mut self.summary;
        summary.segments += 1;
        summary.damaged_segments += u64::from(damaged);
        summary.steps += u64::from(steps);
        summary.duration_us +=
            end_us - self.last_end_us.replace(end_us).map_or(start_us, |last| last.min(start_us));
        summary.energy_j += energy_j;
    }
}

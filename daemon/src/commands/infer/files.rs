//! The files that `infer` writes, streamed so that memory does not grow with the recording.

use std::io::{self, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use goldeye_io::output::{self, Output};
use goldeye_lab::provenance::{DOUBTFUL, DRIFTED, Provenance};
use goldeye_model::inference::{Observer, SegmentResult, StepResult};
use goldeye_model::{Card, Runner};
use goldeye_numerics::statistics::Moments;
use goldeye_proto::{Segment, Step};
use goldeye_report::picture::{self, Animation, Panel};
use serde::Serialize;

use super::OutputArgs;
use super::images::Images;

const TRACKS: &str = "tracks.csv";
const SEGMENTS: &str = "segments.csv";
const IMAGES: &str = "images.npy";
const MEASURED: &str = "measured.npy";
pub const OVERVIEW: &str = "overview.png";
const SUMMARY: &str = "summary.json";
const STEP_IMAGES: &str = "step_images.npy";
const ANIMATION: &str = "animation.gif";

const SUMMARY_VERSION: u32 = 1;
const MAX_PANELS: usize = 30;
const MAX_PANEL_STEPS: usize = 2000;
const CANNOT_WRITE: &str = "cannot write the results";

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
    /// Those that were recorded with other values than the model was trained with.
    pub biases_unlike_model: Vec<String>,
    pub segments: u64,
    pub damaged_segments: u64,
    /// Those in which no step showed a target.
    pub empty_segments: u64,
    pub drifted_segments: u64,
    pub first_drifted_segment: Option<u64>,
    pub max_drift: Option<f32>,
    pub doubtful_segments: u64,
    /// The mean over the segments that have one.
    pub expected_iou: Option<f64>,
    pub steps: u64,
    /// From the first opening edge to the last closing edge, without jumps back of the clock.
    pub duration_us: u64,
    pub energy_j: f64,
    pub animation_frames: u64,
    files: Vec<&'static str>,
}

/// The animation, and the steps that it is to show.
struct Film {
    animation: Animation<Output>,
    first_segment: u64,
    frames: Range<u32>,
    /// Of the bin that is about to be stepped on.
    counts: Vec<u32>,
}

/// Every field is a number, a hash or a word of ours, so the CSV needs no quoting.
pub struct Files {
    folder: PathBuf,
    overwrite: bool,
    provenance: Provenance,
    tracks: Output,
    segments: Output,
    images: Images,
    measured: Option<Images>,
    expected_ious: Moments,
    step_images: Option<Images>,
    film: Option<Film>,
    panels: Vec<Panel>,
    track: Vec<Option<[f32; 2]>>,
    last_end_us: Option<u64>,
    /// The latest verdict.
    drifted: bool,
    pub summary: Summary,
    error: Option<io::Error>,
}

/// The files of a run with these options and this model.
pub fn names(args: &OutputArgs, card: &Card) -> Vec<&'static str> {
    let extras = [
        card.optics().map(|_| MEASURED),
        args.step_images.then_some(STEP_IMAGES),
        args.animation.then_some(ANIMATION),
    ];
    [TRACKS, SEGMENTS, IMAGES, OVERVIEW, SUMMARY].into_iter().chain(extras.into_iter().flatten()).collect()
}

impl Summary {
    /// Of drift, and of doubtful images.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let Self { drifted_segments: drifted, doubtful_segments: doubtful, .. } = self;
        let drift = |first| format!("drift in {drifted} segments, from {first} on: {DRIFTED}");
        let doubt = (*doubtful > 0).then(|| format!("{doubtful} of the images are doubtful: {DOUBTFUL}"));
        self.first_drifted_segment.map(drift).into_iter().chain(doubt)
    }
}

impl Files {
    pub fn create(
        args: &OutputArgs,
        card: &Card,
        provenance: Provenance,
        recording: String,
        engine: &'static str,
    ) -> Result<Self> {
        let create = |name| Output::create(&args.out.join(name), args.force);
        let images = |name| anyhow::Ok(Images::new(create(name)?, card.tile.size)?);
        let mut tracks = create(TRACKS)?;
        let mut segments = create(SEGMENTS)?;
        let in_mm = if provenance.calibration.is_some() { ",x_mm,y_mm" } else { "" };
        let wall_time = if provenance.clock.is_some() { ",unix_time_s,unix_time_error_s" } else { "" };
        writeln!(tracks, "segment,step,t_us,x,y,present,damaged,unvalidated{in_mm}{wall_time}")?;
        writeln!(
            segments,
            "segment,start_us,end_us,steps,events,energy_j,damaged,damage,unvalidated,present,drift,drifted,\
             expected_iou,doubtful,marker"
        )?;
        let Provenance { simulated, unvalidated, .. } = provenance;
        let film = || -> Result<Film> {
            let label = if unvalidated {
                "unvalidated"
            } else if simulated {
                "simulated"
            } else {
                ""
            };
            let animation = Animation::new(create(ANIMATION)?, card, args.animation_fps, label)?;
            Ok(Film {
                animation,
                first_segment: args.animation_from,
                frames: 0..args.animation_steps,
                counts: vec![],
            })
        };
        let summary = Summary {
            version: SUMMARY_VERSION,
            recording,
            simulated,
            model: provenance.model.clone().unwrap_or_default(),
            engine,
            unvalidated,
            files: names(args, card),
            ..Summary::default()
        };
        Ok(Self {
            folder: args.out.clone(),
            overwrite: args.force,
            provenance,
            tracks,
            segments,
            images: images(IMAGES)?,
            measured: card.optics().map(|_| images(MEASURED)).transpose()?,
            expected_ious: Moments::default(),
            step_images: args.step_images.then(|| images(STEP_IMAGES)).transpose()?,
            film: args.animation.then(film).transpose()?,
            panels: Vec::new(),
            track: Vec::new(),
            last_end_us: None,
            drifted: false,
            summary,
            error: None,
        })
    }

    pub fn check(&mut self) -> Result<()> {
        self.error.take().map_or(Ok(()), Err).context(CANNOT_WRITE)
    }

    /// Completes every file, and only then gives any its name.
    pub fn commit(self) -> Result<Summary> {
        if let Some(Film { first_segment, .. }) = &self.film {
            ensure!(
                self.summary.animation_frames > 0,
                "no step ran in segment {first_segment} or later, of {} counted from 0; lower --animation-from",
                self.summary.segments
            );
        }
        let stale = stale_extras(&self.folder, &self.summary.files);
        let (outputs, summary) = self.complete().context(CANNOT_WRITE)?;
        output::commit_all(outputs)?;
        stale.iter().try_for_each(|path| output::remove(path))?;
        Ok(summary)
    }

    fn complete(self) -> Result<(Vec<Output>, Summary)> {
        let create = |name| Output::create(&self.folder.join(name), self.overwrite);
        let mut overview = create(OVERVIEW)?;
        let mut summary = create(SUMMARY)?;
        self.write_overview(&mut overview)?;
        writeln!(summary, "{}", serde_json::to_string_pretty(&self.summary)?)?;
        let mut outputs = vec![self.tracks, self.segments, self.images.finish()?, overview, summary];
        outputs.extend(self.measured.map(Images::finish).transpose()?);
        outputs.extend(self.step_images.map(Images::finish).transpose()?);
        outputs.extend(self.film.map(|film| film.animation.finish()).transpose()?);
        Ok((outputs, self.summary))
    }

    fn write_overview(&self, out: &mut Output) -> Result<()> {
        let Summary { recording, simulated, model, unvalidated, segments, .. } = &self.summary;
        let title = format!("{recording}{}", if *simulated { " (simulated)" } else { "" });
        let caption = format!(
            "Segments 0 to {} of {segments}. Reconstruction, {}and track across the region from \
             blue to yellow. Model {model:.16}.",
            self.panels.len().saturating_sub(1),
            if self.measured.is_some() { "measured image, " } else { "" }
        );
        let unvalidated = unvalidated.then(|| Provenance::UNVALIDATED.to_owned());
        let warnings: Vec<String> = unvalidated.into_iter().chain(self.summary.warnings()).collect();
        Ok(picture::write_overview(out, &title, &caption, &warnings, &self.panels)?)
    }

    fn write_step(&mut self, step: &Step, image: &[f32]) -> io::Result<()> {
        let Step { segment, step: number, t_us, x, y, present, damaged, unvalidated, .. } = *step;
        write!(self.tracks, "{segment},{number},{t_us},{x},{y},{present},{damaged},{unvalidated}")?;
        if let Some((x_mm, y_mm)) = step.x_mm.zip(step.y_mm) {
            write!(self.tracks, ",{x_mm},{y_mm}")?;
        }
        if let Some((time_s, error_s)) = step.unix_time_s.zip(step.unix_time_error_s) {
            write!(self.tracks, ",{time_s:.6},{error_s:.6}")?;
        }
        writeln!(self.tracks)?;
        if let Some(images) = &mut self.step_images {
            images.add(image)?;
        }
        if let Some(film) = &mut self.film
            && segment >= film.first_segment
            && film.frames.next().is_some()
        {
            film.animation.add(step, &film.counts, image, self.drifted)?;
            self.summary.animation_frames += 1;
        }
        Ok(())
    }

    fn write_segment(&mut self, Panel { segment, image, measured, .. }: &Panel) -> io::Result<()> {
        let damage = segment.damage.iter().map(|reason| format!("{reason:?}").to_lowercase());
        let damage = damage.collect::<Vec<_>>().join(" ");
        let [drift, expected_iou] = [segment.drift, segment.expected_iou]
            .map(|score| score.map(|score| score.to_string()).unwrap_or_default());
        let marker = segment.marker.map(|number| number.to_string()).unwrap_or_default();
        let Segment {
            segment,
            start_us,
            end_us,
            steps,
            events,
            energy_j,
            damaged,
            unvalidated,
            present,
            drifted,
            doubtful,
            ..
        } = *segment;
        writeln!(
            self.segments,
            "{segment},{start_us},{end_us},{steps},{events},{energy_j:e},{damaged},{damage},{unvalidated},\
             {present},{drift},{drifted},{expected_iou},{doubtful},{marker}"
        )?;
        self.measured.iter_mut().zip(measured).try_for_each(|(file, image)| file.add(image))?;
        self.images.add(image)
    }

    fn count(&mut self, segment: &Segment) {
        let summary = &mut self.summary;
        let &Segment { start_us, end_us, .. } = segment;
        summary.segments += 1;
        summary.damaged_segments += u64::from(segment.damaged);
        summary.empty_segments += u64::from(!segment.present);
        if segment.drifted {
            summary.drifted_segments += 1;
            summary.first_drifted_segment.get_or_insert(segment.segment);
        }
        summary.max_drift = summary.max_drift.into_iter().chain(segment.drift).reduce(f32::max);
        summary.doubtful_segments += u64::from(segment.doubtful);
        if let Some(iou) = segment.expected_iou {
            self.expected_ious.add(iou.into());
            summary.expected_iou = Some(self.expected_ious.mean());
        }
        summary.steps += u64::from(segment.steps);
        summary.duration_us +=
            end_us - self.last_end_us.replace(end_us).map_or(start_us, |last| last.min(start_us));
        summary.energy_j += segment.energy_j;
    }

    fn keep_error(&mut self, outcome: io::Result<()>) {
        self.error = self.error.take().or(outcome.err());
    }
}

/// Files that the summary of an earlier run lists and this run does not write. They would pass for this run's.
fn stale_extras(folder: &Path, written: &[&str]) -> Vec<PathBuf> {
    let earlier = std::fs::read(folder.join(SUMMARY)).unwrap_or_default();
    let earlier: serde_json::Value = serde_json::from_slice(&earlier).unwrap_or_default();
    let listed =
        |name: &&str| earlier["files"].as_array().is_some_and(|files| files.contains(&(*name).into()));
    let stale =
        [MEASURED, STEP_IMAGES, ANIMATION].into_iter().filter(listed).filter(|name| !written.contains(name));
    stale.map(|name| folder.join(name)).collect()
}

impl Observer for Files {
    fn bin(&mut self, counts: &[u32]) {
        if let Some(film) = self.film.as_mut().filter(|film| !film.frames.is_empty()) {
            counts.clone_into(&mut film.counts);
        }
    }

    fn step(&mut self, result: &StepResult, runner: &mut Runner) {
        let step = self.provenance.step(result);
        let written = self.write_step(&step, runner.image());
        self.keep_error(written);
        if self.panels.len() < MAX_PANELS {
            // The image is the latest, so it is the end of a long track that belongs beside it.
            if self.track.len() == 2 * MAX_PANEL_STEPS {
                self.track.drain(..MAX_PANEL_STEPS);
            }
            self.track.push(step.present.then_some([step.x, step.y]));
        }
    }

    fn segment(&mut self, result: &SegmentResult, runner: Option<&mut Runner>) {
        let segment = self.provenance.segment(result);
        // A segment too short for a step is black, so that image i is always that of segment i.
        let (image, measured) = match runner {
            Some(runner) => (runner.segment_image().to_vec(), runner.measured_image().map(Vec::from)),
            None => (self.images.black(), self.measured.as_ref().map(Images::black)),
        };
        let panel = Panel { segment, image, measured, track: std::mem::take(&mut self.track) };
        let written = self.write_segment(&panel);
        self.keep_error(written);
        self.count(&panel.segment);
        self.drifted = result.drift.map_or(self.drifted, |drift| drift.drifted);
        if self.panels.len() < MAX_PANELS {
            self.panels.push(panel);
        }
    }
}

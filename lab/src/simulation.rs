//! A recording from the virtual bench, with its labels.

use std::io::{self, Write};
use std::ops::Range;
use std::path::{self, Path};

use goldeye_events::Affine;
use goldeye_io::output::{self, Output};
use goldeye_io::progress::{Progress, Unit};
use goldeye_optics::{Bench, EdgeFault, Geometry, Held, Light, START_US, Settings, Targets, Wiring};
use rayon::prelude::*;

use crate::error::{During, LabError, Result, require};
use crate::stimulus::{Batch, Device, Stimulus};
use crate::wall_clock::ClockLog;

/// What the bench shows.
pub enum Programme {
    /// Starting over at the end of the set.
    Targets { targets: Targets, first: usize, count: usize },
    /// `pose` maps the display to the slab, in millimetres.
    Pictures { stimulus: Box<Stimulus>, batch: Batch, pose: Affine },
}

pub struct Simulation {
    pub settings: Settings,
    pub programme: Programme,
    /// Fixes the paths and the noise.
    pub seed: u64,
    pub camera_seed: u64,
    /// The first edge on the sensor's clock.
    pub start_us: u64,
    pub wiring: Wiring,
    /// Each with the segment whose edges it spoils.
    pub faults: Vec<(EdgeFault, usize)>,
}

impl Programme {
    pub const USUAL_COUNT: usize = 100;

    pub fn targets(targets: Targets, first: usize, count: Option<usize>) -> Result<Self> {
        require!(
            Options,
            first < targets.len(),
            "--first must be below {}, the number of targets",
            targets.len()
        );
        let count = count.unwrap_or(Self::USUAL_COUNT.min(targets.len() - first));
        Ok(Self::Targets { targets, first, count })
    }

    /// The batch with this `index`, or else the one that the `recording` is named after.
    pub fn pictures(
        stimulus: Stimulus,
        index: Option<usize>,
        recording: &Path,
        pose: Affine,
    ) -> Result<Self> {
        let batches = &stimulus.manifest.batches;
        let batch = match index {
            None => stimulus
                .batch_of(recording)
                .during(|| "cannot tell which batch to play without --batch".into())?,
            Some(index) => {
                require!(
                    Options,
                    index < batches.len(),
                    "--batch must be below {}, the number of batches",
                    batches.len()
                );
                &batches[index]
            }
        };
        Ok(Self::Pictures { batch: batch.clone(), stimulus: Box::new(stimulus), pose })
    }

    /// The bench that suits it, with the caller's changes.
    pub fn settings(&self, change: impl FnOnce(Settings) -> Result<Settings>) -> Result<Settings> {
        let Self::Pictures { stimulus, .. } = self else { return change(Settings::default()) };
        let manifest = &stimulus.manifest;
        let geometry = if manifest.screen.device == Device::Eink {
            Geometry::Reflection
        } else {
            Geometry::Transmission
        };
        let settings = change(Settings { frame_us: manifest.frame_us, ..Settings::new(geometry) })?;
        Ok(Settings { frames: manifest.frames, ..settings })
    }

    pub fn segments(&self) -> usize {
        match self {
            Self::Targets { count, .. } => *count,
            Self::Pictures { batch, .. } => batch.segments,
        }
    }
}

impl Simulation {
    /// Some of the demo digits, on a bench that is wired as usual. Each first digit has paths of its own.
    pub fn of_demo_digits(settings: Settings, shown: Range<usize>) -> Self {
        Self {
            settings,
            programme: Programme::Targets {
                targets: Targets::demo(),
                first: shown.start,
                count: shown.len(),
            },
            seed: shown.start as u64,
            camera_seed: 0,
            start_us: START_US,
            wiring: Wiring::default(),
            faults: vec![],
        }
    }

    /// Writes both files, or neither.
    pub fn save(
        &self,
        path: &Path,
        labels: Option<&Path>,
        overwrite: bool,
        progress: &dyn Progress,
    ) -> Result<()> {
        let bench = self.bench()?;
        if let Some(labels) = labels {
            require!(
                Options,
                path::absolute(labels)? != path::absolute(path)?,
                "the recording and the labels need different names; end --out with .raw"
            );
        }
        let mut labels = create_labels(labels, overwrite)?;
        let mut raw = Output::create(path, overwrite)?;
        progress.inputs_are_open();
        self.write(bench, &mut raw, labels.as_mut(), progress)
            .during(|| format!("cannot write {}", path.display()))?;
        output::commit_all([raw].into_iter().chain(labels))?;
        if overwrite {
            output::remove(&ClockLog::path_beside(path))?;
        }
        Ok(())
    }

    /// Writes the recording into a pipe, for as long as it is read. The labels cover all that the reader got.
    pub fn send(
        &self,
        pipe: &mut dyn Write,
        labels: Option<&Path>,
        overwrite: bool,
        progress: &dyn Progress,
    ) -> Result<()> {
        let bench = self.bench()?;
        let mut labels = create_labels(labels, overwrite)?;
        match self.write(bench, pipe, labels.as_mut(), progress) {
            Err(LabError::Io(error)) if error.kind() == io::ErrorKind::BrokenPipe => {}
            result => result.during(|| "cannot write the recording".into())?,
        }
        Ok(output::commit_all(labels)?)
    }

    fn bench(&self) -> Result<Bench> {
        let count = self.programme.segments();
        require!(
            Options,
            self.faults.iter().all(|fault| fault.1 < count),
            "a --fault's segment must be below {count}"
        );
        let mut bench = Bench::new(&self.settings, self.camera_seed, self.seed)?.wired(self.wiring);
        bench.set_time_us(self.start_us);
        Ok(bench)
    }

    fn write(
        &self,
        mut bench: Bench,
        raw: &mut dyn Write,
        labels: Option<&mut Output>,
        progress: &dyn Progress,
    ) -> Result<()> {
        let mut nowhere = io::sink();
        let labels: &mut dyn Write = labels.map_or(&mut nowhere, |labels| labels);
        let count = self.programme.segments();
        let mut bytes = bench.header();
        let meter = progress.task("simulating", Some(count as u64), Unit::Items("targets"));
        writeln!(labels, "segment,step,target,x,y")?;
        for segment in 0..count {
            self.faults.iter().filter(|fault| fault.1 == segment).for_each(|fault| bench.spoil(fault.0));
            match &self.programme {
                Programme::Targets { targets, first, .. } => {
                    let index = (first + segment) % targets.len();
                    for (step, [x, y]) in bench.record(&targets[index], &mut bytes).centres.iter().enumerate()
                    {
                        writeln!(labels, "{segment},{step},{index},{x:.6},{y:.6}")?;
                    }
                }
                Programme::Pictures { stimulus, batch, pose } => {
                    let manifest = &stimulus.manifest;
                    // Without markers, the bench makes the gap itself.
                    let played =
                        if manifest.markers { 0..manifest.pictures() } else { manifest.target_pictures() };
                    let pictures =
                        played.into_par_iter().map(|picture| stimulus.light(batch, segment, picture, pose));
                    let pictures = pictures.collect::<Result<Vec<_>, _>>()?;
                    if manifest.markers {
                        let length_us = bench.settings().frame_us;
                        let held: Vec<Held> = pictures
                            .iter()
                            .map(|patches| Held { light: Light::Patches(patches), length_us })
                            .collect();
                        bench.present(&held, manifest.target_pictures(), &mut bytes);
                    } else {
                        bench.play(&pictures, &mut bytes);
                    }
                }
            }
            raw.write_all(&bytes)?;
            bytes.clear();
            meter.advance(1)?;
        }
        Ok(raw.flush()?)
    }
}

fn create_labels(path: Option<&Path>, overwrite: bool) -> Result<Option<Output>> {
    require!(Options, path != Some(Path::new("-")), "--labels needs the name of a file");
    Ok(path.map(|path| Output::create(path, overwrite)).transpose()?)
}

//! The stages of one lesson. Each calls what a command calls, and leaves its result in the lesson's folder.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result};
use goldeye_io::output;
use goldeye_io::progress::Progress;
use goldeye_lab::dataset::DataOptions;
use goldeye_lab::dataset::set::{self, SetOptions};
use goldeye_lab::fitting::{FitOptions, fit};
use goldeye_lab::recording::short_name;
use goldeye_lab::weights::Weights;
use goldeye_proto::{Lesson, LessonPart, LessonStage};
use goldeye_train::data::Storage;
use rayon::ThreadPool;

use super::check;
use super::meter::Meter;
use super::shelf::{CHECK, Place, TRAINING};
use super::targets::{Chosen, builtin_name};
use crate::display::{ShowPlan, ShowResult, shown_in};
use crate::live::Live;

/// Samples beyond this go to a temporary file, so that a lesson cannot crowd the daemon out of memory.
const SAMPLE_BYTES_HELD: usize = 512 << 20;
/// The lowest priority: live inference, and every other program, comes first.
const NICENESS: i32 = 19;

pub struct Course<'a> {
    pub live: &'a Live,
    pub place: &'a Place,
    pub meter: &'a Meter,
    pub lesson: &'a mut Lesson,
}

impl Course<'_> {
    /// Shows the `targets`, unless the lesson has its recording, and goes on from the last file that it has.
    pub fn run(&mut self, targets: Option<Chosen>) -> Result<()> {
        if let Some(targets) = targets {
            self.stage(LessonStage::Showing, |course| course.show(targets))?;
        }
        background_pool()?.install(|| {
            if !self.place.has(LessonPart::Model) {
                if !self.place.has(LessonPart::Dataset) {
                    self.stage(LessonStage::Binning, Self::bin)?;
                }
                self.stage(LessonStage::Fitting, Self::fit)?;
            }
            self.stage(LessonStage::Scoring, Self::score)
        })?;
        self.lesson.stage = LessonStage::Ready;
        Ok(())
    }

    fn stage(&mut self, stage: LessonStage, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.lesson.stage = stage;
        self.place.write(self.lesson)?;
        self.meter.begin(stage);
        let start = Instant::now();
        let outcome = work(self);
        self.lesson.took_s += start.elapsed().as_secs_f64();
        for note in self.meter.take_notes() {
            if !self.lesson.notes.contains(&note) {
                self.lesson.notes.push(note);
            }
        }
        outcome
    }

    /// The few check targets come first, so that a bench that does not work fails soon.
    fn show(&mut self, Chosen { training, check, tile }: Chosen) -> Result<()> {
        let plan = &self.lesson.plan;
        for (part, (name, targets)) in (0..).zip([(CHECK, check), (TRAINING, training)]) {
            let seed = 2 * u64::from(plan.seed) + part;
            let show = ShowPlan {
                targets,
                tile,
                seed,
                field_mm: plan.field_mm,
                folder: self.place.folder.join(name),
            };
            match self.live.show(&show, self.meter) {
                Ok(ShowResult { repeats, frame_us }) => self.meter.note(&format!(
                    "{name}: {} targets in frames of {frame_us} us; {repeats} showings were spoiled, and were repeated",
                    show.targets.len()
                )),
                Err(refusal) => {
                    self.place.remove(LessonPart::Recording)?;
                    return Err(refusal.into());
                }
            }
        }
        Ok(())
    }

    /// `goldeye dataset`.
    fn bin(&mut self) -> Result<()> {
        let options = SetOptions {
            data: shown_in(&self.place.folder.join(TRAINING)),
            medium: self.lesson.plan.medium.clone(),
            out: self.place.path(LessonPart::Dataset),
            ..SetOptions::default()
        };
        set::make(&options, self.meter)?;
        Ok(())
    }

    /// `goldeye train`.
    fn fit(&mut self) -> Result<()> {
        let builtin = self.lesson.plan.parent.and_then(builtin_name);
        let parent_name = builtin.map_or_else(|| self.place.path(LessonPart::Parent), PathBuf::from);
        let parent = Weights::load(&parent_name)?;
        let set = self.place.path(LessonPart::Dataset);
        let options = FitOptions {
            command: format!("goldeye train {} --model {}", short_name(&set), short_name(&parent_name)),
            data: DataOptions { recordings: vec![set], ..DataOptions::default() },
            parent: Some(&parent.model),
            storage: Storage { memory_bytes: SAMPLE_BYTES_HELD, folder: self.place.folder.clone() },
            ..FitOptions::default()
        };
        let fitted = fit(&options, self.meter)?;
        format!("Held out: {}", fitted.text()).lines().for_each(|line| self.meter.note(line));
        Ok(output::write(&self.place.path(LessonPart::Model), &fitted.model.to_bytes(), false)?)
    }

    /// `goldeye eval`, of the new model and of the running one.
    fn score(&mut self) -> Result<()> {
        let data = shown_in(&self.place.folder.join(CHECK));
        let judge = |weights: &Weights, part, name: &str| {
            check::run(&weights.model, &data, self.place.path(part), name, self.meter)
        };
        let model = Weights::read(&self.place.path(LessonPart::Model))?;
        let taught = judge(&model, LessonPart::Report, &format!("lesson {}", self.place.number))?;
        let running = self
            .live
            .weights()
            .map(|weights| judge(&weights, LessonPart::RunningReport, "the running model"));
        let running = match running.transpose() {
            Err(error) if self.meter.stop_reason().is_none() => {
                self.meter.note(&format!("The running model has no scores: {error:#}"));
                None
            }
            running => running?,
        };
        self.place.write_examples(&check::examples(&taught, running.as_ref()))?;
        self.lesson.taught = Some(taught.scores);
        self.lesson.running = running.map(|running| running.scores);
        Ok(())
    }
}

/// Threads that take only the time that nothing else wants. Where a sandbox forbids that, they leave a core free.
pub fn background_pool() -> Result<ThreadPool> {
    // On Linux a priority belongs to the calling thread alone.
    let lower = || rustix::process::setpriority_process(None, NICENESS);
    let cores = std::thread::available_parallelism().map_or(1, usize::from).min(goldeye_model::MAX_THREADS);
    let can_lower =
        std::thread::scope(|scope| scope.spawn(lower).join().is_ok_and(|outcome| outcome.is_ok()));
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(if can_lower { cores } else { (cores - 1).max(1) })
        .thread_name(|_| "lesson-work".into())
        .start_handler(move |_| lower().unwrap_or_default())
        .build();
    pool.context("cannot start the lesson's threads")
}

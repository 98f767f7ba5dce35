//! Teach: from targets to a running model, inside the daemon.
//!
//! A lesson shows and records targets, makes a data set, fits a model and scores it. It runs on a thread of its own,
//! and all that it has reached is in its folder, so it needs no page and outlives the daemon.

mod check;
mod course;
pub mod download;
mod meter;
pub mod recordings;
mod shelf;
mod targets;
pub mod upload;

use std::fs::File;
use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, SystemTime};

use goldeye_io::output;
use goldeye_lab::stimulus::Stimulus;
use goldeye_lab::weights::Weights;
use goldeye_proto::{Example, Lesson, LessonParent, LessonPart, LessonPlan, LessonStage, SourceKind};
use goldeye_proto::{Swap, TargetSet, Teach, Upload};

use self::course::Course;
use self::download::{Download, bytes_in};
use self::meter::{Forecast, Meter};
use self::shelf::{CHECK, Place, Shelf};
use self::targets::Chosen;
use crate::live::{Live, Refusal};
use crate::sync::{lock, spawn};

const COUNTS: std::ops::RangeInclusive<u32> = 30..=2500;
const MAX_TEXT_CHARS: usize = 200;
/// How long a cancelled lesson has to come to its next report.
const STOP_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Teacher {
    live: Arc<Live>,
    shelf: Shelf,
    /// Held while a lesson is set going or the upload changes, and before `at_work` if both are.
    preparing: Mutex<()>,
    /// Also held while lessons are read, so that one which just ends is not taken for one that was cut off.
    at_work: Mutex<Option<(u32, Arc<Meter>)>>,
    ended: Condvar,
}

/// Names and notes go into logs and weights files.
fn check_text(what: &str, text: &str) -> Result<(), Refusal> {
    if text.chars().count() > MAX_TEXT_CHARS || text.chars().any(char::is_control) {
        return Err(Refusal::Invalid(format!(
            "{what} must be one line of at most {MAX_TEXT_CHARS} characters"
        )));
    }
    Ok(())
}

impl Teacher {
    /// It touches the folder only when it is called on.
    pub fn new(live: Arc<Live>, folder: PathBuf, max_bytes: u64) -> Arc<Self> {
        let shelf = Shelf { folder: std::path::absolute(&folder).unwrap_or(folder), max_bytes };
        Arc::new(Self {
            live,
            shelf,
            preparing: Mutex::default(),
            at_work: Mutex::default(),
            ended: Condvar::new(),
        })
    }

    pub fn overview(&self) -> Teach {
        Teach {
            lessons: self.shelf.places().iter().map(|place| self.read(place)).collect(),
            uploaded: upload::about(&self.shelf),
            recordings: recordings::list(&self.live),
            folder: self.shelf.folder.display().to_string(),
            used_bytes: bytes_in(&self.shelf.folder),
            max_bytes: self.shelf.max_bytes,
        }
    }

    fn read(&self, place: &Place) -> Lesson {
        let at_work = lock(&self.at_work);
        place.read(at_work.as_ref().is_some_and(|(number, _)| *number == place.number))
    }

    pub fn lesson(&self, number: u32) -> Result<Lesson, Refusal> {
        Ok(self.read(&self.shelf.find(number)?))
    }

    pub fn examples(&self, number: u32) -> Result<Vec<Example>, Refusal> {
        let missing = || Refusal::Missing(format!("lesson {number} has not been scored"));
        self.shelf.find(number)?.examples().ok_or_else(missing)
    }

    /// Returns once the lesson is under way.
    pub fn start(self: &Arc<Self>, mut plan: LessonPlan) -> Result<Lesson, Refusal> {
        let _preparing = lock(&self.preparing);
        self.check_plan(&plan)?;
        self.check_idle()?;
        let usual = if plan.targets == TargetSet::Digits {
            LessonParent::Transmission
        } else {
            LessonParent::General
        };
        let builtin = targets::builtin_name(*plan.parent.get_or_insert(usual));
        let running = self.live.weights();
        let parent = match builtin {
            Some(name) => Arc::new(Weights::load(name.as_ref()).map_err(anyhow::Error::from)?),
            None => running
                .clone()
                .ok_or_else(|| Refusal::NotNow("no model runs; choose another parent".into()))?,
        };
        let (chosen, notes) =
            targets::choose(&self.shelf, &plan, &parent.model, running.as_ref().map(|it| &it.model))?;

        let place = self.shelf.add()?;
        let claim = place.claim()?;
        if builtin.is_none() {
            output::write(&place.path(LessonPart::Parent), &parent.bytes, false)
                .map_err(anyhow::Error::from)?;
        }
        let lesson = Lesson {
            number: place.number,
            started_unix_s: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
            plan,
            simulated: self.live.status().source.simulated,
            notes,
            ..Lesson::default()
        };
        self.launch(place, claim, lesson, Some(chosen))
    }

    fn check_plan(&self, plan: &LessonPlan) -> Result<(), Refusal> {
        if !COUNTS.contains(&plan.count) {
            return Err(Refusal::Invalid(format!(
                "count must be from {} to {}",
                COUNTS.start(),
                COUNTS.end()
            )));
        }
        check_text("medium", plan.medium.as_deref().unwrap_or_default())?;
        self.live.check_show(plan.count as usize, plan.field_mm)?;
        if plan.field_mm.is_none() && self.live.status().source.kind == SourceKind::Camera {
            let why =
                "give field_mm, the side of the display's square at the medium; tracks are measured by it";
            return Err(Refusal::Invalid(why.into()));
        }
        Ok(())
    }

    fn check_idle(&self) -> Result<(), Refusal> {
        if let Some((number, _)) = &*lock(&self.at_work) {
            return Err(Refusal::NotNow(format!("lesson {number} is at work; wait for it, or cancel it")));
        }
        self.shelf.check_room(0).map_err(|full| Refusal::NotNow(full.to_string()))
    }

    /// Goes on with a lesson that has stopped, from the last file that it has.
    pub fn resume(self: &Arc<Self>, number: u32) -> Result<Lesson, Refusal> {
        let _preparing = lock(&self.preparing);
        let place = self.shelf.find(number)?;
        self.check_idle()?;
        let claim = place.claim()?;
        let lesson = place.read(false);
        if !lesson.can_resume {
            let why = if lesson.stopped.is_some() {
                "has kept too little to go on; start another"
            } else {
                "is ready"
            };
            return Err(Refusal::NotNow(format!("lesson {number} {why}")));
        }
        self.launch(place, claim, Lesson { stopped: None, ..lesson }, None)
    }

    fn launch(
        self: &Arc<Self>,
        place: Place,
        claim: File,
        mut lesson: Lesson,
        targets: Option<Chosen>,
    ) -> Result<Lesson, Refusal> {
        let shown = targets.as_ref().map_or(0, |targets| targets.training.len() + targets.check.len());
        let target_s = self.live.status().display.target_s.unwrap_or(1.0);
        let forecast = forecast(shown as f64 * target_s, lesson.plan.count.into());
        let meter = Arc::new(Meter::new(
            self.live.clone(),
            self.shelf.clone(),
            place.clone(),
            forecast,
            shown as u64,
        ));
        let mut at_work = lock(&self.at_work);
        place.write(&lesson)?;
        let started = place.read(true);
        meter.begin(lesson.stage);
        let teacher = self.clone();
        let entry = (place.number, meter.clone());
        let thread = spawn("lesson", move || {
            let outcome = Course { live: &teacher.live, place: &place, meter: &meter, lesson: &mut lesson }
                .run(targets);
            lesson.stopped = outcome
                .err()
                .map(|error| meter.stop_reason().unwrap_or_else(|| place.shorten(&format!("{error:#}"))));
            teacher.finish(&place, claim, &lesson);
        });
        thread.inspect_err(|_| self.live.set_teaching(None))?;
        *at_work = Some(entry);
        Ok(started)
    }

    fn finish(&self, place: &Place, claim: File, lesson: &Lesson) {
        let number = place.number;
        match &lesson.stopped {
            Some(reason) => tracing::warn!("lesson {number} has stopped: {reason}"),
            None => tracing::info!("lesson {number} is ready"),
        }
        let mut at_work = lock(&self.at_work);
        if let Err(error) = place.write(lesson) {
            tracing::warn!("lesson {number}: {error:#}");
        }
        drop(claim);
        *at_work = None;
        self.live.set_teaching(None);
        self.ended.notify_all();
    }

    /// Returns once the lesson has stopped, or has been told to and is slow about it.
    pub fn cancel(&self, number: u32) -> Result<Lesson, Refusal> {
        let place = self.shelf.find(number)?;
        if !self.stop("it was cancelled", |at_work| at_work == number) {
            return Err(Refusal::NotNow(format!("lesson {number} is not at work")));
        }
        Ok(self.read(&place))
    }

    /// For when the daemon stops.
    pub fn close(&self) {
        self.stop("the daemon was stopped", |_| true);
    }

    /// Says whether such a lesson was at work.
    fn stop(&self, reason: &str, is_meant: impl Fn(u32) -> bool) -> bool {
        let at_work = lock(&self.at_work);
        let Some((number, meter)) = at_work.clone().filter(|(number, _)| is_meant(*number)) else {
            return false;
        };
        meter.stop(reason);
        let goes_on =
            |now: &mut Option<(u32, Arc<Meter>)>| now.as_ref().is_some_and(|(own, _)| *own == number);
        drop(self.ended.wait_timeout_while(at_work, STOP_TIMEOUT, goes_on));
        true
    }

    /// Swaps the lesson's model in. The display then plays the check targets, which are of its kind and new to it.
    pub fn deploy(&self, number: u32) -> Result<Swap, Refusal> {
        let place = self.shelf.find(number)?;
        if self.read(&place).stage != LessonStage::Ready || !place.has(LessonPart::Model) {
            return Err(Refusal::NotNow(format!("lesson {number} has no model that is ready")));
        }
        let weights = Weights::read(&place.path(LessonPart::Model)).map_err(anyhow::Error::from)?;
        let swap = self.live.swap(weights.bytes)?;
        if let Ok(targets) = Stimulus::open(&place.folder.join(CHECK)).and_then(|stimulus| stimulus.targets())
        {
            self.live.display.play(targets.to_vec());
        }
        Ok(swap)
    }

    pub fn download(&self, number: u32, part: LessonPart) -> Result<Download, Refusal> {
        let place = self.shelf.find(number)?;
        let lesson = self.read(&place);
        if part == LessonPart::Recording && lesson.stage == LessonStage::Showing && lesson.stopped.is_none() {
            return Err(Refusal::NotNow(format!("lesson {number} is still recording")));
        }
        let download = place.download(part);
        if download.paths.is_empty() || !download.paths.iter().all(|path| path.exists()) {
            return Err(Refusal::Missing(format!("there is no {}", download.name)));
        }
        Ok(download)
    }

    /// Deletes a part of a lesson, or all of it. A model that was deployed runs on, from its own copy.
    pub fn delete(&self, number: u32, part: Option<LessonPart>) -> Result<(), Refusal> {
        let place = self.shelf.find(number)?;
        let _claim = place.claim()?;
        Ok(part.map_or_else(|| shelf::remove(&place.folder), |part| place.remove(part))?)
    }

    /// Replaces the uploaded targets, unless the new ones cannot be used.
    pub fn upload(&self, name: &str, bytes: &[u8]) -> Result<Upload, Refusal> {
        check_text("the name", name)?;
        let _preparing = lock(&self.preparing);
        course::background_pool()?.install(|| upload::store(&self.shelf, name, bytes))
    }

    pub fn delete_upload(&self) -> Result<(), Refusal> {
        let _preparing = lock(&self.preparing);
        Ok(shelf::remove(&upload::folder(&self.shelf))?)
    }
}

/// The times of a machine with two cores.
fn forecast(showing_s: f64, count: f64) -> Forecast {
    [
        (LessonStage::Showing, showing_s),
        (LessonStage::Binning, 6.0 + 0.05 * count),
        (LessonStage::Fitting, 45.0 + 0.05 * count),
        (LessonStage::Scoring, 10.0 + 0.03 * count),
    ]
}

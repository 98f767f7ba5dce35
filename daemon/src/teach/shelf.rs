//! The folder of lessons. A request names a lesson by its number and a file by its part, and so never a path.
//!
//! ```text
//! lesson-00001/lesson.json   replaced whole after each stage
//!             /training/ check/ training.gset parent.safetensors model.safetensors report/ running-report/
//! targets/                   the upload
//! ```

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use goldeye_io::{output, versioned};
use goldeye_lab::scoring::REPORT_PAGE;
use goldeye_proto::{Example, Lesson, LessonFile, LessonParent, LessonPart, LessonStage};
use serde::{Deserialize, Serialize};

use super::download::{Download, bytes_in};
use crate::live::Refusal;
use crate::live::store::claim;
use crate::recorder::Room;

const VERSION: u32 = 1;
const PREFIX: &str = "lesson-";
const RECORD: &str = "lesson.json";
const EXAMPLES: &str = "examples.json";
pub const TRAINING: &str = "training";
pub const CHECK: &str = "check";

const PARTS: [LessonPart; 6] = [
    LessonPart::Recording,
    LessonPart::Dataset,
    LessonPart::Parent,
    LessonPart::Model,
    LessonPart::Report,
    LessonPart::RunningReport,
];

#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    lesson: Lesson,
}

#[derive(Clone)]
pub struct Shelf {
    pub folder: PathBuf,
    pub max_bytes: u64,
}

/// One lesson's folder.
#[derive(Clone)]
pub struct Place {
    pub number: u32,
    pub folder: PathBuf,
}

impl Shelf {
    /// The newest first.
    pub fn places(&self) -> Vec<Place> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let numbers =
            entries.filter_map(|entry| entry.file_name().to_str()?.strip_prefix(PREFIX)?.parse().ok());
        let mut places: Vec<Place> = numbers.filter_map(|number| self.find(number).ok()).collect();
        places.sort_by_key(|place| std::cmp::Reverse(place.number));
        places
    }

    fn place(&self, number: u32) -> Place {
        Place { number, folder: self.folder.join(format!("{PREFIX}{number:05}")) }
    }

    pub fn find(&self, number: u32) -> Result<Place, Refusal> {
        let missing = || Refusal::Missing(format!("there is no lesson {number}"));
        Some(self.place(number)).filter(|place| place.folder.is_dir()).ok_or_else(missing)
    }

    /// Makes the folder of a new lesson.
    pub fn add(&self) -> Result<Place> {
        let place = self.place(self.places().first().map_or(1, |newest| newest.number.saturating_add(1)));
        let made = fs::create_dir_all(&self.folder).and_then(|()| fs::create_dir(&place.folder));
        made.with_context(|| format!("cannot make {}", place.folder.display()))?;
        Ok(place)
    }

    /// Fails if so many more bytes would pass the limit, or take what the disk is to keep free.
    pub fn check_room(&self, more_bytes: u64) -> Result<()> {
        ensure!(
            bytes_in(&self.folder) + more_bytes < self.max_bytes,
            "the lessons have filled their {} MB; delete some recordings, or raise teach.max_mb",
            self.max_bytes / 1_000_000
        );
        let room = File::open(&self.folder).ok().and_then(Room::of);
        ensure!(
            room.is_none_or(|room| room.for_recording() > more_bytes),
            "the disk is full; free some space"
        );
        Ok(())
    }
}

/// What a part is called in a lesson's folder.
fn entries(part: LessonPart) -> &'static [&'static str] {
    match part {
        LessonPart::Recording => &[TRAINING, CHECK],
        LessonPart::Dataset => &["training.gset"],
        LessonPart::Parent => &["parent.safetensors"],
        LessonPart::Model => &["model.safetensors"],
        LessonPart::Report => &["report"],
        LessonPart::RunningReport => &["running-report"],
    }
}

/// Removes a file or a folder, if it is there.
pub fn remove(path: &Path) -> Result<()> {
    match if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) } {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        outcome => outcome.with_context(|| format!("cannot delete {}", path.display())),
    }
}

impl Place {
    /// Keeps all others from changing the lesson, in this daemon or in another, while the result is open.
    pub fn claim(&self) -> Result<File, Refusal> {
        claim(&self.folder)
            .map_err(|_| Refusal::NotNow(format!("lesson {} is at work; cancel it first", self.number)))
    }

    /// A message of the libraries, with the lesson's files named as in its download.
    pub fn shorten(&self, text: &str) -> String {
        text.replace(&format!("{}/", self.folder.display()), "")
    }

    pub fn path(&self, part: LessonPart) -> PathBuf {
        self.folder.join(entries(part)[0])
    }

    pub fn has(&self, part: LessonPart) -> bool {
        entries(part).iter().any(|entry| self.folder.join(entry).exists())
    }

    pub fn write(&self, lesson: &Lesson) -> Result<()> {
        let record = Record { version: VERSION, lesson: lesson.clone() };
        Ok(output::write(&self.folder.join(RECORD), &serde_json::to_vec_pretty(&record)?, true)?)
    }

    /// A lesson whose record is damaged is still listed, so that its files can be saved or deleted.
    pub fn read(&self, is_at_work: bool) -> Lesson {
        let mut lesson = match versioned::read::<Record>(&self.folder.join(RECORD), VERSION, "serve") {
            Ok(record) => record.lesson,
            Err(error) => {
                Lesson { stopped: Some(format!("cannot read its {RECORD}: {error}")), ..Lesson::default() }
            }
        };
        lesson.number = self.number;
        if !is_at_work && lesson.stage != LessonStage::Ready {
            lesson.stopped.get_or_insert("the daemon stopped".into());
        }
        let has_start = self.has(LessonPart::Model)
            || lesson.plan.parent != Some(LessonParent::Running)
            || self.has(LessonPart::Parent);
        lesson.can_resume = lesson.stopped.is_some()
            && lesson.stage > LessonStage::Showing
            && self.has(LessonPart::Recording)
            && has_start;
        let file = |part| {
            let bytes = entries(part).iter().map(|entry| bytes_in(&self.folder.join(entry))).sum();
            LessonFile { part, name: self.download(part).name, bytes }
        };
        lesson.files = PARTS.into_iter().filter(|&part| self.has(part)).map(file).collect();
        lesson
    }

    pub fn download(&self, part: LessonPart) -> Download {
        let name = |end: &str| format!("{PREFIX}{:05}-{end}", self.number);
        let entry = entries(part)[0];
        match part {
            LessonPart::Recording => {
                let paths = entries(part).iter().map(|entry| self.folder.join(entry));
                Download { name: name("recording.tar"), paths: paths.filter(|path| path.exists()).collect() }
            }
            LessonPart::Report | LessonPart::RunningReport => Download {
                name: name(&format!("{entry}.html")),
                paths: vec![self.path(part).join(REPORT_PAGE)],
            },
            _ => Download { name: name(entry), paths: vec![self.path(part)] },
        }
    }

    pub fn remove(&self, part: LessonPart) -> Result<()> {
        entries(part).iter().try_for_each(|entry| remove(&self.folder.join(entry)))
    }

    pub fn write_examples(&self, examples: &[Example]) -> Result<()> {
        Ok(output::write(&self.folder.join(EXAMPLES), &serde_json::to_vec(examples)?, true)?)
    }

    pub fn examples(&self) -> Option<Vec<Example>> {
        serde_json::from_slice(&fs::read(self.folder.join(EXAMPLES)).ok()?).ok()
    }
}

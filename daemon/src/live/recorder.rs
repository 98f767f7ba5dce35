//! Recording while serving. The recorder sees the source's bytes before any are shed.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result};
use goldeye_camera::CameraInfo;
use goldeye_events::{Header, Stream, TriggerRule};
use goldeye_proto::{Recording, RecordingChange};

use super::refusal::Refusal;
use crate::recorder::{self, Plan, Recorder, Tap};
use crate::sync::lock;

pub struct LiveRecorder {
    pub(super) folder: PathBuf,
    /// Held while a file is made or closed, and before `input` if both are.
    state: Mutex<State>,
    /// Never held during I/O, so that the capture thread can take it.
    input: Mutex<Input>,
}

/// How the bench is set up when a file starts.
pub struct Conditions {
    pub camera: Option<CameraInfo>,
    pub trigger: TriggerRule,
    pub is_live: bool,
}

#[derive(Default)]
struct State {
    stream: Option<(Header, Stream)>,
    recorder: Option<Recorder>,
    max_segments: Option<u64>,
    /// No stream will come any more.
    ended: bool,
}

/// The way from the source into the file.
#[derive(Default)]
struct Input {
    /// The names of the files of the present or the last recording, and the way into the last of them.
    files: Vec<String>,
    tap: Option<Tap>,
    limit: Option<u64>,
    /// A file is to start with the next stream.
    armed: bool,
    error: Option<String>,
    /// The way into a show's file, which is apart from the user's recording.
    aside: Option<Tap>,
    word_bytes: usize,
    /// Bytes are held back until their word is whole, so that a file starts and ends on one.
    partial: Vec<u8>,
}

pub fn name_of(number: u64) -> String {
    format!("recording-{number:05}.raw")
}

/// The number of each recording in a folder, once for each of its files.
pub fn numbers_in(folder: &Path) -> std::io::Result<Vec<u32>> {
    let number = |name: &str| name.strip_prefix("recording-")?.split('.').next()?.parse().ok();
    Ok(folder.read_dir()?.filter_map(|entry| number(entry.ok()?.file_name().to_str()?)).collect())
}

impl LiveRecorder {
    /// With `armed`, recording starts with the first stream.
    pub fn new(folder: PathBuf, armed: bool) -> Self {
        let folder = std::path::absolute(&folder).unwrap_or(folder);
        Self { folder, state: Mutex::default(), input: Mutex::new(Input { armed, ..Input::default() }) }
    }

    pub(super) fn start_stream(&self, header: &Header, stream: Stream, conditions: &Conditions) {
        let mut state = lock(&self.state);
        state.stream = Some((header.clone(), stream));
        let mut input = lock(&self.input);
        input.word_bytes = stream.encoding.word_bytes();
        input.partial.clear();
        let armed = input.armed;
        drop(input);
        if armed && let Err(error) = self.start_file(&mut state, conditions) {
            let mut input = lock(&self.input);
            input.armed = false;
            input.error = Some(format!("{error:#}"));
        }
    }

    pub(super) fn write(&self, mut bytes: &[u8]) {
        let Input { tap, aside, word_bytes, partial, .. } = &mut *lock(&self.input);
        let push = |bytes: &[u8]| tap.iter().chain(&*aside).for_each(|tap| tap.push(bytes));
        if !partial.is_empty() {
            let rest;
            (rest, bytes) = bytes.split_at(bytes.len().min(*word_bytes - partial.len()));
            partial.extend(rest);
            if partial.len() == *word_bytes {
                push(&std::mem::take(partial));
            }
        }
        let (words, rest) = bytes.split_at(bytes.len() - bytes.len() % *word_bytes);
        push(words);
        partial.extend(rest);
    }

    /// A file holds one clock, so a recording that an unplug interrupts goes on in a new one.
    pub(super) fn end_stream(&self, last: bool) {
        let mut state = lock(&self.state);
        state.stream = None;
        lock(&self.input).aside.take().iter().for_each(Tap::close);
        state.ended = state.ended || last;
        let was_on = self.status().on;
        lock(&self.input).armed = was_on && !state.ended;
        if let Some(progress) = state.recorder.take().map(Recorder::finish) {
            if let Some(error) = progress.error.filter(|_| was_on) {
                tracing::warn!("recording: {error}");
            }
            state.max_segments = state.max_segments.map(|max| max.saturating_sub(progress.segments));
            lock(&self.input).armed &= state.max_segments != Some(0);
        }
    }

    /// Returns when the file has been made, or closed.
    pub(super) fn change(&self, change: RecordingChange, conditions: &Conditions) -> Result<(), Refusal> {
        let mut state = lock(&self.state);
        if !change.on {
            lock(&self.input).armed = false;
            state.recorder = None;
            return Ok(());
        }
        if change.segments == Some(0) {
            return Err(Refusal::Invalid("segments must be at least 1; leave it out for no limit".into()));
        }
        if state.ended {
            return Err(Refusal::NotNow("the source has ended, so there is nothing to record".into()));
        }
        if self.status().on {
            return Err(Refusal::NotNow("a recording is already on; turn it off first".into()));
        }
        state.max_segments = change.segments;
        let mut input = lock(&self.input);
        input.files.clear();
        input.tap = None;
        input.limit = change.segments;
        drop(input);
        self.start_file(&mut state, conditions).map_err(Refusal::from)
    }

    /// Records the present stream in a file of its own, until the recorder is dropped or the stream ends.
    pub(super) fn record_aside(&self, path: &Path, conditions: &Conditions) -> Result<Recorder, Refusal> {
        let state = lock(&self.state);
        let not_running = || Refusal::NotNow("the source is not running; see the status".into());
        let (header, stream) = state.stream.as_ref().ok_or_else(not_running)?;
        let &Conditions { ref camera, trigger, .. } = conditions;
        let camera = camera.as_ref();
        let plan = Plan {
            header,
            stream: *stream,
            camera,
            trigger,
            is_live: false,
            max_segments: None,
            overwrite: false,
        };
        let recorder = Recorder::start(path, &plan)?;
        lock(&self.input).aside = Some(recorder.tap().clone());
        Ok(recorder)
    }

    fn start_file(&self, state: &mut State, conditions: &Conditions) -> Result<()> {
        let Some((header, stream)) = &state.stream else {
            lock(&self.input).armed = true;
            return Ok(());
        };
        let name = self.free_name().with_context(|| format!("cannot record in {}", self.folder.display()))?;
        let &Conditions { ref camera, trigger, is_live } = conditions;
        let camera = camera.as_ref();
        let max_segments = state.max_segments;
        let plan = Plan { header, stream: *stream, camera, trigger, is_live, max_segments, overwrite: false };
        let path = self.folder.join(&name);
        let tap = state.recorder.insert(Recorder::start(&path, &plan)?).tap().clone();
        let mut input = lock(&self.input);
        input.files.push(name);
        input.tap = Some(tap);
        input.armed = false;
        input.error = None;
        drop(input);
        tracing::info!("recording to {}", path.display());
        Ok(())
    }

    /// One past the highest number in the folder, so that names sort by age even after deletions.
    fn free_name(&self) -> Result<String> {
        std::fs::create_dir_all(&self.folder)?;
        Ok(name_of(numbers_in(&self.folder)?.into_iter().max().map_or(1, |highest| u64::from(highest) + 1)))
    }

    pub(super) fn status(&self) -> Recording {
        let input = lock(&self.input);
        let progress = input.tap.as_ref().map(Tap::progress);
        let on = input.armed || progress.as_ref().is_some_and(|progress| !progress.done);
        let recorder::Progress { bytes, segments, empty_segments, disk_left_s, error, .. } =
            progress.unwrap_or_default();
        Recording {
            on,
            file: input.files.last().cloned(),
            files: input.files.clone(),
            folder: (!input.files.is_empty()).then(|| self.folder.display().to_string()),
            limit: input.limit,
            bytes,
            segments,
            empty_segments,
            disk_left_s,
            error: input.error.clone().or(error),
        }
    }
}

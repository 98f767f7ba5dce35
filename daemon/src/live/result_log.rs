//! One line of JSON for each segment, in numbered files whose total size stays under a cap.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
use goldeye_proto::{Segment, Step};
use serde::Serialize;

use super::store::claim;
use crate::recorder::Room;
use crate::sync::{Counter, lock, spawn};

const QUEUE: usize = 256;
const VERSION: u32 = 1;
/// The cap is shared among this many files, so that at most that share is forgotten at once.
const FILES: u64 = 8;

#[derive(Serialize)]
pub struct Record {
    version: u32,
    unix_time_s: f64,
    #[serde(flatten)]
    segment: Segment,
    track: Vec<TrackPoint>,
    /// The square image, row by row, from 0 to 255.
    image: Option<Vec<u8>>,
}

#[derive(Clone, Copy, Serialize)]
pub struct TrackPoint {
    step: u32,
    t_us: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    unix_time_s: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unix_time_error_s: Option<f64>,
    x: f32,
    y: f32,
    #[serde(skip_serializing_if = "Option::is_none")]
    x_mm: Option<f32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    y_mm: Option<f32>,
    present: bool,
}

impl From<&Step> for TrackPoint {
    fn from(step: &Step) -> Self {
        let &Step { step, t_us, unix_time_s, unix_time_error_s, x, y, x_mm, y_mm, present, .. } = step;
        Self { step, t_us, unix_time_s, unix_time_error_s, x, y, x_mm, y_mm, present }
    }
}

/// Writes the log on a thread of its own, so that a slow disk delays no client.
pub struct Logger {
    /// `None` asks the thread to end.
    queue: SyncSender<Option<Record>>,
    thread: Mutex<Option<JoinHandle<()>>>,
    faults: Arc<Faults>,
}

#[derive(Default)]
struct Faults {
    dropped: Counter,
    /// Why the last line could not be written.
    error: Mutex<Option<String>>,
}

struct ResultLog {
    folder: PathBuf,
    cap_bytes: u64,
    /// The number and size of each file, oldest first.
    files: VecDeque<(u64, u64)>,
    /// The newest file, once this run has written to it.
    open: Option<File>,
    /// A second daemon would cut and delete the files of the first.
    _lock: File,
}

impl Record {
    pub fn new(segment: Segment, track: Vec<TrackPoint>, image: Option<Vec<u8>>) -> Self {
        let unix_time_s = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64();
        Self { version: VERSION, unix_time_s, segment, track, image }
    }
}

impl Logger {
    pub fn start(folder: &Path, cap_bytes: u64) -> Result<Self> {
        let mut log = ResultLog::open(folder, cap_bytes)?;
        let (queue, records) = mpsc::sync_channel(QUEUE);
        let faults = Arc::new(Faults::default());
        let shared = faults.clone();
        let thread = spawn("results", move || {
            while let Ok(Some(record)) = records.recv() {
                let error = log.append(&record).err();
                shared.dropped.add(error.is_some().into());
                *lock(&shared.error) = error.map(|error| format!("results are not being logged: {error}"));
            }
            let _ = log.open.map(|file| file.sync_data());
        })?;
        Ok(Self { queue, thread: Mutex::new(Some(thread)), faults })
    }

    /// If the disk is behind, either waits for it or counts the record as dropped.
    pub fn submit(&self, record: Record, wait: bool) {
        let record = Some(record);
        let queued = if wait { self.queue.send(record).is_ok() } else { self.queue.try_send(record).is_ok() };
        self.faults.dropped.add((!queued).into());
    }

    /// Waits until all that was submitted is on disk.
    pub fn close(&self) {
        let _ = self.queue.send(None);
        let _ = lock(&self.thread).take().map(JoinHandle::join);
    }

    pub fn dropped(&self) -> u64 {
        self.faults.dropped.get()
    }

    pub fn error(&self) -> Option<String> {
        lock(&self.faults.error).clone()
    }
}

impl ResultLog {
    /// Takes over the files of earlier runs, and drops a last line that a kill cut short.
    fn open(folder: &Path, cap_bytes: u64) -> Result<Self> {
        let unusable = || format!("cannot log results in {}", folder.display());
        let _lock = claim(folder).with_context(unusable)?;
        let mut log = Self { folder: folder.into(), cap_bytes, files: VecDeque::new(), open: None, _lock };
        log.take_over().with_context(unusable)?;
        Ok(log)
    }

    fn take_over(&mut self) -> io::Result<()> {
        tempfile::tempfile_in(&self.folder)?;
        for entry in fs::read_dir(&self.folder)? {
            let entry = entry?;
            let name = entry.file_name();
            let digits = name.to_str().and_then(|name| name.strip_prefix("results-")?.strip_suffix(".jsonl"));
            if let Some(Ok(number)) = digits.map(str::parse)
                && entry.path() == self.path_of(number)
            {
                self.files.push_back((number, entry.metadata()?.len()));
            }
        }
        self.files.make_contiguous().sort_unstable();
        if let Some((number, _)) = self.files.pop_back() {
            let path = self.path_of(number);
            let whole =
                fs::read(&path)?.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end as u64 + 1);
            File::options().write(true).open(path)?.set_len(whole)?;
            self.files.push_back((number, whole));
        }
        Ok(())
    }

    /// Writes the whole line or none of it.
    fn append(&mut self, record: &impl Serialize) -> io::Result<()> {
        let mut line = serde_json::to_vec(record)?;
        line.push(b'\n');
        let bytes = line.len() as u64;
        if bytes > self.cap_bytes {
            return Err(io::Error::other("one segment is larger than results.max_mb"));
        }
        let (mut number, mut size) = self.files.back().copied().unwrap_or_default();
        let mut file = match self.open.take() {
            Some(file) if size + bytes <= self.cap_bytes / FILES => file,
            _ => {
                number += 1;
                size = 0;
                let file = File::options().append(true).create(true).open(self.path_of(number))?;
                self.files.push_back((number, size));
                file
            }
        };
        while self.files.iter().map(|(_, size)| size).sum::<u64>() + bytes > self.cap_bytes
            && let Some((oldest, _)) = self.files.pop_front()
        {
            // The operator may have moved it away already.
            let _ = fs::remove_file(self.path_of(oldest));
        }
        let written = if Room::of(&file).is_some_and(|room| room.for_results() < bytes) {
            Err(io::Error::other("the disk is nearly full; free some space"))
        } else {
            file.write_all(&line)
        };
        match (&written, self.files.back_mut()) {
            (Ok(()), Some(newest)) => newest.1 += bytes,
            _ => file.set_len(size)?,
        }
        self.open = Some(file);
        written
    }

    fn path_of(&self, number: u64) -> PathBuf {
        self.folder.join(format!("results-{number:06}.jsonl"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn contents(folder: &Path) -> String {
        let mut paths: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
        paths.sort();
        paths.iter().map(|path| fs::read_to_string(path).unwrap()).collect()
    }

    #[test]
    fn the_newest_lines_are_kept_within_the_cap_across_restarts() {
        let folder = tempfile::tempdir().unwrap();
        for run in 0..3 {
            let mut log = ResultLog::open(folder.path(), 400).unwrap();
            for line in 0..100 {
                log.append(&(1000 + run * 100 + line)).unwrap();
                assert!(contents(folder.path()).len() <= 400);
            }
        }
        let kept: Vec<u32> = contents(folder.path()).lines().map(|line| line.parse().unwrap()).collect();
        assert_eq!(kept, (1220..1300).collect::<Vec<_>>());
    }

    #[test]
    fn two_logs_cannot_share_a_folder() {
        let folder = tempfile::tempdir().unwrap();
        let _first = ResultLog::open(folder.path(), 400).unwrap();
        let refusal = ResultLog::open(folder.path(), 400).err().unwrap();
        assert!(format!("{refusal:#}").contains("another goldeye has it"));
    }

    #[test]
    fn a_cut_line_is_dropped_and_other_files_are_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("results-000004.jsonl"), "1\n{\"cut").unwrap();
        fs::write(folder.path().join("results-mine.jsonl"), "mine").unwrap();
        ResultLog::open(folder.path(), 400).unwrap().append(&2).unwrap();
        assert_eq!(contents(folder.path()), "1\n2\nmine");
    }
}

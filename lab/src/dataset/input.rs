//! A recording that is read more than once.

use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use goldeye_events::{Header, Pipeline, Recipe, Schedule, Sink, Size, Stream, Trigger, TriggerRule};
use goldeye_io::progress::{Progress, Unit};

use crate::error::{During, Result};
use crate::gates::Gate;
use crate::recording::{Recording, is_pipe};

/// The longest word of any encoding.
const WORD_BYTES: usize = 8;

pub struct Input {
    pub name: String,
    pub header: Header,
    pub stream: Stream,
    path: PathBuf,
    triggers: Option<PathBuf>,
    /// Holds what came through a pipe. It has no name, so nothing is left behind.
    _copy: Option<File>,
}

impl Input {
    /// A pipe is copied into `folder` first.
    pub fn open(
        path: &Path,
        triggers: Option<&Path>,
        assumed_sensor: Option<Size>,
        folder: &Path,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let mut recording = Recording::open(path, triggers, assumed_sensor)?;
        let name = recording.name().to_owned();
        let header = recording.header().clone();
        let stream = recording.stream();
        if recording.is_file() && !triggers.is_some_and(is_pipe) {
            let triggers = triggers.map(PathBuf::from);
            return Ok(Self { name, header, stream, path: path.into(), triggers, _copy: None });
        }
        let no_room =
            || format!("cannot keep a copy of {name} in {}; pass a file, or set TMPDIR", folder.display());
        let mut copy = tempfile::tempfile_in(folder).during(no_room)?;
        let meter = progress.task(&format!("copying {name}"), None, Unit::Bytes);
        copy.write_all(&header.to_bytes()).during(no_room)?;
        recording.for_each_block(|block| -> Result<()> {
            copy.write_all(block).during(no_room)?;
            Ok(meter.advance(block.len() as u64)?)
        })?;
        let path = PathBuf::from(format!("/proc/self/fd/{}", copy.as_raw_fd()));
        let stream = Recording::open(&path, None, assumed_sensor)?.stream();
        Ok(Self { name, header, stream, path, triggers: None, _copy: Some(copy) })
    }

    /// Runs the recording through a pipeline for as long as `more` says, with `gates` in place of its own edges if
    /// there are any. `more` is told when the recording has ended. Gives the sensor's time at the start.
    pub fn pass<S: Sink>(
        &self,
        task: &str,
        (recipe, gates): (&Recipe, Option<&[Gate]>),
        sink: &mut S,
        progress: &dyn Progress,
        mut more: impl FnMut(&mut Pipeline, &mut S, bool) -> bool,
    ) -> Result<Option<u64>> {
        // Markers open the same segments in every pass, and the gates only list them.
        let gates = gates.filter(|_| !recipe.trigger.segments.is_marked());
        let mut edges = gates.map(|gates| {
            let ends = gates.iter().flat_map(|gate| [(gate.start_us, true), (gate.end_us, false)]);
            Schedule::new(ends.map(|(t_us, rising)| Trigger { t_us: t_us as u64, channel: 0, rising }))
        });
        let trigger =
            gates.map_or(recipe.trigger, |_| TriggerRule { channel: Some(0), ..Default::default() });
        let stream = Stream { rhythm: self.stream.rhythm.filter(|_| gates.is_none()), ..self.stream };
        let mut pipeline = Pipeline::new(stream, &Recipe { trigger, ..recipe.clone() })
            .during(|| format!("cannot use {}", self.name))?;
        pipeline.leave_out_unseen_targets();
        let mut recording =
            Recording::open_with(&self.path, self.triggers.as_deref(), Some(self.stream.sensor))?;
        let meter = progress.task(&format!("{task} {}", self.name), recording.expected_bytes(), Unit::Bytes);
        let mut block = vec![0; 1 << 16];
        let mut began_us = None;
        while more(&mut pipeline, sink, false) {
            let wanted = if began_us.is_some() { block.len() } else { WORD_BYTES };
            let len = recording.read(&mut block[..wanted])?;
            match &mut edges {
                _ if len == 0 => {
                    pipeline.finish(sink);
                    more(&mut pipeline, sink, true);
                    break;
                }
                Some(edges) => pipeline.feed_with_edges(&block[..len], edges, sink),
                None => pipeline.feed(&block[..len], sink),
            }
            began_us = began_us.or(pipeline.time_us());
            meter.advance(len as u64)?;
        }
        Ok(began_us)
    }
}

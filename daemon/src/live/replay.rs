//! A recording as a source: a file, a named pipe or standard input.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use goldeye_events::Size;
use goldeye_lab::recording::{Recording, is_pipe, short_name};
use goldeye_lab::wall_clock::ClockLog;
use goldeye_proto::SourceKind;

use super::pace::Pacer;
use super::ring::BLOCK_BYTES;
use super::source::{Feed, Plan, Source, WallClock};
use crate::config::SourceConfig;

struct Replay {
    path: PathBuf,
    name: String,
    /// For a file that does not state its own.
    sensor: Option<Size>,
    speed: f64,
    repeat: bool,
}

/// A file is checked now. A pipe is opened only once the daemon listens, since its writer may be
/// waiting for just that.
pub fn plan(path: &Path, config: &SourceConfig, recipe: Option<&goldeye_events::Recipe>) -> Result<Plan> {
    let (kind, usual_speed) =
        if is_pipe(path) { (SourceKind::Pipe, f64::INFINITY) } else { (SourceKind::File, 1.0) };
    let sensor = recipe.map(|recipe| recipe.sensor);
    let mut simulated = false;
    if kind == SourceKind::File {
        ensure!(
            path.try_exists().unwrap_or(true),
            "there is no file {}; a source is bench, camera, a recording or -",
            path.display()
        );
        let recording = Recording::open(path, None, sensor)?;
        let fits = recipe.map(|recipe| recipe.check_sensor(recording.stream().sensor)).transpose();
        fits.with_context(|| format!("cannot use {}", recording.name()))?;
        simulated = recording.header().simulated();
    }
    let name = short_name(path);
    let speed = config.speed.unwrap_or(usual_speed);
    let source =
        Box::new(Replay { path: path.into(), name: name.clone(), sensor, speed, repeat: config.repeat });
    let wall_clock = match kind {
        SourceKind::File => ClockLog::beside(path)?.map_or(WallClock::Unknown, WallClock::Recorded),
        _ if config.live && speed.is_infinite() => WallClock::Arrival,
        _ => WallClock::Unknown,
    };
    Ok(Plan {
        source,
        kind,
        name,
        simulated,
        waits: !config.live,
        speed: config.speed.unwrap_or(1.0),
        display: None,
        wall_clock,
    })
}

impl Source for Replay {
    fn run(self: Box<Self>, feed: &mut Feed) -> Result<()> {
        let mut block = vec![0; BLOCK_BYTES];
        loop {
            let mut recording = feed.wait_for(|| Recording::open(&self.path, None, self.sensor))?;
            feed.start(&self.name, recording.header(), recording.stream())?;
            let mut pacer = Pacer::new(recording.stream(), self.speed);
            let mut is_empty = true;
            while let bytes @ 1.. = feed.wait_for(|| recording.read(&mut block))?
                && !feed.stopping()
            {
                pacer.play(&block[..bytes], feed);
                is_empty = false;
            }
            if !self.repeat || feed.stopping() {
                return Ok(());
            }
            ensure!(!is_empty, "{} has nothing after its header to play in a loop", recording.name());
        }
    }
}

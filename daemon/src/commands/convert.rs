//! `goldeye convert`: any recording to RAW, CSV or NumPy, with its triggers.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use goldeye_events::{ExportFormat, Exporter, Size, Summary};
use goldeye_io::output::{self, Output};
use goldeye_lab::recording::{Recording, with_suffix};
use goldeye_lab::wall_clock::ClockLog;

use crate::progress::say;
use crate::recording_args::{self, RecordingArgs};

/// Converts a recording to RAW, CSV or NumPy, with its triggers
///
/// A .raw file is EVT2 that Metavision opens. Beside NAME.csv (x,y,p,t) or NAME.npy (a structured array),
/// any triggers go to NAME_triggers.csv (p,id,t) or NAME_triggers.npy. Times are not shifted.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    recording: RecordingArgs,
    /// The file to write, ending in .raw, .csv or .npy
    out: PathBuf,
    /// Replace files that exist
    #[arg(long)]
    force: bool,
}

pub fn run(args: Args) -> Result<()> {
    let format = format_of(&args.out)?;
    let mut recording = args.recording.open()?;
    let mut sensor = recording.stated_sensor().or(args.recording.sensor);
    let triggers_path = with_suffix(&args.out, "_triggers");
    for path in [&args.out, &triggers_path].into_iter().take(if format == ExportFormat::Raw { 1 } else { 2 })
    {
        output::check_apart(path, recording.trigger_file().into_iter().chain([&*args.recording.path]))?;
        output::check_free(path, args.force)?;
    }
    let clock = copy_clock(&args)?;
    if format == ExportFormat::Raw && sensor.is_none() {
        sensor = Some(extent(&recording, &args.recording)?);
    }

    let mut events = Output::create(&args.out, args.force)?;
    let mut triggers =
        (format != ExportFormat::Raw).then(|| Output::create(&triggers_path, args.force)).transpose()?;
    let cannot_write = || format!("cannot write {}", args.out.display());
    let mut nowhere = io::sink();
    let second = triggers.as_mut().map_or(&mut nowhere as &mut dyn Write, |file| file);
    let mut exporter = Exporter::new(format, recording.header(), sensor, &mut events, second);
    let defects = recording_args::decode(&mut recording, &mut exporter, |exporter| {
        exporter.check().with_context(cannot_write)
    })?;
    let event_count = exporter.event_count();
    let trigger_count = exporter.trigger_count();
    let [events_start, triggers_start] = exporter.finish().with_context(cannot_write)?;

    // An older trigger file is replaced even by an empty one, or it would pass for this recording's.
    let triggers = triggers.filter(|_| trigger_count > 0 || triggers_path.exists());
    let place = if triggers.is_some() {
        format!(", the edges to {}", triggers_path.display())
    } else {
        String::new()
    };
    let finish = |(mut file, start): (Output, Vec<u8>)| {
        file.rewind().and_then(|()| file.write_all(&start)).map(|()| file)
    };
    let files = triggers.map(|file| (file, triggers_start)).into_iter().chain([(events, events_start)]);
    let mut files = files.map(finish).collect::<io::Result<Vec<_>>>().with_context(cannot_write)?;
    let has_clock = clock.is_some();
    files.extend(clock);
    output::commit_all(files)?;
    if !has_clock && args.force {
        output::remove(&ClockLog::path_beside(&args.out))?;
    }
    for defect in defects.describe() {
        say!("warning: {}: {defect}", recording.name());
    }
    say!("wrote {event_count} events and {trigger_count} trigger edges to {}{place}", args.out.display());
    Ok(())
}

/// Times are not shifted, so the recording's wall-clock times hold for its copy.
fn copy_clock(args: &Args) -> Result<Option<Output>> {
    let [from, to] = [&args.recording.path, &args.out].map(|path| ClockLog::path_beside(path));
    output::check_free(&to, args.force)?;
    if !from.is_file() {
        return Ok(None);
    }
    let mut copy = Output::create(&to, args.force)?;
    let copied = File::open(&from).and_then(|mut file| io::copy(&mut file, &mut copy));
    copied.with_context(|| format!("cannot copy {}", from.display()))?;
    Ok(Some(copy))
}

fn format_of(path: &Path) -> Result<ExportFormat> {
    match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("raw") => Ok(ExportFormat::Raw),
        Some("csv") => Ok(ExportFormat::Csv),
        Some("npy") => Ok(ExportFormat::Npy),
        _ => bail!("cannot write {}: its name must end in .raw, .csv or .npy", path.display()),
    }
}

/// The smallest sensor that holds the events, from a first reading.
fn extent(recording: &Recording, args: &RecordingArgs) -> Result<Size> {
    let mut summary = Summary::default();
    if recording.is_file() {
        recording_args::decode(&mut args.open()?, &mut summary, |_| Ok(()))?;
    }
    let name = recording.name();
    let extent =
        summary.extent.with_context(|| format!("{name} states no sensor size; give it with --sensor"))?;
    say!("warning: {name} states no sensor size; writing {extent}, which holds its events (see --sensor)");
    Ok(extent)
}

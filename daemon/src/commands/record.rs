//! `goldeye record`: a live camera to a RAW file.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use goldeye_camera::{Camera, CameraError, TriggerInput};
use goldeye_events::TriggerRule;
use goldeye_options::TriggerArgs;

use crate::camera_args::{self, CameraArgs};
use crate::progress::{self, Line, say};
use crate::recorder::{self, Plan, Progress, Recorder, Tap};

const LOG_EVERY: Duration = Duration::from_secs(10);
/// How long events may flow before a missing edge is worth a warning.
const EDGE_PATIENCE_US: u64 = 3_000_000;

/// Records a camera as RAW that Metavision opens, until Ctrl-C or a limit.
///
/// The camera's settings go beside it, as NAME.json and NAME.bias, and wall-clock times as NAME.raw.clock.csv.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The .raw file to write
    #[arg(long, short, value_name = "FILE")]
    out: PathBuf,
    /// Which camera [default: the first]
    #[arg(long)]
    serial: Option<String>,
    /// Stop after this many segments
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,
    /// Stop after this many seconds
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    duration_s: Option<Duration>,
    /// Replace files that exist
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    camera: CameraArgs,
    #[command(flatten)]
    trigger: TriggerArgs,
}

pub fn run(args: Args) -> Result<()> {
    recorder::check_free(&args.out, args.force)?;
    let mut camera = camera_args::open(args.serial.as_deref(), &args.camera.settings()?)?;
    let info = camera.info().clone();
    let trigger = args.trigger.apply(TriggerRule::default());
    let needs_edges = trigger.segments.needs_edges();
    let gets_edges = info.trigger_input != TriggerInput::Off;
    if args.count.is_some() && needs_edges && !gets_edges {
        bail!("with the trigger input off no segment would ever count; use --duration-s");
    }
    progress::catch_signals()?;
    camera.start()?;
    let plan = Plan {
        header: &info.header,
        stream: info.stream,
        camera: Some(&info),
        trigger,
        is_live: true,
        max_segments: args.count,
        overwrite: args.force,
    };
    let recorder = Recorder::start(&args.out, &plan)?;

    let mut edges = EdgeWatch { may_warn: needs_edges && gets_edges };
    say!("recording camera {} to {}; Ctrl-C stops", info.serial.escape_debug(), args.out.display());
    let start = Instant::now();
    let stopping =
        || progress::check().is_err() || args.duration_s.is_some_and(|limit| start.elapsed() >= limit);
    let captured = capture(&mut camera, recorder.tap(), &mut edges, stopping);
    // The file comes first: closing a camera that has failed can hang, or end the process.
    let progress = recorder.finish();
    drop(camera);
    say!("{}: {}", args.out.display(), describe(&Progress { disk_left_s: None, ..progress.clone() }));
    edges.check(&progress, 0);
    // The camera may fail after the last segment, while that still waits to be counted.
    let fault = captured.err().filter(|_| args.count.is_none_or(|count| progress.segments < count));
    match progress.error.or(fault.map(|fault| fault.to_string())) {
        Some(cause) => bail!("the recording ended early, and is readable up to there: {cause}"),
        None => Ok(()),
    }
}

fn capture(
    camera: &mut Camera,
    tap: &Tap,
    edges: &mut EdgeWatch,
    stopping: impl Fn() -> bool,
) -> Result<(), CameraError> {
    let mut line = Line::new(LOG_EVERY);
    while !stopping() {
        tap.push(camera.read()?);
        let progress = tap.progress();
        if progress.done {
            break;
        }
        edges.check(&progress, EDGE_PATIENCE_US);
        line.show(|| describe(&progress));
    }
    Ok(())
}

/// Warns once if the trigger seems not to be wired.
struct EdgeWatch {
    may_warn: bool,
}

impl EdgeWatch {
    fn check(&mut self, progress: &Progress, after_us: u64) {
        if self.may_warn && progress.events > 0 && progress.edges == 0 && progress.duration_us >= after_us {
            self.may_warn = false;
            say!(
                "warning: events flow but no trigger edge has come; check the cable and --trigger-input, \
                 or run `goldeye camera self-test`"
            );
        }
    }
}

fn describe(progress: &Progress) -> String {
    let Progress { segments, empty_segments, events, .. } = progress;
    let disk = match progress.disk_left_s {
        None => String::new(),
        Some(left_s) if left_s < 7200.0 => format!(", disk lasts {:.0} min", left_s / 60.0),
        Some(left_s) => format!(", disk lasts {:.0} h", left_s / 3600.0),
    };
    let seconds = progress.duration_us as f64 / 1e6;
    let megabytes = progress.bytes as f64 / 1e6;
    format!(
        "{segments} segments ({empty_segments} empty), {events} events, {seconds:.1} s, {megabytes:.1} MB{disk}"
    )
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("expected a number of seconds above 0")
}

//! `goldeye record`: a live camera to a RAW file.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use goldeye_camera::{Camera, CameraError, TriggerInput};
use goldeye_events::TriggerRule;
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::camera_args::{self, CameraArgs};
use crate::recipe_args::TriggerArgs;
use crate::recorder::{self, Plan, Progress, Recorder, Tap};

/// How often progress is shown on a terminal, and in a log.
const REDRAW_INTERVAL: Duration = Duration::from_millis(250);
const LOG_INTERVAL: Duration = Duration::from_secs(10);
/// How long events may flow before a missing edge is worth a warning.
const EDGE_PATIENCE_US: u64 = 3_000_000;

/// Records a camera as RAW that Metavision opens, until Ctrl-C or a limit.
///
/// The camera's settings go beside it, as NAME.json and NAME.bias.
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
    let (info, trigger) = (camera.info().clone(), args.trigger.apply(TriggerRule::default()));
    let needs_edges = trigger.segments.needs_edges();
    let gets_edges = info.trigger_input != TriggerInput::Off;
    if args.count.is_some() && needs_edges && !gets_edges {
        bail!("with the trigger input off no segment would ever count; use --duration-s");
    }
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM].into_iter().chain(crate::service::hangup()) {
        signal_hook::flag::register(signal, stop.clone())?;
    }
    camera.start()?;
    let (header, stream, max_segments, overwrite) = (&info.header, info.stream, args.count, args.force);
    let recorder = Recorder::start(
        &args.out,
        &Plan { header, stream, camera: Some(&info), trigger, max_segments, overwrite },
    )?;

    let mut screen = Screen::new(needs_edges && gets_edges);
    screen.say(&format!(
        "recording camera {} to {}; Ctrl-C stops",
        info.serial.escape_debug(),
        args.out.display()
    ));
    let start = Instant::now();
    let stopping =
        || stop.load(Ordering::Relaxed) || args.duration_s.is_some_and(|limit| start.elapsed() >= limit);
    let captured = capture(&mut camera, recorder.tap(), &mut screen, stopping);
    // OpenEB would go on queueing events while the file is flushed.
    drop(camera);
    let progress = recorder.finish();
    screen.say(&format!(
        "{}: {}",
        args.out.display(),
        describe(&Progress { disk_left_s: None, ..progress.clone() })
    ));
    screen.warn_of_missing_edges(&progress, 0);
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
    screen: &mut Screen,
    stopping: impl Fn() -> bool,
) -> Result<(), CameraError> {
    while !stopping() {
        tap.push(camera.read()?);
        let progress = tap.progress();
        if progress.done {
            break;
        }
        screen.warn_of_missing_edges(&progress, EDGE_PATIENCE_US);
        screen.show(&progress);
    }
    Ok(())
}

/// Standard error. A recording must outlive a closed terminal, so failed writes are ignored.
struct Screen {
    is_terminal: bool,
    shown: Instant,
    may_warn: bool,
}

impl Screen {
    fn new(expects_edges: bool) -> Self {
        Self { is_terminal: io::stderr().is_terminal(), shown: Instant::now(), may_warn: expects_edges }
    }

    fn write(&self, text: &str, end: &str) {
        let erase_line = if self.is_terminal { "\r\x1b[K" } else { "" };
        let _ = write!(io::stderr(), "{erase_line}{text}{end}");
    }

    fn say(&self, text: &str) {
        self.write(text, "\n");
    }

    fn show(&mut self, progress: &Progress) {
        let (interval, end) = if self.is_terminal { (REDRAW_INTERVAL, "") } else { (LOG_INTERVAL, "\n") };
        if self.shown.elapsed() >= interval {
            self.shown = Instant::now();
            self.write(&describe(progress), end);
        }
    }

    fn warn_of_missing_edges(&mut self, progress: &Progress, after_us: u64) {
        if self.may_warn && progress.events > 0 && progress.edges == 0 && progress.duration_us >= after_us {
            self.may_warn = false;
            self.say(
                "warning: events flow but no trigger edge has come; check the cable and --trigger-input, \
                 or run `goldeye camera self-test`",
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
    let (seconds, megabytes) = (progress.duration_us as f64 / 1e6, progress.bytes as f64 / 1e6);
    format!(
        "{segments} segments ({empty_segments} empty), {events} events, {seconds:.1} s, {megabytes:.1} MB{disk}"
    )
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("expected a number of seconds above 0")
}

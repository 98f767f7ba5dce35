//! `goldeye simulate`: a recording from the virtual bench, with its labels.

use std::io::{self, IsTerminal, Write};
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use goldeye_events::Affine;
use goldeye_io::output::{self, Output};
use goldeye_lab::stimulus::Device;
use goldeye_lab::stimulus::{Batch, Stimulus};
use goldeye_optics::{Bench, EdgeFault, Geometry, Held, Light, Settings, Targets};
use rayon::prelude::*;

use crate::bench_args::{BenchArgs, WiringArgs};
use crate::progress::{self, Meter, Stderr, say};
use crate::tile_args::TileArgs;

const DEFAULT_COUNT: usize = 100;

/// Writes a simulated recording (RAW) and its labels (CSV).
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The .raw file to write, or - for standard output
    #[arg(long, short, value_name = "FILE")]
    out: PathBuf,
    /// Where the labels go [default: beside the recording, as .csv; none with `--out -` or --stimulus]
    #[arg(long, value_name = "FILE")]
    labels: Option<PathBuf>,
    /// An IDX file, an .npy file, a folder of pictures, or `shapes` or `shapes:SEED` for generated ones
    /// [default: the 500 demo digits]
    #[arg(long, value_name = "PATH")]
    targets: Option<PathBuf>,
    #[command(flatten)]
    tile: TileArgs,
    /// Index of the first target
    #[arg(long, value_name = "N", default_value_t = 0)]
    first: usize,
    /// How many targets to show, starting over at the end of the set [default: 100, or all that are left]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    count: Option<u32>,
    /// Fixes the paths and the noise
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Fixes the camera: its thresholds and hot pixels
    #[arg(long, value_name = "N", default_value_t = 0)]
    camera_seed: u64,
    /// The first edge on the sensor's clock, which wraps at 2^34 us in EVT2 and at 2^24 us in EVT3
    #[arg(long, value_name = "US", default_value_t = 64_000, value_parser = clap::value_parser!(u64).range(..1 << 34))]
    start_us: u64,
    /// Spoil a segment's edges: lose-opening, lose-closing, lose-pulse, add-opening, add-closing or add-pulse. May be repeated
    #[arg(long, value_name = "KIND:SEGMENT", value_parser = fault)]
    fault: Vec<(EdgeFault, usize)>,
    /// Replace files that exist
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    display: DisplayArgs,
    #[command(flatten)]
    wiring: WiringArgs,
    #[command(flatten)]
    bench: BenchArgs,
}

#[derive(Debug, clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Playing a stimulus")]
struct DisplayArgs {
    /// Show the pictures in this folder from `goldeye stimulus`
    #[arg(long, value_name = "DIR", conflicts_with_all = [
        "targets", "first", "count", "labels", "frames", "tile-mm", "range-mm", "min-jump-mm", "max-jump-mm",
        "smoothness", "tile_size", "grey_levels"
    ])]
    stimulus: Option<PathBuf>,
    /// Which batch, from 0 [default: the one that OUT is named after, or the only one]
    #[arg(long, value_name = "N", requires = "stimulus")]
    batch: Option<usize>,
    /// The camera sees the display mirrored left to right
    #[arg(long, requires = "stimulus")]
    mirror: bool,
    /// ... and then turned clockwise
    #[arg(
        long,
        value_name = "DEGREES",
        default_value_t = 0.0,
        allow_negative_numbers = true,
        requires = "stimulus"
    )]
    turn_deg: f64,
    /// ... and enlarged
    #[arg(long, value_name = "FACTOR", default_value_t = 1.0, requires = "stimulus")]
    scale: f64,
}

fn fault(text: &str) -> Result<(EdgeFault, usize)> {
    const FORM: &str = "expected KIND:SEGMENT, such as lose-closing:7";
    let (kind, segment) = text.split_once(':').context(FORM)?;
    Ok((kind.parse()?, segment.parse().ok().context(FORM)?))
}

/// What the bench shows.
enum Programme {
    /// From the index of the first.
    Targets(Targets, usize),
    /// With the map from the display to the slab, in millimetres.
    Pictures(Stimulus, Batch, Affine),
}

impl Args {
    /// The bench, what it shows, and for how many segments.
    fn programme(&self) -> Result<(Settings, Programme, usize)> {
        let DisplayArgs { stimulus: Some(folder), batch, mirror, turn_deg, scale } = &self.display else {
            let settings = self.bench.settings()?;
            let targets = goldeye_lab::targets::load(
                self.targets.as_deref(),
                self.tile.changes().format(None)?,
                &Stderr,
            )?;
            ensure!(
                self.first < targets.len(),
                "--first must be below {}, the number of targets",
                targets.len()
            );
            let count =
                self.count.map_or(DEFAULT_COUNT.min(targets.len() - self.first), |count| count as usize);
            return Ok((settings, Programme::Targets(targets, self.first), count));
        };
        ensure!(
            turn_deg.is_finite() && (0.01..=100.0).contains(scale),
            "--turn-deg must be finite, and --scale from 0.01 to 100"
        );
        let stimulus = Stimulus::open(folder)?;
        let manifest = &stimulus.manifest;
        let batch = match batch {
            None => {
                stimulus.batch_of(&self.out).context("cannot tell which batch to play without --batch")?
            }
            Some(index) => (manifest.batches.get(*index)).with_context(|| {
                format!("--batch must be below {}, the number of batches", manifest.batches.len())
            })?,
        };
        let geometry = if manifest.screen.device == Device::Eink {
            Geometry::Reflection
        } else {
            Geometry::Transmission
        };
        let mut settings =
            self.bench.settings_over(Settings { frame_us: manifest.frame_us, ..Settings::new(geometry) })?;
        settings.frames = manifest.frames;
        let (batch, count) = (batch.clone(), batch.segments);
        Ok((settings, Programme::Pictures(stimulus, batch, Affine::pose(*mirror, *turn_deg, *scale)), count))
    }
}

pub fn run(args: Args) -> Result<()> {
    let (settings, programme, count) = args.programme()?;
    ensure!(args.fault.iter().all(|fault| fault.1 < count), "a --fault's segment must be below {count}");
    let mut bench = Bench::new(&settings, args.camera_seed, args.seed)?.wired(args.wiring.wiring());
    bench.set_time_us(args.start_us);

    let to_file = args.out != Path::new("-");
    let beside = to_file && args.display.stimulus.is_none();
    let labels_path = args.labels.or_else(|| beside.then(|| args.out.with_extension("csv")));
    if let Some(path) = &labels_path {
        ensure!(path != Path::new("-"), "--labels needs the name of a file");
        ensure!(
            path::absolute(path)? != path::absolute(&args.out)?,
            "the recording and the labels need different names; end --out with .raw"
        );
    }
    let mut labels = labels_path.as_deref().map(|path| Output::create(path, args.force)).transpose()?;
    let mut nowhere = io::sink();
    let rows: &mut dyn Write = labels.as_mut().map_or(&mut nowhere, |labels| labels);

    let mut record = |raw: &mut dyn Write| write(&mut bench, (&programme, count), &args.fault, raw, rows);
    let raw = if to_file {
        let mut raw = Output::create(&args.out, args.force)?;
        progress::catch_signals()?;
        record(&mut raw).with_context(|| format!("cannot write {}", args.out.display()))?;
        Some(raw)
    } else {
        ensure!(!io::stdout().is_terminal(), "a recording is binary; pipe it, or give --out a file name");
        let closed = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
        match record(&mut io::stdout().lock()) {
            // The reader has had enough, and the labels cover all that it got.
            Err(error) if error.downcast_ref().is_some_and(closed) => {}
            result => result.context("cannot write the recording")?,
        }
        None
    };
    let replaces = raw.is_some() && args.force;
    output::commit_all(raw.into_iter().chain(labels))?;
    if replaces {
        output::remove(&goldeye_lab::wall_clock::ClockLog::path_beside(&args.out))?;
    }
    if to_file {
        let labels = labels_path.map(|path| format!(" and {}", path.display())).unwrap_or_default();
        say!("simulated {count} targets: {}{labels}", args.out.display());
    }
    Ok(())
}

fn write(
    bench: &mut Bench,
    (programme, count): (&Programme, usize),
    faults: &[(EdgeFault, usize)],
    raw: &mut dyn Write,
    labels: &mut dyn Write,
) -> Result<()> {
    let mut bytes = bench.header();
    let meter = Meter::new("simulating", Some(count as u64), "targets");
    writeln!(labels, "segment,step,target,x,y")?;
    for segment in 0..count {
        faults.iter().filter(|fault| fault.1 == segment).for_each(|fault| bench.spoil(fault.0));
        match programme {
            Programme::Targets(targets, first) => {
                let index = (first + segment) % targets.len();
                for (step, [x, y]) in bench.record(&targets[index], &mut bytes).centres.iter().enumerate() {
                    writeln!(labels, "{segment},{step},{index},{x:.6},{y:.6}")?;
                }
            }
            Programme::Pictures(stimulus, batch, pose) => {
                let manifest = &stimulus.manifest;
                // Without markers, the bench makes the gap itself.
                let played =
                    if manifest.markers { 0..manifest.pictures() } else { manifest.target_pictures() };
                let pictures =
                    played.into_par_iter().map(|picture| stimulus.light(batch, segment, picture, pose));
                let pictures = pictures.collect::<Result<Vec<_>, _>>()?;
                if manifest.markers {
                    let length_us = bench.settings().frame_us;
                    let held: Vec<Held> = pictures
                        .iter()
                        .map(|patches| Held { light: Light::Patches(patches), length_us })
                        .collect();
                    bench.present(&held, manifest.target_pictures(), &mut bytes);
                } else {
                    bench.play(&pictures, &mut bytes);
                }
            }
        }
        raw.write_all(&bytes)?;
        bytes.clear();
        meter.advance(1)?;
    }
    Ok(raw.flush()?)
}

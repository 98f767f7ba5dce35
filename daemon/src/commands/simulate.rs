//! `goldeye simulate`: a recording from the virtual bench, with its labels.

use std::io::{self, IsTerminal, Write};
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use goldeye_optics::{Bench, Target};

use crate::bench_args::{self, BenchArgs};
use crate::output::Output;

const DEFAULT_COUNT: usize = 100;

/// Writes a simulated recording (EVT2 RAW) and its labels (CSV).
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The .raw file to write, or - for standard output
    #[arg(long, short, value_name = "FILE")]
    out: PathBuf,
    /// Where the labels go [default: beside the recording, as .csv; none with `--out -`]
    #[arg(long, value_name = "FILE")]
    labels: Option<PathBuf>,
    /// An IDX file, an .npy file or a folder of pictures [default: the 500 demo digits]
    #[arg(long, value_name = "PATH")]
    targets: Option<PathBuf>,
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
    /// The first rising edge on the sensor's clock, which wraps at 2^34 us
    #[arg(long, value_name = "US", default_value_t = 64_000, value_parser = clap::value_parser!(u64).range(..1 << 34))]
    start_us: u64,
    /// Replace files that exist
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    bench: BenchArgs,
}

pub fn run(args: Args) -> Result<()> {
    let mut bench = Bench::new(&args.bench.settings()?, args.camera_seed, args.seed)?;
    bench.set_time_us(args.start_us);
    let targets = bench_args::targets(args.targets.as_deref())?;
    ensure!(args.first < targets.len(), "--first must be below {}, the number of targets", targets.len());
    let count = args.count.map_or(DEFAULT_COUNT.min(targets.len() - args.first), |count| count as usize);
    let shown = targets.iter().enumerate().cycle().skip(args.first).take(count);

    let to_file = args.out != Path::new("-");
    let labels_path = args.labels.or_else(|| to_file.then(|| args.out.with_extension("csv")));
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

    if to_file {
        let mut raw = Output::create(&args.out, args.force)?;
        write(&mut bench, shown, &mut raw, rows)
            .with_context(|| format!("cannot write {}", args.out.display()))?;
        raw.commit()?;
    } else {
        ensure!(!io::stdout().is_terminal(), "a recording is binary; pipe it, or give --out a file name");
        match write(&mut bench, shown, &mut io::stdout().lock(), rows) {
            // The reader has had enough, and the labels cover all that it got.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
            result => result.context("cannot write the recording")?,
        }
    }
    labels.map(Output::commit).transpose()?;
    if let Some(path) = labels_path.filter(|_| to_file) {
        eprintln!("simulated {count} targets: {} and {}", args.out.display(), path.display());
    }
    Ok(())
}

fn write<'a>(
    bench: &mut Bench,
    targets: impl Iterator<Item = (usize, &'a Target)>,
    raw: &mut dyn Write,
    labels: &mut dyn Write,
) -> io::Result<()> {
    let mut bytes = bench.header();
    writeln!(labels, "segment,step,target,x,y")?;
    for (segment, (index, target)) in targets.enumerate() {
        for (step, [x, y]) in bench.record(target, &mut bytes).centres.iter().enumerate() {
            writeln!(labels, "{segment},{step},{index},{x:.6},{y:.6}")?;
        }
        raw.write_all(&bytes)?;
        bytes.clear();
    }
    raw.flush()
}

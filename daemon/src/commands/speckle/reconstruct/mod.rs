//! `goldeye speckle reconstruct`: from frames to images, and with the truth to scores.

mod files;
mod summary;
mod truth;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use goldeye_speckle::Reconstructor;
use goldeye_train::Device;

use self::files::Files;
use self::summary::{SHOWN, Summary};
use self::truth::Truth;
use super::pairs::{self, PairArgs, size_text};
use crate::progress::{self, Meter};
use crate::{stdout, threads};

/// Turns frames of speckle into images, and scores them if their objects are given.
///
/// The folder gets images.npy, report.html and, with the objects, scores.csv. Each score stands beside that of the
/// objects' mean image, which a model has to beat.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    pairs: PairArgs,
    /// A file from `speckle train`
    #[arg(long, value_name = "FILE")]
    model: PathBuf,
    /// The folder to write [default: none; only print the scores]
    #[arg(long, short, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Also write each image as images/NUMBER.png
    #[arg(long, requires = "out")]
    png: bool,
    /// Print JSON in place of a table
    #[arg(long)]
    json: bool,
    /// Replace files that exist
    #[arg(long)]
    force: bool,
    /// cpu (goldeye's kernels), candle (candle's operations on the CPU), or cuda[:N] in a build with that feature
    #[arg(long, default_value = "cpu")]
    device: Device,
    /// Threads to work on [default: all cores]
    #[arg(long, value_name = "N", value_parser = threads::count())]
    threads: Option<u16>,
}

pub fn run(args: Args) -> Result<()> {
    let (model, images) = (pairs::model(&args.model)?, args.pairs.open()?);
    ensure!(
        images.frame_size() == model.card().frame,
        "{} is {} pixels, and the model was trained on frames of {}",
        images.name(0),
        size_text(images.frame_size()),
        size_text(model.card().frame)
    );
    ensure!(
        args.out.is_some() || images.object_size().is_some(),
        "pass --out to keep the images, or --objects to score them"
    );
    let shifts_um = images.shifts_um()?;
    progress::catch_signals()?;
    let create = |folder| Files::create(folder, &args, images.count(), model.card().image());
    let mut files = args.out.clone().map(create).transpose()?;
    let mut reconstructor = Reconstructor::new(&model, args.device, threads::start(args.threads)?)?;
    let truth = Truth::survey(&images, model.card().image())?;

    let mut summary = Summary { model: &model, images: &images, shifts_um, scores: vec![], shown: vec![] };
    let (count, chunk) = (images.count(), reconstructor.appetite());
    let meter = Meter::new("reconstructing", Some(count as u64), "frames");
    for first in (0..count).step_by(chunk) {
        let made = reconstructor.run_with(first..count.min(first + chunk), &|index| images.frame(index))?;
        if let Some(truth) = &truth {
            summary.scores.extend(truth.scores(first, &made)?);
        }
        for (index, image) in (first..).zip(made) {
            files.iter_mut().try_for_each(|files| files.add(index, &image))?;
            // The report's examples are spread over the whole set.
            if index * SHOWN % count < SHOWN {
                summary.shown.push((index, image));
            }
            meter.advance(1)?;
        }
    }
    drop(meter);
    files.map_or(Ok(()), |files| files.commit(&summary, truth.as_ref()))?;
    stdout::print(&if args.json { format!("{:#}\n", summary.json()) } else { summary.text() })
}

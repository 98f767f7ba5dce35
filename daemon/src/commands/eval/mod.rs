//! `goldeye eval`: a model's scores, operations and energy on labelled data.

mod figures;
mod gallery;
mod page;
mod summary;
mod tally;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use goldeye_events::{Affine, Recipe};
use goldeye_io::output;
use goldeye_io::progress::{Progress, Unit};
use goldeye_lab::dataset::Purpose;
use goldeye_lab::provenance::Provenance;
use goldeye_lab::recording::short_name;
use goldeye_lab::weights::{DEFAULT_MODEL, Weights};
use goldeye_model::Engine;
use goldeye_numerics::mix_seeds;
use goldeye_optics::Target;
use goldeye_train::data::Samples;
use goldeye_train::evaluate::{evaluate_each, mean_tile};

use self::gallery::Gallery;
use self::summary::Summary;
use self::tally::{Ruler, Tally};
use crate::data_args::DataArgs;
use crate::progress::{self, Meter, Stderr, say};
use crate::recipe_args::TriggerArgs;
use crate::{stdout, threads};

/// Keeps the bench's samples apart from those that `train` makes with the same seed.
const SEED_SPACE: u64 = 0xe7a1;
const REFERENCE_MM_PER_PIXEL: f64 = 0.5;
/// Each sample is read once, so keeping more of them in memory would gain nothing.
const SAMPLE_BYTES_HELD: usize = 32 << 20;
const DATA_FILES: [&str; 3] = ["scores.json", "scores.csv", "steps.csv"];

/// Scores a model on labelled recordings or the virtual bench, and counts its operations and energy.
///
/// Every score has a confidence interval, and stands beside those of a blank image, the mean image and the
/// centroid of the events. With --out it also writes a report to look at.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// A .safetensors file or a built-in name
    #[arg(long, value_name = "MODEL", default_value = DEFAULT_MODEL)]
    model: PathBuf,
    /// spike or candle
    #[arg(long, default_value_t)]
    engine: Engine,
    /// A folder for report.html, each of its figures as SVG, scores.csv (by target), steps.csv and scores.json
    #[arg(long, short, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Replace an earlier report
    #[arg(long, requires = "out")]
    force: bool,
    /// The images whose mean is the mean-image baseline, such as the training set [default: all of
    /// --targets, or of the data set]
    #[arg(long, value_name = "PATH")]
    mean_of: Option<PathBuf>,
    /// Fixes the confidence intervals, and the bench's cameras, paths and noise
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// What a sensor pixel spans at the target [default: the bench's; the model's calibration; 0.5 for
    /// simulated recordings; otherwise errors are given in pixels only]
    #[arg(long, value_name = "MM")]
    mm_per_pixel: Option<f64>,
    /// Print JSON instead of tables
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    data: DataArgs,
    #[command(flatten)]
    trigger: TriggerArgs,
}

pub fn run(args: Args) -> Result<()> {
    ensure!(args.mm_per_pixel.is_none_or(|mm| mm > 0.0 && mm.is_finite()), "--mm-per-pixel must be above 0");
    if let Some(folder) = &args.out {
        output::check_folder(folder, result_names(), args.force)?;
    }
    threads::start(args.data.threads)?;
    let weights = Weights::load(&args.model)?;
    let (model, recipe) = (&weights.model, weights.recipe(args.trigger.changes())?);
    let options = args.data.options(Some(model.card()))?;
    let source = options.open(Some(model.card()), Purpose::Scoring, &Stderr)?;
    progress::catch_signals()?;
    let named_mean = args.mean_of.as_deref().or(args.data.targets.as_deref()).map(mean_of_set).transpose()?;
    let pixel_mm = args.mm_per_pixel.or(source.mm_per_pixel());
    let mut storage = args.data.storage(std::env::temp_dir());
    storage.memory_bytes = storage.memory_bytes.min(SAMPLE_BYTES_HELD);
    let data = options.load(source, &recipe, mix_seeds(&[SEED_SPACE, args.seed]), &storage, &Stderr)?;

    let (mean_image, mean_of) = match named_mean {
        Some(mean) => mean,
        None if args.data.recordings.is_empty() => mean_of_set(Path::new("demo"))?,
        None => mean_of_samples(&*data.samples)?,
    };
    let provenance = Provenance::new(Some(&weights.model), data.origin.simulated);
    let mut tally = Tally::new(mean_image, rulers(&recipe, pixel_mm, &provenance));
    let mut gallery = args.out.as_ref().map(|_| Gallery::new(model.card()));
    let meter = Stderr.task("scoring", Some(data.samples.count() as u64), Unit::Items("targets"));
    let evaluation = evaluate_each(model, args.engine, &*data.samples, |trial| {
        tally.add(&trial);
        gallery.iter_mut().for_each(|gallery| gallery.add(&trial));
        anyhow::Ok(meter.advance(1)?)
    })?;
    drop(meter);

    let sources = data.identities.chunk_by(|a, b| a.recording == b.recording);
    let summary = Summary {
        model,
        model_name: short_name(&args.model),
        provenance,
        data: &data,
        recordings: sources.map(|samples| samples[0].recording.clone()).collect(),
        mean_of,
        seed: args.seed,
        evaluation,
        means: tally.means(args.seed),
        tally,
    };
    let json = format!("{:#}\n", summary.json());
    if let Some((folder, gallery)) = args.out.as_deref().zip(gallery) {
        let contents = [json.clone(), summary.targets_csv(), summary.steps_csv()];
        let mut files: Vec<_> = DATA_FILES.map(String::from).into_iter().zip(contents).collect();
        files.extend(page::build(&summary, &gallery).files());
        progress::check()?;
        write(folder, &files, args.force)?;
    }
    stdout::print(&if args.json { json } else { summary.text() })
}

fn result_names() -> impl Iterator<Item = String> {
    let figures = page::FIGURES.iter().map(|name| format!("{name}.svg"));
    DATA_FILES.into_iter().chain(["report.html"]).map(String::from).chain(figures)
}

fn write(folder: &Path, files: &[(String, String)], force: bool) -> Result<()> {
    output::write_folder(folder, files, force)?;
    // An earlier report may have had figures that this one lacks, which would pass for this one's.
    let stale = result_names().filter(|name| force && files.iter().all(|(written, _)| written != name));
    stale.map(|name| folder.join(name)).try_for_each(|path| output::remove(&path))?;
    say!("see {}", folder.join("report.html").display());
    Ok(())
}

/// The baseline's image, and the set that it is the mean of.
fn mean_of_set(path: &Path) -> Result<(Vec<f32>, String)> {
    let targets = goldeye_lab::targets::load(Some(path))?;
    let name = format!("the {} targets of {}", targets.len(), short_name(path));
    Ok((mean_tile(targets.iter().map(Target::to_f32)), name))
}

/// For a data set, which holds its own targets.
fn mean_of_samples(samples: &dyn Samples) -> Result<(Vec<f32>, String)> {
    let (meter, mut outcome) = (Meter::new("averaging", Some(samples.count() as u64), "targets"), Ok(()));
    let tile = |index| anyhow::Ok((samples.sample(index, 0)?.tile, meter.advance(1)?).0);
    let tiles =
        (0..samples.count()).map_while(|index| tile(index).map_err(|error| outcome = Err(error)).ok());
    let mean = mean_tile(tiles);
    outcome.map(|()| (mean, format!("the {} targets that are scored", samples.count())))
}

/// Sensor pixels, and then millimetres if the scale is known.
fn rulers(recipe: &Recipe, pixel_mm: Option<f64>, provenance: &Provenance) -> Vec<Ruler> {
    let pixels = [recipe.region.width, recipe.region.height].map(f64::from);
    let centred = |per_pixel: f64| {
        let sides = pixels.map(|side| side * per_pixel);
        Affine::scaling(sides, sides.map(|side| -side / 2.0))
    };
    let calibrated = provenance.calibration.map(|calibration| calibration.region_to_mm);
    let mm = pixel_mm
        .map(centred)
        .or(calibrated)
        .or(provenance.simulated.then(|| centred(REFERENCE_MM_PER_PIXEL)));
    let in_pixels = Ruler { unit: "pixels", map: centred(1.0) };
    [in_pixels].into_iter().chain(mm.map(|map| Ruler { unit: "mm", map })).collect()
}

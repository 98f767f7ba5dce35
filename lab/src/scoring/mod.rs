//! A model's scores, operations and energy on labelled data, and the report that shows them.

mod figures;
mod gallery;
mod honesty;
mod page;
mod resolution;
mod scores;
mod summary;

use std::path::{Path, PathBuf};

use goldeye_events::{Affine, Recipe};
use goldeye_io::output;
use goldeye_io::progress::{Progress, Silent, Unit};
use goldeye_model::{Engine, Model, Runner, TileFormat};
use goldeye_numerics::mix_seeds;
use goldeye_optics::Target;
use goldeye_train::data::{Samples, Selection, Storage, mean_tile};
use goldeye_train::evaluate::evaluate_each;

use self::gallery::Gallery;
pub use self::honesty::Honesty;
pub use self::resolution::{Resolution, Verdict};
pub use self::scores::{Means, Method};
use self::scores::{Ruler, Scores};
pub use self::summary::{Glimpse, Novelty, Summary};
use crate::changes::TriggerChanges;
use crate::dataset::{DataOptions, Purpose};
use crate::error::{LabError, Result, require};
use crate::provenance::Provenance;
use crate::recording::short_name;
use crate::targets;

/// Keeps the bench's samples apart from those that training makes with the same seed.
const SEED_SPACE: u64 = 0xe7a1;
const REFERENCE_MM_PER_PIXEL: f64 = 0.5;
/// Each sample is read once, so keeping more of them in memory would gain nothing.
const SAMPLE_BYTES_HELD: usize = 32 << 20;
const GLIMPSES: usize = 12;
const DATA_FILES: [&str; 3] = ["scores.json", "scores.csv", "steps.csv"];
pub const REPORT_PAGE: &str = "report.html";

#[derive(Clone, Debug, Default)]
pub struct ScoringOptions {
    pub data: DataOptions,
    pub trigger: TriggerChanges,
    pub engine: Engine,
    /// The images whose mean is the mean-image baseline. By default all of the data's targets.
    pub mean_of: Option<PathBuf>,
    /// Fixes the virtual bench's cameras, paths and noise.
    pub seed: u64,
    /// What a sensor pixel spans at the target, if not as the data or the model says.
    pub mm_per_pixel: Option<f64>,
    pub report: Option<ReportOptions>,
}

/// Where to write a page with every table and figure, and the scores as JSON and CSV.
#[derive(Clone, Debug, Default)]
pub struct ReportOptions {
    pub folder: PathBuf,
    /// What the page calls the model.
    pub model_name: String,
    pub overwrite: bool,
}

/// Scores `model` and its baselines, on rayon's pool.
pub fn score<'a>(model: &'a Model, options: &ScoringOptions, progress: &dyn Progress) -> Result<Summary<'a>> {
    require!(
        Options,
        options.mm_per_pixel.is_none_or(|mm| mm > 0.0 && mm.is_finite()),
        "--mm-per-pixel must be above 0"
    );
    if let Some(report) = &options.report {
        output::check_folder(&report.folder, report_files(), report.overwrite)?;
    }
    let recipe = options.trigger.recipe_of(model.card())?;
    let source = options.data.open(Some(model.card()), Purpose::Scoring, progress)?;
    let named_mean = options.mean_of.as_deref().or(options.data.targets.as_deref());
    let named_mean = named_mean.map(|path| mean_of_set(path, model.card().tile)).transpose()?;
    let bias_warnings = source.biases().warnings(&model.card().origin.biases);
    let pixel_mm = options.mm_per_pixel.or(source.mm_per_pixel());
    let storage = Storage { memory_bytes: SAMPLE_BYTES_HELD, folder: std::env::temp_dir() };
    let seed = mix_seeds(&[SEED_SPACE, options.seed]);
    let mut data = options.data.load(source, &recipe, seed, &storage, progress)?;

    let (mean_image, mean_of) = match named_mean {
        Some(mean) => mean,
        None if options.data.recordings.is_empty() => mean_of_set(Path::new("demo"), model.card().tile)?,
        None => mean_of_samples(&*data.samples)?,
    };
    let (novelty, scored) = new_targets(model, &*data.samples)?;
    data.identities = scored.iter().map(|&index| data.identities[index].clone()).collect();
    let samples = Selection { samples: &*data.samples, indices: &scored };
    let provenance = Provenance::new(Some(model), data.origin.simulated);
    let mut scores = Scores::new(mean_image, rulers(&recipe, pixel_mm, &provenance));
    let mut gallery = options.report.as_ref().map(|_| Gallery::new(model.card()));
    let task = progress.task("scoring", Some(scored.len() as u64), Unit::Items("targets"));
    let mut first = vec![];
    let start = || Runner::measuring(model, options.engine, 1);
    let evaluation = evaluate_each(model, start, &samples, |trial| {
        scores.add(&trial);
        gallery.iter_mut().for_each(|gallery| gallery.add(&trial));
        if first.len() < GLIMPSES {
            let segment = data.identities[trial.index].segment;
            first.push(Glimpse { segment, truth: trial.sample.tile, image: trial.image });
        }
        task.advance(1).map_err(LabError::from)
    })?;

    let sources = data.identities.chunk_by(|a, b| a.recording == b.recording);
    let summary = Summary {
        model,
        provenance,
        recordings: sources.map(|samples| samples[0].recording.clone()).collect(),
        identities: data.identities,
        origin: data.origin,
        steps: data.steps,
        novelty,
        bias_warnings,
        mean_of,
        seed: options.seed,
        evaluation,
        means: scores.means(),
        honesty: Honesty::of(&scores),
        resolution: Resolution::of(model, scores.region_mm())?,
        first,
        scores,
    };
    if let Some((report, gallery)) = options.report.as_ref().zip(gallery) {
        let contents = [format!("{:#}\n", summary.json()), summary.targets_csv(), summary.steps_csv()];
        let mut files: Vec<_> = DATA_FILES.map(String::from).into_iter().zip(contents).collect();
        files.extend(page::build(&summary, &gallery, &report.model_name).files());
        task.advance(0)?;
        write(report, &files)?;
    }
    Ok(summary)
}

/// The samples to score: those whose targets the model has not learnt from, or all if there are none.
fn new_targets(model: &Model, samples: &dyn Samples) -> Result<(Novelty, Vec<usize>)> {
    let learnt = model.training_targets();
    let all = || (0..samples.count()).collect();
    if learnt.is_empty() {
        return Ok((Novelty::Unknown, all()));
    }
    let targets = samples.targets()?;
    let new: Vec<usize> = (0..targets.len()).filter(|&index| !learnt.contains(&targets[index])).collect();
    Ok(match new.len() {
        0 => (Novelty::AllLearnt, all()),
        count => (Novelty::New { left_out: targets.len() - count }, new),
    })
}

/// Every file that a report can have.
fn report_files() -> impl Iterator<Item = String> {
    let figures = page::FIGURES.iter().map(|name| format!("{name}.svg"));
    DATA_FILES.into_iter().chain([REPORT_PAGE]).map(String::from).chain(figures)
}

fn write(report: &ReportOptions, files: &[(String, String)]) -> Result<()> {
    output::write_folder(&report.folder, files, report.overwrite)?;
    // An earlier report may have had figures that this one lacks, which would pass for this one's.
    let is_stale = |name: &String| report.overwrite && files.iter().all(|(written, _)| written != name);
    Ok(report_files().filter(is_stale).try_for_each(|name| output::remove(&report.folder.join(name)))?)
}

/// The baseline's image, and the set that it is the mean of.
fn mean_of_set(path: &Path, tile: TileFormat) -> Result<(Vec<f32>, String)> {
    let targets = targets::load(Some(path), tile, &Silent)?;
    let name = format!("the {} targets of {}", targets.len(), short_name(path));
    Ok((mean_tile(targets.iter().map(Target::to_f32)), name))
}

/// For a data set, which holds its own targets.
fn mean_of_samples(samples: &dyn Samples) -> Result<(Vec<f32>, String)> {
    Ok((samples.mean_tile()?, format!("the {} targets of the data", samples.count())))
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
